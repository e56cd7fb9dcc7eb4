import numpy as np
import pandas as pd
import pytest

from workbench import (
    CosineFCM,
    association_rules,
    profile_rules,
    profile_stability,
    sensitivity,
    validate_profiles,
)


@pytest.fixture(scope="module")
def fcm(planted_counts):
    return CosineFCM(4).fit(planted_counts)


@pytest.fixture(scope="module")
def rules(planted_counts):
    return association_rules(planted_counts, max_len=2)


def test_rules_confirm_planted_profiles(fcm, rules, planted_counts):
    agreement = validate_profiles(fcm, rules)
    assert agreement.score == 1
    assert agreement.chance < 0.4
    assert agreement.p_value < 0.01
    table = profile_rules(fcm, rules, 2)
    assert table.loc[table["significant"], "consequent"].tolist() == ["e", "f"]
    assert table["confidence"][0] == pytest.approx((planted_counts["e"][planted_counts["d"] > 0] > 0).mean())


def test_shuffled_profiles_score_at_chance(fcm, rules):
    rng = np.random.default_rng(0)
    tables = [
        pd.DataFrame(rng.permuted(fcm.prototypes_, axis=1), columns=fcm.prototypes_.columns)
        for _ in range(60)
    ]
    result = [validate_profiles(CosineFCM.from_prototypes(table), rules, n_shuffles=99) for table in tables]
    assert abs(np.mean([agreement.score - agreement.chance for agreement in result])) < 0.05
    assert np.mean([agreement.p_value <= 0.05 for agreement in result]) <= 0.1


def test_popular_topics_give_no_advantage():
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(rng.poisson(rng.gamma(1, size=(20_000, 1)) * ([1] * 3 + [0.01] * 9)))
    popular = pd.DataFrame(
        np.hstack([np.tile([[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]], (3, 1)), np.eye(9)])
    )
    agreement = validate_profiles(CosineFCM.from_prototypes(popular), association_rules(counts))
    assert (agreement.score, agreement.chance, agreement.p_value) == (1, 1, 1)


def test_validate_profiles_handles_missing_rules_pairs_and_fit(fcm, rules, planted_counts):
    none = association_rules(planted_counts, 1)
    assert validate_profiles(fcm, none).score == 0
    assert profile_rules(fcm, none, 1).empty
    assert "nothing for the rules to confirm" in validate_profiles(fcm, rules, min_weight=1).verdict
    with pytest.raises(ValueError, match="fitted"):
        validate_profiles(CosineFCM(), rules)


def test_profile_stability_separates_planted_profiles_from_noise(fcm, planted_counts, noise_counts):
    assert profile_stability(fcm, planted_counts, 4).table["stability"].min() > 0.95
    assert profile_stability(CosineFCM(4).fit(noise_counts), noise_counts, 4).table["stability"].max() < 0.6


def test_sensitivity_reports_each_change(planted_counts):
    table = sensitivity(planted_counts, 4, {"alpha1": [20, 1000], "m": [1.5]}, n_seeds=1)
    assert table["value"].tolist() == [4, 20, 1000, 1.15, 1.5, 1]
    assert table["users kept"][1:3].tolist() == [(planted_counts.sum(axis=1) >= 20).sum(), 0]
    assert table["similarity"].drop(2).min() > 0.99
    assert "no user" in table["note"][2]
