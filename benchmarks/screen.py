"""`augsweep screen` beside the script that a careful user would write, from image files to changes in accuracy."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

AUGSWEEP = str(Path(sys.executable).with_name("augsweep"))


def by_hand(folder: Path) -> None:
    """The same network, size, images and fits. It decodes once, and makes each transform's features once.

    torchvision has no stain jitter or brightness per channel, so colour jitter stands in for those two.
    """
    import numpy as np
    import timm
    import torch
    from joblib import Parallel, delayed
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedShuffleSplit
    from torchvision.datasets import ImageFolder
    from torchvision.transforms import v2

    from augsweep.orchestrator.screening.extraction import QUICK_NETWORK

    files = ImageFolder(folder, v2.Compose([v2.Resize((96, 96)), v2.ToImage()]))
    chosen = np.random.default_rng(0).permutation(len(files))[: min(2000, len(files) * 4 // 5)]
    images, labels = [files[number][0] for number in chosen], np.array(files.targets)[chosen]
    model = timm.create_model(QUICK_NETWORK.removeprefix("timm/"), pretrained=True, num_classes=0)
    model = model.eval().to(memory_format=torch.channels_last)
    normalise = v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.45] * 3, [0.225] * 3)])
    transforms = [v2.Identity(), v2.RandomHorizontalFlip(1), v2.RandomVerticalFlip(1), v2.RandomErasing(1)]
    transforms += [lambda image: image.rot90(2, (1, 2)), lambda image: image.rot90(1, (1, 2)), v2.GaussianBlur(7)]
    transforms += [v2.RandomAffine(0, (0.1, 0.1)), v2.RandomRotation(180), v2.RandomResizedCrop(96, (0.64, 1))]
    transforms += [v2.ColorJitter(0.1), v2.ColorJitter(saturation=0.3), v2.ColorJitter(0.2, 0.2, 0.2, 0.05)]
    features = []
    with torch.inference_mode():
        for transform in transforms:
            batches = torch.stack([transform(image) for image in images]).split(32)
            found = (model(normalise(batch).contiguous(memory_format=torch.channels_last)) for batch in batches)
            features.append(torch.cat(list(found)).numpy())
    features = [(copy - features[0].mean(axis=0)) / features[0].std() for copy in features]

    def accuracies(train: np.ndarray, test: np.ndarray) -> list[float]:
        inputs = [features[0][train], *(np.vstack([features[0][train], copy[train]]) for copy in features)]
        fits = (LogisticRegression(tol=1e-3, max_iter=200).fit(x, np.resize(labels[train], len(x))) for x in inputs)
        return [fit.score(features[0][test], labels[test]) for fit in fits]

    rounds = StratifiedShuffleSplit(20, train_size=min(300, len(labels) // 2), random_state=0).split(labels, labels)
    print(np.mean(Parallel(-1)(delayed(accuracies)(*round_) for round_ in rounds), axis=0))


def seconds(*command: object) -> float:
    started = time.perf_counter()
    environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, env=environment)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="class folders")
    parser.add_argument("--by-hand", action="store_true", help="run only the script")
    options = parser.parse_args()
    if options.by_hand:
        return by_hand(options.images)
    with tempfile.TemporaryDirectory() as study:
        seconds(AUGSWEEP, "init", study, "--images", options.images.resolve())
        first, again = (seconds(AUGSWEEP, "screen", study) for _ in range(2))
        from_python = seconds(sys.executable, "-c", f"from augsweep.orchestrator import screen; screen({study!r})")
    theirs = seconds(sys.executable, __file__, options.images, "--by-hand")
    print(f"first {first:.0f} s, again {again:.0f} s, from Python {from_python:.0f} s; by hand {theirs:.0f} s")


if __name__ == "__main__":
    main()
