"""Atomic writes that protect the user's files, and the location of the bundled files.

A save replaces only a file that the workbench wrote and that is unchanged since. Each write is recorded as
an empty marker file in the user's state directory, named by a hash of the path and the content. The output
and its directory thus hold no metadata, no file system feature is required, and writers need no lock.
"""

import filecmp
import hashlib
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

lazy import platformdirs

from workbench._utils.errors import Option, OptionError

AnyPath = str | os.PathLike[str]


@contextmanager
def write_atomically(path: AnyPath, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` if the block raises no exception.

    The block creates a file there, or a directory if `path` does not exist. An existing file with identical
    content is left untouched. Any other must pass `check_replaceable`.
    """
    target = Path(path).expanduser().resolve()
    # On Windows, the output would inherit the owner-only permissions of a directory from `tempfile`.
    temporary_directory = target.with_name(f".writing-{uuid4().hex[:12]}")
    temporary_path = temporary_directory / target.name
    temporary_directory.mkdir(parents=True)
    try:
        yield temporary_path
        if target.is_file() and filecmp.cmp(temporary_path, target, shallow=False):
            return
        check_replaceable(path, overwrite)
        if temporary_path.is_file():
            _record_write(target, temporary_path)
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def check_replaceable(path: AnyPath, overwrite: bool = False) -> None:
    """Raise ValueError unless `path` is absent, empty, or unchanged since the workbench wrote it.

    `overwrite` allows any writable file. Call this before a long computation to fail early.
    """
    target = Path(path).expanduser().resolve()
    if not target.exists():
        return
    if not target.is_file():
        raise ValueError(f"{path} is a directory or a special file; the path must name a regular file.")
    status = target.stat()
    # A rename ignores the file's permissions, and `os.access` ignores them for root.
    if not (status.st_mode & stat.S_IWUSR and os.access(target, os.W_OK)):
        raise ValueError(f"{path} is read-only. Choose another path, or make the file writable.")
    if not overwrite and status.st_size and not is_own_output(target):
        raise OptionError(
            f"{path} exists and is not an unmodified output of the workbench. Choose another path, or pass ",
            Option("overwrite", True),
            " to replace it.",
        )


def is_own_output(path: Path) -> bool:
    """Return whether the workbench wrote the file at `path`, and it is unchanged since."""
    target = path.resolve()
    return target.is_file() and _get_marker_path(target, target).exists()


def _record_write(target: Path, content_path: Path) -> None:
    marker_path = _get_marker_path(target, content_path)
    with suppress(OSError):  # A read-only home directory must not prevent the save.
        marker_path.parent.mkdir(parents=True, exist_ok=True)
        marker_path.touch()


def _get_marker_path(target: Path, content_path: Path) -> Path:
    """Return the path of the marker for a write of `content_path`'s bytes to `target`."""
    with content_path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(b"\0" + os.fsencode(os.path.normcase(target)))
    return platformdirs.user_state_path("webusage-workbench", appauthor=False) / "writes" / digest.hexdigest()


def get_bundled_directory(name: str) -> Path:
    """Return the "data" or "notebooks" directory, of an installed package or of a checkout."""
    package_directory = Path(__file__).resolve().parents[1]
    bundled_directory = package_directory / "bundled"
    return (bundled_directory if bundled_directory.is_dir() else package_directory.parent) / name
