"""Parameter validation. Each error message names the parameter, its valid range and the given value."""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

MAX_CATEGORIES = 1_000

type SampleWeight = ArrayLike | str | None


class InsufficientDataError(ValueError):
    """The data have too few distinct sessions, users or visitors for the requested analysis."""


def check_integer(name: str, value: object, minimum: int = 1, maximum: float = math.inf) -> int:
    """Return `value` as an int from `minimum` to `maximum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        bounds = f"of at least {minimum:,}" if maximum == math.inf else f"from {minimum:,} to {maximum:,}"
        raise ValueError(f"{name} must be an integer {bounds}; got {value!r}.")
    return int(value)


def check_integers(name: str, values: object, minimum: int = 1, maximum: float = math.inf) -> list[int]:
    """Return the distinct integers of a non-empty iterable, sorted."""
    value_list = list(values) if isinstance(values, Iterable) else []
    if not value_list:
        raise ValueError(f"{name} must be a non-empty iterable, such as range(2, 13); got {values!r}.")
    return sorted({check_integer(name, value, minimum, maximum) for value in value_list})


def check_number(name: str, value: object, low: float, high: float = math.inf, brackets: str = "[]") -> float:
    """Return `value` as a finite float between `low` and `high`. `brackets` is interval notation, as "(]"."""
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
        number = float(value)
        is_above_low = number >= low if brackets[0] == "[" else number > low
        is_below_high = number <= high if brackets[1] == "]" else number < high
        if is_above_low and is_below_high:
            return number
    bounds = f"{'at least' if brackets[0] == '[' else 'greater than'} {low:g}"
    if high != math.inf:
        bounds += f" and {'at most' if brackets[1] == ']' else 'less than'} {high:g}"
    raise ValueError(f"{name} must be a number {bounds}; got {value!r}.")


def check_choice(name: str, value: object, choices: tuple[str, ...], *other_types: str) -> None:
    """Raise ValueError unless `value` is one of `choices`. The message also offers `other_types`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be {' or '.join([*map(repr, choices), *other_types])}; got {value!r}.")


def check_subset(name: str, values: object, categories: list[str]) -> tuple[int, ...]:
    """Return the indices in `categories` of a list of some, but not all, of them."""
    if not isinstance(values, list | tuple) or not set(values) < set(categories):
        raise ValueError(
            f"{name} must be a list of some of the categories {categories!r:.200}; got {values!r}."
        )
    return tuple(map(categories.index, values))


def get_category_indices(names: Iterable[str], categories: Sequence[str]) -> np.ndarray:
    """Return the index of each name in `categories`."""
    indices = {name: index for index, name in enumerate(categories)}
    names = list(names)
    unknown = [name for name in names if name not in indices]
    if unknown:
        raise ValueError(
            f"Unknown category {', '.join(map(repr, unknown[:5]))}: the categories are "
            f"{', '.join(map(repr, categories[:20]))}{' ...' if len(categories) > 20 else ''}. "
            "Fit again with it, or remove it with sessions.limited_to(categories)."
        )
    return np.array([indices[name] for name in names], np.int64)


def check_distributions(name: str, values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Return `values` as an array of `shape` whose last axis sums to 1."""
    array = np.array(values, float)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}; got {array.shape}.")
    if not (array >= 0).all() or not np.allclose(array.sum(axis=-1), 1, rtol=0, atol=1e-3):
        raise ValueError(f"{name} must hold non-negative probabilities, with each row summing to 1.")
    return array / array.sum(axis=-1, keepdims=True)


def check_row_order(name: str, values: object) -> None:
    """Raise ValueError for pandas `values` whose row numbers are permuted, as rows match by position."""
    if not isinstance(values, pd.Series | pd.DataFrame) or values.index.is_monotonic_increasing:
        return
    if values.index.name is None and pd.RangeIndex(len(values)).isin(values.index).all():
        raise ValueError(
            f"The rows of {name} were reordered. Pass {name}.sort_index() if the data have the original "
            f"order, or {name}.reset_index(drop=True) if they have this one."
        )


def check_no_target(y: object) -> None:
    """Raise ValueError if `y`, which clustering ignores, is evidently a `sample_weight`."""
    if isinstance(y, str) or np.asarray(y).dtype.kind == "f":
        raise ValueError("The second argument, y, is ignored. Pass weights by name, as sample_weight=...")


def check_sample_weight(sample_weight: SampleWeight, row_count: int, table: Any) -> np.ndarray:
    """Return (row_count,) weights, given as values or as the name of a column of `table`.

    Integers are frequencies. Any others are sampling weights, which have no scale, and get a mean of 1.
    """
    if isinstance(sample_weight, str):
        columns = [] if table is None else list(table.columns)
        if sample_weight not in columns:
            raise ValueError(f"sample_weight={sample_weight!r} is not among the columns {columns!r:.200}.")
        sample_weight = table[sample_weight].to_numpy()
    check_row_order("sample_weight", sample_weight)
    try:
        weights = np.array(sample_weight, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}.") from error
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight must have shape ({row_count},); got {weights.shape}.")
    is_invalid = ~np.isfinite(weights) | (weights < 0)
    if is_invalid.any():
        raise ValueError(
            f"sample_weight cannot be negative, missing or infinite; got {weights[is_invalid][0]} "
            f"at index {is_invalid.argmax()}."
        )
    if not weights.any():
        raise ValueError("sample_weight is all zeros. At least one positive weight is required.")
    return weights / weights[weights > 0].mean() if (weights % 1).any() else weights


def check_distinct_units(cluster_count: int, distinct_count: int, unit: str) -> None:
    """Raise InsufficientDataError if there are fewer distinct sessions or visitors than clusters."""
    if cluster_count > distinct_count:
        raise InsufficientDataError(
            f"n_clusters={cluster_count} requires at least {cluster_count} distinct {unit}; "
            f"got {distinct_count}. Decrease n_clusters or pass more sessions."
        )


def check_category_names(categories: Iterable[object]) -> list[str]:
    """Return `categories` as distinct strings."""
    names = pd.Index(list(map(str, categories)))
    check_category_count(len(names))
    if names.has_duplicates:
        raise ValueError(f"categories must be distinct; {names[names.duplicated()][0]!r} is listed twice.")
    return list(names)


def check_category_count(category_count: int) -> None:
    """Raise ValueError for more than `MAX_CATEGORIES`, since a model has K x V x V parameters."""
    if category_count > MAX_CATEGORIES:
        raise ValueError(
            f"There are {category_count:,} categories and the limit is {MAX_CATEGORIES:,}. "
            "Group pages into sections first: 10 to 50 categories give the clearest results."
        )


def copy_with[T](model: T, **parameters: object) -> T:
    """Return a shallow copy of an estimator with other `parameters`. It bypasses a subclass constructor."""
    copied = object.__new__(type(model))
    copied.__dict__.update(model.__dict__, **parameters)
    return copied


def make_rng(random_state: int | None) -> np.random.Generator:
    """Return the random generator for a seed. None draws a new seed."""
    seed = None if random_state is None else check_integer("random_state", random_state, minimum=0)
    return np.random.default_rng(seed)


def spawn_seeds(random_state: int | None, task_count: int) -> list[int]:
    """Return one seed per task, so that results do not depend on which worker runs a task."""
    return make_rng(random_state).integers(2**63, size=task_count).tolist()
