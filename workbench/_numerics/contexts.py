"""Sparse contexts of variable-order Markov chains: their integer codes, their counts and their lookup.

A *context* is the last `order` views. A *cell* is a context followed by an *outcome*, the next view. Both are
integers in base V + 1, with the latest view as the last digit. The digit V stands for the start of the
session in a context, and for its end in an outcome. The content term has context -1, so its cells are
negative.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from scipy import sparse

from workbench._numerics.sparse_rows import (
    ROWS_PER_BLOCK,
    SESSIONS_PER_BLOCK,
    WeightedRows,
    build_count_matrix,
    build_indicator_matrix,
    compute_offsets,
    concatenate_ranges,
    find_unique_rows,
    hash_sequences,
    repeat_per_entry,
)
from workbench._utils.tasks import map_blocks

MAX_ORDER = 5  # Six digits in base 1,001 fit in 64 bits.
LOG_ZERO = -1e10  # Replaces ln 0, so that sums stay finite.
MIN_STRENGTH = 1e-200  # Replaces a prior strength of 0, so that a context without counts has a distribution.


@dataclass(frozen=True)
class CellLayout:
    """The cells of a model, and its `unit`. With `order=0`, every view has the start as its context."""

    category_count: int
    order: int = 1
    end_state: bool = False
    content_weight: float = 0.0
    ignored_codes: tuple[int, ...] = ()
    unit: str = "sessions"

    @property
    def base(self) -> int:
        return self.category_count + 1

    @property
    def start_context(self) -> int:
        return self.base ** max(self.order, 1) - 1

    def get_next_contexts(self, cells: np.ndarray) -> np.ndarray:
        """Return the context that follows each cell."""
        return cells % (self.start_context + 1) if self.order else np.full_like(cells, self.start_context)

    def truncate_cells(self, cells: np.ndarray, order: int) -> np.ndarray:
        """Keep only the last `order` views of each cell's context."""
        return np.where(cells < 0, cells, cells % self.base ** (order + 1))

    def encode_views(self, codes: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Return the (n_views,) cell of each view, for sessions that begin at the indices `starts`."""
        lagged: np.ndarray = codes.astype(np.int32 if self.start_context * self.base < 2**30 else np.int64)
        cells = lagged.copy()
        for lag in range(1, max(self.order, 1) + 1):
            lagged = np.roll(lagged, 1)
            lagged[starts if self.order else slice(None)] = self.category_count
            cells += lagged * self.base**lag
        return cells


class EncodedSessions(NamedTuple):
    """Sessions as sparse counts of cells. Units, which are sessions or visitors, share a row if equal."""

    layout: CellLayout
    rows: WeightedRows  # (n_rows, n_cells)
    cells: np.ndarray  # (n_cells,) the cells that occur, ascending
    row_index: np.ndarray  # (n_sessions,) each session's row
    representatives: np.ndarray  # (n_rows,) a session of each row
    session_counts: np.ndarray  # (n_rows,) the total weight of each row's sessions

    def sum_by_category(self, cell_counts: np.ndarray) -> np.ndarray:
        """Return the (V, K) views of each category, given (n_cells, K) counts."""
        base = self.layout.base
        outcomes = np.where(self.cells < 0, base - 1, self.cells % base)  # The content term has no views.
        return (build_indicator_matrix(outcomes, base) @ cell_counts)[:-1]

    def with_weights(self, weights: np.ndarray) -> EncodedSessions:
        """Return the rows of single sessions, given each session's weight."""
        totals = np.bincount(self.row_index, weights)
        return self._replace(rows=WeightedRows(self.rows.values, totals), session_counts=totals)

    def sum_by_visitor(self, visitor_indices: np.ndarray, weights: np.ndarray) -> EncodedSessions:
        """Return rows that each sum a visitor's sessions, given each session's visitor and weight."""
        visitor_count = int(visitor_indices.max()) + 1
        visitor_representatives = np.empty(visitor_count, int)
        visitor_representatives[visitor_indices] = np.arange(len(weights))
        visitor_weights = weights[visitor_representatives]
        if (visitor_weights[visitor_indices] != weights).any():
            raise ValueError("With unit='visitors', all of a visitor's sessions need the same sample_weight.")
        hashes = np.zeros(visitor_count, np.uint64)
        np.add.at(hashes, visitor_indices, pd.util.hash_array(self.row_index + 1))
        visitors, visitor_rows = find_unique_rows(hashes)
        row_counts = sparse.csr_array((np.ones(len(weights)), (visitor_indices, self.row_index)))
        values = (row_counts[visitors] @ self.rows.values).sorted_indices()
        row_index = visitor_rows[visitor_indices]
        return EncodedSessions(
            replace(self.layout, unit="visitors"),
            WeightedRows(values, np.bincount(visitor_rows, visitor_weights)),
            self.cells,
            row_index,
            visitor_representatives[visitors],
            np.bincount(row_index, weights),
        )


def encode_sessions(
    codes: np.ndarray, lengths: np.ndarray, categories: list[str], layout: CellLayout
) -> EncodedSessions:
    """Count the cells of each session. Row order depends on neither session order nor category order."""
    starts = compute_offsets(lengths)[:-1]
    if layout.ignored_codes:
        is_kept = ~np.isin(codes, layout.ignored_codes)
        return _encode_kept_views(
            codes[is_kept], np.add.reduceat(is_kept, starts, dtype=int), categories, layout
        )
    representatives, row_index = find_unique_rows(_hash_sessions(codes, lengths, starts, categories, layout))

    def count_block(indices: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
        view_indices = concatenate_ranges(starts[indices], lengths[indices])
        return _count_cells(codes[view_indices], lengths[indices], layout)

    block_count = -(-len(representatives) // ROWS_PER_BLOCK)
    blocks = map_blocks(count_block, np.array_split(representatives, block_count))
    cells = np.unique(np.concatenate([block_cells for _, block_cells in blocks])).astype(np.int64)
    for counts, block_cells in blocks:  # Renumbers each block's columns.
        counts.resize(counts.shape[0], len(cells))
        counts.indices[:] = cells.searchsorted(block_cells)[counts.indices]
    counts = sparse.vstack([counts for counts, _ in blocks], "csr")
    rows = WeightedRows(counts, np.bincount(row_index).astype(float))
    return EncodedSessions(layout, rows, cells, row_index, representatives, rows.weights)


def encode_sequences(codes: np.ndarray, lengths: np.ndarray, category_count: int) -> EncodedSessions:
    """Give each distinct sequence a row and a column. `cells` holds a session index for each column."""
    representatives, row_index = find_unique_rows(hash_sequences(codes, lengths, category_count))
    rows = WeightedRows(
        sparse.eye_array(len(representatives), format="csr"), np.bincount(row_index).astype(float)
    )
    return EncodedSessions(
        CellLayout(category_count), rows, representatives, row_index, representatives, rows.weights
    )


def _encode_kept_views(
    codes: np.ndarray, lengths: np.ndarray, categories: list[str], layout: CellLayout
) -> EncodedSessions:
    """Encode sessions that may have length 0. Those share a last row without counts."""
    non_empty = np.flatnonzero(lengths)
    if not len(non_empty):
        no_counts = WeightedRows(sparse.csr_array((1, 1)), np.array([len(lengths)], float))
        zero = np.zeros(1, int)
        return EncodedSessions(layout, no_counts, zero, np.zeros(len(lengths), int), zero, no_counts.weights)
    data = encode_sessions(codes, lengths[non_empty], categories, replace(layout, ignored_codes=()))
    row_index = np.full(len(lengths), len(data.rows))
    row_index[non_empty] = data.row_index
    weights = np.bincount(row_index).astype(float)
    data.rows.values.resize(len(weights), len(data.cells))
    representatives = np.append(non_empty[data.representatives], lengths.argmin())[: len(weights)]
    return EncodedSessions(
        layout, WeightedRows(data.rows.values, weights), data.cells, row_index, representatives, weights
    )


def _count_cells(
    codes: np.ndarray, lengths: np.ndarray, layout: CellLayout
) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the sessions' counts, and the ascending cells of their columns."""
    view_offsets = cell_offsets = compute_offsets(lengths)
    cells = layout.encode_views(codes, view_offsets[:-1])
    if layout.end_state:
        last_cells = cells[view_offsets[1:] - 1]
        end_cells = layout.get_next_contexts(last_cells) * layout.base + layout.category_count
        cells = np.insert(cells, view_offsets[1:], end_cells)
        cell_offsets = compute_offsets(lengths + 1)
    columns, column_cells = pd.factorize(cells, sort=True)
    counts = build_count_matrix(columns, cell_offsets, len(column_cells))
    if layout.content_weight:
        content = build_count_matrix(codes, view_offsets, layout.category_count)
        content.data *= repeat_per_entry(content, layout.content_weight / lengths)
        counts = sparse.hstack([content, counts], format="csr")
        column_cells = np.append(np.arange(-layout.base, -1), column_cells)
    return counts, column_cells


def _hash_sessions(
    codes: np.ndarray, lengths: np.ndarray, starts: np.ndarray, categories: list[str], layout: CellLayout
) -> np.ndarray:
    """Sum a random 64-bit key per cell, so that sessions with equal counts have equal hashes.

    Keys depend on category names, not indices. The counts determine the end and the content term too.
    """
    ranks = np.append(np.argsort(np.argsort(categories)), layout.category_count)
    key_table = np.random.default_rng(0).integers(2**64, size=(layout.base, layout.base), dtype=np.uint64)
    pair_keys = key_table[np.ix_(ranks, ranks)].ravel()

    def hash_block(first_session: int) -> np.ndarray:
        offsets = compute_offsets(lengths[first_session : first_session + SESSIONS_PER_BLOCK])
        first_view = int(starts[first_session])
        cells = layout.encode_views(codes[first_view : first_view + int(offsets[-1])], offsets[:-1])
        if layout.order < 2:
            return np.add.reduceat(pair_keys.take(cells), offsets[:-1])
        keys = np.zeros(len(cells), np.uint64)
        for lag in range(layout.order):
            keys = pd.util.hash_array(keys + pair_keys.take(cells // layout.base**lag % len(pair_keys)))
        return np.add.reduceat(keys, offsets[:-1])

    return np.concatenate(map_blocks(hash_block, range(0, len(lengths), SESSIONS_PER_BLOCK)))


def safe_log(probabilities: np.ndarray) -> np.ndarray:
    """Return the logarithm, with `LOG_ZERO` for 0."""
    with np.errstate(divide="ignore"):
        logarithms = np.log(probabilities)
    return np.maximum(logarithms, LOG_ZERO, out=logarithms)


def sum_by_key(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct `keys`, ascending, and the sum of the rows of `values` for each."""
    unique_keys, inverse = np.unique(keys, return_inverse=True)
    return unique_keys, build_indicator_matrix(inverse, len(unique_keys)) @ values


def _search_sorted(keys: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the `queries` that are among the sorted `keys`, and their indices in `keys`."""
    key_indices = np.searchsorted(keys, queries).clip(max=len(keys) - 1)
    query_indices = np.flatnonzero(keys[key_indices] == queries)
    return query_indices, key_indices[query_indices]


@dataclass(frozen=True, eq=False)
class BackoffLevel:
    """The `counts` (n_cells, K) of the ascending `cells` whose contexts have `order` views.

    Each context also gets `strength` pseudo-counts, distributed as in the context without its oldest view.
    """

    order: int
    base: int
    strength: float
    cells: np.ndarray
    counts: np.ndarray

    @cached_property
    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """The contexts that occur, and their (n_contexts, K) counts including pseudo-counts."""
        contexts, totals = sum_by_key(self.cells // self.base, self.counts)
        return contexts, totals + self.strength

    @cached_property
    def count_matrix(self) -> sparse.csr_array:
        """The counts in shape (n_contexts x K, V + 1)."""
        contexts, totals = self.totals
        cluster_count = totals.shape[1]
        first_rows = np.searchsorted(contexts, self.cells // self.base) * cluster_count
        rows = np.add.outer(first_rows, np.arange(cluster_count)).ravel()
        columns = np.repeat(self.cells % self.base, cluster_count)
        return sparse.csr_array((self.counts.ravel(), (rows, columns)), (totals.size, self.base))

    def find_contexts(self, contexts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the `contexts` whose last `order` views occur, and their rows in `totals`."""
        return _search_sorted(self.totals[0], np.where(contexts < 0, -1, contexts % self.base**self.order))

    def estimate_strength(self, shorter_probabilities: np.ndarray) -> float:
        """Return the strength that maximizes the Dirichlet-multinomial likelihood of the counts."""
        context_counts = self.totals[1] - self.strength
        log_gamma = scipy.special.gammaln

        def compute_negative_log_likelihood(log_strength: float) -> float:
            strength = np.exp(log_strength)
            pseudo_counts = strength * shorter_probabilities
            cell_terms = log_gamma(self.counts + pseudo_counts) - log_gamma(pseudo_counts)
            return np.sum(log_gamma(context_counts + strength) - log_gamma(strength)) - cell_terms.sum()

        optimum = scipy.optimize.minimize_scalar(
            compute_negative_log_likelihood, bounds=(0, 9), options={"xatol": 0.1}
        )
        return float(np.exp(optimum.x))


@dataclass(frozen=True, eq=False)
class ChainTable:
    """Each cluster's probability of any cell, observed or not.

    `first_order` has shape (K, V + 2, V + 1). Its rows are the categories, the start and the content term, so
    a first-order cell is a flat index into one cluster's matrix. `levels` refine it for orders 2, 3 and so
    on.
    """

    layout: CellLayout
    first_order: np.ndarray
    levels: tuple[BackoffLevel, ...] = ()

    @classmethod
    def from_first_order(
        cls, initial: np.ndarray, transitions: np.ndarray, leaving: np.ndarray | None
    ) -> ChainTable:
        """The inverse of `split_first_order`. The content term is set to `initial`."""
        cluster_count, category_count = initial.shape
        table = np.zeros((cluster_count, category_count + 2, category_count + 1))
        table[:, -2:, :-1] = initial[:, None]
        table[:, :-2, :-1] = transitions
        if leaving is not None:
            table[:, :-2] *= 1 - leaving[:, :, None]
            table[:, :-2, -1] = leaving
        return cls(CellLayout(category_count, end_state=leaving is not None), table)

    def split_first_order(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Return the initial probabilities, the transitions given that a session continues, and p(end)."""
        transitions = self.first_order[:, :-2, :-1]
        transitions = np.where(transitions.any(axis=2, keepdims=True), transitions, 1)  # If it always ends.
        leaving = self.first_order[:, :-2, -1] if self.layout.end_state else None
        return self.first_order[:, -2, :-1], transitions / transitions.sum(axis=2, keepdims=True), leaving

    def spread_first_order(self, cells: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return all possible first-order cells of this single chain, and the sums of `counts` for them."""
        possible_cells = np.flatnonzero(self.first_order)
        flat_indices = self.layout.truncate_cells(cells, 1) % self.first_order.size
        indicator = build_indicator_matrix(possible_cells.searchsorted(flat_indices), len(possible_cells))
        return possible_cells, indicator @ counts

    def with_first_order(self, cells: np.ndarray, probabilities: np.ndarray) -> ChainTable:
        """Return first-order chains in this layout, from (n_cells, K) `probabilities`."""
        table = np.zeros((probabilities.shape[1], *self.first_order.shape[1:]))
        table.reshape(len(table), -1)[:, cells] = probabilities.T
        return ChainTable(self.layout, table)

    def get_probabilities(self, cells: np.ndarray) -> np.ndarray:
        """Return (n_cells, K) p(outcome | context), backing off to shorter contexts."""
        flat_table = self.first_order.reshape(len(self.first_order), -1).T
        probabilities = flat_table[self.layout.truncate_cells(cells, 1)]
        for level in self.levels:
            matched, context_rows = level.find_contexts(cells // level.base)
            truncated = self.layout.truncate_cells(cells[matched], level.order)
            observed, cell_rows = _search_sorted(level.cells, truncated)
            counts = level.strength * probabilities[matched]
            counts[observed] += level.counts[cell_rows]
            probabilities[matched] = np.maximum(counts / level.totals[1][context_rows], MIN_STRENGTH)
        return probabilities

    def predict_outcomes(self, contexts: np.ndarray, cluster_probabilities: np.ndarray) -> np.ndarray:
        """Return (n, V + 1) p(outcome | context), averaged over (n, K) `cluster_probabilities`."""
        base = self.layout.base
        cluster_count = len(self.first_order)

        def mix_rows(rows: np.ndarray, weights: np.ndarray, matrix: np.ndarray) -> np.ndarray:
            columns = np.add.outer(rows * cluster_count, np.arange(cluster_count)).ravel()
            parts = weights.ravel(), columns, np.arange(len(rows) + 1) * cluster_count
            return sparse.csr_array(parts, (len(rows), matrix.shape[0])) @ matrix

        probabilities = np.zeros((len(contexts), base))
        remainder = cluster_probabilities.copy()
        for level in reversed(self.levels):
            matched, context_rows = level.find_contexts(contexts)
            weights = remainder[matched] / level.totals[1][context_rows]
            probabilities[matched] += mix_rows(context_rows, weights, level.count_matrix)
            remainder[matched] = weights * level.strength
        matrix = self.first_order.swapaxes(0, 1).reshape(-1, base)
        return probabilities + mix_rows(contexts % base, remainder, matrix)

    def with_levels(self, cells: np.ndarray, counts: np.ndarray, strengths: list[float] | None) -> ChainTable:
        """Add the levels that `counts` (n_cells, K) of `cells` give. `strengths=None` estimates those."""
        table = self
        base = self.layout.base
        for order in range(2, self.layout.order + 1):
            oldest_views = cells // base ** (order - 1) % base
            is_long_enough = (cells >= 0) & (oldest_views < self.layout.category_count)
            if not is_long_enough.any():
                break
            truncated = self.layout.truncate_cells(cells[is_long_enough], order)
            level = BackoffLevel(order, base, 1, *sum_by_key(truncated, counts[is_long_enough]))
            if strengths is None:
                strength = level.estimate_strength(table.get_probabilities(level.cells))
            else:
                strength = max(strengths[order - 2], MIN_STRENGTH)
            table = replace(table, levels=(*table.levels, replace(level, strength=strength)))
        return table

    def reorder_clusters(self, order: np.ndarray) -> ChainTable:
        levels = tuple(replace(level, counts=level.counts[:, order]) for level in self.levels)
        return ChainTable(self.layout, self.first_order[order], levels)


class DirichletPrior:
    """`strength` pseudo-counts for every context, distributed over its cells as `mean`.

    `mean` has shape (n_cells, 1) or (n_cells, K). `contexts` has each cell's context, in sorted runs.
    """

    def __init__(self, mean: np.ndarray, strength: float, contexts: np.ndarray) -> None:
        self.mean = mean
        self.strength = np.float64(max(strength, MIN_STRENGTH))  # Must not underflow beside float32 counts.
        self.contexts = contexts
        self._starts = np.flatnonzero(np.diff(contexts, prepend=contexts[0] - 1))
        self._lengths = np.diff(self._starts, append=len(contexts))

    def sum_by_context(self, values: np.ndarray) -> np.ndarray:
        """Return the (n_contexts, K) sums of (n_cells, K) `values`."""
        return np.add.reduceat(values, self._starts)

    def get_context_totals(self, values: np.ndarray) -> np.ndarray:
        """Return, for each cell, the sum of (n_cells, K) `values` over the cells of its context."""
        return np.repeat(self.sum_by_context(values), self._lengths, axis=0)

    @cached_property
    def _unobserved_mean(self) -> np.ndarray:
        return np.maximum(1 - self.sum_by_context(self.mean), 0)

    def compute_penalty(self, probabilities: np.ndarray) -> float:
        """Return `strength` x KL(`mean` ‖ `probabilities`): the negative log density, 0 at the mode."""
        unobserved = np.maximum(1 - self.sum_by_context(probabilities), 1e-300)
        divergence = np.sum(self._unobserved_mean * np.log(self._unobserved_mean / unobserved + 1e-300))
        divergence += np.sum(self.mean * np.log(self.mean / (probabilities + 1e-300) + 1e-300))
        return self.strength * float(divergence)


class ExpectedCounts(NamedTuple):
    """The sufficient statistics that the E step passes to the M step."""

    sessions: np.ndarray  # (K,)
    cells: np.ndarray  # (n_cells, K)

    @classmethod
    def from_responsibilities(cls, rows: WeightedRows, responsibilities: np.ndarray) -> ExpectedCounts:
        """Sum `rows`, weighted by (K, n_rows) `responsibilities`."""
        weights = responsibilities * rows.weights
        return cls(weights.sum(axis=1), rows.transposed @ weights.T)
