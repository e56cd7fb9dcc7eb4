import numpy as np
import pytest

import workbench as wb
from tests import planted


def test_select_clusters_finds_planted_count():
    choice = wb.select_clusters(planted.make_mixture().sample(3000, 12), range(1, 7))
    assert choice.simplest == choice.table["bic"].idxmin() == 3 <= choice.best
    assert choice.single_chain == pytest.approx(choice.table.loc[1, "bits_per_view"])
    assert (choice.table["unordered"] > choice.table["bits_per_view"]).all()


def test_single_chain_selects_one_cluster():
    choice = wb.select_clusters(planted.sample_single_chain(3000), range(1, 5))
    assert choice.simplest == 1 and "end of the range" not in choice.verdict


def test_best_at_range_end_is_reported():
    choice = wb.select_clusters(planted.make_mixture().sample(1000, 12), [1, 2])
    assert choice.best == 2 and choice.at_end and "end of the range" in choice.verdict


def test_scores_and_errors_match_bootstrap():
    sessions = planted.sample_single_chain(3000)
    choice = wb.select_clusters(sessions, [1, 2], random_state=3)
    train, test = sessions.split(0.8, random_state=3)
    bits = -choice.models[2].score_samples(test).to_numpy() / np.log(2)
    draws = np.random.default_rng(0).integers(len(test), size=(2000, len(test)))
    spread = np.std(bits[draws].sum(axis=1) / test.lengths[draws].sum(axis=1))
    assert choice.table.loc[2, "bits_per_view"] == pytest.approx(bits.sum() / test.n_views)
    assert choice.table.loc[2, "standard_error"] == pytest.approx(spread, rel=0.06)
    popularity = train.counts().sum() / train.n_views
    unordered = -(test.counts().sum() @ np.log2(popularity)) / test.n_views
    assert choice.table.loc[1, "unordered"] == pytest.approx(unordered, rel=1e-4)


@pytest.mark.parametrize("values", [[], 5, [0, 1], [2.5]])
def test_invalid_range_raises_value_error(values):
    with pytest.raises(ValueError, match="n_clusters must"):
        wb.select_clusters(planted.sample_single_chain(), values)


def test_shared_search_matches_separate_fits(msnbc):
    sessions = msnbc.sample(150_000, 5)
    train, test = sessions.split(0.8)
    choice = wb.select_clusters(sessions, range(1, 9))
    assert max(model.n_iter_ for model in choice.models.values()) <= 3  # They start from the shared search.
    assert choice.table["unordered"].is_monotonic_decreasing
    for k in 3, 8:
        assert (
            choice.table.loc[k, "bits_per_view"] < wb.MarkovMixture(k).fit(train).bits_per_view(test) + 0.003
        )


def test_visitor_unit_scores_whole_visitors():
    sessions = planted.sample_visitors()
    choice = wb.select_clusters(sessions, range(1, 5), unit="visitors")
    by_session = wb.select_clusters(sessions, [1, 2]).table
    assert choice.simplest == choice.table["bic"].idxmin() == 2
    assert choice.table.loc[2, "bits_per_view"] == pytest.approx(
        choice.models[2].bits_per_view(sessions.split()[1])
    )
    scores = ["bits_per_view", "unordered"]
    np.testing.assert_allclose(choice.table.loc[1, scores], by_session.loc[1, scores])
    assert (choice.table.loc[2, scores] < by_session.loc[2, scores]).all()


@pytest.mark.parametrize("select", [wb.select_clusters, wb.select_order])
def test_integer_weights_equal_repeated_sessions(select):
    sessions = planted.make_mixture().sample(400, 8)
    weights = np.arange(len(sessions)) % 4
    weighted = select(sessions, [1, 2, 3], sample_weight=weights)
    repeated = select(sessions[np.repeat(np.arange(len(sessions)), weights)], [1, 2, 3])
    np.testing.assert_allclose(weighted.table, repeated.table, rtol=1e-6, atol=1e-9)
    assert (weighted.best, weighted.single_chain) == pytest.approx((repeated.best, repeated.single_chain))
