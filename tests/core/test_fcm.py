import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV

from workbench import CosineFCM, filter_users, find_profiles, select_profiles
from workbench._utils.groups import match_rows
from workbench.inference.profile_selection import find_first_distinctive_minimum


def compute_reference(counts, prototypes, m):
    """Memberships, J and the next prototypes, directly from the equations."""
    d = cdist(counts, prototypes, "cosine")
    u = 1 / ((d[:, :, None] / d[:, None, :]) ** (1 / (m - 1))).sum(axis=2)
    sums = (u**m).T @ (counts / np.linalg.norm(counts, axis=1, keepdims=True)).to_numpy()
    return u, (u**m * d).sum(), sums / np.linalg.norm(sums, axis=1, keepdims=True)


def test_fit_matches_skmeans(msnbc_counts, reference):
    expected = reference("fcm_skmeans")
    counts = msnbc_counts[:10_000][expected["categories"]]
    counts = counts[(counts > 0).sum(axis=1) >= 2]
    fcm = CosineFCM(6, expected["m"], init=np.array(expected["start"]), tol=1e-10, max_iter=2000).fit(counts)
    order = match_rows(pd.DataFrame(expected["prototypes"], columns=counts.columns), fcm.prototypes_)["match"]
    np.testing.assert_allclose(fcm.prototypes_.loc[order], expected["prototypes"], atol=1e-6)
    np.testing.assert_allclose(
        fcm.predict_proba(counts[:5])[order], expected["first_5_memberships"], atol=1e-6
    )
    assert fcm.objective_ == pytest.approx(expected["objective"], rel=1e-9)


def test_default_fit_reaches_reference_objective_on_msnbc(msnbc_counts):
    fcm = CosineFCM(21).fit(filter_users(msnbc_counts).counts)
    assert fcm.objective_ <= 26_000
    assert fcm.converged_


@pytest.mark.parametrize("m", [1.15, 2, 10])
def test_step_matches_equations(planted_counts, m):
    start = np.random.default_rng(1).random((3, 12))
    with pytest.warns(ConvergenceWarning):
        fcm = CosineFCM(3, m, init=start, max_iter=1, tol=0).fit(planted_counts)
    _, first, next_values = compute_reference(planted_counts, start, m)
    u, second, _ = compute_reference(planted_counts, fcm.prototypes_, m)
    np.testing.assert_allclose(np.sort(fcm.prototypes_, axis=0), np.sort(next_values, axis=0))
    np.testing.assert_allclose(fcm.history_, [first, second])
    np.testing.assert_allclose(fcm.predict_proba(planted_counts), u)
    assert fcm.xie_beni_ == pytest.approx(second / 1200 / pdist(fcm.prototypes_, "cosine").min())
    assert (fcm.n_iter_, fcm.converged_) == (1, False)


@pytest.mark.filterwarnings("ignore:Some of the 5 profiles have merged")
@pytest.mark.parametrize("m", [1.001, 1.15, 3])
def test_objective_is_monotone(noise_counts, m):
    fcm = CosineFCM.as_in_paper(5, m).fit(noise_counts)
    assert (np.diff(fcm.history_) <= 1e-10).all()
    np.testing.assert_allclose(fcm.predict_proba(noise_counts).sum(axis=1), 1)


def test_fit_recovers_planted_profiles_largest_first(planted_counts):
    fcm = CosineFCM(4)
    for model in fcm.fit_preview(planted_counts), fcm.fit(planted_counts):
        assert model.prototypes_.idxmax(axis=1).to_dict() == {1: "a", 2: "d", 3: "g", 4: "j"}
    assert fcm.predict(planted_counts).value_counts(normalize=True).tolist() == pytest.approx(
        fcm.weights_.tolist()
    )
    expected, _ = np.histogram(fcm.predict_proba(planted_counts).max(axis=1), 20, (0, 1))
    assert fcm.fuzziness(planted_counts)["users"].tolist() == expected.tolist()


@settings(max_examples=8)
@given(st.integers(0, 999), st.integers(1, 5), st.integers(2, 3))
def test_fit_is_invariant_to_ordering_and_duplication(seed, n_profiles, copies):
    rng = np.random.default_rng(seed)
    counts = pd.DataFrame(rng.poisson(1, (60, 6)), columns=list("abcdef"))
    shuffled = pd.concat([counts] * copies).iloc[rng.permutation(60 * copies), rng.permutation(6)]
    first, second = (CosineFCM(n_profiles).fit(table) for table in (counts, shuffled))
    assert second.prototypes_[counts.columns].equals(first.prototypes_)
    assert second.objective_ == pytest.approx(copies * first.objective_)
    assert first.predict(shuffled).equals(first.predict(counts)[shuffled.index])


def test_results_are_independent_of_backend(planted_counts):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(2, (9000, 8)))

    def compute_results():
        result = find_profiles(planted_counts)
        return CosineFCM(4).fit(counts).prototypes_, result.choice.table, result.pairs

    with joblib.parallel_config(n_jobs=1):
        serial = compute_results()
    with joblib.parallel_config("loky", n_jobs=2):
        assert all(map(pd.DataFrame.equals, serial, compute_results(), strict=True))


@pytest.mark.parametrize("m", [1.001, 1.15])
def test_fit_handles_zero_distances_and_empty_profile(m):
    counts = pd.DataFrame([[1, 0, 0], [3, 0, 0], [0, 2, 0], [0, 0, 0]])
    fcm = CosineFCM(2, m).fit(counts)
    np.testing.assert_allclose(fcm.predict_proba(counts), [[1, 0], [1, 0], [0, 1], [0.5, 0.5]], atol=1e-12)
    assert fcm.predict(counts).tolist() == [1, 1, 2, pd.NA]
    with pytest.warns(ConvergenceWarning, match="merged"):
        emptied = CosineFCM(2, m, init=[[1, 1, 0], [0, 0, 1]]).fit(counts)
    np.testing.assert_allclose(np.linalg.norm(emptied.prototypes_, axis=1), 1)


def test_predict_matches_topics_by_name(planted_counts):
    raw = planted_counts.assign(rare=[50] + [0] * 1199)
    fcm = CosineFCM(4).fit(filter_users(raw, alpha3=0.01).counts)
    assert fcm.predict_proba(raw).equals(fcm.predict_proba(planted_counts))
    assert fcm.predict(pd.DataFrame({"d": [3]}, ["ann"])).to_dict() == {"ann": 2}
    with pytest.raises(ValueError, match="common topic 'new'"):
        fcm.predict(planted_counts.assign(new=1))
    loaded = CosineFCM.from_prototypes(fcm.prototypes_, fcm.m, fcm.weights_, fcm.ignored_topics_)
    np.testing.assert_allclose(loaded.predict_proba(raw), fcm.predict_proba(raw))


def test_only_filter_result_sets_ignored_topics(planted_counts):
    raw = planted_counts.assign(minor=[9] * 300 + [0] * 900)
    filtered = filter_users(raw, alpha3=0.3)
    from_result, from_counts = CosineFCM(4).fit(filtered), CosineFCM(4).fit(filtered.counts)
    assert "minor" in from_result.ignored_topics_
    assert (from_counts.ignored_topics_, set(filtered.counts.attrs)) == ([], {"source"})
    assert from_result.predict(raw).equals(from_counts.predict(raw[filtered.counts.columns]))


def test_estimator_follows_scikit_learn_api(planted_counts):
    fcm = CosineFCM(4, 1.2, random_state=3)
    with pytest.raises(NotFittedError):
        fcm.predict(planted_counts)
    assert clone(fcm).fit(planted_counts).prototypes_.equals(fcm.fit(planted_counts).prototypes_)
    assert fcm.score(planted_counts) == pytest.approx(
        -compute_reference(planted_counts, fcm.prototypes_, 1.2)[1] / len(planted_counts)
    )
    grid = GridSearchCV(CosineFCM(n_init=1), {"n_profiles": [1, 4]}, cv=2).fit(
        planted_counts.sample(frac=1, random_state=0)
    )
    assert grid.best_params_ == {"n_profiles": 4}


def test_n_iter_counts_iterations_on_all_users(noise_counts):
    loose, tight = (CosineFCM(4, 1.05, tol=tol).fit(noise_counts) for tol in (1e-2, 1e-8))
    assert loose.n_iter_ < tight.n_iter_ == len(tight.history_) - 1


def test_merged_prototypes_warn(planted_counts, noise_counts):
    with pytest.warns(ConvergenceWarning, match="have merged"):
        fcm = CosineFCM(4, m=2).fit(noise_counts)
    assert fcm.merged_
    assert "merged" in fcm._repr_mimebundle_()["text/html"]
    assert not CosineFCM(4, m=2).fit(planted_counts).merged_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"m": 1}, "m must"),
        ({"n_profiles": 0}, "n_profiles must"),
        ({"n_profiles": 3}, "distinct directions; got 2"),
        ({"init": "best"}, "init must"),
        ({"init": [[1, 0]]}, "shape"),
        ({"init": [[1, 0], [0, 0]]}, "all zeros"),
    ],
)
def test_fit_rejects_invalid_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        CosineFCM(**{"n_profiles": 2} | options).fit(pd.DataFrame([[1, 3], [7, 21], [2, 1]]))


@pytest.mark.parametrize(
    ("values", "position"),
    [([3, 2, 3, 1, 3], 1), ([3, 2, 2.1, 1, 3], 3), ([3, 2, 1], None), ([1, 2, 3], None), ([2, 1.9, 2], None)],
)
def test_find_first_distinctive_minimum(values, position):
    assert find_first_distinctive_minimum(np.array(values)) == position


def test_select_profiles_finds_planted_count(planted_counts):
    choice = select_profiles(planted_counts, range(1, 7))
    assert (choice.best, choice.distinct, list(choice.models)) == (4, True, [2, 3, 4, 5, 6])
    small = select_profiles(planted_counts[::300], range(2, 33))
    assert (small.table.index.tolist(), small.distinct) == ([2, 3], False)
    assert "too few distinct users" in small._repr_html_()
    with pytest.raises(ValueError, match="at least 2 profiles"):
        select_profiles(planted_counts[:2])


def test_sweep_matches_single_fits_and_reports_stability(planted_counts):
    choice = select_profiles(planted_counts, range(3, 8))
    for n, model in choice.models.items():
        assert model.objective_ < 1.005 * CosineFCM(n).fit(planted_counts).objective_
    assert choice.table.at[4, "stability"] > 0.99 > choice.table.at[7, "stability"]
    assert choice.table.at[4, "stable"] == 4


def test_sweep_excludes_merged_fits(msnbc_counts, noise_counts):
    choice = select_profiles(filter_users(msnbc_counts[:30_000]), range(2, 13), m=2)
    assert choice.table["merged"].any() and not choice.table.at[choice.best, "merged"]
    assert not CosineFCM(choice.best, 2).fit(filter_users(msnbc_counts[:30_000])).merged_
    all_merged = select_profiles(noise_counts, range(2, 6), m=2)
    assert all_merged.best is None and "Decrease m" in all_merged.verdict
