"""Figures of the studies in `workbench.experiments`."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from workbench._utils.colors import BLUE, GRAY, ORANGE, TEXT_COLOR
from workbench._utils.display import get_source
from workbench.experiments.replication import Replication
from workbench.plots import charts, style
from workbench.plots.style import SHARE_TICKS, build_axis, build_figure, escape_label


def replication(result: Replication) -> go.Figure:
    """Plot the number of samples in which each finding of the first paper holds.

    Parameters
    ----------
    result : Replication
        The result of `replicate_clusters`.

    Returns
    -------
    Figure
    """
    sample_count = len(result.measures)
    title = f"How often each finding holds on {sample_count} samples of 6,000 sessions"
    return charts.build_series_chart(
        result.table["holds in"], title, result.source, "samples in which it holds", maximum=sample_count
    )


def false_alarms(table: pd.DataFrame) -> go.Figure:
    """Plot each test's rejection rate against the separation of the true clusters.

    Parameters
    ----------
    table : DataFrame
        The result of `wb.false_alarms`.

    Returns
    -------
    Figure
    """
    return build_figure(
        [
            charts.build_line_trace(table["paper's test"], ORANGE, name="the paper's test"),
            charts.build_line_trace(table["calibrated test"], BLUE, name="the calibrated test"),
            charts.build_line_trace(
                table["verdict"], TEXT_COLOR, name="the verdict, which also needs the test of memory"
            ),
            charts.build_line_trace(table.alpha, GRAY, "lines", name=f"α = {table.alpha.iloc[0]:g}"),
        ],
        f"How often each test reports clusters, in {table.trials.iloc[0]} trials a point",
        get_source(table),
        xaxis=build_axis("separation of the true clusters (0: there are none; 1: as fitted to the data)"),
        yaxis=build_axis("share of trials", range=[-0.04, 1.04], **SHARE_TICKS),
    )


def choice_of_k(table: pd.DataFrame, column: str = "within one error") -> go.Figure:
    """Plot the selected K by sample size and prior strength, as a heat map.

    Parameters
    ----------
    table : DataFrame
        The result of `wb.choice_of_k`.
    column : str
        The column of `table` that holds the selection criterion's K.

    Returns
    -------
    Figure
    """
    grid = table.pivot_table(column, "sessions", "prior_strength").rename(index="{:,}".format)
    title = f"The chosen K ({escape_label(column)}) by sample size and prior"
    return charts.build_heat_map(
        grid.rename_axis(columns="prior strength"), title, "K", ".0f", source=get_source(table)
    )


def sensitivity(table: pd.DataFrame) -> go.Figure:
    """Plot the share of retained users and the profile similarity, as each parameter varies from the paper's.

    Parameters
    ----------
    table : DataFrame
        The result of `wb.sensitivity`.

    Returns
    -------
    Figure
    """
    names = table.parameter.str.replace("alpha", "α").replace("random_state", "seed")
    labels = names + " = " + table.value.apply(np.format_float_positional, trim="-")
    colors = style.get_group_colors(pd.factorize(names)[0] + 1)
    retained = table["share kept"]
    return charts.build_bar_chart(
        [
            charts.build_bar_trace(retained, colors, ".1%"),
            charts.build_bar_trace(table.similarity, colors, ".3f", xaxis="x2"),
        ],
        labels.mask(table.paper, labels.map("<b>{} (paper)</b>".format)).tolist(),
        "How the profiles change as one setting moves",
        get_source(table),
        build_axis("users kept", domain=[0, 0.4], tickformat=".0%", range=[0, 1.25 * retained.max()]),
        row_height=20,
        xaxis2=build_axis(
            "mean cosine with the profiles at the paper's settings",
            domain=[0.46, 1],
            anchor="y",
            range=[0, 1.15],
        ),
    )
