"""Sessions, goal rates and goal values over time."""

import pandas as pd

from workbench._utils.display import set_source
from workbench.analytics.automation import find_automated_visitors
from workbench.analytics.counts import find_reached_goals
from workbench.analytics.grouping import VALUE_PREFIX, get_local_starts
from workbench.sessions import Sessions

# Each period, with the longest span of a log for which it is the default.
DEFAULT_PERIODS = {"1min": "40min", "10min": "8h", "1h": "4D", "1D": "400D", "7D": "100000D"}


def timeline(sessions: Sessions, period: str | None = None) -> pd.DataFrame:
    """Count the sessions that begin in each period, and the share that reach each goal.

    Parameters
    ----------
    sessions : Sessions
        With times. Automated visitors are excluded.
    period : str, optional
        A pandas frequency, such as "1h" or "1D". By default it depends on the span of the log.

    Returns
    -------
    DataFrame
        Indexed by each period's start in the log's time zone: the `sessions`, the share that
        `reached <goal>`, and `value of <goal>` if the sessions were read with `value=`.
    """
    exclusion = find_automated_visitors(sessions)
    sessions = exclusion.apply(sessions)
    starts = get_local_starts(sessions).rename("start")
    span = starts.max() - starts.min()
    period = period or next(name for name, limit in DEFAULT_PERIODS.items() if span <= pd.Timedelta(limit))
    reached = find_reached_goals(sessions, sessions.goals).add_prefix("reached ")
    table = reached.join(get_goal_values(sessions).add_prefix("value of ")).set_axis(starts)
    table.insert(0, "sessions", 1)
    sums = table.resample(str(period)).sum()
    sums[reached.columns] = sums[reached.columns].div(sums["sessions"], axis=0)
    sums.attrs["period"] = period
    return set_source(sums.rename_axis(columns=exclusion.note or None), sessions.source)


def get_goal_values(sessions: Sessions) -> pd.DataFrame:
    """Return sessions x goals: the value of the goal's views, if the sessions were read with `value=`."""
    details = pd.DataFrame(index=range(len(sessions))) if sessions.details is None else sessions.details
    values = details.filter(regex=f"^{VALUE_PREFIX}").reset_index(drop=True)
    return values.rename(columns=lambda name: name.removeprefix(VALUE_PREFIX))
