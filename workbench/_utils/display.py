"""The data set name that every result carries, and the HTML that a notebook shows for a result."""

from collections.abc import Iterable
from html import escape
from typing import Any

import pandas as pd

from workbench._utils.formatting import format_column, format_label, has_default_index

DEFAULT_SOURCE = "your data"


class Result:
    """Base of a dataclass whose tables carry its `source`. A notebook shows its `verdict` and `table`."""

    source: str

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, pd.DataFrame | pd.Series):
                set_source(value, self.source)

    def _repr_html_(self: Any) -> str:
        return render_summary(self.verdict, self.source, self.table)


def get_source(table: pd.DataFrame) -> str:
    """Return the data set name in `table.attrs`."""
    return str(table.attrs.get("source", DEFAULT_SOURCE))


def set_source(table: pd.DataFrame, source: str) -> pd.DataFrame:
    """Store the data set name in `table.attrs`, and return `table`."""
    table.attrs["source"] = source
    return table


def render_summary(summary: str, source: str, table: pd.DataFrame | None = None) -> str:
    """Return HTML with a sentence, the data set name and a table. All text is escaped."""
    html = f'<p class="tex2jax_ignore mathjax_ignore">{escape(summary)} <i>Data: {escape(source)}.</i></p>'
    return html if table is None else html + render_table(table)


def render_table(table: pd.DataFrame, max_rows: int = 40) -> str:
    """Return HTML for the first `max_rows` rows, in JupyterLab's style. Cells are neither HTML nor TeX."""
    head = table.head(max_rows)
    levels = [] if has_default_index(table) else map(head.index.get_level_values, range(head.index.nlevels))
    header_count = head.columns.nlevels
    padding = [""] * (header_count - 1)
    columns = [
        _render_column([*padding, level.name or ""], level.map(format_label), "th", "left")
        for level in levels
    ]
    for name, values in head.items():
        headings = name if header_count > 1 else [name]
        is_text = values.dropna().map(lambda value: isinstance(value, str | frozenset)).all()
        columns.append(_render_column(headings, format_column(values), "td", "left" if is_text else "right"))
    rows = [f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True)]
    header = "".join(rows[:header_count])
    body = "".join(rows[header_count:])
    html = f'<table style="margin-left:0"><thead>{header}</thead><tbody>{body}</tbody></table>'
    if len(head) < len(table):
        html += f"<p>The first {len(head)} of {len(table):,} rows.</p>"
    style = "overflow-x:auto;contain:inline-size;line-height:1.3;padding:0"  # A wide table scrolls.
    return f'<div class="jp-RenderedHTMLCommon tex2jax_ignore mathjax_ignore" style="{style}">{html}</div>'


def _render_column(headings: Any, texts: Iterable[str], cell_tag: str, alignment: str) -> list[str]:
    cells = [("th", str(heading)) for heading in headings] + [(cell_tag, text) for text in texts]
    return [f'<{tag} style="text-align:{alignment}">{escape(text)}</{tag}>' for tag, text in cells]
