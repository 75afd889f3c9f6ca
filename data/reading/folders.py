"""Finding images in class folders."""

import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError, counted, some

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp")
WHOLE_SLIDE_SUFFIXES = (".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".czi", ".isyntax")
_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir", "$recycle.bin"}
_PART_FOLDER = re.compile(
    r"((seg|data|images?)[ _-])?(train(ing)?|val(id(ation)?)?|test(ing)?|dev|eval|hold[ _-]?out)"
    r"([ _-]?(set|data|images?))?[ _-]?\d*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Found:
    images: list[str]  # relative, with forward slashes, sorted
    other_files: list[str]


def is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def find_files(root: Path) -> Found:
    """List the files below `root`, through symbolic links, but for studies and what operating systems leave about."""

    def walk(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in ancestors:
            return
        try:
            entries = [entry for entry in os.scandir(folder) if not is_litter(entry.name)]
        except OSError as error:
            raise InputError(f"The folder {folder} can't be read: {error.strerror}.") from error
        if prefix and any(entry.name == "study.toml" for entry in entries):
            return
        for entry in entries:
            if entry.is_dir():
                yield from walk(entry.path, f"{prefix}{entry.name}/", ancestors | {real})
            else:
                yield prefix + entry.name

    images, others = [], []
    for path in sorted(walk(str(root), "", frozenset())):
        (images if path.lower().endswith(IMAGE_SUFFIXES + WHOLE_SLIDE_SUFFIXES) else others).append(path)
    return Found(images, others)


def part_folder(path: str) -> str:
    """Return the top folder of the path if it is named like train/ or valid/, else nothing."""
    top, slash, _ = path.partition("/")
    return top if slash and _PART_FOLDER.fullmatch(top) else ""


def place_by_folder(root: Path, found: Found, notes: list[str], needs_classes: bool) -> dict[str, tuple[str, str]]:
    """Return each image's class and part. The class is its top folder, or the one below a part's folder."""
    top_folders = sorted({path.partition("/")[0] for path in found.images if "/" in path})
    if not found.images or (needs_classes and not top_folders):
        raise InputError(
            f"{root} has no class folders with images in them ({', '.join(IMAGE_SUFFIXES)}). "
            "Give a folder with one subfolder for each class, or a manifest."
        )
    parts = [name for name in top_folders if part_folder(f"{name}/")]
    if parts and (classes := [name for name in top_folders if name not in parts]):
        raise InputError(
            f"{root} mixes folders named like parts of a split ({some(parts)}) with others ({some(classes)}). "
            "Give the folder that holds only the classes or only the parts, or list the images in a manifest."
        )
    depth, places = 1 if parts else 0, {}
    for path in found.images:
        *folders, _ = path.split("/")
        label = unicodedata.normalize("NFC", folders[depth]).strip() if len(folders) > depth else ""
        if label or not needs_classes:
            places[path] = (label, folders[0] if parts and folders else "")
    if not places:
        raise InputError(
            f"{some(parts)} in {root} are parts of a split, not classes, and have no class folders inside. "
            "List the images and their labels in a manifest."
        )
    if loose := [path for path in found.images if path not in places]:
        notes.append(f"Left out {counted(len(loose), 'image')} lying outside the class folders: {some(loose)}.")
    if others := [path for path in found.other_files if path.count("/") > depth]:
        notes.append(f"Left out {counted(len(others), 'file')} of no known image type: {some(others)}.")
    return places
