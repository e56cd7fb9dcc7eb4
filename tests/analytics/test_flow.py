from collections import defaultdict
from dataclasses import replace
from itertools import combinations, pairwise
from xml.etree import ElementTree

import numpy as np
import plotly.graph_objects as go
import pytest

import workbench as wb
from tests import browser
from tests.trials.changes import simulate_shop
from workbench import plots


def build_shop(visitor_count=1_200, **options):
    rng = np.random.default_rng(0)
    sessions = simulate_shop(rng, visitor_count, **options)
    return replace(sessions, times=np.cumsum(rng.integers(1, 200, sessions.n_views)) * 10**6)


def test_group_steps_shares_and_times_equal_plain_loop():
    sessions = build_shop(200)
    durations = defaultdict(list)
    members = sessions[sessions.details["group"] == 2]
    for path, start in zip(members.to_lists(), members.starts, strict=True):
        times = [np.nan, *members.times[start : start + len(path)] / 1e6, np.nan]
        for step, duration in zip(pairwise(["(enters)", *path, "(leaves)"]), np.diff(times), strict=True):
            durations[step].append(duration)
    table = wb.flow(sessions, "group", 2)
    assert table["steps"].to_dict() == {step: len(times) for step, times in durations.items()}
    assert table["median_seconds"].tolist() == pytest.approx(
        [np.median(durations[step]) for step in table.index], nan_ok=True
    )
    assert np.allclose(table["share"].groupby("from").sum(), 1)
    with pytest.raises(ValueError, match="group must be one of 1, 2"):
        wb.flow(sessions, "group", 3)


def test_difference_marks_only_significant_steps():
    sessions = build_shop(checkout=0.5)
    table = wb.flow(sessions, wb.compare(sessions, "group"), 2)
    assert set(table.index[table["stands"]]) == {("checkout", "order"), ("checkout", "(leaves)")}
    assert (
        table.loc[("checkout", "order"), "against"]
        == wb.flow(sessions, "group", 1).loc[("checkout", "order"), "share"]
    )


def test_labels_of_thirty_categories_neither_overlap_nor_overflow():
    sessions = build_shop(4_000, extra_page_count=22)
    names = [f"<b>&a long name for {name}" for name in sessions.categories]
    svg = ElementTree.fromstring(plots.flow_svg(wb.flow(replace(sessions, categories=names))))
    boxes = []
    for text in svg.iter("text"):
        width = 0.55 * float(text.get("font-size")) * len(text.text)
        left = float(text.get("x")) - width * {"start": 0, "middle": 0.5, "end": 1}[text.get("text-anchor")]
        boxes.append((left, left + width, float(text.get("y"))))
    assert sum(text.text.startswith("<b>&") for text in svg.iter("text")) == 30
    assert len(list(svg.iter("polyline"))) > 30
    assert all(left >= 0 and right <= 366 for left, right, _ in boxes)
    assert not any(
        left < other_right and other_left < right and abs(y - other_y) < 11
        for (left, right, y), (other_left, other_right, other_y) in combinations(boxes, 2)
    )


def test_figures_are_valid_and_escape_names():
    sessions = build_shop(checkout=0.5, groups=(0.3, 0.3, 0.4))
    sessions = replace(
        sessions, categories=[name.replace("checkout", "<i>pay") for name in sessions.categories]
    )
    model = wb.MarkovMixture(2, end_state=True, n_init=1).fit(sessions)
    comparison = wb.compare(sessions, "group")
    figures = [
        plots.flow(wb.flow(sessions)),
        plots.flow(wb.flow(sessions, comparison)),
        plots.funnel(wb.funnel(sessions, ["cart", "<i>pay", "order"], "group")),
        plots.goal_chances(wb.goal_chances(model, "order"), model.names_),
        plots.differences(comparison),
        plots.top_pages(wb.top_pages(sessions).exits),
    ]
    for figure in figures:
        text = str(go.Figure(figure.to_dict()).to_dict())
        assert "&lt;i&gt;pay" in text and "<i>" not in text and "simulated shop" in text


def test_date_selects_later_sessions():
    sessions = build_shop(200)
    is_later = np.arange(len(sessions)) >= 100
    moment = sessions.times[sessions.starts[100]].astype("datetime64[us]")
    assert wb.flow(sessions, moment).equals(wb.flow(sessions[is_later]))


def test_diagram_shows_common_steps_and_steps_into_goal_despite_small_share():
    paths = (
        [["phones"] * 60] * 100 + [["phones", "cart"]] * 100 + [["cases", "cart"], ["phones", "order"]] * 2
    )
    sessions = wb.Sessions.from_lists(paths).with_goals([("order", "order")])
    texts = [text.text for text in ElementTree.fromstring(plots.flow_svg(wb.flow(sessions))).iter("text")]
    position = texts.index("→ cart", texts.index("phones"))
    assert texts[position : position + 4] == ["→ cart", "100 · 1.6%", "→ order", "2 · 0.033%"]


@pytest.mark.skipif(not browser.BROWSER, reason="neither Chromium nor Chrome is installed")
def test_differences_with_long_names_are_legible(shared):
    sessions = wb.read_sessions(shared("log-samples/rees46-shop-events.csv.gz"), keep="price")
    with browser.open_page() as page:
        for by in ("entry", "price"):
            assert browser.find_unreadable_text(page, plots.differences(wb.compare(sessions, by))) == []
