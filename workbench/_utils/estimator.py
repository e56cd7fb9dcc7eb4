"""The base class of the estimators."""

from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError


class Estimator(BaseEstimator):
    """A scikit-learn estimator whose fitted attributes raise NotFittedError before `fit`."""

    def __sklearn_clone__(self) -> Self:
        return type(self)(**self.get_params(deep=False))  # The default would reset a fitted `init`.

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_") and "weights_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")

    def _repr_html_(self) -> str | None:
        return self._render_summary() if "weights_" in vars(self) else None

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        html = self._repr_html_()
        return {"text/plain": repr(self)} | ({"text/html": html} if html else {})

    def _render_summary(self) -> str:
        """Return the HTML that a notebook shows for the fitted model."""
        raise NotImplementedError
