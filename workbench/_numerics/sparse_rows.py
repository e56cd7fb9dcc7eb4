"""Rows of unequal length in flat arrays, and weighted sparse rows that store duplicates once."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from workbench._utils.tasks import map_blocks

# Block sizes that fit the CPU cache.
SESSIONS_PER_BLOCK = 65_536
ROWS_PER_BLOCK = 8_192


def compute_offsets(lengths: np.ndarray) -> np.ndarray:
    """Return the (n + 1,) start index of each row, followed by the total length."""
    return np.append(0, np.cumsum(lengths))


def concatenate_ranges(starts: np.ndarray | int, lengths: np.ndarray) -> np.ndarray:
    """Return `range(start, start + length)` for every row, concatenated."""
    offsets = compute_offsets(lengths)
    shifts: np.ndarray = starts - offsets[:-1]
    indices = np.repeat(shifts, lengths)
    indices += np.arange(offsets[-1])
    return indices


def build_count_matrix(
    columns: np.ndarray, offsets: np.ndarray, column_count: int, dtype: type = float
) -> sparse.csr_array:
    """Count each column index within each row of a flat array. With `dtype=bool`, mark its presence."""
    parts: tuple = np.ones(len(columns), dtype), columns.astype(np.int32), offsets.astype(np.int32)
    counts = sparse.csr_array(parts, shape=(len(offsets) - 1, column_count))
    counts.sum_duplicates()
    return counts


def build_indicator_matrix(keys: np.ndarray, key_count: int) -> sparse.csr_array:
    """Return the (key_count, n) matrix whose product with n rows sums the rows that have the same key."""
    return build_count_matrix(keys, np.arange(len(keys) + 1), key_count, np.int32).T.tocsr()


def repeat_per_entry(matrix: sparse.csr_array, row_values: np.ndarray) -> np.ndarray:
    """Repeat each row's value for each of the row's stored entries."""
    return np.repeat(row_values, np.diff(matrix.indptr))


def sum_rows(matrix: sparse.csr_array) -> np.ndarray:
    """Return the row sums, several times faster than `matrix.sum(axis=1)` for short rows."""
    return matrix @ np.ones(matrix.shape[1])


def hash_sequences(codes: np.ndarray, lengths: np.ndarray, category_count: int) -> np.ndarray:
    """Return a 64-bit hash of each row of `codes` that depends on their order."""
    hashes = pd.util.hash_array(concatenate_ranges(0, lengths) * category_count + codes + 1)
    return np.add.reduceat(hashes, compute_offsets(lengths)[:-1])


def find_unique_rows(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of one row per distinct hash, sorted by hash, and each row's index among those.

    With 64-bit hashes and ten million rows, the probability of a collision is about 1e-5.
    """
    inverse, unique_hashes = pd.factorize(hashes, sort=True, size_hint=ROWS_PER_BLOCK)
    representatives = np.empty(len(unique_hashes), np.int64)
    representatives[inverse] = np.arange(len(hashes))
    return representatives, inverse


class RowBlock(NamedTuple):
    values: sparse.csr_array
    transposed: sparse.csc_array
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class WeightedRows:
    """`values` has shape (n, n_columns). `weights` (n,) is the multiplicity of each row."""

    values: sparse.csr_array
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.weights)

    def __reduce__(self) -> tuple:
        return WeightedRows, (self.values, self.weights)  # Omits the cached properties.

    @cached_property
    def blocks(self) -> list[RowBlock]:
        """The rows in cache-sized blocks. Their order differs, so use them only for sums over rows."""
        block_count = -(-len(self) // max(ROWS_PER_BLOCK, self.values.shape[1]))
        # Sorting by length avoids branch mispredictions in the sparse products.
        order = np.argsort(np.diff(self.values.indptr).astype(np.uint16), kind="stable")
        blocks = []
        for start in range(block_count):
            indices = order[start::block_count]
            values = self.values[indices]
            blocks.append(RowBlock(values, values.T, self.weights[indices]))
        return blocks

    @cached_property
    def transposed(self) -> sparse.csc_array:
        return self.values.T

    @cached_property
    def column_sums(self) -> np.ndarray:
        return (self.weights @ self.values).astype(float)

    @property
    def single_precision(self) -> WeightedRows:
        """The rows as float32, which halves the time of a step."""
        return self if self.values.dtype == np.float32 else self._single_precision

    @cached_property
    def _single_precision(self) -> WeightedRows:
        parts = self.values.data.astype(np.float32), self.values.indices, self.values.indptr
        return WeightedRows(sparse.csr_array(parts, self.values.shape), self.weights.astype(np.float32))

    def with_weights(self, weights: np.ndarray) -> WeightedRows:
        """Return the rows with new `weights`, without those of weight 0."""
        indices = np.flatnonzero(weights > 0)
        return WeightedRows(self.values[indices], weights[indices].astype(self.values.dtype))

    def draw_samples(
        self,
        entry_count: int,
        sample_count: int,
        rng: np.random.Generator,
        importance: np.ndarray | float = 1.0,
    ) -> list[WeightedRows]:
        """Draw importance samples of about `entry_count` stored entries, unbiased for sums over all rows.

        A row's inclusion probability is proportional to its weight times `importance`, and its new weight is
        divided by that probability. The heaviest rows are therefore in every sample. A row recurs at regular
        intervals, so the errors of consecutive samples cancel.
        """
        row_lengths = np.diff(self.values.indptr)
        probabilities = self.weights * importance
        probabilities /= probabilities.max()
        for _ in range(6):  # Redistributes the probability that is clipped at 1.
            probabilities *= entry_count / np.sum(np.minimum(probabilities, 1) * row_lengths)
        repeats = probabilities.clip(1e-30, 1) * sample_count
        probabilities = np.where(repeats > 1, repeats.round(), repeats) / sample_count
        weights = (self.weights / probabilities).astype(self.values.dtype)
        phases = rng.random(len(self))

        def draw_sample(index: int) -> WeightedRows:
            positions = phases + index * probabilities
            indices = np.flatnonzero(positions - np.floor(positions) < probabilities)
            return WeightedRows(self.values[indices], weights[indices])

        return map_blocks(draw_sample, range(sample_count))


def _divide_by_row_sums(matrix: sparse.csr_array) -> sparse.csr_array:
    """Proportional integer rows give bitwise equal results."""
    shares = matrix.data / repeat_per_entry(matrix, sum_rows(matrix))
    return sparse.csr_array((shares, matrix.indices, matrix.indptr), shape=matrix.shape)


def normalize_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    """Scale each non-empty row to unit Euclidean length, so that a dot product is a cosine."""
    rows = _divide_by_row_sums(matrix)
    rows.data /= repeat_per_entry(rows, np.sqrt(sum_rows(rows.power(2))))
    return rows


def find_directions(matrix: sparse.csr_array, row_weights: np.ndarray | None = None) -> WeightedRows:
    """Return the distinct unit vectors of the non-empty rows, weighted by their share of those rows."""
    lengths = np.diff(matrix.indptr)
    non_empty = np.flatnonzero(lengths)
    if not len(non_empty):
        raise ValueError("counts is all zeros. At least one user with an access is required.")
    shares = _divide_by_row_sums(matrix)
    column_hashes = pd.util.hash_array(np.arange(1, matrix.shape[1] + 1))
    entry_hashes = pd.util.hash_array(shares.data.view(np.uint64) ^ column_hashes[matrix.indices])
    unique_indices, inverse = find_unique_rows(np.add.reduceat(entry_hashes, matrix.indptr[non_empty]))
    representatives = non_empty[unique_indices]
    # Sorting by length avoids branch mispredictions in the sparse products.
    order = np.argsort(lengths[representatives].astype(np.int16), kind="stable")
    totals = np.bincount(inverse, None if row_weights is None else row_weights[non_empty])
    weights = totals / totals.sum()
    return WeightedRows(normalize_rows(shares[representatives[order]]), weights[order])
