"""From inputs to blocks of bounded size that can be parsed independently."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import batched, chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from workbench._utils.errors import Option
from workbench.io.columns import Columns, UnknownLayoutError
from workbench.io.delimited import CONTINUATION, find_header, iter_rows
from workbench.io.files import CONTROL_CODES, TextFile, split_lines
from workbench.io.inputs import Input, TypedTable
from workbench.io.logs import formats
from workbench.io.logs.formats import REASON, TEXT, DelimitedFormat, Format
from workbench.io.logs.sources import find_missing_fields, resolve_log_columns
from workbench.io.records import ColumnSelector

BLOCK_SIZE = 20 << 20  # Bytes of text, plus `LINE_OVERHEAD` for each line.
LINE_OVERHEAD = 200
ROWS_PER_CHUNK = 20_000
BLANK_LINE = r"^[ \t\x1a\x1f\ufeff]*$"
REJECTED = "rejected: "
OUTCOME = pl.col("outcome")

type Chunk = bytes | pl.Series | pl.DataFrame


@dataclass
class Block:
    """Chunks of one format. `spans` has the file index, the lines above and the line count of each."""

    format: Format
    file_name: str
    chunks: list = field(default_factory=list)
    spans: list[tuple[int, int, int]] = field(default_factory=list)
    size: float = 0

    def parse(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return `file`, `line`, `text` and `outcome` (null for a possible request), and the cells."""
        file_indices, offsets, counts = np.array(self.spans, np.int32).T
        numbers = np.arange(1, counts.sum() + 1, dtype=np.int32)
        numbers += np.repeat(offsets - counts.cumsum() + counts, counts)
        lines = pl.DataFrame({"file": np.repeat(file_indices, counts), "line": numbers})
        first_chunk = self.chunks[0]
        if isinstance(first_chunk, pl.DataFrame):
            return lines.with_columns(text=None, outcome=None), first_chunk
        text = (
            split_lines(*self.chunks, strip=not self.format.allows_padding)
            if isinstance(first_chunk, bytes)
            else pl.concat(self.chunks)
        )
        self.chunks.clear()  # The caller may still refer to this block.
        limit = self.format.max_line_length
        is_too_long = text.str.len_bytes() > limit
        short_text = text.set(is_too_long, "") if is_too_long.any() else text
        cells = self.format.parse(short_text.to_frame("text").with_row_index("line"))
        reason = cells.drop_in_place(REASON).set(is_too_long, f"longer than {limit:,} characters")
        outcome = (
            pl.when(TEXT == CONTINUATION).then(pl.lit("continues the row above"))
            .when(TEXT.str.contains(BLANK_LINE)).then(pl.lit("blank"))
            .when(self.format.is_comment()).then(pl.lit("header or comment"))
            .otherwise(REJECTED + pl.lit(reason))
        )  # fmt: skip
        return lines.with_columns(text=text).with_columns(outcome=outcome), cells


def iter_blocks(
    inputs: Iterable[Input],
    pattern: Format | None,
    columns: Columns,
    select: ColumnSelector,
    paths: list[Path],
) -> Iterator[Block]:
    """Yield blocks, and append each input to `paths`. Small files share a block, which has a fixed cost."""
    block = None
    for file_index, content in enumerate(inputs):
        paths.append(content.path)
        offset = 0
        for line_format, chunk in _iter_chunks(content, pattern, columns, select):
            if block and (block.size >= BLOCK_SIZE or line_format != block.format):
                yield block
                block = None
            block = block or Block(line_format, content.path.name)
            line_count, byte_count = _measure_chunk(chunk)
            block.chunks.append(chunk)
            block.spans.append((file_index, offset, line_count))
            block.size += byte_count + LINE_OVERHEAD * line_count
            offset += line_count
    if block:
        yield block


def _measure_chunk(chunk: Chunk) -> tuple[int, float]:
    """Return the number of lines and of bytes."""
    if isinstance(chunk, bytes):
        return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n"))), len(chunk)
    return len(chunk), chunk.estimated_size()


def _iter_chunks(
    content: Input, pattern: Format | None, columns: Columns, select: ColumnSelector
) -> Iterator[tuple[Format, Chunk]]:
    if isinstance(content, TypedTable):
        yield from ((Format(), batch) for batch in content.batches)  # A new format starts a new block.
        return
    head = content.first_lines
    line_format = pattern or formats.detect_format(head, select) or _detect_table(content, head, columns)
    if isinstance(line_format, DelimitedFormat):
        yield from ((line_format, rows) for rows in _iter_row_chunks(content, line_format))
        return
    for chunk in content.iter_chunks():
        yield line_format, chunk
        line_format = line_format.advance(chunk)


def _iter_row_chunks(file: TextFile, line_format: DelimitedFormat) -> Iterator[pl.Series]:
    """Yield one row per line. The header and the lines above it become comments."""
    header = line_format.header
    with file.open_text() as text:
        rows = iter_rows(islice(text, header.line_number, None), header, file.path.name)
        for chunk in batched(chain("#" * header.line_number, rows), ROWS_PER_CHUNK, strict=False):
            rows_text = pl.Series(chunk).str.replace_all(CONTROL_CODES, "").str.replace_all("\xa0", " ")
            yield rows_text.str.strip_chars(" \ufeff\x1a")


def _detect_table(file: TextFile, head: list[str], columns: Columns) -> Format:
    """Return the delimited format of a table, whose header may lack required fields."""
    first_line = next((line for line in head if line.strip()[:1] not in ("", "#")), None)
    if first_line is None:
        return formats.CommonFormat()

    def has_fields(names: list[str]) -> bool:
        return not find_missing_fields(resolve_log_columns(names, columns)[1], columns)

    header = find_header(head, has_fields)
    fields = resolve_log_columns(header.names, columns)[1]
    is_complete = not find_missing_fields(fields, columns)
    if file.is_worksheet and not is_complete:
        return formats.SkippedWorksheet()
    if len(header.names) < 2 or (header.delimiter == " " and not is_complete):
        raise UnknownLayoutError(
            f"{file.path.name} is not in a known format. "
            f"Its first line, of {len(first_line):,} characters, is "
            f"{first_line!r:.200}. Expected a log, or a table with visitor, time and page columns. "
            "Describe other lines as in ",
            Option("pattern", "{address} [{time}] {page}"),
            ".",
        )
    return DelimitedFormat(
        header, max((header.names.index(names[0]) for names in fields.values()), default=0)
    )
