"""A simulated substitute for msnbc, so that the notebooks run without the real file or a network."""

from dataclasses import replace

from workbench._utils.files import get_bundled_directory
from workbench.datasets.download import DataUnavailable
from workbench.datasets.real import msnbc
from workbench.sessions import Sessions
lazy from workbench.export.models import load_model
lazy from workbench.markov import MarkovMixture

MODEL_FILE_NAME = "msnbc_stand_in.json"


def simulate_msnbc(n_sessions: int = 989_818, random_state: int | None = 0) -> Sessions:
    """Sample sessions from a mixture of 30 chains with an end state, fitted to all of msnbc.

    Parameters
    ----------
    n_sessions : int
        The number of sessions. The default is that of the real data set.
    random_state : int or None
        The random seed.

    Returns
    -------
    Sessions
        The simulated sessions.
    """
    model = load_model(get_bundled_directory("data") / MODEL_FILE_NAME)
    assert isinstance(model, MarkovMixture)
    sessions = model.sample(n_sessions, random_state=random_state)
    return replace(sessions, source="simulated msnbc.com", details=None)


def msnbc_or_stand_in() -> tuple[Sessions, str]:
    """Return the real sessions and "", or simulated ones and a notice with download instructions."""
    try:
        return msnbc(), ""
    except DataUnavailable as error:
        notice = f"These sessions are simulated, so they say nothing about the papers. {error}"
        return simulate_msnbc(), notice
