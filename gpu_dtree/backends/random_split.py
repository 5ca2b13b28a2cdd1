"""`splitter="random"`: each candidate feature offers one split, at random, and the best of those wins.

A threshold is uniform between the node's least and greatest value. Missing values take a random side. A
nominal feature's values are replaced by hashes, afresh in each node, so its threshold parts a random subset.

No row marks a threshold, so where a split's record would name a row it has the bits of a float64: the
threshold as `row_below`, the next float64 as `row_above`, and NaN as `row_outer` if a value was missing.
"""

from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from gpu_dtree.arrays import Array
from gpu_dtree.backends.column_map import ColumnMap
from gpu_dtree.backends.protocol import Assembled, Found, Level, Records, Samples
from gpu_dtree.backends.random_values import Unsorted
from gpu_dtree.backends.varying import any_change
from gpu_dtree.backends.wrapper import BackendWrapper
from gpu_dtree.data.table import Table
from gpu_dtree.params import GrowthParams


class RandomSplits(BackendWrapper):
    """A criterion that has no sums gives `inner` a `score_sides`, which then scores the splits."""

    @property
    def _stages(self) -> Any:
        return import_module(f"{__package__}.{self.name.partition(':')[0]}.random_split")

    def presort(self, table: Table, params: GrowthParams, samples: Samples) -> Unsorted:
        columns: Unsorted = self._stages.lay_out(table, params)
        if params.max_bins is not None:
            columns.group_values(params, samples.weights)
        return columns

    def partition(self, columns: Unsorted, level: Level) -> Unsorted:
        return columns

    def sample_features(self, columns: Unsorted, level: Level) -> Array:
        return self._stages.sample_features(columns, level)

    def varying_features(self, columns: Unsorted, level: Level, nodes: np.ndarray) -> Array:
        xp = self.xp

        def values(features: Array, ids: Array) -> Array:
            rows, named = xp.broadcast_arrays(level.row.take(ids).astype(np.int64), features)
            return xp.fmin(columns.values(rows.ravel(), named.ravel()), np.inf).reshape(rows.shape)

        def changes(features: Array, ids: Array) -> Array:
            return values(features, ids) != values(features, ids - 1)

        return any_change(level, nodes, columns.table.n_columns, changes)

    def best_split(self, columns: Unsorted, level: Level, candidates: Array | None) -> Found:
        score_sides = getattr(self.inner, "score_sides", None)
        splits, goes_right = self._stages.random_split(columns, level, candidates, score_sides)
        return Found(splits, goes_right, columns.categories(level, splits, goes_right))

    def assemble(self, columns: Unsorted, records: Records) -> Assembled:
        columns.move_to_group_ends(records.splits)
        return self.inner.assemble(_ValuesInRecords(columns.table, columns.map), records)  # type: ignore[arg-type]


class _ValuesInRecords(NamedTuple):
    table: Table
    map: ColumnMap

    def values(self, rows: Array, features: Array) -> Array:
        return rows.view(np.float64)
