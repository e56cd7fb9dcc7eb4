"""Steps that need the whole log: the order of day and month, duplicates, and the order of requests."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from workbench._utils.errors import Option, OptionError

TIME = pl.col("time")
EVENT_KEY = pl.col("event_key")
RETRY_WINDOW = 86_400_000_000  # An event id that returns after a day is a new event.
MINUTE = 60_000_000


def resolve_date_order(requests: pl.DataFrame, paths: list[Path]) -> pl.DataFrame:
    """Choose day-first or month-first, from the dates that are valid in only one order."""
    if "month_first" not in requests:
        return requests
    month_first = pl.col("month_first")

    def describe_first(mask: pl.Expr) -> str:
        examples = requests.filter(mask).select("timestamp", "line", "file").drop_nulls().head(1)
        return "".join(
            f"{text!r} on line {line:,} of {paths[file].name}" for text, line, file in examples.rows()
        )

    day, month, both = map(describe_first, [month_first.is_null(), TIME.is_null(), TIME.ne(month_first)])
    advice = "Pass ", Option("dayfirst", True), " if the day comes first, or ", Option("dayfirst", False), "."
    if day and month:
        raise OptionError(f"The day comes first in {day}, the month in {month}. ", *advice)
    if both and not day and not month:
        raise OptionError(f"The date {both} could be day-first or month-first. ", *advice)
    return requests.with_columns(time=month_first.fill_null(TIME)) if month else requests


def drop_duplicates(requests: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, int]]:
    """Drop redelivered events, and the overlap between files. Also return the count of each.

    A request counts as often as it occurs in the file that has it most often.
    """
    request_count = len(requests)
    if "event_key" in requests:
        window = (TIME - TIME.first().over(EVENT_KEY)).abs() // RETRY_WINDOW
        requests = requests.filter(EVENT_KEY.is_null() | pl.struct(EVENT_KEY, window).is_first_distinct())
    counts = {"delivered twice": request_count - len(requests)}
    if requests["file"][0] == requests["file"][-1]:
        return requests, counts
    spans = requests.group_by("file").agg(first=TIME.min(), last=TIME.max())
    times = requests["time"].to_numpy()
    started_count = np.searchsorted(np.sort(spans["first"]), times, "right")
    is_duplicate = started_count - np.searchsorted(np.sort(spans["last"]), times) > 1  # Where files overlap.
    if "is_weak" in requests:
        is_duplicate &= requests["is_weak"].fill_null(True).to_numpy()
    key = pl.struct("^(time|client|page|order)$").hash()
    is_first = pl.struct(key, occurrence=pl.int_range(pl.len()).over("file", key)).is_first_distinct()
    is_duplicate[is_duplicate] = ~requests.filter(is_duplicate).select(is_first).to_series().to_numpy()
    return requests.filter(~is_duplicate), counts | {"also in an earlier file": int(is_duplicate.sum())}


def sort_requests(requests: pl.DataFrame) -> pl.DataFrame:
    """Return the rows in an order that breaks ties in time, with repeated local hours resolved."""
    parts = requests.partition_by("file") if requests["file"][0] < requests["file"][-1] else [requests]
    files = [rows.reverse() if _is_newest_first(rows) else rows for rows in parts]
    by_time = sorted(files, key=lambda rows: rows.item(0, "time"))  # access.log.1 precedes access.log.
    is_rotated = all(
        earlier.item(-1, "time") <= later.item(0, "time") for earlier, later in pairwise(by_time)
    )
    requests = pl.concat(by_time if is_rotated else files)
    if "fold" in requests:
        # The second pass starts where the clock steps back: once in a run of rows, or once per client.
        requests = requests.with_columns(run=pl.struct("file", pl.col("fold").is_null()).rle_id())
        steps_back = (TIME.diff() < -MINUTE).fill_null(False)
        is_second_pass = (
            pl.when(steps_back.sum().over("run") == 1)
            .then(steps_back.cum_max().over("run"))
            .otherwise(steps_back.cum_max().over("run", "client"))
        )
        requests = requests.with_columns(TIME + is_second_pass * pl.col("fold").fill_null(0))
    return requests.sort("time", "order", maintain_order=True) if "order" in requests else requests


def _is_newest_first(requests: pl.DataFrame) -> bool:
    """Return whether time runs backwards, in the whole file or for each client."""
    head = requests.head(100_000)
    steps = np.diff(head["time"].to_numpy())
    if "fold" in head:
        is_unambiguous = head["fold"].is_null().to_numpy()
        steps *= is_unambiguous[1:] | is_unambiguous[:-1]
    client_steps = steps[np.diff(head["client"].to_numpy()) == 0]
    if not (steps > 0).any() and (client_steps < 0).any():  # One step is enough within a client.
        return True
    return any((values < 0).sum() >= max(2, 20 * (values > 0).sum()) for values in (steps, client_steps))
