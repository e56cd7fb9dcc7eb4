"""The sensitivity of the profiles to the filter's thresholds, to m and to the seed."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench._utils.count_tables import check_count_table
from workbench._utils.display import get_source, set_source
from workbench._utils.groups import match_rows
from workbench._utils.tasks import run_tasks
from workbench._utils.validation import InsufficientDataError, check_choice, check_integer
from workbench.fcm import CosineFCM, check_m, encode_users
from workbench.user_filter import PAPER_ALPHAS, filter_users

PAPER_SETTINGS = PAPER_ALPHAS | {"m": CosineFCM.m}
DEFAULT_GRID: Mapping[str, Iterable[float]] = frozendict(
    alpha1=[1, 2, 8, 16],
    alpha2=[0.0, 0.02, 0.1, 0.2],
    alpha3=[0.001, 0.01, 0.05],
    alpha5=[0.1, 0.3, 1.0],
    m=[1.05, 1.3, 1.5, 2.0],
)


class _Outcome(NamedTuple):
    user_count: int
    prototypes: pd.DataFrame | None
    note: str


def sensitivity(
    counts: pd.DataFrame,
    n_profiles: int = 21,
    grid: Mapping[str, Iterable[float]] | None = None,
    n_seeds: int = 3,
    random_state: int = 0,
) -> pd.DataFrame:
    """Filter and fit again, with one parameter at a time changed from the paper's value.

    Parameters
    ----------
    counts : DataFrame of shape (n_users, n_topics)
        The unfiltered counts.
    n_profiles : int
        C, for every fit.
    grid : dict, optional
        The values to try for any of alpha1, alpha2, alpha3, alpha5 and m.
    n_seeds : int
        The number of further rows that change only `random_state`, as a baseline.
    random_state : int
        The seed of the other fits.

    Returns
    -------
    DataFrame
        Each row has `parameter`, `value`, whether that is the `paper`'s, `users kept`, `share kept`, and the
        mean (`similarity`) and `lowest` cosine between the profiles and their matches at the paper's values.
        `note` says if profiles have merged, or why too few users remain and the cosines are NaN.
    """
    counts = check_count_table(counts)
    defaults = {**PAPER_SETTINGS, "random_state": check_integer("random_state", random_state, minimum=0)}
    changes = []
    for name, values in (DEFAULT_GRID if grid is None else grid).items():
        check_choice("A key of grid", name, tuple(PAPER_SETTINGS))
        changes += [(name, value) for value in sorted({defaults[name], *values})]
    changes += [
        ("random_state", random_state + 1 + index) for index in range(check_integer("n_seeds", n_seeds, 0))
    ]

    variations = [(name, value) for name, value in changes if value != defaults[name]]
    settings = [defaults, *(defaults | {name: value} for name, value in variations)]
    for setting in settings:
        check_m(setting["m"])
    baseline, *outcomes = run_tasks(
        partial(_fit_profiles, counts, n_profiles), settings, "Varying the parameters"
    )
    outcome_of_change = dict(zip(variations, outcomes, strict=True))
    rows = []
    for name, value in changes:
        user_count, prototypes, note = outcome_of_change.get((name, value), baseline)
        cosines = pd.Series([np.nan])
        if prototypes is not None and baseline.prototypes is not None:
            cosines = match_rows(baseline.prototypes, prototypes)["cosine"].clip(upper=1)
        elif not note:
            note = "The paper's values give no profiles to compare with."
        is_default = value == defaults[name]
        rows.append(
            (
                name,
                value,
                is_default,
                user_count,
                user_count / len(counts),
                cosines.mean(),
                cosines.min(),
                note,
            )
        )
    columns = ["parameter", "value", "paper", "users kept", "share kept", "similarity", "lowest", "note"]
    return set_source(pd.DataFrame(rows, columns=columns), get_source(counts))


def _fit_profiles(counts: pd.DataFrame, n_profiles: int, setting: dict) -> _Outcome:
    user_count = 0
    try:
        kept = filter_users(counts, **{name: setting[name] for name in PAPER_ALPHAS})
        user_count = len(kept.counts)
        model = CosineFCM(n_profiles, setting["m"], tol=1e-3, random_state=setting["random_state"])
        model._fit(encode_users(kept))
    except InsufficientDataError as error:
        return _Outcome(user_count, None, str(error))
    if model.merged_:
        return _Outcome(user_count, model.prototypes_, "Some profiles have merged.")
    return _Outcome(user_count, model.prototypes_, "" if model.converged_ else "The fit did not converge.")
