"""Starting points for hidden Markov mixtures: too many random states, merged one pair at a time.

From random parameters, EM often leaves two states on one category and one state on two.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import xlogy

from workbench._numerics.forward_backward import HiddenChains

MAX_EXTRA_STATES = 8
FIRST_ITERATIONS = 4


def search_states(
    refine_counts: Callable[[HiddenChains, int], HiddenChains],
    shape: tuple[int, int],
    view_counts: np.ndarray,
    rng: np.random.Generator,
) -> HiddenChains:
    """Return expected counts for `shape` = (K, S). `refine_counts(counts, n)` runs n iterations of EM."""
    cluster_count, target_count = shape
    state_count = target_count + min(target_count, MAX_EXTRA_STATES)
    shape = cluster_count, state_count
    transitions = rng.dirichlet(np.ones(state_count), shape) + rng.uniform(0, 3) * np.eye(state_count)
    emissions = view_counts * rng.gamma(0.5, size=(*shape, len(view_counts)))
    counts = refine_counts(
        HiddenChains(np.ones(cluster_count), np.ones(shape), transitions, emissions), FIRST_ITERATIONS
    )
    for _ in range(state_count - target_count):
        counts = refine_counts(_merge_closest_states(counts), 1)
    return counts


def _merge_closest_states(counts: HiddenChains) -> HiddenChains:
    """In each cluster, merge the two states whose union decreases the likelihood of the emissions least."""
    emissions = counts.emissions
    cluster_count, state_count = counts.initial.shape
    first, second = np.triu_indices(state_count, 1)
    scores = _score_counts(emissions)
    losses = scores[:, first] + scores[:, second] - _score_counts(emissions[:, first] + emissions[:, second])
    merging = np.empty((cluster_count, state_count - 1, state_count))
    for cluster, pair in enumerate(losses.argmin(axis=1)):
        matrix = np.eye(state_count)
        matrix[first[pair], second[pair]] = 1
        merging[cluster] = np.delete(matrix, second[pair], axis=0)
    transitions = merging @ counts.transitions @ merging.mT
    return HiddenChains(counts.weights, np.matvec(merging, counts.initial), transitions, merging @ emissions)


def _score_counts(counts: np.ndarray) -> np.ndarray:
    """Return Σ n ln(n / Σ n) over the last axis."""
    totals = counts.sum(axis=-1)
    return xlogy(counts, counts).sum(axis=-1) - xlogy(totals, totals)
