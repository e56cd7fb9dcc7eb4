import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mlxtend import frequent_patterns as mlxtend

from workbench import association_rules, frequent_itemsets


def index_by_sides(rules):
    return {(left, right): values for left, right, *values in rules.itertuples(index=False)}


@settings(max_examples=20)
@given(st.integers(0, 999), st.sampled_from([None, 2, 3]))
def test_rules_match_mlxtend(seed, max_len):
    rng = np.random.default_rng(seed)
    counts = pd.DataFrame(rng.poisson([2, 1, 1, 0.7, 0.4, 0.1], (101, 6)), columns=list("abcdef"))
    itemsets = mlxtend.apriori(counts > 0, 0.05, use_colnames=True, max_len=max_len)
    expected = mlxtend.association_rules(itemsets, min_threshold=0.2345)
    shuffled = pd.concat([counts, counts]).iloc[rng.permutation(202), rng.permutation(6)]
    pd.testing.assert_frame_equal(frequent_itemsets(shuffled, 0.05, max_len), itemsets)
    rules = association_rules(shuffled, 0.05, 0.2345, max_len)
    assert list(rules) == list(expected)
    actual, expected_values = index_by_sides(rules), index_by_sides(expected)
    assert actual.keys() == expected_values.keys()
    np.testing.assert_allclose(
        [actual[key] for key in expected_values], list(expected_values.values()), atol=1e-12
    )


def test_rules_match_arules(msnbc_counts, reference):
    expected, rules = reference("rules_arules"), association_rules(msnbc_counts, 0.001, 0.05)
    assert len(frequent_itemsets(msnbc_counts, 0.001)) == expected["n_itemsets"]
    assert len(rules) == 7199
    assert (rules["consequents"].map(len) == 1).sum() == expected["n_rules_with_one_consequent"]
    actual = index_by_sides(rules[["antecedents", "consequents", "support", "confidence", "lift"]])
    for rule in expected["top_pair_rules"]:
        sides = tuple(frozenset([side.strip("{}")]) for side in rule["rules"].split(" => "))
        assert actual[sides] == pytest.approx([rule["support"], rule["confidence"], rule["lift"]], rel=1e-12)


@pytest.mark.parametrize(("n_users", "share"), [(100, 0.07), (25, 0.28)])
def test_thresholds_are_inclusive(n_users, share):
    counts = pd.DataFrame({"a": 1, "b": np.arange(n_users) < 7})
    assert len(association_rules(counts, share, share)) == 2
    none = association_rules(counts, share + 1e-9, share)
    assert none.shape == (0, 14)


def test_no_frequent_itemset_gives_empty_table():
    assert association_rules(pd.DataFrame(np.eye(3)), 0.9).shape == (0, 14)


def test_too_many_rules_raise_value_error():
    all_ones = pd.DataFrame(np.ones((10, 38)))
    with pytest.raises(ValueError, match="Increase min_support"):
        association_rules(all_ones)
    with pytest.raises(ValueError, match="2,000,000 candidate rules"):
        association_rules(all_ones.iloc[:, :14])
    assert len(association_rules(all_ones, max_len=2)) == 38 * 37


def test_dense_itemsets_match_mlxtend():
    rng = np.random.default_rng(0)
    visits = pd.DataFrame(
        rng.random((700, 16)) < rng.random((700, 1)) * 0.6, columns=list("abcdefghijklmnop")
    )
    pd.testing.assert_frame_equal(
        frequent_itemsets(visits, 0.03), mlxtend.apriori(visits, 0.03, use_colnames=True)
    )
    only_pairs = pd.DataFrame([np.eye(16)[a] + np.eye(16)[b] for a in range(16) for b in range(a)])
    assert len(frequent_itemsets(only_pairs, 0.001)) == 16 + 120
