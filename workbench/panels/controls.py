"""Widget factories, so that a control has the same appearance and range in every panel."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from inspect import Parameter
from typing import Any

import ipywidgets as widgets

from workbench.panels.values import assign_value

type Action = Callable[[], object]

ALL = "all"
MAX_BUTTONS = 40
MAX_ALIGNED_LABEL_LENGTH = 16
TEXT_CONTROLS = widgets.Text | widgets.Textarea | widgets.TagsInput


def create_control(name: str, abbreviation: Any, default: Any) -> Any:
    """Return the widget for a parameter of an `interact` function, with `default` as its value."""
    is_view_selector = name == "view" and isinstance(abbreviation, list | dict)
    create_widget = create_view_selector if is_view_selector else widgets.interactive.widget_from_abbrev
    control = create_widget(abbreviation)
    if control is None:
        raise ValueError(f"{name} must be a widget or an ipywidgets abbreviation; got {abbreviation!r}.")
    if isinstance(control, widgets.FloatSlider) and control is not abbreviation:
        control.readout_format = f".{max(2, math.ceil(-math.log10(control.step)))}f"
    if default is not Parameter.empty:
        assign_value(name, control, default)
    return (
        control
        if is_view_selector
        else label_control(control, control.description or name, control.tooltip, columns=1.5)
    )


def label_control(control: Any, label: str, tooltip: str | None = None, columns: float = 1) -> Any:
    """Align `control` with the panel's columns, and make it report only completed edits."""
    control.description = label
    control.tooltip = tooltip
    control.continuous_update = False
    control.style.description_width = "115px" if len(label) <= MAX_ALIGNED_LABEL_LENGTH else "initial"
    control.layout.margin = "2px 8px 2px 0"
    control.layout.width = control.layout.width or f"{298 * columns - 8}px"
    return control


def create_int_slider(
    label: str, low: int, high: int, value: int, tooltip: str = "", columns: int = 1
) -> Any:
    return label_control(widgets.IntSlider(value, low, high), label, tooltip, columns)


def create_option_slider(
    label: str, values: Sequence[Any], value: Any, tooltip: str = "", number_format: str = ",g"
) -> Any:
    """Return a slider over `values`, which stay exact and can be spaced unevenly."""
    options = [(option if option == ALL else format(option, number_format), option) for option in values]
    return label_control(widgets.SelectionSlider(options=options, value=value), label, tooltip)


def create_dropdown(label: str, options: Iterable[Any]) -> Any:
    return label_control(widgets.Dropdown(options=options), label)


def create_view_selector(names: Iterable[str]) -> widgets.ToggleButtons:
    selector = widgets.ToggleButtons(options=names, layout={"width": "auto"}, style={"button_width": "auto"})
    selector.is_in_title = True
    return selector


def create_index_slider(label: str, count_slider: widgets.IntSlider) -> Any:
    """Return a slider from 1 to the current value of `count_slider`."""
    slider = create_int_slider(label, 1, count_slider.value, 1)
    widgets.dlink((count_slider, "value"), (slider, "max"))
    return slider


def create_seed_slider() -> Any:
    return create_int_slider("seed", 0, 99, 0, "The random state of the sample and of the initialization")


def enable_for_values(control: widgets.Widget, selector: widgets.Widget, *values: Any) -> None:
    """Disable `control` unless `selector` has one of `values`."""
    widgets.dlink((selector, "value"), (control, "disabled"), lambda value: value not in values)


def create_button(label: str, action: Action, tooltip: str = "", icon: str = "") -> widgets.Button:
    layout = {"width": "auto", "flex": "none"}
    button = widgets.Button(description=label, tooltip=tooltip, icon=icon, layout=layout)
    button.on_click(lambda _: action())
    return button


def create_row(*children: widgets.Widget) -> widgets.HBox:
    return widgets.HBox(children, layout={"flex_flow": "row wrap", "align_items": "center"})


class SuggestingText(widgets.Text):
    """A text field with a `button_row` of suggestions. With a `separator`, a button appends its text."""

    value: str

    def __init__(self, label: str, placeholder: str, separator: str = "") -> None:
        super().__init__(placeholder=placeholder)
        label_control(self, label, placeholder, columns=2)
        self.button_row = create_row()
        self._separator = separator
        self._suggestions: list[str] = []

    def suggest(self, values: Iterable[Any]) -> None:
        suggestions = list(map(str, values))[:MAX_BUTTONS]
        if suggestions != self._suggestions:
            self._suggestions = suggestions
            buttons = [create_button(text, partial(self._insert, text)) for text in suggestions]
            buttons.append(create_button("clear", self.clear))
            self.button_row.children = (
                [widgets.Label(f"{self.description}:"), *buttons] if suggestions else []
            )

    def clear(self, _change: object = None) -> None:
        self.value = ""

    def _insert(self, text: str) -> None:
        self.value = f"{self.value}{self._separator}{text}" if self._separator and self.value else text
