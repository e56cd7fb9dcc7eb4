"""The accuracy of next-page prediction on held-out sessions."""

import numpy as np
import pandas as pd

from workbench._numerics.contexts import safe_log
from workbench._utils.display import set_source
from workbench._utils.tasks import track_progress
from workbench.analytics.counts import count_steps
from workbench.markov import MarkovMixture, check_markov_mixture
from workbench.sessions import Sessions, check_sessions

CELLS_PER_CHUNK = 2_000_000  # Views x categories.


def score_next_page(model: MarkovMixture, train: Sessions, test: Sessions) -> pd.DataFrame:
    """Predict every view after a session's first from the views before it, and compare with two baselines.

    Parameters
    ----------
    model : MarkovMixture
        The fitted model.
    train, test : Sessions
        The baselines are fitted to `train`, and all models are scored on `test`.

    Returns
    -------
    DataFrame
        Rows: the mixture, a single first-order chain, and "the same page again", which stays as often as
        `train` does and otherwise moves by popularity. Columns: the `accuracy` of the most probable category,
        the `accuracy on moves` (of the most probable other category, where the visitor moved), and the
        `log loss` in bits.
    """
    check_markov_mixture(model)
    train = check_sessions(train).drop_views(model._ignored_names).recode(model.categories_)
    test = check_sessions(test).drop_views(model._ignored_names).recode(model.categories_)
    if test.n_views == len(test):
        raise ValueError("Every session in test has one view, so there is no next page to predict.")
    models = {
        f"{len(model.weights_)} clusters": model,
        "a single chain": MarkovMixture(1).fit(train),
        "the same page again": _fit_repeat_baseline(train),
    }
    chunk_numbers = test.starts * len(test.categories) // CELLS_PER_CHUNK
    chunks = np.split(np.arange(len(test)), np.flatnonzero(np.diff(chunk_numbers)) + 1)
    totals = pd.DataFrame(0.0, list(models), ["predictions", "hits", "moves", "move_hits", "bits"])
    for indices in track_progress(chunks, "Predicting next pages", len(chunks)):
        chunk = test[indices]
        totals += pd.DataFrame([_count_hits(candidate, chunk) for candidate in models.values()], totals.index)
    scores = {
        "accuracy": totals["hits"] / totals["predictions"],
        "accuracy on moves": totals["move_hits"] / totals["moves"].clip(lower=1),
        "log loss": totals["bits"] / totals["predictions"],
    }
    return set_source(pd.DataFrame(scores), test.source)


def _fit_repeat_baseline(train: Sessions) -> MarkovMixture:
    identity = np.eye(len(train.categories))
    popularity = train.count_views() + 1.0
    repeat_count = np.trace(count_steps(train))
    repeat_rate = (repeat_count + 1) / (train.n_views - len(train) + 2) if len(identity) > 1 else 1
    moves = popularity * (1 - identity)
    matrix = repeat_rate * identity + (1 - repeat_rate) * moves / moves.sum(axis=1, keepdims=True).clip(1)
    return MarkovMixture.from_parameters([1], [popularity / popularity.sum()], [matrix], train.categories)


def _count_hits(model: MarkovMixture, sessions: Sessions) -> dict[str, float]:
    chains = model.chains_
    cells = chains.layout.encode_views(sessions.codes, sessions.starts)
    cell_indices, unique_cells = pd.factorize(cells)
    # The floor keeps an impossible transition from destroying the cumulative sum's precision.
    log_probabilities = safe_log(chains.get_probabilities(unique_cells)).clip(-1e3)[cell_indices]
    prefix_scores = np.cumsum(log_probabilities, axis=0) - log_probabilities
    prefix_scores -= np.repeat(prefix_scores[sessions.starts], sessions.lengths, axis=0)

    views = np.delete(np.arange(sessions.n_views), sessions.starts)
    responsibilities = model._compute_posterior(prefix_scores[views], safe_log(model.weights_))[1]
    predictions = chains.predict_outcomes(cells[views] // chains.layout.base, responsibilities.T)[:, :-1]
    actual = sessions.codes[views]
    previous = sessions.codes.take(views - 1)
    rows = np.arange(len(views))
    hit_count = np.sum(predictions.argmax(axis=1) == actual)
    bits = -safe_log(predictions[rows, actual] / predictions.sum(axis=1)).sum() / np.log(2)
    predictions[rows, previous] = -1
    is_move = actual != previous
    move_hits = np.sum(is_move & (predictions.argmax(axis=1) == actual))
    return {
        "predictions": len(views),
        "hits": hit_count,
        "moves": is_move.sum(),
        "move_hits": move_hits,
        "bits": bits,
    }
