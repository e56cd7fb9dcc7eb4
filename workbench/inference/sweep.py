"""A sweep: one model fitted at each value of a parameter."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from workbench._utils.display import Result
from workbench._utils.tasks import run_tasks


@dataclass(frozen=True, eq=False)
class Choice(Result):
    """`table` has a row and `models` a fit for each value. `verdict` explains the choice of `best`."""

    table: pd.DataFrame
    best: int
    verdict: str
    models: dict[int, Any] = field(repr=False)
    source: str


def run_sweep(
    model: Any, parameter: str, values: Sequence[int], fit_and_measure: Callable[[Any], Mapping[str, Any]]
) -> tuple[pd.DataFrame, dict[int, Any]]:
    """Pass a copy of `model` for each ascending value to `fit_and_measure`. Return measures and models."""

    def run_value(value: int) -> tuple[Mapping[str, Any], Any]:
        candidate = replace(model, **{parameter: value})
        return fit_and_measure(candidate), candidate

    # The largest value takes longest, so it starts first.
    measures, models = zip(*run_tasks(run_value, values[::-1], f"Sweeping {parameter}")[::-1], strict=True)
    return pd.DataFrame(measures, pd.Index(values, name=parameter)), dict(zip(values, models, strict=True))
