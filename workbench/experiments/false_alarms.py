"""The false positive rate and the power of the cluster tests, estimated by simulation."""

from collections.abc import Callable, Iterable
from itertools import product
from typing import Any

import pandas as pd

from workbench._utils.display import set_source
from workbench._utils.tasks import run_tasks
from workbench._utils.validation import check_integer, check_number, spawn_seeds
from workbench.inference.cluster_validation import validate_clusters
from workbench.markov import MarkovMixture
from workbench.sessions import Sessions

type Trial = Callable[[Any, int], dict[str, float]]


def false_alarms(
    sessions: Sessions,
    n_clusters: int = 4,
    separations: Iterable[float] = (0, 0.6, 0.8, 1),
    n_trials: int = 20,
    alpha: float = 0.05,
    n_null: int | None = 39,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Estimate each cluster test's rejection rate as a function of the true clusters' separation.

    Parameters
    ----------
    sessions : Sessions
        The data that the generating model is fitted to. Each trial simulates sessions of the same lengths.
    n_clusters : int
        The number of clusters of the generating model and of each trial's fit.
    separations : iterable of float
        Values from 0 to 1. At 0 all clusters equal one chain, so every rejection is a false positive. At 1
        they are as fitted.
    n_trials : int
        The number of simulated data sets per separation.
    alpha : float
        The significance level of the tests.
    n_null : int or None
        The number of simulations under the null hypothesis, as in `validate_clusters`.
    random_state : int or None
        The random seed.

    Returns
    -------
    DataFrame
        One row per separation: the rejection rates of the three tests and of their verdict, and the mean χ².
    """
    mixture = MarkovMixture(n_clusters, random_state=random_state).fit(sessions)
    chain = MarkovMixture(1).fit(sessions)
    true_models = {separation: _interpolate_models(chain, mixture, separation) for separation in separations}

    def run_trial(separation: float, seed: int) -> dict[str, float]:
        sample = true_models[separation].sample(len(sessions), sessions.lengths, seed)
        return run_cluster_tests(sample, n_clusters, alpha, n_null, seed)

    table = compute_mean_outcomes(
        run_trial, pd.Index(list(true_models), name="separation"), n_trials, random_state
    )
    source = f"simulated from a model of {sessions.source}"
    return set_source(table.assign(trials=n_trials, alpha=alpha), source)


def _interpolate_models(chain: MarkovMixture, mixture: MarkovMixture, separation: float) -> MarkovMixture:
    """Interpolate each cluster's parameters linearly between `chain` (at 0) and `mixture` (at 1)."""
    separation = check_number("separations", separation, 0, 1)
    return MarkovMixture.from_parameters(
        mixture.weights_,
        chain.initial_ + separation * (mixture.initial_ - chain.initial_),
        chain.transitions_ + separation * (mixture.transitions_ - chain.transitions_),
        mixture.categories_,
        source=mixture.source_,
    )


def run_cluster_tests(
    sessions: Sessions, n_clusters: int, alpha: float, n_null: int | None, seed: int
) -> dict[str, float]:
    """Fit `sessions`, and return whether each test rejects its null hypothesis, and the χ² statistic."""
    model = MarkovMixture(n_clusters, n_init=1, random_state=seed).fit(sessions)
    validation = validate_clusters(model, sessions, alpha, n_null=n_null, random_state=seed)
    return {
        "paper's test": validation.nominally_significant,
        "calibrated test": validation.p_value <= alpha,
        "test of memory": validation.memory_p_value <= alpha,
        "verdict": validation.significant,
        "mean χ²": validation.statistic,
    }


def compute_mean_outcomes(
    run_trial: Trial, cases: pd.Index, n_trials: int, random_state: int | None
) -> pd.DataFrame:
    """Return, for each case, the means of `run_trial(case, seed)` over `n_trials` seeds."""
    seeds = spawn_seeds(random_state, check_integer("n_trials", n_trials))
    outcomes = run_tasks(lambda task: run_trial(*task), list(product(cases, seeds)), "Trials", "processes")
    return pd.DataFrame(outcomes, cases.repeat(n_trials)).groupby(level=0, sort=False).mean()
