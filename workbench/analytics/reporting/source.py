"""Reading the sessions of a report from any source."""

from collections.abc import Iterator
from typing import Any

from workbench.analytics.grouping import is_date_like
from workbench.io import Categories, Log, read_sessions, sessionize, to_rules
from workbench.sessions import Sessions

BUILT_IN_ATTRIBUTES = ("source", "device", "entry", "exit")


def load_sessions(source: Any, compare: Any, goals: Categories, options: dict[str, Any]) -> Sessions:
    if isinstance(source, Sessions):
        if options:
            raise ValueError(
                f"{min(options)} applies to a log, and source is Sessions. Pass it to read_sessions."
            )
        return source.with_goals(to_rules(goals)) if goals else source
    if isinstance(source, Log):
        if compare == "segment" and source.column_roles.get("segment") == "":
            raise ValueError('To compare by the log\'s own column, read it with keep=["segment"].')
        return sessionize(source, goals=goals, **options)
    return read_for_comparison(compare, source, goals=goals, **options)


def read_for_comparison(compare: Any, source: Any, keep: Any = None, **options: Any) -> Sessions:
    """Call `read_sessions`, keeping the column that `compare` names. A "segment" column need not exist.

    The `value` column is an attribute only if `keep` or `compare` names it.
    """
    columns = [keep] if isinstance(keep, str) else list(keep or [])
    is_column = (
        isinstance(compare, str)
        and compare not in [*BUILT_IN_ATTRIBUTES, *columns]
        and not is_date_like(compare)
    )
    kept = [*columns, compare] if is_column else columns
    source = list(source) if isinstance(source, Iterator) else source
    try:
        return read_sessions(source, keep=kept or None, **options)
    except ValueError:
        if not is_column or compare != "segment":
            raise
        return read_for_comparison(None, source, keep, **options)
