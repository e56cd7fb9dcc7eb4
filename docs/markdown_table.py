"""DataFrames as Markdown tables, for the replication page and the benchmarks."""

import pandas as pd

from workbench._utils.formatting import format_cell, has_default_index


def render_markdown(table: pd.DataFrame) -> str:
    """Return `table` as Markdown. A non-default index becomes the first column."""
    table = table.astype(object).map(format_cell)
    if not has_default_index(table):
        table = table.reset_index(names=table.index.name or "")
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)
