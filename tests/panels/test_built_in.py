"""The built-in panels agree with the library calls behind them."""

import json

import numpy as np
import pandas as pd
import pytest
from ipywidgets.embed import dependency_state

import workbench as wb
from tests import planted
from workbench import panels
from workbench._utils.tasks import run_tasks
from workbench.panels import clusters, data
from workbench.panels.view import PanelView


@pytest.fixture
def sessions():
    return planted.make_mixture((0.4, 0.3, 0.2, 0.1)).sample(800, 15)


def test_model_equals_the_direct_fit_after_any_sequence_of_settings(sessions):
    panel = panels.Clusters(sessions, k=2, size=500)
    for k in 6, 3, 4:
        assert len(panel.set(k=k).model.weights_) == k
    plain = wb.MarkovMixture(4).fit(sessions.sample(500))
    np.testing.assert_array_equal(panel.model.transitions_, plain.transitions_)
    mine = panel.model
    mine.names_[1] = "mine"
    assert panel.model.names_[1] == plain.names_[1]


def test_follow_and_table_track_changes(sessions):
    leader = panels.Clusters(sessions, k=3, size=500)
    follower = panels.Map(sessions).follow(leader)
    leader.set(k=2, seed=4)
    np.testing.assert_array_equal(follower.model.transitions_, leader.model.transitions_)
    table = panels.Table(
        lambda one, other: pd.DataFrame({"K": [len(one.table), len(other.ca.rows)]}), leader, follower
    )
    follower.set(k=4)
    assert table.table["K"].tolist() == [4, 4] and "K = 4" in table.get_output().scope


def test_appended_log_is_read_only_on_refresh(tmp_path):
    path = wb.example_log(tmp_path, 50)
    log_panel = panels.OwnLog(path)
    follower = panels.Sample(log_panel, size="all")
    n = len(follower.sessions)
    wb.example_log(path, 90)
    assert len(log_panel.set(view="Lines").sessions) == n
    log_panel.refresh()
    assert len(follower.sessions) == len(log_panel.sessions) > n
    log_panel.close()


def test_shares_are_counted_sessions_at_every_order(sessions):
    panel = panels.Clusters(sessions, k=3, order=2, content_weight=3)
    plain = wb.MarkovMixture(3, order=2, content_weight=3).fit(sessions)
    labels = plain.predict(sessions)
    for number, label in enumerate(panel.figure.layout.yaxis.ticktext, 1):
        assert f"· {np.mean(labels == number):.0%}" in label.replace("<br>", " ")
    counted = wb.describe_sessions(sessions[(labels == 2).to_numpy()]).transitions
    pd.testing.assert_frame_equal(panel.set(view="Transitions", cluster=2).table, counted)
    following = panels.NextPage(sessions, k=3, order=2, content_weight=3, path=["a", "b"]).table
    np.testing.assert_allclose(following["probability"], plain.predict_next(["a", "b"]))


def test_embedded_panel_includes_its_figure_and_scripts(sessions):
    state = json.dumps(dependency_state([panels.Sample(sessions).wait()]))
    assert all(part in state for part in ("Session lengths", "plotly.js v", "Plotly.react", "min_width"))


def test_panels_follow_the_picker_and_report_a_missing_file(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_DATA", str(tmp_path))
    picker = panels.DataPicker("msnbc.com")
    panel = panels.Filter(picker)
    assert panel.kept.source == "simulated msnbc.com" and "are simulated" in picker._view.body.value
    picker.picker.value = "microsoft.com"
    assert "anonymous-msweb.data" in str(panel.error)


def test_modifying_a_table_does_not_affect_an_existing_panel():
    counts = pd.DataFrame({"a": [5, 5, 0], "b": [5, 5, 1]})
    panel = panels.Filter(counts)
    counts.loc[0] = 0
    assert len(panel.set(alpha1=3).kept.counts) == 2


def test_panels_follow_a_log_through_timeout_rules_upload_and_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log_panel = panels.OwnLog(wb.example_log(tmp_path, 100))
    follower = panels.Sample(log_panel, size="all")
    n = len(follower.sessions)
    log_panel.set(timeout=1, rules="front: /")
    assert len(follower.sessions) > n and follower.sessions.categories == ["front", "other"]
    log_panel.set(path=str(tmp_path / "absent.log"), rules="")
    assert "absent.log" in str(follower.error)
    table = b"user,time,page\n1,2024-01-01 10:00,/a\n1,2024-01-01 10:01,/b\n"
    sent = {"type": "text/csv", "size": len(table), "last_modified": pd.Timestamp("2024-01-02")}
    log_panel.upload.value = ({"name": "mine.csv", "content": memoryview(table), **sent},)
    assert follower.sessions.to_lists() == [["a", "b"]] and follower.sessions.source == "mine.csv"
    log_panel.close()


def test_own_log_reads_a_sequence_file(tmp_path):
    (tmp_path / "paths.txt").write_text("news tech\nnews\n")
    log_panel = panels.OwnLog(tmp_path / "paths.txt")
    assert log_panel.sessions.to_lists() == [["news", "tech"], ["news"]]
    log_panel.close()


def test_clicks_build_a_path():
    model = planted.make_mixture()
    panel = panels.NextPage(model)
    for page in "aab":
        panel.buttons[page].click()
    assert panel.path == list("aab")
    np.testing.assert_allclose(panel.table["probability"], model.predict_next(list("aab")))


def test_unknown_step_gives_a_message():
    assert "no category 'z'" in str(panels.NextPage(planted.make_mixture(), path=["a", "z"]).error)


def test_large_data_give_a_draft_first(sessions, monkeypatch):
    monkeypatch.setattr(data, "PREVIEW_THRESHOLD", 500)
    for module in data, clusters:
        monkeypatch.setattr(module, "PREVIEW_SESSIONS", 100)
    drawn = []
    monkeypatch.setattr(PanelView, "draw", lambda view, output: drawn.append((view, output)))
    panel = panels.Clusters(sessions, k=5, seed=7).wait()
    outputs = [output for view, output in drawn if view is panel._view]
    assert [output.is_draft for output in outputs] == [True, False, False]
    assert "sample of 100" in outputs[0].scope
    assert len(panel.sessions) == 800 and "stability" in outputs[-1].text


def test_caption_names_every_non_default_setting(sessions):
    panel = panels.Clusters(sessions, prior=0, seed=5, view="Exits")
    assert panel.get_output().get_caption().endswith("Non-default settings: prior strength: 0; seed: 5.")
    assert "settings" not in panel.set(prior=25, seed=0).get_output().get_caption()


def test_map_draws_the_ellipses_that_its_title_claims(sessions):
    panel = panels.Map(sessions, k=3, size=500, ellipses=True, only="a, b")
    for view, expected_count in ("Joint map", 2), ("Figure 1a: clusters", 3), ("Figure 1b: categories", 2):
        figure = panel.set(view=view).wait().figure
        assert "confidence ellipses" in figure.layout.title.text
        assert sum(trace.fill == "toself" for trace in figure.data) == expected_count


def test_rules_name_the_base_of_the_support():
    counts = wb.datasets.simulate_portal(n_users=3_000).counts
    assert "of all 3,000 users" in panels.Rules(counts, c=5, support=0.01).get_output().scope


def test_data_picker_accepts_own_sessions(sessions):
    assert panels.DataPicker(sessions).counts.equals(sessions.counts())


@pytest.mark.parametrize("create_panel", [panels.Profiles, panels.Rules])
def test_merged_profiles_give_a_notice(create_panel, capfd):
    counts = wb.datasets.simulate_portal(n_users=3_000).counts
    assert "merged" in create_panel(counts, m=3).wait().get_output().notices[0]
    assert capfd.readouterr().err == ""


def test_warning_from_a_parallel_task_gives_a_notice(sessions):
    def fit_briefly(seed):
        return wb.MarkovMixture(3, init="random", max_iter=1, random_state=seed).fit(sessions)

    panel = panels.interact(lambda: len(run_tasks(fit_briefly, [0, 1], "Fitting")))
    assert "max_iter" in panel.get_output().notices[0]
