"""From what the user names to paths, and from an open file to its text."""

import glob
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from workbench._utils.errors import Option, OptionError
from workbench._utils.files import AnyPath

CHUNK_SIZE = 1 << 16  # Characters.
MAX_LINE_LENGTH = 10_000_000
PEEK_SIZE = 1 << 18  # Bytes from which a file's format is detected.
CONTROL_CODES = r"\x00+|\x1b\[[0-9;]*m"
# Hidden files, earlier reports, and the file with which AWS tests its permission to write logs.
IGNORED_PATH = re.compile(
    r"(?:^|/)(?:\.[^./]|~\$|__MACOSX/|Thumbs\.db|desktop\.ini|ELB\w+LogTestFile$)|\.html$"
)


def find_files(source: AnyPath | Iterable[AnyPath]) -> list[Path]:
    """Return the files of a path, a directory, a glob or a list of these. `log.2` precedes `log.10`."""
    names = [source] if isinstance(source, str | bytes) or not isinstance(source, Iterable) else list(source)
    if not names or not all(isinstance(name, str | os.PathLike) and str(name) for name in names):
        raise ValueError(
            f"source must be a file, a directory, a glob or a list of these; got {source!r:.80}."
        )
    files = []
    for name in names:
        path = Path(name).expanduser()
        if path.is_dir():
            matches = [
                match
                for match in path.rglob("*")
                if not IGNORED_PATH.search(match.relative_to(path).as_posix())
            ]
        else:
            matches = [path] if path.exists() else list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        matches = [match for match in matches if not match.is_dir()]
        if not matches:
            raise ValueError(f"There is no file at {path}. The working directory is {Path.cwd()}.")
        files += sorted(
            matches, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), str(file))
        )
    return files


def format_source_name(paths: Sequence[Path]) -> str:
    """Return a name for figure titles, without the addresses that load balancers put in file names."""
    masked = (re.sub(r"\d{1,3}(\.\d{1,3}){3}|[\w.+-]+@[\w-]+", "…", path.name) for path in paths)
    names = list(dict.fromkeys(masked))
    return " and ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1:,} more files"


@dataclass(frozen=True)
class TextFile:
    """An open file, archive member or worksheet. It can be read once."""

    path: Path
    stream: io.BufferedReader
    encoding: str
    is_worksheet: bool = False

    @cached_property
    def first_lines(self) -> list[str]:
        """The first lines, which are not consumed."""
        with translate_errors(self.path):
            text = self.stream.peek(PEEK_SIZE).decode(self.encoding, "backslashreplace")
        if text.startswith((r"\xff\xfe", r"\xfe\xff")):
            raise OptionError(f"{self.path.name} is UTF-16 text. Pass ", Option("encoding", "utf-16"), ".")
        text = remove_control_codes(text).replace("\ufeff", "")
        return text.replace("\r\n", "\n").replace("\r", "\n").split("\n", 200)[:200]

    @contextmanager
    def open_text(self, errors: str = "strict") -> Iterator[io.TextIOWrapper]:
        """Decode the stream, with universal newlines."""
        with translate_errors(self.path), io.TextIOWrapper(self.stream, self.encoding, errors) as text:
            yield text

    def read_text(self) -> str:
        """Return the whole text."""
        with self.open_text() as text:
            return remove_control_codes(text.read())

    def iter_chunks(self) -> Iterator[bytes]:
        """Yield whole lines in UTF-8. A line is truncated once it exceeds `MAX_LINE_LENGTH`."""
        with self.open_text("backslashreplace") as text:
            while chunk := text.read(CHUNK_SIZE):
                remainder = text.readline(MAX_LINE_LENGTH + 1)
                yield remove_control_codes(f"{chunk}{remainder}".removesuffix("\n") + "\n").encode()
                while remainder and not remainder.endswith("\n"):
                    remainder = text.readline(CHUNK_SIZE)


def split_lines(*chunks: bytes, strip: bool = True) -> pl.Series:
    """Return the lines of UTF-8 text. Stripping them makes a copy."""
    # The leading newline keeps Polars from taking the text for a compressed file.
    lines = pl.read_lines(b"".join([b"\n", *chunks])).to_series()[1:].rechunk()
    return lines.str.strip_chars(" \ufeff\x1a") if strip else lines


def remove_control_codes(text: str) -> str:
    """Remove the NUL bytes that a crash leaves and ANSI color codes, and replace no-break spaces."""
    if "\0" in text or "\x1b" in text:
        text = re.sub(CONTROL_CODES, "", text)
    return text.replace("\xa0", " ")


@contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    """Turn the errors of any decoder or decompressor into a `ValueError` that names the file."""
    try:
        yield
    except (UnicodeError, LookupError) as error:
        raise OptionError(
            f"{path.name} cannot be read as text ({error}). Save it as UTF-8, or name its encoding, as in ",
            Option("encoding", "cp1252"),
            ".",
        ) from None
    except Exception as error:
        if type(error) in (ValueError, MemoryError) or isinstance(error, OptionError):
            raise
        raise ValueError(
            f"{path.name} cannot be read ({error!s:.200}). Check that it is complete and readable."
        ) from None
