"""Whole tables, as the readers of sequences and of counts need them."""

import re
import warnings
from collections.abc import Callable, Iterable

import polars as pl

from workbench.io import records
from workbench.io.columns import UnknownLayoutError
from workbench.io.delimited import CELL_SEPARATOR, CONTINUATION, Header, iter_rows
from workbench.io.files import TextFile, split_lines
from workbench.io.inputs import Input, TypedTable
from workbench.io.records import ColumnSelector
from workbench.io.values import unescape_formulas

BLANK_RUN = "\n" * 100  # Collapsed, since each line costs memory.
NOT_A_ROW = r"^[#%](?: |$)|^-{3,}(?:\+-+)+$|^\(\d+ rows?\)$"  # A comment, and the rule and footer of psql.
# The names that pandas, R, people and `build_table` give to a column of row labels.
ROW_LABEL = re.compile(r"column 1|Unnamed: 0(?:\.\d)?|index|__index_level_0__|X|\.\.\.1|#|N[or]\.?|[Rr]ow")


def parse_inputs[T](inputs: Iterable[Input], parse: Callable[[Input], T]) -> list[T]:
    """Parse each input. Beside a table, a worksheet of another layout is skipped with a warning."""
    results = []
    errors = []
    for content in inputs:
        try:
            results.append(parse(content))
        except UnknownLayoutError as error:
            if not content.is_worksheet:
                raise
            errors.append(error)
    if not results:
        raise errors[0] if errors else ValueError("source holds no table.")
    for skip_reason in errors:
        warnings.warn(f"A worksheet was skipped: {skip_reason}", stacklevel=3)
    return results


def read_typed_table(content: Input, select: ColumnSelector) -> pl.DataFrame | None:
    """Return all of a typed table or of JSON records, flattened. Return None for other text."""
    if isinstance(content, TypedTable):
        return records.flatten_table(pl.concat(list(content.batches) or [pl.DataFrame()]), select)
    if not records.OBJECT_START.match("".join(content.first_lines)):
        return None
    lines = pl.Series(content.read_text().split("\n")).str.strip_chars(" ,\ufeff")
    lines = lines.filter(lines != "")
    table = records.decode_objects(lines, select)
    invalid = lines.filter(table.select(records.ALL_NULL).to_series())
    if len(invalid):
        raise ValueError(f"{content.path.name} has a line that is not a JSON object: {invalid[0]!r:.80}.")
    return records.flatten_table(table, select)


def read_lines(file: TextFile) -> pl.Series:
    """Return all lines of a file."""
    return split_lines(file.read_text().replace(BLANK_RUN, "\n").encode())


def split_rows(lines: pl.Series, header: Header, file_name: str) -> pl.DataFrame:
    """Return the `line` number and the `cells` of each row below `header`, except blank and comment rows."""
    text = lines[header.line_number :]
    delimiter = header.delimiter
    if text.str.contains('"|  ' if delimiter == " " else '"').any():
        text = pl.Series(iter_rows(text + "\n", header, file_name), dtype=pl.String)
        delimiter = CELL_SEPARATOR
    rows = text.str.split(delimiter).to_frame("cells").with_row_index("line", header.line_number + 1)
    return rows.remove(text.str.contains(rf"^[\s{delimiter}{CONTINUATION}]*$|{NOT_A_ROW}"))


def build_table(lines: pl.Series, header: Header, file_name: str) -> tuple[pl.DataFrame, pl.Series]:
    """Return the table of text under `header`, without unnamed empty columns, and each row's line number."""
    names = unescape_formulas(pl.Series(header.names)).str.normalize("NFC").to_list()
    for name in filter(None, names):
        if names.count(name) > 1:
            raise ValueError(f"Two columns of {file_name} are named {name!r}. Rename one.")
    lines = lines.set(lines == lines[header.line_number - 1], "")  # Concatenated files repeat the header.
    rows = split_rows(lines, header, file_name)
    cells = rows["cells"].list
    overlong_rows = rows.filter(cells.len() > len(names))
    overlong_rows = overlong_rows.filter(
        pl.col("cells").list.slice(len(names)).list.join("").str.contains(r"\S")
    )
    if len(overlong_rows) and (cells.len() == len(names) + 1).all() and cells.first().is_unique().all():
        names.insert(0, "")  # R writes no name above its row names.
    else:
        if len(overlong_rows):
            line_number, row = overlong_rows.row(0)
            raise ValueError(
                f"Line {line_number:,} of {file_name} does not fit the header: {row!r:.200}. "
                "Name every column, and quote values that contain the delimiter."
            )
    table = cells.to_struct(
        [name or f"column {number}" for number, name in enumerate(names, 1)]
    ).struct.unnest()
    used = [column for column in table if column.name in names or column.str.contains(r"\S").any()]
    return pl.DataFrame(used).select(pl.all().str.strip_chars()), rows["line"]
