"""The role of each column of a sequence table. A role that would be a guess raises `OptionError`."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import chain

import polars as pl

from workbench._utils.count_tables import is_id_name
from workbench._utils.errors import Option, OptionError
from workbench.io.columns import Columns, Fields, UnknownLayoutError, normalize_name, resolve_table_columns
from workbench.io.sequences.labels import MONTH_NAME, rank_labels
from workbench.io.sequences.states import MISSING_STATES
from workbench.io.tables import ROW_LABEL
from workbench.io.values import infer_value_type

SAMPLE_SIZE = 2000
PERIOD = "(?:year|month|week|wave|age)?"
MIN_CYCLE_LENGTH = 4
SINGLE_STATE_NAMES = "state page event item category activity status action conceptname"
SEQUENCE_NAMES = "path journey sequence seq sts states pages events items activities actions trajectory"
VOCABULARY = frozendict(
    visitor="visitor(id)? user(id)? person(id)? subject "
    "(customer|student|learner|member|respondent)(id)? actor",
    session="session sessionid visit (session|visit|trip|journey)(id|no|nr|num|number) "
    "sequenceid seqid sid id case caseid caseconceptname",
    state=f"path journey sequence seq sts {SINGLE_STATE_NAMES} {SEQUENCE_NAMES}",
    position="position pos step(no|nr|num|number)? wave variable",
    time="year semester term quarter month week period day date time timestamp timetimestamp ts t "
    f"(begin|start|from){PERIOD} index order rank seq eventid",
    begin=f"(begin|start|from){PERIOD}",
    end=f"(end|to|stop|until){PERIOD}",
    count="frequency freq counts? n occurrences totalconversions totalnull",
    # A frequency beside a column of paths, and otherwise perhaps an attribute of a person.
    weight="n?sessions visits users journeys size total weights?",
)


@dataclass(frozen=True)
class Layout:
    """A `table` of text or lists, with its `fields`, its columns of `states` and its `unused` columns."""

    table: pl.DataFrame
    names: list[str]  # The user's columns.
    fields: Fields
    states: list[str]
    unused: dict[str, str]  # The value type of each.
    columns: Columns
    file_name: str

    @property
    def roles(self) -> tuple:
        """What tables must have in common to be concatenated. Wide tables may differ in length."""
        states = self.table[self.states]
        return self.fields, states.width > 1 or (self.states, states.dtypes[0].base_type())

    def get_first_names(self, *fields: str) -> list[str]:
        """Return the best column of each of `fields` that is present."""
        return [self.fields[field][0] for field in fields if field in self.fields]

    def get_unused_names(self, *value_types: str) -> list[str]:
        """Return the unused columns with values of these types, except row labels."""
        return [
            name
            for name, actual in self.unused.items()
            if actual in value_types
            and not (ROW_LABEL.fullmatch(name) and self.table[name].is_unique().all())
        ]


def resolve_layout(table: pl.DataFrame, states: list[str], columns: Columns, file_name: str) -> Layout:
    """Resolve the columns of `table`, given the `states` and `columns` options of `read_sequences`."""
    fields = resolve_table_columns(table, VOCABULARY, columns, file_name)
    used = {names[0] for names in fields.values()}.union(fields.get("time", []))
    unused = {column.name: infer_value_type(column) for column in table.drop(used)}
    states = states or _find_state_columns(table, fields, unused, columns, file_name)
    if not states or not set(states) <= set(table.columns):
        raise UnknownLayoutError(
            f"{file_name} has no column for the states among {table.columns!s:.400}. Name them with ",
            Option("columns", {"state": ...}),
            " or, for a column per position, ",
            Option("states"),
            ".",
        ).with_choices({"columns": table.columns})
    remaining = {field: [name for name in names if name not in states] for field, names in fields.items()}
    fields = {field: names for field, names in remaining.items() if names}
    unused = {name: value_type for name, value_type in unused.items() if name not in states}
    return Layout(table, table.columns, fields, states, unused, columns, file_name)


def _find_state_columns(
    table: pl.DataFrame, fields: Fields, unused: dict[str, str], columns: Columns, file_name: str
) -> list[str]:
    """Return numbered columns, else the named one, else all candidates if they have common states."""
    types = {
        name: value_type
        for name, value_type in unused.items()
        if value_type != "time" and not is_id_name(name) and not ROW_LABEL.fullmatch(name)
    }
    series = _find_numbered_series(types)
    named = fields.get("state", [])[:1]
    # Numbered columns are attributes beside a position, and so are numbers beside a column of sequences.
    has_sequences = any(normalize_name(name) in SEQUENCE_NAMES.split() for name in named)
    if named and (
        not series
        or "position" in fields
        or "state" in columns
        or (has_sequences and types[series[0][0]] == "number")
    ):
        return named
    types = {name: infer_value_type(table[name]) for name in named} | types
    values = {
        name: set(table[name].head(SAMPLE_SIZE)) - {None, *MISSING_STATES}
        for name in types
        if types[name] == "text"
    }
    if not series:
        counts = Counter(chain(*values.values()))
        similar = [name for name in values if any(counts[state] > 1 for state in values[name])]
        names = table.select(pl.selectors.list()).columns or list(values) or list(types)
        names = [name for name in names if name != table.columns[0]] or names  # The first may hold the ids.
        if len(names) == 1:
            return similar or names
        return similar if set(names) <= set(similar) else []
    labels = pl.Series(series[0])
    ranks = rank_labels(labels, file_name)[0]
    # One descent, as from m12 to m1 or from 23:00 to 00:00, starts a cycle, unless names are sorted as text.
    is_cyclic = len(labels) >= MIN_CYCLE_LENGTH and (ranks.diff() < 0).sum() == 1 and ranks[-1] < ranks[0]
    steps = series[0] if is_cyclic and not labels.is_sorted() else labels[ranks.arg_sort()].to_list()
    # A column with the same states may be a further position, or an attribute such as a summary.
    states = set().union(*(values.pop(name, ()) for name in steps))
    similar = [name for name in values if values[name] & states]
    all_steps = [name for name in types if name in similar + steps]
    if len(series) == 1 and set(similar) & set(
        all_steps[all_steps.index(labels[0]) : all_steps.index(labels[-1])]
    ):
        return all_steps  # Months in another language, of which some are spelled as in English.
    if similar or len(series) > 1:
        other_steps = series[1] if len(series) > 1 else all_steps
        raise OptionError(
            f"Two sets of columns of {file_name} may hold the states. Pass ",
            Option("states", other_steps),
            " or ",
            Option("states", steps),
            ".",
        )
    return steps


def _find_numbered_series(types: dict[str, str]) -> list[list[str]]:
    """Return the groups of names that differ only in numbers and months, except probable attributes."""
    groups = defaultdict(list)
    for name in types:
        groups[re.sub(rf"\d+(?:st|nd|rd|th)?|{MONTH_NAME}", "0", name.lower())].append(name)
    # Short series are attributes, and so are numbers beside text.
    max_length = max(map(len, groups.values()), default=0)
    series = [names for names in groups.values() if len(names) > max(1, max_length / 2)]
    return [names for names in series if types[names[0]] != "number"] or series
