"""A log that has been read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from workbench._utils.display import render_summary, set_source
from workbench.io.factorization import Factorized
from workbench.io.fork_check import check_thread_pool

SIMULATION_AGENT = "webusage-workbench simulation bot"  # Makes the first request of a simulated log.
MAX_LISTED_COLUMNS = 30
PUBLIC_PAGE_COLUMNS = ["path", "method", "status", "host", "event", "category"]


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """The requests of one or more files, at 20 bytes each.

    Attributes
    ----------
    times : ndarray of shape (n_requests,)
        Microseconds since 1970, UTC.
    client_codes, page_codes, extra_codes : ndarray of shape (n_requests,)
        Each request's row in `clients`, `pages` and `extras` (referrer and kept columns).
    ledger, rejected : DataFrame
        The number of lines with each outcome; and the file, line, reason and text of rejected lines.
    layouts, column_roles : list of str, dict
        The detected sources; and the field of each column, or "" if it is unused.
    options : dict
        The options that were passed to `read_log`.
    timezone : str
        The log's own time zone or UTC offset.
    warning : str
        States a notable loss of lines; "" if there is none.
    like : fitted model or None
        The model that was passed to `read_log`. `sessionize` follows it too.
    """

    times: np.ndarray
    client_codes: np.ndarray
    page_codes: np.ndarray
    extra_codes: np.ndarray
    clients: pl.DataFrame
    pages: pl.DataFrame
    extras: pl.DataFrame
    ledger: pd.DataFrame
    rejected: pd.DataFrame
    source: str
    layouts: list[str]
    column_roles: dict[str, str]
    options: dict[str, Any]
    timezone: str
    warning: str
    like: Any = None
    cache: dict[Any, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.times)

    def _find_part(self, name: str) -> Factorized:
        """Return the clients, pages or extras, whichever have the column `name`."""
        parts = (
            (self.client_codes, self.clients),
            (self.page_codes, self.pages),
            (self.extra_codes, self.extras),
        )
        return next(Factorized(codes, table) for codes, table in parts if name in table)

    def evaluate(self, expression: pl.Expr) -> np.ndarray:
        """Return each request's value of an expression over its client, its page or its extras."""
        return self._find_part(expression.meta.root_names()[0]).evaluate(expression)

    def select_requests(self, rows: np.ndarray, *names: str) -> pl.DataFrame:
        """Return the `row`, the `time` and the columns `names` of the requests at `rows`."""
        columns = {"row": rows, "time": self.times[rows]}
        for name in names:
            codes, table = self._find_part(name)
            columns[name] = table[name][codes[rows]]
        return pl.DataFrame(columns)

    @cached_property
    def requests(self) -> pd.DataFrame:
        """One row per request: visitor, time (UTC), path, and the other fields that the log has."""
        check_thread_pool()
        columns = {"visitor": None, "time": to_utc_index(self.times)}
        for values in filter(
            pl.Series.count, [*self.pages[PUBLIC_PAGE_COLUMNS], *self.clients, *self.extras]
        ):
            codes = self._find_part(values.name).codes
            if values.dtype == pl.String:
                columns[values.name] = pd.Categorical(values.to_pandas())[codes]
            else:
                columns[values.name] = values.gather(codes).to_pandas().convert_dtypes()
        return set_source(pd.DataFrame(columns), self.source)

    @property
    def has_sessions(self) -> bool:
        """Whether the log has session ids, which override the timeout."""
        return self.clients["session"].count() > 0

    @property
    def events(self) -> list[str]:
        """The first 200 event names."""
        return self.pages["event"].drop_nulls().unique(maintain_order=True).head(200).to_list()

    @property
    def simulated(self) -> bool:
        """Whether the log is from `example_log`."""
        return SIMULATION_AGENT in self.clients["agent"]

    @property
    def column_summary(self) -> str:
        """A sentence that states the field of each column, and the unused columns."""
        used = [
            role if role == name else f"{name} as {role}" for name, role in self.column_roles.items() if role
        ]
        unused = [name or "one without a name" for name, role in self.column_roles.items() if not role]
        if len(unused) > MAX_LISTED_COLUMNS:
            unused[MAX_LISTED_COLUMNS:] = ["and more"]
        sentence = f"Read as {' and '.join(self.layouts)}, with {', '.join(used)}."
        return f"{sentence} Unused: {', '.join(unused)}." if unused else sentence

    def get_column_name(self, field: str) -> str | None:
        """Return the first column that holds `field`."""
        return next((name for name, role in self.column_roles.items() if field in role.split()), None)

    def __repr__(self) -> str:
        return f"<{self._summarize()} Data: {self.source}>"

    def _repr_html_(self) -> str:
        return render_summary(self._summarize(), self.source, self.ledger)

    def _summarize(self) -> str:
        first, last = to_utc_index(np.array([self.times.min(), self.times.max()]))
        return (
            f"{len(self):,} requests by {self.clients['visitor'].n_unique():,} visitors, "
            f"from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC. {self.column_summary} {self.warning}"
        ).strip()


def to_utc_index(times: np.ndarray) -> pd.DatetimeIndex:
    """Convert microseconds since 1970."""
    return pd.DatetimeIndex(times.view("datetime64[us]"), tz="UTC")


def make_ledger(counts: Mapping[str, int], unit: str, source: str) -> pd.DataFrame:
    """Return a table of counts by outcome."""
    return set_source(pd.Series(counts, dtype="int64").rename_axis("outcome").to_frame(unit), source)
