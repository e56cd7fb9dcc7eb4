"""Effects of covariates on cluster membership: the two-step estimator of Bakk and Kuha (2018).

Step 1 is the fitted mixture. Step 2 holds each cluster's p_k(x) fixed, replaces the mixing weights by a
multinomial logit in the covariates z, and maximizes

    Σ_i s_i ln Σ_k w_k(z_i) p_k(x_i),   ln (w_k(z) / w_1(z)) = z β_k,   with sample weights s.

A regression on the most probable clusters would instead be biased towards 0 by their misclassification.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from workbench._numerics.contexts import safe_log
from workbench._numerics.mixture import SequenceMixture
from workbench._utils.count_tables import is_id_name
from workbench._utils.display import set_source
from workbench._utils.groups import count_distinct_visitors
from workbench._utils.tasks import map_blocks
from workbench._utils.validation import InsufficientDataError, SampleWeight, check_row_order
from workbench.sessions import Sessions, check_sessions

MAX_LEVELS = 50
MIN_VISITORS = 5  # For each level of a categorical covariate, and for each term.
MAX_LEVERAGE = 0.75  # Bounds the correction of one visitor's score.
MIN_INFORMATION = 1e-6  # Per unit. Information is at most w (1 - w), which separation drives to 0.
MIN_SCORE = -1e9  # Replaces the -inf of an impossible session.
MIN_POSTERIOR = 1e-150  # Keeps every likelihood positive.
BLOCK_SIZE = 10_000


def estimate_covariate_effects(
    model: Any,
    sessions: Sessions,
    covariates: str | Sequence[str] | pd.DataFrame | pd.Series | np.ndarray,
    sample_weight: SampleWeight = None,
) -> pd.DataFrame:
    """Estimate each covariate's odds ratio for cluster membership, adjusted for the other covariates.

    Standard errors are clustered by visitor, and treat the fitted chains as known.

    Parameters
    ----------
    model : MarkovMixture, HiddenMarkovMixture or the result of `find_segments`
        A fitted model with at least two clusters. With `unit="visitors"`, each visitor counts once.
    sessions : Sessions
        Usually the model's training data.
    covariates : list of str, or DataFrame, Series or array with one row per session
        Columns of `sessions.details`, or the values themselves. Numbers, also as text, get one term. Any
        other column, a `Categorical` or a column named like "school_id" gets a term for each level but the
        first, in sorted or category order.
    sample_weight : array-like of shape (n_sessions,) or str, optional
        Survey weights, or their column in `sessions.details`. Their scale has no effect.

    Returns
    -------
    DataFrame
        One row per (cluster, term), against cluster 1: the log odds ratio `coefficient`, its standard error
        `se`, the `odds_ratio`, that ratio's 95% confidence interval from `low` to `high`, and `p_value`.
    """
    model = getattr(model, "model", model)
    if not isinstance(model, SequenceMixture):
        raise ValueError(f"model must be a fitted mixture or segments; got {type(model).__name__}.")
    # `predict_proba` would include a content term, whose overconfidence biases the effects towards 0.
    scores = model.score_clusters(check_sessions(sessions)).clip(lower=MIN_SCORE)
    if len(model.weights_) < 2:
        raise ValueError("Covariate effects compare clusters, so n_clusters must be at least 2; got 1.")
    table = _select_covariates(sessions, covariates)
    weights = sessions.get_weights(sample_weight)
    visitors = sessions.visitors()[0]
    is_included = weights > 0
    if model.unit == "visitors":
        value_counts = table.assign(sample_weight=weights).groupby(visitors).nunique(dropna=False).max()
        if value_counts.max() > 1:
            raise ValueError(
                f"{value_counts.idxmax()!r} varies within a visitor, but the model has unit='visitors'. "
                "Summarize it by visitor, or fit with unit='sessions'."
            )
        scores = scores.groupby(visitors).transform("sum")
        is_included &= ~pd.Index(visitors).duplicated()
    posterior = scipy.special.softmax(scores.to_numpy()[is_included] + safe_log(model.weights_), axis=1)
    sizes = pd.Series(posterior.sum(axis=0), model.clusters_)
    if sizes.min() < 0.5:
        raise InsufficientDataError(
            f"Cluster {sizes.idxmin()} has no members among these sessions. Decrease n_clusters."
        )
    weights = weights[is_included] / weights[is_included].sum()
    visitors = pd.factorize(visitors[is_included])[0]
    design = _build_design_matrix(table[is_included], visitors)
    basis, to_terms = _orthonormalize(design, weights)

    likelihood = _Likelihood(
        np.maximum(posterior.T, MIN_POSTERIOR, order="C"), model.weights_, basis, weights
    )
    estimate, information = likelihood.maximize()
    clusters = model.clusters_[1:]
    index = pd.MultiIndex.from_product([clusters, design.columns[1:]], names=["cluster", "term"])
    # The intercepts are left out: they depend on the chains, whose uncertainty the standard errors omit.
    to_slopes = to_terms[1:]
    to_coefficients = np.kron(np.eye(len(clusters)), to_slopes)
    _check_separation(
        estimate, information, pd.DataFrame(to_coefficients, index).mul(design.std(), 0, "term")
    )

    coefficients = pd.Series(to_coefficients @ estimate, index)
    bread = to_coefficients @ np.linalg.inv(information)
    errors = np.sqrt(np.diag(bread @ likelihood.compute_score_covariance(estimate, visitors) @ bread.T))
    degrees = _compute_degrees_of_freedom(basis @ to_slopes.T, weights, visitors)
    distribution = scipy.stats.t(np.tile(degrees, len(clusters)))
    margins = distribution.ppf(0.975) * errors
    with np.errstate(over="ignore"):  # A covariate on a tiny scale has a huge odds ratio per unit.
        effects = pd.DataFrame(
            {
                "coefficient": coefficients,
                "se": errors,
                "odds_ratio": np.exp(coefficients),
                "low": np.exp(coefficients - margins),
                "high": np.exp(coefficients + margins),
                "p_value": 2 * distribution.sf(abs(coefficients) / errors),
            }
        )
    effects.attrs["names"] = model.names_.to_dict()
    return set_source(effects, sessions.source)


def _select_covariates(sessions: Sessions, covariates: Any) -> pd.DataFrame:
    """Return the covariates as a table with one row per session."""
    if isinstance(covariates, str | list | tuple | pd.Index):
        names = [covariates] if isinstance(covariates, str) else list(covariates)
        details = pd.DataFrame() if sessions.details is None else sessions.details
        unknown = [name for name in names if name not in list(details)]
        if unknown:
            raise ValueError(
                f"sessions.details has no column {unknown[0]!r}; it has {list(details)!r:.300}. "
                "Add columns with sessions.join_attributes(table)."
            )
        return _select_covariates(sessions, details[names].reset_index(drop=True))
    check_row_order("covariates", covariates)
    covariates = pd.DataFrame(
        covariates.to_pandas() if hasattr(type(covariates), "to_pandas") else covariates
    )
    if covariates.empty or len(covariates) != len(sessions) or covariates.columns.has_duplicates:
        raise ValueError(
            f"covariates must be one or more distinct columns with {len(sessions):,} rows, one per session; "
            f"got {list(covariates)!r:.300} with {len(covariates):,} rows."
        )
    return covariates.reset_index(drop=True)


def _build_design_matrix(table: pd.DataFrame, visitors: np.ndarray) -> pd.DataFrame:
    """Return the terms: the intercept, each numeric covariate, and indicators of the others' levels."""
    terms = [pd.Series(1.0, table.index, name="intercept")]
    for name, values in table.items():
        missing_count = (values.isna() | values.isin(["", np.inf, -np.inf])).sum()
        if missing_count:
            raise ValueError(
                f"The covariate {name!r} is missing or infinite in {missing_count:,} of {len(values):,} "
                "rows. Fill these values, or select the other sessions with sessions[mask]."
            )
        codes, levels = pd.factorize(values, sort=True)
        numbers = pd.to_numeric(levels.astype(str), errors="coerce").to_numpy(float)
        is_label = values.dtype == "category" or is_id_name(name)
        if len(levels) == 1:
            raise ValueError(f"The covariate {name!r} has the single value '{levels[0]}'. Remove it.")
        if np.isfinite(numbers).all() and not is_label:
            terms.append(pd.Series(numbers[codes], table.index, name=str(name)))
            continue
        visitor_counts = count_distinct_visitors(codes, visitors, len(levels))
        if len(levels) > MAX_LEVELS or visitor_counts.min() < MIN_VISITORS:
            rarest = np.lexsort([visitor_counts, np.isfinite(numbers)])[0]
            raise ValueError(
                f"The categorical covariate {name!r} has {len(levels):,} levels, such as '{levels[rarest]}' "
                f"with {visitor_counts[rarest]:,} visitor(s). It may have {MAX_LEVELS} levels, each with at "
                f"least {MIN_VISITORS} visitors. Remove it if it is an identifier, or else merge rare levels."
            )
        terms += [
            pd.Series(codes == code, table.index, float, f"{name}: {level} vs {levels[0]}")
            for code, level in enumerate(levels[1:], 1)
        ]
    if visitors.max() + 1 < MIN_VISITORS * len(terms):
        raise InsufficientDataError(
            f"{len(terms)} terms require at least {MIN_VISITORS * len(terms)} visitors; "
            f"got {visitors.max() + 1}. Use fewer covariates."
        )
    return pd.concat(terms, axis=1)


def _orthonormalize(design: pd.DataFrame, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `design` @ T, whose columns are orthonormal under `weights`, and T. Reject collinear terms."""
    values = design.to_numpy()
    triangle = np.linalg.qr(values * np.sqrt(weights)[:, None], mode="r")
    is_dependent = abs(triangle.diagonal()) < 1e-9 * np.linalg.norm(triangle, axis=0)
    if is_dependent.any():
        raise ValueError(
            f"The covariates are collinear: the term {design.columns[is_dependent][0]!r} is a linear "
            "combination of the terms before it. Remove its covariate."
        )
    inverse = np.linalg.inv(triangle)
    return values @ inverse, inverse


@dataclass
class _Likelihood:
    """The step 2 log-likelihood. Its flat (K - 1, n_terms) parameters are 0 at the model's mixing weights.

    p_k(x) is proportional to p(k | x) / w_k, so the posterior at those weights stands in for it.
    """

    posterior: np.ndarray  # (K, n)
    mixing_weights: np.ndarray  # (K,)
    basis: np.ndarray  # (n, n_terms)
    sample_weights: np.ndarray  # (n,), with a sum of 1.

    def evaluate_rows(self, parameters: np.ndarray, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return (n,) ln p(x | z) up to a constant, and w_k(z) and p(k | x, z) for the clusters from 2."""
        slopes = np.insert(parameters.reshape(-1, self.basis.shape[1]), 0, 0, axis=0)
        logits = slopes @ self.basis[rows].T
        factors = np.exp(logits - logits.max(axis=0))
        prior = factors * self.mixing_weights[:, None]
        joint = factors * self.posterior[:, rows]
        prior_totals = prior.sum(axis=0)
        joint_totals = joint.sum(axis=0)
        return np.log(joint_totals / prior_totals), prior[1:] / prior_totals, joint[1:] / joint_totals

    def maximize(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the maximum likelihood estimate and the observed information."""
        blocks = [slice(start, start + BLOCK_SIZE) for start in range(0, len(self.basis), BLOCK_SIZE)]

        def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            log_likelihoods, prior, posterior = self.evaluate_rows(parameters, slice(None))
            gradient = ((prior - posterior) * self.sample_weights) @ self.basis
            return -log_likelihoods @ self.sample_weights, gradient.ravel()

        def compute_information(parameters: np.ndarray) -> np.ndarray:
            def sum_block(rows: slice) -> np.ndarray:
                _, prior, posterior = self.evaluate_rows(parameters, rows)
                terms = self.basis[rows].T * np.sqrt(self.sample_weights[rows])
                # The information of known clusters, less what their uncertainty loses.
                return _compute_logit_information(prior, terms) - _compute_logit_information(posterior, terms)

            return np.sum(map_blocks(sum_block, blocks), axis=0)

        start = np.zeros((len(self.mixing_weights) - 1) * self.basis.shape[1])
        result = scipy.optimize.minimize(
            compute_loss, start, method="trust-ncg", jac=True, hess=compute_information, tol=1e-10
        )
        return result.x, result.hess

    def compute_score_covariance(self, parameters: np.ndarray, visitors: np.ndarray) -> np.ndarray:
        """Return Σ g g' over the visitors' scores g, each divided by √(1 - the visitor's leverage)."""
        _, prior, posterior = self.evaluate_rows(parameters, slice(None))
        leverages = np.bincount(visitors, self.sample_weights * np.square(self.basis).sum(axis=1))
        scales = self.sample_weights / np.sqrt(1 - leverages.clip(max=MAX_LEVERAGE))[visitors]
        residuals = scales * (posterior - prior)
        scores = np.array([np.bincount(visitors, row * term) for row in residuals for term in self.basis.T])
        return scores @ scores.T


def _compute_logit_information(probabilities: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Return Σ_i (diag(p_i) - p_i p_i') ⊗ z_i z_i', from (K - 1, n) p and (n_terms, n) z."""
    products = probabilities[:, None] * terms
    flat = products.reshape(-1, terms.shape[1])
    return scipy.linalg.block_diag(*products @ terms.T) - flat @ flat.T


def _check_separation(estimate: np.ndarray, information: np.ndarray, to_standardized: pd.DataFrame) -> None:
    """Raise ValueError if the likelihood is flat in some directions, naming the term that diverges most."""
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    flat = eigenvectors[:, eigenvalues < MIN_INFORMATION]
    if flat.size:
        cluster, term = abs(to_standardized @ (flat @ flat.T @ estimate)).idxmax()
        raise ValueError(
            f"Perfect or quasi-complete separation: the odds ratio of {term!r} for cluster {cluster} against "
            "cluster 1 has no finite estimate. Either a cluster has no members at some of this covariate's "
            "values, or two clusters are almost equal. Merge levels, remove it, or decrease n_clusters."
        )


def _compute_degrees_of_freedom(
    loadings: np.ndarray, weights: np.ndarray, visitors: np.ndarray
) -> np.ndarray:
    """Return each term's effective number of visitors less 1, from its (n, n_terms) least squares loadings.

    This is Satterthwaite's approximation. It is small if a few visitors or weights dominate the estimate.
    """
    variances = np.square([np.bincount(visitors, weights * abs(column)) for column in loadings.T])
    effective_counts = variances.sum(axis=1) ** 2 / np.square(variances).sum(axis=1)
    return np.maximum(effective_counts - 1, 1)
