import pytest

from workbench import CosineFCM, filter_users
from workbench._utils.groups import match_rows
from workbench.datasets.portal import simulate_portal


def test_portal_matches_paper_statistics_and_profiles_are_recovered():
    portal = simulate_portal()
    totals = portal.counts.sum()
    assert portal.counts.shape == (1_249_426, 38)
    assert totals.sum() == pytest.approx(13_961_483, rel=0.01)
    assert 1000 < totals.min() < 10_000 < 2_000_000 < totals.max()
    assert {"Football", "Sport", "Cinema", "Music", "Cars and Motorcycles", "Holidays"} <= set(totals.index)

    filtered = filter_users(portal.counts)
    removed_shares = filtered.ledger["users removed"] / len(portal.counts)
    assert removed_shares[["occasional users", "focused users"]].tolist() == pytest.approx(
        [0.5, 0.23], abs=0.015
    )
    assert 0.005 < removed_shares["undecided users"] < 0.015
    assert len(filtered.counts) == pytest.approx(335_053, rel=0.02)

    fcm = CosineFCM(21).fit(filtered.counts)
    assert match_rows(portal.profiles, fcm.prototypes_)["cosine"].min() > 0.98
    assert fcm.source_ == "simulated portal"


def test_portal_is_reproducible_for_seed():
    first, repeated, other = (simulate_portal(seed, 500).counts for seed in (1, 1, 2))
    assert first.equals(repeated)
    assert not first.equals(other)
    assert simulate_portal(n_users=1).counts.to_numpy().sum() >= 1
