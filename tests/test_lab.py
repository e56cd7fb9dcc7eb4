"""Integration tests in real JupyterLab in Chromium."""

import html
import json
import urllib.error
import urllib.request
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pandas as pd
import pytest

import workbench as wb
from tests import browser
from workbench._utils.formatting import format_number
from workbench.cli import START_NOTEBOOK, copy_notebooks


def test_copy_notebooks_keeps_modified_files(tmp_path):
    assert copy_notebooks(tmp_path) == []
    (tmp_path / START_NOTEBOOK).write_text("mine")
    next(tmp_path.glob("01*")).unlink()
    assert copy_notebooks(tmp_path) == [tmp_path / START_NOTEBOOK]
    assert (tmp_path / START_NOTEBOOK).read_text() == "mine" and len(list(tmp_path.iterdir())) >= 10


@pytest.fixture
def page():
    if not browser.BROWSER:
        pytest.skip("neither Chromium nor Chrome is installed")
    with browser.open_page() as page:
        yield page


@pytest.fixture
def data_server(tmp_path, shared, monkeypatch):
    """Kernels start with no data, and download msnbc from a server on loopback."""
    with zipfile.ZipFile(tmp_path / "msnbc.zip", "w") as archive:
        archive.write(shared("data/msnbc990928.seq.gz"), "msnbc990928.seq.gz")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        (startup := tmp_path / "ipython/profile_default/startup").mkdir(parents=True)
        (startup / "publisher.py").write_text(
            "import os\nfrom workbench.datasets.real import MSNBC\n"
            f"object.__setattr__(MSNBC, 'url', 'http://127.0.0.1:{server.server_port}/msnbc.zip')\n"
            "del os.environ['WORKBENCH_OFFLINE']"
        )
        monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
        monkeypatch.setenv("WORKBENCH_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
        Thread(target=server.serve_forever, daemon=True).start()
        yield
        server.shutdown()


def find_visible(page, text):
    return page.get_by_text(text).locator("visible=true")


def test_first_run_downloads_data_and_slider_updates_figure(tmp_path, page, data_server):
    with browser.run_lab_server(tmp_path) as server:
        assert server["token"] and server["hostname"] in ("localhost", "127.0.0.1")
        with pytest.raises(urllib.error.HTTPError, match="403") as refusal:
            urllib.request.urlopen(f"http://127.0.0.1:{server['port']}/api/contents")
        refusal.value.close()

        browser.open_notebook(page, server)
        assert page.evaluate("jupyterapp.shell.currentWidget.title.label") == START_NOTEBOOK
        browser.open_file(page, "03_validation_and_coan.ipynb")
        browser.run_command(page, "notebook:run-all-above", cell="def plot_table_1")
        assert (tmp_path / "cache/msnbc990928.seq.gz").exists()
        panel = browser.find_panel(page, "K")
        rows = panel.locator(".ytick")
        rows.nth(8).wait_for()
        for share in 1, 0.1, 0.8, 0.3, 0.9, 1 / 12:
            browser.drag_slider(page, panel, "K", share)
            page.mouse.up()
        find_visible(panel, "Data: msnbc.com · K = 3 on 6,000 sessions").wait_for()
        assert rows.count() == 3 and not page.get_by_text("sessions are simulated").count()


def test_snapshots_persist_after_restart_and_in_the_menu_export(tmp_path, page, monkeypatch):
    monkeypatch.setenv("WORKBENCH_DATA", str(tmp_path / "empty"))
    name, scope = "01_msnbc_sessions.ipynb", "simulated msnbc.com · a sample of 500 from"
    export_path = tmp_path / "exported.html"
    page.set_viewport_size({"width": 1366, "height": 3600})  # JupyterLab draws only the cells in view.

    def assert_snapshots():
        assert scope in browser.wait_for_images(page, 1 if page.url.startswith("http") else 2)[-1]
        for text in (
            "sessions: 500; seed: 0; view: Categories",
            "500 sessions with",
            "sessions are simulated",
        ):
            find_visible(page, text).first.wait_for()
        assert find_visible(page, "Not live").count() == 2  # The panel, and the table that follows it.
        assert "500" in find_visible(page, "this sample").last.locator("xpath=ancestor::table").inner_text()
        assert (
            not find_visible(page, "model not found").count()
            and not page.locator(".widget-slider:visible").count()
        )

    with browser.run_lab_server(tmp_path) as server:
        browser.open_notebook(page, server, name)
        browser.run_command(page, "notebook:run-all-cells")
        browser.drag_slider(page, browser.find_panel(page, "sessions"), "sessions", 0)
        page.mouse.up()
        page.locator(f".workbench-still:has(table):has-text('{scope}')").wait_for(state="attached")
        page.locator(f"img[alt*='{scope}']").wait_for(state="attached")
        assert not find_visible(page, "Not live").count()
        page.evaluate(f"async () => {{ await {browser.SESSION}.restartKernel() }}")
        assert_snapshots()
        browser.export_html(page, export_path)

    (tmp_path / "data/nbsignatures.db").unlink()  # As for someone who was sent the notebook.
    with browser.run_lab_server(tmp_path) as server:
        browser.open_notebook(page, server, name)
        assert_snapshots()
        browser.run_command(page, "notebook:run-all-cells")
        find_visible(browser.find_panel(page, "sessions"), scope).wait_for()
        assert not find_visible(page, "Not live").count()
        page.evaluate(f"async () => {{ await {browser.SESSION}.shutdown() }}")
        find_visible(page, "Not live").first.wait_for()

    assert export_path.stat().st_size < 2_000_000
    browser.block_network(page)
    page.goto(export_path.as_uri())
    assert "<" not in page.locator("main").inner_text()  # No markup is shown as text.
    assert_snapshots()


def test_upload_and_rules_persist_and_exports_agree(tmp_path, page):
    log = wb.example_log(tmp_path / "mine.log", 400)
    rules = "shop: /products, /cart\nreading: /blog, /news"
    sessions = wb.read_sessions(log, categories=rules)
    found, results = wb.find_segments(sessions), tmp_path / "notebooks/results"
    page.set_viewport_size({"width": 1366, "height": 5000})
    with browser.run_lab_server(tmp_path) as server:
        browser.open_notebook(page, server, "09_your_own_log.ipynb")
        browser.run_command(page, "notebook:run-all-cells")
        with page.expect_file_chooser() as chooser:
            page.get_by_text("Upload logs").click()
        chooser.value.set_files(log)
        page.locator(".widget-textarea:has-text('category rules') textarea").fill(rules)
        page.get_by_role("button", name="Apply").click()
        last_table = page.locator(".workbench-panel", has_text="this log").last
        find_visible(last_table, "Data: mine.log").wait_for()

        browser.drag_slider(page, browser.find_panel(page, "timeout"), "timeout", 1)
        page.mouse.up()
        page.get_by_role("button", name="Reset", exact=True).first.click()
        page.get_by_role("button", name="Reset", exact=True).wait_for(state="hidden")
        browser.run_command(page, "notebook:run-cell", cell="panels.OwnLog(")
        assert page.locator(".widget-textarea:has-text('category rules') textarea").input_value() == rules
        segments_panel = page.locator(".workbench-panel", has_text="Why this many")
        browser.drag_slider(page, segments_panel, "sessions", 0)
        page.mouse.up()
        find_visible(segments_panel, "a sample of 500 from").wait_for()
        for cell in "wb.report(", "wb.session_labels(", "wb.session_labels(":
            browser.run_command(page, "notebook:run-cell", cell=cell)
        find_visible(page, found.verdict).first.wait_for()
        find_visible(last_table, format_number(sessions.n_views / len(sessions))).wait_for()

    example, first, second = (pd.read_csv(path) for path in sorted(results.glob("labels-*/sessions.csv")))
    assert len(example) != len(first) and first.equals(second)
    assert first["name"].value_counts().to_dict() == dict(found.table[["name", "sessions"]].to_numpy())
    report = html.unescape((results / "report-2/report.html").read_text("utf-8"))
    assert all(name in report for name in found.table["name"])


OWN_PANEL = """from threading import Event
import plotly.express as px
from ipywidgets import FloatSlider
from workbench import panels

def fit_slowly(power):
    from workbench._utils.tasks import check_cancelled
    while power == 3 and not Event().wait(0.05):  # At 3 it runs until it is cancelled.
        check_cancelled()
    return 1 / (power - 1)"""
OWN_PANEL_CELL = """@panels.interact(power=FloatSlider(min=1, max=3, step=0.05))
def plot_power(power=1.15):
    result = panels.schedule_task(fit_slowly, power)
    return px.line(y=[x**power for x in range(5)], title=f"Data: power {power}"), f"result {result}"
plot_power"""


def test_own_panel_shows_errors_and_is_saved_during_a_fit(tmp_path, page):
    path = tmp_path / "notebooks/own.ipynb"
    browser.write_notebook(path, OWN_PANEL, OWN_PANEL_CELL)

    def move_slider(fraction):
        browser.drag_slider(page, browser.find_panel(page, "power"), "power", fraction)
        page.mouse.up()

    with browser.run_lab_server(tmp_path) as server:
        browser.open_notebook(page, server, path.name)
        browser.run_command(page, "notebook:run-all-cells")
        page.locator(".workbench-panel .gtitle", has_text="power 1.15").wait_for()
        assert page.locator(".workbench-panel").count() == 1
        move_slider(0)
        find_visible(page, "Traceback").click()
        find_visible(page, "in fit_slowly").wait_for()

        move_slider(1)
        page.locator(".workbench-panel .gtitle", has_text="power 3").wait_for()
        browser.run_command(page, "docmanager:save")
        cell = json.loads(path.read_text("utf-8"))["cells"][1]
        assert cell["metadata"]["workbench"] == {"plot_power 1": {"power": [1.15, 3]}}
        snapshot = "".join(cell["outputs"][1]["data"]["text/html"])
        assert all(text in snapshot for text in ("power: 3", "had not finished", "power%203", "result None"))

        page.get_by_role("button", name="Stop", exact=True).click()
        find_visible(page, "Stopped.").wait_for()
        page.evaluate(f"async () => {{ await {browser.SESSION}.restartKernel() }}")
        browser.run_command(page, "notebook:run-all-cells")
        page.get_by_role("button", name="Reset", exact=True).click()  # It is shown because 3 was restored.
        find_visible(page, "result 6.66").wait_for()


def test_next_page_buttons_stay_fixed_and_typed_steps_are_added(tmp_path, page):
    code = "panels.NextPage(wb.MarkovMixture(2).fit(wb.datasets.simulate_msnbc(500)))"
    browser.write_notebook(
        tmp_path / "notebooks/path.ipynb", f"import workbench as wb\nfrom workbench import panels\n{code}"
    )
    with browser.run_lab_server(tmp_path) as server:
        browser.open_notebook(page, server, "path.ipynb")
        browser.run_command(page, "notebook:run-all-cells")
        find_visible(page, "Before the first click").wait_for()
        buttons = [page.get_by_role("button", name=name) for name in ("Undo last click", "frontpage")]
        boxes = [button.bounding_box() for button in buttons]
        for _ in range(14):
            buttons[1].click()
        find_visible(page, " → ".join(["frontpage"] * 14)).wait_for()
        assert [button.bounding_box() for button in buttons] == boxes
        for step, expected in ("news", "frontpage → news, if"), ("nonsense", "no category 'nonsense'"):
            page.locator(".jupyter-widget-tagsinput").click(position={"x": 850, "y": 42})
            page.keyboard.type(step)
            page.keyboard.press("Enter")
            find_visible(page, expected).first.wait_for()
