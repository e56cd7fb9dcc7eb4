"""Fuzzy C-means beside scikit-fuzzy, and rules beside rusket and mlxtend."""

import json
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import workbench as wb
from tests.benchmarks.measure import time_in_new_process, time_median
from workbench.fcm import encode_users

C, M, TARGET_J = 21, 1.15, 26_000

PEER = """
import json, statistics, sys, timeit, warnings
import numpy as np, pandas as pd
warnings.simplefilter("ignore")
table = np.load(sys.argv[1])
{setup}
found = []
seconds = statistics.median(timeit.repeat(lambda: found.append({job}), number=1, repeat={repeats}))
print(json.dumps([seconds, len(found[0])]))
"""
FCM = """
from skfuzzy.cluster._cmeans import _cmeans0
users = (table / np.linalg.norm(table, axis=1, keepdims=True)).T
u = np.random.default_rng(0).random((21, len(table)))
"""
VISITS = "visits = pd.DataFrame(table, columns=[str(i) for i in range(table.shape[1])])\n"
MLXTEND = "association_rules(apriori(visits, 0.001, use_colnames=True, low_memory=True), min_threshold=0.05)"
WIDE = """
import numpy as np, scipy.sparse
rng, users = np.random.default_rng(0), np.repeat(np.arange(300_000), 8)
liked, strays = users % 10 * 6 + rng.integers(6, size=len(users)), rng.integers(1000, size=len(users))
topics = np.where(rng.random(len(users)) < 0.7, liked, strays)
c = scipy.sparse.coo_array((np.ones(len(users), int), (users, topics)))
"""


def time_peer(
    python: Path, directory: Path, table: pd.DataFrame, setup: str, job: str, repeats: int = 3
) -> list:
    """The seconds that `job` takes in the peers' environment, and the length of its result."""
    np.save(directory / "table.npy", table.to_numpy())
    program = PEER.format(setup=setup, job=job, repeats=repeats)
    output = subprocess.check_output([python, "-c", program, directory / "table.npy"], text=True)
    return json.loads(output.splitlines()[-1])


def build_row(
    job: str,
    peer_name: str,
    our_seconds: float,
    peer_seconds: float,
    target: float,
    note: str,
    quality_met: bool = True,
) -> dict:
    keys = "job", "peer", "ours_s", "peer_s", "target_ratio", "note", "quality_met"
    return dict(
        zip(keys, (job, peer_name, our_seconds, peer_seconds, target, note, quality_met), strict=True)
    )


def time_slowest_seed(job: Callable[[int], object], seed_count: int) -> tuple[float, list]:
    """The longest time of `job` over seeds, and its results."""
    seconds, results = [], []
    for seed in range(100, 100 + seed_count):
        start = time.perf_counter()
        results.append(job(seed))
        seconds.append(time.perf_counter() - start)
    return max(seconds), results


def benchmark_fcm(run_peer: Callable, counts: pd.DataFrame) -> list[dict]:
    portal, msnbc = (wb.filter_users(table).counts for table in (counts, wb.datasets.msnbc().counts()))
    on_portal, on_msnbc = (
        run_peer(table, FCM, f"_cmeans0(users, u, {C}, {M}, 'euclidean')")[0] for table in (portal, msnbc)
    )
    users = encode_users(portal)
    prototypes = wb.CosineFCM(C).fit_preview(portal).prototypes_[users.topics].to_numpy()
    step_seconds = time_median(lambda: wb.CosineFCM(C, M)._update_prototypes(users.rows, prototypes), 21)
    fit_seconds, objectives = time_slowest_seed(
        lambda seed: wb.CosineFCM(C, random_state=seed).fit(msnbc).objective_, 6
    )
    sweep_seconds, choices = time_slowest_seed(
        lambda seed: wb.select_profiles(portal, range(16, 33), M, seed), 3
    )
    single_fits = pd.Series({n: wb.CosineFCM(n).fit(portal).objective_ for n in range(16, 33)})
    worst = max((choice.table["objective"] / single_fits - 1).max() for choice in choices)
    return [
        build_row(
            "one FCM step, filtered portal, C = 21",
            "scikit-fuzzy",
            step_seconds,
            on_portal,
            15,
            f"{len(users.rows):,} directions of {len(portal):,} users, in double precision",
        ),
        build_row(
            f"default FCM fit, filtered msnbc, slowest of {len(objectives)} seeds",
            "6 scikit-fuzzy steps",
            fit_seconds,
            6 * on_msnbc,
            1,
            f"J from {min(objectives):,.0f} to {max(objectives):,.0f} (goal {TARGET_J:,})",
            max(objectives) <= TARGET_J,
        ),
        build_row(
            f"sweep, 16 to 32, slowest of {len(choices)} seeds",
            "10 scikit-fuzzy steps",
            sweep_seconds,
            10 * on_portal,
            1,
            f"each J within {worst:.2%} of a single fit's; the seeds choose "
            f"{[choice.best for choice in choices]}",
            worst <= 0.005,
        ),
    ]


def benchmark_rules(run_peer: Callable, name: str, visits: pd.DataFrame) -> list[dict]:
    """Every tool gets the same table of booleans. rusket's time is that of its quicker miner."""
    rusket, n_sets = min(
        run_peer(visits, VISITS + "import rusket", f"rusket.{miner}(visits, 0.001)")
        for miner in ("fpgrowth", "eclat")
    )
    mlxtend, n_rules = run_peer(visits, VISITS + "from mlxtend.frequent_patterns import *", MLXTEND, 1)
    rows = []
    for job, peer_name, miner, peer_seconds, target, expected in (
        ("itemsets", "rusket", wb.frequent_itemsets, rusket, 2, n_sets),
        ("rules", "mlxtend, low_memory", wb.association_rules, mlxtend, 10, n_rules),
    ):
        result, our_seconds = miner(visits), time_median(partial(miner, visits))
        # mlxtend divides two rounded supports, which can put a confidence of exactly 0.05 below it.
        rounded_count = (
            int((result["support"] / result["antecedent support"] < 0.05).sum()) if job == "rules" else 0
        )
        note = f"{len(result):,} {job}; the peer finds {expected:,}"
        note += f", as it rounds {rounded_count} off the threshold" * bool(rounded_count)
        rows.append(
            build_row(
                f"{job}, {name}",
                peer_name,
                our_seconds,
                peer_seconds,
                target,
                note,
                len(result) - rounded_count == expected,
            )
        )
    return rows


def run_benchmarks(peer_python: Path, directory: Path) -> list[dict]:
    run_peer, counts = partial(time_peer, peer_python, directory), wb.datasets.simulate_portal().counts
    sparse = counts > 0
    denser = sparse | (wb.datasets.simulate_portal(1).counts > 0)
    return [
        *benchmark_fcm(run_peer, counts),
        *benchmark_rules(run_peer, "the portal", sparse),
        *benchmark_rules(run_peer, "two portals overlaid", denser),
    ]


def run_scale_benchmarks(directory: Path) -> list[dict]:
    jobs = {
        "filter, FCM fit and labels": "k = wb.filter_users(c).counts; wb.CosineFCM(21).fit(k).predict(k)",
        "rules": "wb.association_rules(c)",
        "sweep from 16 to 32": "wb.select_profiles(wb.filter_users(c))",
        "find_profiles": "wb.find_profiles(c)",
    }
    return [
        {"job": f"{name}, simulated portal", "size": n}
        | time_in_new_process(f"c = wb.datasets.simulate_portal(n_users={n}).counts", job)
        for name, job in jobs.items()
        for n in (1_250_000, 12_500_000)
    ] + [
        {"job": "find_profiles, 1,000 simulated topics", "size": 300_000}
        | time_in_new_process(WIDE, "wb.find_profiles(c)")
    ]
