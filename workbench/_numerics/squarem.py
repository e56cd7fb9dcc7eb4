"""SQUAREM (Varadhan and Roland, 2008), which accelerates a monotone fixed-point iteration such as EM."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass
class Squarem:
    """Extrapolates along two consecutive steps, and falls back on them if the objective would decrease.

    A state is non-negative, and `np.vstack` must accept it. Extrapolating its square root keeps the sign.

    Parameters
    ----------
    step : callable
        Maps a state to the next state and the objective of the given state.
    from_array : callable
        Maps an extrapolated array to a valid state.
    """

    step: Callable[[Any], tuple[Any, float]]
    from_array: Callable[[np.ndarray], Any]
    max_step_length: float = 4.0

    def extrapolate(self, state: Any, first: Any) -> Any:
        """Return a state at least as good as `first`, which is one step after `state`. Costs two steps."""
        second, first_objective = self.step(first)
        roots = [np.sqrt(np.vstack(point)) for point in (state, first, second)]
        slope = roots[1] - roots[0]
        curvature = roots[2] - roots[1] - slope
        norm_ratio = float(np.sum(slope**2) / (np.sum(curvature**2) + 1e-300)) ** 0.5
        length = min(max(norm_ratio, 1), self.max_step_length)
        extrapolated = roots[0] + 2 * length * slope + length**2 * curvature
        stabilized, objective = self.step(self.from_array(extrapolated**2))
        if objective >= first_objective:
            self.max_step_length = max(self.max_step_length, 2 * length)
            return stabilized
        self.max_step_length = max(length / 2, 2)
        return second
