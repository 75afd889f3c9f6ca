"""How long it takes to find images by their ids, beside only listing them and a script that knows the layout."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from augsweep.data.reading.listing import list_images
from augsweep.data.reading.source import Remarks, Source


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def by_script(root: Path) -> pd.Series:
    files = {file.stem: file for file in root.rglob("*.jpg")}
    return pd.read_csv(root / "metadata.csv")["image_id"].map(files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000)
    numbers = range(parser.parse_args().images)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for number in numbers:
            (root / f"class{number % 7}").mkdir(exist_ok=True)
            (root / f"class{number % 7}/IM_{number:07}.jpg").touch()
        rows = [(f"IM_{number:07}", f"class{number % 7}", f"L{number // 3}", number % 90) for number in numbers]
        pd.DataFrame(rows, columns=["image_id", "label", "lesion_id", "age"]).to_csv(root / "metadata.csv", index=False)
        ways = {
            "augsweep, by id": lambda: list_images(Source(root), root, Remarks()),
            "augsweep, by folder": lambda: list_images(Source(root, find_manifest=False), root, Remarks()),
            "a script, by id": lambda: by_script(root),
        }
        for name, work in ways.items():
            print(f"{name:20} {min(seconds(work) for _ in range(3)):6.2f} s")


if __name__ == "__main__":
    main()
