"""A Methods paragraph, from the trials that have finished."""

from ...data.augmentations import in_words
from ...data.errors import counted
from ...data.strategies import WHOLE_BUDGET
from ..evidence import Evidence
from ..stats.findings import Findings
from .wording import listed

_WHEN = {
    "A": "only the validation part was augmented, after splitting",
    "B": "nothing was augmented",
    "C": "only the training part was augmented, after splitting",
    "D": "the training and validation parts were augmented, after splitting",
    "E": "the non-test images were augmented and their views then split, so validation shared images with training",
    "F": "all images were augmented and their views then split, so validation and test shared images with training",
}


def methods(findings: Findings) -> str:
    evidence = findings.evidence
    return " ".join(
        [_data(evidence), _splits(evidence), _training(evidence), _statistics(findings), _software(evidence)]
    )


def _data(evidence: Evidence) -> str:
    sizes = evidence.images["label"].value_counts()
    classes = "; ".join(f"{name}: {sizes[name]:,}" for name in evidence.classes)
    units = f" from {evidence.images['unit'].nunique():,} units (patients or slides)" if evidence.has_groups else ""
    text = f"We used {len(evidence.images):,} images ({classes}){units}."
    if evidence.family_source != "off":
        how = "found by matching" if evidence.family_source == "search" else "taken from a supplied list"
        only_one = evidence.settings["data"].get("one_per_family")
        then = "one of each was used" if only_one else f"{evidence.copies:,} images had one, and shared a unit with it"
        text += f" Copies of one picture were {how}; {then}."
    return text


def _splits(evidence: Evidence) -> str:
    matrix, folds = evidence.settings["matrix"], evidence.planned["fold"].max()
    repeats = f", repeated {matrix['repeats']} times" if matrix["repeats"] > 1 else ""
    if not evidence.has_groups:
        how = "Patients were not known, so their separation is unchecked."
    elif matrix["split_by"] == "unit":
        how = "Wherever images were split before augmentation, each unit stayed in one part."
    else:
        how = "Images were split singly, without regard to units."
    kind = "Predefined" if evidence.has_given_folds else "Stratified"
    strategies = "; ".join(f"in {letter}, {_WHEN[letter]}" for letter in sorted(set(evidence.trials["strategy"])))
    return (
        f"{kind} {folds}-fold cross-validation (seed {matrix['seed']}{repeats}) set the test part aside, and the rest "
        f"was split 3:1 into training and validation. {how} Augmentation joined an image by "
        f"{in_words(evidence.settings.get('augmentations', {}).get(evidence.augmentation))}: {strategies}. Models were "
        "tested on the original test images and on their eight flips and quarter turns as separate cases, but in F on "
        f"the views dealt to the test part.{_further_axes(evidence)}"
    )


def _further_axes(evidence: Evidence) -> str:
    matrix, trials, text = evidence.settings["matrix"], (evidence.whole or evidence).trials, ""
    if others := sorted(set(trials.loc[trials["strategy"] != "B", "augmentation"]) - {evidence.augmentation}):
        written = evidence.settings["augmentations"]
        described = "; ".join(in_words(written.get(name)) for name in others)
        text += f" Other augmentations were compared on the same splits: {described}."
    if budgets := sorted(set(trials["budget"]) - {WHOLE_BUDGET}, key=int):
        text += (
            f" Models were {'also ' * (evidence.budget == WHOLE_BUDGET)}trained on nested, stratified subsets of "
            f"{listed(budgets)} images, each filled up to {matrix['budget_samples']:,} samples."
        )
    return text


def _training(evidence: Evidence) -> str:
    training, epochs = evidence.settings["training"], evidence.runs["epochs"]
    models = listed(
        f"{name} ({model['image_size']} px, {'pretrained' if model['pretrained'] else 'random'} starting weights)"
        for name, model in evidence.models.items()
        if name in set(evidence.trials["model"])
    )
    weights = training["class_weights"]
    weighted = "" if weights == "none" else f" with {'balanced' if weights == 'balanced' else 'fixed'} class weights"
    done = (
        "" if evidence.is_complete else f" Only {evidence.progress[0]} of {evidence.progress[1]} trials had finished."
    )
    return (
        f"Images were resized to a square. All layers of {models} were trained with a new head, on cross-entropy"
        f"{weighted}, by SGD (learning rate {training['learning_rate']:g}, momentum {training['momentum']:g}, L2 "
        f"{training['weight_decay']:g}, batches of {training['batch_size']}). Training stopped after "
        f"{counted(training['patience'], 'epoch')} with no better validation "
        f"{training['stop_metric'].replace('_', ' ')}, "
        f"or at epoch {training['max_epochs']} (median {epochs.median():g}, range {epochs.min()} to {epochs.max()}), "
        f"and the {training['keep']} epoch's weights were tested.{done}"
    )


def _statistics(findings: Findings) -> str:
    evidence = findings.evidence
    about = f"take {evidence.positive} as positive" if evidence.positive else "average each class against the rest"
    text = (
        "Count metrics pool the out-of-fold predictions, and AUC is averaged over folds; sensitivity, specificity and "
        f"AUC {about}. The 95 % intervals are Clopper-Pearson on an effective sample size, from the larger of the "
        "delete-one-unit and delete-one-fold jackknife variances."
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
