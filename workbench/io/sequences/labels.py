"""The order of position labels, such as 12, T10, Jul.93, Q1 2020 or a timestamp."""

import polars as pl

from workbench.io.factorization import factorize
from workbench.io.times import TimeParser
from workbench.io.values import clean_text, infer_value_type

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
MONTH_NAME = rf"(?:\b|_)({'|'.join(MONTHS)})(?:t?ember|r?uary|ch|il|e|y|ust|t|ober)?"
YEAR = r"(?:^|\D)((?:19|20)\d\d)(?:\D|$)"
ISO_TIME = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9:.]+)?$"  # Sorts as text, which saves parsing.
NUMBER = r"[0-9]+(?:\.[0-9]+)?"


def rank_labels(column: pl.Series, file_name: str) -> tuple[pl.Series, bool]:
    """Return the dense rank of each label from 0, and whether the labels have a known order.

    Labels without one are ranked by their first appearance.
    """
    codes, distinct = factorize(column.to_frame())
    labels = distinct.to_series()
    if clean_text(labels).has_nulls():
        raise ValueError(f"A row of {file_name} has no value in the order column {column.name!r}.")
    keys = _parse_labels(labels, file_name)
    ranks = pl.DataFrame(keys or [range(len(labels))]).to_struct().rank("dense")
    return ranks.cast(int)[codes] - 1, bool(keys)


def _parse_labels(labels: pl.Series, file_name: str) -> dict[str, pl.Series]:
    """Return the sort keys of distinct labels, most significant first, or none if their order is unknown."""
    number = labels.str.replace(",", ".").cast(float, strict=False)
    if not number.has_nulls():
        return {"number": number}
    if labels.str.contains(ISO_TIME).all():
        return {"time": labels.str.replace("T", " ", literal=True)}
    if infer_value_type(labels) == "time":
        times = TimeParser().parse(labels.str.replace(r"^(\d\d?:)", "2000-01-01 $1")).drop("fold")
        readings = [reading for reading in times if not reading.has_nulls()]
        if not readings or not readings[0].rank().equals(readings[-1].rank()):
            raise ValueError(
                f"{file_name} has ambiguous or invalid dates, as {labels[0]!r}. Write them as 2024-01-31."
            )
        return {"time": readings[0]}
    labels = labels.str.to_lowercase()
    month = labels.str.extract(MONTH_NAME).replace_strict(MONTHS, range(len(MONTHS)), default=None)
    year = labels.str.extract(YEAR)
    remainder = labels.str.replace(MONTH_NAME, "")
    if year.has_nulls():
        year = year.clear(len(year))
    else:
        remainder = remainder.str.replace(YEAR, " ")
    number = remainder.str.extract(NUMBER, 0).cast(float)
    if remainder.str.replace(NUMBER, "").n_unique() > 1:
        return {}
    if month.has_nulls():
        return {"year": year, "number": number}
    # Without a year, months that first appear in order may cross a new year.
    if not (year.count() or number.count() or (month.diff() % 12 > 6).any()):
        return {}
    return {"year": year, "number": (number + 50) % 100, "month": month}  # 99 precedes 00.
