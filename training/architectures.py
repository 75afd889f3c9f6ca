"""Building a published encoder from its stored description, with no network and none of its repository's code."""

import inspect
import json
from collections import OrderedDict
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Literal, Self

import torch
from torch import nn

from ..data.errors import InputError

POOLINGS = ("class", "mean", "class_and_mean")
BODY = "encoder.body."  # what the names of its weights begin with, in a classifier
# These would make a library fetch or load something, where only layers are to be built.
_LOADING_WORDS = ("pretrained", "checkpoint", "cache_dir", "auto_map", "implementation", "quantization", "backbone")


@dataclass(frozen=True)
class Architecture:
    library: Literal["timm", "transformers"]
    kind: str  # the library's name for it
    arguments: dict[str, Any]
    pooling: str = ""  # of its tokens; blank for the library's own

    def to_json(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))


class Pooled(nn.Module):
    """An encoder that gives one vector for each image."""

    def __init__(self, body: Any, architecture: Architecture) -> None:
        super().__init__()
        self.body, self._library, self._pooling = body, architecture.library, architecture.pooling
        has_class_token = any("cls_token" in name or "class_embedding" in name for name, _ in body.named_parameters())
        registers = architecture.arguments.get("num_register_tokens", 0)
        self._first_patch = getattr(body, "num_prefix_tokens", has_class_token + registers)
        self._options = _accepted(body.forward, interpolate_pos_encoding=True)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if self._library == "transformers":
            found = self.body(pixel_values=images, **self._options).last_hidden_state
        else:
            found = self.body.forward_features(images) if self._pooling else self.body(images)
        if found.ndim == 2:
            return found
        if found.ndim == 4:
            return found.mean(dim=(1, 2) if getattr(self.body, "output_fmt", "") == "NHWC" else (2, 3))
        class_token, mean = found[:, 0], found[:, self._first_patch :].mean(dim=1)
        if self._pooling == "class_and_mean":
            return torch.cat([class_token, mean], dim=1)
        return mean if self._pooling == "mean" or not self._first_patch else class_token


def classifier(architecture: Architecture, features: int, classes: int) -> nn.Module:
    encoder = Pooled(build_body(architecture), architecture)
    return nn.Sequential(OrderedDict(encoder=encoder, head=nn.Linear(features, classes)))


def build_body(architecture: Architecture, weights_from: str | None = None) -> nn.Module:
    """Build the library's own model. `weights_from` names weights as that library does."""
    if architecture.library == "timm":
        return _timm_body(architecture, weights_from)
    return _transformers_body(architecture, weights_from)


def only_layers(arguments: dict[str, Any]) -> dict[str, Any]:
    """Drop the arguments that say anything but what layers to build."""
    return {
        key: only_layers(value) if isinstance(value, dict) else value
        for key, value in arguments.items()
        if not key.startswith("_") and not any(word in key for word in _LOADING_WORDS)
    }


def _timm_body(architecture: Architecture, weights_from: str | None) -> nn.Module:
    import timm

    if ":" in architecture.kind or not timm.is_model(architecture.kind):
        raise InputError(f"timm {timm.__version__} has no architecture {architecture.kind!r}. Try a newer timm.")
    arguments = {key: _layer(key, value) for key, value in only_layers(architecture.arguments).items()}
    arguments |= {"num_classes": 0, "pretrained": weights_from is not None}
    return timm.create_model(weights_from or architecture.kind, **arguments)


def _layer(key: str, value: Any) -> Any:
    """Turn a name such as "SiLU" into timm's or torch's layer."""
    from timm import layers

    if not (key.endswith("_layer") and isinstance(value, str)):
        return value
    found = getattr(layers, value, None) or getattr(nn, value, None)
    made = found.func if isinstance(found, partial) else found
    return found if isinstance(made, type) and issubclass(made, nn.Module) else value


def _transformers_body(architecture: Architecture, weights_from: str | None) -> nn.Module:
    try:
        import transformers
    except ImportError:
        raise InputError(
            "This model needs the transformers library. In augsweep's folder, run: pip install '.[transformers]'"
        ) from None

    transformers.logging.set_verbosity_error()  # it reports the classifier's weights, which are left out on purpose
    if architecture.kind not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"transformers has no architecture {architecture.kind!r}, and augsweep never runs a repository's own code."
        )
    config = transformers.AutoConfig.for_model(architecture.kind, **only_layers(architecture.arguments))
    own_class: Any = transformers.MODEL_MAPPING[type(config)]
    options = _accepted(own_class.__init__, add_pooling_layer=False) | {"dtype": torch.float32}
    if weights_from is None:
        model = transformers.AutoModel.from_config(config, trust_remote_code=False, **options)
    else:
        model, notes = own_class.from_pretrained(weights_from, config=config, output_loading_info=True, **options)
        if missing := sorted(notes["missing_keys"]):  # it would have left them random
            raise InputError(f"{weights_from} lacks {len(missing)} of the model's weights, such as {missing[0]}.")
    return getattr(model, "vision_model", model)


def _accepted(function: Any, **options: Any) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key in inspect.signature(function).parameters}
