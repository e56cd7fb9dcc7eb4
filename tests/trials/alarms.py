"""Trials of the verdicts on clusters, segments and profiles, for their false-positive rates and power."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

import workbench as wb
from tests.trials.interests import DISTINCT_INTERESTS, EQUAL_INTERESTS
from workbench.datasets.scenarios import HOMOGENEOUS_SCENARIOS, simulate_world
from workbench.experiments.false_alarms import Trial, compute_mean_outcomes, run_cluster_tests
from workbench.inference.monte_carlo import ALPHA

SESSION_COUNT = 3_000
# find_segments is slow, so it is tried on the homogeneous sites that most resemble latent classes.
HARDEST_NULLS = [
    name
    for name in HOMOGENEOUS_SCENARIOS
    if any(word in name for word in ("links", "second", "stays", "script"))
]


def measure_shares(
    trial: Trial, null_sites: Iterable[str], alternative_sites: Iterable[str], trial_count: int
) -> pd.DataFrame:
    """Return each site's mean outcomes."""
    sites = pd.Index([*null_sites, *alternative_sites], name="site")
    shares = compute_mean_outcomes(trial, sites, trial_count, 0)
    shares.insert(0, "something to find", shares.index.isin(list(alternative_sites)))
    return shares


def run_cluster_trial(name: str, seed: int) -> dict[str, float]:
    return run_cluster_tests(simulate_world(name, SESSION_COUNT, seed), 3, ALPHA, 39, seed)


def run_segment_trial(name: str, seed: int) -> dict[str, float]:
    segments = wb.find_segments(simulate_world(name, SESSION_COUNT, seed), seed)
    stable = segments.table[segments.table["trust"] == "stable"]
    return {
        "latent classes": segments.kinds.p_value <= ALPHA,
        "a tiny stable segment": (stable["visitors"] < 5).any(),
        "three plain clusters": (segments.best, segments.model.content_weight) == (3, 0),
    }


def run_profile_trial(name: str, seed: int) -> dict[str, float]:
    data = (EQUAL_INTERESTS | DISTINCT_INTERESTS)[name](SESSION_COUNT, np.random.default_rng(seed))
    visitors = wb.find_profiles(data, seed + 1)
    return {"profiles": visitors.model is not None, "pairs": not visitors.pairs.empty}
