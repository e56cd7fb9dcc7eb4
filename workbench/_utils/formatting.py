"""Numbers and table cells as text."""

import numpy as np
import pandas as pd


def format_number(value: float) -> str:
    """Return four or five significant digits, or all integer digits."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{5 if abs(value) >= 100 else 4}g}"


def format_percent(share: float) -> str:
    """Return text such as "85%", "4.2%" or "99.96%". Only 0 and 1 give "0%" and "100%"."""
    share = round(share, 9)
    if share < 0.1:
        return np.format_float_positional(100 * share, 2, fractional=False, trim="-") + "%"
    decimals = max(1, int(-np.log10(1 - share) - 1.01)) if 0.99 < share < 1 else 0
    return f"{share:.{decimals}%}"


def format_count(count: float, noun: str) -> str:
    """Return text such as "1 visitor" or "1,200 visitors"."""
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


def format_duration(seconds: float) -> str:
    """Return text such as "45 s", "3 min" or "2 h"."""
    for unit_seconds, unit in (86_400, "d"), (3_600, "h"), (60, "min"):
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:.0f} {unit}"
    return f"{seconds:.0f} s"


def format_label(value: object) -> str:
    """Return `str(value)`, or the sorted members of an itemset."""
    return ", ".join(sorted(map(str, value))) if isinstance(value, frozenset) else str(value)


def format_cell(value: object) -> str:
    """Return the text of a table cell of any type."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if pd.isna(value) is True:
        return ""
    return format_number(value) if isinstance(value, int | float) else format_label(value)


def format_column(values: pd.Series) -> list[str]:
    """Return the cells' text, with a fixed number of decimals for shares and fractions of similar size."""
    if values.dtype.kind == "f" and values.name == "p_value":
        return ["" if pd.isna(p) else "< 0.0001" if p < 0.0001 else f"{p:.4f}" for p in values]
    if values.dtype.kind == "f" and (values % 1 > 0).any():
        smallest = values.abs().min()
        largest = values.abs().max()
        if 0.01 < largest <= 1 or largest < min(20 * smallest, 1000):
            decimals = 4 - int(np.ceil(np.log10(max(largest, 1))))
            return ["" if pd.isna(value) else f"{value:z.{decimals}f}" for value in values]
    return list(map(format_cell, values))


def has_default_index(table: pd.DataFrame) -> bool:
    """Return whether the index only numbers the rows from 0."""
    return table.index.name is None and table.index.equals(pd.RangeIndex(len(table)))
