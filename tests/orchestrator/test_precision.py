"""bf16 on a CPU, and the caller's own torch."""

import json

import pandas as pd
import pytest
import torch

from augsweep.orchestrator import export, plan, predict, run, screen
from augsweep.training.devices import use_cpu
from augsweep.training.processor import cpu_has_bf16
from augsweep.training.recipe import Recipe
from augsweep.training.weights import Origin, prepare_model
from helpers import trial_files, write_study


@pytest.mark.parametrize(
    ("name", "size", "gains"),
    [
        ("squeezenet1_1", 227, True),
        ("torchvision/resnet18", 64, True),
        ("squeezenet1_1", 64, False),
        ("timm/mobilenetv3_small_100", 224, False),
        ("small_cnn", 64, False),
    ],
)
def test_only_models_with_large_products_want_bf16(tmp_path, name, size, gains):
    spec = prepare_model(name, size, Origin(pretrained=False), tmp_path)
    assert (spec.wants_cpu_bf16(Recipe()), spec.wants_cpu_bf16(Recipe(precision="fp32"))) == (gains, False)


@pytest.mark.parametrize("is_native", [False, True])
def test_bf16_is_never_emulated(monkeypatch, is_native):
    monkeypatch.setattr("augsweep.training.devices.cpu_has_bf16", lambda: is_native)
    assert (use_cpu(wants_bf16=True).bf16, use_cpu().bf16) == (is_native, False)


@pytest.mark.skipif(not cpu_has_bf16(), reason="needs a CPU with bf16")
def test_a_new_study_uses_bf16_and_one_begun_in_fp32_stays_so(tiles, tmp_path):
    settings = {"matrix": {"models": ["squeezenet1_1"], "strategies": ["B"]}, "training": {"image_size": 128}}
    study = write_study(tmp_path / "study", tiles, **settings)
    assert "(bf16" in run(study, only={"fold": 1}, quiet=True).results["hardware"][0]
    [file] = study.glob("trials/*/predictions.parquet")
    stored = pd.read_parquet(file).query("view == 0").set_index("path").filter(like="logit_")
    labelled = predict(export(study, tmp_path / "model", fold=1, quiet=True), tiles, quiet=True).set_index("path")
    assert labelled.loc[stored.index, stored.columns].to_numpy() == pytest.approx(stored.to_numpy(), abs=1e-4)

    stamp = json.loads((study / "study.json").read_text())
    (study / "study.json").write_text(json.dumps(stamp | {"cpu_bf16": False}))
    run(study, only={"fold": 2}, quiet=True)
    results = map(json.loads, trial_files(study, "result.json").values())
    assert {result["trial"]["fold"]: result["hardware"]["precision"] for result in results} == {1: "bf16", 2: "fp32"}


def test_commands_can_keep_to_the_cpu_and_leave_torch_as_it_was(study, tiles, tmp_path, monkeypatch):
    def settings():
        return torch.get_num_threads(), torch.is_grad_enabled(), torch.get_rng_state().numpy().tobytes()

    model = export(study, tmp_path / "model", quiet=True)
    write_study(study, tiles, matrix={"models": ["timm/test_resnet"]}, resources={"gpus": 1})
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)  # any use of this card would fail
    torch.set_num_threads(3)
    with torch.no_grad():
        before = settings()
        assert plan(study, gpus=0, quiet=True).seconds[0] > 0 and settings() == before
        assert len(screen(study, gpus=0, quiet=True).table) and settings() == before
        assert len(predict(model, tiles, gpus=0, quiet=True)) == 24 and settings() == before
