"""Category rules and goals: their syntax, and the pages that each matches."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from workbench._utils.files import AnyPath
from workbench._utils.validation import check_category_count
from workbench.io.files import TextFile
from workbench.io.fork_check import check_thread_pool
from workbench.io.inputs import open_inputs
from workbench.io.logs.urls import unescape
from workbench.sessions import OTHER

type Rules = list[tuple[str, str]]
type Categories = Mapping[str, str | Iterable[str]] | Sequence | AnyPath | None

DROP = "drop"
KEEP = "keep"
EXAMPLE = "news: /news, /blog/*.html"
REGEX_SYNTAX = r"^\^|\$$|\.[*+]|\\[.dw]|\(.*\|"
RULE_SYNTAX = r"\n|: "
URL_PREFIXES = ("/", "^", "*", "http://", "https://")
PATH = pl.col("path")


def parse_rules(text: str) -> Rules:
    """Parse lines such as `news: /news, /blog/*.html`. The first rule that matches a page names it.

    Parameters
    ----------
    text : str
        `/news` matches that page and all below it, `/` only the home page, and `*` any text. A pattern that
        begins with ^ is a regular expression. Pages named `drop` are dropped, and those named `keep` are
        exempt from cleaning. Case is ignored, and # begins a comment.

    Returns
    -------
    list of (category, pattern)
    """
    rules = []
    for line_number, raw_line in enumerate(text.splitlines(), 1):
        line = re.sub(r"(^|\s)#.*", "", raw_line).strip(" \t\ufeff,;")
        if not line:
            continue
        match = re.fullmatch(r"(.+?)\s*(?::(?!//)|\s[-=]>|=|\t)\s*(.+)", line)
        match = match or re.fullmatch(r"([^/]+?)\s*[,; ]\s*([/^*].*)", line)
        if not match:
            raise ValueError(
                f"Line {line_number} of the rules is {line!r:.100}. "
                f"Expected a name and its pages, as in {EXAMPLE}"
            )
        name, patterns = _order_rule(*match.groups())
        listed, *regex = re.split(r"(?:^|[,;]\s*)(?=\^)", patterns, maxsplit=1)
        paths = [pattern.strip(' "“”') for pattern in re.split(r"[,;\t]|\s(?=/)", listed)]
        rules += [(name.strip(' "“”'), pattern) for pattern in paths + regex if pattern]
    return _check_rules(rules)


def to_rules(categories: Categories) -> Rules:
    """Return rules from a dict, a list of pairs, text or a file. None gives no rules."""
    if isinstance(categories, str) and re.search(RULE_SYNTAX, categories):
        return parse_rules(categories)
    if isinstance(categories, str | os.PathLike):
        for file in open_inputs(categories, "utf-8-sig")[0]:
            if isinstance(file, TextFile):
                return parse_rules(file.read_text())
    try:
        pairs: Any = categories.items() if isinstance(categories, Mapping) else categories or []
        rules = [
            _order_rule(str(name), pattern)
            for name, patterns in ([] if isinstance(pair, str) else pair for pair in pairs)
            for pattern in ([patterns] if isinstance(patterns, str) else patterns)
        ]
    except TypeError, ValueError, AttributeError:
        raise ValueError(
            'categories and goals must be a dict such as {"news": ["/news", "/blog"]} or a rules file; '
            f"got {categories!r:.100}."
        ) from None
    return _check_rules(rules)


def to_goals(goals: Categories) -> Rules:
    """Like `to_rules`, but a page or an event alone is a goal of its own name."""
    listed = [goals] if isinstance(goals, str) and not re.search(RULE_SYNTAX, goals) else goals
    if isinstance(listed, list):
        goals = [(goal.strip("/^$*") or "home", goal) if isinstance(goal, str) else goal for goal in listed]
    rules = to_rules(goals)
    if OTHER in dict(rules):
        raise ValueError(f"A goal cannot be named {OTHER!r}, which is the name for pages without a category.")
    return rules


def _order_rule(left: str, right: str) -> tuple[str, str]:
    """Return (name, pattern), which may be written in either order."""
    return (
        (right, left)
        if left.startswith(URL_PREFIXES) and not right.startswith(URL_PREFIXES)
        else (left, right)
    )


def _check_rules(rules: Rules) -> Rules:
    check_thread_pool()
    check_category_count(len(dict(rules)))
    for name, pattern in rules:
        if not name.strip() or not pattern.strip():
            raise ValueError(f"The rule {name!r}: {pattern!r} needs both a name and a page, as in {EXAMPLE}")
        try:
            pl.DataFrame({"path": "/", "host": ""}).select(match_page(pattern))
        except pl.exceptions.PolarsError:
            raise ValueError(
                f"The rule for {name!r} is not a valid regular expression: {pattern!r:.100}. "
                "Look-around is not supported. Without a leading ^, a pattern is a plain path."
            ) from None
    return rules


def match_event(pattern: str) -> pl.Expr:
    """Return whether each row is the event named `pattern`, in any case."""
    return pl.col("event").str.to_lowercase().eq_missing(pattern.lower())


def match_rule(pattern: str) -> pl.Expr:
    """Return whether each row matches. A pattern that names one of the log's events matches no page."""
    is_event = match_event(pattern)
    return is_event | (~is_event.any() & match_page(pattern) & pl.col("is_view").fill_null(True))


def match_page(pattern: str) -> pl.Expr:
    """Return whether each row's path matches `pattern`."""
    if re.search(REGEX_SYNTAX, pattern):
        return PATH.str.contains("(?i)" + re.sub("^/", "^/", pattern))
    url = re.fullmatch(r"https?://(?:www\.)?([^/]+)(.*)", pattern)
    if url:
        is_host = (
            pl.col("host").str.contains(rf"(?i)^(?:www\.)?{_translate_wildcards(url[1])}$").fill_null(True)
        )
        return is_host & match_page(url[2] or "/*")
    if pattern == "/":
        return PATH.str.contains(r"(?i)^/(?:(?:index|default)\.\w+)?(?:\?|$)")
    regex = _translate_wildcards(re.sub("^/?#!?/|^/|/$", "", unescape(pattern)))
    regex = re.sub(r"/\.\*$", "/[^?].*", regex)  # /products/* excludes /products/ itself.
    return PATH.str.contains(rf"(?is)^/?{regex}(?:$|[/?&]|\.[a-z]+(?:\?|$))")


def _translate_wildcards(text: str) -> str:
    return ".*".join(map(pl.escape_regex, text.split("*")))
