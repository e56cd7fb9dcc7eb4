import numpy as np
import pandas as pd
import polars as pl
import pytest

import workbench as wb
from tests import planted
from tests.trials import alarms
from workbench.experiments.criteria import compute_measures, meets_criteria


def test_criteria_accept_paper_like_result_and_reject_its_opposite():
    coordinates = {
        "weather": -9,
        "bbs": 0,
        "travel": 0.1,
        "local": 1,
        "on-air": 2.5,
        "misc": 4.2,
        "business": 6,
        "opinion": 12,
    }
    points = pd.DataFrame({1: coordinates, 2: 0.0})
    rows = [
        {"local": 9, "misc": 1},
        {"opinion": 5, "business": 4},
        {"on-air": 5, "misc": 3},
        {"misc": 5, "on-air": 4},
    ]
    shares = pd.DataFrame(rows, columns=list(coordinates)).fillna(0)
    matching = compute_measures(9, 7040 / 6000, points, shares)
    swapped = {"opinion": "bbs", "bbs": "opinion", "weather": "travel", "travel": "weather"}
    opposite = compute_measures(20, 0.5, points.rename(swapped), shares.iloc[[2]])
    assert meets_criteria(matching).all()
    assert not meets_criteria(opposite).any()


def test_distance_rank_matches_manual_ranks_for_pandas_and_polars():
    points = {"name": ["a", "b", "c"], "x": [0.0, -1.0, 3.0], "y": [0.0, 0.0, 4.0]}
    for table in pd.DataFrame(points).set_index("name"), pl.DataFrame(points):
        ranks = [wb.distance_rank(table, first, second) for first, second in ("ab", "ca", "bc")]
        assert ranks == pytest.approx([1 / 3, 2 / 3, 1])


def test_replicate_clusters_counts_samples_that_meet_criteria():
    result = wb.replicate_clusters(wb.datasets.simulate_msnbc(20_000), n_samples=2, on_all=False)
    chi2 = result.measures["χ² near 7,040"]
    assert result.table.loc["χ² near 7,040", "holds in"] == chi2.between(5280.2, 8800.4).sum()
    assert result.measures.shape == (2, 7) and chi2.nunique() == 2 and "simulated" in result.source


def test_false_alarms_reports_low_false_positive_rate_and_full_power():
    sessions = planted.make_mixture().sample(400, 10)
    table = wb.false_alarms(sessions, 3, [0, 1], n_trials=10, n_null=19)
    assert table.loc[0, "calibrated test"] <= 0.2
    assert table.loc[1, "calibrated test"] == table.loc[1, "paper's test"] == 1
    assert table.loc[0, "mean χ²"] < table.loc[1, "mean χ²"] and "simulated" in table.attrs["source"]


def test_choice_of_k_selects_true_cluster_count_at_each_size():
    table = wb.choice_of_k(planted.make_mixture().sample(2000, 12), [600, 2000], [5], [1, 2, 3])
    assert table[["sessions", "lowest score"]].to_numpy().tolist() == [[600, 3], [2000, 3]]


def test_compare_methods_is_diagonal_for_separated_groups():
    lists = [list("xaxaxa"), list("xaax")] * 30 + [list("xcxcxc"), list("xccx")] * 20 + [["x"]] * 7
    sessions = wb.Sessions.from_lists(lists)
    filtered_counts = wb.filter_users(sessions.counts()).counts
    model = wb.MarkovMixture(2).fit(sessions)
    fcm = wb.CosineFCM(2).fit(filtered_counts)
    for counts in filtered_counts, pl.from_pandas(filtered_counts.reset_index()):
        table = wb.compare_methods(model, sessions, fcm, counts)
        np.testing.assert_array_equal(table, [[60, 0], [0, 40]])
    assert wb.chi_square(table).cramers_v == pytest.approx(1)


def test_replicate_profiles_lists_paper_and_measured_values(msweb):
    table = wb.replicate_profiles(msweb, range(4, 7))
    assert table.loc["users"].to_dict() == {"paper": 1_249_426, "microsoft.com": 32_711}
    assert table.loc["occasional", "microsoft.com"] == pytest.approx((msweb.sum(axis=1) < 4).mean())


def test_replicate_profiles_accepts_polars():
    counts = wb.datasets.simulate_portal(n_users=1000).counts
    expected = wb.replicate_profiles(counts, [3])
    table = wb.replicate_profiles(pl.from_pandas(counts.reset_index()), [3])
    assert table.to_numpy().tolist() == expected.to_numpy().tolist()


def test_compare_samples_agrees_only_on_true_clusters():
    def measure_agreement(sessions):
        return wb.compare_samples(sessions, [300], [0], 3, 2).loc[0, "agreement"]

    assert measure_agreement(planted.make_mixture().sample(900, 20)) > 0.9
    assert measure_agreement(planted.sample_single_chain(900)) < 0.5


@pytest.mark.parametrize(
    ("run_trial", "column"),
    [(alarms.run_cluster_trial, "verdict"), (alarms.run_segment_trial, "latent classes")],
)
def test_trials_distinguish_clustered_from_homogeneous_scenario(run_trial, column):
    assert run_trial("three clear kinds", 0)[column]
    assert not run_trial("one second-order chain", 0)[column]
