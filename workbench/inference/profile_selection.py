"""Selection of the number of profiles by the Xie-Beni index (Corsini et al., section 4)."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy.signal import find_peaks

from workbench._numerics.fcm_init import sample_rows, search_prototype_path
from workbench._utils.display import get_source
from workbench._utils.validation import InsufficientDataError, check_integers, make_rng
from workbench.fcm import MAX_PROFILES, CosineFCM, check_m, encode_users
from workbench.inference.stability import Stability, compute_jaccard_matrix
from workbench.inference.sweep import Choice, run_sweep
from workbench.inference.visitor_sampling import map_subsamples
from workbench.user_filter import FilteredUsers

MEASURES = "xie_beni", "objective", "n_iter", "converged", "merged"
MIN_PROMINENCE = 0.10
SAMPLE_ROWS_PER_PROFILE = 750
# For the fits that are not chosen. They have converged on a sample, and mostly take one step.
SWEEP_TOL = 0.03


@dataclass(frozen=True, eq=False)
class ProfileChoice(Choice):
    """The result of a sweep over C.

    Attributes
    ----------
    table : DataFrame
        By `n_profiles`: `xie_beni`, `objective`, `n_iter`, `converged`, `merged`, the profiles' mean
        `stability`, and the number that are `stable`.
    best : int or None
        None if prototypes have merged in every fit.
    distinct : bool
        Whether `best` is a distinctive local minimum, and not only the lowest index.
    stabilities : dict of Stability
        Each profile's stability, by `n_profiles`.
    """

    distinct: bool
    stabilities: dict[int, Stability] = field(repr=False)


class _Selection(NamedTuple):
    best: int
    is_distinctive: bool
    verdict: str


def select_profiles(
    counts: pd.DataFrame | FilteredUsers,
    n_profiles: Iterable[int] = range(16, 33),
    m: float = 1.15,
    random_state: int | None = 0,
    n_resamples: int = 2,
) -> ProfileChoice:
    """Fit each number of profiles, and choose the first distinctive local minimum of the Xie-Beni index.

    Parameters
    ----------
    counts : DataFrame of shape (n_users, n_topics), or the result of `filter_users`
        Each user's accesses to each topic.
    n_profiles : iterable of int
        The values of C. Values below 2, or not below the number of distinct users, are skipped.
    m : float
        The fuzzification constant.
    random_state : int or None
        The seed.
    n_resamples : int
        The number of halves of the users on which the search is repeated to measure stability.

    Returns
    -------
    ProfileChoice
        `.best`, `.models[best]`, `.table` and `.verdict`. A fit with merged prototypes is never chosen.
    """
    requested = check_integers("n_profiles", n_profiles, maximum=MAX_PROFILES)
    template = CosineFCM(m=check_m(m), tol=SWEEP_TOL, random_state=random_state)
    users = encode_users(counts)
    rows = users.rows
    values = [value for value in requested if 2 <= value < len(rows)]
    if not values:
        raise InsufficientDataError(
            f"Xie-Beni requires at least 2 profiles and fewer than the {len(rows):,} distinct users; "
            f"got n_profiles={n_profiles!r}."
        )

    sample_size = SAMPLE_ROWS_PER_PROFILE * min(max(values[-1], 12), 32)
    row_index = np.repeat(np.arange(len(rows)), np.rint(rows.weights * users.user_count).astype(int))

    def search_subset(mask: np.ndarray, seed: int | None) -> dict[int, np.ndarray]:
        subset_rows = rows.with_weights(np.bincount(row_index[mask]))
        return search_prototype_path(template, subset_rows, values, int(sample_size * mask.mean()), seed)

    starts, *refits = map_subsamples(
        search_subset,
        np.arange(len(row_index)),
        n_resamples,
        random_state,
        include_all=True,
        label="Searching for profiles",
    )

    def fit_and_measure(model: CosineFCM) -> dict:
        model._fit(users, starts[model.n_profiles])
        return {name: getattr(model, f"{name}_") for name in MEASURES}

    table, models = run_sweep(template, "n_profiles", values, fit_and_measure)
    selection = _select_minimum(table)
    while selection and models[selection.best].tol == SWEEP_TOL:  # Converging can change the choice.
        table.loc[selection.best] = fit_and_measure(models[selection.best].set_params(tol=CosineFCM.tol))
        selection = _select_minimum(table)

    evaluation_sample = sample_rows(rows, sample_size, make_rng(random_state))
    source = get_source(users.counts)

    def assign_labels(prototypes: np.ndarray) -> np.ndarray:
        return (evaluation_sample.values @ prototypes.T.astype(np.float32, order="C")).argmax(axis=1)

    stabilities = {}
    for value, model in models.items():
        labels = assign_labels(model.prototypes_[users.topics].to_numpy())
        matrices = [
            compute_jaccard_matrix(labels, assign_labels(refit[value]), value, evaluation_sample.weights)
            if value in refit
            else np.zeros((value, value))  # The half has too few distinct users.
            for refit in refits
        ]
        stabilities[value] = Stability._from_refits(model.names_, matrices, source)
    table["stability"] = [result.table["stability"].mean() for result in stabilities.values()]
    table["stable"] = [(result.table["verdict"] == "stable").sum() for result in stabilities.values()]

    if selection is None:
        verdict = "Prototypes have merged in every fit, so no number can be recommended. Decrease m."
        return ProfileChoice(table, None, verdict, models, source, False, stabilities)  # type: ignore[arg-type]
    best, is_distinctive, verdict = selection
    verdict += f" In refits to halves of the users, {table.at[best, 'stable']} of the {best} are stable."
    if table["merged"].any():
        verdict += f" Fits with merged prototypes are excluded: {table['merged'].sum()} of {len(table)}."
    if requested[-1] > values[-1]:
        verdict += f" There are too few distinct users for more than {len(rows) - 1} profiles."
    return ProfileChoice(table, best, verdict, models, source, is_distinctive, stabilities)


def _select_minimum(table: pd.DataFrame) -> _Selection | None:
    xie_beni = table["xie_beni"][~table["merged"]]
    if xie_beni.empty:
        return None
    values = xie_beni.index.tolist()
    lowest = int(xie_beni.idxmin())
    if lowest == 2:  # It has no left neighbor, so it is no local minimum, but a higher one must not beat it.
        return _Selection(2, False, "Xie-Beni is lowest at 2 profiles, the fewest for which it is defined.")
    index = find_first_distinctive_minimum(xie_beni.to_numpy())
    if index is not None:
        verdict = f"Xie-Beni has its first distinctive local minimum at {values[index]} profiles."
        return _Selection(values[index], True, verdict)
    range_note = ", an end of the range" if lowest in (values[0], values[-1]) else ""
    verdict = (
        f"Xie-Beni has no distinctive local minimum from {values[0]} to {values[-1]} profiles, so it does "
        f"not determine their number. It is lowest at {lowest}{range_note}."
    )
    return _Selection(lowest, False, verdict)


def find_first_distinctive_minimum(values: np.ndarray) -> int | None:
    """Return the first index from which `values` rise by 10% on each side before they fall any lower."""
    return next(iter(find_peaks(-np.log(values), prominence=np.log1p(MIN_PROMINENCE))[0]), None)
