"""Selection of the content weight and K for segments, from fits to disjoint halves of the visitors."""

from dataclasses import replace
from itertools import batched
from statistics import mean
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench._numerics.markov_init import MarkovSearch
from workbench._utils.display import set_source
from workbench._utils.validation import make_rng
from workbench.inference.stability import DOUBTFUL_JACCARD, STABLE_JACCARD, compute_matched_jaccard
from workbench.inference.visitor_sampling import map_subsamples
from workbench.markov import MarkovMixture
from workbench.sessions import Sessions

CONTENT_WEIGHT = 3  # A larger one costs much likelihood and agrees no better.
MIN_GAIN = 0.002  # Bits per view.
# Plain chains with this agreement are kept if the content term would keep less than this share of their gain.
WEAK_AGREEMENT = 0.4
MIN_KEPT_GAIN = 2 / 3


class _HalfFit(NamedTuple):
    labels: np.ndarray  # of all rows
    log_likelihood: float  # of the other half


def select_segmentation(
    template: MarkovMixture, sessions: Sessions, max_clusters: int, pair_count: int
) -> tuple[MarkovMixture, pd.DataFrame]:
    """Return `template` with the selected content weight and K, and the table of all candidates.

    The simplest candidate with the best held-out score wins, because that score peaks at the true K of data
    with latent classes. If it is one chain or irreproducible plain chains, the data have no such K, and the
    content term with the highest `merit` gives the finest reproducible description.
    """
    tables = {
        weight: _compare_halves(replace(template, content_weight=weight), sessions, max_clusters, pair_count)
        for weight in (0, CONTENT_WEIGHT)
    }
    candidates = set_source(pd.concat(tables, names=["content weight"]), sessions.source)
    gains = tables[0].loc[1, "bits_per_view"] - candidates["bits_per_view"]
    predictive = (gains >= gains.max() - MIN_GAIN).idxmax()
    descriptive = CONTENT_WEIGHT, tables[CONTENT_WEIGHT]["merit"].idxmax()

    weight, cluster_count = predictive
    content_blurs_classes = gains[descriptive] < MIN_KEPT_GAIN * gains[predictive]
    min_agreement = WEAK_AGREEMENT if content_blurs_classes else STABLE_JACCARD
    if cluster_count == 1 or (weight == 0 and candidates.loc[predictive, "agreement"] < min_agreement):
        weight, cluster_count = descriptive
    return replace(template, n_clusters=int(cluster_count), content_weight=int(weight)), candidates


def _compare_halves(
    model: MarkovMixture, sessions: Sessions, max_clusters: int, pair_count: int
) -> pd.DataFrame:
    """Return, by K, the agreement between the halves' clusters and how well each half predicts the other."""
    data = model._encode_training_data(sessions)
    visitor_indices = sessions.visitors()[0]
    visitor_weights = np.bincount(data.row_index, 1 / np.bincount(visitor_indices)[visitor_indices])
    is_transition = (data.cells >= 0)[:, None]

    def fit_half(mask: np.ndarray, seed: int | None) -> dict[int, _HalfFit]:
        weights = np.bincount(data.row_index, mask)
        half_data = data._replace(rows=data.rows.single_precision.with_weights(weights))
        search = MarkovSearch(model, half_data, model._estimate_prior(half_data)[1])
        fits = {}
        for counts in search.iter_merged_starts(half_data.rows, max_clusters, make_rng(seed)):
            log_weights, log_probabilities = search.compute_log_parameters(counts)
            scores = model._compute_posterior(
                data.rows.values @ (log_probabilities * is_transition), log_weights
            )[0]
            labels = (data.rows.values @ log_probabilities + log_weights).argmax(axis=1)
            fits[len(log_weights)] = _HalfFit(labels, np.sum(scores * (data.rows.weights - weights)))
        return fits

    label = f"Comparing halves at content weight {model.content_weight}"
    fits = map_subsamples(fit_half, visitor_indices, 2 * pair_count, model.random_state, label=label)

    def summarize(cluster_count: int) -> tuple[float, float]:
        labels, log_likelihoods = zip(*(fit[cluster_count] for fit in fits), strict=True)
        pairs = batched(labels, 2, strict=True)
        agreement = mean(compute_matched_jaccard(*pair, cluster_count, visitor_weights) for pair in pairs)
        return agreement, -sum(log_likelihoods) / (np.log(2) * pair_count * sessions.n_views)

    index = pd.RangeIndex(1, max_clusters + 1, name="K")
    table = pd.DataFrame(map(summarize, index), index, ["agreement", "bits_per_view"])
    # Each cluster adds its Jaccard index above the doubtful level, or subtracts its shortfall.
    table.insert(1, "merit", (index * (table["agreement"] - DOUBTFUL_JACCARD)).where(index > 1))
    return table
