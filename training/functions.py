"""A user's own transform: `function(images, draws)`, on (n, 3, size, size) floats in [0, 1] and (n, 16) draws."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from ..data.errors import InputError, nearest
from .devices import borrowing_torch

FUNCTION_DRAWS = 16
_TRIED_IMAGES = 16
Function = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def load_function(folder: Path, stored: str) -> Function:
    """Load it from the study's copy of its file, which workers share and which no edit can change midway."""
    digest, _, name = stored.partition(":")
    return _defined((file := folder / f"{digest}.py").read_text("utf-8"), str(file))[name]


@borrowing_torch()
def check_function(code: str, file_name: str, name: str, size: int) -> None:
    """Refuse one that fails, or whose views would not be fixed by their draws."""
    generator = torch.Generator().manual_seed(0)
    images, draws = (
        torch.rand(_TRIED_IMAGES, *shape, generator=generator) for shape in ((3, size, size), (FUNCTION_DRAWS,))
    )
    try:
        defined = _defined(code, file_name)
        if not callable(function := defined.get(name)):
            raise InputError(f"{file_name} defines no function {name!r}.{nearest(name, defined)}")
        whole: Any = function(images.clone(), draws.clone())
        singly: Any = [function(*pair) for pair in zip(images.clone().split(1), draws.split(1), strict=True)]
    except InputError:
        raise
    except (Exception, SystemExit) as error:  # it is the user's code
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file_name]
        place = f"{file_name}, line {lines[-1]}" if lines else file_name
        raise InputError(f"{name}(images, draws) failed in {place}: {type(error).__name__}: {error}") from error
    if not (torch.is_tensor(whole) and whole.shape == images.shape and whole.is_floating_point()):
        raise InputError(f"{name} must return a float tensor of the images' shape, (n, 3, {size}, {size}).")
    if not whole.abs().max() < 10:  # a little too far is clipped
        raise InputError(f"{name} must return values from 0 to 1, but gave {whole.abs().max():g}.")
    if not torch.allclose(whole, torch.cat(singly), atol=1e-3):
        raise InputError(
            f"{name} gave an image another result the second time. Take every random choice from that image's row of "
            "`draws`, and let no image depend on the others in its batch."
        )


def _defined(code: str, file_name: str) -> dict[str, Any]:
    # With no __file__, since only this one file reaches the workers.
    exec(compile(code, file_name, "exec"), defined := {"__name__": "augmentation"})
    return defined
