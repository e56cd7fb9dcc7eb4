"""Cluster names, from the categories and transitions that distinguish each cluster."""

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from workbench._utils.groups import find_top_indices

MIN_LIFT = 1.25
MIN_SHARE = 0.08
START_WEIGHT = 0.2  # The first view counts like a category with this share of the views.


def name_clusters(shares: pd.DataFrame, view_counts: np.ndarray, transitions: np.ndarray) -> pd.Series:
    """Return names such as "3 · weather, local".

    A name lists the categories that the cluster views at least `MIN_LIFT` times as much as the whole site. A
    cluster with no such category, or with the same ones as another, also gets its most distinctive
    transition.

    Parameters
    ----------
    shares : DataFrame of shape (K, V)
    view_counts : ndarray of shape (K,)
    transitions : ndarray of shape (K, V + 1, V)
        The last row is the distribution of the first view.
    """
    non_empty = np.flatnonzero(view_counts).tolist()
    values = shares.to_numpy()
    categories = list(map(str, shares.columns))
    site_shares = view_counts @ values / view_counts.sum()
    min_shares = np.minimum(MIN_SHARE, values.max(axis=1, keepdims=True) / 2)
    is_distinctive = (values >= MIN_LIFT * site_shares) & (values >= min_shares)
    # A category's term in the Kullback-Leibler divergence from the site: share x ln(lift).
    divergences = np.where(is_distinctive, rel_entr(values, np.maximum(site_shares, 1e-300)), 0)
    scores = np.where(is_distinctive.any(axis=1, keepdims=True), divergences, values)
    top_categories = {cluster: find_top_indices(scores[cluster], 0.2, 0.3) for cluster in non_empty}

    names = ["(empty)"] * len(shares)
    for cluster, top in top_categories.items():
        name = ", ".join(categories[index] for index in top)
        duplicates = [other for other in non_empty if set(top_categories[other]) == set(top)]
        if len(duplicates) > 1 or (len(non_empty) > 1 and not is_distinctive[cluster].any()):
            reference = transitions[duplicates if len(duplicates) > 1 else non_empty].mean(axis=0)
            row_weights = np.append(values[cluster], START_WEIGHT)[:, None]
            ranking = np.argsort(
                -row_weights * rel_entr(transitions[cluster], reference), None, kind="stable"
            )
            candidates = (f"{name} ({_describe_transition(int(cell), categories)})" for cell in ranking)
            name = next((text for text in candidates if text not in names), f"{name} ({cluster + 1})")
        names[cluster] = name
    return pd.Series(map("{} · {}".format, shares.index, names, strict=True), shares.index, name="name")


def _describe_transition(flat_index: int, categories: list[str]) -> str:
    source, target = divmod(flat_index, len(categories))
    if source == len(categories):
        return f"enters at {categories[target]}"
    if source == target:
        return f"stays in {categories[target]}"
    return f"{categories[source]} → {categories[target]}"
