"""The panels on goals and comparisons."""

import html
from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.trials.changes import simulate_shop
from workbench import panels


@pytest.fixture(scope="module")
def shop():
    return simulate_shop(np.random.default_rng(0), 1_200, checkout=0.4, broken="date")


def click_suggestion(control, text):
    next(button for button in control.button_row.children if button.description == text).click()


def test_funnel_defaults_to_usual_steps_and_accepts_clicked_steps(shop):
    panel = panels.Funnel(shop)
    assert panel.table.index.tolist() == ["product", "cart", "checkout", "order"]
    click_suggestion(panel.controls["steps"], "home")
    click_suggestion(panel.controls["steps"], "cart")
    click_suggestion(panel.controls["by"], "group")
    assert panel.set(unit="visitors").table.equals(wb.funnel(shop, ["home", "cart"], "group", "visitors"))
    assert "no category 'basket'" in str(panel.set(steps="home>basket").error)


def test_compare_draws_every_view(shop):
    panel = panels.Compare(shop)
    assert f"{panel.comparison.date:%F}" == "2024-03-11"
    for by in ("", "group", "segment", "2024-03-06"):
        for view in ("Differences", "Flow", "Map"):
            assert "simulated" in panel.set(by=by, view=view).figure.layout.title.text
    assert panel.table.columns.name == "segment" != panel.set(by="segment").table.columns.name
    assert "group 1 against 2" in panel.set(by="group", group="1", view="Flow").figure.layout.title.text


def test_flow_selects_one_group(shop):
    panel = panels.Flow(shop, by="group", group="2")
    assert panel.table.equals(wb.flow(shop[shop.details["group"] == 2]))
    assert "segment 1" in panel.set(by="segment").figure.layout.title.text


def test_chances_pages_and_findings(shop):
    chances = panels.GoalChances(shop, k=1, view="Cost of removal")
    assert chances.table.loc[1, "checkout"] > 0.99 and "no proof of cause" in chances.get_output().text
    assert panels.Pages(shop, n=3).table.index.tolist() == ["home", "product", "blog"]
    assert panels.Pages(shop, view="Missing").table.empty
    assert panels.Findings(shop).table["finding"].str.contains("checkout").any()


def test_missing_goal_and_missing_times_are_reported():
    sessions = wb.Sessions.from_lists([["a", "b"], ["b"]] * 10)
    assert "no goal" in str(panels.Funnel(sessions).error)
    panel = panels.Compare(sessions)
    assert panel.comparison.groups.index.name == "entry" and "no days to compare" in panel.get_output().text


def test_panels_follow_the_goal_that_is_typed_for_a_log(tmp_path):
    log_panel = panels.OwnLog(wb.example_log(tmp_path, 200), goals="paid: /thanks")
    panel = panels.Funnel(log_panel)
    assert panel.table.index[-1] == "paid"
    log_panel.set(goals="/cart")
    assert panel.table.index[-1] == "cart"


def test_all_panels_share_one_search_for_the_reports_segments(shop, monkeypatch, tmp_path):
    """With a category that the report may not name, and so counts as "other"."""
    sessions = replace(shop, categories=[name.replace("help", "ann@example.com") for name in shop.categories])
    searches, find = [], wb.find_segments
    monkeypatch.setattr(wb, "find_segments", lambda *call: searches.append(call) or find(*call))
    table, found = panels.Segments(sessions).table, panels.Findings(sessions).table
    groups = panels.Compare(sessions, by="segment").comparison.groups
    assert groups.to_dict() == dict(table[["name", "sessions"]].to_numpy()) and len(searches) == 1
    report = html.unescape(wb.report(sessions, tmp_path / "report.html").read_text("utf-8"))
    assert len(found) and all(text in report for text in [*found["finding"], *table["name"]])


def test_funnel_window_and_compared_pair_reach_the_library_calls(shop):
    timed = replace(shop, times=np.arange(shop.n_views) * 60_000_000)
    funnel = panels.Funnel(timed, steps="home > cart", window="2min")
    assert funnel.table.equals(wb.funnel(timed, ["home", "cart"], window="2min"))
    assert not funnel.table.equals(wb.funnel(timed, ["home", "cart"]))
    comparison = panels.Compare(shop, by="group", pair="2, 1").comparison
    assert comparison.groups.equals(wb.compare(shop, "group", groups=(2, 1)).groups)


def test_segment_panels_exclude_automated_visitors(shop):
    sessions = shop[:]
    sessions.details.loc[::8, "visitor"] = sessions.details["visitor"][0]
    segments = panels.Segments(sessions)
    assert "Excluded as automated" in segments.get_output().notices[0]
    groups = panels.Compare(sessions, by="segment").comparison.groups
    assert groups.to_dict() == dict(segments.table[["name", "sessions"]].to_numpy())
