"""Clusters of all msnbc, beside k-means and plain SciPy EM over one sparse row for each session."""

import os
import subprocess
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import workbench as wb
from tests import planted
from tests.benchmarks.measure import time_in_new_process, time_median
from workbench._numerics.contexts import CellLayout
from workbench._numerics.markov_init import MarkovSearch, draw_random_start

K, SEEDS, TARGET_BITS = 9, range(100, 110), 2.0835
K_MEANS = """
import statistics, sys, timeit
import pandas as pd
from retentioneering import Eventstream

stream = Eventstream(pd.read_parquet(sys.argv[1]))
job = lambda: stream.add_clusters("cluster", [{"metric": "event_count_bulk"}], method_args={"n_clusters": 9})
print(statistics.median(timeit.repeat(job, number=1, repeat=3)))
"""


def time_plain_step(sessions: wb.Sessions) -> float:
    base = len(sessions.categories) + 1
    offsets = np.append(sessions.starts, sessions.n_views)
    cells = CellLayout(base - 1).encode_views(sessions.codes, sessions.starts)
    rows = sparse.csr_array((np.ones(sessions.n_views), cells, offsets), (len(sessions), base**2))
    rows.sum_duplicates()
    tables, weights = np.random.default_rng(0).dirichlet(np.ones(base), (K, base)), np.full(K, 1 / K)

    def step() -> None:
        joint = rows @ np.log(tables).reshape(K, -1).T + np.log(weights)
        shares = np.exp(joint - joint.max(axis=1, keepdims=True))
        shares /= shares.sum(axis=1, keepdims=True)
        counts = (rows.T @ shares).T.reshape(tables.shape) + 0.01
        tables[:], weights[:] = counts / counts.sum(axis=2, keepdims=True), shares.mean(axis=0)

    return time_median(step, 11)


def time_on_copies(job: Callable[[wb.Sessions], object], sessions: wb.Sessions, repeats: int = 3) -> float:
    """The median time on copies, so that no run finds its rows already counted."""
    copies = [replace(sessions) for _ in range(repeats)]
    return time_median(lambda: job(copies.pop()), repeats)


def time_k_means(peer_python: Path, sessions: wb.Sessions, directory: Path) -> float:
    events = {
        "user_id": np.repeat(np.arange(len(sessions)), sessions.lengths),
        "event": pd.Categorical.from_codes(sessions.codes, sessions.categories),
        "timestamp": pd.to_datetime(np.arange(sessions.n_views), unit="s"),
    }
    pd.DataFrame(events).to_parquet(directory / "events.parquet")
    environment = os.environ | {"RETENTIONEERING_NO_TRACK": "1"}
    output = subprocess.check_output(
        [peer_python, "-c", K_MEANS, directory / "events.parquet"], env=environment
    )
    return float(output.split()[-1])


def simulate_site(category_count: int) -> wb.Sessions:
    """Return 10,000 sessions of five chains, in which about a tenth of the transitions are likely."""
    pages = [f"page {index}" for index in range(category_count)]
    lengths = np.random.default_rng(0).geometric(0.15, 10_000)
    return planted.make_mixture([0.2] * 5, spread=0.05, pages=pages).sample(len(lengths), lengths)


def run_category_benchmarks() -> list[dict]:
    small_seconds = time_on_copies(wb.find_segments, simulate_site(20))
    sessions = simulate_site(200)
    model = wb.MarkovMixture(3, order=2, end_state=True).fit(sessions)
    jobs = {
        "`find_segments`": (time_on_copies(wb.find_segments, sessions), 5),
        "`removal_costs`, K = 3, order 2": (time_median(lambda: wb.removal_costs(model, "page 0"), 3), 3),
    }
    return [
        {
            "job": f"{job}, 10,000 simulated sessions in 200 categories",
            "peer": f"{factor} times `find_segments` in 20 categories",
            "ours_s": seconds,
            "peer_s": factor * small_seconds,
            "target_ratio": 1,
            "note": f"{seconds / small_seconds:.1f} times as long",
        }
        for job, (seconds, factor) in jobs.items()
    ]


def run_benchmarks(peer_python: Path, directory: Path) -> list[dict]:
    sessions = wb.datasets.msnbc()
    plain = time_plain_step(sessions)

    def build_step_row(
        job: str, seconds: float, step_count: int, note: str = "", quality_met: bool = True
    ) -> dict:
        row = {
            "job": job,
            "peer": f"{step_count} plain steps",
            "ours_s": seconds,
            "peer_s": step_count * plain,
        }
        return row | {"target_ratio": 1, "note": note, "quality_met": quality_met}

    model = wb.MarkovMixture(K)
    data = model._encode_training_data(sessions)
    search = MarkovSearch(model, data, model._estimate_prior(data)[1])
    start = draw_random_start(data.rows, search.prior, K, np.random.default_rng(0))
    counts = search.refine(data.rows, start, 5).counts
    peak, third_order_peak = (
        time_in_new_process("", f"wb.MarkovMixture({K}, order={order}).fit(wb.datasets.msnbc())")["peak_mb"]
        for order in (1, 3)
    )
    bits = [wb.MarkovMixture(K, random_state=seed).fit(sessions).bits_per_view(sessions) for seed in SEEDS]
    train, test = sessions.split(0.8)
    sweep_bits = wb.select_clusters(sessions).table["bits_per_view"]
    max_excess = max(
        sweep_bits[k] - wb.MarkovMixture(k).fit(train).bits_per_view(test) for k in sweep_bits.index
    )
    seeds = iter(SEEDS)
    report = partial(wb.report, output=directory / "report.html")
    sample_seconds = time_on_copies(report, sessions.sample(6_000, 7))
    return [
        {
            "job": "one EM step, all msnbc, K = 9",
            "peer": "plain SciPy EM",
            "ours_s": time_median(lambda: search.refine(data.rows, counts), 51),
            "peer_s": plain,
            "target_ratio": 10,
            "note": f"loading and a whole fit peak at {peak:.0f} MB",
            "quality_met": peak < 600,
        },
        {
            "job": "nine clusters with labels, all msnbc",
            "peer": "retentioneering's k-means",
            "ours_s": time_on_copies(
                lambda s: wb.MarkovMixture(K, random_state=next(seeds)).fit(s).predict(s),
                sessions,
                len(SEEDS),
            ),
            "peer_s": time_k_means(peer_python, sessions, directory),
            "target_ratio": 3,
            "note": f"{min(bits):.4f} to {max(bits):.4f} bits per view over {len(SEEDS)} seeds",
            "quality_met": max(bits) <= TARGET_BITS,
        },
        build_step_row(
            "nine clusters of order 3, all msnbc",
            time_on_copies(wb.MarkovMixture(K, order=3).fit, sessions),
            75,
            f"peaks at {third_order_peak:.0f} MB",
            third_order_peak < 1_500,
        ),
        build_step_row(
            "`select_clusters`, K = 1 to 20, all msnbc",
            time_on_copies(wb.select_clusters, sessions),
            20,
            f"each K at most {max_excess:.4f} bits behind its own default fit",
            max_excess <= 0.003,
        ),
        build_step_row("`find_segments`, all msnbc", time_on_copies(wb.find_segments, sessions), 40),
        build_step_row(
            "`report`, all msnbc",
            time_on_copies(report, sessions),
            25,
            f"{sample_seconds:.1f} s on 6,000 sessions",
            sample_seconds <= 3,
        ),
        *run_category_benchmarks(),
    ]


def run_scale_benchmarks(directory: Path) -> list[dict]:
    jobs = {
        "Markov fit and labels": "wb.MarkovMixture(9).fit(s).predict(s)",
        "the same at order 3": "wb.MarkovMixture(9, order=3).fit(s).predict(s)",
        "segments": "wb.find_segments(s)",
        "report": f"wb.report(s, {str(directory / 'report.html')!r})",
    }
    return [
        {"job": f"{name}, simulated msnbc", "size": n}
        | time_in_new_process(f"s = wb.datasets.simulate_msnbc({n})", job)
        for name, job in jobs.items()
        for n in (1_000_000, 10_000_000)
    ]
