"""Simulated sites with a known ground truth, for measuring the error rates of the cluster tests.

The homogeneous scenarios have no latent classes, but most violate the assumptions of a first-order chain.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator

from workbench._utils.validation import check_choice, check_integer, make_rng
from workbench.markov import MarkovMixture
from workbench.sessions import Sessions

SECTION_COUNT = 8
SECTIONS = [f"section {number}" for number in range(1, 9)]
MEAN_SESSION_LENGTH = 6
UNIFORM_WEIGHT = 0.03  # Mixed into every random distribution, so that no probability is near zero.
SCRIPT_SESSION = 6, 7, 6, 7, 6, 7  # The section indices of each request cycle of the hourly script.

type Scenario = Callable[[int, Generator], Sessions]


def _draw_distributions(rng: Generator, concentration: float, *shape: int) -> np.ndarray:
    """Return an array of `shape` whose last axis holds smoothed draws from a symmetric Dirichlet."""
    *batch_shape, size = shape
    draws = rng.dirichlet(np.full(size, concentration), batch_shape)
    return (1 - UNIFORM_WEIGHT) * draws + UNIFORM_WEIGHT / size


def _sample_chains(
    session_count: int,
    rng: Generator,
    initial: np.ndarray,
    transitions: np.ndarray,
    leaving: np.ndarray | None = None,
    lengths: np.ndarray | None = None,
) -> Sessions:
    """Sample equally weighted chains over hidden states. State s emits section s modulo `SECTION_COUNT`."""
    chain_count, state_count = initial.shape
    weights = np.full(chain_count, 1 / chain_count)
    state_names = list(map(str, range(state_count)))
    model = MarkovMixture.from_parameters(weights, initial, transitions, state_names, leaving=leaving)
    if leaving is None and lengths is None:
        lengths = rng.geometric(1 / MEAN_SESSION_LENGTH, session_count)
    sessions = model.sample(session_count, lengths, int(rng.integers(2**63)))
    return replace(sessions, codes=sessions.codes % SECTION_COUNT, categories=SECTIONS)


def _simulate_random_chain(
    state_count: int, initial_concentration: float, concentration: float, session_count: int, rng: Generator
) -> Sessions:
    initial = _draw_distributions(rng, initial_concentration, 1, state_count)
    transitions = _draw_distributions(rng, concentration, 1, state_count, state_count)
    return _sample_chains(session_count, rng, initial, transitions)


def _simulate_higher_order(order: int, session_count: int, rng: Generator) -> Sessions:
    """A hidden state encodes the last `order` sections, as digits in base `SECTION_COUNT`."""
    state_count = SECTION_COUNT**order
    states = np.arange(state_count)[:, None]
    successors = (states * SECTION_COUNT + np.arange(SECTION_COUNT)) % state_count
    transitions = np.zeros((1, state_count, state_count))
    transitions[0, states, successors] = _draw_distributions(rng, 0.3, state_count, SECTION_COUNT)
    initial = np.eye(SECTION_COUNT, state_count).mean(axis=0, keepdims=True)
    return _sample_chains(session_count, rng, initial, transitions)


def _simulate_two_links(session_count: int, rng: Generator) -> Sessions:
    rows = np.tile([0.5, 0.5, 0, 0, 0, 0, 0, 0], (1, SECTION_COUNT, 1))
    initial = np.full((1, SECTION_COUNT), 1 / SECTION_COUNT)
    return _sample_chains(session_count, rng, initial, rng.permuted(rows, axis=2))


def _simulate_self_loops(session_count: int, rng: Generator, lengths: np.ndarray | None = None) -> Sessions:
    popularity = _draw_distributions(rng, 3, 1, SECTION_COUNT)
    transitions = 0.6 * np.eye(SECTION_COUNT) + 0.4 * popularity[None]
    return _sample_chains(session_count, rng, popularity, transitions, lengths=lengths)


def _simulate_heavy_tails(session_count: int, rng: Generator) -> Sessions:
    return _simulate_self_loops(session_count, rng, rng.zipf(1.8, session_count).clip(max=1_000))


def _simulate_hourly_script(session_count: int, rng: Generator) -> Sessions:
    """One visitor repeats `SCRIPT_SESSION` in a fifth of all sessions."""
    script_count = session_count // 5
    human_sessions = _simulate_self_loops(session_count - script_count, rng)
    visitor_ids = np.full(session_count, -1)
    visitor_ids[:-script_count] = rng.integers(len(human_sessions) // 2, size=len(human_sessions))
    codes = np.append(human_sessions.codes, SCRIPT_SESSION * script_count)
    lengths = np.append(human_sessions.lengths, [len(SCRIPT_SESSION)] * script_count)
    return Sessions(codes, lengths, SECTIONS, details=pd.DataFrame({"visitor": visitor_ids}))


def _simulate_exit_pages(session_count: int, rng: Generator) -> Sessions:
    leaving = rng.permutation(np.geomspace(0.02, 0.7, SECTION_COUNT))[None]
    initial = _draw_distributions(rng, 2, 1, SECTION_COUNT)
    transitions = (np.eye(SECTION_COUNT) + _draw_distributions(rng, 1, 1, SECTION_COUNT, SECTION_COUNT)) / 2
    return _sample_chains(session_count, rng, initial, transitions, leaving)


def _simulate_dominant_topic(session_count: int, rng: Generator) -> Sessions:
    popularity = np.append(0.85, 0.15 * _draw_distributions(rng, 3, SECTION_COUNT - 1))[None]
    return _sample_chains(session_count, rng, popularity, np.tile(popularity, (1, SECTION_COUNT, 1)))


def _simulate_three_clusters(separation: float, session_count: int, rng: Generator) -> Sessions:
    shape = SECTION_COUNT + 1, SECTION_COUNT  # The last row is the initial distribution.
    shared_rows = _draw_distributions(rng, 1, 1, *shape)
    cluster_rows = _draw_distributions(rng, 0.5, 3, *shape)
    rows = (1 - separation) * shared_rows + separation * cluster_rows
    return _sample_chains(session_count, rng, rows[:, SECTION_COUNT], rows[:, :SECTION_COUNT])


HOMOGENEOUS_SCENARIOS: dict[str, Scenario] = {
    "one first-order chain": partial(_simulate_random_chain, SECTION_COUNT, 2, 0.5),
    "one chain with two links a section": _simulate_two_links,
    "one second-order chain": partial(_simulate_higher_order, 2),
    "one third-order chain": partial(_simulate_higher_order, 3),
    "one chain over 40 pages, read as 8 sections": partial(_simulate_random_chain, 40, 1, 0.1),
    "one chain that stays 60% of the time": _simulate_self_loops,
    "the same with heavy-tailed lengths": _simulate_heavy_tails,
    "the same with an hourly script": _simulate_hourly_script,
    "one chain with exit pages": _simulate_exit_pages,
    "independent views, one topic with 85%": _simulate_dominant_topic,
}
CLUSTERED_SCENARIOS: dict[str, Scenario] = {
    "three close kinds": partial(_simulate_three_clusters, 0.4),
    "three clear kinds": partial(_simulate_three_clusters, 0.8),
}
SCENARIOS = HOMOGENEOUS_SCENARIOS | CLUSTERED_SCENARIOS


def simulate_world(name: str, n_sessions: int = 3_000, random_state: int | None = 0) -> Sessions:
    """Simulate the sessions of a site with eight sections and a known number of latent classes.

    Parameters
    ----------
    name : str
        The scenario, a key of `workbench.datasets.scenarios.SCENARIOS`. "three close kinds" and "three clear
        kinds" have three latent classes. The others, such as "one second-order chain", are homogeneous.
    n_sessions : int
        The number of sessions, at least 10.
    random_state : int or None
        The seed for both the site's parameters and its sessions.

    Returns
    -------
    Sessions
        The simulated sessions.
    """
    check_choice("name", name, tuple(SCENARIOS))
    sessions = SCENARIOS[name](check_integer("n_sessions", n_sessions, 10), make_rng(random_state))
    return replace(sessions, source=f"simulated: {name}", simulated=True)
