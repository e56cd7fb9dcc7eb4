"""A funnel and comparisons on all of msnbc, beside retentioneering."""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import workbench as wb
from tests.benchmarks.measure import time_in_new_process, time_median

STEPS = ["frontpage", "news", "tech"]
PEER = """
import json, statistics, sys, timeit
import pandas as pd
from retentioneering import Eventstream

stream = Eventstream(pd.read_parquet(sys.argv[1]), {"segment_cols": ["device"]})
funnel = lambda: stream.funnel_data(sys.argv[2:])
steps = lambda: stream.transition_graph_data(diff=("device", "phone", "desktop"))
seconds = [statistics.median(timeit.repeat(job, number=1, repeat=5)) for job in (funnel, steps)]
print(json.dumps([seconds, [int(step["unique_paths"]) for step in funnel()["steps"]]]))
"""


def add_times_and_visitors(sessions: wb.Sessions) -> wb.Sessions:
    """Add simulated times over 30 days, devices, and visitors who have names and two sessions on average."""
    rng = np.random.default_rng(0)
    session_count = len(sessions)
    starts = np.sort(rng.integers(30 * 86_400, size=session_count)) + 1_700_000_000
    seconds = np.repeat(starts - 30 * sessions.starts, sessions.lengths) + 30 * np.arange(sessions.n_views)
    visitor = rng.integers(int(session_count / 1.6), size=session_count)
    names = {
        "visitor": pd.Series(visitor).astype("str"),
        "device": pd.Series(["phone", "desktop"]).array[visitor % 2],
    }
    return replace(sessions, times=seconds * 10**6, details=pd.DataFrame(names))


def run_benchmarks(peers: Path, directory: Path) -> list[dict]:
    sessions = add_times_and_visitors(wb.datasets.msnbc())
    session_indices = np.repeat(np.arange(len(sessions)), sessions.lengths)
    events = {
        "user_id": session_indices,
        "event": pd.Categorical.from_codes(sessions.codes, sessions.categories),
        "timestamp": pd.to_datetime(sessions.times, unit="us"),
        "device": sessions.details["device"].array[session_indices],
    }
    pd.DataFrame(events).to_parquet(directory / "events.parquet")
    command = [peers, "-c", PEER, directory / "events.parquet", *STEPS]
    output = subprocess.check_output(command, text=True, env=os.environ | {"RETENTIONEERING_NO_TRACK": "1"})
    (peer_funnel, peer_steps), counts = json.loads(output.splitlines()[-1])
    is_equal = counts == wb.funnel(sessions, STEPS, keep_automated=True)["sessions"].tolist()
    by_device, by_day = (time_median(lambda by=by: wb.compare(sessions, by), 3) for by in ("device", None))
    return [
        {
            "job": "funnel of three steps with intervals and times, all msnbc",
            "peer": "retentioneering, counts alone",
            "ours_s": time_median(lambda: wb.funnel(sessions, STEPS)),
            "peer_s": peer_funnel,
            "target_ratio": 2,
            "note": f"{'the same' if is_equal else 'other'} counts: {counts}",
            "quality_met": is_equal,
        },
        {
            "job": "comparison of two groups with tests, all msnbc",
            "peer": "retentioneering, difference of steps alone",
            "ours_s": by_device,
            "peer_s": peer_steps,
            "target_ratio": 0,
            "note": f"the search among 30 days takes {by_day:.1f} s (target 3 s for each)",
            "quality_met": max(by_device, by_day) < 3,
        },
    ]


def run_scale_benchmarks(directory: Path) -> list[dict]:
    setup = (
        "from tests.benchmarks.goals import add_times_and_visitors, STEPS; "
        "s = add_times_and_visitors(wb.datasets.simulate_msnbc({}))"
    )
    jobs = {"funnel": "wb.funnel(s, STEPS)", "comparison with the day searched for": "wb.compare(s)"}
    return [
        {"job": f"{name}, simulated msnbc", "size": size} | time_in_new_process(setup.format(size), job)
        for name, job in jobs.items()
        for size in (1_000_000, 10_000_000)
    ]
