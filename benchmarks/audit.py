"""The search for copies: what it finds beside other tools, which changes it sees through, and how it scales.

The other tools come with `pip install '.[rivals]'`.
"""

import argparse
import itertools
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from changes import CHANGES, texture
from PIL import Image
from scipy.sparse.csgraph import connected_components

from augsweep.data.audit.search import find_families
from augsweep.data.parallel import silently
from augsweep.data.reading.folders import find_files
from augsweep.orchestrator import audit

_FAMILY_SIZE = 5


def augsweep(files: list[Path]) -> np.ndarray:
    found = find_families({str(file): file for file in files}, 8, Path(tempfile.gettempdir()), silently).family
    return pd.factorize(pd.Series([found.get(str(file), str(file)) for file in files]))[0]


def within(bits: int, hashes: np.ndarray, variants: list[np.ndarray]) -> np.ndarray:
    """Families of hashes that differ in at most `bits` from a variant of another."""
    signs = 2 * hashes.astype(np.float32) - 1
    near = np.any(
        [(2 * variant.astype(np.float32) - 1) @ signs.T >= signs.shape[1] - 2 * bits for variant in variants], axis=0
    )
    return connected_components(near, directed=False)[1]


def phash(files: list[Path]) -> np.ndarray:
    import imagehash

    hashes = np.array([imagehash.phash(Image.open(file)).hash.ravel() for file in files])
    return within(10, hashes, [hashes])


def pdq(files: list[Path]) -> np.ndarray:
    import pdqhash

    hashes = np.array([pdqhash.compute_dihedral(np.array(Image.open(file).convert("RGB")))[0] for file in files])
    return within(31, hashes[:, 0], list(hashes.swapaxes(0, 1)))


def cleanvision(files: list[Path]) -> np.ndarray:
    from cleanvision import Imagelab

    kinds, family = ("near_duplicates", "exact_duplicates"), {str(file): number for number, file in enumerate(files)}
    lab = Imagelab(filepaths=list(family), verbose=False)
    lab.find_issues({kind: {} for kind in kinds}, verbose=False)
    for members in (members for kind in kinds for members in lab.info[kind]["sets"]):
        family |= dict.fromkeys(members, family[members[0]])
    return np.array(list(family.values()))


def compare(options: argparse.Namespace) -> None:
    paths = find_files(options.images).images
    for tool in (augsweep, phash, pdq, cleanvision):
        started = time.perf_counter()
        table = pd.DataFrame({"path": paths, "found": tool([options.images / path for path in paths])})
        joined = table["found"].duplicated(keep=False).mean()
        line = f"{tool.__name__:12}{time.perf_counter() - started:6.1f} s  {joined:.2%} joined"
        if options.truth:
            table = table.merge(pd.read_csv(options.truth))
            sizes = (table.groupby(by).size() for by in (["found", "family"], "family", "found"))
            both, true, found = ((size * (size - 1)).sum() for size in sizes)
            line += f"  recall {both / true:.3f}  precision {both / max(found, 1):.3f}"
        if "split" in table:
            train = table[table["split"] == "train"]
            leaked = table[(table["split"] != "train") & table["family"].isin(train["family"])]
            line += f"  {leaked['found'].isin(train['found']).sum()} of {len(leaked)} leaked images"
        print(line, flush=True)


def changes(options: argparse.Namespace) -> None:
    """Each original gets one copy, so that no copy is found through another."""
    rng, paths = np.random.default_rng(0), find_files(options.images).images
    originals = [options.images / path for path in rng.permutation(paths)[: 25 * len(CHANGES)]]
    names = list(itertools.islice(itertools.cycle(CHANGES), len(originals)))
    with tempfile.TemporaryDirectory() as scratch:
        copies = [Path(scratch) / f"{number}.png" for number in range(len(originals))]
        for original, name, copy in zip(originals, names, copies, strict=True):
            CHANGES[name](Image.open(original).convert("RGB"), rng).save(copy, compress_level=1)
        one, other = augsweep(originals + copies).reshape(2, -1)
    print(pd.Series(one == other).groupby(np.array(names), sort=False).mean().map("{:.0%}".format).to_string())


def write_family(folder: Path, number: int) -> None:
    rng = np.random.default_rng(number)
    picture, part = Image.fromarray(texture(rng, 160)), folder / str(number % 100)
    part.mkdir(exist_ok=True)
    for copy in range(_FAMILY_SIZE):
        picture.rotate(rng.uniform(0, 360) if copy else 0, Image.Resampling.BILINEAR).save(
            part / f"{number}_{copy}.jpg", quality=85
        )


def scale(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch) / "images").mkdir()
        with ProcessPoolExecutor() as pool:
            list(pool.map(partial(write_family, folder), range(options.count // _FAMILY_SIZE), chunksize=50))
        started = time.perf_counter()
        rows = audit(folder, Path(scratch) / "audit", quiet=True).rows
        seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    truth = rows["path"].str.extract(r"/(\d+)_")[0]
    whole, mixed = (
        (rows["family"].groupby(truth).nunique() == 1).mean(),
        (truth.groupby(rows["family"]).nunique() > 1).sum(),
    )
    print(f"{len(rows):,} images: {seconds:.0f} s, {peak:.2f} GB; {whole:.1%} of families whole, {mixed} mixed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    parsers = {run: commands.add_parser(run.__name__) for run in (compare, changes, scale)}
    for run, sub in parsers.items():
        sub.set_defaults(run=run)
        sub.add_argument(*(["count"] if run is scale else ["images"]), type=int if run is scale else Path)
    parsers[compare].add_argument("--truth", type=Path, help="a CSV of path, family and optionally split")
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
