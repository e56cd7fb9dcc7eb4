"""Labels, scores and information criteria, which every mixture of sequence models derives in the same way."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import entr

from workbench._numerics.contexts import LOG_ZERO, EncodedSessions, safe_log
from workbench._utils.display import render_summary, set_source
from workbench._utils.estimator import Estimator
from workbench._utils.validation import SampleWeight

if TYPE_CHECKING:
    from workbench.sessions import Sessions


class SequenceMixture(Estimator):
    """The base of both mixtures, which supply `_compute_posterior` and the first four methods."""

    weighted_ = False  # For a model from given parameters.

    def _predict_rows(self, sessions: Sessions) -> tuple[np.ndarray, EncodedSessions]:
        """Return the (K, n_rows) responsibilities for the distinct rows of `sessions`, and those rows."""
        raise NotImplementedError

    def _score_rows(self, sessions: Sessions) -> tuple[np.ndarray, np.ndarray]:
        """Return (n_rows, K) ln p(session | cluster) for the distinct sessions, and each session's row."""
        raise NotImplementedError

    def _count_views(self, sessions: Sessions) -> np.ndarray:
        """Return the (V,) views of each of the model's categories, without those that it ignores."""
        raise NotImplementedError

    def _compute_criterion_terms(self, sessions: Sessions) -> tuple[float, int, float]:
        """Return the maximum log-likelihood, and the numbers of free parameters and of units."""
        raise NotImplementedError

    def predict_proba(self, sessions: Sessions) -> pd.DataFrame:
        """Return p(cluster | session) as a DataFrame of shape (n_sessions, K).

        Parameters
        ----------
        sessions : Sessions
            The sessions to assign. Categories are matched by name. With `unit="visitors"`, each session gets
            the probabilities given all of its visitor's sessions.
        """
        responsibilities, data = self._predict_rows(sessions)
        return self._label_by_session(responsibilities.T[data.row_index], sessions)

    def predict(self, sessions: Sessions) -> pd.Series:
        """Return each session's most probable cluster, numbered from 1.

        Parameters
        ----------
        sessions : Sessions
            As for `predict_proba`.
        """
        responsibilities, data = self._predict_rows(sessions)
        labels = responsibilities.argmax(axis=0) + 1
        return pd.Series(labels[data.row_index], name="cluster").rename_axis("session")

    def score_clusters(self, sessions: Sessions) -> pd.DataFrame:
        """Return ln p(session | cluster), without the cluster weights, in shape (n_sessions, K).

        Parameters
        ----------
        sessions : Sessions
            The sessions to score. Categories are matched by name.
        """
        scores, row_index = self._score_rows(sessions)
        return self._label_by_session(_restore_infinities(scores)[row_index], sessions)

    def score_samples(self, sessions: Sessions) -> pd.Series:
        """Return ln p of each session, conditional on its length unless the model has an end state.

        Parameters
        ----------
        sessions : Sessions
            The sessions to score. With `unit="visitors"`, each is conditional on the visitor's earlier ones,
            so that their sum is the visitor's ln p.
        """
        cluster_scores, row_index = self._score_rows(sessions)
        log_weights = safe_log(self.weights_)
        if self.unit == "visitors":
            visitor_indices = sessions.visitors()[0]
            running_sums = pd.DataFrame(cluster_scores[row_index]).groupby(visitor_indices).cumsum()
            totals = pd.Series(self._compute_posterior(running_sums.to_numpy(), log_weights)[0])
            scores = totals - totals.groupby(visitor_indices).shift(fill_value=0)
        else:
            row_scores, _ = self._compute_posterior(cluster_scores, log_weights)
            scores = row_scores[row_index]
        return pd.Series(_restore_infinities(scores), name="log_likelihood").rename_axis("session")

    def score(self, sessions: Sessions, y: None = None, sample_weight: SampleWeight = None) -> float:
        """Return the mean ln p per view. Higher is better, as scikit-learn's searches expect.

        Parameters
        ----------
        sessions : Sessions
            The sessions to score.
        y : None
            Ignored.
        sample_weight : array of shape (n_sessions,) or str, optional
            As for `fit`.
        """
        sessions = _apply_weights(sessions, sample_weight)
        return float(self._sum_scores(sessions) / self._count_views(sessions).sum())

    def bits_per_view(self, sessions: Sessions, sample_weight: SampleWeight = None) -> float:
        """Return the mean -log2 p per view: the paper's predictive log score. Lower is better.

        Parameters
        ----------
        sessions, sample_weight
            As for `score`. The sessions are usually held out from the fit.
        """
        return float(-self.score(sessions, sample_weight=sample_weight) / np.log(2))

    def aic(self, sessions: Sessions, sample_weight: SampleWeight = None) -> float:
        """Return -2 ln L + 2 x free parameters, with L as in `bic`. Lower is better.

        Parameters
        ----------
        sessions, sample_weight
            The training data, as for `fit`.
        """
        sessions = _apply_weights(sessions, sample_weight)
        log_likelihood, parameter_count, _ = self._compute_criterion_terms(sessions)
        return -2 * log_likelihood + 2 * parameter_count

    def bic(self, sessions: Sessions, sample_weight: SampleWeight = None) -> float:
        """Return -2 ln L + free parameters x ln n, where n counts the model's `unit`. Lower is better.

        On the training data, L is the maximum likelihood: a `MarkovMixture` continues EM without its prior
        and content term. Only categories and contexts that occur in `sessions` have free parameters.

        Parameters
        ----------
        sessions, sample_weight
            The training data, as for `fit`.
        """
        sessions = _apply_weights(sessions, sample_weight)
        log_likelihood, parameter_count, unit_count = self._compute_criterion_terms(sessions)
        return float(-2 * log_likelihood + np.log(unit_count) * parameter_count)

    def icl(self, sessions: Sessions, sample_weight: SampleWeight = None) -> float:
        """Return `bic` + 2 x `entropy` (Biernacki et al., 2000), which prefers well-separated clusters.

        Parameters
        ----------
        sessions, sample_weight
            The training data, as for `fit`.
        """
        return self.bic(sessions, sample_weight) + 2 * self.entropy(sessions, sample_weight)

    def entropy(self, sessions: Sessions, sample_weight: SampleWeight = None) -> float:
        """Return -Σ r ln r over the model's units and clusters, where r is `predict_proba`.

        Parameters
        ----------
        sessions, sample_weight
            As for `score`. The entropy is 0 if every assignment is certain.
        """
        responsibilities, data = self._predict_rows(_apply_weights(sessions, sample_weight))
        return float(np.sum(entr(responsibilities) * data.rows.weights))

    def label_by_category(self, values: np.ndarray) -> pd.DataFrame:
        """Return a DataFrame indexed by cluster, with a column per category.

        Parameters
        ----------
        values : ndarray of shape (K, V)
            For example a `MarkovMixture`'s `initial_`.
        """
        return set_source(pd.DataFrame(values, self.clusters_, self.categories_), self.source_)

    def _check_weights(self, sample_weight: SampleWeight) -> None:
        """Raise ValueError if an estimate that continues a weighted fit would lack the weights."""
        if self.weighted_ and sample_weight is None:
            raise ValueError("The model was fitted with sample_weight. Pass the same sample_weight here.")

    def _label_by_session(self, values: np.ndarray, sessions: Sessions) -> pd.DataFrame:
        table = pd.DataFrame(values, columns=self.clusters_, copy=False)
        return set_source(table.rename_axis("session"), sessions.source)

    def _sum_scores(self, sessions: Sessions) -> float:
        return float(np.sum(self.score_samples(sessions).to_numpy() * sessions.get_weights()))

    def _render_clusters(self, summary: str) -> str:
        columns = {"name": self.names_, "weight": self.weights_}
        if self.sizes_ is not None:
            columns = {"name": self.names_, "sessions": self.sizes_, "share": self.sizes_ / self.sizes_.sum()}
            summary += f" {self.unclear_:.0%} of the sessions have no cluster above 0.5."
        return render_summary(summary, self.source_, pd.DataFrame(columns))


def _apply_weights(sessions: Sessions, sample_weight: SampleWeight) -> Sessions:
    is_sessions = hasattr(sessions, "_with_weights")  # The model reports any other type.
    return sessions._with_weights(sample_weight) if is_sessions else sessions


def _restore_infinities(scores: np.ndarray) -> np.ndarray:
    return np.where(scores < LOG_ZERO / 2, -np.inf, scores)
