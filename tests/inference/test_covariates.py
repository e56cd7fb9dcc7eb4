from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import workbench as wb
from tests import planted
from tests.trials.covariates import COVARIATES, Study, run_trial, simulate_study
from workbench.datasets.course import EFFECTS

estimate = wb.estimate_covariate_effects


@pytest.fixture(scope="module")
def study():
    sessions, model = simulate_study(Study(200, 2, 8, is_survey=True), seed=0)
    return model, sessions


@pytest.fixture(scope="module")
def course():
    sessions, students = wb.datasets.simulate_course(2_000)
    sessions = sessions.join_attributes(students)
    return wb.MarkovMixture(3, unit="visitors").fit(sessions), sessions


def assign_details(sessions, **columns):
    return replace(sessions, details=sessions.details.assign(**columns))


def test_matches_naive_likelihood_with_numerical_derivatives():
    model = planted.make_mixture(spread=1)
    rng = np.random.default_rng(0)
    details = pd.DataFrame({"visitor": np.arange(600) // 2, "x": rng.normal(size=600)})
    sessions = replace(model.sample(600, 5), details=details)
    weights = rng.uniform(0.5, 2, 600)
    likelihoods = [planted.compute_naive_joint(model, row) / model.weights_ for row in sessions.to_lists()]
    design = np.column_stack([np.ones(600), details["x"]])

    def compute_by_visitor(parameters):
        priors = softmax(design @ np.vstack([[0, 0], parameters.reshape(2, 2)]).T, axis=1)
        return np.bincount(details["visitor"], weights * np.log((priors * likelihoods).sum(axis=1)))

    def differentiate(function, point):
        return np.array([function(point + step) - function(point - step) for step in 1e-4 * np.eye(4)]) / 2e-4

    expected = minimize(lambda parameters: -compute_by_visitor(parameters).sum(), np.zeros(4)).x
    hessian = differentiate(lambda point: differentiate(compute_by_visitor, point).sum(axis=1), expected)
    influences = np.linalg.solve(hessian, differentiate(compute_by_visitor, expected))
    hat = weights * np.diag(design @ np.linalg.inv(design.T * weights @ design) @ design.T)
    errors = np.sqrt(influences**2 @ (1 / (1 - np.bincount(details["visitor"], hat))))
    effects = estimate(model, sessions, ["x"], weights)
    assert effects.index.tolist() == [(2, "x"), (3, "x")]
    assert list(effects) == ["coefficient", "se", "odds_ratio", "low", "high", "p_value"]
    np.testing.assert_allclose(effects["coefficient"], expected[1::2], atol=1e-5)
    np.testing.assert_allclose(effects["se"], errors[1::2], rtol=1e-4)
    np.testing.assert_allclose(np.log(effects["high"]), (expected + 1.96 * errors)[1::2], atol=0.01)


def test_equals_logistic_regression_if_clusters_are_certain():
    sessions, model = simulate_study(Study(300, length=400), seed=0)
    details = sessions.details
    design = np.column_stack([details["group"] == "b", details["age"]])
    expected = LogisticRegression(alpha=0, tol=1e-10).fit(design, details["cluster"])
    effects = estimate(model, sessions, ["group", "age"])
    np.testing.assert_allclose(effects["coefficient"], expected.coef_[0], atol=1e-5)


def test_fitted_chains_give_small_bias_and_nominal_coverage():
    trials = pd.DataFrame(run_trial("1,000 sessions of 12 views, survey weights", seed) for seed in range(30))
    assert trials.filter(like="bias").mean().abs().max() < 0.1
    assert trials.filter(like="coverage").mean(axis=None) >= 0.9


def test_recovers_course_effects_by_visitor(course):
    model, sessions = course
    strategies = pd.crosstab(model.predict(sessions), sessions.details["strategy"]).idxmax(axis=1)
    expected = EFFECTS[1:, pd.Index(["lectures", "practice", "quizzes"]).get_indexer(strategies)]
    effects = estimate(model, sessions, ["prior_grade", "enrollment"])
    errors = effects["coefficient"] - (expected[:, 1:] - expected[:, :1]).T.ravel()
    assert (errors.abs() < 3 * effects["se"]).all() and effects["se"].max() < 0.2


def test_content_term_is_left_out_of_the_likelihood(study):
    sessions = study[1]
    model = wb.MarkovMixture(2, content_weight=3).fit(sessions)
    chains = model.from_parameters(model.weights_, model.initial_, model.transitions_, model.categories_)
    pd.testing.assert_frame_equal(estimate(model, sessions, "age"), estimate(chains, sessions, "age"))


def test_hidden_markov_mixture_finds_the_same_effects(study):
    sessions = study[1]
    hidden = wb.HiddenMarkovMixture(2, 2, unit="visitors", n_init=2, tol=1e-4).fit(sessions)
    chains = wb.MarkovMixture(2, unit="visitors").fit(sessions)
    effects, expected = (estimate(model, sessions, "age").iloc[0] for model in (hidden, chains))
    assert abs(effects["coefficient"]) == pytest.approx(abs(expected["coefficient"]), abs=expected["se"])


def test_session_that_no_chain_allows_has_no_effect():
    model = wb.MarkovMixture.from_parameters([0.5, 0.5], np.eye(2, 3), [np.eye(3)] * 2, list("abc"))
    sessions = wb.Sessions.from_lists([[name] for name in 5 * "aaabc" + 5 * "abbbc"])
    effects = estimate(model, sessions, pd.DataFrame({"x": np.arange(50) >= 25}))
    assert effects["odds_ratio"].item() == pytest.approx(9)


def test_weight_scale_has_no_effect(study):
    expected = estimate(*study, COVARIATES, "weight")
    for scale in 1e-6, 1_000:
        weights = scale * study[1].details["weight"]
        pd.testing.assert_frame_equal(estimate(*study, COVARIATES, weights), expected, rtol=1e-5)
    pd.testing.assert_frame_equal(estimate(*study, "age", np.full(400, 50)), estimate(*study, "age"))


def test_integer_weights_equal_repeated_sessions_of_the_same_visitors(study):
    model, sessions = study
    counts = np.arange(400) % 3
    repeated = sessions[np.repeat(np.arange(400), counts)]
    expected = estimate(model, repeated, COVARIATES)
    pd.testing.assert_frame_equal(estimate(model, sessions, COVARIATES, counts), expected, rtol=1e-5)


def test_covariate_scale_text_and_level_order(study):
    model, sessions = study
    details = sessions.details
    expected = estimate(model, sessions, ["age", "group"]).loc[2]
    table = pd.DataFrame(
        {
            "age": (1e9 + 1e3 * details["age"]).astype(str),
            "group": pd.Categorical(details["group"], ["unused", "b", "a"]),
        }
    )
    effects = estimate(model, sessions, table).loc[2]
    assert effects.index.tolist() == ["age", "group: a vs b"]
    np.testing.assert_allclose(effects["coefficient"] * [1e3, -1], expected["coefficient"], rtol=1e-5)
    np.testing.assert_allclose(effects["p_value"], expected["p_value"], rtol=1e-4)


def test_covariate_values_and_segments_are_accepted(study):
    model, sessions = study
    ages = sessions.details["age"]
    expected = estimate(model, sessions, "age").to_numpy()
    for values in ages, ages.to_numpy(), pl.DataFrame({"age": ages}):
        np.testing.assert_array_equal(estimate(SimpleNamespace(model=model), sessions, values), expected)


def test_numbers_in_an_id_column_are_levels(study):
    effects = estimate(*study, pd.DataFrame({"school_id": np.arange(400) % 3}))
    assert effects.loc[2].index.tolist() == ["school_id: 1 vs 0", "school_id: 2 vs 0"]


@pytest.mark.parametrize("length", [60, 400])
@pytest.mark.parametrize("kind", ["perfect", "numeric", "quasi", "reference"])
def test_separation_names_the_term(kind, length):
    sessions, model = simulate_study(Study(200, length=length), seed=0)
    is_second = model.predict(sessions) == 2
    is_rare = is_second & (is_second.index % 5 == 0)
    values = {
        "perfect": is_second,
        "numeric": is_second + np.linspace(0, 0.9, 200),
        "quasi": is_rare,
        "reference": ~is_rare,
    }
    with pytest.raises(ValueError, match=r"separation: the odds ratio of 'culprit.* for cluster 2"):
        estimate(model, assign_details(sessions, culprit=values[kind]), ["age", "culprit", "group"])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (lambda table: 2 * table["age"] + 1, "collinear: the term 'x'"),
        (lambda table: table["age"].mask(table.index < 3), "'x' is missing or infinite in 3 of 400"),
        (lambda table: table["age"].mask(table.index < 1, np.inf), "missing or infinite in 1 of"),
        (lambda table: table["group"].mask(table.index < 2, ""), "missing or infinite in 2 of"),
        (lambda table: table["age"].astype(str).mask(table.index < 20, "n/k"), "such as 'n/k'"),
        (lambda table: "p" + table["visitor"].astype(str), "200 levels.*identifier"),
        (lambda table: table["group"].mask(table.index < 2, "c"), "such as 'c' with 1 visitor"),
        ("same", "single value 'same'"),
    ],
)
def test_invalid_covariate_is_named(study, values, message):
    model, sessions = study
    with pytest.raises(ValueError, match=message):
        estimate(model, assign_details(sessions, x=values), ["age", "x"])


def test_invalid_arguments(study, course):
    model, sessions = study
    for arguments, message in [
        ((model, sessions, ["height"]), "no column 'height'; it has.*'age'"),
        ((model, replace(sessions, details=None), ["age"]), "join_attributes"),
        ((model, sessions, []), "one or more distinct columns"),
        ((model, sessions, ["age", "age"]), "one or more distinct columns"),
        ((model, sessions, sessions.details[:5]), "with 400 rows"),
        ((model, sessions, sessions.details.sort_values("age")[["age"]]), "were reordered"),
        ((sessions, sessions, ["age"]), "model must be a fitted mixture"),
        ((model, sessions, ["visitor"]), "identifier"),
        ((model, sessions[:20], ["age", "noise"]), "3 terms require at least 15 visitors; got 10"),
        ((wb.MarkovMixture(1).fit(sessions), sessions, ["age"]), "n_clusters must be at least 2"),
        ((planted.make_mixture((1, 0)), sessions, ["age"]), "Cluster 2 has no members"),
        ((*course, pd.DataFrame({"views": course[1].lengths})), "'views' varies within a visitor"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimate(*arguments)
