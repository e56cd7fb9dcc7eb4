"""Assigning sessions to groups: by an attribute, given labels, segments or a date."""

import re
from dataclasses import replace
from datetime import date, datetime
from itertools import count, product
from string import ascii_uppercase
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from workbench._numerics.mixture import SequenceMixture
from workbench.analytics.counts import get_end_categories
from workbench.io import (
    MIN_LOG_VISITORS,
    MIN_VISITORS,
    count_visitors,
    get_person_indices,
    is_shareable,
    mask_private_names,
)
from workbench.sessions import OTHER, Sessions

NONE = "(none)"
ENDS = ["entry", "exit"]
VALUE_PREFIX = "value:"  # Of the columns of `sessions.details` that hold each goal's value.
IDENTIFYING_COLUMNS = ["visitor", "session", "address", "agent", "start", "end"]
MAX_NUMERIC_VALUES = 30  # A numeric attribute with more distinct values is cut at its quartiles.


class Grouping(NamedTuple):
    """Each session's index in `names`, or -1 if it is in no group."""

    indices: np.ndarray
    names: pd.Index

    def to_series(self) -> pd.Series:
        return pd.Series(pd.Categorical.from_codes(self.indices, self.names), name=self.names.name)


def list_attributes(sessions: Sessions) -> list[str]:
    """Return the names that `by` accepts. Without pages, "entry" and "exit" are categories."""
    names = dict.fromkeys([*([] if sessions.details is None else sessions.details), *ENDS])
    return [name for name in names if name not in IDENTIFYING_COLUMNS and not name.startswith(VALUE_PREFIX)]


def get_labels(sessions: Sessions, by: Any) -> pd.Series:
    """Return a value for each session: of an attribute, of a clustering, or `by` itself."""
    if isinstance(by, str):
        if by not in list_attributes(sessions):
            raise ValueError(
                f"These sessions cannot be grouped by {by!r}, only by "
                f"{str(list_attributes(sessions))[1:-1]}, a date or a label for each session. "
                "Keep a column with read_log(path, keep=[...])."
            )
        if sessions.details is not None and by in sessions.details:
            return sessions.details[by]
        return Grouping(get_end_categories(sessions, by), pd.Index(sessions.categories, name=by)).to_series()
    model = by if hasattr(by, "__len__") else getattr(by, "model", by)
    if isinstance(model, SequenceMixture):
        return Grouping(model.predict(sessions) - 1, pd.Index(model.names_, name="segment")).to_series()
    labels = by.to_pandas() if hasattr(type(by), "to_pandas") else by
    if isinstance(labels, pd.DataFrame):
        labels = labels.squeeze(axis=1)
    if np.shape(labels) != (len(sessions),):
        raise ValueError(
            f"by must be an attribute's name, a date, or one label for each of {len(sessions):,} sessions; "
            f"got {type(by).__name__} of shape {np.shape(labels)}."
        )
    return pd.Series(labels)


def assign_groups(sessions: Sessions, by: Any, shared: bool = False) -> Grouping:
    """Return the groups of `by`, as in `compare`.

    An attribute's numbers are cut at their quartiles. Its rare values, and pages that may not be shown, are
    "other". If the names will be `shared`, any other that may not be shown is "group A", "group B" and so on.
    """
    moment = parse_date(sessions, by)
    if moment is not None:
        return split_periods(sessions, moment)
    labels = get_labels(sessions, by)
    indices, values = pd.factorize(labels, sort=True, use_na_sentinel=False)
    names = pd.Series(values, dtype=object)
    names = names.mask(names.isna() | names.eq(""), NONE)
    if isinstance(by, str):
        is_range = np.zeros(len(names), bool)
        if by not in ENDS and labels.dtype != "category":
            indices, names, is_range = _cut_numbers(indices, names)
        visitors, visitor_ids = sessions.visitors()
        if shared or len(visitor_ids) >= MIN_LOG_VISITORS:
            visitor_counts = count_visitors(
                indices, get_person_indices(sessions) if shared else visitors, len(names)
            )
            names = names.where(
                is_shareable(names, visitor_counts) if by in ENDS else visitor_counts >= MIN_VISITORS, OTHER
            )
        if shared:
            is_hidden = ~(is_range | is_shareable(names, [MIN_VISITORS] * len(names)))
            letters = (
                "".join(word) for length in count(1) for word in product(ascii_uppercase, repeat=length)
            )
            taken = set(names)
            aliases = (f"group {letter}" for letter in letters if f"group {letter}" not in taken)
            names[is_hidden] = [next(aliases) for _ in range(is_hidden.sum())]
    merged, distinct = pd.factorize(names)
    return Grouping(merged[indices], pd.Index(distinct.tolist(), name=str(labels.name or "group")))


def _cut_numbers(indices: np.ndarray, names: pd.Series) -> tuple[np.ndarray, pd.Series, np.ndarray]:
    """Return the indices and names with quartile ranges in place of numbers, and which names are ranges."""
    numbers = pd.to_numeric(names, errors="coerce").to_numpy(float)
    is_number = np.isfinite(numbers)
    distinct = np.unique(numbers[is_number])
    if len(distinct) <= MAX_NUMERIC_VALUES or is_number.mean() < 0.9:
        return indices, names, np.zeros(len(names), bool)
    # The cap leaves two groups where most sessions have the maximum.
    edges = np.nanquantile(numbers[indices], [0.25, 0.5, 0.75], method="lower").clip(max=distinct[-2])
    smallest_gap = np.diff(np.unique([distinct[0], *edges, distinct[-1]])).min()
    edges = np.unique(edges.round(2 - int(np.floor(np.log10(smallest_gap)))))
    texts = [f"{edge:z,.12g}" for edge in edges]
    ranges = [
        f"up to {texts[0]}",
        *map("over {}, up to {}".format, texts, texts[1:], strict=False),
        f"over {texts[-1]}",
    ]
    keys = np.where(is_number, edges.searchsorted(numbers), len(ranges) + np.arange(len(names)))
    new_indices, used = pd.factorize(keys, sort=True)
    return new_indices[indices], pd.Series([*ranges, *names], dtype=object)[used], used < len(ranges)


def prepare_for_sharing(sessions: Sessions) -> Sessions:
    """Return `mask_private_names(sessions)`, with attributes grouped before their names are hidden."""
    shown = mask_private_names(sessions)
    if sessions.details is None or shown.details is None:
        return shown
    values = sessions.details.filter(regex=f"^{VALUE_PREFIX}")  # Only their sums are shown.
    names = [name for name in list_attributes(sessions) if name not in ENDS]
    columns = {name: assign_groups(sessions, name, shared=True).to_series().array for name in names}
    return replace(shown, details=shown.details.assign(**columns, **values))


def get_start_times(sessions: Sessions) -> np.ndarray | None:
    """Return each session's start as datetime64 in UTC, or None if the sessions have no times."""
    if sessions.times is not None:
        return sessions.times[sessions.starts].view("datetime64[us]")
    if sessions.details is not None and "start" in sessions.details:
        return pd.to_datetime(sessions.details["start"], utc=True).to_numpy("datetime64[us]")
    return None


def get_timezone(sessions: Sessions) -> str:
    """Return the log's own time zone or UTC offset."""
    return (sessions.recipe or {}).get("timezone", "UTC")


def get_local_starts(sessions: Sessions) -> pd.DatetimeIndex:
    """Return each session's start in the log's time zone."""
    starts = get_start_times(sessions)
    if starts is None:
        raise ValueError(f"These sessions have no times. Group them by one of {list_attributes(sessions)}.")
    return pd.DatetimeIndex(starts, tz="UTC").tz_convert(get_timezone(sessions))


def localize_time(sessions: Sessions, moment: Any) -> pd.Timestamp:
    """Return `moment` in the log's time zone. A time without a zone is taken as local."""
    stamp = pd.Timestamp(moment)
    zone = get_timezone(sessions)
    return stamp.tz_convert(zone) if stamp.tz else stamp.tz_localize(zone, True, "shift_forward")


def is_date_like(text: str) -> bool:
    """Return whether `text` asks for a date, even a malformed one. A name such as "30d_spend" does not."""
    return text == "date" or bool(re.match(r"\s*(?:\d+\b|\d{8}T)", text))


def parse_date(sessions: Sessions, by: Any) -> pd.Timestamp | None:
    """Return `by` as a time in the log's zone, or None if it is no date."""
    if isinstance(by, str) and by not in list_attributes(sessions) and is_date_like(by):
        try:
            by = datetime.fromisoformat(by.strip())
        except ValueError:
            raise ValueError(
                f'Write a date as year-month-day, as in "2024-03-15" or "2024-03-15 14:00"; got {by!r}.'
            ) from None
    return localize_time(sessions, by) if isinstance(by, date | np.datetime64) else None


def format_time(moment: pd.Timestamp) -> str:
    return f"{moment:%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def split_periods(sessions: Sessions, start: pd.Timestamp, end: pd.Timestamp | None = None) -> Grouping:
    """Return two groups: the second has the sessions that begin in [start, end), and the first the others."""
    starts = get_local_starts(sessions)
    is_inside = starts >= start
    if is_inside.all() or not is_inside.any():
        raise ValueError(
            f"These sessions begin from {starts.min():%Y-%m-%d %H:%M} to {starts.max():%Y-%m-%d %H:%M} "
            f"{starts.tz}. The date must lie between those; got {format_time(start)}."
        )
    first_day = format_time(start)
    names = [f"before {first_day}", f"from {first_day}"]
    if end is not None:
        is_inside &= starts < end
        last_day = f"{end - pd.Timedelta(1, 'us'):%Y-%m-%d}"
        names = [
            "other days",
            f"on {first_day}" if last_day == first_day else f"from {first_day} to {last_day}",
        ]
    return Grouping(is_inside.astype(int), pd.Index(names, name="period"))
