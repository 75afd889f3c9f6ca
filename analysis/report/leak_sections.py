"""The report's sections on what the parts share, and on the two test sets."""

from functools import partial

import pandas as pd

from ..stats.findings import Findings
from ..text.wording import LEAK_KEY, SCORE_NAMES, marked, percent, points, with_interval
from . import figures
from .columns import strategy_columns
from .document import Figure, Parts
from .figures import leak_by_strategy
from .tables import Table


def leaks(findings: Findings) -> Parts:
    trials, design, furthest = findings.evidence.trials, findings.evidence.design, leak_by_strategy(findings)
    counts = trials.drop_duplicates(["strategy", "repeat", "fold"]).filter(
        regex="^strategy$|_(samples|images|units|sites)$"
    )
    means, nouns = counts.groupby("strategy").mean().dropna(axis=1), design.dataset.nouns.capitalize()
    yield "Before each training, we counted what its training, validation and test parts have in common."
    headings = {
        "train_samples": "Images with copies",
        "train_images": "Images",
        "train_units": nouns,
        "shared_train_validation_images": "Images also in validation",
        "shared_train_validation_units": f"{nouns} also in validation",
        "shared_train_test_images": "Images also in test",
        "shared_train_test_units": f"{nouns} also in test",
        "shared_train_test_sites": "Sites also in test",
    }
    strategies = {"Strategy": [marked(*pair) for pair in furthest.items()]}
    shown = {
        heading: [f"{mean:,.1f}".removesuffix(".0") for mean in means[column]]
        for column, heading in headings.items()
        if column in means
    }
    caption = "The training part, and what it shares with the others: means over folds."
    yield Table(
        "leaks", caption, pd.DataFrame(strategies | shown), means.reset_index().assign(leak=list(furthest.values()))
    )

    metric, gaps = SCORE_NAMES[design.validation_metric], findings.validation_gaps
    caption = (
        f"Validation against test {metric}, with a mark for each model. Choosing the best epoch tends to lift all a "
        f"little above the line; a leaked validation part can lift it much further. {LEAK_KEY}"
    )
    yield Figure("validation", caption, partial(figures.validation_against_test, findings))
    shown = {
        "Validation": list(map(percent, gaps["validation_score"])),
        "Test": list(map(percent, gaps["test_like_validation"])),
        "Gap": list(map(points, gaps["gap"])),
    }
    accuracies = findings.judged.groupby("strategy")[["val_accuracy", "accuracy"]].mean()
    data = accuracies.join(gaps).reset_index().assign(leak=list(furthest.values()), metric=design.validation_metric)
    caption = (
        f"Validation and test {metric} in %{findings.averaged_over}. The test set is the original one, or the "
        "augmented one where there is no other."
    )
    yield Table("validation", caption, pd.DataFrame(strategies | shown), data)


def test_sets(findings: Findings) -> Parts:
    cells = findings.cells.assign(width=findings.cells["high"] - findings.cells["low"])
    original, augmented = (cells[cells["test_set"] == name] for name in ("original", "augmented"))
    both = original.merge(augmented, on=["strategy", "model", "leak"], suffixes=("_original", "_augmented"))
    if both.empty:
        return
    if len(known := both.dropna(subset=["width_original", "width_augmented"])):
        widths = known[["width_original", "width_augmented", "width_if_independent_augmented"]].mean()
        yield (
            "An augmented test set has 8 times the cases, but no new images or patients. On average the 95 % interval "
            "of plain accuracy is {} points wide on the original test set and {} on the augmented one. Counting every "
            "copy as a new image would claim {}."
        ).format(*map(percent, widths))
    columns = {
        "Original": "accuracy_original",
        "Augmented": "accuracy_augmented",
        "Width, original": "width_original",
        "Width, augmented": "width_augmented",
        "Width if copies were new images": "width_if_independent_augmented",
    }
    names = strategy_columns(both, with_test_set=False)
    shown = pd.DataFrame(names | {heading: list(map(percent, both[name])) for heading, name in columns.items()})
    data = both[["strategy", "model", "leak", *columns.values()]]
    yield Table("test_sets", "Plain accuracy, and the width of its interval, in %.", shown, data, 2, folded=True)

    metric, changes = SCORE_NAMES[findings.evidence.design.scoring.metric], original["tta"] - original["score"]
    yield (
        "Test-time augmentation (TTA) is another matter: it averages an image's 8 outputs into one prediction. "
        f"It changed {metric} by {points(float(changes.mean()))} points, averaged over strategies and models."
    )
    shown = names | {
        "Without TTA": list(map(percent, original["score"])),
        "With TTA": list(map(with_interval, original["tta"], original["tta_low"], original["tta_high"])),
        "Change": list(map(points, changes)),
    }
    data = original[["strategy", "model", "leak", "accuracy", "tta", "tta_low", "tta_high", "metric", "score"]]
    data = data.rename(columns={"tta_low": "low", "tta_high": "high"})
    yield Table("tta", f"The {metric} with test-time augmentation, in %.", pd.DataFrame(shown), data, 2, folded=True)
