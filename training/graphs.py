"""Replaying the whole training step as a CUDA graph. At batch 10 a GPU otherwise waits on kernel launches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from .checkpoints import Tensors, snapshot
from .step import Step

Stepper = Callable[[torch.Tensor], None]
# Given a step and one batch of each length, returns what replays it for each length.
Capture = Callable[[Step, Sequence[torch.Tensor]], dict[int, Stepper]]

# A replay may differ from an eager step by this share of what the step changed, or by a few times what two
# eager steps differ by, since GPU kernels aren't deterministic. A stale batch or dropout mask differs by about 1.
_TOLERANCE = 0.02
_TIMES_EAGER_NOISE = 4


def fastest_stepper(
    step: Step, samples: np.ndarray, bounds: Sequence[int], say: Callable[[str], None], capture: Capture | None = None
) -> Stepper:
    """Graphs for the batch lengths in `bounds`, if their first steps match eager ones; else `step`, saying why.

    Either way the step's state is left as it was found.
    """
    if capture is None and not step.device.is_gpu:
        return step
    # Two full batches, so that a graph stuck on its first input shows, and the last, which may be shorter.
    spans = [(bounds[index], bounds[index + 1]) for index in (0, min(1, len(bounds) - 2), len(bounds) - 2)]
    before = snapshot(step.state())

    def rehearse(stepper: Stepper) -> Tensors:
        step.restore(before)
        for number, span in enumerate(spans):
            for batch in step.feed.batches(samples, span):
                step.device.seed(number)
                stepper(batch)
        return snapshot(step.state())

    step.model.train()
    try:
        eager, again = rehearse(step), rehearse(step)
        examples = {end - start: next(step.feed.batches(samples, (start, end))).clone() for start, end in spans}
        try:
            replays = (capture or capture_graphs)(step, list(examples.values()))
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            say(f"it can't be captured in a CUDA graph ({str(error).strip().splitlines()[0][:150]})")
            return step

        def graphed(batch: torch.Tensor) -> None:
            replays[len(batch)](batch)

        replayed = rehearse(graphed)
    finally:
        step.restore(before)
    for kind in ("momentum/", "running_", "model/", "totals"):
        keys = [key for key in before if kind in key]
        allowed = _TOLERANCE * _distance(eager, before, keys) + _TIMES_EAGER_NOISE * _distance(eager, again, keys)
        if not _distance(eager, replayed, keys) <= allowed:
            say("its CUDA graph did not repeat the eager steps")
            return step
    return graphed


def capture_graphs(step: Step, batches: Sequence[torch.Tensor]) -> dict[int, Stepper]:
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    # Warm up on the stream that captures, and find a host sync before it can spoil a capture.
    with torch.cuda.stream(stream), _syncs_forbidden():
        for batch in batches:
            step(batch)
    torch.cuda.synchronize()
    pool = torch.cuda.graph_pool_handle()  # shared: the graphs never run at once, and keep no outputs
    return {len(batch): _capture_one(step, batch, stream, pool) for batch in batches}


def _capture_one(step: Step, static: torch.Tensor, stream: torch.cuda.Stream, pool: object) -> Stepper:
    graph = torch.cuda.CUDAGraph()
    try:
        # The outer context puts the stream back, which a failed capture doesn't.
        with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph, pool, stream):  # pyright: ignore[reportArgumentType]
            step(static)
    except RuntimeError:
        step.model.zero_grad()
        with torch.cuda.graph(torch.cuda.CUDAGraph()):  # only a capture that ends frees the random generator again
            static.add_(0)
        raise

    def replay(batch: torch.Tensor) -> None:
        static.copy_(batch)
        graph.replay()

    return replay


@contextmanager
def _syncs_forbidden() -> Iterator[None]:
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def _distance(one: Tensors, other: Tensors, keys: list[str]) -> float:
    floating = (key for key in keys if one[key].is_floating_point())
    return sum(float((one[key] - other[key]).double().square().sum()) for key in floating) ** 0.5
