"""The flow diagram of categories, in the layout that it shares with the report's SVG."""

import pandas as pd
import plotly.graph_objects as go

from workbench._utils.display import get_source
from workbench.analytics.flow_diagram import lay_out_flow
from workbench.plots import charts
from workbench.plots.style import HIDDEN_AXIS, build_figure, escape_label, escape_labels

TEXT_POSITIONS = {"start": "middle right", "end": "middle left"}


def flow(table: pd.DataFrame) -> go.Figure:
    """Plot the transitions between categories as a graph. `flow_key` returns its legend.

    Parameters
    ----------
    table : DataFrame
        The result of `wb.flow`.

    Returns
    -------
    Figure
    """
    drawing = lay_out_flow(table, 500)
    rectangles = [
        {
            "type": "rect",
            "x0": x,
            "y0": y,
            "x1": x + width,
            "y1": y + height,
            "fillcolor": color,
            "line": {"width": 0},
            "layer": "below",
        }
        for x, y, width, height, color in drawing.boxes
    ]
    lines = [
        charts.build_scatter_trace(x.round(1), y.round(1), "lines", line={"color": color, "width": width})
        for x, y, color, width in drawing.lines
    ]
    labels = pd.DataFrame(drawing.texts)
    text_trace = charts.build_text_trace(
        labels.x,
        labels.y,
        escape_labels(labels.text, 99),
        labels.anchor.map(TEXT_POSITIONS),
        textfont=labels[["color", "size", "weight"]].to_dict("list"),
    )
    return build_figure(
        [*lines, text_trace],
        f"The flow: {escape_label(table.attrs.get('title', ''), 80)}",
        get_source(table),
        drawing.height + 90,
        shapes=rectangles,
        margin={"l": 5, "r": 5, "b": 10},
        xaxis={**HIDDEN_AXIS, "range": [0, 1.5 * drawing.width]},
        yaxis={**HIDDEN_AXIS, "range": [drawing.height, 0]},
    )
