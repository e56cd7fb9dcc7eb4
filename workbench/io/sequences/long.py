"""Long tables, with a row per state or spell: their order, and the positions that their sequences share."""

import re

import numpy as np
import polars as pl

from workbench._utils.errors import Option, OptionError
from workbench.io.columns import make_unused_column_error, normalize_name
from workbench.io.factorization import factorize
from workbench.io.sequences.labels import rank_labels
from workbench.io.sequences.layout import Layout
from workbench.io.values import clean_text

# Columns beside the attributes, which may have any name.
STATES = "\0states"  # The list of states in a row.
SEQUENCE = "\0sequence"  # Equal in the adjacent rows of one sequence.
OFFSET = "\0offset"  # The index of the position of a row's first state.
FILE = "\0file"
MIN_CYCLIC_SHARE = 0.6  # Of the steps between rows, to the next label.
MAX_SPELL_LENGTH = 10_000
MAX_TIED_SHARE = 0.25  # Of the rows. With more, the order columns are taken to be incomplete.
PERIOD_NAMES = re.compile(
    "(?:(?:position|pos|step[a-z]*|wave|variable|year|semester|term|quarter|month|week|period) ?)+"
)
DATE = r"\w[-/. ]\w+[-/., ]+\d"


def order_rows(layout: Layout, ids: list[str]) -> tuple[pl.DataFrame, pl.Series | None]:
    """Return the sorted rows with `SEQUENCE` and `OFFSET`, and the labels of any shared positions."""
    names = list(dict.fromkeys(_find_order_columns(layout, ids)))
    is_period = bool(
        layout.columns.get("position") or PERIOD_NAMES.fullmatch(" ".join(map(normalize_name, names)))
    )
    sequence_ids = pl.Series(SEQUENCE, factorize(layout.table[ids]).codes)
    table = layout.table.with_columns(sequence_ids).sort(SEQUENCE, maintain_order=True)
    is_continued = (table[SEQUENCE].diff() == 0).fill_null(False)
    table = table.with_columns(_rank_rows(layout, table, names, is_continued).alias(OFFSET))
    table = table.sort(SEQUENCE, OFFSET, maintain_order=True)
    steps = table[OFFSET].diff().set(~is_continued, None)
    has_ties = bool(names) and (steps == 0).sum() > (0 if is_period else MAX_TIED_SHARE * len(table))
    if has_ties and (table[STATES] == table[STATES].shift()).filter(steps == 0).all():
        raise ValueError(
            f"Rows of {layout.file_name} repeat the id, {names[0]!r} and state of another. Remove them."
        )
    if has_ties and FILE not in ids:  # Each file has its own sequences if it repeats their positions.
        return order_rows(layout, [*ids, FILE])
    if "session" not in layout.columns:
        _check_separating_columns(layout, table, has_ties, is_period)
    spells = _expand_spells(layout, table, is_continued)
    labels = None
    if spells:
        table, labels = spells
    elif names and _has_shared_positions(layout, table, steps.drop_nulls(), is_period, names[0]):
        labels = table.unique(OFFSET).sort(OFFSET).select(pl.concat_str(names, separator="-")).to_series()
    else:
        table = table.with_columns(pl.row_index(OFFSET).over(SEQUENCE))
    return table.drop({*names, *layout.get_first_names("end")} - layout.unused.keys()), labels


def _find_order_columns(layout: Layout, ids: list[str]) -> list[str]:
    """Return a position or year that is unique within each id, else the dates, other times and position."""
    table = layout.table
    position = layout.get_first_names("position")
    times = layout.fields.get("time", [])
    for name in position + [name for name in times if normalize_name(name) == "year"]:
        if not (times or layout.unused) or count_distinct(table, *ids, name) == len(table):
            return [name]
    if "time" in layout.columns:
        return times + position
    # Beside a named time, a date that is sometimes missing is an attribute.
    dates = [
        name
        for name in layout.get_unused_names("time")
        if not (times and clean_text(table[name]).has_nulls())
    ]
    dates = [name for name in dates if count_distinct(table, *ids, name) > count_distinct(table, *ids)]
    with_dates = [name for name in times + dates if table[name].head(100).str.contains(DATE).any()]
    if with_dates or times or position or "position" in layout.columns:
        return with_dates + times + dates + position
    for name in layout.get_unused_names("time", "number", "text"):
        increments = table.select(pl.col(name).cast(float, strict=False).diff().over(ids)).to_series()
        if increments.count() and (increments > 0).all():
            return [name]
        # It tells the rows of an id apart, or it is a counter that restarts.
        if (
            count_distinct(table, *ids) < count_distinct(table, *ids, name) == len(table)
            or increments.median() == 1
        ):
            raise make_unused_column_error(name, "time", layout.names, layout.file_name)
    return []


def _rank_rows(layout: Layout, table: pl.DataFrame, names: list[str], is_continued: pl.Series) -> pl.Series:
    """Return each row's dense rank by `names`, from 0. Raise `OptionError` if that order is doubtful."""
    ranks = pl.zeros(len(table), pl.Int64, eager=True)
    unordered_names = []
    for name in names:
        label_ranks, is_ordered = rank_labels(table[name], layout.file_name)
        ranks = (ranks * len(table) + label_ranks).rank("dense").cast(int) - 1 if ranks.max() else label_ranks
        if not is_ordered:
            unordered_names.append(name)
    increments = ranks.diff().filter(is_continued)
    descent_count = (increments < 0).sum()
    keep_order = Option("columns", {"position": None, "time": None})
    for name in unordered_names:
        # The order of the rows stands in for theirs, unless it varies or was made by sorting text.
        labels = table[name].unique(maintain_order=True)
        if descent_count or (len(labels) > 2 and labels.is_sorted() and name != "position"):
            raise OptionError(
                f"The labels in column {name!r} of {layout.file_name} have no known order. Replace them by "
                "numbers or dates, or keep the order of the rows with ",
                keep_order,
                ".",
            )
    # Rows that mostly follow each other, but return to a lower value, may pass midnight or a new year.
    is_cyclic = 2 * descent_count > (~is_continued).sum() and (
        increments == 1
    ).sum() > MIN_CYCLIC_SHARE * len(increments)
    if is_cyclic and not layout.columns.keys() & {"position", "time", "session"}:
        raise OptionError(
            f"Column {names[0]!r} of {layout.file_name} starts again within most ids. Name a column that "
            "separates their sequences with ",
            Option("columns", {"session": ...}),
            ", keep the order of the rows with ",
            keep_order,
            ", or sort them with ",
            Option("columns", {"position": names[0]}),
            ".",
        )
    return ranks


def _check_separating_columns(layout: Layout, table: pl.DataFrame, has_ties: bool, is_period: bool) -> None:
    """Raise `OptionError` if an unused column may separate the sequences of an id, or order its tied rows."""
    candidates = layout.get_unused_names("number", "text")
    names = [
        name
        for name in candidates
        if has_ties and count_distinct(table, SEQUENCE, OFFSET, name) == len(table)
    ]
    if names or (has_ties and is_period):
        name = next(iter(names), ...)
        raise OptionError(
            f"Several rows of an id in {layout.file_name} have the same position or time. "
            "Name the column that separates their sequences with ",
            Option("columns", {"session": name}),
            ", keep them in the order of the file with ",
            Option("columns", {"session": None}),
            ", or name the column that orders them with ",
            Option("columns", {"position": name}),
            ".",
        ).with_choices({"columns": layout.names})
    for name in [] if is_period else candidates:
        # It divides the sequences into runs, and no value is in two runs.
        run_count = len(table[SEQUENCE, name].hash_rows().rle())
        if table[SEQUENCE].n_unique() < run_count == table[name].n_unique() <= len(table) / 2:
            raise make_unused_column_error(name, "session", layout.names, layout.file_name)


def count_distinct(table: pl.DataFrame, *names: str) -> int:
    """Return the number of distinct rows in some columns, by their 64-bit hash."""
    return table.select(pl.struct(*set(names)).hash().n_unique()).item()


def _expand_spells(
    layout: Layout, table: pl.DataFrame, is_continued: pl.Series
) -> tuple[pl.DataFrame, pl.Series] | None:
    """Repeat each state from its begin to its end. Return None if the table has no such spells."""
    names = layout.get_first_names("begin", "end")
    if len(names) < 2:
        return None
    begin, end = table[names].cast(pl.Float64, strict=False).cast(pl.Int64, strict=False)
    gaps = (begin - end.shift()).filter(is_continued)
    # Spells are consecutive steps, or have TraMineR's column name. Other starts and ends are times.
    is_spell = gaps >= 1 if names[0] == "begin" else gaps == 1
    if begin.has_nulls() or 2 * is_spell.sum() < is_spell.count():
        return None
    end = end.fill_null(begin).clip(begin)
    labels = range(begin.min(), end.max() + 1)  # type: ignore[arg-type, operator]
    if len(labels) > MAX_SPELL_LENGTH:
        raise ValueError(f"The spells in {layout.file_name} exceed the limit of {MAX_SPELL_LENGTH:,} steps.")
    states = pl.col(STATES).list.first().repeat_by(end - begin + 1)
    return table.with_columns(states, (begin - labels.start).alias(OFFSET)), pl.Series(labels)


def _has_shared_positions(
    layout: Layout, table: pl.DataFrame, steps: pl.Series, is_period: bool, name: str
) -> bool:
    """Return whether the sequences pass through the same labels, so that an absent row is a missing state."""
    row_counts = np.bincount(table[OFFSET])
    is_shared = is_period or row_counts.mean() >= 2 or 2 * row_counts.max() > table[SEQUENCE].n_unique()
    is_disabled = layout.columns.get("position", "") is None
    if is_disabled or not is_shared or 0 in steps or 2 * (steps == 1).sum() < len(steps):
        return False
    if not is_period and (steps > 1).any():
        raise OptionError(
            f"Some ids of {layout.file_name} have no row for a {name!r} that others have. If that is a "
            "missing state, which splits the sequence, pass ",
            Option("columns", {"position": name}),
            "; if the rows are consecutive events, ",
            Option("columns", {"position": None, "time": name}),
            ".",
        )
    return True
