"""Checking a card, with torch's answers made up. tests/gpu checks a real one."""

import pytest
import torch

from augsweep.data.errors import InputError
from augsweep.orchestrator.execution.failures import diagnose
from augsweep.training import card_check, cards
from augsweep.training.cards import Card


@pytest.fixture
def examine(monkeypatch):
    def examined(capability=(9, 0), error=None):
        def memory():
            if error:
                raise error
            return 30e9, 80e9

        monkeypatch.setattr("torch.cuda.get_device_capability", lambda: capability)
        monkeypatch.setattr("torch.cuda.get_device_name", lambda: "GeForce GTX 1050 Ti")
        monkeypatch.setattr("torch.cuda.get_arch_list", lambda: ["sm_75", "sm_90", "sm_120", "compute_120"])
        monkeypatch.setattr("torch.cuda.mem_get_info", memory)
        monkeypatch.setattr("torch.version.cuda", "13.0")
        return card_check.examine("3", torch.device("cpu"))

    return examined


def test_a_sound_card_reports_its_memory(examine):
    assert examine() == Card("3", 80e9, 30e9)


def test_an_old_card_or_driver_is_told_what_to_install(examine):
    assert "(GeForce GTX 1050 Ti) is too old" in (problem := examine((6, 1)).problem) and "cu126" in problem
    old_driver = RuntimeError("The NVIDIA driver on your system is too old (found version 12040).")
    assert "Install NVIDIA's driver 580 or newer" in examine(error=old_driver).problem


def test_a_card_with_no_room_for_a_context_is_full_and_not_broken(examine):
    card = examine(error=RuntimeError("CUDA error: out of memory"))
    assert (card.problem, card.has_room_for(1e9)) == ("", False)


def test_a_card_that_computes_wrongly_is_broken(examine, monkeypatch):
    results = iter([torch.ones(1), torch.zeros(1)])
    monkeypatch.setattr(card_check, "_convolution", lambda _: next(results))
    assert examine().problem == "is broken: it computed a wrong result."


def test_the_real_check_answers_for_cards_that_do_not_exist_and_opens_none_here():
    was_open = torch.cuda.is_initialized()
    found = cards.check_cards(["97", "98"])
    assert [card.id for card in found] == ["97", "98"] and torch.cuda.is_initialized() == was_open
    assert all(card.problem.startswith("is broken (") for card in found)


def test_the_emptiest_card_is_chosen_unless_the_cpu_is_asked_for(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4, 6,7")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 3)
    monkeypatch.setattr(cards, "check_cards", lambda ids: [Card(each, 80e9, int(each) % 7 * 1e9) for each in ids])
    assert (cards.choose_card(None, 2e9), cards.choose_card(0, 2e9)) == (1, None)
    with pytest.raises(InputError, match=r"GPU 6 is filled by another program.*--gpus 0"):
        cards.choose_card(None, 9e9)


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has"), "card_memory"),
        (RuntimeError("CUDA error: out of memory"), "card_memory"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), "card_memory"),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), "card"),
        (RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"), "card"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes"), "memory"),
        (RuntimeError("mat1 and mat2 shapes cannot be multiplied"), "error"),
    ],
)
def test_errors_are_told_apart(error, kind):
    assert diagnose(error, "").kind == kind
