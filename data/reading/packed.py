"""Unpacking images that are published inside a Parquet or .npz file, so that they can be read like any others."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, first_line, some
from ..files import digest, publishing
from ..limits import usable_memory_bytes
from .names import may_name_files, part_in, words
from .tables import as_text

_MANIFEST = "manifest.parquet"
_LABEL_WORDS = {"labels", "label", "y", "targets", "target"}

Packed = tuple[bytes | np.ndarray, dict[str, str]]  # an image's file or its pixels, and its cells


def is_packed(file: Path) -> bool:
    suffix = file.suffix.lower()
    if suffix == ".parquet":
        with suppress(OSError, ValueError):  # reading it as a table says what is wrong
            return _image_column(file) is not None
    return suffix == ".npz"


def unpack(files: list[Path], parent: Path) -> Path:
    """Write the images and a manifest into a folder in `parent`, unless they are there. Returns the manifest."""
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    folder = parent / f"unpacked-{digest(stamps)[:12]}"
    if not folder.exists():
        with publishing(folder) as fresh:
            rows = [row for file in files for row in _unpack_one(file, fresh)]
            pd.DataFrame(rows, dtype=object).to_parquet(fresh / _MANIFEST)
    return folder / _MANIFEST


def _unpack_one(file: Path, folder: Path) -> Iterator[dict[str, str]]:
    import imagecodecs

    part = part_in(file.stem) or part_in(file.parent.name)
    (place := folder / f"{len(list(folder.iterdir())) + 1}-{file.stem}").mkdir()
    try:
        for number, (image, cells) in enumerate(_arrays(file) if file.suffix.lower() == ".npz" else _rows(file)):
            if isinstance(image, np.ndarray):
                image = bytes(imagecodecs.png_encode(np.ascontiguousarray(image), level=1))
            # The name that it was packed under may name its patient.
            name = re.sub(r"[^\w.-]+", "_", Path(cells.pop("packed_path", "")).name)[-100:] or "image.png"
            (target := place / f"{number:06}_{name}").write_bytes(image)
            yield {"path": f"{place.name}/{target.name}"} | ({"split": part} if part else {}) | cells
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{file.name} can't be unpacked: {first_line(error)}.") from error


def _image_column(file: Path) -> str | None:
    import pyarrow as pa
    import pyarrow.parquet

    def holds_files(kind: Any) -> bool:
        is_wrapped = pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0
        return is_wrapped or pa.types.is_binary(kind) or pa.types.is_large_binary(kind)

    columns = [column.name for column in pyarrow.parquet.read_schema(file) if holds_files(column.type)]
    return next((name for name in columns if may_name_files(name) or name == "bytes"), None)


def _rows(file: Path) -> Iterator[Packed]:
    import pyarrow.parquet

    opened, column = pyarrow.parquet.ParquetFile(file), _image_column(file)
    described = json.loads((opened.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    features = described.get("info", {}).get("features", {})
    class_names = {name: dict(enumerate(about["names"])) for name, about in features.items() if "names" in about}
    for batch in opened.iter_batches(64):
        for row in batch.to_pylist():
            image = row.pop(column)
            image = image if isinstance(image, dict) else {"bytes": image}
            row |= {name: names.get(row[name]) for name, names in class_names.items()}
            row["packed_path"] = image.get("path") or row.pop("path", "")
            row.pop("path", None)
            cells = {name: as_text(cell) for name, cell in row.items() if not isinstance(cell, bytes | dict)}
            yield image["bytes"] or b"", cells


def _arrays(file: Path) -> Iterator[Packed]:
    with zipfile.ZipFile(file) as archive:
        if (needed := sum(entry.file_size for entry in archive.infolist())) > usable_memory_bytes():
            raise InputError(f"{file.name} holds {needed / 1e9:.0f} GB, which is more than this machine's free memory.")
    with np.load(file, allow_pickle=False) as loaded:
        arrays = dict(loaded)
    if not (stacks := [name for name, array in arrays.items() if array.ndim >= 3 and "mask" not in name]):
        raise InputError(f"{file.name} has no array of images, only {some(arrays)}.")
    for stack in stacks:
        part, images = part_in(stack), _as_pictures(arrays[stack], f"{file.name}: {stack}")
        columns = {"split": [part] * len(images)} if part else {}
        for name, array in arrays.items():
            if part_in(name) == part and 1 <= array.ndim <= 2 and len(array) == len(images):
                columns |= _columns(name, part, array.reshape(len(array), -1))
        for position, image in enumerate(images):
            yield image, {name: values[position] for name, values in columns.items()}


def _columns(name: str, part: str, values: np.ndarray) -> dict[str, list[str]]:
    own = [word for word in words(name) if word != part]
    title = "label" if _LABEL_WORDS.intersection(own) else "_".join(own) or name
    titles = [title] if values.shape[1] == 1 else [f"{title}_{number}" for number in range(values.shape[1])]
    cells = values.astype(str) if values.dtype.kind == "S" else values
    return {each: list(map(as_text, column.tolist())) for each, column in zip(titles, cells.T, strict=True)}


def _as_pictures(stack: np.ndarray, name: str) -> np.ndarray:
    """Return (images, height, width, channels) of 8 or 16 bits."""
    stack = stack[..., None] if stack.ndim == 3 else stack
    if stack.ndim == 4 and stack.shape[3] not in (1, 3) and stack.shape[1] in (1, 3):
        stack = np.moveaxis(stack, 1, 3)
    if stack.ndim != 4 or stack.shape[3] not in (1, 3):
        raise InputError(f"{name} has the shape {stack.shape}, which is not a stack of grey or colour pictures.")
    least, most = stack.min(initial=0), stack.max(initial=0)
    if stack.dtype.kind == "f" and least >= 0 and most <= 1:
        return (255 * stack).round().astype(np.uint8)
    if not (least >= 0 and most <= 0xFFFF) or (stack.dtype.kind == "f" and (stack % 1).any()):
        raise InputError(f"{name} has values from {least:g} to {most:g}. Save it with 8 or 16 bits.")
    return stack.astype(np.uint8 if most <= 0xFF else np.uint16, copy=False)
