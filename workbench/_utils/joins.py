"""Joining a second table to the sessions' details, by keys that either table may store as numbers or text."""

import warnings
from typing import Any

import pandas as pd

from workbench._utils.count_tables import is_id_name

UNMATCHED_SESSIONS_KEY = "sessions without attributes"
UNUSED_ROWS_KEY = "attribute rows without sessions"


def join_by_key(details: pd.DataFrame, table: Any, on: str) -> tuple[pd.DataFrame, dict[str, int]]:
    """Return `details` with the columns of `table`, and the number of unmatched rows on each side."""
    table = _index_by_key(table, on)
    key = on if on in details else "visitor"
    if key != on and not is_id_name(on):
        raise ValueError(
            f"sessions.details has no column {on!r}; it has {list(details)!r:.200}. If {on!r} identifies "
            f"visitors, pass table.rename(columns={{{on!r}: 'visitor'}})."
        )
    conflicts = table.columns[table.columns.isin(details.columns) | table.columns.duplicated()]
    if len(conflicts):
        raise ValueError(f"The sessions would have two columns named {conflicts[0]!r}. Rename or drop one.")

    key_indices, session_keys = pd.factorize(details[key], use_na_sentinel=False)
    is_numeric = any(keys.inferred_type != "string" for keys in (session_keys, table.index))
    table.index = _normalize_keys(table.index, is_numeric)
    table = table[table.index.notna()]
    if table.index.has_duplicates:
        duplicates = table.index[table.index.duplicated()].unique()
        raise ValueError(
            f"table has duplicate keys in {on!r}: {len(duplicates):,}, such as {duplicates[0]!r}. "
            "Keep one row per key."
        )
    rows = table.index.get_indexer(_normalize_keys(session_keys, is_numeric))
    if (rows < 0).all():
        raise ValueError(
            f"No key in {on!r} of table, such as {list(table.index[:3])}, matches the sessions' {key!r}, "
            f"such as {list(map(str, session_keys[:3]))}. Pass the key column as on."
        )
    session_rows = rows[key_indices]
    counts = {
        UNMATCHED_SESSIONS_KEY: int((session_rows < 0).sum()),
        UNUSED_ROWS_KEY: len(table) - len(set(rows) - {-1}),
    }
    if counts[UNMATCHED_SESSIONS_KEY]:
        message = (
            f"{(rows < 0).sum():,} of {len(rows):,} values of {key!r} are unmatched in table, so "
            f"the attributes of {counts[UNMATCHED_SESSIONS_KEY]:,} sessions are missing."
        )
        warnings.warn(message, stacklevel=3)
    attributes = table.reset_index(drop=True).reindex(session_rows).set_axis(details.index)
    return details.join(attributes), counts


def _index_by_key(table: Any, on: str) -> pd.DataFrame:
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise ValueError(f"table must be a pandas or Polars DataFrame; got {type(table).__name__}.")
    table = pd.DataFrame(table).rename(columns=str)
    if on in table:
        return table.set_index(on)
    if table.index.name != on:
        raise ValueError(f"on={on!r} is not among the columns of table: {list(table.columns)!r:.200}.")
    return table


def _normalize_keys(keys: pd.Index, is_numeric: bool) -> pd.Index:
    """Return keys as text, where 7.0 is "7". If one side holds numbers, it has lost the zeros of "007"."""
    if keys.dtype.kind == "f" and (abs(keys) > 2**53).any():
        raise ValueError("The keys of on are floats above 2**53, which have lost digits. Read them as text.")
    text = keys.astype("str").str.strip().str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
    return text.str.replace(r"^0+(\d+)$", r"\1", regex=True) if is_numeric else text
