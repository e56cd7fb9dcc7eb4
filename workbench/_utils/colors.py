"""The colors that plotly figures share with the report's SVG."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from hashlib import shake_128
from typing import Any

import numpy as np
import pandas as pd

TEXT_COLOR = "#222222"
GRAY = "#8a8a8a"
LIGHT_GRAY = "#c9ced6"
GRID_COLOR = "#e5e5e5"
BLUE = "#0072b2"
ORANGE = "#d55e00"
GREEN = "#009e73"

# Any subset can appear in one figure, so the palette maximizes the smallest pairwise OKLab distance: 0.089,
# and 0.046 under simulated protanopia or deuteranopia. That is small, so figures also label their marks.
CATEGORY_COLORS = (
    "#11eeff #22aabb #008899 #88bbcc #336677 #004466 #0088dd #55aaff #005599 #7788bb #5566dd #3333aa "
    "#8888ff #bbbbff #6644bb #551188 #9955bb #773388 #cc88dd #eeccee #ff99dd #770055 #cc5599 #aa3377 "
    "#bb8899 #774455 #990033 #996666 #ff9999 #dd6666 #bb4444 #ff7733 #663300 #885500 #aa7700 #eeaa00 "
    "#ffcc00 #ddcc88 #aaaa66 #bbee77 #66aa11 #88cc55 #227744 #449966 #005533 #11ffbb #88ddbb #00cc99"
).split()
# Okabe and Ito's palette for color-blind readers, then Paul Tol's.
GROUP_COLORS = (
    "#0072b2 #e69f00 #009e73 #cc79a7 #d55e00 #56b4e9 #332288 #999933 #882255 #44aa99 "
    "#222222 #aa4499 #117733 #cc6677 #8c6d31 #6699cc #997700 #994455 #004488 #777777"
).split()

type ColorMap = Mapping[Any, str] | None

_assignments: list[frozendict[Any, str]] = []


def assign_category_colors(categories: Iterable[Any]) -> frozendict[Any, str]:
    """Return each category's color, which follows from its name.

    A hash of the name ranks the palette, and the best-ranked (category, color) pairs are matched first. A
    category therefore has its first choice in every data set, unless another category competes for the same
    color. A subset of categories that were assigned earlier in this process keeps their colors.

    The first 48 categories get distinct colors, whatever their order. Later ones get their first choice,
    so list the categories that must differ first.
    """
    categories = tuple(categories)
    # Reusing the assignment of an earlier superset keeps every color when categories are dropped.
    colors = next((colors for colors in _assignments if colors.keys() >= set(categories)), None)
    if colors is None:
        colors = _match_colors(categories)
        if len(categories) > len(CATEGORY_COLORS):  # Its colors repeat, so a subset needs its own.
            return colors
        _assignments.append(colors)
    return frozendict((name, colors[name]) for name in categories)


@lru_cache(maxsize=32)
def _match_colors(categories: tuple[Any, ...]) -> frozendict[Any, str]:
    color_count = len(CATEGORY_COLORS)
    digests = b"".join(shake_128(ascii(str(name)).encode()).digest(4 * color_count) for name in categories)
    ranks = np.frombuffer(digests, "<u4").reshape(-1, color_count)
    matches: dict[int, int] = {}
    for pair in np.argsort(ranks[:color_count], axis=None).tolist():
        row, color_index = divmod(pair, color_count)
        if row not in matches and color_index not in matches.values():
            matches[row] = color_index
    first_choices = ranks.argmin(axis=1)
    return frozendict(
        (name, CATEGORY_COLORS[matches.get(row, first_choices[row])]) for row, name in enumerate(categories)
    )


def get_group_color(number: int, colors: ColorMap = None) -> str:
    """Return the color of a cluster or profile, numbered from 1."""
    return colors[number] if colors else GROUP_COLORS[(number - 1) % len(GROUP_COLORS)]


def assign_group_colors(shares: pd.DataFrame) -> dict[int, str]:
    """Give each cluster or profile its largest category's color, so that colors persist across fits.

    If two groups have the same largest category, the one with the smaller share uses its next category.

    Parameters
    ----------
    shares : DataFrame of shape (n_groups, n_categories)
        Such as `model.shares_` or `model.prototypes_`.

    Returns
    -------
    dict
        Hexadecimal colors by group number, for the `colours` parameter of the plot functions.
    """
    values = shares.to_numpy()
    categories = shares.columns.tolist()
    column_colors = np.array(list(map(assign_category_colors(categories).get, categories)), object)
    colors: dict[int, str] = {}
    for row in np.argsort(-values.max(axis=1), kind="stable"):
        ranking = np.argsort(-values[row], kind="stable")
        candidates = [*column_colors[ranking], *CATEGORY_COLORS]
        colors[row] = next((color for color in candidates if color not in colors.values()), candidates[0])
    return {number: colors[row] for row, number in enumerate(shares.index)}
