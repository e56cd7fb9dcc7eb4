"""Latent classes against memory: does a mixture predict held-out visitors better than any single chain?

A mixture of chains also fits a homogeneous population whose memory is longer than one view, so it has to beat
a single chain of higher order. No null is simulated, because a chain of high order would imitate the mixture.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import stdtr

from workbench._numerics.contexts import MAX_ORDER, ExpectedCounts
from workbench._utils.display import set_source
from workbench._utils.tasks import run_tasks
from workbench._utils.validation import InsufficientDataError
from workbench.inference.monte_carlo import ALPHA, format_p_value
from workbench.inference.visitor_sampling import (
    estimate_mean_per_view,
    sample_visitors,
    truncate_heavy_visitors,
)
from workbench.markov import PRIOR_STRENGTH, MarkovMixture
from workbench.sessions import Sessions

MAX_MIXTURE_ORDER = 3
COUNT_SHARES = 0, 0.2, 1
MIN_GAIN = 0.0005  # In ln p per view. Smoothing alone can gain a little with almost no variance.


@dataclass(frozen=True)
class MemoryTest:
    """`table` has held-out bits per view by order. `gain` is that of the best mixture over the best chain."""

    table: pd.DataFrame
    gain: float
    p_value: float

    @property
    def verdict(self) -> str:
        p_text = format_p_value(self.p_value)
        if self.p_value <= ALPHA:
            return (
                f"A mixture predicts held-out visitors better than any single chain with memory ({p_text}). "
                "So there are latent classes of visits, though not necessarily these segments."
            )
        return (
            f"A mixture predicts held-out visitors not significantly better than a single chain with memory "
            f"({p_text}). So these data do not show latent classes of visits."
        )


def run_memory_test(
    cluster_count: int,
    sessions: Sessions,
    view_count: int,
    seed: int | None,
    unit: Literal["sessions", "visitors"] = "sessions",
) -> MemoryTest:
    """On about `view_count` views, fit each half of the visitors and score the other, in a paired test."""
    sessions = sample_visitors(truncate_heavy_visitors(sessions), view_count, seed)
    try:
        halves = sessions.split(0.5, seed)
    except InsufficientDataError:
        return MemoryTest(set_source(pd.DataFrame(), sessions.source), 0, 1)
    template = MarkovMixture(cluster_count, unit=unit, n_init=1, max_iter=20, tol=1e-5, random_state=seed)
    scores = run_tasks(lambda pair: _score_models(template, *pair), [halves[::-1], halves], "Scoring")
    bits = pd.concat(scores).sum() / -np.log(2) / sessions.n_views
    mixture, chain = ((name, *bits[name].idxmin()) for name in ("mixture", "single chain"))

    def compute_half_p_value(half_scores: pd.DataFrame, half: Sessions) -> float:
        degrees_of_freedom = len(half.visitors()[1]) - 1
        gain, error = estimate_mean_per_view((half_scores[mixture] - half_scores[chain]).to_numpy(), half)
        if cluster_count == 1 or not degrees_of_freedom or gain <= MIN_GAIN:
            return 1.0
        return float(stdtr(degrees_of_freedom, (MIN_GAIN - gain) / max(error, 1e-12)))

    # Both halves must be significant, because one outlying visitor distorts the single chain of only one.
    p_value = max(map(compute_half_p_value, scores, halves, strict=True))
    table = bits.groupby(level=[1, 0]).min().unstack().rename_axis("order")
    return MemoryTest(set_source(table, sessions.source), bits[chain] - bits[mixture], p_value)


def limit_cluster_count(model: MarkovMixture, sessions: Sessions) -> MarkovMixture:
    """Return a copy of `model` with no more clusters than `sessions` have distinct units."""
    row_count = len(replace(model, n_clusters=1)._encode_training_data(sessions).rows)
    return replace(model, n_clusters=min(model.n_clusters, row_count))


def _score_models(template: MarkovMixture, train: Sessions, test: Sessions) -> pd.DataFrame:
    """Return ln p of each test session, in columns (model, order, share of the counts)."""
    mixture = limit_cluster_count(template, train)._fit(train)
    # A cluster has fewer counts and so more smoothing. To cancel that advantage, the single chain's
    # first-order rows are also estimated from shares of its counts.
    data = mixture._encode(train)
    pooled = mixture._estimate_prior(data)[0]
    first_order_tables = {}
    for share in COUNT_SHARES:
        counts = ExpectedCounts(np.ones(1), share * data.rows.column_sums[:, None])
        _, chains = mixture._estimate_chains(data, counts, pooled, PRIOR_STRENGTH)
        first_order_tables[share] = chains.first_order

    scores: dict[tuple, np.ndarray] = {("mixture", 1, 1): mixture.score_samples(test).to_numpy()}
    for order in range(1, MAX_ORDER + 1):
        data = mixture._encode(train, order=order)
        test_data = test.encode(data.layout)
        pooled, prior = mixture._estimate_prior(data)
        for share, table in first_order_tables.items():
            chains = replace(pooled, first_order=table)
            scores["single chain", order, share] = mixture._score_sessions(np.ones(1), chains, test_data)
        if 1 < order <= MAX_MIXTURE_ORDER:
            start = mixture._count_by_cluster(train, data)
            parameters = replace(mixture, max_iter=2, tol=1e-4)._optimize(data, start, pooled, prior)
            scores["mixture", order, 1] = mixture._score_sessions(*parameters, test_data)
    return pd.DataFrame(scores).sort_index(axis=1)
