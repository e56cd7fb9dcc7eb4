"""Dense figures, rendered in a browser at minimum width, have no clipped, overlapping or downscaled text."""

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests import browser
from workbench import panels, plots


@pytest.mark.skipif(not browser.BROWSER, reason="neither Chromium nor Chrome is installed")
def test_text_is_legible_in_msweb_figures_and_dense_map(msweb):
    table = pd.DataFrame(np.random.default_rng(0).gamma(0.5, 100, (20, 40))).add_prefix("category ")
    figures = [plots.correspondence_map(wb.correspondence(table))]
    assert len(figures[0].layout.annotations) == 60
    for panel in panels.Filter(msweb, alpha1=20), panels.Profiles(msweb), panels.Rules(msweb, support=0.005):
        figures += [panel.set(view=view).figure for view in panel.controls["view"].options]
        panel.close()
    with browser.open_page() as page:
        assert [defect for figure in figures for defect in browser.find_unreadable_text(page, figure)] == []
