"""Line formats. Each splits a frame with `line` and `text` into named cells, one row per line."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from workbench._utils.errors import Option, OptionError
from workbench.io.columns import Columns
from workbench.io.delimited import CELL_SEPARATOR, Header
from workbench.io.factorization import factorize
from workbench.io.files import MAX_LINE_LENGTH
from workbench.io.logs.addresses import PRIVATE
from workbench.io.logs.sources import SOURCES, VOCABULARY, find_missing_fields, resolve_log_columns
from workbench.io.records import ALL_NULL, ColumnSelector, decode_objects
from workbench.io.values import FORMULA

TEXT = pl.col("text")
CELLS = pl.col("cells").list
REASON = "\0reason"  # The column beside the cells that says why a line is rejected.
MISMATCH = pl.lit("does not fit the format")
TRUNCATED = pl.lit("cut short")
SKIPPED_WORKSHEET = "in a worksheet without the required columns"

ADDRESS = r"(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}(?::[0-9]+)?|\[?(?:[[:xdigit:]]*:){2}[[:xdigit:]:.]*(?:\]:\d+)?)"
# After the agent. Upstream servers are logged there too: as ua="…", or with a port after an empty "-".
FORWARDED = rf'(?:^[ "]|[\s:]"|(?i:xff|fwd|for\w*|ip)="?)((?:unknown, *)*{ADDRESS}(?:, *[^\s",]+)*)(?:"| |$)'
UPSTREAM = r'"-" .*"[0-9.]+:[0-9]+"'
# From syslog, Docker, Kubernetes or grep.
LINE_PREFIX = r"(?:.*[:|] +|\S+ std(?:out|err) F |\[pod/\S+ |[^\s:]*[._]log(?:[.-][^\s:]*)?:)?"
# What precedes the time. The client may be a forwarded-for list, and the user may contain spaces.
ORIGIN = (
    rf"^[ \ufeff]*{LINE_PREFIX}(?:(?P<host>[^\s,]+) +)??(?P<address>[^\s,]+(?:, *[^\s,]+)*) +"
    r"(?:\((?P<forwarded>[^)]*)\) +)?"
    r"(?:- +(?P<visitor>[^-].*|-)|\S+ +(?P<login>[^\s-]\S*)|(?:[^\s.:]+|\S+\.[a-z]+(?::[0-9]+)?) +-) +\[$"
)
REQUIRED_CELLS = "address", "visitor", "time", "request", "status", REASON
TEMPLATE_PATTERNS = {"status": r"[0-9]{3}|-", "time": r"\S+(?: [0-9]{1,2}:\S+)?(?: [+-][0-9]{4})?|.*?"}


class Format:
    """The base of all formats. `expected` describes a valid line."""

    name = ""
    has_fixed_columns = False  # Then their values need no inspection.
    allows_padding = False  # Then its lines need no stripping.
    expected = "a row with a visitor, a time and a page"
    max_line_length = 100_000

    def parse(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Return the cells of each line, and `REASON`."""
        raise NotImplementedError

    def is_comment(self) -> pl.Expr:
        return TEXT.str.starts_with("#")

    def advance(self, chunk: bytes) -> Format:
        """Return the format of the lines after `chunk`."""
        return self


@dataclass(frozen=True)
class CommonFormat(Format):
    """Common and Combined, with or without a leading virtual host and trailing fields.

    Splitting at the quotes is several times faster than one regular expression over the whole line.
    """

    name = "Common or Combined log"
    has_fixed_columns = True
    allows_padding = True
    expected = 'a Common or Combined line: 192.0.2.1 - - [31/Jan/2024:09:00:00 +0000] "GET / HTTP/1.1" 200 5'
    SIGNATURE = r'^(?:\[pod/)?[^"\[{]*(?:\[[0-9a-fA-F:.]+\][^"\[]*)*(?:"" )?\[[^\]]{10,40}\] +"'
    RESPONSE = r"^ +(?:[0-9]{3}|-) +(?:[0-9]+|-)(?: |$)"
    PARTIAL_LINE = r'\[[0-9]{2}/[^"]*(?:"[^"]*(?:"[ 0-9]*)?)?$'
    ESCAPES = frozendict({"\\\\": r"\x5c", '\\"': r"\x22", ' "" [': " - ["})  # The last is an empty user.
    STRAY_QUOTE = r'^([^"]*"[A-Z]+ [^" ]*)"([^ ]*(?: HTTP/[0-9.]+)?" [0-9]{3} )'
    MAX_STRAY_QUOTES = 4

    def parse(self, lines: pl.DataFrame) -> pl.DataFrame:
        text = lines["text"]
        if text.str.contains(r'\\"|"" \[').any():
            text = text.str.replace_many(self.ESCAPES)
        for _ in range(self.MAX_STRAY_QUOTES):
            head, request, response, referrer, gap, agent, tail = text.str.splitn('"', 7).struct.unnest()
            is_invalid = ~response.str.contains(self.RESPONSE).fill_null(False)
            invalid_rows = is_invalid.arg_true()
            repaired = text[invalid_rows].str.replace(self.STRAY_QUOTE, "$1%22$2")
            if repaired.equals(text[invalid_rows]):
                break
            text = text.clone().scatter(invalid_rows, repaired)
        is_misplaced = text.head(200).str.contains(' "?Mozilla/') & ~agent.head(200).str.contains(
            "Mozilla/"
        ).fill_null(False)
        if is_misplaced.mean() > 0.5:  # type: ignore[operator]
            raise OptionError(
                "The user agent is not the third quoted field, as in Combined lines. "
                "Describe the lines as in ",
                Option("pattern", '{address} - {visitor} [{time}] "{request}" {status} {size} "{agent}"'),
                ".",
            )
        time = head.str.split("[").list.last()
        origin = _parse_origin(head.str.strip_suffix(time))
        # In a line that was truncated and joined with the next, a field ends with the next line's time.
        is_truncated = referrer.str.ends_with("] ") | agent.str.ends_with("] ")
        is_truncated |= (referrer.is_not_null() & gap.is_null()) | (agent.is_not_null() & tail.is_null())
        is_truncated.scatter(invalid_rows, repaired.str.contains(self.PARTIAL_LINE))
        reason = pl.when(is_truncated).then(TRUNCATED).when(is_invalid | origin["address"].is_null())
        cells = origin.with_columns(
            reason.then(MISMATCH).alias(REASON),
            time=time,
            request=request,
            status=response.str.strip_chars_start().str.head(3),
            referrer=referrer,
            agent=agent,
        )
        if tail.str.len_bytes().sum():
            forwarded = pl.coalesce("forwarded", tail.str.replace(UPSTREAM, "").str.extract(FORWARDED))
            cells = cells.with_columns(purpose=tail.str.extract("(prefetch)"), forwarded=forwarded)
        return cells.drop(values.name for values in cells.drop(REQUIRED_CELLS) if not values.count())


def _parse_origin(origin: pl.Series) -> pl.DataFrame:
    codes, distinct = factorize(origin.to_frame())
    host = pl.col("host")
    # A public address before a private one is the client of a proxy, and not a virtual host.
    is_proxied = host.str.contains("^[0-9.]+$") & ~host.str.contains(PRIVATE)
    is_proxied &= pl.col("address").str.contains(PRIVATE)
    fields = distinct.to_series().str.extract_groups(ORIGIN).struct.unnest()
    return fields.select(
        "address",
        visitor=pl.coalesce("visitor", "login"),
        forwarded=pl.coalesce("forwarded", pl.when(is_proxied).then(host)),
        host=pl.when(~is_proxied).then(host),
    )[codes]


@dataclass(frozen=True)
class PatternFormat(Format):
    """Lines that match a regular expression with named groups."""

    regex: str
    expected: str = ""
    name = "your pattern"

    def parse(self, lines: pl.DataFrame) -> pl.DataFrame:
        groups = lines["text"].str.extract_groups(self.regex).struct.unnest()
        return groups.with_columns(pl.when(ALL_NULL).then(MISMATCH).alias(REASON))


def compile_pattern(pattern: str, columns: Columns) -> PatternFormat:
    """Compile a regular expression, or a template with {name} or nginx's $name for each field."""
    regex = pattern if re.search(r"\(\?P?<\w+>", pattern) else _translate_template(pattern, columns)
    try:
        names = pl.Series([""]).str.extract_groups(regex).struct.fields
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"pattern is not valid (look-around is not supported): {error}") from None
    missing_fields = find_missing_fields(resolve_log_columns(names, columns)[1], columns)
    if missing_fields:
        raise OptionError(
            f"pattern lacks {' and '.join(missing_fields)}. The fields are {', '.join(VOCABULARY)}, as in ",
            Option("pattern", "{address} [{time}] {page}"),
        )
    return PatternFormat(regex, f"a line that matches {pattern}")


def _translate_template(template: str, columns: Columns) -> str:
    pieces = re.split(r"(\$?\{\w*\}|\$\w+)", template.strip())
    names = [piece.strip("${}") for piece in pieces[1::2]]
    literals = [" +".join(map(pl.escape_regex, re.split(" +", piece))) for piece in pieces[::2]]
    field_by_name = {
        name: field
        for field, matched_names in resolve_log_columns(names, columns)[1].items()
        for name in matched_names
    }
    regex = "^" + literals[0]
    for index, (name, literal) in enumerate(zip(names, literals[1:], strict=True)):
        value = TEMPLATE_PATTERNS.get(field_by_name.get(name, ""), ".*?") if literal[:1] in " " else ".*?"
        group = f"?P<{name}>" if name.isidentifier() and name not in names[:index] else "?:"
        regex += f"({group}{value}){literal}"
    return regex + ("$" if regex.endswith(".*?)") else r"(?:\s.*)?$")


@dataclass(frozen=True)
class W3CFormat(Format):
    """The extended format of IIS and CloudFront. `header` is the #Fields line in force."""

    header: str = ""
    name = "W3C log"
    expected = "a W3C line with a value for each name in the #Fields line above it"

    def advance(self, chunk: bytes) -> W3CFormat:
        headers = re.findall(b"#Fields:.*", chunk)
        return W3CFormat(headers[-1].decode().strip()) if headers else self

    def parse(self, lines: pl.DataFrame) -> pl.DataFrame:
        header = pl.when(TEXT.str.starts_with("#Fields:")).then(TEXT).forward_fill().fill_null(self.header)
        groups = lines.with_columns(header=header).partition_by("header")
        return pl.concat(map(self._parse_group, groups), how="diagonal").sort("line").drop("line")

    def _parse_group(self, lines: pl.DataFrame) -> pl.DataFrame:
        names = lines["header"][0].split(":", 1)[-1].split()
        has_tabs = 2 * lines["text"].str.contains("\t").sum() >= lines.remove(self.is_comment()).height
        cells = TEXT.str.split("\t") if has_tabs else TEXT.str.extract_all(r'"(?:[^"]|"")*"|\S+')
        values = {
            name: CELLS.get(index, null_on_oob=True).str.strip_chars('"') for index, name in enumerate(names)
        }
        if "time" in values:
            values["time"] += "Z"  # The format prescribes UTC; local times have other field names.
        values[REASON] = pl.when(CELLS.len() < len(names)).then(TRUNCATED)
        return lines.with_columns(cells=cells).select("line", **values)


@dataclass(frozen=True)
class JsonFormat(Format):
    """One JSON object per line, of which the paths that `select` returns are decoded."""

    select: ColumnSelector
    name = "JSON lines"
    expected = "a JSON object with a visitor, a time and a page"
    max_line_length = MAX_LINE_LENGTH  # One object may hold all events of a visit.

    def parse(self, lines: pl.DataFrame) -> pl.DataFrame:
        text = lines["text"].str.strip_suffix(",")
        if text.str.contains("\\x", literal=True).any():  # nginx writes \xhh, which JSON does not have.
            text = text.str.replace_all(r"\\(\\)|\\(x)", r"\\$2")
        is_opened = text.str.starts_with("{")
        is_closed = text.str.ends_with("}")
        cells = decode_objects(text.set(~(is_opened & is_closed), None), self.select)
        reason = pl.when(is_opened & ~is_closed).then(TRUNCATED).when(ALL_NULL).then(MISMATCH)
        return cells.with_columns(reason.alias(REASON))


@dataclass(frozen=True)
class DelimitedFormat(Format):
    """Rows from `delimited.iter_rows`, which must reach the column at `last_used_index`."""

    header: Header
    last_used_index: int = 1

    def is_comment(self) -> pl.Expr:
        """Comments, and rows that repeat the header, as in concatenated files."""
        return TEXT.str.contains(r"^#(?:\s|$)") | TEXT.eq(CELL_SEPARATOR.join(self.header.names))

    def parse(self, lines: pl.DataFrame) -> pl.DataFrame:
        names = self.header.names
        values = {
            re.sub(f"^'({FORMULA})", r"\1", name): CELLS.get(names.index(name), null_on_oob=True)
            for name in names
        }
        has_extra_cells = CELLS.slice(len(names)).list.join("").str.strip_chars() != ""
        reason = pl.when(has_extra_cells).then(pl.lit("more cells than the header"))
        values[REASON] = reason.when(CELLS.len() <= self.last_used_index).then(TRUNCATED)
        text = lines["text"]
        if text.str.contains("'", literal=True).any():
            text = text.str.replace_all(f"(^|{CELL_SEPARATOR})'({FORMULA})", "$1$2")
        rows = lines.with_columns(cells=text.str.split(CELL_SEPARATOR))
        # Under another header, the columns would be mistaken for each other.
        headers = rows.filter(CELLS.first().is_in(list(filter(None, names)))).remove(self.is_comment())
        other_headers = headers.filter(CELLS.set_intersection(pl.lit(names)).list.len() >= 3)["cells"]
        if len(other_headers):
            cells = other_headers[0]
            raise ValueError(
                f"The table has a second header, {cells.to_list()!s:.200}. Save each part as its own file."
            )
        return rows.select(**values)


class SkippedWorksheet(Format):
    """Rejects every line."""

    def parse(self, lines: pl.DataFrame) -> pl.DataFrame:
        return lines.with_columns(pl.lit(SKIPPED_WORKSHEET).alias(REASON))


VENDOR_FORMATS = {
    row["line_start"]: PatternFormat(row["line_start"] + row["line_end"], f"a line as from {name}")
    for name, row in SOURCES.items()
    if "line_start" in row
}


def detect_format(lines: Sequence[str], select: ColumnSelector) -> Format | None:
    """Return the format that most of these lines have, or None."""
    if any(line.lstrip().startswith("#Fields:") for line in lines):
        return W3CFormat()
    formats = {
        CommonFormat.SIGNATURE: CommonFormat(),
        r'^\{\s*"[^"]*"\s*:': JsonFormat(select),
        **VENDOR_FORMATS,
    }
    for sample, minimum in (lines[::20], 5), (lines, 1):  # The small sample saves time over many files.
        matches = Counter(
            pattern for line in sample for pattern in formats if re.match(pattern, line.strip(" "))
        )
        for pattern, count in matches.most_common(1):
            if count >= minimum:
                return formats[pattern]
    return None
