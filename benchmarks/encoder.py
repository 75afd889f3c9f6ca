"""How fast a frozen encoder can be made, on the GPU if there is one, and how far each way moves its features."""

import argparse
import copy
from functools import partial

import numpy as np
import torch

from augsweep.training.devices import Device, use_cpu, use_gpu
from augsweep.training.features import Encoder, folded
from augsweep.training.feed import Feed
from augsweep.training.models import describe, frozen_model, without_head
from augsweep.training.recipe import Recipe
from augsweep.training.timing import steady_seconds


@torch.no_grad()
def forward(model: torch.nn.Module, images: torch.Tensor, device: Device, bf16: bool) -> torch.Tensor:
    with torch.autocast(device.where.type, torch.bfloat16, enabled=bf16):
        return model(images).float()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="torchvision/resnet18")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--compile", action="store_true", help="also try torch.compile")
    options = parser.parse_args()
    device = use_gpu(Recipe()) if torch.cuda.is_available() else use_cpu(wants_bf16=True)
    spec = describe(options.model, options.size)
    model = without_head(frozen_model(spec, None), spec).eval()
    ours = Encoder(copy.deepcopy(model), spec, device)
    usual, count = ours.batch_size, 4 * ours.batch_size
    pixels = np.random.default_rng(0).integers(256, size=(count, options.size, options.size, 3), dtype=np.uint8)
    rows, views = np.arange(count), np.zeros(count, int)
    images = Feed(pixels, spec, device).inputs(torch.tensor(np.column_stack([rows, views])).to(device.where))
    merged, plain = device.place(folded(copy.deepcopy(model), options.size)), device.place(model)
    expected = forward(plain, images, device, bf16=False).cpu()

    def show(way: str, seconds: float, features: torch.Tensor) -> None:
        error = (features.cpu() - expected[: len(features)]).norm() / expected[: len(features)].norm()
        print(f"{way:42} {1e3 * seconds / len(features):8.3f} ms an image, off by {error:.1e}", flush=True)

    ways = {"plain": plain, "folded": merged} | ({"compiled": torch.compile(merged)} if options.compile else {})
    print(f"{options.model} at {options.size} px on {device.name()}")
    for name, each in ways.items():
        for bf16 in dict.fromkeys([False, device.bf16]):
            for batch in (usual // 4, usual, count) if name == "folded" else (usual,):
                work = partial(forward, each, images[:batch], device, bf16)
                show(f"{name}, {'bf16' if bf16 else 'fp32'}, batches of {batch}", steady_seconds(work, device), work())
    from_pixels = partial(ours.features, pixels, rows, views)
    show("augsweep, from pixels", steady_seconds(from_pixels, device), torch.tensor(from_pixels()))


if __name__ == "__main__":
    main()
