"""The study's own copy of each model's preprocessing and starting weights.

They are fetched once, before any trial, so workers need no network and an upgraded library changes no trial.
"""

from dataclasses import asdict
from pathlib import Path

from ...data.errors import InputError
from ...data.files import digest, file_digest, read_json, write_json
from ...training.encoder_names import FOLDER_PREFIXES
from ...training.recipe import ModelSpec
from ..config.settings import TrainingSettings, resolve_path
from .study import Study


def stored_model(study: Study, name: str, training: TrainingSettings) -> ModelSpec:
    """Return the model, and fetch its weights first if the study doesn't have them."""
    path, arguments = _local_path(study, name, training), training.arguments.get(name, {})
    known_by = [name, training.image_size, _content(path) if path else training.pretrained]
    card = study.models / f"{digest(*known_by, *([arguments] if arguments else []))}.json"
    if stored := read_json(card):
        spec = ModelSpec.from_json(stored["spec"])
        is_enough = spec.features or training.layers == "all"  # an earlier release didn't count the features
        if is_enough and _weights_bytes(study, spec) == stored["weights_bytes"]:
            return spec

    from ...training.weights import Origin, prepare_model

    spec = prepare_model(name, training.image_size, Origin(training.pretrained, path, arguments), study.models)
    study.models.mkdir(exist_ok=True)
    write_json(card, {"spec": asdict(spec), "weights_bytes": _weights_bytes(study, spec)})
    return spec


def starting_weights(study: Study, spec: ModelSpec) -> Path | None:
    return study.models / f"{spec.weights}.safetensors" if spec.weights else None


def _local_path(study: Study, name: str, training: TrainingSettings) -> Path | None:
    """Return the file or folder that training.weights gives the model, or else the folder that its name is."""
    if name in training.weights:
        if not (path := resolve_path(study.root, training.weights[name])).exists():
            raise InputError(f"{path}, which training.weights names, does not exist.")
        return path
    named = (resolve_path(study.root, name.removeprefix(prefix)) for prefix in FOLDER_PREFIXES)
    return next((folder for folder in named if (folder / "config.json").is_file()), None)


def _content(path: Path) -> str:
    if path.is_file():
        return file_digest(path)
    return digest({file.name: file_digest(file) for file in path.glob("[!.]*") if file.is_file()})


def _weights_bytes(study: Study, spec: ModelSpec) -> int:
    file = starting_weights(study, spec)
    return file.stat().st_size if file and file.exists() else 0
