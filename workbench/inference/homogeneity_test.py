"""Tests against a homogeneous population, since fuzzy C-means finds stable groups even in random differences.

Distinct interests reduce the number of topics per user. A simulation whose users have fewer topics than the
real ones therefore always counts as at least as extreme.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from workbench._numerics.fcm_init import SMALL_SAMPLE_ROWS, PrototypeSearch, sample_rows
from workbench._numerics.sparse_rows import WeightedRows, find_directions
from workbench._utils.validation import make_rng
from workbench.fcm import CosineFCM
from workbench.inference.monte_carlo import compute_p_value, simulate_null
from workbench.inference.null_models import Simulator, build_null_model
from workbench.sessions import Sessions
from workbench.user_filter import FilteredUsers, UserBlock, apply_filter

N_NULL = 39
MAX_PAIR_TOPICS = 100  # Pairs are tested among the most accessed topics.
CRISP_M = 1.001  # For the common start, whose prototypes must not merge.
QUICK_FIT_STEPS = 5
# No null model is exactly true, so J and the lift must exceed it by this share.
MARGIN = 0.02


def one_taste_p_value(
    fcm: CosineFCM,
    kept: FilteredUsers,
    sessions: Sessions | None = None,
    n_null: int = N_NULL,
    random_state: int | None = 0,
) -> float:
    """Return the probability that a homogeneous population would gain as much from profiles as these users.

    The gain is the relative decrease in J from one profile to the model's number. Real and simulated users
    get the same filter and the same quick fit, on a sample.

    Parameters
    ----------
    fcm : CosineFCM
        The fitted model, which gives C and m.
    kept : FilteredUsers
        The result of `filter_users`.
    sessions : Sessions, optional
        The sessions whose counts were filtered. Simulated users then follow a single chain with memory.
        Without them they draw topics by popularity, and staying on a topic cannot be told from an interest.
    n_null : int
        The number of simulations. The smallest possible p-value is 1 / (1 + n_null).
    random_state : int or None
        The seed.
    """
    if not isinstance(kept, FilteredUsers):
        raise ValueError(f"kept must be the result of filter_users; got {type(kept).__name__}.")
    rng = make_rng(random_state)
    real_users, simulate = build_null_model(kept.unfiltered, sessions, kept.alphas["alpha1"], rng)

    def filter_matrix(users: sparse.csr_array) -> sparse.csr_array:
        return apply_filter([UserBlock.from_counts(users)], **kept.alphas)[0][0].counts

    def find_start(rows: WeightedRows) -> np.ndarray:
        search_rng = np.random.default_rng(start_seed)
        search = PrototypeSearch(
            CosineFCM(m=CRISP_M), sample_rows(rows, SMALL_SAMPLE_ROWS, search_rng), search_rng
        )
        seeds = search.seed_prototypes(min(len(fcm.prototypes_), len(search.rows)))
        return search.refine(seeds, 40).prototypes

    def compute_objective(rows: WeightedRows, start: np.ndarray, step_count: int) -> float:
        _, history, _ = CosineFCM(m=fcm.m, max_iter=step_count, tol=0)._iterate(rows, start)
        return history[-1]

    # All fits start from the profiles of one more simulation, so that the search adds no variance.
    reference_users = simulate(rng)
    filtered_users = filter_matrix(reference_users)
    reference_rows = find_directions(filtered_users if filtered_users.nnz else reference_users)
    start_seed = int(rng.integers(2**63))
    common_start = find_start(reference_rows)
    reference_objective = compute_objective(reference_rows, common_start[:1], 1)

    def compute_gain(users: sparse.csr_array) -> float:
        """Return ln(J at one profile / J at C)."""
        if users.nnz < real_users.nnz:
            return np.inf
        users = filter_matrix(users)
        if not users.nnz:
            return 0
        rows = find_directions(users).single_precision
        single_objective = compute_objective(rows, common_start[:1], 1)
        # The common start is too narrow for users who are far more dispersed.
        start = common_start if single_objective < 3 * reference_objective else find_start(rows)
        return np.log(single_objective / compute_objective(rows, start, QUICK_FIT_STEPS))

    return compute_p_value(
        compute_gain(real_users) - MARGIN, _simulate_statistic(compute_gain, simulate, n_null, rng)
    )


def compute_pair_p_values(
    counts: pd.DataFrame, sessions: Sessions | None, pairs: pd.DataFrame, random_state: int | None = 0
) -> np.ndarray:
    """Return, for each `antecedent` and `consequent`, the p-value of their lift in a homogeneous population.

    Each standardized lift is compared with the maximum of every simulation, which corrects for multiple
    tests.
    """
    rng = make_rng(random_state)
    real_users, simulate = build_null_model(counts, sessions, 2, rng)
    topics = np.argsort(-real_users.sum(axis=0), kind="stable")[:MAX_PAIR_TOPICS]

    def count_cooccurrences(users: sparse.csr_array) -> np.ndarray:
        has_accessed = users[:, topics].sign()
        return (has_accessed.T @ has_accessed).toarray()

    # Index 0 is the real data, and the simulations follow.
    joint = np.vstack(
        [[count_cooccurrences(real_users)], _simulate_statistic(count_cooccurrences, simulate, N_NULL, rng)]
    )
    marginal = joint.diagonal(axis1=1, axis2=2)
    expected = marginal[:, :, None] * marginal[:, None] / real_users.shape[0]
    log_lifts = np.log((joint + 1) / (expected + 1))
    log_lifts[0] -= MARGIN
    errors = np.hypot(log_lifts.std(axis=0), 1 / (joint.mean(axis=0) + 1))
    z_scores = (log_lifts - log_lifts.mean(axis=0)) / errors
    has_fewer_topics = marginal[1:].sum(axis=1) < marginal[0].sum()
    null = np.where(has_fewer_topics, np.inf, np.triu(z_scores[1:], 1).max(axis=(1, 2)))
    first, second = (counts.columns[topics].get_indexer(pairs[side]) for side in ("antecedent", "consequent"))
    p_values = [compute_p_value(z_score, null) for z_score in z_scores[0, first, second]]
    return np.where((first < 0) | (second < 0), 1, p_values)


def _simulate_statistic(
    statistic: Callable, simulate: Simulator, n_null: int, rng: np.random.Generator
) -> np.ndarray:
    return simulate_null(lambda seed: statistic(simulate(make_rng(seed))), n_null, int(rng.integers(2**63)))
