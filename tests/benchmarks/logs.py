"""Logs to sessions: beside a plain parse and three peers, in other formats, and at scale."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import workbench as wb
from tests.benchmarks.measure import time_in_new_process, time_median

LINES_PER_VISITOR = 34.3
LINES_PER_AGENT = 100
MAX_PEAK_MB = 550
FIELDS = (
    r'^(?P<remote_addr>\S+) - - \[(?P<time_local>.*?)\] "(?P<request>.*?)" (?P<status>\d+) (?P<bytes>\d+) '
    r'"(?P<http_referer>.*?)" "(?P<http_user_agent>.*)"$'
)

# The parse that a user would write, without cleaning or sessions.
PLAIN_PARSE = """
pattern = re.compile(r'(\\S+) \\S+ \\S+ \\[([^]]*)\\] "([^"]*)" (\\d+) (\\S+) "([^"]*)" "([^"]*)"')
with open({path!r}) as file:
    rows = [match.groups() for match in map(pattern.match, file) if match]
table = pd.DataFrame(rows, columns=["address", "time", "request", "status", "bytes", "referrer", "agent"])
table["time"] = pd.to_datetime(table["time"], format="%d/%b/%Y:%H:%M:%S %z", utc=True)
"""
# Each peer times its own work in a fresh process, after its imports.
ADVERTOOLS = """
import sys, time
import advertools

start = time.perf_counter()
advertools.logs_to_df(sys.argv[1], sys.argv[2], sys.argv[3], "combined")
print("\\n", time.perf_counter() - start)
"""
RETENTIONEERING = """
import statistics, sys, timeit
import pandas as pd
from retentioneering import Eventstream

events = pd.read_parquet(sys.argv[1])
job = lambda: Eventstream(events).split_sessions(timeout="30m")
print("\\n", statistics.median(timeit.repeat(job, number=1, repeat=3)))
"""


def _time_peer(python: Path, script: str, *arguments: Path) -> float:
    environment = os.environ | {"RETENTIONEERING_NO_TRACK": "1"}
    return float(
        subprocess.check_output([python, "-c", script, *arguments], text=True, env=environment).split()[-1]
    )


def write_with_agents(log: Path, target: Path, n_agents: int) -> Path:
    """A copy whose browsers differ by a build number, so that it has about `n_agents` agents."""
    line = pl.col("line")
    build = (line.str.replace(r" .*", "").hash() % n_agents).cast(pl.String)
    varied = line.str.strip_suffix('"') + " Build/" + build + '"'
    is_browser = line.str.contains(r'(?:Safari|Firefox)/[0-9.]+"$')
    lines = pl.scan_lines(log, name="line").select(pl.when(is_browser).then(varied).otherwise(line))
    lines.sink_csv(target, include_header=False, quote_style="never")
    return target


def _simulate_log(directory: Path, lines: int) -> Path:
    plain = wb.example_log(directory / "plain.log", round(lines / LINES_PER_VISITOR))
    log = write_with_agents(plain, directory / f"simulated-{lines}.log", lines // LINES_PER_AGENT // 70)
    plain.unlink()
    return log


def _build_row(
    job: str, peer: str, own_seconds: float, peer_seconds: float, target: float | None, note: str
) -> dict:
    return {
        "job": job,
        "peer": peer,
        "ours_s": own_seconds,
        "peer_s": peer_seconds,
        "target_ratio": target,
        "note": note,
    }


def benchmark_combined_log(peers: Path, directory: Path) -> list[dict]:
    log, job = _simulate_log(directory, 1_000_000), "a million Combined lines to sessions"
    own = time_in_new_process("from workbench import read_sessions", f"read_sessions({str(log)!r})")
    own_seconds = own["seconds"]
    plain = time_in_new_process("import pandas as pd", PLAIN_PARSE.format(path=str(log)))
    note = f"{own['peak_mb']:,.0f} MB at the peak, against {plain['peak_mb']:,.0f}; the peer parses only"
    row = _build_row(job, "re and pandas", own_seconds, plain["seconds"], 3.5, note)
    rows = [row | {"quality_met": own["peak_mb"] <= MAX_PEAK_MB}]
    note = f"{wb.read_log(log).clients['agent'].n_unique():,} agents; the peer "
    peer_seconds = _time_peer(
        peers, ADVERTOOLS, log, directory / "advertools.parquet", directory / "errors.txt"
    )
    rows.append(_build_row(job, "advertools", own_seconds, peer_seconds, 3, note + "parses only"))
    if goaccess := shutil.which("goaccess"):
        start = time.perf_counter()
        command = [goaccess, log, "--log-format=COMBINED", "--no-progress", "-o", directory / "goaccess.json"]
        subprocess.run(command, check=True, capture_output=True)
        rows.append(
            _build_row(
                job, "GoAccess", own_seconds, time.perf_counter() - start, None, note + "writes a report"
            )
        )
    return rows


def build_event_frame() -> pd.DataFrame:
    """All of msnbc as a table of events, with made-up times over 30 days."""
    sessions = wb.datasets.msnbc()
    starts = np.random.default_rng(0).integers(30 * 86_400, size=len(sessions)) + 1_700_000_000
    seconds = np.repeat(starts - 30 * sessions.starts, sessions.lengths) + 30 * np.arange(sessions.n_views)
    events = {
        "user_id": np.repeat(np.arange(len(sessions)), sessions.lengths),
        "event": pd.array(sessions.categories, "str")[sessions.codes],
        "timestamp": pd.to_datetime(seconds, unit="s"),
    }
    return pd.DataFrame(events)


def benchmark_frames(peers: Path, directory: Path) -> list[dict]:
    rows, by_user = [], build_event_frame()
    for order, events in ("user", by_user), ("time", by_user.sort_values("timestamp", ignore_index=True)):
        events.to_parquet(directory / "events.parquet")
        own_seconds = time_median(lambda events=events: wb.read_sessions(events), 3)
        peer_seconds = _time_peer(peers, RETENTIONEERING, directory / "events.parquet")
        job = f"an event frame of {len(events):,} rows to sessions"
        rows.append(
            _build_row(job, "retentioneering", own_seconds, peer_seconds, 4, f"rows in order of {order}")
        )
    return rows


def write_format_variants(directory: Path) -> list[Path]:
    """One log of 400,000 lines; with 50,000 agents; in 1,000 files; and as JSON lines."""
    plain = wb.example_log(directory / "simulated.log", round(400_000 / LINES_PER_VISITOR))
    lines = pl.read_lines(plain, name="line")
    # Each of the 74 agents comes in 700 builds.
    varied = pl.col("line").str.strip_suffix('"') + " Build/" + (pl.int_range(pl.len()) % 700).cast(pl.String)
    agents = lines.select(pl.when(pl.col("line").str.ends_with('"')).then(varied + '"').otherwise("line"))
    agents.write_csv(directory / "agents.log", include_header=False, quote_style="never")
    (directory / "parts").mkdir()
    for number, part in enumerate(lines.iter_slices(len(lines) // 1000 + 1)):
        part.write_csv(
            directory / "parts" / f"access.log.{number}", include_header=False, quote_style="never"
        )
    records = lines["line"].str.extract_groups(FIELDS).struct.unnest().drop_nulls()
    records.cast({"status": int, "bytes": int}).write_ndjson(directory / "access.jsonl")
    return [plain, directory / "agents.log", directory / "parts", directory / "access.jsonl"]


def benchmark_format_variants(directory: Path) -> list[dict]:
    paths = write_format_variants(directory)
    rounds = [[time_median(lambda path=path: wb.read_sessions(path), 1) for path in paths] for _ in range(5)]
    plain, *others = np.median(rounds, axis=0)  # Interleaved, so that load affects all alike.
    robots = [wb.read_sessions(path).ledger.requests["robot"] for path in paths]
    max_ratios = {"with 50,000 agents": 3, "in 1,000 files": 3, "as JSON lines": 2}
    rows = []
    for (label, ratio), seconds, robot_count in zip(max_ratios.items(), others, robots[1:], strict=True):
        note = f"{seconds / plain:.1f} times as long; {robot_count:,} robot requests, against {robots[0]:,}"
        peer = f"{ratio} times one Combined file with 74 agents"
        row = _build_row(f"400,000 lines {label}", peer, seconds, ratio * plain, 1, note)
        rows.append(row | {"quality_met": robot_count == robots[0]})
    return rows


def run_benchmarks(peers: Path, directory: Path) -> list[dict]:
    """`peers` is the Python of an environment that holds advertools and retentioneering."""
    return (
        benchmark_combined_log(peers, directory)
        + benchmark_frames(peers, directory)
        + benchmark_format_variants(directory)
    )


def run_scale_benchmarks(directory: Path, sizes: tuple[int, ...] = (1_000_000, 10_000_000)) -> list[dict]:
    """Time and peak memory of `read_sessions`. The largest log takes 5 GB of `directory` while it is made."""
    rows = []
    for lines in sizes:
        log = _simulate_log(directory, lines)
        rows.append(
            {"job": "Combined lines to sessions", "size": lines}
            | time_in_new_process("", f"wb.read_sessions({str(log)!r})")
        )
        log.unlink()
    return rows
