"""From study.toml's augmentation sets to those that workers use."""

from dataclasses import replace

from ...data.augmentations import Augmentation
from ...data.errors import InputError
from ...data.files import digest, replacing
from ...data.reading.tables import read_text
from ..config.settings import SetSettings, resolve_path
from ..store.study import Study


def stored_set(study: Study, name: str, written: SetSettings, size: int) -> Augmentation:
    """A user's function is checked once, and its file copied into the study."""
    augmentation = Augmentation(**written.model_dump(exclude={"function"}))
    if not written.function:
        return augmentation
    typed, _, function = written.function.rpartition(":")
    try:
        if not (file := resolve_path(study.root, typed)).is_file():
            raise InputError(f"{file} does not exist.")
        code = "\n".join(read_text(file).splitlines()) + "\n"  # so that another editor's line ends retrain nothing
        stored = study.models / f"{digest(code, function)}.py"
        if not stored.exists() or stored.read_bytes() != code.encode():
            from ...training.functions import check_function

            check_function(code, file.name, function, size)
            study.models.mkdir(exist_ok=True)
            with replacing(stored) as scratch:
                scratch.write_bytes(code.encode())
    except InputError as error:
        raise InputError(f"augmentations.{name}.function: {error}") from None
    return replace(augmentation, function=f"{stored.stem}:{function}")
