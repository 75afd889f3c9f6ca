"""The Methods, in a journal's prose, from the trials that have finished."""

from ...data.augmentations import in_prose
from ...data.controls import CONTROLS, VARIED
from ...data.errors import counted
from ...data.strategies import BEFORE_ANY_SPLIT, STRATEGIES, WHOLE_BUDGET
from ...training.recipe import WARM_UP_SHARE, Recipe
from ..evidence import Evidence, is_augmented
from ..stats.findings import Findings
from .wording import SCORE_NAMES, about_positive, listed


def methods(findings: Findings) -> list[str]:
    """Return the paragraphs."""
    evidence = findings.evidence
    return [
        f"{_data(evidence)} {_splits(evidence)}",
        " ".join([_strategies(evidence), *_further_axes(evidence)]),
        _training(evidence),
        f"{_statistics(findings)} {_software(evidence)}",
    ]


def _data(evidence: Evidence) -> str:
    design, sizes = evidence.design, evidence.images["label"].value_counts()
    dataset = design.dataset
    classes = listed(f"{sizes[name]:,} {name}" for name in design.classes)
    origins = [dataset.counted_units] if dataset.has_groups else []
    origins += [counted(dataset.sites, "site")] if dataset.sites else []
    text = f"We used {dataset.images:,} images ({classes}){' from ' + listed(origins) if origins else ''}."
    if dataset.family_source != "off":
        how = "were sought by image matching" if dataset.family_source == "search" else "were taken from a list"
        found = (
            f"{dataset.copies:,} images had such a copy, and were kept with it" if dataset.copies else "there were none"
        )
        text += f" Copies of one picture {how}; {'one of each was used' if design.one_per_family else found}."
    if dataset.overlapping:
        text += f" Images that overlapped another ({dataset.overlapping:,}) were kept with it."
    return text


def _splits(evidence: Evidence) -> str:
    design, folds, dataset = evidence.design, evidence.planned["fold"].max(), evidence.design.dataset
    repeats = f", repeated {design.repeats} times" if design.repeats > 1 else ""
    kind = "predefined" if dataset.has_given_folds else "stratified"
    inner = "split the rest 3:1 into training and validation"
    if design.is_split_by_site:
        kind, inner = (
            "site-preserving",
            "validated on other sites where they sufficed, or else on a quarter of the rest",
        )
    if not dataset.has_groups:
        how = "Patients were not known, so their separation could not be checked."
    elif design.is_split_by_unit:
        ran = set((evidence.whole or evidence).trials["strategy"])
        mixing = [letter for letter, each in STRATEGIES.items() if each.leak != "none"]
        mixing += [letter for letter, control in CONTROLS.items() if control.ignores_units]
        exceptions = [letter for letter in mixing if letter in ran]
        how = f"All images of a {dataset.noun} stayed in one part"
        how += f", except as described below for {listed(exceptions)}." if exceptions else "."
    else:
        how = f"Images were split one by one, without regard to {dataset.nouns}."
    return (
        f"We set test images aside by {kind} {folds}-fold cross-validation{repeats} "
        f"(seed {design.seed}), and {inner}. {how}"
    )


def _strategies(evidence: Evidence) -> str:
    strategies = [STRATEGIES[letter] for letter in sorted(set(evidence.trials["strategy"]))]
    said = []
    if any(strategy.is_augmented for strategy in strategies):
        said.append(f"Augmentation added to each image {in_prose(evidence.design.sets.get(evidence.augmentation))}.")
    said += [f"In strategy {strategy.letter}, {strategy.method}." for strategy in strategies]
    if any(strategy.has_clean_test for strategy in strategies):
        said.append("Models were tested on the original images, and apart from that on their eight flips and turns.")
    if BEFORE_ANY_SPLIT in strategies:
        said.append(f"Those of {BEFORE_ANY_SPLIT.letter} were tested only on the copies that fell to the test part.")
    return " ".join(said)


def _further_axes(evidence: Evidence) -> list[str]:
    design, trials, said = evidence.design, (evidence.whole or evidence).trials, []
    for name in sorted(set(trials.loc[is_augmented(trials), "augmentation"]) - {evidence.augmentation}):
        said.append(f"On the same splits we also tried adding {in_prose(design.sets.get(name))}.")
    said += [
        f"A control ({letter}) is like {VARIED.letter}, but {control.method}."
        for letter, control in CONTROLS.items()
        if letter in set(trials["strategy"])
    ]
    if budgets := sorted(set(trials["budget"]) - {WHOLE_BUDGET}, key=int):
        trained = "also trained" if evidence.budget == WHOLE_BUDGET else "trained"
        said.append(
            f"Models were {trained} on nested, stratified subsets of {listed(budgets)} images, "
            f"each filled up to {design.budget_samples:,} samples."
        )
    return said


def _training(evidence: Evidence) -> str:
    recipe, epochs = evidence.design.recipe, evidence.runs["epochs"]
    models = listed(
        f"{name} ({spec.image_size} px, {'pretrained' if spec.weights else 'random'} starting weights)"
        for name, spec in evidence.design.models.items()
        if name in set(evidence.trials["model"])
    )
    loss = "cross-entropy"
    if recipe.class_weights != "none":
        loss += f" with {'balanced' if recipe.class_weights == 'balanced' else 'fixed'} class weights"
    text = (
        f"Images were resized to a square. {_fitting(recipe, models, loss)} "
        f"Training stopped after {counted(recipe.patience, 'epoch')} with no better "
        f"validation {recipe.stop_metric.replace('_', ' ')}, or at epoch {recipe.max_epochs} (median "
        f"{epochs.median():g}, range {epochs.min()} to {epochs.max()}), and the {recipe.keep} epoch's weights were "
        "tested."
    )
    if not evidence.is_complete:
        text += f" Only {evidence.finished_count} of {evidence.planned_count} trials had finished."
    return text


def _fitting(recipe: Recipe, models: str, loss: str) -> str:
    if recipe.is_frozen:
        return (
            f"Features were computed with the frozen layers of {models}, and standardised by the means and deviations "
            f"of each training part. A linear head was trained on them by AdamW, on {loss}."
        )
    optimizer, momentum, decay = (
        ("SGD", "momentum", "L2") if recipe.optimizer == "sgd" else ("AdamW", "first beta", "weight decay")
    )
    text = (
        f"All layers of {models} were trained with a new head, on {loss}, by {optimizer} (learning rate "
        f"{recipe.learning_rate:g}, {momentum} {recipe.momentum:g}, {decay} {recipe.weight_decay:g}, batches of "
        f"{recipe.batch_size})."
    )
    if recipe.schedule == "cosine":
        text += (
            f" The rate rose linearly over the first {100 * WARM_UP_SHARE:g} % of {recipe.max_epochs} epochs, and then "
            "fell along a cosine."
        )
    return text


def _statistics(findings: Findings) -> str:
    evidence, design = findings.evidence, findings.evidence.design
    unit = "site" if design.is_split_by_site else design.dataset.noun
    text = (
        f"The primary metric was {SCORE_NAMES[design.scoring.metric]}. AUC was averaged over folds, and the other "
        f"metrics were computed from the pooled test predictions. Sensitivity, specificity and AUC "
        f"{about_positive(design.positive)}. We give 95 % Clopper-Pearson intervals on an effective sample size, from "
        f"the larger of two jackknife variances, which leave out one {unit} or one fold at a time."
    )
    if len(findings.comparisons):
        text += (
            f" Strategies were compared on the same test images by two-sided t-tests, whose variance added that "
            f"between trainings to that of a jackknife over each {unit}. P-values were adjusted by Holm's method, "
            f"with weights that were fixed beforehand. A difference whose interval lay within "
            f"{100 * design.scoring.margin:g} points of zero was taken to be no real one."
        )
    if len(findings.external):
        sizes = listed(f"{len(images):,}" for images in evidence.external_sets.values())
        sets = "an external set" if len(evidence.external_sets) == 1 else "external sets"
        text += f" Each fold's model was also tested on {sets} of {sizes} images."
    return text


def _software(evidence: Evidence) -> str:
    def versions(package: str) -> str:
        return listed(sorted(set(evidence.trials[package])))

    hardware = listed(sorted({device for devices in evidence.runs["hardware"] for device in devices.split("; ")}))
    return f"The study ran with augsweep {versions('augsweep')} and PyTorch {versions('torch')} on {hardware}."
