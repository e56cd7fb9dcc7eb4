"""Chains of order above 1."""

from collections import Counter, defaultdict

import numpy as np
import pytest

import workbench as wb
from tests import planted

START, END = "^", "$"


def build_naive_chain(lists, names, order, strengths, end_state):
    """p(next | path) of a single chain, computed with dictionaries."""
    counts = defaultdict(Counter)
    for session in lists:
        path = (START,)
        for view in session + [END] * end_state:
            for length in range(1, min(order, len(path)) + 1):
                counts[path[-length:]][view] += 1
            path += (view,)

    def get_probability(path, view):
        path = (START, *path)
        popularity = Counter(names) + Counter(view for session in lists for view in session)
        popularity[END] = len(lists) if end_state and len(path) > 1 else 0
        p = popularity[view] / popularity.total()
        contexts = [(path[-1:], 1)]
        contexts += [(path[-n:], strengths[n - 1]) for n in range(1, min(order, len(path)) + 1)]
        for context, strength in contexts:
            p = (counts[context][view] + strength * p) / (counts[context].total() + strength)
        return p

    return get_probability


def simulate_second_order_classes(n, seed=0):
    """Two classes with equal first-order transitions and different second-order ones."""
    rng, lists = np.random.default_rng(seed), []
    for true_class in np.arange(n) % 2:
        views = list(rng.integers(4, size=2))
        for _ in range(14):
            views.append(
                (views[-2] + views[-1] + 2 * true_class) % 4 if rng.random() < 0.8 else rng.integers(4)
            )
        lists.append(views)
    return wb.Sessions.from_lists(lists)


@pytest.mark.parametrize("end_state", [False, True])
@pytest.mark.parametrize("order", [1, 2, 3, 5])
def test_single_chain_matches_naive_backoff(order, end_state):
    train, test = planted.sample_single_chain(300), planted.sample_single_chain(40, seed=1)
    model = wb.MarkovMixture(1, order=order, prior_strength=3, end_state=end_state).fit(train)
    get_probability = build_naive_chain(
        train.to_lists(),
        planted.PAGES,
        order,
        [3, *(level.strength for level in model.chains_.levels)],
        end_state,
    )
    expected = [
        sum(
            np.log(get_probability(session[:index], view))
            for index, view in enumerate(session + [END] * end_state)
        )
        for session in test.to_lists()
    ]
    np.testing.assert_allclose(model.score_samples(test), expected)
    for path in [], ["a"], list("ffab"), list("abcdefab"):
        next_values = np.array([get_probability(path, page) for page in planted.PAGES])
        np.testing.assert_allclose(model.predict_next(path), next_values / next_values.sum())


@pytest.mark.parametrize("weight", [0, 3])
@pytest.mark.parametrize("order", [2, 4])
def test_scores_predictions_and_labels_are_consistent(order, weight):
    sessions = planted.make_mixture().sample(400, 7)
    model = wb.MarkovMixture(3, order=order, content_weight=weight, prior_strength=2).fit(sessions)
    test = planted.make_mixture().sample(12, 6, random_state=1)
    bits = [
        [-np.log2(model.predict_next(s[:index])[s[index]]) for index in range(6)] for s in test.to_lists()
    ]
    np.testing.assert_allclose(model.score_samples(test), -np.log(2) * np.sum(bits, axis=1))
    assert wb.score_next_page(model, sessions, test).iloc[0, 2] == pytest.approx(
        np.mean(np.array(bits)[:, 1:])
    )
    np.testing.assert_allclose([model.predict_cluster(s) for s in test.to_lists()], model.predict_proba(test))
    assert model.transitions_.shape == (3, 6, 6) and model.equilibrium_.shape == (3, 6)


@pytest.mark.parametrize(("end_state", "length"), [(False, 4), (True, None), (True, 4)])
def test_sample_frequencies_match_model(end_state, length):
    sessions = wb.datasets.simulate_world("one second-order chain", 400)
    model = wb.MarkovMixture(
        1 + (not end_state or not length), order=3, prior_strength=1, end_state=end_state
    ).fit(sessions)
    for session, n in Counter(map(tuple, model.sample(60_000, length).to_lists())).most_common(12):
        if length:
            p = np.prod([model.predict_next(session[:index])[view] for index, view in enumerate(session)])
        else:
            p = np.exp(model.score_samples(wb.Sessions.from_lists([session]))[0])
        assert abs(n - 60_000 * p) < 4 * (60_000 * p) ** 0.5


@pytest.mark.parametrize("seed", range(4))
def test_fit_recovers_second_order_classes(seed):
    sessions = simulate_second_order_classes(1000, seed)
    labels = wb.MarkovMixture(2, order=2, random_state=seed).fit(sessions).predict(sessions)
    assert abs(np.mean(labels % 2 == np.arange(1000) % 2) - 0.5) > 0.48


@pytest.mark.parametrize(("scenario", "order"), [("first", 1), ("second", 2), ("third", 3)])
def test_select_order_finds_planted_order(scenario, order):
    choice = wb.select_order(wb.datasets.simulate_world(f"one {scenario}-order chain", 6000))
    assert choice.best == choice.simplest == order
    assert list(choice.table.index) == [1, 2, 3, 4, 5] and f"order = {order}" in choice.verdict


def test_backoff_strength_is_estimated():
    model = wb.MarkovMixture(1, order=3).fit(wb.datasets.simulate_world("one second-order chain", 6000))
    second, third = (level.strength for level in model.chains_.levels)
    assert 2 < second < 6 and third > 1000  # Its rows were drawn with 2.4, and smoothed a little.


def test_third_order_improves_msnbc_score(msnbc):
    model = wb.MarkovMixture(9, order=3).fit(msnbc[:900_000])
    assert model.bits_per_view(msnbc[900_000:960_000]) <= 2.05


def test_max_order_with_max_categories():
    names = [str(n) for n in range(1000)]
    sessions = wb.Sessions.from_lists([[*names[-5:], "0"], ["994", *names[-4:], "1"]] * 400, names)
    model = wb.MarkovMixture(1, order=5, prior_strength=0.01).fit(sessions)
    assert model.predict_next(names[-5:])["0"] > 0.99 and model.predict_next(names[-4:])["0"] < 0.6
    assert set(map(tuple, model.sample(20).to_lists())) == set(map(tuple, sessions.to_lists()))
    with pytest.raises(ValueError, match="limit is 30,000,000"):
        wb.MarkovMixture(31).fit(wb.Sessions.from_lists([[name] for name in names]))


@pytest.mark.parametrize("settings", [{}, {"order": 3, "end_state": True, "content_weight": 2}])
def test_encoding_is_independent_of_block_size(monkeypatch, settings):
    sessions, model = wb.datasets.simulate_msnbc(300), wb.MarkovMixture(1, **settings)
    whole = model._encode_training_data(sessions)
    monkeypatch.setattr("workbench._numerics.contexts.ROWS_PER_BLOCK", 7)
    monkeypatch.setattr("workbench._numerics.contexts.SESSIONS_PER_BLOCK", 11)
    blocked = model._encode_training_data(sessions[:])
    assert blocked.cells.tolist() == whole.cells.tolist()
    assert blocked.rows.weights.tolist() == whole.rows.weights.tolist()
    np.testing.assert_array_equal(blocked.rows.values.toarray(), whole.rows.values.toarray())
