from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from augsweep.data.audit.lineage import lineage_units, windows
from augsweep.data.audit.repair import DROPPED, repaired_split
from augsweep.data.audit.splitter import LineageKFold
from augsweep.data.errors import InputError

spans = st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 60), st.integers(1, 9)), min_size=1, max_size=30)


def window_table(rows):
    return pd.DataFrame(
        [(series, start, start + length) for series, start, length in rows], columns=["series", "start", "end"]
    )


def overlap(one, other):
    return one.series == other.series and one.start < other.end and other.start < one.end


@given(spans)
def test_windows_share_a_unit_exactly_when_a_chain_of_overlaps_joins_them(rows):
    table = window_table(rows)
    touching = np.array([[overlap(one, other) for other in table.itertuples()] for one in table.itertuples()])
    assert lineage_units(table).tolist() == connected_components(touching)[1].tolist()


def test_parents_join_their_children_and_blanks_join_nothing():
    table = pd.DataFrame(
        {"ID": [1, 2, 3, 4, 5, 6, 7], "Parent": [None, 1, 2, None, None, 99, 99]}, index=list("gfedcba")
    )
    assert lineage_units(table).tolist() == [0, 0, 0, 1, 2, 3, 3]


def test_times_may_be_dates_or_have_decimal_commas():
    dates = {
        "start": ["2026-01-01 10:00", "2026-01-01 10:30", "2026-01-02"],
        "end": ["2026-01-01 11:00", "2026-01-01 12:00", "2026-01-03"],
    }
    commas = {"start": ["0", "9,5", "10,5"], "end": ["9,75", "10,5", "12"]}
    for times in (dates, commas):
        assert lineage_units(pd.DataFrame(times | {"series": "a"})).tolist() == [0, 0, 1]
    for start, message in (("1,000", "ambiguous"), ("soon", "neither a number"), ("5000", "not after start")):
        with pytest.raises(InputError, match=message):
            lineage_units(pd.DataFrame({"series": ["a"], "start": [start], "end": ["2000"]}))


@given(st.integers(0, 2**32))
def test_a_repair_keeps_units_whole_and_moves_nothing_else(seed):
    rng = np.random.default_rng(seed)
    units, split = rng.integers(200, size=400), pd.Series(rng.choice(["train", "test"], 400, p=[0.8, 0.2]))
    repaired = pd.Series(repaired_split(split, units, pd.Series(units % 2)))
    assert (repaired.groupby(units).nunique() == 1).all()
    was_whole = split.groupby(units).transform("nunique") == 1
    assert (repaired == split)[was_whole].all()
    assert abs((repaired == "test").sum() - (split == "test").sum()) <= 10


def test_one_long_series_is_cut_into_blocks_that_do_not_overlap():
    table = window_table([("a", start, 4) for start in range(100)]).sample(frac=1, random_state=0, ignore_index=True)
    split = pd.Series(["train"] * 70 + ["valid"] * 15 + ["test"] * 15)
    table["part"] = repaired_split(split, lineage_units(table), pd.Series([""] * 100), windows(table))
    assert table["part"].value_counts().to_dict() == {"train": 70, "valid": 12, "test": 12, DROPPED: 6}
    kept = table[table["part"] != DROPPED].itertuples()
    assert not any(overlap(one, other) and one.part != other.part for one, other in combinations(kept, 2))


def test_the_splitter_removes_the_optimism_of_paraphrases():
    rng = np.random.default_rng(0)
    parent = np.repeat(np.arange(100), 4)
    features, labels = rng.normal(size=(100, 5))[parent] + rng.normal(0, 0.01, (400, 5)), parent % 2
    splitter, model = LineageKFold(pd.DataFrame({"parent": parent})), KNeighborsClassifier(1)
    assert cross_val_score(model, features, labels, cv=KFold(5, shuffle=True, random_state=0)).mean() > 0.95
    assert cross_val_score(model, features, labels, cv=splitter).mean() < 0.65
    tested = [test for _, test in splitter.split(features, labels)]
    assert sorted(np.concatenate(tested)) == list(range(400))
    assert [np.bincount(labels[test]).tolist() for test in tested] == [[40, 40]] * 5
    with pytest.raises(ValueError, match="number of units, 2"):
        list(LineageKFold(pd.DataFrame({"parent": parent % 2})).split(features))


@pytest.mark.parametrize("given", ["column", "groups"])
def test_the_splitter_keeps_patients_whole_as_well_as_parents(given):
    patients, table = np.arange(60) // 6, pd.DataFrame({"parent": np.arange(60) // 2, "group": np.arange(60) % 2})
    table = table.assign(**{"Donor No": patients}) if given == "column" else table.drop(columns="group")
    for train, test in LineageKFold(table).split(patients, groups=patients if given == "groups" else None):
        assert len(test) == 12 and not set(patients[train]) & set(patients[test])
