"""Selection of the number of clusters or the order, by the score on held-out visitors."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from workbench._numerics.contexts import MAX_ORDER, ExpectedCounts
from workbench._numerics.markov_init import MarkovSearch, needs_batches
from workbench._utils.tasks import run_tasks
from workbench._utils.validation import SampleWeight, check_integers
from workbench.inference.sweep import Choice, run_sweep
from workbench.inference.visitor_sampling import estimate_mean_per_view
from workbench.markov import MAX_CLUSTERS, PRIOR_STRENGTH, MarkovMixture
from workbench.sessions import Sessions, check_sessions

# In bits per view. Fits whose extra clusters are empty differ by less, with almost no standard error.
MIN_DIFFERENCE = 0.001
SHARED_SEARCH_COUNT = 2
SHARED_SEARCH_TOL = 1e-3  # A start from a shared search reaches it in one or two iterations.


@dataclass(frozen=True, eq=False)
class ClusterChoice(Choice):
    """The result of a sweep over K or over the order.

    Attributes
    ----------
    table : DataFrame
        By value: the held-out `bits_per_view` and its `standard_error` over test visitors; the `excess` over
        the best score and its `excess_error`; `bic` on the training sessions; and, in a sweep over K,
        `unordered`, the held-out score of a mixture that ignores the order of views.
    best : int
        The paper's choice: the value with the lowest score.
    simplest : int
        The smallest value whose excess is within one standard error.
    at_end : bool
        Whether `best` is at an end of the range, so that a value outside it might score better.
    single_chain : float
        The held-out score of one chain.
    """

    simplest: int
    at_end: bool
    single_chain: float


def select_clusters(
    sessions: Sessions,
    n_clusters: Iterable[int] = range(1, 21),
    *,
    train_share: float = 0.8,
    order: int = 1,
    content_weight: float = 0,
    prior_strength: float = PRIOR_STRENGTH,
    n_init: int | None = 1,
    unordered: bool = True,
    random_state: int | None = 0,
    unit: Literal["sessions", "visitors"] = "sessions",
    sample_weight: SampleWeight = None,
) -> ClusterChoice:
    """Fit each K to some of the visitors and score it on the rest (Pallis et al., section 2.2).

    Parameters
    ----------
    sessions : Sessions
        The sessions to split.
    n_clusters : iterable of int
        The values of K. Values above the number of distinct training sessions are skipped.
    train_share : float
        The share of the visitors to train on.
    order, content_weight, prior_strength, n_init
        As for `MarkovMixture`.
    unordered : bool
        Whether to also score mixtures that ignore the order of views.
    random_state : int or None
        The seed of the split and the fits.
    unit, sample_weight
        As for `MarkovMixture` and its `fit`. The weights also apply to the held-out scores.

    Returns
    -------
    ClusterChoice
        `.table`, `.best`, `.simplest`, `.verdict` and `.models`.
    """
    values = check_integers("n_clusters", n_clusters, maximum=MAX_CLUSTERS)
    train, test = check_sessions(sessions)._with_weights(sample_weight).split(train_share, random_state)
    model = MarkovMixture(
        values[0],
        unit=unit,
        order=order,
        content_weight=content_weight,
        prior_strength=prior_strength,
        n_init=n_init,
        random_state=random_state,
    )
    data = model._encode_training_data(train)
    values = [value for value in values if value <= len(data.rows)]

    def prepare_search(**layout_changes: Any) -> MarkovSearch:
        encoded = train.encode(replace(data.layout, **layout_changes))
        return MarkovSearch(replace(model, order=1), encoded, model._estimate_prior(encoded)[1])

    # On large data, a dense range of K shares its searches.
    search = prepare_search(order=1)
    starts = {}
    if needs_batches(search.data.rows) and _is_dense_range(values):
        starts = search.find_all_starts(values[-1], max(n_init or 0, SHARED_SEARCH_COUNT))
        model.tol = SHARED_SEARCH_TOL

    choice = _select_value(model, "n_clusters", values, starts, train, test)
    if unordered:
        choice.table["unordered"] = _score_unordered(prepare_search(order=0, content_weight=0), values, test)
    return choice


def _is_dense_range(values: list[int]) -> bool:
    """Return whether a search through every K up to the last value is faster than one search per value."""
    return len(values) > max(4, values[-1] / 3)


def _score_unordered(search: MarkovSearch, values: list[int], test: Sessions) -> list[float]:
    """Return the held-out bits per view at each K of a mixture of chains of order 0."""
    model = search.model
    pooled = model._estimate_prior(search.data)[0]
    test_data = test.encode(search.data.layout)
    starts = search.find_all_starts(values[-1], 1) if _is_dense_range(values) else {}

    def score_value(cluster_count: int) -> float:
        start = starts.get(cluster_count) or search.find_start(cluster_count, 1)
        fit = search.refine(search.data.rows, start, 30, tol=model.tol)
        parameters = model._estimate_chains(search.data, fit.counts, pooled, model.prior_strength)
        return estimate_mean_per_view(model._score_sessions(*parameters, test_data), test)[0] / -np.log(2)

    return run_tasks(score_value, values, "Scoring unordered mixtures")


def select_order(
    sessions: Sessions,
    orders: Iterable[int] = range(1, MAX_ORDER + 1),
    *,
    n_clusters: int = 1,
    train_share: float = 0.8,
    prior_strength: float = PRIOR_STRENGTH,
    random_state: int | None = 0,
    unit: Literal["sessions", "visitors"] = "sessions",
    sample_weight: SampleWeight = None,
) -> ClusterChoice:
    """Fit each order to some of the visitors and score it on the rest.

    Parameters
    ----------
    sessions : Sessions
        The sessions to split.
    orders : iterable of int
        The orders to compare, from 1 to 5.
    n_clusters, prior_strength
        As for `MarkovMixture`. The default is a single chain.
    train_share : float
        The share of the visitors to train on.
    random_state : int or None
        The seed of the split and the fits.
    unit, sample_weight
        As for `MarkovMixture` and its `fit`. The weights also apply to the held-out scores.

    Returns
    -------
    ClusterChoice
        `.table`, `.best`, `.simplest`, `.verdict` and `.models`.
    """
    values = check_integers("orders", orders, maximum=MAX_ORDER)
    train, test = check_sessions(sessions)._with_weights(sample_weight).split(train_share, random_state)
    model = MarkovMixture(n_clusters, unit=unit, prior_strength=prior_strength, random_state=random_state)
    return _select_value(model, "order", values, {}, train, test)


def _select_value(
    model: MarkovMixture,
    parameter: str,
    values: list[int],
    starts: Mapping[int, ExpectedCounts],
    train: Sessions,
    test: Sessions,
) -> ClusterChoice:
    """Sweep `parameter`. `starts` replaces each K's own search."""
    label = "K" if parameter == "n_clusters" else parameter

    def fit_and_measure(candidate: MarkovMixture) -> dict[str, Any]:
        candidate._fit(train, starts.get(candidate.n_clusters))
        return {"bits": candidate.score_samples(test).to_numpy() / -np.log(2), "bic": candidate.bic(train)}

    measures, models = run_sweep(model, parameter, values, fit_and_measure)
    for candidate in models.values():
        candidate._warn_if_not_converged()
    session_bits = measures.pop("bits")
    best = int(
        session_bits.map(lambda bits: round(np.average(bits, weights=test.get_weights()), 12)).idxmin()
    )
    rows = [
        (*estimate_mean_per_view(bits, test), *estimate_mean_per_view(bits - session_bits[best], test))
        for bits in session_bits
    ]
    columns = ["bits_per_view", "standard_error", "excess", "excess_error"]
    table = pd.DataFrame(rows, measures.index, columns).join(measures).rename_axis(label)
    simplest = int((table["excess"] <= table["excess_error"].clip(lower=MIN_DIFFERENCE)).idxmax())
    at_end = best == values[-1] or 1 < best == values[0]
    range_note = ", the end of the range, so the range shows no minimum" if at_end else ""
    verdict = (
        f"The held-out score is lowest at {label} = {best}{range_note}. The smallest {label} within one "
        f"standard error of it is {simplest}. BIC prefers {label} = {table['bic'].idxmin()}."
    )
    if not model.prior_strength:
        verdict += (
            " Without a prior, a transition that a cluster never saw in training costs at least 660 bits."
        )
    single_chain = MarkovMixture(1, order=model.order, prior_strength=model.prior_strength).fit(train)
    return ClusterChoice(
        table, best, verdict, models, test.source, simplest, at_end, single_chain.bits_per_view(test)
    )
