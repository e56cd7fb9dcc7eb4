"""Tests and confidence intervals for rates whose sessions are clustered by visitor.

A visitor's sessions are correlated, so M sessions carry the information of M² / (M + ρ Σ m (m - 1))
independent ones, where ρ is the intraclass correlation. Binomial methods are applied at that effective size.
"""

import numpy as np
from scipy.special import ndtri, rel_entr

from workbench.analytics.rates import RateCounts

EPSILON = 1e-12
Z_95 = ndtri(0.975)
POWER = 0.8


def estimate_correlation(counts: RateCounts, rate: np.ndarray) -> np.ndarray:
    """Return the intraclass correlation around `rate`, from 0 to 1. It is 1 if `rate` is 0 or 1."""
    covariance = counts.success_pairs - 2 * rate * counts.mixed_pairs + rate**2 * counts.pairs
    return np.clip((covariance + EPSILON) / (rate * (1 - rate) * counts.pairs + EPSILON), 0, 1)


def compute_effective_size(counts: RateCounts, correlation: np.ndarray | float) -> np.ndarray:
    return counts.at_risk**2 / (counts.at_risk + correlation * counts.pairs + EPSILON) + EPSILON


def shrink_correlation(counts: RateCounts) -> np.ndarray:
    """Return the correlation with one more visitor of identical sessions. Few visitors underestimate it."""
    visitor_count = compute_effective_size(counts, 1)
    return (visitor_count * estimate_correlation(counts, counts.rate) + 1) / (visitor_count + 1)


def compute_group_z_score(group: RateCounts, rest: RateCounts) -> np.ndarray:
    """Return the z score of the difference at the effective sizes.

    Each side has the greater of its own correlation and the pooled one, both around the pooled rate. A side
    that a few visitors dominate therefore counts as few observations, even if it has no successes.
    """
    pooled = group.add(rest)
    minimum = estimate_correlation(pooled, pooled.rate)
    size, other_size = (
        compute_effective_size(side, np.maximum(minimum, estimate_correlation(side, pooled.rate)))
        for side in (group, rest)
    )
    return compute_z_score(group.rate, rest.rate, size, other_size)


def compute_z_score(
    rate: np.ndarray, other_rate: np.ndarray, size: np.ndarray, other_size: np.ndarray
) -> np.ndarray:
    """Return the signed root of the likelihood-ratio χ² of two binomial rates.

    With Yates's continuity correction, it approximates Fisher's exact test, for rare outcomes too.
    """
    share = size / (size + other_size)
    difference = rate - other_rate
    pooled = np.clip(other_rate + share * difference, EPSILON, 1 - EPSILON)
    corrected = np.sign(difference) * np.maximum(np.abs(difference) - 0.5 / size - 0.5 / other_size, 0)
    divergence = size * _compute_divergence(pooled + (1 - share) * corrected, pooled)
    divergence += other_size * _compute_divergence(pooled - share * corrected, pooled)
    return np.sign(difference) * np.sqrt(2 * divergence.clip(0))


def _compute_divergence(rate: np.ndarray, reference: np.ndarray) -> np.ndarray:
    rate = rate.clip(0, 1)
    return rel_entr(rate, reference) + rel_entr(1 - rate, 1 - reference)


def compute_detectable_difference(
    group: RateCounts, rest: RateCounts, threshold: np.ndarray, min_variance: np.ndarray | float
) -> np.ndarray:
    """Return the difference from `rest`, towards 50%, whose score exceeds `threshold` with probability POWER.

    This inverts Cohen's arcsine effect size, plus the continuity correction, for the variance 1 / n₁ + 1 / n₂
    or `min_variance`. The second pass adds what the difference contributes to each side's correlation, which
    the test measures around the pooled rate.
    """
    pooled = group.add(rest)
    correlation = shrink_correlation(pooled)
    rate = np.minimum(rest.rate, 1 - rest.rate)
    share = group.at_risk / (pooled.at_risk + EPSILON)
    difference = np.zeros_like(rate)
    for _ in range(2):
        pooled_rate = rate + share * difference
        unit_variance = pooled_rate * (1 - pooled_rate) + EPSILON
        effect = difference**2 / unit_variance
        variance = sum(
            1 / compute_effective_size(side, np.minimum(correlation + effect * other_share**2, 1))
            for side, other_share in [(group, 1 - share), (rest, share)]
        )
        # The excess is noise in the log odds, which grows towards 50%.
        variance += np.maximum(min_variance - variance, 0) * unit_variance / (rate * (1 - rate) + EPSILON)
        angle = np.arcsin(np.sqrt(rate)) + (threshold + ndtri(POWER)) * np.sqrt(variance) / 2
        target = np.sin(np.minimum(angle, np.pi / 2)) ** 2 + variance / 2
        difference = np.where(target < 1, target - rate, np.nan)
    return difference


def compute_interval(counts: RateCounts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rate and the bounds of its 95% Wilson interval, all NaN without sessions at risk."""
    weight = Z_95**2 / compute_effective_size(counts, shrink_correlation(counts))
    rate = np.where(counts.at_risk > 0, counts.rate, np.nan)
    center = rate + weight / 2
    radius = np.sqrt(weight * rate * (1 - rate) + weight**2 / 4)
    return rate, ((center - radius) / (1 + weight)).clip(0, 1), ((center + radius) / (1 + weight)).clip(0, 1)
