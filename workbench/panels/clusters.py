"""Built-in panels for the first paper: sessions, Markov clusters, their tests and their maps."""

from dataclasses import replace
from typing import Any

import ipywidgets as widgets
import pandas as pd

import workbench as wb
from workbench import plots
from workbench._numerics.contexts import MAX_ORDER
from workbench._utils.colors import assign_group_colors
from workbench.markov import PRIOR_STRENGTH
from workbench.panels.cache import call_cached, schedule_optional_task, schedule_task
from workbench.panels.context import is_draft
from workbench.panels.controls import (
    create_index_slider,
    create_int_slider,
    create_option_slider,
    create_view_selector,
    enable_for_values,
    label_control,
)
from workbench.panels.data import (
    PREVIEW_SESSIONS,
    create_panel,
    create_sample_controls,
    draw_sample,
    fit_cached,
    format_sample_size,
)
from workbench.panels.labels import append_shares, append_stability, rename_groups
from workbench.panels.output import Output
from workbench.panels.panel import Panel
from workbench.plots import style

PAPER_ALPHA = 0.005
PRIOR_STRENGTHS = [0, 0.1, 1, 5, 10, 15, 25, 40, 100, 300, 1_000]
CONTENT_WEIGHTS = [0, 0.3, 0.5, 1, 2, 3, 5, 10]
SHARE_CAPTIONS: dict[str, Any] = {  # The title and the axis title of each view, if not the default.
    "Figure 2": {},
    "Equilibria": {
        "title": "Where each cluster's chain settles: its equilibrium",
        "unit": "share of an endless session",
    },
    "Exits": {"title": "Where each cluster's sessions end", "unit": "share of the cluster's last views"},
}
MAP_POINTS: dict[str, Any] = {
    "Joint map": "both",
    "Figure 1a: clusters": "rows",
    "Figure 1b: categories": "columns",
}


def create_mixture_controls(cluster_count: int = 9) -> dict[str, Any]:
    prior_tooltip = "Pseudo-counts per row that pull each cluster towards the pooled chain"
    weight_tooltip = "The weight of a session's mix of categories. The paper's is 0; 3 gives stabler clusters"
    return {
        "k": create_int_slider("clusters, K", 1, 25, cluster_count, columns=2),
        "content_weight": create_option_slider("content weight", CONTENT_WEIGHTS, 0, weight_tooltip),
        "order": create_int_slider("order", 1, MAX_ORDER, 1, "The chain's memory in views; the paper's is 1"),
        "prior": create_option_slider("prior strength", PRIOR_STRENGTHS, PRIOR_STRENGTH, prior_tooltip),
        **create_sample_controls(),
    }


def fit_mixture(sessions: wb.Sessions, size: int | str, **mixture: Any) -> tuple[Any, wb.Sessions, str]:
    """Return the model for the values of `create_mixture_controls`, its sample and its scope."""
    sample = draw_sample(sessions, size, mixture["seed"])
    model = fit_cached(wb.MarkovMixture(mixture["k"], **_get_estimator_options(**mixture)), sample)
    if is_draft():
        sample = draw_sample(sample, PREVIEW_SESSIONS, 0)
    return model, sample, f"K = {_format_model(**mixture)} on {format_sample_size(sample, sessions)}"


def _get_estimator_options(order: int, content_weight: float, prior: float, seed: int, **_: Any) -> dict:
    return {"order": order, "content_weight": content_weight, "prior_strength": prior, "random_state": seed}


def _format_model(k: int, order: int, content_weight: float, **_: Any) -> str:
    text = f"{k}, order {order}" if order > 1 else str(k)
    return f"{text}, content weight {content_weight:g}" if content_weight else text


def Sample(sessions: Any, **settings: Any) -> Panel:
    """Lengths, categories and transitions of a sample. `.sessions` is that sample.

    Parameters
    ----------
    sessions : Sessions, OwnLog or DataPicker
        The data, or the panel that supplies them.
    **settings
        Initial values: `size` (a number or "all"), `seed` and `view`.
    """
    controls = create_sample_controls() | {
        "view": create_view_selector(["Lengths", "Categories", "Transitions"])
    }
    return create_panel("Sample", _plot_sample, sessions, controls, settings)


def _plot_sample(sessions: wb.Sessions, size: int | str, seed: int, view: str) -> Output:
    sample = draw_sample(sessions, size, seed)
    summary = call_cached(wb.describe_sessions, sample)
    if view == "Lengths":
        table = summary.lengths.rename("sessions")
        figure = plots.session_lengths(summary)
    elif view == "Categories":
        table = summary.views
        figure = plots.category_views(summary)
    else:
        table = summary.transitions
        figure = plots.transitions(table)
    text = (
        f"{len(sample):,} sessions with {sample.n_views:,} views, {sample.lengths.mean():.2f} on average. "
        f"{(sample.lengths == 1).mean():.0%} have one view, and the longest has {sample.lengths.max():,}."
    )
    return Output(figure, text, table=table, scope=format_sample_size(sample, sessions), sessions=sample)


def Clusters(sessions: Any, **settings: Any) -> Panel:
    """What each cluster reads and how it moves. `.model` is the fit and `.sessions` its sample.

    Parameters
    ----------
    sessions : Sessions, OwnLog or DataPicker
        The data, or the panel that supplies them.
    **settings
        Initial values: `k`, `content_weight`, `order`, `prior`, `size`, `seed`, `cluster` and `view`.
    """
    controls = create_mixture_controls()
    cluster = create_index_slider("cluster", controls["k"])
    view = create_view_selector([*SHARE_CAPTIONS, "Sessions", "Transitions", "First steps"])
    enable_for_values(cluster, view, "Transitions", "First steps")
    controls |= {"cluster": cluster, "view": view}
    return create_panel("Clusters", _plot_clusters, sessions, controls, settings)


def _plot_clusters(sessions: wb.Sessions, cluster: int, view: str, **mixture: Any) -> Output:
    model, sample, scope = fit_mixture(sessions, **mixture)
    summary = call_cached(wb.describe_clusters, model, sample)
    stability = schedule_optional_task(wb.cluster_stability, model, sample, random_state=model.random_state)
    names, stability_text = append_stability(model.names_, stability)
    labels = append_shares(names, summary.table["share"])
    colors = assign_group_colors(model.shares_)
    table = summary.table.drop(columns="name")
    if view in SHARE_CAPTIONS:
        table = {"Figure 2": summary.shares, "Equilibria": model.equilibrium_, "Exits": summary.exits}[view]
        figure = plots.cluster_shares(table, labels, colours=colors, **SHARE_CAPTIONS[view])
    elif view == "Sessions":
        groups = pd.Series(pd.Categorical.from_codes(summary.labels - 1, names), name="cluster")
        figure = plots.plot_sequence_index(
            sample, groups, sort_by="end", max_sessions=180, random_state=model.random_state
        )
    elif not table["sessions"][cluster]:
        figure = style.build_message_figure(
            "No session belongs to this cluster.", f"Cluster {cluster}", sample.source
        )
    elif view == "Transitions":
        table = summary.transitions(cluster)
        figure = plots.transitions(table, f"cluster {labels[cluster]}")
    else:
        table = summary.first_steps(cluster)
        figure = plots.first_steps(table, labels[cluster], model.categories_)
    bits = call_cached(wb.MarkovMixture.bits_per_view, model, sample)
    text = (
        f"{bits:.4f} bits per view on these sessions. After each name is the share of sessions it fits "
        f"best; {summary.unclear:.0%} have no cluster above 0.5.{stability_text}"
    )
    return Output(figure, text, table=rename_groups(table, names), scope=scope, model=model, sessions=sample)


def ChooseK(sessions: Any, **settings: Any) -> Panel:
    """The held-out score by K. `.choice` is the sweep and `.model` its best fit.

    Parameters
    ----------
    sessions : Sessions, OwnLog or DataPicker
        The data, or the panel that supplies them.
    **settings
        Initial values: as for `Clusters`, but `k` is the largest K.
    """
    controls = create_mixture_controls() | {
        "k": create_int_slider("largest K", 2, 30, 20, columns=2),
        "view": create_view_selector(["Held-out score", "Against ignoring order", "BIC"]),
    }
    return create_panel("ChooseK", _plot_cluster_selection, sessions, controls, settings)


def _plot_cluster_selection(sessions: wb.Sessions, size: int | str, view: str, **mixture: Any) -> Output:
    sample = draw_sample(sessions, size, mixture["seed"])
    cluster_counts = range(1, mixture["k"] + 1)
    choice = call_cached(wb.select_clusters, sample, cluster_counts, **_get_estimator_options(**mixture))
    figure = plots.bic(choice) if view == "BIC" else plots.held_out(choice, view != "Held-out score")
    text = f"Trained on 80% of {len(sample):,} sessions and scored on the rest. {choice.verdict}"
    scope = f"K up to {_format_model(**mixture)} on {format_sample_size(sample, sessions)}"
    return Output(
        figure, text, table=choice.table, scope=scope, choice=choice, model=choice.models[choice.best]
    )


def Validation(sessions: Any, **settings: Any) -> Panel:
    """The paper's χ² test beside the calibrated ones. `.check` holds them, for `.model` on `.sessions`.

    Parameters
    ----------
    sessions : Sessions, OwnLog or DataPicker
        The data, or the panel that supplies them.
    **settings
        Initial values: as for `Clusters`, and `alpha`.
    """
    controls = create_mixture_controls() | {
        "alpha": create_option_slider("significance α", [0.001, PAPER_ALPHA, 0.01, 0.05, 0.1], PAPER_ALPHA),
        "view": create_view_selector(["Table 1", "Null distribution"]),
    }
    return create_panel("Validation", _plot_validation, sessions, controls, settings)


def _plot_validation(sessions: wb.Sessions, alpha: float, view: str, **mixture: Any) -> Output:
    model, sample, scope = fit_mixture(sessions, **mixture)
    test = wb.chi_square(call_cached(wb.contingency_table, model, sample))
    text = _format_chi_square(test)
    # Every alpha from PAPER_ALPHA upwards uses the same 199 simulations.
    simulated_alpha = min(alpha, PAPER_ALPHA)
    check = schedule_task(
        wb.validate_clusters, model, sample, simulated_alpha, random_state=model.random_state
    )
    if check:
        check = replace(check, alpha=alpha)
        outcome = "finds" if check.nominally_significant else "does not find"
        text += f" Against a critical value of {check.critical_value:.2f} it {outcome} clusters."
        text = f"{check.verdict} {text}" if check.df else check.verdict
    if check and view == "Null distribution":
        figure = plots.null_distribution(check)
    else:
        figure = plots.contingency(test, model.names_, assign_group_colors(model.shares_))
    table = rename_groups(test.table, model.names_)
    return Output(figure, text, table=table, scope=scope, check=check, model=model, sessions=sample)


def Map(sessions: Any, **settings: Any) -> Panel:
    """Maps of the clusters and categories. `.ca` is the analysis, for `.model` on `.sessions`.

    Parameters
    ----------
    sessions : Sessions, OwnLog or DataPicker
        The data, or the panel that supplies them.
    **settings
        Initial values: as for `Clusters`, the axes `x` and `y`, `ellipses`, and `only` to select ellipses.
    """
    ellipses = widgets.Checkbox(False, description="95% confidence ellipses", indent=False)
    only = widgets.Text(placeholder="such as: bbs, travel, 3")
    ellipses.is_in_title = True
    enable_for_values(only, ellipses, True)
    controls = create_mixture_controls() | {
        "x": create_int_slider("axis across", 1, 6, 1),
        "y": create_int_slider("axis up", 1, 6, 2),
        "ellipses": ellipses,
        "only": label_control(only, "only of", "The categories or cluster numbers whose ellipses to draw"),
        "view": create_view_selector(list(MAP_POINTS)),
    }
    return create_panel("Map", _plot_map, sessions, controls, settings)


def _plot_map(
    sessions: wb.Sessions, x: int, y: int, ellipses: bool, only: str, view: str, **mixture: Any
) -> Output:
    model, sample, scope = fit_mixture(sessions, **mixture)
    counts = call_cached(wb.contingency_table, model, sample)
    ca = call_cached(wb.correspondence, counts)
    axes = [axis for axis in dict.fromkeys((x, y)) if axis in ca.inertia]
    uncertainty = None
    if ellipses and len(axes) == 2:
        uncertainty = schedule_optional_task(
            wb.map_uncertainty, model, sample, random_state=model.random_state
        )
    selected = uncertainty and _select_ellipses(uncertainty.ellipses(ca, (x, y)), only, MAP_POINTS[view])
    colors = assign_group_colors(model.shares_)
    figure = plots.correspondence_map(ca, MAP_POINTS[view], (x, y), model.names_, selected, colors)
    test_text = _format_chi_square(wb.chi_square(counts))
    text = f"These axes show {ca.inertia[axes].sum():.0%} of the inertia. {test_text}"
    table = ca.points(axes).rename(index=model.names_, level="point")
    return Output(figure, text, table=table, scope=scope, ca=ca, model=model, sessions=sample)


def _select_ellipses(ellipses: pd.DataFrame, only: str, points: str) -> pd.DataFrame:
    """Return the ellipses of the `points` that `only` names, or else those of its clusters or categories."""
    requested = {name.strip().casefold() for name in only.split(",")} - {""}
    labels = ellipses.index.get_level_values(1).astype(str).str.casefold()
    unknown = requested.difference(labels)
    if unknown:
        raise ValueError(f"The map has no point {min(unknown)!r}. Give categories or cluster numbers.")
    is_default = ellipses.index.get_level_values(0) == ("column" if points == "columns" else "row")
    is_requested = labels.isin(requested) & (is_default | (points == "both"))
    return ellipses[is_requested if is_requested.any() else is_default]


def _format_chi_square(test: Any) -> str:
    return (
        f"The paper's test: χ² = {test.statistic:,.1f} on {test.df} degrees of freedom, "
        f"Cramér's V = {test.cramers_v:.2f}."
    )
