"""The process behind `check_cards`. It prints a line of JSON for each card that is named in its arguments."""

import json
import multiprocessing
import os
import re
import sys
import time
from dataclasses import asdict

import torch

from ..data.errors import first_line
from .cards import CHECK_SECONDS, Card, is_out_of_card_memory

_OLD_DRIVER = re.compile("driver on your system is too old|driver version is insufficient|forward compatibility")
_DRIVER_FOR_CUDA = {"12": 525, "13": 580}
_WHERE_TO_GET = "https://pytorch.org/get-started/locally/ gives the command."


def examine(card_id: str, where: torch.device) -> Card:
    """Open the only visible card, and see whether it computes what the CPU does."""
    try:
        if problem := _too_old():
            return Card(card_id, problem=problem)
        free_bytes, total_bytes = torch.cuda.mem_get_info()
        if not torch.allclose(_convolution(where), _convolution(torch.device("cpu")), atol=0.5):
            return Card(card_id, problem="is broken: it computed a wrong result.")
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        if is_out_of_card_memory(error):
            return Card(card_id)
        return Card(card_id, problem=_explain(error))
    return Card(card_id, total_bytes, free_bytes)


def _convolution(where: torch.device) -> torch.Tensor:
    """Compute on small whole numbers, whose sums are the same in every precision that a card may use."""
    generator = torch.Generator().manual_seed(0)
    images = torch.randint(-2, 3, (2, 16, 16, 16), generator=generator).float()
    weights = torch.randint(-2, 3, (16, 16, 3, 3), generator=generator).float()
    return torch.nn.functional.conv2d(images.to(where), weights.to(where)).cpu()


def _too_old() -> str:
    major, minor = torch.cuda.get_device_capability()
    built_for = [int(match[1]) for name in torch.cuda.get_arch_list() if (match := re.match(r"sm_(\d+)", name))]
    if 10 * major + minor >= min(built_for, default=0):
        return ""
    return (
        f"({torch.cuda.get_device_name()}) is too old for the installed torch {torch.__version__}. "
        f"Install the builds of torch and torchvision for CUDA 12.6 (cu126): {_WHERE_TO_GET}"
    )


def _explain(error: Exception) -> str:
    if _OLD_DRIVER.search(str(error)):
        needed = _DRIVER_FOR_CUDA.get(str(torch.version.cuda).partition(".")[0])
        driver = f"NVIDIA's driver {needed} or newer" if needed else "NVIDIA's newest driver"
        return (
            f"has a driver that is too old for the installed torch {torch.__version__}. Install {driver}, "
            f"or the builds of torch and torchvision for CUDA 12.6 (cu126): {_WHERE_TO_GET}"
        )
    if "no kernel image" in str(error):
        return f"is not supported by the installed torch {torch.__version__}. Install a newer one: {_WHERE_TO_GET}"
    return f"is broken ({first_line(error)})."


def _report(card_id: str) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = card_id
    torch.set_num_threads(1)
    line = json.dumps(asdict(examine(card_id, torch.device("cuda")))) + "\n"
    os.write(sys.stdout.fileno(), line.encode())


def main(ids: list[str]) -> None:
    """Give each card a process, since one CUDA error spoils a process. Forking them imports torch only once."""
    forking = multiprocessing.get_context("fork")
    checks = [forking.Process(target=_report, args=(card_id,)) for card_id in ids]
    for check in checks:
        check.start()
    deadline = time.monotonic() + CHECK_SECONDS
    for check in checks:
        check.join(max(0.0, deadline - time.monotonic()))
        check.kill()
    os._exit(0)  # an orderly exit would wait for a process that is stuck in the driver


if __name__ == "__main__":
    main(sys.argv[1:])
