"""The parts of table export that need Polars, whose CSV writer is several times faster than pandas'."""

import codecs
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl

from workbench.io.fork_check import check_thread_pool
from workbench.io.values import FORMULA

PLAIN_ID_PATTERN = r"^[+\-][\w.\-]*$"  # Cannot call a function, and must stay unchanged as a join key.


def convert_to_pandas(table: Any) -> Any:
    """Convert a Polars table. Arrow types keep integers exact in a column with nulls."""
    check_thread_pool()
    if isinstance(table, pl.LazyFrame):
        table = table.collect()
    return (
        table.to_pandas(use_pyarrow_extension_array=True)
        if isinstance(table, pl.DataFrame | pl.Series)
        else table
    )


def write_csv(names: list[tuple[str, ...]], table: pd.DataFrame, path: Path) -> None:
    """Write one header row per level of the column `names`, then the data."""
    header = pl.DataFrame(names, orient="col")
    body = pl.from_pandas(table)
    with path.open("wb") as file:
        file.write(codecs.BOM_UTF8)
        for rows in header, body:
            text_columns = rows.select(pl.selectors.string(include_categorical=True).cast(pl.String))
            naive_times = pl.selectors.datetime(time_zone=None).dt.to_string("%FT%T%.f")  # %+ needs a zone.
            escaped_rows = rows.with_columns(*map(_escape_formulas, text_columns), naive_times)
            escaped_rows.write_csv(file, include_header=False, datetime_format="%+")


def _escape_formulas(texts: pl.Series) -> pl.Series:
    """Prefix an apostrophe to each text that a spreadsheet would evaluate."""
    is_formula = texts.str.contains(f"^{FORMULA}")
    if texts.name == "visitor":
        is_formula &= ~texts.str.contains(PLAIN_ID_PATTERN)
    return ("'" + texts).zip_with(is_formula.fill_null(False), texts).alias(texts.name)
