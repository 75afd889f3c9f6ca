"""A Methods paragraph, from the trials that have finished."""

from ...data.augmentations import in_words
from ...data.errors import counted
from ...data.strategies import BEFORE_ANY_SPLIT, STRATEGIES, WHOLE_BUDGET
from ...training.recipe import WARM_UP_SHARE, Recipe
from ..evidence import Evidence, is_augmented
from ..stats.findings import Findings
from .wording import about_positive, listed


def methods(findings: Findings) -> str:
    evidence = findings.evidence
    return " ".join(
        [_data(evidence), _splits(evidence), _training(evidence), _statistics(findings), _software(evidence)]
    )


def _data(evidence: Evidence) -> str:
    design, sizes = evidence.design, evidence.images["label"].value_counts()
    dataset = design.dataset
    classes = "; ".join(f"{name}: {sizes[name]:,}" for name in design.classes)
    units = f" from {dataset.units:,} units (patients or slides)" if dataset.has_groups else ""
    text = f"We used {dataset.images:,} images ({classes}){units}."
    if dataset.family_source != "off":
        how = "found by matching" if dataset.family_source == "search" else "taken from a supplied list"
        then = f"{dataset.copies:,} images had one, and shared a unit with it"
        text += f" Copies of one picture were {how}; {'one of each was used' if design.one_per_family else then}."
    if dataset.overlapping:
        text += f" {dataset.overlapping:,} images overlapped another, and shared a unit with it."
    return text


def _splits(evidence: Evidence) -> str:
    design, folds = evidence.design, evidence.planned["fold"].max()
    repeats = f", repeated {design.repeats} times" if design.repeats > 1 else ""
    if not design.dataset.has_groups:
        how = "Patients were not known, so their separation is unchecked."
    elif design.is_split_by_unit:
        how = "Wherever images were split before augmentation, each unit stayed in one part."
    else:
        how = "Images were split singly, without regard to units."
    kind = "Predefined" if design.dataset.has_given_folds else "Stratified"
    letters = sorted(set(evidence.trials["strategy"]))
    strategies = "; ".join(f"in {letter}, {STRATEGIES[letter].method}" for letter in letters)
    return (
        f"{kind} {folds}-fold cross-validation (seed {design.seed}{repeats}) set the test part aside, and the rest "
        f"was split 3:1 into training and validation. {how} Augmentation joined an image by "
        f"{in_words(design.sets.get(evidence.augmentation))}: {strategies}. Models were tested on the original test "
        f"images and on their eight flips and quarter turns as separate cases, but in {BEFORE_ANY_SPLIT.letter} on "
        f"the views dealt to the test part.{_further_axes(evidence)}"
    )


def _further_axes(evidence: Evidence) -> str:
    design, trials, text = evidence.design, (evidence.whole or evidence).trials, ""
    if others := sorted(set(trials.loc[is_augmented(trials), "augmentation"]) - {evidence.augmentation}):
        described = "; ".join(in_words(design.sets.get(name)) for name in others)
        text += f" Other augmentations were compared on the same splits: {described}."
    if budgets := sorted(set(trials["budget"]) - {WHOLE_BUDGET}, key=int):
        trained = "also trained" if evidence.budget == WHOLE_BUDGET else "trained"
        text += (
            f" Models were {trained} on nested, stratified subsets of {listed(budgets)} images, "
            f"each filled up to {design.budget_samples:,} samples."
        )
    return text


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
    evidence = findings.evidence
    text = (
        "Count metrics pool the out-of-fold predictions, and AUC is averaged over folds; sensitivity, specificity and "
        f"AUC {about_positive(evidence.design.positive)}. The 95 % intervals are Clopper-Pearson on an effective "
        "sample size, from the larger of the delete-one-unit and delete-one-fold jackknife variances."
    )
    if len(findings.comparisons):
        text += (
            " Strategies were compared on paired samples, averaged over models, by two-sided t-tests with that "
            "variance, one degree of freedom fewer than the folds, and Holm's correction."
        )
    if evidence.external_images is not None and len(findings.external):
        text += f" Each trial's model was also tested on {counted(len(evidence.external_images), 'external image')}."
    return text


def _software(evidence: Evidence) -> str:
    def versions(package: str) -> str:
        return listed(sorted(set(evidence.trials[package])))

    hardware = listed(sorted({device for devices in evidence.runs["hardware"] for device in devices.split("; ")}))
    return f"The study ran with augsweep {versions('augsweep')} and PyTorch {versions('torch')} on {hardware}."
