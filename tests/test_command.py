import shlex

import pytest

from workbench.cli import START_NOTEBOOK, main


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.log"], "absent.log"),
        (["events.csv", "-o", "events.csv"], "must end in .html"),
        (["events.csv", "--timeout", "soon"], "timeout"),
        (["events.csv", "--column", "visitor=nobody"], "nobody"),
        (["events.csv", "-o", "events.csv/r.html"], "events.csv"),
        (["ambiguous.csv"], "--dayfirst"),
        (["events.csv", "--sequences", "--no-clean"], "--no-clean applies to logs"),
    ],
)
def test_report_failure_prints_one_line_and_writes_nothing(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "events.csv").write_text("user,time,page\n1,2024-01-01 10:00,/a\n")
    (tmp_path / "ambiguous.csv").write_text("user,time,page\n1,01/02/2024 10:00,/a\n")
    assert main(["report", "-q", *arguments]) == 1
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ambiguous.csv", "events.csv"]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["report", "--help"], 0), (["report", "x", "--what"], 2), (["lab", "one", "two"], 2), ([], 2)],
)
def test_help_and_usage_errors_set_exit_status(arguments, status, capsys):
    with pytest.raises(SystemExit) as exit_info:
        main(arguments)
    printed = capsys.readouterr()
    assert (
        exit_info.value.code == status
        and "--help" in printed.out + printed.err
        and printed.err.count("\n") <= 1
    )


@pytest.mark.parametrize(
    ("arguments", "directory", "forwarded_arguments"),
    [
        (["--port", "8899"], "workbench-notebooks", ["--port", "8899"]),
        (["mine", "--port", "8899", "--no-browser"], "mine", ["--port", "8899", "--no-browser"]),
        (["--no-browser", "mine", "--ip=127.0.0.1"], "mine", ["--no-browser", "--ip=127.0.0.1"]),
    ],
)
def test_lab_forwards_unknown_options(tmp_path, monkeypatch, arguments, directory, forwarded_arguments):
    monkeypatch.chdir(tmp_path)
    launches = []
    monkeypatch.setattr("jupyterlab.labapp.LabApp.launch_instance", launches.append)
    assert main(["lab", *arguments]) == 0
    (launch_arguments,) = launches
    assert launch_arguments[0] == f"--ServerApp.root_dir={tmp_path / directory}"
    assert launch_arguments[-len(forwarded_arguments) :] == forwarded_arguments
    assert (tmp_path / directory / START_NOTEBOOK).exists()


def test_flags_suggested_by_errors_resolve_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "workbench.cli.report", lambda sessions, *_, **options: report_calls.append((sessions, options))
    )
    rows = [
        "ann,1710324000,/a,200,page view,x",
        "ann,1710324001,/b,404,page view,x",
        "ann,1710324002,,200,buy,x",
    ]
    (tmp_path / "e.csv").write_text("\n".join(["user,time,page,the code,event,plan", *rows]))
    report_calls = []
    arguments = ["report", "e.csv", "--goal", "order=/thanks,buy", "--compare", "plan"]
    for flag in "--column 'status=the code'", "--views 'page view'":
        assert main(arguments) == 1 and flag in capsys.readouterr().err
        arguments += shlex.split(flag)
    assert main(arguments) == 0 and "the code as status" in capsys.readouterr().err
    ((sessions, options),) = report_calls
    assert sessions.to_lists() == [["a", "order"]] and sessions.details[options["compare"]][0] == "x"


@pytest.mark.filterwarnings("always:.*were rejected")
def test_report_states_rejected_lines_and_replaces_only_with_overwrite(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [f"u{index},{1710324000 + index},/a" for index in range(8)] + ["u,never,/a"] * 2
    (tmp_path / "e.csv").write_text("\n".join(["user,time,page", *rows]))
    (tmp_path / "report.html").write_text("My notes")
    assert main(["report", "e.csv", "--quiet"]) == 1
    assert (tmp_path / "report.html").read_text() == "My notes"
    capsys.readouterr()
    assert main(["report", "e.csv", "--quiet", "--overwrite"]) == 0
    assert "2 of 10 lines" in capsys.readouterr().err
    assert "2 of 10 lines" in (tmp_path / "report.html").read_text("utf-8")
