"""Cluster labels and profile memberships as tables that join to the user's data."""

from typing import Any

import pandas as pd

from workbench._utils.display import get_source, set_source
lazy from workbench.fcm import CosineFCM
lazy from workbench.markov import MarkovMixture
lazy from workbench.sessions import Sessions

ADDRESS_AND_AGENT_PATTERN = r"^(\S+) #[0-9a-f]{8}$"
BARE_ADDRESS_PATTERN = "[0-9a-f.:]{7,}"
SESSION_PATTERN = "^session (.+)"


def session_labels(model: MarkovMixture, sessions: Sessions) -> pd.DataFrame:
    """Return each session's cluster, in a table that joins to the user's data.

    Parameters
    ----------
    model : MarkovMixture
        A fitted model.
    sessions : Sessions
        The sessions to label.

    Returns
    -------
    DataFrame
        `sessions.details`, with the join keys `visitor`, `session` and `address`; then `views`, `cluster`,
        `name`, and the probabilities `p_1`, `p_2`, ... A column of `details` with one of these names gets
        the suffix " (details)".
    """
    labels = model.predict(sessions).to_numpy()
    details = (
        pd.DataFrame({"visitor": range(len(sessions))}) if sessions.details is None else sessions.details
    )
    results = pd.DataFrame(
        {"views": sessions.lengths, "cluster": labels, "name": model.names_.array[labels - 1]}
    )
    results = results.join(model.predict_proba(sessions).add_prefix("p_"))
    details = details.rename(columns={name: f"{name} (details)" for name in results})
    return set_source(details.join(results), sessions.source)


def visitor_profiles(model: CosineFCM, counts: Any) -> pd.DataFrame:
    """Return each visitor's profile, in a table that joins to the user's data.

    Parameters
    ----------
    model : CosineFCM
        A fitted model.
    counts : pandas or Polars DataFrame of shape (n_visitors, n_topics)
        Each visitor's number of views of each topic.

    Returns
    -------
    DataFrame
        `visitor`, the nearest `profile`, its `name`, and the memberships `u_1`, `u_2`, ...; also `address` or
        `session`, if visitor ids were derived from those.
    """
    profiles = model.predict(counts)
    table = model.predict_proba(counts).add_prefix("u_")
    table.insert(0, "profile", profiles.array)
    table.insert(1, "name", profiles.map(model.names_).array)
    visitor_ids = table.index.astype("str")
    addresses = visitor_ids.str.extract(ADDRESS_AND_AGENT_PATTERN, expand=False)
    if addresses.notna().any():
        table["address"] = addresses.where(~visitor_ids.str.fullmatch(BARE_ADDRESS_PATTERN), visitor_ids)
    session_ids = visitor_ids.str.extract(SESSION_PATTERN, expand=False)
    if session_ids.notna().any():
        table["session"] = session_ids
    source = get_source(counts if isinstance(counts, pd.DataFrame) else table)
    return set_source(table.rename_axis(index="visitor", columns=None).reset_index(), source)
