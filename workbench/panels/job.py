"""The background computation for one combination of a panel's settings."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from threading import Event
from time import monotonic
from typing import Any

from workbench._utils.tasks import UPDATE_INTERVAL, Monitor, TaskCancelledError, check_cancelled, use_monitor
from workbench.panels import cache
from workbench.panels.context import CallContext, Stage, current_context, route_warnings
from workbench.panels.output import Output

OPTIONAL_TASK_DELAY = 0.5  # Seconds in which the browser draws, and the user may move a control again.
NO_RESULT_NOTICE = "The function returned None. Return its figure or text instead of calling show or print."


@dataclass
class Job:
    """One run of `function`. `output` or `error` is set before `ready`; `done` follows the optional tasks.

    With a `cache_key`, the complete output is cached.
    """

    function: Callable[[], Any]
    settings: dict[str, Any]
    settings_text: str
    cache_key: Hashable = None
    saved_metadata: dict[str, Any] = field(default_factory=dict)
    data_notice: str = ""  # Set if `saved_metadata` describes a result on other data.
    output: Output | None = None
    error: Exception | None = None
    is_final: bool = False  # Whether an output other than a draft, or an error, has been drawn.
    entries: list[cache.CacheEntry] = field(default_factory=list)
    cancelled: Event = field(default_factory=Event)
    skip_delay: Event = field(default_factory=Event)
    drawn: Event = field(default_factory=Event)
    ready: Event = field(default_factory=Event)
    done: Event = field(default_factory=Event)

    def run(self, panel: Any, draw: Callable[[Any], None], show_status: Callable[..., None]) -> None:
        """Pass the output of each stage, or the error, to `draw`."""
        status = ""
        next_update_time = 0.0

        def show_progress(label: str, fraction: float) -> None:
            nonlocal next_update_time
            if monotonic() >= next_update_time:
                next_update_time = monotonic() + UPDATE_INTERVAL
                show_status(f"{label}…", fraction)

        try:
            with use_monitor(Monitor(self.cancelled, show_progress)):
                self._run_stages(panel, draw)
        except TaskCancelledError:
            status = "Stopped." if self.output else "Stopped. Any output below is not for these settings."
        except Exception as error:
            self.error = error
            self.output = None
            draw(error)
        finally:
            show_status(status)
            self.ready.set()
            self.done.set()

    def _run_stages(self, panel: Any, draw: Callable[[Output], None]) -> None:
        entry = cache.entries.get(self.cache_key)
        stage: Stage | None = Stage.DRAFT
        while stage is not None:
            context = CallContext(panel, stage, self.entries)
            output = entry.value if entry else self._call_function(context)
            stage = min(context.deferred_stages, default=None)
            draw(output)
            if not output.is_draft:
                self.output = output
                self.ready.set()
            if stage is Stage.COMPLETE:
                self.skip_delay.wait(OPTIONAL_TASK_DELAY)
        if self.cache_key:
            cache.retain_entry(self.cache_key, entry or cache.CacheEntry(output, []))

    def _call_function(self, context: CallContext) -> Output:
        check_cancelled()
        route_warnings()
        with current_context.set(context):
            value = self.function()
        check_cancelled()
        if value is None and not context.warnings:
            context.warnings.append(UserWarning(NO_RESULT_NOTICE))
        items = value if isinstance(value, tuple | list) else [value]
        output = value if isinstance(value, Output) else Output(*items)
        output.is_draft = Stage.RESULT in context.deferred_stages
        output.settings_text = self.settings_text
        if self.saved_metadata and not output.is_draft:
            self.data_notice = _compare_origins(self.saved_metadata, output, not context.deferred_stages)
        output.notices = tuple(dict.fromkeys(filter(None, [self.data_notice, *map(str, context.warnings)])))
        return output

    def cancel(self) -> None:
        self.cancelled.set()
        self.skip_delay.set()

    def get_output(self) -> Output:
        if self.output is None:
            cause = self.error or "It was stopped: press Run."
            raise ValueError(f"The panel has no result. {cause}") from self.error
        return self.output


def _compare_origins(saved_metadata: dict[str, Any], output: Output, is_complete: bool) -> str:
    """Return a notice if the saved result has another data set or scope or, once complete, other numbers."""
    current = output.get_origin()
    if not is_complete:
        del current["checksum"]
    saved = {key: saved_metadata[key] for key in current if key in saved_metadata}
    if saved.items() <= current.items():
        return ""
    names = [
        f"{origin.get('data')} · {origin.get('scope', '')}".removesuffix(" · ") for origin in (saved, current)
    ]
    notice = f"These settings were saved on “{names[0]}”, and this result is on “{names[1]}”."
    if names[0] == names[1]:
        notice += " The names are equal, but the numbers differ: the data, the code or a package has changed."
    return notice
