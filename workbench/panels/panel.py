"""`interact` and `Panel`: a function of some controls, run in the background."""

import inspect
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import partial
from pathlib import Path
from threading import RLock
from typing import Any, Self
from uuid import uuid4

import ipywidgets as widgets
import pandas as pd
from IPython.display import display

import workbench as wb
from workbench._utils.files import AnyPath
from workbench._utils.tasks import check_cancelled
from workbench.panels import cache
from workbench.panels.cell_state import CellState
from workbench.panels.context import current_context
from workbench.panels.controls import TEXT_CONTROLS, create_control
from workbench.panels.job import Job
from workbench.panels.output import Output, render_paragraph
from workbench.panels.values import assign_values, encode_values, format_settings, select_changed
from workbench.panels.view import PanelView
from workbench.plots import notebook
from workbench.sessions import Sessions
lazy from workbench.export import bundle

FIRST_DRAW_TIMEOUT = 0.25  # Seconds that a cell waits for its first output, before the next cell competes.


def interact(target: Any = None, /, **abbreviations: Any) -> Any:
    """Turn a function into a `Panel`, and display it in a notebook. Use it as a decorator.

    The function returns a plotly figure, tables and text, in a tuple or an `Output`. If it reads another
    panel's result, it runs again whenever that panel changes.

    Parameters
    ----------
    target : Panel or callable, optional
        A panel whose controls this one also shows, saves and loads; or the function itself.
    **abbreviations
        For each parameter, a widget or one of ipywidgets' abbreviations: `(min, max)`, `(min, max, step)`,
        a list or dict of options, a string, a bool or `fixed(value)`. The parameter's default is the initial
        value. A parameter that is not named here gets a control if its default is a number, string or bool.

    Returns
    -------
    decorator, or Panel if `target` is the function
    """
    parent = target if isinstance(target, Panel) else None

    def create_panel(function: Callable[..., Any]) -> Panel:
        signature = inspect.signature(function)
        defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
        scalars = {name: value for name, value in defaults.items() if isinstance(value, str | int | float)}
        signature.bind(**abbreviations)
        constants = {}
        controls = {}
        inferred = {name: value for name, value in scalars.items() if name not in abbreviations}
        for name, abbreviation in (abbreviations | inferred).items():
            if isinstance(abbreviation, widgets.fixed):
                constants[name] = abbreviation.value
            else:
                controls[name] = create_control(name, abbreviation, defaults.get(name, signature.empty))
        name = getattr(function, "__name__", "panel").strip("<>")
        panel = Panel(name, partial(function, **constants), controls, parent=parent)
        if notebook.get_request():
            display(panel)
        return panel

    return create_panel if target is parent else create_panel(target)


class Panel(widgets.VBox):
    """Controls above the output of a function. `figure`, `table` and results wait for the current settings.

    Parameters
    ----------
    name : str
        Identifies the panel in saved settings.
    function : callable
        Takes the value of each control as a keyword argument.
    controls : dict of widgets
        The one named "view" selects among outputs of the same results, so dependent panels ignore it.
    settings : dict, optional
        The initial values of a built-in panel. Such a panel caches its own calls, and its caption names
        only the settings that differ from the controls' defaults, except controls marked `is_in_title`.
    extra_rows : sequence of widgets
        Shown below the controls.
    parent : Panel, optional
        As `target` in `interact`.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        controls: dict[str, Any],
        settings: dict[str, Any] | None = None,
        extra_rows: Sequence[widgets.Widget] = (),
        parent: Panel | None = None,
    ) -> None:
        self._name = name
        self._function = function
        self._own_controls = controls
        self._parent_state = parent and parent._state
        self._is_built_in = settings is not None
        self._default_values = encode_values(self.controls) if self._is_built_in else {}
        self._is_deferring = True
        assign_values(controls, settings or {})
        self._code_values = encode_values(self.controls)
        self._state: CellState = CellState.claim(name)
        self._apply_settings(self._state.get_restorable_values(self._code_values))

        self._lock = RLock()
        self._executor = ThreadPoolExecutor(1)
        self._job = Job(function, {}, "")
        self._display_count = -1
        self._view = PanelView(
            controls.get("view"),
            extra_rows,
            on_stop=lambda: self.refresh() if self._job.done.is_set() else self.stop(),
            on_reset=lambda: self._apply_settings(self._get_reset_values()),
            on_save=lambda: self._executor.submit(self._save_with_status, self._job),
        )
        super().__init__(self._view.rows, _dom_classes=["workbench-panel"])
        for control in controls.values():
            control.observe(self._handle_change, "value")
        if parent:
            parent._state.listeners[self, "refresh"] = self.refresh
        self._is_deferring = False
        cache.argument_digests.clear()
        self._state.panel = self
        self.refresh()

    # Controls

    @property
    def controls(self) -> dict[str, Any]:
        """The widgets by name, starting with those of the parent."""
        inherited = self._parent_state.panel.controls if self._parent_state else {}
        return {name: control for name, control in inherited.items() if name != "view"} | self._own_controls

    @property
    def settings(self) -> dict[str, Any]:
        """The value of each control."""
        return {name: control.value for name, control in self.controls.items()}

    def set(self, **settings: Any) -> Self:
        """Change the named controls. If a value is invalid, none changes."""
        with self._defer_changes():
            assign_values(self.controls, settings)
            self._code_values |= encode_values({name: self.controls[name] for name in settings})
        return self

    def load(self, folder: AnyPath) -> Self:
        """Apply the settings that `save` wrote to `folder`. A notice reports a different data set."""
        metadata = bundle.read_metadata(folder, self._name)
        self.set(**self._default_values | metadata["settings"])
        self._start_job(saved_metadata=metadata)
        if not notebook.get_request() and self.wait()._job.data_notice:
            logging.getLogger(__name__).warning(self._job.data_notice)
        return self

    def follow(self, leader: Panel) -> Self:
        """Copy `leader`'s values of the controls that both panels have, and keep them equal from then on."""
        labels = {name: control.description for name, control in leader.controls.items() if name != "view"}
        shared = [name for name, control in self.controls.items() if control.description == labels.get(name)]
        self._code_values |= {name: leader._code_values[name] for name in shared}

        def copy_values(source: CellState, target: CellState) -> None:
            settings = source.panel.settings
            target.panel._apply_settings({name: settings[name] for name in shared if name in settings})

        for source, target in (leader._state, self._state), (self._state, leader._state):
            source.listeners[self, f"copy to {id(target)}"] = partial(copy_values, source, target)
            copy_values(source, target)
        return self

    def _get_reset_values(self) -> dict[str, Any]:
        changed = select_changed(self._own_controls, self._code_values)
        return {
            name: self._code_values[name] for name in changed if not isinstance(changed[name], TEXT_CONTROLS)
        }

    def _apply_settings(self, settings: dict[str, Any]) -> None:
        """Assign those of `settings` that the controls accept, as one change."""
        with self._defer_changes():
            for name, control in self.controls.items():
                with suppress(KeyError, ValueError):
                    assign_values({name: control}, {name: settings[name]})

    @contextmanager
    def _defer_changes(self) -> Iterator[None]:
        """Start at most one job for all changes inside the block."""
        was_deferring = self._is_deferring
        self._is_deferring = True
        try:
            yield
        finally:
            self._is_deferring = was_deferring
        self._handle_change()

    def _handle_change(self, _change: object = None) -> None:
        if self._is_deferring:
            return
        changed = select_changed(self.controls, self._job.settings)
        if changed:
            self._start_job(notify=list(changed) != ["view"])

    # Jobs

    @property
    def is_active(self) -> bool:
        """Whether the panel is open, and its cell has not replaced it."""
        return self.comm is not None and self._state.panel is self

    def get_successor(self) -> Panel:
        """Return the panel that this one's cell has made most recently."""
        return self._state.panel

    def refresh(self) -> None:
        """Discard the panel's cached outputs, and run its function again."""
        self._cache_token = uuid4()
        self._start_job()

    def stop(self) -> None:
        """Cancel the running job."""
        self._job.cancel()

    def close(self) -> None:
        if "_job" in vars(self):
            self.stop()
        super().close()

    def _start_job(self, notify: bool = True, saved_metadata: dict[str, Any] | None = None) -> None:
        values = encode_values(self.controls)
        job = Job(
            partial(self._function, **{name: control.value for name, control in self._own_controls.items()}),
            values,
            self._format_settings(),
            saved_metadata=saved_metadata or {},
        )
        if not self._is_built_in and not saved_metadata:
            # The key has the execution count, because any cell may change the function's global variables.
            job.cache_key = self._cache_token, notebook.get_execution_count(), json.dumps(values)
        with self._lock:
            self._job.cancel()
            self._job = job
            if notify:
                self._revision = uuid4()
            if self.is_active:
                changed = select_changed(self._own_controls, self._code_values)
                self._state.changed_values = {
                    name: [self._code_values[name], values[name]] for name in changed
                }
            self._view.show_controls(self.controls)
            self._view.reset_button.layout.display = None if self._get_reset_values() else "none"
            self._view.show_status("Working…", 0)
            self._update_snapshot()
            self._executor.submit(self._run_job, job)
        if notify and self.is_active:
            self._state.notify_listeners()

    def _format_settings(self) -> str:
        if not self._is_built_in:
            return format_settings("Settings", self.controls)
        controls = {name: item for name, item in self.controls.items() if not hasattr(item, "is_in_title")}
        return format_settings("Non-default settings", select_changed(controls, self._default_values))

    def _run_job(self, job: Job) -> None:
        job.run(self, partial(self._draw, job), partial(self._show_status, job))
        if job.output:
            self._cache_entries = job.entries  # Keeps results that are too large for the cache.

    def _wait_for_job(self, event_name: str = "ready") -> Job:
        """Wait for the latest job. Inside another panel's function, make that panel depend on this one."""
        context = current_context.get()
        caller = context and context.panel
        if caller is self:
            raise ValueError(f"The function of {self._name} cannot read the results of its own panel.")
        if caller:
            self._state.listeners[caller, "refresh"] = caller.refresh
        panel = self.get_successor() if caller else self
        try:
            while True:
                job = panel._job
                if event_name == "done":
                    job.skip_delay.set()
                if getattr(job, event_name).wait(0.05) and job is panel._job:
                    return job
                check_cancelled()
        except KeyboardInterrupt:
            self.stop()
            raise

    # Results

    def wait(self) -> Self:
        """Wait until the output is complete, with its optional tasks."""
        self._wait_for_job("done")
        return self

    def get_output(self) -> Output:
        """Return the output for the current settings, as soon as it is not a draft."""
        return self._wait_for_job().get_output()

    @property
    def error(self) -> Exception | None:
        """The exception that the function raised for the current settings, if any."""
        return self._wait_for_job().error

    @property
    def figure(self) -> Any:
        """The figure with its caption, as `save` writes it."""
        output = self.get_output()
        return output.get_figure(output.get_caption())

    @property
    def table(self) -> pd.DataFrame | None:
        """The first table."""
        return next(iter(self.get_output().get_tables()), None)

    def __getattr__(self, name: str) -> Any:
        """Return a result. Outside a panel's function it is a copy, which protects the cache."""
        if name.startswith("_") or hasattr(type(self), name) or name not in self.get_output().results:
            return object.__getattribute__(self, name)  # Raises the original AttributeError.
        value = self.get_output().results[name]
        return value if current_context.get() or isinstance(value, Sessions) else deepcopy(value)

    def save(self, folder: AnyPath = "results") -> Path:
        """Write the figure, the tables and the settings to a new directory in `folder`, and return it."""
        return self._save_job(self._wait_for_job("done"), folder)

    def _save_job(self, job: Job, folder: AnyPath) -> Path:
        output = job.get_output()
        caption = output.get_caption()
        figure = output.get_figure(caption)
        caption = f"{output.scope}. {caption}".removeprefix(". ")
        table, *other_tables = output.get_tables() or [None]
        path = bundle.save_bundle(
            folder, self._name, figure, table, caption, job.settings, **output.get_origin()
        )
        for number, table in enumerate(other_tables, 2):
            for suffix in "csv", "tex":
                wb.save_table(table, path / f"table-{number}.{suffix}", caption)
        return path

    def _save_with_status(self, job: Job) -> None:
        self._view.status.value = render_paragraph("Saving…")
        try:
            status = bundle.describe_bundle(self._save_job(job, "results"))
        except Exception as error:
            status = f"Not saved. {error}"
        self._view.status.value = render_paragraph(status)

    # Display

    def _ipython_display_(self) -> None:
        if not notebook.get_request():
            display(self._repr_mimebundle_(), raw=True)
        elif self._display_count != notebook.get_execution_count():  # `interact` may have displayed it.
            self._display_count = notebook.get_execution_count()
            if notebook.is_headless():
                self.wait()
            with self._lock:
                self._state.register()
                self._view.display(self._repr_mimebundle_())
                self._update_snapshot()
            self._job.drawn.wait(FIRST_DRAW_TIMEOUT)

    def _update_snapshot(self) -> None:
        visible = {name: control for name, control in self.controls.items() if not control.layout.display}
        metadata = {self._state.key: self._state.changed_values}
        self._view.update_snapshot(format_settings("Its settings", visible), self._job.is_final, metadata)

    def _draw(self, job: Job, result: Output | Exception) -> None:
        with self._lock:
            job.is_final = not getattr(result, "is_draft", False)
            if job is self._job:
                self._view.draw(result)
                self._update_snapshot()
        job.drawn.set()

    def _show_status(self, job: Job, status: str, fraction: float | None = None) -> None:
        with self._lock:
            if job is self._job:
                self._view.show_status(status, fraction)
