"""Figures of Markov clusters: category shares, first steps and predictions."""

from collections import Counter
from operator import itemgetter

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from workbench._utils.colors import (
    GRID_COLOR,
    LIGHT_GRAY,
    ColorMap,
    assign_category_colors,
)
from workbench._utils.display import get_source
from workbench.plots import charts, style
from workbench.plots.style import (
    SHARE_TICKS,
    build_axis,
    build_figure,
    escape_label,
    escape_labels,
)


def cluster_shares(
    shares: pd.DataFrame,
    names: pd.Series,
    title: str = "What each cluster reads (the paper's Figure 2)",
    unit: str = "share of the cluster's views",
    colours: ColorMap = None,
) -> go.Figure:
    """Plot each cluster's category shares as a stacked bar.

    Parameters
    ----------
    shares : DataFrame of shape (n_clusters, n_categories)
        Such as `model.shares_` or `model.equilibrium_`. Categories beyond the 20 largest are summed.
    names : Series
        Cluster names by cluster number, such as `model.names_`.
    title : str
        The figure title, as plotly markup.
    unit : str
        The x-axis title.
    colours : dict, optional
        Hexadecimal colors by group number. By default the number determines the color.

    Returns
    -------
    Figure
    """
    entries, entry_indices = charts.merge_small_categories(shares.sum())
    merged = shares.T.groupby(entry_indices).sum().to_numpy()
    traces = [
        charts.build_bar_trace(
            values,
            color,
            name=escape_label(name, 24),
            # A full bar fits 75 characters.
            text=np.where(75 * values > len(str(name)) + 1, escape_label(name), ""),
            textposition="inside",
            insidetextanchor="middle",
            textangle=0,
            textfont={"size": 11},
            constraintext="inside",
            hovertemplate="%{fullData.name}: %{x:.1%}<extra></extra>",
            marker={"color": color, "line": {"color": "white", "width": 0.5}},
        )
        for (name, color), values in zip(entries, merged, strict=True)
    ]
    return charts.build_bar_chart(
        traces,
        style.format_group_labels(names, colours),
        title,
        get_source(shares),
        build_axis(unit, range=[0, 1], **SHARE_TICKS),
        row_height=30 if len(shares) < 15 else 22,
        base_height=210,
        barmode="stack",
    )


def first_steps(flows: pd.DataFrame, name: str, categories: list[str], n_shown: int = 4) -> go.Figure:
    """Plot a cluster's first views as a Sankey diagram.

    Parameters
    ----------
    flows : DataFrame
        The result of `describe_clusters(...).first_steps(k)`.
    name : str
        The cluster's name, for the title.
    categories : list of str
        All categories of the model, so that colors match its other figures.
    n_shown : int
        The number of most frequent categories to show. The others are merged as "elsewhere".

    Returns
    -------
    Figure
    """
    title = f"The first views of cluster {escape_label(name, 130)}"
    source = get_source(flows)
    if flows.empty:
        return style.build_message_figure("No session belongs to this cluster.", title, source)
    shown = flows.groupby("from")["sessions"].sum().nlargest(n_shown).index
    category_colors = assign_category_colors(categories)
    labels = [*escape_labels(shown, 18), "elsewhere", "leaves"]  # The nodes of each step.
    colors = [*map(category_colors.__getitem__, shown), LIGHT_GRAY, "#444444"]
    node_indices = {category: index for index, category in enumerate(shown)}
    links: Counter[tuple[int, int]] = Counter()
    for step, origin, target, count in zip(flows.step, flows["from"], flows.to, flows.sessions, strict=True):
        origin_node = (step - 1) * len(labels) + node_indices.get(origin, len(shown))
        target_node = step * len(labels) + node_indices.get(target, len(shown) + pd.isna(target))
        links[origin_node, target_node] += count
    origin_nodes, target_nodes = zip(*sorted(links), strict=True)
    step_count = flows.step.max() + 1
    colors *= step_count
    trace = {
        "type": "sankey",
        "node": {
            "label": labels * step_count,
            "color": colors,
            "pad": 14,
            "thickness": 16,
            "align": "left",
            "line": {"width": 0},
        },
        "link": {
            "source": origin_nodes,
            "target": target_nodes,
            "value": [links[pair] for pair in sorted(links)],
            "color": [style.format_rgba(colors[node], 0.35) for node in origin_nodes],
        },
        "valueformat": ",d",
        "valuesuffix": " sessions",
    }
    return build_figure([trace], f"{title}, from left to right", source, 480, margin={"l": 20, "b": 20})


def next_page(
    clusters: pd.Series, next_pages: pd.Series, names: pd.Series, source: str, colours: ColorMap = None
) -> go.Figure:
    """Plot the probabilities of each cluster and of the most probable next pages, side by side.

    Parameters
    ----------
    clusters : Series
        The result of `model.predict_cluster`.
    next_pages : Series
        The result of `model.predict_next`.
    names : Series
        Cluster names by cluster number, such as `model.names_`.
    source : str
        The data set's name.
    colours : dict, optional
        Hexadecimal colors by group number. By default the number determines the color.

    Returns
    -------
    Figure
    """
    ranked = sorted(next_pages.items(), key=itemgetter(1), reverse=True)
    category_colors = assign_category_colors(dict(ranked))
    shown_count = max(len(clusters), 9)
    bars = [(name, probability, category_colors[name]) for name, probability in ranked[:shown_count]]
    remainder = dict(ranked[shown_count:])
    if remainder:
        bars.append((f"the other {len(remainder)}", sum(remainder.values()), GRID_COLOR))
    labels, probabilities, colors = zip(*bars, strict=True)
    scale = {"range": [0, 1.3], "tickformat": ".0%", "tickvals": [0, 0.5, 1]}
    return build_figure(
        [
            charts.build_bar_trace(clusters, style.get_group_colors(names.index, colours), ".1%"),
            charts.build_bar_trace(probabilities, colors, ".1%", xaxis="x2", yaxis="y2"),
        ],
        "The likely cluster and the likely next page",
        source,
        max(160 + 26 * len(labels), charts.MIN_HEIGHT),
        xaxis=build_axis("probability of the cluster", domain=[0, 0.33], **scale),
        yaxis=style.build_category_axis(style.format_group_labels(names, colours)),
        xaxis2=build_axis("probability of the next page", domain=[0.64, 1], anchor="y2", **scale),
        yaxis2=style.build_category_axis(escape_labels(labels, 24), anchor="x2"),
    )
