"""The paper's comparison of profiles with association rules (section 5), as a permutation test."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench._utils.display import Result
from workbench._utils.tasks import check_cancelled
from workbench._utils.validation import check_integer, make_rng
from workbench.fcm import CosineFCM
from workbench.inference.monte_carlo import compute_p_value, format_p_value
from workbench.rules import MIN_WEIGHT_RATIO, find_significant_topics, select_pair_rules

SWAPS_PER_PAIR = 10
MAX_SHUFFLES = 10_000


@dataclass(frozen=True, eq=False)
class Agreement(Result):
    """How far the rules confirm the profiles.

    A profile pairs its prevalent topic with each of its other significant topics. A pair is confirmed if the
    rule "prevalent ⇒ significant" exists with a lift above 1.

    Attributes
    ----------
    table : DataFrame
        By profile: `name`, `prevalent`, the numbers of `significant` topics, of those `in rules` at any lift
        (the paper's check) and of those `confirmed`, and the profile's `score` and `chance`.
    score : float
        The share of all pairs that are confirmed.
    null : ndarray
        The scores after shuffling the significant topics among the profiles. `chance` is their mean.
    """

    table: pd.DataFrame
    score: float
    chance: float
    p_value: float
    null: np.ndarray
    source: str

    @property
    def verdict(self) -> str:
        pair_count = self.table["significant"].sum()
        if not pair_count:
            return "No profile has a second significant topic, so there is nothing for the rules to confirm."
        return (
            f"The rules confirm {self.score:.0%} of the {pair_count} pairs of topics in the profiles, "
            f"against {self.chance:.0%} by chance ({format_p_value(self.p_value, len(self.null))})."
        )


def validate_profiles(
    fcm: CosineFCM,
    rules: pd.DataFrame,
    min_weight: float = MIN_WEIGHT_RATIO,
    n_shuffles: int = 999,
    random_state: int | None = 0,
) -> Agreement:
    """Score the profiles by the rules, and compare the score with that of shuffled profiles.

    A shuffle keeps each topic in the same number of profiles, so popular topics give no advantage.

    Parameters
    ----------
    fcm, rules, min_weight
        As for `profile_rules`.
    n_shuffles : int
        The size of the null distribution.
    random_state : int or None
        The seed.

    Returns
    -------
    Agreement
        It shows whether two methods find the same pairs. `one_taste_p_value` tests whether profiles exist.
    """
    prototypes, prevalent, is_significant = find_significant_topics(fcm, min_weight)
    n_shuffles = check_integer("n_shuffles", n_shuffles, maximum=MAX_SHUFFLES)
    topics = prototypes.columns
    pairs = select_pair_rules(rules)
    if len(pairs) and not pairs["antecedent"].isin(topics).any():
        raise ValueError("rules and fcm have no topic in common. Compute both from the same data.")
    lift_table = pairs.pivot(index="antecedent", columns="consequent", values="lift")
    lifts = lift_table.reindex(index=topics[prevalent], columns=topics).to_numpy(float)

    pair_profiles, _ = np.nonzero(is_significant)
    shuffled_topics = _shuffle_topics(is_significant, prevalent, n_shuffles, make_rng(random_state))
    is_null_confirmed = lifts[pair_profiles, shuffled_topics] > 1
    pair_counts = is_significant.sum(axis=1)
    confirmed_counts = (is_significant & (lifts > 1)).sum(axis=1)
    null_counts = np.bincount(pair_profiles, is_null_confirmed.mean(axis=0), len(prototypes))
    columns = {
        "name": fcm.names_,
        "prevalent": topics[prevalent],
        "significant": pair_counts,
        "in rules": (is_significant & (lifts > 0)).sum(axis=1),
        "confirmed": confirmed_counts,
        "score": confirmed_counts / pair_counts.clip(1),
        "chance": null_counts / pair_counts.clip(1),
    }
    pair_count = max(len(pair_profiles), 1)
    score = float(confirmed_counts.sum() / pair_count)
    null = is_null_confirmed.sum(axis=1) / pair_count
    return Agreement(
        pd.DataFrame(columns), score, float(null.mean()), compute_p_value(score, null), null, fcm.source_
    )


def _shuffle_topics(
    is_significant: np.ndarray, prevalent: np.ndarray, shuffle_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return (shuffle_count, n_pairs) topics after many swaps that give no profile a topic twice."""
    profiles, original_topics = np.nonzero(is_significant)
    topics = np.tile(original_topics, (shuffle_count, 1))
    shuffles = np.arange(shuffle_count)
    has_topic = np.tile(is_significant, (shuffle_count, 1, 1))
    has_topic[:, np.arange(len(prevalent)), prevalent] = True
    for _ in range(SWAPS_PER_PAIR * len(profiles)):
        check_cancelled()
        pairs = rng.integers(len(profiles), size=(2, shuffle_count))
        pair_profiles = profiles[pairs]
        pair_topics = topics[shuffles, pairs]
        is_valid = ~has_topic[shuffles, pair_profiles, pair_topics[::-1]].any(axis=0)
        swapped = shuffles[is_valid]
        pair_profiles = pair_profiles[:, is_valid]
        pair_topics = pair_topics[:, is_valid]
        has_topic[swapped, pair_profiles, pair_topics] = False
        has_topic[swapped, pair_profiles, pair_topics[::-1]] = True
        topics[swapped, pairs[:, is_valid]] = pair_topics[::-1]
    return topics
