"""The context in which a panel's function runs, and the routing of its warnings into that context."""

import warnings
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from typing import Any


class Stage(IntEnum):
    """A function runs once per stage, until it has deferred no task to a later one."""

    DRAFT = 0
    RESULT = 1
    COMPLETE = 2


@dataclass
class CallContext:
    """The state of one call of `panel`'s function. `entries` keeps the cache entries that it uses alive."""

    panel: Any = None
    stage: Stage = Stage.COMPLETE
    entries: list[Any] = field(default_factory=list)
    deferred_stages: set[Stage] = field(default_factory=set)
    warnings: list[Warning] = field(default_factory=list)


current_context: ContextVar[CallContext | None] = ContextVar("current_context", default=None)


def is_draft() -> bool:
    """Return whether the running function has deferred a task that its result needs."""
    context = current_context.get()
    return context is not None and Stage.RESULT in context.deferred_stages


class _ContextualCategory(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return bool(current_context.get()) and issubclass(category, UserWarning | RuntimeWarning)


class _PanelWarning(Warning, metaclass=_ContextualCategory):
    """A filter category that matches user and runtime warnings, but only inside a `CallContext`."""


def route_warnings() -> None:
    """Append each warning inside a `CallContext` to it, even a repeated one. Other threads are unaffected.

    `warnings.catch_warnings` cannot do this, because its state is shared by all threads.
    """
    warnings.simplefilter("always", _PanelWarning)
    if getattr(warnings.showwarning, "func", None) is not _show_warning:
        warnings.showwarning = partial(_show_warning, warnings.showwarning)


def _show_warning(show_elsewhere: Any, warning: Any, *details: Any, **options: Any) -> None:
    context = current_context.get()
    if context:
        context.warnings.append(warning)
    else:
        show_elsewhere(warning, *details, **options)
