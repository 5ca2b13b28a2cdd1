"""A few nodes' lists, sorted and scored a cache-sized block at a time.

Arrays by position have one column for each of the chunk's rows, grouped by node. Column p stands
for the cut *after* position p.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpu_dtree.arrays import cells_per_pass, spans
from gpu_dtree.backends import criteria
from gpu_dtree.backends.cpu.class_terms import ClassTerms
from gpu_dtree.backends.cpu.ranks import Ranks
from gpu_dtree.backends.cpu.tally import Samples
from gpu_dtree.backends.nominal import Runs, rearrange
from gpu_dtree.backends.records import Nodes
from gpu_dtree.backends.task import Kind

EVERYWHERE = slice(None)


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


class Chunk:
    def __init__(self, query: Query) -> None:
        self.ranks, term_table, self.random_ties, nodes, samples, self.lists, self.min_mass = query
        self.nodes, self.samples, self.task = nodes, samples, nodes.task
        self.sizes = nodes.rows.copy()
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.node = np.arange(len(nodes)).repeat(self.sizes)
        self.first = self.starts.repeat(self.sizes)
        self.left_rows = np.arange(1, len(self.node) + 1) - self.first
        right_rows = self.sizes.repeat(self.sizes) - self.left_rows
        self.allowed = np.minimum(self.left_rows, right_rows) >= self.task.min_samples_leaf
        self.last = self.starts + self.sizes - 1
        if self.task.kind is Kind.CLASSES:
            self.class_terms = ClassTerms(nodes, samples, self.node, term_table)

    def blocks(self) -> Iterator["Block"]:
        every = np.arange(len(self.ranks.lists))[:, None]
        named = None if self.lists is None else self.lists.T
        if named is not None and len(self.nodes) > 1:
            named = named.repeat(self.sizes, axis=1)
        ranks = self.ranks.gather(self.samples.rows, named)
        lists = every if named is None else named
        for slots in spans(len(ranks), cells_per_pass(np) // len(self.node)):
            yield Block(self, slots, lists[slots], ranks[slots])

    def running_sums(self, values: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """Sum `values` in place along each list, starting afresh at each node. A node's sum is `totals`."""
        values[..., self.starts[1:]] -= totals[..., :-1]
        return np.cumsum(values, axis=-1, out=values)

    @cached_property
    def amounts(self) -> np.ndarray:
        """What each sample adds to each channel, for two classes or means."""
        amounts, mass = self.samples.amounts.astype(np.int64, copy=False), self.samples.mass
        return amounts * mass if self.task.kind is Kind.BINARY and mass is not None else amounts

    @cached_property
    def key_layout(self) -> tuple[np.ndarray, int]:
        """Sort keys with the rank left blank, and where it goes: (node, rank, place in the node)."""
        place_bits = int(self.sizes.max() - 1).bit_length()
        bits = place_bits + self.ranks.bits + (len(self.nodes) - 1).bit_length()
        blank = self.node << (place_bits + self.ranks.bits) | self.left_rows - 1
        return blank.astype(np.uint32 if bits <= 32 else np.int64), place_bits


class Block:
    """Some slots of a chunk, each a list in order within every node."""

    def __init__(self, chunk: Chunk, slots: slice, lists: np.ndarray, ranks: np.ndarray) -> None:
        self.chunk, self.slots, self.lists = chunk, slots, lists
        blank, place_bits = chunk.key_layout
        keys = np.left_shift(ranks, place_bits, dtype=blank.dtype)
        keys |= blank
        keys.sort(axis=1)
        self.order = np.bitwise_and(keys, (1 << place_bits) - 1, dtype=np.int64)
        """Which of the chunk's samples stands at each position."""
        if len(chunk.nodes) > 1:
            self.order += chunk.first
        keys >>= place_bits
        if chunk.ranks.grouped:
            keys = chunk.ranks.groups(keys & (1 << chunk.ranks.bits) - 1, lists)
        self.ends_value = np.empty(keys.shape, bool)
        np.not_equal(keys[:, 1:], keys[:, :-1], out=self.ends_value[:, :-1])
        self.ends_value[:, chunk.last] = True
        if len(chunk.ranks.lists.nominal_lists):
            self._rearrange_levels()

    def scores(self, at: np.ndarray | slice = EVERYWHERE, estimate: bool = False) -> np.ndarray:
        """The score of each slot's cut at some positions. An estimate takes NumPy's own logarithm."""
        chunk, task = self.chunk, self.chunk.task
        node = chunk.node[at]
        left_mass, mass = self._left_mass[..., at], chunk.nodes.mass[node]
        valid = self.ends_value[:, at] & chunk.allowed[at]
        if chunk.min_mass is not None:
            valid &= np.minimum(left_mass, mass - left_mass) >= chunk.min_mass[node]
        with np.errstate(divide="ignore", invalid="ignore"):  # nothing is right of a node's last row
            if task.kind is Kind.CLASSES:
                scores = chunk.class_terms.scores([sums[..., at] for sums in self._sums], left_mass, node)
            else:
                channels = (
                    criteria.channel_of(chunk.nodes, index, sums[:, at], lambda array: array[node])
                    for index, sums in enumerate(self._sums)
                )
                scores = criteria.channel_score(
                    task, channels, left_mass, mass, np.log if estimate else criteria.log
                )
        return np.where(valid, scores, criteria.NO_CUT)

    @cached_property
    def _left_mass(self) -> np.ndarray:
        chunk = self.chunk
        if chunk.samples.mass is None:
            return chunk.left_rows
        return chunk.running_sums(chunk.samples.mass.take(self.order), chunk.nodes.mass)

    @cached_property
    def _sums(self) -> list[np.ndarray]:
        chunk = self.chunk
        if chunk.task.kind is Kind.CLASSES:
            changes = chunk.class_terms.changes(self.order)
        else:
            changes = [
                (row.take(self.order), chunk.nodes.totals[:, c]) for c, row in enumerate(chunk.amounts)
            ]
        return [chunk.running_sums(values, totals) for values, totals in changes]

    def _rearrange_levels(self) -> None:
        """The twin of kernels/nominal.cu."""
        chunk = self.chunk
        nominal = chunk.ranks.lists.nominal[self.lists]
        slots = np.flatnonzero(nominal.any(axis=1))
        if not len(slots):
            return
        order, ends_value = self.order[slots].ravel(), self.ends_value[slots]
        ends_run = ends_value & nominal[slots]
        ends_run[:, chunk.last] = True
        edges = np.concatenate([[0], np.flatnonzero(ends_run) + 1])
        position = edges[:-1] % len(chunk.node)
        runs = Runs(
            edges,
            chunk.node[position],
            position == chunk.first[position],
            lambda span: self._add_up_runs(order, edges[span.start : span.stop + 1]),
        )
        moves = (rearrange(chunk.nodes, chunk.min_mass, runs) - edges[:-1]).repeat(np.diff(edges))
        moves += np.arange(len(order))
        for matrix, flat in (self.order, order), (self.ends_value, ends_value.ravel()):
            moved = np.empty_like(flat)
            moved[moves] = flat
            matrix[slots] = moved.reshape(len(slots), -1)

    def _add_up_runs(self, order: np.ndarray, edges: np.ndarray) -> np.ndarray:
        chunk, n_runs = self.chunk, len(edges) - 1
        order, starts = order[edges[0] : edges[-1]], edges[:-1] - edges[0]
        mass = None if chunk.samples.mass is None else chunk.samples.mass.take(order)
        sums = np.zeros((1 + chunk.task.n_channels, n_runs), np.int64)
        sums[0] = np.diff(edges) if mass is None else np.add.reduceat(mass, starts)
        if chunk.task.kind is not Kind.CLASSES:
            sums[1:] = np.add.reduceat(chunk.amounts.take(order, axis=1), starts, axis=1)
            return sums
        run = np.arange(n_runs, 2 * n_runs).repeat(np.diff(edges))
        for labels in chunk.samples.amounts:
            np.add.at(sums.ravel(), labels.take(order) * np.int64(n_runs) + run, 1 if mass is None else mass)
        return sums
