"""Every public function on small, large and diverse simulated inputs, to find the slowest."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import workbench as wb
from workbench import plots


def simulate_diverse_sessions(category_count: int, session_count: int, mean_length: int) -> wb.Sessions:
    """Sessions from six random chains: hardly any two are equal."""
    rng = np.random.default_rng(0)
    popularity = 1 / np.arange(1, category_count + 1)
    rows = rng.dirichlet(8 * popularity / popularity.sum(), (6, category_count + 1))
    names = [f"page {n}" for n in range(category_count)]
    model = wb.MarkovMixture.from_parameters(np.full(6, 1 / 6), rows[:, -1], rows[:, :-1], names)
    return model.sample(session_count, rng.geometric(1 / mean_length, session_count))


def time_functions(sessions: wb.Sessions, directory: Path) -> dict[str, float]:
    seconds = {}

    def time_call(function: Callable, *arguments: object, **options: object) -> object:
        start, result = time.perf_counter(), function(*arguments, **options)
        seconds[function.__qualname__] = time.perf_counter() - start
        print(function.__qualname__, round(seconds[function.__qualname__], 2), file=sys.stderr)
        return result

    model = time_call(wb.MarkovMixture(9).fit, sessions)
    time_call(wb.describe_sessions, sessions)
    for function in (
        wb.describe_clusters,
        wb.session_labels,
        wb.least_likely,
        wb.cluster_stability,
        wb.map_uncertainty,
    ):
        time_call(function, model, sessions)
    time_call(wb.correspondence, time_call(wb.validate_clusters, model, sessions).table)
    time_call(wb.select_clusters, sessions, range(1, 13))
    time_call(wb.find_segments, sessions)
    time_call(wb.score_next_page, model, sessions, sessions)
    hidden = time_call(wb.HiddenMarkovMixture(2, 3).fit, sessions)
    time_call(hidden.decode_states, sessions)
    covariates = pd.DataFrame(np.random.default_rng(0).normal(size=(len(sessions), 3)), columns=list("xyz"))
    time_call(wb.estimate_covariate_effects, hidden, sessions, covariates)
    time_call(plots.plot_state_distribution, sessions, by=model)
    time_call(plots.plot_sequence_index, sessions, by=model)
    time_call(model.sample, len(sessions))
    time_call(wb.load_model, time_call(wb.save_model, model, directory / "model.json"))
    counts = time_call(sessions.counts)
    kept = time_call(wb.filter_users, counts).counts
    fcm = time_call(wb.CosineFCM(12).fit, kept)
    time_call(wb.select_profiles, kept, range(2, 13))
    time_call(wb.profile_stability, fcm, kept)
    time_call(wb.save_table, time_call(wb.visitor_profiles, fcm, kept), directory / "visitors.csv")
    time_call(wb.validate_profiles, fcm, time_call(wb.association_rules, counts, max_len=2))
    time_call(wb.report, sessions, directory / "report.html")
    return seconds


def build_table(directory: Path) -> pd.DataFrame:
    inputs = {
        "6,000 sessions": wb.datasets.simulate_msnbc(6_000),
        "a million": wb.datasets.simulate_msnbc(1_000_000),
        "100,000 in 300 categories": simulate_diverse_sessions(300, 100_000, 8),
        "2,000 of 1,000 views": simulate_diverse_sessions(17, 2_000, 1_000),
    }
    return pd.DataFrame({name: time_functions(sessions, directory) for name, sessions in inputs.items()})
