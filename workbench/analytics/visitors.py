"""Visitor profiles and co-accessed topics, found without parameters."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from workbench._utils.count_tables import check_count_table
from workbench._utils.display import Result, get_source, render_summary
from workbench._utils.validation import InsufficientDataError
from workbench.fcm import CosineFCM, encode_users
from workbench.inference.homogeneity_test import N_NULL, compute_pair_p_values, one_taste_p_value
from workbench.inference.monte_carlo import ALPHA, format_p_value
from workbench.inference.profile_selection import ProfileChoice, select_profiles
from workbench.inference.profile_validation import Agreement, validate_profiles
from workbench.inference.stability import Stability
from workbench.rules import association_rules, select_pair_rules
from workbench.sessions import Sessions
from workbench.user_filter import FilteredUsers, filter_users

MAX_PROFILES = 12  # More would not be a summary.
MIN_VISITORS = 50  # After the filter.
DIRECTIONS_PER_PROFILE = 10
MIN_PAIR_VISITORS = 20
MIN_PAIR_LIFT = 1.2
TOO_SMALL = "The data are too small for profiles: "


@dataclass(frozen=True, eq=False)
class Visitors(Result):
    """The result of `find_profiles`. The result of a step that was not reached is None.

    Attributes
    ----------
    verdict : str
        The conclusion in words.
    model : CosineFCM or None
        None unless profiles fit the visitors better than they fit a homogeneous population.
    table : DataFrame
        By profile: `name`, `visitors` and their `share` of those kept, `stability` and its `verdict`, and as
        "<goal> rate" the share of its visitors who reach each goal. Empty without a model.
    pairs : DataFrame
        Topics accessed together more than in a homogeneous population, by descending excess of visitors:
        `antecedent`, `consequent`, `visitors`, `confidence`, `lift` and `p_value`, corrected for multiple
        tests.
    kept, choice, p_value, stability, agreement
        The results of the filter, the sweep, `one_taste_p_value`, the refits and `validate_profiles`.
    n_visitors : int
        The number of visitors before the filter.
    """

    verdict: str
    table: pd.DataFrame
    pairs: pd.DataFrame
    n_visitors: int
    source: str
    kept: FilteredUsers | None = None
    choice: ProfileChoice | None = None
    p_value: float | None = None
    model: CosineFCM | None = None
    stability: Stability | None = None
    agreement: Agreement | None = None

    def _repr_html_(self) -> str:
        return render_summary(self.verdict, self.source, self.table if self.model else None)


def find_profiles(data: Sessions | pd.DataFrame, random_state: int | None = 0) -> Visitors:
    """Find profiles of the visitors' interests, if there are any.

    It applies the paper's filter, chooses from 2 to 12 profiles, and tests them against a homogeneous
    population. Goals are outcomes: they are no topics, and each profile gets a rate for each.

    Parameters
    ----------
    data : Sessions, or DataFrame of shape (n_users, n_topics)
        Prefer sessions, because counts cannot show what the site's links explain.
    random_state : int or None
        The seed.

    Returns
    -------
    Visitors
        `.verdict`, `.table`, `.model` and `.pairs`. Too few visitors give a verdict, not an error.
    """
    sessions = data if isinstance(data, Sessions) else None
    all_counts = check_count_table(data, "data") if sessions is None else sessions.counts()
    declared_goals = dict((all_counts.attrs.get("recipe") or {}).get("goals", []))
    goals = [goal for goal in declared_goals if goal in all_counts.columns]
    counts = all_counts.drop(columns=goals) if goals and len(goals) < all_counts.shape[1] else all_counts
    rules = association_rules(counts, max_len=2)
    result = Visitors(
        f"{TOO_SMALL}they need {MIN_VISITORS} visitors with four or more page views in two or more sections.",
        pd.DataFrame(columns=["name", "visitors", "share", "stability", "verdict"]),
        _find_significant_pairs(rules, counts, sessions, random_state),
        len(counts),
        get_source(counts),
    )
    try:
        kept = filter_users(counts)
    except InsufficientDataError:
        return result
    result = replace(result, kept=kept)
    if len(kept.counts) < MIN_VISITORS:
        return result
    direction_count = len(encode_users(kept.counts.iloc[:: 1 + len(kept.counts) // 20_000]).rows)
    max_profiles = min(MAX_PROFILES, direction_count // DIRECTIONS_PER_PROFILE)
    if max_profiles < 2:
        return replace(result, verdict=f"{TOO_SMALL}the visitors have too few distinct mixes of sections.")

    choice = select_profiles(kept, range(2, max_profiles + 1), random_state=random_state, n_resamples=4)
    model = choice.models.get(choice.best)
    if model is None:
        return replace(result, choice=choice, verdict="No distinct profiles could be shown: all fits merged.")
    p_value = one_taste_p_value(model, kept, sessions, random_state=random_state)
    evidence = (
        f"Profiles fit these visitors {'better' if p_value <= ALPHA else 'no better'} than simulated "
        f"visitors with equal interests{'' if sessions is None else ' who follow the same links'} "
        f"({format_p_value(p_value, N_NULL)})."
    )
    result = replace(result, choice=choice, p_value=p_value)
    if p_value > ALPHA:
        return replace(result, verdict=f"No distinct profiles could be shown. {evidence}")

    model.ignored_topics_ = [*model.ignored_topics_, *goals]
    stability = choice.stabilities[choice.best]
    labels = model.predict(kept.counts).to_numpy(int) - 1
    sizes = np.bincount(labels, minlength=choice.best)
    table = pd.DataFrame({"name": model.names_, "visitors": sizes, "share": sizes / len(labels)})
    table = table.join(stability.table[["stability", "verdict"]])
    for goal in goals:
        has_reached = all_counts[goal].loc[kept.counts.index].to_numpy() > 0
        table[f"{goal} rate"] = np.bincount(labels, has_reached, choice.best) / sizes.clip(1)
    verdict = (
        f"The {len(labels):,} visitors who pass the filter fall into {choice.best} profiles, "
        f"{choice.table.at[choice.best, 'stable']} of them stable. {evidence}"
    )
    if sessions is None:
        verdict += " Counts alone cannot distinguish an interest from following links or staying on a topic."
    agreement = validate_profiles(model, rules, random_state=random_state)
    return replace(
        result, verdict=verdict, table=table, model=model, stability=stability, agreement=agreement
    )


def _find_significant_pairs(
    rules: pd.DataFrame, counts: pd.DataFrame, sessions: Sessions | None, random_state: int | None
) -> pd.DataFrame:
    """Return each significant pair once, in the direction with the higher confidence."""
    pairs = select_pair_rules(rules).sort_values("confidence", ascending=False, kind="stable")
    pairs.insert(2, "visitors", (pairs.pop("support") * len(counts)).round().astype(int))
    pairs = pairs[(pairs["visitors"] >= MIN_PAIR_VISITORS) & (pairs["lift"] >= MIN_PAIR_LIFT)]
    pairs = pairs[~pd.Index(map(frozenset, pairs[["antecedent", "consequent"]].to_numpy())).duplicated()]
    pairs["p_value"] = compute_pair_p_values(counts, sessions, pairs, random_state) if len(pairs) else 1.0
    excess_visitors = pairs["visitors"] * (1 - 1 / pairs["lift"])
    pairs = pairs.iloc[np.argsort(-excess_visitors, kind="stable")]
    return pairs[pairs["p_value"] <= ALPHA].reset_index(drop=True)
