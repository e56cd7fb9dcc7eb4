"""From logged request lines and URLs to method, host and path."""

import re
from urllib.parse import unquote

import polars as pl

from workbench.io.factorization import map_distinct
from workbench.io.values import MISSING_MARKERS

REQUEST = r"^(?P<method>[A-Z][A-Z_-]{2,19}) +(?P<page>\S.*?)(?: +HTTP/V?[0-9.]*)? *$"
ABSOLUTE_URL = r"^(?:(?i:[a-z-]+://)(?:[^/?#@]*@)?([^/?#]*)|((?:[a-z0-9-]+\.)+[a-z]{2,}(?::[0-9]+)?)/)"
# Without a leading slash, these are still URLs and not page names.
RELATIVE_URL = r"^/|^[a-z0-9_~-]\S*(?:/\S*|\.(?:html?|php|aspx?|jsp))$|^\S*[?;][\w.\[\]-]+=|^#!?/"
CAMPAIGN = r"(?:^|&)(?:utm_\w+|gclid|[gw]braid|dclid|msclkid|ttclid|mtm_\w+|pk_campaign)=[^&]+"
WRAPPED_URL = r"""^(?:=HYPERLINK\("|')(?:/|http)|^(?:https?%3A)?%2F"""
EMPTY_VALUES = ["None", "undefined"]
BACKGROUND_QUERY = r"(?:^|&)(_rsc|wc-ajax|rest_route)="


def normalize_pages(pages: pl.DataFrame, views: list[str] | None, keep_query: bool | None) -> pl.DataFrame:
    """Return the columns of `Log.pages`. A `path` without a leading slash is a page name.

    `views` lists the events that are page views: all if it is empty, and unknown if it is None.
    """
    request = pl.col("request_parts").struct
    page = pl.col("page")
    query = pl.col("query")
    event = pl.col("event")
    pages = pages.with_columns(
        pl.col("category").replace(EMPTY_VALUES, None),
        page=pl.lit(map_distinct(pages["page"], _unwrap_url, WRAPPED_URL)).replace(EMPTY_VALUES, None),
        request_parts=pl.col("request").str.extract_groups(REQUEST),
    )
    bare_url = pl.when(pl.col("request").str.contains("^(?:/|https?://)")).then("request")
    before_rewrite = pl.when(page.str.contains(r"/(?:index|app)\.\w+$")).then(request["page"])
    requested_page = pl.coalesce(before_rewrite, page, request["page"], bare_url).replace(
        MISSING_MARKERS, None
    )
    # A fragment that is not a route, as in /#news, is treated as a query.
    plan = (
        pages.lazy()
        .with_columns(page=requested_page)
        .with_columns(
            url_host=pl.coalesce(page.str.extract(ABSOLUTE_URL, 1), page.str.extract(ABSOLUTE_URL, 2)),
            query=pl.coalesce(
                page.str.extract(r"\?([^#]+)"),
                query.str.strip_prefix("?"),
                page.str.extract("/[^ ]*?(#[^!/].*)"),
            ),
        )
    )

    path = "/" + page.str.replace(ABSOLUTE_URL, "").str.strip_chars_start("/")
    path = path.str.replace(r"(?s)^([^?#]*)[^#]*(?:(#)!?(/[^?#]*))?.*", "$1$2$3")
    path = path.str.replace_all(r"^/(?:index\.\w+)?#|;[^/]*", "")
    if keep_query:
        path += ("?" + query).fill_null("")
    is_view = pl.lit(None if views is None else True, pl.Boolean)
    if views:
        is_view = event.str.to_lowercase().is_in([name.lower() for name in views])
    is_url = pl.col("url_host").is_not_null() | page.str.contains(RELATIVE_URL)
    content_query = query.str.replace_all(CAMPAIGN + "|(?:^|&)fbclid=[^&]*", "")
    status = pl.col("status").str.replace(" .*", "").cast(pl.Float64, strict=False)
    is_http = (status >= 100) | (pl.col("status") == "000") | pl.col("method").is_not_null()
    return plan.select(
        event,
        pl.col("category").str.normalize("NFC"),
        path=pl.coalesce(pl.when(is_url).then(path), page, pl.when(is_view.ne_missing(True)).then(event)),
        method=pl.coalesce("method", request["method"]).str.to_uppercase(),
        status=pl.when(is_http & (status < 1000)).then(status.cast(pl.Int16, strict=False)),
        host=pl.coalesce("host", "url_host").str.extract(r"^([^-].*?)(?::[0-9]+)?$").str.to_lowercase(),
        purpose=pl.concat_str("purpose", query.str.extract(BACKGROUND_QUERY), ignore_nulls=True),
        is_view=is_view,
        campaign=pl.col("campaign").is_not_null() | query.str.contains(CAMPAIGN).fill_null(False),
        query_hash=pl.when(content_query != "").then(content_query.hash() % 251).cast(pl.UInt8),
        has_request_line=pl.col("request").is_not_null(),
    ).collect()


def _unwrap_url(text: str) -> str:
    """Return a URL that is in a spreadsheet's formula, in apostrophes, or percent-encoded as a whole."""
    return unquote(text.removeprefix('=HYPERLINK("').partition('"')[0].strip("'"))


def decode_paths(paths: pl.Series) -> pl.Series:
    """Return one spelling for /café, /caf%C3%A9 and /caf\\xc3\\xa9."""
    return map_distinct(paths, unescape, r"^(?:/|http).*[%\\]").str.normalize("NFC")


def unescape(text: str) -> str:
    """Decode %hh and \\xhh. Bytes that are not UTF-8 are written \\xhh."""
    return unquote(re.sub(r"\\x(?=[0-9a-fA-F]{2})", "%", text), errors="backslashreplace")
