"""The Monte Carlo test: the rank of a statistic among those of data simulated under the null hypothesis."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from workbench._utils.tasks import run_tasks
from workbench._utils.validation import check_integer, spawn_seeds

ALPHA = 0.05  # The significance level of every verdict that has no parameter for it.


def simulate_null(simulate: Callable[[int], ArrayLike], n_null: int, random_state: int | None) -> np.ndarray:
    """Return `simulate(seed)` for `n_null` seeds, stacked."""
    seeds = spawn_seeds(random_state, check_integer("n_null", n_null))
    return np.array(run_tasks(simulate, seeds, "Simulating the null hypothesis"))


def compute_p_value(observed: float, null: np.ndarray) -> float:
    """Return (1 + null statistics at least as large) / (1 + null statistics). Near-ties count as ties."""
    return float((1 + np.sum(null >= observed - 1e-9 * (1 + abs(observed)))) / (1 + len(null)))


def format_p_value(p_value: float, n_null: int = 9_999) -> str:
    """Return "p = 0.31", or "p ≤ 0.005" at the smallest value that `n_null` simulations can give."""
    smallest = 1 / (1 + n_null)
    return f"p ≤ {smallest:.2g}" if p_value <= smallest else f"p = {p_value:.2g}"
