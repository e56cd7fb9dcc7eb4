"""Expected session lengths and exit pages, from a model with an end state."""

from dataclasses import dataclass, field

import pandas as pd

from workbench._utils.display import render_summary
from workbench.markov import MarkovMixture, check_markov_mixture, compute_expected_views


@dataclass(frozen=True)
class Endings:
    """Each cluster's `expected_length`, and its `exit_pages` as shares of its sessions."""

    expected_length: pd.Series
    exit_pages: pd.DataFrame
    names: pd.Series = field(repr=False)
    source: str

    def _repr_html_(self) -> str:
        columns = {
            "name": self.names,
            "expected views": self.expected_length,
            "main exit": self.exit_pages.idxmax(axis=1),
            "its share of exits": self.exit_pages.max(axis=1),
        }
        return render_summary("Where and when each cluster's visits end.", self.source, pd.DataFrame(columns))


def endings(model: MarkovMixture) -> Endings:
    """Compute each cluster's expected session length and exit pages.

    Parameters
    ----------
    model : MarkovMixture
        Fitted with `end_state=True`. With `order > 1`, its first-order summary is used.

    Returns
    -------
    Endings
        `.expected_length` and `.exit_pages`.
    """
    check_markov_mixture(model)
    if model.leaving_ is None:
        raise ValueError("model has no end state. Fit MarkovMixture(..., end_state=True).")
    views = model.label_by_category(
        compute_expected_views(model.initial_, model.transitions_, model.leaving_)
    )
    return Endings(views.sum(axis=1), views * model.leaving_, model.names_, model.source_)
