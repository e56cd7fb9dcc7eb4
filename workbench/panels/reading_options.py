"""The arguments of `read_log` as controls, and the options that a reading error suggests as buttons."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import ipywidgets as widgets

from workbench._utils.errors import Option
from workbench.panels.controls import create_button, create_dropdown, create_row, label_control
from workbench.panels.values import format_value

COLUMN_FIELDS = ["visitor", "time", "date", "session", "page", "category", "event", "status"]
TEXT_OPTIONS = {  # The label, and the placeholder.
    **{f"{field}_column": (f"{field} column", "by its name") for field in COLUMN_FIELDS},
    "views": ("page views", "as in load, open"),
    "keep": ("keep columns", "as in plan, country"),
    "timezone": ("time zone", "UTC"),
    "time_format": ("time format", "recognised"),
    "encoding": ("encoding", "utf-8"),
    "pattern": ("line pattern", "recognised"),
}
DROPDOWN_OPTIONS: dict[str, tuple[str, dict]] = {
    "visitor": (
        "a visitor is",
        {"user id, if any": "auto", "address and agent": "address+agent", "address": "address"},
    ),
    "dayfirst": ("dates", {"tell from the log": "auto", "day first": True, "month first": False}),
    "keep_query": (
        "query strings",
        {"ask if they matter": "auto", "tell pages apart": True, "ignore": False},
    ),
}
BUTTON_OPTIONS = "columns", "views", "keep_query", "dayfirst", "encoding"
NO_COLUMN = "(none)"


class ReadingOptions:
    """`controls` that are visible if they are set, if an error names them, or while `toggle` is pressed.

    `button_row` has a button for each complete option in the last error, which passes it to `assign_values`.
    """

    def __init__(self, assign_values: Callable[[dict[str, Any]], None]) -> None:
        self.controls = {
            **{
                name: label_control(widgets.Combobox(placeholder=placeholder), label)
                for name, (label, placeholder) in TEXT_OPTIONS.items()
            },
            **{name: create_dropdown(*arguments) for name, arguments in DROPDOWN_OPTIONS.items()},
            "read_sequences": widgets.Checkbox(description="one session a line", indent=False),
        }
        self._default_values = {name: control.value for name, control in self.controls.items()}
        self._assign_values = assign_values
        self._requested_names: set[str] = set()
        self.button_row = create_row()
        self.toggle = widgets.ToggleButton(
            description="Reading options", icon="sliders-h", layout={"width": "auto"}
        )
        self.toggle.observe(self._update_visibility, "value")
        self._update_visibility()

    def get_arguments(self, values: dict[str, Any], base_arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments of `read_log`: `base_arguments`, overridden by the controls' `values`."""
        arguments = base_arguments | {"columns": dict(base_arguments.get("columns") or {})}
        for name, value in values.items():
            if value == self._default_values[name]:
                continue
            if name.endswith("_column"):
                arguments["columns"][name.removesuffix("_column")] = None if value == NO_COLUMN else value
            elif name in ("views", "keep"):
                arguments[name] = [item.strip() for item in value.split(",")]
            else:
                arguments[name] = value
        return arguments

    def suggest(self, choices: Mapping[str, list[str]], options: Sequence[Option] = ()) -> None:
        """Fill the controls' lists with `choices`, and show the controls and buttons for `options`."""
        columns = choices.get("columns", [])
        for field in COLUMN_FIELDS:
            self.controls[f"{field}_column"].options = [*columns, NO_COLUMN]
        self.controls["keep"].options = columns
        self.controls["views"].options = choices.get("views", [])
        self._requested_names = set()
        buttons = []
        for option in options:
            values = _get_control_values(option)
            self._requested_names.update(values)
            if (
                option.name in BUTTON_OPTIONS
                and ... not in values.values()
                and values.keys() <= self.controls.keys()
            ):
                buttons.append(
                    create_button(format_option(option, self.controls), partial(self._assign_values, values))
                )
        self.button_row.children = buttons
        self._update_visibility()

    def _update_visibility(self, _change: object = None) -> None:
        for name, control in self.controls.items():
            is_needed = name in self._requested_names or control.value != self._default_values[name]
            control.layout.display = None if self.toggle.value or is_needed else "none"


def format_option(option: Option, controls: dict[str, Any]) -> str:
    """Return `option` in the words of its controls, or as Python if it has none."""
    values = _get_control_values(option)
    if not values.keys() <= controls.keys():
        return str(option)
    return " and ".join(
        controls[name].description if value is ... else format_value(name, controls[name], value)
        for name, value in values.items()
    )


def _get_control_values(option: Option) -> dict[str, Any]:
    if option.name == "columns":
        return {
            f"{field}_column": NO_COLUMN if name is None else name for field, name in option.value.items()
        }
    return {option.name: ", ".join(option.value) if isinstance(option.value, list) else option.value}
