"""Funnels: how many sessions or visitors get from each step to the next."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from functools import reduce
from operator import or_
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from workbench._numerics.sparse_rows import SESSIONS_PER_BLOCK, concatenate_ranges
from workbench._utils.display import set_source
from workbench._utils.tasks import map_blocks
from workbench._utils.validation import check_choice
from workbench.analytics.automation import find_automated_visitors
from workbench.analytics.counts import Step, get_step_mask
from workbench.analytics.grouping import assign_groups, get_start_times
from workbench.analytics.rates import RateCounts, index_members, sum_at_risk, sum_successes
from workbench.analytics.significance import compute_interval
from workbench.sessions import OTHER, Sessions, check_sessions

COLUMNS = "sessions visitors share low high continued continued_low continued_high median_seconds".split()
MIN_STEP_SHARE = 0.6  # Of a goal's sessions, for `usual_steps`.
MIN_GOAL_STEP_SHARE = 0.2  # For a step that is itself a goal.


class _Paths(NamedTuple):
    """Views sorted by path, which is a session or a visitor, and then by time."""

    indices: np.ndarray  # Of each view's path.
    codes: np.ndarray
    times: np.ndarray | None

    @classmethod
    def from_sessions(cls, sessions: Sessions, start: int = 0, stop: int | None = None) -> _Paths:
        starts = sessions.starts[start:stop]
        views = slice(starts[0], starts[-1] + sessions.lengths[start:stop][-1])
        indices = np.zeros(views.stop - views.start, np.int32)
        indices[starts - views.start] = 1
        indices[0] = start
        np.cumsum(indices, out=indices)  # Three times as fast as np.repeat for short sessions.
        return cls(indices, sessions.codes[views], None if sessions.times is None else sessions.times[views])


def funnel(
    sessions: Sessions,
    steps: Sequence[Step] | Mapping[str, Step],
    by: Any = None,
    unit: Literal["sessions", "visitors"] = "sessions",
    *,
    window: str | timedelta | None = None,
    keep_automated: bool = False,
) -> pd.DataFrame:
    """Count the sessions or visitors that reach each step in order, with any views between.

    Parameters
    ----------
    sessions : Sessions
    steps : list or dict
        Each step is a category, or a list of alternative categories. A dict also names the steps.
    by : str, date or array-like of shape (n_sessions,), optional
        An attribute such as "device", a date, a label for each session, or the result of `find_segments`.
    unit : {"sessions", "visitors"}
        "visitors" follows each visitor's views in time order across sessions. A visitor has the group of the
        session in which they first reach the first step, or else of their first session.
    window : str or timedelta, optional
        The longest time from the first step to each later one, such as "14D" or "30min". Every view of the
        first step begins an attempt, and any attempt counts.
    keep_automated : bool
        Whether to include visitors whose frequency marks them as automated, such as uptime monitors.

    Returns
    -------
    DataFrame
        A row for each step, or for each group and step: the `sessions` that reach it and their `visitors`;
        their `share` of all, from `low` to `high`; the share that `continued` from the step before, from
        `continued_low` to `continued_high`; and the `median_seconds` since that step, if times are known.
        Intervals are 95%, clustered by visitor. An exclusion is stated in the name of the columns axis.
    """
    step_names, masks = _parse_steps(check_sessions(sessions), steps)
    check_choice("unit", unit, ("sessions", "visitors"))
    microseconds = None if window is None else _parse_window(sessions, window)
    groups, names = (np.zeros(len(sessions), int), [""]) if by is None else assign_groups(sessions, by)
    exclusion = find_automated_visitors(sessions, keep_automated)
    is_included = (
        exclusion.is_included
    )  # Masking the counts is several times as fast as copying the sessions.
    visitors = sessions.visitors()[0]

    def follow_block(start: int) -> list:
        paths = _Paths.from_sessions(sessions, start, start + SESSIONS_PER_BLOCK)
        return list(_follow_steps(paths, masks, microseconds))

    if unit == "sessions":
        blocks = map_blocks(follow_block, range(0, len(sessions), SESSIONS_PER_BLOCK))
    else:
        paths, rows = _join_sessions(sessions, masks)
        blocks = [list(_follow_steps(paths, masks, microseconds))]
        groups = groups[rows]
        is_included = is_included[rows]
        visitors = np.arange(len(rows))
    members, member_groups = index_members(visitors, groups, len(names))
    totals = np.bincount(members[is_included], minlength=len(member_groups))
    total_at_risk = sum_at_risk(member_groups, totals, len(names))

    step_columns = []
    previous = None
    for parts in zip(*blocks, strict=True):
        reached, seconds = map(np.concatenate, zip(*parts, strict=True))
        if len(seconds):
            seconds = seconds[is_included[reached]]
        reached = reached[is_included[reached]]
        counts = np.bincount(members[reached], minlength=len(totals))
        active = np.flatnonzero(counts > 0)
        successes = counts[active]
        cells = member_groups[active]
        at_risk = sum_at_risk(cells, successes, len(names))
        shares = RateCounts(*sum_successes(cells, successes, totals[active], len(names)), *total_at_risk)
        columns = dict(zip(["share", "low", "high"], compute_interval(shares), strict=True))
        if previous is not None:
            previous_counts, previous_at_risk = previous
            sums = sum_successes(cells, successes, previous_counts[active], len(names))
            interval = compute_interval(RateCounts(*sums, *previous_at_risk))
            columns |= zip(["continued", "continued_low", "continued_high"], interval, strict=True)
        if len(seconds):
            columns["median_seconds"] = _compute_medians(seconds, groups[reached], len(names))
        sizes = {"sessions": shares.successes.astype(int), "visitors": at_risk.visitors.astype(int)}
        step_columns.append(sizes | columns)
        previous = counts, at_risk

    missing = np.full(len(names), np.nan)
    values = {
        name: np.ravel([columns.get(name, missing) for columns in step_columns], order="F")
        for name in COLUMNS[COLUMNS.index(unit) :]
    }
    labels = pd.Index(step_names, name="step")
    table = pd.DataFrame(values, labels if by is None else pd.MultiIndex.from_product([names, labels]))
    table.columns.name = exclusion.note or None
    return set_source(table, sessions.source)


def _compute_medians(values: np.ndarray, groups: np.ndarray, group_count: int) -> np.ndarray:
    if group_count == 1:  # Faster than groupby.
        return np.median(values, keepdims=True)
    return pd.Series(values).groupby(groups).median().reindex(range(group_count)).to_numpy()


def _parse_steps(sessions: Sessions, steps: Any) -> tuple[list, list[np.ndarray]]:
    if not pd.api.types.is_list_like(steps, allow_sets=False) or not len(steps):
        raise ValueError(
            f'steps must list categories in order, as in ["shop", "cart", "order"]; got {steps!r}.'
        )
    if isinstance(steps, Mapping):
        return list(steps), [get_step_mask(sessions.categories, step) for step in steps.values()]
    masks = [get_step_mask(sessions.categories, step) for step in steps]
    return [" or ".join(np.array(sessions.categories)[mask]) for mask in masks], masks


def _parse_window(sessions: Sessions, window: Any) -> float:
    """Return `window` in microseconds. A number without a unit is refused: pandas would read nanoseconds."""
    duration = pd.to_timedelta(window, errors="coerce") if re.search("[a-zA-Z:]", str(window)) else pd.NaT
    if not duration > pd.Timedelta(0):
        raise ValueError(f'window must be a positive duration, such as "14D" or "30min"; got {window!r}.')
    if sessions.times is None:
        raise ValueError("window requires the time of each view, and these sessions have none.")
    return duration.total_seconds() * 1e6


def _join_sessions(sessions: Sessions, masks: list[np.ndarray]) -> tuple[_Paths, np.ndarray]:
    """Return each visitor's views of the steps, and the index of the session that gives their group."""
    visitors = sessions.visitors()[0]
    paths = _Paths.from_sessions(sessions)
    starts = get_start_times(sessions)
    starts = np.arange(len(sessions)) if starts is None else starts.view(np.int64)
    views = _find_views(paths.codes, np.any(masks, axis=0))
    rows = paths.indices[views]
    times = starts[rows] if paths.times is None else paths.times[views]
    order = np.lexsort([times, visitors[rows]])
    rows = rows[order]
    joined = _Paths(visitors[rows], paths.codes[views[order]], None if paths.times is None else times[order])
    group_rows = pd.Series(starts).groupby(visitors).idxmin().to_numpy(copy=True)
    first_views = _find_first_views(joined, masks[0])
    group_rows[joined.indices[first_views]] = rows[first_views]
    return joined, group_rows


def _find_views(codes: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the indices of the views in `mask`. Comparing is faster than `mask[codes]` or np.isin."""
    return np.flatnonzero(reduce(or_, (codes == code for code in np.flatnonzero(mask).tolist())))


def _find_run_starts(indices: np.ndarray) -> np.ndarray:
    is_start = np.ones(len(indices), bool)
    is_start[1:] = indices[1:] != indices[:-1]
    return np.flatnonzero(is_start)


def _find_first_views(paths: _Paths, mask: np.ndarray) -> np.ndarray:
    """Return each path's first view of a category in `mask`, for the paths that have one."""
    views = _find_views(paths.codes, mask)
    return views[_find_run_starts(paths.indices[views])]


def _follow_steps(
    paths: _Paths, masks: list[np.ndarray], window: float | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the paths that reach each step, and the seconds that it took in their first such attempt."""
    indices, codes, times = paths
    views = _find_first_views(paths, masks[0])
    yield indices[views], np.empty(0)
    if window is not None:
        views = _find_views(codes, masks[0])
    origins = views
    for mask in masks[1:]:
        candidates = np.append(_find_views(codes, mask), -1)  # The last is for attempts with no later view.
        following = candidates[candidates[:-1].searchsorted(views, side="right")]
        has_reached_step = (following >= 0) & (indices[following] == indices[views])
        if window is not None and times is not None:
            has_reached_step &= times[following] - times[origins] <= window
        reached = np.flatnonzero(has_reached_step)
        first = reached[_find_run_starts(indices[views[reached]])]
        seconds = np.empty(0) if times is None else (times[following[first]] - times[views[first]]) / 1e6
        yield indices[views[first]], seconds
        origins = origins[reached]
        views = following[reached]


def usual_steps(sessions: Sessions, goal: str) -> list[str]:
    """Propose a funnel: the categories that sessions usually view before a goal, and then the goal.

    Parameters
    ----------
    sessions : Sessions
    goal : str
        A category.

    Returns
    -------
    list of str
        The last three that precede the goal in 60% of its sessions, or in 20% if they are goals too.
    """
    mask = get_step_mask(check_sessions(sessions).categories, goal)
    sessions = find_automated_visitors(sessions).apply(sessions)
    paths = _Paths.from_sessions(sessions)
    goal_views = _find_first_views(paths, mask)
    starts = sessions.starts[paths.indices[goal_views]]
    positions = concatenate_ranges(starts, goal_views - starts)
    views = pd.DataFrame({"goal": np.repeat(goal_views, goal_views - starts), "code": paths.codes[positions]})
    views = views.assign(distance=views["goal"] - positions).drop_duplicates(["goal", "code"], keep="last")
    earlier = views.groupby("code")["distance"].agg(["size", "mean"]).rename(sessions.categories.__getitem__)
    minimum = len(goal_views) * np.where(
        earlier.index.isin(sessions.goals), MIN_GOAL_STEP_SHARE, MIN_STEP_SHARE
    )
    usual = earlier[(earlier["size"] >= minimum) & (earlier.index != OTHER)]
    return [*usual["mean"].nsmallest(3).index[::-1], goal]


def propose_funnels(sessions: Sessions) -> list[list[str]]:
    """Return the `usual_steps` to each goal that is not itself a step to another."""
    funnels: list[list[str]] = []
    for steps in (usual_steps(sessions, goal) for goal in sessions.goals):
        if not any(steps[-1] in earlier for earlier in funnels):
            funnels = [*(earlier for earlier in funnels if earlier[-1] not in steps), steps]
    return funnels
