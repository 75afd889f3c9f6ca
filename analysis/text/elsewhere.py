"""What the answer says of other sites and of external test sets."""

from ...data.dataset_summary import SITE_CUE, UNNAMED_SET
from ...data.strategies import TRAIN_ONLY, UNAUGMENTED
from ..stats.findings import Findings
from ..stats.overview import Overview
from .shortcuts import auc_in_words
from .wording import SCORE_NAMES, difference_in_words, named, percent, score_with_interval, sureness

_ALARMING_FALL = 0.1
_FEW_SITES = 5
_MOST_SETS_IN_HEADLINE = 2
_POOR_RECALL = 0.5


def site_alarm(study: Overview) -> str:
    """Return a sentence for the headline if the site gives the label away, or the score falls far without it."""
    design, fall = study.main.evidence.design, study.fall_on_unseen_sites
    shortcut = next((each for each in design.dataset.shortcuts if each.cue == SITE_CUE and each.is_strong), None)
    drop = -fall["difference"] if fall and fall["verdict"] == "lower" else 0
    if design.is_split_by_site or not (shortcut or drop >= _ALARMING_FALL):
        return ""
    facts = [f"the site alone tells much about the label (AUC {shortcut.auc:.2f})"] if shortcut else []
    if fall and drop:
        facts.append(
            f"{SCORE_NAMES[fall['metric']]} fell by {percent(drop)} points on sites that the model had not seen"
        )
    return f"Beware: these scores may not hold at another site, since {', and '.join(facts)}."


def site_sentences(study: Overview) -> list[str]:
    design, said = study.main.evidence.design, []
    if rows := study.sets_on_unseen_sites.to_dict("records"):
        best = max(rows, key=lambda row: row["difference"])
        if best["difference"] > 0:
            finding = f"{best['strategy']} held up best, and differed from {best['reference']}"
        else:
            finding = f"{best['reference']} held up best; the next, {best['strategy']}, differed from it"
        said.append(f"On unseen sites the set {finding} by {difference_in_words(best)}. {sureness(best, None)}")
    if (study.site_comparisons_ran or design.is_split_by_site) and design.dataset.sites <= _FEW_SITES:
        said.append(
            f"There are only {design.dataset.sites} sites, so this proves little about the next one. Each model also "
            "trained on fewer sites, which can lower a score by itself."
        )
    if design.is_split_by_site:
        said += [
            f"The site alone tells much about the label ({auc_in_words(each)}), but no test image was from a site that "
            "its model had seen."
            for each in design.dataset.shortcuts
            if each.cue == SITE_CUE and each.is_strong
        ]
    return said


def external_headline(study: Overview) -> str:
    findings, said = study.main, []
    if not (choice := findings.choice):
        return ""
    claimed = findings.cell(choice.strategy, choice.model)
    for name, metrics in list(findings.external_metrics(choice.strategy, choice.model).items())[
        :_MOST_SETS_IN_HEADLINE
    ]:
        score = metrics[claimed["metric"]]["estimate"]
        text = (
            f"On {set_title(name)}, {SCORE_NAMES[claimed['metric']]} was {percent(score)} %, against "
            f"{percent(claimed['score'])} % here"
        )
        recalls = {key.removeprefix("recall/"): row["estimate"] for key, row in metrics.items() if "/" in key}
        if poor := {label: recall for label, recall in recalls.items() if recall < _POOR_RECALL}:
            label = min(poor, key=poor.__getitem__)
            text += f', and only {100 * poor[label]:.0f} % of "{label}" was found'
        said.append(f"{text}.")
    return " ".join(said)


def external_scores_in_words(findings: Findings, strategy: str, model: str) -> list[str]:
    said = []
    for name, metrics in findings.external_metrics(strategy, model).items():
        scores = [
            f"{SCORE_NAMES[key]} {score_with_interval(*(metrics[key][end] for end in ('estimate', 'low', 'high')))}"
            for key in dict.fromkeys([findings.evidence.design.scoring.metric, "sensitivity", "specificity"])
        ]
        said.append(f"On {set_title(name)}, the folds of {model} with {named(strategy)} had {', '.join(scores)}.")
    return said


def external_sentences(study: Overview) -> list[str]:
    findings = study.main
    said = (
        external_scores_in_words(findings, findings.choice.strategy, findings.choice.model) if findings.choice else []
    )
    for row in study.external_comparisons.to_dict("records"):
        is_main = (row["strategy"], row["reference"]) == (TRAIN_ONLY.letter, UNAUGMENTED.letter)
        if is_main and row["augmentation"] == findings.evidence.augmentation:
            said.append(
                f"On {set_title(row['test_set'])}, augmenting the training images changed {SCORE_NAMES[row['metric']]} "
                f"by {difference_in_words(row)}. {sureness(row, None)}"
            )
    return said


def set_title(name: str) -> str:
    return "the external test set" if name == UNNAMED_SET else f'the external set "{name}"'
