"""Groups from a user's own columns, in a comparison and in the report."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.analytics.reporting.pages import read_text_and_findings
from tests.trials.changes import simulate_shop
from workbench.analytics.grouping import prepare_for_sharing
from workbench.cli import main

VISITOR_COUNT = 400
SPEND = np.random.default_rng(0).lognormal(6, 1, VISITOR_COUNT).round(2)


def build_events(**columns):
    """One session for each visitor, in ten days. Those with an odd number go on to /cart."""
    start = pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(VISITOR_COUNT) * 36, "min")
    first = pd.DataFrame(
        {"user": [f"v{index}" for index in range(VISITOR_COUNT)], "time": start, "page": "/home"} | columns
    )
    return pd.concat([first, first[1::2].assign(page="/cart", time=start[1::2] + pd.Timedelta("9s"))])


def count_groups(values, shared=False):
    sessions = wb.read_sessions(build_events(own=values), keep="own")
    return wb.compare(prepare_for_sharing(sessions) if shared else sessions, "own").groups.to_dict()


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("convert", [float, str])
def test_numbers_are_cut_at_quartiles(convert, shared):
    low, median, high = np.quantile(SPEND, [0.25, 0.5, 0.75], method="lower").round().astype(int)
    names = [f"up to {low}", f"over {low}, up to {median}", f"over {median}, up to {high}", f"over {high}"]
    sizes = pd.cut(SPEND, [0, low, median, high, np.inf], labels=names).value_counts()
    assert list(count_groups(list(map(convert, SPEND)), shared).items()) == list(sizes.items())


@pytest.mark.parametrize(
    ("others", "expected"),
    [(SPEND, [320, 80]), (-SPEND, [80, 320])],
)
def test_dominant_extreme_value_leaves_two_groups(others, expected):
    assert (
        list(count_groups(np.where(np.arange(VISITOR_COUNT) < 320, 0, others), shared=True).values())
        == expected
    )


def test_missing_values_and_text_among_numbers_keep_their_groups():
    result = count_groups(
        [None] * 20 + ["on request"] * 10 + [str(item / 1e7) for item in SPEND[30:]], shared=True
    )
    assert (result["(none)"], result["on request"], len(result)) == (20, 10, 6)


def test_report_compares_numeric_column(tmp_path):
    build_events(spend=SPEND + 9_000 * (np.arange(VISITOR_COUNT) % 2)).to_csv(tmp_path / "t.csv", index=False)
    page, findings = read_text_and_findings(
        wb.report(tmp_path / "t.csv", tmp_path / "r.html", compare="spend")
    )
    assert any(item.startswith(("Spend over", "Spend up to")) for item in findings)
    assert re.search(r"Spend\s+Sessions\s+up to", page)


@pytest.mark.parametrize(
    "names", [["exp_20240301_a", "exp_20240301_b"], ["1.2.10.1", "1.2.10.2"], [10115, 80331]]
)
def test_names_like_ids_are_compared_and_get_aliases_in_report(tmp_path, names):
    assert count_groups(names * (VISITOR_COUNT // 2)) == dict.fromkeys(names, VISITOR_COUNT // 2)
    page, findings = read_text_and_findings(
        wb.report(build_events(arm=names * (VISITOR_COUNT // 2)), tmp_path / "r.html", compare="arm")
    )
    assert "Arm group B" in findings[0] and "for group A" in findings[0]
    assert not any(str(name) in page for name in names)


def test_categorical_numbers_are_not_cut():
    codes = [str(10115 + 997 * index) for index in range(40)]
    sessions = wb.read_sessions(build_events(own=codes * 10), keep="own")
    sessions = replace(sessions, details=sessions.details.astype({"own": "category"}))
    assert wb.compare(sessions, "own").groups.to_dict() == dict.fromkeys(codes, 10)


@pytest.mark.parametrize("name", ["segment", "cluster", "period", "step", "30d_plan"])
def test_user_column_is_compared_whatever_its_name(tmp_path, name):
    build_events(**{name: ["free", "gold"] * (VISITOR_COUNT // 2)}).to_csv(
        log := tmp_path / "t.csv", index=False
    )
    assert main(["report", str(log), "-o", str(tmp_path / "r.html"), "--compare", name]) == 0
    page, findings = read_text_and_findings(tmp_path / "r.html")
    assert f"{name.capitalize()} gold" in findings[0]
    assert "Over time" in page and "own paths" not in page


def test_column_named_period_keeps_change_search():
    sessions = simulate_shop(np.random.default_rng(0), checkout=0.4, broken="date")
    result = wb.findings(replace(sessions, details=sessions.details.rename(columns={"group": "period"})))
    assert result.table["finding"].str.contains("2024-03-11").any()
    assert [item.kind for item in result.comparisons.values()] == ["date", "attribute", "entry"]


def test_segments_that_cannot_be_compared_are_mentioned(tmp_path):
    page, _ = read_text_and_findings(wb.report(build_events()[:30], tmp_path / "r.html", compare="segment"))
    assert "Segments could not be compared." in page and "40 visitors" in page
    with pytest.raises(ValueError, match="keep="):
        wb.report(wb.read_log(build_events(segment="a")), tmp_path / "r.html", compare="segment")


def test_compared_column_is_kept_beside_others(tmp_path):
    table = build_events(
        plan=["a", "b"] * (VISITOR_COUNT // 2), team=["x", "x", "y", "y"] * (VISITOR_COUNT // 4)
    )
    page, _ = read_text_and_findings(wb.report(table, tmp_path / "r.html", compare="plan", keep="team"))
    assert "By plan" in page and "By team" in page
