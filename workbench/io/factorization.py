"""Work on distinct values in place of rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl


class Factorized(NamedTuple):
    """A table as its distinct `rows`, in order of first appearance, and each row's index among them."""

    codes: np.ndarray
    rows: pl.DataFrame

    def evaluate(self, expression: pl.Expr) -> np.ndarray:
        """Return every row's value of a boolean or integer `expression`, evaluated on the distinct rows."""
        values = self.rows.with_columns(_value=expression)["_value"].to_numpy()
        return values[self.codes] if values.any() else np.zeros(len(self.codes), values.dtype)

    def filter(self, mask: np.ndarray) -> Factorized:
        """Select rows by a mask or by indices, and drop the distinct rows that none of them has."""
        codes = self.codes[mask]
        is_used = np.zeros(len(self.rows), bool)
        is_used[codes] = True
        if is_used.all():
            return Factorized(codes, self.rows)
        return Factorized((np.cumsum(is_used, dtype=np.int32) - 1)[codes], self.rows.filter(is_used))


def factorize(table: pl.DataFrame) -> Factorized:
    """Factorize by 64-bit hash, which is two to ten times faster than grouping by the values."""
    keys = [column for column in table if column.count()]
    if not keys:
        return Factorized(np.zeros(len(table), np.int32), table.head(1))
    is_integer = len(keys) == 1 and keys[0].dtype.is_integer() and not keys[0].has_nulls()
    hashes = keys[0] if is_integer else pl.DataFrame(keys).hash_rows()
    codes = pd.factorize(hashes.to_numpy())[0].astype(np.int32)
    running_maximum = np.maximum.accumulate(codes)
    return Factorized(codes, table.filter(np.append(True, codes[1:] > running_maximum[:-1])))


def concatenate_factorized(parts: Sequence[Factorized]) -> Factorized:
    """Concatenate tables that were factorized separately."""
    if len(parts) == 1:
        return parts[0]
    merged = factorize(pl.concat([part.rows for part in parts], how="diagonal_relaxed", rechunk=True))
    offsets = np.cumsum([0, *(len(part.rows) for part in parts)])
    codes = [merged.codes[offset + part.codes] for offset, part in zip(offsets, parts, strict=False)]
    return Factorized(np.concatenate(codes), merged.rows.cast({pl.Categorical: pl.String}))


def map_distinct(text: pl.Series, function: Callable[[str], str | None], pattern: str = "") -> pl.Series:
    """Replace each value that matches `pattern` by `function(value)`, with one call per distinct value."""
    distinct = text.filter(text.str.contains(pattern)).unique()
    return (
        text.replace(distinct, pl.Series(map(function, distinct), dtype=pl.String)) if len(distinct) else text
    )
