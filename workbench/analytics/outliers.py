"""The sessions with the lowest likelihood per view."""

import numpy as np
import pandas as pd

from workbench._utils.display import set_source
from workbench._utils.validation import check_integer
from workbench.markov import MarkovMixture
from workbench.sessions import Sessions

SHOWN_VIEWS = 12


def least_likely(model: MarkovMixture, sessions: Sessions, n: int = 10, min_views: int = 10) -> pd.DataFrame:
    """Find the sessions with the most bits per view. They are candidates for robots, not proof.

    Parameters
    ----------
    model : MarkovMixture
        The fitted model.
    sessions : Sessions
        The sessions to score.
    n : int
        The number of sessions to return.
    min_views : int
        Shorter sessions are excluded, because any rare first page would rank them highest.

    Returns
    -------
    DataFrame
        By session: `bits_per_view`, `views`, the `visitor` if known, and the `first views`.
    """
    bits = -model.score_samples(sessions) / np.log(2) / sessions.lengths
    is_long_enough = sessions.lengths >= check_integer("min_views", min_views)
    table = bits[is_long_enough].nlargest(check_integer("n", n)).to_frame("bits_per_view")
    table["views"] = sessions.lengths[table.index]
    if sessions.details is not None:
        table["visitor"] = sessions.details["visitor"].iloc[table.index].to_numpy()
    table["first views"] = [" → ".join(sessions[index].to_lists()[0][:SHOWN_VIEWS]) for index in table.index]
    return set_source(table, sessions.source)
