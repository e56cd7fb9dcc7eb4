"""The cells of one block, resolved into the fields of a request."""

import re
from statistics import fmean

import polars as pl

from workbench._utils.errors import Option, OptionError
from workbench.io.columns import (
    EXPLICIT_ID,
    Columns,
    make_ambiguous_column_error,
    make_missing_column_error,
    make_unused_column_error,
    normalize_name,
    resolve_columns,
)
from workbench.io.factorization import Factorized, factorize
from workbench.io.logs import sources
from workbench.io.logs.addresses import IP_ADDRESS
from workbench.io.logs.identity import PLACEHOLDER
from workbench.io.records import ColumnSelector, flatten_table
from workbench.io.values import (
    TIME,
    clean_attribute,
    clean_ids,
    clean_text,
    infer_value_type,
    sample_values,
    to_text,
)

MIN_DISTINCT_ID_SHARE = 0.9  # Of a column of event ids.
MIN_VALID_SHARE = 0.9  # Of a column's values, for a field that is recognized by them.
MIN_CONSECUTIVE_SHARE = 0.9  # Of the steps in an order column.
MAX_ADDRESSES_PER_PERSON = 1.25
MIN_PAGES_PER_PERSON = 1.5
ORDER_RADIX = 1024  # Combines several order columns into one.
KEPT_PREFIX = "kept: "  # Separates a kept column from a field of the same name.
ROW_INDEX = "\0row"
SAMPLE_ROW_COUNT = 5000
ID_FIELDS = ["visitor", "cookie", "session", "alias"]
OWNER_FIELDS = "session", "visitor", "cookie", "forwarded", "address"
TEXT_TYPES = pl.String, pl.Categorical, pl.Enum
EVENT_NAME = re.compile(r"\$?(?:(?:page[ _-]?)?view(?:ed)?|page.?(?:load|ping)|pv|[ck]lick|scroll|track)$")
HIT_TYPES = {"page", "event"}  # Either alone may be a type of content.
# A column holds one of these fields if it has a typical value, and nine in ten of its values are valid.
VALUE_PATTERNS = {
    "status": (r"^200\b", r"^[1-5][012359][0-9](?:$|\.0$| \D)"),
    "method": ("^GET$", "^[A-Z]{3,8}$"),
    "agent": ("^Mozilla/", r"\w/"),
    "time_suffix": ("(?i)PM|[+-]", r"(?i)^(?:[AP]M|[+-][01][0-9]:[0-9][05])$"),
    "time": (":", TIME),
    "address": (r"[.:]", IP_ADDRESS),
    "page": ("^/", "^/"),
}
UNAMBIGUOUS_FIELDS = "event", "order", "method", "agent"  # An event column then requires `views`.
REPLACEABLE_FIELDS = "visitor", "address", "time", "page"
AMBIGUOUS_ID_NAMES = {"id", "uuid", "requestid", "pageviewid", "viewid", "logid"}


def expand_lists(
    lines: pl.DataFrame, table: pl.DataFrame, columns: Columns, select: ColumnSelector
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Flatten `table`. A list that holds the pages or times gives a row per item, any other its first item.

    Returns the row of `lines` for each new row, and the new rows.
    """
    table = flatten_table(table, select)
    while lists := [column.name for column in table if column.dtype == pl.List]:
        first_items = _take_first_items(table, select)
        fields = sources.resolve_log_columns(first_items.columns, columns)[1]
        paths = [f"{name}." for field in ("page", "request", "time") for name in fields.get(field, [])[:1]]
        event_lists = [name for name in lists if any(path.startswith(f"{name}.") for path in paths)]
        if not event_lists:
            return lines, first_items
        if any(not table[name].list.len().equals(table[event_lists[0]].list.len()) for name in event_lists):
            raise ValueError(f"The lists in columns {event_lists} must have equal lengths in each row.")
        table = table.with_row_index(ROW_INDEX).explode(event_lists, empty_as_null=True)
        lines = lines[table.drop_in_place(ROW_INDEX)]
        table = flatten_table(table, select)
    return lines, table


def _take_first_items(table: pl.DataFrame, select: ColumnSelector) -> pl.DataFrame:
    while lists := [column.list.first() for column in table if column.dtype == pl.List]:
        table = flatten_table(table.with_columns(lists), select)
    return table


class RequestTable:
    """A flat `table` from a `source`, with the columns of each field and each kept column in `fields`."""

    def __init__(self, table: pl.DataFrame, is_valid: pl.Series, columns: Columns, keep: list[str]) -> None:
        self.columns = columns
        self.sample = table[is_valid.arg_true().gather_every(is_valid.sum() // SAMPLE_ROW_COUNT + 1)]  # type: ignore[arg-type]
        self.source, self.fields = sources.resolve_log_columns(table.columns, columns, self.sample)
        kept = {
            KEPT_PREFIX + name: name for name in (keep if "referrer" in self.fields else [*keep, "source"])
        }
        self.fields |= resolve_columns(table.columns, kept, kept)
        self.settings = sources.SOURCES[self.source]
        if self.settings.get("encoded_twice"):
            table = table.with_columns(pl.col(pl.String).str.replace_all("%25", "%", literal=True))
        self.table = table

    def get_column_roles(self) -> dict[str, str]:
        """Return the fields that each column holds, or "" if it is unused."""
        return {
            name: " and ".join(
                field.partition(":")[0] for field, names in self.fields.items() if name in names
            )
            for name in self.table.columns
        }

    def check_columns(self, file_name: str) -> None:
        """Raise `OptionError` if a required column is absent, or an unused one could change the result."""
        names = self.table.columns
        missing_fields = sources.find_missing_fields(self.fields, self.columns)
        if missing_fields:
            raise make_missing_column_error(missing_fields, names, file_name)
        # An id that repeats among different requests belongs to a user or a product.
        if self._has_ambiguous_event_id():
            requests = self.factorize_fields(
                ["repeat", *ID_FIELDS, "address", "time", "date", "page", "request"]
            )
            ids = requests.rows["repeat"].drop_nulls()
            if ids.n_unique() <= MIN_DISTINCT_ID_SHARE * len(ids):
                del self.fields["repeat"]
        count_columns = self.fields.pop("count", [])
        if self.source != sources.GENERIC_SOURCE:
            return
        for name in sources.get_unused_columns(count_columns, self.fields):
            if (to_text(self.table[name]).cast(float, strict=False) != 1).any():
                raise OptionError(
                    f"Column {name!r} of {file_name} may hold a frequency or a weight, but each row of a log "
                    "counts once. Repeat the rows, or use read_counts, or ignore the column with ",
                    Option("columns", {"count": None}),
                    ".",
                ).with_choices({"columns": names})
        for name, role in self.get_column_roles().items():
            field = self._infer_field(name) if role in ("", "kept", "host") else None
            if not field or field in self.columns or not self._changes_result(name, field):
                continue
            if field in UNAMBIGUOUS_FIELDS:
                self.fields[field] = [name]
            elif field in self.fields:
                raise make_ambiguous_column_error([name, self.fields[field][0]], field, names, file_name)
            else:
                raise make_unused_column_error(name, field, names, file_name)

    def _infer_field(self, name: str) -> str | None:
        """Return the field that an unused column appears to hold."""
        values = sample_values(self.sample[name])
        distinct = set(map(str.lower, values))
        if any(map(EVENT_NAME.match, distinct)) or distinct >= HIT_TYPES:
            return "event"
        for field, (typical, valid) in VALUE_PATTERNS.items():
            if (
                re.search(typical, "\n".join(values), re.MULTILINE)
                and fmean(bool(re.search(valid, value)) for value in values) >= MIN_VALID_SHARE
            ):
                return field
        if self._is_step_counter(name):
            return "order"
        if (
            "cookie" in self.fields
            or len(distinct) < 2
            or distinct == {"0", "1"}
            or not self._changes_result(name, "visitor")
        ):
            return None
        is_named = resolve_columns([name], {"visitor": sources.PERSON_NAMES}, {}, self.sample)
        value_type = infer_value_type(self.sample[name])
        may_be_id = value_type == "text" or (value_type == "number" and re.fullmatch(EXPLICIT_ID, name))
        is_person = is_named or value_type == "email" or (may_be_id and self._subdivides_addresses(name))
        return "visitor" if is_person else None

    def _changes_result(self, name: str, field: str) -> bool:
        """Return whether the unused column `name` has information on `field` that the used columns lack."""
        if field == "status" and not to_text(self.table[name]).str.contains("^[345]").any():
            return False
        if field == "time_suffix":
            return to_text(self.get_column("time").head(100)).str.contains(r"^[^+]*[0-9]:[0-9:.]+$").any()
        if field not in self.fields or field not in REPLACEABLE_FIELDS:
            return field not in (*self.fields, "time", "address", "page")
        # A used column may be a constant, such as a role, or a visitor's attribute, such as the sign-up time.
        scope = [self._get_first_column_name(*OWNER_FIELDS)] if field in ("time", "page") else []
        used_count = self.sample.n_unique([*scope, *self.fields[field]])
        return (
            used_count == (self.sample.n_unique(scope) if scope else 1) < self.sample.n_unique([*scope, name])
        )

    def _get_first_column_name(self, *fields: str) -> str:
        """Return the best column of the first of `fields` that is present."""
        return next(self.fields[field][0] for field in fields if field in self.fields)

    def _is_step_counter(self, name: str) -> bool:
        """Return whether a column numbers each visitor's rows consecutively, but not in file order."""
        rows = self.table.head(SAMPLE_ROW_COUNT)
        if infer_value_type(rows[name]) != "number":
            return False
        owner = self._get_first_column_name(*OWNER_FIELDS)
        steps = pl.DataFrame({"owner": rows[owner], "step": to_text(rows[name]).cast(float, strict=False)})
        increment = pl.col("step").diff().over("owner")
        consecutive_share = steps.sort("step").select((increment == 1).mean()).item() or 0
        return consecutive_share >= MIN_CONSECUTIVE_SHARE and steps.select((increment < 0).any()).item()

    def _subdivides_addresses(self, name: str) -> bool:
        """Return whether a column's values are like people: each has about one address and several pages."""
        if "session" in self.fields or "visitor" in self.fields:
            return False
        address = self._get_first_column_name("forwarded", "address")
        page = self._get_first_column_name("page", "request")
        rows = self.sample.drop_nulls(name)
        value_count = rows[name].n_unique()
        return (
            value_count > rows[address].n_unique()
            and rows.n_unique([name, address]) <= MAX_ADDRESSES_PER_PERSON * value_count
            and rows.n_unique([name, page]) >= MIN_PAGES_PER_PERSON * max(value_count, rows[page].n_unique())
        )

    def _has_ambiguous_event_id(self) -> bool:
        return (
            "repeat" not in self.columns
            and normalize_name(self.get_column("repeat").name) in AMBIGUOUS_ID_NAMES
        )

    def get_column(self, field: str) -> pl.Series:
        """Return the best column of a field as it is stored, or an empty one."""
        return self.table[self.fields[field][0]] if field in self.fields else pl.Series()

    def factorize_fields(self, fields: list[str]) -> Factorized:
        """Return the distinct combinations of some fields, cleaned."""
        names = dict.fromkeys(name for field in fields for name in self.fields.get(field, []))
        used = [self.table[name] for name in names] or [pl.repeat(None, len(self.table), eager=True)]
        codes, rows = factorize(pl.DataFrame(used))
        return Factorized(codes, pl.select(self._clean_field(field, rows).alias(field) for field in fields))

    def _clean_field(self, field: str, rows: pl.DataFrame) -> pl.Expr:
        columns = [rows[name] for name in self.fields.get(field, [])]
        if not columns:
            return pl.repeat(None, len(rows), dtype=pl.String)
        if field.startswith(KEPT_PREFIX):
            return pl.lit(clean_attribute(columns[0]) if columns[0].dtype in TEXT_TYPES else columns[0])
        values = [
            clean_ids(column, field) if field in ID_FIELDS else clean_text(column) for column in columns
        ]
        if field == "purpose":
            return pl.concat_str((f" {value.name}=" + value for value in values), ignore_nulls=True)
        if field in (*ID_FIELDS, "address"):
            values = [value.set(value.str.contains(PLACEHOLDER), None) for value in values]
        return pl.coalesce(*values, pl.lit(self.settings.get("defaults", {}).get(field), pl.String))

    def compute_row_keys(self) -> dict[str, pl.Series | pl.Expr]:
        """Return the `order` of rows with equal times, and the `event_key` of all deliveries of an event.

        An id `is_weak` if it is a small number, which may be a type of event, or a short value under a name
        such as `id`, which may be a product. The key of a weak id includes the time.
        """
        columns: dict[str, pl.Series | pl.Expr] = {}
        for name in self.fields.get("order", []):
            rank = to_text(self.table[name]).cast(float, strict=False).cast(int, strict=False)
            if rank.count() > rank.null_count():  # Unlike the id of a purchase.
                columns["order"] = columns.get("order", 0) * ORDER_RADIX + rank.fill_null(0)
        if "repeat" in self.fields:
            codes, rows = self.factorize_fields(["repeat", *ID_FIELDS, "page", "event"])
            is_weak = rows["repeat"].str.contains(
                "^.{1,15}$" if self._has_ambiguous_event_id() else "^-?[0-9]{1,3}$"
            )[codes]
            keys = pl.lit(rows.hash_rows()[codes])
            columns["event_key"] = (
                pl.when(is_weak).then(keys ^ pl.col("time").hash()).when(~is_weak).then(keys)
            )
            columns["is_weak"] = is_weak
        return columns
