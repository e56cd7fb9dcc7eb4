from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import workbench as wb
from tests import planted
from workbench.datasets.scenarios import simulate_world
from workbench.inference.stability import compute_jaccard_matrix
from workbench.inference.visitor_sampling import truncate_heavy_visitors


def compute_agreement(first, other):
    return compute_jaccard_matrix(first - 1, other - 1, max(first.max(), other.max())).max(axis=1).mean()


def test_transition_classes_get_no_content_weight():
    sessions = simulate_world("three clear kinds", 3000, 11)
    result = wb.find_segments(sessions)
    plain = wb.MarkovMixture(3).fit(sessions).predict(sessions)
    assert (result.best, result.model.content_weight) == (3, 0)
    truth = sessions.details["cluster"]
    assert adjusted_rand_score(truth, result.labels) == pytest.approx(
        adjusted_rand_score(truth, plain), abs=0.01
    )
    assert result.kinds.p_value < 0.001


def test_script_is_no_stable_segment():
    sessions = simulate_world("the same with an hourly script", 2000, 3)
    result = wb.find_segments(sessions)
    visitor = sessions.details["visitor"]
    assert (result.table.loc[result.table["trust"] == "stable", "visitors"] > 50).all()
    assert "do not prove latent classes" in result.verdict
    assert result.kinds.p_value > 0.05

    exported = wb.session_labels(result.model, sessions)
    assert exported["cluster"].tolist() == result.labels.tolist()
    assert exported["name"].value_counts().to_dict() == result.table.set_index("name")["sessions"].to_dict()
    assert result.model.sizes_.tolist() == result.table["sessions"].tolist()
    assert visitor.groupby(result.labels).nunique().tolist() == result.table["visitors"].tolist()
    assert (result.summary.paths(1)["visitors"] > 1).all()


def test_truncation_affects_only_heaviest_visitor():
    lists = [["a", "b"]] * 30 + [["c"] * 4] * 20
    sessions = wb.Sessions.from_lists(lists)
    sessions = replace(sessions, details=pd.DataFrame({"visitor": [*range(30), *[99] * 20]}))
    assert truncate_heavy_visitors(sessions).to_lists() == [["a", "b"]] * 30 + [["c"] * 4] * 2 + [["c"] * 2]


def test_content_weight_makes_msnbc_clusters_reproducible(msnbc):
    parts = np.random.default_rng(2027).permutation(len(msnbc))[:38_000]
    samples, held_out = [msnbc[part] for part in parts[:18_000].reshape(3, -1)], msnbc[parts[18_000:]]
    plain, content = ([wb.MarkovMixture(9, content_weight=w).fit(s) for s in samples] for w in (0, 3))

    def compute_mean_agreement(models):
        return np.mean(
            [compute_agreement(*pair) for pair in combinations([m.predict(held_out) for m in models], 2)]
        )

    assert compute_mean_agreement(plain) < 0.5 < 0.75 < compute_mean_agreement(content)
    assert content[0].bits_per_view(held_out) < plain[0].bits_per_view(held_out) + 0.05


def test_typical_paths_match_manual_count():
    sessions = wb.datasets.simulate_msnbc(1500)
    observed = wb.describe_clusters(wb.MarkovMixture(3, content_weight=3).fit(sessions), sessions)
    steps = [[b for a, b in zip([None, *s], s, strict=False) if a != b] for s in sessions.to_lists()]
    expected = pd.Series([" → ".join(path) for path in steps]).groupby(observed.labels).value_counts()
    paths = observed.paths(4)
    assert paths["sessions"].tolist() == expected.groupby(level=0).head(4).tolist()
    assert paths["sessions"].tolist() == [expected[row.cluster, row.path] for row in paths.itertuples()]


def test_cluster_names_are_distinctive_and_unique():
    shares = [[0.6, 0.35, 0.05], [0.6, 0.05, 0.35], [0.6, 0.05, 0.35], [1, 0, 0]]
    steps = np.random.default_rng(0).dirichlet(np.ones(3), (4, 3))
    model = wb.MarkovMixture.from_parameters(
        [0.5, 0.25, 0.25, 0], shares, steps, ["home", "news", "shop"], shares=shares
    )
    names = model.names_.str.partition(" · ")[2]
    assert names[1] == "news"
    assert names[2].startswith("shop (") and names[3].startswith("shop (") and names[2] != names[3]
    assert names[4] == "(empty)"


@pytest.mark.parametrize(
    ("lists", "cause"), [([["a", "b"]] * 10, "40 visitors"), ([["a"], ["a", "a"]] * 50, "distinct sequences")]
)
def test_insufficient_data_raises_value_error(lists, cause):
    with pytest.raises(ValueError, match=cause):
        wb.find_segments(wb.Sessions.from_lists(lists))


def test_nasa_segments_are_independent_of_seed(shared):
    sessions = wb.read_sessions(shared("log-samples/nasa-1995-08-01.log.gz"))
    result = [wb.find_segments(sessions, seed) for seed in (21, 22, 23)]
    assert (
        all(first.best >= 3 for first in result)
        and len({first.kinds.p_value <= 0.05 for first in result}) == 1
    )
    assert (
        np.mean([compute_agreement(first.labels, other.labels) for first, other in combinations(result, 2)])
        >= 0.8
    )


def test_long_sessions_keep_enough_sampled_visitors():
    assert wb.find_segments(planted.make_mixture().sample(120, 4000)).best == 3


def test_single_view_sessions_get_one_segment_per_category():
    result = wb.find_segments(wb.Sessions.from_lists([[name] for name in "aaabbcde" * 100]))
    assert result.table["sessions"].tolist() == [300, 200, 100, 100, 100]


@pytest.mark.parametrize("class_count", [3, 6])
def test_interest_groups_are_recovered_whatever_their_goal_rates(class_count):
    rng = np.random.default_rng(class_count)
    classes = rng.integers(class_count, size=3000)
    lengths = rng.integers(2, 7, len(classes))
    probabilities = 0.3 / (2 * class_count) + np.kron(np.eye(class_count), [0.35, 0.35])
    codes = rng.multinomial(1, probabilities[np.repeat(classes, lengths)]).argmax(axis=1)
    lists = wb.Sessions(codes, lengths, [f"s{code}" for code in range(2 * class_count)]).to_lists()
    has_goal = rng.random(len(classes)) < np.where(classes == 0, 0.4, 0.05)
    lists = [[*views, "thanks"] if flag else views for views, flag in zip(lists, has_goal, strict=True)]
    sessions = wb.Sessions.from_lists([*lists, ["thanks"]]).with_goals([("order", "thanks")])

    segments = wb.find_segments(sessions)
    assert segments.best == class_count
    assert (segments.table["trust"] == "stable").all()
    assert adjusted_rand_score(classes, segments.labels[:-1]) > 0.7
    assert segments.table["sessions"].is_monotonic_decreasing
    assert segments.table["reach order"].max() == pytest.approx(0.38, abs=0.06)
    assert wb.session_labels(segments.model, sessions)["cluster"].tolist() == segments.labels.tolist()


@pytest.mark.parametrize("prior_strength", [0, 25])
def test_rare_transitions_do_not_hide_interests_in_many_categories(prior_strength):
    rng = np.random.default_rng(0)
    classes = rng.integers(4, size=3000)
    lengths = rng.integers(3, 9, len(classes))
    probabilities = 0.4 / 160 + np.kron(np.eye(4), np.full(40, 0.6 / 40))
    codes = rng.multinomial(1, probabilities[np.repeat(classes, lengths)]).argmax(axis=1)
    sessions = wb.Sessions(codes, lengths, [f"s{code}" for code in range(160)])
    model = wb.MarkovMixture(4, content_weight=3, end_state=True, prior_strength=prior_strength, n_init=2)
    model.fit(sessions)
    assert adjusted_rand_score(classes, model.predict(sessions)) > 0.5
