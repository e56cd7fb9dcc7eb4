"""CSV and other delimited text, with one output row per line so that line counts add up."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import median_low
from typing import NamedTuple

CELL_SEPARATOR = "\x1f"
CONTINUATION = "\x1d"  # In place of each further line of a row.
DELIMITERS = "\t;,|"
# Bars and spaces also occur inside names, so they need more lines.
DELIMITER_WEIGHTS = frozendict({"\t": 10, ";": 10, ",": 10, "|": 2, " ": 1})
MAX_HEADER_LINE = 50
COMMENT = r"\s*[#%](?:\s|$)"


class Header(NamedTuple):
    """Column `names` on the line with `line_number`, counted from 1."""

    names: list[str]
    line_number: int
    delimiter: str


def find_delimiter(lines: Sequence[str]) -> str:
    """Return the delimiter that most lines have outside quotes."""
    unquoted = [re.sub('"[^"]*"', "x", line) for line in lines]
    return max(
        DELIMITER_WEIGHTS,
        key=lambda delimiter: DELIMITER_WEIGHTS[delimiter] * sum(delimiter in line for line in unquoted),
    )


def find_header(lines: Sequence[str], has_fields: Callable[[list[str]], bool]) -> Header:
    """Return the first line whose cells satisfy `has_fields`, else the first that is as wide as the table."""
    lines = ["" if re.match(COMMENT, line) else line[:100_000] for line in lines[:MAX_HEADER_LINE]]
    best_delimiter = find_delimiter(lines)
    for delimiter in dict.fromkeys(best_delimiter + DELIMITERS):
        for header in _iter_headers(lines, delimiter):
            if has_fields(header.names):
                return header
    headers = list(_iter_headers(lines, best_delimiter))
    # A spreadsheet pads a title with empty cells. R quotes a header, and writes no name for its row names.
    widths = [
        CELL_SEPARATOR.join(header.names).rstrip(CELL_SEPARATOR).count(CELL_SEPARATOR) for header in headers
    ]
    min_width = median_low(widths[1:] or [0])
    for header, width in zip(headers, widths, strict=True):
        if width + lines[header.line_number - 1].startswith('"') >= min_width:
            return header
    return Header([""], 1, best_delimiter)


def _iter_headers(lines: list[str], delimiter: str) -> Iterator[Header]:
    """Yield each line that has a value, as a header."""
    for line_number, line in enumerate(lines, 1):
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        names = list(map(str.strip, cells))
        if any(names):
            yield Header(names, line_number, delimiter)


def iter_rows(lines: Iterable[str], header: Header, file_name: str) -> Iterator[str]:
    """Yield the cells of each of the `lines` below `header`, joined by `CELL_SEPARATOR`."""
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True)
    line_count = 0
    try:
        for cells in reader:
            row = CELL_SEPARATOR.join(cells)
            yield row
            continuation_count = reader.line_num - line_count - 1
            if continuation_count:
                # A cell with the delimiters of whole rows is an unclosed quote, unless it is JSON.
                row_delimiter_count = max(continuation_count - 1, 1) * (len(header.names) - 1)
                if row.count(header.delimiter) >= row_delimiter_count and "{" not in row:
                    raise csv.Error("a quote is not closed")
                yield from CONTINUATION * continuation_count
            line_count = reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"The row on line {header.line_number + line_count + 1:,} of {file_name} cannot be read: "
            f"{error}. Remove any stray quote or cell of more than 131,072 characters there."
        ) from None
