"""What an image's file shows that should have nothing to do with its label."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, UnidentifiedImageError

from .errors import UnreadableError
from .parallel import Track, in_threads
from .reading.decoding import decode, or_why

COLOUR = ["red", "green", "blue"]
_SIDE = 32


def read_cues(files: list[Path], bits: int, track: Track) -> pd.DataFrame:
    """Return each file's mean colour, size, type and JPEG quality. One that can't be read has no row."""

    @or_why
    def read(file: Path) -> dict[str, object]:
        image = decode(file, bits, _SIDE)
        means = np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BOX)).mean(axis=(0, 1))
        return dict(zip(COLOUR, means, strict=True)) | _of_header(file, image.size)

    found = in_threads(read, files, "Looking for shortcuts", track)
    rows = {place: row for place, row in enumerate(found) if not isinstance(row, UnreadableError)}
    return pd.DataFrame.from_dict(rows, orient="index")


def _of_header(file: Path, decoded_size: tuple[int, int]) -> dict[str, object]:
    try:
        with Image.open(file) as opened:
            size, kind, tables = opened.size, opened.format, getattr(opened, "quantization", {})
    except (UnidentifiedImageError, OSError, ValueError):  # a kind that only another library reads
        size, kind, tables = decoded_size, file.suffix.lower(), {}
    # A JPEG doesn't state its quality, but the coarseness of its table follows from it.
    return {"width": size[0], "height": size[1], "type": kind, "coarseness": sum(tables.get(0, ()))}
