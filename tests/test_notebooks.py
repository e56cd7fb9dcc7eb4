"""Every notebook runs in a real kernel: without data, and those of the papers on real and on small data."""

import os
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbconvert import HTMLExporter

import workbench as wb
from tests import browser
from workbench.plots.notebook import PLOTLY_MIME_TYPE

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
PAPER_NOTEBOOKS = NOTEBOOKS[2:7]
# The sweeps have their own tests. Here they are shortened, to keep the suite within minutes.
FEWER_REPEATS = {
    "n_samples=20": "n_samples=1",
    "n_resamples=20": "n_resamples=2",
    "[6000], content_weights=[0, 1, 3, 10]": "[500], content_weights=[3]",
    "n_trials=20": "n_trials=1",
    ", 6000, 20_000]": "]",
    "n_profiles=12": "n_profiles=4, grid={'m': [2]}, n_seeds=1",
    "replicate_profiles(counts)": "replicate_profiles(counts, range(3, 6))",
    "C_range=(16, 32)": "C_range=(20, 22)",
    "n_states=8, n_init=2": "n_states=2, n_init=1",
    "max_K=20": "max_K=4",
    "n_init=n_init": "n_init=1, tol=1e-4",
}
SMALLER_SIMULATIONS = {
    "from workbench import panels": """from functools import partial
wb.datasets.stand_in.simulate_msnbc = partial(wb.datasets.simulate_msnbc, 8_000)
wb.datasets.simulate_portal = partial(wb.datasets.simulate_portal, n_users=20_000)
from workbench import panels""",
    "sample(100_000,": "sample(8_000,",
}


def run_notebook(path, directory, replacements, **environment):
    """Run it as `jupyter nbconvert --execute --to html` does. Return the page and the figures' titles."""
    notebook = nbformat.read(path, 4)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        for old, new in replacements.items():
            cell.source = cell.source.replace(old, new)
    client = NotebookClient(notebook, timeout=400, shutdown_kernel="immediate")
    client.execute(cwd=str(directory), env=os.environ | environment)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    bundles = [output.data for output in outputs if "data" in output]
    # A panel shows its errors in place, so they do not fail the run.
    assert not [bundle for bundle in bundles if "workbench-error" in bundle.get("text/html", "")]
    figures = [bundle[PLOTLY_MIME_TYPE] for bundle in bundles if PLOTLY_MIME_TYPE in bundle]
    assert figures
    titles = [figure["layout"]["title"]["text"] for figure in figures]
    return HTMLExporter().from_notebook_node(notebook)[0], titles


@pytest.mark.parametrize("path", NOTEBOOKS[:7], ids=lambda path: path.stem)
def test_figures_on_real_data_reach_an_offline_page(path, tmp_path, msnbc, msweb):
    replacements = FEWER_REPEATS | {"DataPicker()": "DataPicker('microsoft.com')"}
    html, titles = run_notebook(path, tmp_path, replacements)
    assert all("msnbc.com" in title or "microsoft.com" in title for title in titles)
    assert "sessions are simulated" not in html and len(html) < 4_000_000
    if browser.BROWSER and path.name[:2] in ("00", "03"):
        (tmp_path / "exported.html").write_text(html, "utf-8")
        with browser.open_page() as page:
            browser.block_network(page)
            page.goto((tmp_path / "exported.html").as_uri())
            assert len(browser.wait_for_images(page, len(titles))) == len(titles)


@pytest.mark.parametrize(
    "path",
    # Notebooks 03 to 05 load their data like 02 and 06.
    [path for path in NOTEBOOKS if path.name[:2] not in ("03", "04", "05")],
    ids=lambda path: path.stem,
)
def test_figures_without_data_are_labeled_simulated(path, tmp_path):
    replacements = FEWER_REPEATS | SMALLER_SIMULATIONS
    html, titles = run_notebook(path, tmp_path, replacements, WORKBENCH_DATA=str(tmp_path / "empty"))
    assert all("simulated" in title for title in titles)
    if "stand_in" in path.read_text("utf-8"):
        assert "These sessions are simulated" in html and "msnbc990928.seq.gz" in html


@pytest.mark.parametrize("path", PAPER_NOTEBOOKS, ids=lambda path: path.stem)
def test_edited_notebook_runs_on_200_own_sequences(path, tmp_path):
    sequences = wb.datasets.simulate_msnbc(200).to_lists()
    lines = [" ".join(f"my-{category}" for category in sequence) for sequence in sequences]
    (tmp_path / "my_sequences.txt").write_text("\n".join(lines))
    edits = {
        "# sessions, notice =": "sessions, notice =",
        "data = panels.DataPicker()\n# data =": "data =",
        "(K=9": "(K=4",
        "C=21, m=1.15": "C=5, m=1.3",
        "max_K=20": "max_K=4",
    }
    html, titles = run_notebook(path, tmp_path, edits)
    assert all("my_sequences.txt" in title for title in titles)
    captions = " ".join([*titles, *re.findall("Settings: [^<]*", html)])
    assert not re.findall(r"K(?::| =) 9\b|C(?::| =) 21\b|m(?::| =) 1\.15\b", captions)
    module_name = re.search(r"\[(workbench/\w+\.py)\]\(#Source-code\)", path.read_text("utf-8"))[1]
    assert 'id="Source-code"' in html and f"Show {module_name}" in html


def test_notebooks_are_stored_without_outputs_and_use_public_names():
    assert len(NOTEBOOKS) >= 12
    for notebook in (nbformat.read(path, 4) for path in NOTEBOOKS):
        assert "widgets" not in notebook.metadata
        for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
            assert not cell.outputs and not re.search(r"(from|import) workbench\.|\._[a-z]", cell.source)
