"""The report's sections on augmentation sets and on controls."""

from collections.abc import Mapping

import pandas as pd

from ...data.augmentations import in_words
from ...data.controls import CONTROLS
from ...data.renewal import FROZEN_DRAWS
from ...data.strategies import furthest_leak
from ..stats.findings import Findings
from ..stats.overview import Overview
from ..stats.sets import strategy_for_sets
from ..stats.verdicts import FORESIGHT
from ..text.wording import MINUS, SCORE_NAMES, listed, marked
from .columns import score_column
from .differences import difference_columns, differences
from .document import Parts
from .figures import leak_by_strategy, pair_name
from .tables import Table


def sets(study: Overview) -> Parts:
    if len(by_set := study.by_set) < 2:
        return
    written = study.main.evidence.design.sets
    yield " ".join(f"In {name}, an image is joined by {in_words(written.get(name))}." for name in by_set)
    yield (
        "Strategies A to E are tested on the same images whatever the set. F is tested on its own set's copies, so its "
        f"scores don't compare across sets. The other sections are about {study.main.evidence.augmentation}."
    )
    if len(rows := study.sets):
        pairs = [f"{row['strategy']} {MINUS} {row['reference']}" for row in rows.to_dict("records")]
        yield from differences(
            "sets",
            rows,
            pairs,
            f"The sets, compared under strategy {strategy_for_sets(by_set)}.",
            study.main.evidence.design.dataset,
        )
    yield _scores("set_scores", by_set)
    within = {name: found for name, found in by_set.items() if len(found.comparisons)}
    if within:
        rows = pd.concat(found.comparisons.assign(augmentation=name) for name, found in within.items())
        pairs = [pair_name(row, leak_by_strategy(within[row["augmentation"]])) for row in rows.to_dict("records")]
        shown = {"Set": list(rows["augmentation"]), "Comparison": pairs, "Test set": list(rows["test_set"])}
        caption = "The strategies' paired differences within each set, adjusted set by set."
        yield Table(
            "set_strategies",
            caption,
            pd.DataFrame(shown | difference_columns(rows)),
            rows.drop(columns=FORESIGHT),
            3,
            folded=True,
        )


def controls(study: Overview) -> Parts:
    if not study.controls:
        return
    evidence, names = study.main.evidence, list(study.controls)
    runs = (evidence.whole or evidence).runs
    leaks = {str(letter): furthest_leak(each) for letter, each in runs.groupby("strategy")["leak"]}
    finished = [control for letter, control in CONTROLS.items() if letter in leaks]
    of_sets = f"The set is {names[0]}." if len(names) == 1 else f"The sets are {listed(names)}."
    yield " ".join([*(f"{control.letter} {control.method}." for control in finished), of_sets])
    yield from (control.caveat for control in finished if control.caveat)
    if evidence.design.recipe.is_frozen and any(control.renews_views for control in finished):
        yield f"With a frozen encoder, a set's new copies come round again after {FROZEN_DRAWS} epochs."
    if len(rows := study.control_comparisons):
        records = rows.to_dict("records")
        pairs = [pair_name(row, leaks) + (f" ({row['augmentation']})" if len(names) > 1 else "") for row in records]
        yield from differences("controls", rows, pairs, "What the controls show, adjusted among themselves.")
    yield _scores("control_scores", study.controls)


def _scores(name: str, by_set: Mapping[str, Findings]) -> Table:
    rows = pd.concat((found.judged.assign(augmentation=key) for key, found in by_set.items()), ignore_index=True)
    rows["shown"] = score_column(rows)
    rows["heading"] = list(map(marked, rows["strategy"], rows.groupby("strategy")["leak"].transform(furthest_leak)))
    wide = rows.pivot_table("shown", ["model", "augmentation"], "heading", aggfunc="first", sort=False)
    shown = wide.fillna("").rename_axis(["Model", "Set"]).reset_index()
    caption = (
        f"The {SCORE_NAMES[rows['metric'].iloc[0]]} in % (95 % interval), on the original test set "
        "or else the augmented one."
    )
    return Table(name, caption, shown, rows.drop(columns=["shown", "heading"]), text_columns=2)
