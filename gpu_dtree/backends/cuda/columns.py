"""A table's sorted lists on the device, and the copying of roots out of them."""

from dataclasses import replace

import cupy as cp
import numpy as np

from gpu_dtree.arrays import Array, on_device, to_host
from gpu_dtree.backends.cuda.cells import Cells
from gpu_dtree.backends.cuda.frontier import Frontier
from gpu_dtree.backends.cuda.memory import pitch_of, spare_lists
from gpu_dtree.backends.cuda.partition import DROPPED, GOES_RIGHT, ListBuffer, Routing, partition_into
from gpu_dtree.backends.cuda.sort import sort_stage, sort_table
from gpu_dtree.backends.cuda.structs import ENTRY_BITS, Level
from gpu_dtree.backends.cuda.tally import Tally
from gpu_dtree.backends.protocol import Backend
from gpu_dtree.backends.task import Plan, Roots, Task
from gpu_dtree.data.table import Table

_BATCH_ROWS = 1 << 26
"""Enough that a level's launches and its wait for the host no longer count."""


class Columns:
    def __init__(self, backend: Backend, table: Table, plan: Plan) -> None:
        self._backend, self._reuse = backend, plan.reuse
        self.table = replace(table, values=backend.asarray(table.values)) if table.on_device else table
        self._words, self.lists, self._footprint = sort_table(backend, self.table, plan)

    def batch_rows(self) -> int:
        """Half of the free memory; the rest is for the trees."""
        return min(_BATCH_ROWS, self._backend.free_bytes() // (2 * self._footprint.batch_row_bytes()))

    def plant(self, task: Task, roots: Roots, min_rows: int) -> Frontier:
        n_rows, n_roots = self.table.n_rows, len(roots.sizes)
        tally = Tally(task, len(roots.rows))
        with self._backend.timed("tally"):
            nodes, brood = tally.roots(roots)
            routes = cp.full((1 if roots.disjoint else n_roots, n_rows), DROPPED, np.uint32)
            opened = tally.open(nodes, brood, min_rows, routes, 0 if roots.disjoint else n_rows)
        del brood
        with self._backend.timed("partition"):
            if self._reuse:
                buffer = self._copy_roots(opened.level, opened.source, routes, roots.disjoint)
            else:  # the frontier becomes the only owner, so the lists go when it does
                buffer, self._words = ListBuffer(self._words, len(self.lists)), None
                buffer.partition(Routing(n_rows, routes, ENTRY_BITS))
        return Frontier(self._backend, self.lists, buffer, tally, nodes, opened, self._footprint.row_bytes())

    def values(self, rows: Array, columns: Array) -> Array:
        if self.table.on_device:
            cells = cp.empty(len(rows))
            indices = (
                cp.ascontiguousarray(self._backend.asarray(array), np.int64) for array in (rows, columns)
            )
            sort_stage(self.table).launch(
                "read_cells", len(rows), Cells.of(self.table.values), *indices, len(rows), cells
            )
        else:
            cells = self.table.host_values(to_host(rows), to_host(columns))
        return self._backend.asarray(cells) if on_device(rows) else to_host(cells)

    def _copy_roots(self, level: Level, source: Array, routes: Array, disjoint: bool) -> ListBuffer:
        """New lists with each open root's rows, in order."""
        n_lists, sorted_lists = len(self.lists), self._words[: len(self.lists)]
        buffer = ListBuffer(
            cp.empty((n_lists + spare_lists(n_lists), pitch_of(level.n_rows)), np.uint32), n_lists
        )
        if not level.n_rows:
            return buffer
        starts = to_host(level.start)
        for start, root in (
            [(0, 0)] if disjoint else zip(starts.tolist(), to_host(source).tolist(), strict=False)
        ):
            partition_into(
                sorted_lists, buffer.lists, Routing(self.table.n_rows, routes[root], ENTRY_BITS), start
            )
        if disjoint:
            _group_by_node(buffer, level, routes[0].take(level.row), np.diff(starts))
        return buffer


def _group_by_node(buffer: ListBuffer, level: Level, entries: Array, sizes: np.ndarray) -> None:
    """A radix sort on the node: one partition for each bit of its number. `entries` are by id."""
    node = level.node_of.view(np.uint32)
    for bit in range((len(sizes) - 1).bit_length()):
        routes = entries | (node << np.uint32(ENTRY_BITS - bit) & np.uint32(GOES_RIGHT))
        n_left = int(sizes[np.arange(len(sizes)) >> bit & 1 == 0].sum())
        buffer.partition(Routing(level.n_rows, routes, level.id_bits, n_left))
