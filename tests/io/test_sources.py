"""One visit, written as each known source exports it."""

import csv
import io
import json

import pandas as pd
import polars as pl
import pytest

import workbench as wb
from tests.io.conftest import USER_AGENT

START_TIME = 1_710_324_000
# Seconds, page, kind of event and id. One is delivered twice, and the purchase has no page.
EVENTS = [(0, "/news", 0, 1), (1, "/news", 1, 2), (5, "/shop", 0, 3), (5, "/shop", 0, 3), (9, None, 2, 4)]


def format_time(second):
    return f"2024-03-13T10:00:0{second}.000Z"


def format_url(page):
    return page and f"https://shop.example{page}"


def build_ga4_event(second, page, kind, number):
    parameters = [{"key": "ga_session_id", "value": {"int_value": "77"}}]
    parameters += [{"key": "page_location", "value": {"string_value": format_url(page)}}] * bool(page)
    name = ["page_view", "scroll", "purchase"][kind]
    return {
        "event_timestamp": (START_TIME + second) * 10**6,
        "event_name": name,
        "event_params": parameters,
    } | {"user_id": None, "user_pseudo_id": "15.9", "device": {"category": "mobile"}}


SOURCES = {
    "GA4 BigQuery export": build_ga4_event,
    "Snowplow": lambda second, page, kind, number: {
        "event": ["page_view", "page_ping", "struct"][kind],
        "se_action": [None, None, "purchase"][kind],
        "event_id": f"event-{number}",
        "collector_tstamp": format_time(9 - second),
        "derived_tstamp": format_time(second),
        "domain_userid": "d",
        "page_url": format_url(page),
        "page_title": "A title",
    },
    "Segment": lambda second, page, kind, number: {
        "type": ["page", "identify", "track"][kind],
        "event": [None, None, "purchase"][kind],
        "anonymousId": "a",
        "messageId": f"ajs-{number}",
        "timestamp": format_time(second),
        "context": {"page": {"url": format_url(page)}},
    },
    "Amplitude": lambda second, page, kind, number: {
        "event_type": ["[Amplitude] Page Viewed", "session_start", "purchase"][kind],
        "amplitude_id": 4,
        "event_time": f"2024-03-13 10:00:0{second}.000000",
        "session_id": -1,
        "$insert_id": f"i-{number}",
        "event_id": number,
        "event_properties": {"[Amplitude] Page Location": format_url(page)},
    },
    "Mixpanel": lambda second, page, kind, number: {
        "event": ["$mp_web_page_view", "$mp_click", "purchase"][kind],
        "properties": {"time": START_TIME + second, "distinct_id": "$device:1", "$insert_id": f"i-{number}"}
        | {"$current_url": format_url(page)},
    },
    "PostHog": lambda second, page, kind, number: {
        "uuid": f"u-{number}",
        "event": ["$pageview", "$pageleave", "purchase"][kind],
        "distinct_id": "d",
        "timestamp": format_time(second),
        "properties": {"$current_url": format_url(page), "$session_id": "s"},
    },
    "Umami": lambda second, page, kind, number: {
        "website_id": "w",
        "session_id": "p",
        "visit_id": "v",
        "event_id": f"e-{number}",
        "created_at": format_time(second),
        "url_path": page,
        "event_type": [1, 2, 2][kind],
        "event_name": ["", "click", "purchase"][kind],
        "screen": "390x844",
    },
}


def save_records(records, file_format, directory):
    path = directory / f"export.{file_format}"
    if file_format == "jsonl":
        path.write_text("\n".join(map(json.dumps, records)))
    elif file_format == "json":
        path.write_text(json.dumps(records, indent=1))
    elif file_format == "parquet":
        pl.read_json(json.dumps(records).encode()).write_parquet(path)
    elif file_format == "frame":
        return pd.DataFrame(records)
    else:  # With what is nested as JSON in a cell.
        rows = [
            [json.dumps(item) if isinstance(item, dict | list) else item for item in row.values()]
            for row in records
        ]
        csv.writer(text := io.StringIO()).writerows([records[0], *rows])
        path.write_text(text.getvalue())
    return path


@pytest.mark.parametrize("file_format", ["jsonl", "json", "parquet", "frame", "csv"])
@pytest.mark.parametrize("source", SOURCES)
def test_analytics_exports(source, file_format, tmp_path):
    events = list(dict.fromkeys(EVENTS)) if "GA4" in source else EVENTS  # It has no event id.
    log = wb.read_log(save_records([SOURCES[source](*event) for event in events], file_format, tmp_path))
    assert log.layouts == [source] and source in repr(log)
    assert log.ledger.lines.get("delivered twice", 0) == len(events) - 4
    sessions = wb.sessionize(log)
    assert sessions.to_lists() == [["news", "shop"]] and sessions.ledger.requests["other event"] == 2
    assert wb.sessionize(log, goals={"order": "purchase"}).to_lists() == [["news", "shop", "order"]]


def test_ga4_batch_index_breaks_ties(tmp_path):
    records = [
        build_ga4_event(0, page, 0, 0) | {"batch_event_index": n}
        for n, page in [(2, "/c"), (0, "/a"), (1, "/b")]
    ]
    sessions = wb.read_sessions(save_records(records, "jsonl", tmp_path))
    assert sessions.to_lists() == [["a", "b", "c"]] and sessions.details.device[0] == "phone"


@pytest.mark.parametrize(("source", "shared"), [("Mixpanel", {"$device_id": "1"}), ("PostHog", {})])
def test_sign_in_links_anonymous_id(source, shared, tmp_path):
    records = [SOURCES[source](*event) for event in (EVENTS[0], EVENTS[2])]
    for record in records:
        record["properties"] |= shared
    (record["properties"] if shared else record)["distinct_id"] = "ann"
    assert wb.read_sessions(save_records(records, "jsonl", tmp_path)).details.visitor.tolist() == ["ann"]


def test_unused_column_of_any_type_is_ignored(tmp_path):
    irregular = [{"a": 1}, [1], "text", None, json.loads('{"a":' * 200 + "1" + "}" * 200), b"\xff"]
    records = [
        {"user": "a", "time": START_TIME + n, "page": "x", "^odd$": item} for n, item in enumerate(irregular)
    ]
    assert len(wb.read_log(save_records(records[:5], "jsonl", tmp_path))) == 5
    assert len(wb.read_log(pd.DataFrame(records[5:]))) == len(wb.read_log(pl.DataFrame(records[5:]))) == 1


def test_key_on_last_line_is_decoded(tmp_path):
    records = [{"ip": "192.0.2.1", "time": START_TIME + n, "page": "x", "note": 1} for n in range(400)]
    records[-1]["user"] = records[-1].pop("note")
    assert wb.read_log(save_records(records, "jsonl", tmp_path)).requests.visitor.iloc[-1] == "1"


def test_cloudfront_encodes_twice(write_file):
    lines = ["#Fields: date time x-edge-location c-ip cs-uri-stem"]
    lines += [f"2024-03-01\t10:00:00\tFRA2\t192.0.2.1\t{path}" for path in ("/caf%25C3%25A9", "/100%2525")]
    assert wb.read_log(write_file(lines)).requests.path.tolist() == ["/café", "/100%"]


def test_prefetch_and_background_headers(tmp_path):
    headers = [
        {"Referer": ["x"]},
        {"Purpose": ["prefetch"]},
        {"Sec-Fetch-Dest": ["empty"]},
        {"Sec-Fetch-Dest": ["document"]},
    ]
    request = {"remote_ip": "192.0.2.1", "method": "GET"}
    records = [
        {
            "ts": START_TIME + n,
            "status": 200,
            "request": request | {"uri": f"/p{n}", "headers": item | {"User-Agent": [USER_AGENT]}},
        }
        for n, item in enumerate(headers)
    ]
    sessions = wb.read_sessions(save_records(records, "jsonl", tmp_path))
    assert sessions.to_lists() == [["p0", "p3"]]
    assert sessions.ledger.requests[["prefetch", "background call"]].tolist() == [1, 1]


def test_rees46_sample(shared):
    sessions = wb.read_sessions(shared("log-samples/rees46-shop-events.csv.gz"), keep="brand")
    assert (len(sessions), sessions.n_views, len(sessions.counts())) == (5_067, 17_434, 4_504)
    assert sessions.goals == ["purchase", "cart"] and "electronics/smartphone" in sessions.categories
    steps = wb.read_sessions(shared("log-samples/rees46-shop-events.csv.gz"), goals={"view": "view"})
    assert wb.funnel(steps, ["view", "cart", "purchase"])["sessions"].tolist() == [5_067, 118, 65]


@pytest.mark.parametrize(
    ("extra", "values", "expected_by_option"),
    [("code", ["200", "404", "200"], ["ac", "abc"]), ("event_type", ["load", "click", "load"], ["ac", "abc"]),
     ("kind", ["click", "pageview", "pageview"], ["bc", "abc"]),
     ("type", ["EVENT", "PAGE", "PAGE"], ["bc", "abc"])],
)  # fmt: skip
def test_each_option_of_unused_column_error_resolves_it(write_file, extra, values, expected_by_option):
    rows = [f"ann,{START_TIME + n},/{'abc'[n]},{value},x" for n, value in enumerate(values)]
    path = write_file([f"who,time,page,{extra},colour", *rows], "e.csv")
    with pytest.raises(ValueError, match=extra) as raised:
        wb.read_log(path, columns={"visitor": "who"})
    for (name, value), expected in zip(raised.value.options, expected_by_option, strict=True):
        options = {"columns": {}, name: value}
        log = wb.read_log(path, **options | {"columns": options["columns"] | {"visitor": "who"}})
        assert wb.sessionize(log).to_lists() == [list(expected)]
        assert "who as visitor" in repr(log) and "colour." in log._repr_html_().partition("Unused:")[2]


@pytest.mark.parametrize("typed", [False, True])
def test_date_only_times_raise_and_can_be_sessions(typed):
    days = ["2024-03-13", "2024-03-13", "2024-03-14"]
    table = pd.DataFrame(
        {"user": "a", "timestamp": pd.to_datetime(days) if typed else days, "page": list("xyz")}
    )
    with pytest.raises(ValueError, match="no time of day") as raised:
        wb.read_log(table, timezone="Asia/Kolkata")
    assert wb.read_sessions(table, **dict(raised.value.options[1:])).to_lists() == [["x", "y"], ["z"]]


@pytest.mark.parametrize("name", ["id", "uuid", "request_id"])
@pytest.mark.parametrize(
    ("ids", "expected"),
    [([1, 2, 2, 3], "aba"), (["e1", "e2", "e3", "e4"], "abba"), (["e1", "-", "-", "e4"], "abba"),
     ([5001, 5002, 5002, 5001], "abba"), (["ann"] * 4, "abba")],
    ids=["delivered twice", "reload", "no id", "product", "user"],
)  # fmt: skip
def test_generic_id_deduplicates_only_if_unique(write_file, name, ids, expected):
    rows = [
        f"{item},ann,{START_TIME + second},{page}"
        for item, second, page in zip(ids, [0, 1, 1, 2], "abba", strict=True)
    ]
    assert wb.read_sessions(write_file([f"{name},user,time,page", *rows], "e.csv")).to_lists() == [
        list(expected)
    ]


def test_repeated_product_id_is_not_a_duplicate():
    ids = [*range(5000, 5030), 5000]
    table = pd.DataFrame(
        {"id": ids, "user": "ann", "time": range(START_TIME, START_TIME + 31), "page": "product"}
    )
    assert len(wb.read_log(table)) == 31


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("offset", ["+01:00", "-0500", "+05:30"])
def test_midnights_with_offset_are_date_only(offset, typed):
    days = [f"2024-03-{day}T00:00:00{offset}" for day in (13, 13, 14)]
    table = pd.DataFrame({"user": "a", "time": pd.to_datetime(days) if typed else days, "page": list("xyz")})
    for rows in [table] if typed else [table[:2], table]:
        with pytest.raises(ValueError, match="no time of day") as raised:
            wb.read_log(rows)
    assert wb.read_sessions(table, **dict(raised.value.options[1:])).to_lists() == [["x", "y"], ["z"]]


@pytest.mark.parametrize(("users", "expected"), [("uuu", ["cba"]), ("uvv", ["bc", "a"])])
def test_single_backward_step_reverses_only_within_visitor(users, expected):
    table = pd.DataFrame(
        {"user": list(users), "time": [START_TIME + 9, START_TIME, START_TIME], "page": list("abc")}
    )
    assert wb.read_sessions(table).to_lists() == list(map(list, expected))


def build_page_views(source, *changes):
    """Two page views, with further properties on each."""
    records = [SOURCES[source](*event) for event in (EVENTS[0], EVENTS[2])]
    for record, change in zip(records, changes, strict=False):
        record.setdefault("properties", {}).update(change)
    return records


@pytest.mark.parametrize("name", ["client_id", "session_id", "timestamp", "status", "host"])
@pytest.mark.parametrize("source", ["Segment", "Mixpanel"])
def test_custom_event_properties_are_ignored(source, name, tmp_path):
    sessions = wb.read_sessions(
        save_records(build_page_views(source, {name: 404, "mp_lib": "web"}, {name: 500}), "jsonl", tmp_path)
    )
    assert sessions.to_lists() == [["news", "shop"]]


def test_segment_warehouse_type_is_not_an_event():
    columns = {
        "id": ["ajs-1", "ajs-2"],
        "anonymous_id": "a",
        "received_at": [format_time(0), format_time(1)],
        "uuid_ts": format_time(9),
    }
    table = pd.DataFrame(columns | {"path": ["/news", "/shop"], "type": ["article", None]})
    assert wb.read_sessions(table).to_lists() == [["news", "shop"]]


def test_posthog_csv_export_and_api_response(tmp_path):
    records = build_page_views("PostHog", {"$referrer": "$direct"})
    (tmp_path / "answer.json").write_text(json.dumps({"next": None, "results": records}))
    for source in pd.json_normalize(records).add_prefix("*."), tmp_path / "answer.json":
        sessions = wb.read_sessions(source)
        assert sessions.to_lists() == [["news", "shop"]] and sessions.details.source[0] == "direct"


def test_events_are_steps_only_if_no_file_has_pages(tmp_path):
    server = [{"uuid": "u", "event": "paid", "distinct_id": "d", "timestamp": format_time(9)}]
    assert wb.read_sessions(save_records(server, "parquet", tmp_path)).to_lists() == [["paid"]]
    save_records(build_page_views("PostHog"), "jsonl", tmp_path)
    assert wb.read_sessions(tmp_path).to_lists() == [["news", "shop"]]


def test_ga4_unnested_parameters_are_refused():
    table = pd.DataFrame({"key": ["page_title", "page_location"], "string_value": ["News", "/news"]})
    table = table.assign(event_timestamp=START_TIME, event_name="page_view", user_pseudo_id="1.2")
    with pytest.raises(ValueError, match="no column for page"):
        wb.read_log(table)


@pytest.mark.filterwarnings("ignore:.*were rejected")
def test_ledger_counts_events_without_consent(tmp_path):
    placeholder = build_ga4_event(*EVENTS[2]) | {"user_pseudo_id": None}
    placeholder["event_params"].pop(0)
    log = wb.read_log(
        save_records([build_ga4_event(*EVENTS[0]), placeholder, placeholder], "jsonl", tmp_path)
    )
    assert log.ledger.lines.to_dict() == {"read as a request": 1, "names no visitor": 2}


def test_umami_auxiliary_table_is_skipped(write_file, tmp_path):
    save_records([SOURCES["Umami"](*event) for event in EVENTS], "csv", tmp_path)
    write_file(
        ["website_id,session_id,data_key,created_at", f"w,p,plan,{format_time(0)}"],
        "session_data.csv",
        tmp_path,
    )
    assert wb.read_sessions(tmp_path).to_lists() == [["news", "shop"]]


@pytest.mark.parametrize("null_marker", ["", r"\N", r"\\N"])
def test_snowplow_tsv_without_header(write_file, null_marker):
    lines = []
    for second, page, kind, number in EVENTS[:4]:
        time, name = format_time(second).replace("T", " ").strip("Z"), ["page_view", "page_ping"][kind]
        cells = {
            0: "",
            3: time,
            4: time,
            5: name,
            6: f"{number:036}",
            12: "ann",
            29: format_url(page),
            30: '"Open',
        }
        cells |= {31: "https://www.google.com/", 77: USER_AGENT, 123: "s", 124: time, 126: name}
        lines.append("\t".join(cells.get(column, null_marker) for column in range(131)))
    sessions = wb.read_sessions(write_file(lines, "part-0000"))
    assert sessions.to_lists() == [["news", "shop"]]
    assert sessions.details.loc[0, ["visitor", "session", "source"]].tolist() == ["ann", "s", "search"]


def test_edge_subrequest_and_missing_status_are_dropped(tmp_path):
    edge = {"ClientIP": "192.0.2.1", "EdgeStartTimestamp": START_TIME, "ClientRequestURI": "/news"}
    records = [edge | {"ClientRequestSource": item} for item in ("eyeball", "edgeWorkerFetch")]
    assert wb.read_sessions(save_records(records, "jsonl", tmp_path)).to_lists() == [["news"]]
    request = {"remoteIp": "192.0.2.1", "requestUrl": format_url("/news")}
    records = [{"timestamp": format_time(0), "httpRequest": request | item} for item in ({"status": 200}, {})]
    assert wb.read_sessions(save_records(records, "jsonl", tmp_path)).ledger.requests["failed request"] == 1


def test_retry_with_later_time_is_a_duplicate():
    ids = [f"{n:032x}" for n in [*range(30), 29]]
    table = pd.DataFrame(
        {"id": ids, "user": "ann", "time": range(START_TIME, START_TIME + 31), "page": "product"}
    )
    assert wb.read_log(table).ledger.lines.to_dict() == {"read as a request": 30, "delivered twice": 1}


@pytest.mark.parametrize(("timezone", "expected"), [("UTC", "23:58:35"), ("Europe/Rome", "22:58:35")])
def test_matomo_timestamp_is_in_the_time_zone_of_the_site(timezone, expected, tmp_path):
    action = {"type": "action", "url": format_url("/news"), "timestamp": 1_762_732_715}  # 23:58:35 locally.
    path = save_records([{"idVisit": 1, "visitorId": "a", "actionDetails": [action]}], "json", tmp_path)
    assert wb.read_log(path, timezone=timezone).requests.time[0] == pd.Timestamp(f"2025-11-09 {expected}Z")
