"""The work on one block: validate each line, and store the valid ones compactly."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from workbench.io.columns import normalize_name
from workbench.io.delimited import CELL_SEPARATOR
from workbench.io.factorization import Factorized
from workbench.io.logs.blocks import OUTCOME, REJECTED, Block
from workbench.io.logs.fields import ID_FIELDS, KEPT_PREFIX, RequestTable, expand_lists
from workbench.io.logs.sources import GENERIC_SOURCE
from workbench.io.logs.urls import normalize_pages
from workbench.io.records import ALL_NULL, ColumnSelector
from workbench.io.times import TimeParser
from workbench.io.values import to_text

READ = "read as a request"
NOT_HTTP = "rejected: not an HTTP request"
INVALID_TIME = "rejected: unreadable time"
NO_PAGE = "rejected: no page"
NO_VISITOR = "rejected: no visitor"
NO_CONSENT = "names no visitor"  # A known source omits the id on purpose.
UNNAMED_EVENT = "(empty)"  # Some tables name all events but their page views.
CLIENT_FIELDS = [*ID_FIELDS, "address", "forwarded", "agent"]
PAGE_FIELDS = [
    "page",
    "request",
    "query",
    "method",
    "status",
    "host",
    "event",
    "category",
    "purpose",
    "campaign",
]


@dataclass
class Batch:
    """The requests of one block, and the outcomes of its lines.

    Attributes
    ----------
    requests : DataFrame
        `file`, `time`, and those of `fold`, `order`, `event_key` and `is_weak` that the block has. If the
        order of day and month matters, also `month_first`, `timestamp` and `line`.
    parts : list of Factorized
        The requests' clients, pages and extras.
    outcomes : DataFrame
        For each `file` and `outcome`: the `count` of lines, the first `line` and its `text`, and `expected`.
    rejected : DataFrame
        `file`, `line`, `text` and `outcome` of each rejected line.
    integer_ids : set of str
        The id fields that were stored as numbers.
    """

    requests: pl.DataFrame
    parts: list[Factorized]
    outcomes: pl.DataFrame
    rejected: pl.DataFrame
    source: str
    column_roles: dict[str, str]
    integer_ids: set[str]
    timezone: str


def parse_block(block: Block, options: dict, time_parser: TimeParser, select: ColumnSelector) -> Batch:
    """Parse a block with the `options` of `read_log`."""
    lines, cells = block.parse()
    columns = options["columns"] or {}
    is_inspected = not block.format.has_fixed_columns
    if is_inspected:
        lines, cells = expand_lists(lines, cells, columns, select)
    table = RequestTable(cells, lines["outcome"].is_null() & is_inspected, columns, options["keep"] or [])
    if "outcome" in table.settings:
        lines = lines.with_columns(OUTCOME.cast(pl.String).fill_null(table.settings["outcome"]))
    is_candidate = lines["outcome"].is_null().to_numpy()
    if is_candidate.any():
        table.check_columns(block.file_name)
    clients = table.factorize_fields([*CLIENT_FIELDS, "device"])
    pages = _factorize_pages(table, options)
    extra_codes, extras = table.factorize_fields(
        ["referrer", *(field for field in table.fields if KEPT_PREFIX in field)]
    )
    extras = extras.with_columns(
        pl.col("referrer").replace("$direct", None).str.replace(r"[?;].*|#[^!/].*", "")
    )
    times, timezone = _parse_times(table, time_parser)

    has_no_path = pl.col("path").is_null()
    has_no_time = times.drop("fold", "timestamp", strict=False).select(ALL_NULL).to_series()
    rejection_masks = {
        INVALID_TIME: has_no_time.to_numpy(),
        NOT_HTTP: pages.evaluate(has_no_path & pl.col("has_request_line")),
        NO_PAGE: pages.evaluate(has_no_path),
        NO_VISITOR if table.source == GENERIC_SOURCE else NO_CONSENT: clients.evaluate(
            pl.all_horizontal(pl.col(CLIENT_FIELDS).is_null())
        ),
    }
    is_read = is_candidate & ~np.any(list(rejection_masks.values()), axis=0)
    reasons = (
        pl.when(pl.Series(fault[~is_read])).then(pl.lit(reason)) for reason, fault in rejection_masks.items()
    )
    other_lines = lines.filter(~is_read).with_columns(pl.coalesce(OUTCOME.cast(pl.String), *reasons))
    if lines["text"].dtype == pl.Null:  # A typed table has no lines, so its fields are shown.
        values = [
            to_text(table.get_column(field).filter(~is_read))
            for field in table.fields
            if KEPT_PREFIX not in field
        ]
        other_lines = other_lines.with_columns(
            text=pl.concat_str(values or pl.lit(""), separator=", ", ignore_nulls=True)
        )
    # The replacement copies the text, which frees the block.
    other_lines = other_lines.with_columns(
        pl.col("text").str.head(500).str.replace_many({CELL_SEPARATOR: ", "})
    )
    outcomes = other_lines.group_by("file", "outcome").agg(pl.col("line", "text").first(), count=pl.len())

    requests = times.with_columns(lines["file"], **table.compute_row_keys())
    if "month_first" in requests:
        requests = requests.with_columns(lines["line"])
    requests = requests.drop([] if times["fold"].count() else "fold").filter(is_read)
    read_counts = requests.group_by("file").len("count").with_columns(outcome=pl.lit(READ))
    return Batch(
        requests=requests,
        parts=[part.filter(is_read) for part in (clients, pages, Factorized(extra_codes, extras))],
        outcomes=pl.concat([outcomes, read_counts], how="diagonal").with_columns(
            expected=pl.lit(block.format.expected)
        ),
        rejected=other_lines.filter(OUTCOME.str.starts_with(REJECTED)),
        source=(table.source == GENERIC_SOURCE and block.format.name) or table.source,
        column_roles=table.get_column_roles() if is_read.any() else {},
        integer_ids={field for field in ID_FIELDS if table.get_column(field).dtype.is_numeric()},
        timezone=timezone,
    )


def _factorize_pages(table: RequestTable, options: dict) -> Factorized:
    codes, pages = table.factorize_fields(PAGE_FIELDS)
    views = options["views"] or table.settings.get("views")
    if "event" in table.fields and (views is None or UNNAMED_EVENT in views):
        unnamed_event = pl.when(pl.col("page").is_not_null()).then(pl.lit(UNNAMED_EVENT))
        pages = pages.with_columns(pl.col("event").fill_null(unnamed_event))
    return Factorized(codes, normalize_pages(pages, views, options["keep_query"]))


def _parse_times(table: RequestTable, time_parser: TimeParser) -> tuple[pl.DataFrame, str]:
    """Return each row's parsed time, and the time zone of the block."""
    column = table.get_column("time")
    if normalize_name(column.name) == table.settings.get("local_epoch"):
        column = pl.from_epoch(column.cast(float, strict=False).cast(int, strict=False))
    if (
        column.dtype == pl.Datetime
        and not (column.has_nulls() and "date" in table.fields)
        and "time_suffix" not in table.fields
    ):
        return time_parser.parse(column), time_parser.find_timezone(column)
    codes, distinct = table.factorize_fields(["time", "date", "time_suffix"])
    # A spreadsheet stores a time of day on this date.
    time = pl.col("time").str.strip_chars("[] ").str.strip_prefix("1899-12-31 ")
    if "date" in table.fields:
        date = pl.col("date").str.replace(r"[ T]00:00:00[.0]*$", "")
        time = pl.coalesce(pl.when(time.str.contains("^[0-9]{1,2}:")).then(date + " " + time), time, "date")
    text = distinct.select(time + (" " + pl.col("time_suffix")).fill_null("")).to_series()
    times = time_parser.parse(text)
    if "month_first" in times:
        times = times.with_columns(timestamp=text)
    return times[codes], time_parser.find_timezone(text)
