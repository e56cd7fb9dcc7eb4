"""Change detection: intervals of days in which a rate differs, with days as the replicates.

Each rate's daily values are regressed on an intercept, a weekend indicator and the intervals' indicators.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from workbench.analytics.daily_regression import DailyRates
from workbench.analytics.significance import EPSILON

MIN_DAYS = 3  # Complete days, for the regression.
DAYS_PER_CHANGE = 10
MAX_CHANGES = 3
MAX_MISSING_SESSIONS = 5  # A first or last day is partial if the log's limits cut off more, on average.
LASTING_SHARE = 0.95  # Of alpha, for the intervals without an end.
ABRUPT_SHARE = 0.5  # Of alpha, for the test of an abrupt change.
TREND_MARGIN = 3  # The χ² by which a linear trend must exceed the interval, for a gradual change.
MAX_SEARCHED_RATES = 50
CELLS_PER_BLOCK = 100_000  # Days x rates.

type Interval = tuple[int, int]  # The days [start, end).


class Days(NamedTuple):
    """Each session's index in `starts`, the local start of each day with sessions, and which are complete."""

    indices: np.ndarray
    starts: pd.DatetimeIndex
    is_complete: np.ndarray


class Change(NamedTuple):
    """The days [start, end), and for each rate the regression's result."""

    start: int
    end: int
    candidate_count: float  # The Bonferroni factor of the search.
    z_score: np.ndarray
    variance: np.ndarray  # Of the coefficient, divided by p (1 - p).
    shape: np.ndarray  # "abrupt", "gradual" or "unclear".


def assign_days(starts: pd.DatetimeIndex, boundary: pd.Timestamp | None) -> Days:
    """Split local times into days that begin at midnight, or at the time of day of `boundary`."""
    origin = pd.Timestamp(0) if boundary is None else boundary.tz_localize(None)
    elapsed = (starts.tz_localize(None) - origin).to_numpy()
    numbers, times_of_day = np.divmod(elapsed, np.timedelta64(1, "D"))
    indices, day_numbers = pd.factorize(numbers, sort=True)
    limit = MAX_MISSING_SESSIONS * len(day_numbers)
    is_complete = np.ones(len(day_numbers), bool)
    is_complete[0] = np.sum(times_of_day < times_of_day[elapsed.argmin()]) <= limit
    is_complete[-1] &= np.sum(times_of_day > times_of_day[elapsed.argmax()]) <= limit
    return Days(indices, origin + pd.to_timedelta(day_numbers, "D"), is_complete)


@dataclass(frozen=True)
class ChangeSearch:
    """The `rates` on the datetime64[D] `dates`, and each rate's significance level in `alphas`."""

    rates: DailyRates
    dates: np.ndarray
    alphas: np.ndarray

    def find_changes(self) -> list[Change]:
        """Return the intervals that are significant for some rate, or else the second half of the days.

        Intervals are added greedily and then eliminated backwards, so that one outage does not mask another.
        Only the rates with the highest scores on a coarse grid of intervals take part.
        """
        day_count = len(self.dates)
        grid = [(start, day_count) for start in range(1, day_count)]
        for length in (2**exponent for exponent in range(day_count.bit_length())):
            grid += [(start, start + length) for start in range(1, day_count - length, length // 3 + 1)]
        candidates = np.array(grid)
        blocks = np.array_split(np.arange(len(self.alphas)), self.rates.at_risk.size // CELLS_PER_BLOCK + 1)
        scores = [self._select(block)._score_candidates(candidates, []).max(axis=0) for block in blocks]
        leaders = self._select(np.argsort(-np.concatenate(scores))[:MAX_SEARCHED_RATES])

        intervals: list[Interval] = []
        for _ in range(np.clip(day_count // DAYS_PER_CHANGE, 1, MAX_CHANGES)):
            intervals.append(leaders._find_interval(candidates, intervals))
        while intervals:
            fit = leaders.rates.test_coefficients(self._build_design(intervals))
            counts = self._count_candidates(np.array(intervals))
            is_significant = leaders._is_significant(fit.z_scores[2:], counts[:, None]).any(axis=1)
            if is_significant.all():
                break
            del intervals[np.flatnonzero(~is_significant)[-1]]
        intervals = intervals or [(day_count // 2, day_count)]
        return self.evaluate_intervals(intervals, self._count_candidates(np.array(intervals)))

    def evaluate_intervals(self, intervals: list[Interval], candidate_counts: np.ndarray) -> list[Change]:
        """Test each interval, given the others.

        A change is gradual if a linear trend in its place is more significant. It is abrupt if it is also
        significant beside that trend, and without the assumption that the rate is as steady as the others.
        """
        design = self._build_design(intervals)
        # The trend's coefficient is the difference between the log's halves.
        with_trend = np.column_stack([design, np.linspace(0, 2, len(design))])
        fit = self.rates.test_coefficients(design)
        strict_scores = self.rates.test_under_noise(with_trend, 0).z_scores
        changes = []
        for column, (interval, count) in enumerate(zip(intervals, candidate_counts, strict=True), 2):
            trend = self.rates.test_coefficients(np.delete(with_trend, column, axis=1))
            is_gradual = trend.z_scores[-1] ** 2 > fit.z_scores[column] ** 2 + TREND_MARGIN
            z_score = np.where(is_gradual, trend.z_scores[-1], fit.z_scores[column])
            leader = np.argmax(np.abs(z_score) * (self.alphas > 0))
            is_gradual |= is_gradual[leader]  # A weaker rate would date the same trend.
            is_abrupt = self._is_significant(strict_scores[column], count / ABRUPT_SHARE)
            shape = np.select([is_abrupt, is_gradual], ["abrupt", "gradual"], "unclear")
            changes.append(Change(*interval, count, z_score, fit.variances[column], shape))
        return changes

    def _select(self, rates: np.ndarray) -> ChangeSearch:
        return replace(self, rates=self.rates.select(rates), alphas=self.alphas[rates])

    def _is_significant(self, z_scores: np.ndarray, candidate_counts: np.ndarray) -> np.ndarray:
        return 2 * candidate_counts * ndtr(-np.abs(z_scores)) < self.alphas

    def _build_design(self, intervals: list[Interval]) -> np.ndarray:
        days = np.arange(len(self.dates))
        indicators = [(start <= days) & (days < end) for start, end in intervals]
        return np.column_stack([np.ones(len(days)), ~np.is_busday(self.dates), *indicators])

    def _count_candidates(self, intervals: np.ndarray) -> np.ndarray:
        """Return the inverse of each interval's share of alpha.

        A lasting change's share is proportional to the days before it times the days after it.
        """
        day_count = len(self.dates)
        starts, ends = intervals.T
        lasting = (day_count**3 - day_count) / 6 / (starts * (day_count - starts))
        closed = (day_count - 1) * (day_count - 2) / 2
        return np.where(ends == day_count, lasting / LASTING_SHARE, closed / (1 - LASTING_SHARE))

    def _find_interval(self, candidates: np.ndarray, others: list[Interval]) -> Interval:
        """Return the best of `candidates`, with its ends moved to the best days for the leading rate."""
        scores = self._score_candidates(candidates, others)
        leader = self._select(scores.max(axis=0).argmax(keepdims=True))
        start, end = candidates[scores.max(axis=1).argmax()]
        for _ in range(3):
            neighbors = [(day, end) for day in range(1, end)]
            neighbors += [(start, day + 1) for day in range(start, len(self.dates))]
            start, end = neighbors[leader._score_candidates(np.array(neighbors), others).argmax()]
        return start, end

    def _score_candidates(self, candidates: np.ndarray, others: list[Interval]) -> np.ndarray:
        """Return the (C, F) binomial scores of adding each candidate, on the scale of -2 ln(p / alpha)."""
        design = self._build_design(others)
        deviations = np.abs(_sum_intervals(self.rates.fit(design).residuals, candidates))
        # The share of each candidate that `design` does not explain, at the mean of the rates' weights.
        weighted = design * self.rates.variances.mean(axis=1, keepdims=True)
        overlaps = _sum_intervals(weighted, candidates)
        explained = np.vecdot(overlaps @ np.linalg.pinv(design.T @ weighted), overlaps)
        unexplained = np.maximum(1 - explained / (overlaps[:, 0] + EPSILON), 0)
        variances = _sum_intervals(self.rates.variances, candidates) * unexplained[:, None]
        # Bernstein's term, times the skewness |1 - 2p|, keeps rare outcomes from leading.
        variances += deviations / 3 * np.sqrt(np.abs(1 - 4 * self.rates.unit_variances)) + EPSILON
        penalties = np.log(self._count_candidates(candidates))[:, None] - np.log(self.alphas + EPSILON)
        return deviations**2 / variances - 2 * penalties


def _sum_intervals(values: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    totals = np.cumulative_sum(values, axis=0, include_initial=True)
    return totals[intervals[:, 1]] - totals[intervals[:, 0]]
