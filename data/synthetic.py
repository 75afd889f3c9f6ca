"""Generated tiles that look a little like H&E sections. They are synthetic, and say nothing about real tissue."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = ("synthetic_benign", "synthetic_tumour")
# Optical densities of the two stains in red, green and blue.
_HAEMATOXYLIN = np.array([0.65, 0.70, 0.29])
_EOSIN = np.array([0.07, 0.99, 0.11])


def write_tiles(folder: Path, patients: int, tiles_per_patient: int, size: int, seed: int = 0) -> Path:
    """Write class folders and a manifest, and return the manifest's path.

    Tumour tiles have more and larger nuclei, but the classes overlap: a model can only get the doubtful
    tiles right by having seen them. Each patient has both classes, and a staining of their own.
    """
    rng = np.random.default_rng(seed)
    rows = []
    for name in CLASSES:
        (folder / name).mkdir(parents=True, exist_ok=True)
    for patient in (f"P{number:03}" for number in range(1, patients + 1)):
        staining = rng.lognormal(0, 0.12, 2)
        for tile in range(tiles_per_patient):
            label = CLASSES[tile % 2]
            path = f"{label}/{patient}_{tile:03}.png"
            Image.fromarray(_tile(rng, size, rng.normal(tile % 2, 0.6), staining)).save(folder / path)
            rows.append((path, label, patient))
    manifest = folder / "manifest.csv"
    with manifest.open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "group"), *rows])
    return manifest


def _tile(rng: np.random.Generator, size: int, atypia: float, staining: np.ndarray) -> np.ndarray:
    y, x = np.mgrid[:size, :size] / size
    count = max(2, round(8 + 4 * atypia))
    centre_x, centre_y, angle = rng.random((3, count, 1, 1))
    radius = np.clip(0.06 + 0.012 * atypia, 0.03, None) * rng.lognormal(0, 0.15, (2, count, 1, 1))
    cos, sin = np.cos(np.pi * angle), np.sin(np.pi * angle)
    along, across = (x - centre_x) * cos + (y - centre_y) * sin, (y - centre_y) * cos - (x - centre_x) * sin
    nuclei = np.exp(-(((along / (1.2 * radius[0])) ** 2 + (across / radius[1]) ** 2) ** 2)).max(axis=0)
    frequency_x, frequency_y, phase = rng.normal(0, 12, (3, 4, 1, 1))
    stroma = 0.5 + 0.1 * np.sin(frequency_x * x + frequency_y * y + phase).sum(axis=0)
    strength = staining * rng.lognormal(0, 0.2, 2)
    density = (1.5 * strength[0] * (nuclei + 0.08))[..., None] * _HAEMATOXYLIN
    density += (strength[1] * stroma * (1 - 0.6 * nuclei))[..., None] * _EOSIN
    return (245 * np.exp(-density) + rng.normal(0, 3, (size, size, 3))).clip(0, 255).astype(np.uint8)
