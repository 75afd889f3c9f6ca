"""Replaying the whole training step as a CUDA graph. At batch 10 a GPU otherwise waits on kernel launches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from ..data.errors import first_line
from .cards import is_out_of_card_memory
from .checkpoints import Tensors
from .feed import LABEL
from .step import Step

Stepper = Callable[[torch.Tensor], None]
# Given a step and one batch of each length, returns what replays it for each length.
Capture = Callable[[Step, Sequence[torch.Tensor]], dict[int, Stepper]]

# A replayed step may differ from an eager one by this share of what the step changed. Rounding in kernels that aren't
# deterministic gives far less, and a stale batch or dropout mask gives about 1.
_TOLERANCE = 0.1
# Parts of the state that are compared apart, since their changes are of very different sizes.
_KINDS = ("momentum/", "squares/", "running_", "model/", "totals")


def fastest_stepper(
    step: Step, samples: np.ndarray, bounds: Sequence[int], say: Callable[[str], None], capture: Capture | None = None
) -> Stepper:
    """Return graphs for the batch lengths in `bounds` if they repeat eager steps, else `step`, saying why.

    Either way the step's state is left as it was found.
    """
    if capture is None and not step.device.is_gpu:
        return step
    lengths = sorted(set(np.diff(bounds).tolist()), reverse=True)
    step.feed.reserve(lengths[0])
    step.model.train()
    with _undone(step):
        examples = [_batch(step, samples[:length]).clone() for length in lengths]
        try:
            replays = (capture or capture_graphs)(step, examples)
        except RuntimeError as error:
            if is_out_of_card_memory(error):
                raise
            say(f"it can't be captured in a CUDA graph ({first_line(error)})")
            return step

        def graphed(batch: torch.Tensor) -> None:
            replays[len(batch)](batch)

        # Warming up has left some momentum, so a graph that loses it shows too.
        if not all(error <= _TOLERANCE for error in replay_errors(step, graphed, samples, lengths)):
            say("its CUDA graph did not repeat the eager steps")
            return step
    return graphed


def replay_errors(step: Step, replay: Stepper, samples: np.ndarray, lengths: Sequence[int]) -> Iterator[float]:
    """Yield how far replayed steps end from eager ones, as shares of what those changed.

    Each comparison is of one step from the same state. Over several steps, bf16 lets rounding grow as large as a fault.
    """
    start = _copy(step.state())

    def after(stepper: Stepper, probe: np.ndarray, seed: int) -> Tensors:
        step.restore(start)
        step.device.seed(seed)
        stepper(_batch(step, probe))
        return step.state()

    for length in lengths:
        # The second has wrong labels, so that it differs and has a large gradient even when all has been learnt.
        mislabelled = samples[-length:].copy()
        mislabelled[:, LABEL] = (mislabelled[:, LABEL] + 1) % step.classes
        for seed, probe in enumerate((samples[:length], mislabelled)):
            eager = _copy(after(step, probe, seed))
            replayed = after(replay, probe, seed)
            for kind in _KINDS:
                keys = [key for key, tensor in start.items() if kind in key and tensor.is_floating_point()]
                if difference := _distance(eager, replayed, keys):
                    yield difference / max(_distance(eager, start, keys), 1e-30)


def capture_graphs(step: Step, batches: Sequence[torch.Tensor]) -> dict[int, Stepper]:
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    try:
        # Warm up on the stream that captures, and find a host sync before it can spoil a capture.
        with torch.cuda.stream(stream), _syncs_forbidden():
            for batch in batches:
                step(batch)
    finally:
        torch.cuda.synchronize()  # also after a failure, or the state would be restored while that stream writes to it
    pool = torch.cuda.graph_pool_handle()  # shared: the graphs never run at once, and keep no outputs
    return {len(batch): _capture_one(step, batch, stream, pool) for batch in batches}


def _capture_one(step: Step, static: torch.Tensor, stream: torch.cuda.Stream, pool: object) -> Stepper:
    graph = torch.cuda.CUDAGraph()
    try:
        # The outer context puts the stream back, which a failed capture doesn't.
        with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph, pool, stream):  # pyright: ignore[reportArgumentType]
            step(static)
    except RuntimeError:
        with torch.cuda.graph(torch.cuda.CUDAGraph()):  # only a capture that ends frees the random generator again
            static.add_(0)
        raise

    def replay(batch: torch.Tensor) -> None:
        static.copy_(batch)
        graph.replay()

    return replay


@contextmanager
def _syncs_forbidden() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


@contextmanager
def _undone(step: Step) -> Iterator[None]:
    before = {key: tensor.to("cpu", copy=True) for key, tensor in step.state().items()}
    try:
        yield
    finally:
        step.restore(before)


def _batch(step: Step, samples: np.ndarray) -> torch.Tensor:
    return next(step.feed.batches(samples, (0, len(samples))))


def _copy(state: Tensors) -> Tensors:
    return {key: tensor.clone() for key, tensor in state.items()}


def _distance(one: Tensors, other: Tensors, keys: list[str]) -> float:
    norms = [torch.linalg.vector_norm(one[key] - other[key]).double() for key in keys]
    return torch.linalg.vector_norm(torch.stack(norms)).item() if norms else 0.0
