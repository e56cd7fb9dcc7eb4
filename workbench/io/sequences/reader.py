"""Reading sequence files and tables into sessions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from workbench._numerics.sparse_rows import concatenate_ranges
from workbench._utils.validation import check_category_count
from workbench.io.columns import Columns, check_columns, resolve_columns
from workbench.io.factorization import map_distinct
from workbench.io.inputs import Input, Source, open_inputs
from workbench.io.privacy import hide_emails
from workbench.io.recipes import apply_model_categories
from workbench.io.records import flatten_table
from workbench.io.sequences.layout import VOCABULARY, Layout, resolve_layout
from workbench.io.sequences.long import FILE, OFFSET, SEQUENCE, STATES
from workbench.io.sequences.rows import Rows, parse_rows
from workbench.io.sequences.states import normalize_state
from workbench.io.sequences.text import parse_text
from workbench.io.tables import parse_inputs, read_typed_table
from workbench.io.values import clean_attribute, infer_value_type, list_names, to_text, unescape_formulas
from workbench.sessions import Sessions

WEIGHT_NAMES = ".*weights? (samp|svy|p)?wg?t"


def read_sequences(
    path: Source,
    *,
    states: Sequence[str] | None = None,
    columns: Columns | None = None,
    encoding: str = "utf-8-sig",
    like: Any = None,
) -> Sessions:
    """Read the layouts of UCI's msnbc, TraMineR, seqHMM, clickstream and SPMF, or one session per line.

    A missing state inside a sequence splits it into two sessions of the same visitor. The headers of a
    wide table, or the order column that a long table's sequences share, become `Sessions.positions`.

    Parameters
    ----------
    path : path, directory, glob, list of these, or DataFrame
        The sequences.
    states : list of str, optional
        The columns that hold the states, where their names do not show it. The others go to `details`.
    columns : dict, optional
        The "visitor", "session", "state", "position", "time", "begin", "end" or "count" column, where the
        usual names fail. None omits a field.
    encoding : str
        The files' text encoding.
    like : fitted model, optional
        Use its categories.

    Returns
    -------
    Sessions
    """
    return apply_model_categories(like, load_sequences(path, list_names(states), columns, encoding)[0])


def load_sequences(
    source: Source, states: list[str], columns: Columns | None, encoding: str
) -> tuple[Sessions, bool]:
    """Return the sessions, and whether it is certain that the source holds sequences and not counts."""
    columns = check_columns(columns, VOCABULARY)
    inputs, name = open_inputs(source, encoding, None)
    layouts = list(filter(None, parse_inputs(inputs, partial(_read_layout, states=states, columns=columns))))
    if not layouts:
        raise ValueError(f"{name} holds no sessions. Write one per line, as in: frontpage news news")
    rows = parse_rows(_merge_layouts(layouts, states, name))
    sessions = _build_sessions(rows, name)
    may_be_counts = (
        sessions.details is not None and infer_value_type(pl.Series(sessions.categories)) == "number"
    )
    return sessions, rows.is_certain and not may_be_counts


def _read_layout(content: Input, states: list[str], columns: Columns) -> Layout | None:
    table = read_typed_table(content, None)
    if table is None:
        table = parse_text(content, list(filter(None, [*states, *columns.values()])))  # type: ignore[arg-type]
    if table.is_empty():
        return None
    table = _expand_records(table).with_columns(pl.selectors.duration().dt.total_seconds(fractional=True))
    table = pl.DataFrame([column if column.dtype == pl.List else to_text(column) for column in table])
    layout = resolve_layout(table, states, columns, content.path.name)
    attributes = table.drop(layout.states).select(pl.col(pl.String))
    return replace(layout, table=table.with_columns(map(unescape_formulas, attributes)))


def _merge_layouts(layouts: list[Layout], states: list[str], name: str) -> Layout:
    """Concatenate tables whose columns have the same roles, so that a sequence may continue in the next."""
    merged = layouts[0]
    for layout in layouts:
        if layout.roles != merged.roles:
            raise ValueError(
                f"{merged.file_name} has the columns {merged.names!s:.200}, and {layout.file_name} has "
                f"{layout.names!s:.200}. Give them the same layout and names, or read them separately."
            )
    tables = [layout.table for layout in layouts]
    file_indices = np.repeat(np.arange(len(tables)), list(map(len, tables)))
    if len(tables) > 1:
        table = pl.concat(tables, how="diagonal_relaxed")
        ids = merged.get_first_names("visitor", "session")
        # Wide tables with further positions extend the row of each id.
        if (
            ids
            and pl.Series(chain(*(layout.states for layout in layouts))).is_unique().all()
            and all(part[ids].is_unique().all() for part in tables)
        ):
            table = table.group_by(ids, maintain_order=True).agg(pl.all().drop_nulls().first())
        merged = resolve_layout(table, states, merged.columns, name)
    return replace(
        merged, table=merged.table.with_columns(pl.Series(FILE, file_indices[: len(merged.table)]))
    )


def _expand_records(table: pl.DataFrame) -> pl.DataFrame:
    """Turn {"ann": [...], "bo": [...]} into rows, and a list of events into a long table."""
    if len(table) == 1 and table.width > 1 and all(dtype == pl.List for dtype in table.dtypes):
        if len({column.list.len().item() for column in table}) == 1 and resolve_columns(
            table.columns, VOCABULARY, {}
        ):
            return table.explode(table.columns)  # A list per column.
        return pl.DataFrame({"id": table.columns, "sequence": pl.concat(table.get_columns(), how="vertical")})
    for column in table:
        if column.dtype == pl.List and column.dtype.inner == pl.Struct:  # type: ignore[attr-defined]
            events = table.with_row_index("sequence id").explode(column.name, empty_as_null=True)
            return flatten_table(events, list)
    return table


def _build_sessions(rows: Rows, name: str) -> Sessions:
    table = rows.table
    sequences = table[STATES].fill_null([])
    codes, categories = _encode_states(sequences.explode(empty_as_null=False), name)
    cell_counts = sequences.list.len().to_numpy().astype(np.int64)
    row_starts = cell_counts.cumsum() - cell_counts
    sequence_ids = table[SEQUENCE].to_numpy()
    offsets = table[OFFSET].to_numpy().astype(np.int64)
    # A session starts at each state that begins a sequence, or follows a missing state or an absent position.
    is_valid = codes.is_not_null().to_numpy()
    is_start = np.append(True, ~is_valid)
    is_row_break = (np.diff(sequence_ids) != 0) | (np.diff(offsets) > cell_counts[:-1])
    is_start[row_starts[1:][is_row_break]] = True
    is_start = is_start[:-1] & is_valid
    starts = np.flatnonzero(is_start)
    lengths = np.diff(np.flatnonzero(is_start[is_valid]), append=codes.count())
    start_rows = row_starts.searchsorted(starts, "right") - 1
    start_positions = starts + (offsets - row_starts)[start_rows]
    positions = None
    if rows.labels is not None or start_positions.any():
        position_codes = concatenate_ranges(start_positions, lengths)
        labels = range(1, position_codes.max() + 2) if rows.labels is None else rows.labels
        positions = pd.Categorical.from_codes(position_codes, list(map(str, labels)), ordered=True)

    attributes = table.drop(STATES, SEQUENCE, OFFSET)
    session_ids = sequence_ids[start_rows]
    details = None
    if attributes.width or 0 in np.diff(session_ids):
        first_rows = sequence_ids.searchsorted(session_ids)
        details = _build_details(attributes[first_rows], pl.Series(session_ids)).to_pandas()
    settings: dict[str, object] = {}
    for column in resolve_columns(attributes.columns, {"weight": WEIGHT_NAMES}, {}, attributes).get(
        "weight", []
    ):
        settings["warning"] = (
            f"The weights in column {column!r} are not applied unless you fit with sample_weight={column!r}."
        )
    return Sessions(
        codes.drop_nulls().to_numpy(),
        lengths,
        categories,
        name,
        details,
        settings=settings or None,
        positions=positions,
    )


def _encode_states(cells: pl.Series, name: str) -> tuple[pl.Series, list[str]]:
    """Return the category code of each cell, null for a missing state, and the categories."""
    if not isinstance(cells.dtype, pl.Enum):
        cells = cells.cast(pl.String)
        cells = cells.cast(pl.Enum(cells.unique().drop_nulls().sort()))
    distinct = cells.dtype.categories  # type: ignore[attr-defined]
    if infer_value_type(distinct) == "time":
        raise ValueError(
            f"{name} has times such as {distinct[0]!r} as states. Add a header such as id,time,state."
        )
    names = hide_emails(map_distinct(distinct, normalize_state))
    categories = names.drop_nulls().unique(maintain_order=True)
    if categories.is_empty() or cells.is_empty():
        raise ValueError(f"{name} holds no sessions: every state is missing.")
    check_category_count(len(categories))
    return names.cast(pl.Enum(categories)).to_physical()[cells.to_physical()], categories.to_list()


def _build_details(attributes: pl.DataFrame, sequence_ids: pl.Series) -> pl.DataFrame:
    """Return the cleaned attributes after `visitor`, which is the sequence's index where no id is given."""
    visitors = sequence_ids.cast(int)
    if "visitor" in attributes:
        visitors = attributes["visitor"].fill_null("row " + visitors.cast(pl.String))
    others = attributes.drop("visitor", strict=False)
    cleaned = (clean_attribute(column) if column.dtype == pl.String else column for column in others)
    return pl.DataFrame([visitors.alias("visitor"), *cleaned])
