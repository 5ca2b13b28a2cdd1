"""The best splits of nodes that a caller makes up, as often as asked, on one sort."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpu_dtree import criteria
from gpu_dtree.arrays import Array, device_of, namespace_of, on_device
from gpu_dtree.backends.protocol import Backend, Columns, Level, Records
from gpu_dtree.data.table import Table, Targets
from gpu_dtree.growth.assembly import add_categories
from gpu_dtree.growth.roots import given_roots, prepare, whole_roots
from gpu_dtree.params import GrowthParams
from gpu_dtree.records import Nodes


class Conditions(NamedTuple):
    """A split for each node, or for each node and feature, flattened."""

    feature: Array
    threshold: Array
    gain: Array
    n_left: Array
    n_right: Array
    missing_go_to_left: Array
    categories: list[tuple[Array, Array, Array]]
    """Those of the nominal splits, in parts: the index of a split, a code, and whether it goes left."""

    @classmethod
    def nothing(cls, xp: Any, count: int) -> "Conditions":
        zeros = (xp.zeros(count, dtype) for dtype in (np.float64, np.int64, np.int64, bool))
        return cls(xp.full(count, -1, np.int64), xp.full(count, np.nan), *zeros, [])  # type: ignore[call-arg]


class GivenNodes:
    """Call its methods, this one too, inside the backend's session."""

    def __init__(self, backend: Backend, table: Table, targets: Targets, params: GrowthParams) -> None:
        # Thresholds are looked up in the table long after the sort, so nothing here may be the caller's.
        weights = None if targets.weights is None else _private(backend, targets.weights)
        self._targets = Targets(_private(backend, targets.values), targets.n_classes, weights)
        self._backend, self._params = backend, replace(params, shares_columns=True)
        self._prepared = prepare(backend, self._targets, self._params)
        self.table = replace(table, values=_private(backend, table.values))
        self._columns = backend.presort(self.table, *self._prepared)

    def best_splits(
        self, node_of_row: Array | None, n_nodes: int, targets: Targets | None, per_feature: bool
    ) -> Conditions:
        """`targets` stand in for those of the sort, and take their weights."""
        backend, xp, (params, samples), n_features = (
            self._backend,
            self._backend.xp,
            self._prepared,
            self.table.n_columns,
        )
        result = Conditions.nothing(xp, n_nodes * (n_features if per_feature else 1))
        if targets is not None:
            params, samples = prepare(backend, replace(targets, weights=self._targets.weights), self._params)
        if node_of_row is None:
            roots, filled = whole_roots(params, samples), np.zeros(1, np.int64)
        else:
            roots, filled = given_roots(params, samples, backend.asarray(node_of_row), n_nodes)
        if not len(filled):
            return result
        level = backend.open_nodes(backend.root_stats(params, samples.targets, roots), 0)
        if not level.n_rows:
            return result
        columns, node = backend.partition(self._columns, level), xp.asarray(filled).take(level.source)
        if not per_feature:
            self._search(columns, level, None, node, result)
            return result
        for feature, of_feature in enumerate(columns.map.of_feature):
            self._search(
                columns,
                level,
                xp.tile(xp.asarray(of_feature), (len(node), 1)),
                node * n_features + feature,
                result,
            )
        return result

    def _search(
        self, columns: Columns, level: Level, candidates: Array | None, places: Array, result: Conditions
    ) -> None:
        """Write each node's split at its place in `result`. It is the root of a tree of depth 1."""
        backend, xp, nodes = self._backend, self._backend.xp, level.nodes
        splits, goes_right, categories = backend.best_split(columns, level, candidates)
        family = Nodes(
            nodes.params,
            xp.concatenate([nodes.words, backend.child_stats(level, splits, goes_right).nodes.words]),
        )
        numbers = xp.arange(len(nodes))
        family.root[:] = xp.concatenate([numbers, numbers.repeat(2)])
        records = Records(family, splits, numbers, categories)
        stumps = backend.assemble(columns, records)
        listed = add_categories(columns, records, stumps)

        taken = xp.flatnonzero(splits.feature >= 0)
        at, top = places.take(taken), stumps.places.take(taken)
        for name in "feature", "threshold", "missing_go_to_left":
            getattr(result, name)[at] = stumps.arrays[name].take(top)
        result.gain[at] = criteria.get(nodes.params.criterion).gain(nodes[taken], splits.score.take(taken))
        result.n_left[at], result.n_right[at] = (
            splits.n_left.take(taken),
            (nodes.n_rows - splits.n_left).take(taken),
        )
        if len(listed["category_node"]):
            split = at.take(xp.searchsorted(top, listed["category_node"]))
            result.categories.append((split, listed["category_code"], listed["category_goes_left"] != 0))


def _private(backend: Backend, array: Array) -> Array:
    """A copy of `array` that the backend can read."""
    if sparse.issparse(array):
        return array.copy()
    if on_device(array) == (backend.xp is not np):
        with device_of(array):
            array = namespace_of(array).copy(array)
    return backend.asarray(array)
