"""The probability of reaching a goal before leaving, from the chains of a mixture as absorbing chains."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator, bicgstab, lgmres
from threadpoolctl import threadpool_limits

from workbench._numerics.contexts import ChainTable
from workbench._utils.tasks import check_cancelled, map_blocks
from workbench.analytics.counts import Step, get_step_mask
from workbench.markov import MarkovMixture

CAVEAT = "This follows from the model, and is no proof of cause."
DISCOUNT = 1 - 1e-12  # Keeps the linear system regular if a chain can never end.
MAX_DENSE_STATES = 1_001
CATEGORIES_PER_SOLVE = 8

type _Transitions = np.ndarray | LinearOperator


class _AbsorbingChain(NamedTuple):
    """One cluster as a first-order chain whose states are contexts. State V is the start."""

    transitions: _Transitions  # Q. A goal state has none, and a row's remainder is p(leave).
    categories: np.ndarray  # each state's latest category, or V for the start
    absorption: np.ndarray  # p(goal | state)


def goal_chances(model: MarkovMixture, goal: Step) -> pd.DataFrame:
    """Compute, per cluster, the probability that a session now in a category reaches the goal.

    This follows from the model, and is no proof of cause: sending people to a category need not give them
    its probability. `removal_costs` gives the effect of removing each category.

    Parameters
    ----------
    model : MarkovMixture
        Fitted with `end_state=True`. With `order > 1` the probability also depends on earlier views, and the
        result is its mean over the category's views before the goal.
    goal : str or list of str
        The goal category, or several of which any counts.

    Returns
    -------
    DataFrame of shape (n_clusters, n_categories)
    """
    rows = []
    for transitions, categories, absorption in _iter_absorbing_chains(model, goal):
        start = len(model.categories_)
        views = _solve_fixed_point(transitions.T, 1.0 * (categories == start))
        views[:start] += 1e-9  # Defines the mean for an unreachable category.
        rows.append(np.bincount(categories, views * absorption) / np.bincount(categories, views))
    return _build_table(model, goal, rows, "probability of the goal from")


def removal_costs(model: MarkovMixture, goal: Step) -> pd.DataFrame:
    """Compute, per cluster, the share of goals that is lost if sessions end on reaching a category.

    This follows from the model, and is no proof of cause: real visitors might find another path.

    Parameters
    ----------
    model : MarkovMixture
        Fitted with `end_state=True`.
    goal : str or list of str
        The goal category, or several of which any counts.

    Returns
    -------
    DataFrame of shape (n_clusters, n_categories)
        Rows need not sum to 1, because a session passes through several categories.
    """
    rows = []
    for chain in _iter_absorbing_chains(model, goal):
        start = len(model.categories_)
        if model.chains_.levels:
            blocks = list(batched(range(start + 1), CATEGORIES_PER_SOLVE, strict=False))
            with threadpool_limits(1, "blas"):  # BLAS threads would compete with those of the blocks.
                losses = np.hstack(map_blocks(partial(_compute_losses, chain, start), blocks))
        else:  # p(reach i) = N[start, i] / N[i, i], with the fundamental matrix N = (I - Q)⁻¹.
            fundamental = np.linalg.inv(np.eye(start + 1) - chain.transitions)
            losses = fundamental[start] / fundamental.diagonal() * chain.absorption
        rows.append(np.divide(losses, max(chain.absorption[start], 1e-300)))
    return _build_table(model, goal, rows, "goals lost without")


def _compute_losses(chain: _AbsorbingChain, start: int, categories: tuple[int, ...]) -> np.ndarray:
    """Return, for each of `categories`, the probability that a session reaches it and then the goal.

    Their linear systems are solved as one, because a sparse product with several columns costs little more.
    """
    is_reached = np.equal.outer(chain.categories, categories)

    def multiply(values: np.ndarray) -> np.ndarray:
        return np.where(is_reached, 0, chain.transitions @ values.reshape(is_reached.shape))

    transitions = LinearOperator((is_reached.size,) * 2, multiply, dtype=float)
    losses = _solve_fixed_point(transitions, np.ravel(is_reached * chain.absorption[:, None]))
    return losses.reshape(is_reached.shape)[start]


def _iter_absorbing_chains(model: MarkovMixture, goal: Step) -> Iterator[_AbsorbingChain]:
    if not isinstance(model, MarkovMixture) or model.leaving_ is None:
        raise ValueError("model must be a MarkovMixture that was fitted with end_state=True.")
    is_goal = np.append(get_step_mask(model.categories_, goal), False)
    chains = model.chains_
    if is_goal[list(chains.layout.ignored_codes)].any():
        raise ValueError(f"goal={goal!r} is in the model's ignored_categories. Fit a model that includes it.")
    for cluster in range(len(model.weights_)):
        yield _build_absorbing_chain(chains.reorder_clusters(np.array([cluster])), is_goal)


def _build_absorbing_chain(chain: ChainTable, is_goal: np.ndarray) -> _AbsorbingChain:
    """Factorize Q, so that a product with it costs one term per observed cell instead of V per context.

    The row of a context is a share of the next shorter context's row, plus a correction per observed cell.
    """
    base = chain.layout.base
    contexts = [np.arange(base), *(level.totals[0] for level in chain.levels)]
    offsets = np.cumsum(list(map(len, contexts)))
    categories = np.concatenate(contexts) % base
    shape = (len(categories),) * 2

    def find_states(histories: np.ndarray, max_order: int) -> np.ndarray:
        """Return the longest known context, of at most `max_order` views, that ends each history."""
        states = histories % base
        for level in chain.levels[: max_order - 1]:
            matched, context_rows = level.find_contexts(histories)
            states[matched] = offsets[level.order - 2] + context_rows
        return states

    def build_entries(cells: np.ndarray, order: int, row_order: int) -> sparse.csr_array:
        """Return the transitions `cells` at `order`, in the rows of their contexts of `row_order`."""
        cells = cells[cells % base < base - 1]  # Leaving has no next state.
        probabilities = replace(chain, levels=chain.levels[: order - 1]).get_probabilities(cells)[:, 0]
        indices = find_states(cells // base, row_order), find_states(cells, order + 1)
        return sparse.csr_array((probabilities, indices), shape)

    corrections = build_entries(np.arange(base**2), 1, 1)
    backoff = sparse.diags_array(DISCOUNT * ~is_goal[categories])
    for level in chain.levels:
        states = find_states(level.totals[0], level.order)
        parents = find_states(level.totals[0], level.order - 1)
        shares = level.strength / level.totals[1][:, 0]
        backoff += sparse.csr_array((shares, (states, parents)), shape) @ backoff
        inherited = build_entries(level.cells, level.order - 1, level.order)
        corrections -= sparse.csr_array((shares, (states, states)), shape) @ inherited
        corrections += build_entries(level.cells, level.order, level.order)
    if len(categories) <= MAX_DENSE_STATES:
        transitions = (backoff @ corrections).toarray()
    else:
        transitions = aslinearoperator(backoff) @ aslinearoperator(corrections)
    return _AbsorbingChain(
        transitions, categories, _solve_fixed_point(transitions, 1.0 * is_goal[categories])
    )


def _solve_fixed_point(transitions: _Transitions, values: np.ndarray) -> np.ndarray:
    """Return x = values + transitions @ x."""
    check_cancelled()
    if isinstance(transitions, np.ndarray):
        return np.linalg.solve(np.eye(len(values)) - transitions, values).clip(0)
    system = aslinearoperator(sparse.eye_array(len(values))) - transitions
    estimate, _ = bicgstab(system, values, values, rtol=1e-9, maxiter=300)  # Fast, but it can break down.
    return lgmres(system, values, np.nan_to_num(estimate), rtol=1e-8)[0].clip(0)


def _build_table(model: MarkovMixture, goal: Step, rows: list[np.ndarray], quantity: str) -> pd.DataFrame:
    values = np.clip(rows, 0, 1)[:, :-1]
    values[:, get_step_mask(model.categories_, goal)] = 1
    table = model.label_by_category(values)
    table.columns.name = f"{quantity} each category (from the model, no proof of cause)"
    table.attrs["caveat"] = CAVEAT
    return table
