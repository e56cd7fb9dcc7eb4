"""MarkovMixture as a scikit-learn estimator."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

import workbench as wb
from tests import planted


@pytest.fixture(scope="module")
def sessions():
    return planted.make_mixture().sample(900, 10)


def test_grid_search_finds_planted_model(sessions):
    search = GridSearchCV(wb.MarkovMixture(), {"n_clusters": [1, 3], "order": [1, 2]}, cv=3).fit(sessions)
    assert search.best_params_ == {"n_clusters": 3, "order": 1}
    assert search.score(sessions) == pytest.approx(
        -np.log(2) * search.best_estimator_.bits_per_view(sessions)
    )


def test_splitters_index_sessions(sessions):
    train, test = train_test_split(sessions, test_size=100, random_state=0)
    assert sorted(train.to_lists() + test.to_lists()) == sorted(sessions.to_lists())
    scores = cross_val_score(wb.MarkovMixture(1), sessions, groups=np.arange(900) // 450, cv=GroupKFold(2))
    assert wb.MarkovMixture(1).fit(sessions[:450]).score(sessions[450:]) in scores


def test_clone_is_unfitted_and_pickle_is_fitted(sessions):
    model = wb.MarkovMixture(2, order=2).fit(sessions)
    assert pickle.loads(pickle.dumps(model)).score(sessions) == model.score(sessions)
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        clone(model).predict(sessions)


def test_set_params_after_fit_keeps_scores(sessions):
    model = wb.MarkovMixture(2).fit(sessions)
    before = model.bic(sessions)
    assert model.set_params(order=3, end_state=True, content_weight=5).bic(sessions) == before


def test_information_criteria_match_formulas(sessions):
    model = wb.MarkovMixture(3, prior_strength=0).fit(sessions)
    deviance, parameter_count = -2 * model.score_samples(sessions).sum(), 2 + 3 * 5 + 3 * 6 * 5
    probabilities = model.predict_proba(sessions)
    entropy = stats.entropy(probabilities, axis=1).sum()
    assert model.aic(sessions) == pytest.approx(deviance + 2 * parameter_count)
    assert model.entropy(sessions) == pytest.approx(entropy)
    assert model.icl(sessions) == pytest.approx(deviance + parameter_count * np.log(900) + 2 * entropy)
    assert model.unclear_ == pytest.approx(np.mean(probabilities.max(axis=1) <= 0.5))
    second_order = wb.MarkovMixture(1, order=2, prior_strength=0).fit(sessions)
    assert second_order.aic(sessions) + 2 * second_order.score_samples(sessions).sum() == pytest.approx(
        2 * 5 * (1 + 6 + 36)
    )


def test_sessions_are_immutable():
    codes = np.array([0, 1, 1], np.int16)
    sessions = wb.Sessions(codes, np.array([3]), ["a", "b"])
    codes[0] = 1
    for copy in sessions, pickle.loads(pickle.dumps(sessions)):
        assert copy.to_lists() == [["a", "b", "b"]]
        with pytest.raises(ValueError, match="read-only"):
            copy.codes[0] = 1


def test_params_and_repr_follow_scikit_learn(sessions):
    model = wb.MarkovMixture(2).set_params(order=2)
    assert isinstance(model, BaseEstimator)
    assert repr(model) == "MarkovMixture(n_clusters=2, order=2)"
    with pytest.raises(ValueError, match="'orders'"):
        model.set_params(orders=3)
    with pytest.raises(NotFittedError):
        check_is_fitted(model)
    assert make_pipeline(clone(model)).fit(sessions).score(sessions) == model.fit(sessions).score(sessions)


def test_import_is_lazy():
    code = "import sys, workbench; workbench.MarkovMixture, workbench.correspondence; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "workbench" in loaded.split()
    assert not {
        "sklearn.cluster",
        "sklearn.metrics",
        "sklearn.model_selection",
        "mlxtend",
        "polars",
        "plotly",
        "prince",
        "scipy.signal",
    } & set(loaded.split())
