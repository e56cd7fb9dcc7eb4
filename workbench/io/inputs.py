"""From any source to text files and typed tables. Formats are detected by the libraries that read them."""

import bz2
import gzip
import io
import json
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timezone
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
lazy from pyarrow.parquet import ParquetFile

from workbench._utils.display import DEFAULT_SOURCE, get_source
from workbench._utils.files import AnyPath
from workbench.io import records
from workbench.io.files import (
    IGNORED_PATH,
    PEEK_SIZE,
    TextFile,
    find_files,
    format_source_name,
    translate_errors,
)
from workbench.io.fork_check import check_thread_pool
from workbench.io.records import ColumnSelector

type Source = AnyPath | Iterable[AnyPath] | pd.DataFrame | pl.DataFrame | pl.LazyFrame

MAX_COMPRESSION_RATIO = 500  # Logs compress 10 to 50 times.
MIN_SIZE_LIMIT = 250_000_000
DECOMPRESSORS: list[Callable] = [gzip.open, bz2.open, partial(lzma.open, format=lzma.FORMAT_XZ), zstd.open]
MAX_HEADER_SIZE = 18  # Bytes after which each decompressor has checked its signature.
PLAIN_TEXT = re.compile(rb"[ -~\s]{64}")  # Not tried with the decompressors, which is slow over many files.
WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}


class TypedTable(NamedTuple):
    """A DataFrame or a Parquet file, in batches."""

    path: Path
    batches: Iterable[pl.DataFrame]
    is_worksheet: bool = False


type Input = TextFile | TypedTable


def open_inputs(source: Source, encoding: str, select: ColumnSelector = list) -> tuple[Iterator[Input], str]:
    """Return the inputs of `source`, and a name for all of them. `select` limits the columns read."""
    check_thread_pool()
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return iter([TypedTable(Path(DEFAULT_SOURCE), [source.lazy().collect()])]), DEFAULT_SOURCE
    if isinstance(source, pd.DataFrame):
        name = get_source(source)
        return iter([TypedTable(Path(name), [_convert_frame(source, select)])]), name
    paths = find_files(source)
    return _open_paths(paths, encoding, select), format_source_name(paths)


@dataclass
class _SizeLimit:
    """The number of bytes to which the rest of one file on disk may decompress."""

    remaining_bytes: int

    def consume(self, byte_count: int) -> None:
        self.remaining_bytes -= byte_count
        if self.remaining_bytes < 0:
            raise ValueError(
                f"An archive exceeds the limit of {MAX_COMPRESSION_RATIO} times its size, and at least "
                f"{MIN_SIZE_LIMIT // 10**6} MB. If you trust it, extract it and read the result."
            )


@dataclass
class _LimitedStream(io.RawIOBase):
    stream: Any
    limit: _SizeLimit

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        byte_count = self.stream.readinto(buffer)
        self.limit.consume(byte_count)
        return byte_count


def _open_paths(paths: list[Path], encoding: str, select: ColumnSelector) -> Iterator[Input]:
    for path in paths:
        with translate_errors(path), path.open("rb", PEEK_SIZE) as stream:
            limit = _SizeLimit(max(MAX_COMPRESSION_RATIO * path.stat().st_size, MIN_SIZE_LIMIT))
            yield from _unpack(path, stream, limit, encoding, select)


def _unpack(
    path: Path, stream: Any, limit: _SizeLimit, encoding: str, select: ColumnSelector
) -> Iterator[Input]:
    """Yield the inputs in a stream, through any nesting of compression and archives."""

    def unpack_member(member_path: Path, member: Any, member_limit: _SizeLimit) -> Iterator[Input]:
        with member, io.BufferedReader(_LimitedStream(member, member_limit), PEEK_SIZE) as member_stream:
            yield from _unpack(member_path, member_stream, member_limit, encoding, select)

    head = stream.peek(PEEK_SIZE)
    candidates = [] if PLAIN_TEXT.match(head) else DECOMPRESSORS
    decompress = next((function for function in candidates if _can_decompress(function, head)), None)
    if decompress:
        yield from unpack_member(path, decompress(stream), limit)
        return
    if _is_tar_header(head):
        member_limit = replace(limit)  # The archive's own bytes count against `limit` already.
        with tarfile.open(fileobj=stream, mode="r|") as tar:
            for entry in tar:
                if entry.isfile() and not IGNORED_PATH.search(entry.name):
                    yield from unpack_member(
                        path / entry.name.lstrip("/"), tar.extractfile(entry), member_limit
                    )
        return
    if b"\0" in head[: tarfile.BLOCKSIZE]:  # The other binary formats need random access.
        stream = stream if stream.seekable() else _open_bytes(stream.read())
        if path.suffix.lower() == ".xls":
            yield from _open_worksheets(path, stream)
            return
        if zipfile.is_zipfile(stream):
            archive = zipfile.ZipFile(stream)
            if WORKBOOK_MEMBERS.intersection(archive.namelist()):
                limit.consume(sum(member.file_size for member in archive.infolist()))
                yield from _open_worksheets(path, stream)
                return
            for name in archive.namelist():
                if not name.endswith("/") and not IGNORED_PATH.search(name):
                    yield from unpack_member(path / name.lstrip("/"), archive.open(name), limit)
            return
        parquet = None
        with suppress(ValueError, OSError):
            parquet = ParquetFile(stream)
        if parquet:
            yield TypedTable(path, _iter_parquet_batches(path, parquet, select))
            return
        stream.seek(0)
    file = TextFile(path, stream, encoding)
    if records.ARRAY_START.match("\n".join(file.first_lines)):
        file = TextFile(path, _open_bytes(records.convert_to_lines(file.read_text()).encode()), "utf-8")
    yield file


def _can_decompress(decompress: Callable, head: bytes) -> bool:
    try:
        decompress(io.BytesIO(head[: 2 * MAX_HEADER_SIZE])).read(1)
    except EOFError:
        return len(head) > MAX_HEADER_SIZE
    except OSError, lzma.LZMAError, zstd.ZstdError:
        return False
    return bool(head)


def _is_tar_header(head: bytes) -> bool:
    with suppress(tarfile.HeaderError):
        return bool(tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "replace"))
    return False


def _open_bytes(data: bytes) -> io.BufferedReader:
    return io.BufferedReader(io.BytesIO(data), PEEK_SIZE)


def _open_worksheets(path: Path, stream: Any) -> Iterator[TextFile]:
    """Yield each worksheet as CSV."""
    stream.seek(0)
    sheets = pl.read_excel(
        stream.read(),
        sheet_id=0,
        has_header=False,
        infer_schema_length=0,
        drop_empty_rows=False,
        raise_if_empty=False,
    )
    sheets = {name: sheet for name, sheet in sheets.items() if len(sheet)}
    for name, sheet in sheets.items():
        stream = _open_bytes(sheet.write_csv(include_header=False).encode())
        yield TextFile(Path(f"{path} [{name}]"), stream, "utf-8", is_worksheet=len(sheets) > 1)


def _iter_parquet_batches(path: Path, parquet: Any, select: ColumnSelector) -> Iterator[pl.DataFrame]:
    leaves = [column.path for column in parquet.schema]
    selected = {
        *(select or list)(leaves),
        *(column.path for column in parquet.schema if column.max_repetition_level),
    }
    with translate_errors(path):
        batches = parquet.iter_batches(1_000_000, columns=[leaf for leaf in leaves if leaf in selected])
        yield from map(pl.DataFrame, batches)


def _convert_frame(frame: pd.DataFrame, select: ColumnSelector) -> pl.DataFrame:
    """Convert to Polars. A named index becomes a column."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns: dict[str, pl.Series] = {}
    for name, values in frame.items():
        columns.setdefault(str(name), _convert_column(values, str(name), select))
    return pl.DataFrame(columns)


def _convert_column(values: pd.Series, name: str, select: ColumnSelector) -> pl.Series:
    first_value = next(iter(values.dropna()), None) if values.dtype == object else None
    if isinstance(first_value, dict | list | tuple | np.ndarray | bytes):
        encoder = json.JSONEncoder(
            default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value)
        )
        text = pl.Series(values.map(encoder.encode, na_action="ignore").astype("str").rename(None))
        return records.decode_column(text, name, select)
    zone = getattr(values.dtype, "tz", None)
    if values.dtype == "category":
        values = values.cat.rename_categories(str)
    # Polars has no time zone for an offset such as +05:30.
    elif values.dtype.kind in "Oc" or (isinstance(zone, timezone) and zone.utcoffset(None).seconds % 3600):
        values = values.astype("str")
    return pl.Series(values)
