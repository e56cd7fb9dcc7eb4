"""Diagnostic figures of a fit: convergence, model selection, the χ² test and stability."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from workbench._utils.colors import (
    BLUE,
    GRAY,
    GREEN,
    ORANGE,
    ColorMap,
    get_group_color,
)
from workbench.contingency import ChiSquare
from workbench.inference.cluster_selection import ClusterChoice
from workbench.inference.cluster_validation import ClusterValidation
from workbench.inference.stability import DOUBTFUL_JACCARD, STABLE_JACCARD, Stability
from workbench.markov import MarkovMixture
from workbench.plots import charts, style
from workbench.plots.style import (
    build_axis,
    build_figure,
    escape_label,
)


def convergence(models: Mapping[str, MarkovMixture]) -> go.Figure:
    """Plot EM's objective by iteration.

    Parameters
    ----------
    models : dict of MarkovMixture or HiddenMarkovMixture
        Models by legend name, all fitted to the same sessions.

    Returns
    -------
    Figure
    """
    traces = []
    objectives = {}
    for number, (name, model) in enumerate(models.items(), 1):
        history = pd.Series(model.history_).iloc[1:]
        traces.append(charts.build_line_trace(history, get_group_color(number), name=escape_label(name)))
        objectives[name] = model.history_[-1]
    figure = build_figure(
        traces,
        "EM converges to a local maximum that depends on its initialization",
        model.source_,
        xaxis=build_axis("iteration"),
        yaxis=build_axis("penalised log-likelihood (higher is better)", tickformat=",d"),
    )
    best_name = max(objectives, key=objectives.__getitem__)
    search_objectives = [
        objectives[name] for name, model in models.items() if getattr(model, "init", None) == "search"
    ]
    search_objective = max(search_objectives, default=np.inf)
    gain = objectives[best_name] - search_objective
    if gain <= 0:
        return figure
    return style.add_subtitle(
        figure,
        caption=f"Here {best_name} ends {gain:,.0f} ({gain / -search_objective:.2%}) above the search, which "
        "tries few starts to be quick. A larger n_init tries more.",
    )


def held_out(choice: ClusterChoice, unordered: bool = False) -> go.Figure:
    """Plot the held-out score by K. Error bars are the standard error of the difference from the best score.

    Parameters
    ----------
    choice : ClusterChoice
        The result of `select_clusters`.
    unordered : bool
        Whether to include the mixtures that ignore the order of views.

    Returns
    -------
    Figure
    """
    table = choice.table
    traces = [
        charts.build_line_trace(
            table["bits_per_view"],
            BLUE,
            name="mixture of chains, ± 1 s.e. of its gap to the best",
            error_y={"array": table["excess_error"], "thickness": 1, "width": 3},
        ),
        charts.build_line_trace(
            pd.Series(choice.single_chain, table.index), GRAY, "lines", name="a single chain"
        ),
    ]
    if unordered:
        traces.append(charts.build_line_trace(table["unordered"], GREEN, name="mixture that ignores order"))
    return charts.build_selection_chart(
        traces,
        "How well K clusters predict unseen sessions",
        choice.source,
        "clusters, K",
        build_axis("held-out bits per view (lower is better)"),
        references=[
            (choice.best, f"lowest: K = {choice.best}", ORANGE),
            (choice.simplest, f"within one s.e.: K = {choice.simplest}", BLUE),
        ],
        reference_top=0.76,  # Below the line of the single chain.
    )


def bic(choice: ClusterChoice) -> go.Figure:
    """Plot the BIC of the training sessions by K.

    Parameters
    ----------
    choice : ClusterChoice
        The result of `select_clusters`.

    Returns
    -------
    Figure
    """
    return charts.build_selection_chart(
        [charts.build_line_trace(choice.table["bic"], BLUE)],
        "BIC by the number of clusters",
        choice.source,
        "clusters, K",
        build_axis("BIC (lower is better)", tickformat=",d"),
    )


def contingency(
    test: ChiSquare, names: pd.Series | None = None, colours: ColorMap = None, title: str = ""
) -> go.Figure:
    """Plot a contingency table's counts, colored by their Pearson residuals.

    Parameters
    ----------
    test : ChiSquare
        The result of `chi_square` or `validate_clusters`.
    names : Series, optional
        Row names by cluster number. The default is the table's index.
    colours : dict, optional
        Hexadecimal colors by group number. By default the number determines the color.
    title : str, optional
        Plotly markup that replaces the default title.

    Returns
    -------
    Figure
    """
    title = title or "Equilibrium × sessions (the paper's Table 1); red is more than expected, blue less"
    labels = None if names is None else style.format_group_labels(names, colours)
    return charts.build_heat_map(test.table, title, "Pearson residual", ",.0f", labels, test.residuals)


def null_distribution(validation: ClusterValidation) -> go.Figure:
    """Plot the null distribution of χ², with the paper's critical value and the observed statistic.

    Parameters
    ----------
    validation : ClusterValidation
        The result of `validate_clusters`.

    Returns
    -------
    Figure
    """
    title = "χ² when there are no clusters, and χ² of these sessions"
    if not validation.df:
        return style.build_message_figure(
            "With one cluster there is nothing to compare.", title, validation.source
        )
    statistics = np.maximum([validation.critical_value, validation.observed, *validation.null], 1)
    logarithms = np.log10(statistics)
    critical, observed, *null = logarithms.tolist()
    low = logarithms.min() - 0.1
    high = logarithms.max() + 0.1
    ticks = [multiple * 10**exponent for exponent in range(7) for multiple in (1, 2, 5)]
    return charts.build_null_histogram(
        null,
        f"{len(null)} quick fits to sessions simulated from one chain",
        {"start": low, "size": (high - low) / 70},
        title,
        validation.source,
        build_axis(
            f"χ² on {validation.n_tested:,} sessions (logarithmic)",
            range=[low, high],
            tickvals=np.log10(ticks),
            ticktext=[f"{tick:,}" for tick in ticks],
        ),
        "simulations",
        [
            (critical, f"the paper's critical value: {validation.critical_value:.0f}", ORANGE),
            (observed, f"the same quick fit to these sessions: {validation.observed:,.0f}", BLUE),
        ],
    )


def stability(result: Stability, colours: ColorMap = None) -> go.Figure:
    """Plot each cluster's or profile's stability under resampling.

    Parameters
    ----------
    result : Stability
        The result of `cluster_stability` or `profile_stability`.
    colours : dict, optional
        Hexadecimal colors by group number. By default the number determines the color.

    Returns
    -------
    Figure
    """
    thresholds = style.build_reference_lines([(DOUBTFUL_JACCARD, "", GRAY), (STABLE_JACCARD, "", GRAY)], 0)
    return charts.build_series_chart(
        result.table.set_index("name")["stability"],
        f"Stability over {result.n_resamples} resamples: "
        f"stable from {STABLE_JACCARD}, unstable below {DOUBTFUL_JACCARD}",
        result.source,
        "mean Jaccard index with the most similar refitted group",
        ".2f",
        style.get_group_colors(result.table.index, colours),
        maximum=1,
        shapes=[line | {"y1": 1, "layer": "below"} for line in thresholds],
    )
