"""Setting up the CPU or GPU that a job trains on, and saying what it is."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch.backends import cuda, cudnn

from ..data.limits import usable_cores
from .processor import cpu_has_bf16, cpu_name
from .recipe import Recipe

_CUBLAS_SETTING = "CUBLAS_WORKSPACE_CONFIG"
_CONVOLUTIONS: Any = cudnn.conv  # pyright: ignore[reportAttributeAccessIssue]
# The fused attention kernels, as the pairs of functions that read and set whether each may be used.
_FUSED_ATTENTION = (
    (cuda.flash_sdp_enabled, cuda.enable_flash_sdp),
    (cuda.mem_efficient_sdp_enabled, cuda.enable_mem_efficient_sdp),
    (cuda.cudnn_sdp_enabled, cuda.enable_cudnn_sdp),
)


@dataclass(frozen=True)
class Device:
    where: torch.device
    bf16: bool
    is_gpu: bool = False
    memory_share: float = 1.0  # of a GPU that several trials use at once

    def autocast(self, *, cache_weights: bool = False) -> AbstractContextManager[Any]:
        """Compute in the device's precision. Cached casts of weights that are learning would be stale in a graph."""
        return torch.autocast(self.where.type, torch.bfloat16, enabled=self.bf16, cache_enabled=cache_weights)

    def keeping_casts(self) -> AbstractContextManager[Any]:
        """Keep the weights that `autocast` caches until the block ends, which casts nothing by itself."""
        return torch.autocast(self.where.type, enabled=False)

    @contextmanager
    def tuning(self, is_worthwhile: bool) -> Iterator[None]:
        """Keep cuDNN from timing every convolution's kernels for a shape that is too rare to repay that."""
        tunes = cudnn.benchmark
        cudnn.benchmark = tunes and is_worthwhile
        try:
            yield
        finally:
            cudnn.benchmark = tunes

    def place(self, model: torch.nn.Module) -> torch.nn.Module:
        return model.to(self.where, memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        if self.where.type == "cuda":
            torch.cuda.default_generators[self.where.index].manual_seed(seed)

    def wait(self) -> None:
        """Wait until queued work is done, so that a clock can be read."""
        if self.is_gpu:
            torch.cuda.current_stream(self.where).synchronize()

    def name(self) -> str:
        return torch.cuda.get_device_name(self.where) if self.is_gpu else cpu_name()


def use_cpu(threads: int = 1, *, wants_bf16: bool = False) -> Device:
    torch.set_num_threads(threads)
    return Device(torch.device("cpu"), bf16=wants_bf16 and cpu_has_bf16())


def use_gpu(recipe: Recipe, index: int = 0, threads: int = 1, trials_per_gpu: int = 1) -> Device:
    """Set every global that training depends on, since a reused worker keeps the last job's."""
    torch.set_num_threads(threads)
    if recipe.deterministic:
        os.environ.setdefault(_CUBLAS_SETTING, ":4096:8")  # cuBLAS is deterministic only with this
    where = _open_card(index)
    # A few layers have no deterministic kernel, and must still train. But told only to warn, torch also leaves the
    # fused attention kernels as they are, so those are turned off.
    torch.set_deterministic_debug_mode("warn" if recipe.deterministic else "default")
    for _, allow in _FUSED_ATTENTION:
        allow(not recipe.deterministic)
    cudnn.benchmark = not recipe.deterministic
    _CONVOLUTIONS.fp32_precision = "ieee" if recipe.precision == "fp32" else "tf32"
    bf16 = recipe.precision == "auto" and torch.cuda.is_bf16_supported(including_emulation=False)
    return Device(where, bf16, is_gpu=True, memory_share=1 / trials_per_gpu)


@contextmanager
def borrowing_torch(card: int | None = None) -> Iterator[None]:
    """Put back the settings and random state that the block changes. It may use the GPU with the index `card`."""
    with ExitStack() as restore:
        restore.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        restore.enter_context(torch.enable_grad())
        if card is not None:
            _borrow_card(card, restore)
        yield


def _borrow_card(index: int, restore: ExitStack) -> None:
    restore.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
    for is_allowed, allow in _FUSED_ATTENTION:
        restore.callback(allow, is_allowed())
    restore.callback(setattr, cudnn, "benchmark", cudnn.benchmark)
    restore.callback(setattr, _CONVOLUTIONS, "fp32_precision", _CONVOLUTIONS.fp32_precision)
    if _CUBLAS_SETTING not in os.environ:
        restore.callback(os.environ.pop, _CUBLAS_SETTING, None)
    restore.enter_context(torch.cuda.device(index))
    restore.callback(torch.cuda.set_rng_state, torch.cuda.get_rng_state(index), index)
    restore.callback(torch.cuda.empty_cache)


def _open_card(index: int) -> torch.device:
    torch.cuda.set_device(index)
    torch.cuda.init()
    return torch.device("cuda", index)
