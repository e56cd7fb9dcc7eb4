"""A simulated online course, whose students' attributes have known effects on their study strategy."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from workbench._utils.validation import check_integer, make_rng
from workbench.sessions import Sessions

ACTIVITIES = ["home", "video", "slides", "exercise", "discussion", "quiz"]
# Each strategy's activity shares: lectures, practice, and quizzes only.
STRATEGIES = np.array([[3, 8, 5, 1, 1, 2], [2, 2, 2, 8, 4, 2], [5, 2, 1, 2, 1, 9]]) / 20
REPEAT_PROBABILITY = 0.3
# Log odds against the first strategy. Rows: the intercept, a grade point above 6.5, and part-time study.
EFFECTS = np.array([[0, -0.4, -1.2], [0, 0.5, -0.5], [0, 0, 1]])
PART_TIME_SHARE = 0.2  # In the population. Half of the sample is part-time, which the weights undo.


def simulate_course(n_students: int = 600, random_state: int | None = 0) -> tuple[Sessions, pd.DataFrame]:
    """Simulate students who each follow one of three study strategies in all of their sessions.

    A point of `prior_grade` multiplies the odds of the practice strategy, against the lecture strategy, by
    1.65, and those of the quiz strategy by 0.61. Part-time `enrollment` multiplies the odds of the quiz
    strategy by 2.72. `sex` has no effect.

    Parameters
    ----------
    n_students : int
        The number of students. Each has 6 sessions on average.
    random_state : int or None
        The seed.

    Returns
    -------
    sessions : Sessions
    students : DataFrame
        `visitor`, `prior_grade`, `enrollment`, `sex`, the survey `weight` and the true `strategy`.
    """
    rng = make_rng(random_state)
    grades = rng.normal(6.5, 1.2, check_integer("n_students", n_students)).round(1)
    is_part_time = rng.random(n_students) < 0.5
    logits = np.column_stack([np.ones(n_students), grades - 6.5, is_part_time]) @ EFFECTS
    strategies = rng.multinomial(1, softmax(logits, axis=1)).argmax(axis=1)
    students = pd.DataFrame(
        {
            "visitor": np.arange(n_students),
            "prior_grade": grades,
            "enrollment": np.where(is_part_time, "part-time", "full-time"),
            "sex": rng.choice(["female", "male"], n_students),
            "weight": 2 * np.where(is_part_time, PART_TIME_SHARE, 1 - PART_TIME_SHARE),
            "strategy": np.array(["lectures", "practice", "quizzes"])[strategies],
        }
    )
    visitors = np.repeat(np.arange(n_students), 1 + rng.poisson(5, n_students))
    lengths = 2 + rng.poisson(4, len(visitors))
    shares = STRATEGIES[strategies[visitors]]
    # Each view is a draw from the strategy's shares or, with REPEAT_PROBABILITY, repeats the view before it.
    draws = rng.multinomial(1, np.repeat(shares, lengths, axis=0)).argmax(axis=1)
    is_draw = rng.random(len(draws)) >= REPEAT_PROBABILITY
    is_draw[np.cumsum(lengths) - lengths] = True
    codes = draws[is_draw][np.cumsum(is_draw) - 1]
    details = pd.DataFrame({"visitor": visitors})
    return Sessions(codes, lengths, ACTIVITIES, "simulated course", details, simulated=True), students
