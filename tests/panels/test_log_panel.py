import pytest

from workbench import panels

ROWS = [
    "ann,2024-03-13 10:00,/a,200,load",
    "ann,2024-03-13 10:01,/b,404,load",
    "ann,2024-03-13 10:02,/c,200,click",
]


@pytest.fixture
def write(tmp_path):
    def write_lines(lines, name):
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    return write_lines


def test_each_option_error_is_resolved_by_a_control(write):
    log_panel = panels.OwnLog(write(["who,time,page,code,event", *ROWS], "e.csv"))
    control = log_panel.controls["visitor_column"]
    assert (
        "“visitor column”" in str(log_panel.error)
        and "who" in control.options
        and control.layout.display is None
    )
    control.value = "who"
    for label in "status column: code", "page views: load":
        assert label in str(log_panel.error) and "=" not in str(log_panel.error)
        assert log_panel._reading_options.button_row.children[0].description == label
        log_panel._reading_options.button_row.children[0].click()
    assert log_panel.sessions.to_lists() == [["a"]] and not log_panel._reading_options.button_row.children
    assert (
        "who as visitor" in log_panel.get_output().text
        and log_panel.controls["pattern"].layout.display == "none"
    )
    assert panels.OwnLog(**log_panel.settings).sessions.to_lists() == [["a"]]
    log_panel.set(goals="out: click", rules="x: /nowhere")
    assert log_panel.sessions.goals == ["out"] and "match nothing: x: /nowhere" in log_panel.get_output().text


def test_sequence_file_needs_no_options(write):
    log_panel = panels.OwnLog(write(["id,T1,T2", "1,a,b", "2,b,NA"], "s.csv"))
    assert log_panel.sessions.to_lists() == [["a", "b"], ["b"]]
    with pytest.raises(ValueError, match="already names its categories"):
        log_panel.set(rules="x: /a").get_output()


def test_email_addresses_reach_neither_the_output_nor_the_snapshot(write):
    line = '10.0.0.{0} - - [13/Mar/2024:10:00:00 +0000] "GET {1} HTTP/1.1" 200 5'
    lines = [line.format(n, page) for n in range(60) for page in ("/a", "/u/ann@example.com")]
    panel = panels.OwnLog(write([*lines, "broken bob@example.com"], "access.log"), rules="a: /a")
    for view, expected in ("Lines", "broken"), ("Categories", "/u/"):
        snapshot = panel.set(view=view).wait()._view.canvas.snapshot.value
        assert expected in snapshot and "example.com" not in snapshot + panel.table.to_csv()
    lines = [line.format(n, "/ann@example.com/x") for n in range(6)]
    canvas = panels.OwnLog(write(lines, "small.log"), view="Categories").wait()._view.canvas
    assert "example.com" not in canvas.content.value + canvas.snapshot.value
    unreadable = panels.OwnLog(write(["<{ bob@example.com 10:00"], "other.log"))
    assert unreadable.error and "example.com" not in unreadable._view.body.value
