"""The settings of study.toml. Each is documented here, and `init` writes those words into the file."""

import json
import re
from dataclasses import Field as DataclassField
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    create_model,
)

from ...analysis.stats.metrics import DEFAULT_MARGIN, Metric
from ...data.augmentations import DECLARATIONS, USUAL_STRENGTHS, Augmentation, Declaration
from ...data.controls import CONTROLS, VARIED, Control
from ...data.errors import InputError, nearest
from ...data.files import digest
from ...data.strategies import PAPER_AUGMENTATION, STRATEGIES, VIEWS, WHOLE_BUDGET
from ...training.recipe import (
    FINE_TUNING_SETTINGS,
    PAPER_FOLDS,
    PAPER_MODELS,
    Keep,
    Layers,
    OptimizerName,
    Precision,
    Recipe,
    Schedule,
    StopMetric,
)

BUDGETED = [letter for letter, strategy in STRATEGIES.items() if strategy.takes_budgets]


def _listed(value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    return [str(item) if isinstance(item, bool) else item for item in items]


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _letters(names: tuple[str, ...]) -> tuple[str, ...]:
    letters = {key: s.letter for s in STRATEGIES.values() for key in (s.letter.lower(), s.name)}
    if unknown := [name for name in names if name.lower() not in letters]:
        raise ValueError(f"there is no strategy {', '.join(map(repr, unknown))}; use {', '.join(STRATEGIES)}")
    return tuple(sorted({letters[name.lower()] for name in names}))


def _controls(names: tuple[str, ...]) -> tuple[str, ...]:
    known = [control.name for control in CONTROLS.values()]
    meant = [re.sub("[- ]", "_", name.lower()).removeprefix(f"{VARIED.letter.lower()}_") for name in names]
    if unknown := [name for name, control in zip(names, meant, strict=True) if control not in known]:
        raise ValueError(f"there is no control {unknown[0]!r}; use {', '.join(known)}")
    return _distinct(tuple(meant))


def _budgets(written: tuple[str, ...]) -> tuple[str, ...]:
    """Check the budgets, and order them: the whole first, then from the largest down."""
    numbers = [budget for budget in written if budget.lower() != WHOLE_BUDGET]
    if unfit := [budget for budget in numbers if not re.fullmatch("[1-9][0-9]{0,6}", budget)]:
        raise ValueError(f'{unfit[0]} is neither a number of images, like 1000, nor "{WHOLE_BUDGET}"')
    whole = [WHOLE_BUDGET] if len(numbers) < len(written) else []
    return (*whole, *sorted(numbers, key=int, reverse=True))


def _function(written: str) -> str:
    if written and not re.fullmatch(r".+\.py:\w+", written):
        raise ValueError('write it like "my_transforms.py:name"')
    return written


Names = Annotated[tuple[str, ...], BeforeValidator(_listed), AfterValidator(_distinct)]


class SettingsTable(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
    )


def _setting(default: Any, description: str, example: Any = None, **limits: Any) -> Any:
    """A setting with an `example` is written commented out."""
    return Field(default, description=description, examples=None if example is None else [example], **limits)


class ExternalSettings(SettingsTable):
    """One of several external test sets."""

    images: str | None = None  # otherwise the study's own, of which `rows` picks others
    rows: dict[str, Names] = {}
    group: Names | None = None


def _external(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if unfit := [
        name for name in value if not re.fullmatch(r"\w[\w -]{0,39}", name) or name in ExternalSettings.model_fields
    ]:
        raise ValueError(f'{unfit[0]!r} can\'t name a set; write it like {{ leeds = "../leeds" }}')
    return {name: {"images": each} if isinstance(each, str) else each for name, each in value.items()}


class DataSettings(SettingsTable):
    images: str = _setting("", "a folder of images, a table that lists them, or a file that holds them", min_length=1)
    manifest: Names | None = _setting(None, "the folder's tables; otherwise those that list its images", ["labels.csv"])
    find_manifest: bool = _setting(True, "look for such tables", False)
    path_column: str | None = _setting(None, "the column with each image's path, name or id", "file")
    path: str | None = _setting(None, "or a template that builds it from columns", "tiles/*/{slide}_{x}_{y}.png")
    rows: dict[str, Names] = _setting({}, "use only the rows with these values", {"stain": ["HE"]})
    label_column: Names | None = _setting(None, "the column with the class, or several one-hot columns", "diagnosis")
    label_pattern: str | None = _setting(None, "or a pattern that captures it in the path", "^([^/]+)/")
    label_names: dict[str, str] = _setting({}, "other names for the classes", {"0": "benign", "1": "carcinoma"})
    exclude: Names = _setting((), "classes to leave out", ["invalid"])
    positive: str | None = _setting(None, "of two classes, the one that sensitivity is about", "carcinoma")
    group: Names | None = _setting(
        None, "patients or slides: columns, or patterns on the path; [] for none", ["patient", "slide"]
    )
    families: str | None = _setting(None, 'copies of one picture: "search" (the default), "off", or a table', "off")
    one_per_family: bool = _setting(False, "use one copy of each picture, so that B is truly unaugmented", True)
    site: str | None = _setting(None, "the hospital, lab or scanner: a column, or a pattern on the path", "hospital")
    fold_column: str | None = _setting(None, 'a column of test folds; "" ignores one', "fold")
    split_column: str | None = _setting(None, "the column with the data set's own parts", "split")
    test_part: str | None = _setting(None, "the part that stays out of the folds, as an external test set", "test")
    external: Annotated[dict[str, ExternalSettings] | str | None, BeforeValidator(_external)] = _setting(
        None, 'a test set from elsewhere, or several like { leeds = "../leeds" }', "../other-hospital"
    )
    external_group: Names | None = _setting(None, "its groups; otherwise found like the study's own", ["patient"])
    external_shares_ids: bool = _setting(True, "a patient's number means the same person in both", False)
    skip_blank: bool = _setting(False, "leave out images whose label or patient is blank", True)
    skip_unreadable: bool = _setting(False, "leave out images that can't be decoded", True)


class MatrixSettings(SettingsTable):
    strategies: Annotated[Names, AfterValidator(_letters)] = _setting(
        tuple(STRATEGIES), "which parts are augmented, and when", min_length=1
    )
    models: Names = _setting(PAPER_MODELS, 'or "uni", "timm/NAME", "transformers/OWNER/NAME" and others', min_length=1)
    folds: int = _setting(PAPER_FOLDS, "of the cross-validation", ge=2, le=1000)
    repeats: int = _setting(1, "each repeat has other folds and seeds", ge=1, le=100)
    split_by: Literal["unit", "image", "site"] = _setting(
        "unit", '"unit" keeps patients and copies whole, "site" sites too; "image" may leak'
    )
    seed: int = _setting(0, "decides the splits, the new heads and the shuffling")
    augmentations: Names | None = _setting(
        None, "the sets to run; otherwise the paper's and all that are defined", ["flips_turns", "colour"], min_length=1
    )
    controls: Annotated[Names, AfterValidator(_controls)] = _setting(
        (), "variants of C that tell where a gain comes from", [control.name for control in CONTROLS.values()]
    )
    budgets: Annotated[Names, AfterValidator(_budgets)] = _setting(
        (WHOLE_BUDGET,), "train B and C on only so many images", [20, 100, 500, WHOLE_BUDGET], min_length=1
    )
    budget_samples: int | None = _setting(
        None, "what each budget is filled up to; otherwise 8 times the largest", 4000, ge=2, le=10_000_000
    )

    @property
    def chosen_controls(self) -> list[Control]:
        return [control for control in CONTROLS.values() if control.name in self.controls]

    @property
    def largest_budget(self) -> int:
        return max((int(budget) for budget in self.budgets if budget != WHOLE_BUDGET), default=0)

    @property
    def samples_per_budget(self) -> int:
        return self.budget_samples or VIEWS * self.largest_budget


class _SetTable(SettingsTable):
    def as_augmentation(self) -> Augmentation:
        written = Augmentation(**self.model_dump())
        is_only_normalised = written.normalise and not written.has_transforms
        return replace(written, flip=True, quarter_turn=True) if is_only_normalised else written


def _set_setting(declared: Declaration, of: "DataclassField[Any]") -> tuple[Any, Any]:
    def true_is_usual(value: Any) -> Any:
        return value * declared.example if isinstance(value, bool) else value

    kind: Any = of.type
    if of.name in USUAL_STRENGTHS:
        kind = Annotated[float, BeforeValidator(true_is_usual)]
    elif of.name == "function":
        kind = Annotated[str, AfterValidator(_function)]
    return kind, _setting(of.default, declared.description, declared.example, ge=declared.least, le=declared.most)


if TYPE_CHECKING:
    SetSettings = _SetTable
else:
    _SET_SETTINGS = {each.name: _set_setting(DECLARATIONS[each.name], each) for each in fields(Augmentation)}
    SetSettings = create_model("SetSettings", __base__=_SetTable, __module__=__name__, **_SET_SETTINGS)


class TrainingSettings(SettingsTable):
    layers: Layers = _setting(Recipe.layers, 'or "head": a frozen encoder, which needs none of the next six')
    optimizer: OptimizerName = _setting(Recipe.optimizer, 'or "adamw"')
    schedule: Schedule = _setting(Recipe.schedule, 'or "cosine": a warm-up, then a decay that ends at max_epochs')
    learning_rate: float = _setting(Recipe.learning_rate, "the highest, if there is a schedule", gt=0)
    momentum: float = _setting(Recipe.momentum, "of SGD, or AdamW's first beta", ge=0, lt=1)
    weight_decay: float = _setting(Recipe.weight_decay, "L2 with SGD, and decoupled with AdamW", ge=0)
    batch_size: int = _setting(Recipe.batch_size, "samples in a step", ge=1, le=65536)
    max_epochs: int = _setting(
        Recipe.max_epochs, "with no schedule, raising it continues the trials that reached it", ge=1
    )
    patience: int = _setting(Recipe.patience, "stop after this many epochs with no better validation score", ge=1)
    stop_metric: StopMetric = _setting(Recipe.stop_metric, 'or "loss", "balanced_accuracy", "auc"')
    keep: Keep = _setting(Recipe.keep, 'the weights to test: the "best" epoch\'s or the "last"')
    class_weights: Literal["none", "balanced"] | dict[str, PositiveFloat] = _setting(
        Recipe.class_weights, 'or "balanced", or like { carcinoma = 2.0 }'
    )
    pretrained: bool = _setting(True, "start from the published weights")
    image_size: int | None = _setting(None, "in pixels; otherwise each model's own", 64, ge=8, le=4096)
    precision: Precision = _setting(
        Recipe.precision, '"auto" is bf16 where the hardware has it and gains by it', "fp32"
    )
    deterministic: bool = _setting(Recipe.deterministic, "make a GPU repeat its results exactly, more slowly", True)
    weights: dict[str, str] = _setting({}, "a local file or folder, by model", {"resnet101": "resnet101.pth"})
    arguments: dict[str, dict[str, JsonValue]] = _setting(
        {}, "what a model's card adds to its name", {"timm/hf-hub:OWNER/NAME": {"init_values": 1e-5}}
    )

    @property
    def unused(self) -> tuple[str, ...]:
        return FINE_TUNING_SETTINGS if self.layers == "head" else ()

    def recipe(self, classes: list[str]) -> Recipe:
        values = {field.name: getattr(self, field.name) for field in fields(Recipe) if field.name not in self.unused}
        if isinstance(self.class_weights, dict):
            values["class_weights"] = tuple(self.class_weights.get(name, 1.0) for name in classes)
        return Recipe(**values)


class Resources(SettingsTable):
    gpus: int | None = _setting(None, "how many GPUs to use; otherwise all that are visible", 2, ge=0)
    trials_per_gpu: int | None = _setting(None, "how many share a GPU; otherwise 2 if memory allows", 2, ge=1, le=64)
    cpu_workers: PositiveInt | None = _setting(None, "trials at once without a GPU; otherwise as many as fit", 4)
    threads_per_trial: PositiveInt = _setting(1, "on a CPU; another number changes results in their last digits", 4)
    local_folder: str | None = _setting(None, "where a cluster's nodes copy the pixels; otherwise TMPDIR", "/scratch")

    def overridden(self, **options: int | None) -> "Resources":
        """Return these settings with the command line's options in their place."""
        try:
            given = {key: value for key, value in options.items() if value is not None}
            return Resources.model_validate(self.model_dump() | given)
        except ValidationError as error:
            raise InputError(*(f"{fault['loc'][0]}: {fault['msg'].lower()}." for fault in error.errors())) from None


class ReportSettings(SettingsTable):
    metric: Metric | None = _setting(None, 'or "accuracy", "auc"; otherwise by the class sizes', "balanced_accuracy")
    margin: float = _setting(100 * DEFAULT_MARGIN, "a difference of fewer points is no real one", 1.0, gt=0, le=50)
    by: Names = _setting((), "columns to break the scores down by, besides the site", ["stain", "sex"])


class TrackingSettings(SettingsTable):
    uri: str | None = _setting(None, "an MLflow tracking URI; otherwise mlflow.db here", "http://mlflow.lab:5000")
    experiment: str | None = _setting(None, "the experiment's name; otherwise the study's", "bladder")
    weights: bool = _setting(True, "upload each trial's weights to a server", False)
    mistakes: bool = _setting(False, "upload the report's pictures of wrongly labelled images to a server", True)


_PLACES = ("images", "manifest", "path", "families", "external", "external_group")
_NOT_DECISIVE: Any = {
    "data": set(_PLACES),
    "training": {"weights"},
    "report": True,
    "resources": True,
    "tracking": True,
}


class Settings(SettingsTable):
    data: DataSettings = DataSettings()
    matrix: MatrixSettings = MatrixSettings()
    training: TrainingSettings = TrainingSettings()
    report: ReportSettings = ReportSettings()
    resources: Resources = Resources()
    tracking: TrackingSettings = TrackingSettings()
    augmentations: dict[str, SetSettings] = {}

    @property
    def set_names(self) -> tuple[str, ...]:
        return self.matrix.augmentations or (PAPER_AUGMENTATION, *self.augmentations)

    @property
    def own_sets(self) -> dict[str, Augmentation]:
        """Return the sets that are run, but for the paper's."""
        return {
            name: self.augmentations[name].as_augmentation() for name in self.set_names if name in self.augmentations
        }

    @property
    def places(self) -> dict[str, str]:
        """Return a digest of each setting that says where the data is, since no path is stored."""
        return {name: digest(value) for name, value in self.data.model_dump(include=set(_PLACES)).items()}

    def contradictions(self) -> list[str]:
        """Name what doesn't fit together among settings that are each valid."""
        chosen, known = self.matrix, [PAPER_AUGMENTATION, *self.augmentations]
        found = [] if self.data.images else ["data.images is required: the class folders, or a manifest."]
        for name, written in self.augmentations.items():
            if not re.fullmatch(r"\w[\w-]{0,39}", name):
                found.append(f"The set's name {name!r} may have only letters, digits, _ and -, and at most 40.")
            elif [other.lower() for other in known].count(name.lower()) > 1:
                found.append(f"The set's name {name!r} is taken. Choose another.")
            if not written.as_augmentation().has_transforms:
                found.append(f'augmentations.{name} has no transform. For plain copies, use the control "duplicates".')
        found += [
            f"matrix.augmentations: there is no [augmentations.{name}].{nearest(name, known)}"
            for name in self.set_names
            if name not in known
        ]
        if chosen.controls and not (VARIED.letter in chosen.strategies and WHOLE_BUDGET in chosen.budgets):
            found.append(
                f'matrix.controls are held against {VARIED.letter} on the budget "{WHOLE_BUDGET}", '
                "so the matrix needs both."
            )
        needs_sites = any(control.splits_by_site for control in chosen.chosen_controls) or chosen.split_by == "site"
        if needs_sites and not self.data.site:
            found.append("Keeping sites apart needs data.site: the column, or pattern on the path, that names them.")
        if chosen.largest_budget and set(BUDGETED).isdisjoint(chosen.strategies):
            found.append(f"matrix.budgets are for {' and '.join(BUDGETED)}, but matrix.strategies has neither.")
        if chosen.samples_per_budget < chosen.largest_budget:
            found.append(f"matrix.budget_samples must be at least the largest budget, {chosen.largest_budget:,}.")
        return found

    def decisive(self) -> "Settings":
        """Keep what bears on results, which leaves out paths and the URI. Those may be absolute, or hold a password."""
        return Settings.from_stored(self.to_stored())

    def to_stored(self) -> dict[str, dict[str, Any]]:
        """Return the decisive settings as matrix.json holds them."""
        stored = self.model_dump(mode="json", exclude=_NOT_DECISIVE)
        stored["matrix"] |= {"augmentations": list(self.set_names), "budget_samples": self.matrix.samples_per_budget}
        stored["augmentations"] = {
            name: replace(own, function=Path(own.function).name).chosen for name, own in self.own_sets.items()
        }
        return stored

    @classmethod
    def from_stored(cls, stored: dict[str, dict[str, Any]]) -> "Settings":
        """Read what `to_stored` wrote. Settings that have been added since get their defaults."""
        matrix = stored["matrix"] | {"budget_samples": stored["matrix"].get("budget_samples") or None}
        return cls.model_validate(stored | {"matrix": matrix})

    def changes_to(self, now: "Settings") -> list[str]:
        """Name each decisive setting that differs in `now`, with both values."""

        def shown(value: Any) -> str:
            return "unset" if value is None else json.dumps(value, ensure_ascii=False)

        before = self.to_stored()
        return [
            f"{table}.{key} from {shown(old)} to {shown(new)}"
            for table, settings in now.to_stored().items()
            for key, new in settings.items()
            if (old := before[table].get(key, new)) != new
        ]


def resolve_path(study: Path, typed: str) -> Path:
    """Resolve a path in study.toml, which is relative to the study and may have either kind of slash."""
    return study / Path(typed.replace("\\", "/")).expanduser()


def existing_path(study: Path, typed: str) -> Path:
    if not (path := resolve_path(study, typed)).exists():
        raise InputError(f"{path} does not exist.")
    return path
