"""Simulators of a homogeneous population: users like the real ones, who all have the same interests."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from workbench._numerics.sparse_rows import concatenate_ranges, repeat_per_entry, sum_rows
from workbench._utils.count_tables import (
    CELLS_PER_BLOCK,
    convert_block_to_sparse,
    convert_table_to_sparse,
    map_count_blocks,
)
from workbench.inference.visitor_sampling import compute_view_limit
from workbench.sessions import Sessions, check_sessions

SAMPLE_VIEWS = 80_000
MIN_SAMPLE_USERS = 200
MIN_BITS_BY_ORDER = frozendict({4: 0.06, 3: 0.03, 2: 0.015})  # The gain that justifies each order.
SWAP_ROUNDS = 6

type Simulator = Callable[[np.random.Generator], sparse.csr_array]


def build_null_model(
    counts: pd.DataFrame, sessions: Sessions | None, min_accesses: float, rng: np.random.Generator
) -> tuple[sparse.csr_array, Simulator]:
    """Return a sample of the users with at least `min_accesses`, and a simulator of homogeneous ones."""
    totals = np.concatenate(map_count_blocks(lambda block: block.sum(axis=1), counts))
    if sessions is not None:
        visitor_indices = check_sessions(sessions).visitors()[0]
        is_topic = np.isin(sessions.categories, counts.columns)[
            sessions.codes
        ]  # Goals may have been dropped.
        session_totals = np.add.reduceat(is_topic, sessions.starts, dtype=int)
        if not np.array_equal(totals, np.bincount(visitor_indices, session_totals)):
            raise ValueError(
                "sessions are not the sessions that were filtered. Use filter_users(sessions.counts())."
            )
    users = rng.permutation(np.flatnonzero(totals >= min(min_accesses, totals.max())))
    # Outliers may be scripts, whose views must not be redistributed to people.
    users = users[totals[users] <= compute_view_limit(totals[users])]
    sample_size = max(int(np.searchsorted(np.cumsum(totals[users]), SAMPLE_VIEWS)), MIN_SAMPLE_USERS)
    users = np.sort(users[:sample_size])
    sample = convert_table_to_sparse(counts.iloc[users], counts.columns)
    if sessions is None:
        return sample, partial(swap_topics if (sample.data == 1).all() else draw_multinomial, sample)
    is_sampled = np.repeat(np.isin(visitor_indices, users), sessions.lengths)
    return sample, build_splicer(sessions.select_views(is_sampled & is_topic).recode(list(counts.columns)))


def draw_multinomial(counts: sparse.csr_array, rng: np.random.Generator) -> sparse.csr_array:
    """Keep each user's total, and draw topics by overall popularity."""
    totals = np.ceil(sum_rows(counts)).astype(np.int64)
    popularity = counts.sum(axis=0) / counts.sum()
    blocks = np.array_split(totals, 1 + len(totals) * len(popularity) // CELLS_PER_BLOCK)
    return sparse.vstack(
        [convert_block_to_sparse(rng.multinomial(block, popularity)) for block in blocks], "csr"
    )


def swap_topics(counts: sparse.csr_array, rng: np.random.Generator) -> sparse.csr_array:
    """Randomize a binary matrix with fixed margins: users with equally many of half the topics swap those."""
    user_count, topic_count = counts.shape
    users = repeat_per_entry(counts, np.arange(user_count))
    for _ in range(SWAP_ROUNDS):
        is_swapped = (rng.permutation(topic_count) % 2 == 0)[counts.indices]
        swapping_users = users[is_swapped]
        partners = _permute_within_groups(np.bincount(swapping_users, minlength=user_count), rng)
        users[is_swapped] = partners[swapping_users]
    return sparse.csr_array((counts.data, (users, counts.indices)), counts.shape)


def build_splicer(sessions: Sessions) -> Simulator:
    """Return a simulator that swaps the tails of sessions with equal contexts and equal remaining lengths.

    Every single chain of that order gives the spliced sessions the same likelihood as the real ones. They are
    therefore a draw from it, with the same lengths and visitors, and no chain has to be fitted.
    """
    views = np.arange(sessions.n_views)
    visitors = np.repeat(sessions.visitors()[0], sessions.lengths)
    positions = concatenate_ranges(0, sessions.lengths)
    topic_count = len(sessions.categories)

    def encode_lags(*lags: int) -> np.ndarray:
        lagged = [np.where(positions >= lag, np.roll(sessions.codes, lag) + 1, 0) for lag in lags]
        return np.ravel_multi_index(lagged, [topic_count + 1] * len(lagged))

    def compute_entropy(order: int, oldest_lag: int) -> float:
        """Return the bits per view, given the last `order - 1` views and the view `oldest_lag` steps back."""
        lags = [*range(1, order), oldest_lag]
        joint = np.unique_counts(encode_lags(0, *lags)[positions > order]).counts
        contexts = np.unique_counts(encode_lags(*lags)[positions > order]).counts
        return float(contexts @ np.log2(contexts) - joint @ np.log2(joint)) / max(int(joint.sum()), 1)

    # Memory decays and a visitor's interests do not, so a lag counts only if it beats the next larger one.
    supported_orders = (
        order
        for order, min_bits in MIN_BITS_BY_ORDER.items()
        if compute_entropy(order, order + 1) - compute_entropy(order, order) > min_bits
    )
    contexts = pd.factorize(encode_lags(*range(1, next(supported_orders, 1) + 1)))[0]
    remaining_lengths = np.repeat(sessions.lengths, sessions.lengths) - positions
    groups = pd.factorize(contexts * (remaining_lengths.max() + 1) + remaining_lengths)[0]

    def simulate(rng: np.random.Generator) -> sparse.csr_array:
        partners = _permute_within_groups(groups, rng)
        predecessors = np.where(positions[partners] > 0, partners - 1, views)
        for _ in range(int(sessions.lengths.max()).bit_length()):  # Pointer jumping to the session's start.
            predecessors = predecessors[predecessors]
        first_views = partners[predecessors]
        entries = np.ones(len(views)), (visitors[first_views], sessions.codes)
        return sparse.csr_array(entries, (visitors.max() + 1, topic_count))

    return simulate


def _permute_within_groups(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a random permutation that maps each index to one in the same group."""
    permutation = np.empty(len(groups), np.int64)
    sources, targets = np.argsort(groups + rng.random((2, len(groups))))
    permutation[targets] = sources
    return permutation
