"""From study.toml's augmentation sets to those that workers use."""

from dataclasses import replace

from ...data.augmentations import Augmentation
from ...data.files import digest, read_text, replacing
from ..config.settings import existing_path
from ..store.study import Study


def with_stored_function(study: Study, written: Augmentation, size: int) -> Augmentation:
    """Check a set's own function once, and point the set to a copy of its file in the study."""
    if not written.function:
        return written
    typed, _, function = written.function.rpartition(":")
    file = existing_path(study.root, typed)
    code = "\n".join(read_text(file).splitlines()) + "\n"  # so that another editor's line ends retrain nothing
    stored = study.models / f"{digest(code, function)}.py"
    if not stored.exists() or stored.read_bytes() != code.encode():
        from ...training.functions import check_function

        check_function(code, file.name, function, size)
        study.models.mkdir(exist_ok=True)
        with replacing(stored) as scratch:
            scratch.write_bytes(code.encode())
    return replace(written, function=f"{stored.stem}:{function}")
