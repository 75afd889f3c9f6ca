"""Scoring samples with a model that isn't learning."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from .feed import AnyFeed
from .ranking import class_aucs


def score(
    model: nn.Module, feed: AnyFeed, samples: np.ndarray, tick: Callable[[], None] = lambda: None, batch_size: int = 0
) -> np.ndarray:
    """Return (samples, classes) logits. This draws no random numbers, and leaves the model in evaluation mode."""
    count, batch_size = len(samples), batch_size or feed.scoring_batch_size
    if not count:
        return np.empty((0, 0), np.float32)
    if feed.device.is_gpu:  # fill the last batch: cuDNN would tune itself again for each new length
        samples = np.pad(samples, ((0, -count % batch_size), (0, 0)), mode="edge")
    bounds = [*range(0, len(samples), batch_size), len(samples)]
    logits = torch.empty(0)
    model.eval()
    with feed.device.keeping_casts():
        for start, batch in zip(bounds, feed.batches(samples, bounds), strict=False):
            with torch.no_grad(), feed.device.autocast(cache_weights=True):
                outputs = model(feed.inputs(batch))
            if start == 0:  # one array: each small result kept apart would pin the freed activations around it
                logits = torch.empty((len(samples), outputs.shape[1]), device=outputs.device)
            logits[start : start + len(batch)] = outputs
            tick()
    return logits[:count].cpu().numpy()


def validation_scores(logits: np.ndarray, labels: np.ndarray, with_auc: bool = False) -> dict[str, Any]:
    if not len(labels):
        return dict.fromkeys(("val_loss", "val_accuracy", "val_balanced_accuracy"))
    right = logits.argmax(axis=1) == labels
    sizes = np.bincount(labels)
    aucs = [auc for auc in class_aucs(labels, logits) if auc is not None] if with_auc else []
    return {
        "val_auc": float(np.mean(aucs)) if aucs else None,
        "val_loss": nn.functional.cross_entropy(torch.tensor(logits).double(), torch.tensor(labels)).item(),
        "val_accuracy": float(right.mean()),
        "val_balanced_accuracy": float((np.bincount(labels, right)[sizes > 0] / sizes[sizes > 0]).mean()),
    }
