"""Starting the private Ray and its workers while `run` is still planning."""

from contextlib import ExitStack
from dataclasses import dataclass, replace

from ...data.errors import InputError
from ...training.cards import visible_cards
from ...training.recipe import parse_name
from ..config.settings import Resources, Settings
from ..planning.grid import grid
from ..planning.selection import Wanted, select
from ..scheduler.messages import Demand, Pool
from ..scheduler.process import Scheduler, scheduling
from ..store.matrix import Matrix
from ..store.records import results_of
from ..store.study import Study
from ..store.trials import Trial
from .resources import likely_pool


@dataclass(frozen=True)
class HeadStart:
    """A scheduler whose workers were started on a guess, or are left from other work. It is closed if it won't do."""

    scheduler: Scheduler
    pool: Pool
    _stack: ExitStack

    def close(self) -> None:
        self._stack.close()


def start_early(
    study: Study, settings: Settings, asked: Resources, wanted: Wanted, stack: ExitStack
) -> HeadStart | None:
    """Start the workers that the study seems to need, if it seems to need any. They end with `stack` at the latest."""
    if not (trials := _likely_trials(study, settings, wanted)):
        return None
    own = stack.enter_context(ExitStack())
    scheduler = own.enter_context(scheduling(study.ray_log, on_cluster=False))
    pool = likely_pool(asked, [] if asked.gpus == 0 else visible_cards())
    has_features = settings.training.layers == "head" and any(study.cache.glob("features-*"))
    libraries = set() if has_features else {parse_name(trial.model)[0] for trial in trials} - {""}
    scheduler.send(pool)
    scheduler.send(Demand(min(pool.workers, len(trials)), (f"{__package__}.worker", *sorted(libraries))))
    return HeadStart(scheduler, pool, own)


def _likely_trials(study: Study, settings: Settings, wanted: Wanted) -> list[Trial]:
    """Guess from the last run's matrix, which is quick, since it reads no image."""
    stored = Matrix.load(study)
    changed = stored.settings.changes_to(settings) if stored else []
    finished = set()
    if stored and stored.settings.training == settings.decisive().training:
        finished = {replace(trial, id="") for trial in results_of(stored.records(study))}
    try:
        trials = select(stored.trials if stored and not changed else grid(settings, settings.matrix.folds), wanted)
    except InputError:  # planning will say so, or finds folds that only the manifest knows
        return []
    return [trial for trial in trials if replace(trial, id="") not in finished]
