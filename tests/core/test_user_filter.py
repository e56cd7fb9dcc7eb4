from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench import CosineFCM, association_rules, filter_users


def compute_reference(rows, alpha1, alpha2, alpha3, alpha5):
    """The four steps in exact fractions: {user: {topic: count}}."""
    totals = {user: sum(row) for user, row in enumerate(rows) if sum(row) >= alpha1}
    deliberate = {u: {t: n for t, n in enumerate(rows[u]) if n and n >= alpha2 * totals[u]} for u in totals}
    common = {t for t in range(5) if sum(t in row for row in deliberate.values()) > alpha3 * len(deliberate)}
    remaining = {u: {t: n for t, n in row.items() if t in common} for u, row in deliberate.items()}
    other = {u: totals[u] - sum(deliberate[u].values()) for u in totals}
    return {u: row for u, row in remaining.items() if len(row) >= 2 and other[u] <= alpha5 * totals[u]}


def draw_fraction(maximum):
    return st.integers(0, maximum).map(lambda n: Fraction(n, 100))


@given(st.integers(0, 999), st.integers(0, 12), draw_fraction(35), draw_fraction(70), draw_fraction(100))
def test_filter_matches_exact_arithmetic(seed, alpha1, alpha2, alpha3, alpha5):
    rng = np.random.default_rng(seed)
    counts = pd.DataFrame(rng.poisson([5, 3, 2, 1, 0.3], (20, 5)))
    expected = compute_reference(counts.to_numpy().tolist(), alpha1, alpha2, alpha3, alpha5)
    alphas = map(float, (alpha1, alpha2, alpha3, alpha5))
    shuffled = pd.concat([counts, counts]).iloc[rng.permutation(40), rng.permutation(5)]
    if not expected:
        with pytest.raises(ValueError, match="leaves no user"):
            filter_users(shuffled, *alphas)
        return
    filtered = filter_users(shuffled, *alphas)
    assert {user: row[row > 0].to_dict() for user, row in filtered.counts.iterrows()} == expected
    assert filtered.ledger["users left"].iloc[-1] == 2 * len(expected)
    assert filtered.ledger["accesses left"].iloc[-1] == filtered.counts.to_numpy().sum()
    assert filtered.topics["before"].to_dict() == (shuffled > 0).sum().to_dict()
    assert (
        filtered.topics["after"][filtered.counts.columns].to_dict() == (filtered.counts > 0).sum().to_dict()
    )


def test_values_on_threshold_survive_rounding():
    assert filter_users(pd.DataFrame([[93, 7]]), 100, 0.07).counts.to_numpy().tolist() == [[93, 7]]
    assert len(filter_users(pd.DataFrame([[40, 31, 15, 14]]), alpha2=0.2, alpha5=0.29).counts) == 1
    rare = pd.DataFrame({"a": 5, "b": 5, "c": [5] * 29 + [0] * 71})
    assert filter_users(rare, alpha3=0.29).dropped_topics == ["c"]


def test_ledger_matches_msnbc_reference(msnbc_counts):
    filtered = filter_users(msnbc_counts)
    assert filtered.ledger["users left"].tolist() == [989_818, 373_229, 373_229, 373_229, 279_229, 279_229]
    assert filtered.ledger.loc["occasional accesses", "accesses removed"] == 53_747
    assert filtered.counts.to_numpy().sum() == 2_900_316
    assert filtered.counts.attrs["source"] == filtered.source == msnbc_counts.attrs["source"]


@pytest.mark.parametrize("dtype", ["Int64", "uint8", "float32", pd.SparseDtype(int, 0)])
def test_filter_accepts_any_numeric_dtype(planted_counts, dtype):
    assert np.array_equal(
        filter_users(planted_counts.astype(dtype)).counts, filter_users(planted_counts).counts
    )


def test_filter_reads_mutated_table():
    counts = pd.DataFrame([[3, 3], [4, 4]])
    first = filter_users(counts)
    counts.iloc[0] = 0
    assert (len(filter_users(counts).counts), first.counts.iloc[0, 0]) == (1, 3)


@pytest.mark.parametrize(
    ("alphas", "message"),
    [
        ({"alpha1": -1}, "alpha1 must"),
        ({"alpha2": 5}, "alpha2 must"),
        ({"alpha3": np.nan}, "alpha3 must"),
        ({"alpha5": 70}, "alpha5 must"),
        ({"alpha1": 1000}, "no user.*Decrease alpha1"),
        ({"alpha3": 1}, "no user.*Decrease alpha3"),
    ],
)
def test_filter_rejects_invalid_thresholds(planted_counts, alphas, message):
    with pytest.raises(ValueError, match=message):
        filter_users(planted_counts, **alphas)


@pytest.mark.parametrize("function", [filter_users, CosineFCM(1).fit, association_rules])
@pytest.mark.parametrize(
    ("counts", "message"),
    [
        (pd.DataFrame({"a": [1, -1]}), "negative.*user 1 has -1 for 'a'"),
        (pd.DataFrame({"a": [1, np.nan]}), "missing"),
        (pd.DataFrame({"a": [1, None]}, dtype="Int64"), "missing"),
        (pd.DataFrame({"a": [1, np.inf]}), "infinite"),
        (pd.DataFrame({"a": [1], "b": ["x"]}), "not counts"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns"),
        (pd.DataFrame(), "empty"),
        ("counts.csv", "must be a DataFrame"),
    ],
)
def test_functions_reject_invalid_counts(function, counts, message):
    with pytest.raises(ValueError, match=message):
        function(counts)
