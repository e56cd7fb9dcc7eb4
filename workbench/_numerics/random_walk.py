"""Sampling sessions from Markov chains, one position at a time for all sessions at once."""

import numpy as np
from scipy import sparse

from workbench._numerics.contexts import ChainTable
from workbench._numerics.sparse_rows import compute_offsets, repeat_per_entry

MAX_SESSION_LENGTH = 1_000_000


class RowSampler:
    """Draws a column index from rows of sparse, unnormalized weights."""

    def __init__(self, weights: sparse.csr_array) -> None:
        self.weights = weights
        self.totals = weights.sum(axis=1)
        # One cumulative sum spans all rows, so that one binary search serves draws from different rows.
        self.cumulative = np.cumsum(weights.data / repeat_per_entry(weights, np.maximum(self.totals, 1e-300)))
        self.row_offsets = np.append(0, self.cumulative)[weights.indptr[:-1]]

    def draw_columns(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        targets = self.row_offsets[rows] + rng.uniform(0, 1 - 1e-9, len(rows))
        entries = self.cumulative.searchsorted(targets, side="right")
        return self.weights.indices[np.minimum(entries, self.weights.indptr[1:][rows] - 1)]


def sample_sessions(
    chains: ChainTable, clusters: np.ndarray, lengths: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes and lengths of one session per entry of `clusters`.

    With `lengths=None`, a session continues until it draws the end state.
    """
    layout = chains.layout
    cluster_count = len(chains.first_order)
    outcomes = slice(None if lengths is None else layout.category_count)
    first_order_rows = chains.first_order.swapaxes(0, 1).reshape(-1, layout.base)
    first_order = RowSampler(sparse.csr_array(first_order_rows[:, outcomes]))
    samplers = {level: RowSampler(level.count_matrix[:, outcomes]) for level in chains.levels}

    def draw_views(contexts: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        rows = contexts % layout.base * cluster_count + clusters
        views = first_order.draw_columns(rows, rng)
        allowed_mass = first_order.totals[rows]  # Below 1 if `lengths` excludes the end state.
        # A longer context replaces the draw, with odds of its counts to its pseudo-counts.
        for level, sampler in samplers.items():
            matched, context_rows = level.find_contexts(contexts)
            rows = context_rows * cluster_count + clusters[matched]
            total = sampler.totals[rows] + level.strength * allowed_mass[matched]
            is_replaced = rng.random(len(rows)) * total < sampler.totals[rows]
            views[matched[is_replaced]] = sampler.draw_columns(rows[is_replaced], rng)
            allowed_mass[matched] = total / level.totals[1].take(rows)
        return views

    active = np.arange(len(clusters))
    contexts: np.ndarray = np.full(len(clusters), layout.start_context)
    active_by_position: list[np.ndarray] = []
    views_by_position = []
    while len(active):
        position = len(active_by_position)
        if position > MAX_SESSION_LENGTH:
            raise ValueError(f"A sampled session exceeds {MAX_SESSION_LENGTH:,} views. Pass shorter lengths.")
        views = draw_views(contexts, clusters[active])
        continues = views < layout.category_count if lengths is None else lengths[active] > position
        active = active[continues]
        views = views[continues]
        contexts = layout.get_next_contexts(contexts[continues] * layout.base + views)
        active_by_position.append(active)
        views_by_position.append(views.astype(np.int16))

    session_indices = np.concatenate(active_by_position)
    sampled_lengths = np.bincount(session_indices, minlength=len(clusters))
    positions = np.repeat(np.arange(len(active_by_position)), list(map(len, active_by_position)))
    view_indices = compute_offsets(sampled_lengths)[session_indices] + positions
    codes = np.empty(len(view_indices), np.int16)
    codes[view_indices] = np.concatenate(views_by_position)
    return codes, sampled_lengths
