"""The table as ranks, row by row, so that one cache line serves several columns.

The GPU keeps every column in order from level to level. NumPy sorts small integers about as fast as it
partitions them, so here a level sorts the ranks of just the columns that it looks at.
"""

import numpy as np

from gpu_dtree.arrays import spans
from gpu_dtree.backends.column_map import ColumnMap
from gpu_dtree.backends.cpu.constancy import PackedRows
from gpu_dtree.data.table import Table
from gpu_dtree.records import MISSING_FIRST

_TILE_VALUES = 1 << 15
BATCH_ROWS = 1 << 18


class Columns:
    """Equal values share a rank. With `max_bins`, ranks keep the order and groups say where to split."""

    def __init__(
        self,
        table: Table,
        column_map: ColumnMap,
        by_feature: np.ndarray,
        n_values: np.ndarray,
        groups: list[np.ndarray],
    ) -> None:
        """`by_feature` ranks missing values last. `groups` is empty, or maps each feature's ranks."""
        self.table, self.map = table, column_map
        self.n_values = n_values[column_map.feature]
        self.rank_bits = int(n_values.max() - 1).bit_length()
        self._ranks = np.empty((table.n_rows, len(column_map)), np.min_scalar_type(n_values.max()))
        missing_first = column_map.order == MISSING_FIRST
        second = np.flatnonzero(missing_first)
        for rows in spans(table.n_rows, max(64, _TILE_VALUES // len(column_map))):
            tile = by_feature[column_map.feature, rows]
            tile[second] = (tile[second] + 1) % self.n_values[second, None]
            self._ranks[rows] = tile.T
        self.packed: PackedRows | None = None
        """Set where skipping constant columns pays."""
        self.changes: np.ndarray | None = None
        """What `packed` says of each node of the level."""
        self.is_grouped = bool(groups)
        if groups:
            maps = zip(column_map.feature, missing_first, strict=True)
            self._groups = np.concatenate([np.roll(groups[feature], int(first)) for feature, first in maps])
            self._first_group = np.cumsum(self.n_values) - self.n_values

    def values(self, rows: np.ndarray, features: np.ndarray) -> np.ndarray:
        return self.table.host_values(rows, features)

    def batch_rows(self) -> int:
        return BATCH_ROWS

    def gather(self, rows: np.ndarray, columns: np.ndarray | None) -> np.ndarray:
        """A (candidates, rows) matrix of ranks. `columns` is None for all, or broadcasts to that shape."""
        ranks = np.asarray(self._ranks)  # a worker process has a memory map
        if columns is not None:
            return ranks.ravel().take(columns + rows * ranks.shape[1])
        gathered = np.empty((ranks.shape[1], len(rows)), ranks.dtype)
        for some in spans(len(rows), max(64, _TILE_VALUES // ranks.shape[1])):
            gathered[:, some] = ranks.take(rows[some], axis=0).T
        return gathered

    def groups(self, ranks: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Numbers that differ just where a split may fall between two ranks of one column."""
        return self._groups.take(self._first_group[columns] + ranks) if self.is_grouped else ranks
