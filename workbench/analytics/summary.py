"""Descriptive statistics of sessions, overall and by cluster."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import sparse

from workbench._numerics.mixture import SequenceMixture
from workbench._utils.display import Result, render_summary, set_source
from workbench._utils.groups import cross_tabulate
from workbench._utils.validation import SampleWeight, check_integer
from workbench.analytics.counts import LEAVES, count_steps, find_reached_goals, get_end_categories
from workbench.analytics.paths import find_typical_paths
from workbench.sessions import Sessions, check_sessions


@dataclass(frozen=True)
class SessionSummary:
    """Headline `facts`, the frequency of `lengths`, `views` by category, and `transitions`."""

    facts: pd.Series
    lengths: pd.Series = field(repr=False)
    views: pd.Series = field(repr=False)
    transitions: pd.DataFrame = field(repr=False)
    source: str

    def _repr_html_(self) -> str:
        return render_summary("Summary of the sessions.", self.source, self.facts.to_frame(""))


def _normalize_counts(counts: np.ndarray) -> np.ndarray:
    totals = counts.sum(axis=1, keepdims=True)
    return counts / np.where(totals > 0, totals, 1)


def _compute_transition_shares(sessions: Sessions) -> pd.DataFrame:
    """Return the distribution of what follows each category. The last column is the end of the session."""
    shares = _normalize_counts(count_steps(sessions)[:-1])
    table = pd.DataFrame(shares, sessions.categories, [*sessions.categories, LEAVES])
    return set_source(table.rename_axis(index="from", columns="to"), sessions.source)


def describe_sessions(sessions: Sessions, sample_weight: SampleWeight = None) -> SessionSummary:
    """Count the observed lengths, categories and transitions.

    Parameters
    ----------
    sessions : Sessions
        The sessions to describe.
    sample_weight : array of shape (n_sessions,) or str, optional
        As for `MarkovMixture.fit`. Every count and share is then weighted.

    Returns
    -------
    SessionSummary
        `.facts`, `.lengths`, `.views`, and `.transitions`, whose last column is the share that leaves.
    """
    sessions = check_sessions(sessions)._with_weights(sample_weight)
    views = pd.Series(sessions.count_views(), sessions.categories, name="views")
    frequencies = pd.Series(np.bincount(sessions.lengths, sessions._weights), name="count")
    frequencies = frequencies[frequencies > 0].rename_axis("views")
    session_count = frequencies.sum()
    # The two middle values, which differ if exactly half of the weight lies below a length.
    middle = [frequencies.cumsum().searchsorted(session_count / 2, side) for side in ("left", "right")]
    facts = {
        "sessions": session_count,
        "views": views.sum(),
        "categories": len(sessions.categories),
        "mean views a session": views.sum() / session_count,
        "median views a session": np.mean(frequencies.index[middle]),
        "longest session": frequencies.index[-1],
        "share with one view": frequencies.get(1, 0) / session_count,
    }
    return SessionSummary(
        pd.Series(facts, dtype=float),
        frequencies,
        views,
        _compute_transition_shares(sessions),
        sessions.source,
    )


@dataclass(frozen=True)
class ClusterSummary(Result):
    """Statistics of each cluster, with each session counted in its most probable cluster.

    Attributes
    ----------
    table : DataFrame
        By cluster: its name, sessions, share of sessions, mean views, and the share that reaches each goal.
    shares, entries, exits : DataFrame of shape (n_clusters, n_categories)
        The category shares of all views (the paper's Figure 2), of first views and of last views.
    labels : ndarray of shape (n_sessions,)
        Each session's cluster, from 1.
    unclear : float
        The share of sessions with no cluster probability above 0.5.
    """

    table: pd.DataFrame
    shares: pd.DataFrame = field(repr=False)
    entries: pd.DataFrame = field(repr=False)
    exits: pd.DataFrame = field(repr=False)
    sessions: Sessions = field(repr=False)
    labels: np.ndarray = field(repr=False)
    unclear: float
    source: str
    _weighted_sessions: Sessions = field(repr=False)

    def members(self, cluster: int) -> Sessions:
        """Return the sessions of one cluster.

        Parameters
        ----------
        cluster : int
            The cluster's number, from 1.
        """
        return self.sessions[self._find_members(cluster)]

    def _find_members(self, cluster: int) -> np.ndarray:
        is_member = self._get_member_mask(cluster)
        if not is_member.any():
            raise ValueError(f"cluster={cluster} has no sessions. Choose another, or decrease n_clusters.")
        return is_member

    def transitions(self, cluster: int) -> pd.DataFrame:
        """Return the observed transition shares of one cluster's sessions, including exits.

        Parameters
        ----------
        cluster : int
            The cluster's number, from 1.
        """
        return _compute_transition_shares(self._weighted_sessions[self._find_members(cluster)])

    def paths(self, n: int = 3) -> pd.DataFrame:
        """Return each cluster's complete paths with the most visitors. Repeated views count as one step.

        Parameters
        ----------
        n : int
            The number of paths per cluster.
        """
        return find_typical_paths(self._weighted_sessions, self.labels, check_integer("n", n))

    def first_steps(self, cluster: int, n_steps: int = 4) -> pd.DataFrame:
        """Count one cluster's sessions by `step`, `from` and `to`. A missing `to` is the end of the session.

        Parameters
        ----------
        cluster : int
            The cluster's number, from 1.
        n_steps : int
            The number of views to follow, at least 2.
        """
        is_member = self._get_member_mask(cluster)
        starts = self.sessions.starts[is_member]
        lengths = self.sessions.lengths[is_member]
        all_weights = self._weighted_sessions._weights
        weights = None if all_weights is None else all_weights[is_member]
        codes = self.sessions.codes
        category_count = len(self.sessions.categories)
        names = np.array([*self.sessions.categories, None], object)
        tables = []
        for step in range(1, check_integer("n_steps", n_steps, minimum=2)):
            views = starts[lengths >= step] + step - 1
            continues = lengths[lengths >= step] > step
            next_codes = np.where(continues, codes.take(views + continues), category_count)
            step_weights = None if weights is None else weights[lengths >= step]
            counts = cross_tabulate(codes[views], next_codes, (category_count, len(names)), step_weights)
            sources, targets, totals = sparse.find(counts)
            tables.append(
                pd.DataFrame({"step": step, "from": names[sources], "to": names[targets], "sessions": totals})
            )
        return set_source(pd.concat(tables, ignore_index=True), self.source)

    def _get_member_mask(self, cluster: int) -> np.ndarray:
        return self.labels == check_integer("cluster", cluster, maximum=len(self.table))

    def _repr_html_(self) -> str:
        summary = f"Sessions by their most probable cluster. {self.unclear:.0%} have none above 0.5."
        return render_summary(summary, self.source, self.table)


def describe_clusters(
    model: SequenceMixture, sessions: Sessions, sample_weight: SampleWeight = None
) -> ClusterSummary:
    """Assign the sessions to clusters, and count each cluster's size, views, entries and exits.

    Parameters
    ----------
    model : MarkovMixture or HiddenMarkovMixture
        The fitted model.
    sessions : Sessions
        The sessions to describe.
    sample_weight : array of shape (n_sessions,) or str, optional
        As for `MarkovMixture.fit`. Every count and share is then weighted.

    Returns
    -------
    ClusterSummary
        `.table`, `.shares`, `.entries`, `.exits`, `.unclear`, `.transitions(k)` and `.first_steps(k)`.
    """
    sessions = check_sessions(sessions).recode(model.categories_)
    responsibilities, data = model._predict_rows(sessions)
    shape = len(model.weights_), len(model.categories_)
    clusters = responsibilities.argmax(axis=0)[data.row_index]
    weighted = sessions
    if sample_weight is not None:  # Sessions of weight 0 stay, so that `labels` has one entry per session.
        weighted = replace(sessions, _weights=sessions.get_weights(sample_weight))
    weights = weighted._weights
    sizes = np.bincount(clusters, weights, shape[0])
    table = pd.DataFrame({"name": model.names_, "sessions": sizes, "share": sizes / sizes.sum()})
    reached = find_reached_goals(sessions, sessions.goals).add_prefix("reach ")
    for column, values in [("mean views", sessions.lengths), *reached.items()]:
        totals = np.bincount(clusters, values * weighted.get_weights(), len(sizes))
        table[column] = totals / np.where(sizes > 0, sizes, 1)

    def tabulate_shares(rows: np.ndarray, codes: np.ndarray, weights: np.ndarray | None) -> pd.DataFrame:
        return model.label_by_category(_normalize_counts(cross_tabulate(rows, codes, shape, weights)))

    is_unclear = responsibilities.max(axis=0) <= 0.5
    return ClusterSummary(
        table,
        shares=tabulate_shares(
            np.repeat(clusters, sessions.lengths), sessions.codes, weighted._get_view_weights()
        ),
        entries=tabulate_shares(clusters, get_end_categories(sessions, "entry"), weights),
        exits=tabulate_shares(clusters, get_end_categories(sessions, "exit"), weights),
        sessions=sessions,
        labels=clusters + 1,
        unclear=float(np.average(is_unclear[data.row_index], weights=weights)),
        source=sessions.source,
        _weighted_sessions=weighted,
    )
