from collections import Counter

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests import planted

LEAVING = np.linspace(0.1, 0.6, 18).reshape(3, 6)


@pytest.mark.parametrize("path", [[], ["a"], ["c", "a", "a", "f"]])
def test_predict_next_matches_probability_ratio(path):
    model = planted.make_mixture()
    longer = np.array([planted.compute_naive_joint(model, [*path, page]).sum() for page in planted.PAGES])
    np.testing.assert_allclose(model.predict_next(path), longer / longer.sum())


@pytest.mark.parametrize("leaving", [None, LEAVING])
def test_score_next_page_matches_predict_next(leaving):
    model = planted.make_mixture(leaving=leaving)
    train, test = model.sample(500, 6), model.sample(25, 5, random_state=1)
    steps = [(s[t - 1], s[t], model.predict_next(s[:t])) for s in test.to_lists() for t in range(1, 5)]
    scores = wb.score_next_page(model, train, test)
    assert scores.iloc[0].tolist() == pytest.approx(
        [
            np.mean([prediction.idxmax() == page for _, page, prediction in steps]),
            np.mean(
                [prediction.drop(last).idxmax() == page for last, page, prediction in steps if page != last]
            ),
            np.mean([-np.log2(prediction[page]) for _, page, prediction in steps]),
        ]
    )
    assert scores["log loss"].is_monotonic_increasing


def test_repeat_baseline_accuracy_equals_repeat_rate():
    sessions = wb.Sessions.from_lists([list("aaab"), list("bbbb"), list("ccaa")] * 5)
    scores = wb.score_next_page(wb.MarkovMixture(2).fit(sessions), sessions, sessions)
    assert scores.loc["the same page again", "accuracy"] == pytest.approx(7 / 9)


def test_sample_frequencies_match_model():
    model = planted.make_mixture(leaving=LEAVING)
    observed = Counter(map(tuple, model.sample(100_000).to_lists()))
    for session, n in observed.most_common(15):
        expected = 100_000 * planted.compute_naive_joint(model, session).sum()
        assert abs(n - expected) < 4 * expected**0.5


def test_sample_uses_given_or_training_lengths():
    sessions = planted.make_mixture().sample(3, [2, 7, 2])
    assert sessions.lengths.tolist() == [2, 7, 2] and "simulated" in sessions.source
    assert set(wb.MarkovMixture(1).fit(sessions).sample(50).lengths) == {2, 7}
    with pytest.raises(ValueError, match="lengths is required"):
        planted.make_mixture().sample(3)


def test_endings_match_sampled_lengths_and_exits():
    truth = planted.make_mixture(leaving=LEAVING)
    sessions = truth.sample(60_000)
    clusters, last = sessions.details["cluster"], sessions.codes[sessions.starts + sessions.lengths - 1]
    for model in truth, wb.MarkovMixture(3, end_state=True).fit(sessions):
        endings = wb.endings(model)
        np.testing.assert_allclose(
            endings.expected_length, pd.Series(sessions.lengths).groupby(clusters).mean(), 0.05
        )
        np.testing.assert_allclose(
            endings.exit_pages, pd.crosstab(clusters, last, normalize="index"), atol=0.03
        )
    with pytest.raises(ValueError, match="end_state=True"):
        wb.endings(planted.make_mixture())


def test_least_likely_finds_planted_crawler():
    visitors = wb.MarkovMixture.from_parameters(
        [1], [np.full(6, 1 / 6)], [0.88 * np.eye(6) + 0.02], planted.PAGES
    )
    sessions = wb.Sessions.from_lists([*visitors.sample(500, 30).to_lists(), planted.PAGES * 5])
    assert wb.least_likely(wb.MarkovMixture(2).fit(sessions), sessions).index[0] == 500


def test_summaries_match_manual_counts():
    sessions = wb.Sessions.from_lists([list("aab"), list("a"), list("ba")])
    observed = wb.describe_sessions(sessions)
    assert observed.transitions.to_numpy().tolist() == [[0.25, 0.25, 0.5], [0.5, 0, 0.5]]
    assert observed.views.tolist() == [4, 2] and observed.facts["share with one view"] == 1 / 3
    model = wb.MarkovMixture(1).fit(sessions)
    summary = wb.describe_clusters(model, sessions)
    for shares in summary.shares, summary.entries, summary.exits, model.shares_:
        np.testing.assert_allclose(shares, [[2 / 3, 1 / 3]])
    steps = summary.first_steps(1, 3).fillna("end").to_numpy().tolist()
    assert steps == [
        [1, "a", "a", 1],
        [1, "a", "end", 1],
        [1, "b", "a", 1],
        [2, "a", "b", 1],
        [2, "a", "end", 1],
    ]
    assert model.names_[1] == "1 · a, b"
