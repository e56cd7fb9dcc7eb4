"""Built-in panels for a site's owner: funnels, goal probabilities, comparisons, flows and single pages."""

from collections.abc import Iterable
from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd

import workbench as wb
from workbench import plots
from workbench._utils.formatting import format_count
from workbench._utils.validation import InsufficientDataError
from workbench.analytics.automation import find_automated_visitors
from workbench.analytics.counts import ENTERS
from workbench.analytics.findings import select_notable_findings
from workbench.analytics.funnel import propose_funnels
from workbench.analytics.goals import CAVEAT
from workbench.analytics.grouping import assign_groups, get_start_times, list_attributes
from workbench.panels.cache import call_cached, schedule_task
from workbench.panels.clusters import create_mixture_controls
from workbench.panels.controls import (
    SuggestingText,
    create_dropdown,
    create_int_slider,
    create_view_selector,
    enable_for_values,
    label_control,
)
from workbench.panels.data import create_panel
from workbench.panels.output import Output
from workbench.panels.panel import Panel
from workbench.panels.segments import anonymize_sessions, find_report_segments
from workbench.sessions import Sessions, check_sessions

SEGMENT = "segment"


def Funnel(sessions: Any, **settings: Any) -> Panel:
    """How many get from each step to the next.

    Parameters
    ----------
    sessions : Sessions or OwnLog
        The data, or the panel that supplies them.
    **settings
        Initial values: `steps`, as in "shop > cart > order", `by`, `unit` and `window`, as in "14D".
    """
    steps_field = SuggestingText(
        "steps", "Such as shop > cart > order. Empty: the usual way to the goal", " > "
    )
    by_field = SuggestingText("by", "An attribute, or segment. Empty: all together")

    def plot_funnel(sessions: Sessions, steps: str, by: str, unit: str, window: str) -> Output:
        steps_field.suggest(check_sessions(sessions).categories)
        grouping = _resolve_grouping(sessions, by, by_field)
        names = [step.strip() for step in steps.split(" > " if " > " in steps else ">") if step.strip()]
        names = names or call_cached(wb.usual_steps, sessions, _get_default_goal(sessions))
        table = call_cached(wb.funnel, sessions, names, grouping, unit, window=window or None)
        completed_count = table[unit].iloc[len(names) - 1 :: len(names)].sum()
        extent = "within one session" if unit == "sessions" else "in any of their sessions"
        text = (
            f"{format_count(completed_count, unit[:-1])} went {' → '.join(names)} in this order, with any "
            f"views between, {extent}. {table.columns.name or ''}"
        )
        return Output(plots.funnel(table), text, table=table, scope=_format_scope(sessions))

    controls = {
        "steps": steps_field,
        "by": by_field,
        "unit": create_dropdown("count", ["sessions", "visitors"]),
        "window": label_control(
            widgets.Text(placeholder="such as 14D"), "window", "The funnel's longest duration"
        ),
    }
    return create_panel("Funnel", plot_funnel, sessions, controls, settings)


def GoalChances(sessions: Any, **settings: Any) -> Panel:
    """Each cluster's probability of a goal from each category, and the cost of removing each category.

    Parameters
    ----------
    sessions : Sessions or OwnLog
        The data, or the panel that supplies them.
    **settings
        Initial values: `goal`, `k`, `order`, `seed` and `view`.
    """
    goal_field = SuggestingText("goal", "A category. Empty: the log's goal")

    def plot_goal_chances(sessions: Sessions, goal: str, k: int, order: int, seed: int, view: str) -> Output:
        goal_field.suggest(check_sessions(sessions).categories)
        goal = goal.strip() or _get_default_goal(sessions)
        estimator = wb.MarkovMixture(k, order=order, content_weight=3, end_state=True, random_state=seed)
        model = call_cached(estimator.fit, sessions)
        if view == "Chances":
            table = call_cached(wb.goal_chances, model, goal)
            text = f"The probability of reaching {goal} before leaving."
        else:
            table = call_cached(wb.removal_costs, model, goal)
            text = f"The share of arrivals at {goal} that would be lost if sessions ended at each category."
        scope = f"{_format_scope(sessions)}, K = {k}, order {order}"
        figure = plots.goal_chances(table, model.names_)
        return Output(figure, f"{text} {CAVEAT}", table=table, scope=scope, model=model)

    mixture = create_mixture_controls(cluster_count=5)
    controls = {"goal": goal_field} | {name: mixture[name] for name in ("k", "order", "seed")}
    controls["view"] = create_view_selector(["Chances", "Cost of removal"])
    return create_panel("GoalChances", plot_goal_chances, sessions, controls, settings)


def Compare(sessions: Any, **settings: Any) -> Panel:
    """What differs between groups or across a date. `.comparison` is the result of `wb.compare`.

    Parameters
    ----------
    sessions : Sessions or OwnLog
        The data, or the panel that supplies them.
    **settings
        Initial values: `by`, a `pair` of its groups as in "phone, desktop", the `group` whose flow is shown,
        and `view`.
    """
    by_field = SuggestingText("compare by", "An attribute, or a date such as 2024-03-15. Empty: find the day")
    group_field = SuggestingText("flow of", "Empty: the group with the largest difference")
    pair_field = SuggestingText(
        "only groups", "Two groups, such as phone, desktop. Empty: each against the rest"
    )
    by_field.observe(group_field.clear, "value")
    by_field.observe(pair_field.clear, "value")
    view_selector = create_view_selector(["Differences", "Flow", "Map"])
    enable_for_values(group_field, view_selector, "Flow")

    def plot_comparison(sessions: Sessions, by: str, pair: str, group: str, view: str) -> Output:
        grouping = _resolve_grouping(sessions, by, by_field)
        text = ""
        if grouping is None and not call_cached(_spans_days, sessions):
            grouping = _get_groupings(sessions)[0]
            text = f"There are no days to compare, so this is by {grouping}. "
        # A comparison by segment omits segment shares, which would compare the segments with themselves.
        segments = None if isinstance(grouping, pd.Series) else schedule_task(_find_optional_labels, sessions)
        groups = None
        if pair.strip():
            groups = [_parse_group(_list_groups(sessions, grouping), name) for name in pair.split(",")]
        comparison = call_cached(wb.compare, sessions, grouping, groups=groups, segments=segments)
        group_field.suggest(comparison.groups.index if view == "Flow" else [])
        if view == "Differences":
            table = comparison.findings
            figure = plots.differences(comparison)
            text += " ".join([comparison.verdict, *select_notable_findings(comparison)["finding"][:1]])
        elif view == "Flow":
            table = call_cached(wb.flow, sessions, comparison, _parse_group(comparison.groups.index, group))
            figure = plots.flow(table)
            text += plots.flow_key(table)
        else:
            table = comparison.contingency
            figure = plots.comparison_map(comparison)
            text += "A group lies towards what it has more of. Distances also include sampling noise: "
            text += comparison.verdict
        shown_table = table if view == "Map" else None
        return Output(
            figure, text, shown_table, table=table, scope=_format_scope(sessions), comparison=comparison
        )

    controls = {"by": by_field, "pair": pair_field, "group": group_field, "view": view_selector}
    return create_panel("Compare", plot_comparison, sessions, controls, settings)


def Flow(sessions: Any, **settings: Any) -> Panel:
    """The graph of the transitions, for all sessions or one group's.

    Parameters
    ----------
    sessions : Sessions or OwnLog
        The data, or the panel that supplies them.
    **settings
        Initial values: `by` and `group`.
    """
    by_field = SuggestingText("by", "An attribute, or segment. Empty: all sessions")
    group_field = SuggestingText("group", "Empty: the first")
    by_field.observe(group_field.clear, "value")

    def plot_flow(sessions: Sessions, by: str, group: str) -> Output:
        grouping = _resolve_grouping(sessions, by, by_field)
        groups = _list_groups(sessions, grouping)
        group_field.suggest(groups)
        selected = _parse_group(groups, group or str(groups[0])) if groups else None
        table = call_cached(wb.flow, sessions, grouping, selected)
        scope = format_count(table["steps"].xs(ENTERS).sum(), "session")
        return Output(plots.flow(table), plots.flow_key(table), table.columns.name, table=table, scope=scope)

    return create_panel("Flow", plot_flow, sessions, {"by": by_field, "group": group_field}, settings)


def Pages(sessions: Any, **settings: Any) -> Panel:
    """The top entry, exit and missing pages.

    Parameters
    ----------
    sessions : Sessions or OwnLog
        The data, or the panel that supplies them.
    **settings
        Initial values: `n` and `view`.
    """
    controls = {
        "n": create_int_slider("pages", 3, 40, 10),
        "view": create_view_selector(["Entries", "Exits", "Missing"]),
    }
    return create_panel("Pages", _plot_pages, sessions, controls, settings)


def _plot_pages(sessions: Sessions, n: int, view: str) -> Output:
    pages = call_cached(wb.top_pages, sessions, n)
    table = getattr(pages, view.lower())
    return Output(plots.top_pages(table), pages.note, table, scope=_format_scope(sessions))


def Findings(sessions: Any) -> Panel:
    """At most five things to look at, largest first.

    Parameters
    ----------
    sessions : Sessions or OwnLog
        The data, or the panel that supplies them.
    """
    return create_panel("Findings", _list_findings, sessions, {}, {})


def _list_findings(sessions: Sessions) -> Output:
    segments = schedule_task(_find_optional_labels, sessions)
    findings = call_cached(wb.findings, anonymize_sessions(sessions), segments=segments)
    return Output(findings.verdict, findings.table.drop(columns="kind"), scope=_format_scope(sessions))


def _format_scope(sessions: Sessions) -> str:
    return format_count(len(sessions), "session")


def _get_default_goal(sessions: Sessions) -> str:
    if not sessions.goals:
        raise ValueError("These sessions have no goal. Name one where the log is read, or click a category.")
    return call_cached(propose_funnels, sessions)[0][-1]


def _get_groupings(sessions: Sessions) -> list[str]:
    return list(dict.fromkeys([*list_attributes(check_sessions(sessions)), SEGMENT]))


def _resolve_grouping(sessions: Sessions, by: str, field: SuggestingText) -> Any:
    """Return the `by` argument for the text of `field`, and suggest the possible groupings in it."""
    field.suggest(_get_groupings(sessions))
    by = by.strip()
    if by == SEGMENT and by not in list_attributes(sessions):
        return call_cached(_find_segment_labels, sessions)
    return by or None


def _list_groups(sessions: Sessions, grouping: Any) -> list:
    return [] if grouping is None else call_cached(assign_groups, sessions, grouping)[1].tolist()


def _parse_group(groups: Iterable[Any], text: str) -> Any:
    """Return the group that `text` names, which may be a number."""
    return {str(group): group for group in groups}.get(text.strip(), text.strip() or None)


def _spans_days(sessions: Sessions) -> bool:
    times = get_start_times(sessions)
    return times is not None and np.ptp(times) >= np.timedelta64(1, "D")


def _find_segment_labels(sessions: Sessions) -> pd.Series:
    """Return each session's segment name, as in the report. Automated visitors have none."""
    segments = call_cached(find_report_segments, sessions, 0)
    codes = np.full(len(sessions), -1)
    codes[find_automated_visitors(sessions).is_included] = segments.labels - 1
    return pd.Series(pd.Categorical.from_codes(codes, segments.table["name"]), name=SEGMENT)


def _find_optional_labels(sessions: Sessions) -> pd.Series | None:
    try:
        return call_cached(_find_segment_labels, sessions)
    except InsufficientDataError:
        return None
