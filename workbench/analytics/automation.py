"""Visitors whose frequency marks them as automated, such as uptime monitors with a browser's user agent."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench._utils.formatting import format_count
from workbench.analytics.grouping import get_start_times
from workbench.sessions import Sessions, check_sessions

MAX_HUMAN_SESSIONS = 24  # A visitor with no more sessions is never excluded.
OUTLIER_RATIO = 10  # To the 90th percentile of the sessions per visitor.
MAX_MEAN_GAP = np.timedelta64(6, "h")
MAX_CANDIDATE_SHARE = 0.1  # Of the visitors. If more are that active, it is the site's ordinary use.
HOUR = 3_600_000_000  # In microseconds, as `Sessions.times`.
MAX_HUMAN_HOURS = 12  # Of one session without a pause of over an hour.


class Exclusion(NamedTuple):
    """The mask of the included sessions, and a sentence on the others if there are any."""

    is_included: np.ndarray
    note: str

    def apply(self, sessions: Sessions) -> Sessions:
        """Return the included sessions, with the log's ledger, settings and missing pages."""
        if not self.note:
            return sessions
        included = sessions[self.is_included]
        return replace(included, ledger=sessions.ledger, settings=sessions.settings, missing=sessions.missing)


def find_automated_visitors(sessions: Sessions, keep_automated: bool = False) -> Exclusion:
    """Exclude visitors with far more sessions than others, at a mean gap of at most `MAX_MEAN_GAP`.

    A monitor whose interval is below the timeout has one continuous session, whose views count as sessions.
    """
    visitors = check_sessions(sessions).visitors()[0]
    counts = np.bincount(visitors)
    continuous = _find_continuous_sessions(sessions)
    np.add.at(counts, visitors[continuous], sessions.lengths[continuous] - 1)
    starts = None if keep_automated or counts.max() <= MAX_HUMAN_SESSIONS else get_start_times(sessions)
    if starts is None:
        return Exclusion(np.ones(len(sessions), bool), "")
    is_heavy = counts[visitors] > MAX_HUMAN_SESSIONS
    times = pd.Series(starts[is_heavy]).groupby(visitors[is_heavy])
    spans = times.max() - times.min()
    is_frequent = np.isin(np.arange(len(counts)), spans.index[spans <= MAX_MEAN_GAP * counts[spans.index]])
    # The percentile omits the candidates, so that a second exclusion would remove nobody.
    is_rare = is_frequent.mean() < MAX_CANDIDATE_SHARE
    limit = OUTLIER_RATIO * np.quantile(counts[~is_frequent], 0.9) if is_rare else np.inf
    is_automated = is_frequent & (counts > limit)
    is_excluded = is_automated[visitors]
    note = (
        f"Excluded as automated: {format_count(int(is_excluded.sum()), 'session')} of "
        f"{format_count(int(is_automated.sum()), 'visitor')}."
    )
    return Exclusion(~is_excluded, note if is_automated.any() else "")


def _find_continuous_sessions(sessions: Sessions) -> list[int]:
    """Return the indices of the sessions that last over `MAX_HUMAN_HOURS` without a pause of over an hour."""
    times = sessions.times
    if times is None:
        return []
    indices = np.flatnonzero(sessions.lengths > MAX_HUMAN_SESSIONS)
    starts = sessions.starts[indices]
    ends = starts + sessions.lengths[indices]
    is_long = times[ends - 1] - times[starts] > MAX_HUMAN_HOURS * HOUR
    long_sessions = zip(indices[is_long], starts[is_long], ends[is_long], strict=True)
    return [index for index, start, end in long_sessions if np.diff(times[start:end]).max() <= HOUR]
