"""Comparisons between groups."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest

import workbench as wb
from tests.trials.changes import NULL_SHOPS, simulate_shop
from tests.trials.comparisons import run_course, run_null_shop


def build_shop(visitor_count=1_200, **options):
    return simulate_shop(np.random.default_rng(0), visitor_count, **options)


def test_counts_equal_plain_loop():
    sessions = build_shop(150, groups=(0.5, 0.3, 0.2))
    segments = np.arange(len(sessions)) % 2
    result = wb.compare(sessions, "group", segments=segments)
    facts = [
        {f"entered at {path[0]}", f"left from {path[-1]}", f"were in segment {segment}", *path}
        | {f"went from {source} to {target}" for source, target in pairwise(path)}
        | {f"reached {name}" for name in path}
        | ({"left after one view"} if len(path) == 1 else set())
        for path, segment in zip(sessions.to_lists(), segments, strict=True)
    ]
    assert set(result.table["kind"]) == {"goal", "entry", "step", "exit", "segment"}
    assert result.table["affected"].is_monotonic_decreasing
    groups = sessions.details["group"].to_numpy()
    for row in result.table.to_dict("records"):
        at_risk = np.array([pd.isna(row["from"]) or row["from"] in fact for fact in facts])
        successes = np.array([row["what"] in fact for fact in facts])
        is_inside = groups == row["group"]
        assert (row["sessions"], row["of"]) == (successes[is_inside].sum(), at_risk[is_inside].sum())
        assert row["against"] == pytest.approx(successes[~is_inside].sum() / at_risk[~is_inside].sum())
    assert result.contingency.to_numpy().tolist() == pd.crosstab(groups, segments).to_numpy().tolist()


def test_false_positive_rate_is_at_most_alpha():
    assert np.mean([list(run_null_shop(name, 0).values()) for name in NULL_SHOPS]) <= 0.05


def test_difference_between_few_regular_visitors_is_found():
    assert all(run_course(0.12, seed)["any finding"] for seed in range(2))


def test_one_broken_group_makes_no_findings_of_others():
    result = wb.compare(build_shop(12_000, checkout=0.4, groups=(0.4, 0.3, 0.3)), "group")
    assert set(result.findings["group"]) == {3}


def test_two_named_groups_equal_comparison_of_their_sessions():
    sessions = build_shop(checkout=0.3, groups=(0.4, 0.4, 0.2))
    result = wb.compare(sessions, "group", groups=(3, 1))
    expected = wb.compare(sessions[sessions.details["group"] != 2], "group")
    assert len(result.findings)
    pd.testing.assert_frame_equal(result.findings, expected.findings)
    assert set(wb.compare(sessions, "group", groups=[1, 3]).findings["group"]) == {1}
    for groups in [(1, 4), (1, 1), "1", (1, 2, 3)]:
        with pytest.raises(ValueError, match="groups must be two of 1, 2, 3"):
            wb.compare(sessions, "group", groups=groups)


def test_monitor_is_excluded_and_stated():
    sessions = build_shop(has_monitor=True)
    result = wb.compare(sessions, "group")
    assert "224 sessions of 1 visitor" in result.verdict
    assert result.labels.isna().equals(sessions.details["visitor"] == -1)
    assert wb.compare(sessions, "group", keep_automated=True).groups.sum() == len(sessions)


@pytest.mark.parametrize("values", [["card", "invoice"], ["coupon", None]])
@pytest.mark.parametrize("scope", ["session", "visitor"])
def test_attribute_set_by_outcome_is_no_finding(values, scope):
    sessions = build_shop()
    visitors = sessions.details["visitor"]
    has_order = pd.Series(["order" in path for path in sessions.to_lists()])
    if scope == "visitor":
        has_order = has_order.groupby(visitors).transform("any")
    payments = (visitors % 2).map(dict(enumerate(values))).where(has_order)
    result = wb.compare(replace(sessions, details=sessions.details.assign(payment=payments)), "payment")
    assert result.findings.empty and "have a payment" in result.verdict


def test_missing_value_unrelated_to_steps_is_compared():
    sessions = build_shop(checkout=0.4)
    members = sessions.details["group"].map({1: "yes"})
    result = wb.compare(replace(sessions, details=sessions.details.assign(member=members)), "member")
    assert set(result.findings["group"]) == {"yes"}


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda labels: pl.from_pandas(labels.to_frame()),
        lambda labels: pl.from_pandas(labels).cast(pl.Enum(["a", "b", "unused"])),
        lambda labels: labels.astype(pd.CategoricalDtype(["a", "b", "unused"])),
        pd.Series.to_frame,
    ],
)
def test_label_containers_give_same_result(convert):
    sessions = build_shop(300, checkout=0.2)
    labels = sessions.details["group"].map({1: "a", 2: "b"}).rename("plan")
    assert wb.compare(sessions, convert(labels)).table.equals(wb.compare(sessions, labels).table)
    assert wb.funnel(sessions, ["cart"], convert(labels)).equals(wb.funnel(sessions, ["cart"], labels))
    assert wb.flow(sessions, convert(labels), "b").equals(wb.flow(sessions, labels, "b"))


@pytest.mark.parametrize("by", ["group", "entry", None])
def test_unused_categories_change_no_result(by):
    sessions = build_shop(checkout=0.4, broken="date")
    expected = wb.compare(sessions, by)
    result = wb.compare(sessions.recode(["first", *sessions.categories, "last"]), by)
    assert result.verdict == expected.verdict
    pd.testing.assert_frame_equal(result.table, expected.table)
    pd.testing.assert_frame_equal(result.contingency, expected.contingency)


def test_rates_that_define_groups_are_not_compared():
    sessions = build_shop()
    model = wb.MarkovMixture(2, content_weight=3, n_init=1).fit(sessions)
    for labels in (model, model.predict(sessions), model.predict(sessions).to_numpy()):
        assert "no discovery" in wb.compare(sessions, labels).verdict
    result = wb.compare(sessions, "entry", segments=model)
    assert not result.table["kind"].isin(["entry", "segment"]).any()
    assert "Entry and segment shares are not compared" in result.verdict


def test_too_few_visitors_are_stated():
    result = wb.compare(wb.Sessions.from_lists([["a"], ["b"], ["a", "b"]]), ["x", "y", "x"])
    assert result.findings.empty and "too few" in result.verdict


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("03/11/2024", "year-month-day"),
        ("2025-01-01", "begin from 2024-03-04"),
        ("color", "only by 'group'"),
        (3, "got int"),
    ],
)
def test_invalid_by_raises(by, message):
    with pytest.raises(ValueError, match=message):
        wb.compare(build_shop(50), by)


def test_single_group_or_missing_times_raise():
    with pytest.raises(ValueError, match="in one group"):
        wb.compare(build_shop(50, groups=(1,)), "group")
    with pytest.raises(ValueError, match="no times"):
        wb.compare(replace(build_shop(50), details=None))


def test_attribute_set_by_either_goal_is_no_finding():
    sessions = wb.Sessions.from_lists([["plans", "order"], ["plans", "subscribe"], ["plans"]] * 200)
    goals = [("order", "order"), ("subscribe", "subscribe")]
    details = pd.DataFrame({"visitor": range(600), "payment": ["card", "card", None] * 200})
    result = wb.compare(replace(sessions.with_goals(goals), details=details), "payment")
    assert result.findings.empty and "reach a goal have a payment" in result.verdict
