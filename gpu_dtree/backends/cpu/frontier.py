"""The open nodes of a level on the CPU. Each owns one stretch of `samples`."""

import numpy as np

from gpu_dtree.arrays import spans
from gpu_dtree.backends import criteria
from gpu_dtree.backends.cpu.chunk import Chunk
from gpu_dtree.backends.cpu.ranks import Ranks
from gpu_dtree.backends.cpu.search import Winners, search
from gpu_dtree.backends.cpu.tally import impure, tally
from gpu_dtree.backends.hashing import child_keys
from gpu_dtree.backends.protocol import Backend
from gpu_dtree.backends.records import Children, Cuts
from gpu_dtree.backends.task import Roots, Task

_CHUNK_CELLS = 1 << 16
"""Small nodes are searched together, about this many cells at a time."""
_CHUNK_ROWS = 1 << 15
"""With 30 bits of rank, the most for which node, rank and row fit in one sort key."""


def _stretches(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`arange(start, start + size)` for each pair, end to end."""
    return (starts - (np.cumsum(sizes) - sizes)).repeat(sizes) + np.arange(sizes.sum())


class Frontier:
    def __init__(self, backend: Backend, ranks: Ranks, task: Task, roots: Roots, min_rows: int) -> None:
        self._backend, self._ranks, self._task = backend, ranks, task
        self._terms = criteria.term_table(np, task)
        with backend.timed("tally"):
            self.newest, self._born = tally(task, roots.sizes, roots.rows.astype(np.int64), roots.weights)
        self.newest.key[:], self.newest.root[:] = roots.keys, np.arange(len(roots.sizes))
        self._open(np.arange(len(roots.sizes)), min_rows)

    def varying(self, nodes: np.ndarray, lists: np.ndarray) -> np.ndarray:
        sizes = self.open.rows[nodes]
        rows = self._samples.rows[_stretches(self._starts[nodes], sizes)]
        firsts = np.cumsum(sizes) - sizes
        found = np.empty(lists.shape[::-1], bool)
        for slots in spans(lists.shape[1], _CHUNK_CELLS // len(rows)):
            named = lists.T[slots].repeat(sizes, axis=1)
            groups = self._ranks.groups(self._ranks.gather(rows, named), named)
            differs = groups != groups[:, firsts].repeat(sizes, axis=1)
            found[slots] = np.logical_or.reduceat(differs, firsts, axis=1)
        return found.T

    def best_cuts(self, lists: np.ndarray | None = None, min_mass: np.ndarray | None = None) -> Cuts:
        self._winners = Winners.none(len(self.open), self.n_rows)
        n_slots = len(self._ranks.lists) if lists is None else lists.shape[1]
        with self._backend.timed("score"):
            for nodes in self._chunks(min(_CHUNK_ROWS, max(512, _CHUNK_CELLS // n_slots))):
                search(self._chunk(nodes, lists, min_mass), self._winners)
        return self._read_cuts()

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        chunk = self._chunk(slice(0, len(self.open)), None, None)
        block = next(chunk.blocks())
        scores = np.concatenate([[criteria.NO_CUT], block.scores()[0, :-1]])
        return self._samples.rows[block.order[0]], scores

    def divide(self, cuts: Cuts) -> Children:
        with self._backend.timed("tally"):
            is_cut, parents = cuts.list >= 0, self.open
            sizes = np.column_stack([cuts.n_left, parents.rows - cuts.n_left]) * is_cut[:, None]
            kept = slice(None) if is_cut.all() else is_cut.repeat(parents.rows)
            order, weights = self._winners.order[kept], self._samples.weights
            rows = self._samples.rows.take(order)
            weights = None if weights is None else weights.take(order)
            self.newest, self._born = tally(self._task, sizes.ravel(), rows, weights)
            self.newest.key[:], self.newest.root[:] = child_keys(parents.key), parents.root.repeat(2)
        if not len(self._ranks.lists.nominal_lists):
            return Children(self.newest)
        child = np.arange(len(self.newest)).repeat(sizes.ravel())
        is_level = self._winners.ends_value[kept] & self._ranks.lists.nominal[cuts.list][child >> 1]
        return Children(self.newest, child[is_level], rows[is_level])

    def advance(self, min_rows: int) -> None:
        with self._backend.timed("partition"):
            self._open(np.arange(len(self.newest)).reshape(-1, 2).T.ravel(), min_rows)

    def _open(self, order: np.ndarray, min_rows: int) -> None:
        sizes = self.newest.rows
        self.source = order[((sizes >= min_rows) & impure(self.newest))[order]]
        self.open = self.newest.take(self.source)
        self._samples = self._born.take(_stretches((np.cumsum(sizes) - sizes)[self.source], self.open.rows))
        self._starts = np.concatenate([[0], np.cumsum(self.open.rows)])
        self.n_rows = int(self._starts[-1])

    def _chunks(self, n_rows: int) -> list[slice]:
        """Runs of nodes that have at most `n_rows` rows together, or that are one node."""
        chunks, first = [], 0
        while first < len(self.open):
            stop = int(self._starts.searchsorted(self._starts[first] + n_rows, side="right")) - 1
            chunks.append(slice(first, max(stop, first + 1)))
            first = chunks[-1].stop
        return chunks

    def _chunk(self, nodes: slice, lists: np.ndarray | None, min_mass: np.ndarray | None) -> Chunk:
        positions = slice(int(self._starts[nodes.start]), int(self._starts[nodes.stop]))
        return Chunk(
            self._ranks,
            self.open.part(nodes),
            self._samples.take(positions),
            None if lists is None else lists[nodes],
            None if min_mass is None else min_mass[nodes],
            self._terms,
            (nodes, positions),
        )

    def _read_cuts(self) -> Cuts:
        cuts, starts = self._winners.cuts, self._starts

        def row_at(position: np.ndarray) -> np.ndarray:
            return self._samples.rows[self._winners.order[position]]

        cuts.row_below[:] = row_at(starts[:-1] + cuts.n_left - 1)
        cuts.row_above[:] = row_at(starts[:-1] + cuts.n_left)
        cuts.row_outer[:] = row_at(
            np.where(self._ranks.lists.missing_first[cuts.list], starts[:-1], starts[1:] - 1)
        )
        return cuts
