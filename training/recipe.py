"""What to train and how. Plain values, so that planning needn't import torch."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

StopMetric = Literal["accuracy", "loss", "balanced_accuracy", "auc"]
Keep = Literal["best", "last"]
Precision = Literal["auto", "fp32"]
Layers = Literal["all", "head"]
OptimizerName = Literal["sgd", "adamw"]
Schedule = Literal["constant", "cosine"]

PAPER_SIZES = {"inception_v3": 299, "resnet101": 224, "googlenet": 224, "squeezenet1_1": 227}
PAPER_MODELS = tuple(PAPER_SIZES)
PAPER_FOLDS = 5
SMALL_CNN = "small_cnn"
WARM_UP_SHARE = 0.1  # of the steps, under the cosine schedule
HEAD_STEPS_PER_EPOCH = 32
_LIBRARIES = ("timm", "torchvision")

PROCESS_BYTES = 700e6  # Python and torch, or a CUDA context with its workspaces
CHANGEABLE_SETTINGS = ("max_epochs", "deterministic")  # a trial can stay the same trial when these change
FINE_TUNING_SETTINGS = ("optimizer", "schedule", "learning_rate", "momentum", "weight_decay", "batch_size")
# Stored trials were named by these whatever their values. Nothing may be added here.
_ALWAYS_IN_IDENTITY = (
    *("learning_rate", "momentum", "weight_decay", "batch_size", "patience"),
    *("stop_metric", "keep", "class_weights", "precision"),
)
_WEIGHT_COPIES = 8  # weights, gradients, the optimizer's, two twins' best, and a checkpoint on its way to the disk
_FROZEN_WEIGHT_COPIES, _FROZEN_IMAGES = 3, 4  # a forward pass keeps few activations, however large its batch
# On a CPU, bf16 speeds up only large products. With less arithmetic than this, the casts cost more than it saves.
_BF16_FLOPS_PER_ACTIVATION_BYTE = 20
_BF16_FLOPS_PER_BATCH = 1e9


def parse_name(name: str) -> tuple[str, str]:
    """Split a model's name into its library, and that library's name for the model and optionally the weights."""
    if name in PAPER_MODELS:
        return "torchvision", f"{name}.IMAGENET1K_V1"
    library, _, rest = name.partition("/")
    return (library, rest) if rest and library in _LIBRARIES else ("", name)


@dataclass(frozen=True)
class ModelSpec:
    """A model with its own preprocessing."""

    name: str
    image_size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    weights: str | None  # the digest of the starting weights; None for random ones
    parameters: int = 0
    forward_flops: float = 0.0  # for one image
    activation_bytes: int = 0  # that one image leaves for the backward pass, in fp32
    parameters_per_class: int = 0  # that the head gains for each class after the second
    features: int = 0  # that the head is given for an image
    architecture: str = ""  # of a published encoder, as JSON, so that building it needs no network
    licence: str = ""  # of the starting weights, if their publisher states one

    @property
    def identity(self) -> tuple[Any, ...]:
        """Return all that decides what the model makes of an image."""
        described = (self.architecture,) if self.architecture else ()
        return (self.name, self.image_size, self.mean, self.std, self.weights, *described)

    def weight_bytes(self, classes: int) -> int:
        return 4 * (self.parameters + (classes - 2) * self.parameters_per_class)

    def job_bytes(self, batch_size: int) -> float:
        """Return the memory that a job needs, on either kind of device, besides the pixels."""
        return PROCESS_BYTES + 4 * _WEIGHT_COPIES * self.parameters + 1.5 * batch_size * self.activation_bytes

    def frozen_bytes(self) -> float:
        """Return the same for a job that only computes features."""
        return PROCESS_BYTES + 4 * _FROZEN_WEIGHT_COPIES * self.parameters + _FROZEN_IMAGES * self.activation_bytes

    def wants_cpu_bf16(self, recipe: "Recipe") -> bool:
        """Tell by the model's shape whether it gains. A timing could come out either way, and change results."""
        is_dense = self.forward_flops >= _BF16_FLOPS_PER_ACTIVATION_BYTE * self.activation_bytes
        is_large = recipe.batch_size * self.forward_flops >= _BF16_FLOPS_PER_BATCH
        return recipe.precision == "auto" and is_dense and is_large

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return replace(cls(**stored), mean=tuple(stored["mean"]), std=tuple(stored["std"]))


@dataclass(frozen=True)
class Recipe:
    """The paper's settings by default; study.toml's [training] table documents each."""

    learning_rate: float = 1e-4
    momentum: float = 0.9
    weight_decay: float = 1e-4
    batch_size: int = 10
    max_epochs: int = 50
    patience: int = 5
    stop_metric: StopMetric = "accuracy"
    keep: Keep = "best"
    class_weights: Literal["none", "balanced"] | tuple[float, ...] = "none"
    precision: Precision = "auto"
    deterministic: bool = False
    layers: Layers = "all"
    optimizer: OptimizerName = "sgd"
    schedule: Schedule | Literal["inverse"] = "constant"  # the last is a head's: 1 / (1 + epochs done)

    @property
    def is_frozen(self) -> bool:
        return self.layers == "head"

    @property
    def identity(self) -> dict[str, Any]:
        """Return the settings that a trial is known by.

        One at its default stays out, so that adding it moves no trial.
        """
        scheduled = {"max_epochs": self.max_epochs} if self.schedule == "cosine" else {}  # it sets every step's rate
        return scheduled | {
            each.name: value
            for each in fields(self)
            if each.name not in CHANGEABLE_SETTINGS
            and ((value := getattr(self, each.name)) != each.default or each.name in _ALWAYS_IN_IDENTITY)
        }
