"""A simulation of the portal that Corsini et al. studied, whose log was never published."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench._utils.display import Result, render_summary
from workbench._utils.groups import make_group_index, name_groups
from workbench._utils.tasks import map_blocks
from workbench._utils.validation import check_integer, spawn_seeds

MAX_USERS = 50_000_000
USERS_PER_BLOCK = 50_000

# The relative frequency of each topic among noise accesses, and as the topic of a focused user.
TOPIC_POPULARITY = {
    "Mail": 300, "News": 130, "Search": 110, "Chat": 80, "Football": 60, "Weather": 45, "Music": 38,
    "Finance": 34, "Games": 32, "Sport": 30, "Cinema": 26, "Horoscope": 22, "Mobile Phones": 20,
    "Television": 18, "Cars and Motorcycles": 16, "Shopping": 15, "Travel": 14, "Computers": 13,
    "Dating": 12, "Jobs": 11, "Gossip": 10, "Health": 8, "Cooking": 7, "Politics": 6, "Fashion": 6,
    "Property": 5, "Maps": 5, "Education": 4, "Books": 3, "Science": 3, "Family": 2.5, "Home and Garden": 2,
    "Art": 1.5, "Lottery": 1.2, "Pets": 0.8, "Law": 0.5, "Religion": 0.3, "Holidays": 0.04,
}  # fmt: skip

# Each profile's relative number of users, and its accesses in percent. The third resembles Figure 3.
PROFILES = [
    (10, {"Mail": 55, "News": 20, "Search": 15, "Weather": 10}),
    (9, {"News": 52, "Politics": 22, "Weather": 14, "Finance": 12}),
    (8, {"Football": 50, "Sport": 26, "Cars and Motorcycles": 8, "Cinema": 8, "Music": 8}),
    (7, {"Chat": 52, "Dating": 20, "Mail": 16, "Music": 12}),
    (6, {"Search": 54, "Computers": 16, "Maps": 15, "Mail": 15}),
    (6, {"Music": 52, "Cinema": 20, "Mobile Phones": 16, "Chat": 12}),
    (5, {"Finance": 54, "News": 22, "Property": 14, "Law": 10}),
    (5, {"Games": 55, "Computers": 20, "Chat": 15, "Mobile Phones": 10}),
    (4, {"Weather": 50, "Travel": 20, "News": 18, "Maps": 12}),
    (4, {"Cinema": 48, "Television": 26, "Music": 16, "Books": 10}),
    (4, {"Sport": 48, "Football": 20, "Cars and Motorcycles": 20, "News": 12}),
    (4, {"Horoscope": 48, "Gossip": 22, "Dating": 16, "Lottery": 14}),
    (3.5, {"Mobile Phones": 50, "Shopping": 20, "Games": 16, "Mail": 14}),
    (3.5, {"Cars and Motorcycles": 54, "Shopping": 18, "Sport": 16, "Finance": 12}),
    (3, {"Travel": 50, "Maps": 22, "Weather": 18, "Art": 10}),
    (3, {"Jobs": 52, "Education": 22, "Mail": 14, "Search": 12}),
    (3, {"Gossip": 42, "Television": 30, "Fashion": 18, "Horoscope": 10}),
    (3, {"Computers": 50, "Science": 20, "Search": 16, "Games": 14}),
    (2.5, {"Shopping": 48, "Fashion": 26, "Home and Garden": 14, "Books": 12}),
    (2.5, {"Health": 46, "Family": 24, "Cooking": 20, "Pets": 10}),
    (2, {"Cooking": 48, "Home and Garden": 24, "Health": 16, "Television": 12}),
]


class UserType(NamedTuple):
    """A user has `min_accesses`, plus a Poisson count with a log-normal rate."""

    share: float
    min_accesses: int
    rate_mean: float = 0
    rate_sigma: float = 0
    noise_probability: float = 0  # That an access is drawn from `TOPIC_POPULARITY` instead.


USER_TYPES = {
    "occasional": UserType(0.500, 1),
    "focused": UserType(0.222, 4, 20.5, 1.2, 0.003),
    "undecided": UserType(0.008, 21, 1.0),
    "typical": UserType(0.270, 4, 13.8, 1.0, 0.03),
}
OCCASIONAL_ACCESS_PROBABILITIES = [0.60, 0.24, 0.16]  # Of 1, 2 and 3 accesses.
UNDECIDED_TOPIC_COUNT = 18
CONCENTRATION = 15  # Of the Dirichlet distribution of a user's topic shares around the profile.


@dataclass(frozen=True, eq=False)
class Portal(Result):
    """`counts` (users x topics), and the true `profiles` as unit vectors, by descending size."""

    counts: pd.DataFrame
    profiles: pd.DataFrame
    source: str = "simulated portal"

    def _repr_html_(self) -> str:
        user_count, topic_count = self.counts.shape
        summary = f"{user_count:,} users, {topic_count} topics and {len(self.profiles)} true profiles."
        return render_summary(summary, self.source, name_groups(self.profiles).to_frame())


def simulate_portal(random_state: int | None = 0, n_users: int = 1_249_426) -> Portal:
    """Simulate users of 38 topics who are occasional, focused, undecided, or typical of one of 21 profiles.

    Parameters
    ----------
    random_state : int or None
        The random seed.
    n_users : int
        The number of users. The default is the paper's.

    Returns
    -------
    Portal
        The simulated `.counts` and the true `.profiles`.
    """
    n_users = check_integer("n_users", n_users, maximum=MAX_USERS)
    topics = list(TOPIC_POPULARITY)
    profile_index = make_group_index(len(PROFILES), "profile")
    percentages = pd.DataFrame([row for _, row in PROFILES], profile_index, topics).fillna(0)
    profile_shares = percentages.to_numpy() / 100
    counts = np.zeros((n_users, len(topics)), np.int32, order="F")
    blocks = np.split(counts, range(USERS_PER_BLOCK, n_users, USERS_PER_BLOCK))

    def fill_block(task: tuple[np.ndarray, int]) -> None:
        block, seed = task
        block[:] = _draw_counts(len(block), profile_shares, np.random.default_rng(seed))

    map_blocks(fill_block, list(zip(blocks, spawn_seeds(random_state, len(blocks)), strict=True)))
    table = pd.DataFrame(counts, pd.RangeIndex(n_users, name="visitor"), topics, copy=False)
    return Portal(table, percentages.div(np.linalg.norm(percentages, axis=1), axis=0))


def _draw_counts(user_count: int, profile_shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return (user_count, topic_count) access counts."""
    topic_count = len(TOPIC_POPULARITY)
    popularity = list(TOPIC_POPULARITY.values())
    type_indices = _draw_indices([user_type.share for user_type in USER_TYPES.values()], user_count, rng)
    counts = np.zeros((user_count, topic_count), np.int32)
    for type_index, (name, user_type) in enumerate(USER_TYPES.items()):
        users = np.flatnonzero(type_indices == type_index)
        size = len(users)
        rates = user_type.rate_mean * rng.lognormal(user_type.rate_sigma**2 / -2, user_type.rate_sigma, size)
        totals = user_type.min_accesses + rng.poisson(rates)
        if name == "undecided":  # One access to each of many topics, and the remainder to the first.
            topic_samples = rng.random((size, topic_count)).argsort(axis=1)[:, :UNDECIDED_TOPIC_COUNT]
            counts[users[:, None], topic_samples] = 1
            counts[users, topic_samples[:, 0]] += totals - UNDECIDED_TOPIC_COUNT
            continue
        if name == "occasional":  # Half of them follow a profile, and half are pure noise.
            totals += _draw_indices(OCCASIONAL_ACCESS_PROBABILITIES, size, rng)
            noise_counts = np.where(rng.random(size) < 0.5, totals, 0)
        else:
            noise_counts = rng.binomial(totals, user_type.noise_probability)
        totals -= noise_counts
        if name == "focused":
            counts[users, _draw_indices(popularity, size, rng)] = totals
        else:
            profiles = _draw_indices([weight for weight, _ in PROFILES], size, rng)
            for profile, shares in enumerate(profile_shares):
                is_member = profiles == profile
                topics = np.flatnonzero(shares)
                user_shares = rng.dirichlet(CONCENTRATION * shares[topics], is_member.sum())
                counts[np.ix_(users[is_member], topics)] = rng.multinomial(totals[is_member], user_shares)
        noise_topics = _draw_indices(popularity, int(noise_counts.sum()), rng)
        np.add.at(counts, (np.repeat(users, noise_counts), noise_topics), 1)
    return counts


def _draw_indices(weights: list[float], size: int, rng: np.random.Generator) -> np.ndarray:
    """Return `size` indices into `weights`, drawn with probabilities proportional to them."""
    return rng.choice(len(weights), size, p=np.divide(weights, np.sum(weights)))
