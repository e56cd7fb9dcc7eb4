"""What a panel's function returns, and its rendering as a figure and HTML."""

import hashlib
import json
from html import escape
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from plotly.basedatatypes import BaseFigure

from workbench._utils.display import DEFAULT_SOURCE, render_table, set_source
from workbench.plots import style
lazy from workbench.io import mask_emails

BORDER_COLORS = {"notice": "#f57c00", "error": "#d32f2f", "inactive": "#9e9e9e"}


class Output:
    """A return value with more than items to show. Any other return value becomes `Output(*items)`.

    Parameters
    ----------
    *items
        At most one plotly figure, then tables, text, or objects with an HTML representation, in any number.
    table : DataFrame or Series, optional
        The numbers behind the figure, which are saved in place of the tables in `items` and are not shown.
    scope : str
        What the output is based on, such as "6,000 sessions". It follows the name of the data set.
    **results
        Become attributes of the panel, such as `model=` for `panel.model`. So does `scope`.
    """

    # The panel sets these.
    is_draft = False
    notices: tuple[str, ...] = ()
    settings_text = ""

    def __init__(self, *items: Any, table: Any = None, scope: str = "", **results: Any) -> None:
        figures = [item for item in items if isinstance(item, BaseFigure)]
        if len(figures) > 1:
            raise ValueError(
                f"A panel shows one figure; got {len(figures)}. Use plotly.subplots.make_subplots."
            )
        self.figure = figures[0] if figures else None
        self.items = [item for item in items if item is not None and item is not self.figure]
        tables = items if table is None else [table]
        self.tables = [pd.DataFrame(item) for item in tables if isinstance(item, pd.DataFrame | pd.Series)]
        self.text = " ".join(item for item in items if isinstance(item, str))
        self.scope = scope
        self.results = results | {"scope": scope}
        sources = [figure.layout.meta for figure in figures]
        sources += [getattr(item, "attrs", {}).get("source") for item in (table, *items)]
        self.source = next((source for source in sources if isinstance(source, str)), DEFAULT_SOURCE)

    def get_tables(self) -> list[pd.DataFrame]:
        """Return copies of the tables, with the name of the data set."""
        return [set_source(table.copy(), self.source) for table in self.tables]

    def get_caption(self) -> str:
        """Return the notices, the text and the settings."""
        return " ".join(filter(None, [*self.notices, self.text, self.settings_text]))

    def get_origin(self) -> dict[str, str]:
        """Return the data set, the scope, and a checksum of the tables' numbers, the figure or the text."""
        numbers = [table.infer_objects().select_dtypes("number") for table in self.tables]
        content = "".join(table.to_csv(header=False, index=False, float_format="%.6f") for table in numbers)
        if not content.strip():
            traces = self.figure and json.loads(self.figure.to_json())["data"]
            content = json.dumps(traces or self.text, sort_keys=True)
        checksum = hashlib.sha256(content.encode()).hexdigest()
        return {"data": self.source, "scope": self.scope, "checksum": checksum}

    def get_figure(self, caption: str = "") -> go.Figure | None:
        """Return the figure, with the scope and `caption` below its title."""
        if self.figure is None or not (self.scope or caption):
            return self.figure
        return style.add_subtitle(self.figure, self.scope, caption)

    def render_html(self) -> str:
        """Return everything but the figure."""
        parts = [render_paragraph(mask_emails(notice), "notice") for notice in self.notices]
        if self.is_draft:
            parts.append(render_paragraph("A first look; the final result follows."))
        if self.figure is None and self.tables:
            parts.append(render_paragraph(f"Data: {self.source} · {self.scope}".removesuffix(" · ") + "."))
        return "".join([*parts, *map(_render_item, self.items), render_paragraph(self.settings_text)])


def _render_item(item: Any) -> str:
    if isinstance(item, pd.DataFrame | pd.Series):
        return "" if item.empty else render_table(pd.DataFrame(item))
    html = hasattr(item, "_repr_html_") and item._repr_html_()  # IPython's protocol allows None.
    return f'<div class="jp-RenderedHTMLCommon">{html}</div>' if html else render_paragraph(str(item))


def render_paragraph(text: str, kind: str = "") -> str:
    """Return `text` as HTML that is neither markup nor TeX. `kind` is a key of `BORDER_COLORS`."""
    css = "line-height:1.45;margin:4px 0;overflow-wrap:anywhere;white-space:pre-wrap"
    if kind:
        css += f";border-left:5px solid {BORDER_COLORS[kind]};padding:6px 10px"
    classes = f"workbench-{kind or 'text'} tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}" style="{css}">{escape(text)}</div>' if text else ""
