from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from tests import planted
from workbench.datasets.scenarios import HOMOGENEOUS_SCENARIOS, simulate_world
from workbench.inference.memory_test import run_memory_test


def test_paper_test_matches_scipy():
    model, sessions = planted.make_mixture(), planted.make_mixture().sample(400, 10)
    validation = wb.validate_clusters(model, sessions, alpha=0.05, n_null=19)
    sizes = model.predict(sessions).value_counts().sort_index()
    np.testing.assert_allclose(validation.table, model.equilibrium_ * sizes.to_numpy()[:, None])
    expected = stats.chi2_contingency(validation.table)
    assert (validation.statistic, validation.df, validation.nominal_p_value) == pytest.approx(
        expected[:1] + expected[2:3] + expected[1:2]
    )
    assert validation.critical_value == pytest.approx(stats.chi2.ppf(0.95, 10))
    assert validation.significant and validation.p_value == 0.05
    whole = validation.table.round().astype(int)
    assert wb.chi_square(whole).cramers_v == pytest.approx(stats.contingency.association(whole))


def test_msnbc_rejects_first_order_chain(msnbc):
    sample = msnbc.sample(6000, 1)
    validation = wb.validate_clusters(wb.MarkovMixture(9).fit(sample), sample)
    assert validation.p_value == 0.005 and validation.observed > 2 * validation.null.max()
    assert (validation.df, len(validation.null)) == (128, 199)
    assert validation.critical_value == pytest.approx(172.96, abs=0.005)


@pytest.mark.parametrize("scenario", HOMOGENEOUS_SCENARIOS)
def test_null_scenarios_are_not_significant(scenario):
    for seed in range(2):
        sessions = simulate_world(scenario, 2000, seed)
        validation = wb.validate_clusters(
            wb.MarkovMixture(3, n_init=1).fit(sessions), sessions, 0.1, n_null=9
        )
        assert validation.memory_p_value > 0.1 and not validation.significant
        assert validation.verdict.startswith("The data do not show latent classes")
        assert (
            validation.p_value == 0.1 or scenario != "one second-order chain"
        )  # Memory alone rejects this null.


def test_memory_test_ignores_smoothing_gain_on_sparse_data():
    for seed in range(6):
        sessions = simulate_world("the same with an hourly script", 300, seed)
        assert run_memory_test(8, sessions, 10_000, seed).p_value > 0.05


def test_memory_test_ignores_smoothing_gain_on_sparse_links():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        links = rng.permuted(np.tile([0.5, 0.5] + [0] * 13, (15, 1)), axis=1)
        site = wb.MarkovMixture.from_parameters([1], [np.full(15, 1 / 15)], [links], map(str, range(15)))
        assert (
            run_memory_test(8, site.sample(300, rng.geometric(1 / 6, 300), seed), 10_000, seed).p_value > 0.05
        )


def test_equal_equilibria_give_mixed_verdict():
    steps = [0.1 + 0.7 * np.roll(np.eye(3), shift, axis=1) for shift in (1, 2)]
    model = wb.MarkovMixture.from_parameters([0.5, 0.5], np.full((2, 3), 1 / 3), steps, "abc")
    validation = wb.validate_clusters(model, model.sample(600, 30), 0.05, n_null=19)
    assert validation.memory_p_value < 0.001 and validation.verdict.startswith("The evidence is mixed")


def test_false_positive_rate_is_near_alpha():
    model = planted.make_mixture()
    p = [
        wb.validate_clusters(
            model, planted.sample_single_chain(200, seed), 0.1, n_null=9, random_state=seed
        ).p_value
        for seed in range(100)
    ]
    assert stats.binomtest(sum(value <= 0.1 for value in p), 100, 0.1, "greater").pvalue > 0.05
    assert 0.45 < np.mean(p) < 0.7


def test_single_cluster_is_not_significant():
    sessions = planted.sample_single_chain()
    validation = wb.validate_clusters(wb.MarkovMixture(1).fit(sessions), sessions)
    assert (validation.df, validation.p_value, validation.significant, validation.nominally_significant) == (
        0,
        1,
        False,
        False,
    )


def test_single_view_sessions_are_not_significant():
    sessions = wb.Sessions.from_lists([["a"], ["b"], ["c"]] * 20)
    assert not wb.validate_clusters(wb.MarkovMixture(2).fit(sessions), sessions, 0.05, n_null=19).significant


def test_small_alpha_increases_simulation_count():
    sessions = planted.make_mixture((0.5, 0.5)).sample(100, 20)
    validation = wb.validate_clusters(planted.make_mixture((0.5, 0.5)), sessions, alpha=0.004)
    assert len(validation.null) == 249 and validation.significant


@pytest.mark.parametrize("alpha", [0, 1, -0.1, 5, np.nan])
def test_invalid_alpha_raises_value_error(alpha):
    with pytest.raises(ValueError, match="alpha must be"):
        wb.validate_clusters(planted.make_mixture(), planted.sample_single_chain(), alpha)


@pytest.mark.parametrize("has_classes", [True, False])
def test_visitor_unit_tests_classes_of_visitors(has_classes):
    sessions = planted.sample_visitors(spread=1)
    if not has_classes:
        sessions = replace(planted.sample_single_chain(len(sessions)), details=sessions.details)
    model = wb.MarkovMixture(2, unit="visitors").fit(sessions)
    validation = wb.validate_clusters(model, sessions, 0.05, n_null=19, max_sessions=1505)
    assert validation.n_tested % 10 == 0  # Whole visitors.
    assert (validation.p_value <= 0.05) == (validation.memory_p_value <= 0.05) == has_classes
