"""Single pages: the most common entry, exit and missing pages."""

from dataclasses import dataclass

import pandas as pd

from workbench._utils.display import Result, render_summary, render_table
from workbench._utils.validation import check_integer
from workbench.analytics.automation import find_automated_visitors
from workbench.analytics.counts import find_reached_goals
from workbench.analytics.grouping import NONE, get_labels
from workbench.analytics.rates import BOUNCE
from workbench.io import MIN_VISITORS, mask_private_names
from workbench.sessions import OTHER, Sessions

MAX_PROBE_READER_SHARE = 0.25  # Of the visitors who requested a missing page.


@dataclass(frozen=True)
class Pages(Result):
    """The top `entries` and `exits`, and the top `missing` pages out of `n_missing` requests for any."""

    entries: pd.DataFrame
    exits: pd.DataFrame
    missing: pd.DataFrame
    n_missing: int
    note: str
    source: str

    def _repr_html_(self) -> str:
        tables = [table for table in (self.entries, self.exits, self.missing) if len(table)]
        return render_summary(self.note, self.source) + "".join(map(render_table, tables))


def top_pages(sessions: Sessions, n: int = 10) -> Pages:
    """List the most common entry, exit and missing pages. None is named that fewer than five visitors saw.

    Automated visitors are excluded.

    Parameters
    ----------
    sessions : Sessions
        If they have no pages, as from a sequence file, their categories are used.
    n : int
        The maximum number of rows in each table.

    Returns
    -------
    Pages
        `.entries` and `.exits` have `sessions`, `visitors` and `share`; the first also the shares that `left
        after one view` and that reached each goal. `.missing` has `requests`, `visitors`, and the page that
        most of them `came from`, with the requests `from there`. A missing page is a scanner's `probe`, such
        as /wp-login.php, if under a quarter of its visitors viewed any page or came from another site.
    """
    n = check_integer("n", n)
    exclusion = find_automated_visitors(sessions)
    shown = mask_private_names(exclusion.apply(sessions))
    outcomes = pd.DataFrame({"visitor": shown.visitors()[0], BOUNCE: shown.lengths == 1})
    outcomes = outcomes.join(find_reached_goals(shown, shown.goals).add_prefix("reached "))

    def tabulate_pages(end: str) -> pd.DataFrame:
        pages = outcomes.groupby(get_labels(shown, end).rename(f"{end} page").reset_index(drop=True))
        table = _select_largest(pages["visitor"].agg(sessions="size", visitors="nunique"), "sessions", n)
        table["share"] = table["sessions"] / len(shown)
        return table.join(pages.mean().drop(columns="visitor")) if end == "entry" else table

    requests = (
        pd.DataFrame(columns=["visitor", "page", "came_from"], dtype="str")
        if shown.missing is None
        else shown.missing
    )
    by_page = requests.groupby("page")["visitor"].agg(requests="size", visitors="nunique")
    is_external = requests["came_from"].str.match("[^/]", na=False) & requests["came_from"].ne(OTHER)
    readers = requests[is_external | requests["visitor"].isin(shown.visitors()[1])]
    reader_counts = readers.groupby("page")["visitor"].nunique().reindex(by_page.index, fill_value=0)
    by_page["probe"] = reader_counts < MAX_PROBE_READER_SHARE * by_page["visitors"]
    links = requests[~requests["came_from"].isin([OTHER, ""])].value_counts(["page", "came_from"])
    links = links.reset_index(level=1).groupby("page").head(1).set_axis(["came from", "from there"], axis=1)
    missing = _select_largest(by_page, "visitors", n).join(links.astype({"came from": "str"}))
    missing = missing.fillna({"came from": NONE, "from there": 0}).astype({"from there": int})
    note = f"A page is named only if {MIN_VISITORS} visitors saw it and it holds no address or id."
    if len(requests):
        note += f" Requests for missing pages: {len(requests):,}, with {missing['requests'].sum():,} listed."
    note = f"{note} {exclusion.note}".strip()
    missing = missing.rename_axis("missing page")
    return Pages(tabulate_pages("entry"), tabulate_pages("exit"), missing, len(requests), note, shown.source)


def _select_largest(table: pd.DataFrame, column: str, row_count: int) -> pd.DataFrame:
    named = table[(table.index != OTHER) & (table["visitors"] >= MIN_VISITORS)]
    return named.sort_values(column, ascending=False, kind="stable").head(row_count)
