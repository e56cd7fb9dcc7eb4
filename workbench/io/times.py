"""From timestamps in any notation to microseconds since 1970 in UTC."""

import re
from dataclasses import dataclass
from datetime import datetime
from itertools import product
from zoneinfo import ZoneInfo

import polars as pl
from dateutil.parser import parse

from workbench._utils.errors import Option, OptionError

DATETIME_FORMATS = [
    "%d/%b/%Y:%H:%M:%S %z",
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y%m%dT%H%M%S",
    "%Y%m%dT%H%M%S%#z",
    "%Y%m%d %H%M%S",
    "%Y%m%d %H%M%S%#z",
    "%Y%m%d%H%M%S",
]
CLOCK_FORMATS = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"]
ISO_DATE_FORMATS = [
    f"%Y-%m-%d {clock}{zone}" for zone, clock in product(["", " %#z", " %#z %Z"], CLOCK_FORMATS)
]
# Group 2 is the time of day with its zone. The text around it is the date.
CLOCK = (
    r"(?i)(^|\D)(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AP]\.?\s?M\.?)?"
    r"(?: ?(?:Z|UTC|GMT|(?-i:[A-Z]{2,4}T|MSK|MES?Z))\b)?(?: ?[+-]\d[\d:]*(?: [A-Z]+$)?)?)($|[^\d:])"
)
CLOCK_SPELLINGS = {
    "UTC+": "+",
    "UTC-": "-",
    "GMT+": "+",
    "GMT-": "-",
    ",": ".",
    ".M.": "M",
    ". M.": "M",
    "\u202f": " ",
}
# Ambiguous abbreviations, such as CST and IST, are resolved only by the `timezone` option.
ZONE_OFFSETS = {
    "UTC": "+0000", "GMT": "+0000", "WET": "+0000", "WEST": "+0100", "BST": "+0100", "CET": "+0100",
    "CEST": "+0200", "MEZ": "+0100", "MESZ": "+0200", "EET": "+0200", "EEST": "+0300", "MSK": "+0300",
    "JST": "+0900", "KST": "+0900", "AEST": "+1000", "AEDT": "+1100", "EST": "-0500", "EDT": "-0400",
    "CDT": "-0500", "MST": "-0700", "MDT": "-0600", "PST": "-0800", "PDT": "-0700",
}  # fmt: skip
MIN_EPOCH_SECONDS = 6.5e8  # August 1990. The ticks of .NET are just below it.
MAX_EPOCH_SECONDS = 4.1e9  # 2100
SAMPLE_SIZE = 50
NO_FOLD = pl.lit(None, pl.Int64)
MAX_DISTINCT_DATES = 20_000


@dataclass(frozen=True)
class TimeParser:
    """Parses timestamps with the options of `read_log`."""

    timezone: str = "UTC"
    dayfirst: bool | None = None
    time_format: str | None = None

    def __post_init__(self) -> None:
        if self.dayfirst not in (None, True, False):
            raise ValueError(f"dayfirst must be True, False or None; got {self.dayfirst!r}.")
        try:
            self._convert_to_epoch(
                pl.Series([""]).str.to_datetime(self.time_format or "%Y-%m-%d", strict=False)
            )
        except (pl.exceptions.PolarsError, TypeError) as error:
            raise OptionError(
                f"{str(error).splitlines()[0]} Write ",
                Option("timezone", "Europe/Rome"),
                " or ",
                Option("time_format", "%d.%m.%Y %H.%M"),
                ".",
            ) from None

    def parse(self, timestamps: pl.Series) -> pl.DataFrame:
        """Return `time`, null if invalid, and `fold`: what to add for the second pass of a repeated hour.

        Where the order of day and month matters, `time` is day-first and `month_first` the alternative.
        """
        if self.time_format and timestamps.dtype == pl.String:
            timestamps = timestamps.str.to_datetime(self.time_format, time_unit="us", strict=False)
            if "%s" in self.time_format:
                timestamps = timestamps.dt.replace_time_zone("UTC")
        if timestamps.dtype == pl.Datetime:
            return self._convert_to_epoch(timestamps)
        parsed = self._fill_times(_parse_epoch(timestamps), timestamps, DATETIME_FORMATS)
        if parsed["time"].null_count() == timestamps.null_count():
            return parsed
        # Dates have many notations and few values, so dateutil parses those, and Polars the clocks.
        unparsed = timestamps.set(parsed["time"].is_not_null(), None)
        dates = unparsed.str.replace(CLOCK, "$1 $3").str.replace(r"[(\[]\D*$|@| at ", " ")
        dates = dates.str.strip_chars_end("T:,_ ")
        clocks = self._normalize_clocks(unparsed.str.extract(CLOCK, 2))
        distinct = dates.drop_nulls().unique(maintain_order=True).head(MAX_DISTINCT_DATES)
        readings = []
        for dayfirst in (True, False) if self.dayfirst is None else (self.dayfirst,):
            iso_dates = pl.Series([_parse_date(date, dayfirst) for date in distinct], dtype=pl.String)
            text = dates.replace_strict(distinct, iso_dates, default=None) + " " + clocks
            readings.append(self._fill_times(parsed, text, ISO_DATE_FORMATS))
        return readings[0].with_columns(
            pl.col("fold").fill_null(readings[-1]["fold"]), month_first=readings[-1]["time"]
        )

    def find_timezone(self, timestamps: pl.Series) -> str:
        """Return the `timezone` option, else the zone or commonest UTC offset of a sample of timestamps."""
        if self.timezone != "UTC":
            return self.timezone
        if timestamps.dtype == pl.Datetime:
            return timestamps.dtype.time_zone or "UTC"  # type: ignore[attr-defined]
        sample = timestamps.gather_every(len(timestamps) // SAMPLE_SIZE + 1).drop_nulls()
        clocks = self._normalize_clocks(sample.str.replace(r"/\d{4}:", " ").str.extract(CLOCK, 2))
        offsets = clocks.str.replace(r"([+-]\d\d):?(\d\d)?.*", "$1:${2}00").str.extract(r"([+-]\d\d:\d\d)")
        return offsets.fill_null("UTC").replace("+00:00", "UTC").mode().min() or "UTC"  # type: ignore[return-value]

    def _normalize_clocks(self, clocks: pl.Series) -> pl.Series:
        """Spell each time of day as in `CLOCK_FORMATS`, with a numeric offset."""
        spellings = CLOCK_SPELLINGS | ZONE_OFFSETS
        if re.match("[A-Za-z]", self.timezone):
            seasons = (datetime(2024, month, 1, tzinfo=ZoneInfo(self.timezone)) for month in (1, 7))
            spellings |= {f"{day:%Z}": f"{day:%z}" for day in seasons if f"{day:%Z}".isalpha()}
        clocks = clocks.str.to_uppercase().str.replace(r"([+-]\d[\d:]*) [A-Z]+$", "$1")
        clocks = clocks.str.replace_many(spellings, leftmost=True)
        return clocks.str.replace(r"([+-])(\d)(:\d\d)?$", "${1}0$2$3").fill_null("00:00")

    def _fill_times(self, parsed: pl.DataFrame, text: pl.Series, formats: list[str]) -> pl.DataFrame:
        """Fill each null time in `parsed` from `text`, with the first of `formats` that fits."""
        times, folds = parsed
        first_value = text.drop_nulls().head(1)
        likely_formats = (name for name in formats if first_value.str.to_datetime(name, strict=False).count())
        for time_format in dict.fromkeys([next(likely_formats, formats[0]), *formats]):
            text = text.set(times.is_not_null(), None)
            if not text.count():
                break
            new_times, new_folds = self._convert_to_epoch(
                text.str.to_datetime(time_format, time_unit="us", strict=False, cache=False)
            )
            times = times.fill_null(
                new_times.set(~new_times.is_between(-1e11, MAX_EPOCH_SECONDS * 1e6), None)
            )
            folds = folds.fill_null(new_folds)
        return pl.DataFrame([times, folds])

    def _convert_to_epoch(self, times: pl.Series) -> pl.DataFrame:
        if times.dtype.time_zone or self.timezone == "UTC":  # type: ignore[attr-defined]
            return pl.select(time=times.dt.epoch("us"), fold=NO_FOLD)
        first, second = (
            times.dt.replace_time_zone(self.timezone, ambiguous=choice, non_existent="null").dt.epoch("us")
            for choice in ("earliest", "latest")
        )
        return pl.select(time=first, fold=pl.when(second > first).then(second - first))


def _parse_epoch(timestamps: pl.Series) -> pl.DataFrame:
    """Parse seconds, milliseconds, microseconds or nanoseconds, whichever gives a year from 1990 to 2100."""
    is_exact = timestamps.str.contains("^[0-9.,]+$")  # A spreadsheet rounds to 1.7E+12.
    if not is_exact.any():
        return pl.select(time=pl.repeat(None, len(timestamps), dtype=pl.Int64), fold=NO_FOLD)
    # A single comma is a decimal mark, and several group the digits.
    text = timestamps.set(~is_exact, None).str.replace("^([0-9]+),([0-9]+)$", "$1.$2")
    number = text.str.replace_all(",", "", literal=True).cast(float, strict=False)
    seconds = number / 1000.0 ** (number / MIN_EPOCH_SECONDS).log(1000).floor().clip(0, 3)
    seconds = seconds.set(~seconds.is_between(MIN_EPOCH_SECONDS, MAX_EPOCH_SECONDS), None)
    return pl.select(time=(seconds * 1e6).round().cast(int, strict=False), fold=NO_FOLD)


def _parse_date(text: str, dayfirst: bool) -> str | None:
    """Return an ISO date, or None if `text` is not a complete date in that order."""
    numbers = re.findall("[0-9]+", text)
    has_order = len(numbers) == 3 and len(numbers[0]) <= 2
    try:
        # A missing part shows as a difference between two defaults.
        date, other_date = (
            parse(text, default=default, dayfirst=dayfirst and has_order, ignoretz=True)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
    except ValueError, OverflowError:
        return None
    is_swapped = has_order and int(numbers[0]) != (date.day if dayfirst else date.month)
    is_ambiguous = re.fullmatch(r"\d\d?-\d\d?-\d\d?|\d{1,7}|\d{9,}", text.strip())
    return None if date != other_date or is_swapped or is_ambiguous else date.date().isoformat()
