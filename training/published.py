"""Reading a published model's description, from huggingface.co or from a folder laid out in the same way."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from ..data.errors import FetchError, InputError, first_line
from ..data.files import read_json, read_text
from .architectures import BODY, POOLINGS, Architecture, Pooled, build_body, only_layers
from .encoder_names import Publication
from .recipe import ModelSpec

_IMAGENET_MEAN, _IMAGENET_STD, _USUAL_SIZE = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), 224
_PREPROCESSING = ("mean", "std", "pooling")  # arguments that are not for the library
_NOT_LAYERS = ("model_type", "architectures", "id2label", "label2id", "dtype", "torch_dtype", "transformers_version")


@dataclass(frozen=True)
class Published:
    publication: Publication
    folder: Path | None = None  # that stands in for the repository

    def describe(self, name: str, image_size: int | None, arguments: Mapping[str, Any]) -> ModelSpec:
        """Return the model with its own preprocessing. `arguments` override what is published."""
        asked = {**self.publication.arguments, **arguments}
        if (pooling := asked.get("pooling", "")) not in ("", *POOLINGS):
            raise InputError(f"{name}: pooling must be one of {', '.join(POOLINGS)}, not {pooling!r}.")
        config = self._json("config.json")
        if "architecture" in config:
            spec, architecture = _from_timm(name, config, image_size)
        elif "model_type" in config:
            spec, architecture = _from_transformers(name, config, self._json("preprocessor_config.json"), image_size)
        else:
            raise InputError(f"{self._place} has no config.json of a timm or transformers model.")
        own = architecture.arguments | {key: value for key, value in asked.items() if key not in _PREPROCESSING}
        architecture = replace(architecture, arguments=only_layers(own), pooling=pooling)
        return replace(
            spec,
            mean=_three(asked.get("mean", spec.mean), "mean"),
            std=_three(asked.get("std", spec.std), "std"),
            architecture=architecture.to_json(),
            features=_feature_count(name, architecture, spec.image_size),
            licence=self.publication.licence or self._licence() or spec.licence,
        )

    def weights(self, spec: ModelSpec) -> dict[str, torch.Tensor]:
        """Return the weights under the names that they have in a classifier."""
        architecture = Architecture.from_json(spec.architecture)
        scheme = ("local-dir:" if self.folder else "hf-hub:") if architecture.library == "timm" else ""
        with self._fetching():
            body = build_body(architecture, f"{scheme}{self._place}")
        return {BODY + key: tensor for key, tensor in body.state_dict().items()}

    @property
    def _place(self) -> str:
        return str(self.folder or self.publication.repository)

    def _file(self, name: str) -> Path | None:
        if self.folder:
            return self.folder / name if (self.folder / name).is_file() else None
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import RemoteEntryNotFoundError

        repository, _, revision = self.publication.repository.partition("@")
        with self._fetching():
            try:
                return Path(hf_hub_download(repository, name, revision=revision or None))
            except RemoteEntryNotFoundError:
                return None

    def _json(self, name: str) -> dict[str, Any]:
        found = (file := self._file(name)) and read_json(file)
        return found if isinstance(found, dict) else {}

    def _licence(self) -> str:
        try:
            card = read_text(file) if (file := self._file("README.md")) else ""
        except InputError:  # a copy made for offline use often lacks it
            return ""
        header = dict(re.findall(r"^(license|license_name): *['\"]?([^'\"\r\n]+)", card, re.MULTILINE))
        return header.get("license_name") or header.get("license", "")

    @contextmanager
    def _fetching(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # the libraries share no error type
            if self.folder:
                raise InputError(f"the weights in {self.folder} could not be loaded: {first_line(error)}.") from error
            if _was_refused(error):
                raise InputError(
                    f"huggingface.co refused access to {self._place}. If that name is right, the model is gated: ask "
                    f"for access at https://huggingface.co/{self._place}, run `hf auth login` once it is granted, and "
                    "try again. If you have the model's folder already, name it under [training.weights]."
                ) from error
            raise FetchError(f"{self._place} could not be fetched: {first_line(error)}.") from error


def _from_timm(name: str, config: dict[str, Any], image_size: int | None) -> tuple[ModelSpec, Architecture]:
    import timm

    kind, stated = config["architecture"], config.get("pretrained_cfg", config)
    size = image_size or stated.get("input_size", [_USUAL_SIZE])[-1]
    arguments = dict(config.get("model_args") or {})
    usual = timm.get_pretrained_cfg(kind) if timm.is_model(kind) else None
    if stated.get("fixed_input_size") or (usual and usual.fixed_input_size):
        arguments["img_size"] = size
    mean, std = stated.get("mean", _IMAGENET_MEAN), stated.get("std", _IMAGENET_STD)
    spec = ModelSpec(name, size, mean, std, None, licence=stated.get("license", ""))
    return spec, Architecture("timm", kind, arguments)


def _from_transformers(
    name: str, config: dict[str, Any], processor: dict[str, Any], image_size: int | None
) -> tuple[ModelSpec, Architecture]:
    if "AutoModel" in config.get("auto_map", {}):
        raise InputError(f"{name} needs code from its own repository, which augsweep never runs.")
    side = processor.get("crop_size" if processor.get("do_center_crop") else "size") or _USUAL_SIZE
    if isinstance(side, dict):
        side = side.get("height") or side.get("shortest_edge") or _USUAL_SIZE
    mean, std = processor.get("image_mean", _IMAGENET_MEAN), processor.get("image_std", _IMAGENET_STD)
    if processor.get("do_normalize") is False:
        mean, std = (0, 0, 0), (1, 1, 1)
    arguments = {key: value for key, value in config.items() if key not in _NOT_LAYERS}
    spec = ModelSpec(name, image_size or side, mean, std, None)
    return spec, Architecture("transformers", config["model_type"], arguments)


def _feature_count(name: str, architecture: Architecture, size: int) -> int:
    try:
        with torch.no_grad():
            return Pooled(build_body(architecture), architecture).eval()(torch.zeros(1, 3, size, size)).shape[1]
    except (TypeError, ValueError, KeyError, AttributeError, AssertionError, RuntimeError) as error:
        raise InputError(
            f"{name} can't be built for images of {size} px ({first_line(error)}). Check that it is an image model, "
            "and check training.image_size and its training.arguments."
        ) from error


def _three(values: Any, what: str) -> tuple[float, ...]:
    if not (isinstance(values, list | tuple) and len(values) == 3 and all(type(v) in (int, float) for v in values)):
        raise InputError(f"{what} must be three numbers, for red, green and blue, not {values!r}.")
    return tuple(map(float, values))


def _was_refused(error: BaseException | None) -> bool:
    status = getattr(getattr(error, "response", None), "status_code", None)
    return error is not None and (status in (401, 403) or _was_refused(error.__cause__ or error.__context__))
