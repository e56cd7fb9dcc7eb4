"""From pages to categories: by goals, then by rules or else by sections."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from workbench._utils.display import set_source
from workbench._utils.errors import Option, OptionError
from workbench.io.factorization import Factorized
from workbench.io.logs import sections
from workbench.io.logs.log import Log
from workbench.io.logs.rules import DROP, KEEP, Rules, match_page, match_rule
from workbench.io.logs.sections import NAME, SECTION, SUBSECTION, VIEWS
from workbench.io.privacy import SECTION_SUFFIX
from workbench.sessions import OTHER


@dataclass(frozen=True)
class Categorization:
    """`codes` has each view's index in `names`, and `learned` what a recipe needs to repeat the result."""

    codes: np.ndarray
    names: list[str]
    unmatched: pd.DataFrame
    unused_rules: Rules
    learned: dict[str, Any]


def categorize(log: Log, rows: np.ndarray, recipe: dict, max_categories: int) -> Categorization:
    """Categorize the requests at `rows`. What `recipe` lacks is learned from them."""
    page_codes, pages = Factorized(log.page_codes, log.pages.with_row_index()).filter(rows)
    pages = pages.with_columns(views=np.bincount(page_codes), name=pl.lit(None, pl.String))
    goals = recipe["goals"]
    model_categories = recipe.get("categories")
    # A category that shares its name with a goal is kept apart from it, unless a model lacks the new name.
    renames = {name: name + SECTION_SUFFIX for name, _ in goals}
    rule_names = {name: new for name, new in renames.items() if new in (model_categories or [new])}
    rules = [(rule_names.get(name, name), pattern) for name, pattern in recipe["rules"]]
    unused_rules = []
    for name, pattern in goals + rules:
        if re.search(r"\?\w+=", pattern) and not log.options.get("keep_query"):
            raise OptionError(f"The rule {pattern!r} needs query strings: ", Option("keep_query", True), ".")
        is_match = log.pages.select(match_rule(pattern)).to_series()
        if name not in (DROP, KEEP):
            is_match = is_match[pages["index"]]
            pages = pages.with_columns(NAME.fill_null(pl.when(is_match).then(pl.lit(name))))
        if not is_match.any():
            unused_rules.append((name, pattern))
    names = [name for name in dict(rules + goals) if name in pages["name"]]
    learned: dict[str, Any] = {}
    if dict(rules).keys() <= {DROP, KEEP}:
        _check_queries(log, pages)
        pages, learned = sections.add_sections(pages, recipe, max_categories)
        pages = pages.with_columns(SECTION.replace(renames), SUBSECTION.replace(renames))
        section_names = model_categories or sections.choose_sections(
            log, rows, Factorized(page_codes, pages), max(max_categories - len(names), 2)
        )
        section_names = [name for name in section_names if name not in renames]
        by_section = (pl.when(column.is_in(section_names)).then(column) for column in (SUBSECTION, SECTION))
        pages = pages.with_columns(pl.coalesce(NAME, *by_section))
        names = section_names + names
    unmatched = pages.filter(NAME.is_null()).group_by("path").agg(VIEWS.sum())
    unmatched = unmatched.sort("views", "path", descending=[True, False]).to_pandas().set_index("path")
    if len(unmatched) and OTHER not in names:
        names.append(OTHER)
    codes = Factorized(page_codes, pages).evaluate(
        NAME.fill_null(OTHER).cast(pl.Enum(names)).to_physical().cast(pl.Int16)
    )
    return Categorization(codes, names, set_source(unmatched, log.source), unused_rules, learned)


def _check_queries(log: Log, pages: pl.DataFrame) -> None:
    """Raise `OptionError` if most views would fall into one category for want of their query."""
    if "keep_query" in log.options or pages["category"].count():
        return
    counts = pages.drop_nulls("query_hash").group_by("path").agg(VIEWS.sum(), pl.n_unique("query_hash"))
    max_share = pl.when(match_page("/") | match_page("*/index.php")).then(0.5).otherwise(0.9)
    ambiguous_paths = counts.filter(VIEWS.gt(max_share * pages["views"].sum()), pl.col("query_hash") > 1)[
        "path"
    ]
    if len(ambiguous_paths):
        path = ambiguous_paths[0]
        raise OptionError(
            f"Most views are of {path} and differ only in their query or #fragment. "
            "To tell them apart, pass ",
            Option("keep_query", True),
            "; to count them as one page, ",
            Option("keep_query", False),
            ".",
        )
