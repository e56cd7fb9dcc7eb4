"""LaTeX tables that compile with any cell text and require only booktabs."""

import re
import unicodedata
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

MAX_ROWS_PER_FLOAT = 35
MAX_COLUMNS_PER_FLOAT = 10  # Besides the first column, which every float repeats.
SIGNIFICANT_DIGITS = 4
MAX_SHARED_MAGNITUDE_RANGE = 3

# Styler's escape="latex" covers ten ASCII characters, and pdfLaTeX fails on most non-ASCII ones.
ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "[": "{[}", "*": "{*}",  # At the start of a row, these would be arguments of the preceding \\.
    "<": "$<$", ">": "$>$", "|": "$|$", "\\": r"$\backslash$", "~": r"$\sim$", "^": r"\^{}",
    "²": "$^2$", "…": r"\dots{}", "−": "$-$", "χ": r"$\chi$", "α": r"$\alpha$", "→": r"$\to$",
    "·": r"$\cdot$", "×": r"$\times$", "≤": r"$\le$", "≥": r"$\ge$", "±": r"$\pm$",
    "‘": "`", "’": "'", "“": "``", "”": "''", "–": "--", "—": "---", "€": r"\texteuro{}",
}  # fmt: skip
# The characters of pdfLaTeX's default font in NFD form, up to the end of Latin Extended-A.
DEFAULT_FONT_PATTERN = re.compile("[ -~][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]?|[ßæÆœŒøØłŁıİ£°]")
LAST_DEFAULT_FONT_CHARACTER = "\u017f"

# \anyletter{character}{fallback} selects the character under XeLaTeX and LuaLaTeX. \resizebox is graphicx's.
FLOAT_TEMPLATE = r"""\begin{table}\centering
\providecommand{\anyletter}[2]{\ifdefined\Umathcode#1\else#2\fi}
\caption{%s}
\sbox0{%s}
\smallskip
\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\usebox0
\end{table}
"""


def render_latex(table: pd.DataFrame, caption: str) -> str:
    """Return `table`, without its index, as one or more floats. With graphicx, they shrink to the line."""
    if table.columns.nlevels == 1:  # Styler would print the names of a one-level MultiIndex as tuples.
        table = table.set_axis(table.columns.get_level_values(0), axis="columns")
    decimals = _choose_decimals(table)
    formatters = dict.fromkeys(table, _escape_text) | {
        name: lambda value, precision=precision: f"{value:z,.{precision}f}".replace("-", "$-$")
        for name, precision in decimals.items()
    }
    first_columns = range(1, max(table.shape[1], 2), MAX_COLUMNS_PER_FLOAT)
    first_rows = range(0, max(len(table), 1), MAX_ROWS_PER_FLOAT)
    floats: list[str] = []
    for first_column, first_row in product(first_columns, first_rows):
        names = [*table.columns[:1], *table.columns[first_column : first_column + MAX_COLUMNS_PER_FLOAT]]
        block = table.iloc[first_row : first_row + MAX_ROWS_PER_FLOAT][names]
        styler = block.style.format(formatters, na_rep="").format_index(_escape_text, axis="columns").hide()
        alignments = "".join("r" if name in decimals else "l" for name in names)
        tabular = styler.to_latex(column_format=alignments, hrules=True, multicol_align="c")
        floats.append(FLOAT_TEMPLATE % ("Continued." if floats else _escape_text(caption), tabular.strip()))
    return "\\clearpage\n".join(floats)


def _choose_decimals(table: pd.DataFrame) -> dict[Any, int]:
    """Return the number of decimals for each numeric column.

    The largest value gets `SIGNIFICANT_DIGITS`, and values below 1 at least two decimals. Columns of similar
    magnitude, as in a matrix, share one precision.
    """
    numbers = table.select_dtypes("number").astype(float).replace([np.inf, -np.inf], np.nan)
    magnitudes = numbers.loc[:, (numbers % 1 > 0).any()].abs()
    integer_digits = np.floor(np.log10(magnitudes.max())) + 1
    min_decimals = 2 * ((magnitudes > 0) & (magnitudes < 1)).any()
    if integer_digits.max() - integer_digits.min() <= MAX_SHARED_MAGNITUDE_RANGE:
        integer_digits[:] = np.floor(integer_digits.median())
        min_decimals[:] = min_decimals.max()
    max_decimals = np.maximum(SIGNIFICANT_DIGITS, 2 - integer_digits)
    decimals = (SIGNIFICANT_DIGITS - integer_digits).clip(min_decimals, max_decimals)
    return dict.fromkeys(numbers, 0) | decimals.astype(int).to_dict()


def _escape_text(value: object) -> str:
    text = unicodedata.normalize("NFC", " ".join(str(value).split()))
    return "".join(map(_escape_character, text))


def _escape_character(character: str) -> str:
    if character in ESCAPES:
        return ESCAPES[character]
    decomposed = unicodedata.normalize("NFD", character)
    if character <= LAST_DEFAULT_FONT_CHARACTER and DEFAULT_FONT_PATTERN.fullmatch(decomposed):
        return character
    if character.isascii():  # A control character.
        return ""
    fallback = decomposed[0] if re.match("[A-Za-z]", decomposed) else f"U+{ord(character):04X}"
    return rf"\anyletter{{{character}}}{{{fallback}}}"
