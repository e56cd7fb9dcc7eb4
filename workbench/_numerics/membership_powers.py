"""Fuzzy memberships raised to the power m, without a second logarithm and exponential per entry."""

import numpy as np

CHECKED_USERS = 16


def raise_memberships(
    memberships: np.ndarray, squared_distances: np.ndarray, m: float, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return w A^m and Σ w A^m d², for (n_profiles, n_users) memberships A, which may be overwritten.

    In fuzzy C-means, A^(m - 1) d² is equal for all profiles of a user, so one power per user suffices. That
    saves a third of a step. A sample of the users verifies it, in case the membership update was changed.
    """
    constants = memberships.max(axis=0) ** (m - 1) * squared_distances.min(axis=0)
    stride = 1 + len(constants) // CHECKED_USERS
    sample = memberships[:, ::stride]
    errors = sample * constants[::stride] / squared_distances[:, ::stride] - sample**m
    if np.abs(errors).max() > 100 * np.finfo(memberships.dtype).eps:
        powers = weights * memberships**m
        return powers, float(np.sum(powers * squared_distances, dtype=float))
    constants *= weights
    memberships /= squared_distances
    memberships *= constants
    return memberships, float(constants.sum(dtype=float))  # A user's memberships sum to 1.
