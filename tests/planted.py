"""Simulated models and sessions with a known ground truth."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

import workbench as wb

PAGES = ["a", "b", "c", "d", "e", "f"]


def make_mixture(weights=(0.5, 0.3, 0.2), spread=0.4, seed=1, pages=PAGES, leaving=None):
    """Return random chains. `spread` is the Dirichlet concentration: a smaller one separates them more."""
    shape = len(weights), len(pages) + 1
    rows = 0.97 * np.random.default_rng(seed).dirichlet(np.full(len(pages), spread), shape) + 0.03 / len(
        pages
    )
    return wb.MarkovMixture.from_parameters(weights, rows[:, -1], rows[:, :-1], pages, leaving=leaving)


def sample_single_chain(session_count=500, seed=0):
    lengths = np.random.default_rng(seed).geometric(0.2, session_count)
    return make_mixture([1], spread=2).sample(session_count, lengths, random_state=seed)


def sample_visitors(visitor_count=300, sessions_each=10, seed=0, spread=3):
    """Return shuffled sessions of three views, where each visitor follows one of two chains."""
    pool = make_mixture([0.5, 0.5], spread, seed).sample(3 * visitor_count * sessions_each, 3, seed)
    half = visitor_count // 2 * sessions_each
    indices = [np.flatnonzero(pool.details["cluster"] == cluster)[:half] for cluster in (1, 2)]
    sessions = pool[np.concatenate(indices)]
    details = sessions.details.assign(visitor=np.arange(2 * half) // sessions_each)
    return replace(sessions, details=details)[np.random.default_rng(seed).permutation(2 * half)]


def compute_naive_joint(model, session):
    """Return p(session, cluster) for each cluster, as a product over transitions."""
    codes = [model.categories_.index(page) for page in session]
    joint = model.weights_ * model.initial_[:, codes[0]]
    for source, target in pairwise(codes):
        continues = 1 if model.leaving_ is None else 1 - model.leaving_[:, source]
        joint = joint * model.transitions_[:, source, target] * continues
    return joint if model.leaving_ is None else joint * model.leaving_[:, codes[-1]]
