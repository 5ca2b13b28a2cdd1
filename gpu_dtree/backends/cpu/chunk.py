"""A few nodes' candidate columns, sorted a cache-sized block at a time.

Arrays by position have an entry for each of the chunk's rows, grouped by node. Entry p stands for the
split *after* position p.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpu_dtree import criteria
from gpu_dtree.arrays import spans, values_per_pass
from gpu_dtree.backends.cpu.class_terms import ClassTerms
from gpu_dtree.backends.cpu.columns import Columns
from gpu_dtree.backends.cpu.level import Rows
from gpu_dtree.params import TargetKind
from gpu_dtree.records import Nodes


class Query(NamedTuple):
    """Nodes to search. `rows` has each one's rows in turn."""

    columns: Columns
    term_table: np.ndarray | None
    random_ties: bool
    """Otherwise the earliest candidate wins a tie."""
    nodes: Nodes
    rows: Rows
    candidates: np.ndarray | None

    def part(self, nodes: np.ndarray | slice, positions: np.ndarray | slice) -> "Query":
        candidates = None if self.candidates is None else self.candidates[nodes]
        return self._replace(nodes=self.nodes[nodes], rows=self.rows.take(positions), candidates=candidates)


class Block(NamedTuple):
    """Some candidates of a chunk, a row for each: a column in order within every node."""

    candidates: np.ndarray
    order: np.ndarray
    """Which of the chunk's rows stands at each position."""
    ends_value: np.ndarray

    def part(self, wanted: np.ndarray) -> "Block":
        return self if wanted.all() else Block(*(array[wanted] for array in self))


class Scored(NamedTuple):
    """Splits in a block, with their exact scores."""

    member: np.ndarray
    """The index in the block's `candidates`."""
    position: np.ndarray
    score: np.ndarray


class Chunk:
    def __init__(self, query: Query) -> None:
        self.query, self.columns, self.nodes, self.rows = query, query.columns, query.nodes, query.rows
        self.params, self.sizes = self.nodes.params, self.nodes.n_rows.copy()
        self.criterion = criteria.get(self.params.criterion)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.last = self.starts + self.sizes - 1
        self.node = np.arange(len(self.nodes)).repeat(self.sizes)
        self.first = self.starts.repeat(self.sizes)
        self.left_rows = np.arange(1, len(self.node) + 1) - self.first
        self.n_candidates = len(self.columns.map) if query.candidates is None else query.candidates.shape[1]

    def gather(self, candidates: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A cacheful of `candidates` at a time, with the ranks of the rows in each."""
        for some in spans(len(candidates), values_per_pass(np) // len(self.node)):
            yield candidates[some], self._ranks.take(candidates[some], axis=0)

    def sort(self, candidates: np.ndarray, ranks: np.ndarray) -> Block:
        """Keys that carry their place sort faster than an argsort."""
        blank, place_bits = self._blank_keys
        keys = np.left_shift(ranks, place_bits, dtype=blank.dtype)
        keys |= blank
        keys.sort(axis=1)
        order = np.bitwise_and(keys, (1 << place_bits) - 1, dtype=np.int64)
        if len(self.nodes) > 1:
            order += self.first
        keys >>= place_bits
        if self.columns.is_grouped:
            ranks = keys & (1 << self.columns.rank_bits) - 1
            keys = self.columns.groups(ranks, self.column_of(candidates[:, None], self.node))
        ends_value = np.empty(keys.shape, bool)
        np.not_equal(keys[:, 1:], keys[:, :-1], out=ends_value[:, :-1])
        ends_value[:, self.last] = True
        return Block(candidates, order, ends_value)

    def column_of(self, candidates: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """The sorted columns that `nodes` have for `candidates`. The two broadcast."""
        return candidates if self.query.candidates is None else self.query.candidates[nodes, candidates]

    def direction_of(self, candidates: np.ndarray, nodes: np.ndarray) -> np.ndarray | None:
        """As `column_of`, for the directions of monotonic constraints; None if there are none."""
        if self.params.monotonic_cst is None:
            return None
        direction = self.columns.map.direction[self.column_of(candidates, nodes)]
        return direction if direction.any() else None

    @cached_property
    def addends(self) -> np.ndarray:
        """What each row adds to each channel, for two classes or regression."""
        targets, weight = self.rows.fixed_target.astype(np.int64, copy=False), self.rows.fixed_weight
        return (
            targets * weight
            if self.params.target_kind is TargetKind.BINARY and weight is not None
            else targets
        )

    @cached_property
    def class_terms(self) -> ClassTerms:
        return ClassTerms(self.nodes, self.rows, self.node, self.query.term_table)

    @cached_property
    def fewer_rows(self) -> np.ndarray:
        """The rows on the smaller side of the split after each position."""
        return np.minimum(self.left_rows, self.sizes.repeat(self.sizes) - self.left_rows).astype(np.int32)

    @cached_property
    def _ranks(self) -> np.ndarray:
        columns = None if self.query.candidates is None else self.query.candidates.T
        if columns is not None and len(self.nodes) > 1:
            columns = columns.repeat(self.sizes, axis=1)
        return self.columns.gather(self.rows.row, columns)

    @cached_property
    def _blank_keys(self) -> tuple[np.ndarray, int]:
        """Sort keys of (node, rank, place in the node) with the rank left blank, and the bits of a place."""
        place_bits = int(self.sizes.max() - 1).bit_length()
        low_bits = place_bits + self.columns.rank_bits
        blank = self.node << low_bits | self.left_rows - 1
        return blank.astype(np.uint32) if (
            len(self.nodes) - 1
        ).bit_length() + low_bits <= 32 else blank, place_bits
