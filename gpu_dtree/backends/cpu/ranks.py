"""The table as ranks, row by row, so that one cache line serves several lists."""

import numpy as np

from gpu_dtree.arrays import spans
from gpu_dtree.backends.cpu.constancy import PackedRows
from gpu_dtree.backends.lists import ListMap

_TILE_CELLS = 1 << 15


class Ranks:
    """Equal values share a rank. With `max_bins`, ranks keep the order and groups say where to cut."""

    def __init__(self, lists: ListMap, by_column: np.ndarray, n_values: np.ndarray, groups: list[np.ndarray]):
        """`by_column` ranks missing values last. `groups` is empty, or maps each column's ranks."""
        self.lists = lists
        self.n_values = n_values[lists.column]
        self.bits = int(n_values.max() - 1).bit_length()
        n_rows = by_column.shape[1]
        self._matrix = np.empty((n_rows, len(lists)), np.min_scalar_type(n_values.max()))
        second = np.flatnonzero(lists.missing_first)
        for rows in spans(n_rows, max(64, _TILE_CELLS // len(lists))):
            tile = by_column[lists.column, rows]
            tile[second] = (tile[second] + 1) % self.n_values[second, None]
            self._matrix[rows] = tile.T
        self.packed: PackedRows | None = None
        """Set where skipping constant lists pays."""
        self._groups = self._first_group = None
        if groups:
            maps = zip(lists.column, lists.missing_first, strict=True)
            self._groups = np.concatenate([np.roll(groups[column], int(first)) for column, first in maps])
            self._first_group = np.cumsum(self.n_values) - self.n_values

    def gather(self, rows: np.ndarray, lists: np.ndarray | None) -> np.ndarray:
        """A (slots, rows) matrix. `lists` is None for all, or broadcasts to that shape."""
        width = self._matrix.shape[1]
        if lists is not None:
            return self._matrix.ravel().take(lists + rows * width)
        ranks = np.empty((width, len(rows)), self._matrix.dtype)
        for some in spans(len(rows), max(64, _TILE_CELLS // width)):
            ranks[:, some] = self._matrix.take(rows[some], axis=0).T
        return ranks

    @property
    def grouped(self) -> bool:
        return self._groups is not None

    def groups(self, ranks: np.ndarray, lists: np.ndarray) -> np.ndarray:
        """Numbers that differ just where a cut may fall between two ranks of one list."""
        if self._groups is None or self._first_group is None:
            return ranks
        return self._groups.take(self._first_group[lists] + ranks)
