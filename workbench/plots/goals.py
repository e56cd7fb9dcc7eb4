"""Figures of funnels, goal probabilities, group comparisons and top pages."""

from itertools import pairwise

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from workbench._utils.colors import BLUE, GRAY, LIGHT_GRAY, TEXT_COLOR, get_group_color
from workbench._utils.display import get_source
from workbench._utils.formatting import format_count, format_duration, format_percent
from workbench.analytics.compare import Comparison
from workbench.contingency import correspondence
from workbench.plots import charts, style
from workbench.plots.maps import correspondence_map
from workbench.plots.style import SHARE_TICKS, build_axis, escape_label, escape_labels

MAX_GROUPS = 6
MAX_FINDINGS = 12
MIN_SESSIONS_PER_PERIOD = 30
# The columns of a funnel's rate and confidence limits: for the first step, and for later steps.
RATE_COLUMNS = [("share", "continued"), ("low", "continued_low"), ("high", "continued_high")]


def funnel(table: pd.DataFrame) -> go.Figure:
    """Plot each funnel step's conversion rate from the previous step, with its confidence interval.

    Parameters
    ----------
    table : DataFrame
        The result of `wb.funnel`. At most the six largest groups are shown.

    Returns
    -------
    Figure
    """
    unit = table.columns[0]
    is_grouped = table.index.nlevels > 1
    groups = list(table.groupby(level=0, sort=False)) if is_grouped else [("all", table)]
    shown = charts.select_largest(pd.Series([rows[unit].iloc[0] for _, rows in groups]), MAX_GROUPS)
    traces = []
    for number, position in enumerate(shown, 1):
        name, rows = groups[position]
        rate, low, high = (
            np.nan_to_num([rows[first].iloc[0], *rows[later].to_numpy()[1:]]) for first, later in RATE_COLUMNS
        )
        labels = [
            f"  {format_percent(share)}: {format_count(count, unit.removesuffix('s'))}"
            + ("" if pd.isna(seconds) else f", after {format_duration(seconds)}")
            for share, count, seconds in zip(rate, rows[unit], rows.median_seconds, strict=True)
        ]
        y = np.arange(len(rows)) + 0.8 * ((number - 0.5) / len(shown) - 0.5)
        errors = {"array": high - rate, "arrayminus": rate - low, "thickness": 1, "color": TEXT_COLOR}
        bars = charts.build_bar_trace(
            rate, get_group_color(number), y=y, width=0.72 / len(shown), error_x=errors
        )
        if is_grouped:
            bars["name"] = escape_label(name)
        traces += [bars, charts.build_text_trace(high, y, labels)]
    steps = escape_labels(rows.index.get_level_values(-1), 30)
    title = f"The funnel, by {escape_label(table.index.names[0])}" if is_grouped else "The funnel"
    x_title = f"share of the {unit} at the step before, with 95% intervals; times are medians"
    return charts.build_bar_chart(
        traces,
        [f"{previous} → {step}" for previous, step in pairwise(["all", *steps])],
        title + style.format_truncation(shown, groups, "groups at the first step"),
        get_source(table),
        build_axis(x_title, range=[0, 1.4], **SHARE_TICKS),
        row_height=20 + 22 * len(shown),
        barmode="overlay",
    )


def timeline(table: pd.DataFrame) -> go.Figure:
    """Plot sessions, goal rates and goal values over time, one above the other.

    Parameters
    ----------
    table : DataFrame
        The result of `wb.timeline`.

    Returns
    -------
    Figure
    """
    times = table.index.strftime("%Y-%m-%d %H:%M")
    traces = []
    axes = {}
    for row, (name, values) in enumerate(table.items()):
        is_rate = name.startswith("reached ")
        is_pale = is_rate & (table["sessions"] < MIN_SESSIONS_PER_PERIOD)
        marker = {"color": BLUE if row else GRAY, "opacity": np.where(is_pale, 0.3, 1)}
        traces.append(
            {
                "type": "bar",
                "x": times,
                "y": values,
                "yaxis": f"y{row + 1}",
                "marker": marker,
                "hoverinfo": "x+y",
            }
        )
        top = 1 - row / table.shape[1]
        axes[f"yaxis{row + 1 if row else ''}"] = build_axis(
            style.wrap_label(name, 16),
            domain=[max(top - 0.85 / table.shape[1], 0), top],
            range=[0, 1.05 * (np.nan_to_num(values[~is_pale].max()) or 1)],
            tickformat="~%" if is_rate else ",",
        )
    return style.build_figure(
        traces,
        f"Over time, in periods of {table.attrs['period']} (pale: under {MIN_SESSIONS_PER_PERIOD} sessions)",
        get_source(table),
        150 + 130 * table.shape[1],
        xaxis=build_axis(
            f"start of the session ({table.index.tz})", type="date", anchor=f"y{table.shape[1]}"
        ),
        **axes,
    )


def goal_chances(table: pd.DataFrame, names: pd.Series | None = None) -> go.Figure:
    """Plot goal probabilities or removal effects by cluster and category, as a heat map.

    Parameters
    ----------
    table : DataFrame
        The result of `wb.goal_chances` or `wb.removal_costs`.
    names : Series, optional
        Cluster names, such as `model.names_`. The default is the table's index.

    Returns
    -------
    Figure
    """
    title = escape_label(table.columns.name, 120)
    labels = None if names is None else escape_labels(names)
    return charts.build_heat_map(
        table.rename_axis(columns=None), title[0].upper() + title[1:], "", ".0%", labels
    )


def differences(comparison: Comparison) -> go.Figure:
    """Plot the 12 largest significant differences between a group's rate and that of the other sessions.

    Parameters
    ----------
    comparison : Comparison
        The result of `wb.compare`.

    Returns
    -------
    Figure
    """
    findings = comparison.findings.head(MAX_FINDINGS)
    title = f"What differs, by {escape_label(comparison.groups.index.name)}"
    title += style.format_truncation(findings, comparison.findings, "findings")
    if findings.empty:
        return style.build_message_figure("No difference is significant.", title, comparison.source)
    y = np.arange(len(findings))
    rate = findings.rate
    baseline = findings.against
    annotations = [
        f"   {format_percent(row.rate)} against {format_percent(row.against)}:"
        f"<br>   {row.affected:,} affected"
        for row in findings.itertuples()
    ]
    baseline_marker = {"color": GRAY, "size": 10, "symbol": "diamond"}
    return charts.build_bar_chart(
        [
            charts.build_bar_trace(rate - baseline, LIGHT_GRAY, base=baseline, width=0.08),
            charts.build_scatter_trace(baseline, y, marker=baseline_marker, name="the other sessions"),
            charts.build_scatter_trace(rate, y, marker={"color": BLUE, "size": 12}, name="the group"),
            charts.build_text_trace(np.maximum(rate, baseline), y, annotations),
        ],
        [f"{escape_label(row.group, 40)}:<br>{escape_label(row.what, 48)}" for row in findings.itertuples()],
        title,
        comparison.source,
        build_axis("share of sessions (steps, exits: of those there)", range=[-0.02, 1.02], **SHARE_TICKS),
        row_height=40,
        base_height=190,
        margin={"b": 85, "r": 150},
    )


def comparison_map(comparison: Comparison) -> go.Figure:
    """Plot the correspondence map of a comparison's groups and segments.

    Parameters
    ----------
    comparison : Comparison
        The result of `wb.compare`.

    Returns
    -------
    Figure
    """
    table = comparison.contingency
    title = f"Joint map by {escape_label(table.index.name)} (●) and {escape_label(table.columns.name)} (◆)"
    return correspondence_map(correspondence(table), title=title)


def top_pages(table: pd.DataFrame) -> go.Figure:
    """Plot the most frequent entry, exit or missing pages.

    Parameters
    ----------
    table : DataFrame
        The `entries`, `exits` or `missing` attribute of the result of `wb.top_pages`.

    Returns
    -------
    Figure
    """
    title = f"Top {table.index.name}s"
    source = get_source(table)
    if table.empty:
        return style.build_message_figure("No page has at least five visitors.", title, source)
    unit = table.columns[0]
    return charts.build_series_chart(table[unit], title, source, unit, labels=escape_labels(table.index, 64))
