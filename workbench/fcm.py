"""The PROFILER: fuzzy C-means with the cosine distance (Corsini et al., section 4).

    J = Σ_k Σ_i A_i(u_k)^m d(u_k, v_i)²,  where d² = 1 - cos α

Users u_k and prototypes v_i have unit length, and A_i(u_k) is a membership. Equation (1) is
`CosineFCM._update_memberships`, equation (2) is `_update_prototypes`, and `_iterate` alternates them; edit or
override them to change the fit.
"""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from workbench._numerics.fcm_init import SWAP_ROUNDS, draw_prototypes, search_prototypes
from workbench._numerics.membership_powers import raise_memberships
from workbench._numerics.sparse_rows import (
    ROWS_PER_BLOCK,
    RowBlock,
    WeightedRows,
    find_directions,
    normalize_rows,
)
from workbench._numerics.squarem import Squarem
from workbench._utils.count_tables import (
    argsort_by_name,
    check_count_table,
    convert_table_to_sparse,
    split_weights,
)
from workbench._utils.display import DEFAULT_SOURCE, Result, get_source, render_summary, set_source
from workbench._utils.estimator import Estimator
from workbench._utils.groups import name_groups
from workbench._utils.tasks import map_blocks
from workbench._utils.validation import (
    InsufficientDataError,
    SampleWeight,
    check_choice,
    check_integer,
    check_no_target,
    check_number,
    copy_with,
    make_rng,
)

MAX_PROFILES = 200
MAX_M = 10  # Well below this, all memberships are already close to 1 / C.
MIN_LOG_AFFINITY = -50  # Avoids slow subnormal numbers, and gives a profile without users a direction.
MERGED_RATIO = 0.01  # Prototypes have merged if their d² is below this ratio to the users' mean nearest d².
MAX_UNKNOWN_SHARE = 0.1  # Scoring ignores an unknown topic that at most this share of the users visits.


class Users(NamedTuple):
    """A count table prepared for clustering. `rows` depends on neither its row nor its column order."""

    rows: WeightedRows  # Distinct unit vectors, weighted by their share of the users.
    user_count: int  # Users with at least one access.
    topics: pd.Index  # The columns of `rows`, sorted by name.
    counts: pd.DataFrame
    dropped_topics: list


def encode_users(counts: Any, sample_weight: SampleWeight = None) -> Users:
    """Normalize the users of a count table, or of the result of `filter_users`."""
    dropped_topics = []
    if isinstance(counts, Result):
        dropped_topics = vars(counts).get("dropped_topics", [])
        counts = vars(counts).get("counts", counts)
    counts, weights = split_weights(check_count_table(counts), sample_weight)
    topics = counts.columns[argsort_by_name(counts.columns)]
    matrix = convert_table_to_sparse(counts, topics)
    user_count = round(weights[np.diff(matrix.indptr) > 0].sum())
    return Users(find_directions(matrix, weights), user_count, topics, counts, dropped_topics)


@dataclass(eq=False, repr=False)
class CosineFCM(Estimator):
    """Fuzzy profiles of typical users, by the direction of their vectors of accesses per topic.

    Parameters
    ----------
    n_profiles : int
        The paper's C, at most 200.
    m : float
        The fuzzification constant, above 1. A larger m spreads a user's membership over more profiles.
    init : "search", "random", a fitted CosineFCM, or an array of shape (n_profiles, n_topics)
        Start from the best of `n_init` searches on a sample, from random users, or from these prototypes.
    n_init : int
        The number of searches.
    max_iter : int
        The maximum number of iterations on all users. After a search, SQUAREM makes each three steps long.
    tol : float
        The fit stops when a step changes every entry of `criterion` by less than this.
    criterion : "prototypes" or "memberships"
        The quantity that `tol` applies to.
    random_state : int or None
        The seed of the initialization.

    Attributes
    ----------
    prototypes_ : DataFrame of shape (n_profiles, n_topics)
        Unit vectors, numbered by descending `weights_`.
    weights_, names_ : Series
        The share of users nearest to each prototype, and names from its largest topics.
    objective_ : float
        J.
    history_ : ndarray of shape (n_iter_ + 1,)
        J after initialization and after each iteration.
    converged_ : bool
        Whether the fit reached `tol` within `max_iter` iterations.
    merged_ : bool
        Whether some prototypes coincide, so that there are fewer than `n_profiles` distinct profiles.
    xie_beni_ : float
        The Xie-Beni index: lower for compact, separated profiles. NaN for one profile.
    n_users_ : int
        The number of users fitted. Users without accesses are excluded.
    ignored_topics_ : list
        The topics that the filter dropped, if `fit` received the result of `filter_users`.
    recipe_ : dict or None
        How the counts were read from a log.
    """

    n_profiles: int = 21
    m: float = 1.15
    _: KW_ONLY
    init: Any = "search"
    n_init: int = 2
    max_iter: int = 300
    tol: float = 1e-4
    criterion: Literal["prototypes", "memberships"] = "prototypes"
    random_state: int | None = 0

    def _compute_squared_distances(self, users: sparse.csr_array, prototypes: np.ndarray) -> np.ndarray:
        """Return (n_profiles, n_users) d² = 1 - cos α, kept above 0 for a user who equals a prototype."""
        cosines = users @ prototypes.T.astype(users.dtype, order="C")
        squared_distances = np.ascontiguousarray(np.subtract(1, cosines, out=cosines).T)
        return squared_distances.clip(4 * np.finfo(users.dtype).eps, 1, out=squared_distances)

    def _update_memberships(self, squared_distances: np.ndarray) -> np.ndarray:
        """Equation (1): return the (n_profiles, n_users) memberships.

        A_i = 1 / Σ_j (d_i / d_j)^(2 / (m - 1)). The paper prints the ratio d_i / d_j inverted.
        It is computed as a_i / Σ_j a_j, where a_i = (d²_min / d²_i)^(1 / (m - 1)) cannot overflow.
        """
        affinities = squared_distances.min(axis=0) / squared_distances
        np.log(affinities, out=affinities)
        affinities *= 1 / (self.m - 1)
        np.exp(affinities.clip(MIN_LOG_AFFINITY, 0, out=affinities), out=affinities)
        affinities *= 1 / affinities.sum(axis=0)
        return affinities

    def _update_prototypes(self, rows: WeightedRows, prototypes: np.ndarray) -> tuple[np.ndarray, float]:
        """Equation (2): return the next (n_profiles, n_topics) prototypes, and J per user at the given ones.

        v_i = Σ_k A_i(u_k)^m u_k / ‖Σ_k A_i(u_k)^m u_k‖
        """

        def sum_block(block: RowBlock) -> tuple[np.ndarray, float]:
            squared_distances = self._compute_squared_distances(block.values, prototypes)
            memberships = self._update_memberships(squared_distances)
            # A^m and J = Σ A^m d², where a row stands for the share `weights` of the users.
            powers, objective = raise_memberships(memberships, squared_distances, self.m, block.weights)
            return block.transposed @ powers.T, objective

        sums, objectives = zip(*map_blocks(sum_block, rows.blocks), strict=True)
        return _normalize(np.sum(sums, axis=0, dtype=float).T), float(sum(objectives))

    def _iterate(
        self, rows: WeightedRows, prototypes: np.ndarray, accelerate: bool = False
    ) -> tuple[np.ndarray, list[float], bool]:
        """Alternate (1) and (2). Return the prototypes, the history of J per user, and convergence."""

        def step(prototypes: np.ndarray) -> tuple[np.ndarray, float]:
            next_prototypes, objective = self._update_prototypes(rows, prototypes)
            return next_prototypes, -objective  # SQUAREM maximizes.

        squarem = Squarem(step, _normalize)
        history: list[float] = []
        while True:
            next_prototypes, objective = self._update_prototypes(rows, prototypes)
            history.append(objective)
            converged = self._measure_change(rows, prototypes, next_prototypes) < self.tol
            if converged or len(history) == self.max_iter:
                history.append(self._update_prototypes(rows, next_prototypes)[1])
                return next_prototypes, history, converged
            prototypes = squarem.extrapolate(prototypes, next_prototypes) if accelerate else next_prototypes

    def _measure_change(self, rows: WeightedRows, old: np.ndarray, new: np.ndarray) -> float:
        """Return the largest change in `criterion` from the `old` to the `new` prototypes."""

        def measure_block(block: RowBlock) -> float:
            change = self._compute_memberships(block.values, new) - self._compute_memberships(
                block.values, old
            )
            return float(np.abs(change).max())

        if self.criterion == "memberships":
            return max(map_blocks(measure_block, rows.blocks))
        return float(np.abs(new - old).max())

    def _compute_memberships(self, users: sparse.csr_array, prototypes: np.ndarray) -> np.ndarray:
        return self._update_memberships(self._compute_squared_distances(users, prototypes))

    def fit(self, counts: Any, y: None = None, sample_weight: SampleWeight = None) -> Self:
        """Fit the profiles. Emits a ConvergenceWarning if prototypes have merged or `max_iter` is reached.

        Parameters
        ----------
        counts : DataFrame of shape (n_users, n_topics), or the result of `filter_users`
            Each user's accesses to each topic.
        y : None
            Ignored.
        sample_weight : array of shape (n_users,), Series or str, optional
            Weights, their Series by user, or their column in `counts`. Integers equal repeated users.
        """
        check_no_target(y)
        self._fit(encode_users(counts, sample_weight))
        if self.merged_:
            message = (
                f"Some of the {self.n_profiles} profiles have merged. Decrease m={self.m:g} or n_profiles."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        elif not self.converged_:
            message = (
                f"FCM did not converge in max_iter={self.max_iter} iterations. Increase max_iter or tol."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def fit_preview(self, counts: Any) -> Self:
        """Return a rough copy to show while `fit` runs: a short search and one step.

        Parameters
        ----------
        counts : DataFrame of shape (n_users, n_topics), or the result of `filter_users`
            Each user's accesses to each topic.
        """
        return copy_with(self, n_init=1, max_iter=1)._fit(encode_users(counts), swap_rounds=1)

    def _fit(self, users: Users, start: np.ndarray | None = None, swap_rounds: int = SWAP_ROUNDS) -> Self:
        """Fit without a warning. `start` replaces the initialization."""
        self._check_parameters(users)
        is_search = isinstance(self.init, str) and self.init == "search"
        if start is None:
            start = search_prototypes(self, users.rows, swap_rounds) if is_search else self._get_start(users)
        prototypes, history, self.converged_ = self._iterate(users.rows, start, accelerate=is_search)

        shares, mean_squared_distance = self._assign_nearest(users.rows, prototypes)
        order = np.argsort(-shares, kind="stable")
        table = pd.DataFrame(prototypes[order], columns=users.topics)[users.counts.columns]
        self._set_prototypes(table, shares[order], users.counts)
        self.ignored_topics_ = users.dropped_topics
        self.n_users_ = users.user_count
        self.history_ = np.array(history) * users.user_count
        self.objective_ = float(self.history_[-1])
        self.n_iter_ = len(history) - 1
        separation = _compute_separation(prototypes)
        self.xie_beni_ = history[-1] / separation  # J / (N min d(v_i, v_j)²); Xie and Beni, 1991
        self.merged_ = separation < MERGED_RATIO * mean_squared_distance
        return self

    def _check_parameters(self, users: Users) -> None:
        check_m(self.m)
        check_integer("n_init", self.n_init)
        check_integer("max_iter", self.max_iter)
        check_number("tol", self.tol, 0)
        check_choice("criterion", self.criterion, ("prototypes", "memberships"))
        if check_integer("n_profiles", self.n_profiles, maximum=MAX_PROFILES) > len(users.rows):
            raise InsufficientDataError(
                f"n_profiles={self.n_profiles} requires as many users with distinct directions; "
                f"got {len(users.rows)}. Decrease n_profiles or keep more users."
            )

    def _get_start(self, users: Users) -> np.ndarray:
        """Return the prototypes for any `init` but "search"."""
        if isinstance(self.init, str):
            check_choice("init", self.init, ("search", "random"), "a fitted CosineFCM", "an array")
            return draw_prototypes(users.rows, self.n_profiles, make_rng(self.random_state))
        if self.init is self:
            raise ValueError("init cannot be the model itself. Use clone(model).set_params(init=model).")
        init = self.init.prototypes_ if isinstance(self.init, CosineFCM) else self.init
        shape = self.n_profiles, len(users.topics)
        if np.shape(init) != shape:
            raise ValueError(f"init must have shape {shape}, profiles by topics; got {np.shape(init)}.")
        if not hasattr(init, "columns"):
            init = pd.DataFrame(np.asarray(init, float), columns=users.counts.columns)
        missing_topics = [topic for topic in users.topics if topic not in init.columns]
        if missing_topics:
            raise ValueError(
                f"init has no column {missing_topics[0]!r}. Use the columns of counts, or an array."
            )
        return _read_prototypes(check_count_table(init, "init", topics=None), users.topics)

    def _assign_nearest(self, rows: WeightedRows, prototypes: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the share of the users nearest to each prototype, and their mean d² from it."""

        def sum_block(block: RowBlock) -> tuple[np.ndarray, float]:
            cosines = block.values @ prototypes.T
            labels = cosines.argmax(axis=1)
            squared_distances = 1 - cosines[np.arange(len(labels)), labels]
            return np.bincount(labels, block.weights, len(prototypes)), np.sum(
                block.weights * squared_distances
            )

        shares, squared_distances = zip(*map_blocks(sum_block, rows.blocks), strict=True)
        return np.sum(shares, axis=0), float(sum(squared_distances))

    def _set_prototypes(self, prototypes: pd.DataFrame, shares: np.ndarray, origin: pd.DataFrame) -> None:
        self.__dict__.pop("names_", None)  # The cached property of an earlier fit.
        profiles = pd.RangeIndex(1, len(prototypes) + 1, name="profile")
        self.source_ = origin.attrs.get("source", DEFAULT_SOURCE)
        self.recipe_ = origin.attrs.get("recipe")
        self.prototypes_ = prototypes.set_axis(profiles)
        self.prototypes_.attrs["source"] = self.source_
        self.weights_ = pd.Series(shares, profiles, name="share")

    @cached_property
    def names_(self) -> pd.Series:
        return name_groups(self.prototypes_.iloc[:, argsort_by_name(self.prototypes_.columns)])

    @classmethod
    def as_in_paper(cls, n_profiles: int = 21, m: float = 1.15, random_state: int | None = 0) -> Self:
        """Return an unfitted model with the paper's settings: one random start and an accuracy of 0.01.

        Parameters
        ----------
        n_profiles, m, random_state
            As for the constructor.
        """
        return cls(n_profiles, m, init="random", tol=0.01, criterion="memberships", random_state=random_state)

    @classmethod
    def from_prototypes(
        cls,
        prototypes: pd.DataFrame,
        m: float = 1.15,
        weights: ArrayLike | None = None,
        ignored_topics: Iterable = (),
    ) -> Self:
        """Build a model from its prototypes. The profiles keep their order.

        Parameters
        ----------
        prototypes : DataFrame of shape (n_profiles, n_topics)
            Vectors of any length.
        m : float
            The fuzzification constant.
        weights : array of shape (n_profiles,), optional
            The profiles' shares of the users. Equal by default.
        ignored_topics : list
            Topics that scoring ignores, however common they are.
        """
        table = check_count_table(prototypes, "prototypes", topics=None)
        model = cls(len(table), check_m(m))
        shares = np.ones(len(table)) if weights is None else np.asarray(weights, float)
        if shares.shape != (len(table),) or not (shares.min() >= 0 and 0 < shares.sum() < np.inf):
            raise ValueError(f"weights must be {len(table)} non-negative shares; got {weights!r:.200}.")
        vectors = _read_prototypes(table, table.columns)
        model._set_prototypes(pd.DataFrame(vectors, columns=table.columns), shares / shares.sum(), table)
        model.ignored_topics_ = list(ignored_topics)
        model.merged_ = _compute_separation(vectors) < 1e-9
        return model

    def _render_summary(self) -> str:
        summary = f"{len(self.names_)} fuzzy profiles with m = {self.m:g}."
        if hasattr(self, "objective_"):
            status = "converged" if self.converged_ else "had not converged"
            summary += f" J = {self.objective_:,.1f} on {self.n_users_:,} users; "
            summary += f"it {status} at iteration {self.n_iter_}."
        if self.merged_:
            summary += " Some profiles have merged: decrease m or their number."
        return render_summary(summary, self.source_, pd.concat([self.names_, self.weights_], axis=1))

    def predict_proba(self, counts: pd.DataFrame) -> pd.DataFrame:
        """Return the (n_users, n_profiles) memberships. A user with none of the model's topics has 1 / C.

        Parameters
        ----------
        counts : DataFrame of shape (n_users, n_topics)
            Topics are matched by name, and a missing one counts as zeros. An unknown topic is ignored if it
            is rare, like those that the filter drops, and is an error if it is common.
        """
        counts, memberships, _ = self._reduce_memberships(counts, np.transpose)
        table = pd.DataFrame(memberships, counts.index, self.prototypes_.index, copy=False)
        return set_source(table, get_source(counts))

    def predict(self, counts: pd.DataFrame) -> pd.Series:
        """Return each user's nearest profile, from 1; <NA> for a user with none of the model's topics.

        Parameters
        ----------
        counts : DataFrame of shape (n_users, n_topics)
            As for `predict_proba`.
        """
        counts, labels, has_accesses = self._reduce_memberships(
            counts, lambda block: block.argmax(axis=0) + 1
        )
        return pd.Series(pd.arrays.IntegerArray(labels, ~has_accesses), counts.index, name="profile")

    def score(self, counts: pd.DataFrame, y: None = None, sample_weight: SampleWeight = None) -> float:
        """Return -J per user. It increases with `n_profiles` and `m`, so it cannot choose those.

        Parameters
        ----------
        counts : DataFrame of shape (n_users, n_topics)
            As for `predict_proba`. Users with none of the model's topics are excluded.
        y : None
            Ignored.
        sample_weight : array of shape (n_users,), Series or str, optional
            As for `fit`.
        """
        rows = find_directions(*self._select_topics(counts, sample_weight)[1:])
        return -self._update_prototypes(rows, self.prototypes_.to_numpy())[1]

    def fuzziness(self, counts: pd.DataFrame, bins: int = 20) -> pd.DataFrame:
        """Return a histogram of each user's largest membership, with columns `low`, `high`, `users`, `share`.

        Parameters
        ----------
        counts : DataFrame of shape (n_users, n_topics)
            As for `predict_proba`.
        bins : int
            The number of equal intervals from 0 to 1.
        """
        counts, largest, has_accesses = self._reduce_memberships(counts, lambda block: block.max(axis=0))
        users, edges = np.histogram(largest[has_accesses], check_integer("bins", bins), (0, 1))
        table = pd.DataFrame({"low": edges[:-1], "high": edges[1:], "users": users})
        return set_source(table.assign(share=users / max(int(users.sum()), 1)), get_source(counts))

    def _select_topics(
        self, counts: pd.DataFrame, sample_weight: SampleWeight = None
    ) -> tuple[pd.DataFrame, sparse.csr_array, np.ndarray]:
        """Return the validated table, its (n_users, n_topics) counts of the model's topics, and weights."""
        check_m(self.m)
        known_topics = {*self.prototypes_.columns, *self.ignored_topics_}
        counts, weights = split_weights(check_count_table(counts, topics=known_topics), sample_weight)
        max_users = 1 + MAX_UNKNOWN_SHARE * (len(counts) - 1)
        for topic in counts.columns:
            if topic not in known_topics and (counts[topic] != 0).sum() > max_users:
                raise ValueError(
                    f"counts has the common topic {topic!r}, which the model lacks. Fit it again, "
                    "or drop new topics with counts.filter(model.prototypes_.columns)."
                )
        return counts, convert_table_to_sparse(counts, self.prototypes_.columns), weights

    def _reduce_memberships(
        self, counts: pd.DataFrame, reduce: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """Return the validated table, `reduce` of each block's memberships, and who has any known topic."""
        counts, matrix, _ = self._select_topics(counts)
        prototypes = self.prototypes_.to_numpy()

        def reduce_block(start: int) -> np.ndarray:
            users = normalize_rows(matrix[start : start + ROWS_PER_BLOCK])
            return reduce(self._compute_memberships(users, prototypes))

        blocks = map_blocks(reduce_block, range(0, len(counts), ROWS_PER_BLOCK))
        return counts, np.concatenate(blocks), np.diff(matrix.indptr) > 0


def check_m(m: object) -> float:
    """Return `m` if it is valid. At 1, equation (1) divides by zero."""
    return check_number("m", m, 1, MAX_M, "(]")


def _normalize(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _read_prototypes(table: pd.DataFrame, topics: pd.Index) -> np.ndarray:
    matrix = convert_table_to_sparse(table, topics)
    if not np.diff(matrix.indptr).all():
        raise ValueError("A prototype is all zeros and has no direction. Each needs a positive entry.")
    return normalize_rows(matrix).toarray()


def _compute_separation(prototypes: np.ndarray) -> float:
    """Return the smallest d² between two prototypes, kept above 0; NaN for a single prototype."""
    # For unit vectors, 1 - cos α is half the squared Euclidean distance, which stays accurate near 0.
    differences = (prototypes[:index] - prototypes[index] for index in range(1, len(prototypes)))
    smallest = min((np.square(block).sum(axis=1).min() / 2 for block in differences), default=np.nan)
    return float(np.maximum(smallest, np.finfo(float).eps))
