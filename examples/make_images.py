"""Write the images that the examples use into examples/images/, offline.

The digits are scikit-learn's copy of Alpaydin and Kaynak's, from the UCI repository (CC BY 4.0). The tiles are
synthetic, and say nothing about real tissue.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_digits

from augsweep.data.synthetic import write_tiles

_CASTS = np.array([[1, 1, 1], [0.7, 0.9, 1], [1.3, 1.2, 0.8], [0.8, 0.6, 0.7]])  # exponents of red, green and blue


def write_digits(folder: Path, mirrored_share: float = 0.0) -> Path:
    scans, digits = load_digits(return_X_y=True)
    is_mirrored = np.random.default_rng(0).permutation(len(scans)) < mirrored_share * len(scans)
    for number, (scan, digit) in enumerate(zip(scans, digits, strict=True)):
        pixels = np.round(np.reshape(scan, (8, 8)) * 255 / 16).astype(np.uint8)
        (folder / str(digit)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[:, ::-1] if is_mirrored[number] else pixels).save(folder / f"{digit}/{number}.png")
    return folder


def write_sites(folder: Path) -> None:
    """Write tiles from four scanners, each with a colour cast of its own."""
    manifest = write_tiles(folder, patients=32, tiles_per_patient=12, size=64, seed=1)
    table = pd.read_csv(manifest)
    scanners = pd.factorize(table["group"])[0] % len(_CASTS)
    for path, scanner in zip(table["path"], scanners, strict=True):
        shares = np.asarray(Image.open(folder / path)) / 255
        Image.fromarray((255 * shares ** _CASTS[scanner]).astype(np.uint8)).save(folder / path)
    table.assign(scanner=[f"scanner {number + 1}" for number in scanners]).to_csv(manifest, index=False)


def main(folder: Path) -> None:
    write_digits(folder / "digits")
    write_digits(folder / "digits-mirrored", 0.5)
    write_tiles(folder / "tiles", patients=25, tiles_per_patient=20, size=32)
    write_sites(folder / "sites")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("images"))
