"""Visitors as the unit of clustering, sample weights, and joined attributes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.metrics import adjusted_rand_score

import workbench as wb
from tests.planted import compute_naive_joint, make_mixture, sample_visitors


@pytest.mark.parametrize("seed", range(3))
def test_visitor_unit_recovers_planted_clusters(seed):
    sessions = sample_visitors(seed=seed)
    labels = wb.MarkovMixture(2, unit="visitors").fit(sessions).predict(sessions)
    assert labels.groupby(sessions.details["visitor"]).nunique().max() == 1
    truth = make_mixture([0.5, 0.5], spread=3, seed=seed).set_params(unit="visitors")
    attainable = adjusted_rand_score(sessions.details["cluster"], truth.predict(sessions))
    assert adjusted_rand_score(sessions.details["cluster"], labels) > max(attainable - 0.06, 0.7)


@pytest.mark.parametrize("end_state", [False, True])
def test_visitor_scores_match_naive_products(end_state):
    sessions = sample_visitors(20, 3)
    model = wb.MarkovMixture(2, unit="visitors", end_state=end_state).fit(sessions)
    likelihoods = [compute_naive_joint(model, session) / model.weights_ for session in sessions.to_lists()]
    visitors = sessions.details["visitor"]
    joint = pd.DataFrame(likelihoods).groupby(visitors).prod() * model.weights_
    assert_allclose(model.score_clusters(sessions), np.log(likelihoods))
    assert_allclose(model.score_samples(sessions).groupby(visitors).sum(), np.log(joint.sum(axis=1)))
    assert_allclose(model.predict_proba(sessions), joint.div(joint.sum(axis=1), axis=0).loc[visitors])
    assert model.sizes_.tolist() == model.predict(sessions).value_counts().tolist()


def test_visitor_bic_counts_visitors():
    sessions = sample_visitors(40, 5)
    model = wb.MarkovMixture(2, unit="visitors", prior_strength=0).fit(sessions)
    parameter_count = 1 + 2 * 7 * 5
    expected = -2 * model.score_samples(sessions).sum() + parameter_count * np.log(40)
    assert model.bic(sessions) == pytest.approx(expected)


def test_visitor_unit_survives_saving_and_warm_starts(tmp_path):
    sessions = sample_visitors(60)
    start = wb.MarkovMixture(2).fit(sessions)
    model = wb.MarkovMixture(2, unit="visitors", order=2, init=start).fit(sessions)
    loaded = wb.load_model(wb.save_model(model, tmp_path / "model.json"))
    assert_frame_equal(loaded.predict_proba(sessions), model.predict_proba(sessions))
    assert model.predict(sessions).groupby(sessions.details["visitor"]).nunique().max() == 1


@pytest.mark.parametrize("options", [{}, {"order": 2, "end_state": True}, {"content_weight": 3}])
def test_integer_weights_equal_repeated_sessions(options):
    sessions = make_mixture().sample(300, np.random.default_rng(0).integers(1, 9, 300))
    weights = np.random.default_rng(1).integers(0, 4, 300)
    repeated = sessions[np.repeat(np.arange(300), weights)]
    model = wb.MarkovMixture(3, **options).fit(sessions, sample_weight=weights)
    expected = wb.MarkovMixture(3, **options).fit(repeated)
    assert_allclose(model.transitions_, expected.transitions_)
    assert_series_equal(model.sizes_, expected.sizes_)
    assert_series_equal(model.lengths_, expected.lengths_)
    assert model.icl(sessions, weights) == pytest.approx(expected.icl(repeated))
    assert model.bits_per_view(sessions, weights) == pytest.approx(expected.bits_per_view(repeated))
    assert_allclose(wb.contingency_table(model, sessions, weights), wb.contingency_table(model, repeated))


def test_integer_weights_equal_repeated_visitors():
    sessions = sample_visitors(40, 4)
    is_doubled = sessions.details["visitor"].to_numpy() % 3 == 0
    repeated = sessions[np.append(np.arange(len(sessions)), np.flatnonzero(is_doubled))]
    repeated.details.loc[len(sessions) :, "visitor"] += 100
    model = wb.MarkovMixture(2, unit="visitors").fit(sessions, sample_weight=1 + is_doubled)
    assert_allclose(model.transitions_, wb.MarkovMixture(2, unit="visitors").fit(repeated).transitions_)
    with pytest.raises(ValueError, match="same sample_weight"):
        model.fit(sessions, sample_weight=np.arange(1, len(sessions) + 1))


def test_weighted_descriptions_equal_those_of_repeated_sessions():
    sessions = make_mixture().sample(200, np.random.default_rng(0).integers(1, 9, 200))
    weights = np.random.default_rng(1).integers(0, 4, 200)
    repeated = sessions[np.repeat(np.arange(200), weights)]
    summary = wb.describe_sessions(sessions, weights)
    assert summary.facts["median views a session"] == np.median(repeated.lengths)
    for name in "facts", "lengths", "views", "transitions":
        assert_allclose(getattr(summary, name), getattr(wb.describe_sessions(repeated), name))
    clusters = wb.describe_clusters(make_mixture(), sessions, weights)
    expected = wb.describe_clusters(make_mixture(), repeated)
    for name in "table", "shares", "entries", "exits":
        assert_frame_equal(getattr(clusters, name), getattr(expected, name), check_dtype=False)
    assert_frame_equal(clusters.first_steps(1), expected.first_steps(1), check_dtype=False)
    assert_frame_equal(clusters.transitions(1), expected.transitions(1))
    assert wb.describe_sessions(clusters.members(1)).facts["sessions"] == len(clusters.members(1))
    assert clusters.unclear == pytest.approx(expected.unclear)


def test_sampling_weights_have_no_scale():
    sessions = make_mixture().sample(200, 6)
    weights = np.random.default_rng(0).uniform(0.2, 3, 200)
    sessions = replace(sessions, details=sessions.details.assign(weight=weights * 1000))
    model = wb.MarkovMixture(2).fit(sessions, sample_weight="weight")
    expected = wb.MarkovMixture(2).fit(sessions, sample_weight=weights / weights.sum())
    assert_allclose(model.transitions_, expected.transitions_)
    assert model.sizes_.sum() == 200


def test_integer_weights_equal_repeated_users():
    counts = make_mixture().sample(300, 8).counts()
    weights = pd.Series(np.random.default_rng(0).integers(0, 4, 300), counts.index)
    repeated = counts.loc[counts.index.repeat(weights)]
    expected = wb.CosineFCM(3).fit(repeated)
    for table, sample_weight in [
        (counts, weights.to_numpy()),
        (counts, weights[::-1]),
        (counts.assign(weight=weights), "weight"),
    ]:
        model = wb.CosineFCM(3).fit(table, sample_weight=sample_weight)
        assert_frame_equal(model.prototypes_, expected.prototypes_)
        assert model.objective_ == pytest.approx(expected.objective_)
        assert model.score(table, sample_weight=sample_weight) == pytest.approx(expected.score(repeated))


@pytest.mark.parametrize(
    ("sample_weight", "message"),
    [
        ([1, 2], "shape"),
        ([1, -1, 1], "negative"),
        ([1, None, 1], "missing"),
        ([0, 0, 0], "all zeros"),
        (["a", "b", "c"], "numbers"),
        (pd.Series([1, 2, 3], [2, 0, 1]), "reordered"),
        ("weight", "not among the columns"),
    ],
)
def test_invalid_weights_are_refused(sample_weight, message):
    with pytest.raises(ValueError, match=message):
        wb.MarkovMixture(1).fit(make_mixture().sample(3, 4), sample_weight=sample_weight)


@pytest.mark.parametrize("y", ["weight", [0.5, 1.5, 1.0]])
def test_weights_in_place_of_y_are_refused(y):
    with pytest.raises(ValueError, match="sample_weight="):
        wb.MarkovMixture(1).fit(make_mixture().sample(3, 4), y)


def test_bic_does_not_refit_other_sessions_of_equal_lengths():
    train, test = make_mixture().sample(200, 8).split(0.5)
    model = wb.MarkovMixture(1).fit(train)
    assert model.aic(test) == pytest.approx(-2 * model.score_samples(test).sum() + 2 * 35)
    assert model.aic(train) < -2 * model.score_samples(train).sum() + 2 * 35 - 1e-6


@pytest.fixture
def students():
    sessions = wb.Sessions.from_lists([["a"], ["b"], ["a", "b"], ["b"]])
    return replace(sessions, details=pd.DataFrame({"visitor": ["007", "8", "007", "9"]}))


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"student": [9, 8, 7, 5], "grade": [3, 2, 1, 4]}),
        pd.DataFrame({"student": [9.0, 8.0, 7.0, 5.0, None], "grade": [3, 2, 1, 4, 0]}),
        pd.Series([3, 2, 1, 4], pd.Index(["9", " 8", "007", "7"], name="student"), name="grade"),
        pl.DataFrame({"student": [9, 8, 7, 5], "grade": [3, 2, 1, 4]}),
    ],
)
def test_join_attributes_matches_numbers_and_text(students, table):
    joined = students.join_attributes(table, on="student")
    assert joined.details["grade"].tolist() == [1, 2, 1, 3]
    assert joined.settings == {"sessions without attributes": 0, "attribute rows without sessions": 1}
    assert "grade" not in students.details


def test_join_attributes_does_not_match_any_column_to_visitors(students):
    with pytest.raises(ValueError, match="no column 'school'"):
        students.join_attributes(pd.DataFrame({"school": [7, 8, 9], "size": [1, 2, 3]}), on="school")


def test_join_attributes_counts_unmatched_sessions(students):
    with pytest.warns(UserWarning, match="2 of 3 values of 'visitor'.*3 sessions"):
        joined = students.join_attributes(pd.DataFrame({"visitor": [8], "grade": ["A"]}))
    assert joined.details["grade"].isna().tolist() == [True, False, True, True]
    assert "3 sessions without attributes" in repr(joined)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame({"visitor": ["8", "8.0"], "grade": [1, 2]}), "duplicate keys"),
        (pd.DataFrame({"visitor": [1], "grade": [1]}), "No key"),
        (pd.DataFrame({"student": [8]}), "not among the columns"),
        (pd.DataFrame({"visitor": [2.0**60]}), "lost digits"),
        ("grades.csv", "DataFrame"),
    ],
)
def test_join_attributes_refuses_invalid_tables(students, table, message):
    with pytest.raises(ValueError, match=message):
        students.join_attributes(table)
