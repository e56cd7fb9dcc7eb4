"""From releasing a slider to the redrawn picture, in JupyterLab in Chromium."""

import statistics
from pathlib import Path
from typing import Any

from tests import browser
from workbench.cli import START_NOTEBOOK

# Notes when the mouse is released, and when each later figure has been painted, with the panel's note then.
RECORD_DRAWS = """panel => {
    window.drawn = []
    addEventListener('mouseup', () => window.released = performance.now(), {once: true, capture: true})
    const plot = panel.querySelector('.js-plotly-plot')
    plot.removeAllListeners('plotly_react')
    plot.on('plotly_react', () => {
        const draft = panel.querySelector('.workbench-panel').textContent.includes('first look')
        const note = () => drawn.push({seconds: (performance.now() - released) / 1000, draft})
        requestAnimationFrame(() => setTimeout(note))
    })
}"""
RUN_ALL = """async () => {
    const start = performance.now()
    jupyterapp.commands.execute('notebook:run-all-cells')
    while (!document.querySelector('.gtitle')) await new Promise(resolve => setTimeout(resolve, 20))
    await new Promise(painted => requestAnimationFrame(() => setTimeout(painted)))
    return (performance.now() - start) / 1000
}"""
IS_IDLE = "![...document.querySelectorAll('button')].some(button => button.textContent == 'Stop')"
SETUP = """import workbench as wb
from ipywidgets import fixed
from workbench import panels, plots

def plot_clusters(sample, K=9):
    model = wb.MarkovMixture(K).fit(sample)
    return plots.cluster_shares(model.shares_, model.names_)
"""
MSNBC = "wb.datasets.msnbc()"
PORTAL = "wb.datasets.simulate_portal().counts"
# The panel, its slider and the positions to try; targets for the first and the final picture.
CASES = {
    "K on 6,000 sessions, with interact": (
        f"interact(plot_clusters, K=(1, 25), sample=fixed({MSNBC}.sample(6000)))",
        "K",
        [5 / 24, 7 / 24, 9 / 24, 11 / 24, 6 / 24],
        None,
        0.5,
    ),
    "K on 6,000 sessions": (
        f"Clusters({MSNBC})",
        "clusters, K",
        [5 / 24, 7 / 24, 9 / 24, 11 / 24, 6 / 24],
        None,
        0.5,
    ),
    "α1 on the whole simulated portal": (
        f"Filter({PORTAL})",
        "α1",
        [1 / 29, 5 / 29, 7 / 29, 2 / 29, 9 / 29],
        None,
        0.5,
    ),
    "K on all of msnbc": (
        f"Clusters({MSNBC}, size='all')",
        "clusters, K",
        [5 / 24, 7 / 24, 9 / 24, 11 / 24],
        0.3,
        1.5,
    ),
    "C on the whole simulated portal": (
        f"Profiles({PORTAL})",
        "profiles, C",
        [15 / 38, 21 / 38, 17 / 38, 23 / 38],
        1,
        5,
    ),
}


def measure_move(page: Any, panel: Any, label: str, fraction: float) -> tuple[float, float]:
    """Seconds to the first picture and to the first that is no draft."""
    browser.drag_slider(page, panel, label, fraction)
    panel.evaluate(RECORD_DRAWS)
    page.mouse.up()
    page.wait_for_function("drawn.some(picture => !picture.draft)", polling=200)
    drawn = page.evaluate("drawn")
    # Stability, which follows the fit, is no part of this.
    panel.evaluate(
        "panel => [...panel.querySelectorAll('button')].find(b => b.textContent == 'Stop')?.click()"
    )
    page.wait_for_function(IS_IDLE, polling=200)
    page.wait_for_timeout(500)
    return drawn[0]["seconds"], next(picture["seconds"] for picture in drawn if not picture["draft"])


def measure_first_figure(server: dict) -> float:
    """Seconds from Run All in the first notebook, on a new kernel and browser, to its first picture."""
    with browser.open_page(height=1600) as page:
        browser.open_notebook(page, server, START_NOTEBOOK)
        page.wait_for_timeout(2000)
        seconds = page.evaluate(RUN_ALL)
        page.evaluate(f"async () => {{ await {browser.SESSION}.shutdown() }}")
    return seconds


def run_benchmarks(peers: Path, directory: Path) -> list[dict]:
    rows = []
    cached_seconds = []

    def create_row(job: str, seconds: list[float], target: float) -> dict:
        note = f"median of {len(seconds)}; slowest {max(seconds):.2f} s"
        timing = {"ours_s": statistics.median(seconds), "peer_s": target, "target_ratio": 1}
        return {"job": f"slider: {job}", "peer": "the target", "note": note} | timing

    with browser.run_lab_server(directory / "lab") as server:
        rows.append(
            create_row(
                "Run All in notebook 00, first picture", [measure_first_figure(server) for _ in range(3)], 3
            )
        )
        for number, (job, (call, label, fractions, first_target, target)) in enumerate(CASES.items()):
            code = f"{SETUP}\npanels.{call}"
            browser.write_notebook(directory / "lab" / "notebooks" / f"{number}.ipynb", code)
            with browser.open_page() as page:
                browser.open_notebook(page, server, f"{number}.ipynb")
                browser.run_command(page, "notebook:run-all-cells")
                page.locator(".gtitle").first.wait_for()
                page.wait_for_function(IS_IDLE, polling=200)
                panel = browser.find_panel(page, label)
                first, final = zip(
                    *(measure_move(page, panel, label, fraction) for fraction in fractions), strict=True
                )
                cached_seconds += [
                    measure_move(page, panel, label, fraction)[1] for fraction in fractions[:3]
                ]
                page.evaluate(f"async () => {{ await {browser.SESSION}.shutdown() }}")
            if first_target:
                rows.append(create_row(f"{job}, first picture", list(first), first_target))
            rows.append(create_row(f"{job}, final fit" if first_target else job, list(final), target))
    return [*rows, create_row("a value seen before, in each of those", cached_seconds, 0.2)]
