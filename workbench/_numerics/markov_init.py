"""Starting points for EM, which converges only to a local maximum.

A search starts with too many clusters and drops them, with EM steps in between, so it passes through every
smaller K. Plain chains overlap, so they are annealed and the least useful one is removed. Clusters with a
content term are well separated, so they are seeded by k-means++ and the closest pairs are merged.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from workbench._numerics.contexts import DirichletPrior, EncodedSessions, ExpectedCounts, safe_log, sum_by_key
from workbench._numerics.sparse_rows import WeightedRows, build_indicator_matrix, repeat_per_entry, sum_rows
from workbench._utils.tasks import run_tasks
from workbench._utils.validation import copy_with, make_rng, spawn_seeds

# Sample sizes, in stored counts.
BATCH_ENTRIES = 40_000
SAMPLE_ENTRIES = 150_000  # With fewer, small categories change cluster from sample to sample.
MAX_BATCHES = 40

# Annealing raises the likelihoods to a power below 1, so that sessions can still change cluster.
INITIAL_POWER = 0.92
MOMENTUM = 0.9
FINAL_RATE = 0.25  # Short steps average out the noise of the batches.
MAX_EXTRA_ANNEALED = 8
REMOVAL_STEPS = 6
ANNEALING_STEPS = 60
SWEEP_ANNEALING_STEPS = 28
AVERAGING_STEPS = 8

MAX_EXTRA_SEEDS = 24
MAX_MERGED_CELLS = 2_000
SETTLING_STEPS = 10
STEPS_PER_MERGE = 2

MAX_EXHAUSTIVE_CLUSTERS = 4
SEARCH_LABEL = "Searching for clusters"


class Candidate(NamedTuple):
    objective: float
    counts: ExpectedCounts


def draw_random_start(
    rows: WeightedRows, prior: DirichletPrior, cluster_count: int, rng: np.random.Generator
) -> ExpectedCounts:
    """Return clusters that each lie halfway between the pooled chain and one random session."""
    view_counts = sum_rows(rows.values).clip(1e-9)  # A row can be empty.
    odds = np.sqrt(rows.weights) * np.minimum(view_counts, 20)
    indices = rng.choice(len(rows), cluster_count, replace=cluster_count > len(rows), p=odds / odds.sum())
    cell_shares = rows.values[indices].toarray().T / view_counts[indices]
    return ExpectedCounts(np.ones(cluster_count), (cell_shares + prior.mean) * max(prior.strength, 10))


def needs_batches(rows: WeightedRows, entry_count: int = BATCH_ENTRIES) -> bool:
    return rows.values.nnz > 2 * entry_count


@dataclass(frozen=True)
class MarkovSearch:
    """The searches for starting points on `data`, with the steps of the `MarkovMixture` `model`."""

    model: Any
    data: EncodedSessions
    prior: DirichletPrior

    @property
    def uses_merging(self) -> bool:
        return self.data.layout.content_weight > 0 or self.data.layout.order == 0

    def find_start(self, cluster_count: int, search_count: int | None) -> ExpectedCounts:
        """Return the best of `search_count` searches: by default 2 (6 by merging), twice that if large."""
        rows = self.data.rows
        if cluster_count == 1:
            return ExpectedCounts.from_responsibilities(rows, np.ones((1, len(rows))))
        batches = self._draw_batches(SAMPLE_ENTRIES if self.uses_merging else BATCH_ENTRIES)

        def search(seed: int) -> Candidate:
            return self.refine(rows, next(self._iter_starts(batches, cluster_count, seed, is_sweep=False)), 1)

        default_count = (6 if self.uses_merging else 2) * (2 if needs_batches(rows) else 1)
        seeds = spawn_seeds(self.model.random_state, search_count or default_count)
        return _select_best(run_tasks(search, seeds, SEARCH_LABEL))

    def find_all_starts(self, max_clusters: int, search_count: int) -> dict[int, ExpectedCounts]:
        """Return a start for every K up to `max_clusters`, from searches that pass through all."""
        # Chains of order 0 have few parameters.
        (sample,) = self._draw_batches(SAMPLE_ENTRIES if self.data.layout.order else BATCH_ENTRIES, 1)
        batches = [sample] if self.uses_merging else self._draw_batches(BATCH_ENTRIES)

        def search(seed: int) -> list[Candidate]:
            starts = self._iter_starts(batches, max_clusters, seed, is_sweep=True)
            return [self.refine(sample, start) for start in starts]

        searches = run_tasks(search, spawn_seeds(self.model.random_state, search_count), SEARCH_LABEL)
        starts = {len(row[0].counts.sessions): _select_best(row) for row in zip(*searches, strict=True)}
        # At small K the local maxima differ much, so try every way to drop a cluster.
        converge = partial(self.refine, sample, max_iter=6, algorithm="squarem", tol=1e-5)
        for count in range(min(max_clusters - 1, MAX_EXHAUSTIVE_CLUSTERS), 1, -1):
            reduced = [_delete_cluster(starts[count + 1], index) for index in range(count + 1)]
            starts[count] = _select_best(run_tasks(converge, [starts[count], *reduced], SEARCH_LABEL))
        return starts

    def refine(
        self,
        rows: WeightedRows,
        counts: ExpectedCounts,
        max_iter: int = 0,
        algorithm: str = "em",
        tol: float = 0,
    ) -> Candidate:
        """Run EM from `counts`. With `max_iter=0`, only compute their objective."""
        model = copy_with(self.model, max_iter=max_iter, algorithm=algorithm, tol=tol)
        counts, history, _ = model._run_em(rows.single_precision, self.prior, counts)
        return Candidate(history[-1], counts)

    def compute_log_parameters(self, counts: ExpectedCounts) -> tuple[np.ndarray, np.ndarray]:
        """Return ln w and ln p after an M step, in the single precision of the batches."""
        weights, probabilities = self.model._m_step(counts, self.prior)
        return safe_log(weights).astype(np.float32), safe_log(probabilities).astype(np.float32)

    def _compute_responsibilities(self, rows: WeightedRows, counts: ExpectedCounts) -> np.ndarray:
        log_weights, log_probabilities = self.compute_log_parameters(counts)
        return self.model._compute_posterior(rows.values @ log_probabilities, log_weights)[1]

    def _iter_starts(
        self, batches: list[WeightedRows], max_clusters: int, seed: int, is_sweep: bool
    ) -> Iterator[ExpectedCounts]:
        """Yield starts with `max_clusters` clusters, then one fewer, down to 1. A sweep takes fewer steps."""
        rng = make_rng(seed)
        if self.uses_merging:
            sample = batches[rng.integers(len(batches))]
            return self.iter_merged_starts(sample, max_clusters, rng, 0 if is_sweep else SETTLING_STEPS)
        step_count = SWEEP_ANNEALING_STEPS if is_sweep else ANNEALING_STEPS
        return self._iter_annealed_starts(cycle(batches), max_clusters, rng, step_count)

    def _draw_batches(self, entry_count: int, max_batches: int = MAX_BATCHES) -> list[WeightedRows]:
        """Return weighted samples of about `entry_count` stored counts, or all rows if they are few."""
        rows = self.data.rows.single_precision
        entry_count = max(entry_count, 3 * len(self.data.cells))
        if not needs_batches(rows, entry_count):
            return [rows]
        views_per_entry = sum_rows(rows.values) / np.diff(rows.values.indptr).clip(1)
        batch_count = min(2 * rows.values.nnz // entry_count, max_batches)
        return rows.draw_samples(
            entry_count, batch_count, make_rng(self.model.random_state), np.sqrt(views_per_entry)
        )

    # Annealing

    def _iter_annealed_starts(
        self, batches: Iterator[WeightedRows], max_clusters: int, rng: np.random.Generator, step_count: int
    ) -> Iterator[ExpectedCounts]:
        """Remove the extra clusters, then raise the power to 1 over `step_count` steps at each K."""
        initial_count = max_clusters + min(max_clusters // 2 + 2, MAX_EXTRA_ANNEALED)
        counts = draw_random_start(self.data.rows, self.prior, initial_count, rng)
        powers = np.geomspace(INITIAL_POWER, 1, step_count)
        rates = np.linspace(1, FINAL_RATE, step_count)
        for count in range(initial_count, 0, -1):
            if count > max_clusters:
                counts = self._run_steps(batches, counts, [INITIAL_POWER] * REMOVAL_STEPS)
            else:
                counts = self._run_steps(batches, counts, powers, rates, MOMENTUM)
                counts = self._run_steps(batches, counts, [1] * AVERAGING_STEPS, FINAL_RATE)
                yield counts
            if count > 1:
                counts = self._remove_redundant_cluster(next(batches), counts)

    def _run_steps(
        self,
        batches: Iterator[WeightedRows],
        counts: ExpectedCounts,
        powers: ArrayLike,
        rates: ArrayLike = 1,
        momentum: float = 0,
    ) -> ExpectedCounts:
        """Take an EM step on the next batch for each power, with Nesterov's momentum.

        A rate below 1 shortens the step. Extrapolating the square roots keeps the counts non-negative.
        """
        roots = previous = np.sqrt(np.vstack(counts))
        for power, rate in np.broadcast(powers, rates):
            log_weights, log_probabilities = self.compute_log_parameters(counts)
            counts, _ = self.model._e_step(next(batches), power * log_weights, power * log_probabilities)
            target = roots + rate * (np.sqrt(np.vstack(counts)) - roots)
            roots = np.abs(target + momentum * (target - previous))
            previous = target
            counts = ExpectedCounts(roots[0] ** 2, roots[1:] ** 2)
        return counts

    def _remove_redundant_cluster(self, rows: WeightedRows, counts: ExpectedCounts) -> ExpectedCounts:
        """Remove the cluster whose sessions the others explain best, and redistribute those sessions."""
        responsibilities = self._compute_responsibilities(rows, counts).astype(float) + 1e-12
        responsibilities /= responsibilities.sum(axis=0)
        sessions = responsibilities * rows.weights
        # growth[i, j] is the factor by which the weight of j grows if i is removed.
        # einsum replaces BLAS here and below, because BLAS sums depend on the number of threads.
        redistributed = np.einsum(
            "in,jn->ij", sessions / np.maximum(1 - responsibilities, 1e-12), responsibilities
        )
        growth = 1 + redistributed / sessions.sum(axis=1)
        np.fill_diagonal(growth, 0)
        log_likelihood_ratios = np.log(np.einsum("ij,jn->in", growth, responsibilities))
        removed = (log_likelihood_ratios * rows.weights).sum(axis=1).argmax()
        remaining = np.delete(responsibilities * growth[removed][:, None], removed, axis=0)
        return ExpectedCounts.from_responsibilities(rows, remaining / remaining.sum(axis=0))

    # Merging

    def iter_merged_starts(
        self, rows: WeightedRows, max_clusters: int, rng: np.random.Generator, step_count: int = 0
    ) -> Iterator[ExpectedCounts]:
        """Yield starts with `max_clusters` clusters, then one fewer, each after `step_count` more steps."""
        search = self._pool_rare_cells(rows)
        seed_count = max_clusters + min(max_clusters + 6, MAX_EXTRA_SEEDS)
        responsibilities = search._reassign(search._seed_clusters(seed_count, rng), SETTLING_STEPS)
        while len(responsibilities) > 1:
            # A round merges a third of the excess, so that enough disjoint pairs of duplicates exist.
            pair_count = max((len(responsibilities) - max_clusters) // 3, 1)
            merged = search._merge_closest(responsibilities, pair_count)
            responsibilities = search._reassign(merged, STEPS_PER_MERGE)
            if len(responsibilities) <= max_clusters:
                settled = search._reassign(responsibilities, step_count)
                yield ExpectedCounts.from_responsibilities(rows, settled)

    def _pool_rare_cells(self, rows: WeightedRows) -> MarkovSearch:
        """Return the search on `rows`, in which a rare transition counts as content of its outcome.

        A session explains its own rare transitions best, so they would keep it in the cluster of its seed.
        """
        data = self.data._replace(rows=rows)
        if len(data.cells) <= MAX_MERGED_CELLS:
            return replace(self, data=data)
        base = data.layout.base
        outcomes = data.cells % base
        is_rare = rows.column_sums <= np.sort(rows.column_sums)[-MAX_MERGED_CELLS]
        is_pooled = is_rare & (outcomes < data.layout.category_count)  # The end of a session is no content.
        cells, columns = sum_by_key(np.where(is_pooled, outcomes - base, data.cells), rows.values.T)
        pooled_rows = WeightedRows(sparse.csr_array(columns.T), rows.weights)
        data = data._replace(rows=pooled_rows.single_precision, cells=cells)
        return MarkovSearch(self.model, data, self.model._estimate_prior(data)[1])

    def _reassign(self, responsibilities: np.ndarray, step_count: int) -> np.ndarray:
        """Return the (K, n_rows) responsibilities after `step_count` EM steps."""
        for _ in range(step_count):
            counts = ExpectedCounts.from_responsibilities(self.data.rows, responsibilities)
            responsibilities = self._compute_responsibilities(self.data.rows, counts)
        return responsibilities

    def _seed_clusters(self, seed_count: int, rng: np.random.Generator) -> np.ndarray:
        """Assign each row to its nearest k-means++ seed, by Hellinger distance of category shares."""
        rows = self.data.rows
        base = self.data.layout.base
        roots = rows.values @ build_indicator_matrix(self.data.cells % base, base).T
        roots.data = np.sqrt(roots.data / repeat_per_entry(roots, sum_rows(roots)))
        distances = np.empty((seed_count, len(rows)))
        nearest = np.ones(len(rows))
        for index in range(seed_count):
            cumulative = np.cumsum(rows.weights * (nearest + 1e-9))
            row = np.searchsorted(cumulative, rng.random() * cumulative[-1])
            entries = slice(*roots.indptr[row : row + 2])
            cosines = roots @ np.bincount(roots.indices[entries], roots.data[entries], base)
            # The noise splits the rows of a seed that is drawn twice.
            distances[index] = np.maximum(1 - cosines, 0) + 1e-9 * rng.random(len(rows))
            nearest = np.minimum(nearest, distances[index])
        is_nearest = distances.argmin(axis=0) == np.arange(seed_count)[:, None]
        return is_nearest + np.float32(1e-9)

    def _merge_closest(self, responsibilities: np.ndarray, pair_count: int) -> np.ndarray:
        """Merge the `pair_count` disjoint pairs of clusters whose unions decrease the objective least."""
        rows = self.data.rows
        pseudo_counts = (self.prior.strength * self.prior.mean + 1e-30).astype(np.float32)

        def compute_objectives(sessions: np.ndarray, cells: np.ndarray) -> np.ndarray:
            """Return each cluster's term Σ n ln p of the complete-data log-likelihood."""
            cells = cells + pseudo_counts
            context_terms = _sum_x_log_x(self.prior.sum_by_context(cells))
            return _sum_x_log_x(sessions[None] + 1e-30) + _sum_x_log_x(cells) - context_terms

        sessions, cells = ExpectedCounts.from_responsibilities(rows, responsibilities)
        objectives = compute_objectives(sessions, cells)
        pairs = np.array(np.triu_indices(len(sessions), 1))
        merged_objectives = [
            compute_objectives(sessions[block].sum(axis=0), cells[:, block[0]] + cells[:, block[1]])
            for block in np.array_split(pairs, 1 + pairs.shape[1] * len(cells) // 2**20, axis=1)
        ]
        # A merge also loses the entropy of the assignment, about 2 ln 2 √(r_a r_b) per session.
        roots = np.sqrt(responsibilities * rows.weights)
        entropies = 2 * np.log(2) * np.einsum("in,jn->ij", roots, roots)
        losses = objectives[pairs].sum(axis=0) - np.concatenate(merged_objectives) + entropies[*pairs]
        merged = responsibilities.copy()
        absorbed = []
        for _ in range(pair_count):
            first, second = pairs[:, losses.argmin()]
            merged[first] += merged[second]
            absorbed.append(second)
            losses[((pairs == first) | (pairs == second)).any(axis=0)] = np.inf
        return np.delete(merged, absorbed, axis=0)


def _select_best(candidates: Iterable[Candidate]) -> ExpectedCounts:
    return max(candidates, key=lambda candidate: candidate.objective).counts


def _delete_cluster(counts: ExpectedCounts, index: int) -> ExpectedCounts:
    return ExpectedCounts(np.delete(counts.sessions, index), np.delete(counts.cells, index, axis=1))


def _sum_x_log_x(values: np.ndarray) -> np.ndarray:
    return np.einsum("ck,ck->k", values, np.log(values))
