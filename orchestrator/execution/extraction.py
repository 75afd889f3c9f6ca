"""Computing a frozen encoder's features, as work for the Supervisor."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from ...data.files import look_afresh
from ...training.lease import Lease
from ..console.terminal import Terminal
from ..planning.missing_features import Piece
from ..store.feature_files import absorb_piece, piece_file
from ..store.records import Failure
from .jobs import Sweep
from .resources import Slots
from .supervisor import Supervisor

# The most and the least arithmetic in a piece. An interruption loses the piece under way, but each has a fixed cost.
_CPU_THREAD_FLOPS, _GPU_FLOPS = (4e12, 1e11), (1e15, 2e13)
_MOST_PIECE_BYTES = 64 << 20
_LEAST_FLOPS = 1e8  # that a sample is taken to cost, since small networks are far from a processor's peak


@dataclass
class ExtractionWork:
    sweep: Sweep
    done: int = 0  # samples
    failures: dict[str, Failure] = field(default_factory=dict)  # by model
    function: ClassVar[str] = f"{__package__}.worker:extract_features"

    def arguments(self, job: Piece) -> tuple[Sweep, Piece]:
        return self.sweep, job

    def need_bytes(self, job: Piece) -> float:
        return self.sweep.matrix.job_bytes(job.model)

    def look_in(self, job: Piece, lease: Lease | None) -> Piece | None:
        cache = self.sweep.feature_cache(job.model)
        look_afresh(cache.folder)
        if lease or not (file := piece_file(cache, job.keys)).exists():
            return job
        absorb_piece(cache, file)
        self.done += len(job)
        return None

    def fail(self, job: Piece, failure: Failure, lease: Lease) -> None:
        self.failures[job.model] = failure


def extract_all(
    supervisor: Supervisor, sweep: Sweep, missing: Sequence[Piece], terminal: Terminal
) -> dict[str, Failure]:
    """Compute the features, and return why, for each model that failed."""
    work, total = ExtractionWork(sweep), sum(map(len, missing))
    if total:
        with terminal.counting("Computing the features of images and their copies", total) as show:
            pieces = list(_cut_up(missing, sweep, supervisor.slots))
            supervisor.see_through(work, pieces, lambda _: show(work.done), more_follows=True)
    return work.failures


def _cut_up(missing: Sequence[Piece], sweep: Sweep, slots: Slots) -> Iterator[Piece]:
    """Yield ever smaller pieces, so that the workers end together."""
    models = sweep.matrix.models
    costs = {name: max(spec.forward_flops, _LEAST_FLOPS) for name, spec in models.items()}
    most, least = _GPU_FLOPS if slots.gpus else (slots.threads * flops for flops in _CPU_THREAD_FLOPS)
    left = sum(len(whole) * costs[whole.model] for whole in missing)
    for whole in sorted(missing, key=lambda whole: (-costs[whole.model], whole.model)):
        start, cost = 0, costs[whole.model]
        while start < len(whole):
            flops = min(most, max(least, left / (2 * slots.count)))
            size = max(1, int(min(flops / cost, _MOST_PIECE_BYTES / (4 * models[whole.model].features))))
            yield (piece := whole[start : start + size])
            start, left = start + size, left - len(piece) * cost
