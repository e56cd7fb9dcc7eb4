"""The layout of the report's correspondence map of segments and categories."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.analytics.flow_diagram import shorten_label
from workbench.analytics.segments import Segments
from workbench.contingency import correspondence

SIZE = 400  # Pixels.
MIN_HEIGHT = 220
MARGIN = 30
MAX_CATEGORIES = 20
LINE_HEIGHT = 13
CHARACTER_WIDTH = 6.3
MAX_LABEL_LENGTH = 24
LINE_OFFSETS = sorted(range(-12, 13), key=abs)


class Point(NamedTuple):
    """A marker at (x, y), and its label, whose nearer end is at (label_x, label_y)."""

    name: object
    is_segment: bool
    x: float
    y: float
    label: str
    label_x: float
    label_y: float


class MapLayout(NamedTuple):
    points: list[Point]
    height: int
    origin: np.ndarray
    inertia: list[float]


def lay_out_map(segments: Segments) -> MapLayout | None:
    """Map the segments' views, without goals, on two axes of equal scale. Return None if there is no axis."""
    view_counts = segments.table["sessions"] * segments.table["mean views"]
    views = segments.summary.shares.mul(view_counts, axis=0).round()
    views = views.drop(columns=segments.summary.sessions.goals)
    if min(views.shape) < 2:
        return None
    result = correspondence(views)
    if result.inertia.empty:
        return None
    categories = result.columns.loc[result.column_masses.nlargest(MAX_CATEGORIES).index]
    coordinates = pd.concat([result.rows, categories]).reindex(columns=[1, 2], fill_value=0) * [1, -1]
    scale = (SIZE - 2 * MARGIN) / np.ptp(coordinates, axis=0).max()
    height = max(int(scale * np.ptp(coordinates[2])) + 2 * MARGIN, MIN_HEIGHT)
    origin = np.array([SIZE, height]) / 2 - scale * (coordinates.min() + coordinates.max()).to_numpy() / 2
    positions = origin + scale * coordinates.to_numpy()

    # Each label takes the nearest position, right or left of its marker, that covers no marker or label.
    boxes = [(x - 4, x + 4, y) for x, y in positions]
    points = []
    for index, (name, (x, y)) in enumerate(zip(coordinates.index, positions, strict=True)):
        is_segment = index < len(result.rows)
        label = f"segment {name}" if is_segment else shorten_label(name, MAX_LABEL_LENGTH)
        width = CHARACTER_WIDTH * len(label)
        for offset, left in product(LINE_OFFSETS, (x + 9, x - 9 - width)):
            top = y + LINE_HEIGHT * offset
            is_inside = 0 < left < SIZE - width and LINE_HEIGHT < top < height - LINE_HEIGHT
            if is_inside and not any(
                left < end and start < left + width and abs(top - other) < LINE_HEIGHT - 1
                for start, end, other in boxes
            ):
                boxes.append((left - CHARACTER_WIDTH, left + width + CHARACTER_WIDTH, top))
                break
        else:
            label = ""
        points.append(Point(name, is_segment, x, y, label, left if left > x else left + width, top))
    return MapLayout(points, height, origin, result.inertia.head(2).tolist())
