"""False positives and power of `compare`, and the coverage of funnel intervals, on simulated sites."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

import workbench as wb
from tests.trials import changes, sites
from tests.trials.changes import BROKEN_SHOPS, DAY, DRIFTING_SHOPS, MONDAY, NULL_SHOPS, simulate_shop
from workbench._utils.tasks import run_tasks
from workbench._utils.validation import spawn_seeds

type Trial = Callable[[int], dict[str, float]]


def run_null_shop(name: str, seed: int) -> dict[str, float]:
    """Return whether each comparison has any finding."""
    sessions = NULL_SHOPS[name](np.random.default_rng(seed))
    middle = sessions.details["start"].median().floor("D")
    groupings = {"by group": "group", "at a given date": middle, "searched": None}
    return {column: not wb.compare(sessions, by).findings.empty for column, by in groupings.items()}


def run_drifting_shop(name: str, seed: int) -> dict[str, float]:
    """Return whether each comparison over time has any finding, and an abrupt one."""
    sessions = DRIFTING_SHOPS[name](np.random.default_rng(seed))
    outcomes = {}
    for column, by in [
        ("at a given date", sessions.details["start"].median().floor("D")),
        ("searched", None),
    ]:
        shapes = wb.compare(sessions, by).findings["shape"]
        outcomes |= {column: not shapes.empty, f"{column}, abrupt": shapes.eq("abrupt").any()}
    return outcomes


def run_broken_shop(name: str, seed: int) -> dict[str, float]:
    """Return whether each comparison finds the broken checkout."""
    rng = np.random.default_rng(seed)
    by_group = BROKEN_SHOPS[name](rng)
    by_date = BROKEN_SHOPS[name](rng, broken="date")
    middle = MONDAY + BROKEN_SHOPS[name].keywords.get("day_count", 14) // 2 * DAY
    results = {
        "by group": wb.compare(by_group, "group"),
        "at a given date": wb.compare(by_date, middle),
        "searched": wb.compare(by_date),
    }
    return {column: result.findings["to"].eq("order").any() for column, result in results.items()}


def build_sessions(events: pd.DataFrame, goal: str | None = None, **options) -> wb.Sessions:
    return wb.read_sessions(events, goals={"order": goal} if goal else None, **options)


def has_interval(result, start: str, end: str | None, tolerance_days: int) -> bool:
    """Return whether the main change has this start and exclusive end."""
    if result.date is None or (end is None) != (result.end is None):
        return False
    errors = [result.date - pd.Timestamp(start, tz="UTC")]
    if end:
        errors.append(result.end - pd.Timestamp(end, tz="UTC"))
    return max(map(abs, errors)) <= pd.Timedelta(days=tolerance_days)


def run_change(simulate: Callable, start: str | None, end: str | None, seed: int) -> dict[str, float]:
    result = wb.compare(simulate(seed))
    outcomes = {
        "any finding": not result.findings.empty,
        "called abrupt": result.findings["shape"].eq("abrupt").any(),
        "called gradual": result.findings["shape"].eq("gradual").any(),
    }
    if start:
        outcomes["within three days"] = has_interval(result, start, end, 3)
        outcomes["on the exact days"] = has_interval(result, start, end, 0)
    return outcomes


def run_course(effect_size: float, seed: int) -> dict[str, float]:
    sessions = build_sessions(sites.simulate_course(seed, effect_size), keep=["group"])
    return {"any finding": not wb.compare(sessions, "group").findings.empty}


def _define_site(simulate: Callable, goal=None, start=None, end=None, **options) -> Trial:
    return partial(run_change, lambda seed: build_sessions(simulate(seed, **options), goal), start, end)


def _define_shop(start=None, end=None, **options) -> Trial:
    return partial(run_change, lambda seed: simulate_shop(np.random.default_rng(seed), **options), start, end)


SITES: dict[str, Trial] = {
    "no change: returning visitors": _define_site(sites.simulate_returning_visitors, "/thanks"),
    "no change: a daily cycle, and the log starts at dawn": _define_site(sites.simulate_seasonality),
    "no change: a weekly cycle, and one week": _define_site(
        sites.simulate_seasonality, first_hour=0, day_count=7, weekly=True
    ),
    "checkout 60% to 52%, returning visitors": _define_site(
        sites.simulate_returning_visitors, "/thanks", "2024-03-14", checkout_rate_after=0.52
    ),
    "checkout 70% to 10% for three days": _define_site(
        sites.simulate_outage, "/pay", "2024-03-12", "2024-03-15"
    ),
    "checkout 85% to 55% for three days, noisy days": _define_shop(
        "2024-03-12",
        "2024-03-15",
        visitor_count=6_000,
        day_count=28,
        checkout=0.55,
        broken="outage",
        day_spread=0.1,
    ),
    "a linear trend from 85% to 60%": _define_shop(
        visitor_count=6_000, day_count=28, checkout=0.6, broken="trend"
    ),
    "no difference: 60 learners with 60 sessions each": partial(run_course, 0),
    "30% against 42%: 60 learners with 60 sessions each": partial(run_course, 0.12),
}


def run_site(name: str, seed: int) -> dict[str, float]:
    return SITES[name](seed)


POPULATIONS = {
    "one session a visitor": (changes.draw_single_counts, 1_000),
    "1.7 sessions a visitor": (changes.draw_geometric_counts, 1_000),
    "heavy-tailed sessions a visitor": (changes.draw_heavy_tailed_counts, 300),
    "60 regular visitors": (changes.draw_regular_counts, 60),
    "five visitors with 70% of the sessions": (changes.draw_dominated_counts, 300),
}


def simulate_population(rng: np.random.Generator, name: str, second_rate: float) -> wb.Sessions:
    """Return two groups of visitors with beta-distributed goal rates of mean 20% and `second_rate`."""
    draw_session_counts, visitor_count = POPULATIONS[name]
    counts = np.concatenate([draw_session_counts(rng, visitor_count) for _ in range(2)])
    means = np.repeat([0.2, second_rate], visitor_count)
    visitors = np.repeat(np.arange(2 * visitor_count), counts)
    has_order = rng.random(len(visitors)) < rng.beta(4 * means, 4 * (1 - means))[visitors]
    sessions = wb.Sessions.from_lists([["home", "order"] if value else ["home"] for value in has_order])
    details = pd.DataFrame({"visitor": visitors, "group": visitors // visitor_count})
    return replace(sessions, details=details).with_goals([("order", "order")])


def run_calibration(name: str, seed: int) -> dict[str, float]:
    """Return whether a funnel's interval covers the true rate, and whether `detectable` is then detected."""
    rng = np.random.default_rng(seed)
    sessions = simulate_population(rng, name, 0.2)
    row = wb.funnel(sessions, ["order"], "group").iloc[0]
    difference = wb.compare(sessions, "group").table.query("kind == 'goal'")["detectable"].iloc[0]
    outcomes = {"interval covers": row["low"] <= 0.2 <= row["high"]}
    if np.isfinite(difference):
        result = wb.compare(simulate_population(rng, name, 0.2 + difference), "group")
        outcomes["it is detected"] = result.findings["kind"].eq("goal").any()
    return outcomes


SEARCHED_SHOPS = {
    "14 days": {"visitor_count": 3_000},
    "28 noisy days, autocorrelation 0.7": {
        "visitor_count": 6_000,
        "day_count": 28,
        "day_spread": 0.2,
        "autocorrelation": 0.7,
    },
}


def run_search_calibration(name: str, seed: int) -> dict[str, float]:
    """Return whether the search finds a fall in the checkout rate of the size that it calls `detectable`."""
    simulate = partial(simulate_shop, np.random.default_rng(seed), **SEARCHED_SHOPS[name])
    difference = wb.compare(simulate()).table.query("what == 'went from checkout to order'")["detectable"]
    result = wb.compare(simulate(checkout=0.85 - difference.iloc[0], broken="date"))
    return {"it is detected": result.findings["to"].eq("order").any()}


def measure_outcomes(trial: Callable, names: Iterable[str], trial_count: int) -> pd.DataFrame:
    """Return, for each site, the share of trials with each outcome of `trial(name, seed)`."""
    tasks = list(product(names, spawn_seeds(0, trial_count)))
    outcomes = run_tasks(lambda task: trial(*task), tasks, "Trials", "processes")
    index = pd.Index([name for name, _ in tasks], name="site")
    return pd.DataFrame(outcomes, index).astype(float).groupby("site", sort=False).mean().round(3)
