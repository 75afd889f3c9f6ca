"""The matrix: a study's current trials and what they were planned from. `run` stores it as matrix.json."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from ...data.errors import InputError, nearest, refuse, some
from ...data.files import read_json, write_json
from ...training.recipe import ModelSpec
from .study import Study
from .trials import AXES, Record, Trial, read_record

Only = Iterable[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Matrix:
    trials: list[Trial]
    settings: dict[str, dict[str, Any]]  # the [data], [matrix], [training] and [augmentations] tables
    classes: list[str]
    positive: str | None
    models: dict[str, ModelSpec]
    # What `make_plan` found. Its `digest` is of contents and labels, and `names` of paths and units.
    dataset: dict[str, Any]
    external: str | None  # a digest of the external test set
    functions: dict[str, str] = field(default_factory=dict)  # by augmentation set: which copy in models/

    @classmethod
    def load(cls, study: Study) -> Self | None:
        if (stored := read_json(study.root / "matrix.json")) is None:
            return None
        trials = [Trial(**trial) for trial in stored["trials"]]
        models = {name: ModelSpec.from_json(spec) for name, spec in stored["models"].items()}
        return cls(**stored | {"trials": trials, "models": models})

    def save(self, study: Study) -> None:
        write_json(study.root / "matrix.json", asdict(self))

    @property
    def max_epochs(self) -> int:
        return self.settings["training"]["max_epochs"]

    @property
    def image_sizes(self) -> set[int]:
        return {spec.image_size for spec in self.models.values()}

    def changed_settings(self, now: dict[str, dict[str, Any]]) -> list[str]:
        def shown(value: Any) -> str:
            return "unset" if value is None else json.dumps(value, ensure_ascii=False)

        return [
            f"{section}.{key} from {shown(old)} to {shown(new)}"
            for section, settings in now.items()
            for key, new in settings.items()
            if (old := self.settings.get(section, {}).get(key, new)) != new
        ]

    def record(self, study: Study, trial: Trial, live_lease: str | None = None) -> Record:
        return read_record(study.trials / trial.folder_name, self.max_epochs, live_lease)

    def records(self, study: Study, live_lease: str | None = None) -> dict[Trial, Record]:
        return {trial: self.record(study, trial, live_lease) for trial in self.trials}


def select(trials: list[Trial], only: Only) -> list[Trial]:
    """The trials that match every named axis, in any of the values given for it."""
    if isinstance(only, Mapping):
        listed = {axis: value if isinstance(value, list | tuple) else [value] for axis, value in only.items()}
        only = [f"{axis}={value}" for axis, values in listed.items() for value in values]
    wanted: dict[str, set[str]] = {}
    problems = []
    for choice in [only] if isinstance(only, str) else only:
        axis, equals, values = (piece.strip() for piece in choice.partition("="))
        if not equals or axis not in AXES:
            problems.append(f"--only {choice}: write AXIS=VALUE with one of {', '.join(AXES)}.{nearest(axis, AXES)}")
            continue
        known = list(dict.fromkeys(str(getattr(trial, axis)) for trial in trials))
        for value in (piece.strip() for piece in values.split(",")):
            if value.lower() not in map(str.lower, known):
                problems.append(f"--only {choice}: the matrix has no {axis} {value!r}, only {some(known, 12)}.")
            wanted.setdefault(axis, set()).add(value.lower())
    refuse(problems)
    chosen = [t for t in trials if all(str(getattr(t, axis)).lower() in values for axis, values in wanted.items())]
    if not chosen:
        raise InputError("--only: no trial matches all of these together.")
    return chosen
