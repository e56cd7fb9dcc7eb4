"""Testing every rate of a rate table: each group against the rest, or a period against the other days."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from workbench._utils.validation import InsufficientDataError
from workbench.analytics.changes import MIN_DAYS, Change, ChangeSearch, assign_days
from workbench.analytics.daily_regression import DailyRates
from workbench.analytics.grouping import Grouping, get_local_starts, localize_time, split_periods
from workbench.analytics.rates import RateCounts, RateTable
from workbench.analytics.significance import compute_detectable_difference, compute_group_z_score
from workbench.io import MIN_VISITORS
from workbench.sessions import Sessions

ONE_WEEKEND = "The log has one weekend, so a change that is confined to it counts as the weekly cycle."


class Period(NamedTuple):
    """The tests of [start, end) against the other days. The second group of `grouping` is the period."""

    start: pd.Timestamp
    end: pd.Timestamp | None
    rows: pd.DataFrame
    grouping: Grouping
    note: str


@dataclass(frozen=True)
class Contrast:
    """The counts of G groups, and of the sessions that each is compared with. Arrays have shape (G, F)."""

    rates: pd.DataFrame
    names: pd.Index
    group: RateCounts
    rest: RateCounts

    @property
    def is_testable(self) -> np.ndarray:
        pooled = self.group.add(self.rest)
        minimums = [
            pooled.successes,
            pooled.at_risk - pooled.successes,
            self.group.visitors,
            self.rest.visitors,
        ]
        return np.min(minimums, axis=0) >= MIN_VISITORS

    def evaluate_rates(self, alpha: float, shares: np.ndarray, change: Change | None = None) -> pd.DataFrame:
        """Return the rows of `Comparison.table`. `shares` is each test's share of `alpha`, or 0 to skip it.

        With a `change`, a difference must be significant with both visitors and days as the replicates.
        """
        z_scores = compute_group_z_score(self.group, self.rest)
        signs = np.sign(z_scores)
        tails = ndtr(-np.abs(z_scores))
        is_tested = self.is_testable & (shares > 0)
        shares = np.where(is_tested, shares, np.nan)
        if change is not None:
            tails = np.maximum(tails, ndtr(-signs * change.z_score))
            shares /= change.candidate_count
        if len(self.names) > 2:
            # A group must not differ only because its rest contains the most distinct group.
            leaders = np.argmax(np.abs(z_scores) * is_tested, axis=0)
            is_follower = np.arange(len(self.names))[:, None] != leaders
            leader_counts = self.group.select((leaders, np.arange(len(leaders))))
            others = self.rest.subtract(RateCounts(*(values * is_follower for values in leader_counts)))
            tails = np.maximum(tails, is_follower * ndtr(-signs * compute_group_z_score(self.group, others)))

        p_values = np.fmin(2 * tails / shares, 1)
        threshold = -ndtri(alpha * shares / 2)
        differences = np.abs(self.group.rate - self.rest.rate) * (self.rest.at_risk > 0)
        columns = {
            "group": self.names.to_numpy().repeat(len(self.rates)),
            "sessions": self.group.successes.astype(int),
            "of": self.group.at_risk.astype(int),
            "rate": self.group.rate,
            "against": self.rest.rate,
            "affected": np.rint(differences * self.group.at_risk).astype(int),
            "p_value": p_values,
            "tested": is_tested,
            "detectable": compute_detectable_difference(
                self.group, self.rest, threshold, change.variance if change else 0
            ),
            "stands": p_values <= alpha,
        }
        rows = pd.concat([self.rates] * len(self.names), ignore_index=True)
        return rows.assign(**{name: values.ravel() for name, values in columns.items()})


def allocate_alpha(rates: pd.DataFrame, is_tested: np.ndarray) -> np.ndarray:
    """Return the Bonferroni share of each test in the (G, F) mask, and 0 elsewhere.

    Each kind of rate has one part and the steps into a goal have two. Its tests divide that equally.
    """
    is_step_to_goal = rates["kind"].eq("step") & rates["to"].isin(rates.loc[rates["kind"] == "goal", "to"])
    families = pd.factorize(rates["kind"].mask(is_step_to_goal, "step to a goal"))[0]
    test_counts = np.bincount(families, is_tested.sum(axis=0))
    weights = is_tested * (1 + is_step_to_goal.to_numpy()) / np.maximum(test_counts[families], 1)
    return weights / max(weights.sum(), 1)


def contrast_groups(table: RateTable, grouping: Grouping, subject: int) -> Contrast:
    """Contrast each group with the rest. Of two groups, only the one at index `subject` gets rows."""
    indices, names = grouping
    counts = table.sum_by_visitor(indices, len(names))
    if len(names) == 2:
        return Contrast(table.rates, names[[subject]], counts.select([subject]), counts.select([1 - subject]))
    return Contrast(
        table.rates, names, counts, table.sum_by_visitor(np.minimum(indices, 0), 1).subtract(counts)
    )


def evaluate_periods(
    sessions: Sessions, table: RateTable, is_included: np.ndarray, moment: pd.Timestamp | None, alpha: float
) -> list[Period]:
    """Test the period from `moment` on or, without one, each change that the search finds."""
    starts = get_local_starts(sessions)[is_included]
    days = assign_days(starts, moment)
    if moment is None and len(days.starts) < 2:
        raise InsufficientDataError(
            f"These sessions all begin on {days.starts[0]:%Y-%m-%d} {starts.tz}, and the search for a change "
            "needs several days. Give a date and time, or an attribute to compare by."
        )
    day_indices = np.full(len(sessions), -1)
    day_indices[is_included] = days.indices
    day_starts = days.starts[days.is_complete]
    successes, at_risk = (sums[days.is_complete] for sums in table.sum_by_day(day_indices, len(days.starts)))
    outcome_counts = np.minimum(successes.sum(axis=0), (at_risk - successes).sum(axis=0))
    shares = allocate_alpha(table.rates, outcome_counts[None] >= MIN_VISITORS)
    search = ChangeSearch(
        DailyRates(successes, at_risk), day_starts.to_numpy("datetime64[D]"), alpha * shares[0]
    )

    def evaluate_period(start: pd.Timestamp, end: pd.Timestamp | None, change: Change | None) -> Period:
        indices, names = split_periods(sessions, start, end)
        grouping = Grouping(np.where(is_included, indices, -1), names)
        contrast = contrast_groups(table, grouping, 1)
        if change is None:
            is_tested = contrast.is_testable & (moment is not None)
            rows = contrast.evaluate_rates(alpha, allocate_alpha(table.rates, is_tested)).assign(
                shape="unclear"
            )
            note = "There are too few complete days to allow for daily variation."
        else:
            rows = contrast.evaluate_rates(alpha, shares, change).assign(shape=change.shape)
            note = ONE_WEEKEND if np.sum(day_starts.day_of_week >= 5) in (1, 2) else ""
        rows = rows.assign(start=start, end=pd.Series(end, rows.index, starts.dtype))
        return Period(start, end, rows, grouping, note)

    day_count = len(day_starts)
    if day_count >= MIN_DAYS and shares.any():
        if moment is None:
            bounds = [*(localize_time(sessions, day) for day in day_starts), None]
            changes = search.find_changes()
            return [evaluate_period(bounds[change.start], bounds[change.end], change) for change in changes]
        first_day = day_starts.searchsorted(moment.tz_localize(None))
        if 0 < first_day < day_count:
            (change,) = search.evaluate_intervals([(first_day, day_count)], np.ones(1))
            return [evaluate_period(moment, None, change)]
    return [evaluate_period(moment or localize_time(sessions, days.starts[1]), None, None)]
