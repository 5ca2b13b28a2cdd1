"""Adding up new nodes and opening them (kernels/tally.cu)."""

from typing import NamedTuple

import cupy as cp
import numpy as np

from gpu_dtree.arrays import Array
from gpu_dtree.backends import criteria
from gpu_dtree.backends.cuda.launch import Stage
from gpu_dtree.backends.cuda.structs import ENTRY_BITS, Level, Lists, NodeTable, striped_threads
from gpu_dtree.backends.cuda.variants import task_defines
from gpu_dtree.backends.records import Cuts, Nodes
from gpu_dtree.backends.task import Kind, Roots, Task, Weighting


class Brood(NamedTuple):
    nodes: NodeTable
    n_rows: int
    start: Array
    node_of: Array
    entry: Array | None
    row: Array
    weight: Array | None
    target: Array


class Bounds(NamedTuple):
    words: Array
    width: int


class Layout(NamedTuple):
    places: Array
    n_sides: int
    per_side: int


class Opened(NamedTuple):
    """The nodes of a brood that stay open."""

    nodes: Nodes
    source: Array
    level: Level
    n_left: int
    """The rows of the left children among them."""


class Tally:
    def __init__(self, task: Task, n_rows: int) -> None:
        """No level will have more than `n_rows` rows."""
        self.task, self._stage = task, Stage("tally", **task_defines(task))
        self._terms = criteria.term_table(cp, task)
        id_bits = ENTRY_BITS - max(1, (task.n_channels - 1).bit_length())
        # The greatest id stays free, so that no route reads as DROPPED.
        self._class_in_entry = task.kind is not Kind.MEANS and task.n_outputs == 1 and n_rows < 1 << id_bits
        self.id_bits = id_bits if self._class_in_entry else ENTRY_BITS

    def roots(self, roots: Roots) -> tuple[Nodes, Brood]:
        nodes, n_rows = Nodes.zeros(cp, self.task, len(roots.sizes)), len(roots.rows)
        start = roots.sizes.cumsum() - roots.sizes
        brood = self._brood(nodes, n_rows, start, None, roots.rows, roots.weights)
        self._stage.launch(
            "line_up_roots", max(n_rows, len(nodes)), brood, roots.sizes, roots.keys, self.task.targets
        )
        self._add_up(brood)
        return nodes, brood

    def children(self, level: Level, lists: Lists, cuts: Cuts) -> tuple[Nodes, Brood]:
        nodes, n_rows = Nodes.zeros(cp, self.task, 2 * len(cuts)), level.n_rows
        entry, row = cp.empty(n_rows, np.uint32), cp.empty(n_rows, np.int32)
        weight = None if level.weight is None else cp.empty(n_rows)
        brood = self._brood(nodes, n_rows, cp.empty(len(nodes), np.int64), entry, row, weight)
        self._stage.launch("line_up_children", n_rows, level, lists, cuts.words, brood, self.task.targets)
        self._add_up(brood)
        return nodes, brood

    def open(self, nodes: Nodes, brood: Brood, min_rows: int, routes: Array, root_pitch: int = 0) -> Opened:
        """Fill in `routes`. This is a level's one wait for the device."""
        n_sides = 1 if brood.entry is None else 2
        layout = Layout(cp.empty(len(nodes), np.int64), n_sides, len(nodes) // n_sides)
        self._stage.launch("judge", len(nodes), brood.nodes, min_rows, layout)
        layout = layout._replace(places=layout.places.cumsum())
        ends = layout.places[layout.per_side - 1 :: layout.per_side].get().tolist()
        n_open, n_rows = divmod(ends[-1], 1 << 32)

        source, level = cp.empty(n_open, np.int64), self._level(brood.nodes._replace(count=n_open), n_rows)
        if n_open:
            self._stage.launch(
                "renumber", brood.n_rows, brood, layout, level, source, routes, self.id_bits, root_pitch
            )
        opened = nodes.take(source)
        return Opened(
            opened, source, level._replace(nodes=NodeTable.of(opened, self._terms)), ends[0] % (1 << 32)
        )

    def _brood(
        self, nodes: Nodes, n_rows: int, start: Array, entry: Array | None, row: Array, weight: Array | None
    ) -> Brood:
        target = cp.empty((self.task.n_outputs, n_rows), self.task.targets.dtype)
        return Brood(
            NodeTable.of(nodes, self._terms),
            n_rows,
            start,
            cp.empty(n_rows, np.int32),
            entry,
            row,
            weight,
            target,
        )

    def _level(self, nodes: NodeTable, n_rows: int) -> Level:
        weight = mass = amounts = None
        if self.task.weighting is not Weighting.NONE:
            weight = cp.empty(n_rows)
            mass = cp.empty(n_rows, np.int64 if self.task.weighting is Weighting.REAL else np.int32)
        if not self._class_in_entry:
            amounts = cp.empty((self.task.n_outputs, n_rows), np.int64)
        start, node_of, row = (cp.empty(size, np.int32) for size in (nodes.count + 1, n_rows, n_rows))
        return Level(nodes, n_rows, start, node_of, row, weight, mass, amounts, self.id_bits)

    def _add_up(self, brood: Brood) -> None:
        threads, means = striped_threads(brood.n_rows), self.task.kind is Kind.MEANS
        if means or self.task.weighting is not Weighting.NONE:
            width = 1 + 2 * self.task.n_outputs * means
            bounds = Bounds(cp.zeros((brood.nodes.count, width), np.uint64), width)
            self._stage.launch("find_bounds", threads, brood, bounds)
            self._stage.launch("choose_scales", brood.nodes.count, brood.nodes, bounds)
        self._stage.launch("add_up", threads, brood)
        if means:
            self._stage.launch("add_spread", threads, brood)
