"""Sessions (Pallis et al., section 2.1), stored as one flat array of category codes and their lengths."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from workbench._numerics.contexts import CellLayout, EncodedSessions, encode_sessions
from workbench._numerics.sparse_rows import concatenate_ranges
from workbench._utils.count_tables import build_count_table
from workbench._utils.display import DEFAULT_SOURCE, render_summary, set_source
from workbench._utils.joins import UNMATCHED_SESSIONS_KEY, join_by_key
from workbench._utils.validation import (
    InsufficientDataError,
    SampleWeight,
    check_category_names,
    check_integer,
    check_number,
    check_sample_weight,
    copy_with,
    get_category_indices,
    make_rng,
)

OTHER = "other"
UNUSED_RULES_KEY = "rules that match nothing"
CACHED_ENCODINGS = 3  # A fit uses the first-order encoding, its own, and one without the content term.


@dataclass(frozen=True, eq=False, repr=False)
class Sessions:
    """An immutable collection of sessions, each a sequence of page categories.

    Create it with `Sessions.from_lists`, `read_sessions` or `sessionize`. Index it like an array, with
    integers, a slice or a mask; scikit-learn's splitters do the same.

    Attributes
    ----------
    codes : ndarray of shape (n_views,)
        Indices into `categories`, one session after another.
    lengths : ndarray of shape (n_sessions,)
        The number of views in each session, at least 1.
    categories : list of str
        The category names.
    source : str
        The data set name that every figure shows.
    details : DataFrame or None
        One row per session, with at least `visitor`. None if each session is its own visitor.
    ledger, unmatched : DataFrame or None
        For a log: the requests kept and dropped, by reason, and the pages that no rule matched.
    settings : dict or None
        A readable description of how the log was read.
    recipe : dict or None
        The same as JSON values, to read another log alike. Subsets and fitted models keep it.
    times : ndarray of shape (n_views,) or None
        The time of each view, in microseconds since 1970, UTC.
    missing : DataFrame or None
        For a log: `visitor`, `page` and `came_from` of each request for a missing page.
    simulated : bool
        Whether the sessions are simulated.
    positions : ordered Categorical of shape (n_views,) or None
        For a sequence table: each view's position label, such as its column's name.
    """

    codes: np.ndarray
    lengths: np.ndarray
    categories: list[str]
    source: str = DEFAULT_SOURCE
    details: pd.DataFrame | None = None
    ledger: pd.DataFrame | None = None
    unmatched: pd.DataFrame | None = None
    settings: dict[str, object] | None = None
    recipe: dict[str, Any] | None = None
    times: np.ndarray | None = None
    missing: pd.DataFrame | None = None
    simulated: bool = False
    positions: pd.Categorical | None = None
    _weights: np.ndarray | None = None  # Carries a `sample_weight` to `encode`, through any subset.

    def __post_init__(self) -> None:
        check_category_names(self.categories)
        if len(self.lengths) == 0:
            raise ValueError("There are no sessions. At least one session with one page view is required.")
        if self.lengths.min() < 1:
            raise ValueError(f"Session {self.lengths.argmin() + 1} has no page views. Remove it.")
        if self.lengths.sum() != len(self.codes):
            raise ValueError(f"lengths must sum to len(codes)={len(self.codes)}; got {self.lengths.sum()}.")
        if self.codes.min() < 0 or self.codes.max() >= len(self.categories):
            raise ValueError(f"codes must be indices into categories, from 0 to {len(self.categories) - 1}.")
        for name, values in {"times": self.times, "positions": self.positions}.items():
            if values is not None and len(values) != len(self.codes):
                raise ValueError(f"{name} must have len(codes)={len(self.codes)} values; got {len(values)}.")
        if self.times is not None:
            object.__setattr__(self, "times", _make_immutable(self.times, np.int64))
        object.__setattr__(self, "codes", _make_immutable(self.codes, np.int16))
        object.__setattr__(self, "lengths", _make_immutable(self.lengths, np.int64))
        object.__setattr__(self, "categories", list(self.categories))

    def __reduce__(self) -> tuple:
        return Sessions, tuple(getattr(self, field.name) for field in fields(self))  # Copies are immutable.

    @classmethod
    def from_lists(
        cls,
        sessions: Iterable[Sequence[Any]],
        categories: Iterable[Any] | None = None,
        source: str = DEFAULT_SOURCE,
    ) -> Sessions:
        """Create sessions from lists of category names.

        Parameters
        ----------
        sessions : list of lists
            For example ``[["news", "tech"], ["news"]]``.
        categories : list, optional
            The category names, in order. By default those that occur, sorted.
        source : str
            The data set name.
        """
        sessions = list(sessions)
        if any(isinstance(session, str) or not hasattr(session, "__len__") for session in sessions):
            raise ValueError('Each item of sessions must be a list, as in [["news", "tech"], ["news"]].')
        codes, unique_values = pd.factorize(np.fromiter(chain.from_iterable(sessions), object))
        if (codes < 0).any():
            raise ValueError("sessions contains a missing category (None or NaN). Replace or remove it.")
        observed = [str(value) for value in unique_values]
        names = sorted(set(observed)) if categories is None else [str(name) for name in categories]
        codes = get_category_indices(observed, names)[codes]
        return cls(codes, np.fromiter(map(len, sessions), np.int64), names, source)

    def to_lists(self) -> list[list[str]]:
        """Return each session as a list of category names."""
        names = np.array(self.categories, object)[self.codes].tolist()
        return [names[start:end] for start, end in pairwise([*self.starts.tolist(), self.n_views])]

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    @property
    def n_views(self) -> int:
        return len(self.codes)

    @property
    def goals(self) -> list[str]:
        """The categories that were declared as goals."""
        return [name for name in dict((self.recipe or {}).get("goals", [])) if name in self.categories]

    @cached_property
    def starts(self) -> np.ndarray:
        """The (n_sessions,) index in `codes` of each session's first view."""
        return _make_immutable(np.cumsum(self.lengths) - self.lengths, np.int64)

    def __getitem__(self, selector: Any) -> Sessions:
        """Select sessions by an index, a slice, indices or a mask. They keep their visitors."""
        indices = np.atleast_1d(np.arange(len(self))[selector])
        lengths = self.lengths[indices]
        return self._take(indices, concatenate_ranges(self.starts[indices], lengths), lengths)

    def select_views(self, mask: np.ndarray) -> Sessions:
        """Return the sessions with only some of their views. Sessions that become empty are dropped.

        Parameters
        ----------
        mask : ndarray of shape (n_views,)
            True for the views to keep.
        """
        lengths = np.add.reduceat(mask, self.starts, dtype=np.int64)
        indices = np.flatnonzero(lengths)
        return self._take(indices, mask, lengths[indices])

    def drop_views(self, categories: Sequence[str]) -> Sessions:
        """Return the sessions without any view of some categories. Sessions that become empty are dropped.

        Parameters
        ----------
        categories : list of str
            The categories to remove, such as `goals`.
        """
        is_kept = np.isin(self.categories, categories, invert=True)
        return self if is_kept.all() else self.select_views(is_kept[self.codes])

    def _take(self, indices: np.ndarray, views: np.ndarray, lengths: np.ndarray) -> Sessions:
        """Return a subset, without the attributes that describe the whole log."""
        details = pd.DataFrame({"visitor": indices}) if self.details is None else self.details.iloc[indices]
        log_attributes: dict[str, Any] = dict.fromkeys(["ledger", "unmatched", "settings", "missing"])
        return replace(
            self,
            codes=self.codes[views],
            lengths=lengths,
            details=details.reset_index(drop=True),
            times=None if self.times is None else self.times[views],
            positions=None if self.positions is None else self.positions[views],
            _weights=None if self._weights is None else self._weights[indices],
            **log_attributes,
        )

    def sample(self, n: int, random_state: int | None = 0) -> Sessions:
        """Return a sample without replacement, in the original order.

        Parameters
        ----------
        n : int
            The sample size, at most the number of sessions.
        random_state : int or None
            The seed.
        """
        if check_integer("n", n, maximum=len(self)) == len(self):
            return self
        return self[np.sort(make_rng(random_state).choice(len(self), n, replace=False))]

    def sample_at_most(self, n: int | None, random_state: int | None = 0) -> Sessions:
        """Return `sample(n)`, or all sessions if there are fewer.

        Parameters
        ----------
        n : int or None
            The maximum sample size; None for no maximum.
        random_state : int or None
            The seed.
        """
        return self if n is None else self.sample(min(n, len(self)), random_state)

    def split(self, train_share: float = 0.8, random_state: int | None = 0) -> tuple[Sessions, Sessions]:
        """Split the sessions by visitor, and return (train, test).

        Parameters
        ----------
        train_share : float
            The share of visitors to train on, between 0 and 1. Each part gets at least one visitor.
        random_state : int or None
            The seed.
        """
        share = check_number("train_share", train_share, 0, 1, "()")
        is_train = split_visitors(self.visitors()[0], share, random_state)
        return self[is_train], self[~is_train]

    def recode(self, categories: Sequence[str]) -> Sessions:
        """Return the same sessions, with codes that index another list of categories.

        Parameters
        ----------
        categories : list of str
            It must include every category that occurs.
        """
        if list(categories) == self.categories:
            return self
        self._check_coverage(categories)
        is_observed = self.count_views() > 0
        new_codes = np.zeros(len(self.categories), np.int16)
        new_codes[is_observed] = get_category_indices(
            np.array(self.categories)[is_observed].tolist(), categories
        )
        return replace(self, codes=new_codes[self.codes], categories=list(categories))

    def limited_to(self, categories: Sequence[str]) -> Sessions:
        """Return the sessions in the categories of an earlier model.

        Parameters
        ----------
        categories : list of str
            Views of any other category become "other" if that is listed. Otherwise they are dropped, with
            sessions that become empty. It is an error if that affects most views.
        """
        if list(categories) != self.categories:
            self._check_coverage(categories)
        indices = {name: index for index, name in enumerate(categories)}
        new_codes = np.array([indices.get(name, indices.get(OTHER, -1)) for name in self.categories])
        subset = self.select_views(new_codes[self.codes] >= 0)
        return replace(subset, codes=new_codes[subset.codes], categories=list(categories))

    def with_goals(self, goals: Sequence[tuple[str, str]]) -> Sessions:
        """Return the sessions with some categories renamed and declared as goals.

        Parameters
        ----------
        goals : list of (goal, category)
            For example ``[("order", "thanks")]``. Case is ignored. Categories with the same goal are merged,
            and any other with a goal's name is renamed to "<name> (section)".
        """
        if not goals:
            return self
        spellings = {name.lower(): name for name in self.categories}
        goals = [
            (goal, name if name in self.categories else spellings.get(name.lower(), name))
            for goal, name in goals
        ]
        get_category_indices((name for _, name in goals), self.categories)
        new_names = {goal: f"{goal} (section)" for goal, _ in goals} | {name: goal for goal, name in goals}
        new_codes, categories = pd.factorize(
            pd.Index([new_names.get(name, name) for name in self.categories])
        )
        recipe = (self.recipe or {}) | {"goals": list(map(list, goals))}
        return replace(self, codes=new_codes[self.codes], categories=list(categories), recipe=recipe)

    def join_attributes(self, table: Any, on: str = "visitor") -> Sessions:
        """Return the sessions with a second table's columns in `details`. `settings` counts unmatched rows.

        Parameters
        ----------
        table : pandas or Polars DataFrame
            One row per key. Sessions without a row get missing values, and a warning.
        on : str
            The key column of `table`. It matches that column of `details`, or, like "id", `visitor`.
        """
        details = pd.DataFrame({"visitor": range(len(self))}) if self.details is None else self.details
        details, unmatched_counts = join_by_key(details, table, on)
        return replace(self, details=details, settings={**(self.settings or {}), **unmatched_counts})

    def get_weights(self, sample_weight: SampleWeight = None) -> np.ndarray:
        """Return the (n_sessions,) weights that a `sample_weight` argument stands for.

        Parameters
        ----------
        sample_weight : array of shape (n_sessions,) or str, optional
            Weights, or their column in `details`. Unless all are integers, they are scaled to a mean of 1.
        """
        if sample_weight is not None:
            return check_sample_weight(sample_weight, len(self), self.details)
        return np.ones(len(self)) if self._weights is None else self._weights

    def _with_weights(self, sample_weight: SampleWeight) -> Sessions:
        """Return the sessions of positive weight, whose encodings are weighted."""
        if sample_weight is None:
            return self
        weights = self.get_weights(sample_weight)
        weighted = replace(self, _weights=weights)
        return weighted if weights.all() else weighted[weights > 0]

    def _check_coverage(self, categories: Sequence[str]) -> None:
        """Raise ValueError if most views are outside `categories`, or if a log is almost all "other"."""
        view_counts = self.count_views()
        shares = pd.Series(view_counts / view_counts.sum(), self.categories)
        unknown_share = shares.drop(list(categories), errors="ignore").sum()
        other_share = shares.get(OTHER, 0) if OTHER in categories else 0
        if unknown_share > 0.5 or (self.recipe and unknown_share + other_share > 0.95):
            raise make_coverage_error(unknown_share + other_share, categories)

    def visitors(self) -> tuple[np.ndarray, pd.Index]:
        """Return each session's row in `counts()`, and the index of `counts()`."""
        return self._visitors

    @cached_property
    def _visitors(self) -> tuple[np.ndarray, pd.Index]:
        if self.details is None:
            return _make_immutable(np.arange(len(self)), np.int64), pd.RangeIndex(len(self), name="visitor")
        indices, names = pd.factorize(self.details["visitor"], use_na_sentinel=False)
        return _make_immutable(indices, np.int64), pd.Index(names, name="visitor")

    def count_views(self) -> np.ndarray:
        """Return the (V,) number of views of each category."""
        return np.bincount(self.codes, self._get_view_weights(), len(self.categories))

    def _count_lengths(self) -> pd.Series:
        counts = pd.Series(np.bincount(self.lengths, self._weights).round(), dtype=int, name="count")
        return counts[counts > 0]

    def _get_view_weights(self) -> np.ndarray | None:
        return None if self._weights is None else np.repeat(self._weights, self.lengths)

    def counts(self) -> pd.DataFrame:
        """Return the views by visitor and category: the N x M matrix of Corsini et al., section 2."""
        visitor_indices, visitors = self.visitors()
        entries = np.ones(self.n_views, np.int32), (np.repeat(visitor_indices, self.lengths), self.codes)
        matrix = sparse.coo_array(entries, shape=(len(visitors), len(self.categories)))
        table = build_count_table(matrix, visitors, self.categories)
        recipe = self.recipe and self.recipe | {"categories": list(self.categories)}  # A filter drops some.
        table.attrs |= {"recipe": recipe, "simulated": self.simulated}
        return set_source(table, self.source)

    def count_distinct(self) -> int:
        """Return the number of sessions that differ in their transition counts."""
        return len(self.encode(CellLayout(len(self.categories))).rows)

    @cached_property
    def encode(self) -> Callable[[CellLayout], EncodedSessions]:
        """The function from a `CellLayout` to these sessions' transition counts. It caches recent results."""
        return lru_cache(CACHED_ENCODINGS)(copy_with(self)._encode)  # A copy avoids a reference cycle.

    def _encode(self, layout: CellLayout) -> EncodedSessions:
        return self._group_rows(
            encode_sessions(self.codes, self.lengths, self.categories, layout), layout.unit
        )

    def _group_rows(self, data: EncodedSessions, unit: str) -> EncodedSessions:
        """Return the weighted rows of each `unit`, given the rows of these sessions."""
        if unit == "visitors" and len(self.visitors()[1]) < len(self):
            return data.sum_by_visitor(self.visitors()[0], self.get_weights())
        return data if self._weights is None else data.with_weights(self._weights)

    def __repr__(self) -> str:
        return f"<{self._summarize()} Data: {self.source}>"

    def _repr_html_(self) -> str:
        return render_summary(self._summarize(), self.source)

    def _summarize(self) -> str:
        summary = f"{len(self):,} sessions, {self.n_views:,} views, {len(self.categories)} categories."
        settings = self.settings or {}
        if settings.get(UNMATCHED_SESSIONS_KEY):
            summary += f" {settings[UNMATCHED_SESSIONS_KEY]:,} {UNMATCHED_SESSIONS_KEY}."
        unused_rules = settings.get(UNUSED_RULES_KEY)
        return f"{summary} Nothing matches {unused_rules}." if unused_rules else summary


def _make_immutable(values: np.ndarray, dtype: type) -> np.ndarray:
    """Return `values` backed by `bytes`, so that results derived from them can be cached."""
    if isinstance(values.base, bytes) and values.dtype == dtype:
        return values
    return np.frombuffer(values.astype(dtype, copy=False).tobytes(), dtype)


def make_coverage_error(share: float, categories: Sequence[str]) -> ValueError:
    """Return the error for data of which `share` lies outside a model's `categories`."""
    return ValueError(
        f"{share:.0%} of these views miss the model's categories ({', '.join(categories):.200}). Check that "
        "they are from the same site, and read them with read_sessions(path, like=model)."
    )


def split_visitors(visitor_indices: np.ndarray, share: float, random_state: int | None) -> np.ndarray:
    """Return a mask of the sessions of a random `share` of the visitors: at least one, and never all."""
    visitor_count = int(visitor_indices.max()) + 1
    if visitor_count < 2:
        raise InsufficientDataError("Splitting sessions requires at least two visitors; got 1.")
    selected_count = min(max(round(share * visitor_count), 1), visitor_count - 1)
    is_selected = make_rng(random_state).permutation(visitor_count) < selected_count
    return is_selected[visitor_indices]


def check_sessions(sessions: object) -> Sessions:
    """Return `sessions` if it is a `Sessions` object."""
    if not isinstance(sessions, Sessions):
        raise ValueError(
            f"Expected Sessions; got {type(sessions).__name__}. "
            "Create them with Sessions.from_lists, read_sequences or read_sessions."
        )
    return sessions
