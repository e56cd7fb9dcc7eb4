"""Real JupyterLab in real Chromium, on loopback. The browser test and the slider benchmark drive it."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
from playwright.sync_api import sync_playwright
from plotly.offline import get_plotlyjs

from workbench.plots.notebook import MIN_WIDTH

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
SESSION = "window.jupyterapp?.shell.currentWidget?.sessionContext"
OFFLINE = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]


@contextmanager
def open_page(width=1366, height=900, **options):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=FLAGS)
        page = browser.new_page(viewport={"width": width, "height": height}, **options)
        page.set_default_timeout(120_000)
        yield page
        browser.close()


@contextmanager
def run_lab_server(directory):
    """Run `workbench lab` on directory/notebooks with its own settings; yield the server's runtime file."""
    with socket.create_server(
        ("127.0.0.1", 0)
    ) as listener:  # Servers that start together would race for 8888.
        port = listener.getsockname()[1]
    options = ["--no-browser", "--port", str(port), "--LabApp.expose_app_in_browser=True", *OFFLINE]
    environment = {f"JUPYTER_{name}_DIR": str(directory / name.lower()) for name in ("RUNTIME", "CONFIG")}
    environment["JUPYTER_DATA_DIR"] = str(directory / "data")  # Holds the record of trusted notebooks.
    directory.mkdir(exist_ok=True)
    with (directory / "server.log").open("w") as log:
        command = [sys.executable, "-m", "workbench", "lab", str(directory / "notebooks"), *options]
        server = subprocess.Popen(command, env=os.environ | environment, stdout=log, stderr=log)
        try:
            for _ in range(1200):
                with socket.socket() as probe:  # Jupyter says that it is running before it listens.
                    listening = probe.connect_ex(("127.0.0.1", port)) == 0
                running = "is running at" in (directory / "server.log").read_text()
                if (listening and running) or server.poll() is not None:
                    break
                time.sleep(0.1)
            records = list((directory / "runtime").glob("jpserver-*.json"))
            assert records, (directory / "server.log").read_text()
            yield json.loads(records[0].read_text())
        finally:
            server.terminate()
            server.wait(30)


def write_notebook(path, *cells):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, path)


def open_notebook(page, server, notebook=""):
    """Open a notebook, or whatever the server opens first, and wait for its kernel."""
    path = f"lab/tree/{notebook}" if notebook else ""
    page.goto(f"{server['url']}{path}?token={server['token']}" + "&reset" * bool(notebook))
    page.wait_for_function(f"{SESSION}?.session?.kernel?.status === 'idle'", polling=100)


def open_file(page, notebook):
    """Open another notebook in the JupyterLab that the page already shows."""
    page.evaluate("async path => { await jupyterapp.commands.execute('docmanager:open', {path}) }", notebook)
    kernel = f"{SESSION}?.session?.kernel"
    page.wait_for_function(f"{SESSION}?.path == '{notebook}' && {kernel}?.status == 'idle'", polling=100)


def run_command(page, name, cell=None):
    """Execute one of JupyterLab's commands, optionally on the cell that holds some text."""
    if cell:
        page.evaluate(
            """text => {
                const notebook = jupyterapp.shell.currentWidget.content
                notebook.activeCellIndex = notebook.widgets.findIndex(
                    cell => cell.model.type == 'code' && cell.model.sharedModel.source.includes(text))
            }""",
            cell,
        )
    page.evaluate("async name => { await jupyterapp.commands.execute(name) }", name)


def block_network(page):
    """Abort all HTTP requests of `page`. Return the list that collects their URLs."""
    requested_urls = []
    page.route(
        re.compile("^https?:"), lambda route: (requested_urls.append(route.request.url), route.abort())
    )
    return requested_urls


def wait_for_images(page, count):
    """Wait until the page shows `count` snapshot images, and return their alternative texts."""
    images = (
        "[...document.querySelectorAll('img[alt*=\"Data:\"]')].filter(i => i.naturalWidth && i.offsetWidth)"
    )
    page.wait_for_function(f"{images}.length == {count}", polling=100)
    return page.evaluate(f"{images}.map(image => image.alt)")


def find_panel(page, label):
    """Return the first panel that has a slider with this label, scrolled into view."""
    panel = page.locator(".jp-Cell-outputArea", has=page.locator(f".widget-slider:has-text('{label}')")).first
    panel.scroll_into_view_if_needed()
    return panel


def drag_slider(page, panel, label, fraction):
    """Drag a slider to this fraction of its length. The caller releases it with `page.mouse.up()`."""
    slider = panel.locator(f".widget-slider:has-text('{label}')")
    handle, track = slider.locator(".noUi-handle").first, slider.locator(".noUi-base")
    handle.hover()
    box = track.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + fraction * box["width"], box["y"] + box["height"] / 2, steps=3)


def export_html(page, path):
    """Export the notebook to `path` through the File menu, accepting the dialog's defaults."""
    page.get_by_role("menuitem", name="File", exact=True).click()
    page.locator(".lm-Menu-itemLabel", has_text="Save and Export Notebook As").click()
    page.locator(".lm-Menu-itemLabel", has_text=re.compile("^HTML$")).click()
    assert page.locator(".jp-Dialog input[type=checkbox]").first.is_checked()  # "Sanitize HTML output"
    downloads = []
    page.on("download", lambda download: downloads.append(download))
    page.on("popup", lambda popup: popup.on("download", lambda download: downloads.append(download)))
    page.locator(".jp-Dialog .jp-mod-accept").click()
    for _ in range(1200):
        if downloads:
            break
        page.wait_for_timeout(100)
    downloads[0].save_as(path)


UNREADABLE_TEXT_SCRIPT = """async ([figureJson, width]) => {
    const {data, layout} = JSON.parse(figureJson)
    const plot = await Plotly.newPlot(document.body.firstChild, data, {...layout, width})
    const frame = plot.querySelector("svg").getBoundingClientRect(), defects = [], upright = []
    for (const text of plot.querySelectorAll("text")) {
        const box = text.getBoundingClientRect(), {a, b} = text.getScreenCTM(), content = text.textContent
        if (!box.width || !content.trim()) continue
        if (box.left < frame.left - 1 || box.right > frame.right + 1 || box.bottom > frame.bottom + 1)
            defects.push(`cut off: ${content}`)
        if (Math.hypot(a, b) * parseFloat(text.style.fontSize) < 7) defects.push(`shrunk: ${content}`)
        if (Math.abs(a * b) > 0.01) continue  // The box of slanted text says little.
        for (const [other, otherBox] of upright) {
            const across = Math.min(box.right, otherBox.right) - Math.max(box.left, otherBox.left)
            const down = Math.min(box.bottom, otherBox.bottom) - Math.max(box.top, otherBox.top)
            if (Math.min(across, down) > 4) defects.push(`overlap: ${content} / ${other}`)
        }
        upright.push([content, box])
    }
    return defects
}"""


def find_unreadable_text(page, figure):
    """Return the texts that are cut off, shrunk or overlapping when `figure` is drawn at `MIN_WIDTH`."""
    if not page.evaluate("'Plotly' in window"):
        page.set_content("<div></div>")
        page.add_script_tag(content=get_plotlyjs())
    return page.evaluate(UNREADABLE_TEXT_SCRIPT, [figure.to_json(), MIN_WIDTH])
