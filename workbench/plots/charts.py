"""Trace constructors, and the bar chart, line chart, histogram and heat map that the figures are built on."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from workbench._utils.colors import BLUE, GRID_COLOR, LIGHT_GRAY, assign_category_colors
from workbench._utils.display import get_source
from workbench.plots.style import (
    Properties,
    build_axis,
    build_category_axis,
    build_figure,
    build_reference_lines,
    escape_label,
    escape_labels,
    format_truncation,
    wrap_label,
)

MAX_CATEGORIES = 40
MAX_LEGEND_CATEGORIES = 20
MIN_HEIGHT = 280
SEQUENTIAL_COLORSCALE = [[0, "#ffffff"], [0.1, "#d6e6f4"], [0.4, "#6baed6"], [1, "#08306b"]]
DIVERGING_COLORSCALE = [[0, "#2166ac"], [0.5, "#ffffff"], [1, "#b2182b"]]


def select_largest(weights: pd.Series, count: int) -> np.ndarray:
    """Return the integer positions of the `count` largest weights, in ascending order of position."""
    return np.flatnonzero(weights.rank(method="first", ascending=False) <= count)


def merge_small_categories(totals: pd.Series) -> tuple[list[tuple[str, str]], np.ndarray]:
    """Return (name, color) entries, the last for any small categories, and each category's entry index."""
    colors = assign_category_colors(totals.sort_values(ascending=False, kind="stable").index)
    largest = totals.index[select_largest(totals, MAX_LEGEND_CATEGORIES)]
    entries = [(name, colors[name]) for name in largest]
    if len(largest) < len(totals):
        entries.append(("all the rest", GRID_COLOR))
    return entries, largest.get_indexer(totals.index) % len(entries)  # -1 becomes the last entry.


def build_column_trace(y: Any, color: Any, **properties: Any) -> Properties:
    """Return vertical bars. `color` is one color, or one for each bar."""
    return {"type": "bar", "y": y, "marker": {"color": color}, **properties}


def build_bar_trace(x: Any, color: Any, number_format: str = "", **properties: Any) -> Properties:
    """Return horizontal bars, labeled with their values in the d3 `number_format` or else with any `text`."""
    value = f"%{{x:{number_format}}}"
    labels = {"texttemplate": value, "hovertemplate": f"%{{y}}: {value}<extra></extra>"}
    return {
        "type": "bar",
        "x": x,
        "marker": {"color": color},
        "orientation": "h",
        "textposition": "outside",
        "cliponaxis": False,
        "constraintext": "none",
        **(labels if number_format else {"hoverinfo": "none"}),
        **properties,
    }


def build_scatter_trace(x: Any, y: Any, mode: str = "markers", **properties: Any) -> Properties:
    """Return markers or lines, without a tooltip unless `properties` defines one."""
    return {"type": "scatter", "x": x, "y": y, "mode": mode, "hoverinfo": "none", **properties}


def build_text_trace(
    x: Any, y: Any, text: Any, position: Any = "middle right", **properties: Any
) -> Properties:
    """Return the markup `text` at the coordinates `x` and `y`."""
    return build_scatter_trace(
        x, y, "text", text=text, textposition=position, cliponaxis=False, hoverinfo="skip", **properties
    )


def build_line_trace(
    values: pd.Series, color: str, mode: str = "lines+markers", **properties: Any
) -> Properties:
    """Return a line of `values` against their index."""
    return build_scatter_trace(
        values.index, values, mode, line={"color": color}, hoverinfo="x+y", **properties
    )


def build_bar_chart(
    traces: Sequence[Properties],
    labels: Sequence[str],
    title: str,
    source: str,
    xaxis: Properties,
    row_height: int = 26,
    base_height: int = 160,
    **layout: Any,
) -> go.Figure:
    """Return a horizontal bar chart with one row for each of the markup `labels`. Heights are in pixels."""
    height = max(base_height + row_height * len(labels), MIN_HEIGHT)
    return build_figure(
        traces, title, source, height, xaxis=xaxis, yaxis=build_category_axis(labels), **layout
    )


def build_series_chart(
    values: pd.Series,
    title: str,
    source: str,
    unit: str,
    number_format: str = ",d",
    color: Any = BLUE,
    labels: Sequence[str] = (),
    maximum: float = 0,
    **layout: Any,
) -> go.Figure:
    """Return a bar chart of one series. The markup `labels` and `maximum` default to those of `values`."""
    x_range = [0, 1.12 * (maximum or values.max() or 1)]
    xaxis = build_axis(unit, tickformat=_get_tick_format(number_format), range=x_range)
    trace = build_bar_trace(values, color, number_format)
    labels = labels or list(map(wrap_label, values.index))
    return build_bar_chart([trace], labels, title, source, xaxis, 24, 140, **layout)


def build_selection_chart(
    traces: Sequence[Properties],
    title: str,
    source: str,
    x_title: str,
    yaxis: Properties,
    references: Iterable[tuple[float, str, str]] = (),
    reference_top: float = 1,
    **layout: Any,
) -> go.Figure:
    """Return a line chart of scores by number of groups, with `references` as in `build_reference_lines`."""
    counts = traces[0]["x"]
    xaxis = build_axis(x_title, dtick=1 + int(np.ptp(counts)) // 30)
    shapes = build_reference_lines(references, np.mean(counts), reference_top)
    return build_figure(traces, title, source, 440, xaxis=xaxis, yaxis=yaxis, shapes=shapes, **layout)


def build_null_histogram(
    values: ArrayLike,
    name: str,
    bins: Properties,
    title: str,
    source: str,
    xaxis: Properties,
    y_title: str,
    references: Iterable[tuple[float, str, str]],
) -> go.Figure:
    """Return a histogram of a null distribution, with `references` as in `build_reference_lines`."""
    trace = {
        "type": "histogram",
        "x": values,
        "name": name,
        "xbins": bins,
        "marker": {"color": LIGHT_GRAY},
        "hoverinfo": "y",
    }
    shapes = build_reference_lines(references, np.mean(xaxis["range"]))
    return build_figure([trace], title, source, xaxis=xaxis, yaxis=build_axis(y_title), shapes=shapes)


def build_heat_map(
    table: pd.DataFrame,
    title: str,
    unit: str,
    number_format: str,
    labels: Sequence[str] | None = None,
    residuals: pd.DataFrame | None = None,
    min_labeled_value: float = 0,
    source: str | None = None,
) -> go.Figure:
    """Return a heat map of the largest columns of `table`, colored by value or by the signed `residuals`.

    Cells from `min_labeled_value` display their value, up to 22 columns. The markup `labels` replace the
    index, and `source` replaces the table's data set name.
    """
    positions = select_largest(table.max(), 28 if labels else MAX_CATEGORIES)  # Group labels are wide.
    title += format_truncation(positions, table.columns, "columns")
    table = table.iloc[:, positions]
    values = table.to_numpy()
    cells = np.vectorize(format, [str])(values, number_format)
    trace: Properties = {
        "type": "heatmap",
        "customdata": cells,
        "hovertemplate": "%{y}<br>%{x}: %{customdata}<extra></extra>",
        "xgap": 1,
        "ygap": 1,
        "colorbar": {
            "title": {"text": unit, "side": "right", "font": {"size": 13}},
            "thickness": 12,
            "outlinewidth": 0,
            "tickformat": _get_tick_format(number_format),
        },
    }
    if residuals is None:
        trace |= {
            "z": values,
            "colorscale": SEQUENTIAL_COLORSCALE,
            "zmin": 0,
            "zmax": table.max(axis=None) or 1,
        }
    else:
        trace |= {"z": residuals.to_numpy()[:, positions], "colorscale": DIVERGING_COLORSCALE, "zmid": 0}
    row_count, column_count = table.shape
    if column_count <= 22:
        trace |= {
            "text": np.where(values >= min_labeled_value, cells, ""),
            "texttemplate": "%{text}",
            "textfont": {"size": 11 if max(map(len, cells.flat)) * column_count < 80 else 9},
        }
    column_labels = escape_labels(table.columns, 32)
    label_length = max(map(len, column_labels))
    if column_count > 20:
        ticks = {"tickangle": -90, "tickfont": {"size": 11}}
    else:
        ticks = {"tickangle": -50 if label_length > 4 else 0, "tickfont": {"size": 12}}
    return build_figure(
        [trace],
        title,
        source or get_source(table),
        max(170 + 5 * label_length + row_count * (28 if row_count < 15 else 21), MIN_HEIGHT),
        xaxis=build_category_axis(column_labels, escape_label(table.columns.name or ""), reverse=False)
        | ticks,
        yaxis=build_category_axis(
            labels or escape_labels(table.index, 32), escape_label(table.index.name or "")
        ),
    )


def _get_tick_format(number_format: str) -> str:
    return ".0%" if number_format.endswith("%") else ",~r"
