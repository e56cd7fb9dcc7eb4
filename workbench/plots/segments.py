"""Figures of segments: their most frequent paths, and the selection of their number."""

import pandas as pd
import plotly.graph_objects as go

from workbench._utils.colors import BLUE, GRAY, LIGHT_GRAY, ORANGE, TEXT_COLOR, ColorMap
from workbench._utils.display import get_source
from workbench.analytics.segments import Segments
from workbench.inference.stability import STABLE_JACCARD
from workbench.plots import charts, style
from workbench.plots.style import SHARE_TICKS, build_axis, escape_label


def typical_paths(paths: pd.DataFrame, names: pd.Series, colours: ColorMap = None) -> go.Figure:
    """Plot the shares of each cluster's most frequent paths.

    Parameters
    ----------
    paths : DataFrame
        The result of `describe_clusters(...).paths()`.
    names : Series
        Cluster names by cluster number, such as `model.names_`.
    colours : dict, optional
        Hexadecimal colors by group number. By default the number determines the color.

    Returns
    -------
    Figure
    """
    labels = pd.Series(style.format_group_labels(names, colours), names.index)[paths.cluster]
    annotations = [f"{row.share:.0%}  {escape_label(row.path, 90)}" for row in paths.itertuples()]
    return charts.build_bar_chart(
        [
            charts.build_bar_trace(
                paths.share, style.get_group_colors(paths.cluster, colours), text=annotations
            )
        ],
        labels.mask(labels.index.duplicated(), "").tolist(),
        "The commonest whole paths of each segment",
        get_source(paths),
        build_axis("share of the segment's visits", range=[0, paths.share.max() + 0.7], **SHARE_TICKS),
        row_height=19,
        base_height=150,
    )


def agreement_by_k(segments: Segments) -> go.Figure:
    """Plot the agreement between fits to disjoint halves of the visitors, by K and content weight.

    Parameters
    ----------
    segments : Segments
        The result of `find_segments`.

    Returns
    -------
    Figure
    """
    table = segments.tried["agreement"].unstack(0).drop(index=1)
    traces = [
        charts.build_line_trace(table[weight], color, name=f"content weight {weight}")
        for weight, color in zip(table, (GRAY, BLUE, TEXT_COLOR), strict=False)
    ]
    label = f"chosen: K = {segments.best}, weight {segments.model.content_weight:g}"
    return charts.build_selection_chart(
        [charts.build_line_trace(pd.Series(STABLE_JACCARD, table.index), LIGHT_GRAY, "lines"), *traces],
        f"Do two halves of the visitors give the same segments? From {STABLE_JACCARD} up, they do",
        segments.source,
        "segments, K",
        build_axis("agreement (mean Jaccard index)", range=[0, 1.1]),
        references=[(segments.best, label, ORANGE)],
    )
