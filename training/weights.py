"""Getting a model ready before any trial starts: its starting weights, and proof that it takes the images."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch.utils.flop_counter import FlopCounterMode

from ..data.errors import FetchError, InputError, first_line, some
from ..data.files import digest, replacing
from .architectures import BODY
from .checkpoints import save_tensors
from .devices import borrowing_torch
from .encoder_names import Publication, publication_of
from .models import construct, describe, head_keys, torchvision_weights, without_head
from .published import Published
from .recipe import SMALL_CNN, ModelSpec, parse_name

# torchvision's published files of DenseNet and ViT have the names that these layers used to have.
_RENAMED_LAYERS = {
    r"(denselayer\d+\.(?:norm|conv))\.([12])\.": r"\1\2.",
    r"\.mlp\.linear_1\.": ".mlp.0.",
    r"\.mlp\.linear_2\.": ".mlp.3.",
}


@dataclass(frozen=True)
class Origin:
    """Where a model comes from, besides its name."""

    pretrained: bool = True
    path: Path | None = None  # a file of weights, or a folder like a repository of huggingface.co
    arguments: Mapping[str, Any] = field(default_factory=dict)


@borrowing_torch()
def prepare_model(name: str, image_size: int | None, origin: Origin, folder: Path) -> ModelSpec:
    """Check the model and put its starting weights, without the head, in `folder`/DIGEST.safetensors.

    Weights come from the origin's path if it has one, else from the library if it is `pretrained`. Failing to get
    them is an error, never a reason to start from random ones.
    """
    published = _published(name, origin)
    spec = published.describe(name, image_size, origin.arguments) if published else describe(name, image_size)
    spec, wanted = _measured(spec)
    if origin.path is None and (not origin.pretrained or name == SMALL_CNN):
        return replace(spec, licence="")

    if file := origin.path if origin.path and origin.path.is_file() else None:
        state = {(BODY if published else "") + key: tensor for key, tensor in _read_file(file).items()}
        spec = spec if published else replace(spec, licence="")  # the library's is about its own weights
    else:
        state = published.weights(spec) if published else _download(spec)
    counters = {key: torch.zeros(()) for key in wanted if key.endswith("num_batches_tracked")}
    state = {key if key in wanted else _todays_name(key): tensor for key, tensor in state.items()} | counters
    if unfit := [key for key, tensor in wanted.items() if key not in state or state[key].shape != tensor.shape]:
        raise InputError(
            f"the weights {f'in {file} ' if file else ''}don't fit {name} at {spec.image_size} px: "
            f"{len(unfit)} of {len(wanted)} tensors are missing or have another shape ({some(unfit, 3)})."
        )
    body = {key: state.pop(key).detach().to(wanted[key].dtype).contiguous().clone() for key in sorted(wanted)}
    # Of the values, not the file, so that the same weights in another format or release are the same trial.
    identity = digest(list(body), *(tensor.reshape(-1).view(torch.uint8).numpy().data for tensor in body.values()))
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / f"{identity}.safetensors") as scratch:
        save_tensors(body, scratch)
    return replace(spec, weights=identity)


def _published(name: str, origin: Origin) -> Published | None:
    publication = publication_of(name)
    if origin.path and origin.path.is_dir():
        return Published(publication or Publication(name), origin.path)
    if origin.arguments and not publication:
        raise InputError(f"{name} takes no training.arguments. Those are for models from huggingface.co or a folder.")
    return publication and Published(publication)


def _measured(spec: ModelSpec) -> tuple[ModelSpec, dict[str, torch.Tensor]]:
    """Return the model with its costs, and the shapes and types of the weights that it needs."""
    try:
        model = construct(spec, 2).train()
        costed = _with_costs(spec, model)
        with torch.no_grad():
            features = without_head(model, spec).eval()(torch.zeros(1, 3, spec.image_size, spec.image_size))
    except (RuntimeError, ValueError, AssertionError) as error:
        own = "" if spec.architecture else f"; its own size is {describe(spec.name, None).image_size}"
        raise InputError(
            f"{spec.name} can't take images of {spec.image_size} px{own}. "
            f"Change training.image_size. ({first_line(error)})"
        ) from error
    wanted = {key: tensor.to("meta") for key, tensor in model.state_dict().items()}
    return replace(costed, features=features.shape[1]), wanted


def _with_costs(spec: ModelSpec, model: torch.nn.Module) -> ModelSpec:
    saved: dict[int, torch.UntypedStorage] = {}

    def remember(tensor: torch.Tensor) -> None:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    with FlopCounterMode(display=False) as counter, torch.autograd.graph.saved_tensors_hooks(remember, lambda _: _):
        model(torch.zeros(2, 3, spec.image_size, spec.image_size))
    for parameter in model.parameters():
        saved.pop(parameter.untyped_storage().data_ptr(), None)
    return replace(
        spec,
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        parameters_per_class=sum(model.state_dict()[key].numel() for key in head_keys(spec)) // 2,
        forward_flops=counter.get_total_flops() / 2,
        activation_bytes=sum(storage.nbytes() for storage in saved.values()) // 2,
    )


def _download(spec: ModelSpec) -> Mapping[str, torch.Tensor]:
    library, model = parse_name(spec.name)
    try:
        if library == "timm":
            return construct(spec, 2, pretrained=True).state_dict()
        return torchvision_weights(model).get_state_dict(progress=True, check_hash=True, weights_only=True)
    except Exception as error:  # the hubs' clients share no error type
        raise FetchError(f"the pretrained weights of {spec.name} could not be fetched: {first_line(error)}.") from error


def _todays_name(key: str) -> str:
    for old, new in _RENAMED_LAYERS.items():
        key = re.sub(old, new, key)
    return key


def _read_file(file: Path) -> Mapping[str, torch.Tensor]:
    try:
        state: Any = load_file(file) if file.suffix == ".safetensors" else torch.load(file, "cpu", weights_only=True)
        state = next((state[key] for key in ("state_dict", "model_state_dict", "model") if key in state), state)
        return {key.removeprefix("module."): value for key, value in state.items() if torch.is_tensor(value)}
    except Exception as error:  # nor do the two formats' readers
        raise InputError(f"{file} is not a safetensors file or a plain state dict ({first_line(error)}).") from error
