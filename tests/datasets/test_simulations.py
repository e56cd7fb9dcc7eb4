import re

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench.datasets.scenarios import SCENARIOS


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario_is_reproducible_and_labeled_simulated(name):
    first, repeated, other = (wb.datasets.simulate_world(name, 50, seed) for seed in (1, 1, 2))
    assert first.to_lists() == repeated.to_lists() != other.to_lists()
    assert len(first) == 50 and len(first.categories) == 8
    assert first.simulated and first.source.startswith("simulated")


def test_unknown_scenario_error_lists_valid_names():
    with pytest.raises(ValueError, match=r"name must be .*'three clear kinds'; got 'three'"):
        wb.datasets.simulate_world("three")


def test_example_log_has_documented_size_and_change_point(tmp_path):
    text = wb.example_log(tmp_path, 4000).read_text()
    assert text.count("\n") / 4000 == pytest.approx(35, rel=0.1)
    views = pd.DataFrame(
        re.findall(r'\[(\d\d)/Mar.*"GET /(checkout|thanks)/.*Mozilla/5.0 \((?!compat)', text)
    )
    counts = pd.crosstab(views[0] >= "08", views[1])
    np.testing.assert_allclose(counts["thanks"] / counts["checkout"], [0.85, 0.35], atol=0.05)
