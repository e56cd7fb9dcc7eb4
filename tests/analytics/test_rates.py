"""The rate table and its statistics, against plain loops and SciPy."""

from itertools import permutations

import numpy as np
import pytest
from scipy import stats

from tests.trials.changes import simulate_shop
from tests.trials.comparisons import POPULATIONS, run_calibration
from workbench.analytics.rates import build_rate_table
from workbench.analytics.significance import compute_z_score, estimate_correlation


@pytest.mark.parametrize(
    "table", [[[77, 13], [50, 40]], [[5, 5], [20, 970]], [[0, 60], [150, 850]], [[9, 491], [0, 500]]]
)
def test_z_score_approximates_fisher_exact_test(table):
    sizes = np.sum(table, axis=1)
    z_score = compute_z_score(*(np.array(table)[:, 0] / sizes), *sizes)
    exact = stats.fisher_exact(table, "greater" if z_score > 0 else "less").pvalue
    assert abs(z_score) == pytest.approx(stats.norm.isf(exact), abs=0.15)


@pytest.mark.parametrize("block_size", [50, 65_536])
def test_correlation_equals_mean_over_session_pairs(monkeypatch, block_size):
    monkeypatch.setattr("workbench.analytics.rates.SESSIONS_PER_BLOCK", block_size)
    sessions = simulate_shop(np.random.default_rng(0), 300, visitor_spread=2)
    table = build_rate_table(sessions, [], None, "labels")
    counts = table.sum_by_visitor(np.zeros(len(sessions), int), 1)
    counts = counts.select((0, table.rates["what"].tolist().index("left from home")))
    outcomes = {}
    for visitor, path in zip(sessions.details["visitor"], sessions.to_lists(), strict=True):
        if "home" in path:
            outcomes.setdefault(visitor, []).append(path[-1] == "home")
    rate = np.concatenate(list(outcomes.values())).mean()
    products = [(a - rate) * (b - rate) for values in outcomes.values() for a, b in permutations(values, 2)]
    assert (counts.rate, counts.visitors, counts.pairs) == (rate, len(outcomes), len(products))
    assert estimate_correlation(counts, rate) == pytest.approx(np.mean(products) / (rate * (1 - rate)))


def test_intervals_cover_and_detectable_difference_is_detected():
    outcomes = [run_calibration(name, seed) for name in list(POPULATIONS)[1:4] for seed in range(8)]
    assert np.mean([outcome["interval covers"] for outcome in outcomes]) > 0.85
    assert np.mean([outcome["it is detected"] for outcome in outcomes]) > 0.6
