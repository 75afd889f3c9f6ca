"""Letting MLflow load an exported model as a pyfunc, with nothing pickled."""

import platform
from importlib.metadata import version

from mlflow import pyfunc
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from ...data.files import write_json
from ...training.architectures import Architecture
from ...training.kept_model import KeptModel

_LIBRARIES = (
    "torch",
    "torchvision",
    "timm",
    "safetensors",
    "pandas",
    "pillow",
    "tifffile",
    "imagecodecs",
    "opencv-python-headless",
)


def add_pyfunc_flavor(kept: KeptModel) -> None:
    options = ParamSchema([ParamSpec("tta", "boolean", False)])
    model = Model(signature=ModelSignature(Schema([ColSpec("string", "path")]), params=options))
    pyfunc.add_to_model(model, KeptModel.__module__, conda_env="conda.yaml", python_env="python_env.yaml")
    model.save(str(kept.folder / "MLmodel"))
    # Without augsweep: on a package index that name would be a stranger's.
    own = [Architecture.from_json(kept.spec.architecture).library] if kept.spec.architecture else []
    pins = [f"{name}=={version(name)}\n" for name in dict.fromkeys([*_LIBRARIES, *own])]
    (kept.folder / "requirements.txt").write_text("".join(pins))
    # JSON is YAML too.
    python, listed = platform.python_version(), ["-r requirements.txt"]
    write_json(kept.folder / "python_env.yaml", {"python": python, "dependencies": listed})
    write_json(kept.folder / "conda.yaml", {"dependencies": [f"python={python}", "pip", {"pip": listed}]})
