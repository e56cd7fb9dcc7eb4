"""`save` and `load`."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest

import workbench as wb
from tests import browser
from workbench import panels
from workbench.export import bundle

# The settings.json of each panel as version 0.1.0 wrote it, one a line.
STORED_SETTINGS = Path(__file__).with_name("settings-0.1.0.jsonl").read_text("utf-8").splitlines()


@pytest.fixture(scope="module")
def sessions():
    return wb.datasets.simulate_msnbc(2_000)


@pytest.mark.parametrize("text", STORED_SETTINGS, ids=lambda text: json.loads(text)["panel"])
def test_load_accepts_settings_of_the_first_release(text, sessions, tmp_path):
    record = json.loads(text)
    data = {"NextPage": wb.MarkovMixture(2).fit(sessions), "OwnLog": ""}.get(record["panel"], sessions)
    (tmp_path / "settings.json").write_text(text, "utf-8-sig")
    create_panel = getattr(panels, record["panel"])
    for panel in (
        create_panel(data).load(tmp_path),
        create_panel(**record["settings"]) if data == "" else create_panel(data, **record["settings"]),
    ):
        assert json.loads(json.dumps(panel.settings)).items() >= record["settings"].items()
        assert panel.error is None
        panel.close()


def test_load_rejects_missing_settings_and_those_of_another_panel(sessions, tmp_path):
    with pytest.raises(ValueError, match="holds no panel's settings"):
        panels.Sample(sessions).load(tmp_path)
    (tmp_path / "settings.json").write_text(STORED_SETTINGS[1])
    with pytest.raises(ValueError, match=r"panels\.Clusters, and this is panels\.Sample"):
        panels.Sample(sessions).load(tmp_path)


@pytest.mark.skipif(not browser.BROWSER, reason="neither Chromium nor Chrome is installed")
def test_saved_files_are_captioned_and_reproducible(sessions, tmp_path):
    panel = panels.Map(sessions, k=7, seed=3, size=500)
    for settings in {"k": 2}, {"k": 5, "x": 2}, {"k": 4, "seed": 0, "x": 1, "content_weight": 3}:
        panel.set(**settings).wait()
    first = panel.save(tmp_path)
    second = panels.Map(sessions[:], order=2).load(first).save(tmp_path)
    names = {"figure.svg", "figure.png", "figure.html", "table.csv", "table.tex", "settings.json"}
    assert first != second and {path.name for path in first.iterdir()} == names
    assert [name for name in names if (first / name).read_bytes() != (second / name).read_bytes()] == []

    test = wb.chi_square(wb.contingency_table(panel.model, panel.sessions))
    facts = "simulated msnbc.com", "K = 4, content weight 3", "a sample of 500", f"= {test.statistic:,.1f}"
    for name in "figure.svg", "table.tex":
        assert all(fact in (first / name).read_text("utf-8") for fact in facts)
    saved = pd.read_csv(first / "table.csv")
    assert list(saved["point"][:4]) == list(panel.model.names_)
    np.testing.assert_allclose(saved["axis 1"][:4], panel.ca.rows[1])


def test_save_without_a_browser_omits_only_the_images(tmp_path):
    code = """if True:
        import workbench as wb
        from workbench import panels
        panel = panels.Sample(wb.datasets.simulate_msnbc(100)).wait()
        panel._view.save_button.click()
        print(panel._executor.submit(lambda: panel._view.status.value).result())
        try:
            wb.save_figure(panel.figure, "figure.png")
        except ValueError as error:
            print("error:", error)
    """
    environment = os.environ | {"PATH": str(tmp_path), "BROWSER_PATH": str(tmp_path / "absent")}
    run = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert "Left out: figure.svg and figure.png" in run.stdout, run.stderr
    assert "error: Image files need Chrome" in run.stdout and not (tmp_path / "figure.png").exists()
    written = {path.name for path in (tmp_path / "results/Sample-1").iterdir()}
    assert written == {"figure.html", "table.csv", "table.tex", "settings.json", "left-out.txt"}


def test_load_on_other_data_names_both_data_sets(sessions, tmp_path, caplog):
    saved = panels.Findings(sessions[:30]).save(tmp_path)
    assert not panels.Findings(sessions[:30]).load(saved).get_output().notices
    (notice,) = panels.Findings(replace(sessions[:30], source="mine.log")).load(saved).get_output().notices
    assert "simulated msnbc.com" in notice and "mine.log" in notice and caplog.messages == [notice]
    (notice,) = panels.Findings(sessions[:35]).load(saved).get_output().notices
    assert "30 sessions" in notice and "35 sessions" in notice


@pytest.mark.parametrize("create_output", [pd.Series, str, lambda values: go.Figure().add_bar(y=values)])
def test_load_detects_other_data_with_the_same_name_and_size(create_output, tmp_path, monkeypatch):
    def create_panel(values):
        return panels.interact(lambda count=2: create_output(values[:count]))

    monkeypatch.setattr(bundle, "save_figure", lambda figure, path: None)
    saved = create_panel([1, 2]).save(tmp_path)
    assert not create_panel([1, 2]).load(saved).get_output().notices
    (notice,) = create_panel([1, 3]).load(saved).get_output().notices
    assert notice.count("your data") == 2 and "the numbers differ" in notice


def test_load_compares_numbers_after_the_optional_tasks(sessions, tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "save_figure", lambda figure, path: None)
    saved = panels.Clusters(sessions[:300], k=2).save(tmp_path)
    assert not panels.Clusters(sessions[:300]).load(saved).get_output().notices
    (notice,) = panels.Clusters(sessions[300:600]).load(saved).get_output().notices
    assert "the numbers differ" in notice
