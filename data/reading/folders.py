"""Finding the images and other files below a folder."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from .names import is_wrapper

COMMON_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp")
IMAGE_SUFFIXES = (*COMMON_SUFFIXES, ".gif", ".avif", ".jp2", ".j2k", ".pbm", ".pgm", ".ppm", ".pnm", ".qoi")
WHOLE_SLIDE_SUFFIXES = (".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".czi", ".isyntax")
UNREAD_IMAGE_SUFFIXES = (".heic", ".heif", ".jxl", ".dcm", ".dicom", ".nii", ".nii.gz", ".nd2", ".lif", ".dng", ".npy")
_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir", "$recycle.bin"}
_MASK = r"(masks?|seg(mentation)?s?|gt|ground[ _-]?truth|anno(tations?)?)"
_MASK_ENDING = re.compile(rf"[ _.-]{_MASK}([ _-]?\d+)?$", re.IGNORECASE)
_MASK_FOLDER = re.compile(rf"(.*[ _-])?({_MASK}|labels?)", re.IGNORECASE)


@dataclass(frozen=True)
class Found:
    images: list[str]  # relative, with forward slashes, sorted
    other_files: list[str]


def is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def find_files(root: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> Found:
    """List the files below `root`, through symbolic links, but for studies, audits and operating systems' litter."""

    def walk(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in ancestors:
            return
        try:
            entries = [entry for entry in os.scandir(folder) if not is_litter(entry.name)]
        except OSError as error:
            raise InputError(f"The folder {folder} can't be read: {error.strerror}.") from error
        names = {entry.name for entry in entries}
        if prefix and ("study.toml" in names or {"families.csv", "repaired.csv"} <= names):
            return
        for entry in entries:
            if entry.is_dir():
                yield from walk(entry.path, f"{prefix}{entry.name}/", ancestors | {real})
            else:
                yield prefix + entry.name

    images, others, suffixes = [], [], suffixes + WHOLE_SLIDE_SUFFIXES
    for path in sorted(walk(str(root), "", frozenset())):
        (images if path.lower().endswith(suffixes) else others).append(path)
    return Found(images, others)


def masks_among(paths: list[str]) -> set[str]:
    """Return the masks: X_mask.png where there is an X, and masks/X.png where there is an images/X."""
    places = [(folder, name.rpartition(".")[0]) for folder, _, name in (path.rpartition("/") for path in paths)]
    stems = {stem for _, stem in places}
    last_names = {folder: folder.rpartition("/")[2] for folder, _ in places}
    for_masks = {folder for folder, name in last_names.items() if _MASK_FOLDER.fullmatch(name)}
    for_images = {folder for folder, name in last_names.items() if is_wrapper(name)}
    wrapped = {stem for folder, stem in places if folder in for_images} if for_masks else set()
    masks = set()
    for path, (folder, stem) in zip(paths, places, strict=True):
        ending = _MASK_ENDING.search(stem, max(0, len(stem) - 20))
        if (ending and stem[: ending.start()] in stems) or (folder in for_masks and stem in wrapped):
            masks.add(path)
    return masks
