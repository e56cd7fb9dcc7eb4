"""A save replaces only an unmodified output of the workbench, unless `overwrite=True`."""

import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import plotly.graph_objects as go
import pytest

import workbench as wb
from workbench._utils.files import write_atomically

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX")


def save_table(path, size, **options):
    return wb.save_table(pd.DataFrame({"views": range(size)}), path, **options)


def save_figure(path, size, **options):
    return wb.save_figure(go.Figure(go.Bar(y=[size])), path, **options)


def save_sequences(path, size, **options):
    return wb.write_sequences(wb.Sessions.from_lists([["a", "b"]] * size), path, **options)


SAVE_FUNCTIONS = {
    "table.csv": save_table,
    "table[1].parquet": save_table,
    "table.tex": save_table,
    "figure.html": save_figure,
    "sequences.txt.gz": save_sequences,
    "example.log": wb.example_log,
}


def write_text(path, text, overwrite=False):
    with write_atomically(path, overwrite) as temporary_path:
        temporary_path.write_text(text)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "output.txt"


@pytest.mark.parametrize(("name", "save"), SAVE_FUNCTIONS.items())
def test_save_replaces_user_file_only_with_overwrite(tmp_path, name, save):
    path = tmp_path / name
    path.write_bytes(b"user data")
    with pytest.raises(ValueError, match="overwrite=True"):
        save(path, 2)
    assert path.read_bytes() == b"user data"
    first_output = save(path, 2, overwrite=True).read_bytes()
    assert first_output != b"user data"
    assert save(path, 3).read_bytes() != first_output
    assert list(tmp_path.iterdir()) == [path]


def test_output_of_another_process_is_replaced(path):
    code = """if True:
        from workbench._utils.files import write_atomically
        with write_atomically("output.txt") as path:
            path.write_text("first")
    """
    subprocess.run([sys.executable, "-c", code], cwd=path.parent, check=True)
    write_text(path, "second")
    assert path.read_text() == "second"


def test_edit_with_same_size_and_timestamp_is_detected(path):
    write_text(path, "aaa")
    status = path.stat()
    path.write_text("aba")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(ValueError, match="overwrite=True"):
        write_text(path, "ccc")
    assert path.read_text() == "aba"


def test_backup_copy_of_output_is_protected(path):
    write_text(path, "first")
    backup_path = path.copy(path.with_name("backup.txt"))
    with pytest.raises(ValueError, match="overwrite=True"):
        write_text(backup_path, "second")


def test_identical_user_file_is_accepted_and_stays_protected(path):
    path.write_text("same")
    write_text(path, "same")
    with pytest.raises(ValueError, match="overwrite=True"):
        write_text(path, "different")


def test_empty_file_is_replaced(path):
    path.touch()
    write_text(path, "text")
    assert path.read_text() == "text"


def test_file_created_during_write_is_protected(path):
    with pytest.raises(ValueError, match="overwrite=True"), write_atomically(path) as temporary_path:
        temporary_path.write_text("output")
        path.write_text("user data")
    assert path.read_text() == "user data"


def test_files_in_written_directory_are_protected(tmp_path):
    with write_atomically(tmp_path / "upload") as directory:
        directory.mkdir()
        (directory / "events.csv").write_text("user data")
    with pytest.raises(ValueError, match="overwrite=True"):
        write_text(tmp_path / "upload" / "events.csv", "output")


@pytest.mark.parametrize("overwrite", [False, True])
def test_read_only_file_is_never_replaced(path, overwrite):
    write_text(path, "first")
    path.chmod(stat.S_IREAD)
    with pytest.raises(ValueError, match="read-only"):
        write_text(path, "second", overwrite)
    assert path.read_text() == "first"


@pytest.mark.parametrize("create", ["mkdir", pytest.param("mkfifo", marks=posix_only)])
def test_directory_or_special_file_is_never_replaced(path, create):
    getattr(os, create)(path)
    with pytest.raises(ValueError, match="regular file"):
        write_text(path, "text", overwrite=True)


@posix_only
def test_replacement_keeps_symlink_and_permissions(path):
    write_text(path, "first")
    path.chmod(0o600)
    link = path.with_name("link.txt")
    link.symlink_to(path)
    write_text(link, "second")
    assert link.is_symlink() and path.read_text() == "second"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_output_stays_replaceable_after_failed_rename(path, monkeypatch):
    def fail_rename(self, target):
        raise PermissionError("The file is open in another program.")  # As on Windows.

    write_text(path, "first")
    with monkeypatch.context() as patch, pytest.raises(PermissionError):
        patch.setattr(Path, "replace", fail_rename)
        write_text(path, "second")
    write_text(path, "third")
    assert path.read_text() == "third"


@posix_only
def test_concurrent_writers_leave_one_complete_output(path):
    texts = [str(number) * 1000 for number in range(40)]
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda text: write_text(path, text), texts))
    assert path.read_text() in texts
    assert list(path.parent.iterdir()) == [path]


def test_save_succeeds_without_writable_state_directory(path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_state_path", lambda *_, **__: blocking_file)
    blocking_file = path.with_name("file")
    blocking_file.touch()
    write_text(path, "first")
    with pytest.raises(ValueError, match="overwrite=True"):
        write_text(path, "second")
    assert path.read_text() == "first"


@posix_only
def test_full_disk_leaves_previous_outputs_intact(tmp_path):
    code = """if True:
        import resource
        import plotly.graph_objects as go
        import workbench as wb
        sessions = wb.datasets.simulate_msnbc(400)
        model = wb.MarkovMixture(3).fit(sessions)
        labels = wb.session_labels(model, sessions)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
        for save, value, name in [
            (wb.save_model, model, "a.json"), (wb.save_table, labels, "b.csv"),
            (wb.save_table, labels, "c.parquet"), (wb.save_figure, go.Figure(), "d.html"),
            (wb.report, sessions[:20], "e.html"),
        ]:
            try:
                save(value, name)
            except OSError:
                print(name)
    """
    names = ["a.json", "b.csv", "c.parquet", "d.html", "e.html"]
    for name in names:
        write_text(tmp_path / name, "previous")
    process = subprocess.run([sys.executable, "-B", "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert process.stdout.split() == names, process.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(names, "previous")
