from itertools import product

import numpy as np
import pytest

import workbench as wb
from workbench.datasets.scenarios import simulate_world


def test_goal_probabilities_match_manual_solution():
    # From a: to b or c, a quarter each. From b: to c, a half. Everyone starts at a.
    steps = [[[0, 0.5, 0.5], [0, 0, 1], [1, 0, 0]]]
    model = wb.MarkovMixture.from_parameters([1], [[1, 0, 0]], steps, "abc", leaving=[[0.5, 0.5, 1]])
    probabilities = wb.goal_chances(model, "c")
    assert probabilities.loc[1].tolist() == pytest.approx([0.375, 0.5, 1])
    assert wb.removal_costs(model, "c").loc[1].tolist() == pytest.approx([1, 1 / 3, 1])
    assert "no proof of cause" in probabilities.to_html()


def test_endless_chain_has_zero_goal_probability():
    model = wb.MarkovMixture.from_parameters([1], [[1, 0]], [np.eye(2)], "ab", leaving=[[0, 0]])
    assert wb.goal_chances(model, "b").loc[1].tolist() == [0, 1]


@pytest.mark.parametrize(("order", "max_dense_states"), [(1, 1001), (2, 1001), (2, 0), (3, 0)])
def test_any_order_matches_dense_chain(order, max_dense_states, monkeypatch):
    monkeypatch.setattr("workbench.analytics.goals.MAX_DENSE_STATES", max_dense_states)
    sessions = simulate_world("one third-order chain", 300)
    model = wb.MarkovMixture(2, order=order, end_state=True, n_init=1, tol=1e-3).fit(sessions)
    states = list(product(range(9), repeat=order))  # 8 stands for the start, and 0 is the goal.
    state_index, last = {state: n for n, state in enumerate(states)}, np.array(states)[:, -1]
    next_values = np.array([[state_index[(*state[1:], view)] for view in range(1, 8)] for state in states])
    p = model.chains_.get_probabilities(np.arange(9 ** (order + 1))).reshape(-1, 9, 2)[:, :, 1]
    steps = np.zeros((len(states),) * 2)
    np.put_along_axis(steps, next_values, p[:, 1:8], axis=1)

    def solve_absorption(without=None):
        is_kept = last != without
        return np.linalg.solve(np.eye(len(states)) - steps * is_kept[:, None], p[:, 0] * is_kept)

    views = np.linalg.inv(np.eye(len(states)) - steps)[-1]
    expected = [np.average(solve_absorption()[last == view], weights=views[last == view]) for view in (1, 5)]
    assert wb.goal_chances(model, "section 1").iloc[1, [1, 5]].tolist() == pytest.approx(expected, abs=1e-6)
    assert wb.removal_costs(model, "section 1").iloc[1, 3] == pytest.approx(
        1 - solve_absorption(3)[-1] / solve_absorption()[-1]
    )


def test_large_model_matches_simulation():
    model = wb.MarkovMixture(1, order=4, end_state=True).fit(simulate_world("one third-order chain", 3_000))
    paths = [
        path[: path.index("section 1") + 1] if "section 1" in path else path
        for path in model.sample(30_000).to_lists()
    ]
    arrived = [path for path in paths if path[-1] == "section 1"]
    views = [sum(path.count("section 2") for path in some) for some in (arrived, paths)]
    assert wb.goal_chances(model, "section 1").loc[1, "section 2"] == pytest.approx(
        views[0] / views[1], abs=0.02
    )
    passed = np.mean(["section 2" in path for path in arrived])
    assert wb.removal_costs(model, "section 1").loc[1, "section 2"] == pytest.approx(passed, abs=0.02)


def test_goal_chances_requires_end_state_and_known_goal():
    sessions = wb.Sessions.from_lists([["a", "b"], ["b"]])
    with pytest.raises(ValueError, match="end_state=True"):
        wb.goal_chances(wb.MarkovMixture(1).fit(sessions), "b")
    with pytest.raises(ValueError, match="no category 'order'"):
        wb.goal_chances(wb.MarkovMixture(1, end_state=True).fit(sessions), "order")


@pytest.mark.parametrize("cluster_count", [1, 2])
def test_rare_dead_end_has_low_goal_probability(cluster_count):
    lists = [["ads", "mail", "buy"]] * 30 + [["ads"]] * 2500 + [["mail"]] * 1500 + [["seo", "ads"]] * 900
    lists += [["seo", "buy"]] * 20 + [["seo"]] * 1000 + [["radio"]] * 3 + [["print"]]
    sessions = wb.Sessions.from_lists(lists)
    model = wb.MarkovMixture(cluster_count, end_state=True).fit(sessions)
    probabilities = model.weights_ @ wb.goal_chances(model, "buy")
    assert probabilities[["radio", "print"]].max() < 50 / len(sessions) < probabilities["mail"]
