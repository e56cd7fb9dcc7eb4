"""The client address of a request, also behind proxies."""

import polars as pl

OCTET = "(?:25[0-5]|(?:2[0-4]|1[0-9]|[1-9])?[0-9])"
IP_ADDRESS = rf"^(?:{OCTET}(?:\.{OCTET}){{3}}|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*)$"
# Private, loopback, link-local and carrier-grade ranges, and unqualified host names.
PRIVATE = (
    r"^(?:(?:0|10|127|169\.254|172\.(?:1[6-9]|2[0-9]|3[01])|192\.168|100\.(?:6[4-9]|[7-9][0-9]|1[01][0-9]|12[0-7]))"
    r"\.[0-9.]+$|::1?$|f[cd][0-9a-f]{2}:|fe80:|[^.:]*$)"
)
# An address with a port, or IPv4 after a prefix such as a line number.
WITH_PORT = r"^\[(.*)\](?::\d+)?$|^([^:]+):\d+$|^((?:\w+:){7}\w+):\d+$|^(.*:.*):\d{5}$|^.*:(\d+\.[\d.]+)$"
MIN_SERVER_PEERS = 20  # One address beside so many peers is the server's own.
IRREGULAR_PEER = f",|{WITH_PORT}|[A-F].*:|:.*[A-F]"
HEADER_SYNTAX = r'%(?:25)?20|[ +"]|for=|;[^,]*|::ffff:|\b0\.0\.0\.0'


def resolve_addresses(clients: pl.DataFrame) -> pl.Series:
    """Return the forwarded-for address where it is credible, else the peer's."""
    peer = _parse_address_lists(clients["address"], IRREGULAR_PEER).fill_null(clients["address"])
    if not clients["forwarded"].count():
        return peer
    forwarded = _parse_address_lists(clients["forwarded"])
    # A private address behind a public peer is in the client's own network; one with a port is a server.
    is_ignored = ~peer.str.contains(PRIVATE) | clients["forwarded"].str.contains("^[0-9.]+:[0-9]+$")
    if (
        forwarded.drop_nulls().n_unique() == 1
        and peer.filter(forwarded.is_not_null()).n_unique() >= MIN_SERVER_PEERS
    ):
        return peer
    return forwarded.set(is_ignored & forwarded.str.contains(PRIVATE), None).fill_null(peer).alias("address")


def _parse_address_lists(headers: pl.Series, pattern: str = "") -> pl.Series:
    """Return the first public address, else the first address, of each header that matches `pattern`."""
    distinct = headers.drop_nulls().unique()
    distinct = distinct.filter(distinct.str.contains(pattern))
    if distinct.is_empty():
        return headers.clear(len(headers))
    items = distinct.str.to_lowercase().str.replace_all(HEADER_SYNTAX, "").str.replace_all("%(?:25)?2c", ",")
    item = pl.element()
    addresses = items.str.split(",").list.eval(item.str.replace(WITH_PORT, "$1$2$3$4$5"))
    addresses = addresses.list.filter(item.str.contains(IP_ADDRESS))
    public = addresses.list.filter(~item.str.contains(PRIVATE)).list.first()
    return headers.replace_strict(distinct, public.fill_null(addresses.list.first()), default=None)
