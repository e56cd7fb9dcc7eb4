"""HiddenMarkovMixture against enumeration of all paths, a log-space recursion, and planted models."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV

import workbench as wb
from workbench import hidden_markov


def make_hidden_mixture(cluster_count=2, state_count=3, seed=0):
    rng = np.random.default_rng(seed)
    shape = cluster_count, state_count
    transitions = 0.4 * rng.dirichlet(np.ones(state_count), shape) + 0.6 * np.eye(state_count)
    return wb.HiddenMarkovMixture.from_parameters(
        rng.dirichlet(np.full(cluster_count, 20)),
        rng.dirichlet(np.ones(state_count), cluster_count),
        transitions,
        rng.dirichlet(np.full(6, 0.3), shape),
        "abcdef",
    )


def enumerate_paths(model, codes):
    """Return p(cluster, path, session), indexed by (cluster, path)."""
    joint = {}
    for cluster, weight in enumerate(model.weights_):
        for path in product(range(model.initial_.shape[1]), repeat=len(codes)):
            steps = model.transitions_[cluster, path[:-1], path[1:]].prod()
            emitted = model.emissions_[cluster, path, codes].prod()
            joint[cluster, path] = weight * model.initial_[cluster, path[0]] * steps * emitted
    return pd.Series(joint)


def run_naive_e_step(model, sessions):
    """Return ln L and the expected initial, transition and emission counts, view by view."""
    initial, transitions, emissions = (
        np.log(x[0]) for x in (model.initial_, model.transitions_, model.emissions_)
    )
    counts = [np.zeros_like(values) for values in (initial, transitions, emissions)]
    total = 0
    for codes in np.split(sessions.codes, sessions.starts[1:]):
        alphas = [initial + emissions[:, codes[0]]]
        for code in codes[1:]:
            alphas.append(np.logaddexp.reduce(alphas[-1][:, None] + transitions) + emissions[:, code])
        log_likelihood = np.logaddexp.reduce(alphas[-1])
        total += log_likelihood
        beta = np.zeros_like(initial)
        for index in reversed(range(len(codes))):
            counts[2][:, codes[index]] += np.exp(alphas[index] + beta - log_likelihood)
            if index:
                continuations = transitions + emissions[:, codes[index]] + beta
                counts[1] += np.exp(alphas[index - 1][:, None] + continuations - log_likelihood)
                beta = np.logaddexp.reduce(continuations, axis=1)
        counts[0] += np.exp(alphas[0] + beta - log_likelihood)
    return total, counts


def test_scores_and_paths_match_enumeration():
    model = make_hidden_mixture()
    sessions = model.sample(12, np.arange(12) % 4 + 1)
    scores = model.score_samples(sessions)
    probabilities = model.predict_proba(sessions)
    decoded = model.decode_states(sessions)
    for index in range(len(sessions)):
        joint = enumerate_paths(model, sessions[index].codes)
        by_cluster = joint.groupby(level=0).sum()
        assert scores[index] == pytest.approx(np.log(joint.sum()))
        assert_allclose(probabilities.loc[index], by_cluster / joint.sum())
        cluster = by_cluster.idxmax()
        assert_array_equal(decoded[index].codes, 3 * cluster + np.array(joint[cluster].idxmax()))


@pytest.mark.parametrize("lengths", [[1], [5, 1, 9, 9, 2] * 40, [3000, 1, 54, 55, 700, 108]])
def test_e_step_matches_naive_recursion(lengths, monkeypatch):
    monkeypatch.setattr(hidden_markov, "BLOCK_SIZE", 10_000 if max(lengths) > 100 else 500)
    sessions = make_hidden_mixture(1, seed=1).sample(len(lengths), lengths)
    model = make_hidden_mixture(1, seed=2)
    expected_total, expected_counts = run_naive_e_step(model, sessions)
    assert model.score_samples(sessions).sum() == pytest.approx(expected_total, rel=1e-10)
    data = hidden_markov._encode_units(sessions, "sessions")
    blocks = hidden_markov._build_blocks(sessions, data, data.rows, (1, 3))
    counts, _ = model._e_step(blocks, model._get_chains())
    for values, expected in zip(counts[1:], expected_counts, strict=True):
        assert_allclose(values[0], expected, rtol=1e-7)


@pytest.fixture(scope="module")
def fitted():
    sessions = make_hidden_mixture(2, 2).sample(300, 15)
    return wb.HiddenMarkovMixture(2, 2, n_init=4).fit(sessions), sessions


def test_fit_reaches_planted_likelihood(fitted):
    model, sessions = fitted
    truth = make_hidden_mixture(2, 2)
    assert model.score(sessions) > truth.score(sessions)
    assert adjusted_rand_score(truth.predict(sessions), model.predict(sessions)) > 0.9
    assert np.diff(model.history_).min() > -1e-6
    assert model.history_[-1] == pytest.approx(model.score_samples(sessions).sum())
    assert model.restart_scores_[0] == model.history_[-1]
    assert 2 <= model.n_best_restarts_ <= 4
    assert model.sizes_.tolist() == model.predict(sessions).value_counts().tolist()
    assert wb.describe_clusters(model, sessions).table["sessions"].tolist() == model.sizes_.tolist()
    assert f"{model.n_best_restarts_} of 4 restarts" in model._repr_mimebundle_()["text/html"]
    assert model._repr_html_() == model._repr_mimebundle_()["text/html"]  # Panels use the former.


def test_bic_counts_free_parameters(fitted):
    model, sessions = fitted
    parameter_count = 1 + 2 * (1 + 2 * 1 + 2 * 5)
    assert model.bic(sessions) == pytest.approx(-2 * model.history_[-1] + parameter_count * np.log(300))


def test_saved_model_gives_equal_results(fitted, tmp_path):
    model, sessions = fitted
    loaded = wb.load_model(wb.save_model(model, tmp_path / "hidden.json"))
    assert loaded.get_params() == model.get_params()
    assert loaded.n_best_restarts_ == model.n_best_restarts_
    assert_frame_equal(wb.session_labels(loaded, sessions), wb.session_labels(model, sessions))
    assert loaded.sample(20).to_lists() == model.sample(20).to_lists()


def test_samples_follow_the_model():
    model = make_hidden_mixture()
    sessions = model.sample(40_000, 2)
    expected = np.einsum(
        "k,ki,kia,kij,kjb->ab",
        model.weights_,
        model.initial_,
        model.emissions_,
        model.transitions_,
        model.emissions_,
    )
    observed = np.bincount(sessions.codes[::2] * 6 + sessions.codes[1::2], minlength=36) / 40_000
    assert_allclose(observed, expected.ravel(), atol=0.006)


def test_integer_weights_equal_repeated_sessions():
    sessions = make_hidden_mixture().sample(80, 6)
    weights = np.random.default_rng(0).integers(0, 4, 80)
    model = wb.HiddenMarkovMixture(2, 2, n_init=1, tol=1e-4)
    expected = clone(model).fit(sessions[np.repeat(np.arange(80), weights)])
    assert_allclose(model.fit(sessions, sample_weight=weights).emissions_, expected.emissions_)


def test_visitor_unit_gives_one_cluster_per_visitor():
    sessions = make_hidden_mixture(2, 2).sample(600, 3)
    sessions = sessions[np.argsort(sessions.details["cluster"])]
    sessions = replace(sessions, details=sessions.details.assign(visitor=np.arange(600) // 10))
    model = wb.HiddenMarkovMixture(2, 2, unit="visitors", n_init=3, tol=1e-5).fit(sessions)
    labels = model.predict(sessions)
    assert labels.groupby(sessions.details["visitor"]).nunique().max() == 1
    assert adjusted_rand_score(sessions.details["cluster"], labels) > 0.9
    assert model.history_[-1] == pytest.approx(model.score_samples(sessions).sum())


def test_restarts_on_a_sample_end_on_all_sessions(monkeypatch):
    monkeypatch.setattr(hidden_markov, "RESTART_VIEWS", 2_000)
    truth = make_hidden_mixture(1, 2)
    sessions = truth.sample(2_000, 10)
    model = wb.HiddenMarkovMixture(1, 2, n_init=2).fit(sessions)
    assert model.history_[-1] == pytest.approx(model.score_samples(sessions).sum())
    assert model.score(sessions) > truth.score(sessions)


def test_one_state_is_the_category_distribution():
    sessions = wb.Sessions.from_lists([["a", "b", "a"], ["a"]], ["a", "b", "c"])
    model = wb.HiddenMarkovMixture(1, 1).fit(sessions)
    assert_allclose(model.emissions_, [[[0.75, 0.25, 0]]], atol=1e-7)
    assert np.isfinite(model.score(wb.Sessions.from_lists([["c"]])))


def test_grid_search_selects_planted_state_count():
    sessions = make_hidden_mixture(1, 2).sample(100, 10)
    search = GridSearchCV(wb.HiddenMarkovMixture(n_init=1, tol=1e-4), {"n_states": [1, 2]}, cv=2)
    assert search.fit(sessions).best_params_ == {"n_states": 2}


@pytest.mark.parametrize(
    "options", [{"n_states": 0}, {"n_states": 201}, {"n_clusters": 5}, {"unit": "people"}, {"n_init": 0}]
)
def test_invalid_parameters_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        wb.HiddenMarkovMixture(**options).fit(make_hidden_mixture().sample(3, 4))


def test_unfitted_model_raises_and_unconverged_fit_warns(fitted):
    with pytest.raises(NotFittedError):
        wb.HiddenMarkovMixture().predict(fitted[1])
    with pytest.warns(ConvergenceWarning):
        wb.HiddenMarkovMixture(n_init=1, max_iter=1, tol=0).fit(fitted[1])
