from itertools import pairwise
from threading import Event

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

import workbench as wb
from tests import planted
from workbench._utils.tasks import Monitor, TaskCancelledError, use_monitor

LISTS = st.lists(st.lists(st.sampled_from("abcd"), min_size=1, max_size=7), min_size=1, max_size=25)


def encode_rows(sessions):
    return wb.MarkovMixture(1)._encode_training_data(sessions).rows


def has_finite_results(model, sessions):
    values = [model.weights_, model.initial_, model.transitions_, model.equilibrium_, model.history_]
    values += [model.score_samples(sessions), model.predict_proba(sessions), model.bic(sessions)]
    return all(np.isfinite(np.asarray(value)).all() for value in values)


def test_likelihood_and_bic_match_clickclust(msnbc, reference):
    expected = reference("markov_clickclust")
    first = msnbc[:2000]
    sessions = first[first.lengths <= 60]
    parameters = [expected[name] for name in ("weights", "initial", "transitions", "categories")]
    model = wb.MarkovMixture.from_parameters(*parameters)
    assert len(sessions) == expected["n_sessions"]
    assert model.score_samples(sessions).sum() == pytest.approx(expected["log_likelihood"], rel=1e-9)
    assert model.bic(sessions) == pytest.approx(expected["bic"], rel=1e-9)
    actual = wb.MarkovMixture(3, prior_strength=0).fit(sessions)
    assert actual.score_samples(sessions).sum() > expected["log_likelihood"]


def test_fit_reaches_reference_scores_on_all_msnbc(msnbc):
    assert len(encode_rows(msnbc)) == 156_519
    single = wb.MarkovMixture(1, prior_strength=0).fit(msnbc)
    assert single.score_samples(msnbc).sum() == pytest.approx(-7_336_739.16, abs=0.01)
    model = wb.MarkovMixture(9, random_state=11).fit(msnbc)
    assert model.converged_ and model.bits_per_view(msnbc) <= 2.0835
    assert has_finite_results(model, msnbc[msnbc.lengths == 14_795])


@pytest.mark.parametrize("seed", range(5))
def test_held_out_score_on_msnbc_samples(msnbc, seed):
    model = wb.MarkovMixture(9).fit(msnbc[:900_000].sample(4800, seed))
    assert model.bits_per_view(msnbc[900_000:960_000]) <= 2.18


@given(LISTS, st.booleans())
def test_scores_and_posteriors_match_naive_product(lists, end_state):
    model = planted.make_mixture(leaving=np.linspace(0.1, 0.6, 18).reshape(3, 6) if end_state else None)
    sessions = wb.Sessions.from_lists(lists)
    joint = np.array([planted.compute_naive_joint(model, session) for session in lists])
    np.testing.assert_allclose(model.score_samples(sessions), np.log(joint.sum(axis=1)))
    np.testing.assert_allclose(model.predict_proba(sessions), joint / joint.sum(axis=1, keepdims=True))
    assert model.predict(sessions).tolist() == (joint.argmax(axis=1) + 1).tolist()


def test_fit_is_fixed_point_of_naive_em():
    sessions = planted.make_mixture().sample(150, 6)
    model = wb.MarkovMixture(3, prior_strength=4, tol=1e-15).fit(sessions)
    popularity = (sessions.counts().sum().to_numpy() + 1) / (sessions.n_views + 6)
    counts = np.zeros((3, 7, 6))
    pooled = np.tile(popularity, (7, 1))
    log_likelihood = 0
    for session in sessions.to_lists():
        joint = planted.compute_naive_joint(model, session)
        log_likelihood += np.log(joint.sum())
        for i, j in pairwise([6, *map(planted.PAGES.index, session)]):
            counts[:, i, j] += joint / joint.sum()
            pooled[i, j] += 1
    pooled /= pooled.sum(axis=1, keepdims=True)
    expected = (counts + 4 * pooled) / (counts.sum(axis=2, keepdims=True) + 4)
    np.testing.assert_allclose(model.transitions_, expected[:, :6], atol=1e-6)
    np.testing.assert_allclose(model.initial_, expected[:, 6], atol=1e-6)
    penalty = 4 * np.sum(pooled * np.log(expected / pooled))
    assert model.history_[-1] == pytest.approx(log_likelihood + penalty, rel=1e-7)


@pytest.mark.parametrize(("n", "length"), [(3000, 15), (30_000, 12)])
def test_fit_recovers_planted_clusters(n, length):
    truth = planted.make_mixture((0.4, 0.3, 0.2, 0.1))
    sessions = truth.sample(n, length)
    model = wb.MarkovMixture(4).fit(sessions)
    assert np.mean(model.predict(sessions) == sessions.details["cluster"]) > 0.97
    np.testing.assert_allclose(model.weights_, truth.weights_, atol=0.025)
    assert np.abs(model.transitions_ - truth.transitions_).mean() < 0.02


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(
    LISTS,
    st.integers(1, 4),
    st.sampled_from([0, 0.5, 25]),
    st.booleans(),
    st.integers(1, 5),
    st.sampled_from([0, 3]),
)
def test_objective_is_monotone(lists, k, prior, end_state, order, weight):
    sessions = wb.Sessions.from_lists(lists)
    k = min(k, len(encode_rows(sessions)))
    model = wb.MarkovMixture(
        k,
        order=order,
        content_weight=weight,
        prior_strength=prior,
        end_state=end_state,
        init="random",
        tol=0,
        max_iter=15,
    )
    assert (np.diff(model.fit(sessions).history_) >= -1e-9).all()
    assert has_finite_results(model, sessions)
    assert model.sizes_.is_monotonic_decreasing
    assert np.bincount(model.predict(sessions) - 1, minlength=k).tolist() == model.sizes_.tolist()


@settings(max_examples=8)
@given(st.integers(0, 999))
def test_fit_is_invariant_to_ordering_and_duplication(seed):
    rng, sessions = np.random.default_rng(seed), planted.make_mixture(seed=seed).sample(200, 8)
    model = wb.MarkovMixture(3, prior_strength=5).fit(sessions)
    lists = sessions[rng.permutation(200)].to_lists()
    shuffled = wb.MarkovMixture(3, prior_strength=5).fit(
        wb.Sessions.from_lists(lists, rng.permutation(planted.PAGES))
    )
    np.testing.assert_allclose(shuffled.predict_proba(sessions), model.predict_proba(sessions), atol=1e-6)
    doubled = wb.MarkovMixture(3, prior_strength=10).fit(wb.Sessions.from_lists(lists * 2))
    np.testing.assert_allclose(doubled.transitions_, model.transitions_, atol=0.01)


def test_fit_handles_single_view_sessions():
    sessions = wb.Sessions.from_lists([["a"]] * 30 + [["b"]] * 10)
    model = wb.MarkovMixture(2).fit(sessions)
    assert has_finite_results(model, sessions)
    assert model.predict_next([])["a"] == pytest.approx(0.75, abs=0.01)
    np.testing.assert_allclose(model.transitions_[:, :, 0], 31 / 42)


def test_score_of_long_session_is_exact():
    model = wb.MarkovMixture.from_parameters([1], [[0.5, 0.5]], [[[0.25, 0.75], [0.5, 0.5]]], "ab")
    sessions = wb.Sessions.from_lists([["a"] * 14_795])
    assert model.score_samples(sessions)[0] == pytest.approx(np.log(0.5) + 14_794 * np.log(0.25))


def test_unobserved_categories_have_finite_scores():
    train = wb.Sessions.from_lists([["a", "b", "last"], ["b", "a", "a"]] * 9, ["a", "b", "last", "unseen"])
    model = wb.MarkovMixture(2).fit(train)
    assert has_finite_results(model, wb.Sessions.from_lists([["unseen", "last", "a", "unseen"]]))
    np.testing.assert_allclose(model.transitions_[:, 2:], np.tile([28, 19, 10, 1], (2, 2, 1)) / 58)


def test_empty_cluster_stays_empty_and_finite():
    sessions = planted.sample_single_chain()
    empty = planted.make_mixture((1, 0))
    model = wb.MarkovMixture(2, init=empty).fit(sessions)
    assert model.weights_.tolist() == [1, 0]
    assert has_finite_results(model, sessions)
    assert model.history_[-1] == pytest.approx(wb.MarkovMixture(1).fit(sessions).history_[-1])
    assert wb.describe_clusters(empty, sessions).table["sessions"].tolist() == [500, 0]
    assert wb.chi_square(wb.contingency_table(empty, sessions)).df == 0


def test_row_samples_are_unbiased():
    rows = encode_rows(planted.sample_single_chain(4000))
    batches = rows.draw_samples(3000, 200, np.random.default_rng(0))
    assert np.mean([batch.values.nnz for batch in batches]) == pytest.approx(3000, rel=0.05)
    means = np.mean([batch.weights @ batch.values for batch in batches], axis=0)
    np.testing.assert_allclose(means, rows.weights @ rows.values, rtol=1e-3)


def test_impossible_session_scores_negative_infinity():
    model = wb.MarkovMixture.from_parameters([1], [[1, 0]], [[[0, 1], [1, 0]]], "ab")
    assert model.score_samples(wb.Sessions.from_lists([["a", "b"], ["a", "a"]])).tolist() == [0, -np.inf]
    np.testing.assert_allclose(model.equilibrium_, 0.5)


def test_equilibrium_matches_matrix_power():
    model = planted.make_mixture()
    np.testing.assert_allclose(
        model.equilibrium_, np.linalg.matrix_power(model.transitions_, 999)[:, 0], 1e-9
    )


def test_max_iter_warns_and_sets_not_converged():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = wb.MarkovMixture(4, init="random", max_iter=2).fit(planted.sample_single_chain())
    assert (model.n_iter_, model.converged_) == (2, False)


def test_fit_is_cancellable():
    stop = Event()
    stop.set()
    with use_monitor(Monitor(stop)), pytest.raises(TaskCancelledError):
        wb.MarkovMixture(3).fit(planted.sample_single_chain())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_clusters": 3}, "at least 3 distinct sessions; got 2"),
        ({"n_clusters": 0}, "n_clusters must be"),
        ({"n_clusters": 1.5}, "n_clusters must be"),
        ({"prior_strength": -1}, "prior_strength must be"),
        ({"n_clusters": 2, "random_state": "x"}, "random_state must be"),
        ({"n_clusters": 2, "init": "best"}, "init must be"),
        ({"n_clusters": 2, "algorithm": "fast"}, "algorithm must be"),
        ({"n_clusters": 1, "ignored_categories": "a"}, "ignored_categories must be"),
        ({"n_clusters": 1, "ignored_categories": ["a", "b"]}, "ignored_categories must be"),
        ({"n_clusters": 2, "init": planted.make_mixture()}, "init has 3 clusters"),
        ({"n_clusters": 2, "init": wb.MarkovMixture(2)}, "not fitted"),
    ],
)
def test_fit_rejects_invalid_parameters(settings, message):
    with pytest.raises(ValueError, match=message):
        wb.MarkovMixture(**settings).fit(wb.Sessions.from_lists([["a"], ["a", "b"], ["a"]]))


def test_invalid_calls_raise_value_error():
    model = planted.make_mixture()
    with pytest.raises(ValueError, match="Unknown category 'z'"):
        model.predict(wb.Sessions.from_lists([["a", "z"]]))
    with pytest.raises(ValueError, match="Unknown category 'z'"):
        model.predict_next(["z"])
    with pytest.raises(ValueError, match="not fitted"):
        wb.MarkovMixture().predict(planted.sample_single_chain())
    with pytest.raises(ValueError, match="Expected Sessions"):
        wb.MarkovMixture().fit([["a"]])
    with pytest.raises(ValueError, match="summing to 1"):
        wb.MarkovMixture.from_parameters([1], [[0.5, 0.6]], [np.eye(2)], "ab")
