"""Initial prototypes for fuzzy C-means: greedy k-means++, then swaps that add and remove prototypes.

`model` is the `CosineFCM` whose distance and updates the search uses.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from workbench._numerics.sparse_rows import WeightedRows, repeat_per_entry
from workbench._utils.tasks import check_cancelled, run_tasks
from workbench._utils.validation import copy_with, make_rng, spawn_seeds

SMALL_SAMPLE_ROWS = 4_000
LARGE_SAMPLE_ROWS = 24_000
MIN_ROWS_PER_PROFILE = 100
CANDIDATE_COUNT = 16
SWAP_ROUNDS = 8
MAX_SWAP_SIZE = 5
EXTRA_PROFILES = 8
SEARCH_TOL = 2e-3


class Solution(NamedTuple):
    objective: float
    prototypes: np.ndarray


def search_prototypes(model: Any, rows: WeightedRows, swap_rounds: int) -> np.ndarray:
    """Return the prototypes with the lowest J among `model.n_init` searches."""
    large_sample = sample_rows(rows, LARGE_SAMPLE_ROWS, make_rng(model.random_state))

    def search(seed: int) -> np.ndarray:
        rng = np.random.default_rng(seed)
        small_size = max(SMALL_SAMPLE_ROWS, MIN_ROWS_PER_PROFILE * model.n_profiles)
        small = PrototypeSearch(model, sample_rows(large_sample, small_size, rng), rng)
        prototypes = small.swap_prototypes(small.seed_prototypes(model.n_profiles), swap_rounds)
        return PrototypeSearch(model, large_sample, rng).swap_prototypes(prototypes, swap_rounds // 4)

    starts = run_tasks(search, spawn_seeds(model.random_state, model.n_init), "Searching for profiles")
    updates = [model._update_prototypes(rows, start) for start in starts]
    return min(updates, key=lambda update: update[1])[0]


def search_prototype_path(
    model: Any, rows: WeightedRows, profile_counts: list[int], sample_size: int, seed: int | None
) -> dict[int, np.ndarray]:
    """Return prototypes for each of the ascending `profile_counts` that `rows` allow, from one search.

    It removes prototypes one by one from an oversized fit, then twice adds and removes them again.
    """
    rng = np.random.default_rng(seed)
    search = PrototypeSearch(model, sample_rows(rows, sample_size, rng), rng)
    best: dict[int, Solution] = {}

    def keep_best(prototypes: np.ndarray, max_iter: int) -> None:
        solution = search.refine(prototypes, max_iter)
        if len(prototypes) not in best or solution.objective < best[len(prototypes)].objective:
            best[len(prototypes)] = solution

    lowest = min(profile_counts[0] - 1, len(search.rows))
    highest = min(profile_counts[-1] + 1, len(search.rows))
    oversized = min(profile_counts[-1] + EXTRA_PROFILES, len(search.rows))
    keep_best(search.seed_prototypes(oversized), 8)
    for count in range(oversized, lowest, -1):
        keep_best(search.remove_prototype(best[count].prototypes), 1)
    for _ in range(2):
        for count in range(lowest, highest):
            keep_best(search.add_prototypes(best[count].prototypes, 1), 2)
        for count in range(highest, lowest + 1, -1):
            keep_best(search.remove_prototype(best[count].prototypes), 1)
    final_model = copy_with(model, max_iter=30, tol=SEARCH_TOL / 2)
    return {
        count: final_model._iterate(search.rows, best[count].prototypes, accelerate=True)[0]
        for count in profile_counts
        if count in best
    }


def sample_rows(rows: WeightedRows, row_count: int, rng: np.random.Generator) -> WeightedRows:
    """Return a weighted sample of about `row_count` rows, in single precision, with weights that sum to 1."""
    if len(rows) > row_count:
        (rows,) = rows.draw_samples(row_count * rows.values.nnz // len(rows), 1, rng)
    weights = rows.weights / rows.weights.sum()
    return WeightedRows(rows.values.astype(np.float32), weights.astype(np.float32))


def draw_prototypes(rows: WeightedRows, profile_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the distinct directions of `profile_count` random users."""
    weights = rows.weights.astype(float)
    indices = rng.choice(len(rows), profile_count, replace=False, p=weights / weights.sum())
    return rows.values[indices].toarray().astype(float)


@dataclass(frozen=True)
class PrototypeSearch:
    """The moves of a local search over sets of prototypes."""

    model: Any
    rows: WeightedRows
    rng: np.random.Generator

    def refine(self, prototypes: np.ndarray, max_iter: int) -> Solution:
        model = copy_with(self.model, max_iter=max_iter, tol=SEARCH_TOL, criterion="prototypes")
        prototypes, history, _ = model._iterate(self.rows, prototypes)
        return Solution(history[-1], prototypes)

    def seed_prototypes(self, profile_count: int) -> np.ndarray:
        return self.add_prototypes(draw_prototypes(self.rows, 1, self.rng), profile_count - 1)

    def swap_prototypes(self, prototypes: np.ndarray, round_count: int) -> np.ndarray:
        """In each round, add and remove a decreasing number of prototypes, and keep the result if J falls."""
        best = self.refine(prototypes, 20)
        max_size = min(MAX_SWAP_SIZE, len(prototypes) - 1, len(self.rows) - len(prototypes))
        for round_index in range(round_count if max_size > 0 else 0):
            swap_size = max_size - round_index * max_size // round_count
            prototypes = self.refine(self.add_prototypes(best.prototypes, swap_size), 4).prototypes
            for _ in range(swap_size):
                prototypes, _ = self.model._update_prototypes(self.rows, self.remove_prototype(prototypes))
            best = min(best, self.refine(prototypes, 10), key=lambda solution: solution.objective)
        return best.prototypes

    def add_prototypes(self, prototypes: np.ndarray, count: int) -> np.ndarray:
        """Greedy k-means++: draw candidates in proportion to d², and add the best one."""
        rows = self.rows
        nearest = self.model._compute_squared_distances(rows.values, prototypes).min(axis=0)
        for _ in range(count):
            check_cancelled()
            cumulative = np.cumsum(rows.weights * nearest, dtype=float)
            indices = np.searchsorted(cumulative, self.rng.random(CANDIDATE_COUNT) * cumulative[-1])
            candidates = rows.values[indices].toarray()
            outcomes = np.minimum(self.model._compute_squared_distances(rows.values, candidates), nearest)
            best_index = (outcomes * rows.weights).sum(axis=1).argmin()
            prototypes = np.vstack([prototypes, candidates[best_index]])
            nearest = outcomes[best_index]
        return prototypes

    def remove_prototype(self, prototypes: np.ndarray) -> np.ndarray:
        """Delete one prototype or merge two, whichever increases the crisp objective least."""
        users = self.rows.values
        distances = self.model._compute_squared_distances(users, prototypes)
        labels = distances.argmin(axis=0)
        nearest = distances[labels, np.arange(len(labels))]
        distances[labels, np.arange(len(labels))] = np.inf
        deletion_costs = np.bincount(
            labels, self.rows.weights * (distances.min(axis=0) - nearest), len(prototypes)
        )

        # A cluster's best prototype is parallel to the sum of its users, whose norm is their total cosine.
        flat_indices = repeat_per_entry(users, labels * prototypes.shape[1]) + users.indices
        entries = users.data * repeat_per_entry(users, self.rows.weights)
        sums = np.bincount(flat_indices, entries, prototypes.size).reshape(prototypes.shape)
        products = np.einsum("it,jt->ij", sums, sums)
        squared_norms = products.diagonal()
        norms = np.sqrt(squared_norms)
        merged_norms = np.sqrt(np.add.outer(squared_norms, squared_norms) + 2 * products)
        merge_costs = np.add.outer(norms, norms) - merged_norms
        np.fill_diagonal(merge_costs, np.inf)

        if deletion_costs.min() <= merge_costs.min() or not norms.all():
            return np.delete(prototypes, deletion_costs.argmin(), axis=0)
        first, second = divmod(int(merge_costs.argmin()), len(prototypes))
        merged = (sums[first] + sums[second]) / merged_norms[first, second]
        return np.vstack([np.delete(prototypes, [first, second], axis=0), merged])
