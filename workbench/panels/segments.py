"""Built-in panels for the segments and the profiles that the report shows."""

import warnings
from typing import Any

import workbench as wb
from workbench import plots
from workbench._utils.colors import assign_group_colors
from workbench.analytics.automation import find_automated_visitors
from workbench.analytics.grouping import prepare_for_sharing
from workbench.panels.cache import call_cached, schedule_optional_task, schedule_task
from workbench.panels.controls import ALL, create_seed_slider, create_view_selector
from workbench.panels.data import (
    PREVIEW_SESSIONS,
    create_panel,
    create_sample_controls,
    draw_sample,
    format_sample_size,
)
from workbench.panels.labels import append_shares, format_stability, rename_groups
from workbench.panels.output import Output
from workbench.panels.panel import Panel

DRAFT_THRESHOLD = 3_000  # Sessions.


def anonymize_sessions(sessions: wb.Sessions) -> wb.Sessions:
    """Return `sessions` with names that could be personal counted as "other".

    A sequence file whose items are all codes stays unchanged, since only "other" would remain.
    """
    anonymized = call_cached(prepare_for_sharing, sessions)
    return anonymized if sessions.recipe or len(anonymized.categories) > 1 else sessions


def _get_report_data(data: Any) -> Any:
    """Return `data` as the report analyzes them: without automated visitors, and anonymized."""
    if not isinstance(data, wb.Sessions):
        return data
    exclusion = find_automated_visitors(data)
    if exclusion.note:
        warnings.warn(exclusion.note, stacklevel=1)
    return anonymize_sessions(exclusion.apply(data))


def find_report_segments(sessions: wb.Sessions, seed: int) -> Any:
    """Return the report's segments. All panels cache this one call, so the search runs once."""
    return wb.find_segments(_get_report_data(sessions), seed)


def Segments(sessions: Any, **settings: Any) -> Panel:
    """The result of `find_segments` as `.found`, with its `.model` and `.sessions`.

    On all sessions, K, the names, the shares and the verdict are those of the report.

    Parameters
    ----------
    sessions : Sessions or OwnLog
        The data, or the panel that supplies them.
    **settings
        Initial values: `size` (by default "all"), `seed` and `view`.
    """
    view = create_view_selector(["Reads", "Typical paths", "Exits", "Why this many"])
    controls = create_sample_controls(ALL) | {"view": view}
    return create_panel("Segments", _plot_segments, sessions, controls, settings)


def _plot_segments(sessions: wb.Sessions, size: int | str, seed: int, view: str) -> Output:
    sample = draw_sample(sessions, size, seed)
    call = schedule_task if len(sample) > DRAFT_THRESHOLD else call_cached
    result = call(find_report_segments, sample, seed)
    if result is None:
        return _plot_segments_draft(sessions, seed)
    summary = result.summary
    table = result.table
    labels = append_shares(table["name"], table["share"])
    colors = assign_group_colors(result.model.shares_)
    text = f"{result.verdict} After each name is its share of the visits."
    if view == "Reads":
        title = "What each segment reads"
        figure = plots.cluster_shares(summary.shares, labels, title, "share of its views", colors)
    elif view == "Exits":
        table = rename_groups(summary.exits, table["name"])
        title = "Where each segment's visits end"
        figure = plots.cluster_shares(summary.exits, labels, title, "share of its last views", colors)
    elif view == "Typical paths":
        table = call_cached(_find_typical_paths, result)
        figure = plots.typical_paths(table, labels, colors)
        text += " Views in a row of one category are one stop."
    else:
        table = result.tried.reset_index()
        figure = plots.agreement_by_k(result)
        memory_test = schedule_optional_task(getattr, result, "kinds")
        text = (
            f"K and the content weight are chosen by held-out score and by this agreement. {result.verdict}"
        )
        text += f" {memory_test.verdict}" if memory_test else ""
    model = result.model
    sample_size = format_sample_size(sample, sessions)
    scope = f"K = {result.best}, content weight {model.content_weight:g} on {sample_size}"
    results = {"found": result, "model": model, "sessions": summary.sessions}
    return Output(figure, text, table if view == "Reads" else None, table=table, scope=scope, **results)


def _find_typical_paths(segments: Any) -> Any:
    return segments.summary.paths()


def _plot_segments_draft(sessions: wb.Sessions, seed: int) -> Output:
    sample = draw_sample(sessions, PREVIEW_SESSIONS, seed)
    cluster_count = min(9, sample.count_distinct())
    model = wb.MarkovMixture(cluster_count, content_weight=3, n_init=1, random_state=seed).fit(sample)
    colors = assign_group_colors(model.shares_)
    figure = plots.cluster_shares(model.shares_, model.names_, "A first look", "share of its views", colors)
    text = "The number of segments is still being chosen."
    return Output(figure, text, scope=format_sample_size(sample, sessions))


def Visitors(data: Any, **settings: Any) -> Panel:
    """The result of `find_profiles` as `.found`: the same profiles, shares and verdict as the report.

    Parameters
    ----------
    data : Sessions, DataFrame of counts, OwnLog or DataPicker
        The data, or the panel that supplies them.
    **settings
        Initial values: `seed` and `view`.
    """
    controls = {"seed": create_seed_slider(), "view": create_view_selector(["Profiles", "Read together"])}
    return create_panel("Visitors", _plot_visitors, data, controls, settings)


def _plot_visitors(data: Any, seed: int, view: str) -> Output:
    result = call_cached(wb.find_profiles, call_cached(_get_report_data, data), seed)
    scope = f"{result.n_visitors:,} visitors"
    if view == "Read together":
        subject = "No sections are" if result.pairs.empty else "These sections are"
        text = f"{subject} read by the same visitors more often than in a homogeneous population."
        return Output(text, result.pairs, scope=scope, found=result)
    if not result.model:
        return Output(result.verdict, result.table, scope=scope, found=result)
    colors = assign_group_colors(result.model.prototypes_)
    figure = plots.all_profiles(result.model, format_stability(result.table), colors)
    text = f"{result.verdict} In brackets is each one's stability."
    return Output(figure, text, result.table, scope=f"C = {len(result.table)} on {scope}", found=result)
