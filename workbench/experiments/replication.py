"""Replication of both papers' experiments on other samples and data sets."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from workbench._utils.count_tables import check_count_table
from workbench._utils.display import Result, get_source, render_summary, set_source
from workbench._utils.tasks import run_tasks
from workbench._utils.validation import check_integer, spawn_seeds
from workbench.contingency import chi_square, contingency_table, correspondence
from workbench.experiments.criteria import (
    CRITERIA,
    PAPER_CLUSTER_COUNT,
    PAPER_SESSION_COUNT,
    compute_measures,
    meets_criteria,
)
from workbench.fcm import CosineFCM
from workbench.inference.cluster_selection import select_clusters
from workbench.inference.monte_carlo import format_p_value
from workbench.inference.profile_selection import select_profiles
from workbench.inference.profile_validation import validate_profiles
from workbench.markov import MarkovMixture
from workbench.rules import association_rules
from workbench.sessions import Sessions, check_sessions
from workbench.user_filter import filter_users

RANDOM_START_COUNT = 5
# The values that Corsini et al. report for their portal.
PAPER_PORTAL_RESULTS = {
    "users": 1_249_426,
    "occasional": 0.50,
    "focused": 0.23,
    "undecided": 0.01,
    "users kept": 335_053,
    "chosen C": 21,
    "iterations": "15 to 25",
}


@dataclass(frozen=True)
class Replication(Result):
    """`table` has one row per finding of the first paper, and `measures` is samples x findings."""

    table: pd.DataFrame
    measures: pd.DataFrame = field(repr=False)
    source: str

    def _repr_html_(self) -> str:
        summary = (
            f"The first paper's findings on {len(self.measures)} samples of {PAPER_SESSION_COUNT:,} sessions."
        )
        return render_summary(summary, self.source, self.table)


def measure_findings(
    sessions: Sessions, random_state: int | None = 0, content_weight: float = 0
) -> pd.Series:
    """Run the first paper's experiment once.

    Parameters
    ----------
    sessions : Sessions
        The sessions to fit. They must have msnbc's categories.
    random_state : int or None
        The seed for the held-out split and the fits.
    content_weight : float
        The parameter of `MarkovMixture`. 0 is the paper's model.

    Returns
    -------
    Series
        The measure of each finding.
    """
    parameters: dict[str, Any] = {"content_weight": content_weight, "random_state": random_state}
    selection = select_clusters(sessions, range(1, 21), unordered=False, **parameters)
    model = MarkovMixture(PAPER_CLUSTER_COUNT, **parameters).fit(sessions)
    table = contingency_table(model, sessions)
    chi2_per_session = chi_square(table).statistic / len(sessions)
    category_map = correspondence(table).columns[[1, 2]]
    return compute_measures(selection.best, chi2_per_session, category_map, model.shares_)


def replicate_clusters(
    sessions: Sessions,
    n_samples: int = 20,
    on_all: bool = True,
    random_state: int | None = 0,
    content_weight: float = 0,
) -> Replication:
    """Count the random samples on which each finding of the first paper holds.

    Parameters
    ----------
    sessions : Sessions
        The sessions to sample from. They must have msnbc's categories.
    n_samples : int
        The number of samples, each of the paper's 6,000 sessions.
    on_all : bool
        Whether to also run the experiment on all sessions.
    random_state : int or None
        The seed for sampling and fitting.
    content_weight : float
        The parameter of `MarkovMixture`. 0 is the paper's model.

    Returns
    -------
    Replication
        The summary `.table`, and each sample's `.measures`.
    """
    seeds = spawn_seeds(random_state, check_integer("n_samples", n_samples))
    tasks = [(check_sessions(sessions).sample(PAPER_SESSION_COUNT, seed), seed) for seed in seeds]
    rows = run_tasks(lambda task: measure_findings(*task, content_weight), tasks, "Samples", "processes")
    measures = pd.DataFrame(rows)
    columns = {
        "criterion": CRITERIA["criterion"],
        "holds in": sum(map(meets_criteria, rows)),
        "of": n_samples,
        "median": measures.median(),
        "least": measures.min(),
        "most": measures.max(),
    }
    if on_all:
        columns["all users"] = measure_findings(sessions, random_state, content_weight)
        columns["holds on all"] = meets_criteria(columns["all users"])
    return Replication(pd.DataFrame(columns, CRITERIA.index), measures, sessions.source)


def replicate_profiles(
    counts: Any, n_profiles: Iterable[int] = range(16, 33), random_state: int = 0
) -> pd.DataFrame:
    """Run the second paper's experiment: filter, select the profiles, and validate them against rules.

    Parameters
    ----------
    counts : pandas or Polars DataFrame of shape (n_users, n_topics)
        The unfiltered access counts.
    n_profiles : iterable of int
        The candidate numbers of profiles.
    random_state : int
        The seed for the fits.

    Returns
    -------
    DataFrame
        One row per quantity, with a column for the paper's values and one for those of `counts`.
    """
    counts = check_count_table(counts)
    filtered = filter_users(counts)
    removed_shares = filtered.ledger["users removed"] / len(counts)
    selection = select_profiles(filtered.counts, n_profiles, random_state=random_state)
    iteration_counts = run_tasks(
        lambda seed: CosineFCM.as_in_paper(selection.best, random_state=seed).fit(filtered.counts).n_iter_,
        spawn_seeds(random_state, RANDOM_START_COUNT),
        "Random starts",
    )
    validation = validate_profiles(selection.models[selection.best], association_rules(counts, max_len=2))
    results = {
        "users": len(counts),
        **{step: removed_shares[f"{step} users"] for step in ("occasional", "focused", "undecided")},
        "users kept": len(filtered.counts),
        "chosen C": selection.best,
        "a distinctive minimum": selection.distinct,
        "iterations": f"{min(iteration_counts)} to {max(iteration_counts)}",
        "agreement with rules": validation.score,
        "agreement by chance": validation.chance,
        "its p-value": format_p_value(validation.p_value, len(validation.null)),
    }
    source = get_source(counts)
    rows = [(PAPER_PORTAL_RESULTS.get(name, ""), value) for name, value in results.items()]
    return set_source(pd.DataFrame(rows, list(results), ["paper", source], dtype=object), source)
