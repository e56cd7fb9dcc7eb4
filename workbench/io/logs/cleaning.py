"""Cleaning: which requests are pages that a person asked for."""

import re
from collections.abc import Callable

import numpy as np
import polars as pl
lazy from crawlerdetect.providers import crawlers, exclusions

from workbench.io.factorization import Factorized
from workbench.io.logs.identity import HAS_NO_ID
from workbench.io.logs.log import Log
from workbench.io.logs.rules import DROP, KEEP, Rules, match_event, match_page

OUTCOMES = [
    "kept as a page view",
    "asset",
    "failed request",
    "redirect",
    "not a page request",
    "robot",
    "no client address",
    "other event",
    "prefetch",
    "background call",
    "health check",
    "range request",
    "dropped by a rule",
]
KEPT = 0

ASSET = (
    r"(?i)^[/*][^?]*\.(?:css|m?js|map|wasm|json|xml|rss|atom|webmanifest|gif|jpe?g|png|webp|avif|svgz?|ico|bmp|tiff?"
    r"|xbm|woff2?|ttf|otf|eot|swf|mp[34]|mpe?g|m4[asv]|m3u8|ts|webm|mov|avi|wav|og[gv]|vtt|axd)(?:\?|$)"
    r"|^/(?:robots|ads|app-ads|humans)\.txt|^/(?:\.well-known|_next|_nuxt|cdn-cgi)/"
)
BACKGROUND_PATH = (
    r"(?i)^/(?:\w\w(?:-\w\w)?/)?(?:_?api|rest/(?:api|v\d)|t?rpc|xhr|ws|ajax|graphql)(?:$|[/?])|^/cable$"
    r"|/(?:wp-json|socket\.io|sockjs(?:-node)?|signalr)(?:$|[/?])"
    r"|/(?:api|(?:admin-)?ajax|wp-cron|xmlrpc|matomo|piwik)\.php(?:$|[/?])"
)
NESTED_API = r"(?i)^/[^?]*/_?api/[^?]"
API_DOCUMENTATION = (
    r"(?i)/(?:[\w-]*docs?|documentation|references?|manuals?|guides?|tutorials?|learn|developers?|help|wiki"
    r"|blog|tags?|topics?|category)/(?:[^?]*/)?_?api/"
)
BACKGROUND_HEADER = (
    r"(?i)fetch.dest\)?=empty|xmlhttprequest|application/json|event-stream|(_rsc|wc-ajax|rest_route)$"
    r"|subrequest=true|requestsource=(?:edgeWorker|earlyHints)"  # Cloudflare's own requests.
)
ROBOT_FLAG = r"(?i)(?:bot|crawler)=(?:true|t|yes|y|1)\b"
HEALTH_PATH = (
    r"(?i:^/(?:_*(?:healthz|health.?check|livez|readyz|heartbeat|(?:server|nginx).status)|_+health|actuator)"
    r"(?:$|[/?.]))"
)
AMBIGUOUS_HEALTH_PATH = r"(?i)^/(?:health(?:/live\w*|/read\w*)?|status|ping|up|ready|a?live|metrics)/?$"
MIN_MONITOR_REQUESTS = 5
MONITOR_AGENT = (
    r"(?i)health.?(?:check|probe)|kube-probe|GoogleHC|Envoy/HC|uptime|pingdom|blackbox|load balancer"
    r"|^AlwaysOn"
)
OTHER_METHODS = "^(?:HEAD|POST|PUT|PATCH|DELETE|OPTIONS|CONNECT|TRACE|PRI|PURGE|PROP.*|MKCOL|(?:UN)?LOCK)$"
RANGE_WINDOW = 1_800_000_000
PATH, STATUS, METHOD, PURPOSE, IS_VIEW, AGENT = map(
    pl.col, ["path", "status", "method", "purpose", "is_view", "agent"]
)


def classify_requests(log: Log, rules: Rules, goals: Rules, clean: bool) -> np.ndarray:
    """Return each request's index in `OUTCOMES`: the first reason to drop it, or `KEPT`."""
    keep_patterns = [pattern for name, pattern in rules if name == KEEP]
    goal_patterns = [pattern for _, pattern in goals]
    is_exempt = _match_any(keep_patterns + goal_patterns)
    # A rule that names a path such as /api says that it is a page.
    api_patterns = [
        pattern
        for name, pattern in rules
        if name != DROP and re.search(f"{BACKGROUND_PATH}|{HEALTH_PATH}|/api(?:$|/)", pattern)
    ]
    is_unclassified = ~is_exempt & ~_match_any(api_patterns) & IS_VIEW.is_null()
    is_call = PATH.str.contains(BACKGROUND_PATH) | (
        PATH.str.contains(NESTED_API) & ~PATH.str.contains(API_DOCUMENTATION)
    )
    asset_goals = [pattern for pattern in goal_patterns if re.search(ASSET, pattern)]
    conditions = {
        "asset": PATH.str.contains(ASSET) & ~_match_any(keep_patterns + asset_goals),
        "failed request": ~STATUS.is_between(100, 399),
        "redirect": STATUS.is_in([301, 308]) | ((STATUS >= 300) & (STATUS != 304) & ~is_exempt),
        "not a page request": (METHOD.str.contains(OTHER_METHODS) & ~(is_exempt & (METHOD == "POST")))
        | (STATUS < 200),
        "other event": ~IS_VIEW & ~_match_any(keep_patterns + goal_patterns, match_event),
        "robot": PURPOSE.str.contains(ROBOT_FLAG),
        "prefetch": PURPOSE.str.contains("(?i)prefetch|prerender|=preview"),
        "background call": (
            (is_call & ~PATH.str.contains(r"\.html?$")) | PURPOSE.str.contains(BACKGROUND_HEADER)
        )
        & is_unclassified,
        "health check": PATH.str.contains(HEALTH_PATH) & is_unclassified,
    }
    is_dropped = (
        PATH.is_not_null() & _match_any([pattern for name, pattern in rules if name == DROP]) & ~is_exempt
    )
    outcomes = log.evaluate(
        _select_outcome((conditions if clean else {}) | {"dropped by a rule": is_dropped})
    )
    if not clean:
        return outcomes
    client_outcome = _classify_clients(log, PATH.str.contains(AMBIGUOUS_HEALTH_PATH) & is_unclassified)
    clients = Factorized(log.client_codes, log.clients.select("visitor", outcome=client_outcome))
    by_client = clients.evaluate(pl.col("outcome"))
    # A server sends its events with its own agent, so they follow their visitor.
    if False in log.pages["is_view"]:
        by_visitor = clients.evaluate(pl.min("outcome").over("visitor"))
        by_client = np.where(log.evaluate(IS_VIEW.eq_missing(False)), by_visitor, by_client)
    outcomes = np.where(outcomes == KEPT, by_client, outcomes)
    outcomes[_find_range_requests(log, outcomes == KEPT)] = OUTCOMES.index("range request")
    return outcomes


def _match_any(patterns: list[str], match: Callable[[str], pl.Expr] = match_page) -> pl.Expr:
    return pl.any_horizontal(False, *map(match, patterns)).fill_null(False)


def _select_outcome(conditions: dict[str, pl.Expr]) -> pl.Expr:
    outcomes = (pl.when(condition).then(OUTCOMES.index(name)) for name, condition in conditions.items())
    return pl.coalesce(*outcomes, KEPT).cast(pl.Int8)


def _classify_clients(log: Log, is_health_path: pl.Expr) -> pl.Expr:
    """/health may be a section of the site. A monitor requests nothing else, often or not as a browser."""
    is_monitor = AGENT.str.contains(MONITOR_AGENT)
    is_health_request = log.evaluate(is_health_path)
    if is_health_request.any():
        counts = pl.Series(np.bincount(log.client_codes, minlength=len(log.clients)))
        is_not_browser = ~AGENT.str.starts_with("Mozilla").fill_null(False) & (AGENT.count() > 0)
        is_only_health = counts == pl.Series(np.bincount(log.client_codes, is_health_request, len(counts)))
        is_monitor |= (is_not_browser | (counts >= MIN_MONITOR_REQUESTS)) & is_only_health
    return _select_outcome(
        {"health check": is_monitor, "robot": pl.lit(is_robot(log)), "no client address": HAS_NO_ID}
    )


def _find_range_requests(log: Log, is_kept: np.ndarray) -> pl.Series:
    """Return the rows that request part of a document which their visitor requested within `RANGE_WINDOW`."""
    has_ranges = log.evaluate(PATH.is_in(PATH.filter(STATUS == 206).implode()))
    requests = log.select_requests(np.flatnonzero(has_ranges & is_kept), "visitor", "path", "status")
    is_recent = pl.col("time").diff().over("visitor", "path") < RANGE_WINDOW
    return requests.sort("time", "status").filter(is_recent, STATUS == 206)["row"]


def is_robot(log: Log) -> pl.Series:
    """Return whether crawlerdetect knows each client's agent. Its patterns run 100 times faster in Polars."""
    if "robots" not in log.cache:
        agents = log.clients["agent"].drop_nulls().unique()
        if len(agents):
            patterns = "|".join(crawlers.data)
            text = agents.str.head(1000).str.replace_all("(?i)" + "|".join(exclusions.data), "")
            # Polars has no negative look-ahead, so the words that one excludes are removed first.
            for word, exception in re.findall(r"(\w+)\(\?!(\w+)\)", patterns):
                text = text.str.replace_all(f"(?i){word}({exception})", "$1")
            agents = agents.filter(text.str.contains("(?i)" + re.sub(r"\(\?!\w+\)", "", patterns)))
        log.cache["robots"] = log.clients["agent"].is_in(agents.implode()).fill_null(False)
    return log.cache["robots"]
