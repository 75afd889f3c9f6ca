"""Reading the files of earlier formats as today's. No other module knows that there were any.

Format 2 began to search for copies, format 3 added sets, controls and budgets, and format 4 added bf16 on CPUs
and began to ask about doubtful data.
Files are upgraded as they are read, so that a read-only study opens too, and are stored anew by the next `run`.
A setting that an old matrix.json lacks needs nothing here: it gets its default.
"""

import csv
from collections import Counter
from pathlib import Path
from typing import Any

FORMAT = 4

Stored = dict[str, Any]


def is_newer(stamp: Stored | None) -> bool:
    return stamp is not None and stamp["format"] > FORMAT


def upgraded_stamp(stored: Stored) -> Stored:
    # Its splits were made with no search for copies, and must stay unless study.toml asks for one.
    families = "off" if stored["format"] == 1 else "search"
    return {"cpu_bf16": False, "families": families, "is_settled": True} | stored | {"format": FORMAT}


def upgraded_matrix(stored: Stored, images_file: Path) -> Stored:
    """Go by what is missing, since a later release may have stored the matrix of an older study."""
    dataset = stored["dataset"]
    unsearched: Stored = {"family_source": "off", "copies": 0, "units_before_families": dataset["units"]}
    unsearched |= {"overlapping": 0, "cautions": []}
    if "class_sizes" not in dataset:
        import pyarrow.parquet as pq

        sizes = Counter(pq.ParquetFile(images_file).read(["label"])["label"].to_pylist())
        unsearched["class_sizes"] = [sizes[name] for name in stored["classes"]]
    return {"functions": {}, "places": {}} | stored | {"dataset": unsearched | dataset}


def upgraded_report(stored: Stored, folder: Path) -> Stored:
    """Take the scores from summary.csv, which was the only file to have them."""
    if "scores" in stored or not (file := folder / "summary.csv").exists():
        return stored
    with file.open(encoding="utf-8", newline="") as opened:
        rows = [{key: value or None for key, value in row.items()} for row in csv.DictReader(opened)]
    return stored | {"scores": rows}
