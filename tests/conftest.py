import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import workbench as wb

SHARED = Path(__file__).resolve().parents[2] / "shared"

os.environ["WORKBENCH_OFFLINE"] = "1"
STATE_DIRECTORY = tempfile.TemporaryDirectory()  # Keeps the records of saved files out of the home directory.
os.environ["XDG_STATE_HOME"] = STATE_DIRECTORY.name
if (SHARED / "data").is_dir():
    os.environ.setdefault("WORKBENCH_DATA", str(SHARED / "data"))


def pytest_unconfigure():
    STATE_DIRECTORY.cleanup()


settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The path of a file under ../shared; skips the test when it is absent."""

    def get_path(name):
        if not (SHARED / name).exists():
            pytest.skip(f"../shared/{name} is absent")
        return SHARED / name

    return get_path


@pytest.fixture(scope="session")
def reference(shared):
    return lambda name: json.loads(shared(f"reference/{name}.json").read_text())


def load_or_skip(load):
    try:
        return load()
    except wb.datasets.DataUnavailable:
        pytest.skip("the real data set is not in WORKBENCH_DATA")


@pytest.fixture(scope="session")
def msnbc():
    return load_or_skip(wb.datasets.msnbc)


@pytest.fixture(scope="session")
def msweb():
    return load_or_skip(wb.datasets.msweb)


@pytest.fixture(scope="session")
def planted_counts():
    """1,200 users of four profiles, each with three exclusive topics, the largest profile first."""
    rng = np.random.default_rng(0)
    mixes = np.kron(np.eye(4), [0.5, 0.3, 0.14]) + 0.005
    groups = np.repeat(range(4), [450, 350, 250, 150])
    return pd.DataFrame(
        rng.multinomial(rng.integers(8, 30, 1200), mixes[groups]), columns=list("abcdefghijkl")
    )


@pytest.fixture(scope="session")
def noise_counts():
    return pd.DataFrame(np.random.default_rng(0).poisson(20, (600, 12)), columns=list("abcdefghijkl"))


@pytest.fixture(scope="session")
def msnbc_counts(msnbc):
    return msnbc.counts()
