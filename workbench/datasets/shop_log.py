"""A simulated access log of a small shop for garden supplies."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy import polars as pl
lazy import pyarrow as pa

from workbench._utils.files import AnyPath, write_atomically
from workbench._utils.validation import check_integer, make_rng
lazy from workbench.io import SIMULATION_AGENT

DEFAULT_FILE_NAME = "simulated-access.log"
GOALS = {"order": "/thanks"}
SECONDS_PER_DAY = 86_400
START_TIME = 1_709_510_400  # 2024-03-04 00:00 UTC, a Monday.
CHANGE_TIME = 1_709_856_000  # 2024-03-08 00:00 UTC.
ORDER_RATE_BEFORE_CHANGE = 0.85
ORDER_RATE_AFTER_CHANGE = 0.35
VISITORS_PER_WEEK = 20_000  # More visitors extend the log, which is generated one week at a time.

# Each section's URL path, where {} is an item number.
SECTION_PATHS = {
    "home": "/",
    "products": "/products/page-{}.html",
    "search": "/search?q=item{}",
    "cart": "/cart/",
    "checkout": "/checkout/",
    "blog": "/blog/page-{}.html",
    "guides": "/guides/page-{}.html",
    "forum": "/forum/page-{}.html",
    "support": "/support/page-{}.html",
    "account": "/account/",
    "about": "/about/",
    "thanks": "/thanks/",
}
SECTIONS = list(SECTION_PATHS)
CHECKOUT_INDEX = SECTIONS.index("checkout")
THANKS_INDEX = SECTIONS.index("thanks")
SITE_URL = "https://www.example.com"
CAMPAIGN_QUERY = "utm_source=newsletter"
# The traffic source is independent of the visitor's behavior.
SOURCE_PROBABILITIES = {
    "-": 0.3,
    "https://www.google.com/": 0.3,
    "https://duckduckgo.com/": 0.05,
    "https://www.facebook.com/": 0.15,
    "https://gardeners.example.org/links": 0.1,
    CAMPAIGN_QUERY: 0.1,
}


class VisitorType(NamedTuple):
    """A latent class. Its entry sections, and the transitions along its routes, get high probability."""

    share: float
    mean_session_length: float
    entry_sections: str
    routes: list[str]


VISITOR_TYPES = [
    VisitorType(0.28, 6, "home search products", ["home products products search products", "products home"]),
    VisitorType(
        0.18, 7, "products home", ["home products cart checkout", "thanks account products cart products"]
    ),
    VisitorType(0.26, 5, "blog blog guides", ["home blog blog guides guides blog", "blog about blog"]),
    VisitorType(0.16, 8, "forum forum account", ["home forum forum forum account forum guides forum"]),
    VisitorType(0.12, 5, "support home", ["home support support search support account support"]),
]
BASE_TRANSITION_WEIGHT = 0.012  # Of any transition; one along a route has weight 1.
RETURN_WEIGHT = 0.2  # Of a transition to the first entry section.

BROWSER_AGENTS = [
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/{}.0.0.0 Safari/537.36",
    "Mozilla/5.0 (Linux; Android 14; K) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/{}.0.0.0 Mobile Safari/537.36",
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 14.3; rv:109.0) Gecko/20100101 Firefox/{}.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_3 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) "
    "CriOS/{}.0 Mobile/15E148 Safari/604.1",
    "Mozilla/5.0 (iPad; CPU OS 17_3 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) "
    "CriOS/{}.0 Mobile/15E148 Safari/604.1",
]
ROBOT_AGENTS = [
    "Mozilla/5.0 (compatible; Googlebot/2.1)",
    "Mozilla/5.0 (compatible; bingbot/2.0)",
    "curl/8.5.0",
]
AGENTS = [*ROBOT_AGENTS, *(agent.format(version) for agent in BROWSER_AGENTS for version in range(110, 124))]
STATIC_PATHS = ["/static/site.css", "/static/site.js", "/static/logo.svg", "/favicon.ico"]
ASSET_PATHS = [*STATIC_PATHS, *(f"/images/{number}.jpg" for number in range(60))]
# Requests that are not page views: their number per view, their delay in seconds, and their fields' values.
NOISE_REQUESTS: list[tuple[float, int, dict[str, list]]] = [
    (1.6, 1, {"path": ASSET_PATHS, "status": [200, 200, 304]}),
    (0.03, 5, {"path": ["/products/sold-out.html", "/old/offers.html"], "status": [404, 404, 404, 500]}),
    (0.04, -1, {"path": ["/shop", "/news"], "status": [301]}),
    (0.03, 3, {"path": ["/cart/add"], "method": ["POST"]}),
    (0.15, 0, {"agent": [0, 1, 2], "visitor": [-1]}),  # ROBOT_AGENTS.
]


def example_log(
    path: AnyPath = DEFAULT_FILE_NAME,
    n_visitors: int = 4000,
    random_state: int | None = 0,
    *,
    overwrite: bool = False,
) -> Path:
    """Write a simulated access log in Combined Log Format, with about 35 lines per visitor.

    Each of five latent classes of visitors follows its own Markov chain. The goal is
    ``{"order": "/thanks"}``. There is one change point: from 2024-03-08, 35% of checkouts end in an order
    instead of 85%. The log also has assets, robots, errors, redirects and a few truncated lines.

    Parameters
    ----------
    path : str or Path
        The output file, or an existing directory in which to use the default file name.
    n_visitors : int
        The number of visitors. The log covers one week per 20,000.
    random_state : int or None
        The random seed.
    overwrite : bool
        Whether to replace a file that the workbench did not write, or that was modified since.

    Returns
    -------
    Path
        The output file.
    """
    n_visitors = check_integer("n_visitors", n_visitors)
    rng = make_rng(random_state)
    output_path = Path(path).expanduser()
    if output_path.is_dir():
        output_path /= DEFAULT_FILE_NAME
    with write_atomically(output_path, overwrite) as temporary_path, pa.output_stream(temporary_path) as file:
        marker = (
            f'192.0.2.254 - - [04/Mar/2024:00:00:00 +0000] "GET / HTTP/1.1" 200 300 "-" "{SIMULATION_AGENT}"'
        )
        file.write(f"{marker}\n".encode())  # Readers label the log as simulated by this request.
        for week, first_visitor in enumerate(range(0, n_visitors, VISITORS_PER_WEEK)):
            visitor_count = min(VISITORS_PER_WEEK, n_visitors - first_visitor)
            views = _draw_views(visitor_count, START_TIME + 7 * week * SECONDS_PER_DAY, rng)
            requests = _add_noise(_build_requests(views, visitor_count, rng), rng)
            file.write(_format_lines(requests, first_visitor, rng).encode())
    return output_path


def _build_cumulative_transitions() -> np.ndarray:
    """Return (type, source, target) cumulative probabilities. The last source is the start of a session."""
    weights = np.full((len(VISITOR_TYPES), len(SECTIONS) + 1, len(SECTIONS)), BASE_TRANSITION_WEIGHT)
    for chain, visitor_type in zip(weights, VISITOR_TYPES, strict=True):
        entries = list(map(SECTIONS.index, visitor_type.entry_sections.split()))
        np.add.at(chain[-1], entries, 1)
        chain[:, entries[0]] += RETURN_WEIGHT
        for route in visitor_type.routes:
            sections = list(map(SECTIONS.index, route.split()))
            np.add.at(chain, (sections[:-1], sections[1:]), 1)
    weights[:, :, THANKS_INDEX] = 0  # Reachable only from a checkout, at the order rate.
    return np.cumsum(weights / weights.sum(axis=2, keepdims=True), axis=2)


def _draw_views(visitor_count: int, start_time: int, rng: np.random.Generator) -> pl.DataFrame:
    """Return the `visitor`, `session`, `time` and `section` of one week's page views."""
    cumulative_transitions = _build_cumulative_transitions()
    continue_rates = np.array([1 - 1 / visitor_type.mean_session_length for visitor_type in VISITOR_TYPES])
    shares = [visitor_type.share for visitor_type in VISITOR_TYPES]
    visitors = np.repeat(np.arange(visitor_count), rng.geometric(0.5, visitor_count))  # One per session.
    visitor_types = rng.choice(len(shares), visitor_count, p=shares)
    days = rng.integers(7, size=len(visitors))
    hours = rng.normal(14, 4, len(visitors)) % 24
    times = start_time + days * SECONDS_PER_DAY + hours * 3600
    active = (
        pl.DataFrame({"visitor": visitors, "time": times}).with_columns(section=-1).with_row_index("session")
    )
    steps = []
    while len(active):  # Each iteration adds one view to every active session.
        types = visitor_types[active["visitor"]]
        previous_sections = active["section"].to_numpy()
        thresholds = cumulative_transitions[types, previous_sections, :-2]
        sections = (thresholds < rng.random((len(active), 1))).sum(axis=1)
        sections[previous_sections == CHECKOUT_INDEX] = THANKS_INDEX
        active = active.with_columns(section=sections)
        steps.append(active)
        order_rates = np.where(
            active["time"] < CHANGE_TIME, ORDER_RATE_BEFORE_CHANGE, ORDER_RATE_AFTER_CHANGE
        )
        rates = np.where(sections == CHECKOUT_INDEX, order_rates, continue_rates[types])
        continues = rng.random(len(active)) < rates
        active = active.with_columns(pl.col("time") + 2 + rng.lognormal(3.5, 1, len(active))).filter(
            continues
        )
    return pl.concat(steps)


def _build_requests(views: pl.DataFrame, visitor_count: int, rng: np.random.Generator) -> pl.DataFrame:
    """Return the HTTP fields of each view. A session's first view has a referrer or a campaign parameter."""
    items = pl.lit(rng.geometric(0.03, len(views))).cast(pl.String)
    agents = rng.integers(len(ROBOT_AGENTS), len(AGENTS), visitor_count)
    sources = rng.choice(list(SOURCE_PROBABILITIES), len(views), p=list(SOURCE_PROBABILITIES.values()))
    templates = pl.lit(pl.Series(list(SECTION_PATHS.values()))).gather("section")
    views = views.with_columns(path=templates.str.replace("{}", items, literal=True), source=sources)
    path = pl.col("path")
    previous_url = (SITE_URL + path).shift().over("session")
    is_campaign_entry = previous_url.is_null() & (pl.col("source") == CAMPAIGN_QUERY)
    separator = pl.when(path.str.contains("?", literal=True)).then(pl.lit("&")).otherwise(pl.lit("?"))
    return views.select(
        "visitor",
        "time",
        agent=agents[views["visitor"]],
        method=pl.lit("GET"),
        path=pl.when(is_campaign_entry).then(path + separator + CAMPAIGN_QUERY).otherwise(path),
        status=200,
        referrer=previous_url.fill_null(pl.col("source").replace(CAMPAIGN_QUERY, "-")),
    )


def _add_noise(views: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Return `views` and the `NOISE_REQUESTS` of randomly chosen views, sorted by time."""
    tables = [views]
    for rate, delay, field_values in NOISE_REQUESTS:
        count = round(rate * len(views))
        fields = {
            name: pl.Series(values).gather(rng.integers(len(values), size=count))
            for name, values in field_values.items()
        }
        parents = views[rng.integers(len(views), size=count)]
        tables.append(
            parents.with_columns(pl.col("time") + delay, referrer=SITE_URL + pl.col("path"), **fields)
        )
    return pl.concat(tables, how="vertical_relaxed").sort("time", maintain_order=True)


def _format_lines(requests: pl.DataFrame, first_visitor: int, rng: np.random.Generator) -> str:
    """Return the log's text. IP addresses are in the ranges reserved for documentation."""
    visitor_id = pl.col("visitor") + first_visitor
    networks = pl.lit(pl.Series(["192.0.2", "198.51.100", "203.0.113"]))
    address = (
        pl.when(pl.col("visitor") < 0)
        .then(pl.format("192.0.2.{}", 251 + pl.col("agent")))
        .when(visitor_id < 750)
        .then(pl.format("{}.{}", networks.gather(visitor_id % 3), visitor_id // 3 + 1))
        .otherwise(pl.format("2001:db8:{}:{}::1", visitor_id // 9999 + 1, visitor_id % 9999 + 1))
    )
    line = pl.format(
        '{} - - [{} +0000] "{} {} HTTP/1.1" {} {} "{}" "{}"',
        address,
        pl.from_epoch(pl.col("time").cast(pl.Int64)).dt.to_string("%d/%b/%Y:%H:%M:%S"),
        "method",
        "path",
        "status",
        pl.Series(rng.integers(300, 60_000, len(requests))),
        "referrer",
        pl.lit(pl.Series(AGENTS)).gather("agent"),
    )
    lines = requests.select(line).to_series()
    truncated_indices = np.arange(777, len(lines), 20_000)
    lines.scatter(truncated_indices, lines[truncated_indices].str.head(60))
    return lines.str.join("\n").item() + "\n"
