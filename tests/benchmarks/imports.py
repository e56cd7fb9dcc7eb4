"""The time to import the package, in fresh processes."""

import subprocess
import sys
from pathlib import Path

from tests.benchmarks.measure import time_median


def time_program(program: str) -> float:
    return time_median(lambda: subprocess.check_call([sys.executable, "-c", program]), 7)


def run_benchmarks(peer_python: Path, directory: Path) -> list[dict]:
    row = {
        "job": "`import workbench`",
        "peer": "`import pandas`",
        "ours_s": time_program("import workbench"),
        "peer_s": time_program("import pandas"),
        "target_ratio": round(1 / 1.5, 2),
        "note": f"{time_program('from workbench import MarkovMixture'):.2f} s with `MarkovMixture`",
    }
    return [row]
