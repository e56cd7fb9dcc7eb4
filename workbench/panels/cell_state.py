"""The state of a panel that persists when its notebook cell runs again."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from workbench.plots.notebook import get_request

_displayed_states: dict[tuple[str, str], CellState] = {}
_panel_counts: Counter[tuple[str, str]] = Counter()  # By execution request and panel name.


@dataclass(eq=False)
class CellState:
    """`panel` is the cell's latest panel. Other panels refer to this state, and so to its successors.

    `changed_values` maps each control that the user has changed to [value in the code, current value]. It is
    stored in the cell's metadata under `key`. `listeners` maps (panel, purpose) to a callback.
    """

    cell_id: str
    key: str
    changed_values: dict[str, list]
    panel: Any = None
    listeners: dict[tuple[Any, str], Callable[[], None]] = field(default_factory=dict)

    @classmethod
    def claim(cls, name: str) -> CellState:
        """Return the state from the running cell's previous execution, or else from its metadata."""
        request = get_request()
        metadata = request.get("metadata", {})
        counter_key = request.get("msg_id", ""), name
        _panel_counts[counter_key] += 1
        key = f"{name} {_panel_counts[counter_key]}"
        state = cls(metadata.get("cellId", ""), key, metadata.get("workbench", {}).get(key, {}))
        return _displayed_states.pop((state.cell_id, key), state)

    def get_restorable_values(self, code_values: dict[str, Any]) -> dict[str, Any]:
        """Return the user's values, except those whose initial value has since been edited in the code."""
        return {
            name: value
            for name, (code_value, value) in self.changed_values.items()
            if code_value == code_values.get(name)
        }

    def register(self) -> None:
        """Make this state available to the cell's next execution."""
        if self.cell_id:
            _displayed_states[self.cell_id, self.key] = self

    def notify_listeners(self) -> None:
        for key, callback in self.listeners.copy().items():
            if key[0].is_active:
                callback()
            else:
                self.listeners.pop(key, None)
