import json

import pandas as pd
import pytest
from crawlerdetect import CrawlerDetect

from workbench import read_log, sessionize
from workbench.io.logs.cleaning import is_robot

EXPECTED_TIME = pd.Timestamp("2024-03-01 10:00", tz="UTC")
TIME = "[01/Mar/2024:10:00:00 +0000]"


@pytest.mark.parametrize(
    ("name", "n", "address", "path", "time"),
    [
        ("alb", 1, "1.2.3.4", "index.html", "2020-01-01 00:55:04"),
        ("amazon_cloudfront_web", 1, "192.0.2.10", "file.html", "2014-05-23 01:13:11"),
        ("caddy_json", 3, "1.2.3.4", "beta/", "2023-12-23 23:17:54"),
        ("common_complete", 1, "1.2.3.4", "/", "2012-02-10 21:42:07"),
        ("common_encoding_big5", 1, "1.2.3.4", "D", "2012-02-10 21:42:07"),
        ("common_vhost", 1, "1.2.3.4", "/", "2012-02-10 21:42:07"),
        ("iis", 1, "1.2.3.4", "bar", "2012-04-01 00:00:13"),
        ("iis_custom", 3, "70.95.0.0", "Product", "2012-08-15 17:00:00"),
        ("nginx_json", 2, "1.2.3.4", ".php", "2013-10-10 14:52:00"),
        ("traefik_json", 1, "1.2.3.4", "auth", "2023-08-11 11:39:21"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*were rejected")
def test_public_samples(shared, name, n, address, path, time):
    file = shared(f"log-samples/matomo/{name}.log")
    log = read_log(file)
    first = log.requests.iloc[0]
    assert (len(log), first.address, first.time.floor("s")) == (n, address, pd.Timestamp(time, tz="UTC"))
    assert first.path.endswith(path)
    assert log.ledger.lines.sum() == len(file.read_bytes().splitlines())


def test_nasa_counts(shared):
    log = read_log(shared("log-samples/nasa-1995-08-01.log.gz"))
    assert (len(log), log.requests.visitor.nunique()) == (20_000, 1_656)
    assert [len(sessionize(log, timeout, clean=False)) for timeout in ("30min", "10min")] == [1_942, 2_244]
    assert sessionize(log).ledger.requests["robot"] == 0


def test_elastic_line_cut_short(shared):
    log = read_log(shared("log-samples/elastic-combined.log.gz"))
    assert log.rejected[["line", "reason"]].to_numpy().tolist() == [[8899, "cut short"]]
    assert sessionize(log).ledger.requests["robot"] > 1000


@pytest.mark.parametrize(
    ("request_line", "path"),
    [
        ("GET /a", "/a"),
        ("GET /a b c HTTP/1.0", "/a b c"),
        (r"GET /a\"b HTTP/1.1", '/a"b'),
        ('GET /a"b" HTTP/1.1', '/a"b"'),
        (r"GET /caf\xc3\xa9 HTTP/1.1", "/café"),
        ("GET /caf%C3%A9?x=1#top HTTP/1.1", "/café"),
        ("GET https://me@example.com:443/a;jsessionid=1/b HTTP/2.0", "/a/b"),
        ("GET http://example.com HTTP/1.1", "/"),
    ],
)
def test_requests(write_file, format_line, request_line, path):
    assert read_log(write_file([format_line(request=request_line)])).requests.path.tolist() == [path]


@pytest.mark.parametrize(
    ("start", "address", "user"),
    [
        ("proxy.example.org - -", "proxy.example.org", None),
        ("2001:db8::1 - -", "2001:db8::1", None),
        ("[2001:db8::1]:4711 - -", "2001:db8::1", None),
        ("example.com:443 [2001:db8::1]:4711 - -", "2001:db8::1", None),
        ("192.0.2.1:4711 - ann", "192.0.2.1", "ann"),
        ("192.0.2.1 - Ann Lee", "192.0.2.1", "Ann Lee"),
        ("192.0.2.1 ident -", "192.0.2.1", None),
        ('192.0.2.1 - ""', "192.0.2.1", None),
        ("example.com:80 192.0.2.1 - ann", "192.0.2.1", "ann"),
        ("example.com 192.0.2.1 - -", "192.0.2.1", None),
        ("10.1.1.1, 192.0.2.1, 10.0.0.9 - -", "192.0.2.1", None),
        ("10.0.0.9 (192.0.2.1) - -", "192.0.2.1", None),
        ("Mar  1 10:00:00 web nginx[7]: 192.0.2.1 - -", "192.0.2.1", None),
    ],
)
def test_clients(write_file, start, address, user):
    first = read_log(write_file([f'{start} {TIME} "GET / HTTP/1.1" 200 -'])).requests.iloc[0]
    assert (first.address, first.get("user"), first.visitor) == (address, user, user or address)


def test_escapes_and_trailing_fields(write_file, format_line):
    log = read_log(write_file([format_line(agent=r"A \"b\" c\\") + ' 0.003 "x" up=1']))
    assert log.requests.agent.tolist() == ['A "b" c\\']


def test_forwarded_address_replaces_private_peer(write_file, format_line):
    lists = ["192.0.2.7", "192.0.2.8, 10.0.0.3", "-", "unknown, 2001:db8::5"]
    log = read_log(write_file([format_line(client="10.0.0.1") + f' "{addresses}"' for addresses in lists]))
    assert log.requests.address.tolist() == ["192.0.2.7", "192.0.2.8", "10.0.0.1", "2001:db8::5"]


def test_trailing_upstream_address_is_ignored(write_file, format_line):
    log = read_log(write_file([format_line(client=f"10.0.0.{n}") + ' "10.9.9.9:8080"' for n in range(4)]))
    assert log.requests.visitor.nunique() == 4


@pytest.mark.filterwarnings("ignore:.*were rejected")
def test_w3c_columns_change_within_a_file(write_file, monkeypatch):
    monkeypatch.setattr("workbench.io.logs.blocks.BLOCK_SIZE", 60)
    lines = [
        "#Fields: date time c-ip cs-uri-stem cs(User-Agent)",
        "2024-03-01 10:00:00 192.0.2.1 /a My+Browser",
        "2024-03-01 10:00:00 192.0.2.1",
        "#Fields: cs(User-Agent) cs-uri-stem c-ip time date",
        *["My%2520Browser /b 192.0.2.1 10:00:00 2024-03-01"] * 3,
    ]
    log = read_log(write_file(lines), timezone="Asia/Tokyo")
    assert log.requests.path.tolist() == ["/a", "/b", "/b", "/b"]
    assert (set(log.requests.agent), set(log.requests.time)) == ({"My Browser"}, {EXPECTED_TIME})
    assert log.rejected[["line", "reason"]].to_numpy().tolist() == [[3, "cut short"]]


@pytest.mark.filterwarnings("ignore:.*were rejected")
def test_json_lines_with_other_keys_and_broken_lines(write_file):
    row = {"remote_addr": "192.0.2.1", "time_local": TIME[1:-1], "request": "GET /a HTTP/1.1", "status": 200}
    text = json.dumps(row)
    lines = [
        text + ",",
        text[:40],
        json.dumps(row | {"remote_user": "ann"}),
        text.replace("/a", r"/\xc3\xa9"),
        "[1]",
    ]
    log = read_log(write_file(lines))
    assert log.requests.visitor.tolist() == ["192.0.2.1", "ann", "192.0.2.1"]
    assert log.requests.path.tolist() == ["/a", "/a", "/é"]
    assert log.rejected.line.tolist() == [2, 5]


@pytest.mark.parametrize(
    "pattern",
    [
        "{time} {address} | {page} | {status}",
        "$time_iso8601 $remote_addr | $request_uri | $status",
        r"^(?P<time>\S+ \S+) (?P<visitor>\S+) \| (?P<path>\S+)",
    ],
)
@pytest.mark.filterwarnings("ignore:.*were rejected")
def test_patterns(write_file, pattern):
    log = read_log(
        write_file(["2024-03-01 10:00:00 192.0.2.1 | /a | 200 more"] * 2 + ["noise"]), pattern=pattern
    )
    assert log.requests[["visitor", "time", "path"]].iloc[0].tolist() == ["192.0.2.1", EXPECTED_TIME, "/a"]
    assert log.rejected.line.tolist() == [3]


@pytest.mark.parametrize(("pattern", "message"), [("{time} {page}", "visitor"), ("(?P<time>(", "not valid")])
def test_invalid_pattern_is_refused(write_file, format_line, pattern, message):
    with pytest.raises(ValueError, match=message):
        read_log(write_file([format_line()]), pattern=pattern)


def test_one_client_through_several_proxies(write_file, format_line):
    log = read_log(write_file([format_line(client=f"198.51.100.{n}") + ' "192.0.2.7"' for n in range(3)]))
    assert set(log.requests.address) == {"192.0.2.7"}


@pytest.mark.filterwarnings("ignore:.*were rejected")
def test_load_balancer_lines(write_file):
    text = (
        "h2 2024-03-01T10:00:00.000000Z app/lb/1 2001:db8::1:52817 - -1 -1 -1 503 - 0 29 "
        r'"GET https://example.com:443/a HTTP/2.0" "A \"b\" c" - -'
    )
    log = read_log(write_file([text, text, text[:-12]]))
    assert log.requests.iloc[0][["address", "status", "path"]].tolist() == ["2001:db8::1", 503, "/a"]
    assert log.requests.agent[0].endswith("c")
    assert log.rejected.line.tolist() == [3]


def test_is_robot_matches_crawlerdetect(shared):
    agents = [*read_log(shared("log-samples/elastic-combined.log.gz")).clients["agent"].drop_nulls().unique()]
    agents += ["YandexSearch/7", "Yandex/1", "YandexSearch YandexImages"]
    log = read_log(pd.DataFrame({"agent": agents, "ip": "192.0.2.1", "time": 1_710_324_001, "page": "/"}))
    assert is_robot(log).to_list() == list(map(CrawlerDetect().is_crawler, log.clients["agent"]))
