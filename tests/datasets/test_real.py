import subprocess
import sys

import numpy as np
import pytest

import workbench as wb


def test_msnbc_matches_published_statistics(msnbc):
    assert (len(msnbc), msnbc.n_views, len(msnbc.categories)) == (989_818, 4_698_794, 17)
    assert (np.sum(msnbc.lengths == 1), msnbc.lengths.max()) == (365_435, 14_795)
    assert msnbc.categories[:3] == ["frontpage", "news", "tech"]


def test_msweb_matches_published_statistics(msweb):
    assert msweb.shape == (32_711, 294) and msweb.columns.is_unique
    assert (msweb.to_numpy().sum(), msweb.any().sum(), msweb.to_numpy().max()) == (98_654, 285, 1)
    assert msweb.columns.str.startswith("MS Project (").sum() == 2


def test_simulated_msnbc_matches_real_lengths_and_transitions(msnbc):
    real = wb.describe_sessions(msnbc)
    simulated = wb.describe_sessions(wb.datasets.simulate_msnbc(200_000))
    assert simulated.facts["mean views a session"] == pytest.approx(4.75, abs=0.1)
    assert simulated.facts["share with one view"] == pytest.approx(
        real.facts["share with one view"], abs=0.01
    )
    transitions = [summary.transitions.drop(columns="(leaves)") for summary in (simulated, real)]
    np.testing.assert_allclose(*(table.div(table.sum(axis=1), axis=0) for table in transitions), atol=0.03)


def test_missing_msnbc_raises_and_fallback_is_labeled_simulated(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_DATA", str(tmp_path))
    with pytest.raises(ValueError, match="Download https"):
        wb.datasets.msnbc()
    sessions, notice = wb.datasets.msnbc_or_stand_in()
    assert len(sessions) == 989_818 and "simulated" in sessions.source
    assert "simulated" in notice and "msnbc990928.seq.gz" in notice


def test_simulate_msnbc_imports_no_reader_or_plotting_library():
    code = "import sys, workbench as wb; wb.datasets.simulate_msnbc(10); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "workbench.markov" in modules
    assert {"polars", "plotly", "prince", "pooch"}.isdisjoint(modules)
