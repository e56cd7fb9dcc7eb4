"""The names of states: how a cell is normalized, and how a writer protects a name from that."""

import re
import unicodedata

import polars as pl

from workbench.io.factorization import map_distinct
from workbench.io.values import FORMULA, MISSING_MARKERS, TIME

# With the markers of TraMineR, SAS, Weka, Python, SPSS and spreadsheet formulas.
MISSING_STATES = [*MISSING_MARKERS, "*", "%", ".", "?", "None", "#NULL!", "#REF!", "#VALUE!"]
STATE_SEPARATOR = "\x1e"  # Between the states of a cell, once it is known to hold several.
ARROW = rf" *(?:-*>+|=>|[→»›{STATE_SEPARATOR}]) *"
SPELL = r"\(([^(),]*),(\d{1,4})\)-?"
AMBIGUOUS_SEPARATORS = [r"\s*[,;|]\s*", " [-/] ", "-", " "]
# Characters that a reader strips or splits at, and a backslash that would be taken for their escape.
UNSAFE_CHARACTER = r"[\x00-\x1f\xa0\ufeff]|\s\Z|\\(?=u[0-9a-f]{4})"


def normalize_state(cell: str) -> str | None:
    """Return the state that a cell names, or None if it is missing. This inverts `escape_state`."""
    literal = re.sub(r"\\u([0-9a-f]{4})", lambda match: chr(int(match[1], 16)), cell[1:])
    return literal if cell.startswith("'") and escape_state(literal) == cell else _normalize_plain(cell)


def _normalize_plain(cell: str) -> str | None:
    # Query strings must not reach reports and saved models. With nulls, pandas saves integers as floats.
    name = re.sub(r"\?\S.*|^([0-9]+)\.0$", r"\1", unicodedata.normalize("NFC", cell).strip())
    return None if name in MISSING_STATES else name


def escape_state(name: str) -> str:
    """Return the cell for a state: with a leading apostrophe if a reader or a spreadsheet would change it."""
    if _normalize_plain(name) == name and not re.search(
        f"^'|^{FORMULA}|{UNSAFE_CHARACTER}|{SPELL}|{TIME}", name
    ):
        return name
    return "'" + re.sub(UNSAFE_CHARACTER, lambda match: f"\\u{ord(match[0]):04x}", name)


def expand_spells(cells: pl.Series) -> pl.Series:
    """Expand TraMineR's (a,2)-(b,1) to a, a and b."""

    def expand(spells: re.Match) -> str:
        return STATE_SEPARATOR.join(
            state for state, length in re.findall(SPELL, spells[0]) for _ in range(int(length))
        )

    return map_distinct(
        cells, lambda cell: re.sub(rf"(?<![\w/])(?:{SPELL})+", expand, cell), f"^[^']*{SPELL}"
    )


def split_cells(cells: pl.Series, allow_ambiguous: bool = True) -> pl.Series:
    """Return lists of states from cells such as a > b, ['a', 'b'] or, if `allow_ambiguous`, a,b and a-b-a.

    A hyphen or a space may be part of a name. It is a separator if a state recurs in another position, or if
    one cell continues another. Of several separators, the one that leaves the fewest names applies.
    """
    is_list = cells.str.contains(r"^[\[{].*[\]}]$").all() or cells.str.contains(r"""^c?\(["']""").any()
    cells = cells.str.replace(r"^(?:[\[{]|c?\()(.*?),?[\]})]$", "$1") if is_list else cells
    distinct = cells.drop_nulls().unique(maintain_order=True).head(10_000)

    def split(values: pl.Series, separator: str) -> pl.Series:
        states = values.str.replace_all(separator, STATE_SEPARATOR).str.split(STATE_SEPARATOR)
        return states.list.eval(pl.element().str.strip_chars("\"' "))

    def is_separator(separator: str) -> bool:
        states = split(distinct, separator).list
        later_states = states.slice(1).explode().drop_nulls()
        prefixes = states.reverse().list.slice(1).list.reverse().list.join(STATE_SEPARATOR).replace("", None)
        is_declared = "," in separator or (
            cells.name.lower() in ("sequence", "seq", "sts") and separator != " "
        )
        return len(later_states) > 0 and (
            is_declared
            or later_states.is_in(states.first().implode()).any()
            or prefixes.is_in(states.join(STATE_SEPARATOR).implode()).any()
            or ((states.len() > 2).any() and later_states.is_duplicated().any())
        )

    certain = ["[\"'], ?[\"']", ",", STATE_SEPARATOR] if is_list else [STATE_SEPARATOR, ARROW]
    separators = [separator for separator in certain if distinct.str.contains(separator).any()][:1]
    if not separators and allow_ambiguous:
        separators = list(filter(is_separator, AMBIGUOUS_SEPARATORS))
    return split(
        cells,
        min(
            separators,
            key=lambda separator: split(distinct, separator).explode().n_unique(),
            default=STATE_SEPARATOR,
        ),
    )
