"""Reading tables of visits by user and topic."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import compress
from statistics import median_low
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from workbench._utils.count_tables import build_count_table, is_id_name
from workbench._utils.display import set_source
from workbench._utils.errors import Option, OptionError
from workbench._utils.files import is_own_output
from workbench._utils.validation import check_category_count
from workbench.io.columns import (
    EXPLICIT_ID,
    Columns,
    UnknownLayoutError,
    check_columns,
    make_ambiguous_column_error,
    make_missing_column_error,
    make_unused_column_error,
    resolve_columns,
    resolve_table_columns,
)
from workbench.io.delimited import MAX_HEADER_LINE, find_header
from workbench.io.factorization import factorize
from workbench.io.files import TextFile
from workbench.io.inputs import Input, Source, open_inputs
from workbench.io.logs import sources
from workbench.io.privacy import hide_emails
from workbench.io.recipes import get_recipe
from workbench.io.records import ALL_NULL
from workbench.io.tables import ROW_LABEL, build_table, parse_inputs, read_lines, read_typed_table
from workbench.io.values import (
    TOTAL,
    clean_ids,
    clean_text,
    infer_value_type,
    list_names,
    parse_counts,
    unescape_formulas,
)
from workbench.sessions import OTHER, make_coverage_error

VOCABULARY = frozendict(
    visitor=f"{sources.VOCABULARY['visitor']} {sources.VOCABULARY['cookie']} "
    "(student|learner|person|respondent)id id users session sessionid ip address",
    topic="topic category section area page path url item (topic|category|section|page|item|product)id",
    count="counts? visits views pageviews accesses hits clicks n times frequency freq",
)
# Numbers that describe a person or a period, or that summarize the topics.
ATTRIBUTE_NAME = re.compile(
    r"(?i)(?:is|has)_.*|column \d+|(?:.*[_.])?(?:age|sex|gender|(?:fe)?male|zip"
    r"|(?:zip|post|postal)[ _]?code|years?|quarter|months?|weeks?|days|wave|period|timestamp|epoch|duration"
    r"|seconds|minutes|income|salary|revenue|grade|score|rating|stars|rank|cluster|segment|cohort|converted"
    r"|weights?|sum|mean|average|total)|(?:n_?)?(?:sessions|visits|(?:page)?views)|total[ _].*"
)
POSSIBLE_TOTAL = r"(?i)total|^(?:s[uo]m(?:m[ae])?\b|all\b|gesamt|razem|итого|合計|合计)"
NUMERIC_TYPES = {"number", "empty"}
MIN_LARGE_TABLE_ROWS = 20
MIN_ROWS_FOR_EVIDENCE = 4  # In fewer, a sum or a large minimum may be chance.
MAX_OBJECT_KEYS = 50
MIN_ATTRIBUTE_VALUE = 10
MIN_ATTRIBUTE_COVERAGE = 0.75  # The share of users with a value.
MAX_MINIMUM_RATIO = 3
MIN_CODE_MARGIN = 3
MAX_MAXIMUM_RATIO = 100


def read_counts(
    source: Source,
    *,
    columns: Columns | None = None,
    ignore: Sequence[str] | None = None,
    encoding: str = "utf-8-sig",
    like: Any = None,
) -> pd.DataFrame:
    """Read visits by user and topic, from a wide table or a long one of user, topic and optionally count.

    Parameters
    ----------
    source : path, directory, glob, list of these, or DataFrame
        The tables.
    columns : dict, optional
        The "visitor", "topic" or "count" column, where the usual names fail. None omits a field.
    ignore : list of str, optional
        The columns that hold no visits, such as an age. If it is given, even empty, a wide table's other
        numbers are topics. Otherwise a column that may be an attribute or a total is an error.
    encoding : str
        The files' text encoding.
    like : fitted model, optional
        Use its topics. Any other counts as "other" if the model has that, and is omitted if not.

    Returns
    -------
    DataFrame of shape (n_users, n_topics)
        Ids are text. Rows of the same user are summed, and an empty cell is 0. A huge table is sparse.
    """
    columns = check_columns(columns, VOCABULARY)
    if isinstance(source, pd.DataFrame) and source.index.names == [None]:
        is_numeric = all(map(pd.api.types.is_numeric_dtype, source.dtypes))
        if is_numeric and "visitor" not in resolve_columns(map(str, source.columns), VOCABULARY, columns):
            source = source.rename_axis("visitor")
    inputs, name = open_inputs(source, encoding, partial(_select_columns, columns))
    tables = parse_inputs(inputs, lambda content: _CountTable(content, columns, ignore).parse())
    users, topics, counts = zip(*tables, strict=True)
    row_users = pl.concat(users).alias("visitor")
    row_numbers = pl.int_range(1, len(row_users) + 1, eager=True).cast(pl.String)
    row_codes, ids = factorize(row_users.zip_with(row_users != "", row_numbers).to_frame())
    file_topics = hide_emails(pl.Series([topic for names in topics for topic in names])).to_list()
    names = pd.Index(get_recipe(like).get("categories") or list(dict.fromkeys(file_topics)))
    check_category_count(len(names))
    cells = sparse.block_diag(counts, "coo")
    column_codes = names.get_indexer(file_topics)[cells.col]
    unknown_share = cells.data[column_codes < 0].sum() / max(cells.data.sum(), 1)
    if unknown_share > 0.5:
        raise make_coverage_error(unknown_share, list(names))
    column_codes[column_codes < 0] = names.get_indexer([OTHER])[0]
    is_kept = column_codes >= 0
    coordinates = row_codes[cells.row[is_kept]], column_codes[is_kept]
    matrix = sparse.coo_array((cells.data[is_kept], coordinates), (len(ids), len(names)))
    return set_source(
        build_count_table(matrix, pd.Index(ids.to_series().to_pandas(), name="visitor"), names), name
    )


class _CountTable:
    """One input as text, with the `fields` and the value `types` of its columns."""

    def __init__(self, content: Input, columns: Columns, ignore: Sequence[str] | None) -> None:
        self.file_name = content.path.name
        self.columns = columns
        self.ignore = [] if ignore is None and is_own_output(content.path) else ignore
        table = read_typed_table(content, partial(_select_columns, columns))
        self.is_typed = table is not None
        if table is None:
            table, self.line_numbers = _read_delimited(content)  # type: ignore[arg-type]
        else:
            table = table.select(pl.col("^__index_level_0__$"), pl.exclude("__index_level_0__"))
            self.line_numbers = pl.int_range(1, len(table) + 1, eager=True)
        if table.is_empty():
            raise UnknownLayoutError(f"There are no rows in {self.file_name}. Expected at least one user.")
        unknown = [name for name in list_names(ignore) if name not in table.columns]
        if unknown:
            raise ValueError(
                f"ignore names {unknown[0]!r}, which is not among the columns of {self.file_name}."
            )
        table = table.drop(list_names(ignore)).cast({pl.Boolean: pl.Int8})
        self.table = _drop_row_numbers(pl.DataFrame(map(clean_text, table)), columns)
        self.types = {column.name: infer_value_type(column) for column in self.table}
        self.fields = resolve_table_columns(self.table, VOCABULARY, columns, self.file_name)

    def parse(self) -> tuple[pl.Series, list[str], sparse.sparray]:
        """Return the user of each row ("" without ids), the topics, and the counts as rows by topics."""
        user = None if self.columns.get("visitor", "") is None else self._find_user_column()
        # Times and further ids are never topics.
        names = [
            name
            for name, value_type in self.types.items()
            if name != user
            and value_type != "time"
            and (name in self.fields.get("topic", []) or not _is_id(name))
        ]
        topic = self._find_topic_column(user, names)
        labels = list(filter(None, (user, topic)))
        for name in labels:
            is_kept = ~self.table[name].str.contains(TOTAL).fill_null(False)
            self.table = self.table.filter(is_kept)
            self.line_numbers = self.line_numbers.filter(is_kept)
        for name in labels:
            self._check_cells(name, self.table[name].is_null(), "a value")
        users = clean_ids(self.table[user], "visitor") if user else pl.Series([""] * len(self.table))
        return self._parse_long(users, topic, names) if topic else self._parse_wide(users, names)

    def _find_user_column(self) -> str | None:
        """Return the named column, else the first that is not a time, unless it holds counts."""
        if "visitor" in self.fields:
            return self.fields["visitor"][0]
        first = self.table[min(self.types, key=lambda name: self.types[name] == "time")]
        if first.name in self.fields.get("topic", []):
            raise make_missing_column_error(["visitor"], self.table.columns, self.file_name)
        has_labels = not NUMERIC_TYPES.issuperset(self.types.values())
        if has_labels or is_id_name(first.name) or first.str.contains("^0[0-9]").any():
            return first.name
        if self.table.width > 3 and len(first) >= MIN_LARGE_TABLE_ROWS:
            return first.name if first.is_unique().all() else None
        raise make_unused_column_error(first.name, "visitor", self.table.columns, self.file_name)

    def _find_topic_column(self, user: str | None, names: list[str]) -> str | None:
        """Return the topic column of a long table, or None for a wide table."""
        candidates = [name for name in self.fields.get("topic", []) if name in names]
        if "topic" in self.columns:
            return next(iter(candidates), None)
        labels = [name for name in names if self.types[name] not in NUMERIC_TYPES]
        # Numbers under a name such as "section" are the visits of one topic, unless users repeat.
        has_repeated_users = user and self.table[user].is_duplicated().any()
        candidates = [name for name in candidates if name in labels or has_repeated_users or is_id_name(name)]
        candidates = candidates or (labels if len(names) <= 2 else [])
        if len(candidates) > 1:
            raise make_ambiguous_column_error(candidates, "topic", self.table.columns, self.file_name)
        # A single column of numbers may be the counts of a long table, whose topic is a further id.
        may_lack_topic = len(names) == 1 and ("count" in self.fields or sum(map(_is_id, self.types)) > 1)
        if not candidates and (names == labels or may_lack_topic):
            raise make_missing_column_error(["topic"], self.table.columns, self.file_name)
        return next(iter(candidates), None)

    def _find_count_column(self, users: pl.Series, topic: str, names: list[str]) -> str | None:
        """Return the count column of a long table, or None if each row is one visit."""
        candidates = self.fields.get("count", [])
        others = [name for name in names if name not in (topic, *candidates)]
        if len(candidates) > 1:
            raise make_ambiguous_column_error(candidates, "count", self.table.columns, self.file_name)
        if others and len(names) > 2 and users.name and "visitor" not in self.fields:
            raise make_ambiguous_column_error(
                [users.name, *others], "visitor", self.table.columns, self.file_name
            )
        if candidates or "count" in self.columns:
            return next(iter(candidates), None)
        log_fields = sources.resolve_log_columns(others, {"count": None})[1]
        for name in sources.get_unused_columns(others, log_fields):
            if self.types[name] == "number":
                # A third column holds the counts if each user has several rows, one per topic.
                is_aggregated = (
                    users.n_unique() < self.table.n_unique([users.name or topic, topic]) == len(users)
                )
                if is_aggregated and len(names) == 2 and not ATTRIBUTE_NAME.fullmatch(name):
                    return name
                raise make_unused_column_error(name, "count", self.table.columns, self.file_name)
        return None

    def _parse_long(self, users: pl.Series, topic: str, names: list[str]) -> tuple:
        count = self._find_count_column(users, topic, names)
        labels = clean_ids(self.table[topic], "topic")
        topics = labels.unique().sort()
        check_category_count(len(topics))
        counts = self._parse_counts(count) if count else np.ones(len(users), np.int64)
        cells = sparse.csc_array(
            (counts, (np.arange(len(users)), labels.cast(pl.Enum(topics)).to_physical().to_numpy()))
        )
        is_topic = ~(_is_sum(cells.sum(0)[:, None]) & topics.str.contains(POSSIBLE_TOTAL).to_numpy())
        return users, list(compress(topics, is_topic)), cells[:, is_topic]

    def _parse_wide(self, users: pl.Series, names: list[str]) -> tuple:
        labels = [name for name in names if self.types[name] not in NUMERIC_TYPES and self.ignore is None]
        names = [name for name in names if name not in labels]
        counts = np.column_stack(list(map(self._parse_counts, names)))
        has_evidence = len(counts) > MIN_ROWS_FOR_EVIDENCE and len(names) > 2
        is_user = ~(_is_sum(counts) & (users.str.contains(POSSIBLE_TOTAL).to_numpy() | has_evidence))
        # A last row without counts, or with a word below numeric ids, may be a note or a statistic.
        is_empty = self.table[-1, names].select(ALL_NULL).item()
        is_word = infer_value_type(users) == "number" and infer_value_type(users[-1:]) != "number"
        if (is_empty or is_word) and is_user[-1] and self.ignore != []:
            raise OptionError(
                f"Line {self.line_numbers[-1]:,} of {self.file_name}, {users[-1]!r:.60}, may not be a user. "
                "Remove it, or keep it with ",
                Option("ignore", []),
                ".",
            )
        counts = counts[is_user]
        is_sum = _is_sum(counts.T)
        is_topic = ~(is_sum & pl.Series(names).str.contains(POSSIBLE_TOTAL).to_numpy())
        is_named = np.array([bool(ATTRIBUTE_NAME.fullmatch(name)) for name in names])
        is_suspect = _is_unlike_visits(counts) | (is_sum & has_evidence) | (is_named & ~is_named.all())
        suspects = labels + list(compress(names, is_topic & is_suspect))
        if suspects and self.ignore is None:
            raise OptionError(
                f"The columns {suspects} of {self.file_name} may hold the attributes or total of each user, "
                "and not visits. To drop them, pass ",
                Option("ignore", suspects),
                "; to read them as topics, ",
                Option("ignore", []),
                ". Name a column of ids or of topic names with ",
                Option("columns"),
                ".",
            )
        return users.filter(is_user), list(compress(names, is_topic)), sparse.coo_array(counts[:, is_topic])

    def _parse_counts(self, name: str) -> np.ndarray:
        counts = parse_counts(self.table[name], has_decimal_points=self.is_typed)
        self._check_cells(name, counts.is_null(), "an integer of 0 or more")
        return counts.to_numpy()

    def _check_cells(self, name: str, is_invalid: pl.Series, expected: str) -> None:
        if is_invalid.any():
            index = is_invalid.arg_true()[0]
            raise ValueError(
                f"Line {self.line_numbers[index]:,} of {self.file_name} has "
                f"{self.table[name][index] or ''!r:.60} under {name!r}; expected {expected}."
            )


def _select_columns(columns: Columns, names: list[str]) -> list[str]:
    """Return the columns to read. Those of a long table exclude any object that is keyed by data."""
    if "topic" not in resolve_columns(names, VOCABULARY, columns):
        return names
    key_counts = Counter(name.partition(".")[0] for name in names)
    return [
        name
        for name in names
        if key_counts[name.partition(".")[0]] <= MAX_OBJECT_KEYS or name in columns.values()
    ]


def _is_id(name: str) -> bool:
    return is_id_name(name) and bool(re.fullmatch(EXPLICIT_ID, name))


def _is_unlike_visits(counts: np.ndarray) -> np.ndarray:
    """Return whether each column's values are unlike the others: visits begin at 1 and have a thin tail."""
    maxima = counts.max(0)
    minima = np.minimum(counts.min(0, initial=maxima.max(), where=counts > 0), maxima)
    is_age = minima >= max(MIN_ATTRIBUTE_VALUE, MAX_MINIMUM_RATIO * median_low(minima))
    is_age &= (counts > 0).mean(0) >= MIN_ATTRIBUTE_COVERAGE
    is_amount = (maxima > MAX_MAXIMUM_RATIO * min(np.sort(maxima)[-2:])) & (
        len(counts) >= MIN_LARGE_TABLE_ROWS
    )
    has_common_maximum = (counts == maxima).sum(0) >= max(MIN_ROWS_FOR_EVIDENCE, len(counts) / 10)
    is_code = has_common_maximum & (maxima > 0) & (maxima + MIN_CODE_MARGIN <= np.median(maxima))
    return (is_age | is_amount | is_code) & (len(counts) >= MIN_ROWS_FOR_EVIDENCE)


def _is_sum(values: np.ndarray) -> np.ndarray:
    """Return whether each row is the sum of the others."""
    is_sum = (2 * values == values.sum(0)).all(1)
    return is_sum & ~is_sum.all()


def _drop_row_numbers(table: pl.DataFrame, columns: Columns) -> pl.DataFrame:
    """Drop leading row labels, or name them "visitor" if the table has no other ids."""
    while ROW_LABEL.fullmatch(table.columns[0]):
        label, *others = table.columns
        is_row_number = "visitor" in resolve_columns(others, VOCABULARY, columns) or (
            len(others) > 1
            and infer_value_type(table[label]) == "number"
            and not NUMERIC_TYPES.issuperset(map(infer_value_type, table[others[:2]]))
        )
        table = table.drop(label) if is_row_number else table.rename({label: "visitor"})
    return table


def _read_delimited(file: TextFile) -> tuple[pl.DataFrame, pl.Series]:
    """Return the table as text, and the line number of each row."""
    file_name = file.path.name
    lines = read_lines(file)
    header = find_header(
        lines.head(MAX_HEADER_LINE).to_list(),
        lambda names: resolve_columns(names, VOCABULARY, {}).keys() > {"visitor"},
    )
    if len(header.names) < 2 or (file.is_worksheet and header.delimiter != ","):
        raise UnknownLayoutError(
            f"{file_name} is not a table. Expected a header such as user,news,sport or user,topic,count."
        )
    check_category_count(len(header.names) - 3)  # Before the rows are split; three may be ids and totals.
    table, line_numbers = build_table(lines, header, file_name)
    first_name, *names = header.names
    # The first line of a wide table without a header has a count of 0, and that of a long table a topic.
    is_data = "0" in names[1:] or (
        not names[0].isdigit() and names[0] in table.get_column(names[0], default=[])
    )
    if first_name and is_data and not is_id_name(first_name):
        raise ValueError(f"{file_name} has no header. Add a first line with the name of each column.")
    return pl.DataFrame(map(unescape_formulas, table)), line_numbers
