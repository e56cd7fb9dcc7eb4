"""The findings of Pallis et al., each as a measure and the interval in which it counts as replicated."""

from typing import Any

import numpy as np
import pandas as pd

from workbench._utils.count_tables import check_count_table
from workbench._utils.validation import get_category_indices

PAPER_CLUSTER_COUNT = 9
PAPER_SESSION_COUNT = 6_000
PAPER_CHI2 = 7_040.3

CRITERIA = pd.DataFrame(
    [
        ("nine clusters", "the held-out score over K = 1 to 20 is lowest at K = 8, 9 or 10", 8, 10),
        ("χ² near 7,040", "χ², scaled to 6,000 sessions, is within 25% of 7,040.3",
         0.75 * PAPER_CHI2, 1.25 * PAPER_CHI2),
        ("weather and opinion far apart", "on the map they are among the farthest quarter of pairs", 0.75, 1),
        ("bbs near travel", "on the map they are among the nearest tenth of pairs", 0, 0.1),
        ("a cluster led by local", "local is the most viewed category of at least one cluster", 1, np.inf),
        ("a cluster of opinion and business", "they are the two most viewed categories of a cluster",
         1, np.inf),
        ("two clusters on on-air and misc", "they are the two most viewed categories of two clusters",
         2, np.inf),
    ],
    columns=["finding", "criterion", "low", "high"],
).set_index("finding")  # fmt: skip


def compute_measures(
    selected_cluster_count: int, chi2_per_session: float, category_map: pd.DataFrame, shares: pd.DataFrame
) -> pd.Series:
    """Return the measure of each finding in `CRITERIA`.

    `category_map` is categories x the first two axes, and `shares` is clusters x categories. Both, and
    `chi2_per_session`, come from a fit with `PAPER_CLUSTER_COUNT` clusters.
    """

    def count_clusters_with_top(*categories: str) -> int:
        return sum(
            set(row.nlargest(len(categories)).index) == set(categories) for _, row in shares.iterrows()
        )

    return pd.Series(
        {
            "nine clusters": selected_cluster_count,
            "χ² near 7,040": chi2_per_session * PAPER_SESSION_COUNT,
            "weather and opinion far apart": distance_rank(category_map, "weather", "opinion"),
            "bbs near travel": distance_rank(category_map, "bbs", "travel"),
            "a cluster led by local": count_clusters_with_top("local"),
            "a cluster of opinion and business": count_clusters_with_top("opinion", "business"),
            "two clusters on on-air and misc": count_clusters_with_top("on-air", "misc"),
        }
    )


def meets_criteria(measures: pd.Series) -> pd.Series:
    """Return whether each finding's measure lies in its interval."""
    return measures.between(CRITERIA["low"], CRITERIA["high"])


def distance_rank(points: Any, first: str, second: str) -> float:
    """Return the percentile rank of the distance between two points, among all pairs of points.

    Parameters
    ----------
    points : pandas or Polars DataFrame of shape (n_points, n_axes)
        Coordinates, with the names as index or first column, such as `correspondence(table).columns[[1, 2]]`.
    first, second : str
        The names of the two points.

    Returns
    -------
    float
        The share of pairs whose Euclidean distance is at most that of `first` and `second`.
    """
    points = check_count_table(points, "points")
    coordinates = points.to_numpy()
    distances = np.linalg.norm(coordinates[:, None] - coordinates, axis=2)
    pair_distance = distances[*get_category_indices([first, second], list(points.index))]
    return float(np.mean(distances[np.triu_indices(len(points), 1)] <= pair_distance))
