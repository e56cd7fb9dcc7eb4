"""The layout of a flow, which plotly draws for notebooks and `flow_svg` for reports.

Every category and every step has a row of its own, so no label can cover another. An arc in the left margin
leads from a step's row to its target's.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench._utils.colors import BLUE, GRAY, ORANGE, TEXT_COLOR, assign_category_colors
from workbench._utils.formatting import format_count, format_duration, format_percent
from workbench.analytics.counts import ENTERS, LEAVES
from workbench.analytics.templates import render_template

MAX_CATEGORIES = 30
MAX_COMMON_STEPS = 20
MAX_STEPS_PER_GOAL = 8
MAX_DIFFERENCES = 12
MIN_STEP_COUNT = 3  # For a category's most common step. A step that was taken once can read 100%.
ROW_HEIGHT = 17  # Pixels.
CHARACTER_WIDTH = 6.5
VALUE_WIDTH = 125
BOX_COLOR = "#eef1f5"
ARROWHEAD = np.array([[-8, -1, -8], [-5, 0, 5]])
ARC_ANGLES = np.linspace(0, np.pi, 25)


class Text(NamedTuple):
    x: float
    y: float
    text: str
    anchor: str = "start"
    color: str = TEXT_COLOR
    size: int = 11
    weight: int = 400


@dataclass
class Drawing:
    """In pixels from the top left. A box is (x, y, width, height, color), and a line (x, y, color, width)."""

    width: int
    height: int = 0
    boxes: list[tuple[float, float, float, float, str]] = field(default_factory=list)
    lines: list[tuple[np.ndarray, np.ndarray, str, float]] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)


def flow_svg(table: pd.DataFrame, width: int = 366) -> str:
    """Draw a flow as an SVG element, without scripts or a browser.

    Parameters
    ----------
    table : DataFrame
        The result of `wb.flow`.
    width : int
        In pixels. The default fits a phone.

    Returns
    -------
    str
    """
    return render_template(
        "flow.svg.j2", drawing=lay_out_flow(table, width), title=table.attrs.get("title", "")
    )


def flow_key(table: pd.DataFrame) -> str:
    """Return the legend of a flow diagram as text.

    Parameters
    ----------
    table : DataFrame
        The result of `wb.flow`.

    Returns
    -------
    str
    """
    key = (
        "“In” is the share of sessions that enter at a category, “out” the share of its views that end a "
        "session, and “again” the share followed by the same category. "
    )
    if "against" in table:
        key += (
            "Arrows are the steps that differ most. All figures are differences in percentage points: blue "
            "is more, orange is less, and gray is not significant."
        )
    else:
        key += (
            f"Arrows are the {MAX_COMMON_STEPS} most common steps, the most common ones into each goal, and "
            "each category's most common one, with their count, their share of the category's views and any "
            "median time."
        )
    if len(table.index.unique("from")) > MAX_CATEGORIES + 1:
        key += f" Only the goals and the {MAX_CATEGORIES} most viewed categories are shown."
    return key


def lay_out_flow(table: pd.DataFrame, width: int) -> Drawing:
    """Return the drawing of the result of `wb.flow`, `width` pixels wide."""
    goals = table.attrs["goals"]
    colors = assign_category_colors(table.attrs["categories"])
    views = table["steps"].groupby("from", sort=False).sum().drop(ENTERS, errors="ignore")
    views = views[views.index.isin([*views.nlargest(MAX_CATEGORIES).index, *goals])]
    rows = _style_steps(table, colors)
    steps = _select_steps(rows[rows[["source", "target"]].isin(views.index).all(axis=1)], goals)

    drawing = Drawing(width)
    left = 0.22 * width
    max_length = int((width - left - VALUE_WIDTH) / CHARACTER_WIDTH)

    def add_row(text: str, value: str, color: str = TEXT_COLOR, weight: int = 400) -> float:
        y = drawing.height + ROW_HEIGHT / 2
        drawing.height += ROW_HEIGHT
        label = shorten_label(text, max_length)
        drawing.texts += [Text(left + 10, y, label, weight=weight), Text(width - 4, y, value, "end", color)]
        return y

    category_ys = {}
    arcs = []
    for name, view_count in views.items():
        for box_width, color in (width - left, BOX_COLOR), (5, colors[name]):
            drawing.boxes.append((left, drawing.height, box_width, 2 * ROW_HEIGHT, color))
        y = category_ys[name] = add_row(name, format_count(view_count, "view"), weight=700)
        summaries = [(10, "in", ENTERS, name), (90, "out", name, LEAVES), (170, "again", name, name)]
        for x, word, source, target in summaries:
            if (source, target) in rows.index:
                label, color = rows.loc[(source, target), ["label", "text_color"]]
                drawing.texts.append(Text(left + x, y + ROW_HEIGHT, f"{word} {label}", color=color))
        drawing.height += ROW_HEIGHT
        for step in steps[steps["source"] == name].itertuples():
            arcs.append((add_row(f"→ {step.target}", step.details, step.text_color), step))
        drawing.height += 5

    for start_y, step in arcs:
        end_y = category_ys[step.target]
        depth = 6 + (left - 18) * np.sqrt(abs(end_y - start_y) / drawing.height)
        x_values = np.r_[left + 6, left - 8 - depth * np.sin(ARC_ANGLES), left]
        y_values = np.r_[start_y, start_y + (end_y - start_y) * np.sin(ARC_ANGLES / 2) ** 2, end_y]
        drawing.lines.append((x_values, y_values, step.color, 0.6 + 3.4 * step.size / steps["size"].max()))
        drawing.lines.append((left + ARROWHEAD[0], end_y + ARROWHEAD[1], step.color, 2))
    return drawing


def shorten_label(text: str, max_length: int) -> str:
    """Truncate `text` in the middle, since the names of sibling sections differ at their ends."""
    prefix_length = max_length // 3
    return (
        text
        if len(text) <= max_length
        else f"{text[:prefix_length]}…{text[prefix_length + 1 - max_length :]}"
    )


def _style_steps(table: pd.DataFrame, colors: Mapping[str, str]) -> pd.DataFrame:
    """Add each step's `source`, `target`, `size`, `color`, `text_color`, `label` and longer `details`."""
    rows = table.join(table.index.to_frame(name=["source", "target"]))
    if "against" in rows:
        differences = 100 * (rows["share"] - rows["against"])
        labels = differences.map("{:+z.1f}".format).str.replace("-", "−")
        color = np.select([~rows["stands"], differences > 0], [GRAY, BLUE], ORANGE)
        return rows.assign(size=rows["affected"], color=color, text_color=color, label=labels, details=labels)
    labels = rows["share"].map(format_percent)
    times = rows["median_seconds"].map(
        lambda seconds: f" · {format_duration(seconds)}" if seconds >= 0 else ""
    )
    details = rows["steps"].map("{:,} · ".format) + labels + times
    color = rows["target"].map(colors.get)
    return rows.assign(size=rows["steps"], color=color, text_color=TEXT_COLOR, label=labels, details=details)


def _select_steps(rows: pd.DataFrame, goals: tuple[str, ...]) -> pd.DataFrame:
    steps = rows[rows["source"].ne(rows["target"]) & rows["size"].gt(0)]
    if "against" in steps:
        return steps.sort_values(["stands", "size"], ascending=False).head(MAX_DIFFERENCES)
    steps = steps.sort_values("size", ascending=False, kind="stable")
    is_common = np.arange(len(steps)) < MAX_COMMON_STEPS
    is_into_goal = steps["target"].isin(goals) & (steps.groupby("target").cumcount() < MAX_STEPS_PER_GOAL)
    is_first = ~steps["source"].duplicated() & (steps["size"] >= MIN_STEP_COUNT)
    return steps[is_common | is_into_goal | is_first]
