"""A built-in panel that reads a log into sessions, and supplies them to other panels."""

from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Condition
from typing import Any

import ipywidgets as widgets
import pandas as pd
from cachetools import cached

import workbench as wb
from workbench import plots
from workbench._utils.errors import OptionError
from workbench._utils.files import AnyPath, write_atomically
from workbench.datasets.shop_log import GOALS
from workbench.io import build_sessions, find_files, mask_emails, read_sequences_or_raise, to_goals
from workbench.panels.cache import call_cached
from workbench.panels.controls import (
    create_button,
    create_option_slider,
    create_row,
    create_view_selector,
    label_control,
)
from workbench.panels.output import Output, render_paragraph
from workbench.panels.panel import Panel
from workbench.panels.reading_options import ReadingOptions, format_option
from workbench.sessions import OTHER, UNUSED_RULES_KEY

UPLOAD_DIRECTORY = "uploads"  # Beside the notebook, so that uploads still exist when it is opened again.
TIMEOUTS = [1, 2, 5, 10, 15, 20, 30, 45, 60, 120, 240, 480, 1_440]
PATH_HINT = "A file, folder or pattern such as logs/*.gz, then Enter. Empty: a simulated example"
GOALS_HINT = "Optional. Pages or events, then Enter: order: /thanks, purchase; signup: /welcome"
RULES_HINT = "Optional. One category a line; the first match wins:\nnews: /news, /blog\ndrop: /admin"
UPLOAD_HINT = f"Uploads, up to 200 MB, stay in the folder “{UPLOAD_DIRECTORY}”. For more, give a path."
FULL_WIDTH = {"width": "98%"}
MAX_TABLE_ROWS = 15


class OwnLog(Panel):
    """Read a log into `.sessions`. Give this panel to others in place of data, and they follow it.

    Parameters
    ----------
    path : str or Path
        A file, a directory or a glob pattern. Without one, the panel shows a simulated example.
    read : dict, optional
        Arguments for `read_log`, which the controls override.
    **settings
        Initial values, such as ``timeout=10`` or ``goals="order: /thanks"``.
    """

    def __init__(self, path: AnyPath = "", read: dict[str, Any] | None = None, **settings: Any) -> None:
        self._read_arguments = read or {}
        self._reading_options = ReadingOptions(self._apply_settings)
        controls = {
            "path": label_control(widgets.Text(placeholder=PATH_HINT, layout=FULL_WIDTH), "log"),
            "rules": label_control(
                widgets.Textarea(placeholder=RULES_HINT, layout=FULL_WIDTH, rows=3), "category rules"
            ),
            "goals": label_control(widgets.Text(placeholder=GOALS_HINT, layout=FULL_WIDTH), "goals"),
            "timeout": create_option_slider(
                "timeout, min", TIMEOUTS, 30, "A longer pause starts a new session"
            ),
            "clean": widgets.Checkbox(
                True, description="drop assets, errors, redirects and robots", indent=False
            ),
            **self._reading_options.controls,
            "view": create_view_selector(["Pauses", "Lines", "Requests", "Categories"]),
        }
        self.upload = widgets.FileUpload(description="Upload logs", multiple=True, layout={"width": "160px"})
        self.upload.observe(self._store_uploads, "value")
        self._upload_status = widgets.HTML(UPLOAD_HINT)
        apply_button = create_button(
            "Apply", self.refresh, "Use the rules above, and read changed files again"
        )
        toolbar = create_row(apply_button, self._reading_options.toggle, self.upload, self._upload_status)
        rows = toolbar, self._reading_options.button_row
        super().__init__("OwnLog", self._plot_source, controls, {"path": str(path)} | settings, rows)

    def _store_uploads(self, change: Any) -> None:
        if not change.new:
            return
        directory = wb.new_folder(UPLOAD_DIRECTORY, "upload")
        try:
            with write_atomically(directory) as temporary_directory:
                temporary_directory.mkdir(0o700)
                for file in change.new:
                    (temporary_directory / Path(file["name"]).name).write_bytes(file["content"])
        except OSError as error:
            self._upload_status.value = render_paragraph(f"The upload could not be stored. {error}", "error")
        else:
            self.controls["path"].value = str(directory if len(change.new) > 1 else next(directory.iterdir()))
        self.upload.value = ()

    def _plot_source(self, view: str, timeout: int, clean: bool, **values: Any) -> Output:
        try:
            sessions, log = self._read_source(timeout, clean, **values)
        except OptionError as error:
            self._reading_options.suggest(error.choices, error.options)
            message = error.format_message(lambda option: f"“{format_option(option, self.controls)}”")
            raise ValueError(message) from error
        if log is not None:
            self._reading_options.suggest({"columns": list(log.column_roles), "views": log.events})
            return _plot_log(log, sessions, view, timeout, clean)
        self._reading_options.suggest({})
        summary = wb.describe_sessions(sessions)
        text = f"This file already holds {len(sessions):,} sessions."
        return Output(
            plots.category_views(summary), text, table=summary.views, data=sessions, sessions=sessions
        )

    def _read_source(
        self, timeout: int, clean: bool, path: str, rules: str, goals: str, **values: Any
    ) -> tuple[wb.Sessions, wb.Log | None]:
        """Return the sessions, and their log unless the file holds sequences."""
        goal_pairs = tuple(
            pair for goal in goals.split(";") if goal.strip() for pair in to_goals(goal.strip())
        )
        path = path.strip().strip("\"'")
        if not path:
            path = str(_create_example()[0])
            goal_pairs = goal_pairs or tuple(GOALS.items())
        rules += "\n"  # Without a line break, the text could be taken for a file name.
        arguments = self._reading_options.get_arguments(values, self._read_arguments)
        if values["read_sequences"]:
            sessions = wb.read_sequences(
                path, columns=arguments["columns"] or None, encoding=values["encoding"] or "utf-8-sig"
            )
            return sessions.with_goals(goal_pairs), None
        try:
            file_states = call_cached(_get_file_states, path, self._revision)
            log = call_cached(_read_log, path, file_states, arguments)
        except ValueError as error:
            return read_sequences_or_raise(error, path, arguments, rules, goal_pairs), None
        return call_cached(build_sessions, log, f"{timeout}min", rules, clean, goal_pairs), log


def _plot_log(log: wb.Log, sessions: wb.Sessions, view: str, timeout: int, clean: bool) -> Output:
    text = (
        f"{len(log):,} requests make {len(sessions):,} sessions with {sessions.n_views:,} page views in "
        f"{len(sessions.categories)} categories. {log.column_summary}"
    )
    unused_rules = (sessions.settings or {}).get(UNUSED_RULES_KEY)
    if unused_rules:
        text += f" These rules match nothing: {unused_rules}."
    table: Any = sessions.ledger
    if view == "Pauses":
        figure = plots.gaps(call_cached(wb.gaps, log, clean), timeout, log.source)
        if log.has_sessions:
            text += " This log names its own sessions, which the timeout leaves whole."
    elif view == "Requests":
        figure = plots.ledger(table)
    elif view == "Lines":
        figure = plots.ledger(log.ledger)
        table = _mask_table(log.rejected)
        if len(table):
            text += " The table has the first lines that were rejected."
    else:
        figure = plots.category_views(wb.describe_sessions(sessions))
        table = _mask_table(sessions.unmatched)
        if OTHER in sessions.categories:
            text += ' The table has the most viewed pages that went to "other".'
    shown_table = table.head(MAX_TABLE_ROWS) if view in ("Lines", "Categories") else None
    return Output(figure, mask_emails(text), shown_table, table=table, data=sessions, sessions=sessions)


def _mask_table(table: Any) -> pd.DataFrame:
    """Return `table` without e-mail addresses, which would otherwise be saved with the notebook."""

    def mask_value(value: Any) -> Any:
        return mask_emails(value) if isinstance(value, str) else value

    return table.map(mask_value).rename(index=mask_value)


def _get_file_states(path: str, _revision: object) -> list[tuple]:
    """Return each file's modification time and size. Another view of the same `_revision` reads nothing."""
    return [(file.resolve(), file.stat().st_mtime_ns, file.stat().st_size) for file in find_files(path)]


def _read_log(path: str, _file_states: list[tuple], arguments: dict[str, Any]) -> wb.Log:
    """Call `read_log`, with `_file_states` as part of the cache key."""
    return wb.read_log(path, **arguments)


@cached({}, condition=Condition())  # Two panels may call this at once.
def _create_example() -> tuple[Path, TemporaryDirectory]:
    """Return the path of the simulated log, and its directory, which exists until Python exits."""
    directory = TemporaryDirectory(prefix="workbench-")
    return wb.example_log(Path(directory.name) / "simulated-example.log"), directory
