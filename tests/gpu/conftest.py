import pytest
import torch

from augsweep.training.devices import borrowing_torch
from stand_in import stand_in_for_a_card


@pytest.fixture(autouse=True)
def card(monkeypatch):
    if not torch.cuda.is_available():
        stand_in_for_a_card(monkeypatch)
    with borrowing_torch(0):
        yield
