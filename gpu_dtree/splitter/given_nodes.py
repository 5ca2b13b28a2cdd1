"""The best cuts of nodes that a caller makes up, as often as asked, on one sort."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpu_dtree.arrays import Array, device_of, namespace_of, on_device
from gpu_dtree.backends import criteria
from gpu_dtree.backends.protocol import Backend, Frontier
from gpu_dtree.backends.records import Cuts
from gpu_dtree.backends.task import Roots
from gpu_dtree.data.table import Table, Targets
from gpu_dtree.growth.history import CutRecords
from gpu_dtree.growth.job import Job
from gpu_dtree.growth.thresholds import read_conditions
from gpu_dtree.params import GrowthParams


class Found(NamedTuple):
    """A cut for each node, or for each node and column, flattened."""

    feature: Array
    threshold: Array
    gain: Array
    n_left: Array
    n_right: Array
    missing_go_to_left: Array
    levels: list[tuple[Array, Array, Array]]
    """The levels of the nominal cuts, in parts: the index of a cut, a code, and whether it goes left."""

    @classmethod
    def nothing(cls, xp: Any, count: int) -> "Found":
        zeros = (xp.zeros(count, dtype) for dtype in (np.float64, np.int64, np.int64, bool))
        return cls(xp.full(count, -1, np.int64), xp.full(count, np.nan), *zeros, [])  # type: ignore[call-arg]


class GivenNodes:
    """Call its methods, this one too, inside the backend's session."""

    def __init__(self, backend: Backend, table: Table, targets: Targets, params: GrowthParams) -> None:
        # Thresholds are looked up in the table long after the sort, so nothing here may be the caller's.
        self._backend, self._params, self._n_columns = backend, params, table.n_columns
        self._weights = None if targets.weights is None else _private(backend, targets.weights)
        targets = Targets(_private(backend, targets.values), targets.n_classes, self._weights)
        self._job = Job(backend, targets, params)
        self.table = replace(table, values=_private(backend, table.values))
        self._columns = backend.sort(self.table, self._job.plan(reuse=True))

    def best_cuts(
        self, node_of_row: Array | None, n_nodes: int, targets: Targets | None, per_feature: bool
    ) -> Found:
        """`targets` stand in for those of the sort, and take their weights."""
        backend, xp, job = self._backend, self._backend.xp, self._job
        found = Found.nothing(xp, n_nodes * (self._n_columns if per_feature else 1))
        if targets is not None:
            job = Job(backend, replace(targets, weights=self._weights), self._params)
        roots = (
            job.roots([None])
            if node_of_row is None
            else job.roots_of_nodes(backend.asarray(node_of_row), n_nodes)
        )
        if not len(roots.rows):
            return found
        filled = xp.flatnonzero(roots.sizes)
        frontier = self._columns.plant(job.task, _only(roots, filled), 2 * self._params.min_samples_leaf)
        if not len(frontier.open):
            return found
        node = filled.take(frontier.source)
        if not per_feature:
            self._record(frontier, frontier.best_cuts(), node, found)
            return found
        for column in range(self._n_columns):
            lists = self._columns.lists.of_columns(xp.full((len(node), 1), column))
            self._record(frontier, frontier.best_cuts(lists), node * self._n_columns + column, found)
        return found

    def _record(self, frontier: Frontier, cuts: Cuts, places: Array, found: Found) -> None:
        """Write the cut of each open node at its place in `found`."""
        xp = self._backend.xp
        taken = xp.flatnonzero(cuts.list >= 0)
        if not len(taken):
            return
        children, *levels = frontier.divide(cuts)
        level_child, level_row = (xp.empty(0, np.int64) if each is None else each for each in levels)
        records = CutRecords(cuts, criteria.weight(children), level_child, level_row)
        conditions = read_conditions(self._columns, records, taken)
        places, nodes, n_left = places.take(taken), frontier.open.take(taken), cuts.n_left.take(taken)
        found.feature[places], found.threshold[places] = conditions.feature, conditions.threshold
        found.gain[places] = criteria.gain(nodes, cuts.score.take(taken))
        found.n_left[places], found.n_right[places] = n_left, nodes.rows - n_left
        found.missing_go_to_left[places] = conditions.missing_go_to_left
        if len(conditions.level_cut):
            cut = places.take(conditions.level_cut)
            found.levels.append((cut, conditions.category_code, conditions.category_goes_left))


def root_impurity(backend: Backend, table: Table, targets: Targets, params: GrowthParams) -> float:
    """The impurity that a tree would report for its root."""
    job = Job(backend, targets, params)
    columns = backend.sort(table, job.plan(reuse=False))
    unopened = columns.plant(job.task, job.roots([None]), min_rows=table.n_rows + 1)
    return float(criteria.describe(unopened.newest)[1][0])


def _only(roots: Roots, filled: Array) -> Roots:
    """Leave out the roots without rows, which would each take a record as wide as the classes."""
    return roots._replace(sizes=roots.sizes.take(filled), keys=roots.keys.take(filled))


def _private(backend: Backend, array: Array) -> Array:
    """A copy of `array` that the backend can read."""
    if sparse.issparse(array):
        return array.copy()
    if on_device(array) == (backend.xp is not np):
        with device_of(array):
            array = namespace_of(array).copy(array)
    return backend.asarray(array)
