import gzip
import pickle

import joblib
import pandas as pd
import pytest

from workbench import example_log, read_log, sessionize


@pytest.mark.filterwarnings("ignore:.*were rejected")
def test_ledger_counts_every_line(write_file, format_line):
    valid = format_line()
    irregular = [
        "",
        "# note",
        valid[:-9],
        format_line(request=r"\x16\x03\x01"),
        format_line(time="32/Mar/2024:10:00:00 +0000"),
    ]
    log = read_log(write_file([valid] * 5 + irregular + ["x" * 100_001, valid[:-9] + valid]))
    assert log.ledger.lines.sum() == 12
    assert dict(zip(log.rejected.line, log.rejected.reason, strict=True)) == {
        8: "cut short",
        9: "not an HTTP request",
        10: "unreadable time",
        11: "longer than 100,000 characters",
        12: "cut short",
    }
    assert "5 requests" in log._repr_html_()


def test_read_log_accepts_directory_glob_and_list(write_file, format_line, tmp_path):
    before, after = (
        format_line(time="01/Mar/2024:23:59:00 +0000"),
        format_line("/b", time="02/Mar/2024:00:01:00 +0000"),
    )
    new, old = write_file([after], "a.log", tmp_path), write_file([before], "a.log.1.gz", tmp_path)
    (
        write_file([before], "a.log.2", tmp_path),
        write_file([], "a.log.3", tmp_path),
        write_file(b"\1", ".DS_Store", tmp_path),
    )
    for source in tmp_path, str(tmp_path / "a.log*"), [new, old, new]:
        log = read_log(source)
        assert log.ledger.lines.to_dict() == {"read as a request": 2, "also in an earlier file": 1}
        assert sessionize(log).to_lists() == [["news", "b"]]
        assert str(tmp_path) not in log.source


def test_read_log_accepts_bom_crlf_nul_and_utf16(write_file, format_line):
    data = f"{format_line()}\n{format_line('/b')}\n".encode()
    expected = read_log(write_file(data)).requests
    for variant in b"\xef\xbb\xbf" + data, data.replace(b"\n", b"\r\n"), data[:-1], b"\0" * 300_000 + data:
        pd.testing.assert_frame_equal(read_log(write_file(variant)).requests, expected)
    wide = write_file(data.decode().encode("utf-16"))
    pd.testing.assert_frame_equal(read_log(wide, encoding="utf-16").requests, expected)
    with pytest.raises(ValueError, match="UTF-16"):
        read_log(wide)


def test_read_log_error_names_cause(write_file, format_line, tmp_path):
    (cut := tmp_path / "cut.gz").write_bytes(gzip.compress(format_line().encode() * 50)[:-20])
    cases = {
        tmp_path / "absent.log": "no file",
        cut: "complete",
        write_file([]): "no requests",
        write_file(["hello world"]): "'hello world'.*pattern=",
        write_file(["x" * 300_000]): "characters, is 'xxx",
        write_file([format_line(), "oops", "oops"]): r"2 of 3 lines.*Line 2 .*'oops'.*Expected a Common",
    }
    for path, message in cases.items():
        with pytest.raises(ValueError, match=message):
            read_log(path)


def test_error_in_later_file_is_raised(write_file, format_line):
    with pytest.raises(ValueError, match=r"notes\.txt"):
        read_log(
            [write_file([format_line(at=f"10:00:0{n}")]) for n in range(8)]
            + [write_file(["hello"], "notes.txt")]
        )


def test_result_is_independent_of_block_size_and_job_count(tmp_path, monkeypatch):
    paths = [example_log(tmp_path / f"{seed}.log.gz", 30, seed) for seed in range(2)]
    whole = read_log(paths)
    monkeypatch.setattr("workbench.io.logs.blocks.BLOCK_SIZE", 40_000)
    for n_jobs in 1, 3:
        with joblib.parallel_config(n_jobs=n_jobs):
            log = pickle.loads(pickle.dumps(read_log(paths)))
        for table in "requests", "ledger", "rejected":
            pd.testing.assert_frame_equal(getattr(log, table), getattr(whole, table))


def test_example_log_is_seeded_and_has_noise(tmp_path):
    path = example_log(tmp_path, 200)
    assert path.read_bytes() == example_log(tmp_path / "again.log", 200).read_bytes()
    log = read_log(path)
    sessions = sessionize(log)
    assert "simulated" in sessions.source
    assert len(log.rejected) > 0
    assert (sessions.ledger.requests[:6] > 0).all()
    assert len(sessions) > len(sessions.counts()) == 200


def test_read_log_strips_ansi_codes(write_file, format_line):
    log = read_log(
        write_file(["\x1b[36mweb-1  |\x1b[0m " + format_line(), format_line().replace(" ", "\xa0")])
    )
    assert log.requests.address.tolist() == ["192.0.2.1"] * 2
