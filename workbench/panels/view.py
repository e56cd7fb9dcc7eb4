"""A panel's two cell outputs: its widgets, and a snapshot that stays in the saved notebook."""

import traceback
from collections.abc import Sequence
from html import escape
from typing import Any

import ipywidgets as widgets
from IPython.display import display

from workbench.panels.controls import Action, create_button, create_row
from workbench.panels.output import Output, render_paragraph
from workbench.plots import notebook
lazy from workbench.io import mask_emails

LIVE_PANEL = ".workbench-panel:not(.jupyter-widgets-disconnected)"
# Shows the widgets while their kernel is connected, and otherwise the snapshot.
STYLE = f"""<style>
.jp-OutputArea-child:has({LIVE_PANEL}) + .jp-OutputArea-child:has(.workbench-still),
.jp-OutputArea-child:has(+ .jp-OutputArea-child .workbench-still):not(:has({LIVE_PANEL})) {{ display: none }}
.jp-OutputArea-child .workbench-still {{ display: block }}
</style>"""


class PanelView:
    """`rows` are the widgets from top to bottom. A control among `extra_rows` appears only there."""

    def __init__(
        self,
        view_control: Any,
        extra_rows: Sequence[widgets.Widget],
        on_stop: Action,
        on_reset: Action,
        on_save: Action,
    ) -> None:
        self.control_row = create_row()
        self.progress = widgets.FloatProgress(max=1, layout={"width": "50px", "flex": "none"})
        self.status = widgets.HTML(layout={"flex": "1 1 60px", "margin": "0 8px"})
        self.stop_button = create_button("Stop", on_stop)
        self.reset_button = create_button(
            "Reset", on_reset, "Restore the values in the code. Typed text is kept"
        )
        self.save_button = create_button(
            "Save", on_save, "Write the figure, table and settings", icon="download"
        )
        self.canvas = notebook.Canvas()
        self.body = widgets.HTML()
        buttons = [self.stop_button, self.reset_button, self.save_button]
        toolbar = create_row(*filter(None, [view_control]), self.status, self.progress, *buttons)
        self.rows = [self.control_row, *extra_rows, toolbar, self.canvas, self.body]
        self._placed_controls = [view_control, *extra_rows]
        self._figure: Any = None
        self._html = ""
        self._display_handles: list[Any] = []

    def show_controls(self, controls: dict[str, Any]) -> None:
        self.control_row.children = [item for item in controls.values() if item not in self._placed_controls]

    def display(self, widget_bundle: dict[str, Any]) -> None:
        """Add the two outputs to the running cell. Without a browser, they are the figure and the HTML."""
        if notebook.is_headless():
            notebook.embed_plotly()
            self._display_handles = [display({"text/html": ""}, raw=True, display_id=True) for _ in range(2)]
        else:
            display(widget_bundle | {"text/plain": "", "text/html": "<span></span>"}, raw=True)
            # Hidden, because other front ends than JupyterLab would show it below the live panel.
            self.canvas.display_snapshot({"text/html": f'{STYLE}<div class="workbench-still" hidden></div>'})

    def draw(self, result: Output | Exception) -> None:
        """Show an output, or an error with its traceback. The snapshot omits the traceback."""
        if isinstance(result, Output):
            self._figure = result.get_figure()
            self._html = result.render_html()
            self.body.value = self._html
        else:
            self._figure = None
            message = str(result) if isinstance(result, ValueError | OSError) else f"This failed: {result!r}"
            self._html = render_paragraph(mask_emails(message), "error")  # It may quote a line of a log.
            lines = escape(mask_emails("".join(traceback.format_exception(result))))
            self.body.value = f"""{self._html}<details><summary style="cursor:pointer">Traceback</summary>
                <pre class="mathjax_ignore" style="line-height:1.3;white-space:pre-wrap">{lines}</pre>
                </details>"""
        self.canvas.draw(self._figure)
        self.save_button.layout.display = None if self._figure or getattr(result, "tables", None) else "none"

    def update_snapshot(self, settings_text: str, is_final: bool, metadata: dict[str, Any]) -> None:
        """Write the settings and the drawn output to the snapshot, and `metadata` to the cell."""
        notice = f"Not live. Run this cell, and those above it, to use the panel again. {settings_text}"
        if not is_final:
            notice += (
                " The computation had not finished: any output below is a draft or for earlier settings."
            )
        image = "" if self._display_handles else notebook.render_image(self._figure)
        html = f'<div class="workbench-still">{render_paragraph(notice, "inactive")}{image}{self._html}</div>'
        if self._display_handles:
            self._display_handles[0].update(notebook.create_export_bundle(self._figure), raw=True)
            self._display_handles[1].update({"text/html": html}, raw=True)
        else:
            self.canvas.update_snapshot(STYLE + html, is_final, metadata)

    def show_status(self, status: str, fraction: float | None = None) -> None:
        """Show `status` and, while a job runs, its completed `fraction`."""
        self.status.value = render_paragraph(status)
        self.progress.value = fraction or 0
        self.progress.layout.visibility = "hidden" if fraction is None else "visible"
        self.stop_button.description = "Run" if fraction is None else "Stop"
        self.stop_button.layout.visibility = "visible" if status else "hidden"
