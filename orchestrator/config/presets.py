"""The presets of `init`. Each is only written into study.toml, so a later release can't change a study by them."""

from typing import Any

from ...data.errors import InputError, nearest

Tables = dict[str, dict[str, Any]]

DEFAULT_PRESET = "paper"
_BALANCED = {"class_weights": "balanced", "stop_metric": "balanced_accuracy"}
PRESETS: dict[str, Tables] = {
    DEFAULT_PRESET: {},
    "quick": {
        "matrix": {"models": ["timm/resnet18.a1_in1k", "timm/mobilenetv3_small_100.lamb_in1k"], "repeats": 3},
        "training": {"layers": "head", "image_size": 128} | _BALANCED,
    },
    "modern": {
        "matrix": {"models": ["timm/resnet50.a1_in1k", "timm/convnext_tiny.fb_in22k_ft_in1k"]},
        "training": {
            "optimizer": "adamw",
            "schedule": "cosine",
            "learning_rate": 2e-4,
            "weight_decay": 0.05,
            "batch_size": 32,
            "max_epochs": 20,
            "patience": 10,
        }
        | _BALANCED,
    },
}


def preset_tables(name: str) -> Tables:
    if (tables := PRESETS.get(name.strip().lower())) is None:
        raise InputError(f"--preset: there is no preset {name!r}. Use {', '.join(PRESETS)}.{nearest(name, PRESETS)}")
    return {table: dict(values) for table, values in tables.items()}
