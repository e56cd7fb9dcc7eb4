"""Confidence ellipses for the points of a correspondence map."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import fdtri

from workbench._numerics.contexts import ExpectedCounts
from workbench._utils.validation import SampleWeight, check_integer, check_number, copy_with
from workbench.contingency import Correspondence, scale_equilibria
from workbench.inference.visitor_sampling import map_subsamples
from workbench.markov import MarkovMixture, check_markov_mixture
from workbench.sessions import Sessions, check_sessions


@dataclass(frozen=True)
class MapUncertainty:
    """The contingency `tables` of the refits. `scale` corrects their variance for the resample size."""

    tables: list[pd.DataFrame]
    scale: float

    def ellipses(
        self, ca: Correspondence, axes: tuple[int, int] = (1, 2), level: float = 0.95
    ) -> pd.DataFrame:
        """Compute a confidence ellipse for each point of a map.

        Parameters
        ----------
        ca : Correspondence
            The map of the same model.
        axes : pair of int
            The axes of the plane, from 1.
        level : float
            The confidence level.

        Returns
        -------
        DataFrame
            By ("row" or "column", label): the center `x`, `y`, the semi-axes `major`, `minor`, and the
            `angle` in radians.
        """
        level = check_number("level", level, 0, 1, "()")
        ellipses = {}
        for side, points, project in (
            ("row", ca.rows, ca.project_rows),
            ("column", ca.columns, ca.project_columns),
        ):
            points = points.reindex(columns=axes, fill_value=0.0)  # A map can have fewer axes.
            projections = np.stack(
                [
                    project(table).reindex(index=points.index, columns=axes, fill_value=0.0)
                    for table in self.tables
                ],
                axis=1,
            )
            for label, sample in zip(points.index, projections, strict=True):
                sample = sample[np.isfinite(sample).all(axis=1)]  # A cluster can be empty in a resample.
                size = len(sample)
                if size > 2:
                    # Hotelling's radius accounts for the estimated covariance.
                    squared_radius = 2 * (size - 1) / (size - 2) * fdtri(2, size - 2, level)
                    variances, directions = np.linalg.eigh(np.cov(sample.T) * self.scale)
                    minor, major = np.sqrt(squared_radius * variances.clip(0))
                    angle = np.arctan2(directions[1, 1], directions[0, 1])
                    ellipses[side, label] = *points.loc[label], major, minor, angle
        return pd.DataFrame(ellipses, index=["x", "y", "major", "minor", "angle"]).T


def map_uncertainty(
    model: MarkovMixture,
    sessions: Sessions,
    n_resamples: int = 50,
    *,
    max_sessions: int = 20_000,
    random_state: int | None = 0,
    sample_weight: SampleWeight = None,
) -> MapUncertainty:
    """Refit to halves of the visitors, starting from `model` so that the clusters keep their numbers.

    This is the sampling error of these clusters. `cluster_stability` tests whether a new search finds them.

    Parameters
    ----------
    model : MarkovMixture
        The fitted model.
    sessions : Sessions
        The training data.
    n_resamples : int
        The number of refits, at least 3.
    max_sessions : int
        The approximate maximum size of a resample. The variance is scaled to match.
    random_state : int or None
        The seed.
    sample_weight : array of shape (n_sessions,) or str, optional
        The weights that the model was fitted with.

    Returns
    -------
    MapUncertainty
        Call `.ellipses(ca)` with the map of the same model.
    """
    check_markov_mixture(model)
    model._check_weights(sample_weight)
    check_integer("n_resamples", n_resamples, minimum=3)
    sessions = check_sessions(sessions)._with_weights(sample_weight).recode(model.categories_)
    share = min(0.5, check_integer("max_sessions", max_sessions) / len(sessions))
    responsibilities, data = model._predict_rows(sessions)
    pooled, prior = model._estimate_prior(data)
    view_counts = model._count_views(sessions)

    def refit(mask: np.ndarray, seed: int | None) -> pd.DataFrame:
        # Doubled weights give the prior the same influence as in the full fit.
        counts = 2 * np.bincount(data.row_index[mask], sessions.get_weights()[mask], len(data.rows))
        resample = data._replace(
            rows=data.rows.with_weights(counts * data.rows.weights / data.session_counts)
        )
        start = ExpectedCounts.from_responsibilities(resample.rows, responsibilities[:, counts > 0])
        refitted = copy_with(model, tol=10 * model.tol)
        weights, chains = refitted._optimize(resample, start, pooled, prior)
        refitted._set_parameters(weights, chains, model.categories_)
        labels = refitted._compute_responsibilities(weights, chains, resample).argmax(axis=0)
        return scale_equilibria(refitted, np.bincount(labels, counts[counts > 0], len(weights)), view_counts)

    tables = map_subsamples(refit, sessions.visitors()[0], n_resamples, random_state, share=share)
    # A share f of the visitors deviates from all of them (1 - f) / f times as much as all do from the truth.
    return MapUncertainty(tables, share / (1 - share))
