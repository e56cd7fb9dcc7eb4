"""An EM iteration of a hidden Markov model beside hmmlearn's, and whole fits."""

import json
import subprocess
from pathlib import Path

import numpy as np

import workbench as wb
from tests.benchmarks.measure import time_in_new_process, time_median
from workbench.hidden_markov import _build_blocks, _encode_units

STATE_COUNT = 8
HMMLEARN = """
import json, sys, time
import numpy as np
from hmmlearn.hmm import CategoricalHMM

data = np.load(sys.argv[1])
result = {}
for implementation in "log", "scaling":
    model = CategoricalHMM(len(data["initial"]), n_iter=1, init_params="", implementation=implementation)
    model.startprob_ = data["initial"]
    model.transmat_ = data["transitions"]
    model.emissionprob_ = data["emissions"]
    views = data["codes"][:, None].astype(int)
    start = time.perf_counter()
    model.fit(views, data["lengths"])
    result[implementation] = time.perf_counter() - start
print(json.dumps(result | {"log_likelihood": model.monitor_.history[0]}))
"""


def compare_iteration(name: str, sessions: wb.Sessions, peer_python: Path, directory: Path) -> dict:
    rng = np.random.default_rng(0)
    parameters = {
        "initial": rng.dirichlet(np.ones(STATE_COUNT)),
        "transitions": rng.dirichlet(np.ones(STATE_COUNT), STATE_COUNT),
        "emissions": rng.dirichlet(np.ones(len(sessions.categories)), STATE_COUNT),
    }
    path = directory / "hidden.npz"
    np.savez(path, codes=sessions.codes, lengths=sessions.lengths, **parameters)
    peer = json.loads(subprocess.check_output([peer_python, "-c", HMMLEARN, path]))

    model = wb.HiddenMarkovMixture.from_parameters(
        [1], *(values[None] for values in parameters.values()), sessions.categories
    )
    data = _encode_units(sessions, "sessions")
    blocks = _build_blocks(sessions, data, data.rows, (1, STATE_COUNT))
    chains = model._get_chains()
    seconds = time_median(lambda: model._m_step(model._e_step(blocks, chains)[0]), 9)
    difference = abs(model.score_samples(sessions).sum() / peer["log_likelihood"] - 1)
    return {
        "job": f"an EM iteration with {STATE_COUNT} hidden states, {name}",
        "peer": "hmmlearn with scaling",
        "ours_s": seconds,
        "peer_s": peer["scaling"],
        "target_ratio": 20,
        "note": f"{peer['log'] / seconds:.0f} times its default; ln L differs by a fraction {difference:.0e}",
        "quality_met": difference < 1e-9,
    }


def run_benchmarks(peer_python: Path, directory: Path) -> list[dict]:
    sessions = wb.datasets.msnbc()
    inputs = {
        "100,000 msnbc sessions": sessions.sample(100_000),
        "1,000 msnbc sessions": sessions.sample(1_000),
        "the 5 longest": sessions[np.argsort(sessions.lengths)[-5:]],
    }
    return [compare_iteration(name, subset, peer_python, directory) for name, subset in inputs.items()]


def run_scale_benchmarks(directory: Path) -> list[dict]:
    job = f"wb.HiddenMarkovMixture(1, {STATE_COUNT}).fit(s).decode_states(s)"
    return [
        {"job": f"{STATE_COUNT} hidden states and their paths, simulated msnbc", "size": size}
        | time_in_new_process(f"s = wb.datasets.simulate_msnbc({size})", job)
        for size in (1_000_000, 10_000_000)
    ]
