"""The report's content."""

import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.analytics.reporting.pages import read_body, read_text_and_findings
from tests.trials.changes import simulate_shop
from workbench._utils.formatting import format_percent
from workbench.cli import main


def test_example_lists_planted_change_and_no_other(tmp_path):
    log, output = wb.example_log(tmp_path, 1_200), tmp_path / "r.html"
    assert (
        main(["report", str(log), "-o", str(output), "--goal", "order=/thanks", "--compare", "device"]) == 0
    )
    page, findings = read_text_and_findings(output)
    assert len(findings) <= 5
    assert sum("From around 2024-03-08 on" in text and "checkout to order" in text for text in findings) == 1
    assert "No significant difference by device" in page and "No significant difference by source" in page


def test_real_shop_lists_funnel_and_brand_findings(tmp_path, shared):
    log = shared("log-samples/rees46-shop-events.csv.gz")
    page, findings = read_text_and_findings(
        wb.report(log, tmp_path / "r.html", goals={"purchase": "purchase"}, compare="brand")
    )
    for words in ["53 of the 118 sessions that reached cart", "skipped cart", "Brand "]:
        assert any(words in text for text in findings)
    assert "By brand" in page


def test_real_shop_funnels_equal_reference(shared):
    sessions = wb.read_sessions(shared("log-samples/rees46-shop-events.csv.gz"))
    view = [name for name in sessions.categories if name not in sessions.goals]
    assert wb.funnel(sessions, [view, "cart", "purchase"])["sessions"].tolist() == [5_067, 118, 65]
    assert wb.funnel(sessions, [view, "purchase"])["sessions"].tolist() == [5_067, 199]


def test_nasa_lists_missing_pages_and_their_link(tmp_path, shared):
    _, findings = read_text_and_findings(
        wb.report(shared("log-samples/nasa-1995-08-01.log.gz"), tmp_path / "r.html")
    )
    assert len(findings) >= 3
    assert any(
        "Of 187 requests" in text and "links on /software/winvn/winvn.html" in text for text in findings
    )


def test_rare_and_personal_groups_are_hidden_and_difference_has_flow(tmp_path):
    sessions = simulate_shop(np.random.default_rng(0), 600, checkout=0.2, groups=(0.45, 0.1, 0.45))
    plan = sessions.details["group"].map({1: "<b>free", 2: "jo@example.org", 3: "paid"})
    details = sessions.details.assign(plan=plan.where(sessions.details["visitor"] > 2, "secret"))
    sessions = replace(sessions, details=details.drop(columns="group"), recipe=None)
    page, findings = read_text_and_findings(
        wb.report(sessions, tmp_path / "r.html", goals={"sale": "order"}, compare="plan")
    )
    assert any("Plan paid" in text and "checkout to sale" in text for text in findings)
    assert "<b>free" in page and "against the rest" in page and not re.search("jo@|secret", page)


def test_no_findings_are_stated(tmp_path):
    sessions = wb.Sessions.from_lists([["a", "b"], ["b", "a"]] * 8)
    page, findings = read_text_and_findings(wb.report(sessions, tmp_path / "r.html"))
    assert not findings and "Nothing stands out" in page
    with pytest.raises(ValueError, match="cannot be grouped by 'device'"):
        wb.report(sessions, tmp_path / "other.html", compare="device")
    assert not (tmp_path / "other.html").exists()


def test_one_visitor_is_singular_and_missing_pages_count_visitors(tmp_path):
    sessions = wb.Sessions.from_lists([["a"]] * 29 + [["a", "b"]])
    missing = pd.DataFrame({"visitor": [*range(6)] * 3, "page": "/gone", "came_from": ""})
    sessions = replace(sessions, details=pd.DataFrame({"visitor": range(30)}), missing=missing)
    page, (finding,) = read_text_and_findings(wb.report(sessions, tmp_path / "r.html", goals={"sale": "b"}))
    assert "1, by 1 visitor (" in page and "This affects 6 visitors." in finding


def test_format_percent_rounds_to_zero_or_hundred_only_if_exact():
    shares = [0, 1e-17, 2e-7, 0.0031, 0.042, 0.0999, 0.85, 0.996, 0.999, 0.9996, 1 - 1e-16, 1]
    words = "0% 0% 0.00002% 0.31% 4.2% 10% 85% 99.6% 99.9% 99.96% 100% 100%"
    assert list(map(format_percent, shares)) == words.split()


def test_entry_page_that_is_goal_keeps_bounce_finding(shared):
    sessions = wb.read_sessions(shared("log-samples/nasa-1995-08-01.log.gz"), goals={"ksc": "/ksc.html"})
    (finding,) = [text for text in wb.findings(sessions).table["finding"] if "Entering at /ksc.html" in text]
    assert "left after one view" in finding


def test_monitor_is_excluded_from_every_number(tmp_path):
    sessions = simulate_shop(np.random.default_rng(0), 300, has_monitor=True)
    pages = [
        read_body(wb.report(source, tmp_path / "r.html")).partition('id="method"')[0]
        for source in (sessions, sessions[sessions.details["visitor"] >= 0])
    ]
    note = "Excluded as automated: 224 sessions of 1 visitor."
    assert note in pages[0] and pages[0].replace(note, "") == pages[1]


def test_real_shop_has_revenue_timeline_map_and_appendix(tmp_path, shared):
    log = shared("log-samples/rees46-shop-events.csv.gz")
    revenue = pd.read_csv(log).query("event_type == 'purchase'")["price"].sum()
    body, _, appendix = read_body(wb.report(log, tmp_path / "r.html", value="price")).partition('id="method"')
    assert f"total value of <b>{revenue:,.2f}" in body and "By price" not in body
    assert "Sessions per 10 minutes" in body and "Correspondence map" in body
    assert "single chain" in appendix and not re.search("single chain|p [=≤]", body)


def test_rejected_lines_are_stated_before_findings(tmp_path):
    lines = wb.example_log(tmp_path, 20).read_text().splitlines()
    (tmp_path / "damaged.log").write_text("\n".join(lines + [line[:40] for line in lines[:100]]))
    with warnings.catch_warnings(action="ignore"):
        page = read_body(wb.report(tmp_path / "damaged.log", tmp_path / "r.html"))
    assert re.search("Warning.*rejected", page.partition('id="findings"')[0])


def test_foreign_file_is_replaced_only_with_overwrite(tmp_path):
    sessions = wb.Sessions.from_lists([["a", "b"]] * 3)
    output = tmp_path / "r.html"
    output.write_text("notes")
    with pytest.raises(ValueError, match="overwrite=True"):
        wb.report(sessions, output)
    assert output.read_text() == "notes"
    assert "3 visits" in read_body(wb.report(sessions, output, overwrite=True))


def test_segment_rates_exclude_goal_only_sessions(tmp_path):
    paths = [["news", "news", "sport"], ["news", "order"], ["shop", "sale", "shop"], ["sale"], ["order"]]
    sessions = wb.Sessions.from_lists(paths * 40).with_goals([("order", "order")])
    segments = wb.find_segments(sessions)
    labels = segments.labels.to_numpy()
    expected = (labels[1] == labels[4]) / np.sum(labels[:4] == labels[4])
    page, _ = read_text_and_findings(wb.report(sessions, tmp_path / "r.html"))
    assert "leave out 40 visits with only goal pages" in page
    assert segments.table.loc[labels[4], "reach order"] == pytest.approx(expected)
    comparison = wb.compare(sessions, segments)
    assert comparison.goal_rates["order"].tolist() == pytest.approx(segments.table["reach order"].tolist())
    for row in comparison.table.query("kind == 'goal'").itertuples():
        assert row.rate == pytest.approx(comparison.goal_rates.at[row.group, "order"])
