"""Turning targets, weights and a bootstrap into a backend's task and the roots of each batch."""

from collections.abc import Sequence

import numpy as np

from gpu_dtree.arrays import Array
from gpu_dtree.backends.protocol import Backend
from gpu_dtree.backends.task import MAX_CELLS_OF_Y, Plan, Roots, Task, Weighting
from gpu_dtree.data.table import Table, Targets
from gpu_dtree.growth.sampling import Bagger, root_keys
from gpu_dtree.growth.weights import to_mass, weigh_rows
from gpu_dtree.params import Bootstrap, GrowthParams


def check_limits(table: Table, n_outputs: int = 1, n_draws: int = 0) -> None:
    for count, source in (table.n_rows, "X has"), (n_draws, "max_samples draws"):
        if count * n_outputs >= MAX_CELLS_OF_Y:
            raise ValueError(
                f"{source} {count:,} rows for {n_outputs} output(s), but rows times outputs must stay below "
                f"{MAX_CELLS_OF_Y:,}. Use fewer rows."
            )


class Job:
    """Everything about a fit but the table."""

    def __init__(
        self,
        backend: Backend,
        targets: Targets,
        params: GrowthParams,
        bootstrap: Bootstrap | None = None,
        seeded: bool = False,
    ) -> None:
        xp = self._xp = backend.xp
        self.params, self._bootstrap = params, bootstrap
        self._n_rows, n_outputs = targets.values.shape
        self._weights = None if targets.weights is None else backend.asarray(targets.weights)
        values = xp.ascontiguousarray(backend.asarray(targets.values))
        if len(targets.n_classes) > 1:
            values = values + xp.asarray(np.cumsum([0, *targets.n_classes[:-1]], dtype=np.int32))
        if bootstrap is None:
            self._kept = weigh_rows(xp, self._n_rows, n_outputs, self._weights)
            weighting, max_mass, self.weight_unit = self._kept[2:]
        else:
            self._bagger = Bagger(xp, self._n_rows, self._weights, bootstrap.n_draws)
            weighting = Weighting.REAL if bootstrap.balanced else Weighting.WHOLE
            max_mass, self.weight_unit = bootstrap.n_draws, 1.0
        logarithmic = params.criterion in ("entropy", "poisson")
        self.task = Task(
            logarithmic, values, targets.n_classes, weighting, max_mass, params.min_samples_leaf, seeded
        )

    def plan(self, reuse: bool) -> Plan:
        params = self.params
        weighted_bins = params.max_bins is not None and self._weights is not None
        bin_mass = to_mass(self._weights) if weighted_bins else None
        return Plan(self.task, reuse, params.max_features, params.max_depth, params.max_bins, bin_mass)

    def roots(self, seeds: Sequence[int | None]) -> Roots:
        """A root for each seed."""
        xp, keys = self._xp, self._xp.asarray(root_keys(seeds))
        if self._bootstrap is None:
            rows, weights = (
                array if array is None or len(seeds) == 1 else xp.tile(array, len(seeds))
                for array in self._kept[:2]
            )
            return Roots(rows, weights, xp.full(len(seeds), len(self._kept.rows), np.int64), keys)
        counts = self._bagger.count_matrix(seeds).ravel()
        drawn = xp.flatnonzero(counts)
        rows, weights = (drawn % self._n_rows).astype(np.int32), counts.take(drawn).astype(np.float64)
        if self._bootstrap.balanced:
            weights = self._balance(drawn // self._n_rows, rows, weights, len(seeds))
        edges = xp.searchsorted(drawn, xp.arange(len(seeds) + 1) * self._n_rows)
        return Roots(rows, weights, edges[1:] - edges[:-1], keys)

    def roots_of_nodes(self, node_of_row: Array, n_nodes: int) -> Roots:
        """A root for each of a caller's nodes. Rows of node -1 are left out."""
        xp, (rows, weights) = self._xp, self._kept[:2]
        node = node_of_row.take(rows).astype(np.min_scalar_type(-n_nodes - 1))  # narrow keys sort faster
        order = xp.argsort(node, kind="stable")
        edges = xp.searchsorted(node.take(order), xp.arange(n_nodes + 1, dtype=node.dtype))
        order = order[int(edges[0]) :]
        weights = None if weights is None else weights.take(order)
        return Roots(
            rows.take(order), weights, edges[1:] - edges[:-1], xp.zeros(n_nodes, np.uint64), disjoint=True
        )

    def _balance(self, tree: Array, rows: Array, counts: Array, n_trees: int) -> Array:
        """Scale the counts so that, for each output, the classes in a bag weigh the same."""
        xp, weights, first = self._xp, counts, 0
        for output, n_classes in enumerate(self.task.n_classes):
            cell = tree * n_classes + (self.task.targets[:, output].take(rows) - first)
            drawn = xp.bincount(cell, weights=counts, minlength=n_trees * n_classes).reshape(n_trees, -1)
            shares = drawn * (drawn > 0).sum(axis=1, keepdims=True)
            weights = weights * (self.task.max_mass / shares.take(cell))
            first += n_classes
        return weights
