"""Figures in a notebook: drawn quickly while it runs, and kept as images when it is saved or exported.

An image in an ordinary HTML output needs no kernel, no script and no trust. The browser renders it.
"""

import base64
import gzip
import json
import re
from functools import cache
from html import escape, unescape
from pathlib import Path
from typing import Any
from uuid import uuid4

import anywidget
import ipywidgets as widgets
import plotly.graph_objects as go
import traitlets
from IPython import get_ipython
from IPython.display import display
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

PLOTLY_MIME_TYPE = "application/vnd.plotly.v1+json"
IMAGE_WIDTH = 900
MIN_WIDTH = 780  # A live figure scrolls in a narrower output area.
CONFIG = {
    "displaylogo": False,
    "modeBarButtons": [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
    "toImageButtonOptions": {"format": "svg", "filename": "figure"},
}


def get_request() -> dict[str, Any]:
    """Return the message that started the running cell. It is empty outside a notebook."""
    kernel = getattr(get_ipython(), "kernel", None)
    return kernel.get_parent() if kernel else {}


def get_execution_count() -> int:
    """Return a number that increases with every executed cell. It is 0 outside IPython."""
    return getattr(get_ipython(), "execution_count", 0)


def is_headless() -> bool:
    """Return whether a program such as nbconvert runs the notebook, without a browser."""
    return get_request().get("content", {}).get("allow_stdin") is False


class Figure(go.Figure):
    """A plotly figure that also appears in the notebook's HTML export."""

    def _ipython_display_(self) -> None:
        if is_headless():
            embed_plotly()
            display(create_export_bundle(self), raw=True)
        elif get_request():
            canvas = Canvas()
            figure_data = json.loads(self.to_json(validate=False))
            canvas.display_snapshot({PLOTLY_MIME_TYPE: figure_data | {"config": CONFIG}})
            canvas.draw(self)
            canvas.update_snapshot(render_image(self))
        else:
            super()._ipython_display_()


class Canvas(anywidget.AnyWidget):
    """Draws a figure, and writes a snapshot of it into the outputs that `display_snapshot` created.

    plotly's FigureWidget sends 5 MB of script for each figure, and its notebook renderer draws each one
    three times, which is too slow for a slider.
    """

    _esm = Path(__file__).with_name("canvas.js").read_text("utf-8")
    config = traitlets.Dict(CONFIG).tag(sync=True)
    min_width = traitlets.Int(MIN_WIDTH).tag(sync=True)
    # Labels carry the JSON, because anywidget drops all updates if a busy browser is slow to load it.
    content = traitlets.Instance(widgets.Label, ()).tag(sync=True, **widgets.widget_serialization)
    snapshot = traitlets.Instance(widgets.Label, ()).tag(sync=True, **widgets.widget_serialization)
    library = traitlets.Instance(widgets.Label).tag(sync=True, **widgets.widget_serialization)

    def __init__(self) -> None:
        self._output_ids: list[str] = []
        super().__init__(layout={"width": "100%"}, library=_get_library_widget())

    def get_state(self, key: Any = None, drop_defaults: bool = False) -> dict[str, Any]:
        return super().get_state(key)  # Embedding drops defaults, and anywidget's script is one.

    def draw(self, figure: go.Figure | None) -> None:
        content = figure and {"figure": figure.to_dict(), "imageOptions": _get_image_options(figure)}
        self.content.value = to_json_plotly(content or {})

    def display_snapshot(self, bundle: dict[str, Any]) -> None:
        """Display `bundle` as an output whose HTML `update_snapshot` replaces."""
        self._output_ids.append(uuid4().hex)
        display(bundle, metadata={"workbench": self._output_ids[-1]}, raw=True)

    def update_snapshot(self, html: str, is_final: bool = True, metadata: dict | None = None) -> None:
        """Write `html`, whose empty image gets the drawn figure, and merge `metadata` into the cell's."""
        snapshot = {"html": html, "isFinal": is_final, "metadata": metadata, "outputIds": self._output_ids}
        self.snapshot.value = json.dumps(snapshot | {"figureHash": hash(self.content.value)})


def render_image(figure: go.Figure | None) -> str:
    """Return the element that the browser fills with an image of `figure`."""
    if figure is None:
        return ""
    title = re.sub("<.*?>", "", (figure.layout.title.text or "Figure").replace("<br>", ". "))
    return f'<img src="" alt="{escape(unescape(title))}" style="max-width:100%">'


def create_export_bundle(figure: go.Figure | None) -> dict[str, Any]:
    """Return an output that renders its own image when the exported page is opened."""
    if figure is None:
        return {"text/html": ""}
    figure_json = figure.to_json(validate=False)  # "<" is escaped, so that no label can end the script.
    script = f"""(img => workbenchPlotly
        .then(Plotly => Plotly.toImage({figure_json}, {json.dumps(_get_image_options(figure))}))
        .then(src => img.src = src))(document.currentScript.previousElementSibling)"""
    html = f"{render_image(figure)}<script>{script}</script>"
    return {PLOTLY_MIME_TYPE: json.loads(figure_json), "text/html": html}


def _get_image_options(figure: go.Figure) -> dict[str, Any]:
    return {
        "format": "svg",
        "width": figure.layout.width or IMAGE_WIDTH,
        "height": figure.layout.height or 450,
    }


@cache
def _get_library_widget() -> widgets.Label:
    """Return plotly.js, which is sent once. Every canvas refers to it, so it reaches isolated outputs too."""
    return widgets.Label("" if is_headless() else get_plotlyjs())


@cache
def embed_plotly() -> None:
    """Put plotly.js in the page once, compressed to 2 MB."""
    compressed = base64.b64encode(gzip.compress(get_plotlyjs().encode(), 4, mtime=0)).decode()
    script = f"""globalThis.workbenchPlotly ??= fetch("data:;base64,{compressed}")
        .then(response => new Response(response.body.pipeThrough(new DecompressionStream("gzip"))).text())
        .then(code => new Function("module", code + "\\n;return module.exports")({{exports: {{}}}}))"""
    display({"text/html": f"<script>{script}</script>"}, raw=True)


def preload_plotly() -> None:
    """Make the browser load plotly.js now, if there is one."""
    if get_request() and not is_headless():
        Canvas()
