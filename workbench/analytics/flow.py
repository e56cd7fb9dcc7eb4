"""The observed steps between categories, with entries, exits, shares and times."""

from typing import Any

import numpy as np
import pandas as pd

from workbench._numerics.sparse_rows import concatenate_ranges
from workbench._utils.display import set_source
from workbench._utils.formatting import format_count
from workbench.analytics.automation import find_automated_visitors
from workbench.analytics.compare import Comparison
from workbench.analytics.counts import ENTERS, LEAVES, count_steps, encode_steps
from workbench.analytics.grouping import assign_groups, get_labels, parse_date
from workbench.sessions import Sessions

MINOR_CATEGORY_SHARE = 0.01  # Of all views. Smaller categories are listed last.


def flow(
    sessions: Sessions, by: Any = None, group: Any = None, *, keep_automated: bool = False
) -> pd.DataFrame:
    """Count the steps of all sessions, of one group, or of a group against the rest. `plots.flow` draws them.

    Parameters
    ----------
    sessions : Sessions
    by : optional
        An attribute, a date, a label for each session or the result of `find_segments`, for the flow of one
        `group`. Or the result of `compare` on these sessions, for `group` against the rest.
    group : optional
        A group's name or a segment's number. By default, the sessions from a date on, or the group of a
        comparison's largest finding.
    keep_automated : bool
        Whether to include visitors whose frequency marks them as automated, such as uptime monitors.

    Returns
    -------
    DataFrame
        Indexed by `from` and `to`, with "(enters)" and "(leaves)" as ends, and categories that come early in
        sessions first: the `steps` taken, their `share` of all from there, and their `median_seconds`. A
        difference adds the rest's share (`against`), the steps `affected`, and whether it is significant
        (`stands`). An exclusion is stated in the name of the columns axis.
    """
    exclusion = find_automated_visitors(sessions, keep_automated)
    if {ENTERS, LEAVES} & set(sessions.categories):
        raise ValueError(f"The names {ENTERS!r} and {LEAVES!r} are reserved in a flow. Rename that category.")
    if isinstance(by, Comparison):
        table, title = _tabulate_difference(sessions, by, group)
    elif by is not None:
        indices, names = assign_groups(
            sessions, getattr(by, "labels", by) if pd.api.types.is_number(group) else by
        )
        group = names[1] if group is None and parse_date(sessions, by) else group
        table = _tabulate_steps(sessions[(indices == _get_group_index(names, group)) & exclusion.is_included])
        title = f"{names.name} {group}"
    elif group is None:
        table = _tabulate_steps(exclusion.apply(sessions))
        title = format_count(exclusion.is_included.sum(), "session")
    else:
        raise ValueError(f'group requires by, as in flow(sessions, "device", {group!r}).')
    table.attrs |= {"title": title, "categories": tuple(sessions.categories), "goals": tuple(sessions.goals)}
    return set_source(table.rename_axis(columns=exclusion.note or None), sessions.source)


def _get_group_index(names: pd.Index, group: Any) -> int:
    if group not in names:
        raise ValueError(f"group must be one of {str(names.tolist())[1:-1]:.400}; got {group!r}.")
    return names.get_loc(group)


def _tabulate_difference(sessions: Sessions, comparison: Comparison, group: Any) -> tuple[pd.DataFrame, str]:
    names = comparison.groups.index
    findings = comparison.findings[comparison.findings["group"].isin(names)]
    if group is None:
        group = [*findings["group"], names[-1]][0]
    indices = get_labels(sessions, comparison.labels).cat.codes.to_numpy()
    is_inside = indices == _get_group_index(names, group)
    table = _tabulate_steps(sessions[is_inside])
    rest = _tabulate_steps(sessions[~is_inside & (indices >= 0)])["share"]
    steps = table.index.union(rest.index, sort=False)
    common_sources = table.index.unique("from").intersection(rest.index.unique("from"))
    table = table.reindex(steps[steps.isin(common_sources, "from")]).assign(against=rest)
    table = table.fillna({"steps": 0, "share": 0, "against": 0}).astype({"steps": int})
    difference = table["share"] - table["against"]
    table["affected"] = difference.abs() * table["steps"].groupby("from").transform("sum")

    # Of two groups, the findings describe one, and hold for the other with the opposite sign.
    findings = findings[findings["kind"].ne("goal") & (findings["group"].eq(group) | (len(names) == 2))]
    is_higher = (findings["rate"] > findings["against"]) == findings["group"].eq(group)
    significant = zip(findings["from"].fillna(ENTERS), findings["to"].fillna(LEAVES), is_higher, strict=True)
    table["stands"] = table.set_index(difference > 0, append=True).index.isin(list(significant))
    subject = group if comparison.kind == "date" else f"{names.name} {group}"
    return table, f"{subject} against {names.drop(group)[0] if len(names) == 2 else 'the rest'}"


def _tabulate_steps(sessions: Sessions) -> pd.DataFrame:
    names = sessions.categories
    counts = count_steps(sessions)
    sources, targets = np.nonzero(counts)
    totals = counts.sum(axis=1).clip(1)
    steps = counts[sources, targets]
    table = pd.DataFrame(
        {"steps": steps, "share": steps / totals[sources], "median_seconds": np.nan}, np.flatnonzero(counts)
    )
    if sessions.times is not None:
        seconds = pd.Series(np.diff(sessions.times, prepend=0) / 1e6)
        table["median_seconds"] = seconds.groupby(encode_steps(sessions)).median()
        table["median_seconds"] = table["median_seconds"].where(sources < len(names))
    table.index = pd.MultiIndex.from_arrays(
        [np.array([*names, ENTERS])[sources], np.array([*names, LEAVES])[targets]], names=["from", "to"]
    )
    # The order is: entries, categories by their mean log position in a session, goals, minor categories.
    positions = np.log1p(concatenate_ranges(0, sessions.lengths))
    depths = np.bincount(sessions.codes, positions, len(totals)) / totals
    is_minor = totals < MINOR_CATEGORY_SHARE * sessions.n_views
    tiers = np.where(np.isin([*names, ENTERS], sessions.goals), 1, 2 * is_minor)
    tiers[-1] = -1
    return table.iloc[np.lexsort([-steps, sources, depths[sources], tiers[sources]])]
