"""Errors that name the option which resolves them, in the syntax of Python, the command line or a panel."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self


class Option(NamedTuple):
    """A Python parameter and a value for it. With `...`, the user has to choose the value."""

    name: str
    value: Any = ...

    def __str__(self) -> str:
        if self.name.startswith("read_"):  # A reader function, which is an option on the command line.
            return self.name
        return f"{self.name}={self.value!r}".replace("Ellipsis", "...")


class OptionError(ValueError):
    """An error whose `args` are the parts of its message: strings and `Option`s."""

    choices: Mapping[str, list[str]] = frozendict()

    def with_choices(self, choices: Mapping[str, list[str]]) -> Self:
        """Attach the valid values of some options, such as a table's columns, for a panel's controls."""
        self.choices = choices
        return self

    @property
    def options(self) -> list[Option]:
        return [part for part in self.args if isinstance(part, Option)]

    def format_message(self, format_option: Callable[[Option], str]) -> str:
        return "".join(format_option(part) if isinstance(part, Option) else part for part in self.args)

    def __str__(self) -> str:
        return self.format_message(str)
