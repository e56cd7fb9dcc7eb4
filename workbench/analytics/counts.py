"""Counts of entries, steps, exits and reached goals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from workbench._numerics.contexts import CellLayout
from workbench.sessions import Sessions

ENTERS = "(enters)"
LEAVES = "(leaves)"

type Step = str | Sequence[str]


def get_step_mask(categories: Sequence[str], step: Step) -> np.ndarray:
    """Return the (V,) mask of the categories that `step` names."""
    names = list(map(str, step if pd.api.types.is_list_like(step) else [step]))
    for name in names or [""]:
        if name not in categories:
            raise ValueError(
                f"There is no category {name!r}: the known ones are {str(list(categories))[1:-1]:.400}. "
                'Make a page or an event a category with sessionize(log, goals={"order": ["/thanks"]}).'
            )
    return np.isin(categories, names)


def get_end_categories(sessions: Sessions, end: str) -> np.ndarray:
    """Return the (n_sessions,) category code of each session's "entry" or "exit"."""
    return sessions.codes[sessions.starts if end == "entry" else sessions.starts + sessions.lengths - 1]


def find_reached_goals(sessions: Sessions, goals: Sequence[str]) -> pd.DataFrame:
    """Return sessions x goals: whether the session reaches the goal."""
    masks = {
        goal: np.logical_or.reduceat(sessions.codes == sessions.categories.index(goal), sessions.starts)
        for goal in goals
    }
    return pd.DataFrame(masks, range(len(sessions)))


def find_goal_only_sessions(sessions: Sessions) -> np.ndarray:
    """Return the (n_sessions,) mask of the sessions whose views are all goals."""
    is_goal = np.isin(sessions.categories, sessions.goals)
    return np.logical_and.reduceat(is_goal[sessions.codes], sessions.starts)


def encode_steps(sessions: Sessions) -> np.ndarray:
    """Return, for each view, the flat index in `count_steps` of the step that led to it."""
    return CellLayout(len(sessions.categories)).encode_views(sessions.codes, sessions.starts)


def count_steps(sessions: Sessions) -> np.ndarray:
    """Return the (V + 1, V + 1) step counts. The last row is entries, and the last column exits."""
    size = len(sessions.categories) + 1
    steps = np.bincount(encode_steps(sessions), sessions._get_view_weights(), size**2).reshape(size, size)
    steps[:, -1] = np.bincount(get_end_categories(sessions, "exit"), sessions._weights, size)
    return steps


def tabulate_sections(sessions: Sessions) -> pd.DataFrame:
    """Return each viewed category's `views`, `entries`, `bounces` (sessions of one view) and `exits`."""
    steps = count_steps(sessions)
    bounces = np.bincount(get_end_categories(sessions, "entry")[sessions.lengths == 1], minlength=len(steps))
    columns = {"views": steps.sum(axis=1), "entries": steps[-1], "bounces": bounces, "exits": steps[:, -1]}
    table = pd.DataFrame(columns).head(-1).set_axis(sessions.categories)
    return table[table["views"] > 0].sort_values("views", ascending=False, kind="stable")
