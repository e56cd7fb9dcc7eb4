import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile
from datetime import date, datetime, time

import pytest
import xlsxwriter

import workbench as wb


def write_archive(path, members):
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
    else:
        with tarfile.open(
            path, "w:" + {".tar": "", ".tgz": "gz"}.get(path.suffix, path.suffix[1:])
        ) as archive:
            for name, data in members.items():
                (info := tarfile.TarInfo(name)).size = len(data)
                archive.addfile(info, io.BytesIO(data))
    return path


@pytest.mark.parametrize("name", ["a.zip", "A.ZIP", "a.tar", "a.tgz", "a.tar.bz2", "a.tar.xz"])
def test_archives(tmp_path, format_line, name):
    members = {
        "./logs/access.log": format_line("/b", "10:01:00").encode(),
        "logs/access.log.1.gz": gzip.compress(format_line("/a").encode()),
        "logs/.DS_Store": b"\1",
        "__MACOSX/logs/x": b"\1",
    }
    log = wb.read_log(write_archive(tmp_path / name, members))
    assert wb.sessionize(log).to_lists() == [["a", "b"]] and log.ledger.lines.sum() == 2


@pytest.mark.parametrize("name", ["a.zip", "a.tar.bz2", "a.log.bz2", "a.log.xz"])
def test_archive_over_size_limit_is_refused(tmp_path, format_line, name, monkeypatch):
    monkeypatch.setattr("workbench.io.inputs.MIN_SIZE_LIMIT", 1000)
    monkeypatch.setattr("workbench.io.inputs.MAX_COMPRESSION_RATIO", 50)
    data = f"{format_line()}\n".encode() * 5000
    if "log" in name:
        (tmp_path / name).write_bytes((bz2 if "bz2" in name else lzma).compress(data))
    else:
        write_archive(tmp_path / name, {"a.log": data})
    with pytest.raises(ValueError, match="limit"):
        wb.read_log(tmp_path / name)


@pytest.mark.parametrize(
    "name", ["a.zip", "a.tar", "a.tgz", "a.xz", "a.zst", "a.bz2", "a.xlsx", "a.parquet", "a.json"]
)
@pytest.mark.parametrize("read", [wb.read_sessions, wb.read_counts])
def test_invalid_content_error_names_file(write_file, name, read):
    with pytest.raises(ValueError, match=name):
        read(write_file(b'[{"a": ', name))


def test_directory_excludes_hidden_files(tmp_path, write_file, format_line, monkeypatch):
    (tmp_path / ".git").mkdir()
    write_file(["ref: main"], "HEAD", tmp_path / ".git"), write_file([format_line()], directory=tmp_path)
    monkeypatch.chdir(tmp_path)
    assert len(wb.read_log(".")) == 1


@pytest.mark.filterwarnings("ignore:.*were rejected")
def test_workbook_with_title_typed_cells_and_notes_sheet(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "e.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        book.add_worksheet().write_row(0, 0, ["Notes"])
        for minute, page in enumerate(["/a", "/b"]):
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["March"]), sheet.write_row(2, 0, ["user", "date", "time", "page"])
            sheet.write_row(3, 0, [12345678901, date(2024, 3, 1), time(10, minute), page])
    sessions = wb.read_sessions(tmp_path / "e.xlsx")
    assert sessions.to_lists() == [["a", "b"]] and sessions.details.visitor[0] == "12345678901"
    assert sessions.details.end[0].replace(tzinfo=None) == datetime(2024, 3, 1, 10, 1)


def test_file_overlap_is_dropped_and_reload_is_kept(write_file, format_line):
    a, b, c = format_line("/a"), format_line("/b", "10:01:00"), format_line("/c", "10:02:00")
    log = wb.read_log(
        [
            write_file([a, b, b]),
            write_file([b, b, c]),
            write_file([format_line("/b", "10:01:00", "192.0.2.2")]),
        ]
    )
    assert wb.sessionize(log).to_lists() == [list("abbc"), ["b"]]
    assert log.ledger.lines.to_dict() == {"read as a request": 5, "also in an earlier file": 2}


@pytest.mark.filterwarnings("ignore:.*were rejected")
def test_shared_block_keeps_line_numbers(write_file, format_line, tmp_path):
    for n in range(12):
        write_file([format_line(at=f"10:{n:02}:00")] * 2 + ["oops"] * (n == 7), f"a.log.{n}", tmp_path)
    assert wb.read_log(tmp_path).rejected[["file", "line"]].to_numpy().tolist() == [
        [str(tmp_path / "a.log.7"), 3]
    ]


@pytest.mark.parametrize("backwards", [False, True])
def test_repeated_hour_is_resolved_by_row_order(write_file, backwards):
    rows = ["u,01:50,a", "u,02:10,b", "u,02:35,c", "u,02:58,d", "u,02:04,e", "v,02:45,x", "v,03:05,y"]
    rows = [row.replace(",0", ",2025-10-26 0") for row in rows]
    sessions = wb.read_sessions(
        write_file(["user,time,page", *rows[:: -1 if backwards else 1]], "e.csv"), timezone="Europe/Rome"
    )
    assert sessions.to_lists() == [list("abcde"), list("xy")]


def test_simulated_flag_requires_example_log(tmp_path, write_file, format_line):
    assert not wb.read_sessions(write_file([format_line()], "simulated-annealing.log")).simulated
    sessions = wb.read_sessions(wb.example_log(tmp_path / "shop.log", 5))
    assert sessions.simulated and sessions[:1].simulated and "simulated" in sessions.source


@pytest.mark.parametrize(
    ("rows", "option"),
    [
        ("result;200 OK;404 Not Found", "status"),
        ("result;200.0;404.0", "status"),
        ("kind;page;scroll", "views"),
        ("kind;pv;click", "views"),
    ],
)
def test_unused_status_or_event_column_raises(write_file, rows, option):
    starts = "user,time,url", "a,2024-03-01 10:00,/a", "a,2024-03-01 10:01,/b"
    with pytest.raises(ValueError, match=option):
        wb.read_sessions(write_file(map(",".join, zip(starts, rows.split(";"), strict=True)), "e.csv"))


def test_date_only_table_is_not_read_as_sequences(write_file):
    with pytest.raises(ValueError, match="no time of day"):
        wb.read_sessions(write_file(["user;date;url", *["a;Mar 21, 2024;/news"] * 3], "e.csv"))


@pytest.mark.parametrize("indent", [None, 1])
def test_json_array_in_envelope(write_file, indent):
    rows = [{"user": "a", "time": f"2024-03-01 10:0{n}", "page": page} for n, page in enumerate("xy")]
    path = write_file([json.dumps({"data": rows, "next": None}, indent=indent)], "e.json")
    assert wb.read_sessions(path).to_lists() == [["x", "y"]]
    lines = [json.dumps({"items": [{"n": 1}]} | row) for row in rows]
    assert wb.read_sessions(write_file(lines, "e.json")).to_lists() == [["x", "y"]]


def test_ga4_parameters_as_json_cell(write_file):
    def export(serialize):
        params = [{"key": "page_location", "value": {"string_value": "https://a.example/news"}}]
        cell = serialize({"event_params": params}).replace('"', '""')
        header = "event_timestamp,event_name,user_pseudo_id,event_params"
        return write_file([header, f'1709287200000000,page_view,1.1,"{cell}"'], "e.csv")

    assert wb.read_sessions(export(json.dumps)).to_lists() == [["news"]]
    with pytest.raises(ValueError, match="no column for page"):
        wb.read_sessions(export(repr))
