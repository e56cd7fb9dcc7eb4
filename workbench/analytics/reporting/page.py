"""Computing the report's results and filling its template."""

from collections.abc import Callable
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from workbench._utils.colors import assign_category_colors, assign_group_colors
from workbench._utils.files import AnyPath, check_replaceable, write_atomically
from workbench._utils.validation import InsufficientDataError, check_integer
from workbench.analytics.automation import find_automated_visitors
from workbench.analytics.compare import describe_power
from workbench.analytics.counts import find_goal_only_sessions, tabulate_sections
from workbench.analytics.findings import findings, select_notable_findings
from workbench.analytics.flow import flow
from workbench.analytics.flow_diagram import flow_key, flow_svg
from workbench.analytics.funnel import funnel, propose_funnels
from workbench.analytics.grouping import (
    get_local_starts,
    get_start_times,
    list_attributes,
    prepare_for_sharing,
)
from workbench.analytics.pages import top_pages
from workbench.analytics.reporting.correspondence_map import lay_out_map
from workbench.analytics.reporting.source import load_sessions
from workbench.analytics.segments import find_segments
from workbench.analytics.templates import render_template
from workbench.analytics.timeline import get_goal_values, timeline
from workbench.analytics.visitors import find_profiles
from workbench.export.bundle import get_versions
from workbench.io import MIN_LOG_VISITORS, Categories, Log
from workbench.sessions import Sessions


def report(
    source: Any,
    output: AnyPath = "report.html",
    *,
    goals: Categories = None,
    compare: str | date | None = None,
    value: str | None = None,
    random_state: int = 0,
    overwrite: bool = False,
    progress: Callable[[str], object] = lambda step: None,
    **options: Any,
) -> Path:
    """Write one HTML file on how a site is used. It needs no scripts or network, and names no visitor.

    Automated visitors are excluded first, so that every number is of the same sessions.

    Parameters
    ----------
    source : Sessions, Log, or what `read_sessions` reads
    output : str or Path
        Ends in .html.
    goals : dict, optional
        Pages or events, as in ``{"order": ["/thanks", "purchase"]}``; for sessions, their categories.
    compare : str or date, optional
        An attribute, a column of the log, "segment" or a date, as `by` in `compare`. "segment" means the
        log's own column if it has one. Changes over time, the source, the device and the entry page are
        examined in any case.
    value : str, optional
        A numeric column of the log, such as "price". Its sum over a goal's views is that goal's value.
    random_state : int
        With the same seed, `find_segments` and `find_profiles` give the report's numbers, unless it excludes
        visitors or masks names.
    overwrite : bool
        Whether to replace a file that the workbench did not write, or that was modified since.
    progress : callable
        Receives a description of each step as it begins.
    **options
        Those of `read_sessions`, such as `timeout`.

    Returns
    -------
    Path
    """
    seed = check_integer("random_state", random_state, minimum=0)
    if Path(output).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"output must end in .html; got {Path(output).name!r}.")
    check_replaceable(output, overwrite)
    if not isinstance(compare, str | date | None):
        raise ValueError(
            "compare must name an attribute or a date. Put other labels in sessions.details first."
        )
    if not isinstance(source, Sessions | Log):
        progress("Reading")
    sessions = load_sessions(source, compare, goals, options if value is None else options | {"value": value})
    exclusion = find_automated_visitors(sessions)
    sessions = prepare_for_sharing(exclusion.apply(sessions))

    progress(f"Finding segments among {len(sessions):,} visits")
    segments = None
    segment_error = ""
    try:
        segments = find_segments(sessions, seed)
    except InsufficientDataError as error:
        segment_error = str(error).replace("find_segments requires", "They need")
    progress("Finding profiles of the visitors")
    visitors = find_profiles(sessions, seed)

    progress("Comparing")
    requested: Any = compare
    is_by_segment = compare == "segment" and compare not in list_attributes(sessions)
    if is_by_segment:
        requested = segments if segments and segments.best > 1 else None
    ranked_findings = findings(sessions, requested, segments)
    first = list(ranked_findings.comparisons.values())[:1]
    differences = [result for result in first if len(result.findings) and (requested or result.date)]

    progress("Writing")
    has_times = get_start_times(sessions) is not None
    page = render_template(
        "report.html.j2",
        sessions=sessions,
        exclusion=exclusion.note,
        starts=get_local_starts(sessions) if has_times else None,
        timeline=timeline(sessions) if has_times else None,
        values=get_goal_values(sessions),
        sections=tabulate_sections(sessions),
        findings=ranked_findings,
        funnels=[
            (funnel(sessions, steps), funnel(sessions, steps[-1:]).iloc[0])
            for steps in propose_funnels(sessions)
        ],
        pages=top_pages(sessions) if "entry" in getattr(sessions.details, "columns", []) else None,
        flows=[flow(sessions, by) for by in [None, *differences]],
        segments=segments,
        segment_error=segment_error,
        segments_not_compared=is_by_segment and not requested,
        segment_map=segments and lay_out_map(segments),
        is_goal_only=find_goal_only_sessions(sessions),
        segment_colors=segments and assign_group_colors(segments.summary.shares),
        has_min_visitors=visitors.n_visitors >= MIN_LOG_VISITORS,
        visitors=visitors,
        settings=(sessions.settings or {}) | {"seed": seed} | get_versions(),
        colors=assign_category_colors(sessions.categories),
        written=datetime.now(UTC),
        describe_power=describe_power,
        flow_key=flow_key,
        flow_svg=flow_svg,
        select_findings=select_notable_findings,
    )
    with write_atomically(output, overwrite) as temporary_path:
        temporary_path.write_text(page, "utf-8")
    return Path(output)
