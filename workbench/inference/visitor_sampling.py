"""Samples and standard errors with the visitor as the unit."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from workbench._numerics.sparse_rows import concatenate_ranges
from workbench._utils.tasks import run_tasks
from workbench._utils.validation import check_integer, spawn_seeds
from workbench.sessions import Sessions, split_visitors

OUTLIER_FACTOR = 5
MIN_SAMPLED_VISITORS = 1_000


def compute_view_limit(view_counts: np.ndarray) -> float:
    """Return the number of views above which a visitor may be a script: five times the 90th percentile."""
    return OUTLIER_FACTOR * float(np.quantile(view_counts, 0.9, method="lower"))


def truncate_heavy_visitors(sessions: Sessions) -> Sessions:
    """Drop each visitor's views beyond `compute_view_limit`, so that no script dominates a fit."""
    visitor_indices = sessions.visitors()[0]
    view_counts = np.bincount(visitor_indices, sessions.lengths)
    limit = compute_view_limit(view_counts)
    if view_counts.max() <= limit:
        return sessions
    earlier_views = (
        pd.Series(sessions.lengths).groupby(visitor_indices, sort=False).cumsum().to_numpy()
        - sessions.lengths
    )
    return sessions.select_views(concatenate_ranges(earlier_views, sessions.lengths) < limit)


def sample_visitors(sessions: Sessions, view_count: int, random_state: int | None) -> Sessions:
    """Return all sessions of random visitors: about `view_count` views, and at least 1,000 visitors."""
    visitor_indices, visitors = sessions.visitors()
    share = max(view_count / sessions.n_views, MIN_SAMPLED_VISITORS / len(visitors))
    return sessions if share >= 1 else sessions[split_visitors(visitor_indices, share, random_state)]


def map_subsamples[R](
    function: Callable[[np.ndarray, int | None], R],
    visitor_indices: np.ndarray,
    n_resamples: int,
    random_state: int | None,
    *,
    share: float | None = None,
    include_all: bool = False,
    label: str = "Resampling",
) -> list[R]:
    """Return `function(mask, seed)` for `n_resamples` halves of the visitors, in complementary pairs.

    A fit to one half varies as much as a bootstrap fit. Unlike the bootstrap, complementary halves exclude
    each visitor exactly half the time, so no single visitor can make a cluster stable. With a `share`, the
    subsamples have that share of the visitors and are independent, as an estimate of variance requires.
    `include_all` puts the result for all visitors first.
    """
    seeds = spawn_seeds(random_state, check_integer("n_resamples", n_resamples))

    def run_subsample(index: int) -> R:
        if index < 0:
            return function(np.ones(len(visitor_indices), bool), random_state)
        if share is not None:
            return function(split_visitors(visitor_indices, share, seeds[index]), seeds[index])
        half = split_visitors(visitor_indices, 0.5, seeds[index // 2])
        return function(~half if index % 2 else half, seeds[index])

    return run_tasks(run_subsample, range(-1 if include_all else 0, n_resamples), label)


def estimate_mean_per_view(values: np.ndarray, sessions: Sessions) -> tuple[float, float]:
    """Return the weighted sum of per-session `values` per view, and its delta-method standard error."""
    weights = sessions.get_weights()
    view_count = np.sum(weights * sessions.lengths)
    mean = np.sum(weights * values) / view_count
    residuals = np.bincount(sessions.visitors()[0], weights * (values - mean * sessions.lengths))
    variance = np.sum(residuals**2) * len(residuals) / max(len(residuals) - 1, 1)
    return float(mean), float(np.sqrt(variance) / view_count)
