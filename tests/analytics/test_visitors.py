from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.trials.interests import EQUAL_INTERESTS


@pytest.fixture(scope="module")
def sessions(planted_counts):
    """Each planted user's accesses, in random order, as two visits."""
    rng = np.random.default_rng(0)
    views = [rng.permutation(np.repeat(planted_counts.columns, row)) for row in planted_counts.to_numpy()]
    lists = [list(part) for user_views in views for part in np.array_split(user_views, 2)]
    reaches_goal = rng.random(len(lists)) < np.where(np.arange(len(lists)) < 900, 0.3, 0.05)
    sessions = wb.Sessions.from_lists(
        [session + ["order"] * 3 * int(flag) for session, flag in zip(lists, reaches_goal, strict=True)]
    )
    visitors = pd.DataFrame({"visitor": np.repeat([f"v{n}" for n in planted_counts.index], 2)})
    return replace(sessions, details=visitors, recipe={"goals": [["order", ["/thanks"]]]})


def test_find_profiles_reports_goal_rates_and_pairs(sessions, planted_counts):
    result = wb.find_profiles(sessions)
    assert result.table["visitors"].tolist() == pytest.approx([450, 350, 250, 150], abs=3)
    assert "4 profiles, 4 of them stable" in result.verdict and "p ≤ 0.025" in result._repr_html_()
    assert result.p_value == wb.one_taste_p_value(result.model, result.kept, sessions)
    labels = result.model.predict(result.kept.counts)
    reached = sessions.counts()["order"].gt(0).groupby(labels).mean()
    assert result.table["order rate"].tolist() == pytest.approx(reached.tolist())
    assert result.agreement.score == 1
    assert "order" not in result.model.prototypes_
    assert result.model.predict(sessions.counts())[labels.index].equals(labels)

    sides = result.pairs[["antecedent", "consequent"]].to_numpy()
    assert sorted("".join(sorted(pair)) for pair in sides) == "ab ac bc de df ef gh gi hi jk jl kl".split()
    assert result.pairs["visitors"].tolist() == [
        (planted_counts[pair] > 0).all(axis=1).sum() for pair in sides
    ]


def test_find_profiles_can_select_two(planted_counts):
    result = wb.find_profiles(planted_counts[:800])
    assert len(result.table) == 2 and "Counts alone" in result.verdict


@pytest.mark.parametrize("name", ["one chain that stays 60% of the time", "one second-order chain"])
def test_single_chain_has_no_profiles_or_pairs(name):
    result = wb.find_profiles(EQUAL_INTERESTS[name](3_000, np.random.default_rng(0)))
    assert result.model is result.stability is None
    assert result.table.empty and result.pairs.empty and "No distinct profiles" in result.verdict


@pytest.mark.parametrize("lists", [[["a"]], [["a"] * 9] * 99, [["a", "b"] * 3] * 9, [["a", "b"] * 3] * 99])
def test_small_data_give_verdict(lists):
    result = wb.find_profiles(wb.Sessions.from_lists(lists))
    assert result.model is None and "too small" in result.verdict and result.n_visitors == len(lists)
    assert list(result.pairs) == ["antecedent", "consequent", "visitors", "confidence", "lift", "p_value"]
