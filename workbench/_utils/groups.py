"""Operations on the groups of any partition, such as clusters or profiles: counting, naming and matching."""

import numpy as np
import pandas as pd
import scipy


def make_group_index(group_count: int, name: str) -> pd.RangeIndex:
    """Return the index 1 to `group_count`."""
    return pd.RangeIndex(1, group_count + 1, name=name)


def cross_tabulate(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int], weights: np.ndarray | None = None
) -> np.ndarray:
    """Return the number of items with each pair of a row index and a column index."""
    flat_indices = rows * np.int64(shape[1]) + columns
    return np.bincount(flat_indices, weights, shape[0] * shape[1]).reshape(shape)


def count_distinct_visitors(groups: np.ndarray, visitors: np.ndarray, group_count: int) -> np.ndarray:
    """Return the number of distinct visitors per group, given each item's group and visitor index."""
    pairs = pd.unique(visitors * np.int64(group_count) + groups)
    return np.bincount(pairs % group_count, minlength=group_count)


def find_top_indices(scores: np.ndarray, second_ratio: float, third_ratio: float) -> np.ndarray:
    """Return the index of the highest score, and of the next two if they reach these ratios to it."""
    top = np.argsort(-scores, kind="stable")[:3]
    thresholds = scores.max() * np.array([1, second_ratio, third_ratio])
    return top[scores[top] >= thresholds[: len(top)]]


def name_groups(shares: pd.DataFrame) -> pd.Series:
    """Return names such as "3 · weather, local", from up to three of each row's largest columns."""
    names = [
        f"{number} · {', '.join(map(str, shares.columns[find_top_indices(row, 0.1, 0.25)]))}"
        for number, row in zip(shares.index, shares.to_numpy(), strict=True)
    ]
    return pd.Series(names, shares.index, name="name")


def match_rows(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Match the rows of two tables one to one, maximizing the total cosine. Columns are aligned by name.

    Returns `match` (the label in `second`) and `cosine`, indexed by the matched rows of `first`.
    """
    left, right = (table.to_numpy(float) for table in first.align(second, axis=1, fill_value=0))
    norms = np.outer(np.linalg.norm(left, axis=1), np.linalg.norm(right, axis=1))
    cosine = left @ right.T / np.maximum(norms, np.finfo(float).tiny)
    rows, columns = scipy.optimize.linear_sum_assignment(cosine, maximize=True)
    return pd.DataFrame({"match": second.index[columns], "cosine": cosine[rows, columns]}, first.index[rows])
