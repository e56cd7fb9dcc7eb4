"""Segments: clusters of sessions that are reproducible across visitors, found without parameters."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from workbench._utils.display import Result
from workbench._utils.groups import count_distinct_visitors
from workbench._utils.validation import InsufficientDataError
from workbench.analytics.counts import find_goal_only_sessions, find_reached_goals
from workbench.analytics.segment_selection import select_segmentation
from workbench.analytics.summary import ClusterSummary, describe_clusters
from workbench.inference.memory_test import MemoryTest, run_memory_test
from workbench.inference.stability import cluster_stability
from workbench.inference.visitor_sampling import sample_visitors, truncate_heavy_visitors
from workbench.markov import MarkovMixture
from workbench.sessions import Sessions, check_sessions

CAVEAT = "Segments describe the visits. They do not prove latent classes: a single chain also splits stably."
MAX_SEGMENTS = 12  # More would not be a summary.
MIN_VISITORS = 40
VISITORS_PER_SEGMENT = 20
MIN_DISTINCT_SESSIONS = 4
SEARCH_VIEWS = 100_000  # The size of the sample that is searched. All sessions then refine the fit.
MEMORY_TEST_VIEWS = 300_000


@dataclass(frozen=True, eq=False)
class Segments(Result):
    """The result of `find_segments`, which the notebooks, the report and the exported labels all show.

    Attributes
    ----------
    model : MarkovMixture
        The fitted model. It ignores views of goals.
    table : DataFrame
        By segment: its name, sessions, their share, visitors, mean views, the share of sessions that reach
        each goal, its `stability` and the verdict on that (`trust`).
    tried : DataFrame
        The agreement between halves and the held-out score, by content weight and K.
    summary : ClusterSummary
        Each segment's category shares and paths.
    """

    model: MarkovMixture
    table: pd.DataFrame
    verdict: str
    tried: pd.DataFrame = field(repr=False)
    summary: ClusterSummary = field(repr=False)
    source: str

    @property
    def best(self) -> int:
        """K, the number of segments."""
        return len(self.table)

    @property
    def labels(self) -> pd.Series:
        """Each session's segment, numbered from 1."""
        return pd.Series(self.summary.labels, name="segment").rename_axis("session")

    @cached_property
    def kinds(self) -> MemoryTest:
        """The test for latent classes: do K chains predict held-out visitors better than any single chain?"""
        sessions = self.summary.sessions.drop_views(self.model.ignored_categories)
        return run_memory_test(self.best, sessions, MEMORY_TEST_VIEWS, self.model.random_state)


def find_segments(sessions: Sessions, random_state: int | None = 0) -> Segments:
    """Divide the sessions into reproducible clusters, choosing K and the content weight from the data.

    Goals are outcomes: their views do not affect a session's segment, and each segment gets a rate for each.
    A session with only goal views is labelled with the most probable segment, and is in no rate.

    Parameters
    ----------
    sessions : Sessions
        Of at least 40 visitors. The heaviest visitors are truncated for the fit, and counted in full.
    random_state : int or None
        The seed.

    Returns
    -------
    Segments
        `.model`, `.best` (K), `.table`, `.verdict`, `.labels`, `.tried`, `.summary` and `.kinds`.
    """
    if np.isin(check_sessions(sessions).categories, sessions.goals)[sessions.count_views() > 0].all():
        raise InsufficientDataError(f"find_segments requires views other than the goals {sessions.goals}.")
    train = truncate_heavy_visitors(sessions.drop_views(sessions.goals))
    sample = sample_visitors(train, SEARCH_VIEWS, random_state)
    # Small samples agree less and cost less, so they get more halves and more searches.
    pair_count = min(max(SEARCH_VIEWS // sample.n_views + 3, 4), 16)
    template = MarkovMixture(1, ignored_categories=sessions.goals, random_state=random_state)
    model, candidates = select_segmentation(template, sample, _get_max_segments(sample), pair_count)

    model.set_params(n_init=pair_count if model.content_weight else None).fit(sample)
    while (model.sizes_ == 0).any():  # An empty cluster is no segment.
        model.set_params(n_clusters=int((model.sizes_ > 0).sum())).fit(sample)
    if sample is not train:
        model = replace(model, init=model).fit(train).set_params(init="search")
    if train is not sessions:
        model._sort_clusters(*model._predict_rows(sessions))

    summary = describe_clusters(model, sessions)
    stability = cluster_stability(model, sample, 4, random_state).table
    table = summary.table.assign(stability=stability["stability"], trust=stability["verdict"])
    # A session with only goal views has no evidence for any segment, and would inflate the rate of its
    # default.
    is_informative = ~find_goal_only_sessions(sessions)
    reached = find_reached_goals(sessions, sessions.goals)[is_informative].add_prefix("reach ")
    table.update(reached.groupby(summary.labels[is_informative]).mean())
    table.insert(
        3, "visitors", count_distinct_visitors(summary.labels - 1, sessions.visitors()[0], len(table))
    )
    return Segments(model, table, _write_verdict(table), candidates, summary, sessions.source)


def _write_verdict(table: pd.DataFrame) -> str:
    if len(table) == 1:
        return f"The visits do not divide: they form one segment. {CAVEAT}"
    stable = table[table["trust"] == "stable"]
    some = f"{len(stable)} of them, with {stable['share'].sum():.0%} of the visits, are"
    subject = {0: "None of them is", len(table): "All are"}.get(len(stable), some)
    return (
        f"The visits divide into {len(table)} segments. "
        f"{subject} reproducible on halves of the visitors. {CAVEAT}"
    )


def _get_max_segments(sessions: Sessions) -> int:
    visitor_count = len(sessions.visitors()[1])
    if visitor_count < MIN_VISITORS:
        raise InsufficientDataError(
            f"find_segments requires at least {MIN_VISITORS} visitors; got {visitor_count}."
        )
    distinct_count = sessions.count_distinct()
    category_count = np.count_nonzero(sessions.count_views())
    if distinct_count < MIN_DISTINCT_SESSIONS or category_count < 2:
        raise InsufficientDataError(
            f"find_segments requires at least {MIN_DISTINCT_SESSIONS} distinct sequences over 2 categories; "
            f"got {distinct_count} over {category_count}. Finer categories may help."
        )
    return min(MAX_SEGMENTS, visitor_count // VISITORS_PER_SEGMENT, distinct_count)
