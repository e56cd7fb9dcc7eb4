from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.trials.changes import simulate_shop


def build_shop(visitor_count=2_000, **options):
    return simulate_shop(np.random.default_rng(0), visitor_count, **options)


def build_sessions_with_pages():
    """Return twenty visitors: twelve enter at /a, five at an address, and three at /rare."""
    entries = ["/a"] * 12 + ["/u/jo@example.org"] * 5 + ["/rare"] * 3
    details = pd.DataFrame({"visitor": range(20), "entry": entries, "exit": "/z"})
    requests = [(visitor, "/gone", "/a") for visitor in (0, 0, 1, 2, 3)]
    requests += [(4, "/gone", None), (5, "/gone", "/rare"), *[(7, "/typo", "/a")] * 9]
    missing = pd.DataFrame(requests, columns=["visitor", "page", "came_from"])
    return replace(wb.Sessions.from_lists([["a"]] * 3 + [["a", "b"]] * 17), details=details, missing=missing)


def test_top_pages_names_only_pages_of_five_visitors():
    pages = wb.top_pages(build_sessions_with_pages())
    assert pages.entries.to_dict("index") == {
        "/a": {"sessions": 12, "visitors": 12, "share": 0.6, "left after one view": 0.25}
    }
    assert pages.exits["sessions"].to_dict() == {"/z": 20}
    assert pages.missing.to_dict("index") == {
        "/gone": {"requests": 7, "visitors": 6, "probe": False, "came from": "/a", "from there": 5}
    }
    assert pages.n_missing == 16


def test_missing_page_is_finding_with_its_link():
    (finding,) = wb.findings(build_sessions_with_pages()).table.itertuples()
    assert "/gone (6 visitors). Of 16 requests for missing pages, 7" in finding.finding
    assert "/a" in finding.where


@pytest.mark.parametrize(
    ("first_visitor", "came_from", "is_probe"),
    [(100, None, True), (100, "/a", True), (19, None, True), (100, "example.org", False), (0, None, False)],
)
def test_page_requested_by_clients_without_views_is_no_finding(first_visitor, came_from, is_probe):
    missing = pd.DataFrame({"visitor": first_visitor + np.arange(8), "page": "/gone", "came_from": came_from})
    sessions = replace(build_sessions_with_pages(), missing=missing.astype({"came_from": "str"}))
    assert wb.top_pages(sessions).missing["probe"].tolist() == [is_probe]
    assert wb.findings(sessions).table.empty == is_probe


def test_broken_checkout_is_one_finding_with_its_day():
    table = wb.findings(build_shop(checkout=0.45, broken="date")).table
    (row,) = table[table["finding"].str.contains("2024-03")].itertuples()
    assert "went from checkout to order" in row.finding and "around 2024-03-11" in row.where
    assert table["affected"].is_monotonic_decreasing


def test_requested_date_does_not_replace_search():
    sessions = build_shop(checkout=0.2, broken="outage")
    assert wb.findings(sessions, "2024-03-06").table["finding"].str.contains("03-12 to 2024-03-14").any()
    table = wb.findings(build_shop(checkout=0.45, broken="date"), "2024-03-11").table
    assert table["finding"].str.contains("2024-03").sum() == 1


def test_change_is_listed_despite_larger_attribute_differences():
    sessions = build_shop(6_000, checkout=0.6, broken="date")
    columns = {f"over {length} views": sessions.lengths > length for length in range(1, 7)}
    table = wb.findings(replace(sessions, details=sessions.details.assign(**columns))).table
    assert len(table) == 5 and table["finding"].str.contains("From around 2024-03-11").sum() == 1


def test_loss_between_two_goals_is_counted():
    sessions = replace(build_shop(), recipe={"goals": [["order", "/thanks"], ["cart", "/cart"]]})
    assert wb.usual_steps(sessions, "order") == ["product", "cart", "checkout", "order"]
    paths = [path for path in sessions.to_lists() if "cart" in path]
    lost_count = sum("order" not in path[path.index("cart") :] for path in paths)
    assert wb.findings(sessions).table.set_index("kind").loc["funnel", "affected"] == lost_count


@pytest.mark.parametrize("name", ["NA", "other", "null", "nan", None])
def test_group_named_like_placeholder_is_listed(name):
    sessions = build_shop(checkout=0.3, groups=(0.35, 0.35, 0.3))
    regions = sessions.details["group"].map({1: "EMEA", 2: "APAC", 3: name})
    table = wb.findings(replace(sessions, details=sessions.details.assign(group=regions))).table
    assert table["finding"].str.startswith(f"Group {name or '(none)'}:").any()


def test_survey_weight_is_compared_only_on_request():
    sessions = build_shop(300)
    sessions = replace(sessions, details=sessions.details.rename(columns={"group": "weight"}))
    assert "weight" not in wb.findings(sessions).comparisons
    assert "weight" in wb.findings(sessions, "weight").comparisons


def test_no_finding_states_detectable_difference():
    rng = np.random.default_rng(0)
    paths = [rng.choice(list("abcd"), length) for length in rng.geometric(0.3, 2_000)]
    sessions = wb.Sessions.from_lists(paths)
    result = wb.findings(sessions)
    assert result.table.empty and "Nothing stands out" in result._repr_html_()
    assert "would be detected" in result.verdict
    with pytest.raises(ValueError, match="cannot be grouped by 'device'"):
        wb.findings(sessions, compare="device")


@pytest.mark.parametrize("end", ["entry", "exit"])
def test_beginning_or_ending_at_goal_is_no_finding_about_it(end):
    paths = [["goal"]] * 300 + [["a", "goal", "a"], ["a", "a"], ["b", "goal", "b"], ["b", "b"]] * 100
    details = pd.DataFrame({"visitor": range(700), end: [f"/{path[0]}.html" for path in paths]})
    sessions = replace(wb.Sessions.from_lists(paths).with_goals([("sale", "goal")]), details=details)
    result = wb.compare(sessions, end)
    assert result.table.query("kind == 'goal'")[["rate", "against"]].to_numpy().tolist() == [[0.5, 0.5]] * 2
    assert result.goal_rates["sale"].to_dict() == {"/a.html": 0.5, "/b.html": 0.5, "/goal.html": 1}
    assert not wb.findings(sessions).table["finding"].str.contains("reached sale").any()


@pytest.mark.parametrize(("value", "placeholder"), [(True, False), ("card", "none"), (25.0, 0.0)])
def test_attribute_that_determines_goal_is_compared_only_on_request(value, placeholder):
    sessions = build_shop()
    outcomes = [value if "order" in path else placeholder for path in sessions.to_lists()]
    sessions = replace(sessions, details=sessions.details.assign(outcome=outcomes))
    assert "outcome" not in wb.findings(sessions).comparisons
    assert "outcome" in wb.findings(sessions, "outcome").comparisons
