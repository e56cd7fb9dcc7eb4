"""Correspondence maps, with equal axis scales and non-overlapping labels."""

from typing import Literal

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from workbench._utils.colors import GRAY, LIGHT_GRAY, ColorMap, assign_category_colors, get_group_color
from workbench.contingency import Correspondence
from workbench.plots import charts, style
from workbench.plots.style import Properties, build_axis, build_figure, escape_label

PLOT_SIZE = np.array([670, 540])  # The minimum width and height in pixels, for which labels are positioned.
MAX_OUTLINED_ELLIPSES = 5
MAX_LABELS = 300
TITLES = {
    "rows": "Map of the clusters (the paper's Figure 1a)",
    "columns": "Map of the categories (the paper's Figure 1b)",
    "both": "Joint map of clusters (●) and categories (◆)",
}
MARKERS = {"row": {"symbol": "circle", "size": 14}, "column": {"symbol": "diamond", "size": 11}}

# Candidate label positions around a point, in order of preference: 16 directions at each of 12 distances.
_ANGLES = np.pi / 8 * np.array([0, 8, 4, 12, 2, 6, 10, 14, 1, 3, 5, 7, 9, 11, 13, 15])
_DIRECTIONS = np.tile(np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]), (12, 1))
_DISTANCES = np.repeat([9, 18, 30, 45, 62, 82, 105, 135, 170, 210, 255, 305], 16)[:, None]


def correspondence_map(
    ca: Correspondence,
    points: Literal["rows", "columns", "both"] = "both",
    axes: tuple[int, int] = (1, 2),
    names: pd.Series | None = None,
    ellipses: pd.DataFrame | None = None,
    colours: ColorMap = None,
    title: str = "",
) -> go.Figure:
    """Plot two axes of a correspondence analysis. Coordinates on an axis that does not exist are 0.

    Parameters
    ----------
    ca : Correspondence
        The result of `correspondence`.
    points : {"both", "rows", "columns"}
        The points to show.
    axes : (int, int)
        The numbers of the horizontal and the vertical axis, from 1.
    names : Series, optional
        Row names by row label. The default is the label.
    ellipses : DataFrame, optional
        The result of `map_uncertainty(...).ellipses(ca)`, or a subset of its rows.
    colours : dict, optional
        Hexadecimal colors by group number. By default the number determines the color.
    title : str, optional
        Plotly markup that replaces the default title.

    Returns
    -------
    Figure
    """
    title = title or TITLES[points]
    if ca.eigenvalues.empty:
        return style.build_message_figure(
            "A map needs at least two rows that differ. Try more clusters.", title, ca.source
        )
    table = _describe_points(ca, axes, names, colours)
    if points != "both":
        table = table.loc[[points.removesuffix("s")]]
    coordinates = table[[f"axis {number}" for number in axes]].to_numpy()
    traces = [] if ellipses is None else _build_ellipse_traces(ellipses, table.color)
    if traces:
        title += ", with 95% confidence ellipses"
    marker = {**table[["color", "symbol", "size"]].to_dict("list"), "opacity": 1}
    traces.append(
        charts.build_scatter_trace(*coordinates.T, marker=marker, hovertext=table.tooltip, hoverinfo="text")
    )

    extent = np.hstack([[trace["x"], trace["y"]] for trace in traces])
    center = (extent.min(axis=1) + extent.max(axis=1)) / 2
    spans = np.ptp(extent, axis=1).clip(1e-9)
    pixels_per_unit = min((PLOT_SIZE - [160, 70]) / spans)
    annotations = _build_annotations(table, coordinates, (coordinates - center) * pixels_per_unit)
    if len(annotations) < len(table):
        title += f". {len(annotations)} of {len(table)} labels fit; hover over the rest"
    xaxis, yaxis = (
        build_axis(
            f"axis {number}: {ca.inertia[number]:.1%} of the inertia"
            if number in ca.inertia
            else f"this map has no axis {number}",
            range=[middle - radius, middle + radius],
            zeroline=True,
            zerolinecolor=LIGHT_GRAY,
            showgrid=False,
            linecolor=LIGHT_GRAY,
            mirror=True,
        )
        for number, middle, radius in zip(axes, center, PLOT_SIZE / 2 / pixels_per_unit, strict=True)
    )
    return build_figure(
        traces,
        title,
        ca.source,
        675,
        annotations=annotations,
        xaxis=xaxis,
        yaxis={**yaxis, "scaleanchor": "x"},
    )


def _describe_points(
    ca: Correspondence, axes: tuple[int, int], names: pd.Series | None, colors: ColorMap
) -> pd.DataFrame:
    """Return `ca.points(axes)` with each point's label, color, tooltip and marker."""
    table = ca.points(axes)
    category_colors = assign_category_colors(ca.columns.index)
    records = []
    for number, ((side, label), point) in enumerate(table.iterrows(), 1):
        if side == "row":
            name = label if names is None else names[label]
            color = get_group_color(label if isinstance(label, int) and label > 0 else number, colors)
        else:
            name = label
            color = category_colors[label]
        details = "".join(
            f"<br>axis {axis}: contribution {point[f'contribution {axis}']:.0%}, "
            f"cos² {point[f'cos² {axis}']:.2f}"
            for axis in axes
        )
        tooltip = f"{escape_label(name, 80)}<br>mass {point.mass:.1%}{details}"
        records.append(
            {"label": str(name), "color": color, "tooltip": tooltip, "is_row": side == "row", **MARKERS[side]}
        )
    return pd.concat([table, pd.DataFrame(records, table.index)], axis=1)


def _build_ellipse_traces(ellipses: pd.DataFrame, colors: pd.Series) -> list[Properties]:
    """Return a filled curve for each ellipse whose point is in the index of `colors`."""
    ellipses = ellipses.loc[colors.index.intersection(ellipses.index)]
    line_width = int(len(ellipses) <= MAX_OUTLINED_ELLIPSES)  # Many overlapping outlines are unreadable.
    circle = np.exp(np.linspace(0, 2j * np.pi, 49))
    traces = []
    for key, x, y, major, minor, angle in ellipses.itertuples():
        curve = complex(x, y) + (major * circle.real + 1j * minor * circle.imag) * np.exp(1j * angle)
        traces.append(
            charts.build_scatter_trace(
                curve.real,
                curve.imag,
                "lines",
                line={"color": colors[key], "width": line_width},
                fill="toself",
                fillcolor=style.format_rgba(colors[key], 0.13),
                hoverinfo="skip",
            )
        )
    return traces


def _build_annotations(table: pd.DataFrame, coordinates: np.ndarray, pixels: np.ndarray) -> list[Properties]:
    """Position each label at its first free candidate position, or omit it. Rows and large masses go first.

    `pixels` are the points' positions relative to the plot center.
    """
    # The bounding boxes of the markers and of the labels positioned so far.
    centers = pixels
    half_sizes = np.full(pixels.shape, 6.0)
    points = list(table.itertuples())
    annotations = []
    for index in np.lexsort([-table.mass, ~table.is_row])[:MAX_LABELS]:
        point = points[index]
        half_size = np.array([(3.3 if point.is_row else 3) * min(len(point.label), 40) + 3, 8])
        offsets = _DIRECTIONS * _DISTANCES + np.clip(3 * _DIRECTIONS, -1, 1) * half_size
        candidates = pixels[index] + offsets
        overlaps = (abs(candidates[:, None] - centers) < half_sizes + half_size).all(axis=2).any(axis=1)
        is_free = (abs(candidates) + half_size <= PLOT_SIZE / 2).all(axis=1) & ~overlaps
        if not is_free.any():
            continue
        first_free = is_free.argmax()
        centers = np.vstack([centers, candidates[first_free]])
        half_sizes = np.vstack([half_sizes, half_size])
        x, y = coordinates[index]
        x_offset, y_offset = offsets[first_free]
        annotations.append(
            {
                "text": escape_label(point.label, 40),
                "font": {"size": 12, "weight": 600 if point.is_row else 400},
                "x": x,
                "y": y,
                "ax": x_offset,
                "ay": -y_offset,
                "arrowhead": 0,
                "arrowwidth": 0.7,
                "arrowcolor": GRAY,
                "standoff": 6,
                "borderpad": 0,
            }
        )
    return annotations
