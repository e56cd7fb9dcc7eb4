"""The rule for names that leave the user's computer in a report.

A name is shown if the user wrote it in a rule or goal, or if five networks requested it and it holds no id.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from workbench._utils.groups import count_distinct_visitors
from workbench.io.factorization import factorize
from workbench.io.fork_check import check_thread_pool
from workbench.io.values import EMAIL
from workbench.sessions import OTHER, Sessions

MIN_VISITORS = 5  # The minimum number of people who saw a name.
MIN_LOG_VISITORS = 20  # Visitors. A smaller log is a toy or a test, of which the rule would leave nothing.
SECTION_SUFFIX = " (section)"  # Marks a category that shares its name with a goal.
IPV6_NETWORK = r"^([23][[:xdigit:]]{3}(?::[[:xdigit:]]+){0,3}?)(?::0)*(?:::|(?::[[:xdigit:]]+){4}$)"
ADDRESS = r"[\w.+-]+(?:@|%40| ?[(\[]at[)\]] ?)[\w.-]+|[0-9]{1,3}(?:[._-][0-9]{1,3}){3}"
# A single token among ordinary pages has no siblings to reveal it. It has two pairs that words seldom have.
RARE_PAIR = (
    "(?:[0-9][A-Za-z]|[A-Za-z][0-9]|[a-z][A-Z][A-Z0-9]|[a-z][A-Z][^aeiouy][A-Z0-9]"
    "|(?i-u:q[a-tv-z]|[b-df-hjkmpvwz][qxjv]|[xjv][b-df-hjkv-z]))"
)
TOKEN = (
    rf"{RARE_PAIR}(?:[[:alnum:]]{{3,}}|[[:alnum:]]*{RARE_PAIR}[[:alnum:]]*){RARE_PAIR}"
    "|[a-z][A-Z]{2,}[a-z]{1,2}[A-Z0-9]|[a-z0-9][A-Z][b-df-hj-np-tv-xz]+[A-Z][[:alnum:]]*[a-z][A-Z]"
    r"|(?-u:\b)[[:xdigit:]]{10,}(?-u:\b)|[[:alnum:]]{40}"
)
PERSONAL = "|".join(
    [
        TOKEN,
        "(?i)" + ADDRESS,
        r"(?:^|[/ ])[~@]\w",  # Home pages and handles.
        r"[?&;][\w.\[\]-]+=|^[\w.-]+=\S+$",  # Parameters.
        r"(?:^|[/#])[0-9]{5}|[0-9]{7}|[0-9]{3}[ .-][0-9]{2,4}[ .-][0-9]{4}",  # Serial and telephone numbers.
        r"[0-9a-f]*:[0-9a-f]*:[0-9a-f]|[0-9a-f]{8}-[0-9a-f]{4}-",  # IPv6 addresses and UUIDs.
        r"\b(?:cus|usr|acct|sess)_[a-z0-9]{10}",
        r"(?:^|[/ ])(?:user|uid|id|u|member|cust(?:omer)?|account|order|invoice|ticket)s?"
        r"[-_ /#]{0,2}[0-9]+(?:$|[/ ])",
    ]
)
# Shown only if popular: a long number, as in iso27001, or a path segment that is not one plain word or slug.
POSSIBLE_ID = (
    r"[0-9]{5}|/[\w-]*(?:[a-z0-9][A-Z][\w-]*[a-z0-9][A-Z]|[a-z][A-Z]{2}|[A-Za-z][0-9]+[A-Za-z][[:alnum:]]{3}"
    "|[[:alnum:]]{5}[A-Za-z][0-9]+[A-Za-z]|[b-df-hj-np-tv-xz]{6})"
)
POPULAR_SHARE = 0.05
MIN_ID_LENGTH = 8
FIXED_LENGTH_MARGIN = 5  # By how many a parent's children of one length outnumber its other long children.
UNBROKEN = r"^(?:[[:alnum:]]{10,}|[\w-]*[a-z0-9][A-Z][\w-]*)(?:\.\w+)?$"  # Unlike a slug or a title.
MAX_UNBROKEN_SHARE = 0.9
IDENTITY_COLUMNS = ["visitor", "session", "start", "end", "address", "agent", "asset"]
PAGE_COLUMNS = ["entry", "exit", "page", "came_from"]
SEGMENT, PARENT, COUNT = map(pl.col, ["segment", "parent", "count"])


def is_shareable(
    names: Iterable[object],
    n_visitors: Iterable[int],
    written: Iterable[str] = (),
    minimum: int = MIN_VISITORS,
    ids: pl.Series | None = None,
) -> np.ndarray:
    """Return whether each name of a category, a page or a group may be shown.

    Parameters
    ----------
    names : list of str
        All names of one kind, the rare ones too: they reveal which of their siblings are ids.
    n_visitors : list of int
        The number of different people who saw each.
    written : list of str
        The names that the user wrote in a rule or a goal. They are always shown.
    minimum : int
        The number of people that an ordinary name needs.
    ids : Series of str, optional
        The visitors' ids, which no path segment may equal.

    Returns
    -------
    ndarray of bool
    """
    check_thread_pool()
    text = pl.Series(list(map(str, names)), dtype=pl.String)
    counts = np.fromiter(n_visitors, np.int64)
    segments = pl.DataFrame({"segment": ("/" + text + "/").str.split("/"), "count": counts}).with_row_index()
    segments = segments.explode("segment").with_columns(parent=SEGMENT.shift().str.replace_all("[0-9]+", "0"))
    is_id = _is_generated_id(POPULAR_SHARE * counts.sum())
    if ids is not None:  # Category 7 is not visitor 7.
        ids = ids.filter(ids.str.contains(r"\pL")).str.to_lowercase()
        is_id |= SEGMENT.str.to_lowercase().is_in(ids.implode()) & (SEGMENT.str.len_chars() > 2)
    popular_minimum = max(MIN_VISITORS, POPULAR_SHARE * counts.max(initial=0))
    is_shown = counts >= np.where(text.str.contains(POSSIBLE_ID), popular_minimum, minimum)
    is_shown[segments.filter(is_id)["index"]] = False
    is_written = text.str.strip_suffix(SECTION_SUFFIX).is_in(list(written))
    return (is_written | (~text.str.contains(PERSONAL) & pl.Series(is_shown))).to_numpy()


def _is_generated_id(popular_count: float) -> pl.Expr:
    """Return whether each segment is an id, as its siblings show.

    A parent has id children if most of its long children have one length, or if nearly all its children, with
    its own page, are long unbroken strings. A popular first segment is a section. Numbered names, such as
    page-1 and page-2, count as one child.
    """
    length = SEGMENT.str.len_chars()
    is_section = (PARENT == "") & (COUNT.sum().over(PARENT, SEGMENT) >= popular_count)
    is_long = (length >= MIN_ID_LENGTH) & ~is_section
    is_unbroken = is_long & (PARENT != "") & SEGMENT.str.contains(UNBROKEN)
    is_new = pl.struct(PARENT, SEGMENT.str.replace_all("[0-9]", "")).is_first_distinct()
    long_count = (is_new & is_long).sum()
    has_fixed_length = 2 * long_count.over(PARENT, length) >= long_count.over(PARENT) + FIXED_LENGTH_MARGIN
    unbroken_share = (is_new & is_unbroken).sum().over(PARENT) / is_new.sum().over(PARENT)
    return (is_long & has_fixed_length) | (is_unbroken & (unbroken_share > MAX_UNBROKEN_SHARE))


def mask_emails(text: str) -> str:
    """Return `text` with an ellipsis in place of each e-mail address."""
    return re.sub(EMAIL, "…", text)


def hide_emails(names: pl.Series) -> pl.Series:
    """Replace a table's own categories that hold an e-mail address by "other", as saved models store them.

    The rest of the rule applies only to a report: a long number or a rare name may be an ordinary state.
    """
    return names.set(names.str.contains(EMAIL), OTHER)


def group_by_person(visitor_codes: np.ndarray, addresses: pl.Series) -> np.ndarray:
    """Return each row's person index, given its factorized visitor and its address.

    One person has several browsers, cookies and IPv6 addresses, so a person is the IPv4 address or the /64 of
    a visitor's first row. Where the median visitor shares an address with four others, as behind a proxy or
    in a classroom, an address is not a person.
    """
    if addresses.dtype != pl.String or not addresses.count():
        return visitor_codes
    address = pl.col("address")
    visitors = pl.DataFrame({"visitor": visitor_codes, "address": addresses})
    visitors = visitors.unique("visitor", keep="first", maintain_order=True)
    is_shared = (pl.len() >= MIN_LOG_VISITORS) & (address.count().over(address).median() >= MIN_VISITORS)
    person = pl.coalesce(
        address.str.extract(IPV6_NETWORK),
        pl.when(~is_shared, address.str.contains("[.:]")).then(address),
        pl.col("visitor").cast(pl.String),
    )
    return factorize(visitors.select(person)).codes[visitor_codes]


def get_person_indices(sessions: Sessions) -> np.ndarray:
    """Return each session's person index, which is what privacy thresholds count."""
    return np.arange(len(sessions)) if sessions.details is None else _find_people(sessions.details)


def _find_people(table: pd.DataFrame) -> np.ndarray:
    check_thread_pool()
    addresses = table.get("address", table["visitor"])
    codes = pd.factorize(table["visitor"], use_na_sentinel=False)[0]
    return group_by_person(codes, pl.Series(addresses)) if addresses.dtype == "str" else codes


def count_visitors(names: np.ndarray, visitors: np.ndarray, n_names: int) -> np.ndarray:
    """Count distinct visitors per name, given both indices of each view. Exact below `MIN_VISITORS`."""
    step = len(names) // 100_000 + 1
    sampled_counts = count_distinct_visitors(names[::step], visitors[::step], n_names)
    is_rare = (sampled_counts < MIN_VISITORS)[names]
    return np.maximum(sampled_counts, count_distinct_visitors(names[is_rare], visitors[is_rare], n_names))


def mask_private_names(sessions: Sessions) -> Sessions:
    """Return the sessions with "other" in place of every name that may not be shown.

    Parameters
    ----------
    sessions : Sessions
        Their categories, entry and exit pages, missing pages and kept attributes are checked. Visitors' ids
        stay in `details`, since analyses need them: never show those.

    Returns
    -------
    Sessions
    """
    recipe = sessions.recipe or {}
    written = dict(recipe.get("rules", []) + recipe.get("goals", []))
    labels = sessions.visitors()[1]
    ids = pl.Series(labels) if labels.inferred_type == "string" else None
    names = pd.Series(sessions.categories)
    counts = count_visitors(
        sessions.codes, np.repeat(get_person_indices(sessions), sessions.lengths), len(names)
    )
    codes, categories = pd.factorize(names.where(is_shareable(names, counts, written, ids=ids), OTHER))
    return replace(
        sessions,
        codes=codes[sessions.codes],
        categories=list(categories),
        source=_mask_addresses(sessions.source),
        settings=sessions.settings
        and {key: _mask_addresses(value) for key, value in sessions.settings.items()},
        **_mask_tables(sessions, ids),
    )


def _mask_addresses(value: Any) -> Any:
    """Remove addresses, and the names of unused columns: the keys of a JSON log may be anything."""
    return re.sub(ADDRESS, "…", value.partition(" Unused: ")[0]) if isinstance(value, str) else value


def _mask_tables(sessions: Sessions, ids: pl.Series | None) -> dict[str, Any]:
    """Return `details`, `missing` and `unmatched`. A page's visitors are counted over all page columns."""
    if sessions.details is None:
        return {"missing": None, "unmatched": None}
    tables = {"details": sessions.details, "missing": sessions.missing}
    rows = pd.concat(tables)
    people = _find_people(rows)

    def find_shown_values(columns: list[str], ids: pl.Series | None = None) -> pd.Index:
        values = pd.concat([rows[column] for column in columns] or [pd.Series()], ignore_index=True)
        counts = pd.Series(np.tile(people, len(columns))).groupby(values).nunique()
        return counts.index[is_shareable(counts.index, counts, ids=ids)]

    def mask_table(table: pd.DataFrame) -> pd.DataFrame:
        table = table.copy()
        for column in table.columns.difference(IDENTITY_COLUMNS):
            values = table[column]
            is_shown = values.isna() | values.isin(
                pages if column in PAGE_COLUMNS else find_shown_values([column])
            )
            if not is_shown.all():
                table[column] = values.astype("str").where(is_shown, OTHER)
        return table

    pages = find_shown_values(list(rows.columns.intersection(PAGE_COLUMNS)), ids)
    masked = {name: mask_table(table) for name, table in tables.items() if table is not None}
    unmatched = sessions.unmatched
    return masked | {"unmatched": None if unmatched is None else unmatched[unmatched.index.isin(pages)]}
