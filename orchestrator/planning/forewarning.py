"""What a user should know of a study before it trains. The report repeats every warning."""

import numpy as np

from ...analysis.stats.metrics import are_uneven
from ...analysis.text.shortcuts import shortcut_warnings
from ...data.dataset_summary import Shortcut
from ...data.errors import some
from ...data.files import digest, read_json, write_json
from ...data.parallel import Track
from ...data.splitting.splits import missing_classes
from ...data.strategies import TEST
from .inputs import Inputs

_MOST_GAPS_NAMED = 3


def stored_shortcuts(inputs: Inputs, track: Track) -> list[Shortcut]:
    dataset, order = inputs.dataset, inputs.dataset.by_content
    sites = dataset.sites[order] if dataset.site_names else None
    units = dataset.units[order]
    known_by = digest(dataset.digest, units.tobytes(), None if sites is None else sites.tobytes())
    file = inputs.study.cache / f"shortcuts-{known_by}.json"
    if (stored := read_json(file)) is not None:
        return [Shortcut(*each) for each in stored]

    from ...analysis.stats.shortcuts import find_shortcuts

    files = [dataset.root / path for path in dataset.images["path"].iloc[order]]
    found = find_shortcuts(files, dataset.labels[order], units, sites, dataset.bits, track)
    write_json(file, found, durable=False)
    return found


def design_warnings(inputs: Inputs, shortcuts: list[Shortcut]) -> list[str]:
    warnings = [*shortcut_warnings(shortcuts), *_of_uneven_classes(inputs), *_of_splits(inputs)]
    untrained = [name for name, spec in inputs.models.items() if not spec.weights]
    if inputs.settings.training.layers == "head" and untrained:
        warnings.append(
            f"{some(untrained)} is frozen with random weights, which see little. "
            'Use a pretrained model, or set training.layers = "all".'
        )
    return warnings


def _of_uneven_classes(inputs: Inputs) -> list[str]:
    training, sizes, classes = inputs.settings.training, inputs.summary.class_sizes, inputs.dataset.classes
    cures = ['training.class_weights = "balanced"'] if training.class_weights == "none" else []
    cures += ['training.stop_metric = "balanced_accuracy"'] if training.stop_metric == "accuracy" else []
    if not (are_uneven(sizes) and cures):
        return []
    rarest, commonest = int(np.argmin(sizes)), int(np.argmax(sizes))
    return [
        f"The classes are uneven: {sizes[commonest]:,} images are {classes[commonest]!r}, and only {sizes[rarest]:,} "
        f"are {classes[rarest]!r}. A model may learn to miss the rare class. Set {' and '.join(cures)}."
    ]


def _of_splits(inputs: Inputs) -> list[str]:
    dataset, deals, nouns, warnings = inputs.dataset, list(inputs.deals.values()), inputs.summary.nouns, []
    parts, units = deals[0].image_parts, dataset.units[deals[0].positions(dataset)]
    test_folds = np.unique(np.column_stack([units, (parts == TEST).argmax(axis=0)]), axis=0)
    crossing = int((np.bincount(test_folds[:, 0]) > 1).sum())
    if crossing and inputs.settings.matrix.split_by == "image":
        warnings.append(
            f'split_by = "image" puts {crossing:,} of the {nouns} in both training and test parts: '
            "every strategy leaks, and is labelled so."
        )
    if dataset.given_folds and len(deals) > 1:
        warnings.append("The manifest fixes the test folds, so repeats have other seeds but test on the same folds.")
    gaps = [
        f"in repeat {repeat}, {gap}" if len(deals) > 1 else gap
        for repeat, deal in enumerate(deals, 1)
        for gap in missing_classes(dataset, deal)
    ]
    if gaps:
        more = f"; and {len(gaps) - _MOST_GAPS_NAMED} more" if len(gaps) > _MOST_GAPS_NAMED else ""
        holders = "sites" if inputs.settings.matrix.split_by == "site" else nouns
        warnings.append(
            f"Some parts lack a class that too few {holders} have, which makes its scores unsteady: "
            f"{'; '.join(gaps[:_MOST_GAPS_NAMED])}{more}."
        )
    return warnings
