"""The cache's keys and its memory limit."""

import gc
from threading import Lock

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench import panels
from workbench.panels import cache


@pytest.mark.parametrize("row_count", [3, 1_000_000])
def test_modified_table_gives_a_new_result(row_count):
    table = pd.DataFrame({"a": np.zeros(row_count)})

    def create_panel():
        return panels.interact(lambda: panels.call_cached(pd.DataFrame.sum, table))

    assert create_panel().table.iloc[0, 0] == 0
    table.loc[1, "a"] = 5
    assert create_panel().table.iloc[0, 0] == 5
    table.loc[2, "a"] = 1
    assert panels.call_cached(pd.DataFrame.sum, table)["a"] == 6


def test_modified_details_give_a_new_result():
    sessions = wb.Sessions.from_lists([["a", "b"], ["b"]] * 5)[:]
    for labels in ["x", "y"], ["y", "x"]:
        sessions.details["group"] = labels * 5
        table = panels.Flow(sessions, by="group", group="x").table
        assert table.equals(wb.flow(sessions, "group", "x"))


def test_equal_arguments_share_a_result_and_different_types_do_not():
    assert panels.call_cached(np.sort, np.arange(3)) is panels.call_cached(np.sort, np.arange(3))
    assert [panels.call_cached(repr, value) for value in (1, 1.0, True)] == ["1", "1.0", "True"]


def test_redefined_function_gives_a_new_result():
    assert [panels.call_cached(lambda offset=offset: offset) for offset in (1, 2)] == [1, 2]


def test_unpicklable_calls_and_results_still_work():
    assert panels.interact(lambda: str(panels.schedule_task(bool, Lock()))).get_output().text == "True"
    assert not panels.call_cached(Lock).locked()


def test_cache_stays_within_its_limit(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 10_000_000)
    for value in range(6):
        panels.call_cached(np.full, 400_000, float(value))
    panels.call_cached(np.full, 2_000_000, 1.0)
    gc.collect()
    arrays = [entry.value for entry in cache.entries.values() if isinstance(entry.value, np.ndarray)]
    assert [(array.size, array[0]) for array in arrays if array.size > 1_000] == [
        (400_000, n) for n in (3, 4, 5)
    ]


def test_array_shared_by_several_results_is_counted_once(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 10_000_000)
    array = np.ones(1_000_000)
    results = [panels.call_cached(dict, array=array, index=index) for index in range(3)]
    assert panels.call_cached(dict, array=array, index=0) is results[0]


def test_panel_keeps_its_result_above_the_limit(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 1_000)
    panel = panels.interact(lambda n=1: str(id(panels.schedule_task(np.ones, 5_000)))).wait()
    address = panel.get_output().text
    assert address != str(id(None)) and panel.set(n=2).get_output().text == address
