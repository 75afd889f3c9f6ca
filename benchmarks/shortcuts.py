"""How often sites shuffled among the patients raise the alarm, and what the steps for sites and stains cost."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from augsweep.analysis.stats.shortcuts import find_shortcuts, judge_cue
from augsweep.data.cache import PixelCache
from augsweep.data.dataset import Dataset, load_dataset
from augsweep.data.parallel import in_threads, silently
from augsweep.data.reading.source import Source
from augsweep.data.splitting.splits import stored_site_deals
from augsweep.data.stain import normalise

SIZE, SHUFFLES = 128, 500


def timed(what: str, work: Callable[[], object]) -> None:
    started = time.perf_counter()
    work()
    print(f"  {what:12}{time.perf_counter() - started:6.1f} s", flush=True)


def time_steps(dataset: Dataset, folder: Path, times: int) -> None:
    """Repeat the images under new patients' names."""
    images = dataset.images.loc[dataset.images.index.repeat(times)].reset_index(drop=True)
    images["unit"] += "-" + (images.index % times).astype(str)
    larger, cache = Dataset(images, has_groups=True), PixelCache(folder, SIZE)
    files, pixels, rows = (
        [dataset.root / path for path in images["path"]],
        cache.pixels(),
        cache.rows_of(images["content"]),
    )
    print(f"{len(images):,} images")
    timed("shortcuts", lambda: find_shortcuts(files, larger.labels, larger.units, larger.sites, 8, silently))
    timed("site folds", lambda: stored_site_deals(folder, larger, 5, 1, 0))
    for method in ("macenko", "reinhard"):
        made = in_threads(
            lambda row, method=method: normalise(np.array(pixels[row]), method), rows.tolist(), "", silently
        )
        timed(method, lambda made=made: sum(1 for _ in made))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--site", required=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        dataset = load_dataset(Source(options.images, site=options.site), Path(scratch), [SIZE])
        labels, units, rng = dataset.labels, dataset.units, np.random.default_rng(0)
        print(f"as given: {judge_cue('site', dataset.sites, labels, units)}")
        of_unit = dataset.sites[np.unique(units, return_index=True)[1]]
        shuffled = (judge_cue("site", rng.permutation(of_unit)[units], labels, units) for _ in range(SHUFFLES))
        print(f"shuffled: {sum(bool(each and each.is_strong) for each in shuffled)} alarms in {SHUFFLES}")
        for times in (1, 10):
            time_steps(dataset, Path(scratch), times)


if __name__ == "__main__":
    main()
