"""Stability of clusters and profiles under refits to halves of the visitors (Hennig, 2007)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from workbench._numerics.mixture import SequenceMixture
from workbench._utils.count_tables import check_count_table
from workbench._utils.display import Result, get_source, render_summary
from workbench._utils.groups import cross_tabulate
from workbench._utils.validation import InsufficientDataError, SampleWeight, copy_with
from workbench.fcm import CosineFCM
from workbench.inference.visitor_sampling import map_subsamples
from workbench.sessions import Sessions, check_sessions

# Hennig's thresholds for the mean Jaccard index.
STABLE_JACCARD = 0.75
DOUBTFUL_JACCARD = 0.6


@dataclass(frozen=True)
class Stability(Result):
    """`table` has each group's `name`, mean Jaccard index (`stability`), `lowest` index and `verdict`."""

    table: pd.DataFrame
    n_resamples: int
    source: str

    @classmethod
    def _from_refits(cls, names: pd.Series, matrices: list[np.ndarray], source: str) -> Stability:
        """Summarize one matrix of `compute_jaccard_matrix` per refit."""
        jaccard = np.max(matrices, axis=2)
        mean = jaccard.mean(axis=0)
        verdict = np.select(
            [mean >= STABLE_JACCARD, mean >= DOUBTFUL_JACCARD], ["stable", "doubtful"], "unstable"
        )
        columns = {"name": names, "stability": mean, "lowest": jaccard.min(axis=0), "verdict": verdict}
        return cls(pd.DataFrame(columns), len(jaccard), source)

    def _repr_html_(self) -> str:
        return render_summary(f"Stability over {self.n_resamples} resamples.", self.source, self.table)


def cluster_stability(
    model: SequenceMixture,
    sessions: Sessions,
    n_resamples: int = 10,
    random_state: int | None = 0,
    *,
    sample_weight: SampleWeight = None,
) -> Stability:
    """Repeat the fit on halves of the visitors, and measure how well each cluster is reproduced.

    Parameters
    ----------
    model : MarkovMixture or HiddenMarkovMixture
        The fitted model. Each refit has its parameters and a new seed, and never a warm start.
    sessions : Sessions
        The training data.
    n_resamples : int
        The number of halves.
    random_state : int or None
        The seed.
    sample_weight : array of shape (n_sessions,) or str, optional
        The weights that the model was fitted with.

    Returns
    -------
    Stability
        `.table` has each cluster's mean Jaccard index with the most similar refitted cluster.
    """
    model._check_weights(sample_weight)
    sessions = check_sessions(sessions)._with_weights(sample_weight).recode(model.categories_)
    matrices = _refit_halves(
        model, sessions, sessions.visitors()[0], n_resamples, random_state, sessions.get_weights()
    )
    return Stability._from_refits(model.names_, matrices, sessions.source)


def profile_stability(
    fcm: CosineFCM, counts: pd.DataFrame, n_resamples: int = 10, random_state: int | None = 0
) -> Stability:
    """Repeat the fit on halves of the users, and measure how well each profile is reproduced.

    Parameters
    ----------
    fcm : CosineFCM
        The fitted model. Each refit has its parameters and a new seed, and never a warm start.
    counts : DataFrame of shape (n_users, n_topics)
        The training data.
    n_resamples : int
        The number of halves.
    random_state : int or None
        The seed.

    Returns
    -------
    Stability
        `.table` has each profile's mean Jaccard index with the most similar refitted profile.
    """
    counts = check_count_table(counts, topics=fcm.prototypes_.columns)
    counts = counts[fcm.predict(counts).notna().to_numpy()]
    matrices = _refit_halves(fcm, counts, np.arange(len(counts)), n_resamples, random_state)
    return Stability._from_refits(fcm.names_, matrices, get_source(counts))


def _refit_halves(
    model: Any,
    data: Any,
    visitor_indices: np.ndarray,
    n_resamples: int,
    random_state: int | None,
    weights: np.ndarray | float = 1,
) -> list[np.ndarray]:
    """Return each half's Jaccard matrix, counting each visitor once; zeros if the half is too small."""
    labels = model.predict(data).to_numpy(int) - 1
    group_count = len(model.weights_)
    # A warm start would bias the result.
    init = model.init if isinstance(getattr(model, "init", None), str) else "search"
    row_weights = weights / np.bincount(visitor_indices)[visitor_indices]

    def refit(mask: np.ndarray, seed: int | None) -> np.ndarray:
        try:
            new_labels = copy_with(model, init=init, random_state=seed).fit(data[mask]).predict(data)
        except InsufficientDataError:
            return np.zeros((group_count, group_count))
        return compute_jaccard_matrix(labels, new_labels.to_numpy(int) - 1, group_count, row_weights)

    return map_subsamples(refit, visitor_indices, n_resamples, random_state)


def compute_jaccard_matrix(
    labels: ArrayLike, other_labels: ArrayLike, group_count: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return the Jaccard index of each group of `labels` with each group of `other_labels`, both from 0."""
    intersections = cross_tabulate(np.asarray(labels), np.asarray(other_labels), (group_count,) * 2, weights)
    unions = intersections.sum(axis=1, keepdims=True) + intersections.sum(axis=0) - intersections
    return intersections / np.maximum(unions, 1e-300)


def compute_matched_jaccard(
    labels: ArrayLike, other_labels: ArrayLike, group_count: int, weights: np.ndarray | None = None
) -> float:
    """Return the mean Jaccard index under the best one-to-one matching of the groups."""
    jaccard = compute_jaccard_matrix(labels, other_labels, group_count, weights)
    return float(jaccard[scipy.optimize.linear_sum_assignment(jaccard, maximize=True)].mean())
