"""The forward-backward and Viterbi recursions (Rabiner, 1989), run on many sequences at once.

Sequences are sorted by descending length, so those that reach a position are a prefix, and one array
operation advances them all. Arrays have the shape (K clusters, S states, n).

A few long sequences would take one such operation per view. They are therefore cut into *chunks*, which run
side by side. Each chunk's transfer matrix carries α and β across it, so the result is exact.
"""

from itertools import pairwise
from math import isqrt
from typing import NamedTuple

import numpy as np

from workbench._numerics.sparse_rows import compute_offsets, concatenate_ranges

MIN_SPLIT_LENGTH = 64
STEP_OVERHEAD = 2_500  # The interpreter's time per position, in updates of a transfer matrix entry.


class HiddenChains(NamedTuple):
    """Positive probabilities of K hidden Markov models, or the expected counts that estimate them."""

    weights: np.ndarray  # (K,)
    initial: np.ndarray  # (K, S)
    transitions: np.ndarray  # (K, S, S)
    emissions: np.ndarray  # (K, S, V)


class ForwardPass(NamedTuple):
    log_likelihoods: np.ndarray  # (K, n_sequences)
    alphas: np.ndarray  # (K, S, n_views) p(state | the views up to here)
    evidence: np.ndarray  # (K, S, n_views) p(view | state) / p(view | the earlier views)
    entries: np.ndarray  # (K, S, n_chunks) α before each chunk; 0 before a sequence's first
    exits: np.ndarray  # (K, S, n_chunks) β at each chunk's last view


def order_by_position(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, list[slice]]:
    """Return the view indices, position by position, and each position's slice. `lengths` must descend."""
    widths = np.searchsorted(-lengths, -np.arange(lengths[0]))
    view_indices = starts[concatenate_ranges(0, widths)] + np.repeat(np.arange(len(widths)), widths)
    return view_indices, [slice(*bounds) for bounds in pairwise(compute_offsets(widths).tolist())]


class SequenceBlock:
    """Sequences in `codes`, laid out for a model with `transition_count` = K x S x S."""

    def __init__(
        self, codes: np.ndarray, starts: np.ndarray, lengths: np.ndarray, transition_count: int
    ) -> None:
        longest = int(lengths.max())
        is_split = longest > MIN_SPLIT_LENGTH and lengths.sum() * transition_count < longest * STEP_OVERHEAD
        chunk_length = isqrt(longest) if is_split else longest
        chunk_counts = -(-lengths // chunk_length)
        sequences = np.repeat(np.arange(len(lengths)), chunk_counts)
        offsets = concatenate_ranges(0, chunk_counts) * chunk_length
        chunk_lengths = np.minimum(lengths[sequences] - offsets, chunk_length)

        order = np.argsort(-chunk_lengths, kind="stable")
        chunk_starts = starts[sequences] + offsets
        view_indices, self.positions = order_by_position(chunk_starts[order], chunk_lengths[order])
        self.codes = codes[view_indices].astype(np.intp)
        self.sequences = sequences[order]
        self.is_first = offsets[order] == 0
        ranks = np.argsort(order)
        chunks_by_depth = (
            np.flatnonzero(offsets == offset) for offset in range(chunk_length, longest, chunk_length)
        )
        self.links = [(ranks[chunks - 1], ranks[chunks]) for chunks in chunks_by_depth]

    def run_forward(self, chains: HiddenChains) -> ForwardPass:
        """α_t(j) ∝ b_j(x_t) Σ_i α_t-1(i) a_ij. The normalizing constants multiply to the likelihood."""
        evidence = chains.emissions.take(self.codes, axis=2)
        entries, exits = self._link_chunks(chains, evidence)
        transposed = chains.transitions.mT.copy()
        alphas = np.empty_like(evidence)
        log_likelihoods = np.zeros((len(evidence), len(self.sequences)))
        previous = entries
        for views in self.positions:
            width = views.stop - views.start
            current = np.matmul(transposed, previous[..., :width], out=alphas[..., views])
            if previous is entries:
                current += chains.initial[..., None] * self.is_first
            current *= evidence[..., views]
            scales = 1 / current.sum(axis=1, keepdims=True)
            current *= scales
            evidence[..., views] *= scales
            log_likelihoods[:, :width] -= np.log(scales[:, 0])
            previous = current
        totals = np.array([np.bincount(self.sequences, row) for row in log_likelihoods])
        return ForwardPass(totals, alphas, evidence, entries, exits)

    def run_backward(self, chains: HiddenChains, forward: ForwardPass, weights: np.ndarray) -> HiddenChains:
        """Return the expected counts, given the (K, n_sequences) `weights`. It overwrites `forward`.

        β_t-1(i) = Σ_j a_ij b_j(x_t) β_t(j), and the posterior of a state is α β.
        """
        betas = forward.exits * weights[:, None, self.sequences]
        pair_sums = np.zeros_like(chains.transitions)
        predecessors = [forward.entries, *(forward.alphas[..., views] for views in self.positions[:-1])]
        for views, previous in zip(reversed(self.positions), reversed(predecessors), strict=True):
            width = views.stop - views.start
            current = betas[..., :width]
            forward.alphas[..., views] *= current
            arrivals = forward.evidence[..., views] * current
            pair_sums += previous[..., :width] @ arrivals.mT
            np.matmul(chains.transitions, arrivals, out=current)
        posteriors = forward.alphas.reshape(-1, len(self.codes))
        emissions = [np.bincount(self.codes, row, chains.emissions.shape[2]) for row in posteriors]
        initial = np.sum(forward.alphas[..., self.positions[0]], axis=2, where=self.is_first)
        transitions = pair_sums * chains.transitions
        return HiddenChains(
            initial.sum(axis=1), initial, transitions, np.reshape(emissions, chains.emissions.shape)
        )

    def _link_chunks(self, chains: HiddenChains, evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return α before each chunk, and β at its last view."""
        entries = np.ones((*chains.initial.shape, len(self.sequences)))
        exits = entries.copy()
        if self.links:
            # transfers[k, i, j] ∝ p(the chunk's views, last state j | state i before it)
            transfers = np.where(
                self.is_first, chains.initial[:, None, :, None], chains.transitions[..., None]
            )
            for views in self.positions:
                current = transfers[..., : views.stop - views.start]
                predicted = chains.transitions.mT[:, None] @ current if views.start else current
                predicted *= evidence[:, None, :, views]
                np.multiply(predicted, 1 / predicted.sum(axis=(1, 2), keepdims=True), out=current)
            for earlier, later in self.links:
                alphas = np.einsum("kin,kijn->kjn", entries[..., earlier], transfers[..., earlier])
                entries[..., later] = alphas / alphas.sum(axis=1, keepdims=True)
            for earlier, later in reversed(self.links):
                betas = np.einsum("kijn,kjn->kin", transfers[..., later], exits[..., later])
                exits[..., earlier] = betas / np.sum(betas * entries[..., later], axis=1, keepdims=True)
        return entries * ~self.is_first, exits


def run_viterbi(chains: HiddenChains, cluster: int, codes: np.ndarray, positions: list[slice]) -> np.ndarray:
    """Return the most probable state path of each sequence. `codes` follows `order_by_position`."""
    log_transitions = np.log(chains.transitions[cluster])
    scores = np.log(chains.emissions[cluster]).T[codes]  # Becomes δ, of shape (n_views, S).
    scores[positions[0]] += np.log(chains.initial[cluster])
    # Each position, beside the previous views of the same sequences.
    steps = [(slice(old.start, old.start + new.stop - new.start), new) for old, new in pairwise(positions)]
    for previous, views in steps:
        scores[views] += (scores[previous].T[:, None] + log_transitions[..., None]).max(axis=0).T
    states = scores.argmax(axis=1)
    for previous, views in reversed(steps):
        states[previous] = (scores[previous] + log_transitions.T[states[views]]).argmax(axis=1)
    return states
