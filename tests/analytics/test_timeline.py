from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.trials.changes import simulate_shop
from workbench import plots


def test_timeline_equals_groupby_in_local_days():
    sessions = simulate_shop(np.random.default_rng(0), 300, has_monitor=True)
    has_order = np.array(["order" in path for path in sessions.to_lists()])
    details = sessions.details.assign(**{"value:order": 2.5 * has_order})
    table = wb.timeline(replace(sessions, details=details, recipe=sessions.recipe | {"timezone": "-08:00"}))
    rows = details.assign(has_order=has_order).query("visitor >= 0")
    days = rows.groupby(rows["start"].dt.tz_convert("-08:00").dt.normalize())["has_order"]
    assert table["sessions"].to_dict() == days.size().to_dict()
    assert table["reached order"].tolist() == days.mean().tolist()
    assert table["value of order"].tolist() == (2.5 * days.sum()).tolist()
    assert [list(trace.y) for trace in plots.timeline(table).data] == table.T.to_numpy().tolist()


def test_period_without_sessions_has_no_rate():
    table = wb.timeline(simulate_shop(np.random.default_rng(0), 10, day_count=2))
    assert table.attrs["period"] == "1h"
    assert table["reached order"].isna().equals(table["sessions"] == 0)


def test_sessions_without_times_raise():
    with pytest.raises(ValueError, match="no times"):
        wb.timeline(wb.Sessions.from_lists([["a"]]))
