"""The few findings that a site's owner should look at first."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from workbench._utils.display import Result, render_summary
from workbench._utils.formatting import format_percent
from workbench._utils.validation import InsufficientDataError, check_integer
from workbench.analytics.automation import find_automated_visitors
from workbench.analytics.compare import Comparison, describe_power
from workbench.analytics.compare import compare as compare_sessions
from workbench.analytics.counts import get_end_categories
from workbench.analytics.funnel import funnel, propose_funnels, usual_steps
from workbench.analytics.grouping import (
    ENDS,
    NONE,
    Grouping,
    assign_groups,
    format_time,
    get_start_times,
    list_attributes,
)
from workbench.analytics.pages import top_pages
from workbench.analytics.rates import BOUNCE
from workbench.io import MIN_VISITORS
from workbench.sessions import OTHER, Sessions

ALPHA = 0.05
PERIOD = "(period)"
CHANGE = "(change)"  # The search, if a date was also requested.
MIN_ODDS_RATIO = 1.25  # In a large log, smaller differences are significant too, but of no practical use.
MIN_ENTRY_PAGE_SHARE = 0.02  # Of the sessions. A less common entry page is merged into its category.
MAIN_ENTRY_SHARE = 0.1
SURVEY_WEIGHT = re.compile(r"(?i)(?:^|[\W_])(?:p?weights?|wg?t)(?:$|[\W_])")
LOCATIONS = {
    "step": "the step from {} to {}",
    "entry": "the links that lead to {}",
    "goal": "the path to {}",
    "exit": "the pages of {}",
    "segment": "the segments",
}


class Finding(NamedTuple):
    finding: str
    affected: int
    where: str
    kind: str = "comparison"


@dataclass(frozen=True)
class Findings(Result):
    """`table` has each `finding`, the sessions `affected`, `where` to look, and its `kind`.

    For missing pages, `affected` counts visitors. `comparisons` are those that were made, by attribute; any
    other has its name in parentheses, such as "(period)".
    """

    table: pd.DataFrame
    verdict: str
    comparisons: dict[str, Comparison] = field(repr=False)
    source: str

    def _repr_html_(self) -> str:
        shown = self.table.drop(columns="kind")
        return render_summary(self.verdict, self.source, shown if len(shown) else None)


def findings(sessions: Sessions, compare: Any = None, segments: Any = None, n: int = 5) -> Findings:
    """List the largest changes over time, differences by attribute, funnel losses and missing pages.

    Parameters
    ----------
    sessions : Sessions
    compare : optional
        A comparison that takes priority over the others, as `by` in `compare`.
    segments : optional
        As in `compare`.
    n : int
        The maximum number of findings.

    Returns
    -------
    Findings
        `.table`, `.verdict` and `.comparisons`. All comparisons together are tested at a level of 5%.
    """
    n = check_integer("n", n)
    exclusion = find_automated_visitors(sessions)
    groupings: dict[str, Any] = {} if get_start_times(sessions) is None else {PERIOD: None}
    groupings |= {
        name: name
        for name in list_attributes(sessions)
        if name not in ENDS and not SURVEY_WEIGHT.search(name)
    }
    groupings["entry"] = _label_entries(sessions)
    comparisons = {}
    if compare is not None:
        requested = compare_sessions(sessions, compare, segments=segments, alpha=ALPHA / 2)
        name = str(requested.groups.index.name)
        comparisons[name if requested.kind in ("attribute", *ENDS) else f"({name})"] = requested
        if requested.kind == "date" and compare != "date":
            groupings[CHANGE] = groupings.pop(PERIOD)
    prioritized = [*comparisons, PERIOD, CHANGE]
    alpha = ALPHA / (1 + len(comparisons)) / len(groupings)
    for name, by in groupings.items():
        if name not in comparisons:
            with suppress(InsufficientDataError):
                columns = None if name == "entry" else segments
                result = compare_sessions(sessions, by, segments=columns, alpha=alpha)
                if not _is_outcome(result):
                    comparisons[name] = result

    if CHANGE in comparisons and comparisons[CHANGE].labels.equals(comparisons[PERIOD].labels):
        del comparisons[CHANGE]

    # Round robin: each source contributes its first finding before any contributes a second.
    sources = [
        (name not in prioritized, _list_differences(sessions, result)) for name, result in comparisons.items()
    ]
    sources += [(False, _list_funnel_losses(sessions)), (False, _list_missing_pages(sessions))]
    ranked = sorted(
        (rank, is_deferred, -row.affected, row)
        for is_deferred, rows in sources
        for rank, row in enumerate(rows)
    )
    table = pd.DataFrame([row for *_, row in ranked[:n]], columns=Finding._fields)
    table = table.sort_values("affected", ascending=False, kind="stable", ignore_index=True)
    verdict = "Largest first, by how many they affect. They show where to look, and prove no cause."
    if table.empty:
        verdict = (
            "Nothing stands out: no large and significant difference between groups or periods, and no "
            "missing page that five visitors requested."
        )
        if comparisons:
            verdict += f" {describe_power(next(iter(comparisons.values())).table)}"
    return Findings(table, f"{verdict} {exclusion.note}".strip(), comparisons, sessions.source)


def _is_outcome(comparison: Comparison) -> bool:
    """Return whether the attribute determines a goal exactly, as a `converted` flag does."""
    rates = comparison.goal_rates
    is_determined = rates.isin([0, 1]).all() & rates.nunique().eq(2)
    return comparison.kind == "attribute" and bool(is_determined.any())


def _label_entries(sessions: Sessions) -> pd.Series:
    """Return each session's entry page if it is common, and otherwise its entry category."""
    pages, page_names = assign_groups(sessions, "entry")
    is_common = (np.bincount(pages) >= MIN_ENTRY_PAGE_SHARE * len(sessions)) & ~page_names.isin([OTHER, NONE])
    categories = get_end_categories(sessions, "entry").astype(int)
    split_codes = set(pd.unique(categories[is_common[pages]]))
    remainders = [
        f"other pages of {name}" if code in split_codes else name
        for code, name in enumerate(sessions.categories)
    ]
    merged, names = pd.factorize(pd.Index([*page_names, *remainders], "str"))
    indices = np.where(is_common[pages], pages, categories + len(page_names))
    return Grouping(merged[indices], names.rename("entry")).to_series()


def select_notable_findings(comparison: Comparison) -> pd.DataFrame:
    """Return the findings on named categories that reach `MIN_ODDS_RATIO`."""
    rows = comparison.findings
    odds = rows["rate"] * (1 - rows["against"]), rows["against"] * (1 - rows["rate"])
    rows = rows[np.maximum(*odds) >= MIN_ODDS_RATIO * np.minimum(*odds)]
    rows = rows[rows[["from", "to"]].ne(OTHER).all(axis=1)]
    if comparison.kind != "entry":
        return rows
    return rows[~rows["group"].isin([OTHER, NONE]) & (rows["kind"].eq("goal") | rows["what"].eq(BOUNCE))]


def _list_differences(sessions: Sessions, comparison: Comparison) -> Iterator[Finding]:
    """Yield a comparison's findings, without those that restate an earlier one.

    Named groups come before "other" and "(none)", and findings on goals before the rest.
    """
    rows = select_notable_findings(comparison)
    if comparison.kind == "entry":
        yield from _list_entries(sessions, rows)
    if comparison.kind in (*ENDS, "segment"):
        return
    priorities = rows["to"].isin(sessions.goals) * (1 + rows["kind"].eq("step"))
    covered: set[tuple] = set()
    for row in rows.iloc[np.lexsort([-priorities, rows["group"].isin([OTHER, NONE])])].to_dict("records"):
        categories = [name for name in (row["from"], row["to"]) if pd.notna(name)]
        # A group's rates of one kind are correlated, and so are all that involve one category.
        topics: set[tuple] = {(row["group"], topic) for topic in [*categories, row["kind"]]}
        if comparison.kind != "date":
            topics.add((row["what"],))
            scope = f"for {comparison.labels.name} {row['group']}"
        elif pd.isna(row["end"]):
            scope = f"and what changed around {format_time(row['start'])}"
        else:
            scope = f"and what changed {row['group']}"
        if not (covered & topics or (covered and row["kind"] == "segment")):
            location = (
                "the entry pages" if row["what"] == BOUNCE else LOCATIONS[row["kind"]].format(*categories)
            )
            yield Finding(row["finding"], row["affected"], f"{location}, {scope}")
        covered |= topics


def _list_entries(sessions: Sessions, rows: pd.DataFrame) -> Iterator[Finding]:
    """Yield the entries with a high bounce rate, and those with the highest and lowest rate of a final goal.

    A minor entry with a high goal rate is usually a late step of the funnel, and is omitted.
    """
    rows = rows.assign(is_higher=rows["rate"] > rows["against"], is_bounce=rows["what"] == BOUNCE)
    is_main = rows["of"] >= MAIN_ENTRY_SHARE * len(sessions)
    is_final = rows["to"].isin([steps[-1] for steps in propose_funnels(sessions)])
    is_notable = np.where(rows["is_higher"], rows["is_bounce"] | (is_final & is_main), is_final)
    rows = rows[is_notable & ~rows["group"].isin(sessions.goals)].drop_duplicates("group")
    for row in (
        rows[rows["is_bounce"] | ~rows.duplicated(["is_bounce", "is_higher"])].head(3).to_dict("records")
    ):
        location = (
            "what {group} offers those who arrive there" if row["is_bounce"] else "how {group} leads to {to}"
        )
        yield Finding(row["finding"], row["affected"], location.format_map(row))


def _list_funnel_losses(sessions: Sessions) -> Iterator[Finding]:
    """Yield the sessions that reach one goal but not the next, and those that reach the next without it."""
    for goal in sessions.goals:
        earlier_goals = [step for step in usual_steps(sessions, goal)[:-1] if step in sessions.goals]
        if earlier_goals:
            step = earlier_goals[-1]
            first, both = funnel(sessions, [step, goal]).itertuples()
            (last,) = funnel(sessions, [goal]).itertuples()
            if first.visitors - both.visitors >= MIN_VISITORS:
                location = f"the step from {step} to {goal}"
                yield _describe_loss(first, both.sessions, f"did not go on to {goal}", location)
            if last.visitors - both.visitors >= MIN_VISITORS and last.sessions > 2 * both.sessions:
                location = f"the shortcut to {goal}, or whether {step} is always recorded"
                yield _describe_loss(last, both.sessions, f"skipped {step}", location)


def _describe_loss(step: Any, both_count: int, predicate: str, location: str) -> Finding:
    lost_count = step.sessions - both_count
    share = format_percent(lost_count / step.sessions)
    text = (
        f"{lost_count:,} of the {step.sessions:,} sessions that reached {step.Index} {predicate} ({share})."
    )
    return Finding(text, lost_count, location, "funnel")


def _list_missing_pages(sessions: Sessions) -> Iterator[Finding]:
    if sessions.missing is None:
        return
    pages = top_pages(sessions, len(sessions.missing) + 1)
    top = pages.missing.query("not probe").head(3)
    if top.empty:
        return
    listed = ", ".join(f"{page} ({count:,} visitors)" for page, count in top["visitors"].items())
    text = (
        f"Requested but missing: {listed}. Of {pages.n_missing:,} requests for missing pages, "
        f"{top['requests'].sum():,} were for {'these' if len(top) > 1 else 'this'}."
    )
    links = top.groupby("came from")["from there"].sum()
    location = f"the links on {links.idxmax()}, from which {links.max():,} of them came"
    affected = sessions.missing.loc[sessions.missing["page"].isin(top.index), "visitor"].nunique()
    yield Finding(
        text, affected, location if links.max() else "external links, which a redirect would fix", "pages"
    )
