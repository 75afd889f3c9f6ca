"""Setting up the CPU or GPU that a job trains on, and saying what it is."""

import os
import platform
import re
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .recipe import Recipe


@dataclass(frozen=True)
class Device:
    where: torch.device
    bf16: bool
    memory_share: float = 1.0  # of a GPU that several trials use at once

    @property
    def is_gpu(self) -> bool:
        return self.where.type == "cuda"

    def autocast(self) -> AbstractContextManager[Any]:
        # The cast cache would keep stale copies of the weights inside a CUDA graph.
        return torch.autocast(self.where.type, torch.bfloat16, enabled=self.bf16, cache_enabled=False)

    def place(self, model: torch.nn.Module) -> torch.nn.Module:
        return model.to(self.where, memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        if self.is_gpu:
            torch.cuda.default_generators[self.where.index].manual_seed(seed)

    def wait(self) -> None:
        """Until queued work is done, so that a clock can be read."""
        if self.is_gpu:
            torch.cuda.synchronize(self.where)

    def name(self) -> str:
        if self.is_gpu:
            return torch.cuda.get_device_name(self.where)
        info = Path("/proc/cpuinfo")
        match = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
        return match[1] if match else platform.processor() or "CPU"


def use_device(gpu: bool, recipe: Recipe, threads: int = 1, trials_per_gpu: int = 1) -> Device:
    """Sets every global that training depends on, since a reused worker keeps the last job's."""
    torch.set_num_threads(threads)
    if not gpu:
        return Device(torch.device("cpu"), bf16=False)
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS is deterministic only with this
    torch.cuda.init()
    torch.use_deterministic_algorithms(recipe.deterministic, warn_only=True)
    torch.backends.cudnn.benchmark = not recipe.deterministic
    torch.backends.cudnn.allow_tf32 = recipe.precision != "fp32"
    bf16 = recipe.precision == "auto" and torch.cuda.is_bf16_supported(including_emulation=False)
    return Device(torch.device("cuda", torch.cuda.current_device()), bf16, 1 / trials_per_gpu)
