from collections import Counter

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.trials import alarms
from tests.trials.interests import DISTINCT_INTERESTS, EQUAL_INTERESTS
from workbench._utils.count_tables import convert_table_to_sparse
from workbench.inference.null_models import build_splicer, swap_topics


def compute_p_value(scenario, seed):
    data = scenario(1_500, np.random.default_rng(seed))
    sessions, counts = (data, data.counts()) if isinstance(data, wb.Sessions) else (None, data)
    filtered = wb.filter_users(counts)
    return wb.one_taste_p_value(
        wb.CosineFCM(4).fit_preview(filtered), filtered, sessions, n_null=19, random_state=seed
    )


@pytest.mark.parametrize("name", EQUAL_INTERESTS)
def test_homogeneous_populations_are_rarely_significant(name):
    assert sum(compute_p_value(EQUAL_INTERESTS[name], seed) <= 0.05 for seed in range(4)) <= 1


@pytest.mark.parametrize("name", [name for name in DISTINCT_INTERESTS if "clear" in name])
def test_planted_interests_are_significant(name):
    assert [compute_p_value(DISTINCT_INTERESTS[name], seed) for seed in range(3)] == [0.05] * 3


@pytest.mark.parametrize("binary", [False, True])
def test_portal_profiles_are_significant(binary):
    counts = wb.datasets.simulate_portal(n_users=6_000).counts
    filtered = wb.filter_users(counts > 0 if binary else counts, alpha1=3)
    assert wb.one_taste_p_value(wb.CosineFCM(21).fit_preview(filtered), filtered, n_null=19) == 0.05


def test_splicing_swaps_tails_after_equal_views():
    sessions = wb.Sessions.from_lists([list("axb"), list("cxd"), list("eyf")])
    simulate, names, rng = build_splicer(sessions), np.array(sessions.categories), np.random.default_rng(0)
    observed = Counter(
        " ".join(sorted("".join(names[row > 0]) for row in simulate(rng).toarray())) for _ in range(200)
    )
    assert observed.keys() == {"abx cdx efy", "adx bcx efy"}
    assert min(observed.values()) > 70


def test_swap_topics_keeps_both_margins():
    rng = np.random.default_rng(0)
    visits = pd.DataFrame(rng.random((200, 9)) < rng.random(9))
    swapped = swap_topics(convert_table_to_sparse(visits, visits.columns), rng).toarray()
    assert swapped.max() == 1 and (swapped != visits).to_numpy().mean() > 0.15
    assert all(np.array_equal(swapped.sum(axis), visits.sum(axis=axis)) for axis in (0, 1))


def test_p_value_requires_filter_result_and_its_sessions(planted_counts):
    filtered, fcm = wb.filter_users(planted_counts), wb.CosineFCM(2).fit_preview(planted_counts)
    with pytest.raises(ValueError, match="result of filter_users"):
        wb.one_taste_p_value(fcm, filtered.counts)
    with pytest.raises(ValueError, match="not the sessions that were filtered"):
        wb.one_taste_p_value(fcm, filtered, wb.Sessions.from_lists([["a", "b"]]))


def test_trials_distinguish_null_from_alternative():
    names = [name for name in EQUAL_INTERESTS | DISTINCT_INTERESTS if "as counts" in name]
    assert [alarms.run_profile_trial(name, 0)["profiles"] for name in names] == [False, False, False, True]


def test_interests_among_many_topics_are_significant():
    rng = np.random.default_rng(0)
    mixes = 0.7 * np.kron(np.eye(10), [1 / 6] * 6 + [0] * 14) + 0.3 / 200
    filtered = wb.filter_users(rng.multinomial(8, np.repeat(mixes, 100, axis=0)))
    assert wb.one_taste_p_value(wb.CosineFCM(10).fit_preview(filtered), filtered, n_null=19) == 0.05


@pytest.mark.parametrize("factor", [1_000, 10**9])
def test_interests_in_large_counts_are_significant(planted_counts, factor):
    filtered = wb.filter_users(planted_counts * factor)
    assert wb.one_taste_p_value(wb.CosineFCM(4).fit_preview(filtered), filtered, n_null=19) == 0.05
