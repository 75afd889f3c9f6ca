"""What a published model's name stands for. Plain values, so that planning needn't import torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

TIMM_HUB, TRANSFORMERS = "timm/hf-hub:", "transformers/"
FOLDER_PREFIXES = ("timm/local-dir:", TRANSFORMERS, "")  # that a folder's path may follow in a model's name


@dataclass(frozen=True)
class Publication:
    """A repository on huggingface.co, with what its model card says that its config.json doesn't."""

    repository: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    licence: str = ""


PATHOLOGY_ENCODERS = {
    "uni": Publication("MahmoodLab/UNI", {"init_values": 1e-5, "dynamic_img_size": True}, "CC-BY-NC-ND-4.0"),
    "virchow2": Publication(
        "paige-ai/Virchow2",
        {"mlp_layer": "SwiGLUPacked", "act_layer": "SiLU", "pooling": "class_and_mean"},
        "CC-BY-NC-ND-4.0",
    ),
    "h-optimus-0": Publication(
        "bioptimus/H-optimus-0",
        {
            "init_values": 1e-5,
            "dynamic_img_size": False,
            "mean": [0.707223, 0.578729, 0.703617],
            "std": [0.211883, 0.230117, 0.177517],
        },
        "Apache-2.0",
    ),
    "phikon": Publication("owkin/phikon", {"pooling": "class"}, "Owkin's non-commercial licence"),
}


def publication_of(name: str) -> Publication | None:
    if known := PATHOLOGY_ENCODERS.get(name.lower().replace("_", "-")):
        return known
    for prefix in (TIMM_HUB, "timm/hf_hub:", "hf-hub:", TRANSFORMERS):
        if name.startswith(prefix):
            repository = name.removeprefix(prefix)
            same = (each for each in PATHOLOGY_ENCODERS.values() if each.repository.lower() == repository.lower())
            return next(same, Publication(repository))
    return None
