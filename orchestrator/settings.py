"""The settings of study.toml. Each is documented here, and `init` writes those words into the file."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from ..data.errors import InputError
from ..data.strategies import STRATEGIES
from ..training.recipe import PAPER_MODELS, Keep, Precision, Recipe, StopMetric


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _letters(names: tuple[str, ...]) -> tuple[str, ...]:
    letters = {key: s.letter for s in STRATEGIES.values() for key in (s.letter.lower(), s.name)}
    if unknown := [name for name in names if name.lower() not in letters]:
        raise ValueError(f"there is no strategy {', '.join(map(repr, unknown))}; use {', '.join(STRATEGIES)}")
    return tuple(sorted({letters[name.lower()] for name in names}))


Names = Annotated[tuple[str, ...], BeforeValidator(_listed), AfterValidator(_distinct)]


class Section(BaseModel):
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


class Data(Section):
    images: str = _setting(..., "class folders, or a manifest (path, label, optional group and fold)", min_length=1)
    group: Names | None = _setting(
        None, "patients or slides: manifest columns, or patterns on the path; [] for none", ["patient", "slide"]
    )
    exclude: Names = _setting((), "classes to leave out", ["invalid"])
    positive: str | None = _setting(None, "of two classes, the one that sensitivity is about", "carcinoma")
    families: str | None = _setting(None, 'copies of one picture: "search" (the default), "off", or a table', "off")
    one_per_family: bool = _setting(False, "use one image of each family, so that B is truly unaugmented", True)
    external: str | None = _setting(None, "a test set from elsewhere, scored by every trial", "../other-hospital")
    external_group: Names | None = _setting(None, "its groups, given like the study's own", ["patient"])
    find_manifest: bool = _setting(True, "use a manifest that lies beside the class folders", False)
    path_column: str | None = _setting(None, "the manifest's name for its path column", "file")
    label_column: str | None = _setting(None, "its name for the label column", "diagnosis")
    fold_column: str | None = _setting(None, 'its name for a column of test folds; "" ignores one', "fold")
    skip_unreadable: bool = _setting(False, "leave out images that can't be decoded", True)


class Matrix(Section):
    strategies: Annotated[Names, AfterValidator(_letters)] = _setting(
        tuple(STRATEGIES), "which parts are augmented, and when", min_length=1
    )
    models: Names = _setting(PAPER_MODELS, 'or "timm/NAME", "torchvision/NAME", "small_cnn"', min_length=1)
    folds: int = _setting(5, "of the cross-validation", ge=2, le=100)
    repeats: int = _setting(1, "each repeat has other folds and seeds", ge=1, le=100)
    split_by: Literal["unit", "image"] = _setting("unit", '"unit" keeps groups and copies whole; "image" may leak them')
    seed: int = _setting(0, "decides the splits, the new heads and the shuffling")


class Training(Section):
    learning_rate: float = _setting(Recipe.learning_rate, "of SGD", gt=0)
    momentum: float = _setting(Recipe.momentum, "of SGD", ge=0, lt=1)
    weight_decay: float = _setting(Recipe.weight_decay, "L2", ge=0)
    batch_size: int = _setting(Recipe.batch_size, "samples in a step", ge=1, le=65536)
    max_epochs: int = _setting(Recipe.max_epochs, "raising it continues the trials that reached it", ge=1)
    patience: int = _setting(Recipe.patience, "stop after this many epochs with no better validation score", ge=1)
    stop_metric: StopMetric = _setting(Recipe.stop_metric, 'or "loss", "balanced_accuracy"')
    keep: Keep = _setting(Recipe.keep, 'the weights to test: the "best" epoch\'s or the "last"')
    class_weights: Literal["none", "balanced"] | dict[str, PositiveFloat] = _setting(
        Recipe.class_weights, 'or "balanced", or like { carcinoma = 2.0 }'
    )
    pretrained: bool = _setting(True, "start from ImageNet weights")
    image_size: int | None = _setting(None, "in pixels; otherwise each model's own", 64, ge=8, le=4096)
    precision: Precision = _setting(Recipe.precision, '"auto" is bf16 on GPUs that have it', "fp32")
    deterministic: bool = _setting(Recipe.deterministic, "make a GPU repeat its results exactly, more slowly", True)
    weights: dict[str, str] = _setting({}, "local starting weights, by model", {"resnet101": "resnet101.pth"})

    def recipe(self, classes: list[str]) -> Recipe:
        values = {field.name: getattr(self, field.name) for field in fields(Recipe)}
        if isinstance(self.class_weights, dict):
            values["class_weights"] = tuple(self.class_weights.get(name, 1.0) for name in classes)
        return Recipe(**values)


class Resources(Section):
    gpus: int | None = _setting(None, "how many GPUs to use; otherwise all that are visible", 2, ge=0)
    trials_per_gpu: int | None = _setting(None, "how many share a GPU; otherwise 2 if memory allows", 2, ge=1, le=64)
    cpu_workers: PositiveInt | None = _setting(None, "trials at once without a GPU; otherwise as many as fit", 4)
    threads_per_trial: PositiveInt = _setting(1, "on a CPU; another number changes results in their last digits", 4)
    local_folder: str | None = _setting(None, "where a cluster's nodes copy the pixels; otherwise TMPDIR", "/scratch")

    def overridden(self, **options: int | None) -> "Resources":
        """With the command line's options."""
        try:
            return Resources(**self.model_dump() | {key: value for key, value in options.items() if value is not None})
        except ValidationError as error:
            raise InputError(*(f"{fault['loc'][0]}: {fault['msg'].lower()}." for fault in error.errors())) from None


class Tracking(Section):
    uri: str | None = _setting(None, "an MLflow tracking URI; otherwise mlflow.db here", "http://mlflow.lab:5000")
    experiment: str | None = _setting(None, "the experiment's name; otherwise the study's", "bladder")


class Settings(Section):
    data: Data
    matrix: Matrix = Matrix()
    training: Training = Training()
    resources: Resources = Resources()
    tracking: Tracking = Tracking()

    def decisive(self) -> dict[str, dict[str, Any]]:
        """What bears on results. Without paths, which may be absolute, and the URI, which may hold a password."""
        left_out = {
            "data": {"images", "families", "external", "external_group"},
            "training": {"weights"},
            "resources": True,
            "tracking": True,
        }
        return self.model_dump(mode="json", exclude=left_out)


def resolve_path(study: Path, typed: str) -> Path:
    """A path in study.toml: relative to the study, with either kind of slash."""
    return study / Path(typed.replace("\\", "/")).expanduser()
