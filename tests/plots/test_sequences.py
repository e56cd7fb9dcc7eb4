from dataclasses import replace

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest

import workbench as wb
from tests import planted
from workbench import plots

PLOTS = [plots.plot_state_distribution, plots.plot_sequence_index]


@pytest.fixture
def sessions():
    details = pd.DataFrame({"visitor": range(4), "group": list("xxxy"), "weight": [1, 2, 1, 4]})
    return replace(wb.Sessions.from_lists(map(list, ["bab", "aa", "ab", "b"])), details=details)


def get_shares(figure, name, facet=0):
    trace = [trace for trace in figure.data if trace.meta == name][facet]
    return list(trace.y[:-1])


def get_rows(figure, facet=0):
    return ["".join(cell or "." for cell in row) for row in figure.data[facet].text]


def test_state_distribution_divides_the_weighted_views_of_each_position(sessions):
    figure = plots.plot_state_distribution(sessions, "group", "weight")
    assert get_shares(figure, "a") == [0.75, 0.75, 0]
    assert get_shares(figure, None) == [1, 1, 0.25]
    assert get_shares(figure, "b", 1) == [1, 0, 0]
    assert figure.layout.annotations[0].text == "<b>x</b> · 50% (3 sessions)"


def test_integer_weights_equal_repeated_sessions(sessions):
    weighted = plots.plot_state_distribution(sessions, sample_weight=[2, 0, 1, 3])
    assert weighted.data == plots.plot_state_distribution(sessions[[0, 0, 2, 3, 3, 3]]).data


def test_index_rows_are_sorted_and_as_high_as_their_weights(sessions):
    figure = plots.plot_sequence_index(sessions, "group", "weight")
    assert get_rows(figure) == ["aa.", "ab.", "bab"] and get_rows(figure, 1) == ["b.."]
    assert list(figure.data[0].y) == [0, 0.5, 0.75, 1]
    assert get_rows(plots.plot_sequence_index(sessions, sort_by="end")) == ["bab", "aa.", "ab.", "b.."]


def test_index_sample_is_proportional_to_weight():
    sessions = wb.Sessions.from_lists([["a"], ["b"]] * 5_000)
    figure = plots.plot_sequence_index(sessions, sample_weight=[1, 9] * 5_000, max_sessions=500)
    assert get_rows(figure).count("b") == pytest.approx(450, abs=20)
    assert "random sample of up to 500" in figure.layout.title.text


def test_sessions_are_aligned_by_position_label(sessions):
    months = pd.Categorical.from_codes([0, 1, 2, 1, 2, 0, 1, 2], ["May", "June", "July"], ordered=True)
    sessions = replace(sessions, positions=months)
    figure = plots.plot_sequence_index(sessions)
    assert get_rows(figure) == ["ab.", "bab", ".aa", "..b"]
    assert list(figure.layout.xaxis.ticktext) == ["May", "June", "July"]
    assert get_shares(plots.plot_state_distribution(sessions), "a") == [0.5, 0.66667, 0.33333]


@pytest.mark.parametrize("plot", PLOTS)
@pytest.mark.parametrize("other_length", [3, 15_000])
def test_long_sessions_are_binned_up_to_the_last_position(plot, other_length):
    figure = plot(wb.Sessions.from_lists([["a"] * 14_999 + ["b"], *[["a"] * other_length] * 2]))
    assert figure.data[0].x[-1] == 15_000.5 and len(figure.data[0].x) <= 401
    assert figure.layout.xaxis.type == ("log" if other_length == 3 else "linear")
    assert any(row.endswith("b") for row in get_rows(figure)) if plot is PLOTS[1] else figure.data[1].y[-1]


@pytest.mark.parametrize("plot", PLOTS)
def test_by_accepts_models_and_labels_and_escapes_names(plot):
    model = planted.make_mixture(pages=[f"<b>{number}" for number in range(30)])
    sessions = model.sample(300, 4)
    figure = go.Figure(plot(sessions, model).to_dict())  # Validates the schema.
    assert [annotation.text[3] for annotation in figure.layout.annotations] == ["1", "2", "3"]
    legend = [trace.name for trace in figure.data if trace.showlegend]
    assert len(legend) == 21 and legend[0].startswith("&lt;b&gt;") and legend[-1] == "all the rest"
    assert "25 largest of 30 groups" in plot(sessions, np.arange(300) % 30).layout.title.text


@pytest.mark.parametrize("plot", PLOTS)
def test_single_view_is_plotted(plot):
    assert list(plot(wb.Sessions.from_lists([["a"]])).data[0].x) == [0.5, 1.5]


def test_mvad_has_its_months_and_weighted_school_share(shared):
    sessions = wb.read_sequences(shared("log-samples/mvad-wide.csv.gz"))
    for weights, expected in (None, 0.085), ("weight", 0.148):
        figure = plots.plot_state_distribution(sessions, sample_weight=weights)
        assert np.mean(get_shares(figure, "school")) == pytest.approx(expected, abs=5e-4)
    assert figure.layout.xaxis.ticktext[0] == "Jul.93"


def test_forest_plot_shows_each_interval():
    sessions, students = wb.datasets.simulate_course(200)
    sessions = sessions.join_attributes(students)
    model = wb.MarkovMixture(3, unit="visitors").fit(sessions)
    effects = wb.estimate_covariate_effects(model, sessions, ["prior_grade", "sex"])
    figure = go.Figure(plots.plot_covariate_effects(effects).to_dict())
    points = figure.data[1]
    expected = effects.loc[3]
    np.testing.assert_allclose(np.add(points.x, points.error_x.array), expected["high"])
    np.testing.assert_allclose(np.subtract(points.x, points.error_x.arrayminus), expected["low"])
    assert [figure.layout.yaxis.ticktext[y] for y in points.y] == expected.index.tolist()
    assert plots.plot_covariate_effects(effects.loc[3]).data[0].x == points.x
    assert "simulated" in figure.layout.title.text and model.names_[1] in figure.layout.title.text
