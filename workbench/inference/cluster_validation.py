"""Tests for latent classes: the paper's χ² test, its Monte Carlo calibration, and the test against memory."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import chdtri

from workbench._utils.display import render_summary
from workbench._utils.validation import check_integer, check_number, spawn_seeds
from workbench.contingency import ChiSquare, chi_square, contingency_table
from workbench.inference.memory_test import MemoryTest, limit_cluster_count, run_memory_test
from workbench.inference.monte_carlo import compute_p_value, format_p_value, simulate_null
from workbench.markov import MarkovMixture, check_markov_mixture
from workbench.sessions import Sessions, split_visitors

QUICK_FIT_STEPS = 20
SIMULATIONS_PER_TASK = 10
DEFAULT_SIMULATIONS = 199
MIN_ALPHA = 0.0001
# The sample sizes, in views per unit of `max_sessions`. The test against memory simulates nothing.
CALIBRATION_VIEWS = 10
MEMORY_TEST_VIEWS = 50


@dataclass(frozen=True)
class ClusterValidation(ChiSquare):
    """Three tests. The verdict requires the last two.

    Attributes
    ----------
    table, statistic, df, critical_value, nominal_p_value, nominally_significant, cramers_v
        The paper's test, whose null hypothesis is equal equilibria in groups that were fixed in advance.
    p_value : float
        The Monte Carlo test against one first-order chain. `null` holds the χ² of clusters fitted to
        simulated sessions, and `observed` that of the same quick fit to `n_tested` real sessions.
    memory_p_value : float
        The test of whether a mixture predicts held-out visitors better than any single chain with memory.
    significant : bool
        Whether both `p_value` and `memory_p_value` are at most `alpha`.
    """

    alpha: float
    observed: float
    null: np.ndarray = field(repr=False)
    n_tested: int
    memory: MemoryTest = field(repr=False)
    source: str

    @property
    def critical_value(self) -> float:
        return float(chdtri(self.df, self.alpha)) if self.df else math.inf

    @property
    def nominally_significant(self) -> bool:
        return self.statistic > self.critical_value

    @property
    def p_value(self) -> float:
        return compute_p_value(self.observed, self.null)

    @property
    def memory_p_value(self) -> float:
        return self.memory.p_value

    @property
    def significant(self) -> bool:
        return max(self.p_value, self.memory_p_value) <= self.alpha

    @property
    def verdict(self) -> str:
        equilibria_differ = self.p_value <= self.alpha
        beats_memory = self.memory_p_value <= self.alpha
        conclusion = "The data show" if equilibria_differ else "The evidence is mixed on"
        return (
            f"{conclusion if beats_memory else 'The data do not show'} latent classes at α = {self.alpha:g}. "
            f"The clusters' equilibria differ {'more' if equilibria_differ else 'no more'} than those fitted "
            f"to one first-order chain ({format_p_value(self.p_value, len(self.null))}), "
            f"{'and' if equilibria_differ == beats_memory else 'but'} the clusters predict held-out visitors "
            f"{'better' if beats_memory else 'not significantly better'} than a single chain with memory "
            f"({format_p_value(self.memory_p_value)})."
        )

    def _repr_html_(self) -> str:
        paper_test = (
            f"The paper's test: χ² = {self.statistic:,.1f} on {self.df} degrees of freedom, critical value "
            f"{self.critical_value:.2f}; Cramér's V = {self.cramers_v:.2f}."
        )
        return render_summary(f"{self.verdict} {paper_test}", self.source)


def validate_clusters(
    model: MarkovMixture,
    sessions: Sessions,
    alpha: float = 0.005,
    *,
    n_null: int | None = None,
    max_sessions: int | None = 10_000,
    random_state: int | None = 0,
) -> ClusterValidation:
    """Test whether the sessions have latent classes that one chain, with or without memory, cannot explain.

    Parameters
    ----------
    model : MarkovMixture
        An unweighted fit, which the paper's test uses. The other two tests refit plain chains with its
        K and `unit`.
    sessions : Sessions
        The training data.
    alpha : float
        The significance level; the paper's by default.
    n_null : int or None
        The number of simulations: by default 199, or more if `alpha` requires it.
    max_sessions : int or None
        The maximum sample size of the Monte Carlo test. The test against memory uses about ten times as many.
    random_state : int or None
        The seed.

    Returns
    -------
    ClusterValidation
        `.significant` requires both `.p_value` and `.memory_p_value` to be at most `alpha`.
    """
    check_markov_mixture(model)
    if model.weighted_:
        raise ValueError("The tests assume unweighted sessions. Pass a model fitted without sample_weight.")
    alpha = check_number("alpha", alpha, MIN_ALPHA, 1, "[)")
    min_simulations = math.ceil(round(1 / alpha, 9)) - 1
    n_null = max(DEFAULT_SIMULATIONS, min_simulations) if n_null is None else n_null
    check_integer("n_null", n_null, minimum=min_simulations)
    paper_test = chi_square(contingency_table(model, sessions))
    sessions = sessions.drop_views(model._ignored_names)
    max_sessions = sessions.n_views if max_sessions is None else check_integer("max_sessions", max_sessions)

    sample_seed, fit_seed, null_seed, memory_seed = spawn_seeds(random_state, 4)
    sessions_within_views = max(CALIBRATION_VIEWS * max_sessions * len(sessions) // sessions.n_views, 100)
    sample_size = min(max_sessions, sessions_within_views)
    if model.unit == "visitors" and sample_size < len(sessions):
        sample = sessions[split_visitors(sessions.visitors()[0], sample_size / len(sessions), sample_seed)]
    else:
        sample = sessions.sample_at_most(sample_size, sample_seed)
    single_chain = MarkovMixture(1, prior_strength=0).fit(sample)
    cluster_count = len(model.weights_)
    quick_fit = MarkovMixture(
        cluster_count,
        unit=model.unit,
        prior_strength=model.prior_strength,
        init="random",
        algorithm="em",
        max_iter=QUICK_FIT_STEPS,
        tol=0,
    )

    def compute_statistic(data: Sessions, seed: int) -> float:
        fitted = limit_cluster_count(replace(quick_fit, random_state=seed), data)._fit(data)
        return chi_square(contingency_table(fitted, data)).statistic

    def simulate_batch(seed: int) -> list[float]:
        lengths = np.tile(sample.lengths, SIMULATIONS_PER_TASK)
        codes = single_chain.sample(len(lengths), lengths, seed).codes.reshape(SIMULATIONS_PER_TASK, -1)
        simulations = (replace(sample, codes=row) for row in codes)
        return list(map(compute_statistic, simulations, spawn_seeds(seed + 1, len(codes)), strict=True))

    batches = simulate_null(simulate_batch, math.ceil(n_null / SIMULATIONS_PER_TASK), null_seed)
    return ClusterValidation(
        **vars(paper_test),
        alpha=alpha,
        observed=compute_statistic(sample, fit_seed),
        null=batches.ravel()[:n_null],
        n_tested=len(sample),
        memory=run_memory_test(
            cluster_count, sessions, MEMORY_TEST_VIEWS * max_sessions, memory_seed, model.unit
        ),
        source=sessions.source,
    )
