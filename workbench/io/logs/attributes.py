"""The attributes of a session: its traffic source, device, entry and exit pages, and kept columns."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
lazy from publicsuffixlist import PublicSuffixList
lazy from ua_parser import Parser, load_lazy_builtins, regex

from workbench.io.columns import resolve_columns
from workbench.io.factorization import map_distinct
from workbench.io.logs.cleaning import ASSET, is_robot
from workbench.io.logs.fields import KEPT_PREFIX
from workbench.io.logs.log import Log, to_utc_index
from workbench.io.values import clean_text

SEARCH_ENGINES = "google bing duckduckgo yahoo baidu yandex ecosia qwant startpage brave naver seznam".split()
SEARCH_SUBDOMAINS = "", "m", "search", "cn", "html"  # Unlike mail.google.com.
SOCIAL_NETWORKS = (
    "facebook fb instagram twitter linkedin lnkd reddit pinterest youtube tiktok "
    "vk weibo bsky threads whatsapp telegram ycombinator t.co x.com t.me youtu.be"
).split()
DEVICE_SYNONYMS = {"mobile": "phone", "smartphone": "phone", "computer": "desktop", "laptop": "desktop"}
BROWSER_VERSION = r"(?:Chrome|CriOS|Edg|Firefox|Build)/[^ ;)]*"  # Multiplies the agents of one device.
QUERY = r"(?s)\?\S*=.*"
HOST = r"(?i)^(?:[a-z-]+://)?(?:[^/@]*@)?(?:www\.)?([^/:?#]+)"


def build_details(log: Log, rows: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> pd.DataFrame:
    """Return a row for each session, whose views are `rows[start:end]` of the log."""
    first_rows = rows[starts]
    last_rows = rows[ends - 1]
    client_codes = log.client_codes[first_rows]
    entry_codes = log.page_codes[first_rows]
    columns = {ids.name: ids[client_codes] for ids in log.clients["visitor", "session"] if ids.count()}
    is_campaign = log.pages["campaign"][entry_codes]
    if log.get_column_name("referrer") or is_campaign.any():
        # A session that resumes on the site itself is direct.
        sources = map_distinct(log.extras["referrer"].str.extract(HOST), _classify_host)
        sources = sources.set(_is_internal_referrer(log), None).fill_null("direct")
        columns["source"] = sources[log.extra_codes[first_rows]].set(is_campaign, "campaign")
    devices, agents = log.clients["device", "agent"]
    if agents.count() or devices.count():
        agents = agents.set(devices.is_not_null(), None).str.replace_all(BROWSER_VERSION, "")
        inferred = map_distinct(agents, _classify_agent).fill_null("other")
        devices = devices.str.to_lowercase().replace(DEVICE_SYNONYMS).fill_null(inferred)
        columns["device"] = devices[client_codes]
    paths = log.pages["path"].str.replace(QUERY, "")
    columns |= {"entry": paths[entry_codes], "exit": paths[log.page_codes[last_rows]]}
    for values in log.extras.drop("referrer"):  # Each session gets its first value.
        valid_views = np.append(
            np.flatnonzero(log.evaluate(pl.col(values.name).is_not_null())[rows]), len(rows)
        )
        first_views = valid_views[np.searchsorted(valid_views, starts)]
        codes = pl.Series(log.extra_codes[rows[first_views % len(rows)]])
        columns[values.name.removeprefix(KEPT_PREFIX)] = values[
            codes.set(pl.Series(first_views >= ends), None)
        ]
    columns |= {ids.name: ids[client_codes] for ids in log.clients["address", "agent"] if ids.count()}
    details = pl.DataFrame(columns).drop("start", "end", strict=False).to_pandas()
    details.insert(1, "start", to_utc_index(log.times[first_rows]))
    details.insert(2, "end", to_utc_index(log.times[last_rows]))
    return details


def parse_values(log: Log, name: str, rows: np.ndarray) -> np.ndarray:
    """Return the numbers in the kept column `name` at `rows`, with 0 for a missing one."""
    fields = resolve_columns(log.extras.columns, {"value": ""}, {"value": KEPT_PREFIX + name})
    if not fields:
        raise ValueError(f"value must be a kept column; got {name!r}. Pass keep=[{name!r}] to read_log.")
    text = clean_text(log.extras[fields["value"][0]])[log.extra_codes[rows]].fill_null("0")
    numbers = text.cast(pl.Float64, strict=False)
    invalid = text.filter(~numbers.is_finite().fill_null(False))
    if len(invalid):
        raise ValueError(
            f"The value column {name!r} must hold numbers such as 1234.50; got {invalid[0]!r:.60}."
        )
    return numbers.to_numpy()


def find_missing_pages(log: Log, rows: np.ndarray, timeout: int) -> pd.DataFrame | None:
    """Return people's requests with status 404 or 410. Without referrers, `came_from` is the last view."""
    if not log.pages["status"].count():
        return None
    is_missing = log.evaluate(pl.col("status").is_in([404, 410]).fill_null(False))
    missing_rows = np.flatnonzero(is_missing & ~is_robot(log).to_numpy()[log.client_codes])
    requests = log.select_requests(missing_rows, "visitor", "path", "address")
    if log.extras["referrer"].count():
        referrers = log.extras["referrer"].str.replace(r"(?i)^[a-z-]+://(?:[^/@]*@)?(?:www\.)?", "")
        referrers = referrers.str.replace("^[^/]*/?", "/").zip_with(_is_internal_referrer(log), referrers)
        requests = requests.with_columns(path_right=referrers[log.extra_codes[missing_rows]])
    else:
        is_affected = log.evaluate(pl.col("visitor").is_in(requests["visitor"].implode()))
        requests = join_previous(
            requests, log.select_requests(rows[is_affected[rows]], "visitor", "path"), timeout
        )
    page = pl.col("path").str.replace(QUERY, "")
    came_from = pl.col("path_right").str.replace(QUERY, "")
    requests = requests.sort("time", maintain_order=True)
    return requests.select(
        "visitor", "address", page=page, came_from=came_from, asset=page.str.contains(ASSET)
    ).to_pandas()


def join_previous(requests: pl.DataFrame, candidates: pl.DataFrame, timeout: int) -> pl.DataFrame:
    """Sort `requests` by `time`, and join each to its `visitor`'s last candidate within `timeout`."""
    left, right = (table.sort("time", maintain_order=True) for table in (requests, candidates))
    return left.join_asof(right, on="time", by="visitor", tolerance=timeout, check_sortedness=False)


def _is_internal_referrer(log: Log) -> pl.Series:
    """Return whether each referrer is a host of the log, or else the commonest source of later requests."""
    referrers = log.extras["referrer"]
    hosts = referrers.str.extract(HOST)
    site_hosts = list(log.pages["host"].drop_nulls().unique())
    if not site_hosts:
        is_later = ~pl.Series(log.client_codes).is_first_distinct()
        counts = pl.DataFrame({"host": hosts, "count": np.bincount(log.extra_codes, is_later, len(hosts))})
        frequent = counts.drop_nulls().group_by("host").sum().filter(pl.col("count") * 4 > pl.sum("count"))
        site_hosts = [host for host in frequent["host"] if _classify_host(host) == "another site"]
    site_domains = list(map(_get_domain, site_hosts)) if hosts.count() else []
    return (map_distinct(hosts, _get_domain).is_in(site_domains) | referrers.str.starts_with("/")).fill_null(
        False
    )


def _get_domain(host: str) -> str:
    """Return example.co.uk for shop.example.co.uk, and an IP address as it is."""
    return (not host[-1:].isdigit() and _load_suffix_list().privatesuffix(host)) or host.lower()


def _classify_host(host: str) -> str:
    domain = _get_domain(host)
    name = domain.partition(".")[0]
    subdomain = host.lower().removesuffix(domain).rstrip(".").rpartition(".")[2]
    if "quicksearchbox" in host or (name in SEARCH_ENGINES and subdomain in SEARCH_SUBDOMAINS):
        return "search"
    return "social" if name in SOCIAL_NETWORKS or domain in SOCIAL_NETWORKS else "another site"


def _classify_agent(agent: str) -> str:
    """ua-parser names the operating system. Android marks its phones with Mobile."""
    system = getattr(_load_agent_parser().parse_os(agent[:1000]), "family", "")
    if "iPad" in agent or "Tablet;" in agent or (system == "Android" and "Mobi" not in agent):
        return "tablet"
    if "Mobi" in agent or system in ("iOS", "KaiOS", "Windows Phone"):
        return "phone"
    return "desktop" if system in ("Windows", "Mac OS X", "Chrome OS") or "X11" in agent else "other"


@cache
def _load_suffix_list() -> Any:
    return PublicSuffixList(only_icann=True, accept_encoded_idn=False)


@cache
def _load_agent_parser() -> Any:
    return Parser(regex.Resolver(([], load_lazy_builtins()[1], [])))
