"""Labels of clusters and profiles, with their shares and their stability."""

from typing import Any

import pandas as pd

from workbench._utils.formatting import format_percent
from workbench.inference.stability import STABLE_JACCARD


def format_stability(table: pd.DataFrame) -> pd.Series:
    """Return text such as "(0.92)" for each row."""
    return table["stability"].map("({:.2f})".format)


def append_stability(names: pd.Series, stability: Any) -> tuple[pd.Series, str]:
    """Return names such as "3 · weather, local (0.92)", and a sentence that explains them."""
    if stability is None:
        return names, ""
    table = stability.table
    explanation = (
        " In brackets is each one's stability under resampling, from 0 to 1. "
        f"Here {sum(table['verdict'] == 'stable')} of {len(table)} reach {STABLE_JACCARD} "
        "and count as stable."
    )
    return names + " " + format_stability(table), explanation


def append_shares(names: pd.Series, shares: pd.Series) -> pd.Series:
    """Return names such as "3 · weather, local · 12%", with the share rounded as in the report."""
    return names + " · " + shares.map(format_percent)


def rename_groups(table: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    """Return `table` with names in place of numbers, if it has a row for each cluster or profile."""
    return table.rename(index=names) if table.index.name == names.index.name else table
