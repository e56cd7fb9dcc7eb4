"""Simulated sites for the tests on profiles: homogeneous populations, and ones with distinct interests."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from workbench.datasets.scenarios import (
    HOMOGENEOUS_SCENARIOS,
    MEAN_SESSION_LENGTH,
    SECTION_COUNT,
    SECTIONS,
    Scenario,
)
from workbench.sessions import Sessions

MAX_LENGTH = 60


def _simulate_returning_visitors(session_count: int, rng: np.random.Generator) -> Sessions:
    visitors = (session_count // 3 * rng.random(session_count) ** 3).astype(int)  # A few return very often.
    sessions = HOMOGENEOUS_SCENARIOS["one second-order chain"](session_count, rng)
    return replace(sessions, details=pd.DataFrame({"visitor": visitors}))


def _simulate_without_repeats(session_count: int, rng: np.random.Generator) -> Sessions:
    arrival_times = rng.exponential(size=(session_count, SECTION_COUNT)) / rng.dirichlet(
        np.ones(SECTION_COUNT)
    )
    lengths = rng.geometric(0.3, session_count).clip(max=SECTION_COUNT)
    return Sessions(np.argsort(arrival_times)[np.arange(SECTION_COUNT) < lengths[:, None]], lengths, SECTIONS)


def _simulate_back_button(session_count: int, rng: np.random.Generator) -> Sessions:
    """Independent views, of which one in ten repeats the view before last."""
    views = rng.choice(SECTION_COUNT, (session_count, MAX_LENGTH), p=rng.dirichlet(np.full(SECTION_COUNT, 3)))
    lengths = rng.geometric(1 / MEAN_SESSION_LENGTH, session_count).clip(max=MAX_LENGTH)
    for position in range(2, MAX_LENGTH):
        goes_back = rng.random(session_count) < 0.1
        views[goes_back, position] = views[goes_back, position - 2]
    return Sessions(views[np.arange(MAX_LENGTH) < lengths[:, None]], lengths, SECTIONS)


def _make_interest_scenario(separation: float, sessions_per_visitor: int) -> Scenario:
    def simulate(session_count: int, rng: np.random.Generator) -> Sessions:
        common = rng.dirichlet(np.full(SECTION_COUNT, 3))
        interests = (1 - separation) * common + separation * rng.dirichlet(np.full(SECTION_COUNT, 0.5), 3)
        visitors = np.arange(session_count) // sessions_per_visitor
        lengths = rng.geometric(1 / MEAN_SESSION_LENGTH, session_count)
        codes = rng.multinomial(1, interests[np.repeat(visitors % 3, lengths)]).argmax(axis=1)
        return Sessions(codes, lengths, SECTIONS, details=pd.DataFrame({"visitor": visitors}))

    return simulate


def _convert_to_counts(scenario: Scenario) -> Callable:
    return lambda session_count, rng: scenario(session_count, rng).counts()


EQUAL_INTERESTS: dict[str, Callable] = dict(HOMOGENEOUS_SCENARIOS) | {
    "one second-order chain, with returning visitors": _simulate_returning_visitors,
    "independent views and the back button": _simulate_back_button,
    "each section at most once": _simulate_without_repeats,
    "each section at most once, as counts": _convert_to_counts(_simulate_without_repeats),
    "independent views, as counts": _convert_to_counts(_make_interest_scenario(0, 1)),
    "one topic with 85%, as counts": _convert_to_counts(
        HOMOGENEOUS_SCENARIOS["independent views, one topic with 85%"]
    ),
}
DISTINCT_INTERESTS: dict[str, Callable] = {
    "three close interests": _make_interest_scenario(0.4, 1),
    "three close interests, three visits each": _make_interest_scenario(0.4, 3),
    "three clear interests": _make_interest_scenario(0.8, 1),
    "three clear interests, three visits each": _make_interest_scenario(0.8, 3),
    "three close interests, as counts": _convert_to_counts(_make_interest_scenario(0.4, 1)),
}
