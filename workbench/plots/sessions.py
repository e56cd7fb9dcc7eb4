"""Descriptive figures of sessions and logs."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from workbench._utils.colors import BLUE, LIGHT_GRAY, ORANGE, assign_category_colors
from workbench._utils.display import get_source
from workbench.analytics.summary import SessionSummary
from workbench.plots import charts, style
from workbench.plots.style import build_axis, build_figure, escape_label

DURATION_TICKS = {
    1: "1 s",
    10: "10 s",
    60: "1 min",
    600: "10 min",
    3_600: "1 h",
    21_600: "6 h",
    86_400: "1 day",
}


def session_lengths(summary: SessionSummary) -> go.Figure:
    """Plot the number of sessions of each length, on logarithmic axes.

    Parameters
    ----------
    summary : SessionSummary
        The result of `describe_sessions`.

    Returns
    -------
    Figure
    """
    tooltip = "%{y:,.1~f} sessions of %{x:,} views<extra></extra>"
    scale = {"type": "log", "tickformat": ",d", "dtick": 1}
    return build_figure(
        [charts.build_line_trace(summary.lengths, BLUE, "markers", hovertemplate=tooltip)],
        "Session lengths",
        summary.source,
        xaxis=build_axis("views in the session", **scale),
        yaxis=build_axis("sessions", **scale),
    )


def category_views(summary: SessionSummary) -> go.Figure:
    """Plot the number of views of each category.

    Parameters
    ----------
    summary : SessionSummary
        The result of `describe_sessions`. At most the 40 most viewed categories are shown.

    Returns
    -------
    Figure
    """
    views = summary.views.sort_values(ascending=False, kind="stable")
    shown = views.iloc[: charts.MAX_CATEGORIES]
    title = "Views by category" + style.format_truncation(shown, views, "categories")
    colors = list(map(assign_category_colors(views.index.tolist()).get, shown.index))
    return charts.build_series_chart(shown, title, summary.source, "views", color=colors)


def transitions(matrix: pd.DataFrame, name: str = "") -> go.Figure:
    """Plot a transition matrix, including its exit column, as a heat map.

    Parameters
    ----------
    matrix : DataFrame
        `describe_sessions(...).transitions` or `describe_clusters(...).transitions(k)`.
    name : str, optional
        The name of the cluster or group, for the title.

    Returns
    -------
    Figure
    """
    shown = matrix.index[charts.select_largest(matrix[matrix.index].sum(), charts.MAX_CATEGORIES - 1)]
    table = matrix.loc[shown, [*shown, *matrix.columns.difference(matrix.index)]]
    title = f"Where the next click goes: {escape_label(name, 130)}" if name else "Where the next click goes"
    title += style.format_truncation(shown, matrix, "categories")
    return charts.build_heat_map(table, title, "share of the row's views", ".0%", min_labeled_value=0.045)


def ledger(table: pd.DataFrame) -> go.Figure:
    """Plot the number of a log's lines or requests that were retained, or discarded for each reason.

    Parameters
    ----------
    table : DataFrame
        `log.ledger` or `sessions.ledger`.

    Returns
    -------
    Figure
    """
    counts = table.iloc[:, 0]
    title = f"What became of the {counts.sum():,} {counts.name}"
    return charts.build_series_chart(counts, title, get_source(table), counts.name)


def gaps(seconds: np.ndarray, timeout_minutes: float, source: str) -> go.Figure:
    """Plot a histogram of the intervals between a visitor's page views, and mark the session timeout.

    Parameters
    ----------
    seconds : ndarray
        The result of `wb.gaps`.
    timeout_minutes : float
        The longest interval within a session.
    source : str
        The data set's name.

    Returns
    -------
    Figure
    """
    title = "Pauses between a visitor's page views"
    if not len(seconds):
        return style.build_message_figure("No visitor has two page views.", title, source)
    # Timestamps are whole seconds, so the first bins are wider. Heights are scaled by the bin width.
    edges = np.unique(np.geomspace(1, max(seconds.max() + 1, 90_000)).round())
    counts, _ = np.histogram(np.maximum(seconds, 1), edges)
    log_edges = np.log10(edges)
    widths = np.diff(log_edges)
    centers = log_edges[:-1] + widths / 2
    log_timeout = np.log10(60 * timeout_minutes)
    trace = charts.build_column_trace(
        counts * widths[-1] / widths,
        np.where(centers > log_timeout, LIGHT_GRAY, BLUE),
        x=centers,
        width=widths,
        customdata=counts,
        hovertemplate="%{customdata:,} pauses<extra></extra>",
    )
    # The label describes the intervals to the right of the line, so it always extends to the right.
    reference = (log_timeout, f"longer than {timeout_minutes:g} min: a new session", ORANGE)
    return build_figure(
        [trace],
        title,
        source,
        xaxis=build_axis(
            "length of the pause (logarithmic)",
            tickvals=np.log10(list(DURATION_TICKS)),
            ticktext=list(DURATION_TICKS.values()),
        ),
        yaxis=build_axis("pauses", tickformat=",d"),
        shapes=style.build_reference_lines([reference], x_center=np.inf),
    )
