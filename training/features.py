"""Features of images for a linear model: their pixels, or what a frozen encoder makes of them."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from .augmenter import Augmenter
from .devices import Device
from .feed import Feed, gpu_batch_size
from .models import without_head
from .recipe import ModelSpec
from .scoring import score

PIXEL_SIDE = 16
_CHUNK_BYTES = 1 << 20
_CPU_BATCH_PIXELS, _CPU_BATCH_SIZES = 16 * 224 * 224, (4, 64)
_FOLDING_TOLERANCE = 1e-3


class Encoder:
    """A network without its head, made ready for many forward passes."""

    def __init__(self, model: nn.Module, spec: ModelSpec, device: Device) -> None:
        self._spec, self._device = spec, device
        self._model = device.place(folded(without_head(model, spec).eval(), spec.image_size))
        if device.is_gpu:
            self.batch_size = gpu_batch_size(device, spec.image_size)
        else:
            self.batch_size = int(np.clip(_CPU_BATCH_PIXELS // spec.image_size**2, *_CPU_BATCH_SIZES))

    def features(
        self,
        pixels: np.ndarray,
        rows: np.ndarray,
        views: np.ndarray,
        augmenter: Augmenter | None = None,
        tick: Callable[[], None] = lambda: None,
    ) -> np.ndarray:
        """Return the features of those views of those rows. The views are the paper's if there is no `augmenter`."""
        window_rows = self.batch_size if self._device.is_gpu else None  # no pixel is needed twice for long
        feed = Feed(pixels, self._spec, self._device, window_rows=window_rows, augmenter=augmenter)
        return score(self._model, feed, np.column_stack([rows, views, np.zeros_like(rows)]), tick, self.batch_size)


@torch.no_grad()
def folded(model: nn.Module, image_size: int) -> nn.Module:
    """Merge each BatchNorm into the convolution that feeds it, unless that changes what the model computes."""
    if not any(isinstance(layer, nn.BatchNorm2d) for layer in model.modules()):
        return model
    probe = torch.rand(1, 3, image_size, image_size, generator=torch.Generator().manual_seed(0))
    expected, pairs = _with_pairs(model, probe)
    merged = copy.deepcopy(model)
    for convolution, norm in pairs:
        first, second = (merged.get_submodule(name) for name in (convolution, norm))
        if type(first) is nn.Conv2d and isinstance(second, nn.BatchNorm2d) and second.running_mean is not None:
            merged.set_submodule(convolution, fuse_conv_bn_eval(first, second))
            merged.set_submodule(norm, nn.Sequential(*second.children()))  # timm keeps the activation in the norm
    is_faithful = (merged(probe) - expected).norm() <= _FOLDING_TOLERANCE * expected.norm()
    return merged if is_faithful else model


def _with_pairs(model: nn.Module, probe: torch.Tensor) -> tuple[torch.Tensor, list[tuple[str, str]]]:
    """Return the model's output, and the names of each convolution and the BatchNorm that took its output."""
    names: dict[nn.Module, str] = {
        layer: name for name, layer in model.named_modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)
    }
    pairs: list[tuple[str, str]] = []
    latest: list[tuple[str, torch.Tensor]] = []

    def note(layer: nn.Module, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
        if isinstance(layer, nn.Conv2d):
            latest[:] = [(names[layer], output)]
        else:
            pairs.extend((name, names[layer]) for name, made in latest if made is inputs[0])

    hooks = [layer.register_forward_hook(note) for layer in names]
    output = model(probe)
    for hook in hooks:
        hook.remove()
    return output, pairs


def pixel_features(pixels: np.ndarray, rows: np.ndarray, augmenter: Augmenter | None) -> np.ndarray:
    """Return the pooled pixels of those rows' originals, or of their first copies if there is an `augmenter`."""
    found = []
    for chunk in np.array_split(rows, -(-len(rows) // max(1, _CHUNK_BYTES // pixels[0].nbytes))):
        images = torch.from_numpy(pixels[chunk])
        images = (augmenter(images, chunk, np.ones_like(chunk)) if augmenter else images).permute(0, 3, 1, 2).float()
        found.append(nn.functional.adaptive_avg_pool2d(images, min(PIXEL_SIDE, pixels.shape[1])).flatten(1))
    return torch.cat(found).numpy()
