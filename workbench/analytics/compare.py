"""Which rates differ between groups of sessions, or between periods."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from workbench._utils.display import Result, render_summary
from workbench._utils.formatting import format_count, format_percent
from workbench._utils.groups import cross_tabulate
from workbench._utils.validation import InsufficientDataError, check_number
from workbench.analytics.automation import find_automated_visitors
from workbench.analytics.contrasts import allocate_alpha, contrast_groups, evaluate_periods
from workbench.analytics.counts import find_goal_only_sessions, find_reached_goals, get_end_categories
from workbench.analytics.grouping import (
    ENDS,
    NONE,
    Grouping,
    assign_groups,
    get_labels,
    list_attributes,
    parse_date,
)
from workbench.analytics.rates import BOUNCE, RateTable, build_rate_table
from workbench.analytics.significance import POWER
from workbench.io import MIN_VISITORS
from workbench.sessions import OTHER, Sessions

MAX_GROUPS = 40
MIN_VIEWED_SHARE = 0.99  # Of the sessions with a value, for an attribute to count as set at a category.
MIN_VIEWED_GAP = 0.05  # To the share among the sessions without a value.

SHAPE_PHRASES = {
    "abrupt": "{estimate}",
    "unclear": "{estimate}, perhaps gradually",
    "gradual": "a gradual change; {period}",
}
CAVEATS = {
    "entry": "Entry and segment shares are not compared. A goal's rate omits the sessions that begin there.",
    "exit": "Exit and segment shares are not compared. A goal's rate omits the sessions that end there.",
    "segment": (
        "These groups were made from the sessions' paths, so differences in paths are no discovery. "
        "A goal's rate omits any session with only goal views."
    ),
    "labels": "If these groups were made from the sessions' paths, differences in paths are no discovery.",
}


@dataclass(frozen=True)
class Comparison(Result):
    """The significant differences, and all that were tested.

    Attributes
    ----------
    findings : DataFrame
        The significant rows of `table`, each with its sentence in `finding`.
    table : DataFrame
        A row for each group and rate, largest `affected` first. In a `group`, `sessions` `of` those at risk
        did `what`: a `rate`, `against` that of the others. At their rate there would be `affected` fewer or
        more. `p_value` is corrected for the number of tests, `tested` is false with too few data, and
        `stands` is whether the difference is significant. A true difference of `detectable` is found with a
        probability of 80%. A period also has its `start`, its exclusive `end` if any, and the `shape` of
        the change: "abrupt", "gradual", or "unclear" if it may be either or a drift.
    groups : Series
        The number of sessions in each group.
    labels : Series
        Each session's group; missing for excluded sessions.
    goal_rates : DataFrame
        Groups x goals: the share of sessions that reach each. By segment, as in `find_segments`, it omits
        the sessions with only goal views.
    contingency : DataFrame
        Groups by segments, or by entry category without segments: `correspondence` maps it.
    date, end : Timestamp or None
        The given date, or the start and exclusive end of the strongest change. `date` is None if there is
        none or it is gradual, and `end` is None if it lasts to the end of the log.
    kind : {"attribute", "labels", "entry", "exit", "segment", "date"}
        What defines the groups.
    """

    findings: pd.DataFrame
    table: pd.DataFrame = field(repr=False)
    groups: pd.Series = field(repr=False)
    labels: pd.Series = field(repr=False)
    goal_rates: pd.DataFrame = field(repr=False)
    contingency: pd.DataFrame = field(repr=False)
    date: pd.Timestamp | None
    end: pd.Timestamp | None
    kind: str
    verdict: str
    source: str

    def _repr_html_(self) -> str:
        shown = self.findings[["finding", "affected", "p_value"]].head(10)
        return render_summary(self.verdict, self.source, shown if len(shown) else None)


def compare(
    sessions: Sessions,
    by: Any = None,
    *,
    groups: Sequence | None = None,
    segments: Any = None,
    goals: Sequence[str] | None = None,
    alpha: float = 0.05,
    keep_automated: bool = False,
) -> Comparison:
    """Rank differences in entries, steps, exits, goal rates and segment shares by the sessions they affect.

    Parameters
    ----------
    sessions : Sessions
    by : str, date or array-like of shape (n_sessions,), optional
        An attribute such as "device", a label for each session, or the result of `find_segments`: each group
        is compared with the rest. A date such as "2024-03-15", in the log's time zone: the sessions from then
        on are compared with those before. With None or "date", changes are searched for.
    groups : pair of names, optional
        Compare only the first of these groups with the second, as in ``("phone", "desktop")``.
    segments : array-like of shape (n_sessions,), optional
        Or the result of `find_segments`, or a fitted `MarkovMixture`. Their shares are compared too.
    goals : list of str, optional
        By default the sessions' own.
    alpha : float
        The probability of any finding where nothing differs, over all rates, groups and intervals. Where one
        rate drifts from day to day and the others do not, it is about that of an "abrupt" finding.
    keep_automated : bool
        Whether to include visitors whose frequency marks them as automated, such as uptime monitors.

    Returns
    -------
    Comparison
        `.findings`, `.verdict`, `.table`, `.groups`, `.labels`, `.contingency`, `.date` and `.end`.
    """
    alpha = check_number("alpha", alpha, 0, 1, "()")
    exclusion = find_automated_visitors(sessions, keep_automated)
    goals = sessions.goals if goals is None else list(map(str, np.atleast_1d(goals)))
    if isinstance(by, str) and by == "date" and by not in list_attributes(sessions):
        by = None
    moment = parse_date(sessions, by)
    grouping = None if by is None or moment else assign_groups(sessions, by)
    kind = "date" if grouping is None else _get_kind(sessions, by, grouping.names.name)
    columns = None if segments is None else assign_groups(sessions, segments)
    table = build_rate_table(sessions, goals, columns, kind)
    date = end = None
    if grouping is not None:
        grouping = _select_groups(grouping, exclusion.is_included, groups)
        rows, note = _compare_groups(sessions, table, grouping, groups is not None, alpha)
        subject = f"by {grouping.names.name}"
    elif groups is None:
        main, *others = evaluate_periods(sessions, table, exclusion.is_included, moment, alpha)
        grouping = main.grouping
        note = main.note
        # A trend would otherwise be reported once for each step that approximates it.
        rows = pd.concat([main.rows, *(period.rows.query("shape != 'gradual'") for period in others)])
        subject = "over time" if moment is None else f"{grouping.names[1]} on"
        if moment or np.any(main.rows["stands"] & main.rows["shape"].ne("gradual")):
            date = main.start
            end = main.end
    else:
        raise ValueError(f"groups requires an attribute or labels in by; got by={by!r}.")

    rows = rows[(rows["of"] > 0) & (rows["rate"] + rows["against"] > 0)]
    rows = rows.sort_values(["affected", "p_value"], ascending=[False, True], ignore_index=True)
    findings = rows[rows["stands"]].drop(columns=["tested", "stands"]).reset_index(drop=True)
    indices, names = grouping
    sentences = [_describe_row(row, names, kind, moment is None) for row in findings.to_dict("records")]
    findings.insert(0, "finding", pd.array(sentences, "str"))
    notes = [_summarize(rows, subject, alpha), note, CAVEATS.get(kind), exclusion.note]

    columns = columns or Grouping(
        get_end_categories(sessions, "entry"), pd.Index(sessions.categories, name="entry")
    )
    counts = cross_tabulate(indices + 1, columns.indices, (len(names) + 1, len(columns.names)))[1:]
    sizes = pd.Series(counts.sum(axis=1), names, name="sessions")
    labels = grouping.to_series()
    rated = labels.mask(find_goal_only_sessions(sessions)) if kind == "segment" else labels
    return Comparison(
        findings=findings,
        table=rows,
        groups=sizes,
        labels=labels,
        goal_rates=find_reached_goals(sessions, goals).groupby(rated, observed=False).mean().set_axis(names),
        contingency=pd.DataFrame(counts, names, columns.names).loc[:, counts.any(axis=0)],
        date=date,
        end=end,
        kind=kind,
        verdict=" ".join(filter(None, notes)),
        source=sessions.source,
    )


def _get_kind(sessions: Sessions, by: Any, name: str) -> str:
    """A user's own column is an attribute, even if it is named "segment"."""
    if name in ENDS:
        return name
    if isinstance(by, str):
        return "attribute"
    is_column = name in list_attributes(sessions) and get_labels(sessions, name).equals(by)
    return "segment" if name in ("segment", "cluster") and not is_column else "labels"


def _select_groups(grouping: Grouping, is_included: np.ndarray, pair: Sequence | None) -> Grouping:
    """Return the groups of `pair`, or all that have sessions, with the smallest of too many as "other"."""
    indices, names = grouping
    sizes = pd.Series(np.bincount(indices[is_included], minlength=len(names)))
    labels = names.astype(object).where(sizes.rank(method="first", ascending=False) <= MAX_GROUPS, OTHER)
    selected = labels[sizes > 0].unique()
    if pair is not None:
        labels = names
        selected = pd.Index(np.atleast_1d(np.array(pair, object))).unique()
        if len(selected) != 2 or not selected.isin(names[sizes > 0]).all():
            raise ValueError(f"groups must be two of {str(names.tolist())[1:-1]:.400}; got {pair!r}.")
    if len(selected) < 2:
        raise InsufficientDataError(
            f"All these sessions are in one group by {names.name}, {selected[0]!r}, and a comparison needs "
            f"two. Values of fewer than {MIN_VISITORS} visitors count as {OTHER!r}."
        )
    new_indices = np.where(is_included, selected.get_indexer(labels)[indices], -1)
    return Grouping(new_indices, pd.Index(selected.tolist(), name=names.name))


def _find_setting_category(sessions: Sessions, table: RateTable, grouping: Grouping) -> str | None:
    """Return a category that nearly all sessions with a value viewed, unlike those whose value is missing.

    A value that a goal sets may persist, so a goal counts as viewed in all of that visitor's sessions.
    The result is "a goal" if several goals set the value.
    """
    is_missing = grouping.indices == grouping.names.get_loc(NONE)
    weights = np.array([~is_missing & (grouping.indices >= 0), is_missing], float)
    weights /= weights.sum(axis=1, keepdims=True)
    shares = pd.DataFrame(weights @ table.at_risk[:, : len(sessions.categories)], columns=sessions.categories)
    reached = find_reached_goals(sessions, sessions.goals)
    for goal, has_reached in [*reached.items(), ("a goal", reached.any(axis=1))]:
        shares[goal] = weights @ (np.bincount(table.visitors, has_reached) > 0)[table.visitors]
    gaps = (shares.loc[0] - shares.loc[1]) * (shares.loc[0] >= MIN_VIEWED_SHARE)
    return gaps.idxmax() if gaps.max() > MIN_VIEWED_GAP else None


def _compare_groups(
    sessions: Sessions, table: RateTable, grouping: Grouping, is_ordered: bool, alpha: float
) -> tuple[pd.DataFrame, str]:
    """Return the rows and a note. Of two groups, the smaller gets rows, or the first if `is_ordered`."""
    note = ""
    category = _find_setting_category(sessions, table, grouping) if NONE in grouping.names else None
    if category is not None:
        labels = grouping.to_series().cat.remove_categories(NONE)
        grouping = Grouping(labels.cat.codes.to_numpy(int), labels.cat.categories)
        note = f"Only those who reach {category} have a {labels.name}, so the others are not compared."
    sizes = np.where(grouping.names == NONE, np.inf, np.bincount(grouping.indices + 1)[1:])
    contrast = contrast_groups(table, grouping, 0 if is_ordered else int(sizes[-1] <= sizes[0]))
    return contrast.evaluate_rates(alpha, allocate_alpha(table.rates, contrast.is_testable)), note


def _summarize(rows: pd.DataFrame, subject: str, alpha: float) -> str:
    test_count = rows["tested"].sum()
    if not test_count:
        return f"There are too few visitors, days or different outcomes to compare {subject}."
    scope = f"{subject}, of {test_count:,} tested at an overall level of {100 * alpha:.2g}%."
    if rows["stands"].any():
        return f"{format_count(rows['stands'].sum(), 'significant difference')} {scope}"
    return f"No significant difference {scope} {describe_power(rows)}"


def describe_power(rows: pd.DataFrame) -> str:
    """Return a sentence on the detectable difference in a goal's rate, or else in the bounce rate."""
    rows = rows.dropna(subset="detectable")
    rows = rows.assign(is_goal=rows["kind"] == "goal", is_bounce=rows["what"] == BOUNCE)
    if rows.empty:
        return "The data are too few to detect even a large difference."
    row = rows.sort_values(["is_goal", "is_bounce", "of"], ascending=False, kind="stable").iloc[0]
    target = row["against"] + np.copysign(row["detectable"], 0.5 - row["against"])
    return (
        f"In “{row['what']}”, a true rate of {format_percent(target)} ({row['group']}) against "
        f"{format_percent(row['against'])} would be detected with a probability of about {POWER:.0%}."
    )


def _describe_row(row: dict[str, Any], names: pd.Index, kind: str, is_estimated: bool) -> str:
    subject = f"{'entering at' if kind == 'entry' else names.name} {row['group']}"
    reference = "for the rest"
    if kind == "date":
        subject = row["group"]
        reference = "on other days"
        if pd.isna(row["end"]):
            subject += " on"
            reference = "before"
        if is_estimated:
            estimate = subject.replace("from", "from around")
            subject = SHAPE_PHRASES[row["shape"]].format(period=subject, estimate=estimate)
    elif len(names) == 2:
        reference = f"for {names.drop(row['group'])[0]}"
    denominator = "sessions" if pd.isna(row["from"]) else f"sessions that saw {row['from']}"
    return (
        f"{subject[0].upper()}{subject[1:]}: {format_percent(row['rate'])} {row['what']} "
        f"({row['sessions']:,} of {row['of']:,} {denominator}), "
        f"against {format_percent(row['against'])} {reference}."
    )
