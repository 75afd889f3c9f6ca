"""The smallest model of each of torchvision's families, from a published file to a prediction."""

import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image

from augsweep.orchestrator import predict
from augsweep.training.checkpoints import Saver, read_tensors, save_tensors
from augsweep.training.devices import use_cpu
from augsweep.training.feed import Feed
from augsweep.training.kept_model import KeptModel
from augsweep.training.lease import Lease
from augsweep.training.loop import Training, Twin, train
from augsweep.training.recipe import Recipe
from augsweep.training.weights import Origin, prepare_model
from helpers import noise

SMALLEST = [
    *("alexnet", "convnext_tiny", "densenet121", "efficientnet_b0", "googlenet", "inception_v3", "maxvit_t"),
    *("mnasnet0_5", "mobilenet_v2", "mobilenet_v3_small", "regnet_y_400mf", "resnet18", "shufflenet_v2_x0_5"),
    *("squeezenet1_1", "swin_t", "vgg11", "vit_b_32"),
]
# The names that torchvision's files of DenseNet and ViT have.
OLD_NAMES = {
    "densenet121": {r"(denselayer\d+\.(?:norm|conv))([12])": r"\1.\2"},
    "vit_b_32": {r"mlp\.0": "mlp.linear_1", r"mlp\.3": "mlp.linear_2"},
}


def family(name):
    return torchvision.models.get_model_builder(name).__module__


def test_every_family_is_tried():
    assert set(map(family, SMALLEST)) == set(map(family, torchvision.models.list_models(torchvision.models)))


def publish(name, folder):
    options = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    state = torchvision.models.get_model(name, **options).state_dict()
    published = dict(state)
    for new, old in OLD_NAMES.get(name, {}).items():
        published = {re.sub(new, old, key): tensor for key, tensor in published.items()}
    url = torchvision.models.get_model_weights(name).DEFAULT.url
    (folder / "hub/checkpoints").mkdir(parents=True)
    torch.save(published, folder / "hub/checkpoints" / url.rpartition("/")[2])
    return state


@pytest.mark.parametrize("name", SMALLEST)
def test_a_published_file_is_trained_from_kept_and_predicts(name, monkeypatch):
    with tempfile.TemporaryDirectory() as scratch:  # not tmp_path, which would keep gigabytes
        monkeypatch.setenv("TORCH_HOME", scratch)
        folder, size = Path(scratch), 224 if name in ("maxvit_t", "vit_b_32") else 80
        published = publish(name, folder)
        spec = prepare_model(f"torchvision/{name}", size, Origin(), folder)
        start = folder / f"{spec.weights}.safetensors"
        assert all(torch.equal(tensor, published[key]) for key, tensor in read_tensors(start).items() if tensor.ndim)

        pixels, samples = np.stack([noise(seed, size) for seed in range(2)]), np.array([[0, 0, 0], [1, 0, 1]])
        monkeypatch.setattr(Saver, "save", lambda *_: None)  # test_loop.py has checkpoints, which are large here
        twin = Twin("twin", samples, samples, folder / "checkpoint")
        training = Training(spec, Recipe(max_epochs=1, learning_rate=1e-6), 2, 0, samples, start)
        [trained] = train(training, [twin], Feed(pixels, spec, use_cpu()), Lease.grant(folder / "leases"))

        save_tensors(trained.weights, folder / "fold-1.safetensors")
        KeptModel(folder, spec, ["a", "b"], ["fold-1.safetensors"], 8, "fp32").save()
        Image.fromarray(pixels[1]).save(folder / "tile.png")
        labelled = predict(folder, folder / "tile.png", gpus=0, quiet=True)
    assert labelled[["logit_a", "logit_b"]].to_numpy()[0] == pytest.approx(trained.logits[1], rel=1e-3, abs=1e-4)
