"""Association rules between topics, and a profile's Table 1 (Corsini et al., section 5).

Apriori counts the frequent itemsets on bitsets, and mlxtend derives the rules from them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
lazy from mlxtend import frequent_patterns

from workbench._numerics.bitsets import TopicBitsets, deduplicate_baskets, generate_candidates, pack_baskets
from workbench._utils.count_tables import (
    ROUNDING_TOLERANCE,
    argsort_by_name,
    check_count_table,
    is_at_least,
    map_count_blocks,
)
from workbench._utils.display import get_source, set_source
from workbench._utils.validation import check_integer, check_number

if TYPE_CHECKING:
    from workbench.fcm import CosineFCM

MAX_ITEMSETS = 200_000
MAX_CANDIDATE_RULES = 2_000_000  # An itemset of k topics has 2^k - 2 candidate rules.
MIN_WEIGHT_RATIO = 0.1
SIDES = ["antecedents", "consequents"]
MEASURES = ["support", "confidence", "lift"]


class Itemsets(NamedTuple):
    """Frequent itemsets, sorted by size and then by topic."""

    topic_indices: list[list[int]]
    topic_names: np.ndarray  # (n_itemsets,) frozensets
    user_counts: np.ndarray


def _run_apriori(counts: pd.DataFrame, min_support: float, max_len: int | None, max_rules: float) -> Itemsets:
    """Count itemsets of one topic, then of two, and so on (Agrawal and Srikant, 1994)."""
    min_support = check_number("min_support", min_support, 0, 1, "(]")
    max_size = counts.shape[1] if max_len is None else check_integer("max_len", max_len)
    order = argsort_by_name(counts.columns)
    baskets = deduplicate_baskets(
        np.concatenate(map_count_blocks(lambda block: pack_baskets(block, order), counts))
    )

    # For each itemset of the current size: its topics, and the row of each of its subsets one size below.
    itemsets = subset_rows = np.empty((1, 0), np.int64)
    topic_indices: list[list[int]] = []
    user_counts = []
    rule_count = 0
    for size in range(1, max_size + 1):
        bitsets = TopicBitsets.from_baskets(*baskets, len(order), size)
        batches = []
        for last_topics, subsets in generate_candidates(itemsets, subset_rows, len(order)):
            supports = bitsets.count_users(itemsets, subsets[:, -1], last_topics)
            is_frequent = is_at_least(supports, len(counts), min_support)
            subsets = subsets[is_frequent]
            prefixes = itemsets.take(subsets[:, -1], axis=0)
            batches.append((np.column_stack([prefixes, last_topics[is_frequent]]), subsets))
            user_counts.append(supports[is_frequent])
            rule_count += len(subsets) * (2**size - 2)
            if sum(map(len, user_counts)) > MAX_ITEMSETS or rule_count > max_rules:
                limit = (
                    f"{max_rules:,} candidate rules"
                    if rule_count > max_rules
                    else f"{MAX_ITEMSETS:,} itemsets"
                )
                raise ValueError(
                    f"min_support={min_support:g} gives more than {limit}. "
                    "Increase min_support, or set max_len to 2 or 3."
                )
        itemsets, subset_rows = map(np.vstack, zip(*batches, strict=True))
        topic_indices += itemsets.tolist()
        if len(itemsets) < 2:
            break
    topics = list(counts.columns[order])
    names = np.fromiter((frozenset(map(topics.__getitem__, indices)) for indices in topic_indices), object)
    return Itemsets(topic_indices, names, np.concatenate(user_counts))


def frequent_itemsets(
    counts: pd.DataFrame, min_support: float = 0.001, max_len: int | None = None
) -> pd.DataFrame:
    """Find the sets of topics that many users access together.

    Parameters
    ----------
    counts : DataFrame of shape (n_users, n_topics)
        Any count above 0 is an access.
    min_support : float
        The minimum share of users who access all topics of a set, inclusive.
    max_len : int or None
        The maximum number of topics in a set.

    Returns
    -------
    DataFrame
        `support` and `itemsets` (frozensets of topics), as mlxtend's `apriori` returns them.
    """
    counts = check_count_table(counts)
    itemsets = _run_apriori(counts, min_support, max_len, max_rules=np.inf)
    table = pd.DataFrame({"support": itemsets.user_counts / len(counts), "itemsets": itemsets.topic_names})
    return set_source(table, get_source(counts))


def association_rules(
    counts: pd.DataFrame, min_support: float = 0.001, min_confidence: float = 0.05, max_len: int | None = None
) -> pd.DataFrame:
    """Find the rules T_l ⇒ T_r: users who access the `antecedents` also access the `consequents`.

    Parameters
    ----------
    counts : DataFrame of shape (n_users, n_topics)
        The unfiltered counts, as in the paper. Any count above 0 is an access.
    min_support : float
        The minimum share of users who access T_l ∪ T_r, inclusive.
    min_confidence : float
        The minimum share of the users of T_l who also access T_r, inclusive.
    max_len : int or None
        The maximum number of topics in T_l ∪ T_r.

    Returns
    -------
    DataFrame
        One row per rule, by descending support, with mlxtend's columns. The sides are frozensets of topics.
    """
    min_confidence = check_number("min_confidence", min_confidence, 0, 1)
    counts = check_count_table(counts)
    itemsets = _run_apriori(counts, min_support, max_len, MAX_CANDIDATE_RULES)
    # mlxtend gets topic indices, because the order of a set of strings differs between runs.
    row_of_itemset = {frozenset(indices): row for row, indices in enumerate(itemsets.topic_indices)}
    table = pd.DataFrame({"itemsets": list(row_of_itemset), "support": itemsets.user_counts / len(counts)})
    if table.empty:  # mlxtend rejects an empty table.
        table = pd.DataFrame({"itemsets": [frozenset()], "support": 1})
    table["support"] = table["support"].astype(object)  # mlxtend's loop is faster on Python floats.
    with np.errstate(invalid="ignore", divide="ignore"):
        rules = frequent_patterns.association_rules(
            table, min_threshold=min_confidence * (1 - ROUNDING_TOLERANCE)
        )
    rules = rules.astype(dict.fromkeys(rules.columns.drop(SIDES), float))

    # Integer user counts make a confidence on the threshold and a lift of 1 exact.
    left, right = (np.fromiter(map(row_of_itemset.get, rules[side].to_numpy()), int) for side in SIDES)
    joint_users = (rules["support"] * len(counts)).round()
    left_users = itemsets.user_counts[left]
    rules["antecedents"] = pd.Series(itemsets.topic_names[left], dtype=object)
    rules["consequents"] = pd.Series(itemsets.topic_names[right], dtype=object)
    rules["confidence"] = joint_users / left_users
    rules["lift"] = joint_users * len(counts) / (left_users * itemsets.user_counts[right])
    order = np.lexsort([right, left, left_users, -joint_users])
    return set_source(rules.iloc[order].reset_index(drop=True), get_source(counts))


def profile_rules(
    fcm: CosineFCM, rules: pd.DataFrame, profile: int, min_weight: float = MIN_WEIGHT_RATIO
) -> pd.DataFrame:
    """Build the paper's Table 1: the rules from a profile's prevalent topic to one other topic.

    Parameters
    ----------
    fcm : CosineFCM
        The fitted profiles.
    rules : DataFrame
        The result of `association_rules`.
    profile : int
        The profile's number, from 1.
    min_weight : float
        A topic is significant if its weight is at least this ratio to the prevalent topic's.

    Returns
    -------
    DataFrame
        By descending confidence: `antecedent`, `consequent`, `support`, `confidence`, `lift`, the
        consequent's `weight` in the profile, and whether it is `significant`.
    """
    prototypes, prevalent, is_significant = find_significant_topics(fcm, min_weight)
    row = check_integer("profile", profile, maximum=len(prototypes)) - 1
    pairs = select_pair_rules(rules)
    table = pairs[pairs["antecedent"] == prototypes.columns[prevalent[row]]]
    table = table.assign(
        weight=prototypes.iloc[row].reindex(table["consequent"], fill_value=0.0).to_numpy(),
        significant=table["consequent"].isin(prototypes.columns[is_significant[row]]),
    )
    table = table.sort_values("confidence", ascending=False, kind="stable", ignore_index=True)
    return set_source(table, fcm.source_)


def find_significant_topics(fcm: CosineFCM, min_weight: float) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Return the prototypes, the column of each one's prevalent topic, and a mask of its significant ones."""
    min_weight = check_number("min_weight", min_weight, 0, 1, "(]")
    prototypes = fcm.prototypes_.iloc[:, argsort_by_name(fcm.prototypes_.columns)]
    weights = prototypes.to_numpy()
    prevalent = weights.argmax(axis=1)
    is_significant = is_at_least(weights, weights.max(axis=1, keepdims=True), min_weight)
    is_significant[np.arange(len(weights)), prevalent] = False
    return prototypes, prevalent, is_significant


def select_pair_rules(rules: pd.DataFrame) -> pd.DataFrame:
    """Return the rules that have one topic on each side."""
    if not isinstance(rules, pd.DataFrame) or not {*SIDES, *MEASURES} <= set(rules):
        raise ValueError("rules must be the DataFrame that association_rules(counts) returns.")
    pairs = rules[(rules["antecedents"].map(len) == 1) & (rules["consequents"].map(len) == 1)]
    sides = {side: [topic for (topic,) in pairs[f"{side}s"]] for side in ("antecedent", "consequent")}
    return pd.DataFrame(sides | {measure: pairs[measure].to_numpy(float) for measure in MEASURES})
