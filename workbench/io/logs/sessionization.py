"""From a log's requests to sessions."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from workbench._utils.errors import Option, OptionError
from workbench._utils.validation import MAX_CATEGORIES, check_integer
from workbench.io.factorization import factorize
from workbench.io.fork_check import check_thread_pool
from workbench.io.logs import attributes, cleaning
from workbench.io.logs.categories import categorize
from workbench.io.logs.log import Log, make_ledger
from workbench.io.logs.rules import Categories, Rules, to_goals, to_rules
from workbench.io.logs.sources import SOURCES
from workbench.io.recipes import apply_model_categories, get_recipe
from workbench.sessions import OTHER, UNUSED_RULES_KEY, Sessions

type Timeout = str | timedelta | np.timedelta64


class _DefaultTimeout(str):
    """A timeout that the caller did not pass, and which a model's therefore replaces."""


DEFAULT_TIMEOUT = _DefaultTimeout("30min")
DEFAULT_RECIPE: dict[str, Any] = {"timeout": "30min", "rules": [], "goals": [], "clean": True}


@dataclass(frozen=True)
class _Views:
    """The kept `rows` of a log, sorted by group and time. A group is a visitor or a logged session."""

    rows: np.ndarray
    times: np.ndarray
    is_group_start: np.ndarray
    ledger: pd.DataFrame


def sessionize(
    log: Log,
    timeout: Timeout = DEFAULT_TIMEOUT,
    categories: Categories = None,
    clean: bool = True,
    *,
    goals: Categories = None,
    max_categories: int = 30,
    value: str | None = None,
    like: Any = None,
) -> Sessions:
    """Split each visitor's page views into sessions.

    Parameters
    ----------
    log : Log
        From `read_log`.
    timeout : str or timedelta
        A longer gap starts a session. The log's own sessions, if any, stay whole.
    categories : dict, list, str or path, optional
        Ordered rules, as in ``{"news": ["/news", "/blog"]}``: see `parse_rules`. By default, a table's own
        category column, or the sections of the paths.
    clean : bool
        Whether to drop assets, errors, robots and other requests that are not page views.
    goals : dict, optional
        Pages or events, as in ``{"order": ["/thanks", "purchase"]}``. Each goal is a category, however rare.
    max_categories : int
        Without rules, the rarest sections go to "other" until no more than this many are left.
    value : str, optional
        A kept column of amounts. ``details["value:" + goal]`` is its sum over a session's views of a goal.
    like : fitted model, optional
        Use its categories, and its timeout, rules, goals and cleaning where none are passed.

    Returns
    -------
    Sessions
        In order of their start.
    """
    max_categories = check_integer("max_categories", max_categories, 2, MAX_CATEGORIES)
    sessions = build_sessions(log, timeout, categories, clean, goals, max_categories, value, like)
    unused_rules = str((sessions.settings or {}).get(UNUSED_RULES_KEY, ""))
    unused_names = {name for name, pattern in to_rules(categories) if f"{name}: {pattern}" in unused_rules}
    if (like or log.like) is None and unused_names.difference(sessions.categories):
        warnings.warn(
            f"These rules match no page view: {unused_rules}. See sessions.unmatched.", stacklevel=2
        )
    return sessions


def build_sessions(
    log: Log,
    timeout: Timeout,
    rules: Categories,
    clean: bool,
    goals: Categories,
    max_categories: int = 30,
    value: str | None = None,
    like: Any = None,
) -> Sessions:
    """Run `sessionize` without its warning, for callers that show `settings` themselves."""
    _check_log(log)
    like = like or log.like
    recipe = _build_recipe(log, timeout, to_rules(rules), to_goals(goals), bool(clean), like)
    max_gap = parse_timeout(recipe["timeout"])
    join_timeout = max_gap if log.has_sessions and log.clients["session"].has_nulls() else None
    selection = recipe["clean"], recipe["rules"], recipe["goals"], log.has_sessions, join_timeout
    views = _call_cached(log, "views", selection, partial(_select_views, log, *selection))
    key = recipe | {"timeout": join_timeout}, max_categories
    result = _call_cached(
        log, "categories", key, partial(categorize, log, views.rows, recipe, max_categories)
    )
    unused_rules = "; ".join(f"{name}: {pattern}" for name, pattern in result.unused_rules)
    for name, _ in recipe["goals"]:
        if like is None and name not in result.names:
            raise ValueError(
                f"No page or event matches the goal {name!r} ({unused_rules}). "
                f"The events are: {', '.join(log.events) or 'none':.300}."
            )

    starts, lengths = _split_sessions(log, views, max_gap)
    offsets = np.cumsum(lengths) - lengths
    view_order = np.repeat((starts - offsets).astype(np.int32), lengths)
    view_order += np.arange(len(view_order), dtype=np.int32)
    codes = result.codes[view_order]
    details = attributes.build_details(log, views.rows, starts, starts + lengths)
    if value is not None and not recipe["goals"]:
        raise OptionError("value is summed over the views of goals, so it requires ", Option("goals"), ".")
    for index, name in enumerate(result.names):
        if value is not None and name in dict(recipe["goals"]):
            is_goal = codes == index
            amounts = np.zeros(len(codes))
            amounts[is_goal] = attributes.parse_values(log, value, views.rows[view_order[is_goal]])
            details[f"value:{name}"] = np.add.reduceat(amounts, offsets)
    settings = {
        "lines rejected": int(log.ledger["lines"].filter(like="rejected").sum()),
        "columns": log.column_summary,
        "a visitor is": log.options.get("visitor", "the user id, else the cookie, else address and agent"),
        "a visit ends": "where the log says" if log.has_sessions else f"after a pause of {recipe['timeout']}",
        "sections": "from the log" if result.learned else "by your rules",
        "assets, errors and robots": "dropped" if recipe["clean"] else "kept",
        UNUSED_RULES_KEY: unused_rules,
        "warning": log.warning,
    }
    learned = result.learned | {
        OTHER: float(result.unmatched["views"].sum() / len(codes)),
        "reading": {name: option for name, option in log.options.items() if name != "keep"},
        "timezone": log.timezone,
    }
    sessions = Sessions(
        codes,
        lengths,
        result.names,
        log.source,
        details=details,
        ledger=views.ledger.copy(),
        unmatched=result.unmatched.copy(),
        settings={name: setting for name, setting in settings.items() if setting != ""},
        recipe={name: option for name, option in recipe.items() if name != "categories"} | learned,
        times=views.times[view_order],
        missing=attributes.find_missing_pages(log, views.rows, max_gap),
        simulated=log.simulated,
    )
    return apply_model_categories(like, sessions)


def gaps(log: Log, clean: bool = True) -> np.ndarray:
    """Return the gaps from which a timeout is chosen.

    Parameters
    ----------
    log : Log
        From `read_log`.
    clean : bool
        As for `sessionize`.

    Returns
    -------
    ndarray
        Seconds between each page view and the same visitor's next one.
    """
    _check_log(log)
    views = _call_cached(log, "gaps", clean, partial(_select_views, log, clean, [], [], False, None))
    return np.diff(views.times)[~views.is_group_start[1:]] / 1e6


def parse_timeout(timeout: Timeout) -> int:
    """Return a timeout in microseconds. It must have a unit."""
    has_unit = isinstance(timeout, timedelta | np.timedelta64) or (
        isinstance(timeout, str) and any(map(str.isalpha, timeout))
    )
    with suppress(ValueError, OverflowError):
        if has_unit and pd.Timedelta(timeout) > pd.Timedelta(0):
            return pd.Timedelta(timeout) // pd.Timedelta(microseconds=1)
    raise OptionError(
        f"timeout must be positive and have a unit; got {timeout!r}. Write ", Option("timeout", "30min"), "."
    )


def _check_log(log: Log) -> None:
    check_thread_pool()
    if not isinstance(log, Log):
        raise ValueError(f"log must be the result of read_log; got {type(log).__name__}.")


def _build_recipe(
    log: Log, timeout: Timeout, rules: Rules, goals: Rules, clean: bool, like: Any
) -> dict[str, Any]:
    """Return the model's recipe, overridden by the arguments that were passed, as JSON values."""
    arguments = {"rules": rules, "goals": goals, "clean": clean}
    recipe = DEFAULT_RECIPE | get_recipe(like)
    recipe |= {name: value for name, value in arguments.items() if value != DEFAULT_RECIPE[name]}
    if timeout is not DEFAULT_TIMEOUT:
        recipe["timeout"] = timeout if isinstance(timeout, str) else f"{parse_timeout(timeout) / 1e6:.15g}s"
    if like is None:
        user_terms = {term.lower() for goal in goals for term in goal}
        events = [event for layout in log.layouts for event in SOURCES.get(layout, {}).get("goals", [])]
        recipe["goals"] = goals + [
            (event, event) for event in events if event in log.pages["event"] and event not in user_terms
        ]
    for name, _ in goals:
        if like is not None and name not in recipe["categories"]:
            raise ValueError(f"The model has no category for the goal {name!r}. Fit it again with that goal.")
    return recipe | {name: list(map(list, recipe[name])) for name in ("rules", "goals")}


def _call_cached[T](log: Log, step: str, key: object, function: Callable[[], T]) -> T:
    """Cache the last result of each step in the log, so that another timeout costs one pass."""
    entry = log.cache.get(step)
    if entry is None or entry[0] != key:
        entry = key, function()
        log.cache[step] = entry
    return entry[1]


def _select_views(
    log: Log, clean: bool, rules: Rules, goals: Rules, by_session: bool, join_timeout: int | None
) -> _Views:
    outcomes = cleaning.classify_requests(log, rules, goals, clean)
    counts = {name: int(np.count_nonzero(outcomes == index)) for index, name in enumerate(cleaning.OUTCOMES)}
    rows = np.flatnonzero(outcomes == cleaning.KEPT).astype(np.uint32)
    if not len(rows):
        dropped = ", ".join(f"{name}: {count:,}" for name, count in counts.items() if count)
        advice = ["Name the page views with ", Option("views"), ". "] if counts["other event"] else []
        raise OptionError(
            f"Cleaning left no page views in {log.source} ({dropped}). ",
            *advice,
            "To keep every request, pass ",
            Option("clean", False),
            ".",
        )
    id_columns = ["visitor", "session"] if by_session else ["visitor"]
    groups = factorize(log.clients[id_columns]).codes[log.client_codes]
    if join_timeout:
        _join_sessions(log, rows, groups, join_timeout)
    for sort_by_time in False, True:  # Each visitor's requests are usually in time order already.
        if sort_by_time:
            rows = rows[np.argsort(log.times[rows], kind="stable")]
        # One in-place sort of (group, rank) is faster and smaller than a stable sort by group.
        keys = groups[rows].astype(np.int64) << 32
        keys |= np.arange(len(rows), dtype=np.uint32)
        keys.sort()
        rows = rows[keys.astype(np.uint32)]
        keys >>= 32
        is_group_start = np.append(True, keys[1:] != keys[:-1])
        times = log.times[rows]
        if (is_group_start[1:] | (times[1:] >= times[:-1])).all():
            break
    return _Views(rows, times, is_group_start, make_ledger(counts, "requests", log.source))


def _join_sessions(log: Log, rows: np.ndarray, groups: np.ndarray, timeout: int) -> None:
    """Move each view without a session id, such as a server's event, into its visitor's current session."""
    views = log.select_requests(rows, "visitor", "session")
    has_session = pl.col("session").is_not_null()
    joined = attributes.join_previous(views.remove(has_session), views.filter(has_session), timeout)
    joined = joined.drop_nulls("row_right")
    groups[joined["row"]] = groups[joined["row_right"]]


def _split_sessions(log: Log, views: _Views, timeout: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each session's start among the views and its length, in order of their start times."""
    is_start = np.append(True, np.diff(views.times) > timeout)
    if log.has_sessions:
        is_start &= log.evaluate(pl.col("session").is_null())[views.rows]
    starts = np.flatnonzero(views.is_group_start | is_start)
    order = (
        log.select_requests(views.rows[starts]).select(pl.arg_sort_by("time", "row")).to_series().to_numpy()
    )
    return starts[order], np.diff(starts, append=len(views.rows))[order]
