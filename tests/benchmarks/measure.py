"""Timing a call, here or in a process of its own."""

import json
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable

# VmHWM, unlike ru_maxrss, does not inherit the parent's peak.
PROGRAM = """
import json, pathlib, re, time
import workbench as wb
{setup}
start = time.perf_counter()
{job}
seconds = time.perf_counter() - start
peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())
print(json.dumps(dict(seconds=seconds, peak_mb=int(peak[1]) / 1024)))
"""


def time_median(job: Callable[[], object], repeats: int = 5) -> float:
    return statistics.median(timeit.repeat(job, number=1, repeat=repeats))


def time_in_new_process(setup: str, job: str) -> dict[str, float]:
    """The `seconds` of `job`, and the `peak_mb` of the whole process. Needs Linux."""
    output = subprocess.check_output([sys.executable, "-c", PROGRAM.format(setup=setup, job=job)], text=True)
    return json.loads(output.splitlines()[-1])
