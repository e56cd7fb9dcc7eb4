"""Tables and logs with the names and habits of the programs that wrote them."""

import json
import random
import string
from datetime import timedelta

import pandas as pd
import pytest

import workbench as wb

START_TIME = 1_710_324_000
PAGES = ["/news", "/sport", "/shop", "/cart"]
VISIT = pd.DataFrame({"user": "ann", "time": range(START_TIME, START_TIME + 4), "page": PAGES})
EXPECTED = [["news", "sport", "shop", "cart"]]


@pytest.mark.parametrize("name", ["anon_id", "guest_id", "ga_client_id", "session_key", "PHPSESSID"])
def test_guest_id_column_synonyms(name):
    table = VISIT.assign(user=["ann", None, None, None], **{name: list("abcc")})
    assert wb.read_sessions(table).to_lists() == [["news"], ["sport"], ["shop", "cart"]]


@pytest.mark.parametrize("tail", [' ua="34.1.2.3:443" us="200"', ' "-" "34.1.2.3:8080" 0.003'])
def test_upstream_server_is_not_a_client(write_file, format_line, tail):
    assert (
        len(wb.read_sessions(write_file([format_line(client=f"81.2.69.{n}") + tail for n in range(3)]))) == 3
    )


def test_client_address_precedes_proxy_address(write_file, format_line):
    assert (
        len(wb.read_sessions(write_file([format_line(client=f"81.2.69.{n} 10.0.0.1") for n in range(3)])))
        == 3
    )
    edges = [f"104.16.0.{n}" for n in range(4)]
    table = VISIT.drop(columns="user").assign(x_forwarded_for=edges, cf_connecting_ip="81.2.69.1")
    assert wb.read_sessions(table).to_lists() == EXPECTED


def test_requested_url_outranks_rewrite_and_page_number():
    requests = [f"GET {page} HTTP/1.1" for page in PAGES]
    rewritten = VISIT.drop(columns="page").assign(uri="/index.php", request=requests)
    for table in rewritten, VISIT.assign(page=1, url=PAGES):
        assert wb.read_sessions(table).to_lists() == EXPECTED


def test_empty_event_name_can_be_page_view():
    table = VISIT.assign(event_name=[None, "signup", None, None])
    with pytest.raises(ValueError, match="several events") as raised:
        wb.read_log(table)
    assert wb.read_sessions(table, **dict(raised.value.options[:1])).to_lists() == [["news", "shop", "cart"]]


@pytest.mark.parametrize(
    "save",
    [lambda rows, path: rows.reset_index(drop=True).to_csv(path / "b.csv"),
     lambda rows, path: rows.assign(country="it").to_csv(path / "b.csv", index=False, sep=";"),
     lambda rows, path: rows.to_parquet(path / "b.parquet")],
)  # fmt: skip
def test_overlap_is_dropped_across_formats(tmp_path, save):
    VISIT[:3].to_csv(tmp_path / "a.csv")
    save(VISIT[1:], tmp_path)
    (tmp_path / "~$a.xlsx").write_text("Excel's lock")
    assert wb.read_sessions(tmp_path).to_lists() == EXPECTED


def test_tie_across_rotated_files_keeps_order(write_file, format_line, tmp_path):
    write_file([format_line("/news"), format_line("/sport", "10:02:00")], "access.log.1", tmp_path)
    write_file([format_line("/shop", "10:02:00"), format_line("/cart", "10:03:00")], "access.log", tmp_path)
    assert wb.read_sessions(tmp_path).to_lists() == EXPECTED


def test_json_records_after_metadata(write_file):
    response = json.dumps({"meta": {"total": 4}, "data": VISIT.to_dict("records")}, indent=2)
    assert wb.read_sessions(write_file([response], "a.json")).to_lists() == EXPECTED
    counts = wb.read_counts(write_file(['[{"user": "a", "news": 4, "sport": 7}]'], "c.json"))
    assert counts.loc["a"].to_dict() == {"news": 4, "sport": 7}


def test_timedelta_timeout_is_stored_in_recipe(tmp_path):
    table = VISIT.assign(time=range(START_TIME, START_TIME + 12_000, 3000))
    model = wb.MarkovMixture(1).fit(wb.read_sessions(table, timedelta(hours=1)))
    model = wb.load_model(wb.save_model(model, tmp_path / "model.json"))
    assert wb.sessionize(wb.read_log(table, like=model)).to_lists() == EXPECTED


def test_random_token_is_not_a_category():
    generator = random.Random(0)
    tokens = ["".join(generator.choices(string.ascii_letters + string.digits, k=21)) for _ in range(20)]
    names = ["MyAccountOrderHistory", "customer-service-center", "getHTMLDocumentation"]
    names += ["b2b-and-b2c-solutions", "WhatToDoInLondon", "MyAccountSignInPage"]
    table = pd.DataFrame(
        {"user": "ann", "time": START_TIME, "page": [f"/{item}/x" for item in tokens + names]}
    )
    assert set(wb.read_sessions(table).categories) == {*map(str.lower, names), "other"}


def test_email_in_file_name_is_masked(tmp_path):
    VISIT.to_csv(path := tmp_path / "ann.lee@corp.example.csv")
    assert "ann.lee" not in wb.MarkovMixture(1).fit(wb.read_sessions(path)).source_


def test_profiles_export_session_id():
    counts = wb.read_sessions(VISIT.drop(columns="user").assign(session=list("aabb"))).counts()
    assert wb.visitor_profiles(wb.CosineFCM(2).fit(counts), counts)["session"].tolist() == ["a", "b"]


@pytest.mark.parametrize("before", ['"my-shop.example" ', '"-" ', '"a.example" 0.003 ', "real_ip="])
def test_forwarded_for_in_any_trailing_field(write_file, format_line, before):
    lines = [format_line(client="10.0.0.1") + f' {before}"81.2.69.{n}"' for n in range(3)]
    assert len(wb.read_sessions(write_file(lines))) == 3


def test_mostly_empty_page_column_is_used():
    clicks = VISIT.sample(600, replace=True, random_state=0).assign(page=None, event="click")
    table = pd.concat([clicks, VISIT.assign(event="view")]).assign(page_title="A title")
    assert wb.read_sessions(table, views="view").to_lists() == EXPECTED


def test_overlap_with_short_ids_and_row_numbers(tmp_path):
    table = VISIT.assign(id=range(4))
    table[:3].to_csv(tmp_path / "a.csv")
    table[1:].reset_index(drop=True).to_csv(tmp_path / "b.csv")
    assert wb.read_sessions(tmp_path).to_lists() == EXPECTED


def test_session_labels_omit_address_from_session_column():
    counts = pd.DataFrame({"news": [3, 0], "sport": [0, 2]}, ["session a", "192.0.2.1"])
    exported = wb.visitor_profiles(wb.CosineFCM(2).fit(counts), counts)
    assert exported["session"].fillna("").tolist() == ["a", ""]
