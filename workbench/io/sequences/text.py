"""From the text of a sequence file to a table. A file without a header gives `sequence`, and perhaps `id`."""

import ast
import json
import re
from itertools import chain

import numpy as np
import polars as pl

from workbench.io.columns import UnknownLayoutError, normalize_name, resolve_columns
from workbench.io.delimited import CELL_SEPARATOR, Header, find_delimiter, find_header
from workbench.io.files import TextFile
from workbench.io.sequences.layout import SEQUENCE_NAMES, VOCABULARY
from workbench.io.sequences.states import ARROW, MISSING_STATES, SPELL, expand_spells, split_cells
from workbench.io.tables import build_table, read_lines, split_rows

COMMENT = r"^[%#]|^@(?:ITEM|CONVERTED)"
LIST_START = r"""\s*\[[\[\]\s]*(?:["']|\d+\s*[,\]]|null)"""
JSON_KEY = r'\{\s*"\w+"\s*:'
SPMF_SUFFIX = "(?:#SUP|SUtility):.*"
SPMF_LINE = rf"[0-9\]] -[12](?:\s+-2)?\s*(?:{SPMF_SUFFIX}|$)"
SPMF_MARKUP = rf"<\d+>|\[\d+\]|-[12]\b|{SPMF_SUFFIX}"  # With times in <> and weights in [].
CLICKSTREAM_START = r'"?Session1"?,'
SPELL_OUTSIDE_QUOTES = rf"""(?m)^[^"]*{SPELL}"""  # Its comma is not a delimiter.
UCI_MARKER = r"(?i)^%\s*sequences"
SINGLE_COLUMN_NAMES = {*SEQUENCE_NAMES.split(), "x", "v1", "0"}  # With R's and pandas' default names.
MIN_DISTINCT_IDS = 10
SAMPLE_SIZE = 2000
MIN_ROWS = 5  # Fewer rows are too few to show that names never recur as states.
TEXT = pl.col("text")


def parse_text(file: TextFile, known_names: list[str]) -> pl.DataFrame:
    """Return a file's table. `known_names` are the columns that the user named."""
    file_name = file.path.name
    text = read_lines(file)
    lines = text.to_frame("text").with_row_index("line", 1).remove(TEXT.str.contains(COMMENT + r"|^[\s;,]*$"))
    data = lines["text"]
    head = "\n".join(data.head(200).to_list())
    marker_index = text.head(200).str.contains(UCI_MARKER).arg_max() or 0
    name_line_count = lines["line"].search_sorted(marker_index, "right")
    if not head:
        return pl.DataFrame()
    if name_line_count:
        names = _split_plain_rows(data[:name_line_count], file_name).explode()
        return _parse_uci(lines[name_line_count:], names, file_name).to_frame("sequence")
    if re.search(SPMF_LINE, data[0]):
        items = data.str.replace_all(SPMF_MARKUP, " ").str.extract_all(r"\S+")
        item_names = dict(re.findall("(?m)^@ITEM=(.*?)=(.*)", "\n".join(text.head(SAMPLE_SIZE))))
        return items.list.eval(pl.element().replace(item_names)).to_frame("sequence")
    if re.match(LIST_START, head) and not known_names:
        return _parse_lists(data, file_name).to_frame("sequence")
    if re.match(CLICKSTREAM_START, head):
        rows = split_rows(data, Header([], 0, ","), file_name)["cells"]
        return pl.DataFrame({"id": rows.list.first(), "sequence": rows.list.slice(1)})
    if re.search(SPELL_OUTSIDE_QUOTES, head):
        text = expand_spells(text)
        data = expand_spells(data)
    header = _find_sequence_header(text.head(SAMPLE_SIZE), known_names, file_name)
    if header:
        return build_table(text, header, file_name)[0]
    if file.is_worksheet or re.search(JSON_KEY, head):
        raise UnknownLayoutError(
            f"{file_name} is neither a table with a header, such as id,T1,T2, nor valid JSON."
        )
    return _parse_rows(_split_plain_rows(data, file_name), file_name)


def _find_sequence_header(lines: pl.Series, known_names: list[str], file_name: str) -> Header | None:
    """Return the header, or None if the first line holds states."""
    known_keys = set(map(normalize_name, known_names))

    def has_fields(names: list[str]) -> bool:
        if known_keys:
            return known_keys <= set(map(normalize_name, names))
        return (
            names[0].lower() == "id" or len(set(chain(*resolve_columns(names, VOCABULARY, {}).values()))) > 1
        )

    name = lines[0].strip('"')
    if name.lower() in SINGLE_COLUMN_NAMES and not lines[1:].str.contains(rf"\b{name}\b|^[\d ]+$").any():
        return Header([name], 1, CELL_SEPARATOR)
    header = find_header(lines.to_list(), has_fields)
    if known_keys or (header.names[0] == "id" and header.delimiter != " "):
        return header
    rows = split_rows(lines, header._replace(line_number=0), file_name)
    index = rows["line"].search_sorted(header.line_number, "right")
    cells = rows["cells"].to_list()
    return (
        header if _is_header(header.names, cells[:index], cells[index:], has_fields(header.names)) else None
    )


def _is_header(names: list[str], top_rows: list[list[str]], body: list[list[str]], is_usual: bool) -> bool:
    """Header names do not recur as states, and are usual, numbered or above a full table.

    `top_rows` end with `names`. Those above it would be lost if they held states.
    """
    cells = {cell.strip() for row in body for cell in row[1:]}
    widths = set(map(len, body))
    if len(names) < 2 or max(widths, default=0) > len(names) + 1 or re.search(ARROW, "".join(names)):
        return False
    stems = set(map(_mask_digits, cells))
    has_many_rows = len(body) >= MIN_ROWS
    numbers = [int(name) for name in names if name.isdecimal()]
    words = {cell.strip() for cell in chain(*top_rows) if re.search(r"[^\d\s]", cell)}
    if not words:  # As in 0,1,2 or 2001,2002.
        is_distinct = cells.isdisjoint(names) and (has_many_rows or "0" not in stems)
        return len(top_rows) == 1 and set(np.diff(numbers)) == {1} and (is_distinct or not names[0])
    recurring_count = sum(_mask_digits(word) in stems for word in words)
    if (
        is_usual
        or not names[0]
        or len(set(map(_mask_digits, words))) < len(words)
        or re.search(ARROW, "".join(cells))
    ):
        return 2 * recurring_count < len(words)
    is_full = min(widths, default=0) >= len(names) == len(set(names))
    return is_full and not recurring_count and (has_many_rows or ("0" in stems and not numbers))


def _mask_digits(text: str) -> str:
    return re.sub(r"\d+", "0", text)


def _split_plain_rows(lines: pl.Series, file_name: str) -> pl.Series:
    """Return the cells of lines without a header, between delimiters, arrows or spaces."""
    sample = lines.gather_every(len(lines) // 200 + 1)
    delimiter = find_delimiter(sample.to_list())
    if delimiter == " " and sample.str.contains(r"^\S*$| [-/] ").all():
        return lines.str.replace_all(" [-/] ", CELL_SEPARATOR).str.split(CELL_SEPARATOR)
    delimited_count = sample.str.contains(r"[;,].*\w").sum()
    if sample.str.contains(ARROW).sum() > delimited_count and not sample.str.contains(r"\t\S").any():
        return lines.str.strip_chars('"\t;,').str.split(CELL_SEPARATOR)  # One cell, for `split_cells`.
    rows = split_rows(lines, Header(lines[0].split(delimiter), 0, delimiter), file_name)
    return rows["cells"].list.eval(pl.element().str.strip_chars())


def _parse_rows(rows: pl.Series, file_name: str) -> pl.DataFrame:
    """Return the `sequence` of each row without a header, and its `id` if the first cells are ids."""
    first_cells = rows.list.first()
    # A number beside states that are words may be a frequency.
    first_numbers = first_cells.str.extract(r"^([0-9]+)(?: |$)").cast(float)
    may_be_counts = not rows.list.last().cast(float, strict=False).has_nulls() or (
        not first_numbers.has_nulls()
        and (first_numbers.is_duplicated().any() or first_numbers.is_sorted(descending=True))
    )
    is_word = pl.element().str.contains(r"\pL") & ~pl.element().is_in(MISSING_STATES)
    if len(rows) > 1 and may_be_counts and rows.list.eval(is_word).list.any().all():
        raise ValueError(
            f"{file_name} has a number beside each sequence, which may be a frequency, an id or a state. "
            "Add a header that names the columns, such as path,count or id,path."
        )
    ids = {"id": first_cells} if _are_ids(rows.head(SAMPLE_SIZE).to_list()) else {}
    rows = rows.list.slice(len(ids))
    return pl.DataFrame(
        {**ids, "sequence": split_cells(rows.list.first()) if rows.list.len().max() == 1 else rows}
    )


def _are_ids(rows: list[list[str]]) -> bool:
    """Ids never recur as states, and are numbered unlike the states, or many and distinct."""
    first_cells = {row[0] for row in rows}
    other_cells = {cell for row in rows for cell in row[1:]}
    if len(rows) < 2 or not other_cells or first_cells & other_cells:
        return False
    stems = set(map(_mask_digits, first_cells))
    is_numbered = all("0" in stem for stem in stems) and stems.isdisjoint(map(_mask_digits, other_cells))
    return is_numbered or len(first_cells) >= max(MIN_DISTINCT_IDS, len(rows))


def _parse_lists(lines: pl.Series, file_name: str) -> pl.Series:
    """Parse a list on each line, or one list of lists, as JSON or Python writes them."""
    rows = []
    is_nested = re.match(r"\[\s*\[", "".join(lines[:2]))
    for text in ["\n".join(lines)] if is_nested else lines:
        try:
            value = (ast.literal_eval if re.match(r"[\[\s]*'", text) else json.loads)(text.rstrip(","))
            for row in value if is_nested else [value]:
                if not isinstance(row, list) or any(isinstance(state, list | dict) for state in row):
                    raise TypeError
                rows.append(CELL_SEPARATOR.join(map(str, row)))
        except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
            raise ValueError(f'{file_name} has {text!r:.80} in place of a list such as ["a", "b"].') from None
    return pl.Series(rows, dtype=pl.String).str.split(CELL_SEPARATOR)


def _parse_uci(lines: pl.DataFrame, names: pl.Series, file_name: str) -> pl.Series:
    """Parse lines of indices into `names`, counted from 1."""
    names = names.filter(names != "")
    if names.is_duplicated().any():
        raise ValueError(f"The header of {file_name} lists {names.mode().first()!r} twice.")
    words = lines["text"].str.split(" ")
    numbers = words.cast(pl.List(pl.UInt16), strict=False)
    if numbers.explode().has_nulls():
        words = lines["text"].str.extract_all(r"[^\s;,]+")  # Slower.
        numbers = words.cast(pl.List(pl.UInt16), strict=False)
    is_invalid = ~pl.element().is_between(1, len(names)).fill_null(False)
    invalid_lines = lines.filter(numbers.list.eval(is_invalid).list.any())
    if len(invalid_lines):
        line_number, text = invalid_lines.row(0)
        raise ValueError(
            f"Line {line_number:,} of {file_name} is {text!r:.80}; expected numbers from 1 to {len(names)}."
        )
    state_type = pl.Enum(names)
    return numbers.list.eval(
        (pl.element() - 1).cast(pl.Series(dtype=state_type).to_physical().dtype).cat.to(state_type)
    )
