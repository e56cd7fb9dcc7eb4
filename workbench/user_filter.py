"""The FILTER: four steps that remove noise from the matrix of users by topics (Corsini et al., section 3)."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from workbench._numerics.sparse_rows import repeat_per_entry, sum_rows
from workbench._utils.count_tables import (
    build_count_table,
    check_count_table,
    convert_block_to_sparse,
    is_at_least,
    is_more_than,
    map_count_blocks,
)
from workbench._utils.display import Result, get_source, render_summary
from workbench._utils.tasks import map_blocks
from workbench._utils.validation import InsufficientDataError, check_number

PAPER_ALPHAS = frozendict(alpha1=4, alpha2=0.05, alpha3=0.00005, alpha5=0.70)
# The rows of the ledger, and the advice for when one leaves no user.
STEP_ADVICE = frozendict(
    {
        "start": "counts is all zeros.",
        "occasional users": "Decrease alpha1.",
        "occasional accesses": "Decrease alpha2.",
        "rare topics": "Decrease alpha3.",
        "focused users": "No user has two topics: decrease alpha1, alpha2 or alpha3, or use finer topics.",
        "undecided users": "Increase alpha5 or decrease alpha2.",
    }
)


class UserBlock(NamedTuple):
    """A block of users between two steps."""

    indices: np.ndarray  # (n_users,) row indices in the original block
    counts: sparse.csr_array  # (n_users, n_topics) accesses
    totals: np.ndarray  # (n_users,) accesses before step 2
    other: np.ndarray  # (n_users,) accesses moved to the virtual topic Other

    @classmethod
    def from_counts(cls, counts: sparse.csr_array) -> UserBlock:
        return cls(np.arange(counts.shape[0]), counts, sum_rows(counts), np.zeros(counts.shape[0]))

    def select(self, mask: np.ndarray) -> UserBlock:
        indices = np.flatnonzero(mask)
        return UserBlock._make(field[indices] for field in self)

    def keep_entries(self, mask: np.ndarray) -> UserBlock:
        counts = self.counts.copy()
        counts.data *= mask
        counts.eliminate_zeros()
        return self._replace(counts=counts)


def _remove_occasional_users(users: UserBlock, alpha1: float) -> UserBlock:
    """Section 3.1: remove users with fewer than α1 accesses."""
    return users.select(is_at_least(users.totals, 1, alpha1))


def _remove_occasional_accesses(users: UserBlock, alpha2: float) -> UserBlock:
    """Section 3.2: move each count below α2 of the user's total to Other."""
    totals = repeat_per_entry(users.counts, users.totals)
    users = users.keep_entries(is_at_least(users.counts.data, totals, alpha2))
    return users._replace(other=users.totals - sum_rows(users.counts))


def _find_common_topics(blocks: list[UserBlock], alpha3: float) -> np.ndarray:
    """Section 3.3: keep the topics that more than α3 of the users access."""
    user_count = sum(len(users.indices) for users in blocks)
    return is_more_than(_count_topic_users(blocks), user_count, alpha3)


def _remove_focused_users(users: UserBlock, alpha5: float) -> UserBlock:
    """Section 3.4: remove users with fewer than two topics, unless they count as undecided."""
    return users.select((np.diff(users.counts.indptr) >= 2) | is_more_than(users.other, users.totals, alpha5))


def _remove_undecided_users(users: UserBlock, alpha5: float) -> UserBlock:
    """Section 3.4: remove users whose Other is more than α5 of their total."""
    return users.select(~is_more_than(users.other, users.totals, alpha5))


def apply_filter(
    blocks: list[UserBlock], alpha1: float, alpha2: float, alpha3: float, alpha5: float
) -> tuple[list[UserBlock], np.ndarray, list[tuple[int, float]]]:
    """Return the remaining users, the mask of remaining topics, and (users, accesses) after each step."""
    sizes = [_count_users_and_accesses(blocks)]

    def apply_step(step: partial[UserBlock]) -> None:
        nonlocal blocks
        blocks = map_blocks(step, blocks)
        sizes.append(_count_users_and_accesses(blocks))

    apply_step(partial(_remove_occasional_users, alpha1=alpha1))
    apply_step(partial(_remove_occasional_accesses, alpha2=alpha2))
    is_common = _find_common_topics(blocks, alpha3)
    apply_step(partial(_remove_rare_topics, is_common=is_common))
    apply_step(partial(_remove_focused_users, alpha5=alpha5))
    apply_step(partial(_remove_undecided_users, alpha5=alpha5))
    return blocks, is_common, sizes


def _remove_rare_topics(users: UserBlock, is_common: np.ndarray) -> UserBlock:
    return users if is_common.all() else users.keep_entries(is_common[users.counts.indices])


def _count_users_and_accesses(blocks: list[UserBlock]) -> tuple[int, float]:
    return sum(len(users.indices) for users in blocks), sum(users.counts.data.sum() for users in blocks)


def _count_topic_users(blocks: list[UserBlock]) -> np.ndarray:
    topic_count = blocks[0].counts.shape[1]
    return np.sum(
        map_blocks(lambda users: np.bincount(users.counts.indices, None, topic_count), blocks), axis=0
    )


@dataclass(frozen=True, eq=False, repr=False)
class FilteredUsers(Result):
    """The result of `filter_users`.

    Attributes
    ----------
    counts : DataFrame
        The remaining users and topics, without Other.
    ledger : DataFrame
        For the start and each step: the users, accesses and topics that are `removed` and `left`.
    topics : DataFrame
        The number of users of each topic `before` and `after` (the paper's Figures 1 and 2).
    dropped_topics : list
        The topics that step 3 removed.
    unfiltered : DataFrame
        The input counts.
    alphas : dict
        The thresholds, by name.
    """

    counts: pd.DataFrame
    ledger: pd.DataFrame
    topics: pd.DataFrame
    dropped_topics: list
    unfiltered: pd.DataFrame
    alphas: dict[str, float]
    source: str

    def __repr__(self) -> str:
        return f"<{self._summarize()} Data: {self.source}>"

    def _repr_html_(self) -> str:
        return render_summary(self._summarize(), self.source, self.ledger)

    def _summarize(self) -> str:
        before, after = self.ledger["users left"].iloc[[0, -1]]
        return f"The filter keeps {after:,} of {before:,} users ({after / before:.1%})."


def filter_users(
    counts: pd.DataFrame,
    alpha1: float = PAPER_ALPHAS["alpha1"],
    alpha2: float = PAPER_ALPHAS["alpha2"],
    alpha3: float = PAPER_ALPHAS["alpha3"],
    alpha5: float = PAPER_ALPHAS["alpha5"],
) -> FilteredUsers:
    """Keep the users and topics that can shape a profile. The defaults are the paper's, which has no α4.

    Parameters
    ----------
    counts : DataFrame of shape (n_users, n_topics)
        Each user's accesses to each topic, such as `sessions.counts()`. Sparse columns stay sparse.
    alpha1 : float
        Step 1 removes occasional users, who have fewer accesses than this.
    alpha2 : float
        Step 2 moves to Other each count that is less than this share of the user's total.
    alpha3 : float
        Step 3 removes topics that at most this share of the remaining users access.
    alpha5 : float
        Step 4 removes undecided users, whose Other is more than this share of their total, and focused users,
        who have fewer than two topics left. A user who is both counts as undecided.
    """
    alphas = {
        "alpha1": check_number("alpha1", alpha1, 0),
        "alpha2": check_number("alpha2", alpha2, 0, 1),
        "alpha3": check_number("alpha3", alpha3, 0, 1),
        "alpha5": check_number("alpha5", alpha5, 0, 1),
    }
    counts = check_count_table(counts)
    before = map_count_blocks(lambda block: UserBlock.from_counts(convert_block_to_sparse(block)), counts)
    after, is_common, sizes = apply_filter(before, **alphas)
    ledger = _build_ledger(sizes, is_common)

    topic_users = {"before": _count_topic_users(before), "after": _count_topic_users(after)}
    topics = pd.DataFrame(topic_users, counts.columns.rename("topic"))
    block_size = len(before[0].indices)
    indices = np.concatenate([users.indices + number * block_size for number, users in enumerate(after)])
    dtype = counts.iloc[:1].to_numpy().dtype
    matrix = sparse.vstack([users.counts for users in after], "csr", float if dtype.kind == "O" else dtype)
    matrix = matrix if is_common.all() else matrix[:, is_common]
    kept = build_count_table(matrix, counts.index[indices], counts.columns[is_common])
    kept.attrs = counts.attrs
    dropped_topics = list(counts.columns[~is_common])
    return FilteredUsers(
        kept, ledger, topics, dropped_topics, counts.copy(deep=False), alphas, get_source(counts)
    )


def _build_ledger(sizes: list[tuple[int, float]], is_common: np.ndarray) -> pd.DataFrame:
    remaining = pd.DataFrame(sizes, pd.Index(STEP_ADVICE, name="step"), ["users", "accesses"])
    if not remaining["users"].iloc[-1]:
        step = (remaining == 0).any(axis=1).idxmax()
        raise InsufficientDataError(f"The filter leaves no user after the step {step!r}. {STEP_ADVICE[step]}")
    if not (remaining["accesses"] % 1).any():
        remaining = remaining.astype(np.int64)
    remaining["topics"] = np.repeat([len(is_common), is_common.sum()], 3)
    columns = {}
    for name, values in remaining.items():
        columns[f"{name} removed"] = values.shift(fill_value=values.iloc[0]) - values
        columns[f"{name} left"] = values
    return pd.DataFrame(columns)
