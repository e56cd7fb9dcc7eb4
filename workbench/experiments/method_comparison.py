"""Cross-tabulation of Markov clusters and fuzzy profiles of the same visitors."""

from typing import Any

import pandas as pd

from workbench._utils.count_tables import check_count_table
from workbench._utils.display import set_source
from workbench._utils.groups import cross_tabulate
from workbench.fcm import CosineFCM
from workbench.markov import MarkovMixture
from workbench.sessions import Sessions, check_sessions


def compare_methods(model: MarkovMixture, sessions: Sessions, fcm: CosineFCM, counts: Any) -> pd.DataFrame:
    """Count the sessions by their cluster and by their visitor's nearest profile.

    Parameters
    ----------
    model : MarkovMixture
        The fitted model that assigns sessions to clusters.
    sessions : Sessions
        The sessions to count.
    fcm : CosineFCM
        The fitted model that assigns visitors to profiles.
    counts : pandas or Polars DataFrame of shape (n_visitors, n_topics)
        `sessions.counts()`, or its filtered rows. Sessions of other visitors are not counted.

    Returns
    -------
    DataFrame of shape (n_clusters, n_profiles)
        The numbers of sessions.
    """
    visitor_indices, visitors = check_sessions(sessions).visitors()
    visitor_profiles = fcm.predict(check_count_table(counts)).reindex(visitors)
    profiles = visitor_profiles.to_numpy(int, na_value=0)[visitor_indices]  # 0 is a visitor not in `counts`.
    if not profiles.any():
        raise ValueError("counts and sessions have no visitor in common. Pass sessions.counts() as counts.")
    cluster_index = pd.Index(model.names_, name="cluster")
    profile_index = pd.Index(fcm.names_, name="profile")
    shape = len(cluster_index), len(profile_index) + 1
    table = cross_tabulate(model.predict(sessions).to_numpy() - 1, profiles, shape)
    return set_source(pd.DataFrame(table[:, 1:], cluster_index, profile_index), sessions.source)
