"""The value of any widget: assigning it with validation, and converting it to JSON and to text."""

import json
import textwrap
from contextlib import suppress
from datetime import date, time
from typing import Any

from ipywidgets import FloatLogSlider
from traitlets import TraitError

from workbench._utils.formatting import format_cell

MAX_VALUE_LENGTH = 100


def assign_values(controls: dict[str, Any], values: dict[str, Any]) -> None:
    """Assign `values` by name. If one is invalid, restore all controls and raise ValueError."""
    unknown_names = values.keys() - controls.keys()
    if unknown_names:
        raise ValueError(f"There is no control {min(unknown_names)!r}; there are {', '.join(controls)}.")
    previous_values = [(control, control.value) for control in controls.values()]
    try:
        for name, control in controls.items():  # In this order, since a range can depend on an earlier value.
            if name in values:
                assign_value(name, control, values[name])
    except ValueError:
        for control, value in previous_values:
            control.value = value
        raise


def assign_value(name: str, control: Any, value: Any) -> None:
    """Assign a value or its JSON form. Raise ValueError if the widget rejects or alters it."""
    options = _get_options(control)
    with suppress(TraitError, TypeError, ValueError, AttributeError):
        decoded = _decode_value(control, value)
        control.value = decoded
        is_cleared = decoded is None and options and None not in options.values()
        if control.value == decoded and not is_cleared:
            return
    requirement = f"a valid {type(control).__name__} value"
    if options:
        requirement = f"one of {list(options.values())}"
    elif isinstance(control, FloatLogSlider):
        requirement += f" from {control.base**control.min:g} to {control.base**control.max:g}"
    elif getattr(control, "max", None) is not None:
        requirement += f" from {control.min} to {control.max}"
    raise ValueError(f"The control {name!r} must be {requirement}; got {value!r}.")


def _decode_value(control: Any, value: Any) -> Any:
    """Convert lists to tuples, labels to options, and ISO 8601 text to dates and times."""
    options = _get_options(control)

    def get_option(item: Any) -> Any:
        return options.get(item, item) if isinstance(item, str) and item not in options.values() else item

    if isinstance(control.value, tuple) and isinstance(value, list | tuple):
        return tuple(map(get_option, value))
    prototype = type(control.traits()["value"]).default_value
    if isinstance(value, str) and isinstance(prototype, date | time):
        return prototype.fromisoformat(value)
    return get_option(value)


def encode_values(controls: dict[str, Any]) -> dict[str, Any]:
    return {name: _encode_value(control) for name, control in controls.items()}


def select_changed(controls: dict[str, Any], reference: dict[str, Any]) -> dict[str, Any]:
    """Return the controls whose encoded value is not in `reference`."""
    return {
        name: controls[name]
        for name, value in encode_values(controls).items()
        if (name, value) not in reference.items()
    }


def _encode_value(control: Any) -> Any:
    """Return the value as JSON data. An option that is no number or string is represented by its label."""
    is_scalar = isinstance(control.value, str | int | float | None)
    value = control.value if is_scalar else getattr(control, "label", control.value)
    return json.loads(json.dumps(value, default=str))


def format_value(name: str, control: Any, value: Any) -> str:
    """Return the control's label and `value` as the control shows them, such as "seed: 5"."""

    def get_label(item: Any) -> str:
        labels = (
            label for label, option in _get_options(control).items() if option is item or option == item
        )
        return next(labels, format_cell(item))

    is_multiple = isinstance(value, list | tuple) and not isinstance(getattr(control, "label", None), str)
    text = ", ".join(map(get_label, value if is_multiple else [value]))
    label = getattr(control, "description", "") or name
    return f"{label}: {textwrap.shorten(text, MAX_VALUE_LENGTH, placeholder='…')}"


def format_settings(heading: str, controls: dict[str, Any]) -> str:
    """Return a sentence with the values of the controls that are not empty."""
    parts = [
        format_value(name, item, item.value)
        for name, item in controls.items()
        if _encode_value(item) not in ("", [])
    ]
    return f"{heading}: {'; '.join(parts)}." if parts else ""


def _get_options(control: Any) -> dict[str, Any]:
    """Return the values of a selection widget by label. `options` itself has three possible forms."""
    return dict(getattr(control, "_options_full", ()))
