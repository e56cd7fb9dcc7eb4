"""A mixture of Markov chains, fitted by EM (Pallis, Angelis and Vakali 2005, section 2.2).

    p(x) = Σ_k w_k π_k(x_1) Π_t T_k(x_t | x_t-1)

A *cell* c is one entry of π or T: a *context* (the start, or the previous view) and the view that follows it.
A session x is stored as its counts n(x, c), so ln p_k(x) = Σ_c n(x, c) ln p_k(c), where p_k(c) is π_k or T_k.

The paper states the algorithm in words and numbers no equation. It is `MarkovMixture._e_step`, `_m_step` and
`_run_em`; edit or override them to change the fit. The equilibria of section 2.3 end this module. Contexts
longer than one view are an extension, which `ChainTable` estimates from the last expected counts.
"""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from workbench._numerics.contexts import (
    MAX_ORDER,
    CellLayout,
    ChainTable,
    DirichletPrior,
    EncodedSessions,
    ExpectedCounts,
    safe_log,
)
from workbench._numerics.markov_init import MarkovSearch, draw_random_start, needs_batches
from workbench._numerics.mixture import SequenceMixture
from workbench._numerics.random_walk import sample_sessions
from workbench._numerics.sparse_rows import RowBlock, WeightedRows
from workbench._numerics.squarem import Squarem
from workbench._utils.cluster_names import name_clusters
from workbench._utils.display import set_source
from workbench._utils.tasks import map_blocks
from workbench._utils.validation import (
    SampleWeight,
    check_category_names,
    check_choice,
    check_distinct_units,
    check_distributions,
    check_integer,
    check_no_target,
    check_number,
    check_subset,
    copy_with,
    get_category_indices,
    make_rng,
)
from workbench.sessions import Sessions, check_sessions

PRIOR_STRENGTH = 25.0
MAX_CLUSTERS = 200
SINGLE_PRECISION_TOL = 1e-6
MAX_PARAMETERS = 30_000_000  # Clusters x cells. A fit holds about ten arrays of this size.


@dataclass(eq=False, repr=False)
class MarkovMixture(SequenceMixture):
    """Clusters of sessions, each with its own Markov chain over the categories.

    Parameters
    ----------
    n_clusters : int
        K, at most 200.
    unit : "sessions" or "visitors"
        What belongs to a cluster. With "visitors", x is the sum of a visitor's sessions.
    order : int
        The number of previous views in a context, from 1 (the paper's) to 5.
    content_weight : float
        The weight, in views, of a session's category shares in its cluster assignment. 0 is the paper's
        model; about 3 makes clusters reproducible across samples. Scores use the chains alone.
    prior_strength : float
        Pseudo-counts that shrink each row of a chain towards the pooled chain; 0 gives maximum likelihood.
        It also scales the estimated shrinkage of a longer context towards the next shorter one.
    end_state : bool
        Whether to model the end of a session, which gives exit pages and expected lengths.
    ignored_categories : list of str
        Categories whose views are skipped in fitting and scoring, such as goals that are outcomes.
    init : "search", "random" or a fitted MarkovMixture
        Start from the best of `n_init` searches, from one random start, or from that model's clusters.
    algorithm : "squarem" or "em"
        EM with SQUAREM acceleration, or plain EM. `init="random", algorithm="em"` is the paper's algorithm.
    n_init : int or None
        The number of searches. By default 2 to 12, depending on the data size and `content_weight`.
    max_iter : int
        The maximum number of iterations after initialization. A SQUAREM iteration takes three EM steps.
    tol : float
        The fit stops when an iteration increases the objective by less than this fraction.
    random_state : int or None
        The seed of the initialization.

    Attributes
    ----------
    weights_ : ndarray of shape (K,)
        w. Cluster c has index c - 1, and categories are in the order of `categories_`.
    initial_ : ndarray of shape (K, V)
        π, the distribution of the first view.
    transitions_ : ndarray of shape (K, V, V)
        T as [cluster, from, to], given that the session continues. With `order > 1`, a first-order summary.
    leaving_ : ndarray of shape (K, V) or None
        With `end_state`, the probability that a view is the last.
    sizes_ : Series or None
        The number of sessions assigned to each cluster. Clusters are numbered by descending size.
    equilibrium_, shares_ : DataFrame of shape (K, V)
        Each cluster's stationary distribution, and the category shares of its sessions' views.
    names_ : Series
        Names such as "3 · weather, local", from what distinguishes each cluster.
    unclear_ : float or None
        The share of sessions with no cluster probability above 0.5.
    history_ : list of float
        The penalized log-likelihood after initialization and after each of the `n_iter_` iterations.
    converged_, weighted_ : bool
        Whether the fit reached `tol` within `max_iter` iterations, and whether it had a `sample_weight`.
    recipe_ : dict or None
        How the sessions were read, for `read_sessions(path, like=model)`.
    """

    n_clusters: int = 9
    _: KW_ONLY
    unit: Literal["sessions", "visitors"] = "sessions"
    order: int = 1
    content_weight: float = 0.0
    prior_strength: float = PRIOR_STRENGTH
    end_state: bool = False
    ignored_categories: Sequence[str] = ()
    init: Literal["search", "random"] | MarkovMixture = "search"
    algorithm: Literal["squarem", "em"] = "squarem"
    n_init: int | None = None
    max_iter: int = 300
    tol: float = 1e-6
    random_state: int | None = 0

    def _e_step(
        self, rows: WeightedRows, log_weights: np.ndarray, log_probabilities: np.ndarray
    ) -> tuple[ExpectedCounts, float]:
        """E step: return the expected counts and the log-likelihood, from ln w (K,), ln p (n_cells, K)."""
        log_weights = log_weights.astype(rows.values.dtype)
        log_probabilities = log_probabilities.astype(rows.values.dtype, copy=False)

        def sum_block(block: RowBlock) -> tuple[np.ndarray, np.ndarray, float]:
            cluster_scores = block.values @ log_probabilities  # ln p_k(x) = Σ_c n(x, c) ln p_k(c)
            log_likelihoods, responsibilities = self._compute_posterior(cluster_scores, log_weights)
            responsibilities *= block.weights  # A row stands for this many equal sessions.
            session_counts = responsibilities.sum(axis=1)  # N_k = Σ_x r_k(x)
            cell_counts = block.transposed @ responsibilities.T  # n_k(c) = Σ_x r_k(x) n(x, c)
            return session_counts, cell_counts, np.sum(block.weights * log_likelihoods)

        sessions, cells, log_likelihoods = zip(*map_blocks(sum_block, rows.blocks), strict=True)
        counts = ExpectedCounts(np.sum(sessions, axis=0, dtype=float), np.sum(cells, axis=0, dtype=float))
        return counts, float(sum(log_likelihoods))

    def _compute_posterior(
        self, log_likelihoods: np.ndarray, log_weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Apply Bayes' rule to (n, K) ln p_k(x). Return (n,) ln p(x) and the (K, n) responsibilities.

        p(x) = Σ_k w_k p_k(x), and r_k(x) = w_k p_k(x) / p(x).
        """
        joint = np.add(log_likelihoods.T, log_weights[:, None], order="C")  # Reductions are faster in (K, n).
        largest = joint.max(axis=0)
        joint -= largest  # Prevents underflow.
        np.exp(joint, out=joint)
        total = joint.sum(axis=0)
        joint *= 1 / total
        return largest + np.log(total), joint

    def _m_step(self, counts: ExpectedCounts, prior: DirichletPrior) -> tuple[np.ndarray, np.ndarray]:
        """M step: return the weights w (K,) and the cell probabilities p (n_cells, K), which are π and T.

        Initialization and EM call it on the observed cells, and a last call covers all first-order cells. The
        objective that EM monitors includes `prior.compute_penalty`.
        """
        # w_k = N_k / N
        weights = counts.sessions / counts.sessions.sum()
        # p_k(c) = (n_k(c) + s p̄(c)) / (n_k(context of c) + s), with prior strength s and prior mean p̄
        probabilities = counts.cells + prior.strength * prior.mean
        probabilities /= prior.get_context_totals(counts.cells) + prior.strength
        return weights, probabilities

    def _run_em(
        self, rows: WeightedRows, prior: DirichletPrior, counts: ExpectedCounts
    ) -> tuple[ExpectedCounts, list[float], bool]:
        """Alternate both steps. Return the last counts, the objective's history, and whether it converged."""

        def step(counts: ExpectedCounts) -> tuple[ExpectedCounts, float]:
            weights, probabilities = self._m_step(counts, prior)
            counts, log_likelihood = self._e_step(rows, safe_log(weights), safe_log(probabilities))
            return counts, log_likelihood - prior.compute_penalty(probabilities)

        if self.algorithm == "squarem" and self.tol >= SINGLE_PRECISION_TOL and needs_batches(rows):
            rows = rows.single_precision  # Twice as fast, and accurate enough for this tol.
        squarem = Squarem(step, lambda stacked: ExpectedCounts(stacked[0], stacked[1:]))
        tol = self.tol if self.order == 1 else 10 * self.tol  # Longer contexts converge slowly for no gain.
        history: list[float] = []
        while True:
            next_counts, objective = step(counts)
            converged = bool(history) and abs(objective - history[-1]) <= tol * abs(objective)
            history.append(objective)
            if converged or len(history) > self.max_iter:
                return counts, history, converged
            counts = squarem.extrapolate(counts, next_counts) if self.algorithm == "squarem" else next_counts

    def fit(self, sessions: Sessions, y: None = None, sample_weight: SampleWeight = None) -> Self:
        """Fit the mixture. Emits a ConvergenceWarning if `max_iter` is reached.

        Parameters
        ----------
        sessions : Sessions
            The training data.
        y : None
            Ignored.
        sample_weight : array of shape (n_sessions,) or str, optional
            Weights, or their column in `sessions.details`. Integers equal repeated sessions, or repeated
            visitors if those are the `unit`. Other weights are scaled to a mean of 1.
        """
        check_no_target(y)
        self._fit(check_sessions(sessions)._with_weights(sample_weight))
        self._warn_if_not_converged()
        return self

    def _fit(self, sessions: Sessions, start: ExpectedCounts | None = None) -> Self:
        """Fit without a warning. `start` replaces the first-order initialization."""
        data = self._encode_training_data(sessions)
        pooled, prior = self._estimate_prior(data)
        if isinstance(self.init, MarkovMixture):
            start = self.init._count_by_cluster(sessions, data)
        elif self.order > 1 and len(sessions.encode(replace(data.layout, order=1)).rows) >= self.n_clusters:
            start = copy_with(self, order=1)._fit(sessions, start)._count_by_cluster(sessions, data)
        elif self.init == "random":
            start = draw_random_start(data.rows, prior, self.n_clusters, make_rng(self.random_state))
        elif start is None:
            start = MarkovSearch(self, data, prior).find_start(self.n_clusters, self.n_init)
        self._store_fit(sessions, data, *self._optimize(data, start, pooled, prior))
        return self

    def _optimize(
        self, data: EncodedSessions, start: ExpectedCounts, pooled: ChainTable, prior: DirichletPrior
    ) -> tuple[np.ndarray, ChainTable]:
        """Run EM from `start`, and return the weights and chains."""
        if pooled.levels:  # Shrink each cluster towards its own chain of the next lower order.
            chains = self._estimate_chains(data, start, pooled, self.prior_strength)[1]
            mean = replace(chains, levels=chains.levels[:-1]).get_probabilities(data.cells)
            prior = DirichletPrior(mean, chains.levels[-1].strength, prior.contexts)
        counts, self.history_, self.converged_ = self._run_em(data.rows, prior, start)
        self.n_iter_ = len(self.history_) - 1
        return self._estimate_chains(data, counts, pooled, self.prior_strength)

    def _warn_if_not_converged(self) -> None:
        if not self.converged_:
            message = f"EM did not converge in max_iter={self.max_iter} iterations. Increase max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _encode_training_data(self, sessions: Sessions) -> EncodedSessions:
        """Validate the parameters, and return the sessions as counts of cells."""
        cluster_count = check_integer("n_clusters", self.n_clusters, maximum=MAX_CLUSTERS)
        order = check_integer("order", self.order, maximum=MAX_ORDER)
        content_weight = check_number("content_weight", self.content_weight, 0, 1_000)
        check_number("prior_strength", self.prior_strength, 0, 1e9)
        check_choice("unit", self.unit, ("sessions", "visitors"))
        check_choice("algorithm", self.algorithm, ("squarem", "em"))
        check_integer("n_init", 1 if self.n_init is None else self.n_init)
        check_integer("max_iter", self.max_iter)
        check_number("tol", self.tol, 0)
        if not isinstance(self.init, MarkovMixture):
            check_choice("init", self.init, ("search", "random"), "a fitted MarkovMixture")
        elif self.init is self:
            raise ValueError("init cannot be the model itself. Use clone(model).set_params(init=model).")
        elif len(self.init.weights_) != cluster_count:
            raise ValueError(f"init has {len(self.init.weights_)} clusters, but n_clusters={cluster_count}.")

        category_count = len(check_sessions(sessions).categories)
        ignored_codes = check_subset("ignored_categories", self.ignored_categories, sessions.categories)
        layout = CellLayout(
            category_count, order, bool(self.end_state), content_weight, ignored_codes, self.unit
        )
        data = sessions.encode(layout)
        check_distinct_units(cluster_count, len(data.rows), self.unit)
        parameter_count = cluster_count * max(len(data.cells), category_count**2)
        if parameter_count > MAX_PARAMETERS:
            raise ValueError(
                f"The model would have {parameter_count:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
                "Decrease n_clusters, order or the number of categories."
            )
        return data

    def _estimate_prior(self, data: EncodedSessions) -> tuple[ChainTable, DirichletPrior]:
        """Return the pooled chain and the prior around it. A pseudo-count per row makes the chain ergodic."""
        base = data.layout.base
        totals = ExpectedCounts(np.ones(1), data.rows.column_sums[:, None])
        popularity = np.empty((1, base + 1, base))
        popularity[:, :, :-1] = data.sum_by_category(totals.cells).T + 1
        popularity[:, :, -1] = data.session_counts.sum() if data.layout.end_state else 0
        popularity[:, -2:, -1] = 0  # Neither the first view nor the content term can be the end.
        popularity /= popularity.sum(axis=2, keepdims=True)
        pooled = self._estimate_chains(data, totals, ChainTable(data.layout, popularity), strength=1)[1]
        mean = pooled.get_probabilities(data.cells)
        return pooled, DirichletPrior(mean, self.prior_strength, data.cells // base)

    def _estimate_chains(
        self, data: EncodedSessions, counts: ExpectedCounts, prior_mean: ChainTable, strength: float
    ) -> tuple[np.ndarray, ChainTable]:
        """Apply the M step to all first-order cells, including unobserved ones, and add longer contexts."""
        cells, all_counts = prior_mean.spread_first_order(data.cells, counts.cells)
        prior = DirichletPrior(
            prior_mean.first_order.take(cells)[:, None], strength, cells // data.layout.base
        )
        weights, probabilities = self._m_step(ExpectedCounts(counts.sessions, all_counts), prior)
        chains = prior_mean.with_first_order(cells, probabilities)
        strengths = [level.strength * strength / PRIOR_STRENGTH for level in prior_mean.levels]
        return weights, chains.with_levels(data.cells, counts.cells, strengths or None)

    def _count_by_cluster(self, sessions: Sessions, data: EncodedSessions) -> ExpectedCounts:
        """Return this model's expected counts of `data`, which encodes `sessions` in any layout."""
        own_data = self._encode(sessions, unit=data.layout.unit)
        responsibilities = self._compute_responsibilities(self.weights_, self.chains_, own_data)
        own_rows = own_data.row_index[data.representatives]
        return ExpectedCounts.from_responsibilities(data.rows, responsibilities.take(own_rows, axis=1))

    def _store_fit(
        self, sessions: Sessions, data: EncodedSessions, weights: np.ndarray, chains: ChainTable
    ) -> None:
        """Store the parameters, and the statistics of the sessions assigned to each cluster."""
        responsibilities = self._compute_responsibilities(weights, chains, data)
        is_assigned = responsibilities.argmax(axis=0) == np.arange(len(weights))[:, None]
        cell_counts = ExpectedCounts.from_responsibilities(data.rows, is_assigned).cells
        self._set_parameters(weights, chains, sessions.categories)
        self._view_counts = data.sum_by_category(cell_counts).T
        self._total_views = self._view_counts.sum(axis=0)
        self._sort_clusters(responsibilities, data)
        self._is_penalized = bool(self.prior_strength or self.content_weight)
        self.source_ = sessions.source
        self.weighted_ = sessions._weights is not None
        self.recipe_: dict[str, Any] | None = sessions.recipe
        self.lengths_ = self._count_lengths(sessions)

    def _is_training_data(self, sessions: Sessions) -> bool:
        has_equal_views = self._total_views is None or np.allclose(
            self._count_views(sessions), self._total_views
        )
        return has_equal_views and self._count_lengths(sessions).equals(self.lengths_)

    def _count_lengths(self, sessions: Sessions) -> pd.Series:
        return sessions.drop_views(self._ignored_names)._count_lengths()

    def _sort_clusters(self, responsibilities: np.ndarray, data: EncodedSessions) -> None:
        """Count the sessions of each cluster, and number the clusters by descending size."""
        sizes = np.bincount(responsibilities.argmax(axis=0), data.session_counts, len(self.weights_))
        order = np.lexsort([-self.weights_, -sizes])
        self._set_parameters(self.weights_[order], self.chains_.reorder_clusters(order), self.categories_)
        self._view_counts = self._view_counts[order]
        self.sizes_ = pd.Series(sizes[order].round().astype(int), self.clusters_, name="sessions")
        self.unclear_: float | None = float(
            np.average(responsibilities.max(axis=0) <= 0.5, weights=data.session_counts)
        )

    def _set_parameters(self, weights: np.ndarray, chains: ChainTable, categories: list[str]) -> None:
        for name in "equilibrium_", "shares_", "names_":
            self.__dict__.pop(name, None)  # The cached properties of an earlier fit.
        self.weights_ = weights
        self.chains_ = chains
        self.categories_ = list(categories)
        self._ignored_names = [categories[code] for code in chains.layout.ignored_codes]
        self.clusters_ = pd.RangeIndex(1, len(weights) + 1, name="cluster")
        self.initial_, self.transitions_, self.leaving_ = chains.split_first_order()

    @classmethod
    def from_parameters(
        cls,
        weights: ArrayLike,
        initial: ArrayLike,
        transitions: ArrayLike,
        categories: Iterable[str],
        *,
        leaving: ArrayLike | None = None,
        shares: ArrayLike | None = None,
        source: str = "given parameters",
    ) -> Self:
        """Build a first-order model from its parameters. The clusters keep their order.

        Parameters
        ----------
        weights, initial, transitions : array-like of shapes (K,), (K, V) and (K, V, V)
            As the attributes `weights_`, `initial_` and `transitions_`.
        categories : iterable of str
            The V category names.
        leaving : array-like of shape (K, V), optional
            The probability that a view is the last, for a model with an end state.
        shares : array-like of shape (K, V), optional
            The category shares from which clusters are named. By default the equilibria.
        source : str
            The data set name that figures show.
        """
        names = check_category_names(categories)
        shape = np.size(weights), len(names)
        initial = check_distributions("initial", initial, shape)
        transitions = check_distributions("transitions", transitions, (*shape, len(names)))
        if leaving is not None:
            leaving = np.array(leaving, float)
            if leaving.shape != shape or not ((leaving >= 0) & (leaving <= 1)).all():
                raise ValueError(f"leaving must have shape {shape} and hold probabilities.")
        model = cls(shape[0], end_state=leaving is not None)
        chains = ChainTable.from_first_order(initial, transitions, leaving)
        model._set_parameters(check_distributions("weights", weights, shape[:1]), chains, names)
        model.source_ = source
        model.recipe_ = model.sizes_ = model.unclear_ = model._total_views = None
        model.lengths_ = pd.Series(dtype=int)
        model._is_penalized = False
        shares = check_distributions("shares", model.equilibrium_ if shares is None else shares, shape)
        model._view_counts = shares * model.weights_[:, None]
        return model

    @cached_property
    def equilibrium_(self) -> pd.DataFrame:
        return self.label_by_category(compute_equilibrium(self.initial_, self.transitions_))

    @cached_property
    def shares_(self) -> pd.DataFrame:
        shares = self.equilibrium_.to_numpy(copy=True)  # Remains for a cluster without sessions.
        totals = self._view_counts.sum(axis=1, keepdims=True)
        return self.label_by_category(np.divide(self._view_counts, totals, out=shares, where=totals > 0))

    @cached_property
    def names_(self) -> pd.Series:
        return name_clusters(
            self.shares_, self._view_counts.sum(axis=1), self.chains_.first_order[:, :-1, :-1]
        )

    def transition_matrix(self, cluster: int) -> pd.DataFrame:
        """Return one cluster's `transitions_` as a (V, V) DataFrame, with rows "from" and columns "to".

        Parameters
        ----------
        cluster : int
            The cluster's number, from 1.
        """
        index = check_integer("cluster", cluster, maximum=len(self.weights_)) - 1
        matrix = pd.DataFrame(self.transitions_[index], self.categories_, self.categories_)
        return set_source(matrix.rename_axis(index="from", columns="to"), self.source_)

    def _render_summary(self) -> str:
        order = self.chains_.layout.order
        return self._render_clusters(f"A mixture of {len(self.weights_)} Markov chains of order {order}.")

    def _encode(self, sessions: Sessions, **changes: Any) -> EncodedSessions:
        changes.setdefault("unit", self.unit)
        layout = replace(self.chains_.layout, **changes)
        return check_sessions(sessions).recode(self.categories_).encode(layout)

    def _count_views(self, sessions: Sessions) -> np.ndarray:
        data = self._encode(sessions)
        return data.sum_by_category(data.rows.column_sums[:, None])[:, 0]

    def _predict_rows(self, sessions: Sessions) -> tuple[np.ndarray, EncodedSessions]:
        data = self._encode(sessions)
        return self._compute_responsibilities(self.weights_, self.chains_, data), data

    def _compute_responsibilities(
        self, weights: np.ndarray, chains: ChainTable, data: EncodedSessions
    ) -> np.ndarray:
        log_likelihoods = data.rows.values @ safe_log(chains.get_probabilities(data.cells))
        return self._compute_posterior(log_likelihoods, safe_log(weights))[1]

    def _score_rows(self, sessions: Sessions) -> tuple[np.ndarray, np.ndarray]:
        data = self._encode(sessions, unit="sessions")
        return self._score_chains(self.chains_, data), data.row_index

    def _score_chains(self, chains: ChainTable, data: EncodedSessions) -> np.ndarray:
        """Return (n_rows, K) ln p_k(x), without the content term."""
        log_probabilities = safe_log(chains.get_probabilities(data.cells))
        log_probabilities[data.cells < 0] = 0
        return data.rows.values @ log_probabilities

    def _score_sessions(self, weights: np.ndarray, chains: ChainTable, data: EncodedSessions) -> np.ndarray:
        """Return (n_sessions,) ln p(x) under any parameters. A visitor's sessions divide it equally."""
        scores = self._compute_posterior(self._score_chains(chains, data), safe_log(weights))[0]
        return (scores * (data.rows.weights / data.session_counts))[data.row_index]

    def predict_cluster(self, path: Sequence[str]) -> pd.Series:
        """Return p(cluster | the session begins with `path` and continues), indexed by cluster.

        Parameters
        ----------
        path : list of str
            The categories viewed so far.
        """
        log_likelihoods, context, codes = self._score_path(path)
        layout = self.chains_.layout
        log_likelihoods += safe_log(
            1 - self.chains_.get_probabilities(context * layout.base + layout.base - 1)
        )
        content = safe_log(self.chains_.get_probabilities(codes - layout.base)).sum(axis=0)
        log_likelihoods += layout.content_weight * content / max(len(codes), 1)
        responsibilities = self._compute_posterior(log_likelihoods, safe_log(self.weights_))[1]
        return pd.Series(responsibilities[:, 0], self.clusters_, name="probability")

    def predict_next(self, path: Sequence[str]) -> pd.Series:
        """Return p(next category | the session begins with `path` and continues), from the chains alone.

        Parameters
        ----------
        path : list of str
            The categories viewed so far.
        """
        log_likelihoods, context, _ = self._score_path(path)
        responsibilities = self._compute_posterior(log_likelihoods, safe_log(self.weights_))[1]
        probabilities = self.chains_.predict_outcomes(context, responsibilities.T)[0, :-1] + 1e-300
        return pd.Series(probabilities / probabilities.sum(), self.categories_, name="probability")

    def _score_path(self, path: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return (1, K) ln p(path | cluster), the (1,) context after the path, and the path's codes."""
        if isinstance(path, str):
            raise ValueError(f"path must be a list of categories, such as [{path!r}].")
        codes = get_category_indices(map(str, path), self.categories_)
        codes = codes[~np.isin(codes, self.chains_.layout.ignored_codes)]
        cells = self.chains_.layout.encode_views(np.append(codes, 0), starts=np.array([0]))
        log_likelihoods = safe_log(self.chains_.get_probabilities(cells[:-1])).sum(axis=0, keepdims=True)
        return log_likelihoods, cells[-1:] // self.chains_.layout.base, codes

    def sample(
        self, n_sessions: int, lengths: ArrayLike | None = None, random_state: int | None = 0
    ) -> Sessions:
        """Simulate sessions, with each one's true cluster in `.details`.

        Parameters
        ----------
        n_sessions : int
            The number of sessions.
        lengths : int or array-like of shape (n_sessions,), optional
            Views per session. By default the end state decides, or else the training lengths are resampled.
        random_state : int or None
            The seed.
        """
        rng = make_rng(random_state)
        session_count = check_integer("n_sessions", n_sessions)
        if lengths is not None:
            lengths = np.asarray(lengths)
            if (
                lengths.shape not in {(), (session_count,)}
                or lengths.dtype.kind not in "iu"
                or lengths.min() < 1
            ):
                raise ValueError(
                    f"lengths must be one positive integer, or n_sessions={session_count} of them."
                )
            lengths = np.broadcast_to(lengths, session_count)
        elif self.leaving_ is None:
            if self.lengths_.empty:
                raise ValueError("lengths is required: the model has no end state and no training lengths.")
            lengths = rng.choice(self.lengths_.index, session_count, p=self.lengths_ / self.lengths_.sum())
        clusters = rng.choice(len(self.weights_), session_count, p=self.weights_)
        codes, lengths = sample_sessions(self.chains_, clusters, lengths, rng)
        details = pd.DataFrame({"visitor": np.arange(session_count), "cluster": clusters + 1})
        source = f"simulated from a model of {self.source_}"
        return Sessions(codes, lengths, self.categories_, source, details, simulated=True)

    def _compute_criterion_terms(self, sessions: Sessions) -> tuple[float, int, float]:
        data = self._encode(sessions, content_weight=0.0)
        layout = data.layout
        contexts, outcomes = np.divmod(data.cells, layout.base)
        if not (self._is_penalized and self._is_training_data(sessions)):
            log_likelihood = self._sum_scores(sessions)
        else:
            no_prior = DirichletPrior(np.full((len(contexts), 1), 1 / layout.base), 0, contexts)
            _, history, _ = self._run_em(data.rows, no_prior, self._count_by_cluster(sessions, data))
            log_likelihood = history[-1]
        free_outcomes = len(np.unique(outcomes[outcomes < layout.category_count])) - 1
        transition_rows = len(np.unique(contexts)) - 1
        per_chain = free_outcomes + transition_rows * (free_outcomes + layout.end_state)
        parameter_count = len(self.weights_) * (per_chain + 1) - 1
        return log_likelihood, parameter_count, data.rows.weights.sum()


def check_markov_mixture(model: object) -> None:
    """Raise ValueError unless `model` has chains over the categories themselves."""
    if not isinstance(model, MarkovMixture):
        raise ValueError(f"model must be a fitted MarkovMixture; got {type(model).__name__}.")


def compute_expected_views(initial: np.ndarray, transitions: np.ndarray, leaving: np.ndarray) -> np.ndarray:
    """Return (K, V) expected views per session: π (I - Q)⁻¹, where Q is T x (1 - `leaving`)."""
    continuing: np.ndarray = (1 - leaving[:, :, None]) * transitions
    system = np.eye(initial.shape[1]) - continuing.transpose(0, 2, 1)
    return np.linalg.solve(system, initial[:, :, None])[:, :, 0].clip(0)


def compute_equilibrium(initial: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """Return the (K, V) equilibrium distributions f, which solve f = f T (section 2.3).

    They are the view shares of an almost endless session, which also exist if a chain is not ergodic.
    """
    views = compute_expected_views(initial, transitions, np.full(initial.shape, 1e-13))
    return views / views.sum(axis=1, keepdims=True)
