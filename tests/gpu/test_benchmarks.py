"""The GPU benchmarks must not spend their few minutes on a card failing."""

import overlap


def test_the_overlap_benchmark_times_streams_and_the_expert(monkeypatch):
    monkeypatch.setattr(overlap, "describe", lambda name, _, describe=overlap.describe: describe(name, 32))
    monkeypatch.setattr(overlap, "LAP_SECONDS", 0.01)
    monkeypatch.setattr(overlap, "STEPS_PER_SYNC", 2)
    rates = overlap.as_streams(["squeezenet1_1"], 3)
    assert list(rates) == [1, 2, 3] and min(*overlap.expert(["squeezenet1_1"]), *rates[3]) > 0
