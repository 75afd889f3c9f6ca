"""Building a classifier by name, with a new head."""

import warnings
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from ..data.errors import InputError, nearest
from .architectures import Architecture, classifier
from .encoder_names import PATHOLOGY_ENCODERS
from .recipe import PAPER_MODELS, PAPER_SIZES, SMALL_CNN, ModelSpec, parse_name

_HALF = (0.5, 0.5, 0.5)
_HAVE_AUXILIARY_HEADS = ("inception_v3", "googlenet")
# Small, so that training starts from a loss of log(classes). Some libraries' own heads start 20 times wider.
_HEAD_DEVIATION = 0.01


def describe(name: str, image_size: int | None) -> ModelSpec:
    """Return the model's own preprocessing, or refuse a name that no library knows."""
    library, model = parse_name(name)
    if name == SMALL_CNN:
        spec = ModelSpec(name, 64, _HALF, (0.25, 0.25, 0.25), None)
    elif library == "torchvision" and (weights := torchvision_weights(model)):
        preset = weights.transforms()
        spec = ModelSpec(
            name, PAPER_SIZES.get(name) or preset.crop_size[0], tuple(preset.mean), tuple(preset.std), None
        )
        if model.partition(".")[0] in _HAVE_AUXILIARY_HEADS:
            # What their `transform_input` amounts to. torchvision sets that only when it loads the weights itself.
            spec = replace(spec, mean=_HALF, std=_HALF)
    elif library == "timm" and (config := _timm_config(model)):
        spec = ModelSpec(name, config.input_size[-1], tuple(config.mean), tuple(config.std), None)
        spec = replace(spec, licence=config.license or "")
    else:
        known = _known_names()
        unprefixed = [other for other in known if other.endswith(f"/{name}")]
        raise InputError(
            f"there is no model {name!r}. Use {', '.join(PAPER_MODELS)}, {SMALL_CNN}, "
            f"{', '.join(PATHOLOGY_ENCODERS)}, timm/NAME, timm/hf-hub:OWNER/NAME, torchvision/NAME, "
            f"transformers/OWNER/NAME or a model's folder.{nearest(unprefixed[0] if unprefixed else name, known)}"
        )
    return replace(spec, image_size=image_size or spec.image_size)


def torchvision_weights(model: str) -> Any:
    """Return the weights that NAME or NAME.WEIGHTS stands for, or None."""
    from torchvision import models

    architecture, _, tag = model.partition(".")
    if architecture not in models.list_models(models):
        return None
    return models.get_model_weights(architecture).__members__.get(tag or "DEFAULT")


def construct(spec: ModelSpec, classes: int, **timm_options: Any) -> nn.Module:
    """Build the bare architecture, as its library initialises it."""
    if spec.architecture:
        return classifier(Architecture.from_json(spec.architecture), spec.features, classes)
    library, model = parse_name(spec.name)
    if library == "timm":
        import timm

        sized = {"img_size": spec.image_size} if _timm_config(model).fixed_input_size else {}
        return timm.create_model(model, num_classes=classes, **sized, **timm_options)
    if library == "torchvision":
        return _construct_torchvision(model.partition(".")[0], classes, spec.image_size)
    return _small_cnn(classes)


@cache
def head_keys(spec: ModelSpec) -> frozenset[str]:
    """Return the weights whose shape depends on the number of classes, in any library's model."""
    with warnings.catch_warnings(action="ignore"):
        two, three = (_shapes(lambda classes=classes: construct(spec, classes)) for classes in (2, 3))
    return frozenset(key for key in two if two[key] != three[key])


def build_model(spec: ModelSpec, classes: int, seed: int, starting_weights: Path | None) -> nn.Module:
    """Build a model on the CPU with a new head. Its other layers get `starting_weights`, or random ones."""
    head = head_keys(spec)
    torch.default_generator.manual_seed(seed)  # torch.manual_seed would also seed every GPU
    model = construct(spec, classes)
    state = load_file(starting_weights) if starting_weights else model.state_dict()
    generator = torch.Generator().manual_seed(seed)
    for key, tensor in model.state_dict().items():
        if key in head:
            state[key] = torch.randn(tensor.shape, generator=generator) * _HEAD_DEVIATION * (tensor.ndim > 1)
    set_weights(model, state)
    return model


def without_head(model: nn.Module, spec: ModelSpec) -> nn.Module:
    """Change the model so that it gives what its head would be given."""
    for name in {key.rpartition(".")[0] for key in head_keys(spec)}:
        model.set_submodule(name, nn.Identity())
    return model


def frozen_model(spec: ModelSpec, starting_weights: Path | None) -> nn.Module:
    """Build the model that all of a study's heads sit on. With no starting weights, it has the same random ones."""
    return build_model(spec, 2, 0, starting_weights)


def load_model(spec: ModelSpec, classes: int, weights: Path) -> nn.Module:
    """Load a trained model onto the CPU, head and all."""
    model = construct(spec, classes)
    set_weights(model, load_file(weights))
    return model


def set_weights(model: nn.Module, tensors: Mapping[str, torch.Tensor]) -> None:
    """Load tensors that have today's names. MNASNet insists on being told so, which a safetensors file can't do."""
    state: Any = OrderedDict(tensors)
    state._metadata = getattr(model.state_dict(), "_metadata", None)
    model.load_state_dict(state)


def _shapes(make: Callable[[], nn.Module]) -> dict[str, torch.Size]:
    try:
        with torch.device("meta"):
            model = make()
    except (RuntimeError, NotImplementedError):  # some constructors compute with real tensors
        model = make()
    return {key: tensor.shape for key, tensor in model.state_dict().items()}


def _construct_torchvision(architecture: str, classes: int, image_size: int) -> nn.Module:
    from torchvision import models

    options: dict[str, Any] = {"num_classes": classes}
    if architecture in _HAVE_AUXILIARY_HEADS:
        options |= {"aux_logits": False, "init_weights": False, "transform_input": False}
    elif architecture.startswith("vit_"):
        options["image_size"] = image_size
    model = models.get_model(architecture, **options)
    if isinstance(model, models.SqueezeNet):
        model.classifier[2] = nn.Identity()  # this ReLU after the class layer lets a new head die
    return model


def _small_cnn(classes: int) -> nn.Module:
    """Build three blocks of convolution and pooling, for training from scratch on small images."""
    layers: list[nn.Module] = []
    for before, after in ((3, 16), (16, 32), (32, 64)):
        layers += [nn.Conv2d(before, after, 3, padding=1, bias=False), nn.BatchNorm2d(after)]
        layers += [nn.MaxPool2d(2), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(64 * 4 * 4, classes))


def _timm_config(model: str) -> Any:
    import timm

    known = timm.is_model(model) and ("." not in model or model in timm.list_pretrained())
    return (timm.get_pretrained_cfg(model) or timm.models.PretrainedCfg()) if known else None


def _known_names() -> list[str]:
    import timm
    from torchvision import models

    return [
        *PAPER_MODELS,
        SMALL_CNN,
        *PATHOLOGY_ENCODERS,
        *(f"torchvision/{name}" for name in models.list_models(models)),
        *(f"timm/{name}" for name in timm.list_models() + timm.list_pretrained()),
    ]
