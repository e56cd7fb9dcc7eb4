"""Trials of `estimate_covariate_effects` on simulated data: bias, coverage, false positives and power.

`python -m tests.trials.covariates` prints the figures in docs/people.md.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

import workbench as wb
from tests import planted
from workbench.datasets import course
from workbench.experiments.false_alarms import compute_mean_outcomes

TRIAL_COUNT = 400
EFFECTS = {"group: b vs a": 1.0, "age": 0.5, "noise": 0.0}  # Log odds ratios.
COVARIATES = ["group", "age", "noise"]


@dataclass(frozen=True)
class Study:
    """Visitors who each follow one of two chains, which are drawn anew for each trial."""

    visitor_count: int = 1_000
    sessions_per_visitor: int = 1
    length: int = 12
    unit: str = "sessions"
    is_fitted: bool = True
    has_hidden_states: bool = False  # Each chain has two states, which emit the categories.
    is_hidden_model: bool = False  # Whether a HiddenMarkovMixture with two states is fitted.
    is_survey: bool = False  # Inclusion depends on the cluster and the group, which biases an unweighted fit.
    is_skewed: bool = False  # Session counts are log-normal.


STUDIES = {
    "1,000 sessions of 12 views, true chains": Study(is_fitted=False),
    "1,000 sessions of 12 views": Study(),
    "hidden Markov data and model": Study(has_hidden_states=True, is_hidden_model=True),
    "Markov data, too small a hidden Markov model": Study(is_hidden_model=True),
    "200 sessions of 12 views": Study(200),
    "2,000 sessions of 5 views": Study(2_000, length=5),
    "300 visitors with 8 sessions of 6 views": Study(300, 8, 6),
    "the same, skewed session counts": Study(300, 8, 6, is_skewed=True),
    'the same, unit="visitors"': Study(300, 8, 6, "visitors", is_skewed=True),
    '300 visitors with 4 sessions of 3 views, unit="visitors"': Study(300, 4, 3, "visitors"),
    "1,000 sessions of 12 views, survey weights": Study(is_survey=True),
    "300 sessions of 4 views": Study(300, length=4),
    "1,000 sessions of 3 views": Study(length=3),
}


def simulate_study(study, seed):
    """Return the sessions, with the covariates, `weight` and `cluster` in `details`, and the true model."""
    rng = np.random.default_rng(seed)
    count = 20 * study.visitor_count
    people = pd.DataFrame(rng.normal(size=(count, 2)), columns=["age", "noise"])
    people["group"] = rng.choice(["a", "b"], count)
    is_b = people["group"] == "b"
    logits = -0.8 + EFFECTS["group: b vs a"] * is_b + EFFECTS["age"] * people["age"]
    people["cluster"] = 1 + (rng.random(count) < expit(logits))
    people["weight"] = 1.0
    if study.is_survey:
        people["weight"] = np.where(is_b & (people["cluster"] == 2), 1, 3) * rng.uniform(1, 3, count)
    people = people[rng.random(count) * people["weight"] < 1].head(study.visitor_count)
    scales = rng.lognormal(-0.72, 1.2, len(people)) if study.is_skewed else np.ones(len(people))
    details = people.loc[people.index.repeat(np.ceil(scales * study.sessions_per_visitor))]
    details = details.reset_index(names="visitor")

    states = planted.PAGES[:2] if study.has_hidden_states else planted.PAGES
    model = planted.make_mixture((0.5, 0.5), spread=1.5, seed=seed, pages=states)
    codes = np.empty((len(details), study.length), int)
    clusters = details["cluster"].to_numpy() - 1
    probabilities = model.initial_[clusters]
    for position in range(study.length):
        codes[:, position] = rng.multinomial(1, probabilities).argmax(axis=1)
        probabilities = model.transitions_[clusters, codes[:, position]]
    if study.has_hidden_states:
        emissions = rng.dirichlet(np.full(len(planted.PAGES), 0.7), (2, 2))
        codes = rng.multinomial(1, emissions[clusters[:, None], codes]).argmax(axis=2)
    sessions = wb.Sessions(codes.ravel(), np.full(len(codes), study.length), planted.PAGES, "simulated study")
    return replace(sessions, details=details, simulated=True), model


def run_trial(name, seed):
    study = STUDIES[name]
    sessions, model = simulate_study(study, seed)
    weights = "weight" if study.is_survey else None
    if study.is_fitted:
        model = wb.MarkovMixture(2, unit=study.unit, n_init=2)
        if study.is_hidden_model:
            model = wb.HiddenMarkovMixture(2, 2, n_init=2, tol=1e-5)
        model.fit(sessions, sample_weight=weights)
    accuracy = np.mean(model.predict(sessions) == sessions.details["cluster"])
    try:
        effects = wb.estimate_covariate_effects(model, sessions, COVARIATES, weights).loc[2]
    except ValueError as error:
        if "separation" not in str(error):
            raise
        return {"separation": 1}
    sign = 1 if accuracy > 0.5 else -1  # A fit numbers its clusters by size.
    outcomes = {"separation": 0, "accuracy": max(accuracy, 1 - accuracy)}
    for term, expected in EFFECTS.items():
        row = effects.loc[term]
        if expected:
            outcomes[f"bias {term}"] = sign * row["coefficient"] / expected - 1
        outcomes[f"coverage {term}"] = row["low"] <= np.exp(sign * expected) <= row["high"]
        outcomes[f"rejection {term}"] = row["p_value"] < 0.05
    return outcomes


def run_course_trial(content_weight, seed):
    """Three clusters of single sessions that differ in content alone. The bias is pooled over the terms."""
    sessions, students = wb.datasets.simulate_course(random_state=seed)
    sessions = sessions.join_attributes(students)
    model = wb.MarkovMixture(3, content_weight=content_weight, n_init=2).fit(sessions)
    strategies = pd.crosstab(model.predict(sessions), sessions.details["strategy"]).to_numpy().argmax(axis=1)
    slopes = course.EFFECTS[1:, strategies].T
    expected = (slopes[1:] - slopes[0]).ravel()
    effects = wb.estimate_covariate_effects(model, sessions, ["prior_grade", "enrollment"])
    return {
        "bias": effects["coefficient"] @ expected / (expected @ expected) - 1,
        "coverage": pd.Series(np.exp(expected), effects.index)
        .between(effects["low"], effects["high"])
        .mean(),
    }


if __name__ == "__main__":
    shares = compute_mean_outcomes(run_trial, pd.Index(STUDIES, name="study"), TRIAL_COUNT, 0)
    print(shares.round(3).to_string())
    print(compute_mean_outcomes(run_course_trial, pd.Index([0, 3], name="content weight"), TRIAL_COUNT, 0))
