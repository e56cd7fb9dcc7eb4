"""One visit, as servers, Windows and spreadsheets save it: read correctly, or with the option named."""

import pandas as pd
import pytest

import workbench as wb
from tests.io.conftest import USER_AGENT

START = pd.Timestamp("2025-03-14 11:50:07")
VISIT = pd.DataFrame(
    {"user": "ann", "time": pd.date_range(START, periods=2, freq="15min"), "page": ["/news", "/shop"]}
)
EXPECTED = [["news", "shop"]]


def read_with_first_option(source):
    with pytest.raises(ValueError, match="may hold the") as raised:
        wb.read_sessions(source)
    return wb.read_sessions(source, **dict(raised.value.options[:1]))


@pytest.mark.parametrize(
    "starts",
    [
        ["access.log.1:7:81.2.69.1", "access.log:1:81.2.69.1"],
        ["7:81.2.69.1", "9:81.2.69.1"],
        ["access.log.1:2a02:810::1", "access.log:2A02:810::1"],
        ["2025-03-14T10:00:07.1Z stdout F 81.2.69.1", "[pod/web-7d9/nginx] 81.2.69.1"],
    ],
)
def test_line_prefix_is_not_part_of_the_address(write_file, format_line, starts):
    lines = [format_line(page, client=start) for page, start in zip(VISIT.page, starts, strict=True)]
    assert wb.read_sessions(write_file(lines)).to_lists() == EXPECTED


def test_lighttpd_host_in_place_of_ident(write_file, format_line):
    log = wb.read_log(write_file([format_line().replace(" - - ", " www.example.com - ")]))
    assert log.requests.address.tolist() == ["192.0.2.1"]


def test_trailing_server_address_is_not_a_client(write_file, format_line):
    lines = [format_line(client=f"81.2.69.{index}") + ' "93.184.216.34"' for index in range(20)]
    assert len(wb.read_sessions(write_file(lines))) == 20


def test_agent_in_another_position_requires_pattern(write_file, format_line):
    path = write_file([format_line().replace(' "-"', "")])
    with pytest.raises(ValueError, match="user agent") as raised:
        wb.read_log(path)
    assert wb.read_log(path, **dict(raised.value.options)).requests.agent[0] == USER_AGENT


@pytest.mark.parametrize(
    "changes",
    [
        {"user": [r"CORP\ann", r"corp\ANN"]},
        {"user": ["Ann@example.org", "ann@example.org"]},
        {"user": ["12341", "12,341"]},
        {"time": ["1,741,953,007", "1,741,953,907"]},
        {"time": ["14/03/2025 11:50:07 a. m.", "14/03/2025 12:05:07 p. m."]},
        {"page": ['=HYPERLINK("https://example.com/news")', "'/shop'"]},
        {"page": ["https%3A%2F%2Fexample.com%2Fnews", "%2Fshop"]},
        {"category": "FrontDoorAccessLog"},
    ],
)
def test_spellings_give_the_same_session(changes):
    sessions = wb.read_sessions(VISIT.assign(**changes))
    assert sessions.to_lists() == EXPECTED
    assert sessions.details.start[0] == START.tz_localize("UTC")


@pytest.mark.parametrize(
    "changes",
    [{"Methode": ["GET", "POST"]}, {"is_bot": [False, True]}, {"Browser": [USER_AGENT, "curl/8.5"]}],
)
def test_column_that_cleaning_needs_is_used(changes):
    assert wb.read_sessions(VISIT.assign(**changes)).to_lists() == [["news"]]


@pytest.mark.parametrize(
    "changes",
    [
        {"time": "2025-01-02 08:15:11", "clicked_at": VISIT.time},
        {"page": "Example shop", "path": VISIT.page},
        {"time": ["3/14/2025 11:50:07", "3/14/2025 12:05:07"], "half": ["AM", "PM"]},
        {"time": VISIT.time + pd.to_timedelta([1, 2], "h"), "offset": ["+01:00", "+02:00"]},
    ],
)
def test_unused_column_with_more_information_raises(changes):
    sessions = read_with_first_option(VISIT.assign(**changes))
    assert sessions.to_lists() == EXPECTED
    assert sessions.details.start[0] == START.tz_localize("UTC")


@pytest.mark.parametrize(
    "table",
    [
        VISIT.assign(user="student", student_id=[4401, 4402]),
        VISIT.drop(columns="user").assign(client="web", host=["81.2.69.1", "81.2.69.2"]),
    ],
)
def test_constant_visitor_beside_a_varying_one_raises(table):
    assert len(read_with_first_option(table)) == 2


def test_dotnet_ticks_are_not_nanoseconds():
    with pytest.raises(ValueError, match="time_format"):
        wb.read_log(VISIT.assign(time=638_775_432_070_000_000))


def test_second_header_in_another_order_raises(write_file):
    lines = [VISIT.to_csv(index=False), VISIT[["page", "time", "user"]].to_csv(index=False)]
    with pytest.raises(ValueError, match="second header"):
        wb.read_log(write_file(lines, "events.csv"))
