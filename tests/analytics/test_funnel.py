from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import workbench as wb
from tests.trials.changes import simulate_shop

PATHS = st.lists(st.lists(st.sampled_from("abc"), min_size=1, max_size=6), min_size=1, max_size=12)
STEPS = st.lists(st.sampled_from(["a", "b", "c", "ab"]), min_size=1, max_size=3)


def list_attempts(views, steps, window):
    """Return, for each view of the first step, the times at which the attempt reaches each step."""
    attempts = []
    for index, (start, first_name, _) in enumerate(views):
        if first_name in steps[0]:
            times = [start]
            for time, name, _ in views[index + 1 :]:
                if len(times) < len(steps) and name in steps[len(times)] and time - start <= window:
                    times.append(time)
            attempts.append(times)
    return attempts


@given(PATHS, STEPS, st.sampled_from(["sessions", "visitors"]), st.sampled_from([None, 30, 150]))
def test_counts_and_times_equal_plain_loop(paths, steps, unit, window):
    """A visitor's sessions overlap in time."""
    rng = np.random.default_rng(len(paths))
    sessions = wb.Sessions.from_lists(paths, "abc")
    shuffled = np.split(rng.choice(300, sessions.n_views, replace=False), sessions.starts[1:])
    seconds = list(map(np.sort, shuffled))
    details = pd.DataFrame(
        {"visitor": rng.integers(4, size=len(paths)), "device": rng.choice(["x", "y"], len(paths))}
    )
    views = {}
    for index, (visitor, device) in enumerate(details.to_numpy()):
        key = (visitor, index if unit == "sessions" else 0)
        views.setdefault(key, []).extend(zip(seconds[index], paths[index], [device] * 6, strict=False))
    records = []
    for (visitor, _), unsorted in views.items():
        ordered = sorted(unsorted)
        device = next((device for _, name, device in ordered if name in steps[0]), ordered[0][2])
        records.append((visitor, device, list_attempts(ordered, steps, window or np.inf)))

    sessions = replace(sessions, times=np.concatenate(seconds) * 10**6, details=details)
    named_steps = dict(enumerate(map(list, steps)))
    table = wb.funnel(sessions, named_steps, "device", unit, window=window and timedelta(seconds=window))
    for (device, step), row in table.iterrows():
        members = [record for record in records if record[1] == device]
        reached = [
            (visitor, next(times for times in attempts if len(times) > step))
            for visitor, _, attempts in members
            if any(len(times) > step for times in attempts)
        ]
        assert (row[unit], row["visitors"]) == (len(reached), len(dict(reached)))
        if members:
            assert row["share"] == pytest.approx(len(reached) / len(members))
            assert row["low"] - 1e-9 <= row["share"] <= row["high"] + 1e-9
        if step and reached:
            assert row["median_seconds"] == np.median([times[step] - times[step - 1] for _, times in reached])


def test_msnbc_matches_retentioneering_counts_and_wilson_interval(msnbc):
    table = wb.funnel(msnbc, ["frontpage", "news", "tech"])
    assert table["sessions"].tolist() == [313_181, 71_600, 9_415]
    wilson = stats.binomtest(9_415, 71_600).proportion_ci(method="wilson")
    assert table.loc["tech", ["continued_low", "continued_high"]].tolist() == pytest.approx(wilson, abs=1e-6)


def test_monitor_is_excluded_and_stated():
    sessions = simulate_shop(np.random.default_rng(0), has_monitor=True)
    expected = wb.funnel(sessions[sessions.details["visitor"] >= 0], ["cart", "order"], "group")
    table = wb.funnel(sessions, ["cart", "order"], "group")
    assert table.equals(expected) and "224 sessions of 1 visitor" in repr(table)
    carts = wb.funnel(sessions, ["cart"], keep_automated=True)["sessions"].item()
    assert carts == 224 + expected["sessions"].xs("cart", level="step").sum()


@pytest.mark.parametrize(("pause_minutes", "cart_count"), [(5, 100), (480, 101)])
def test_continuous_session_is_excluded(pause_minutes, cart_count):
    sessions = wb.Sessions.from_lists([["home", "cart"]] * 100 + [["cart"] * 200])
    gaps = np.where(np.arange(400) == 300, pause_minutes, 5)
    table = wb.funnel(replace(sessions, times=gaps.cumsum() * 60_000_000), ["cart"])
    assert table["sessions"].item() == cart_count
    assert ("1 session of 1 visitor" in repr(table)) == (cart_count == 100)


def test_frequent_human_visitor_is_included():
    sessions = simulate_shop(np.random.default_rng(0), day_count=28)
    visitors = sessions.details["visitor"].mask(sessions.details.index % 25 == 0, -1)
    table = wb.funnel(
        replace(sessions, details=sessions.details.assign(visitor=visitors)), [sessions.categories]
    )
    assert table["sessions"].item() == len(sessions)


def test_date_splits_funnel_into_periods():
    sessions = simulate_shop(np.random.default_rng(0), 200)
    later = sessions[sessions.details["start"] >= "2024-03-11"]
    table = wb.funnel(sessions, ["cart", "order"], by="2024-03-11")
    assert table.loc["from 2024-03-11"].equals(wb.funnel(later, ["cart", "order"]))


def test_rare_values_are_one_group():
    values = ["card"] * 30 + [None] * 6 + ["cash"] * 3 + ["gift"] * 3 + ["barter"] * 4
    details = pd.DataFrame({"visitor": range(46), "payment": values})
    table = wb.funnel(replace(wb.Sessions.from_lists([["a"]] * 46), details=details), ["a"], by="payment")
    assert table["sessions"].droplevel("step").to_dict() == {"card": 30, "other": 10, "(none)": 6}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steps": "a"}, "must list categories"),
        ({"steps": []}, "must list categories"),
        ({"steps": ["a", "x"]}, "no category 'x'"),
        ({"by": "device"}, "cannot be grouped by 'device'"),
        ({"by": [1, 2]}, r"shape \(2,\)"),
        ({"unit": "people"}, "unit must be"),
        ({"window": 14}, "positive duration"),
        ({"window": "-1D"}, "positive duration"),
        ({"window": "soon"}, "positive duration"),
        ({"window": "14D"}, "requires the time of each view"),
    ],
)
def test_invalid_argument_raises(arguments, message):
    with pytest.raises(ValueError, match=message):
        wb.funnel(wb.Sessions.from_lists([["a", "b"]]), **{"steps": ["a"]} | arguments)


@pytest.mark.parametrize("unit", ["sessions", "visitors"])
def test_excluded_monitor_equals_its_removal(unit):
    sessions = simulate_shop(np.random.default_rng(0), has_monitor=True)
    visitors = sessions.visitors()[0]
    is_human = visitors != np.bincount(visitors).argmax()
    groups = np.arange(len(sessions)) % 2
    steps = ["cart", sessions.goals[-1]]
    table = wb.funnel(sessions, steps, groups, unit)
    expected = wb.funnel(sessions[is_human], steps, groups[is_human], unit)
    assert table.columns.name
    np.testing.assert_allclose(table, expected)
