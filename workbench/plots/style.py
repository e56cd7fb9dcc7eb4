"""The layout that all figures share: title, legend, axes, reference lines and escaped labels."""

import html
import re
import textwrap
from collections.abc import Iterable, Sequence, Sized
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from workbench._utils.colors import TEXT_COLOR, ColorMap, get_group_color
from workbench.plots.notebook import Figure

type Properties = dict[str, Any]  # Of a plotly trace, axis or shape.

DEFAULT_HEIGHT = 450  # As in plotly.
MIN_TOP_MARGIN = 80
TITLE_POSITION = {"x": 0.01, "xanchor": "left", "y": 1, "yanchor": "top", "pad": {"t": 28}}
TITLE_LINE_HEIGHT = 21
SUBTITLE_WIDTH = 135
SUBTITLE_START = "<br><span style='font-size:12px;color:#555'>"
HIDDEN_AXIS = {"visible": False}
SHARE_TICKS = {"tickformat": ".0%", "tickvals": [0, 0.25, 0.5, 0.75, 1]}

_AXIS_DEFAULTS = {
    "automargin": True,
    "gridcolor": "#ececec",
    "zeroline": False,
    "ticklabelstandoff": 4,
    "title": {"standoff": 8, "font": {"size": 13}},
}
_TEMPLATE = {
    "layout": {
        "font": {"family": "Helvetica, Arial, sans-serif", "size": 13, "color": TEXT_COLOR},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "margin": {"r": 30},
        "title": {**TITLE_POSITION, "font": {"size": 16}},
        "hoverlabel": {"namelength": -1},
        "legend": {"traceorder": "normal", "font": {"size": 12}},
        "xaxis": _AXIS_DEFAULTS,
        "yaxis": _AXIS_DEFAULTS,
    }
}


def build_figure(
    traces: Sequence[Properties], title: str, source: str, height: int = 420, **layout: Any
) -> go.Figure:
    """Return a figure whose subtitle names the data set, with a legend of the traces that have a name.

    `title` is markup, and `source` is plain text. `layout` holds further plotly layout properties.
    """
    title_lines = textwrap.wrap(title, 92, break_long_words=False) or [""]
    extra_height = TITLE_LINE_HEIGHT * (len(title_lines) - 1)
    tick_labels = layout.get("yaxis", {}).get("ticktext", [])
    if any("<br>" in label for label in tick_labels):
        height += 16 * sum(map(bool, tick_labels))
    # plotly renders twice if it has to widen a margin, so the label width is estimated here.
    tick_lines = html.unescape(re.sub("<(?!br>).*?>", "", "<br>".join(tick_labels))).split("<br>")
    label_length = max(map(len, tick_lines)) or 8
    has_legend = any("name" in trace for trace in traces)
    layout |= {
        "title": {
            "text": f"{'<br>'.join(title_lines)}{SUBTITLE_START}Data: {escape_label(source, 110)}</span>"
        },
        "margin": {"l": 30 + round(5.8 * label_length), "t": MIN_TOP_MARGIN + extra_height, "b": 55}
        | layout.get("margin", {}),
        "meta": source,
        "height": height + extra_height,
        "template": _TEMPLATE,
        "showlegend": has_legend,
        "legend": {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom", "x": 0},
    }
    if has_legend:
        traces = [{**trace, "showlegend": "name" in trace} for trace in traces]
    # Schema validation takes longer than most fits, so only the tests run it.
    return Figure(
        {"data": list(map(_convert_arrays, traces)), "layout": _convert_arrays(layout)}, _validate=False
    )


def _convert_arrays(value: Any) -> Any:
    """Replace arrays by lists, because plotly would encode arrays as base64."""
    if isinstance(value, dict):
        return {key: _convert_arrays(item) for key, item in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value


def add_subtitle(figure: go.Figure, scope: str = "", caption: str = "") -> go.Figure:
    """Return a copy of any figure, with `scope` after the data set name and `caption` on further lines."""
    properties = figure.to_dict()
    layout = {"title": {}, "margin": {}, "height": DEFAULT_HEIGHT} | properties["layout"]
    title, _, subtitle = layout["title"].get("text", "").partition(SUBTITLE_START)
    source_line, *notes = map(html.unescape, subtitle.removesuffix("</span>").split("<br>"))
    paragraphs = [" · ".join(filter(None, [source_line, scope])), *notes, caption]
    lines = [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, SUBTITLE_WIDTH)]
    extra_height = TITLE_LINE_HEIGHT * (len(lines) - len(notes) - bool(source_line))
    text = f"{title or ' '}{SUBTITLE_START}{'<br>'.join(escape_labels(lines, SUBTITLE_WIDTH))}</span>"
    layout["title"] |= TITLE_POSITION | {"text": text}
    layout["margin"]["t"] = max(layout["margin"].get("t", 0), MIN_TOP_MARGIN) + extra_height
    layout["height"] += extra_height
    return Figure(properties | {"layout": layout}, _validate=False)


def build_message_figure(text: str, title: str, source: str) -> go.Figure:
    """Return a figure without data that displays `text`."""
    annotation = {"text": "<br>".join(textwrap.wrap(text, 70)), "showarrow": False}
    return build_figure(
        [], title, source, 280, annotations=[annotation], xaxis=HIDDEN_AXIS, yaxis=HIDDEN_AXIS
    )


def escape_label(label: object, width: int = 44) -> str:
    """Truncate `label` in the middle to `width` characters, and escape plotly's HTML and TeX syntax."""
    text = str(label)
    if len(text) > width:
        suffix_length = width // 3
        text = f"{text[: width - suffix_length - 1]}…{text[-suffix_length:]}"
    return html.escape(text, quote=False).replace("$", "&#36;")


def escape_labels(labels: Iterable[object], width: int = 44) -> list[str]:
    """Apply `escape_label` to each label."""
    return [escape_label(label, width) for label in labels]


def wrap_label(label: object, width: int = 44) -> str:
    """Return `label` as markup of at most two lines of `width` characters."""
    first_line, *other_lines = textwrap.wrap(str(label), width, break_on_hyphens=False) or [""]
    return "<br>".join(
        escape_labels([first_line, " ".join(other_lines)] if other_lines else [first_line], width)
    )


def get_group_colors(numbers: Iterable[int], colors: ColorMap = None) -> list[str]:
    """Apply `get_group_color` to each group number."""
    return [get_group_color(number, colors) for number in numbers]


def format_group_labels(names: pd.Series, colors: ColorMap = None) -> list[str]:
    """Return each cluster's or profile's name as markup, followed by a dot in its color."""
    return [
        f"{wrap_label(name, 48)} "
        f"<span style='color:{get_group_color(number, colors)};font-size:18px'>●</span>"
        for number, name in names.items()
    ]


def format_truncation(shown: Sized, available: Sized, noun: str, criterion: str = "largest") -> str:
    """Return a title suffix such as " (the 20 largest of 33 rules)", or "" if all items are shown."""
    if len(shown) == len(available):
        return ""
    return f" (the {len(shown):,} {criterion} of {len(available):,} {noun})"


def format_rgba(color: str, opacity: float) -> str:
    """Return the hexadecimal `color` with `opacity`, in CSS syntax."""
    return "rgba({},{},{},{})".format(*bytes.fromhex(color[1:]), opacity)


def build_axis(title: str, **properties: Any) -> Properties:
    """Return an axis with `title` and further plotly `properties`."""
    return {"title": {"text": title}, **properties}


def build_category_axis(
    labels: Sequence[str], title: str = "", reverse: bool = True, **properties: Any
) -> Properties:
    """Return an axis with the markup `labels` at 0, 1, 2 and so on. `reverse` lists them from the top."""
    limits = [-0.5, len(labels) - 0.5]
    return build_axis(
        title,
        range=sorted(limits, reverse=reverse),
        tickvals=list(range(len(labels))),
        ticktext=labels,
        showgrid=False,
        ticks="",
        **properties,
    )


def build_reference_lines(
    references: Iterable[tuple[float, str, str]], x_center: float, top: float = 1
) -> list[Properties]:
    """Return a dashed vertical line shape for each (x, label, color).

    Labels extend toward `x_center`. The first line ends at the fraction `top` of the plot height, and each
    further one ends lower, so that labels do not overlap.
    """
    return [
        {
            "type": "line",
            "x0": x,
            "x1": x,
            "y0": 0,
            "y1": top - 0.08 * index,
            "yref": "paper",
            "line": {"color": color, "width": 2, "dash": "dash"},
            "label": {
                "text": f" {label} ",
                "font": {"color": color, "shadow": "auto"},
                "padding": 0,
                "textposition": "end",
                "textangle": 0,
                "xanchor": "right" if x > x_center else "left",
                "yanchor": "top",
            },
        }
        for index, (x, label, color) in enumerate(references)
    ]
