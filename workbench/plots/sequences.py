"""Sequences by position, with one facet per group: the state distribution and the sequence index plot."""

from typing import Any, Literal

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from workbench._numerics.sparse_rows import concatenate_ranges
from workbench._utils.colors import TEXT_COLOR
from workbench._utils.formatting import format_count, format_percent
from workbench._utils.groups import cross_tabulate
from workbench._utils.validation import SampleWeight, check_choice, check_integer, make_rng
from workbench.analytics.grouping import assign_groups
from workbench.plots import charts, style
from workbench.plots.style import Properties, build_axis, build_figure, escape_label, escape_labels
from workbench.sessions import Sessions, check_sessions

MAX_FACETS = 25
MAX_LINEAR_BINS = 400
MAX_LOG_BINS = 100
LOG_AXIS_RATIO = 10  # Of the number of positions to the median length.
HEADING_HEIGHT = 24


def plot_state_distribution(
    sessions: Sessions, by: Any = None, sample_weight: SampleWeight = None
) -> go.Figure:
    """Plot the share of each category at each position, among the sessions that have a view there.

    Parameters
    ----------
    sessions : Sessions
        Their `positions`, such as months, label the x axis. Otherwise views are numbered from 1.
    by : str, labels, model or segments, optional
        The groups, as in `compare`. At most the 25 largest are shown.
    sample_weight : array-like of shape (n_sessions,) or str, optional
        Weights, or their column in `sessions.details`.

    Returns
    -------
    Figure
    """
    facets = _Facets(sessions, by, sample_weight)
    axis = _PositionAxis(sessions)
    shape = len(axis.bin_labels), len(facets.colors)
    traces = []
    for number, weights in enumerate(facets.weights, 1):
        views = concatenate_ranges(sessions.starts[weights.index], sessions.lengths[weights.index])
        view_weights = np.repeat(weights.to_numpy(), sessions.lengths[weights.index])
        counts = cross_tabulate(axis.bins[views], facets.states[sessions.codes[views]], shape, view_weights)
        totals = counts.sum(axis=1)
        shares = counts.T / np.where(totals > 0, totals, 1)
        for (name, color), values in zip(facets.colors, shares, strict=True):
            trace = _build_step_trace(axis, values, number, color, 0)
            traces.append(trace | {"meta": name, "stackgroup": str(number), "fillcolor": color})
        present = totals / np.diff(axis.edges) / weights.sum()
        trace = _build_step_trace(axis, present, number, TEXT_COLOR, 1.5)
        tooltip = "<b>%{text}</b>: %{y:.1%} of the sessions<extra></extra>"
        traces.append(trace | {"text": axis.bin_labels, "hovertemplate": tooltip})
    note = axis.note
    if sessions.lengths.min() < axis.edges[-1] - 1:
        note += " The line is the share of sessions with a view at that position."
    yaxis = build_axis("share", range=[0, 1], tickformat=".0%", tickvals=[0, 0.5, 1])
    return facets.build_figure(traces, "State distribution", note, axis, yaxis, hovermode="x unified")


def plot_sequence_index(
    sessions: Sessions,
    by: Any = None,
    sample_weight: SampleWeight = None,
    sort_by: Literal["start", "end"] = "start",
    max_sessions: int = 1_000,
    random_state: int | None = 0,
) -> go.Figure:
    """Plot each session as a row with its categories' colors, from its first to its last position.

    Parameters
    ----------
    sessions : Sessions
        Their `positions`, such as months, label the x axis. Otherwise views are numbered from 1.
    by : str, labels, model or segments, optional
        The groups, as in `compare`. At most the 25 largest are shown.
    sample_weight : array-like of shape (n_sessions,) or str, optional
        Weights, or their column in `sessions.details`. A row's height, or else the probability that it is
        sampled, is proportional to its weight.
    sort_by : {"start", "end"}
        Sort rows by their categories from the first position onwards, or from the last position backwards,
        which puts long sessions first.
    max_sessions : int
        If there are more sessions, each group gets a random sample of an equal part of this number.
    random_state : int or None
        The seed of that sample.

    Returns
    -------
    Figure
    """
    check_choice("sort_by", sort_by, ("start", "end"))
    facets = _Facets(sessions, by, sample_weight)
    row_limit = check_integer("max_sessions", max_sessions)
    if len(sessions) > max_sessions:
        row_limit = max(max_sessions // len(facets.weights), 1)
    rng = make_rng(random_state)
    samples = [_sample_rows(weights, row_limit, rng) for weights in facets.weights]
    rows = pd.concat(samples, keys=range(1, len(samples) + 1))
    shown = sessions[rows.index.get_level_values(1)]
    axis = _PositionAxis(shown)
    empty = len(facets.colors)
    cells = np.full((len(shown), len(axis.bin_labels)), empty)
    cells[np.repeat(np.arange(len(shown)), shown.lengths), axis.bins] = facets.states[shown.codes]
    names, colors = zip(*facets.colors, strict=True)
    labels = np.array([*names, ""], object)
    traces = []
    for number, heights in enumerate(samples, 1):
        states = cells[rows.index.get_loc(number)]
        order = np.lexsort(states.T[::-1] if sort_by == "start" else states.T)
        states = states[order]
        traces.append(
            {
                "type": "heatmap",
                "x": axis.edges,
                "y": np.append(0, np.cumsum(heights.to_numpy()[order]) / heights.sum()),
                "z": np.where(states == empty, None, states),
                "text": labels[states],
                "colorscale": [
                    [(code + edge) / empty, color] for code, color in enumerate(colors) for edge in (0, 1)
                ],
                "zmin": -0.5,
                "zmax": empty - 0.5,
                "showscale": False,
                "hoverongaps": False,
                "hoverinfo": "text",
                "yaxis": f"y{number}",
            }
        )
    note = axis.note and f"{axis.note} A cell shows the last view of its bin."
    if max(map(len, facets.weights)) > row_limit:
        note = f"A random sample of up to {row_limit:,} sessions per group. {note}"
    title = f"Sequence index plot, sorted from the {sort_by}"
    yaxis = build_axis("sessions", range=[1, 0], showticklabels=False)
    return facets.build_figure(traces, title, note, axis, yaxis)


def _build_step_trace(
    axis: _PositionAxis, values: np.ndarray, facet: int, color: str, width: float
) -> Properties:
    """Return a step function with one of `values` for each bin."""
    return charts.build_scatter_trace(
        axis.edges,
        np.append(values, values[-1]).round(5),
        "lines",
        line={"color": color, "width": width, "shape": "hv"},
        hovertemplate="%{meta}: %{y:.1%}<extra></extra>",
        yaxis=f"y{facet}",
    )


def _sample_rows(weights: pd.Series, limit: int, rng: np.random.Generator) -> pd.Series:
    """Return row heights by session: all `weights`, or the counts of a systematic sample by weight."""
    if len(weights) <= limit:
        return weights
    cumulative = weights.sample(frac=1, random_state=rng).cumsum() / weights.sum()
    return cumulative.index[cumulative.searchsorted((np.arange(limit) + 0.5) / limit)].value_counts()


class _PositionAxis:
    """An x axis over all positions, divided into a bounded number of bins.

    Position p spans p ± 0.5. `edges` are the (n_bins + 1,) limits, and `bins` is each view's bin.
    """

    def __init__(self, sessions: Sessions) -> None:
        if sessions.positions is None:
            positions = np.arange(sessions.n_views) - np.repeat(sessions.starts, sessions.lengths)
            labels = pd.RangeIndex(1, sessions.lengths.max() + 1)
        else:
            positions = sessions.positions.codes
            labels = sessions.positions.categories
        count = len(labels)
        is_logarithmic = sessions.positions is None and count > LOG_AXIS_RATIO * np.median(sessions.lengths)
        if is_logarithmic:
            starts = np.unique(np.geomspace(1, count + 1, MAX_LOG_BINS).round().astype(int))[:-1] - 1
            ticks = np.outer(10 ** np.arange(7), [1, 2, 5] if count < 2_000 else [1]).ravel() - 1
            ticks = ticks[ticks < count]
        else:
            starts = np.arange(0, count, -(-count // MAX_LINEAR_BINS))
            ticks = np.arange(0, count, -(-count // 12))
        ends = np.append(starts[1:], count)
        self.edges = np.append(0, ends) + 0.5
        self.bins = np.repeat(np.arange(len(starts)), ends - starts)[positions]
        self.note = "Neighboring positions are binned." if len(starts) < count else ""
        self.bin_labels = escape_labels(
            first if first == last else f"{first} to {last}"
            for first, last in zip(labels[starts], labels[ends - 1], strict=True)
        )
        limits = self.edges[[0, -1]]
        self.layout = build_axis(
            ("view in the session" if sessions.positions is None else "position")
            + (" (logarithmic)" if is_logarithmic else ""),
            type="log" if is_logarithmic else "linear",
            range=np.log10(limits) if is_logarithmic else limits,
            tickvals=ticks + 1,
            ticktext=escape_labels(labels[ticks], 20),
            ticks="outside",
            showgrid=False,
            unifiedhovertitle={"text": " "},
        )


class _Facets:
    """Each group's `weights` by session, and `colors` as (label, color), which `states` indexes."""

    def __init__(self, sessions: Sessions, by: Any, sample_weight: SampleWeight) -> None:
        weights = pd.Series(check_sessions(sessions).get_weights(sample_weight))
        self.source = sessions.source
        groups = np.zeros(len(sessions), int)
        names = pd.Index(["all"])
        self.title_suffix = "" if sample_weight is None else ", weighted"
        if by is not None:
            groups, names = assign_groups(sessions, by)
            self.title_suffix += f", by {escape_label('cluster' if hasattr(by, 'predict') else names.name)}"
        totals = pd.Series(np.bincount(groups + 1, weights)[1:])  # Group -1 is not shown.
        totals = totals[totals > 0]
        shown = totals.iloc[charts.select_largest(totals, MAX_FACETS)]
        self.title_suffix += style.format_truncation(shown, totals, "groups")
        self.weights = [weights[(groups == group) & (weights > 0)] for group in shown.index]
        self.headings = [
            f"<b>{escape_label(names[group], 90)}</b> · {format_percent(total / totals.sum())} "
            f"({format_count(len(members), 'session')})"
            for (group, total), members in zip(shown.items(), self.weights, strict=True)
        ]

        views = pd.Series(sessions.count_views(), sessions.categories)
        entries, self.states = charts.merge_small_categories(views)
        self.colors = [(escape_label(name, 32), color) for name, color in entries]

    def build_figure(
        self,
        traces: list[Properties],
        title: str,
        note: str,
        axis: _PositionAxis,
        yaxis: Properties,
        **layout: Any,
    ) -> go.Figure:
        """Return the facets from top to bottom, above their shared x axis and the legend."""
        count = len(self.headings)
        facet_height = HEADING_HEIGHT + int(np.clip(500 / count, 40, 300))
        annotations = []
        for number, heading in enumerate(self.headings, 1):
            bottom = 1 - number / count
            top = bottom + (1 - HEADING_HEIGHT / facet_height) / count
            layout[f"yaxis{number}"] = yaxis | {"domain": [bottom, top], "showgrid": False, "ticks": ""}
            position = {"x": 0, "xref": "paper", "y": top, "yref": "paper", "yanchor": "bottom"}
            annotations.append({"text": heading, "showarrow": False, **position})
        legend = [charts.build_column_trace([None], color, name=name) for name, color in self.colors]
        figure = build_figure(
            [*traces, *legend],
            title + self.title_suffix,
            self.source,
            200 + count * facet_height,
            xaxis=axis.layout | {"anchor": f"y{count}"},
            annotations=annotations,
            **layout,
        )
        return style.add_subtitle(figure, caption=note.strip())
