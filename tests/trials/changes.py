"""Simulated shops for trials of comparisons. In most, nothing differs but a naive test would reject."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from workbench.sessions import Sessions

PAGES = ["home", "search", "product", "blog", "help", "cart", "checkout", "order"]
CHECKOUT = PAGES.index("checkout")
ORDER = PAGES.index("order")
ENTRIES = np.array([0.45, 0.1, 0.28, 0.12, 0.03, 0.02, 0, 0])
STEPS = np.array(  # The remainder of each row is the probability of leaving.
    [
        [0.05, 0.25, 0.30, 0.08, 0.04, 0.02, 0, 0],
        [0.05, 0.15, 0.58, 0.00, 0.02, 0.00, 0, 0],
        [0.05, 0.12, 0.25, 0.02, 0.02, 0.22, 0, 0],
        [0.10, 0.02, 0.10, 0.25, 0.00, 0.00, 0, 0],
        [0.20, 0.05, 0.05, 0.00, 0.20, 0.05, 0, 0],
        [0.02, 0.03, 0.20, 0.00, 0.03, 0.00, 0.5, 0],
        [0.00, 0.00, 0.00, 0.00, 0.00, 0.00, 0, 0.85],
        [0.10, 0.00, 0.05, 0.00, 0.00, 0.00, 0, 0],
    ]
)
MONDAY = np.datetime64("2024-03-04", "us")
DAY = np.timedelta64(86_400_000_000, "us")


def draw_geometric_counts(rng, visitor_count):
    return rng.geometric(0.6, visitor_count)


def draw_single_counts(rng, visitor_count):
    return np.ones(visitor_count, int)


def draw_heavy_tailed_counts(rng, visitor_count):
    return np.minimum(rng.zipf(1.8, visitor_count), 500)


def draw_regular_counts(rng, visitor_count):
    return rng.poisson(40, visitor_count) + 1


def draw_dominated_counts(rng, visitor_count):
    """Five visitors have 70% of the sessions."""
    return np.where(np.arange(visitor_count) < 5, round((visitor_count - 5) * 7 / 15), 1)


def simulate_shop(
    rng: np.random.Generator,
    visitor_count: int = 1_200,
    *,
    draw_session_counts: Callable = draw_geometric_counts,
    visitor_spread: float = 0.0,
    groups: tuple[float, ...] = (0.5, 0.5),
    group_unit: str = "visitor",
    day_count: int = 14,
    active_days: float | None = None,
    weekend: float = 1.0,
    day_spread: float = 0.0,
    autocorrelation: float = 0.0,
    is_noise_site_wide: bool = True,
    extra_page_count: int = 0,
    has_monitor: bool = False,
    base_checkout: float = 0.85,
    checkout: float | None = None,
    broken: str = "group",
) -> Sessions:
    """Return sessions with a `start`, a `group` and the goal "order".

    Parameters
    ----------
    rng : Generator
    visitor_count : int
    draw_session_counts : callable
        Draws each visitor's number of sessions.
    visitor_spread : float
        The standard deviation of each visitor's own log odds.
    groups : tuple of float
        The groups' shares.
    group_unit : {"visitor", "session"}
        The unit that is assigned to a group.
    day_count : int
    active_days : float, optional
        The span of each visitor's sessions. By default the whole log.
    weekend : float
        The traffic of a Saturday or Sunday, relative to other days. Unless it is 1, behavior differs too.
    day_spread, autocorrelation : float
        The standard deviation and lag-1 autocorrelation of each day's own log odds.
    is_noise_site_wide : bool
        Whether `day_spread` applies to every step, or only to that from checkout to order.
    extra_page_count : int
        The number of rare categories in addition to the shop's eight.
    has_monitor : bool
        Whether one more visitor takes the same path every hour, for the last two thirds of the log.
    base_checkout, checkout : float
        The share of checkouts that end in an order: in general, and where it is `broken`.
    broken : {"group", "date", "outage", "trend"}
        In the last group, in the second half of the days, on the 9th to 11th day, or linearly over time.
    """
    visitors = np.repeat(np.arange(visitor_count), draw_session_counts(rng, visitor_count))
    session_count = len(visitors)
    traffic = np.where(np.arange(day_count) % 7 >= 5, weekend, 1)
    times = rng.choice(day_count, session_count, p=traffic / traffic.sum()) + rng.random(session_count)
    if active_days:
        times = (times[visitors.searchsorted(visitors)] + active_days * rng.random(session_count)) % day_count
    days = times.astype(int)
    labels = rng.choice(len(groups), session_count, p=groups)
    if group_unit == "visitor":
        labels = labels[visitors]

    names = PAGES + [f"section {index + 1}" for index in range(extra_page_count)]
    size = len(names) + 1
    chain = np.zeros((size, size))  # The last row is the start, and the last column the end.
    chain[:8, :8] = STEPS
    chain[CHECKOUT, ORDER] = base_checkout
    chain[-1, :8] = ENTRIES
    chain[8:-1, :3] = 0.15
    chain[np.r_[:5, 8:size], 8:-1] = 0.02 / np.arange(1, extra_page_count + 1)
    chain[:-1, -1] = 1 - chain[:-1].sum(axis=1)

    # Each visitor has one of 40 preference matrices.
    preferences = np.exp(visitor_spread * rng.normal(size=(40, size, size)))
    visitor_types = rng.integers(len(preferences), size=visitor_count)[visitors]
    noise = rng.normal(size=(day_count, size, size))
    for day in range(1, day_count):
        noise[day] = autocorrelation * noise[day - 1] + np.sqrt(1 - autocorrelation**2) * noise[day]
    if not is_noise_site_wide:
        noise *= np.outer(np.arange(size) == CHECKOUT, np.arange(size) == ORDER)
    weekend_shift = 0.5 * rng.normal(size=(size, size))
    daily_chains = chain * np.exp(day_spread * noise + (traffic != 1)[:, None, None] * weekend_shift)
    exposure = {
        "group": labels == len(groups) - 1,
        "date": days >= day_count // 2,
        "outage": (days >= 8) & (days < 11),
        "trend": times / day_count,
    }[broken]
    checkouts = base_checkout + exposure * ((base_checkout if checkout is None else checkout) - base_checkout)
    odds_ratios = checkouts / (1 - checkouts) * (1 - base_checkout) / base_checkout

    active = np.arange(session_count)
    states = np.full(session_count, size - 1)
    rows = []
    codes = []
    while len(active):
        weights = daily_chains[days[active], states] * preferences[visitor_types[active], states]
        weights[:, ORDER] *= odds_ratios[active]
        cumulative = weights.cumsum(axis=1)
        states = np.sum(cumulative < rng.random((len(active), 1)) * cumulative[:, -1:], axis=1)
        active = active[states < size - 1]
        states = states[states < size - 1]
        rows.append(active)
        codes.append(states)
    rows = np.concatenate(rows)
    codes = np.concatenate(codes)[np.argsort(rows, kind="stable")]
    lengths = np.bincount(rows)

    if has_monitor:
        call_count = 16 * day_count
        codes = np.append(codes, np.tile([4, 5, 6], call_count))
        lengths = np.append(lengths, [3] * call_count)
        visitors = np.append(visitors, [-1] * call_count)
        labels = np.append(labels, [0] * call_count)
        times = np.append(times, day_count - (0.5 + np.arange(call_count)) / 24)
    starts = pd.to_datetime(MONDAY + times * DAY, utc=True)
    details = pd.DataFrame({"visitor": visitors, "start": starts, "group": labels + 1})
    recipe = {"goals": [["order", "order"]]}
    return Sessions(codes, lengths, names, "simulated shop", details, recipe=recipe, simulated=True)


_define_shop = partial(partial, simulate_shop)
_heavy = {"visitor_spread": 1.5, "draw_session_counts": draw_heavy_tailed_counts}
_month = {"visitor_count": 6_000, "day_count": 28}
NULL_SHOPS = {
    "one session a visitor": _define_shop(draw_session_counts=draw_single_counts),
    "visitors differ": _define_shop(visitor_spread=1.5),
    "visitors differ, heavy-tailed sessions a visitor": _define_shop(**_heavy),
    "the same, each active for three days": _define_shop(**_heavy, active_days=3),
    "the same, sessions in groups of 95% and 5%": _define_shop(
        **_heavy, groups=(0.95, 0.05), group_unit="session"
    ),
    "five visitors with 70% of the sessions": _define_shop(
        visitor_count=300, visitor_spread=1.5, draw_session_counts=draw_dominated_counts, day_count=60
    ),
    "60 regular visitors": _define_shop(
        visitor_count=60, visitor_spread=1, draw_session_counts=draw_regular_counts
    ),
    "300 regular visitors, groups of 97% and 3%": _define_shop(
        visitor_count=300, visitor_spread=0.6, draw_session_counts=draw_regular_counts, groups=(0.97, 0.03)
    ),
    "an hourly monitor": _define_shop(visitor_spread=1, has_monitor=True),
    "40 visitors": _define_shop(visitor_count=40, visitor_spread=1.5),
    "groups of 99% and 1%": _define_shop(visitor_spread=1.5, groups=(0.99, 0.01)),
    "twelve groups": _define_shop(visitor_spread=1.5, groups=tuple(np.arange(1, 13) / 78)),
    "a goal in 0.4% of the sessions": _define_shop(visitor_count=3_000, visitor_spread=1, base_checkout=0.02),
    "40 categories, most of them rare": _define_shop(
        visitor_count=3_000, visitor_spread=1, extra_page_count=32
    ),
    "a weekly cycle, 17 days": _define_shop(visitor_count=5_000, day_count=17, weekend=2.0),
    "a weekly cycle, 90 days": _define_shop(visitor_count=5_000, day_count=90, weekend=0.5, visitor_spread=1),
    "noisy days, 4 days": _define_shop(day_count=4, day_spread=0.2),
    "noisy days, 7 days": _define_shop(visitor_count=2_000, day_count=7, day_spread=0.2),
    "noisy days, 28 days": _define_shop(**_month, day_spread=0.2),
    "slightly noisy days, autocorrelation 0.7": _define_shop(**_month, day_spread=0.1, autocorrelation=0.7),
    "noisy days, autocorrelation 0.7": _define_shop(**_month, day_spread=0.3, autocorrelation=0.7),
    "noisy days, autocorrelation 0.9": _define_shop(**_month, day_spread=0.2, autocorrelation=0.9),
    "noisy days, autocorrelation 0.7, 365 days": _define_shop(
        visitor_count=20_000, day_count=365, day_spread=0.3, autocorrelation=0.7
    ),
}
_drifting = {"autocorrelation": 0.7, "is_noise_site_wide": False}
DRIFTING_SHOPS = {
    "0.3, 28 days": _define_shop(**_month, **_drifting, day_spread=0.3),
    "0.5, 28 days": _define_shop(**_month, **_drifting, day_spread=0.5),
    "1.0, 28 days": _define_shop(**_month, **_drifting, day_spread=1),
    "0.5, 90 days": _define_shop(visitor_count=12_000, day_count=90, **_drifting, day_spread=0.5),
}
BROKEN_SHOPS = {
    "85% to 55%, 1,200 visitors": _define_shop(checkout=0.55),
    "the same with one session a visitor": _define_shop(
        checkout=0.55, draw_session_counts=draw_single_counts
    ),
    "the same with an hourly monitor": _define_shop(checkout=0.55, visitor_spread=0.5, has_monitor=True),
    "the same with heavy-tailed sessions a visitor": _define_shop(
        checkout=0.55, **_heavy | {"visitor_spread": 0.5}
    ),
    "85% to 70%, 1,200 visitors": _define_shop(checkout=0.7),
    "85% to 55%, noisy days, autocorrelation 0.7": _define_shop(
        **_month, checkout=0.55, day_spread=0.2, autocorrelation=0.7
    ),
    "a rare goal, 5% to 1%, 6,000 visitors": _define_shop(**_month, base_checkout=0.05, checkout=0.01),
}
