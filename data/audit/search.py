"""Finding families: files that are copies of one picture."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import cv2
import faiss
from scipy.cluster.hierarchy import DisjointSet
from threadpoolctl import threadpool_limits

from ..errors import UnreadableError
from ..limits import usable_cores
from ..parallel import Track, in_threads
from ..reading.decoding import or_why
from .candidates import by_keypoints, by_outline
from .matching import Relation, match_keypoints, match_whole
from .sketch import SketchFile, make_sketch


@dataclass(frozen=True)
class Search:
    family: dict[str, str]  # for each content that has relatives, the first of its family
    picture: dict[str, str]  # the same for true copies, which leaves out tiles that only overlap
    unreadable: dict[str, str]


def find_families(files: Mapping[str, Path], bits: int, scratch: Path, track: Track) -> Search:
    """`files` is by content, and is taken in that order, so that no name can matter."""
    contents, unreadable, every = [], {}, sorted(files)
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # images are too small to share out; each core takes its own
    try:
        with tempfile.TemporaryFile(dir=scratch) as file:
            sketches = SketchFile(file)
            sketched = in_threads(
                or_why(lambda content: make_sketch(files[content], bits)), every, "Looking for copies", track
            )
            for sketch, content in zip(sketched, every, strict=True):
                if isinstance(sketch, UnreadableError):
                    unreadable[content] = str(sketch)
                else:
                    contents.append(content)
                    sketches.append(sketch)
            families, pictures = _join_matches(sketches, track)
    finally:
        cv2.setNumThreads(threads)

    def firsts(joined: DisjointSet) -> dict[str, str]:
        return {contents[image]: contents[min(each)] for each in joined.subsets() if len(each) > 1 for image in each}

    return Search(firsts(families), firsts(pictures), unreadable)


def _join_matches(sketches: SketchFile, track: Track) -> tuple[DisjointSet, DisjointSet]:
    """Return the families, and within them the copies of each picture."""
    families, pictures = DisjointSet(range(len(sketches))), DisjointSet(range(len(sketches)))
    if len(sketches) < 2:
        return families, pictures
    with threadpool_limits(min(faiss.omp_get_max_threads(), usable_cores())):  # Faiss counts the host's cores
        tasks = [(match_whole, *pair) for pair in by_outline(sketches).tolist()]
        tasks += [(match_keypoints, *pair) for pair in by_keypoints(sketches).tolist()]

    def matches(task: tuple) -> Relation | None:
        match, one, other = task
        # Threads may see the families a little late, which only costs a comparison.
        return None if pictures.connected(one, other) else match(sketches[one], sketches[other])

    for matched, (_, one, other) in zip(
        in_threads(matches, tasks, "Comparing likely pairs", track), tasks, strict=True
    ):
        if matched:
            families.merge(one, other)
        if matched == "copy":
            pictures.merge(one, other)
    return families, pictures
