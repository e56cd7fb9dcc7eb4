import pandas as pd
import polars as pl
import pytest

from workbench import read_log, sessionize

EXPECTED_TIME = pd.Timestamp("2024-03-21 22:00", tz="UTC")


def read_times(write_file, *times, **options):
    return read_log(
        write_file(["user;time;page", *(f"007;{time};news" for time in times)], "e.csv"), **options
    )


@pytest.mark.parametrize(
    "time",
    [
        "2024-03-21 22:00",
        "2024-03-21T23:00:00+01:00",
        "2024-03-21 17:00:00.000 -0500",
        "2024/3/21 22:00:00 UTC",
        "21.03.2024 22:00:00",
        "3/21/24 10:00 PM",
        "Thu, 21 Mar 2024 22:00:00 GMT",
        "Thu Mar 21 22:00:00 2024",
        "Thu Mar 21 22:00:00 UTC 2024",
        "Thu Mar 21 2024 23:00:00 GMT+0100 (Central European Standard Time)",
        "Mar 21, 2024 @ 22:00:00.000",
        "2024-03-21T23:00:00+01:00[Europe/Rome]",
        "03/21/2024, 10:00:00\u202fPM",
        "March 21, 2024 10:00 pm",
        "20240321220000",
        "1711058400",
        "1711058400000",
        "1711058400000000.0",
    ],
)
def test_times(write_file, time):
    assert read_times(write_file, time).requests[["visitor", "time"]].iloc[0].tolist() == [
        "007",
        EXPECTED_TIME,
    ]


def test_ambiguous_date_requires_dayfirst(write_file, monkeypatch):
    monkeypatch.setattr("workbench.io.logs.blocks.ROWS_PER_CHUNK", 1)
    with pytest.raises(ValueError, match=r"01/02/2024.*line 2.*dayfirst=True"):
        read_times(write_file, "01/02/2024 10:00")
    with pytest.raises(ValueError, match=r"line 2.*line 3.*dayfirst"):
        read_times(write_file, "13/02/2024 10:00", "02/13/2024 10:00")
    assert read_times(write_file, "01/02/2024 10:00", dayfirst=True).requests.time[0].month == 2
    assert read_times(write_file, "01/02/2024 10:00", "13/02/2024 10:00").requests.time[0].month == 2
    assert read_times(write_file, "01/02/2024 10:00", "01/13/2024 10:00").requests.time[0].month == 1


def test_local_times_over_a_clock_change(write_file):
    log = read_times(write_file, "2024-03-31 01:55", "2024-03-31 03:05", timezone="Europe/Rome")
    assert sessionize(log).lengths.tolist() == [2]
    with pytest.raises(ValueError, match="timezone"):
        read_times(write_file, "2024-03-31 01:55", timezone="Mars")


@pytest.mark.parametrize("time", ["45372.5", "1.71106E+12", "10:00:00"])
def test_ambiguous_time_is_refused(write_file, time):
    with pytest.raises(ValueError, match="time_format"):
        read_times(write_file, time)


def test_time_format(write_file):
    assert (
        read_times(write_file, "21032024 22h00", time_format="%d%m%Y %Hh%M").requests.time[0] == EXPECTED_TIME
    )
    assert read_times(write_file, "60", time_format="%s").requests.time[0].minute == 1


@pytest.mark.filterwarnings("ignore:.*were rejected")
def test_csv_with_title_and_quoted_cells(write_file):
    lines = [
        "\ufeffVisits in March;;;",
        ";;;",
        "User ID;Date;TIME;Page URL",
        '01;2024-03-21;22:00:00;"What; else?"',
        '1;2024-03-21;22:00:00;"two\nlines"',
        ";;;",
        ";2024-03-21;22:00:00;news",
        "2;2024-03-21;22:00:00;www.example.com/a?b=1",
    ]
    log = read_log(write_file(lines, "export.csv"))
    assert log.requests.visitor.tolist() == ["01", "1", "2"]
    assert log.requests.path.tolist() == ["What; else?", "two\nlines", "/a"]
    assert set(log.requests.time) == {EXPECTED_TIME}
    assert log.ledger.lines.sum() == 9
    assert log.rejected[["line", "reason"]].to_numpy().tolist() == [[8, "no visitor"]]


def test_unclosed_quote_is_refused(write_file):
    with pytest.raises(ValueError, match=r"line 2.*quote"):
        read_log(write_file(["user,time,page", 'a,1711058400,"x', *["a,1711058400,y"] * 3], "e.csv"))


def test_integer_ids_keep_their_type(tmp_path):
    table = pd.DataFrame(
        {"who": [7, 7, 8], "timestamp": [EXPECTED_TIME.tz_convert("Asia/Tokyo")] * 3, "page": list("aba")}
    )
    table.to_parquet(tmp_path / "e.parquet")
    for source in table, pl.from_pandas(table), table.set_index("timestamp"), tmp_path / "e.parquet":
        details = sessionize(read_log(source, columns={"visitor": "who"})).details
        assert details[["visitor", "start"]].to_numpy().tolist() == [[7, EXPECTED_TIME], [8, EXPECTED_TIME]]
    with pytest.raises(ValueError, match=r"no column for visitor.*'who'"):
        read_log(table)


def test_session_column_overrides_timeout():
    times = [EXPECTED_TIME + pd.Timedelta(hours=n) for n in range(3)]
    table = pd.DataFrame(
        {"user": "u", "time": times, "page": ["Cart", "Node.js", "Pay"], "session": list("xyx")}
    )
    sessions = sessionize(read_log(table))
    assert sessions.to_lists() == [["Cart", "Pay"], ["Node.js"]]
    assert sessions.details.session.tolist() == ["x", "y"]
    assert len(sessionize(read_log(table, columns={"session": None}))) == 3
