"""The forest plot of covariate effects."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from workbench._utils.colors import GRAY, ColorMap
from workbench._utils.display import get_source
from workbench.plots import charts, style
from workbench.plots.style import build_axis, escape_label

MAX_ODDS_RATIO = 1_000  # The axis ends there, and at its reciprocal.


def plot_covariate_effects(effects: pd.DataFrame, colours: ColorMap = None) -> go.Figure:
    """Plot odds ratios and their confidence intervals on a logarithmic axis.

    Parameters
    ----------
    effects : DataFrame
        The result of `estimate_covariate_effects`, or some of its rows.
    colours : dict, optional
        Hexadecimal colors by group number. By default the number determines the color.

    Returns
    -------
    Figure
    """
    names = effects.attrs.get("names", {})
    # A selection such as `effects.loc[2]` lacks a level. It gets no label, and cluster 0 is gray.
    table = pd.DataFrame({"cluster": 0, "term": "", **effects.reset_index()})
    values = table[["odds_ratio", "low", "high"]]
    bounded = values.clip(1 / MAX_ODDS_RATIO, MAX_ODDS_RATIO)
    labels: list[str] = []
    intervals: list[str] = []
    traces = []
    for cluster, rows in table.groupby("cluster"):
        labels.append(f"<b>{escape_label(names.get(cluster, cluster or ''))}</b>")
        y = len(labels) + np.arange(len(rows))
        labels += map(style.wrap_label, rows["term"])
        x, low, high = bounded.loc[rows.index].to_numpy().T
        color = style.get_group_color(cluster, colours) if cluster else GRAY
        marker = {
            "color": color,
            "size": 9,
            "symbol": np.where((low > 1) | (high < 1), "circle", "circle-open"),
        }
        bars = {"array": high - x, "arrayminus": x - low, "color": color, "width": 0}
        intervals += ["", *(_format_interval(*row) for row in values.loc[rows.index].to_numpy())]
        traces.append(charts.build_scatter_trace(x, y, marker=marker, error_x=bars))
    limits = np.log10([min(bounded.low.min(), 1) / 1.1, max(bounded.high.max(), 1) * 1.1])
    figure = charts.build_bar_chart(
        [*traces, charts.build_scatter_trace([1], [None], yaxis="y2")],  # An unused axis is not drawn.
        labels,
        f"Odds of membership against cluster {escape_label(names.get(1, 1), 80)}",
        get_source(effects),
        build_axis("odds ratio (logarithmic)", type="log", range=limits, tickformat="~g", nticks=6),
        row_height=22,
        yaxis2=style.build_category_axis(intervals, overlaying="y", side="right", anchor="x"),
        shapes=style.build_reference_lines([(1, "", GRAY)], 0),
    )
    caption = "Each term is adjusted for the others. A point is filled if its 95% interval excludes 1."
    return style.add_subtitle(figure, caption=caption)


def _format_interval(ratio: float, low: float, high: float) -> str:
    """Return three significant digits, or more if the limits would look equal, as for an income in euros."""
    digits = next((count for count in range(2, 12) if f"{low:.{count}g}" != f"{high:.{count}g}"), 2) + 1
    texts = [f"{value:#.{digits}g}".removesuffix(".") for value in (ratio, low, high)]
    return "{}  ({} to {})".format(*texts)
