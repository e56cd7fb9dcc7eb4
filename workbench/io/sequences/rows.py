"""From a sequence table of any layout to rows with a list of states, a sequence and a visitor."""

import re
from dataclasses import replace
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
import polars as pl

from workbench._utils.count_tables import is_id_name
from workbench._utils.errors import Option, OptionError
from workbench.io.columns import (
    UnknownLayoutError,
    make_ambiguous_column_error,
    make_unused_column_error,
    normalize_name,
)
from workbench.io.records import ALL_NULL
from workbench.io.sequences.layout import SEQUENCE_NAMES, SINGLE_STATE_NAMES, Layout
from workbench.io.sequences.long import (
    FILE,
    OFFSET,
    PERIOD_NAMES,
    SEQUENCE,
    STATES,
    count_distinct,
    order_rows,
)
from workbench.io.sequences.states import SPELL, STATE_SEPARATOR, expand_spells, split_cells
from workbench.io.tables import ROW_LABEL
from workbench.io.values import TOTAL, clean_ids, clean_text, parse_counts

SAMPLE_SIZE = 100
MAX_REPEATED_VIEWS = 200_000_000
FREQUENCY_NAME = "frequency|freq|counts?|occurrences"
DURATION_NAME = "dur|duration|length|(?:day|week|month|year)s"
STATE_NAME = re.compile(f"{SINGLE_STATE_NAMES} {SEQUENCE_NAMES} .*[0-9].*".replace(" ", "|"))
SUMMED_COUNTS = {"totalconversions", "totalnull"}  # ChannelAttribution's journeys with and without one.


class Rows(NamedTuple):
    """Rows with `STATES`, `SEQUENCE`, `OFFSET`, the attributes, and `visitor` if the table has ids."""

    table: pl.DataFrame
    labels: pl.Series | None  # Of the positions that all sequences share.
    is_certain: bool  # Whether the column names rule out other data, such as counts.


def parse_rows(layout: Layout) -> Rows:
    """Reduce a wide table, a long table or a table with a sequence in one cell to `Rows`."""
    named_ids = layout.get_first_names("visitor", "session")
    ids = named_ids or _find_default_ids(layout)
    table = layout.table.with_columns(clean_ids(layout.table[name], "visitor") for name in ids)
    repeated_ids = [name for name in ids if table[name].is_duplicated().any()]
    sequences, labels = _parse_cells(layout, bool(repeated_ids))
    table = table.with_columns(sequences.alias(STATES)).drop(layout.states)
    layout = replace(layout, table=table)
    is_certain = bool(STATE_NAME.fullmatch(normalize_name(layout.states[0])))
    has_order = bool(layout.get_first_names("position", "time"))
    if len(layout.states) == 1 and sequences.list.len().max() == 1 and (ids or has_order):
        ids = repeated_ids or ids  # Beside a repeated id, one that differs in each row numbers the rows.
        layout = replace(
            layout, unused={name: value_type for name, value_type in layout.unused.items() if name not in ids}
        )
        _check_long_table(layout, ids)
        table, labels = order_rows(layout, ids or [FILE])
        is_certain &= has_order or "session" in layout.fields
    else:
        _check_wide_table(layout, sequences, bool(named_ids))
        ids = named_ids or [name for name in ids if name == layout.names[0] and _may_be_ids(table[name])]
        table = _repeat_rows(layout, bool(ids))
        for name in ids:
            table = table.remove(pl.col(name).str.contains(TOTAL))
        table = table.with_columns(pl.row_index(SEQUENCE), pl.lit(0).alias(OFFSET))
    for name in ids[:1]:
        table = table.drop({name}.intersection(named_ids)).with_columns(visitor=table[name])
    return Rows(table.drop(FILE), labels, is_certain)


def _find_default_ids(layout: Layout) -> list[str]:
    """Return an unused column that is named like an id, else the first, else any row labels."""
    names = sorted(layout.get_unused_names("text", "number", "email"), key=is_id_name, reverse=True)
    if not layout.get_first_names("count", "weight"):
        names += filter(ROW_LABEL.fullmatch, layout.unused)
    return [] if "visitor" in layout.columns else names[:1]


def _may_be_ids(column: pl.Series) -> bool:
    """Return whether values are distinct. Unsorted numbers may be frequencies, unless named like ids."""
    return column.is_unique().all() and (
        is_id_name(column.name) or column.cast(float, strict=False).is_sorted()
    )


def _parse_cells(layout: Layout, has_repeated_ids: bool) -> tuple[pl.Series, pl.Series | None]:
    """Return the list of states in each row, and their position labels if each has its own column."""
    cells = layout.table[layout.states[0]]
    if len(layout.states) > 1 or cells.dtype == pl.List:
        rows = layout.table.select(pl.concat_list(layout.states)).to_series()
        if cells.dtype == pl.List:
            return rows, None
        if cells.str.contains(f"^{SPELL}").any():
            return expand_spells(rows.list.join(STATE_SEPARATOR)).str.split(STATE_SEPARATOR), None
        return rows, pl.Series(layout.states)
    cells = cells.fill_null("")
    name = normalize_name(cells.name)
    # In a long table, "Shop > Hats" and "sign-in" are single states.
    is_single_state = name in SINGLE_STATE_NAMES.split() or "position" in layout.fields
    if (
        (has_repeated_ids and is_single_state)
        or (name == "state" and "position" in layout.fields)
        or "end" in layout.fields
    ):
        return cells.str.split(STATE_SEPARATOR), None
    may_be_joined = not has_repeated_ids or name in SEQUENCE_NAMES.split()
    return split_cells(expand_spells(cells), may_be_joined and not cells.str.starts_with("/").any()), None


def _check_long_table(layout: Layout, ids: list[str]) -> None:
    """Raise `OptionError` if the ids or the states are a guess, or a row may stand for several states."""
    table = layout.table
    id_count = count_distinct(table, *ids) if ids else len(table)
    has_other_columns = len(ids) != 1 or "time" in layout.fields or layout.unused
    if (
        has_other_columns
        and id_count == len(table) > 2
        and not layout.columns.keys() & {"visitor", "session"}
    ):
        raise UnknownLayoutError(
            f"No id repeats in {layout.file_name}, so each row would be a session of one state. "
            "Name the ids with ",
            Option("columns", {"visitor": ...}),
            " or ",
            Option("columns", {"session": ...}),
            ", or a column per position with ",
            Option("states"),
            ".",
        ).with_choices({"columns": layout.names})
    if ids and table[ids].select(ALL_NULL).to_series().any():
        raise ValueError(f"A row of {layout.file_name} has no value in the id column {ids[0]!r}.")
    # States that never change within an id may be an attribute, such as a federal state.
    is_constant = layout.unused and count_distinct(table, *ids, STATES) == id_count < len(table)
    candidate_columns = [
        name
        for name in layout.get_unused_names("text")
        if is_constant or name in layout.fields.get("state", [])
    ]
    if candidate_columns and "state" not in layout.columns:
        raise make_ambiguous_column_error(
            layout.states + candidate_columns, "state", layout.names, layout.file_name
        )
    # Beside an order, a duration is the time on a page.
    pattern = (
        FREQUENCY_NAME if layout.get_first_names("position", "time") else f"{FREQUENCY_NAME}|{DURATION_NAME}"
    )
    for name in layout.names:
        if re.fullmatch(pattern, name, re.IGNORECASE) and layout.columns.get("count", "") is not None:
            raise OptionError(
                f"Column {name!r} of {layout.file_name} may hold the number of times that a state repeats, "
                "but each row counts once. Repeat the rows, or use read_counts, or ignore the column with ",
                Option("columns", {"count": None}),
                ".",
            ).with_choices({"columns": layout.names})


def _check_wide_table(layout: Layout, sequences: pl.Series, has_ids: bool) -> None:
    """Raise an error if the rows are positions, or the first row is a second header."""
    first_name = layout.names[0]
    is_period = first_name in layout.get_first_names("position", "time") and PERIOD_NAMES.fullmatch(
        first_name.lower()
    )
    if is_period and len(layout.states) > 1 and not has_ids:
        raise OptionError(
            f"Each row of {layout.file_name} may be a {first_name}, and each column a sequence. "
            "Transpose the table, or read a sequence per row with ",
            Option("columns", {"position": None, "time": None}),
            ".",
        )
    first_row, *rows = sequences.head(SAMPLE_SIZE).fill_null([]).to_list()
    states = set().union(*rows)
    if len(set(first_row) - states) == len(layout.states) > 2 and len(states) < len(rows):
        raise ValueError(
            f"The first row of {layout.file_name}, {first_row!s:.200}, looks like a second header. Remove it."
        )


def _repeat_rows(layout: Layout, has_ids: bool) -> pl.DataFrame:
    """Repeat each sequence by its frequency. Raise `OptionError` if a column may or may not be one."""
    table = layout.table
    names = layout.fields.get("count", [])
    if "count" not in layout.columns:
        weights = layout.fields.get("weight", [])
        is_wide = len(layout.states) > 1
        names = names or ([] if is_wide else weights)
        candidates = names if has_ids else []  # Beside an id, the number may describe a person.
        # A wide table of frequencies has each sequence once.
        if not (has_ids or names or (is_wide and table[STATES].is_duplicated().any())):
            candidates = weights + layout.get_unused_names("number")
        if candidates:
            raise make_unused_column_error(candidates[0], "count", layout.names, layout.file_name)
    if not names:
        return table
    if len(names) > 1 and not SUMMED_COUNTS.issuperset(map(normalize_name, names)):
        raise make_ambiguous_column_error(names, "count", layout.names, layout.file_name)
    table = table.remove(pl.col(STATES).list.first().cast(pl.String).str.contains(TOTAL))
    counts = reduce(add, (parse_counts(clean_text(table[name]).fill_null("")) for name in names))
    if counts.has_nulls():
        value = table[names[0]].filter(counts.is_null())[0]
        raise OptionError(
            f"Column {names[0]!r} has {value!r:.60}; a frequency must be an integer of 0 or more. "
            "To keep it as an attribute, pass ",
            Option("columns", {"count": None}),
            ".",
        )
    if counts.cast(float).dot(table[STATES].list.len()) > MAX_REPEATED_VIEWS:  # type: ignore[operator]
        raise ValueError(f"Column {names[0]!r} exceeds the limit of {MAX_REPEATED_VIEWS:,} views. Divide it.")
    return table.drop(names)[np.repeat(np.arange(len(table)), counts)]
