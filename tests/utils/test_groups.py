import pandas as pd
import pytest

from workbench._utils.groups import match_rows, name_groups
from workbench.inference.stability import compute_jaccard_matrix


def test_name_groups_uses_largest_columns():
    shares = pd.DataFrame([[0.3, 0.6, 0.1], [0.98, 0.01, 0.01]], [3, 4], ["local", "weather", "news"])
    assert name_groups(shares).tolist() == ["3 · weather, local", "4 · local"]


def test_match_rows_aligns_columns_by_name():
    first = pd.DataFrame({"a": [1, 0.9, 0], "b": [0, 0.5, 1]})
    second = pd.DataFrame({"b": [2, 0], "a": [0, 3]}, ["x", "y"])
    assert match_rows(first, second).to_dict("index") == {
        0: {"match": "y", "cosine": 1},
        2: {"match": "x", "cosine": 1},
    }


def test_jaccard_matches_manual_values():
    assert compute_jaccard_matrix([0, 0, 1, 1], [1, 1, 1, 0], 3).max(axis=1) == pytest.approx(
        [2 / 3, 1 / 2, 0]
    )
    assert compute_jaccard_matrix([0, 0], [0, 1], 2, [3, 1]).max(axis=1) == pytest.approx([3 / 4, 0])
