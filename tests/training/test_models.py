import math

import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file

from augsweep.data.errors import FetchError, InputError
from augsweep.training.devices import use_cpu
from augsweep.training.feed import Feed
from augsweep.training.models import build_model, describe, head_keys
from augsweep.training.recipe import PAPER_MODELS, Recipe
from augsweep.training.scoring import score
from augsweep.training.step import Step
from augsweep.training.weights import Origin, prepare_model
from helpers import noise

OTHERS = ["small_cnn", "timm/mobilenetv3_small_100.lamb_in1k", "timm/test_vit", "torchvision/regnet_x_400mf"]


@pytest.mark.parametrize("name", [*PAPER_MODELS, *OTHERS])
def test_every_kind_of_model_starts_calmly_and_trains_all_its_layers(name):
    spec, recipe = describe(name, 80), Recipe(learning_rate=0.01, weight_decay=0)
    feed = Feed(np.stack([noise(seed, 80) for seed in range(3)]), spec, use_cpu())
    step = Step(build_model(spec, 3, 0, None), feed, recipe, np.ones(3))
    samples = np.array([[0, 0, 0], [1, 3, 1], [2, 5, 2]])
    step(torch.tensor(samples))
    assert step.totals[0].item() / 3 == pytest.approx(math.log(3), abs=0.3)
    momentum = {key: tensor for key, tensor in step.state().items() if key.startswith("momentum/")}
    assert len(momentum) == len(list(step.model.parameters()))
    assert [key for key, tensor in momentum.items() if not tensor.any()] == []
    assert score(step.model, feed, samples).shape == (3, 3)


def test_models_have_their_own_preprocessing():
    assert [describe(name, None).image_size for name in PAPER_MODELS] == [299, 224, 224, 227]
    assert describe("resnet101", None).mean == (0.485, 0.456, 0.406)
    assert describe("timm/inception_v3.tv_in1k", None).std == (0.5, 0.5, 0.5)
    assert describe("torchvision/efficientnet_b3", None).image_size == 300


@pytest.mark.parametrize("name", ["inception_v3", "googlenet"])
def test_pretrained_features_equal_torchvisions_own(name, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    weights = torchvision.models.get_model_weights(name).IMAGENET1K_V1
    published = torchvision.models.get_model(name, init_weights=False, aux_logits=True)
    for module in published.modules():
        if isinstance(module, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(module.weight)  # so that the input still shows at the far end
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.save(published.state_dict(), tmp_path / "hub/checkpoints" / weights.url.rpartition("/")[2])
    spec = prepare_model(name, 80, Origin(), tmp_path)
    ours = build_model(spec, 2, 0, tmp_path / f"{spec.weights}.safetensors")
    theirs = torchvision.models.get_model(name, weights=weights).eval()
    ours.fc = theirs.fc = torch.nn.Identity()
    expected = theirs(
        weights.transforms(crop_size=80, resize_size=80)(torch.tensor(noise(0, 80)).permute(2, 0, 1))[None]
    )
    found = score(ours, Feed(noise(0, 80)[None], spec, use_cpu()), np.zeros((1, 3), int))
    assert found == pytest.approx(expected.detach().numpy(), abs=1e-3 * expected.abs().max().item())


def test_a_local_file_gives_the_body_in_either_format(tmp_path):
    state = timm.create_model("test_resnet").state_dict()
    save_file(state, tmp_path / "a.safetensors")
    torch.save({"state_dict": {f"module.{key}": tensor for key, tensor in state.items()}}, tmp_path / "b.pth")
    [spec] = {
        prepare_model("timm/test_resnet", 32, Origin(path=tmp_path / name), tmp_path)
        for name in ("a.safetensors", "b.pth")
    }
    built = build_model(spec, 4, 0, tmp_path / f"{spec.weights}.safetensors").state_dict()
    assert head_keys(spec) == {"fc.weight", "fc.bias"}
    assert all(torch.equal(built[key], state[key]) for key in state.keys() - head_keys(spec))
    with pytest.raises(InputError, match="don't fit squeezenet1_1"):
        prepare_model("squeezenet1_1", 32, Origin(path=tmp_path / "b.pth"), tmp_path)


def test_a_weights_file_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"weight": Payload()}, tmp_path / "payload.pth")
    with pytest.raises(InputError, match="plain state dict"):
        prepare_model("small_cnn", 16, Origin(path=tmp_path / "payload.pth"), tmp_path)
    assert not (tmp_path / "ran").exists()


def test_weights_that_cannot_be_fetched_are_an_error(tmp_path, monkeypatch):
    def offline(*_, **__):
        raise OSError("no route")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)
    with pytest.raises(FetchError, match="could not be fetched: no route"):
        prepare_model("squeezenet1_1", 32, Origin(), tmp_path)
    with pytest.raises(InputError, match="could not be fetched"):
        prepare_model("timm/mnasnet_075", 32, Origin(), tmp_path)


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("resnet_101", None, "Did you mean 'resnet101'"),
        ("resnet18", None, "Did you mean 'torchvision/resnet18'"),
        ("timm/resnet18.nope", None, "there is no model"),
        ("timm/local-dir:absent", None, "there is no model"),
        ("inception_v3", 64, "can't take images of 64 px; its own size is 299"),
    ],
)
def test_unusable_models_are_refused(tmp_path, name, size, message):
    with pytest.raises(InputError, match=message):
        prepare_model(name, size, Origin(pretrained=False), tmp_path)
