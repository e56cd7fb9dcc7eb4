"""`interact`: controls, outputs, background execution, warnings and dependencies."""

import datetime
import json
import warnings
from threading import Event, Thread

import ipywidgets as widgets
import numpy as np
import pandas as pd
import plotly.express as px
import plotly.graph_objects as go
import pytest

import workbench as wb
from workbench import panels, plots
from workbench._utils.tasks import check_cancelled, track_progress
from workbench.panels import job
from workbench.panels.view import PanelView


def get_html(panel):
    return panel.wait()._view.body.value


def get_drawn_figure(panel):
    return json.loads(panel.wait()._view.canvas.content.value).get("figure")


def create_blocking_panel():
    """Return a panel that blocks until the returned event is set, and the values that it has completed."""
    release = Event()
    completed = []

    @panels.interact(n=(0, 50))
    def panel(n=0):
        while not release.wait(0.005):
            check_cancelled()
        check_cancelled()
        completed.append(n)
        return panels.Output(go.Figure(go.Bar(y=[1 / (n - 13)])), model=n)

    return panel, release, completed


def test_abbreviations_become_controls_with_the_defaults_as_values():
    @panels.interact(K=(1, 25), m=(1.0, 2.0, 0.05), prior=[1, 25, 100], data=widgets.fixed([1, 2]))
    def panel(data, K=9, m=1.15, prior=25, label="a", flag=True, axes=(1, 2)):
        return repr((data, K, m, prior, label, flag, axes))

    assert panel.settings == {"K": 9, "m": 1.15, "prior": 25, "label": "a", "flag": True}
    kinds = [type(control).__name__ for control in panel.controls.values()]
    assert kinds == ["IntSlider", "FloatSlider", "Dropdown", "Text", "Checkbox"]
    assert panel.set(K=5).get_output().text == "([1, 2], 5, 1.15, 25, 'a', True, (1, 2))"
    assert "K: 5; m: 1.15; prior: 25; label: a; flag: yes" in get_html(panel)


def test_interact_rejects_invalid_definitions():
    with pytest.raises(ValueError, match=r"'K' must be .* from 1 to 25; got 30"):
        panels.interact(lambda K=30: K, K=(1, 25))
    with pytest.raises(TypeError, match="unexpected keyword argument 'k'"):
        panels.interact(lambda K=3: K, k=(1, 25))
    with pytest.raises(ValueError, match="K must be a widget"):
        panels.interact(lambda K: K, K=None)
    assert "one figure; got 2" in str(panels.interact(lambda: (go.Figure(), go.Figure())).error)


WIDGET_CASES = {
    "FloatSlider": (lambda: widgets.FloatSlider(1.15, min=1, max=3, step=0.05), 1.35),
    "FloatLogSlider": (lambda: widgets.FloatLogSlider(10, min=-2, max=3), 250.0),
    "FloatRangeSlider": (lambda: widgets.FloatRangeSlider(value=(1, 2), max=5), (0.5, 2.5)),
    "SelectMultiple": (lambda: widgets.SelectMultiple(options=["a", "b", "c"]), ("a", "c")),
    "SelectionRangeSlider": (lambda: widgets.SelectionRangeSlider(options=["a", "b", "c"]), ("b", "c")),
    "multiple numbers": (lambda: widgets.SelectMultiple(options=[1, 2, 3]), (1, 3)),
    "NaiveDatetimePicker": (widgets.NaiveDatetimePicker, datetime.datetime(2024, 3, 15, 9, 30)),
    "TimePicker": (widgets.TimePicker, datetime.time(9, 30)),
    "DatePicker": (lambda: widgets.DatePicker(value=datetime.date(2024, 1, 1)), datetime.date(2024, 3, 15)),
    "ColorPicker": (widgets.ColorPicker, "#112233"),
    "TagsInput": (widgets.TagsInput, ["a", "b"]),
    "functions": (lambda: {"mean": np.mean, "median": np.median}, np.median),
    "tuples": (lambda: {"first": (1, 2), "second": (1, 3)}, (1, 3)),
    "NumPy integers": (lambda: np.arange(5), 3),
}


@pytest.mark.parametrize(("create_widget", "value"), WIDGET_CASES.values(), ids=WIDGET_CASES)
def test_any_widget_can_be_set_saved_and_loaded(create_widget, value, tmp_path):
    def create_panel():
        return panels.interact(lambda x: panels.Output(argument=x), x=create_widget())

    panel = create_panel()
    assert panel.argument != value
    assert panel.set(x=value).argument == value
    assert create_panel().load(panel.save(tmp_path)).argument == value


def test_function_without_a_return_value_gets_a_notice():
    panel = panels.interact(lambda: None)
    assert panel.error is None and "returned None" in panel._view.body.value


def test_item_that_declines_html_is_shown_as_text():
    class Item(str):
        def _repr_html_(self):
            return None

    assert "a &lt; b" in panels.interact(lambda: Item("a < b")).get_output().render_html()


def test_profile_number_above_the_count_gives_its_range():
    model = wb.CosineFCM(2).fit(pd.DataFrame({"news": [9, 1, 5], "sport": [1, 8, 5]}))
    panel = panels.interact(lambda number=3: plots.profile(model, number))
    assert "from 1 to 2; got 3" in str(panel.error)


def test_range_error_of_a_log_slider_gives_values_not_exponents():
    with pytest.raises(ValueError, match=r"from 0\.01 to 1000; got 5000"):
        panels.interact(lambda x=5000: x, x=widgets.FloatLogSlider(min=-2, max=3))


@pytest.mark.parametrize(
    "settings", [{"K": 99}, {"K": 2.5}, {"K": "5"}, {"prior": 7}, {"prior": None}, {"k": 1}]
)
def test_set_with_an_invalid_value_changes_nothing(settings):
    panel = panels.interact(lambda seed=0, K=9, prior=25: K, seed=(0, 9), K=(1, 25), prior=[1, 25])
    with pytest.raises(ValueError, match="control"):
        panel.set(seed=3, **settings)
    assert panel.settings == {"seed": 0, "K": 9, "prior": 25}


@pytest.mark.parametrize(
    "figure",
    [go.Figure(), px.line(y=[1, 3], title="Mine", subtitle="kept"), go.FigureWidget(go.Pie(values=[1]))],
)
def test_any_plotly_figure_is_drawn_unchanged_and_saved_with_its_settings(figure):
    original = figure.to_json()
    panel = panels.interact(lambda n=2: (figure, "<b>text</b>", pd.Series([n], name="n"), 0.5))
    assert get_drawn_figure(panel)["layout"] == json.loads(original)["layout"]
    assert "&lt;b&gt;text" in get_html(panel) and "<table" in get_html(panel) and "0.5" in get_html(panel)
    assert panel.table["n"].tolist() == [2]
    assert "n: 2" in panel.figure.layout.title.text
    assert figure.to_json() == original


def test_save_writes_every_table(tmp_path):
    path = panels.interact(lambda: (pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [2]}))).save(tmp_path)
    assert pd.read_csv(path / "table.csv")["a"].tolist() == [1]
    assert pd.read_csv(path / "table-2.csv")["b"].tolist() == [2]


def test_new_settings_cancel_the_running_job():
    panel, release, completed = create_blocking_panel()
    for n in range(1, 40):
        panel.set(n=n)
    assert "Working" in panel._view.status.value
    release.set()
    assert panel.wait().model == 39 and completed == [39]
    assert panel._view.status.value == ""


def test_stop_button_cancels_and_restarts_the_job():
    panel, release, _ = create_blocking_panel()
    panel._view.stop_button.click()
    with pytest.raises(ValueError, match="stopped"):
        panel.wait().get_output()
    assert "Stopped" in panel._view.status.value
    release.set()
    panel._view.stop_button.click()
    assert panel.model == 0


def test_error_replaces_the_output_until_the_settings_change():
    panel, release, _ = create_blocking_panel()
    release.set()
    assert isinstance(panel.set(n=13).error, ZeroDivisionError)
    assert "division by zero" in get_html(panel) and "1 / (n - 13)" in get_html(panel).split("<details>")[1]
    assert not get_drawn_figure(panel)
    assert panel.set(n=14).model == 14 and get_drawn_figure(panel)


def test_outputs_are_cached_until_refresh():
    panel, release, completed = create_blocking_panel()
    release.set()
    for n in 0, 1, 0, 1:
        panel.set(n=n).wait()
    assert completed == [0, 1]
    panel.refresh()
    assert panel.wait().model == 1 and completed == [0, 1, 1]


def test_reset_keeps_typed_text():
    panel = panels.interact(lambda n=1, text="": text)
    panel.controls["text"].value = "typed"
    assert panel._view.reset_button.layout.display == "none"
    panel.controls["n"].value = 2
    panel._view.reset_button.click()
    assert panel.settings == {"n": 1, "text": "typed"}


def test_scheduled_tasks_give_a_draft_a_result_and_a_complete_output(monkeypatch):
    drawn = []
    monkeypatch.setattr(PanelView, "draw", lambda view, output: drawn.append((view, output)))
    panel = panels.interact(
        lambda: f"{panels.schedule_task(abs, -1.5)} {panels.schedule_optional_task(abs, -2.5)}"
    ).wait()
    stages = [(output.is_draft, output.text) for view, output in drawn if view is panel._view]
    assert stages == [(True, "None None"), (False, "1.5 None"), (False, "1.5 2.5")]


def test_progress_updates_are_throttled(monkeypatch):
    ticks = iter(np.arange(0, 100, 0.001))
    statuses = []
    monkeypatch.setattr(job, "monotonic", lambda: next(ticks))
    monkeypatch.setattr(PanelView, "show_status", lambda _, status, fraction=None: statuses.append(status))
    panels.interact(lambda: sum(track_progress(range(5_000), "Long", 5_000))).wait()
    assert 15 < statuses.count("Long…") < 25


def warn_about(value):
    warnings.warn(f"value {value} is suspect", stacklevel=1)


@pytest.mark.parametrize("call", [panels.call_cached, lambda function, value: function(value)])
def test_warnings_become_notices_also_on_a_cache_hit(call, capfd):
    for _ in range(2):
        panel = panels.interact(lambda n=1: call(warn_about, n))
        for n in 1, 2, 1:
            assert panel.set(n=n).get_output().notices == (f"value {n} is suspect",)
            assert "workbench-notice" in get_html(panel)
    assert capfd.readouterr().err == ""


def test_warnings_of_other_threads_stay_out_of_a_running_panel():
    with pytest.warns(UserWarning, match="value 7") as recorded:
        panel, release, _ = create_blocking_panel()
        assert panels.interact(lambda: warn_about(8)).get_output().notices == ("value 8 is suspect",)
        thread = Thread(target=warn_about, args=[7])
        thread.start()
        thread.join()
        release.set()
        assert panel.get_output().notices == ()
    assert len(recorded) == 1


def test_panel_that_reads_another_runs_again_when_that_one_changes():
    source = panels.interact(lambda n=1: panels.Output(square=n * n), n=(1, 9))
    dependent = panels.interact(lambda offset=0: panels.Output(total=source.square + offset), offset=(0, 9))
    assert dependent.total == 1 and dependent.set(offset=1).total == 2
    source.set(n=3)
    assert dependent.total == 10 and dependent.set(offset=0).total == 9


def test_panel_with_a_parent_shows_saves_and_loads_its_controls(tmp_path):
    parent = panels.interact(lambda n=1: panels.Output(square=n * n), n=(1, 9))

    @panels.interact(parent, offset=(0, 9))
    def child(offset=0):
        return panels.Output(total=parent.square + offset)

    assert child._view.control_row.children[0] is parent.controls["n"]
    path = child.set(n=2, offset=3).save(tmp_path)
    assert child.set(n=5, offset=0).total == 25
    assert child.load(path).total == 7 and "n: 2; offset: 3" in get_html(child)


def test_follow_links_shared_controls_in_both_directions():
    leader = panels.interact(lambda m=1.5, a=1: m, m=(1.0, 3.0))
    follower = panels.interact(lambda m=2.0, b=1: m, m=(1.0, 3.0)).follow(leader)
    assert follower.settings == {"m": 1.5, "b": 1}
    follower.set(m=2.5)
    assert leader.settings == {"m": 2.5, "a": 1}
