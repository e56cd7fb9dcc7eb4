from xml.etree import ElementTree

import numpy as np
import pandas as pd

from workbench._utils.display import render_table


def parse_cells(table):
    return [[cell.text for cell in row] for row in ElementTree.fromstring(render_table(table)).iter("tr")]


def test_render_table_aligns_decimals_of_similar_values():
    table = pd.DataFrame(
        {"bits": [2.14, 10.691, 3], "gap": [0.1, 7.4e-5, np.nan], "mixed": [9, 7040.3, 0.2682]},
        pd.Index([1, 2, 3000], name="K"),
    )
    assert parse_cells(table) == [
        ["K", "bits", "gap", "mixed"],
        ["1", "2.14", "0.1000", "9"],
        ["2", "10.69", "0.0001", "7,040"],
        ["3000", "3.00", None, "0.2682"],
    ]


def test_render_table_escapes_text_and_reports_truncation():
    index = pd.MultiIndex.from_product([["<a>"], range(50)], names=["<b>", None])
    table = pd.DataFrame({"<c>": "<d>"}, index)
    assert parse_cells(table)[:2] == [["<b>", None, "<c>"], ["<a>", "0", "<d>"]]
    assert "The first 40 of 50 rows" in render_table(table) and parse_cells(pd.DataFrame()) == []


def test_render_table_never_shows_a_p_value_as_zero():
    html = render_table(pd.DataFrame({"p_value": [0.5, 1e-9]}))
    assert "0.5000" in html and "&lt; 0.0001" in html
