from itertools import combinations

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from workbench._utils.colors import CATEGORY_COLORS, assign_category_colors, assign_group_colors

category_lists = st.lists(st.text(max_size=8), min_size=1, max_size=len(CATEGORY_COLORS), unique=True)


def get_first_choice(name):
    return assign_category_colors([name])[name]


def convert_to_oklab(color):
    srgb = np.array(list(bytes.fromhex(color[1:]))) / 255
    linear = np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
    to_lms = [[0.41222, 0.53633, 0.05145], [0.21190, 0.68070, 0.10740], [0.08830, 0.28172, 0.62998]]
    to_lab = [[0.21045, 0.79362, -0.00407], [1.97800, -2.42859, 0.45059], [0.02590, 0.78277, -0.80868]]
    return to_lab @ np.cbrt(to_lms @ linear)


def test_palette_colors_have_minimum_perceptual_distance():
    pairs = combinations(map(convert_to_oklab, CATEGORY_COLORS), 2)
    assert min(np.linalg.norm(first - second) for first, second in pairs) > 0.085


@given(category_lists)
def test_category_colors_are_distinct_and_independent_of_order(names):
    colors = assign_category_colors(names)
    assert len(set(colors.values())) == len(names)
    assert assign_category_colors(reversed(names)) == colors


@given(category_lists, st.data())
def test_dropping_category_keeps_other_colors(names, data):
    dropped = data.draw(st.sampled_from(names))
    before = assign_category_colors(names)
    after = assign_category_colors(name for name in names if name != dropped)
    assert all(after[name] == before[name] for name in after)


def test_categories_beyond_palette_size_get_first_choice():
    names = [f"page {number}" for number in range(300)]
    colors = assign_category_colors(names)
    assert {colors[name] for name in names[:48]} == set(CATEGORY_COLORS)
    assert all(colors[name] == get_first_choice(name) for name in names[48:])


def test_group_has_color_of_largest_available_category():
    shares = pd.DataFrame([[0.1, 0.6, 0.3], [0, 0.9, 0.1]], [1, 2], ["weather", "news", "sports"])
    colors = assign_category_colors(shares.columns)
    expected = {1: colors["sports"], 2: colors["news"]}
    assert assign_group_colors(shares) == expected
    assert assign_group_colors(shares.drop(columns="weather")) == expected


def test_group_colors_are_distinct_with_more_groups_than_categories():
    shares = pd.DataFrame(np.random.default_rng(0).dirichlet([1, 1, 1], 25), range(1, 26))
    assert len(set(assign_group_colors(shares).values())) == 25
