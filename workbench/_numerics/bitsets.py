"""Apriori on arrays: candidate itemsets, and their support as a bitwise AND and a population count."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from workbench._numerics.sparse_rows import compute_offsets, concatenate_ranges
from workbench._utils.tasks import map_blocks

WORDS_PER_BLOCK = 2**19
CANDIDATES_PER_BATCH = 50_000


def pack_baskets(block: Any, column_order: np.ndarray) -> np.ndarray:
    """Return (n_users, n_words) uint64 with a bit per non-zero column, in the bit order of `np.packbits`."""
    is_visited = block.astype(bool, copy=False).T
    is_visited = np.ascontiguousarray(is_visited.toarray() if sparse.issparse(is_visited) else is_visited)
    packed = np.zeros((-(-len(is_visited) // 64) * 8, block.shape[0]), np.uint8)
    for bit in range(8):
        topic_rows: np.ndarray = is_visited.view(np.uint8)[column_order[bit::8]]
        packed[: len(topic_rows)] |= topic_rows * np.uint8(128 >> bit)
    return np.stack(list(packed), axis=1).view(np.uint64)


def deduplicate_baskets(baskets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct baskets, sorted by their first topics, and the number of users of each."""
    if baskets.shape[1] > 1:  # Beyond 64 topics, deduplication costs more than it saves.
        return baskets, np.ones(len(baskets), np.int64)
    unique_baskets, user_counts = np.unique(baskets.view(">u8").astype(np.uint64), return_counts=True)
    return unique_baskets.astype(">u8").view(np.uint64)[:, None], user_counts


def generate_candidates(
    itemsets: np.ndarray, subset_rows: np.ndarray, topic_count: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of the itemsets one topic larger whose subsets are all frequent.

    A batch is each candidate's last topic and the rows of its subsets. The last subset is its prefix.
    """
    if not itemsets.shape[1]:
        yield np.arange(topic_count), np.zeros((topic_count, 1), np.int64)
        return
    prefix_rows = subset_rows[:, -1]
    keys = prefix_rows * topic_count + itemsets[:, -1]  # Ascending.
    rows = np.arange(len(itemsets))
    partner_counts = np.searchsorted(prefix_rows, prefix_rows, side="right") - rows - 1
    batch_numbers = np.cumsum(partner_counts) // CANDIDATES_PER_BATCH
    for batch in np.split(rows, np.flatnonzero(np.diff(batch_numbers)) + 1):
        # Join each itemset with the later ones that differ only in their last topic.
        first_rows = np.repeat(batch, partner_counts[batch])
        second_rows = concatenate_ranges(batch + 1, partner_counts[batch])
        last_topics = itemsets[second_rows, -1]
        # Prune candidates that have an infrequent subset.
        subset_keys = subset_rows[first_rows] * topic_count + last_topics[:, None]
        subsets = np.searchsorted(keys, subset_keys).clip(max=len(keys) - 1)
        is_candidate = (keys[subsets] == subset_keys).all(axis=1)
        yield last_topics[is_candidate], np.column_stack([subsets, first_rows])[is_candidate]


class TopicBitsets(NamedTuple):
    """One bitset of baskets per topic. A basket of five users is a bit of weight 1 and a bit of weight 4."""

    words: np.ndarray  # (n_topics, n_words), in sections of equal weight
    section_starts: np.ndarray
    section_weights: np.ndarray

    @classmethod
    def from_baskets(
        cls, baskets: np.ndarray, user_counts: np.ndarray, topic_count: int, min_size: int
    ) -> TopicBitsets:
        """Transpose the baskets that have at least `min_size` topics."""
        user_counts = user_counts * (np.bitwise_count(baskets).sum(axis=1) >= min_size)
        sections = {0: np.zeros((topic_count, 1), np.uint64)}  # Keeps the shape if no basket remains.
        for exponent in range(int(user_counts.max()).bit_length()):
            rows = np.flatnonzero(user_counts & 2**exponent)
            if len(rows):
                padded = np.zeros((baskets.shape[1] * 8, -(-len(rows) // 64) * 64), np.uint8)
                padded[:, : len(rows)] = baskets[rows].view(np.uint8).T
                bitsets = [
                    np.packbits(padded[topic // 8] & (128 >> topic % 8)) for topic in range(topic_count)
                ]
                sections[2**exponent] = np.array(bitsets).view(np.uint64)
        offsets = compute_offsets(np.array([section.shape[1] for section in sections.values()]))
        return cls(np.hstack(list(sections.values())), offsets[:-1], np.array(list(sections)))

    def count_users(
        self, itemsets: np.ndarray, prefix_indices: np.ndarray, last_topics: np.ndarray
    ) -> np.ndarray:
        """Return, for each i, the users of all of `itemsets[prefix_indices[i]]` and `last_topics[i]`."""
        block_size = max(WORDS_PER_BLOCK // self.words.shape[1], 1)

        def count_block(start: int) -> np.ndarray:
            indices = prefix_indices[start : start + block_size]
            is_new_prefix = np.append(True, indices[1:] != indices[:-1])  # Neighbors mostly share a prefix.
            prefixes = itemsets[indices[is_new_prefix]].T
            # Skip the words that have no user of any prefix's first two topics.
            is_new_pair = np.append(True, np.diff(prefixes[:2]).any(axis=0))
            is_used = np.bitwise_and.reduce(self.words[prefixes[:2, is_new_pair]], axis=0).any(axis=0)
            is_used[self.section_starts] = True
            words = self.words.compress(is_used, axis=1)
            section_starts = is_used.cumsum()[self.section_starts] - 1
            prefix_words = np.bitwise_and.reduce(words.take(prefixes, axis=0), axis=0)
            intersections = words.take(last_topics[start : start + block_size], axis=0)
            intersections &= prefix_words.take(is_new_prefix.cumsum() - 1, axis=0)
            bit_counts = np.add.reduceat(
                np.bitwise_count(intersections), section_starts, axis=1, dtype=np.uint32
            )
            return bit_counts @ self.section_weights

        blocks = map_blocks(count_block, range(0, len(prefix_indices), block_size))
        return np.concatenate([np.empty(0, np.int64), *blocks])
