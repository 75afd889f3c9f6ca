"""The matrix: a study's current trials and what they were planned from. `run` stores it as matrix.json."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Self

from ...analysis.stats.metrics import Scoring, default_metric
from ...data.dataset_summary import DatasetSummary
from ...data.files import digest, read_json, write_json
from ...data.stain import Normalisation
from ...training.recipe import ModelSpec, Recipe
from ..config.settings import ReportSettings, Settings
from ..config.settings_file import read_settings
from .records import Record, read_record
from .study import Study
from .trials import Trial
from .upgrade import upgraded_matrix


@dataclass(frozen=True, kw_only=True)
class Matrix:
    trials: list[Trial]
    settings: Settings  # only the decisive ones
    classes: list[str]
    positive: str | None
    models: dict[str, ModelSpec]
    dataset: DatasetSummary
    external: str | None  # a digest of the external test set
    functions: dict[str, str]  # by augmentation set: which copy in models/
    places: dict[str, str]  # as `Settings.places` gave them
    report: ReportSettings = field(default_factory=ReportSettings)  # never stored: it is study.toml's, as of now

    @classmethod
    def load(cls, study: Study) -> Self | None:
        if (stored := read_json(study.matrix_file)) is None:
            return None
        stored = upgraded_matrix(stored, study.images_file)
        typed = {
            "trials": [Trial(**trial) for trial in stored["trials"]],
            "settings": Settings.from_stored(stored["settings"]),
            "models": {name: ModelSpec.from_json(spec) for name, spec in stored["models"].items()},
            "dataset": DatasetSummary.from_json(stored["dataset"]),
            "report": read_settings(study.settings_file, problems=[]).report,
        }
        return cls(**stored | typed)

    def save(self, study: Study) -> None:
        stored = {key: value for key, value in asdict(self).items() if key != "report"}
        write_json(study.matrix_file, stored | {"settings": self.settings.to_stored()})

    @property
    def is_of_earlier_release(self) -> bool:
        return not self.places

    def changes_to(self, settings: Settings) -> list[str]:
        """Say how study.toml differs from what the matrix was planned from."""
        moved = [name for name, place in self.places.items() if settings.places[name] != place]
        return self.settings.changes_to(settings) + [f"data.{name} names something else" for name in moved]

    @cached_property
    def recipe(self) -> Recipe:
        return self.settings.training.recipe(self.classes)

    @cached_property
    def scoring(self) -> Scoring:
        positive = None if self.positive is None else self.classes.index(self.positive)
        return Scoring(
            self.report.metric or default_metric(self.dataset.class_sizes), positive, self.report.margin / 100
        )

    @cached_property
    def fingerprint(self) -> str:
        """Return a digest of all but the trials."""
        return digest(
            self.settings.to_stored(), self.positive, asdict(self.dataset), self.external, self.report.model_dump()
        )

    @property
    def max_epochs(self) -> int:
        return self.settings.training.max_epochs

    @property
    def image_sizes(self) -> set[int]:
        return {spec.image_size for spec in self.models.values()}

    def normalisation(self, trial: Trial) -> Normalisation:
        own_set = self.settings.own_sets.get(trial.augmentation)
        return own_set.normalise if own_set else ""

    def job_bytes(self, model: str) -> float:
        spec = self.models[model]
        return spec.frozen_bytes() if self.recipe.is_frozen else spec.job_bytes(self.recipe.batch_size)

    def record(self, study: Study, trial: Trial, live_lease: str | None = None) -> Record:
        return read_record(study.trials / trial.folder_name, self.max_epochs, live_lease)

    def records(self, study: Study, live_lease: str | None = None) -> dict[Trial, Record]:
        return {trial: self.record(study, trial, live_lease) for trial in self.trials}
