"""What a user could assemble without augsweep. Both follow the paper's recipe, and train each strategy once.

by hand: the tutorials' way. A DataLoader decodes and transforms each sample; fp32; the default layout.
expert: images decoded once and kept on the device, channels-last, fused SGD; on a GPU, cuDNN autotuning.
The expert is timed in bf16 on a GPU, and in both precisions on a CPU that has bf16.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
import torchvision
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

BATCH, SCORING_BATCH_ON_GPU = 10, 256
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

# Given (image, view, label) rows and whether to train on them, yields inputs and labels.
Loader = Callable[[np.ndarray, bool], Iterable[tuple[torch.Tensor, torch.Tensor]]]


def view_of(images: torch.Tensor, view: int) -> torch.Tensor:
    return torch.rot90(images.flip(-1) if view >= 4 else images, view % 4, (-2, -1))


class Files(Dataset):
    def __init__(self, paths: Sequence[str], samples: np.ndarray, size: int) -> None:
        self.paths, self.samples = paths, samples
        steps = [v2.Resize((size, size)), v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
        self.transform = v2.Compose(steps)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        image, view, label = self.samples[index].tolist()
        return view_of(self.transform(Image.open(self.paths[image]).convert("RGB")), view), label


def by_hand_loader(paths: Sequence[str], size: int) -> Loader:
    # No loader processes: every core already has a trial on it.
    return lambda samples, training: DataLoader(Files(paths, samples, size), BATCH, shuffle=training)


def decode_once(paths: Sequence[str], size: int) -> np.ndarray:
    def decode(path: str) -> np.ndarray:
        return np.asarray(Image.open(path).convert("RGB").resize((size, size), Image.Resampling.BILINEAR))

    with ThreadPoolExecutor() as pool:
        return np.stack(list(pool.map(decode, paths)))


def expert_loader(pixels: np.ndarray, device: torch.device) -> Loader:
    images = torch.tensor(pixels, device=device).permute(0, 3, 1, 2)
    mean, std = (255 * torch.tensor(values, device=device).view(3, 1, 1) for values in (MEAN, STD))

    def load(samples: np.ndarray, training: bool) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        samples = np.random.default_rng().permutation(samples) if training else samples
        size = BATCH if training or device.type == "cpu" else SCORING_BATCH_ON_GPU
        on_device = torch.tensor(samples, device=device)
        for start in range(0, len(samples), size):
            batch = on_device[start : start + size]
            views, inputs = batch[:, 1].view(-1, 1, 1, 1), images[batch[:, 0]]
            if device.type == "cpu":
                for image, view in zip(inputs, batch[:, 1].tolist(), strict=True):
                    image.copy_(view_of(image, view).clone())
            else:  # a few kernels for the batch, and no sync
                inputs = torch.where(views >= 4, inputs.flip(-1), inputs)
                inputs = torch.where(views % 2 == 1, inputs.rot90(1, (-2, -1)), inputs)
                inputs = torch.where(views % 4 >= 2, inputs.flip(-2, -1), inputs)
            yield ((inputs - mean) / std).contiguous(memory_format=torch.channels_last), batch[:, 2]

    return load


class Learner:
    def __init__(self, name: str, classes: int, load: Loader, device: torch.device, expert: bool, bf16: bool) -> None:
        options = {"aux_logits": False, "init_weights": False} if name in ("inception_v3", "googlenet") else {}
        layout = torch.channels_last if expert else torch.contiguous_format
        self.model = torchvision.models.get_model(name, num_classes=classes, **options).to(device, memory_format=layout)
        self.optimizer = torch.optim.SGD(self.model.parameters(), 1e-4, 0.9, weight_decay=1e-4, fused=expert or None)
        self.load, self.device, self.bf16 = load, device, bf16
        if device.type == "cuda":
            torch.backends.cudnn.benchmark = expert
        self.best_accuracy, self.best_weights = -1.0, {}

    def fit(self, train: np.ndarray) -> torch.Tensor:
        self.model.train()
        total = torch.zeros((), device=self.device)
        for inputs, labels in self.load(train, True):
            self.optimizer.zero_grad()
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
                loss = nn.functional.cross_entropy(self.model(inputs.to(self.device)), labels.to(self.device))
            loss.backward()
            self.optimizer.step()
            total += loss.detach() * len(labels)
        return total

    def epoch(self, train: np.ndarray, validation: np.ndarray) -> dict[str, float]:
        total = self.fit(train)
        if (accuracy := self.accuracy(validation)) > self.best_accuracy:
            self.best_accuracy, self.best_weights = accuracy, copy.deepcopy(self.model.state_dict())
        return {"train_loss": total.item() / len(train), "val_accuracy": accuracy}

    def right(self, samples: np.ndarray) -> np.ndarray:
        self.model.eval()
        with torch.no_grad(), torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            logits = [self.model(inputs.to(self.device)) for inputs, _ in self.load(samples, False)]
        return torch.cat(logits).argmax(dim=1).cpu().numpy() == samples[:, 2]

    def accuracy(self, samples: np.ndarray) -> float:
        return float(self.right(samples).mean())

    def test(self, samples: np.ndarray) -> dict[str, float]:
        """One pass serves both test sets, as the originals are among the views."""
        self.model.load_state_dict(self.best_weights)
        right = self.right(samples)
        return {"original_accuracy": float(right[samples[:, 1] == 0].mean()), "augmented_accuracy": float(right.mean())}
