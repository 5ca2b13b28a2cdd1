"""The open nodes of a level on the CPU."""

import numpy as np

from gpu_dtree.arrays import spans, values_per_pass
from gpu_dtree.backends import criteria
from gpu_dtree.backends.cpu.chunk import Chunk, Query
from gpu_dtree.backends.cpu.ranks import Ranks
from gpu_dtree.backends.cpu.scan import Scan
from gpu_dtree.backends.cpu.search import Winners, search, sort_lone_list
from gpu_dtree.backends.cpu.tally import impure, stretches, tally
from gpu_dtree.backends.hashing import child_keys
from gpu_dtree.backends.protocol import Backend
from gpu_dtree.backends.records import Children, Cuts
from gpu_dtree.backends.task import Roots, Task

_MOST_VARYING = 0.7
"""With a greater share of the cells in lists that vary, skipping the others does not pay."""


class Frontier:
    """Each open node owns one stretch of the samples."""

    def __init__(self, backend: Backend, ranks: Ranks, task: Task, roots: Roots, min_rows: int) -> None:
        self._backend, self._ranks, self._task = backend, ranks, task
        self._changes: np.ndarray | None = None
        self._terms = criteria.term_table(np, task)
        with backend.timed("tally"):
            self.newest, self._born = tally(task, roots.sizes, roots.rows.astype(np.int64), roots.weights)
        self.newest.key[:], self.newest.root[:] = roots.keys, np.arange(len(roots.sizes))
        self._open(np.arange(len(roots.sizes)), min_rows)

    def varying(self, nodes: np.ndarray, lists: np.ndarray) -> np.ndarray:
        if (packed := self._ranks.packed) is not None:
            if self._changes is None:
                self._changes = packed.changes(self._samples.rows, self._starts)
            return packed.varying(self._changes[nodes], self._ranks.lists.column[lists])
        sizes = self.open.rows[nodes]
        rows = self._samples.rows[stretches(self._starts[nodes], sizes)]
        firsts = np.cumsum(sizes) - sizes
        found = np.empty(lists.shape[::-1], bool)
        for slots in spans(lists.shape[1], values_per_pass(np) // len(rows)):
            named = lists.T[slots].repeat(sizes, axis=1)
            groups = self._ranks.groups(self._ranks.gather(rows, named), named)
            differs = groups != groups[:, firsts].repeat(sizes, axis=1)
            found[slots] = np.logical_or.reduceat(differs, firsts, axis=1)
        return found.T

    def best_cuts(self, lists: np.ndarray | None = None, min_mass: np.ndarray | None = None) -> Cuts:
        query = self._query(lists, min_mass)
        with self._backend.timed("score"):
            cuts, self._order, self._ends_value = self._search(query)

        def row_at(position: np.ndarray) -> np.ndarray:
            return self._samples.rows[self._order[self._starts + position]]

        cuts.row_below[:], cuts.row_above[:] = row_at(cuts.n_left - 1), row_at(cuts.n_left)
        cuts.row_outer[:] = row_at(
            np.where(self._ranks.lists.missing_first[cuts.list], 0, self.open.rows - 1)
        )
        return cuts

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        chunk = Chunk(self._query(None, None))
        block = sort_lone_list(chunk)
        scores = np.concatenate([[criteria.NO_CUT], Scan(chunk, block).scores()[0, :-1]])
        return self._samples.rows[block.order[0]], scores

    def divide(self, cuts: Cuts) -> Children:
        with self._backend.timed("tally"):
            is_cut, parents = cuts.list >= 0, self.open
            sizes = np.column_stack([cuts.n_left, parents.rows - cuts.n_left]) * is_cut[:, None]
            kept = slice(None) if is_cut.all() else is_cut.repeat(parents.rows)
            order, weights = self._order[kept], self._samples.weights
            rows = self._samples.rows.take(order)
            weights = None if weights is None else weights.take(order)
            self.newest, self._born = tally(self._task, sizes.ravel(), rows, weights)
            self.newest.key[:], self.newest.root[:] = child_keys(parents.key), parents.root.repeat(2)
        if not len(self._ranks.lists.nominal_lists):
            return Children(self.newest)
        child = np.arange(len(self.newest)).repeat(sizes.ravel())
        is_level = self._ends_value[kept] & self._ranks.lists.nominal[cuts.list][child >> 1]
        return Children(self.newest, child[is_level], rows[is_level])

    def advance(self, min_rows: int) -> None:
        with self._backend.timed("partition"):
            self._open(np.arange(len(self.newest)).reshape(-1, 2).T.ravel(), min_rows)

    def _open(self, order: np.ndarray, min_rows: int) -> None:
        sizes = self.newest.rows
        self.source = order[((sizes >= min_rows) & impure(self.newest))[order]]
        self.open = self.newest.take(self.source)
        self._samples = self._born.take(stretches((np.cumsum(sizes) - sizes)[self.source], self.open.rows))
        self._starts = np.cumsum(self.open.rows) - self.open.rows
        self._changes = None
        self.n_rows = len(self._samples.rows)

    def _query(self, lists: np.ndarray | None, min_mass: np.ndarray | None) -> Query:
        random_ties = self._task.random_ties and lists is None
        return Query(self._ranks, self._terms, random_ties, self.open, self._samples, lists, min_mass)

    def _search(self, query: Query) -> Winners:
        n_lists = len(self._ranks.lists)
        lists = query.lists
        if lists is None:
            lists = np.broadcast_to(np.arange(n_lists, dtype=np.int32), (len(self.open), n_lists))
        if self._ranks.packed is not None:
            varies = self.varying(np.arange(len(lists)), lists)
            if varies.sum(axis=1) @ self.open.rows < _MOST_VARYING * lists.shape[1] * self.n_rows:
                return self._search_varying(query, lists, varies)
        return search(query, np.full(len(lists), lists.shape[1]))

    def _search_varying(self, query: Query, lists: np.ndarray, varies: np.ndarray) -> Winners:
        """Search only the lists that vary in each node, taking nodes that have about as many together."""
        n_slots = np.maximum(varies.sum(axis=1), 1)
        lists = np.take_along_axis(lists, np.argsort(~varies, axis=1, kind="stable"), axis=1)
        nodes = np.argsort(-n_slots)
        positions = stretches(self._starts[nodes], self.open.rows[nodes])
        found = search(query._replace(lists=lists).part(nodes, positions), n_slots[nodes])
        cuts, order, ends_value = map(np.empty_like, (found.cuts.words, found.order, found.ends_value))
        cuts[nodes] = found.cuts.words
        order[positions], ends_value[positions] = positions[found.order], found.ends_value
        return Winners(Cuts(cuts), order, ends_value)
