"""A few nodes' lists, sorted a cache-sized block at a time.

Arrays by position have one column for each of the chunk's rows, grouped by node. Column p stands
for the cut *after* position p.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpu_dtree.arrays import spans, values_per_pass
from gpu_dtree.backends.cpu import radix
from gpu_dtree.backends.cpu.class_terms import ClassTerms
from gpu_dtree.backends.cpu.ranks import Ranks
from gpu_dtree.backends.cpu.tally import Samples
from gpu_dtree.backends.records import Nodes
from gpu_dtree.backends.task import Kind


class Query(NamedTuple):
    """Nodes to search. `samples` has each one's rows in turn."""

    ranks: Ranks
    term_table: np.ndarray | None
    random_ties: bool
    """Otherwise the earliest slot wins a tie."""
    nodes: Nodes
    samples: Samples
    lists: np.ndarray | None
    min_mass: np.ndarray | None

    def part(self, nodes: np.ndarray | slice, positions: np.ndarray | slice) -> "Query":
        return self._replace(
            nodes=Nodes(self.nodes.task, self.nodes.words[nodes]),
            samples=self.samples.take(positions),
            lists=None if self.lists is None else self.lists[nodes],
            min_mass=None if self.min_mass is None else self.min_mass[nodes],
        )


class Block(NamedTuple):
    """Some slots of a chunk, a row for each: a list in order within every node."""

    slots: np.ndarray
    order: np.ndarray
    """Which of the chunk's samples stands at each position."""
    ends_value: np.ndarray

    def part(self, rows: np.ndarray) -> "Block":
        return self if rows.all() else Block(*(array[rows] for array in self))


class Candidates(NamedTuple):
    """Cuts in a block, with their exact scores."""

    row: np.ndarray
    position: np.ndarray
    score: np.ndarray


class Chunk:
    def __init__(self, query: Query) -> None:
        (
            self.ranks,
            self._term_table,
            self.random_ties,
            self.nodes,
            self.samples,
            self._lists,
            self.min_mass,
        ) = query
        self.task, self.sizes = self.nodes.task, self.nodes.rows.copy()
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.last = self.starts + self.sizes - 1
        self.node = np.arange(len(self.nodes)).repeat(self.sizes)
        self.first = self.starts.repeat(self.sizes)
        self.left_rows = np.arange(1, len(self.node) + 1) - self.first
        self.n_slots = len(self.ranks.lists) if self._lists is None else self._lists.shape[1]
        self._key_bits = (len(self.nodes) - 1).bit_length() + self.ranks.bits

    def gather(self, slots: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A cacheful of `slots` at a time, with a row of the samples' ranks for each."""
        for some in spans(len(slots), values_per_pass(np) // len(self.node)):
            yield slots[some], self._cells.take(slots[some], axis=0)

    def sort(self, slots: np.ndarray, ranks: np.ndarray) -> Block:
        if radix.pays(len(self.node)):
            order, keys = radix.stable_order(ranks | self._node_keys, self._key_bits)
        else:
            order, keys = self._quicksort(ranks)
        if self.ranks.grouped:
            keys = self.ranks.groups(keys & (1 << self.ranks.bits) - 1, self.lists(slots[:, None], self.node))
        ends_value = np.empty(keys.shape, bool)
        np.not_equal(keys[:, 1:], keys[:, :-1], out=ends_value[:, :-1])
        ends_value[:, self.last] = True
        return Block(slots, order, ends_value)

    def lists(self, slots: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """The lists that `nodes` have in `slots`. The two broadcast."""
        return slots if self._lists is None else self._lists[nodes, slots]

    @cached_property
    def amounts(self) -> np.ndarray:
        """What each sample adds to each channel, for two classes or means."""
        amounts, mass = self.samples.amounts.astype(np.int64, copy=False), self.samples.mass
        return amounts * mass if self.task.kind is Kind.BINARY and mass is not None else amounts

    @cached_property
    def class_terms(self) -> ClassTerms:
        return ClassTerms(self.nodes, self.samples, self.node, self._term_table)

    @cached_property
    def has_room(self) -> np.ndarray:
        """Whether the cut after each position leaves enough rows on both sides."""
        right_rows = self.sizes.repeat(self.sizes) - self.left_rows
        return np.minimum(self.left_rows, right_rows) >= self.task.min_samples_leaf

    def _quicksort(self, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What `radix.stable_order` gives. Keys that carry their place sort faster than an argsort."""
        blank, place_bits = self._placed_keys
        keys = np.left_shift(ranks, place_bits, dtype=blank.dtype)
        keys |= blank
        keys.sort(axis=1)
        order = np.bitwise_and(keys, (1 << place_bits) - 1, dtype=np.int64)
        if len(self.nodes) > 1:
            order += self.first
        keys >>= place_bits
        return order, keys

    @cached_property
    def _cells(self) -> np.ndarray:
        lists = None if self._lists is None else self._lists.T
        if lists is not None and len(self.nodes) > 1:
            lists = lists.repeat(self.sizes, axis=1)
        return self.ranks.gather(self.samples.rows, lists)

    @cached_property
    def _node_keys(self) -> np.ndarray:
        """Sort keys of (node, rank), with the rank left blank."""
        return _narrowed(self.node << self.ranks.bits, self._key_bits)

    @cached_property
    def _placed_keys(self) -> tuple[np.ndarray, int]:
        """Sort keys of (node, rank, place in the node) with the rank left blank, and the bits of a place."""
        place_bits = int(self.sizes.max() - 1).bit_length()
        blank = self.node << (place_bits + self.ranks.bits) | self.left_rows - 1
        return _narrowed(blank, self._key_bits + place_bits), place_bits


def _narrowed(keys: np.ndarray, bits: int) -> np.ndarray:
    return keys.astype(np.uint32) if bits <= 32 else keys
