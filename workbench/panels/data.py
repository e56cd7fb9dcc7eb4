"""The data of a panel: choosing, sampling and fitting it."""

import warnings
from collections.abc import Callable
from copy import copy
from typing import Any

import pandas as pd

import workbench as wb
from workbench.panels.cache import call_cached, schedule_task
from workbench.panels.context import current_context
from workbench.panels.controls import (
    ALL,
    SuggestingText,
    create_dropdown,
    create_option_slider,
    create_seed_slider,
)
from workbench.panels.output import Output
from workbench.panels.panel import Panel
from workbench.sessions import Sessions, check_sessions

PREVIEW_THRESHOLD = 50_000  # Sessions or users.
PREVIEW_SESSIONS = 6_000
SAMPLE_SIZES = [500, 1_000, 2_000, 6_000, 20_000, 60_000, 200_000, ALL]
PORTAL_NOTICE = (
    "This portal is simulated, because the paper's log was never published. Finding its planted profiles "
    "tests the method; it does not confirm the paper."
)


def create_panel(
    name: str,
    function: Callable[..., Output],
    data: Any,
    controls: dict[str, Any],
    settings: dict[str, Any],
) -> Panel:
    """Return a built-in panel for `function(data, **values)`. `data` may be a panel that supplies them."""
    if isinstance(data, pd.DataFrame):
        data = data.copy(deep=False)  # Later changes to the caller's table do not reach the panel.

    def call_with_data(**values: Any) -> Output:
        return function(data.data if isinstance(data, Panel) else data, **values)

    rows = [control.button_row for control in controls.values() if isinstance(control, SuggestingText)]
    return Panel(name, call_with_data, controls, settings, rows)


def create_sample_controls(size: int | str = 6_000) -> dict[str, Any]:
    tooltip = "The size of the sample; the paper's is 6,000"
    return {
        "size": create_option_slider("sessions", SAMPLE_SIZES, size, tooltip),
        "seed": create_seed_slider(),
    }


def draw_sample(sessions: Sessions, size: int | str, seed: int) -> Sessions:
    """Return at most `size` sessions, or all of them."""
    return call_cached(Sessions.sample_at_most, check_sessions(sessions), None if size == ALL else size, seed)


def format_sample_size(sample: Sessions, sessions: Sessions) -> str:
    """Return text such as "a sample of 6,000 from 989,818 sessions"."""
    total = f"{len(sessions):,} sessions"
    return f"a sample of {len(sample):,} from {total}" if len(sample) < len(sessions) else total


def get_counts(data: Any) -> pd.DataFrame:
    """Return the users x topics table of sessions or of such a table."""
    return call_cached(Sessions.counts, data) if isinstance(data, Sessions) else data


def fit_cached(estimator: Any, data: Any) -> Any:
    """Return `estimator.fit(data)` from the cache. On large data, a panel first gets a quick draft fit.

    Parameters
    ----------
    estimator : MarkovMixture, CosineFCM or another scikit-learn estimator
        It stays unchanged.
    data : Sessions, DataFrame, or the result of `filter_users`

    Returns
    -------
    estimator
        Shared with other callers: copy it before modifying it.
    """
    rows = data if isinstance(data, Sessions | pd.DataFrame) else getattr(data, "counts", data)
    has_preview = isinstance(data, Sessions) or hasattr(estimator, "fit_preview")
    call = schedule_task if has_preview and len(rows) > PREVIEW_THRESHOLD else call_cached
    model = call(_fit_copy, estimator, data)
    if model is not None:
        return model
    if isinstance(data, Sessions):
        return call_cached(_fit_copy, estimator, draw_sample(data, PREVIEW_SESSIONS, 0))
    return estimator.fit_preview(data)


def _fit_copy(estimator: Any, data: Any) -> Any:
    return copy(estimator).fit(data)


class DataPicker(Panel):
    """One choice of data set for all panels that are given this one, or that read its `counts`.

    Parameters
    ----------
    data : {"simulated portal", "msnbc.com", "microsoft.com"}, Sessions or DataFrame of counts
        The initial choice. Your own data become a fourth option.
    """

    def __init__(self, data: Any = "simulated portal") -> None:
        loaders = {
            "simulated portal": _load_portal,
            "msnbc.com": wb.datasets.msnbc_or_stand_in,
            "microsoft.com": _load_msweb,
        }
        names = [*loaders] if isinstance(data, str) else ["your data", *loaders]

        def load_data(name: str) -> Output:
            loaded, notice = call_cached(loaders[name]) if name in loaders else (data, "")
            if notice:
                warnings.warn(notice, stacklevel=1)
            return Output(data=loaded)

        self.picker = create_dropdown("data", names)
        settings = {"name": data if isinstance(data, str) else names[0]}
        super().__init__("DataPicker", load_data, {"name": self.picker}, settings)

    @property
    def counts(self) -> pd.DataFrame:
        """The chosen data as a table of users x topics."""
        counts = get_counts(self.get_output().results["data"])
        return counts if current_context.get() else counts.copy(deep=False)


def _load_portal() -> tuple[pd.DataFrame, str]:
    return wb.datasets.simulate_portal().counts, PORTAL_NOTICE


def _load_msweb() -> tuple[pd.DataFrame, str]:
    return wb.datasets.msweb(), ""
