"""The known sources of logs, and the fields of a request among a table's columns."""

import re
import tomllib
from collections.abc import Iterable
from importlib.resources import files

import polars as pl

from workbench.io.columns import (
    PROPERTIES_PREFIX,
    Columns,
    Fields,
    compile_names,
    normalize_name,
    resolve_columns,
)

_ROWS = tomllib.loads(files(__package__).joinpath("sources.toml").read_text("utf-8"))
SOURCES = {name: _ROWS.get(row.get("extends"), {}) | row for name, row in _ROWS.items()}
GENERIC_SOURCE = "a table"
VOCABULARY = {field: names for field, names in SOURCES[GENERIC_SOURCE].items() if field != "signature"}
PERSON_NAMES = (
    ".*(?:user|login|account|member|customer|client|person|student|learner|participant|respondent|subject"
    "|employee|patient|actor|player|subscriber|reader|viewer|buyer|shopper|email|fullname|visitor|visid)"
    "(?:id|no|nr|number|name|key|uuid|hash|code|address|low)?"
)
CONTAINER_NAMES = "properties eventproperties context request headers httprequest"
# Every name that any source could use.
KNOWN_NAMES = " ".join(
    [PERSON_NAMES, CONTAINER_NAMES]
    + [row.get(key, "") for row in _ROWS.values() for key in [*VOCABULARY, "signature", "page_containers"]]
)
MAX_UNKNOWN_COLUMNS = 30
REQUIRED_FIELDS = {
    "visitor": {"visitor", "cookie", "address", "forwarded", "session"},
    "time": {"time", "date"},
    "page": {"page", "request"},
}
# (requirement, field, the field that replaces it if nothing meets the requirement)
FALLBACKS = ("page", "page", "category"), ("page", "page", "event"), ("visitor", "address", "host")
COALESCED_FIELDS = ("visitor", "address", "forwarded", "purpose")


def select_columns(user_names: list[str], names: list[str]) -> list[str]:
    """Return the `names` to read: those that may be used, and the least nested of the others."""
    user_keys = set(map(normalize_name, user_names + [name.partition(".")[0] for name in user_names]))
    keys = {name: normalize_name(name) for name in names}
    pattern = compile_names(KNOWN_NAMES)
    unknown = [name for name, key in keys.items() if key not in user_keys and not pattern.fullmatch(key)]
    skipped = set(sorted(unknown, key=lambda name: name.count("."))[MAX_UNKNOWN_COLUMNS:])
    return [name for name in names if name not in skipped]


def resolve_log_columns(
    names: Iterable[str], columns: Columns, table: pl.DataFrame | None = None
) -> tuple[str, Fields]:
    """Return the source that has these columns, and the columns of each field."""
    names = list(names)
    keys = set(map(normalize_name, names))
    source = next(
        source
        for source, row in SOURCES.items()
        if all(keys.intersection(choices.split("|")) for choices in row["signature"].split())
    )
    row = {} if source == GENERIC_SOURCE else SOURCES[source]
    fields = resolve_columns(names, {field: row.get(field, "") for field in VOCABULARY}, columns, table)
    unused = get_unused_columns(names, fields)
    if row and "page" in fields:
        unused = [name for name in unused if not re.match(PROPERTIES_PREFIX, name.lower())]
    vocabulary = {
        field: usual for field, usual in VOCABULARY.items() if field not in fields and row.get(field) != ""
    }
    for field, candidates in resolve_columns(unused, vocabulary, columns, table).items():
        fields[field] = candidates if field in COALESCED_FIELDS else candidates[:1]
    if columns.get("page") and "category" not in columns:
        fields.pop("category", None)
    has_page_container = keys.intersection(row.get("page_containers", "").split())
    for requirement, field, fallback in FALLBACKS:
        is_met = REQUIRED_FIELDS[requirement] & fields.keys() or (
            requirement == "page" and has_page_container
        )
        if not is_met and fallback in fields and field not in columns:
            # A known source's events stay events, since its pages may be in another file.
            fields[field] = fields[fallback] if "views" in row else fields.pop(fallback)
    return source, fields


def get_unused_columns(names: Iterable[str], fields: Fields) -> list[str]:
    """Return the `names` that hold no field."""
    used = set().union(*fields.values())
    return [name for name in names if name not in used]


def find_missing_fields(fields: Fields, columns: Columns) -> list[str]:
    """Return the fields that are required, or that the user named, and were not found."""
    required = [
        name
        for name, choices in REQUIRED_FIELDS.items()
        if not choices & fields.keys() and not columns.get(name)
    ]
    return required + [
        f"{field} ({name!r})" for field, name in columns.items() if name and field not in fields
    ]
