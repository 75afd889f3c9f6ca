"""A CPU that poses as a card, so that the real capture code runs with a CUDA graph's semantics.

A captured graph repeats the very ATen calls that it recorded, on the very same memory, and runs no Python. This says
nothing about kernels, streams, memory or speed.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from augsweep.training.processor import cpu_has_bf16

_CARD_BYTES = 2 << 30
_SYNCING = (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.nonzero.default)


class NoSyncs(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if function in _SYNCING:
            raise RuntimeError("called a synchronizing CUDA operation")
        return self.call(function, arguments, options or {})

    def call(self, function, arguments, options):
        return function(*arguments, **options)


class Recorder(NoSyncs):
    def __init__(self, calls):
        super().__init__()
        self._calls = calls
        self._seen = set()
        self._originals = []

    def call(self, function, arguments, options):
        inputs = _pinned((arguments, options))
        for storage in (tensor.untyped_storage() for tensor in _tensors(inputs)):
            if storage.data_ptr() not in self._seen:
                self._seen.add(storage.data_ptr())
                self._originals.append((storage, storage.clone()))
        result = function(*arguments, **options)
        if not function.is_view and torch.Tag.inplace_view not in function.tags:
            self._calls.append((function, *inputs, _pinned(result)))
            self._seen |= {tensor.untyped_storage().data_ptr() for tensor in _tensors(result)}
        return result

    def undo(self):
        """A real capture runs nothing."""
        for storage, original in self._originals:
            now, before = (torch.empty(0, dtype=torch.uint8).set_(each) for each in (storage, original))
            if not torch.equal(now, before):  # the pixels are mapped read-only
                now.copy_(before)


class Graph:
    def __init__(self):
        self.calls = []

    @torch.no_grad()
    def replay(self):
        for function, arguments, options, recorded in self.calls:
            result = function(*arguments, **options)
            for target, value in zip(_tensors(recorded), _tensors(result), strict=True):
                if target.data_ptr() != value.data_ptr():
                    target.copy_(value)


@contextmanager
def capturing(graph, pool=None, stream=None):
    recorder, random_state = Recorder(graph.calls), torch.get_rng_state()
    try:
        with recorder:
            yield
    finally:
        recorder.undo()
        torch.set_rng_state(random_state)


def stand_in_for_a_card(monkeypatch):
    stream, forbidding = SimpleNamespace(wait_stream=lambda _: None, synchronize=lambda: None), ExitStack()
    replacements = {
        "CUDAGraph": Graph,
        "graph": capturing,
        "graph_pool_handle": object,
        "Stream": lambda: stream,
        "current_stream": lambda device=None: stream,
        "stream": nullcontext,
        "device": nullcontext,
        "synchronize": lambda: None,
        "get_sync_debug_mode": lambda: 0,
        "set_sync_debug_mode": lambda mode: forbidding.enter_context(NoSyncs()) if mode else forbidding.close(),
        "get_rng_state": lambda index: None,
        "set_rng_state": lambda state, index: None,
        "get_device_name": lambda device: "stand-in",
        "get_device_properties": lambda device: SimpleNamespace(total_memory=_CARD_BYTES),
        "mem_get_info": lambda device: (_CARD_BYTES, _CARD_BYTES),
        "is_bf16_supported": lambda including_emulation: cpu_has_bf16(),
    }
    for name, replacement in replacements.items():
        monkeypatch.setattr(torch.cuda, name, replacement)
    monkeypatch.setattr("augsweep.training.devices._open_card", lambda index: torch.device("cpu"))


def _tensors(values):
    return [value for value in tree_leaves(values) if torch.is_tensor(value)]


def _pinned(values):
    """Return the same memory under shapes that later calls can't change."""
    return tree_map_only(torch.Tensor, lambda tensor: tensor.detach(), values)
