"""The study's own copy of each model's preprocessing and starting weights.

They are fetched once, before any trial, so workers need no network and an upgraded library changes no trial.
"""

from dataclasses import asdict
from pathlib import Path

from ...data.errors import InputError
from ...data.files import digest, file_digest, read_json, write_json
from ...training.recipe import ModelSpec
from ..config.settings import TrainingSettings, resolve_path
from .study import Study


def stored_model(study: Study, name: str, training: TrainingSettings) -> ModelSpec:
    """Return the model, and fetch its weights first if the study doesn't have them."""
    file = resolve_path(study.root, training.weights[name]) if name in training.weights else None
    if file and not file.is_file():
        raise InputError(f"{file}, which training.weights names, does not exist.")
    origin = file_digest(file) if file else training.pretrained
    card = study.models / f"{digest(name, training.image_size, origin)}.json"
    if stored := read_json(card):
        spec = ModelSpec.from_json(stored["spec"])
        if _weights_bytes(study, spec) == stored["weights_bytes"]:
            return spec

    from ...training.weights import prepare_model

    spec = prepare_model(name, training.image_size, training.pretrained, file, study.models)
    study.models.mkdir(exist_ok=True)
    write_json(card, {"spec": asdict(spec), "weights_bytes": _weights_bytes(study, spec)})
    return spec


def starting_weights(study: Study, spec: ModelSpec) -> Path | None:
    return study.models / f"{spec.weights}.safetensors" if spec.weights else None


def _weights_bytes(study: Study, spec: ModelSpec) -> int:
    file = starting_weights(study, spec)
    return file.stat().st_size if file and file.exists() else 0
