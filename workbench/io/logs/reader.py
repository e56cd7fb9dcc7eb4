"""Reading logs and event tables, with an outcome for every line."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import chain, islice
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import polars as pl

from workbench._utils.errors import Option, OptionError
from workbench._utils.tasks import iter_tasks
from workbench.io.columns import Columns, check_columns
from workbench.io.factorization import Factorized, concatenate_factorized
from workbench.io.inputs import Source, open_inputs
from workbench.io.logs import ambiguity_checks, ordering, sources
from workbench.io.logs.batches import NO_CONSENT, NO_PAGE, NO_VISITOR, READ, Batch, parse_block
from workbench.io.logs.blocks import OUTCOME, REJECTED, iter_blocks
from workbench.io.logs.fields import KEPT_PREFIX
from workbench.io.logs.formats import SKIPPED_WORKSHEET, compile_pattern
from workbench.io.logs.identity import HAS_NO_ID, VISITOR_OPTIONS, resolve_visitors
from workbench.io.logs.log import SIMULATION_AGENT, Log, make_ledger
from workbench.io.logs.urls import decode_paths
from workbench.io.recipes import get_recipe
from workbench.io.times import TimeParser
from workbench.io.values import list_names

MAX_LISTED_REJECTIONS = 100_000  # The ledger counts all of them.
MAX_SILENT_SHARE = 0.01
NO_ID = "no client address or id"
MISSING_COLUMN_OUTCOMES = {NO_ID, NO_PAGE, NO_VISITOR, NO_CONSENT, REJECTED + SKIPPED_WORKSHEET}


def read_log(
    source: Source,
    *,
    columns: Columns | None = None,
    views: str | Iterable[str] | None = None,
    keep: str | Iterable[str] | None = None,
    pattern: str | re.Pattern[str] | None = None,
    visitor: str = "auto",
    dayfirst: bool | None = None,
    timezone: str = "UTC",
    time_format: str | None = None,
    keep_query: bool | None = None,
    encoding: str = "utf-8-sig",
    like: Any = None,
) -> Log:
    """Read access logs or event tables.

    Warns if over 1% of the lines are rejected, or if any row lacks its visitor or page.

    Parameters
    ----------
    source : path, directory, glob, list of these, or DataFrame
        The logs. Compressed files and archives are unpacked.
    columns : dict, optional
        Fields with an unusual column name, as in ``{"visitor": "Customer no"}``. None omits a field.
    views : list of str, optional
        The events that are page views. A known source needs none.
    keep : list of str, optional
        Columns to copy to `sessions.details`.
    pattern : str, optional
        For other lines: ``"{address} [{time}] {page}"``, an nginx log_format, or a regular expression.
    visitor : {"auto", "address+agent", "address"}
        "auto" is the user id, else the cookie, else address and agent.
    dayfirst : bool, optional
        Whether 01/02/2024 is in February. Needed only if no date in the log settles it.
    timezone : str
        The zone of times without an offset, and of the days in a report.
    time_format : str, optional
        A strftime format for unusual times.
    keep_query : bool, optional
        Whether query strings are part of a page. By default they are not, unless little else differs.
    encoding : str
        The files' text encoding.
    like : fitted model, optional
        Supplies the options that are not passed.

    Returns
    -------
    Log
    """
    arguments = {
        "columns": check_columns(columns, sources.VOCABULARY) or None,
        "views": list_names(views) or None,
        "keep": list_names(keep) or None,
        "pattern": getattr(pattern, "pattern", pattern),
        "visitor": visitor,
        "dayfirst": dayfirst,
        "timezone": timezone,
        "time_format": time_format,
        "keep_query": keep_query,
        "encoding": encoding,
    }
    defaults = read_log.__kwdefaults__ or {}
    passed = get_recipe(like).get("reading", {}) | {
        name: value for name, value in arguments.items() if value != defaults[name]
    }
    if visitor not in VISITOR_OPTIONS:
        raise OptionError(
            f"visitor must be one of {VISITOR_OPTIONS}; got {visitor!r}. To name a column, pass ",
            Option("columns", {"visitor": visitor}),
            ".",
        )
    log = _build_log(*_parse_source(source, defaults | passed), passed, like)
    ambiguity_checks.check_events(log)
    ambiguity_checks.check_times(log)
    for name in passed.get("keep", []):
        if KEPT_PREFIX + name not in log.extras:
            raise ValueError(f"There is no column {name!r} to keep among {list(log.column_roles)!s:.400}.")
    if log.warning:
        warnings.warn(
            f"{log.warning} See read_log(...).rejected.", skip_file_prefixes=(str(Path(__file__).parents[2]),)
        )
    return log


def _parse_source(source: Source, options: dict[str, Any]) -> tuple[list[Batch], list[Path], str]:
    """Return the batches, the paths to which their file indices refer, and the name of the source."""
    columns = options["columns"] or {}
    select = partial(sources.select_columns, list_names([*columns.values(), *(options["keep"] or [])]))
    inputs, name = open_inputs(source, options["encoding"], select)
    time_parser = TimeParser(options["timezone"], options["dayfirst"], options["time_format"])
    pattern = None if options["pattern"] is None else compile_pattern(options["pattern"], columns)
    paths: list[Path] = []
    blocks = iter_blocks(inputs, pattern, columns, select, paths)
    first_blocks = list(islice(blocks, 2))
    is_single = len(first_blocks) < 2
    parse = partial(parse_block, options=options, time_parser=time_parser, select=select)
    batches: list[Batch] = []
    remaining_count = MAX_LISTED_REJECTIONS
    for batch in iter_tasks(parse, chain(first_blocks, blocks), "Reading", 1 if is_single else None):
        if not is_single:  # A slice of a block's text would keep all of it in memory.
            batch.parts = [
                Factorized(codes, rows.cast({pl.String: pl.Categorical})) for codes, rows in batch.parts
            ]
        batch.rejected = batch.rejected.head(remaining_count) if remaining_count else batch.rejected.clear()
        remaining_count -= len(batch.rejected)
        batches.append(batch)
    if any(len(batch.rejected) for batch in batches):
        ambiguity_checks.check_rejected_share(pl.concat(batch.outcomes for batch in batches), paths)
    if not any(len(batch.requests) for batch in batches):
        raise ValueError(f"There are no requests in {name}. Expected a log or a table with at least one.")
    return batches, paths, name


def _build_log(batches: list[Batch], paths: list[Path], name: str, options: dict[str, Any], like: Any) -> Log:
    # Popping frees each block's part as soon as it is merged.
    (client_codes, clients), (page_codes, pages), (extra_codes, extras) = (
        concatenate_factorized([batch.parts.pop(0) for batch in batches]) for _ in range(3)
    )
    requests = pl.concat([batch.requests for batch in batches], how="diagonal")
    requests = requests.with_columns(client=client_codes, page=page_codes, extra=extra_codes)
    requests, duplicate_counts = ordering.drop_duplicates(ordering.resolve_date_order(requests, paths))
    line_counts = Counter(duplicate_counts)
    for outcome, count in pl.concat(batch.outcomes for batch in batches)["outcome", "count"].rows():
        line_counts[outcome] += count
    line_counts[READ] = len(requests)
    requests = ordering.sort_requests(requests)
    times, client_codes, page_codes, extra_codes = map(
        np.asarray, requests["time", "client", "page", "extra"]
    )

    batches_read = [batch for batch in batches if batch.column_roles]
    layouts = list(dict.fromkeys(batch.source for batch in batches_read))
    unique_sessions = all(sources.SOURCES.get(layout, {}).get("unique_sessions") for layout in layouts)
    clients = resolve_visitors(clients, client_codes, times, options.get("visitor", "auto"), unique_sessions)
    # Integer ids stay integers, so that they join to the user's table.
    for field in set.intersection(*(batch.integer_ids for batch in batches)) - {"alias"}:
        ids = clients[field.replace("cookie", "visitor")]
        if not ids.str.contains(r"[^0-9-]|.-|^.{19}").any():
            clients = clients.with_columns(ids.cast(pl.Int64))
    column_roles: dict[str, str] = {}
    for batch in batches:
        column_roles |= {
            column: role or column_roles.get(column, "") for column, role in batch.column_roles.items()
        }
    if "views" not in options and {role for role in column_roles.values() if "page" in role} == {
        "event and page"
    }:
        pages = pages.with_columns(is_view=True)  # With no pages in any file, the events are the steps.
    if SIMULATION_AGENT in clients["agent"] and "simulated" not in name:
        name += " (simulated)"
    rejected = pl.concat(batch.rejected for batch in batches).select(
        file=pl.lit(pl.Series(map(str, paths))).gather("file"),
        line=pl.col("line").cast(int),
        reason=OUTCOME.str.strip_prefix(REJECTED),
        text="text",
    )
    return Log(
        times=times,
        client_codes=client_codes,
        page_codes=page_codes,
        extra_codes=extra_codes,
        clients=clients,
        pages=pages.with_columns(decode_paths(pages["path"])),
        extras=extras.with_columns(decode_paths(extras["referrer"])),
        ledger=make_ledger({READ: 0} | dict(sorted((+line_counts).items())), "lines", name),
        rejected=rejected.to_pandas(),
        source=name,
        layouts=layouts,
        column_roles=column_roles,
        options=options,
        timezone=mode(batch.timezone for batch in batches_read),
        warning=_describe_loss(line_counts, Factorized(client_codes, clients).evaluate(HAS_NO_ID).sum()),
        like=like,
    )


def _describe_loss(line_counts: dict[str, int], unidentified_count: int) -> str:
    """Return a sentence on the lines that are lost, or "" if they are few and none lacks a column."""
    lost = {
        outcome: count for outcome, count in line_counts.items() if outcome.startswith((REJECTED, NO_CONSENT))
    }
    line_count = sum(lost.values()) + line_counts[READ]
    if unidentified_count:
        lost[NO_ID] = unidentified_count
    lost_count = sum(lost.values())
    if lost_count <= MAX_SILENT_SHARE * line_count and MISSING_COLUMN_OUTCOMES.isdisjoint(lost):
        return ""
    reasons = "; ".join(
        f"{outcome.removeprefix(REJECTED)}: {count:,}" for outcome, count in sorted(lost.items())
    )
    return (
        f"{lost_count:,} of {line_count:,} lines ({lost_count / line_count:.1%}) were rejected ({reasons})."
    )
