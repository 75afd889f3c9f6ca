"""The training loop. Twins, trials with the same training samples, share one pass through it.

Nothing that a twin does touches the model or a random state, so each gets the result that it would get alone.
"""

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from torch import nn

from ..data.files import seed_from
from .checkpoints import Position, Saver, Tensors, read_position, read_tensors, snapshot, under
from .feed import LABEL, VIEW, AnyFeed
from .graphs import Stepper, fastest_stepper
from .head import FeatureFeed, head_recipe, new_head
from .history import DivergedError, Epoch, History
from .lease import Lease, StoppedError
from .models import build_model, set_weights
from .ranking import best_thresholds
from .recipe import ModelSpec, Recipe
from .scoring import score, validation_scores
from .step import Step, batch_bounds, loss_weights

HEARTBEAT_SECONDS = 1.0


@dataclass(frozen=True)
class Twin:
    key: str
    validation: np.ndarray
    test: np.ndarray
    checkpoint: Path
    # Hears the epochs done, with a fraction, and those that are safe in a checkpoint.
    report: Callable[[float, History], None] = lambda done, saved: None
    # Where their views are of another set than the training samples'.
    validation_feed: AnyFeed | None = None
    test_feed: AnyFeed | None = None


@dataclass(frozen=True)
class Training:
    """What twins have in common."""

    spec: ModelSpec
    recipe: Recipe
    classes: int
    seed: int
    samples: np.ndarray
    starting_weights: Path | None
    hardware: str = ""
    goes_eager: Callable[[str], None] = lambda why: None  # hears why a GPU can't use a CUDA graph
    renewed: Callable[[int], np.ndarray] | None = None  # gives each epoch's samples, if their views change
    scheduled_epochs: int | None = None  # that the schedule spans, if it is to be cut short at the recipe's

    def samples_of(self, epoch: int) -> np.ndarray:
        return self.renewed(epoch) if self.renewed else self.samples


@dataclass(frozen=True)
class TrainedTwin:
    twin: Twin
    history: History
    weights: Tensors  # the kept ones; twins that keep the same epoch get the same object
    logits: np.ndarray  # of the test samples
    test_seconds: float
    thresholds: list[float | None]  # for each class, chosen on the validation part
    hardware: list[str]  # all that it has trained on


def train(training: Training, twins: Sequence[Twin], feed: AnyFeed, lease: Lease) -> Iterator[TrainedTwin]:
    """Train from the twins' checkpoints, if any, and yield each twin as it stops.

    A twin that stops at `max_epochs` has a checkpoint to go on from.
    """
    waiting = list(twins)
    while waiting:
        # Twins that were interrupted apart, or joined the study at different times, can't share a pass.
        checkpoint, position = _furthest(waiting, training.recipe)
        together = [twin for twin in waiting if twin.key in position.histories]
        waiting = [twin for twin in waiting if twin.key not in position.histories]
        yield from _Pass(training, together, feed, lease, position, checkpoint).run()


def new_step(training: Training, feed: AnyFeed) -> tuple[Step, list[int]]:
    """Return the step of an untrained model, and where an epoch's batches start and end."""
    spec, samples = training.spec, training.samples
    recipe = replace(training.recipe, max_epochs=training.scheduled_epochs or training.recipe.max_epochs)
    if isinstance(feed, FeatureFeed):
        model = new_head(feed.features, samples, training.classes)
        recipe = head_recipe(recipe, len(samples), spec.features)
    else:
        model = build_model(spec, training.classes, training.seed, training.starting_weights)
    feed.reserve(max(recipe.batch_size + 1, feed.scoring_batch_size))
    bounds = batch_bounds(len(samples), recipe.batch_size)
    weights = loss_weights(recipe, samples[:, LABEL], training.classes)
    return Step(model, feed, recipe, weights, steps_per_epoch=len(bounds) - 1), bounds


def _furthest(twins: Sequence[Twin], recipe: Recipe) -> tuple[Path | None, Position]:
    best: tuple[Path | None, Position] = None, Position({twin.key: History() for twin in twins})
    for twin in twins:
        position = read_position(twin.checkpoint)
        if position and (best[1].epoch, best[1].step) < (position.epoch, position.step) <= (recipe.max_epochs, 0):
            best = twin.checkpoint, position
    return best


class _Pass:
    def __init__(
        self,
        training: Training,
        twins: list[Twin],
        feed: AnyFeed,
        lease: Lease,
        position: Position,
        resume: Path | None,
    ) -> None:
        self.training, self.recipe, self.twins, self.feed, self.lease = training, training.recipe, twins, feed, lease
        self.position = position
        position.histories = {twin.key: position.histories[twin.key] for twin in twins}
        position.hardware = list(dict.fromkeys([*position.hardware, training.hardware]))
        self.step, self.bounds = new_step(training, feed)
        self.kept: dict[int, Tensors] = {}  # by epoch
        if resume:
            saved = read_tensors(resume)
            self.step.restore(saved)
            for epoch in self._kept_epochs():
                self.kept[epoch] = snapshot(under(f"epoch{epoch}/", saved) or under("model/", saved))
        self.saved = copy.deepcopy(position.histories)
        self.saver = Saver(lease, sum(tensor.nbytes for tensor in self.step.state().values()))
        self.stepper: Stepper | None = None
        self.next_heartbeat = 0.0
        self.fit_clock: float | None = None  # runs only while steps are being made

    def run(self) -> Iterator[TrainedTwin]:
        try:
            yield from self._finish_twins()
            while self.twins:
                self._fit_epoch()
                self._validate()
                histories = self.position.histories.values()
                going_on = not all(history.stopped_early(self.recipe) for history in histories)
                if going_on and (self.position.epoch >= self.recipe.max_epochs or self.saver.is_due(at_epoch_end=True)):
                    self._save()
                yield from self._finish_twins()
        finally:
            self.saver.close()

    def _fit_epoch(self) -> None:
        position, device = self.position, self.feed.device
        seed = seed_from(self.training.seed, "epoch", position.epoch + 1)
        samples = self.training.samples_of(position.epoch + 1)[
            np.random.default_rng(seed).permutation(len(self.training.samples))
        ]
        if position.step == len(self.bounds) - 1:
            return
        self.stepper = self.stepper or fastest_stepper(self.step, samples, self.bounds, self.training.goes_eager)
        self.step.model.train()
        self.fit_clock = time.perf_counter()
        for batch in self.feed.batches(samples, self.bounds, position.step):
            device.seed(seed + position.step)
            self.stepper(batch)
            position.step += 1
            self._tick()
        self._read_fit_clock()
        self.fit_clock = None

    def _validate(self) -> None:
        position = self.position
        loss, accuracy = (total / len(self.training.samples) for total in self.step.totals.tolist())
        self._check_finite(loss, "training loss")
        epochs = {}
        for twin in self.twins:
            started = time.perf_counter()
            logits = score(self.step.model, twin.validation_feed or self.feed, twin.validation, self._tick)
            self._check_finite(logits, "model's output")
            epochs[twin.key] = Epoch(
                train_loss=loss,
                train_accuracy=accuracy,
                **validation_scores(logits, twin.validation[:, LABEL], self.recipe.stop_metric == "auc"),
                fit_seconds=position.fit_seconds,
                validation_seconds=time.perf_counter() - started,
                ended_at=time.time(),
            )
        # All at once, so that a checkpoint made during scoring finds every twin at the same epoch.
        for key, epoch in epochs.items():
            position.histories[key].epochs.append(epoch)
        position.epoch, position.step, position.fit_seconds = position.epoch + 1, 0, 0.0
        self.step.totals.zero_()
        self.kept = {e: self.kept.get(e) or snapshot(self.step.model.state_dict()) for e in self._kept_epochs()}

    def _finish_twins(self) -> Iterator[TrainedTwin]:
        scored: dict[tuple[int, bytes], tuple[np.ndarray, float]] = {}
        for twin in list(self.twins):
            history = self.position.histories[twin.key]
            if not history.is_over(self.recipe):
                continue
            epoch = history.kept_epoch(self.recipe)
            model = self._model_of(epoch)
            if (key := (epoch, twin.test.tobytes())) not in scored:
                scored[key] = self._test(model, twin)
            thresholds = self._thresholds(model, twin)
            self.saver.wait()
            yield TrainedTwin(twin, history, self.kept[epoch], *scored[key], thresholds, self.position.hardware)
            self.twins = [other for other in self.twins if other is not twin]
            del self.position.histories[twin.key]

    def _model_of(self, epoch: int) -> nn.Module:
        if epoch == self.position.epoch:
            return self.step.model
        model = copy.deepcopy(self.step.model)  # the other twin, or a checkpoint, still needs the live weights
        set_weights(model, self.kept[epoch])
        return model

    def _thresholds(self, model: nn.Module, twin: Twin) -> list[float | None]:
        """Choose them on the originals, which is what they will be used on."""
        originals = twin.validation[twin.validation[:, VIEW] == 0]
        logits = score(model, twin.validation_feed or self.feed, originals, self._tick)
        return best_thresholds(originals[:, LABEL], logits) if len(originals) else []

    def _test(self, model: nn.Module, twin: Twin) -> tuple[np.ndarray, float]:
        started = time.perf_counter()
        logits = score(model, twin.test_feed or self.feed, twin.test, self._tick)
        self._check_finite(logits, "model's output")
        return logits, time.perf_counter() - started

    def _tick(self) -> None:
        """Report progress, save now and then, and stop when asked. It is called between batches."""
        if time.monotonic() < self.next_heartbeat:
            return
        self.next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
        stopping = self.lease.stop_requested()
        if stopping or self.saver.is_due(at_epoch_end=False):
            self._save()
        if stopping:
            self.saver.wait()
        for twin in self.twins:
            twin.report(self.position.epoch + self.position.step / len(self.bounds), self.saved[twin.key])
        if stopping:
            raise StoppedError

    def _save(self) -> None:
        self._read_fit_clock()
        self._check_finite(self.step.totals[0].item(), "training loss")
        position, tensors = self.position, snapshot(self.step.state())
        for epoch in self._kept_epochs():
            if (epoch, 0) != (position.epoch, position.step):  # else they are the live weights
                tensors |= {f"epoch{epoch}/{key}": tensor for key, tensor in self.kept[epoch].items()}
        histories = copy.deepcopy(position.histories)
        self.saver.save(
            tensors, position, [twin.checkpoint for twin in self.twins], lambda: self.saved.update(histories)
        )
        self.fit_clock = self.fit_clock and time.perf_counter()

    def _read_fit_clock(self) -> None:
        if self.fit_clock is not None:
            self.feed.device.wait()
            self.position.fit_seconds += time.perf_counter() - self.fit_clock

    def _kept_epochs(self) -> set[int]:
        return {history.kept_epoch(self.recipe) for history in self.position.histories.values()} - {0}

    def _check_finite(self, values: float | np.ndarray, what: str) -> None:
        if not np.isfinite(values).all():
            raise DivergedError(
                f"The {what} became NaN or infinite in epoch {self.position.epoch + 1}. "
                f"Try a lower training.learning_rate than {self.recipe.learning_rate:g}."
            )
