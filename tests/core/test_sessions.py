from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb

LISTS = st.lists(st.lists(st.sampled_from("abcd"), min_size=1, max_size=6), min_size=2, max_size=30)


@given(LISTS)
def test_indexing_and_counts_match_python_lists(lists):
    sessions = wb.Sessions.from_lists(lists)
    assert sessions.to_lists() == lists
    assert sessions[1::2].to_lists() == lists[1::2]
    assert sessions[-1].to_lists() == lists[-1:]
    assert sessions.n_views == sum(map(len, lists))
    assert [Counter(row) for row in sessions.counts().to_dict("records")] == [Counter(s) for s in lists]


@given(LISTS, st.integers(0, 99))
def test_split_partitions_sessions(lists, seed):
    sessions = wb.Sessions.from_lists(lists)
    train, test = sessions.split(0.8, random_state=seed)
    assert sorted(train.to_lists() + test.to_lists()) == sorted(lists)
    assert train.categories == test.categories == sessions.categories


def test_sample_is_seeded_and_without_replacement():
    sessions = wb.Sessions.from_lists([["a"] * n for n in range(1, 101)])
    first, repeated, other = (sessions.sample(50, seed).lengths.tolist() for seed in (1, 1, 2))
    assert first == repeated != other
    assert len(set(first)) == 50
    assert [len(part) for part in sessions.split(0.8)] == [80, 20]


def test_counts_sum_sessions_by_visitor():
    sessions = wb.Sessions.from_lists([["a"], ["b"], ["a", "b"]])
    sessions = replace(sessions, details=pd.DataFrame({"visitor": ["007", "x", "007"]}))
    assert sessions.counts().to_dict("index") == {"007": {"a": 2, "b": 1}, "x": {"a": 0, "b": 1}}


def test_limited_to_maps_or_drops_new_categories():
    sessions = wb.Sessions.from_lists([["a", "new"], ["new"], ["b"]])
    assert sessions.limited_to(["b", "other", "a"]).to_lists() == [["a", "other"], ["other"], ["b"]]
    without = sessions.limited_to(["b", "a"])
    assert without.to_lists() == [["a"], ["b"]]
    assert without.details["visitor"].tolist() == [0, 2]


@pytest.mark.parametrize(
    ("lists", "categories", "message"),
    [
        ([], None, "no sessions"),
        ([["a"], []], None, "Session 2 has no page views"),
        (["news", "tech"], None, "must be a list"),
        ([["a", None]], None, "missing category"),
        ([["a", np.nan]], None, "missing category"),
        ([["a", "z"]], ["a"], "Unknown category 'z'"),
        ([["a"]], ["a", "a"], "listed twice"),
        ([[str(n) for n in range(1001)]], None, "limit is 1,000"),
    ],
)
def test_from_lists_rejects_invalid_input(lists, categories, message):
    with pytest.raises(ValueError, match=message):
        wb.Sessions.from_lists(lists, categories)


def test_subsets_keep_visitors():
    sessions = wb.Sessions.from_lists([["a"] * n for n in range(1, 21)])
    for part in sessions[5:], sessions.sample(7), sessions.split(0.5)[1][::2]:
        assert (part.counts()["a"] == part.counts().index + 1).all()


def test_with_goals_ignores_case_and_keeps_section_of_same_name():
    sessions = wb.Sessions.from_lists([["order", "thanks"]]).with_goals([("order", "Thanks")])
    assert sessions.to_lists() == [["order (section)", "order"]]
    assert sessions.goals == ["order"]
