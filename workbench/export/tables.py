"""Table export as CSV, Parquet or LaTeX."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from workbench._utils.display import get_source
from workbench._utils.files import AnyPath, write_atomically
from workbench._utils.formatting import format_cell, format_label, has_default_index
from workbench._utils.validation import check_choice
from workbench.export.latex import render_latex
lazy from workbench.io import convert_to_pandas, write_csv


def save_table(table: Any, path: AnyPath, caption: str = "", *, overwrite: bool = False) -> Path:
    """Write a table to a file.

    Parameters
    ----------
    table : pandas or Polars DataFrame or Series
        The table to write. An index other than the row numbers becomes the first columns. Each column
        level is a header row; Parquet joins the levels with a space.
    path : str or Path
        The output file. Its suffix is .csv, .parquet or .tex (booktabs). In CSV, text that a spreadsheet
        would evaluate as a formula gets a leading apostrophe. Parquet stores text unchanged.
    caption : str
        The LaTeX caption. The name of the data set is appended.
    overwrite : bool
        Whether to replace a file that the workbench did not write, or that was modified since.

    Returns
    -------
    Path
        The output file.
    """
    output_path = Path(path).expanduser()
    suffix = output_path.suffix.lower()
    check_choice("The suffix of path", suffix, (".csv", ".parquet", ".tex"))
    table = convert_to_pandas(table)
    normalized_table = _normalize_table(table, format_cell if suffix == ".tex" else format_label)
    with write_atomically(output_path, overwrite) as temporary_path:
        if suffix == ".csv":
            write_csv(list(normalized_table.columns), _join_column_levels(normalized_table), temporary_path)
        elif suffix == ".parquet":
            _join_column_levels(normalized_table).to_parquet(temporary_path, index=False)
        else:
            text = render_latex(normalized_table, f"{caption} Data: {get_source(table)}")
            temporary_path.write_text(text, "utf-8")
    return output_path


def _normalize_table(table: pd.DataFrame | pd.Series, format_object: Callable[[object], str]) -> pd.DataFrame:
    """Return `table` with its index as columns, objects as text, and unique string tuples as names."""
    table = pd.DataFrame(table).infer_objects()
    table = table.reset_index(drop=has_default_index(table), col_level=-1, allow_duplicates=True)
    names: list[tuple[str, ...]] = []
    for index, name in enumerate(table.columns):
        levels = tuple(map(str, name if isinstance(table.columns, pd.MultiIndex) else [name]))
        names.append((*levels[:-1], f"{levels[-1]} ({index})") if levels in names else levels)
    table.columns = pd.MultiIndex.from_tuples(names, names=[None] * table.columns.nlevels)
    for name in table.columns[table.dtypes == "object"]:
        table[name] = table[name].map(format_object, na_action="ignore").astype("str")
    return table


def _join_column_levels(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis([" ".join(filter(None, levels)) for levels in table.columns], axis="columns")
