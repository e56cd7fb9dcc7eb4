"""Default categories: a table's own, a page's name, or the sections of the paths."""

from typing import Any

import numpy as np
import polars as pl

from workbench.io import privacy
from workbench.io.factorization import Factorized, factorize
from workbench.io.logs.log import Log

# Shares of all views.
MIN_SECTION_SHARE = 0.001
MIN_SPLIT_SHARE = 0.3
MIN_SUBSECTION_SHARE = 0.02
LANGUAGE_CODES = "en|de|fr|es|pt|nl|ru|ja|zh|ko|pl|sv|da|fi|nb|tr|hu|ro"
AMBIGUOUS_CODES = (
    "it|hr|id|no|ca|cs|uk|us|ar|el|he|hi|th|vi|et|lt|lv|sk|sl|sr|bg|fa|ms|jp|cn|br|se|dk"
    "|is|ga|eu|cy|gl|nn|mk|sq|bs|ka|kk|az|bn|ta|ur|sw|af|cz|gr|kr|tw|ua|gb|au|at|ch|be|mx|intl"
)
LANGUAGE = (
    rf"^(?:(?:{LANGUAGE_CODES})(?:[-_](?:\w\w|han[st]|latn|419))?|(?:{AMBIGUOUS_CODES})[-_][a-z]{{2}})$"
)
COUNTRY_PREFIX = rf"^/(?:{LANGUAGE_CODES}|{AMBIGUOUS_CODES})/({LANGUAGE_CODES})(/|$)"  # As in /us/en/.
FRONT_CONTROLLER = r"^/(?:[\w-]+/)?(?:index|app|app_dev|default)\.(?:php|aspx?|jsp|cfm|cgi)/|^[^#?]*#/"
PAGE_PARAMETER = r"^/(?:[^?]*\.\w+)?\?(?:.*?&)??(?:page|section|view|route|module|action|title)=(/?\pL[^&]*)"
FIRST_PARAMETER = r"^/(?:(?:cgi-bin/)?(?:index|default|main|home|app|site)\.\w+)?\?(?:\w+=|#)([^&]+)"
NOT_A_NAME = r"^[0-9._-]*$|[?%;#\\=]"
NAME, PATH, VIEWS, CATEGORY, SECTION, SUBSECTION = map(
    pl.col, ["name", "path", "views", "category", "section", "subsection"]
)
SEGMENTS = pl.col("segments").list


def add_sections(
    pages: pl.DataFrame, recipe: dict, max_categories: int
) -> tuple[pl.DataFrame, dict[str, Any]]:
    """Add each page's `section` and `subsection`, as in shuttle/missions. Also return what was learned."""
    is_path = PATH.str.starts_with("/")
    if "categories" not in recipe or not pages["category"].is_in(recipe["categories"]).any():
        # One category for all URLs is the name of the log.
        pages = pages.with_columns(pl.when((CATEGORY.n_unique() > 1) | ~is_path).then(CATEGORY))
    # Only its case reveals a random token, so it is masked before the case is lost.
    path = (
        PATH.str.replace_all(f"[^/]*(?:{privacy.TOKEN})[^/]*", "0")
        .str.to_lowercase()
        .str.replace(FRONT_CONTROLLER, "/")
        .str.replace(COUNTRY_PREFIX, "/$1$2")
    )
    parameter = pl.coalesce(path.str.extract(PAGE_PARAMETER), path.str.extract(FIRST_PARAMETER))
    path = pl.coalesce(
        pl.when(pl.col("query_hash").is_not_null()).then(parameter), path.str.replace(r"(?s)\?.*", "")
    )
    path = path.str.replace(r"(?:/(?:index|default))?\.(?:s?html?|php|aspx?|jsp|cfm)$", "").str.strip_chars(
        "/"
    )
    pages = pages.with_columns(segments=pl.when(is_path).then(path.str.split("/").list.head(4)))
    languages = recipe.get("languages", []) if "categories" in recipe else _find_languages(pages)
    path_segments = SEGMENTS.slice(SEGMENTS.first().is_in(languages).fill_null(False).cast(int))
    # A table's categories are kept whole, unless they are too many and have levels, as in audio.headphone.
    has_levels = recipe.get("levels", pages["category"].drop_nulls().n_unique() > max_categories)
    levels = (
        CATEGORY.str.replace_all(r"\s*[>/]\s*|\.", "/").str.split("/")
        if has_levels
        else pl.concat_list(CATEGORY)
    )
    pages = pages.with_columns(segments=pl.when(CATEGORY.is_null()).then(path_segments).otherwise(levels))

    first = SEGMENTS.first().fill_null("")
    second = SEGMENTS.get(1, null_on_oob=True)
    section = (
        pl.when(CATEGORY.is_not_null()).then(first)
        .when(~is_path).then(pl.lit("no category") if pages["category"].count() else PATH)
        .when(first.is_in(["", "index", "default"])).then(pl.lit("home"))
        .when(~first.str.contains(NOT_A_NAME)).then(first)
    )  # fmt: skip
    is_item = second.str.contains(NOT_A_NAME) | (second.str.contains("[0-9]$") & (SEGMENTS.len() == 2))
    pages = pages.with_columns(section=section, is_directory=SEGMENTS.len() > 2)
    pages = pages.with_columns(subsection=pl.when(~is_item).then(SECTION + "/" + second))
    return pages, {"languages": languages, "levels": has_levels}


def _find_languages(pages: pl.DataFrame) -> list[str]:
    """Return the first segments that are languages. /it is one if it shares a section with another."""
    segments = pages.select(first=SEGMENTS.first(), second=SEGMENTS.get(1, null_on_oob=True))
    is_certain = pl.col("first").str.contains(LANGUAGE)
    is_shared = pl.col("second").is_in(pl.col("second").filter(is_certain).implode())
    is_ambiguous = pl.col("first").is_in(AMBIGUOUS_CODES.split("|"))
    return sorted(segments.filter(is_certain | (is_ambiguous & is_shared))["first"].unique())


def choose_sections(log: Log, rows: np.ndarray, views: Factorized, max_categories: int) -> list[str]:
    """Return the sections that are frequent enough and may be shared, most viewed first.

    `views` has the page of each request at `rows`. Pages that have a `name` are left out.
    """
    # Only clients with a view count: a name that was tried in a failed login is not an id.
    client_codes, clients = Factorized(log.client_codes, log.clients).filter(rows)
    visitor_codes, visitors = factorize(clients.select("visitor"))
    people = privacy.group_by_person(visitor_codes, clients["address"])[client_codes]
    has_min_visitors = len(visitors) >= privacy.MIN_LOG_VISITORS
    ids = pl.concat(clients["user", "cookie", "address"]).drop_nulls()
    pages = views.rows.with_columns(pl.when(NAME.is_null()).then(pl.col("section", "subsection")).name.keep())

    def count_views(name: pl.Expr, min_share: float) -> pl.DataFrame:
        table = pages.with_columns(name=name)
        totals = table.group_by(NAME, maintain_order=True).agg(
            VIEWS.sum(), SECTION.first(), pl.any("is_directory")
        )
        counts = privacy.count_visitors(factorize(table.select(NAME)).codes[views.codes], people, len(totals))
        minimum = privacy.MIN_VISITORS if has_min_visitors else 1
        is_shown = privacy.is_shareable(totals["name"], counts, minimum=minimum, ids=ids)
        return totals.filter(is_shown, NAME.is_not_null(), VIEWS.ge(min_share * len(rows)))

    name = SECTION
    if has_min_visitors and pages["subsection"].count():
        is_large = VIEWS.sum().over(SECTION) >= MIN_SPLIT_SHARE * len(rows)
        has_several = ((pl.len() >= 3) | (pl.sum("is_directory") >= 2)).over(SECTION)
        subsections = count_views(pl.when(is_large).then(SUBSECTION), MIN_SUBSECTION_SHARE).filter(
            has_several
        )
        name = pl.when(SUBSECTION.is_in(subsections["name"].implode())).then(SUBSECTION).otherwise(SECTION)
    totals = count_views(name, MIN_SECTION_SHARE).sort("views", "name", descending=[True, False])
    needs_other = totals["views"].head(max_categories).sum() < pages.filter(NAME.is_null())["views"].sum()
    return totals["name"].head(max_categories - needs_other).to_list()
