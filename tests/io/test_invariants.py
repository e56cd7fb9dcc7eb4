"""The rules that hold for every reader: each input is read correctly, or an error names the option."""

import bz2
import gzip
import json
import lzma
import subprocess
import sys
from compression import zstd

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.io import mask_private_names
from workbench.io.inputs import open_inputs
from workbench.io.logs import blocks

START_TIME = 1_710_324_000
EVENTS = pd.DataFrame({"user": "ann", "time": range(START_TIME, START_TIME + 3), "page": ["/a", "/b", "/c"]})
ANONYMOUS_EVENTS = EVENTS.drop(columns="user").assign(ip="192.0.2.1")


def read_with_each_option(read, source):
    """Return the result for each option that the error names."""
    with pytest.raises(ValueError, match="may hold the") as raised:
        read(source)
    return [read(source, **{name: value}) for name, value in raised.value.options[:2]]


# Column resolution


@pytest.mark.parametrize("name", ["Kunde", "Matrikelnummer"])
def test_column_that_subdivides_addresses_raises(name):
    events = pd.concat([ANONYMOUS_EVENTS] * 3).assign(**{name: sorted(["k1", "k2", "k3"] * 3)})
    used, ignored = read_with_each_option(wb.read_sessions, events)
    assert (len(used), len(ignored)) == (3, 1)


def test_page_attribute_is_not_a_person():
    events = pd.concat([ANONYMOUS_EVENTS.assign(author=["k1", "k2", "k3"])] * 3)
    assert len(wb.read_sessions(events)) == 1


@pytest.mark.parametrize("name", ["click_order", "n_in_session"])
def test_step_counter_breaks_ties(name):
    events = EVENTS.assign(time=START_TIME + 1, **{name: [3, 1, 2]})
    assert wb.read_sessions(events).to_lists() == [["b", "c", "a"]]


def test_restarting_position_raises():
    table = pd.DataFrame({"user": "ann", "trip": [1, 1, 2, 2], "step": [1, 2, 1, 2], "page": list("abcd")})
    with pytest.raises(ValueError, match=r"separates their sequences with columns=\{'session'"):
        wb.read_sequences(table)
    assert wb.read_sequences(table, columns={"session": "trip"}).to_lists() == [["a", "b"], ["c", "d"]]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (pd.to_timedelta([100, 20, 300], unit="s"), "bac"),
        (["01/2025", "12/2024", "02/2025"], "bac"),
        (["Jan-25", "Dec-24", "Feb-25"], "bac"),
        (["January 2025", "December 2024", "February 2025"], "bac"),
        (["Feb", "Jan", "Mar"], "bac"),
        (["Nov", "Dec", "Jan"], "abc"),
    ],
)
def test_long_table_is_sorted_by_durations_and_months(times, expected):
    table = pd.DataFrame({"id": 1, "time": times, "state": list("abc")})
    assert wb.read_sequences(table).to_lists() == [list(expected)]


def test_unused_decimal_order_column_raises():
    table = pd.DataFrame({"id": 1, "elapsed": [2.5, 1.5], "state": ["a", "b"]})
    used, ignored = read_with_each_option(wb.read_sequences, table)
    assert (used.to_lists(), ignored.to_lists()) == ([["b", "a"]], [["a", "b"]])


def test_numeric_period_is_not_a_topic():
    table = pd.DataFrame({"user": "ann", "year": [2024, 2025], "news": [3, 2], "sport": [1, 0]})
    dropped, _ = read_with_each_option(wb.read_counts, table)
    assert dropped.loc["ann"].to_dict() == {"news": 5, "sport": 1}


def test_view_count_column_raises():
    with pytest.raises(ValueError, match="frequency or a weight"):
        wb.read_sessions(EVENTS.assign(view_count=[3, 1, 2]))


def test_pages_inside_visits_are_read():
    visit = {"pages": EVENTS[["time", "page"]].to_dict("records")}
    assert wb.read_sessions(pl.DataFrame([{"user": "ann", "visits": [visit]}])).to_lists() == [
        ["a", "b", "c"]
    ]


def test_pool_of_proxies_raises():
    rows = [
        {
            "ip": f"10.0.0.{index % 12}",
            "agent": f"Firefox/{index % 29}",
            "time": START_TIME + index,
            "page": "/a",
        }
        for index in range(400)
    ]
    with pytest.raises(ValueError, match="proxy or load balancer"):
        wb.read_log(pl.DataFrame(rows))


def test_question_mark_is_a_missing_state(write_file):
    assert wb.read_sequences(write_file(["id,t1,t2,t3", "1,a,?,b"])).to_lists() == [["a"], ["b"]]


def test_id_with_decimal_zeros_is_an_integer():
    assert len(wb.read_sessions(EVENTS.assign(user=["7", "7.00", "7,0"]))) == 1


@pytest.mark.parametrize(
    "ids",
    [
        pd.Series([123456789, 123456790, 5], dtype="float32"),
        [9.1e15, 9.3e15, 5],
        ["1234567890123450000", "2234567890123450000", "42"],
        ["1234567890123450112"] * 3,  # 1.23456789012345E+18 in a worksheet.
        ["4000123412341230", "4000123412345670", "4000123412349990"],
    ],
)
def test_ids_beyond_their_precision_raise(ids):
    with pytest.raises(ValueError, match="rounded ids"):
        wb.read_sessions(EVENTS.assign(user=ids))


def test_times_without_a_zone_round_trip(tmp_path):
    events = EVENTS.assign(time=pd.to_datetime(EVENTS["time"], unit="s"))
    path = wb.save_table(events, tmp_path / "events.csv")
    assert wb.read_log(path).requests["time"].equals(wb.read_log(events).requests["time"])


@pytest.mark.parametrize("name", ["student", "Learner ID", "login", "Full name", "contact"])
def test_person_column_beside_address_raises(name):
    events = ANONYMOUS_EVENTS.assign(**{name: ["ann@example.org", "bo@example.org", "ann@example.org"]})
    used, ignored = read_with_each_option(wb.read_sessions, events)
    assert (used.to_lists(), ignored.to_lists()) == ([["a", "c"], ["b"]], [["a", "b", "c"]])


def test_person_attributes_beside_address_are_ignored():
    events = ANONYMOUS_EVENTS.assign(
        is_member=[0, 1, 0], user_country=["it", "de", "it"], new_user=[True, False, True]
    )
    assert wb.read_sessions(events).to_lists() == [["a", "b", "c"]]


def test_count_column_of_event_table_raises():
    events = EVENTS.assign(hits=[2, 1, 1])
    with pytest.raises(ValueError, match=r"'hits'.*frequency") as raised:
        wb.read_sessions(events)
    assert wb.read_sessions(events, **dict(raised.value.options)).to_lists() == [list("abc")]


@pytest.mark.parametrize("name", ["cookie", "cookie_id"])
def test_cookie_column_is_used_unless_it_is_a_header(name):
    assert len(wb.read_sessions(ANONYMOUS_EVENTS.assign(**{name: ["-", "a=1; b=2", "a=1; b=3"]}))) == 1
    assert len(wb.read_sessions(ANONYMOUS_EVENTS.assign(**{name: ["YQ==", "Yg==", "YQ=="]}))) == 2


@pytest.mark.parametrize(
    "lines",
    [
        ["id,when,what", "1,03/21/2024,b", "1,03/02/2024,a", "1,04/01/2024,c"],
        ["id,state,logged", "1,b,2024-03-01 10:00", "1,a,2024-03-01 09:00", "1,c,2024-03-02 08:00"],
        ["id,year,month,state", "1,2021,2,b", "1,2020,11,a", "1,2021,3,c"],
        ["id,date,step,state", "1,2024-03-02,1,c", "1,2024-03-01,2,b", "1,2024-03-01,1,a"],
        ["id,position,state,time", "1,2,b,5", "1,1,a,90", "1,3,c,1"],
        ["id,born,T1,T2,T3,seen", "1,1990-01-01,a,b,c,2024-03-01"],
        [
            '{"user": "u", "events": [{"step": 2, "page": "b"}, {"step": 1, "page": "a"}, '
            '{"step": 3, "page": "c"}]}'
        ],
    ],
)
def test_sequence_table_is_ordered_and_times_are_not_states(write_file, lines):
    assert wb.read_sequences(write_file(lines, "table.csv")).to_lists() == [["a", "b", "c"]]


def test_unknown_order_column_raises():
    table = pd.DataFrame({"id": 1, "nr": [2, 1, 3], "state": list("bac")})
    used, ignored = read_with_each_option(wb.read_sequences, table)
    assert (used.to_lists(), ignored.to_lists()) == ([list("abc")], [list("bac")])


@pytest.mark.parametrize(
    "lines",
    [
        ["path,how_often", "a > b,2", "b > a,3"],
        ["id,path,count", "1,a > b,2", "2,b > a,3"],
        ["T1,T2,weight", "a,b,2", "b,a,3"],
    ],
)
def test_possible_frequency_column_raises(write_file, lines):
    assert list(map(len, read_with_each_option(wb.read_sequences, write_file(lines, "paths.csv")))) == [5, 2]


@pytest.mark.parametrize(
    "lines", [["a-b-a,3", "b-a,2"], ["a b\t3", "b\t2"], ["9,a > b", "2,b > a"], ["1,a", "1,b", "2,a"]]
)
def test_number_beside_sequence_requires_header(write_file, lines):
    with pytest.raises(ValueError, match="header"):
        wb.read_sequences(write_file(lines, "paths.csv"))


def test_survey_weight_is_kept_and_stated(write_file):
    sessions = wb.read_sequences(write_file(["id,weight,T1,T2", "1,0.5,a,b", "2,1.5,b,a"], "wide.csv"))
    assert sessions.details["weight"].tolist() == ["0.5", "1.5"]
    assert "sample_weight='weight'" in sessions.settings["warning"]
    assert sessions.get_weights("weight").tolist() == [0.5, 1.5]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame])
def test_ids_and_times_are_not_topics(convert):
    columns = {
        "day": ["2024-03-01", "2024-03-02"],
        "user_id": [7, 7],
        "session_id": [1, 2],
        "news": [1, 2],
        "account": [0, 4],
    }
    assert wb.read_counts(convert(columns)).to_dict("index") == {"7": {"news": 3, "account": 4}}


def test_total_that_is_not_the_sum_raises(write_file):
    dropped, kept = read_with_each_option(
        wb.read_counts, write_file(["user,a,b,Total", "u,1,2,9"], "counts.csv")
    )
    assert (list(dropped), list(kept)) == (["a", "b"], ["a", "b", "Total"])


def test_moodle_log_table():
    table = pd.DataFrame(
        {
            "id": [1, 2, 3],
            "eventname": [
                r"\core\event\course_viewed",
                r"\mod_quiz\event\attempt_started",
                r"\core\event\course_viewed",
            ],
            "component": ["core", "mod_quiz", "core"],
            "userid": [5, 5, 6],
            "timecreated": EVENTS["time"],
            "ip": "10.0.0.1",
        }
    )
    assert wb.read_sessions(table).to_lists() == [["core", "mod_quiz"], ["core"]]


# Data loss


def test_rejected_share_above_one_percent_warns(write_file, format_line):
    assert not wb.read_log(write_file([format_line()] * 99 + ["oops"])).warning
    with pytest.warns(UserWarning, match=r"2 of 100 lines \(2.0%\)"):
        sessions = wb.read_sessions(write_file([format_line()] * 98 + ["oops"] * 2))
    assert "2 of 100 lines" in sessions.settings["warning"]


def test_row_without_visitor_warns():
    events = pd.concat([EVENTS] * 100 + [EVENTS[:1].assign(user=None)])
    with pytest.warns(UserWarning, match="no visitor: 1"):
        wb.read_log(events)


@pytest.mark.parametrize("read", [wb.read_sequences, wb.read_counts])
def test_every_worksheet_is_read_or_named(tmp_path, read):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as workbook:
        pd.DataFrame({"Exported for the annual review": []}).to_excel(
            workbook, sheet_name="Notes", index=False
        )
        pd.DataFrame({"id": ["a"], "T1": [1], "T2": [2]}).to_excel(workbook, sheet_name="One", index=False)
        pd.DataFrame({"id": ["b"], "T1": [1], "T2": [2], "T3": [1]}).to_excel(
            workbook, sheet_name="Two", index=False
        )
    with pytest.warns(UserWarning, match="Notes"):
        assert len(read(tmp_path / "book.xlsx")) == 2


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame])
def test_every_list_item_is_read(convert):
    nested = convert(
        [{"user": "ann", "tags": ["x", "y"], "events": EVENTS[["time", "page"]].to_dict("records")}]
    )
    parallel = convert([{"user": "ann"} | EVENTS[["time", "page"]].to_dict("list")])
    for source in nested, parallel:
        assert wb.read_sessions(source).to_lists() == [["a", "b", "c"]]


def test_every_array_of_a_json_document_is_read(write_file):
    records = EVENTS.to_dict("records")
    assert (
        len(wb.read_log(write_file([json.dumps({"march": records[:1], "april": records[1:]})], "a.json")))
        == 3
    )


@pytest.mark.parametrize("proxies", [["10.0.0.5"], ["127.0.0.1"], ["172.17.0.1", "172.17.0.2"]])
def test_log_from_private_proxy_raises(write_file, format_line, proxies):
    path = write_file(
        format_line(client=proxies[index % len(proxies)], agent=f"Mozilla/{index % 5}") for index in range(60)
    )
    with pytest.raises(ValueError, match=f"{proxies[-1]}.*proxy"):
        wb.read_log(path)
    assert len(wb.read_log(path, visitor="address+agent")) == 60


# Missing values


@pytest.mark.parametrize(
    "lines",
    [
        ["school,NA,job"],
        ["id,T1,T2,T3,T4", "1,school,,*,job"],
        ['["school", null, "job"]'],
        ["id,sequence", "1,school-*-job"],
        ["id,position,state", "1,1,school", "1,2,NA", "1,3,job"],
        ["id,begin,end,state", "1,1,1,school", "1,3,3,job"],
    ],
)
def test_missing_state_splits_sequence(write_file, lines):
    sessions = wb.read_sequences(write_file(lines, "states.csv"))
    assert sessions.to_lists() == [["school"], ["job"]]
    assert len(sessions.counts()) == 1


def test_na_is_a_value_in_a_kept_column(write_file):
    assert wb.read_sessions(EVENTS.assign(region="NA"), keep="region").details["region"].tolist() == ["NA"]
    details = wb.read_sequences(
        write_file(["id,region,age,T1,T2", "1,NA,NA,a,b", "2,EU,30,b,a"], "wide.csv")
    ).details
    assert details["region"].tolist() == ["NA", "EU"]
    assert details["age"].isna().tolist() == [True, False]


# Identity


def test_float_ids_are_integers_in_every_reader(write_file):
    assert list(wb.read_counts(write_file(["user,a,b", "7,1,0", "7.0,0,1"], "counts.csv")).index) == ["7"]
    assert len(wb.read_sequences(write_file(["id,step,state", "7,1,a", "7.0,2,b"], "long.csv"))) == 1


@pytest.mark.parametrize("rounded", ["4.51237E+18", "4,51E+18", "4512370000000000000", 4.51237e18])
@pytest.mark.parametrize("read", [wb.read_sessions, wb.read_counts, wb.read_sequences])
def test_rounded_ids_are_refused(read, rounded):
    with pytest.raises(ValueError, match="rounded"):
        read(EVENTS.assign(user=rounded))


def test_server_side_goal_joins_its_visitor():
    events = EVENTS.assign(
        event=["page_view", "page_view", "Purchase"],
        session=["s", "s", None],
        user_agent=["Mozilla/5.0 Firefox/128.0"] * 2 + ["python-requests/2.32"],
    )
    sessions = wb.read_sessions(events, views="page_view", goals={"order": "purchase"})
    assert sessions.to_lists() == [["a", "b", "order"]]


# Round trips

AWKWARD_NAMES = [
    "NA",
    "-",
    "%",
    "",
    " a ",
    "#a",
    "'a",
    "'=a",
    "=1+1",
    "7.0",
    "a?b=1",
    "a > b",
    "(a,2)",
    "T1",
    "id",
    "Session1",
]
AWKWARD_NAMES += [
    "Total",
    "2024-03-01",
    "a\nb",
    'a,"b"',
    "a;b",
    "a-b",
    "[1, 2]",
    "e\u0301",
    "1",
    "-1",
    r"\u0041",
    "a b",
]
NAMES = st.sampled_from(AWKWARD_NAMES) | st.text(st.characters(exclude_categories=["Cs"]), max_size=4)


@pytest.mark.parametrize("layout", ["wide", "long", "clickstream", "spmf"])
@given(sequences=st.lists(st.lists(NAMES, min_size=1, max_size=4), min_size=1, max_size=6))
def test_sequences_round_trip(tmp_path_factory, layout, sequences):
    path = wb.write_sequences(
        wb.Sessions.from_lists(sequences), tmp_path_factory.mktemp("out") / "a.csv", layout
    )
    assert wb.read_sequences(path).to_lists() == sequences
    assert not any(prefix + "=1+1" in path.read_text("utf-8") for prefix in (",", ',"'))


@pytest.mark.parametrize("layout", ["wide", "long"])
@given(
    rows=st.lists(
        st.tuples(st.sampled_from(["=u", "007", "v"]), *[st.sampled_from(["a", "b", None])] * 4),
        min_size=1,
        max_size=5,
    )
)
def test_positions_round_trip(tmp_path_factory, layout, rows):
    table = pd.DataFrame(
        [*rows, ("w", None, "a", None, "b")], columns=["user", "Nov.93", "Dec.93", "Jan.94", "Feb.94"]
    )
    sessions = wb.read_sequences(table)
    restored = wb.read_sequences(
        wb.write_sequences(sessions, tmp_path_factory.mktemp("out") / "a.csv", layout)
    )
    assert restored.to_lists() == sessions.to_lists()
    assert restored.positions.equals(sessions.positions)
    assert restored.details["visitor"].tolist() == sessions.details["visitor"].tolist()


LABELS = st.sampled_from(
    ["=a", "'=a", "-20% sale", "+", "@a", "#a", "a,b", 'a"b', "a;b", "007", "é", "user", "page", "a b", "2"]
)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@given(users=st.lists(LABELS, min_size=1, unique=True), topics=st.lists(LABELS, min_size=1, unique=True))
def test_counts_round_trip(tmp_path_factory, suffix, users, topics):
    counts = pd.DataFrame(1, pd.Index(users, name="visitor"), topics).cumsum()
    path = wb.save_table(counts, tmp_path_factory.mktemp("out") / f"counts{suffix}")
    assert wb.read_counts(path).to_dict("split") == counts.to_dict("split")


def test_saved_events_round_trip(tmp_path):
    events = EVENTS.assign(user="=ann", page=["-20% sale", "+", "@home"])
    requests = wb.read_log(wb.save_table(events, tmp_path / "events.csv")).requests
    assert requests[["visitor", "path"]].to_numpy().tolist() == events[["user", "page"]].to_numpy().tolist()


# Goals


@pytest.mark.parametrize("categories", [None, {"a": "/a", "b": "/b"}])
def test_goal_and_section_of_one_name_stay_apart(categories):
    sessions = wb.read_sessions(EVENTS, categories=categories, goals={"a": "/c"})
    assert sessions.to_lists() == [["a (section)", "b", "a"]]
    assert wb.read_sessions(EVENTS, like=wb.MarkovMixture(1).fit(sessions)).to_lists() == sessions.to_lists()


def test_goal_is_shown_whatever_its_name():
    assert "order48213" in mask_private_names(wb.read_sessions(EVENTS, goals={"order48213": "/c"})).categories


def test_goal_replaces_built_in_goal_in_any_case():
    events = EVENTS.rename(columns={"page": "category_code"}).assign(
        event_type=["view", "cart", "purchase"], product_id=1, user_session="s"
    )
    assert wb.read_sessions(events, goals="Purchase").goals == ["Purchase", "cart"]


def test_value_is_summed_per_goal():
    events = EVENTS.assign(page=["/a", "/buy", "/buy"], Price=["9", "1.5", "2"])
    details = wb.read_sessions(events, goals="/buy", value="price").details
    assert details["value:buy"].tolist() == [3.5]
    assert "price" not in details
    with pytest.raises(ValueError, match="'price' must hold numbers"):
        wb.read_sessions(events.assign(Price="free"), goals="/buy", value="price")


# Cost and formats


def test_object_keyed_by_data_adds_few_columns(write_file):
    records = [
        {"user": "a", "time": START_TIME, "page": "/a", "cart": {f"p{index}": {"n": 1}}}
        for index in range(3000)
    ]
    records[-1]["session"] = "last"
    log = wb.read_log(write_file(map(json.dumps, records), "events.jsonl"))
    assert len(log.column_roles) < 60
    assert log.has_sessions


def test_nested_object_is_not_read_as_states(write_file):
    records = [{"id": index, "pages": ["a", "b"], "cart": {f"p{index}": 1}} for index in range(3)]
    for source in (
        write_file(map(json.dumps, records), "a.jsonl"),
        pd.DataFrame(records),
        pl.DataFrame(records),
    ):
        assert wb.read_sequences(source).to_lists() == [["a", "b"]] * 3


def test_blank_lines_give_bounded_blocks(write_file, format_line):
    inputs = open_inputs(write_file([format_line(), *[""] * 1_000_000]), "utf-8")[0]
    line_counts = [
        sum(span[2] for span in block.spans) for block in blocks.iter_blocks(inputs, None, {}, list, [])
    ]
    assert sum(line_counts) == 1_000_001
    assert max(line_counts) < 250_000


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress, zstd.compress])
def test_format_is_detected_without_extension(write_file, compress):
    for data in EVENTS.to_csv().encode(), EVENTS.to_parquet(), EVENTS.to_json(orient="records").encode():
        assert wb.read_sessions(write_file(compress(data), "part-0000")).to_lists() == [["a", "b", "c"]]


@pytest.mark.parametrize(
    ("time", "options", "expected"),
    [
        ("01/Mar/2024:10:00:00 -0400", {}, "-04:00"),
        ("2024-03-01T10:00:00+05:30", {}, "+05:30"),
        ("2024-03-01 10:00:00 CET", {}, "+01:00"),
        ("2024-03-01T10:00:00Z", {}, "UTC"),
        (START_TIME, {}, "UTC"),
        ("2024-03-01 10:00:00 CST", {"timezone": "America/Chicago"}, "America/Chicago"),
        (pd.Timestamp("2024-03-01 10:00", tz="Asia/Tokyo"), {}, "Asia/Tokyo"),
    ],
)
def test_recipe_has_timezone_of_log(time, options, expected):
    assert wb.read_sessions(EVENTS.assign(time=time), **options).recipe["timezone"] == expected


def test_ambiguous_zone_abbreviation_requires_timezone():
    with pytest.raises(ValueError, match="timezone"):
        wb.read_log(EVENTS.assign(time="2024-03-01 10:00:00 CST"))


FORK_SCRIPT = """
import os, sys
import polars as pl
pl.read_lines(b"a\\nb").group_by("line").len()
if os.fork() == 0:
    import signal
    import workbench as wb
    from workbench.io import fork_check
    signal.alarm(60)
    fork_check.TIMEOUT_SECONDS = 0.1
    for read in wb.read_sessions, wb.read_log, wb.read_sequences, wb.read_counts:
        try:
            read(sys.argv[1])
        except RuntimeError as error:
            print(error, flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="requires os.fork")
def test_readers_raise_in_forked_process(write_file):
    output = subprocess.check_output([sys.executable, "-c", FORK_SCRIPT, write_file(["a b"])], text=True)
    assert output.count("forked after Polars was used") == 4
