"""Sessions from any input: a log, an event table or a sequence file."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from workbench._utils.errors import Option, OptionError
from workbench.io.columns import UnknownLayoutError
from workbench.io.files import TextFile
from workbench.io.inputs import Source, open_inputs
from workbench.io.logs.reader import read_log
from workbench.io.logs.rules import Categories, to_goals, to_rules
from workbench.io.logs.sessionization import DEFAULT_TIMEOUT, Timeout, parse_timeout, sessionize
from workbench.io.recipes import apply_model_categories
from workbench.io.sequences.reader import load_sequences
from workbench.io.sequences.text import COMMENT, LIST_START
from workbench.io.values import list_names
from workbench.sessions import Sessions

# Times, dates, addresses, requests, markup and binary data do not occur in the names of states.
NOT_A_STATE = r"\d:\d\d|\d{8}|\d+[-/.]\w+[-/.]\d+|\b(?:GET|POST)\b|HTTP/|[\[{<=\\\x01-\x08\x0e-\x1f]"
MAX_SINGLETON_SHARE = 0.25  # Of the views, in states that occur once. Prose has more.
MAX_SINGLETON_SHARE_IF_SHORT = 0.7
SHORT_FILE_VIEWS = 50


def read_sessions(
    source: Source,
    timeout: Timeout = DEFAULT_TIMEOUT,
    categories: Categories = None,
    clean: bool = True,
    *,
    goals: Categories = None,
    max_categories: int = 30,
    value: str | None = None,
    like: Any = None,
    **options: Any,
) -> Sessions:
    """Read sessions from logs, event tables or sequence files.

    Parameters
    ----------
    source : path, directory, glob, list of these, or DataFrame
        The data.
    timeout, categories, clean, goals, max_categories, value, like
        As for `sessionize`. A sequence file already holds sessions, so only `goals` and `like` apply to it.
    **options
        Those of `read_log`.

    Returns
    -------
    Sessions
    """
    parse_timeout(timeout)  # Options are validated before a long read.
    rules = to_rules(categories)
    goals = to_goals(goals)
    source = list(source) if isinstance(source, Iterator) else source
    keep = list_names(options.get("keep"))
    if value is not None:
        options["keep"] = [*keep, value]
    try:
        log = read_log(source, like=like, **options)
    except ValueError as error:
        if value is not None:
            raise
        return apply_model_categories(like, read_sequences_or_raise(error, source, options, rules, goals))
    sessions = sessionize(
        log, timeout, rules, clean, goals=goals, max_categories=max_categories, value=value, like=like
    )
    if value is None or value in keep:
        return sessions
    # As an attribute, the first amount of a session would become a grouping.
    return replace(sessions, details=sessions.details.drop(columns=value))  # type: ignore[union-attr]


def read_sequences_or_raise(
    error: ValueError, source: Any, options: dict, rules: Categories, goals: Categories
) -> Sessions:
    """Return the sessions of sequence files on which `read_log` raised `error`. For other input, raise it."""
    is_log = type(error) is OptionError or options.get("pattern") or options.get("columns")
    sessions = None if is_log else _try_sequences(source, options.get("encoding", "utf-8-sig"))
    if sessions is None:
        if isinstance(error, UnknownLayoutError):
            error.args += " If it holds sequences, use ", Option("read_sequences"), "."
        raise error
    if to_rules(rules):
        raise ValueError("A sequence file already names its categories, so categories cannot apply.")
    return sessions.with_goals(to_goals(goals))


def _try_sequences(source: Any, encoding: str) -> Sessions | None:
    """Return the sessions of text files that hold only recurring names, else None."""
    try:
        for file in open_inputs(source, encoding)[0]:
            if not isinstance(file, TextFile):
                return None
            lines = [line for line in file.first_lines if line and not re.match(COMMENT, line)]
            body = "\n".join(lines[1:] or lines)
            if re.match(LIST_START, "".join(lines)):
                body = re.sub(r"\[|\\u", "", body)
            if re.search(NOT_A_STATE, body) or re.search(r"\d:\d\d", "".join(lines[:1])):
                return None
        sessions, is_certain = load_sequences(source, [], None, encoding)
    except ValueError:
        return None
    singleton_share = (np.bincount(sessions.codes) == 1).sum() / sessions.n_views
    max_share = MAX_SINGLETON_SHARE_IF_SHORT if sessions.n_views < SHORT_FILE_VIEWS else MAX_SINGLETON_SHARE
    return sessions if is_certain and singleton_share <= max_share else None
