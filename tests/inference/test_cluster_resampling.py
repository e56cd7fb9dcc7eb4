from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests import planted
from workbench.inference.visitor_sampling import map_subsamples


def test_cluster_stability_separates_planted_clusters_from_noise():
    real, noise = (
        planted.make_mixture().sample(1500, 12),
        planted.make_mixture([1], spread=2).sample(1500, 12),
    )
    stable, unstable = (wb.cluster_stability(wb.MarkovMixture(3).fit(s), s).table for s in (real, noise))
    assert (stable["stability"] > 0.95).all() and (stable["verdict"] == "stable").all()
    assert (unstable["verdict"] == "unstable").all()


def test_ellipses_have_nominal_coverage():
    truth = planted.make_mixture()
    true_table = truth.equilibrium_.mul(truth.weights_, axis=0)
    inside = {"row": [], "column": []}
    for seed in range(40):
        sessions = truth.sample(1200, 20, random_state=seed)
        model = wb.MarkovMixture(3, prior_strength=1, n_init=1).fit(sessions)
        ca = wb.correspondence(wb.contingency_table(model, sessions))
        # Half the trials resample fewer sessions than there are, as happens on large data.
        spread = wb.map_uncertainty(
            model, sessions, 20, max_sessions=600 if seed % 2 else 1200, random_state=seed
        )
        true = {"row": ca.project_rows(true_table), "column": ca.project_columns(true_table)}
        for (side, label), ellipse in spread.ellipses(ca, level=0.9).iterrows():
            x, y = true[side].loc[label]
            offset = complex(x - ellipse.x, y - ellipse.y) * np.exp(-1j * ellipse.angle)
            inside[side].append((offset.real / ellipse.major) ** 2 + (offset.imag / ellipse.minor) ** 2 <= 1)
    assert 0.8 < np.mean(inside["row"]) < 0.98
    assert 0.8 < np.mean(inside["column"]) < 0.98


def test_halves_are_complementary_and_keep_visitors_whole():
    visitors = np.arange(60) // 3
    everyone, first, second, third = map_subsamples(lambda mask, _: mask, visitors, 3, 0, include_all=True)
    assert everyone.all() and (first == ~second).all() and (first != third).any()
    assert sorted(np.bincount(visitors, first)) == [0] * 10 + [3] * 10


def test_stability_refits_with_visitor_unit():
    sessions = planted.sample_visitors()
    by_visitor, by_session = (
        wb.cluster_stability(wb.MarkovMixture(2, unit=unit).fit(sessions), sessions, 4).table["stability"]
        for unit in ("visitors", "sessions")
    )
    assert by_visitor.min() > 0.9 > by_session.max()


@pytest.mark.parametrize("unit", ["sessions", "visitors"])
def test_resampled_tables_center_on_weighted_table(unit):
    sessions = planted.sample_visitors(spread=0.5)
    sessions = replace(sessions, categories=[*sessions.categories, "unobserved"])
    weights = np.where(sessions.details["cluster"] == 1, 3, 1)
    model = wb.MarkovMixture(2, unit=unit).fit(sessions, sample_weight=weights)
    tables = np.array(wb.map_uncertainty(model, sessions, 10, sample_weight=weights).tables)
    expected = wb.contingency_table(model, sessions, weights)
    np.testing.assert_allclose(tables.mean(axis=0), expected, rtol=0.15)
    assert not tables[:, :, -1].any()


def test_hidden_states_have_stability_but_no_ellipses():
    sessions = wb.Sessions.from_lists(map(list, ["aab", "abbb", "ba", "cd", "ddc", "cccd"] * 10))
    model = wb.HiddenMarkovMixture(2, 1, n_init=2).fit(sessions)
    assert (wb.cluster_stability(model, sessions, 2).table["verdict"] == "stable").all()
    with pytest.raises(ValueError, match="got HiddenMarkovMixture"):
        wb.map_uncertainty(model, sessions)


@pytest.mark.parametrize("function", [wb.cluster_stability, wb.map_uncertainty, wb.validate_clusters])
def test_weighted_model_is_not_refitted_without_weights(function):
    sessions = planted.sample_single_chain(100)
    model = wb.MarkovMixture(2).fit(sessions, sample_weight=1 + np.arange(100) % 3)
    with pytest.raises(ValueError, match="sample_weight"):
        function(model, sessions)


def test_stability_refits_with_weights():
    sessions = planted.make_mixture((0.45, 0.45, 0.1), spread=0.2).sample(1500, 12)
    weights = np.choose(sessions.details["cluster"] - 1, [1, 1, 50])
    model = wb.MarkovMixture(2).fit(sessions, sample_weight=weights)
    assert wb.cluster_stability(model, sessions, 4, sample_weight=weights).table["lowest"].min() > 0.9
