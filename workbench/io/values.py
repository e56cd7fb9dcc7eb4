"""Cell values: their text, their type, missing values, ids and counts."""

import re
from typing import Any

import numpy as np
import polars as pl

from workbench._utils.errors import Option, OptionError

# \N is from MySQL and Snowflake.
NULL_MARKERS = ["", "-", "null", "NULL", "NaN", "nan", "<NA>", r"\N", r"\\N"]
MISSING_MARKERS = [*NULL_MARKERS, "NA", "N/A", "n/a", "#N/A", "(not set)"]
# Text that a spreadsheet would evaluate. Writers add one apostrophe in front, and readers remove one.
FORMULA = r"'*(?:\s*[=+\-@]|[\t\r])"
EMAIL = r"[\w.+-]+(?:@|%40)[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}"
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
TIME = (
    r"^\[?(?:\d{4}-\d\d-\d\d|\d{4}/\d\d?/\d\d?|\d\d?[-/.]\w{1,3}[-/.]\d{4}|\d\d?/\d\d?/\d\d)(?:$|[ T:,_])"
    r"|^\d\d?:\d\d[\d:.]*(?: ?[AaPp][Mm])?$"
    rf"|^(?:\w+,? )?(?:\d\d?[ -]{MONTH},?[ -]\d\d|{MONTH} +\d\d?,? \d)"
)
NUMBER = r"^[-+]?[0-9][0-9.,'’\s]*(?:[eE][-+]?[0-9]+)?$"
VALUE_TYPES = {
    "time": TIME,
    "number": NUMBER,
    "boolean": "(?i)^(?:true|false|yes|no)$",
    "status": r"^[1-5]\d\d \D",
    "email": f"^{EMAIL}$",
    "cookie header": r"^[\w.%-]+=(?:[^=]|.*; ?[\w.%-]+=)",
}
SAMPLE_SIZE = 500
SCIENTIFIC_NOTATION = r"^[0-9](?:[.,][0-9]+[eE]\+?|[eE]\+)[0-9]+$"
SPREADSHEET_DIGITS = 15  # The significant digits that a spreadsheet keeps.
LONG_INTEGER = "^[0-9]{16,22}$"
MIN_LOST_DIGITS = 3  # Over all ids. Fewer may be zero by chance.
MAX_EXACT_INTEGER: dict[type, int] = {pl.Float32: 2**24, pl.Float64: 2**53}
TOTAL = r"(?i)^(?:grand |row |sub)?totals?(?: result)?:?$"
DIGIT_GROUPS = r"^[1-9][0-9]{0,2}(?:[,.'’\s][0-9]{3})+$"


def list_names(names: Any) -> list[str]:
    """Return a list of str for None, one name or several."""
    return [] if names is None else list(map(str, [names] if np.isscalar(names) else names))


def to_text(column: pl.Series) -> pl.Series:
    """Return a typed column as text. Integers that nulls turned into floats lose their ".0"."""
    if column.dtype.is_nested() or column.dtype == pl.Object:
        raise ValueError(f"Column {column.name!r} holds {column.dtype}; expected text, numbers or times.")
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return (
        column.dt.to_string("iso:strict")
        if column.dtype in (pl.Datetime, pl.Duration)
        else column.cast(pl.String)
    )


def clean_text(column: pl.Series, missing_markers: list[str] = MISSING_MARKERS) -> pl.Series:
    """Return stripped text, with null for each of `missing_markers`."""
    text = to_text(column).str.strip_chars()
    return text.set(text.is_in(missing_markers), None)


def clean_attribute(column: pl.Series) -> pl.Series:
    """Clean a column that is kept as it is. "NA" is a value, unless the other values are numbers."""
    return clean_text(column, MISSING_MARKERS if infer_value_type(column) == "number" else NULL_MARKERS)


def unescape_formulas(text: pl.Series) -> pl.Series:
    """Remove the apostrophe that a writer put before a `FORMULA`."""
    return text.str.replace(f"^'({FORMULA})", "$1") if text.str.starts_with("'").any() else text


def sample_values(column: pl.Series) -> list[str]:
    """Return up to `SAMPLE_SIZE` evenly spaced values as text, without missing ones."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        return []
    values = to_text(column.drop_nulls()[:: column.count() // SAMPLE_SIZE + 1]).drop_nulls()
    return [value for value in map(str.strip, values.to_list()) if value not in MISSING_MARKERS]


def infer_value_type(column: pl.Series) -> str:
    """Return the first of `VALUE_TYPES` that most values match, else "text", or "empty" without values."""
    sample = sample_values(column)
    for value_type, pattern in VALUE_TYPES.items():
        if 2 * sum(map(bool, map(re.compile(pattern).match, sample))) > len(sample):
            return value_type
    return "text" if sample else "empty"


def clean_ids(column: pl.Series, field: str) -> pl.Series:
    """Return one spelling for each id, such as 7 for 7.0. Raise `OptionError` if ids were rounded."""
    ids = clean_text(column)
    if column.dtype.is_float():
        is_rounded = column.fill_nan(None).abs() > MAX_EXACT_INTEGER.get(column.dtype.base_type(), 0)
    elif column.dtype.is_integer() or not ids.str.contains(r"[.,+[:^ascii:]]|^[0-9]{16}").any():
        return ids
    else:
        is_rounded = ids.str.contains(SCIENTIFIC_NOTATION)
        is_long = ids.str.contains(LONG_INTEGER)
        # Session ids may be timestamps, which end in zeros.
        if field != "session" and _have_spreadsheet_precision(ids.filter(is_long).unique()):
            is_rounded = is_long
    if is_rounded.any():
        raise OptionError(
            f"Column {column.name!r} has rounded ids, such as {ids.filter(is_rounded)[0]}, which merge "
            f"different people. Export the data again with each {column.name.lower()} as text and without "
            "saving it from a spreadsheet, or ignore the column with ",
            Option("columns", {field: None}),
            ".",
        )
    return ids.str.replace(r"^(-?[0-9]+)[.,]00?$", "$1").str.normalize("NFC")


def _have_spreadsheet_precision(integers: pl.Series) -> bool:
    """Return whether rounding to `SPREADSHEET_DIGITS` would change none of these long integers."""
    lost_digit_count = integers.str.slice(SPREADSHEET_DIGITS).str.len_bytes().sum()
    numbers = integers.cast(pl.Float64)
    return lost_digit_count >= MIN_LOST_DIGITS and all(
        float(f"{number:.{SPREADSHEET_DIGITS}g}") == number for number in numbers
    )


def parse_counts(text: pl.Series, has_decimal_points: bool = False) -> pl.Series:
    """Return non-negative integers, with 0 for null and null for any other value.

    1,234 and 1.234 are thousands, unless `has_decimal_points` or the whole column ends in .000.
    """
    filled = text.fill_null("0")
    numbers = filled.cast(pl.Float64, strict=False)
    if numbers.has_nulls() or (not has_decimal_points and filled.str.contains(".", literal=True).any()):
        grouped = filled.str.replace(r"([,.'’\s][0-9]{3})[.,]0{1,2}$", "$1")
        is_grouped = grouped.str.contains(DIGIT_GROUPS) & (not text.str.contains("^[0-9]+[.,]000$").all())
        digits = grouped.str.replace_all("[^0-9]", "").zip_with(is_grouped, filled.str.replace(",", "."))
        numbers = digits.cast(pl.Float64, strict=False)
    is_count = numbers.is_between(0, 1e15) & (numbers == numbers.floor())
    return numbers.set(~is_count, None).cast(pl.Int64)
