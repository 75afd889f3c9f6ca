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
from statistics import harmonic_mean

import numpy as np
import pandas as pd
from changes import CHANGES, texture
from PIL import Image
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import connected_components

from augsweep.data.audit.search import find_families
from augsweep.data.parallel import silently
from augsweep.data.reading.folders import find_files
from augsweep.orchestrator import audit

_FAMILY_SIZE = 5
_EMBEDDING_MODEL = "resnet50.a1_in1k"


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


def embeddings(files: list[Path], truth: np.ndarray) -> np.ndarray:
    """Join near neighbours among a pretrained network's embeddings, as FiftyOne's near duplicates do.

    It is told the truth, and takes the threshold with the best F1 over pairs.
    """
    import timm
    import torch

    model = timm.create_model(_EMBEDDING_MODEL, pretrained=True, num_classes=0).eval()
    prepare = timm.data.create_transform(
        **timm.data.resolve_model_data_config(model) | {"input_size": (3, 224, 224), "crop_pct": 1}
    )
    with torch.no_grad():
        batches = (files[start : start + 16] for start in range(0, len(files), 16))
        found = torch.cat(
            [model(torch.stack([prepare(Image.open(f).convert("RGB")) for f in batch])) for batch in batches]
        )
    tree = linkage(found.numpy(), "single", "cosine")
    cuts = (fcluster(tree, height, "distance") for height in np.quantile(tree[:, 2], np.linspace(0, 1, 400)))
    return max(cuts, key=lambda joined: harmonic_mean(pair_scores(joined, truth)))


def pair_scores(found: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Return the recall and precision over the pairs in one family."""
    table = pd.DataFrame({"found": found, "family": truth})
    sizes = (table.groupby(by).size() for by in (["found", "family"], "family", "found"))
    both, true, joined = ((size * (size - 1)).sum() for size in sizes)
    return both / true, both / max(joined, 1)


def compare(options: argparse.Namespace) -> None:
    paths = find_files(options.images).images
    tools = {tool.__name__: tool for tool in (augsweep, phash, pdq, cleanvision)}
    if options.truth:
        families = pd.read_csv(options.truth).set_index("path")["family"].reindex(paths)
        tools["embeddings"] = partial(embeddings, truth=pd.factorize(families)[0])
    for name in options.tools or tools:
        started = time.perf_counter()
        table = pd.DataFrame({"path": paths, "found": tools[name]([options.images / path for path in paths])})
        joined = table["found"].duplicated(keep=False).mean()
        line = f"{name:12}{time.perf_counter() - started:6.1f} s  {joined:.2%} joined"
        if options.truth:
            table = table.merge(pd.read_csv(options.truth))
            line += "  recall {:.3f}  precision {:.3f}".format(*pair_scores(table["found"], table["family"]))
        if "split" in table:
            train = table[table["split"] == "train"]
            leaked = table[(table["split"] != "train") & table["family"].isin(train["family"])]
            line += f"  {leaked['found'].isin(train['found']).sum()} of {len(leaked)} leaked images"
        print(line, flush=True)


def changes(options: argparse.Namespace) -> None:
    """Each original gets one copy, so that no copy is found through another."""
    rng, paths = np.random.default_rng(0), find_files(options.images).images
    originals = [options.images / path for path in rng.permutation(paths)]
    if options.only:
        plans = [[name] * len(originals) for name in options.only]
    else:
        plans = [list(itertools.islice(itertools.cycle(CHANGES), min(len(originals), 25 * len(CHANGES))))]
    for names in plans:
        with tempfile.TemporaryDirectory() as scratch:
            copies = [Path(scratch) / f"{number}.png" for number in range(len(names))]
            for original, name, copy in zip(originals, names, copies, strict=False):
                CHANGES[name](Image.open(original).convert("RGB"), rng).save(copy, compress_level=1)
            one, other = augsweep(originals[: len(names)] + copies).reshape(2, -1)
        print(pd.Series(one == other).groupby(np.array(names), sort=False).mean().map("{:.0%}".format).to_string())
        print(f"{len(one) - len(set(one))} different originals were joined")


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
    parsers[compare].add_argument("--tools", nargs="+", help="otherwise all")
    parsers[changes].add_argument("--only", nargs="+", choices=CHANGES, help="give each of these changes to every tile")
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
