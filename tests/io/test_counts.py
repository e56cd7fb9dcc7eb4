import json

import pandas as pd
import pytest

from workbench import CosineFCM, read_counts

EXPECTED = {"007": {"news": 1200, "sport": 0}, "7": {"news": 1, "sport": 2}}


@pytest.mark.parametrize(
    "text",
    [
        "user,news,sport\n007,1200,0\n7,1,2",
        ",news,sport\n007,1200.0,\n7,1.0,2.0",
        "\ufeffMarch, by user\n\nKunde;news;sport;Total\n007;1.200;;1.200\n7;1;2;3\n;;;\nTotal;1.201;2;1.203",
        "User\tTopic\tVisits\n007\tnews\t1,000\n7\tsport\t2\n7\tnews\t1\n007\tnews\t200",
        "who,what,times\n007,news,1200\n7,news,1\n7,sport,2",
        "user,topic\n" + "007,news\n" * 1200 + "7,news\n7,sport\n7,sport",
    ],
    ids=range(6),
)
def test_read_parses_layout(write_file, text):
    counts = read_counts(write_file([text], "visits.csv"))
    assert counts.to_dict("index") == EXPECTED
    assert counts.attrs["source"] == "visits.csv"


def test_read_counts_accepts_frames_and_parquet(tmp_path):
    table = pd.DataFrame(EXPECTED).T
    table.to_parquet(tmp_path / "c.parquet")
    long = table.stack().rename_axis(["user", "topic"]).reset_index(name="count")
    for source in table, long, tmp_path / "c.parquet":
        assert read_counts(source).to_dict("index") == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,a,b\nu,1,2\nv,-1,2", "Line 3.*'-1'"),
        ("user,a,b\nu,1,2\nv,1.5,2", "integer"),
        ("user,a,a\nu,1,2", "named 'a'"),
        ("user,a,b\n,1,2", "Line 2"),
        ("user,a,b", "no rows"),
        ("user,a,b\nu,1,2\nEnd of report", "Line 3"),
        ("topic,count\nnews,2", "no column for visitor"),
        ("a,b\n1,2\n3,4", "may hold the visitor"),
        ("u,1,0,2\nv,0,1,1", "no header"),
        ("user,topic,age,spent\nu,a,3,4", "may hold the count"),
    ],
)
def test_read_counts_refuses_invalid_table(write_file, text, message):
    with pytest.raises(ValueError, match=message):
        read_counts(write_file([text], "visits.csv"))


def test_wide_table_keeps_topics_named_like_fields(write_file):
    counts = read_counts(write_file(["user,value,section,news", "u,1,2,3"], "c.csv"))
    assert counts.loc["u"].to_dict() == {"value": 1, "section": 2, "news": 3}


def test_typed_float_is_not_parsed_as_digit_groups():
    with pytest.raises(ValueError, match="integer"):
        read_counts(pd.DataFrame({"user": ["u", "v"], "a": [1.234, 2], "b": 1}))


@pytest.mark.parametrize(
    "text",
    [
        '"","user","topic","count"\n"1","007","news",1200\n"2","7","news",1\n"3","7","sport",2',
        "user,news,Grand Total,sport\n007,1200,1200,0\nGrand Total,1201,1203,2\n7,1,3,2",
        "user,topic,count\n007,news,1200\n007,Total,1200\n7,news,1\n7,sport,2\nTotal,,1203",
        ",Unnamed: 0,user,news,sport\n0,0,007,1200,0\n1,1,7,1,2",
        "No.;user;news;sport;Gesamt\n1;007;1200;0;1200\n2;7;1;2;3\n;Gesamtergebnis;1201;2;1203",
        "user,total_views,news,sport\n007,1200,1200,0\n7,3,1,2",
        "user,news,sport\n007,1.2E+03,0\n7,1E+00,2",
        "Unnamed: 0,user,news,sport\n0,007,1200,0\n1,7,1,2",
    ],
)
def test_read_counts_drops_row_numbers_and_totals(write_file, text):
    assert read_counts(write_file([text], "visits.csv")).to_dict("index") == EXPECTED


def test_read_counts_merges_files_and_applies_model_topics(write_file):
    files = [
        write_file(["user,news,sport", "a,1,2"], "1.csv"),
        write_file(["user,topic", "a,news", "b,art"], "2.csv"),
    ]
    assert read_counts(files).to_dict("list") == {"news": [2, 0], "sport": [2, 0], "art": [0, 1]}
    model = CosineFCM(1).fit(pd.DataFrame({"sport": [1, 2], "news": 1, "other": 1}))
    assert read_counts(files, like=model).to_dict("list") == {
        "sport": [2, 0],
        "news": [2, 0],
        "other": [0, 1],
    }
    with pytest.raises(ValueError, match="miss the model"):
        read_counts(write_file(["user,topic", "b,art"], "3.csv"), like=model)


def test_large_long_table_is_sparse():
    counts = read_counts(pd.DataFrame({"user": range(40_000), "topic": [f"t{n}" for n in range(1000)] * 40}))
    assert counts.shape == (40_000, 1000) and counts["t7"].sum() == 40 and counts.memory_usage().sum() < 5e6


def test_object_keyed_by_data_is_not_read(write_file):
    # A column per product would be a candidate for the counts.
    records = [{"user": "a", "topic": "news", "cart": {f"p{index}": 1}} for index in range(100)]
    counts = read_counts(write_file(map(json.dumps, records), "events.jsonl"))
    assert counts.to_dict("index") == {"a": {"news": 100}}
