"""The report's sections on sites, shortcuts and external test sets."""

from functools import partial

import pandas as pd

from ...data.controls import CONTROLS
from ...data.errors import counted
from ...data.strategies import PAPER_AUGMENTATION, variant_name
from ..evidence import Evidence
from ..stats.findings import CELL, Findings
from ..stats.overview import Overview
from ..stats.review import MOST_VALUES, Review, broken_down
from ..text.elsewhere import set_title
from ..text.wording import LEAK_KEY, MINUS, MISSING, SCORE_NAMES, named, points, with_interval
from . import figures
from .columns import metric_columns, one_row_each, score_column, strategy_columns
from .differences import differences
from .document import Parts, paged
from .figures import models_of
from .tables import Table


def sites(study: Overview, reviewed: Review | None) -> Parts:
    evidence, design = study.main.evidence, study.main.evidence.design
    if found := design.dataset.shortcuts:
        shown = {
            "Told from": [f"the {each.cue}" for each in found],
            "AUC": [f"{each.auc:.2f}" for each in found],
            "95 % interval": [MISSING if each.low is None else f"{each.low:.2f} to {each.high:.2f}" for each in found],
            "A clear shortcut": ["yes" if each.is_strong else "no" for each in found],
        }
        caption = (
            f"How well the label can be told without looking at the tissue's structure, on {design.dataset.nouns} that "
            "were held out. Chance is 0.50. A high value shows that a shortcut exists, not that a model takes it."
        )
        yield Table("shortcuts", caption, pd.DataFrame(shown), pd.DataFrame(found))
    if len(rows := study.sets_on_unseen_sites):
        pairs = [f"{row['strategy']} {MINUS} {row['reference']}" for row in rows.to_dict("records")]
        caption = "The augmentation sets on unseen sites. Each site counts as one piece of evidence."
        yield from differences("sets_by_site", rows, pairs, caption)
    columns = [*(["site"] if design.dataset.sites else []), *design.breakdowns]
    for number, column in enumerate(dict.fromkeys(columns) if reviewed else [], 1):
        assert reviewed
        yield from _breakdown(
            study, evidence, reviewed, column, "by_site" if column == "site" else f"by_column_{number}"
        )


def _breakdown(study: Overview, evidence: Evidence, reviewed: Review, column: str, name: str) -> Parts:
    arm, tables = reviewed.arm, [broken_down(evidence, reviewed.arm, column)]
    if tables[0].empty:
        yield f"The scores can't be broken down by {column!r}, since the images have no such column. Check report.by."
        return
    caption = (
        f"The scores of {arm.model} with {named(arm.strategy)} by {column}, on the original test images, in "
        "% (95 % interval)."
    )
    if column == "site" and (controls := study.controls.get(evidence.augmentation)):
        for letter in (
            letter for letter, model in controls.marks if model == arm.model and CONTROLS[letter].splits_by_site
        ):
            tables.append(broken_down(controls.evidence, controls.evidence.arm(letter, arm.model), column))
            caption += f" Under {letter}, the model had not seen that site."
    rows = pd.concat(tables).sort_values("value", kind="stable")
    if (each := one_row_each(rows))["value"].nunique() == MOST_VALUES:
        caption += f" Only the {MOST_VALUES} largest are shown."
    shown = {
        column.capitalize(): list(each["value"]),
        "Strategy": list(each["strategy"]),
        "Images": list(each["images"]),
    }
    yield Table(name, caption, pd.DataFrame(shown | metric_columns(rows, evidence.design.headline_metrics)), rows, 2)


def external(study: Overview) -> Parts:
    findings, evidence = study.main, study.main.evidence
    if not (sets := evidence.external_sets):
        return
    if not len(findings.external):
        yield "The external images have not been scored yet. `augsweep run` does that, with no retraining."
        return
    metric, claims = SCORE_NAMES[evidence.design.scoring.metric], _beside_claims(findings)
    sizes = "; ".join(f"{set_title(name)} has {counted(len(images), 'image')}" for name, images in sets.items())
    yield (
        f"Each fold's model was tested on external images, unaugmented: {sizes}. A drop "
        "that all strategies share comes "
        "from the change of data; a larger drop for a leaky one is its optimism."
    )
    for number, (name, rows) in enumerate(claims.groupby("external_set", sort=False), 1):
        caption = (
            f"The {metric} that cross-validation claimed, above that on {set_title(str(name))}, with 95 % "
            f"intervals. {LEAK_KEY}"
        )
        draw = partial(figures.external, rows, evidence.design)
        yield from paged("external" if number == 1 else f"external_{number}", caption, draw, models_of(rows))

    every = study.external.sort_values("model", key=lambda names: pd.factorize(names)[0], kind="stable")
    each = one_row_each(every)
    shown = strategy_columns(each, with_test_set=False)
    if (variants := list(map(variant_name, each["augmentation"], each["budget"]))) and any(variants):
        shown["With"] = [variant or PAPER_AUGMENTATION for variant in variants]
    if len(sets) > 1:
        shown["External set"] = list(each["test_set"])
    names = len(shown)
    shown |= metric_columns(every, evidence.design.headline_metrics)
    caption = "External scores in % (95 % interval). The CSV has every metric, and each class."
    yield Table("external_scores", caption, pd.DataFrame(shown), every, text_columns=names)

    shown = strategy_columns(claims) | ({"External set": list(claims["external_set"])} if len(sets) > 1 else {})
    names, scores = len(shown), (claims[f"external_score{end}"] for end in ("", "_low", "_high"))
    shown |= {"Claimed": score_column(claims), "External": list(map(with_interval, *scores))}
    shown["Claimed minus external"] = list(map(points, claims["score"] - claims["external_score"]))
    if (claims["external_trials"] < claims["trials"]).any():
        shown["Trials scored"] = [f"{a}/{b}" for a, b in zip(claims["external_trials"], claims["trials"], strict=True)]
    caption = f"The {metric} that cross-validation claimed, and that on external images, in % (95 % interval)."
    yield Table("external", caption, pd.DataFrame(shown), claims, text_columns=names, folded=True)

    if len(rows := study.external_comparisons):
        pairs = [_pair_name(row, has_sets=len(study.by_set) > 1) for row in rows.to_dict("records")]
        caption = f"Differences in {metric} on external images, adjusted within each external set and augmentation set."
        yield from differences("external_comparisons", rows, pairs, caption, with_figure=False)


def _pair_name(row: dict, *, has_sets: bool) -> str:
    pair = f"{row['strategy']} {MINUS} {row['reference']}"
    return f"{pair} ({row['augmentation']})" if has_sets and row["augmentation"] else pair


def _beside_claims(findings: Findings) -> pd.DataFrame:
    """Return each cross-validated score beside each external set's."""

    def of(metric: str, column: str) -> pd.DataFrame:
        rows = findings.external[findings.external["metric"] == metric]
        names = {"test_set": "external_set", "trials": "external_trials", "estimate": column}
        names |= {"low": f"{column}_low", "high": f"{column}_high"}
        return rows[["strategy", "model", *names]].rename(columns=names)

    claimed = findings.cells[
        [*CELL, "leak", "accuracy", "low", "high", "metric", "score", "score_low", "score_high", "trials"]
    ]
    return claimed.merge(of("accuracy", "external")).merge(
        of(findings.evidence.design.scoring.metric, "external_score")
    )
