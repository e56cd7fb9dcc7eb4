"""The effect of the sample size on the selected number of clusters and on their reproducibility."""

from collections.abc import Iterable
from itertools import combinations, product

import numpy as np
import pandas as pd

from workbench._utils.display import set_source
from workbench._utils.tasks import run_tasks
from workbench._utils.validation import check_integer, check_integers, make_rng
from workbench.inference.cluster_selection import select_clusters
from workbench.inference.stability import compute_matched_jaccard
from workbench.markov import MarkovMixture
from workbench.sessions import Sessions, check_sessions


def choice_of_k(
    sessions: Sessions,
    sizes: Iterable[int] = (1_000, 6_000, 30_000),
    priors: Iterable[float] = (1, 5, 25, 100),
    n_clusters: Iterable[int] = (1, 2, 3, 4, 6, 9, 12, 16, 20, 25),
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Run `select_clusters` for each sample size and prior strength.

    Parameters
    ----------
    sessions : Sessions
        The sessions to sample from.
    sizes : iterable of int
        The numbers of sessions per sample. A size above `len(sessions)` uses all sessions.
    priors : iterable of float
        The values of `prior_strength`.
    n_clusters : iterable of int
        The candidate values of K.
    random_state : int or None
        The seed for sampling and fitting.

    Returns
    -------
    DataFrame
        One row per size and prior: the K that each of three criteria selects, and the best held-out score.
    """
    cluster_counts = check_integers("n_clusters", n_clusters)
    samples = [check_sessions(sessions).sample_at_most(size, random_state) for size in sizes]

    def select_cluster_count(task: tuple[Sessions, float]) -> dict[str, object]:
        sample, prior = task
        selection = select_clusters(
            sample, cluster_counts, prior_strength=prior, unordered=False, random_state=random_state
        )
        return {
            "sessions": len(sample),
            "prior_strength": prior,
            "lowest score": selection.best,
            "within one error": selection.simplest,
            "lowest BIC": selection.table["bic"].idxmin(),
            "end of range": selection.at_end,
            "bits_per_view": selection.table["bits_per_view"].min(),
        }

    rows = run_tasks(select_cluster_count, list(product(samples, priors)), "Sweeps", "processes")
    return set_source(pd.DataFrame(rows), sessions.source)


def compare_samples(
    sessions: Sessions,
    sizes: Iterable[int] = (6_000,),
    content_weights: Iterable[float] = (0, 1, 3, 10),
    n_clusters: int = 9,
    n_samples: int = 4,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Fit disjoint samples of visitors, and measure how well the fits agree on held-out sessions.

    Parameters
    ----------
    sessions : Sessions
        The sessions to sample from.
    sizes : iterable of int
        The numbers of visitors per sample. One additional sample of each size is held out.
    content_weights : iterable of float
        The values of `content_weight`.
    n_clusters : int
        The number of clusters of each fit.
    n_samples : int
        The number of training samples, at least 2.
    random_state : int or None
        The seed for sampling and fitting.

    Returns
    -------
    DataFrame
        One row per size and weight: the mean Jaccard index of matched clusters over all pairs of fits
        (`agreement`), its range (`worst pair`, `best pair`), and the held-out `bits_per_view`.
    """
    visitor_indices, visitors = check_sessions(sessions).visitors()
    n_samples = check_integer("n_samples", n_samples, minimum=2)
    sizes = check_integers("sizes", sizes, maximum=len(visitors) // (n_samples + 1))
    visitor_ranks = make_rng(random_state).permutation(len(visitors))[visitor_indices]

    def measure_agreement(task: tuple[int, float]) -> dict[str, object]:
        size, weight = task
        held_out, *samples = (sessions[visitor_ranks // size == index] for index in range(n_samples + 1))
        models = [
            MarkovMixture(n_clusters, content_weight=weight, random_state=random_state).fit(sample)
            for sample in samples
        ]
        labels = [model.predict(held_out).to_numpy() - 1 for model in models]
        agreements = [
            compute_matched_jaccard(first, second, n_clusters) for first, second in combinations(labels, 2)
        ]
        return {
            "visitors": size,
            "content weight": weight,
            "agreement": np.mean(agreements),
            "worst pair": min(agreements),
            "best pair": max(agreements),
            "bits_per_view": np.mean([model.bits_per_view(held_out) for model in models]),
        }

    rows = run_tasks(measure_agreement, list(product(sizes, content_weights)), "Fitting samples")
    return set_source(pd.DataFrame(rows), sessions.source)
