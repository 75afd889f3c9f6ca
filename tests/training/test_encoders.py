"""Published encoders, against what their own libraries and model cards compute."""

import json
import shutil

import numpy as np
import pytest
import timm
import torch
import transformers
from huggingface_hub import snapshot_download
from huggingface_hub.errors import GatedRepoError
from safetensors.torch import save_file

from augsweep.data.errors import InputError
from augsweep.data.views import make_views, view_table
from augsweep.training.architectures import Architecture, build_body
from augsweep.training.devices import use_cpu
from augsweep.training.features import Encoder, folded
from augsweep.training.models import build_model, frozen_model
from augsweep.training.weights import Origin, prepare_model
from helpers import noise

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
SMALL_VIT = {"embed_dim": 32, "depth": 1, "num_heads": 2, "patch_size": 16}


def features_and_inputs(spec, folder, mean_and_std=IMAGENET):
    """Our features of three views, and those views as the model's card would normalise them."""
    pixels, views = np.stack([noise(seed, spec.image_size) for seed in range(3)]), np.array([0, 1, 6])
    encoder = Encoder(frozen_model(spec, folder / f"{spec.weights}.safetensors"), spec, use_cpu())
    turned = make_views(torch.tensor(pixels), torch.tensor(views), view_table(spec.image_size, "cpu"))
    mean, std = map(torch.tensor, mean_and_std)
    return torch.tensor(encoder.features(pixels, np.arange(3), views)), ((turned / 255 - mean) / std).permute(
        0, 3, 1, 2
    )


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs.detach(), atol=1e-3, rtol=1e-3)


def repository(folder, model, architecture, **model_args):
    """A folder laid out as timm's repositories are."""
    folder.mkdir()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    save_file(model.state_dict(), folder / "model.safetensors")
    stated = {"input_size": [3, 32, 32], "fixed_input_size": True, "mean": IMAGENET[0], "std": IMAGENET[1]}
    config = {"architecture": architecture, "num_classes": 0, "model_args": model_args, "pretrained_cfg": stated}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def test_a_model_from_timms_hub_needs_no_network_once_it_is_prepared(tmp_path, monkeypatch):
    spec = prepare_model("timm/hf-hub:timm/resnet18.a1_in1k", 64, Origin(), tmp_path)
    theirs = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    monkeypatch.setattr("timm.models._hub.hf_hub_download", pytest.fail)
    ours, inputs = features_and_inputs(spec, tmp_path)
    assert_close(ours, theirs(inputs))
    assert (spec.features, spec.licence) == (512, "apache-2.0")


def test_a_transformers_model_gives_its_class_token_and_can_be_fine_tuned(tmp_path):
    spec = prepare_model("transformers/facebook/dinov2-small", 56, Origin(), tmp_path)
    ours, inputs = features_and_inputs(spec, tmp_path)
    assert_close(ours, transformers.AutoModel.from_pretrained("facebook/dinov2-small")(inputs).last_hidden_state[:, 0])
    model = build_model(spec, 3, 0, tmp_path / f"{spec.weights}.safetensors")
    model(inputs).square().sum().backward()
    assert model.encoder.body.embeddings.cls_token.grad.any()
    folder = snapshot_download("facebook/dinov2-small", allow_patterns=["*.json", "*.safetensors", "README.md"])
    local = prepare_model("mine", 56, Origin(path=shutil.copytree(folder, tmp_path / "copy")), tmp_path)
    assert (local.weights, local.licence) == (spec.weights, "apache-2.0")


def test_virchow2_is_built_and_pooled_as_its_card_says(tmp_path):
    stated = SMALL_VIT | {"img_size": 32, "init_values": 1e-5, "reg_tokens": 4, "global_pool": ""}
    carded = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}
    theirs = timm.create_model("vit_huge_patch14_224", num_classes=0, **stated, **carded).eval()
    folder = repository(tmp_path / "virchow", theirs, "vit_huge_patch14_224", **stated)
    spec = prepare_model("Virchow2", None, Origin(path=folder), tmp_path)
    ours, inputs = features_and_inputs(spec, tmp_path)
    tokens = theirs(inputs)
    assert_close(ours, torch.cat([tokens[:, 0], tokens[:, 5:].mean(1)], dim=-1))
    assert spec.licence == "CC-BY-NC-ND-4.0"


@pytest.mark.parametrize(
    ("name", "architecture", "mean_and_std"),
    [
        ("uni", "vit_large_patch16_224", IMAGENET),
        (
            "h-optimus-0",
            "vit_giant_patch14_reg4_dinov2",
            ((0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)),
        ),
    ],
)
def test_uni_and_h_optimus_get_their_cards_arguments(tmp_path, name, architecture, mean_and_std):
    theirs = timm.create_model(architecture, num_classes=0, img_size=32, init_values=1e-5, **SMALL_VIT).eval()
    spec = prepare_model(
        name, None, Origin(path=repository(tmp_path / name, theirs, architecture, **SMALL_VIT)), tmp_path
    )
    ours, inputs = features_and_inputs(spec, tmp_path, mean_and_std)
    assert_close(ours, theirs(inputs))


def test_phikon_gives_its_class_token_at_any_size(tmp_path):
    config = transformers.ViTConfig(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, image_size=32)
    theirs = transformers.ViTModel(config, add_pooling_layer=False).eval()
    theirs.save_pretrained(tmp_path / "phikon")
    spec = prepare_model("phikon", 48, Origin(path=tmp_path / "phikon"), tmp_path)
    ours, inputs = features_and_inputs(spec, tmp_path)
    assert_close(ours, theirs(inputs, interpolate_pos_encoding=True).last_hidden_state[:, 0])


def test_a_gated_model_says_how_to_get_access(tmp_path, monkeypatch):
    def refuse(*_, **__):
        error = GatedRepoError.__new__(GatedRepoError)
        error.response = type("Response", (), {"status_code": 401})
        raise error

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(InputError, match=r"ask for access at https://huggingface.co/MahmoodLab/UNI, run `hf auth"):
        prepare_model("uni", None, Origin(), tmp_path)


def test_a_repositorys_own_code_never_runs(tmp_path):
    (tmp_path / "theirs.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for kind, more in (("vit", {"auto_map": {"AutoModel": "theirs.Model"}}), ("theirs", {})):
        (tmp_path / "config.json").write_text(json.dumps({"model_type": kind} | more))
        with pytest.raises(InputError, match="never runs"):
            prepare_model("mine", 32, Origin(path=tmp_path), tmp_path)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(InputError, match="no architecture"):
        build_body(Architecture("timm", f"local-dir:{tmp_path}", {}))
    build_body(Architecture("timm", "test_resnet", {"checkpoint_path": str(tmp_path / "absent")}))


def test_wrong_arguments_are_refused_by_name(tmp_path):
    theirs = timm.create_model("vit_large_patch16_224", num_classes=0, img_size=32, init_values=1e-5, **SMALL_VIT)
    folder = repository(tmp_path / "model", theirs, "vit_large_patch16_224", **SMALL_VIT)
    for arguments, words in (({}, "could not be loaded"), ({"depht": 1}, "depht"), ({"pooling": "max"}, "one of")):
        with pytest.raises(InputError, match=words):
            prepare_model("mine", None, Origin(path=folder, arguments=arguments), tmp_path)
    assert prepare_model("mine", None, Origin(path=folder, arguments={"init_values": 1e-5}), tmp_path).features == 32


@pytest.mark.parametrize(
    ("name", "norms_left"), [("resnet18", False), ("mobilenetv3_small_100", False), ("resnetv2_50", True)]
)
def test_folding_batch_norm_never_changes_the_features(name, norms_left):
    model = timm.create_model(name, num_classes=0)
    images = torch.rand(4, 3, 64, 64)
    model(images)  # so that the statistics are not those of a new layer
    merged = folded(model.eval(), 64)
    assert_close(merged(images).detach(), model(images))
    assert any(isinstance(layer, torch.nn.BatchNorm2d) for layer in merged.modules()) == norms_left
