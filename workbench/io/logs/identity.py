"""Identity resolution: the visitor of each client."""

import zlib

import numpy as np
import polars as pl

from workbench._utils.errors import Option, OptionError
from workbench.io.factorization import Factorized, factorize, map_distinct
from workbench.io.logs.addresses import PRIVATE, resolve_addresses
from workbench.io.logs.urls import unescape
from workbench.io.times import MAX_EPOCH_SECONDS, MIN_EPOCH_SECONDS

VISITOR_OPTIONS = ("auto", "address+agent", "address")
ID_COLUMNS = ["user", "cookie", "session", "address"]
# A phrase of a negation or a word for "anonymous", then only words about signing in, is not an id.
PLACEHOLDER = (
    r"(?i)^(?:(?:null|none|nil|not?|non|un|undefined|unknown|nobody|anon(?:ym|ymous)?|guest|gast|visitor)"
    r"(?:[ _.-]?(?:auth\w*|user|id|set|provided|available|logged|signed|in|login))+"
    r"|null|none|nil|undefined|unknown|nobody|anon(?:ym|ymous)?|guest|gast|visitor|logged.out|false|redacted"
    r"|[(<\[][a-z /_]+[)>\]]|[-?.*_]+|-1|(?-i:NaT|NAN|na)|n\.a\.|0{8}[0-]*|0\.0\.0\.0|#?n/a|#nv)$"
)
# E-mail addresses and Windows logins have no case, and a spreadsheet may group digits.
VARIABLE_SPELLING = r"[@\\]|^[0-9]{1,3}(?:,[0-9]{3})+$"
MAX_CLIENTS_PER_ID = 20  # Within an hour.
HOUR = 3_600_000_000
MIN_TOKEN_LENGTH = 16
# A log is taken to come through proxies if private addresses with several agents make most of its requests.
# The n-th busiest needs n agents, which the computers of an intranet do not have.
MIN_PROXY_AGENTS = 3
MIN_PROXY_REQUESTS = 50
USER, COOKIE, SESSION, ADDRESS, MACHINE, REQUEST_COUNT = map(
    pl.col, [*ID_COLUMNS, "machine", "request_count"]
)
HAS_NO_ID = pl.all_horizontal(pl.col(ID_COLUMNS).is_null())


def resolve_visitors(
    clients: pl.DataFrame, client_codes: np.ndarray, times: np.ndarray, visitor: str, unique_sessions: bool
) -> pl.DataFrame:
    """Return the columns of `Log.clients`: each distinct client's `visitor`, and the ids it derives from."""
    # IIS writes + for a space in an agent, and CloudFront %20 or %2520.
    agents = map_distinct(clients["agent"], lambda agent: unescape(agent.replace("+", " ")), r"^\S*[%+]\S*$")
    agents = map_distinct(agents, unescape, r"^\S*%\S*$|\\x")
    checksums = map_distinct(agents, lambda agent: f" #{zlib.crc32(agent.encode()):08x}").fill_null("")
    clients = clients.rename({"visitor": "user"}).with_columns(
        agents, resolve_addresses(clients), request_count=np.bincount(client_codes, minlength=len(clients))
    )
    clients = clients.with_columns(machine=ADDRESS if visitor == "address" else ADDRESS + checksums)
    if clients["user"].str.contains_any(["@", "\\", ","]).any():
        key = pl.when(USER.str.contains(VARIABLE_SPELLING)).then(
            USER.str.to_lowercase().str.replace_all(",", "")
        )
        clients = clients.with_columns(USER.first().over(key.otherwise(USER)))
    for ids in filter(pl.Series.count, clients["user", "cookie", "session"]):
        is_invalid = ids.is_in(_find_shared_ids(clients, ids.name, client_codes, times))
        if "0" in ids and _is_zero_placeholder(clients, ids.name):
            is_invalid |= ids == "0"
        clients = clients.with_columns(ids.set(is_invalid, None))
    if visitor == "auto":
        _check_proxy(clients)
        labels = pl.lit(_link_by_session(_link_by_id(clients), unique_sessions))
    elif clients["address"].count():
        labels = pl.coalesce(MACHINE, USER, COOKIE)
    else:
        raise OptionError("This log has no client addresses, so omit ", Option("visitor", visitor), ".")
    clients = clients.with_columns(visitor=pl.coalesce(labels, "session " + SESSION, "unknown" + checksums))
    return clients.drop("forwarded", "alias", "machine", "request_count")


def _link_by_id(clients: pl.DataFrame) -> pl.DataFrame:
    """Give a user id to the same browser's anonymous requests, and to those under an alias of it."""
    if clients["cookie"].count() and clients["user"].count():
        signed_in = pl.when(USER.str.strip_prefix("$device:").ne_missing(COOKIE)).then(USER)
        has_one_user = COOKIE.is_not_null() & (signed_in.drop_nulls().n_unique().over(COOKIE) == 1)
        cookie_user = pl.when(has_one_user).then(signed_in.max().over(COOKIE))
        clients = clients.with_columns(user=pl.coalesce(signed_in, cookie_user, USER))
    if clients["alias"].count():
        aliases = clients.select("alias", "user").drop_nulls().unique("alias", keep="first")
        target = pl.coalesce(USER, COOKIE).replace_strict(aliases["alias"], aliases["user"], default=USER)
        clients = clients.with_columns(user=target)
    return clients


def _link_by_session(clients: pl.DataFrame, unique_sessions: bool) -> pl.Series:
    """Return each client's visitor. All clients of a session get its user, or else its first visitor.

    Only a long token identifies a session by itself. Any other id is scoped to a cookie. Without one, a
    number is scoped to an agent, and also to an address if it is a timestamp or a per-visitor counter.
    """
    clients = clients.with_columns(label=pl.coalesce(USER, COOKIE, MACHINE))
    if not clients["session"].count() or clients["session"].n_unique() == len(clients):
        return clients["label"]
    number = SESSION.cast(pl.Float64, strict=False)
    is_token = number.is_null() & (SESSION.str.len_bytes() >= MIN_TOKEN_LENGTH) | unique_sessions
    # A counter shows as a session 0 or 1 on every machine, or on a fifth of them and at least three.
    machine_count = MACHINE.filter(number.is_not_null()).n_unique()
    is_counter = MACHINE.filter(number <= 1).n_unique() >= (machine_count / 5).clip(3).clip(
        None, machine_count
    )
    user_count = USER.drop_nulls().n_unique()
    is_local = (
        is_counter | (user_count.over(SESSION) > 1) | number.is_between(MIN_EPOCH_SECONDS, MAX_EPOCH_SECONDS)
    )
    scope = pl.coalesce(
        COOKIE, pl.when(number.is_not_null()).then(pl.when(is_local).then(MACHINE).otherwise("agent"))
    )
    clients = clients.with_columns(scope=pl.when(~is_token).then(scope))
    is_one_person = is_token | COOKIE.is_not_null() | (user_count.over(SESSION, "scope") <= 1)
    owner = pl.coalesce(USER.drop_nulls().last(), pl.col("label").drop_nulls().first()).over(SESSION, "scope")
    return clients.select(
        pl.when(SESSION.is_not_null() & is_one_person).then(owner).otherwise("label")
    ).to_series()


def _is_zero_placeholder(clients: pl.DataFrame, column: str) -> bool:
    """Return whether id 0 means "no id". It is an id if it starts a numbering and is used like the others."""
    ids = clients[column]
    codes = factorize(ids.to_frame()).codes
    is_other = (ids != "0").fill_null(False).to_numpy()

    def exceeds_others(weights: pl.Series | None, factor: int) -> bool:
        totals = np.bincount(codes, weights)[codes]
        return bool(is_other.any() and totals[ids.index_of("0")] > factor * totals[is_other].max())

    if "1" in ids:
        return exceeds_others(None, 2) or exceeds_others(clients["request_count"], 10)
    has_other_ids = any(map(pl.Series.count, clients[ID_COLUMNS].drop(column)))
    return (has_other_ids and column != "session") or exceeds_others(clients["request_count"], 1)


def _find_shared_ids(
    clients: pl.DataFrame, column: str, client_codes: np.ndarray, times: np.ndarray
) -> list[str]:
    """Return the ids that `MAX_CLIENTS_PER_ID` devices use within an hour, such as a staging password."""
    device = clients.select("address", "agent", "cookie").drop(column, strict=False)
    if column == "session" or not any(map(pl.Series.count, device)):
        return []
    uses = clients.select(column, device=device.hash_rows())
    rows = Factorized(client_codes, uses).evaluate(pl.col(column).count().over(column) >= MAX_CLIENTS_PER_ID)
    shared_ids = []
    for offset in 0, HOUR // 2:
        counts = (
            uses[client_codes[rows]]
            .group_by(column, hour=pl.Series((times[rows] + offset) // HOUR))
            .n_unique()
        )
        shared_ids += counts.filter(pl.col("device") >= MAX_CLIENTS_PER_ID)[column].to_list()
    return shared_ids


def _check_proxy(clients: pl.DataFrame) -> None:
    """Raise `OptionError` if visitors would merge because their addresses are a proxy's."""
    anonymous = clients.filter(pl.all_horizontal(pl.col("user", "cookie", "session").is_null()))
    usage = (
        anonymous.filter(ADDRESS.str.contains(PRIVATE))
        .group_by(ADDRESS)
        .agg(REQUEST_COUNT.sum(), pl.n_unique("agent"))
    )
    busiest = usage.sort(REQUEST_COUNT, ADDRESS, descending=True).with_row_index("rank", 1)
    proxies = busiest.filter(pl.col("agent") >= pl.col("rank").clip(MIN_PROXY_AGENTS))
    if proxies["request_count"].sum() >= max(MIN_PROXY_REQUESTS, clients["request_count"].sum() / 2):
        raise OptionError(
            f"Most requests come from the private address {', '.join(proxies['address'][:4])} "
            "with several user agents. "
            "This is a proxy or load balancer, behind which visitors cannot be told apart. Log the "
            "X-Forwarded-For header, or name its column with ",
            Option("columns", {"forwarded": ...}),
            ". To count each user agent as one visitor, pass ",
            Option("visitor", "address+agent"),
            ".",
        )
