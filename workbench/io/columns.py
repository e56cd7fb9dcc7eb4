"""The column resolver of all readers: which column holds which field, by name and by value type.

A vocabulary maps each field to its usual column names, best first. They are regular expressions over
`normalize_name`, separated by spaces.
"""

import re
from collections.abc import Iterable, Mapping
from functools import cache

import polars as pl

from workbench._utils.errors import Option, OptionError
from workbench.io.values import infer_value_type

type Columns = Mapping[str, str | None]  # The `columns` option.
type Fields = dict[str, list[str]]  # The column names of each field, best first.

PROPERTIES_PREFIX = r"^(?:\*\.)?(?:(?:properties|event_properties|event_params)\.)+"
EVENT_LIST_PREFIX = r"^(?:(?:sessions|visits|events|hits|actions|clicks|steps|views|pageviews|pages)\.)+"
EXPLICIT_ID = r"(?i).*(?:id|key|no|nr|number|nummer)"  # Unlike "user" or "account", which may be topics.
FIELD_SYNONYMS = {"user": "visitor", "path": "page", "url": "page"}
NOT_NUMBERS = {"time", "boolean", "email", "cookie header", "text"}
# A column with values of these types does not hold the field, unless the user names it.
EXCLUDED_TYPES = {
    "visitor": {"time", "boolean"},
    "cookie": {"time", "boolean", "cookie header"},
    "session": {"boolean", "cookie header"},
    "page": {"time", "boolean"},
    "state": {"time"},
    "topic": {"time"},
    "event": {"time", "boolean"},
    "status": NOT_NUMBERS,
    "order": NOT_NUMBERS,
    "count": {"time"},
    "weight": NOT_NUMBERS,
}
LABEL_FIELDS = ("page", "state", "topic")  # Text ranks before numbers, such as a page number.


class UnknownLayoutError(OptionError):
    """The input lacks the columns or the line format that a reader requires."""


def normalize_name(name: object) -> str:
    """Return a column name without case, punctuation or the container that analytics tools put it in."""
    return re.sub(rf"{PROPERTIES_PREFIX}|{EVENT_LIST_PREFIX}|[\W_]", "", str(name).lower())


def check_columns(columns: Columns | None, vocabulary: Iterable[str]) -> dict[str, str | None]:
    """Validate the `columns` option."""
    columns = columns or {}
    if isinstance(columns, Mapping):
        columns = {FIELD_SYNONYMS.get(field, field): name for field, name in columns.items()}
        if columns.keys() <= set(vocabulary):
            return columns
    raise OptionError(
        f"columns must map fields to column names; got {columns!r:.100}. Write ",
        Option("columns", {"visitor": "Customer no"}),
        f". The fields are {', '.join(vocabulary)}.",
    )


@cache
def compile_names(usual_names: str) -> re.Pattern[str]:
    """Compile a vocabulary entry. A match's `lastindex` is its rank."""
    return re.compile("|".join(f"({name})" for name in usual_names.split()))


def resolve_columns(
    names: Iterable[str], vocabulary: Mapping[str, str], columns: Columns, table: pl.DataFrame | None = None
) -> Fields:
    """Return the columns among `names` of each field that is present.

    `columns` overrides `vocabulary`. Value types are checked only if `table` is given.
    """
    names = sorted(names, key=lambda name: "." in name)  # A top-level column ranks before a nested one.
    by_key = {normalize_name(name): name for name in reversed(names)}
    reserved = {normalize_name(name) for name in columns.values()}
    keys = [key for key in by_key if key and key not in reserved]
    fields = {}
    for field, usual_names in vocabulary.items():
        name = columns.get(field)
        if field not in columns:
            matches = filter(None, map(compile_names(usual_names).fullmatch, keys))
            candidates = [
                by_key[match[0]] for match in sorted(matches, key=lambda match: match.lastindex or 0)
            ]
            fields[field] = candidates if table is None else _rank_by_type(candidates, field, table)
        elif name is not None and normalize_name(name) in by_key:
            fields[field] = [name if name in names else by_key[normalize_name(name)]]
    return {field: candidates for field, candidates in fields.items() if candidates}


def _rank_by_type(candidates: list[str], field: str, table: pl.DataFrame) -> list[str]:
    if field not in EXCLUDED_TYPES:
        return candidates
    types = {name: infer_value_type(table[name]) for name in candidates}
    allowed = [name for name in candidates if types[name] not in EXCLUDED_TYPES[field]]
    return sorted(allowed, key=lambda name: field in LABEL_FIELDS and types[name] == "number")


def resolve_table_columns(
    table: pl.DataFrame, vocabulary: Mapping[str, str], columns: Columns, file_name: str
) -> Fields:
    """Resolve the columns of a whole table. Raise `UnknownLayoutError` if one in `columns` is absent."""
    fields = resolve_columns(table.columns, vocabulary, columns, table)
    for field, name in columns.items():
        if name and field not in fields:
            raise make_missing_column_error([f"{field} ({name!r})"], table.columns, file_name)
    return fields


def make_missing_column_error(missing_fields: list[str], names: list[str], file_name: str) -> OptionError:
    """Return the error for required fields that no column among `names` holds."""
    return UnknownLayoutError(
        f"{file_name} has no column for {' or '.join(missing_fields)} among {names!s:.400}. Name it with ",
        Option("columns", {missing_fields[0].split()[0]: ...}),
        ".",
    ).with_choices({"columns": names})


def make_unused_column_error(name: str, field: str, names: list[str], file_name: str) -> OptionError:
    """Return the error for an unused column that would change the result if it held `field`."""
    return OptionError(
        f"Column {name!r} of {file_name} may hold the {field}, which changes the result. To use it, pass ",
        Option("columns", {field: name}),
        "; to ignore it, ",
        Option("columns", {field: None}),
        ".",
    ).with_choices({"columns": names})


def make_ambiguous_column_error(
    candidates: list[str], field: str, names: list[str], file_name: str
) -> OptionError:
    """Return the error for several columns that may each hold `field`."""
    return OptionError(
        f"Each of the columns {candidates} of {file_name} may hold the {field}. Choose one, as in ",
        Option("columns", {field: candidates[0]}),
        " or ",
        Option("columns", {field: candidates[1]}),
        ".",
    ).with_choices({"columns": names})
