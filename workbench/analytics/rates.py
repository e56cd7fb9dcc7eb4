"""The rate table: successes and sessions at risk, summed by visitor or by day."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from workbench._numerics.sparse_rows import SESSIONS_PER_BLOCK, build_count_matrix, build_indicator_matrix
from workbench._utils.tasks import map_blocks
from workbench.analytics.counts import (
    encode_steps,
    find_goal_only_sessions,
    get_end_categories,
    get_step_mask,
)
from workbench.analytics.grouping import ENDS, Grouping
from workbench.sessions import Sessions

BOUNCE = "left after one view"
MAX_STEPS = 2_000  # Only the most common steps become rates.


class RateCounts(NamedTuple):
    """Sums over visitors, each with x successes in m sessions at risk. All arrays have the same shape.

    The pair counts are of ordered pairs of one visitor's sessions. They give the intraclass correlation.
    """

    successes: np.ndarray  # Σ x
    success_pairs: np.ndarray  # Σ x (x - 1)
    mixed_pairs: np.ndarray  # Σ x (m - 1)
    at_risk: np.ndarray  # Σ m
    pairs: np.ndarray  # Σ m (m - 1)
    visitors: np.ndarray  # The number of visitors with m > 0.

    @property
    def rate(self) -> np.ndarray:
        """Σ x / Σ m, or 0 without sessions at risk."""
        return self.successes / np.maximum(self.at_risk, 1)

    def add(self, other: RateCounts) -> RateCounts:
        return RateCounts(*map(np.add, self, other, strict=True))

    def subtract(self, other: RateCounts) -> RateCounts:
        return RateCounts(*map(np.subtract, self, other, strict=True))

    def select(self, index: object) -> RateCounts:
        return RateCounts(*(values[index] for values in self))  # type: ignore[call-overload]


def _sum_by_cell(cells: np.ndarray, values: np.ndarray, cell_count: int) -> np.ndarray:
    if cell_count == 1:  # Faster than bincount.
        return values.sum(keepdims=True).astype(float)
    return np.bincount(cells, values, cell_count)


class SuccessSums(NamedTuple):
    successes: np.ndarray  # Σ x
    pairs: np.ndarray  # Σ x (x - 1)
    mixed_pairs: np.ndarray  # Σ x (m - 1)


def sum_successes(
    cells: np.ndarray, successes: np.ndarray, at_risk: np.ndarray, cell_count: int
) -> SuccessSums:
    """Return the sums for each cell, given each visitor's cell, x and m."""
    successes = successes.astype(np.int64, copy=False)
    terms = successes, successes * (successes - 1), successes * (at_risk - 1)
    return SuccessSums._make(_sum_by_cell(cells, term, cell_count) for term in terms)


class AtRiskSums(NamedTuple):
    sessions: np.ndarray  # Σ m
    pairs: np.ndarray  # Σ m (m - 1)
    visitors: np.ndarray


def sum_at_risk(cells: np.ndarray, at_risk: np.ndarray, cell_count: int) -> AtRiskSums:
    """Return the sums for each cell, given each visitor's cell and m."""
    terms = at_risk, at_risk * (at_risk - np.int64(1)), at_risk > 0
    return AtRiskSums._make(_sum_by_cell(cells, term, cell_count) for term in terms)


def index_members(
    visitors: np.ndarray, groups: np.ndarray, group_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each session's member index and each member's group. A member is a (visitor, group) pair."""
    if group_count == 1:
        return visitors, np.zeros(visitors.max(initial=-1) + 1, int)
    members, keys = pd.factorize(visitors * group_count + groups)
    return members, keys % group_count


@dataclass(frozen=True)
class RateTable:
    """F rates of n sessions.

    Attributes
    ----------
    rates : DataFrame
        For each rate: its `kind`, `what` it counts, and the categories that it goes `from` and `to`.
    successes : csr_array of shape (n, F)
    at_risk : csr_array of shape (n, B)
        The denominators, which rates share. The first V mark the sessions that viewed each category.
    denominators : ndarray of shape (F,)
        Each rate's column in `at_risk`.
    visitors : ndarray of shape (n,)
    """

    rates: pd.DataFrame
    successes: sparse.csr_array
    at_risk: sparse.csr_array
    denominators: np.ndarray
    visitors: np.ndarray

    def sum_by_day(self, days: np.ndarray, day_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the (day_count, F) successes and sessions at risk. Sessions of day -1 are omitted."""
        indicator = build_indicator_matrix(days + 1, day_count + 1)[1:]
        at_risk = (indicator @ self.at_risk).toarray()
        return (indicator @ self.successes).toarray(), at_risk[:, self.denominators]

    def sum_by_visitor(self, groups: np.ndarray, group_count: int) -> RateCounts:
        """Return counts of shape (group_count, F). Sessions of group -1 are omitted."""
        row_count = group_count + 1
        members, member_groups = index_members(self.visitors, groups + 1, row_count)
        indicator = build_indicator_matrix(members, len(member_groups))
        rate_count = len(self.rates)

        def sum_block(start: int) -> RateCounts:
            block = slice(start, start + SESSIONS_PER_BLOCK)
            rows = indicator[block]
            block_groups = member_groups[block]
            successes = (rows @ self.successes).tocoo()
            at_risk = rows @ self.at_risk
            totals = at_risk[successes.row, self.denominators[successes.col]]
            cells = successes.col * row_count + block_groups[successes.row]
            numerators = sum_successes(cells, successes.data, totals, rate_count * row_count)
            entries = at_risk.tocoo()
            cells = entries.col * row_count + block_groups[entries.row]
            denominators = sum_at_risk(cells, entries.data, at_risk.shape[1] * row_count)
            return RateCounts(
                *(sums.reshape(-1, row_count).T for sums in numerators),
                *(sums.reshape(-1, row_count)[self.denominators].T for sums in denominators),
            )

        blocks = map_blocks(sum_block, range(0, len(member_groups), SESSIONS_PER_BLOCK))
        return reduce(RateCounts.add, blocks).select(slice(1, None))


def build_rate_table(
    sessions: Sessions, goals: Sequence[str], segments: Grouping | None, kind: str
) -> RateTable:
    """Return the goal, entry, step, exit and segment rates, for a comparison of groups of this `kind`.

    Rates that such groups determine are omitted. By entry or exit, the sessions that begin or end at a goal
    are not at risk of reaching it. By segment, those with only goal views are not.
    """
    names = sessions.categories
    size = len(names) + 1
    mark_views = partial(build_count_matrix, offsets=np.append(sessions.starts, sessions.n_views), dtype=bool)
    mark_sessions = partial(build_count_matrix, offsets=np.arange(len(sessions) + 1), dtype=bool)

    cells = encode_steps(sessions)
    step_counts = np.bincount(cells)[: size * len(names)]
    steps = np.argsort(-step_counts, kind="stable")[: min(MAX_STEPS, np.count_nonzero(step_counts))]
    step_columns = np.full(size**2, len(steps), np.int32)
    step_columns[steps] = np.arange(len(steps))
    step_names = [(names[step // size], names[step % size]) for step in steps]

    viewed = mark_views(sessions.codes, column_count=len(names))
    goal_codes = [get_step_mask(names, goal).argmax() for goal in goals]
    is_eligible = np.ones((len(sessions), len(goals)), bool)
    if kind in ENDS:
        is_eligible = get_end_categories(sessions, kind)[:, None] != goal_codes
    if kind == "segment":
        is_eligible[find_goal_only_sessions(sessions)] = False

    rows: list[tuple] = [("goal", f"reached {goal}", None, goal) for goal in goals]
    rows += [("step", f"went from {source} to {target}", source, target) for source, target in step_names]
    successes = [
        viewed[:, goal_codes].multiply(is_eligible),
        mark_views(step_columns[cells], column_count=len(steps) + 1)[:, :-1],
    ]
    if kind != "exit":
        rows += [("exit", BOUNCE, None, None), *(("exit", f"left from {name}", name, None) for name in names)]
        successes.append(mark_sessions(sessions.lengths == 1, column_count=2)[:, 1:])
        successes.append(mark_sessions(get_end_categories(sessions, "exit"), column_count=len(names)))
    if kind != "entry":
        rows += [("entry", f"entered at {name}", None, name) for name in names]
        successes.append(mark_sessions(get_end_categories(sessions, "entry"), column_count=len(names)))
    if segments is not None and kind not in (*ENDS, "segment"):
        rows += [("segment", f"were in segment {name}", None, None) for name in segments.names]
        successes.append(mark_sessions(segments.indices, column_count=len(segments.names)))

    rates = pd.DataFrame(rows, columns=["kind", "what", "from", "to"])
    denominators = pd.Index(names).get_indexer(rates["from"]) % size
    denominators[: len(goals)] = size + np.arange(len(goals))
    at_risk = [viewed, mark_sessions(np.zeros(len(sessions)), column_count=1), sparse.csr_array(is_eligible)]
    stack = partial(sparse.hstack, format="csr", dtype=np.int32)
    return RateTable(
        rates,
        stack([part.tocsr() for part in successes]),
        stack(at_risk),
        denominators,
        sessions.visitors()[0],
    )
