import inspect
import re

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest

import workbench as wb
from tests import planted
from workbench import plots
from workbench._utils.colors import assign_category_colors, assign_group_colors
from workbench.experiments.replication import Replication


def test_cluster_shares_traces_equal_model_shares():
    model = planted.make_mixture()
    figure = plots.cluster_shares(model.shares_, model.names_)
    np.testing.assert_allclose([trace.x for trace in figure.data], model.shares_.T)
    assert [trace.name for trace in figure.data] == model.categories_


def test_first_steps_links_sum_to_session_counts():
    sessions = planted.sample_single_chain(300)
    flows = wb.describe_clusters(wb.MarkovMixture(1).fit(sessions), sessions).first_steps(1, 3)
    link = plots.first_steps(flows, "1", sessions.categories, n_shown=2).data[0].link
    assert sum(link.value) == 300 + np.sum(sessions.lengths > 1)


def test_correspondence_map_has_equal_scales_and_all_labels():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.gamma(0.5, 100, (9, 17)), columns=[f"category {n}" for n in range(17)])
    layout = plots.correspondence_map(wb.correspondence(table)).layout
    assert layout.yaxis.scaleanchor == "x" and "of the inertia" in layout.xaxis.title.text
    assert len(layout.annotations) == 26


def test_truncated_categories_sum_to_one_and_are_reported_in_title():
    model = planted.make_mixture(pages=[f"p{n}" for n in range(300)])
    figure = plots.cluster_shares(model.shares_, model.names_)
    assert len(figure.data) == 21
    np.testing.assert_allclose(np.sum([trace.x for trace in figure.data], axis=0), 1)
    assert "39 largest of 300" in plots.transitions(model.transition_matrix(1)).layout.title.text


def test_experiment_figures_match_plotly_schema_and_include_source():
    sessions = planted.make_mixture().sample(200, 8)
    model = wb.MarkovMixture(3).fit(sessions)
    figures = [
        plots.convergence({"fit": model}),
        plots.stability(wb.cluster_stability(model, sessions, 2)),
        plots.false_alarms(wb.false_alarms(sessions, 2, [0, 1], 1, 0.25, 3)),
        plots.choice_of_k(wb.choice_of_k(sessions, [100], [1, 5], [1, 2])),
        plots.sensitivity(wb.sensitivity(sessions.counts(), 3, {"alpha1": [99]}, n_seeds=1)),
        plots.replication(Replication(pd.DataFrame({"holds in": [1]}), pd.DataFrame([1]), sessions.source)),
    ]
    assert all(sessions.source in go.Figure(figure.to_dict()).layout.title.text for figure in figures)


def test_next_page_probabilities_sum_to_one():
    model = planted.make_mixture(pages=[f"p{n}" for n in range(30)])
    figure = plots.next_page(model.predict_cluster([]), model.predict_next([]), model.names_, "")
    assert np.isclose(sum(figure.data[1].x), 1) and figure.layout.yaxis2.ticktext[-1] == "the other 21"


def test_transitions_includes_exit_column():
    summary = wb.describe_sessions(wb.Sessions.from_lists([["a", "b"], ["a"], ["a"], ["a"]]))
    figure = plots.transitions(summary.transitions)
    assert list(figure.data[0].z[0]) == [0, 0.25, 0.75] and figure.layout.xaxis.ticktext[-1] == "(leaves)"


def test_profile_rules_title_reports_truncation():
    table = pd.DataFrame({"antecedent": "a", "consequent": range(33), "lift": 2, "confidence": 0.5})
    title = plots.profile_rules(table.assign(significant=True), "1").layout.title.text
    assert "the 20 most confident of 33 rules" in title.replace("<br>", " ")


def test_convergence_caption_reports_gain_of_random_initialization():
    sessions = planted.make_mixture().sample(200, 8)
    search_model, random_model = (
        wb.MarkovMixture(3, init=init).fit(sessions) for init in ("search", "random")
    )
    for gain, has_caption in (5, True), (-5, False):
        random_model.history_[-1] = search_model.history_[-1] + gain
        title = plots.convergence({"search": search_model, "random": random_model}).layout.title.text
        assert ("random ends 5" in title) == has_caption


def test_category_views_uses_distinct_colors_for_40_largest_categories():
    summary = wb.describe_sessions(wb.Sessions.from_lists([[f"p{n}"] * (n + 1) for n in range(100)]))
    assert len(set(plots.category_views(summary).data[0].marker.color)) == 40


def test_category_colors_agree_between_figures():
    model = planted.make_mixture()
    sessions = model.sample(300, 8)
    expected = dict(assign_category_colors(model.categories_))
    stacked_bars = plots.cluster_shares(model.shares_, model.names_).data
    assert {trace.name: trace.marker.color for trace in stacked_bars} == expected
    views = plots.category_views(wb.describe_sessions(sessions))
    assert dict(zip(views.layout.yaxis.ticktext, views.data[0].marker.color, strict=True)) == expected
    points = plots.correspondence_map(wb.correspondence(model.shares_), "columns").data[0]
    assert list(points.marker.color) == list(expected.values())


def test_figures_accept_all_zero_categories():
    model = planted.make_mixture()
    table = (100 * model.shares_).assign(unused=0.0)
    colors = assign_group_colors(table)
    transitions = model.transition_matrix(1).assign(unused=0.0)
    transitions.loc["unused"] = np.nan
    heat_map = plots.contingency(wb.chi_square(table), model.names_, colors)
    assert heat_map.layout.xaxis.ticktext[-1] == "unused"
    assert [row[-1] for row in heat_map.data[0].z] == [0] * len(table)
    assert set(plots.cluster_shares(table / 100, model.names_, colours=colors).data[-1].x) == {0}
    assert plots.transitions(transitions).data[0].zmax == transitions.max(axis=None)
    markers = plots.correspondence_map(wb.correspondence(table), colours=colors).data[0]
    assert np.isfinite([markers.x, markers.y]).all()


@pytest.mark.parametrize(
    "name", [name for name in plots.__all__ if getattr(plots, name).__module__.startswith(plots.__name__)]
)
def test_public_function_describes_every_parameter(name):
    function = getattr(plots, name)
    described = re.findall(r"^(\w+) : .+\n    \S", inspect.getdoc(function), re.MULTILINE)
    assert described == list(inspect.signature(function).parameters)


def test_correspondence_map_title_mentions_ellipses_only_if_drawn():
    ca = wb.correspondence(planted.make_mixture().shares_)
    index = pd.MultiIndex.from_tuples([("column", ca.columns.index[0])])
    ellipses = pd.DataFrame({"x": 0, "y": 0, "major": 0.2, "minor": 0.1, "angle": 0}, index)
    for points, ellipse_count in ("columns", 1), ("rows", 0):
        figure = plots.correspondence_map(ca, points, ellipses=ellipses)
        assert len(figure.data) == ellipse_count + 1
        assert figure.layout.title.text.count("ellipses") == ellipse_count
