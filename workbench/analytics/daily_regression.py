"""The regression of daily rates, with binomial errors and AR(1) noise in the log odds.

The noise is unknown. Each coefficient is tested by generalized least squares for every variance and
autocorrelation of a grid, and the p-values are averaged with the grid's posterior probabilities. The discrete
cosine transform nearly diagonalizes an AR(1) covariance, so no D x D matrix is needed.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import ndtr, ndtri, softmax, stdtr

from workbench.analytics.significance import EPSILON

AUTOCORRELATIONS = np.array([[0], [0.8], [0.95]])
NOISE_VARIANCES = 2.0 ** np.arange(-16, 3)  # Of the daily log odds.
NOISE_RATIOS = 2.0 ** np.arange(-6, 19)  # Of the noise variance to a rate's binomial variance.
MIN_TOTAL_VARIANCE = 5  # Of a rate's successes, for it to inform the site-wide noise.
SITE_WIDE_PRIOR = 0.9
RIDGE = 1e-6  # Gives a collinear column a huge variance.
MIN_P_VALUE = 1e-300


class Fit(NamedTuple):
    """Weighted least squares for k columns and F rates."""

    residuals: np.ndarray  # (D, F), in successes.
    z_scores: np.ndarray  # (k, F), for binomial errors.
    variances: np.ndarray  # (k, F), of the coefficients, divided by p (1 - p).


@dataclass(frozen=True)
class DailyRates:
    """The (D, F) `successes` and sessions `at_risk` of F rates on D days."""

    successes: np.ndarray
    at_risk: np.ndarray

    @cached_property
    def unit_variances(self) -> np.ndarray:
        """The (F,) p (1 - p)."""
        rate = self.successes.sum(axis=0) / (self.at_risk.sum(axis=0) + EPSILON)
        return rate * (1 - rate) + EPSILON

    @cached_property
    def variances(self) -> np.ndarray:
        """The (D, F) binomial variances of the successes."""
        return self.at_risk * self.unit_variances + EPSILON

    def select(self, rates: np.ndarray) -> DailyRates:
        return DailyRates(self.successes[:, rates], self.at_risk[:, rates])

    def fit(self, design: np.ndarray) -> Fit:
        """Regress each rate on the (D, k) `design`, weighted by the sessions at risk."""
        gram = np.tensordot(self.at_risk, np.einsum("di,dj->dij", design, design), (0, 0))
        covariances = _invert_gram(gram)
        coefficients = np.matvec(covariances, self.successes.T @ design).T
        variances = np.einsum("fii->if", covariances)
        residuals = self.successes - self.at_risk * (design @ coefficients)
        return Fit(residuals, coefficients / np.sqrt(variances * self.unit_variances), variances)

    def test_coefficients(self, design: np.ndarray) -> Fit:
        """Return `test_under_noise`, with z scores of at least the coefficient in daily standard deviations.

        A period's mean varies no more than one day does, whatever the autocorrelation. Without this bound, a
        large change that takes several days would pass for drift.
        """
        fit = self.fit(design)
        degrees = max(len(design) - design.shape[1], 1)
        dispersions = np.maximum(np.sum(fit.residuals**2 / self.variances, axis=0) / degrees, 1)
        inflations = 1 + 1 / (fit.variances * self.at_risk.mean(axis=0) + EPSILON)
        tails = stdtr(degrees, -np.abs(fit.z_scores) / np.sqrt(dispersions * inflations))
        noisy = self.test_under_noise(design, SITE_WIDE_PRIOR)
        z_scores = np.maximum(np.abs(noisy.z_scores), -ndtri(tails + MIN_P_VALUE))
        return noisy._replace(z_scores=np.copysign(z_scores, fit.z_scores))

    def test_under_noise(self, design: np.ndarray, site_wide_prior: float) -> Fit:
        """Return the `fit`, with z scores and variances that allow for the noise.

        With probability `site_wide_prior`, a rate has the noise that fits all rates together. Otherwise all
        points of the grid are equally probable.
        """
        fit = self.fit(design)
        columns = scipy.fft.dct(design, axis=0, norm="ortho")
        errors = scipy.fft.dct(fit.residuals / np.sqrt(self.variances), axis=0, norm="ortho")
        cosines = np.cos(np.linspace(0, np.pi, len(design), endpoint=False))
        spectra = (1 - AUTOCORRELATIONS**2) / (1 + AUTOCORRELATIONS**2 - 2 * AUTOCORRELATIONS * cosines)

        # The axes are r: noise ratio, a: autocorrelation, k: column, d: frequency, f: rate.
        precisions = 1 / (1 + np.multiply.outer(NOISE_RATIOS, spectra))
        weighted = np.einsum("dk,rad->rakd", columns, precisions)
        covariances = _invert_gram(weighted @ columns)
        products = np.tensordot(weighted, errors, 1)
        corrections = covariances @ products
        explained = np.einsum("rakf,rakf->raf", products, corrections)
        chi_squares = np.tensordot(precisions, errors**2, 1) - explained
        log_determinants = np.log(precisions).sum(axis=2) + np.linalg.slogdet(covariances).logabsdet
        binomial_variances = np.diag(_invert_gram(columns.T @ columns))
        inflations = np.einsum("rakk->rak", covariances) / binomial_variances

        # From here the axes are (v, f, a, k). Each noise variance v gives each rate its own noise ratio.
        ratios = NOISE_RATIOS[:-1].searchsorted(np.outer(NOISE_VARIANCES, self.variances.mean(axis=0)))
        cells = ratios, slice(None), ..., np.arange(ratios.shape[1])
        log_likelihoods = (log_determinants[ratios] - chi_squares[cells]) / 2  # Restricted, as in REML.
        is_informative = self.variances.sum(axis=0) >= MIN_TOTAL_VARIANCE
        site_wide = softmax(log_likelihoods.sum(axis=1, keepdims=True, where=is_informative[:, None]))
        prior = site_wide_prior * site_wide + (1 - site_wide_prior) / site_wide.size
        posterior = softmax(log_likelihoods + np.log(prior), axis=(0, 2))
        # A dispersion above 1 is noise that lies between the points of the grid, or beyond it.
        dispersions = np.maximum(chi_squares[cells] / max(len(design) - len(binomial_variances), 1), 1)
        factors = inflations[ratios] * dispersions[..., None]
        z_scores = fit.z_scores.T[:, None] + corrections[cells] / np.sqrt(binomial_variances)
        signs = np.sign(fit.z_scores)
        tails = np.einsum("vfa,vfak->kf", posterior, ndtr(-signs.T[:, None] * z_scores / np.sqrt(factors)))
        variances = fit.variances * np.einsum("vfa,vfak->kf", posterior, factors)
        return Fit(fit.residuals, -signs * ndtri(tails.clip(MIN_P_VALUE, 0.5)), variances)


def _invert_gram(gram: np.ndarray) -> np.ndarray:
    return np.linalg.inv(gram + RIDGE * np.eye(gram.shape[-1]))
