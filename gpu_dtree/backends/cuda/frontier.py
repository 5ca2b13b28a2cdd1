"""The open nodes of a level on the device, and the stages that take them to the next."""

import cupy as cp
import numpy as np

from gpu_dtree.arrays import Array
from gpu_dtree.backends.cuda.launch import Stage
from gpu_dtree.backends.cuda.memory import RUN_BYTES, pitch_of
from gpu_dtree.backends.cuda.nominal import Rearranger
from gpu_dtree.backends.cuda.partition import ListBuffer, Routing
from gpu_dtree.backends.cuda.search import Searcher
from gpu_dtree.backends.cuda.structs import NEW_VALUE, Lists
from gpu_dtree.backends.cuda.tally import Opened, Tally
from gpu_dtree.backends.lists import ListMap
from gpu_dtree.backends.protocol import Backend
from gpu_dtree.backends.records import Children, Cuts, Nodes

_DRAWS = Stage("draws")


class Frontier:
    def __init__(
        self,
        backend: Backend,
        lists: ListMap,
        buffer: ListBuffer,
        tally: Tally,
        roots: Nodes,
        opened: Opened,
        row_bytes: int,
    ) -> None:
        """Growth will take up to `row_bytes` for each open row."""
        self._backend, self._lists, self._buffer, self._tally = backend, lists, buffer, tally
        self.newest = roots
        self._enter(opened)
        free = backend.free_bytes()
        self._searcher = Searcher(tally.task, lists, self.n_rows, (free - row_bytes * self.n_rows) // 4)
        self._rearranger = None
        if len(lists.nominal_lists):
            self._rearranger = Rearranger(tally.task, lists, free // (2 * RUN_BYTES))

    def varying(self, nodes: Array, lists: Array) -> Array:
        asked, varies = cp.full(len(self.open), -1, np.int32), cp.zeros(lists.shape, bool)
        asked[nodes] = cp.arange(len(nodes), dtype=np.int32)
        named = asked, cp.ascontiguousarray(lists, np.int32), lists.shape[1], varies
        _DRAWS.launch(
            "mark_varying",
            self.n_rows,
            Lists.of(self._buffer.lists),
            self._level.node_of,
            self.n_rows,
            *named,
        )
        return varies

    def best_cuts(self, lists: Array | None = None, min_mass: Array | None = None) -> Cuts:
        drawn = None if lists is None else cp.ascontiguousarray(lists, np.int32)
        self._choose_slots(drawn, min_mass)
        with self._backend.timed("score"):
            return self._searcher.best_cuts(self._level, self._slots, drawn, min_mass)

    def curve(self) -> tuple[Array, Array]:
        self._choose_slots(None, None)
        entries = self._slots.entries if self._slots.rearranged is None else self._slots.rearranged
        ids = entries[0, : self.n_rows] & np.uint32((1 << self._level.id_bits) - 1)
        return self._level.row.take(ids).astype(np.int64), self._searcher.all_scores(self._level, self._slots)

    def divide(self, cuts: Cuts) -> Children:
        with self._backend.timed("tally"):
            self.newest, self._brood = self._tally.children(self._level, self._slots, cuts)
        del self._slots
        if self._rearranger is None:
            return Children(self.newest)
        is_nominal = (self._lists.nominal.take(cuts.list) & (cuts.list >= 0)).take(self._level.node_of)
        levels = cp.flatnonzero(is_nominal & cp.greater_equal(self._brood.entry, np.uint32(NEW_VALUE)))
        return Children(
            self.newest,
            *(array.take(levels).astype(np.int64) for array in (self._brood.node_of, self._brood.row)),
        )

    def advance(self, min_rows: int) -> None:
        n_rows = self.n_rows
        del self._level
        with self._backend.timed("tally"):
            routes = cp.empty(n_rows, np.uint32)
            opened = self._tally.open(self.newest, self._brood, min_rows, routes)
        del self._brood
        self._enter(opened)
        if self.n_rows:
            with self._backend.timed("partition"):
                self._buffer.partition(Routing(n_rows, routes, self._level.id_bits, opened.n_left))

    def _enter(self, opened: Opened) -> None:
        self.open, self.source, self._level = opened.nodes, opened.source, opened.level
        self.n_rows = opened.level.n_rows

    def _choose_slots(self, drawn: Array | None, min_mass: Array | None) -> None:
        """The lists as the search and `divide` will see them."""
        self._slots = every = Lists.of(self._buffer.lists)
        if drawn is not None:
            with self._backend.timed("draw"):
                self._slots = slots = Lists.of(cp.empty((drawn.shape[1], pitch_of(self.n_rows)), np.uint32))
                named = drawn, slots.count, slots.entries, slots.pitch
                _DRAWS.launch("gather_drawn", self.n_rows, every, self._level.node_of, self.n_rows, *named)
        if self._rearranger is not None:
            with self._backend.timed("nominal"):
                self._slots = self._rearranger.rearranged(
                    self.open, self._level, self._slots, drawn, min_mass
                )
