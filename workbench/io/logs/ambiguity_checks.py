"""Checks of a whole log. Each raises an error that names the option which resolves it."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from workbench._utils.errors import Option, OptionError
from workbench.io.columns import UnknownLayoutError
from workbench.io.logs.batches import INVALID_TIME, NO_VISITOR, NOT_HTTP, READ
from workbench.io.logs.blocks import OUTCOME, REJECTED
from workbench.io.logs.formats import SKIPPED_WORKSHEET
from workbench.io.logs.identity import HOUR
from workbench.io.logs.log import Log, to_utc_index

MIN_NOT_HTTP_LINES = 100
ADVICE = {
    INVALID_TIME: (
        "Expected a time such as 2024-01-31 09:00:00, or epoch seconds or milliseconds. "
        "Format a spreadsheet's serial numbers as dates. For another notation pass ",
        Option("time_format"),
        ' ("%s" for seconds from any day), and for a zone abbreviation such as CST pass ',
        Option("timezone"),
        ".",
    ),
    NO_VISITOR: ("Name a column that guests have too, as in ", Option("columns", {"cookie": ...}), "."),
}


def check_events(log: Log) -> None:
    """Require that the page views are known among several types of event."""
    events = log.events
    listed = f"{', '.join(events):.300}" or "not named by any column"
    choices = {"columns": list(log.column_roles), "views": events}
    if "views" in log.options and not log.pages["is_view"].any():
        raise OptionError(
            "No event matches ", Option("views", log.options["views"]), f". The events are {listed}."
        ).with_choices(choices)
    if len(events) > 1 and not log.pages["is_view"].count():
        likely_view = min(events, key=lambda name: not re.search(r"(?i)view|^page$|^\(empty", name))
        raise OptionError(
            f"Column {log.get_column_name('event')!r} has several events: {listed}. "
            "Name the page views with ",
            Option("views", [likely_view]),
            ", or count every row with ",
            Option("columns", {"event": None}),
            ".",
        ).with_choices(choices)


def check_times(log: Log) -> None:
    """Require times of day, unless the log has its own sessions."""
    if (
        len(log) < 2
        or log.has_sessions
        or log.get_column_name("request")
        or (log.times[:1000] % (HOUR // 4)).any()
    ):
        return
    # Midnights of an unknown zone are whole days apart, within an hour, and shared by a client's views.
    hours = np.diff(np.unique(log.times)) / HOUR
    is_daily = len(hours) and hours.min() >= 23 and np.isin(hours % 24, [23, 0, 1]).all()
    times = to_utc_index(log.times)
    if (
        times.is_normalized
        or times.tz_convert(log.timezone).is_normalized
        or (is_daily and pl.DataFrame([log.client_codes, log.times]).is_duplicated().any())
    ):
        name = log.get_column_name("time") or log.get_column_name("date")
        raise OptionError(
            f"Column {name!r} has dates but no time of day for the timeout. Name a time column with ",
            Option("columns", {"time": ...}),
            ", or make each day a session: ",
            Option("columns", {"session": name, "date": name}),
            ".",
        ).with_choices({"columns": list(log.column_roles)})


def check_rejected_share(outcomes: pl.DataFrame, paths: list[Path]) -> None:
    """Require that most lines of each file were read, given the `outcomes` of all batches.

    A line whose request is not HTTP shows the right format, and counts only if no line was read.
    """
    if READ in outcomes["outcome"]:
        outcomes = outcomes.remove(OUTCOME == REJECTED + SKIPPED_WORKSHEET)
    is_rejected = OUTCOME.str.starts_with(REJECTED)
    read_count, not_http_count, rejected_count = (
        (pl.col("count") * mask).sum().over("file")
        for mask in (OUTCOME == READ, OUTCOME == NOT_HTTP, is_rejected)
    )
    is_unreadable = (rejected_count > read_count + 2 * not_http_count) | (
        (not_http_count >= MIN_NOT_HTTP_LINES) & (read_count == 0)
    )
    faults = outcomes.with_columns(read=read_count, rejected=rejected_count).filter(
        is_unreadable, is_rejected
    )
    for row in faults.sort("file", "count", "line", descending=[False, True, False]).iter_rows(named=True):
        advice = ADVICE.get(row["outcome"]) or (
            f"Expected {row['expected']}. Name a table's columns with ",
            Option("columns", {"visitor": ...}),
            ", describe other lines with ",
            Option("pattern"),
            ", or omit the file if it is not a log.",
        )
        raise UnknownLayoutError(
            f"{row['rejected']:,} of {row['rejected'] + row['read']:,} lines of {paths[row['file']].name} "
            "were rejected. "
            f"Line {row['line']:,} ({row['outcome'].removeprefix(REJECTED)}) is {row['text']!r:.300}. ",
            *advice,
        )
