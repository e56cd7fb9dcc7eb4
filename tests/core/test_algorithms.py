"""The papers' algorithms as a reader finds them: each equation once, in a few files, and open to change."""

import multiprocessing
import sys
import threading
import tracemalloc
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import workbench as wb
from tests import planted
from workbench._utils.tasks import Monitor, use_monitor

PACKAGE_DIRECTORY = Path(wb.__file__).parent


@pytest.fixture(scope="module")
def sessions():
    return planted.make_mixture().sample(300, 8)


def run_naive_em_step(model, sessions):
    counts = np.zeros((3, 7, 6))
    for session in sessions.to_lists():
        joint = planted.compute_naive_joint(model, session)
        for source, target in pairwise([6, *map(planted.PAGES.index, session)]):
            counts[:, source, target] += joint / joint.sum()
    rows = counts / counts.sum(axis=2, keepdims=True)
    weights = counts[:, 6].sum(axis=1) / len(sessions)
    return wb.MarkovMixture.from_parameters(weights, rows[:, 6], rows[:, :6], planted.PAGES)


def test_plain_em_matches_naive_em_at_every_iteration(sessions):
    expected = start = planted.make_mixture(seed=5)
    with pytest.warns(ConvergenceWarning):
        model = wb.MarkovMixture(3, init=start, algorithm="em", prior_strength=0, max_iter=4).fit(sessions)
    for objective in model.history_:
        expected = run_naive_em_step(expected, sessions)
        assert objective == pytest.approx(expected.score_samples(sessions).sum())
    np.testing.assert_allclose(model.score_samples(sessions), expected.score_samples(sessions))


def test_squarem_reaches_plain_em_optimum_in_fewer_steps():
    sessions = planted.make_mixture(spread=5).sample(500, 8)
    plain = wb.MarkovMixture(3, init="random", algorithm="em", tol=1e-10, max_iter=5000).fit(sessions)
    accelerated = replace(plain, algorithm="squarem").fit(sessions)
    assert accelerated.history_[-1] == pytest.approx(plain.history_[-1], rel=1e-6)
    assert 3 * accelerated.n_iter_ < plain.n_iter_


@pytest.mark.parametrize("parameters", [{}, {"order": 2}, {"end_state": True, "content_weight": 1}])
def test_warm_start_keeps_clusters_across_layouts_and_clones(sessions, parameters):
    first = wb.MarkovMixture(3).fit(sessions)
    reordered = sessions.recode(planted.PAGES[::-1])
    model = clone(wb.MarkovMixture(3, init=first, **parameters)).fit(reordered)
    assert np.mean(model.predict(sessions) == first.predict(sessions)) > 0.95


def test_overridden_m_step_determines_fitted_parameters(sessions):
    class EqualWeights(wb.MarkovMixture):
        def _m_step(self, counts, prior):
            weights, probabilities = super()._m_step(counts, prior)
            return np.full_like(weights, 1 / len(weights)), probabilities

    model = EqualWeights(3).fit(sessions)
    np.testing.assert_allclose(model.weights_, 1 / 3)
    assert model.history_[-1] < wb.MarkovMixture(3).fit(sessions).history_[-1]


def test_overridden_memberships_determine_fit_and_prediction(noise_counts):
    class SphericalKMeans(wb.CosineFCM):
        def _update_memberships(self, squared_distances):
            is_nearest = squared_distances == squared_distances.min(axis=0)
            return is_nearest.astype(squared_distances.dtype) + 1e-20

    model = SphericalKMeans(3, tol=1e-12).fit(noise_counts)
    assert set(model.predict_proba(noise_counts).round(9).to_numpy().ravel()) == {0, 1}
    directions = noise_counts / np.linalg.norm(noise_counts, axis=1, keepdims=True)
    sums = directions.groupby(model.predict(noise_counts)).sum()
    np.testing.assert_allclose(model.prototypes_, sums / np.linalg.norm(sums, axis=1, keepdims=True))


def test_overridden_exponent_gives_fixed_point_of_equation_2(planted_counts):
    class InverseDistance(wb.CosineFCM):
        def _update_memberships(self, squared_distances):
            return squared_distances**-2 / (squared_distances**-2).sum(axis=0)

    model = InverseDistance(4, tol=1e-12).fit(planted_counts)
    directions = planted_counts / np.linalg.norm(planted_counts, axis=1, keepdims=True)
    sums = (model.predict_proba(planted_counts) ** model.m).T @ directions
    np.testing.assert_allclose(model.prototypes_, sums / np.linalg.norm(sums, axis=1, keepdims=True))


def test_subclass_with_own_constructor_keeps_its_parameters(sessions):
    class Laplace(wb.MarkovMixture):
        def __init__(self, pseudo_count=1):
            super().__init__(3, tol=1e-12)
            self.pseudo_count = pseudo_count

        def _m_step(self, counts, prior):
            cells = counts.cells + self.pseudo_count
            return counts.sessions / counts.sessions.sum(), cells / prior.get_context_totals(cells)

    model = clone(Laplace(5)).fit(sessions)
    first_views = np.eye(6)[sessions.codes[sessions.starts]]
    expected = model.predict_proba(sessions).to_numpy().T @ first_views + 5
    np.testing.assert_allclose(model.initial_, expected / expected.sum(axis=1, keepdims=True), atol=1e-6)


def test_higher_order_fits_sessions_with_equal_first_order_counts():
    sessions = wb.Sessions.from_lists([list("aabbaabba"), list("aaabbbaba")] * 50)
    assert wb.MarkovMixture(2, order=2).fit(sessions).sizes_.sum() == 100


def test_warm_start_does_not_inflate_stability():
    sessions = planted.sample_single_chain()
    model = wb.MarkovMixture(3, content_weight=3).fit(sessions)
    warm_started = replace(model, init=model).fit(sessions)
    expected, actual = (
        wb.cluster_stability(fit, sessions, 4).table["stability"] for fit in (model, warm_started)
    )
    assert actual.mean() == pytest.approx(expected.mean(), abs=0.03)


def test_validation_skips_ignored_categories():
    lists = planted.sample_single_chain(600).to_lists()
    sessions = wb.Sessions.from_lists(
        [[*views, *["goal"] * 3 * (index % 2)] for index, views in enumerate(lists)]
    )
    model = wb.MarkovMixture(2, ignored_categories=["goal"]).fit(sessions)
    assert wb.validate_clusters(model, sessions, 0.1, n_null=9).memory_p_value > 0.1
    assert model.sample(5000).lengths.mean() == pytest.approx(np.mean(list(map(len, lists))), rel=0.05)


@pytest.mark.parametrize(
    "model", [wb.MarkovMixture(3), wb.MarkovMixture(3, order=3, content_weight=3), wb.CosineFCM(3)], ids=repr
)
def test_fit_enters_at_most_eight_files(sessions, model):
    data = sessions[:] if isinstance(model, wb.MarkovMixture) else sessions.counts()
    file_names = set()

    def record_file(frame, event, argument):
        if event == "call":
            file_names.add(frame.f_code.co_filename)

    threading.setprofile_all_threads(record_file)
    try:
        model.fit(data)
    finally:
        threading.setprofile_all_threads(None)
    assert 5 <= sum(Path(name).is_relative_to(PACKAGE_DIRECTORY) for name in file_names) <= 8


def test_bic_ignores_unobserved_categories(sessions):
    padded = sessions.recode([*planted.PAGES, *"stuvwxyz"])
    for order in 1, 2:
        model = wb.MarkovMixture(3, order=order)
        assert model.fit(padded).bic(padded) == pytest.approx(model.fit(sessions).bic(sessions), rel=1e-3)


@pytest.mark.parametrize("parameters", [{"prior_strength": 25}, {"prior_strength": 40, "content_weight": 3}])
def test_criteria_use_maximum_likelihood(sessions, parameters):
    model = wb.MarkovMixture(3, **parameters).fit(sessions)
    transitions = model.transitions_.copy()
    unpenalized = wb.MarkovMixture(3, prior_strength=0).fit(sessions)
    assert model.score(sessions) < unpenalized.score(sessions) - 0.01
    assert model.bic(sessions) == pytest.approx(unpenalized.bic(sessions), abs=1)
    assert model.aic(sessions) == pytest.approx(unpenalized.aic(sessions), abs=1)
    np.testing.assert_array_equal(model.transitions_, transitions)
    held_out = planted.make_mixture(seed=2).sample(200, 8)
    assert model.aic(held_out) == pytest.approx(-2 * model.score_samples(held_out).sum() + 2 * 107)


def test_zero_prior_is_accepted_by_all_inference(sessions):
    model = wb.MarkovMixture(3, prior_strength=0).fit(sessions)
    assert wb.select_clusters(sessions, range(1, 5), prior_strength=0).table["bic"].idxmin() == 3
    assert wb.select_order(sessions, [1, 2, 5], n_clusters=3, prior_strength=0).best == 1
    assert wb.validate_clusters(model, sessions, 0.1, n_null=9).significant
    assert len(wb.map_uncertainty(model, sessions, 3).tables) == 3


@pytest.mark.parametrize("parameters", [{}, {"order": 2, "end_state": True, "content_weight": 3}])
def test_ignored_categories_equal_removed_views(sessions, parameters):
    lists = sessions.to_lists()
    with_goals = wb.Sessions.from_lists([*([view, "goal", *rest] for view, *rest in lists), ["goal"]])
    model = wb.MarkovMixture(3, ignored_categories=["goal"], **parameters).fit(with_goals)
    np.testing.assert_allclose(model.predict_proba(with_goals)[:-1], model.predict_proba(sessions))
    np.testing.assert_allclose(model.predict_proba(with_goals[-1]), [model.weights_])
    assert model.score(with_goals) == pytest.approx(model.score(sessions))
    assert model.predict_next(["a", "goal"]).equals(model.predict_next(["a"]))
    assert model.score(sessions) == pytest.approx(
        wb.MarkovMixture(3, **parameters).fit(sessions).score(sessions), 1e-3
    )


def test_convergence_warning_is_emitted_under_monitor_and_in_resampling(sessions):
    model = wb.MarkovMixture(4, init="random", max_iter=1)
    with use_monitor(Monitor()), pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model.fit(sessions)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        wb.cluster_stability(model, sessions, 2)


def test_encoding_cache_is_bounded():
    sessions = planted.make_mixture().sample(2000, 10)

    def measure_memory_after(content_weights):
        for content_weight in content_weights:
            wb.MarkovMixture(1, content_weight=content_weight).fit(sessions)
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        assert 1.5 * measure_memory_after(range(1, 5)) > measure_memory_after(range(5, 25))
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(sys.platform != "linux", reason="requires fork")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_fit_succeeds_in_forked_process():
    sessions = planted.make_mixture().sample(20_000, 12)  # More than one block of rows.
    model = wb.MarkovMixture(2).fit(sessions)
    process = multiprocessing.get_context("fork").Process(target=model.fit, args=(sessions,))
    process.start()
    process.join(60)
    exit_code = process.exitcode
    process.kill()
    assert exit_code == 0
