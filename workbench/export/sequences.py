"""Session export in the layouts that sequence analysis tools read."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from workbench._numerics.sparse_rows import concatenate_ranges
from workbench._utils.files import AnyPath, write_atomically
from workbench._utils.validation import check_choice
from workbench.sessions import Sessions, check_sessions
lazy from workbench.io import FORMULA, escape_state

MAX_WIDE_CELLS = 100_000_000
UNSUPPORTED_SUFFIXES = ".xlsx", ".xls", ".ods", ".parquet", ".pq", ".json", ".zip", ".tar"

type Text = tuple[list[str], pa.Array]  # The header lines and the data lines.


def write_sequences(
    sessions: Sessions, path: AnyPath, layout: str = "wide", *, overwrite: bool = False
) -> Path:
    """Write sessions as text for other tools and for `read_sequences`.

    Session ids start at 1. Sessions with `positions` keep them in the wide and long layouts: the pieces of a
    sequence are joined by NA, and the visitor is the id.

    A name that a reader or a spreadsheet would change, such as NA or =A1, gets a leading apostrophe, which
    `read_sequences` removes.

    Parameters
    ----------
    sessions : Sessions
        The sessions to write.
    path : str or Path
        The output file. The suffix .gz selects compression.
    layout : {"wide", "long", "clickstream", "spmf"}
        "wide" has the columns id, T1, T2, ... for TraMineR's `seqdef` and seqHMM. "long" has id, position and
        state. "clickstream" has a session name and its pages on each line. "spmf" has item numbers, with
        their names in the header.
    overwrite : bool
        Whether to replace a file that the workbench did not write, or that was modified since.

    Returns
    -------
    Path
        The output file.
    """
    check_choice("layout", layout, tuple(FORMATTERS))
    output_path = Path(path).expanduser()
    if output_path.suffix.lower() in UNSUPPORTED_SUFFIXES:
        raise ValueError(f"Sequences are written as text: path must end in .csv, .txt or .gz; got {path}.")
    names = list(map(escape_state, check_sessions(sessions).categories))
    header_lines, lines = FORMATTERS[layout](sessions, names)
    text = "\n".join([*header_lines, _join_groups(lines, [len(lines)], "\n")[0].as_py(), ""])
    with write_atomically(output_path, overwrite) as temporary_path, pa.output_stream(temporary_path) as file:
        file.write(text.encode())
    return output_path


def _format_wide(sessions: Sessions, names: list[str]) -> Text:
    grid = _build_grid(sessions)
    ends = grid.starts + grid.lengths
    # A single state column would not read back as wide.
    labels = grid.labels or [f"T{position}" for position in range(1, max(ends.max(), 2) + 1)]
    if len(labels) * len(ends) > MAX_WIDE_CELLS:
        raise ValueError(
            f"{len(sessions):,} sessions of up to {len(labels):,} views exceed the limit of "
            f'{MAX_WIDE_CELLS:,} cells for layout="wide". Use layout="long".'
        )
    cells = _join_groups(_take([*map(_quote, names), "NA"], grid.codes), grid.lengths, ",")
    cells = _concatenate(
        pc.binary_repeat("NA,", grid.starts), cells, pc.binary_repeat(",NA", len(labels) - ends)
    )
    header = ",".join(map(_quote_label, [*grid.ids, *labels]))
    return [header], _concatenate(*grid.ids.values(), cells, separator=",")


def _format_long(sessions: Sessions, names: list[str]) -> Text:
    grid = _build_grid(sessions)
    rows = np.repeat(np.arange(len(grid.lengths)), grid.lengths)
    positions = concatenate_ranges(grid.starts, grid.lengths)
    labels = _take(map(_quote_label, grid.labels), positions) if grid.labels else positions + 1
    states = _take([*map(_quote, names), "NA"], grid.codes)
    header = ",".join(map(_quote, [*grid.ids, "position", "state"]))
    return [header], _concatenate(
        *(ids.take(rows) for ids in grid.ids.values()), labels, states, separator=","
    )


def _format_clickstream(sessions: Sessions, names: list[str]) -> Text:
    cells = (_quote(name) if re.search(r'[",;|\t]', name) else name for name in names)
    lines = _join_groups(_take(cells, sessions.codes), sessions.lengths, ",")
    return [], _concatenate("Session", np.arange(1, len(sessions) + 1), ",", lines)


def _format_spmf(sessions: Sessions, names: list[str]) -> Text:
    items = dict(enumerate(names, 1))
    header_lines = ["@CONVERTED_FROM_TEXT", *(f"@ITEM={number}={name}" for number, name in items.items())]
    lines = _join_groups(_take(map(str, items), sessions.codes), sessions.lengths, " -1 ")
    return header_lines, _concatenate(lines, " -1 -2")


FORMATTERS = frozendict(
    wide=_format_wide, long=_format_long, clickstream=_format_clickstream, spmf=_format_spmf
)


class _Grid(NamedTuple):
    """Sequences that cover `lengths` positions from `starts`. The last code is a missing state."""

    ids: dict[str, pa.Array]
    starts: np.ndarray
    lengths: np.ndarray
    codes: np.ndarray
    labels: list[str]


def _build_grid(sessions: Sessions) -> _Grid:
    """Join the sessions that are pieces of one sequence, if all have consecutive positions."""
    lengths = sessions.lengths
    numbers = pa.array(np.arange(1, len(sessions) + 1))
    positions = sessions.positions
    starts = (
        np.zeros_like(lengths) if positions is None else positions.codes[sessions.starts].astype(np.int64)
    )
    if positions is None or (positions.codes != concatenate_ranges(starts, lengths)).any():
        return _Grid({"id": numbers}, np.zeros_like(lengths), lengths, sessions.codes, [])
    ends = starts + lengths
    visitor_indices, visitors = sessions.visitors()
    is_first = np.append(True, (np.diff(visitor_indices) != 0) | (starts[1:] <= ends[:-1]))
    rows = is_first.cumsum() - 1
    row_starts = starts[is_first]
    row_ends = ends[np.roll(is_first, -1)]
    # The first sequence covers every position, which shows their order in a long table.
    row_starts[0] = 0
    row_ends[0] = len(positions.categories)
    row_lengths = row_ends - row_starts
    row_offsets = row_lengths.cumsum() - row_ends
    codes = np.full(row_lengths.sum(), len(sessions.categories))
    codes[concatenate_ranges(row_offsets[rows] + starts, lengths)] = sessions.codes
    ids = {"id": numbers[: len(row_starts)]}
    if sessions.details is not None:
        name = "id" if len(visitors) == len(row_starts) else "visitor"
        ids[name] = _take(map(_quote_label, visitors), visitor_indices[is_first])
    return _Grid(ids, row_starts, row_lengths, codes, list(positions.categories))


def _quote(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _quote_label(label: object) -> str:
    return _quote(re.sub(f"^(?={FORMULA})", "'", str(label)))


def _take(cells: Iterable[str], indices: np.ndarray) -> pa.Array:
    return pa.array(list(cells), pa.large_string()).take(indices)


def _concatenate(*columns: object, separator: str = "") -> pa.Array:
    """Join arrays and scalars row by row, as text."""
    return pc.binary_join_element_wise(
        *(pc.cast(column, pa.large_string()) for column in [*columns, separator])
    )


def _join_groups(cells: pa.Array, lengths: np.ndarray | list[int], separator: str) -> pa.Array:
    groups = pa.LargeListArray.from_arrays(np.append(0, np.cumsum(lengths)), cells)
    return pc.binary_join(groups, pa.scalar(separator, pa.large_string()))
