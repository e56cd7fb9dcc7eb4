"""A mixture of hidden Markov models, fitted by EM (Rabiner 1989; Helske and Helske 2019).

    p(x) = Σ_k w_k Σ_z π_k(z_1) b_k(x_1 | z_1) Π_t a_k(z_t | z_t-1) b_k(x_t | z_t)

The hidden path z has one state per view. As in `markov.py`, a unit is a row of counts, but its columns are
whole sequences c: ln p_k(x) = Σ_c n(x, c) ln p_k(c), and the forward recursion gives ln p_k(c).
"""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from threadpoolctl import threadpool_limits

from workbench._numerics.contexts import EncodedSessions, encode_sequences, safe_log
from workbench._numerics.forward_backward import HiddenChains, SequenceBlock, order_by_position, run_viterbi
from workbench._numerics.hidden_init import search_states
from workbench._numerics.mixture import SequenceMixture
from workbench._numerics.random_walk import RowSampler
from workbench._numerics.sparse_rows import WeightedRows
from workbench._numerics.squarem import Squarem
from workbench._utils.display import set_source
from workbench._utils.groups import make_group_index, name_groups
from workbench._utils.tasks import map_blocks, run_tasks
from workbench._utils.validation import (
    SampleWeight,
    check_category_names,
    check_choice,
    check_distinct_units,
    check_distributions,
    check_integer,
    check_no_target,
    check_number,
    make_rng,
    spawn_seeds,
)
from workbench.markov import MarkovMixture
from workbench.sessions import Sessions, check_sessions

MAX_STATES = 200  # Over all clusters.
PSEUDO_COUNT = 1e-8  # Keeps every probability positive, and subnormal numbers out of the recursions.
MIN_PROBABILITY = 1e-50  # Replaces a given probability of 0.
BLOCK_SIZE = 2**19  # Views x clusters x states.
RESTART_VIEWS = 100_000  # On more views, the restarts run on a sample of about this size.
MIN_RESTART_ROWS = 50  # Per cluster.
SAME_OPTIMUM_TOLERANCE = 1e-4  # The relative difference in log-likelihood within which optima count as equal.


class UnitBlock(NamedTuple):
    """Whole units, so that an E step needs one block's α at a time."""

    row_indices: np.ndarray
    rows: WeightedRows  # (n_units, n_sequences)
    sequences: SequenceBlock


class Restart(NamedTuple):
    counts: HiddenChains
    history: list[float]
    converged: bool


@dataclass(eq=False, repr=False)
class HiddenMarkovMixture(SequenceMixture):
    """Clusters of sessions, each with a Markov chain over hidden states that emit the categories.

    Parameters
    ----------
    n_clusters : int
        K. With 1, this is a plain hidden Markov model.
    n_states : int
        S, the number of hidden states in each cluster. K x S is at most 200.
    unit : "sessions" or "visitors"
        What belongs to a cluster. Each of a visitor's sessions has its own hidden path.
    n_init : int
        The number of restarts. On large data they run on a sample, and the best continues on all sessions.
    max_iter : int
        The maximum number of SQUAREM iterations, of three EM steps each.
    tol : float
        A run stops when an iteration increases the log-likelihood by less than this fraction.
    random_state : int or None
        The seed of the restarts.

    Attributes
    ----------
    weights_ : ndarray of shape (K,)
        w. Clusters are numbered from 1 by descending `sizes_`, and states by descending number of views.
    initial_ : ndarray of shape (K, S)
        π, the distribution of the first state.
    transitions_ : ndarray of shape (K, S, S)
        a, as [cluster, from, to].
    emissions_ : ndarray of shape (K, S, V)
        b, with categories in the order of `categories_`.
    sizes_, shares_, names_, unclear_, converged_, weighted_, recipe_
        As for `MarkovMixture`.
    history_ : list of float
        The log-likelihood at the start of the last run, and after each of its `n_iter_` iterations.
    restart_scores_ : list of float
        Each restart's final log-likelihood, descending.
    n_best_restarts_ : int
        The number of restarts within 0.01% of the best. If it is 1, increase `n_init`.
    """

    n_clusters: int = 1
    n_states: int = 3
    _: KW_ONLY
    unit: Literal["sessions", "visitors"] = "sessions"
    n_init: int = 10
    max_iter: int = 300
    tol: float = 1e-6
    random_state: int | None = 0

    def _e_step(self, blocks: list[UnitBlock], chains: HiddenChains) -> tuple[HiddenChains, float]:
        """E step: return the expected counts of clusters, states, transitions and emissions, and ln L."""

        def sum_block(block: UnitBlock) -> tuple[HiddenChains, float]:
            forward = block.sequences.run_forward(chains)
            cluster_scores = block.rows.values @ forward.log_likelihoods.T
            log_likelihoods, responsibilities = self._compute_posterior(
                cluster_scores, np.log(chains.weights)
            )
            responsibilities *= block.rows.weights
            counts = block.sequences.run_backward(chains, forward, responsibilities @ block.rows.values)
            log_likelihood = np.sum(log_likelihoods * block.rows.weights)
            return counts._replace(weights=responsibilities.sum(axis=1)), log_likelihood

        counts, log_likelihoods = zip(*map_blocks(sum_block, blocks), strict=True)
        return HiddenChains._make(map(sum, zip(*counts, strict=True))), float(sum(log_likelihoods))

    _compute_posterior = MarkovMixture._compute_posterior

    def _m_step(self, counts: HiddenChains) -> HiddenChains:
        """M step: divide each distribution's expected counts by their sum."""
        positive_counts = (values + PSEUDO_COUNT for values in counts)
        return HiddenChains._make(values / values.sum(axis=-1, keepdims=True) for values in positive_counts)

    def _run_em(self, blocks: list[UnitBlock], counts: HiddenChains, max_iter: int) -> Restart:
        """Alternate both steps from `counts`."""
        shapes = [values.shape for values in counts]
        bounds = np.cumsum([values.size for values in counts])[:-1]

        def unflatten_counts(state: np.ndarray) -> HiddenChains:
            return HiddenChains._make(map(np.reshape, np.split(state[0], bounds), shapes, strict=True))

        def step(state: np.ndarray) -> tuple[np.ndarray, float]:
            counts, log_likelihood = self._e_step(blocks, self._m_step(unflatten_counts(state)))
            return np.concatenate(counts, axis=None)[None], log_likelihood

        squarem = Squarem(step, np.asarray)
        state = np.concatenate(counts, axis=None)[None]
        history: list[float] = []
        while True:
            next_state, log_likelihood = step(state)
            converged = bool(history) and abs(log_likelihood - history[-1]) <= self.tol * abs(log_likelihood)
            history.append(log_likelihood)
            if converged or len(history) > max_iter:
                return Restart(unflatten_counts(state), history, converged)
            state = squarem.extrapolate(state, next_state)

    def fit(self, sessions: Sessions, y: None = None, sample_weight: SampleWeight = None) -> Self:
        """Fit the mixture by maximum likelihood. Emits a ConvergenceWarning if `max_iter` is reached.

        Parameters
        ----------
        sessions, y, sample_weight
            As for `MarkovMixture.fit`.
        """
        self._check_parameters()
        check_no_target(y)
        sessions = check_sessions(sessions)._with_weights(sample_weight)
        data = _encode_units(sessions, self.unit)
        check_distinct_units(self.n_clusters, len(data.rows), self.unit)
        shape = self.n_clusters, self.n_states
        row_views = data.rows.values @ sessions.lengths[data.cells]
        sample = data.rows
        sample_share = max(RESTART_VIEWS / row_views.sum(), MIN_RESTART_ROWS * self.n_clusters / len(sample))
        if sample_share < 0.5:
            entry_count = round(sample_share * sample.values.nnz)
            (sample,) = sample.draw_samples(entry_count, 1, make_rng(self.random_state), np.sqrt(row_views))
        blocks = _build_blocks(sessions, data, sample, shape)
        view_counts = sessions.count_views()

        def refine_counts(counts: HiddenChains, max_iter: int) -> HiddenChains:
            return self._run_em(blocks, counts, max_iter).counts

        def run_restart(seed: int) -> Restart:
            start = search_states(refine_counts, shape, view_counts, np.random.default_rng(seed))
            return self._run_em(blocks, start, self.max_iter)

        with threadpool_limits(1, "blas"):  # Restarts and blocks already use every core.
            restarts = run_tasks(
                run_restart, spawn_seeds(self.random_state, self.n_init), "Fitting hidden states"
            )
            best = max(restarts, key=lambda run: run.history[-1])
            if sample is not data.rows:
                best = self._run_em(
                    _build_blocks(sessions, data, data.rows, shape), best.counts, self.max_iter
                )
        scores = sorted((run.history[-1] for run in restarts), reverse=True)
        self.restart_scores_ = scores
        self.n_best_restarts_ = int(np.isclose(scores, scores[0], SAME_OPTIMUM_TOLERANCE).sum())
        self._store_fit(sessions, best)
        self._warn_if_not_converged()
        return self

    _warn_if_not_converged = MarkovMixture._warn_if_not_converged

    def _check_parameters(self) -> None:
        cluster_count = check_integer("n_clusters", self.n_clusters, maximum=MAX_STATES)
        check_integer("n_states", self.n_states, maximum=MAX_STATES // cluster_count)
        check_choice("unit", self.unit, ("sessions", "visitors"))
        check_integer("n_init", self.n_init)
        check_integer("max_iter", self.max_iter)
        check_number("tol", self.tol, 0)

    def _store_fit(self, sessions: Sessions, run: Restart) -> None:
        """Store the parameters in their documented order, and the statistics of each cluster's sessions."""
        chains = self._m_step(run.counts)
        self._set_parameters(chains, sessions.categories, sessions.source)
        responsibilities, data = self._predict_rows(sessions)
        labels = responsibilities.argmax(axis=0)[data.row_index]
        sizes = np.bincount(labels, sessions._weights, self.n_clusters)
        order = np.lexsort([-chains.weights, -sizes])
        clusters = order[:, None]
        states = np.argsort(-run.counts.emissions.sum(axis=2))[order]
        self.weights_ = chains.weights[order]
        self.initial_ = chains.initial[clusters, states]
        self.transitions_ = np.take_along_axis(chains.transitions[clusters, states], states[:, None], axis=2)
        self.emissions_ = chains.emissions[clusters, states]
        self.sizes_ = pd.Series(sizes[order].round().astype(int), self.clusters_, name="sessions")
        self.unclear_: float | None = float(
            np.average(responsibilities.max(axis=0) <= 0.5, weights=data.session_counts)
        )
        self._set_shares(run.counts.emissions.sum(axis=1)[order])
        self.lengths_ = sessions._count_lengths()
        self.recipe_ = sessions.recipe
        self.weighted_ = sessions._weights is not None
        self.history_ = run.history
        self.n_iter_ = len(run.history) - 1
        self.converged_ = run.converged

    def _set_parameters(self, chains: HiddenChains, categories: list[str], source: str) -> None:
        self.weights_, self.initial_, self.transitions_, self.emissions_ = chains
        self.categories_ = list(categories)
        self.clusters_ = make_group_index(len(chains.weights), "cluster")
        self.source_ = source

    def _set_shares(self, view_counts: np.ndarray) -> None:
        positive_counts = view_counts + 1e-300
        self.shares_ = self.label_by_category(positive_counts / positive_counts.sum(axis=1, keepdims=True))
        self.names_ = name_groups(self.shares_)

    @classmethod
    def from_parameters(
        cls,
        weights: ArrayLike,
        initial: ArrayLike,
        transitions: ArrayLike,
        emissions: ArrayLike,
        categories: Iterable[str],
        *,
        shares: ArrayLike | None = None,
        source: str = "given parameters",
    ) -> Self:
        """Build a model from its parameters. Clusters and states keep their order.

        Parameters
        ----------
        weights, initial, transitions, emissions : array-like of shapes (K,), (K, S), (K, S, S) and (K, S, V)
            As the attributes `weights_`, `initial_`, `transitions_` and `emissions_`.
        categories : iterable of str
            The V category names.
        shares : array-like of shape (K, V), optional
            The category shares from which clusters are named. By default the mean emissions.
        source : str
            The data set name that figures show.
        """
        names = check_category_names(categories)
        shape = np.size(weights), np.shape(np.atleast_2d(initial))[1]
        chains = HiddenChains(
            check_distributions("weights", weights, shape[:1]),
            check_distributions("initial", initial, shape),
            check_distributions("transitions", transitions, (*shape, shape[1])),
            check_distributions("emissions", emissions, (*shape, len(names))),
        )
        model = cls(*shape)
        model._check_parameters()
        model._set_parameters(chains, names, source)
        shares = chains.emissions.mean(axis=1) if shares is None else shares
        model._set_shares(check_distributions("shares", shares, (shape[0], len(names))))
        model.recipe_ = model.sizes_ = model.unclear_ = None
        model.lengths_ = pd.Series(dtype=int)
        return model

    def _get_chains(self) -> HiddenChains:
        parameters = self.weights_, self.initial_, self.transitions_, self.emissions_
        return HiddenChains._make(np.maximum(values, MIN_PROBABILITY) for values in parameters)

    def _score_units(self, sessions: Sessions, unit: str) -> tuple[np.ndarray, EncodedSessions]:
        """Return (n_rows, K) ln p_k(x) for the distinct units, and those rows."""
        sessions = check_sessions(sessions).recode(self.categories_)
        data = _encode_units(sessions, unit)
        chains = self._get_chains()
        scores = np.empty((len(data.rows), len(chains.weights)))

        def score_block(block: UnitBlock) -> None:
            scores[block.row_indices] = (
                block.rows.values @ block.sequences.run_forward(chains).log_likelihoods.T
            )

        with threadpool_limits(1, "blas"):
            map_blocks(score_block, _build_blocks(sessions, data, data.rows, chains.initial.shape))
        return scores, data

    def _predict_rows(self, sessions: Sessions) -> tuple[np.ndarray, EncodedSessions]:
        scores, data = self._score_units(sessions, self.unit)
        return self._compute_posterior(scores, safe_log(self.weights_))[1], data

    def _score_rows(self, sessions: Sessions) -> tuple[np.ndarray, np.ndarray]:
        scores, data = self._score_units(sessions, "sessions")
        return scores, data.row_index

    def _count_views(self, sessions: Sessions) -> np.ndarray:
        return sessions.recode(self.categories_).count_views()

    def _compute_criterion_terms(self, sessions: Sessions) -> tuple[float, int, float]:
        log_likelihood = self._sum_scores(sessions)
        cluster_count, state_count = self.initial_.shape
        per_state = state_count - 1 + int(np.count_nonzero(self._count_views(sessions))) - 1
        parameter_count = cluster_count * state_count * (1 + per_state) - 1
        return log_likelihood, parameter_count, _encode_units(sessions, self.unit).rows.weights.sum()

    def tabulate_states(self) -> pd.DataFrame:
        """Return the emissions, with a row for each state, named as in `decode_states`."""
        emissions = self.emissions_.reshape(-1, len(self.categories_))
        table = pd.DataFrame(emissions, columns=self.categories_)
        numbers = [
            f"{cluster}.{state + 1}" for cluster in self.clusters_ for state in range(self.initial_.shape[1])
        ]
        table.index = pd.Index(name_groups(table.set_axis(numbers)), name="state")
        return set_source(table, self.source_)

    def decode_states(self, sessions: Sessions) -> Sessions:
        """Return each session's most probable hidden path (Viterbi) within the cluster that `predict` gives.

        Parameters
        ----------
        sessions : Sessions
            The sessions to decode.

        Returns
        -------
        Sessions
            The same sessions with states as categories, such as "2.1 · news" for state 1 of cluster 2.
            `codes` is (cluster - 1) x S + (state - 1).
        """
        clusters = self.predict(sessions).to_numpy() - 1
        codes = sessions.recode(self.categories_).codes
        chains = self._get_chains()
        state_count = chains.initial.shape[1]
        states = np.empty_like(codes)
        for cluster in np.unique(clusters).tolist():
            members = np.flatnonzero(clusters == cluster)
            for block in _split_by_size(sessions.lengths[members] * state_count):
                indices = members[block]
                views, positions = order_by_position(sessions.starts[indices], sessions.lengths[indices])
                states[views] = cluster * state_count + run_viterbi(chains, cluster, codes[views], positions)
        return replace(sessions, codes=states, categories=list(self.tabulate_states().index), recipe=None)

    def sample(
        self, n_sessions: int, lengths: ArrayLike | None = None, random_state: int | None = 0
    ) -> Sessions:
        """Simulate sessions, with each one's true cluster in `.details`.

        Parameters
        ----------
        n_sessions, lengths, random_state
            As for `MarkovMixture.sample`.
        """
        state_count = self.initial_.shape[1]
        hidden = MarkovMixture.from_parameters(
            self.weights_, self.initial_, self.transitions_, map(str, range(state_count)), source=self.source_
        )
        hidden.lengths_ = self.lengths_
        path_seed, emission_seed = spawn_seeds(random_state, 2)
        paths = hidden.sample(n_sessions, lengths, path_seed)
        clusters = np.repeat(pd.DataFrame(paths.details)["cluster"].to_numpy() - 1, paths.lengths)
        sampler = RowSampler(sparse.csr_array(self.emissions_.reshape(-1, len(self.categories_))))
        codes = sampler.draw_columns(clusters * state_count + paths.codes, make_rng(emission_seed))
        return replace(paths, codes=codes, categories=self.categories_)

    def _render_summary(self) -> str:
        cluster_count, state_count = self.initial_.shape
        summary = f"A mixture of {cluster_count} hidden Markov models with {state_count} states each."
        if hasattr(self, "restart_scores_"):
            summary += (
                f" {self.n_best_restarts_} of {len(self.restart_scores_)} restarts reached the best optimum."
            )
        return self._render_clusters(summary)


def _encode_units(sessions: Sessions, unit: str) -> EncodedSessions:
    return sessions._group_rows(
        encode_sequences(sessions.codes, sessions.lengths, len(sessions.categories)), unit
    )


def _split_by_size(sizes: np.ndarray) -> list[np.ndarray]:
    """Return the indices of `sizes`, by descending size, in groups that total about `BLOCK_SIZE`."""
    order = np.argsort(-sizes, kind="stable")
    block_numbers = np.cumsum(sizes[order]) // BLOCK_SIZE
    return np.split(order, np.flatnonzero(np.diff(block_numbers)) + 1)


def _build_blocks(
    sessions: Sessions, data: EncodedSessions, rows: WeightedRows, shape: tuple[int, ...]
) -> list[UnitBlock]:
    """Divide `rows`, whose columns are those of `data`, for a model with `shape` = (K, S)."""
    lengths = sessions.lengths[data.cells]
    starts = sessions.starts[data.cells]
    total_states = shape[0] * shape[1]
    blocks = []
    for indices in _split_by_size(rows.values.sign() @ lengths * total_states):
        values = rows.values[indices]
        columns = np.unique(values.indices)
        sequences = SequenceBlock(sessions.codes, starts[columns], lengths[columns], total_states * shape[1])
        blocks.append(UnitBlock(indices, WeightedRows(values[:, columns], rows.weights[indices]), sequences))
    return blocks
