"""Which sorted lists a table needs.

A column has one list: its rows in value order, missing values last. A column that has missing
values and is not nominal has a second, with them first. Cutting both at every place tries each
threshold with the missing rows on either side, and no kernel has to know about them.
"""

from typing import Any

import numpy as np

from gpu_dtree.arrays import Array
from gpu_dtree.data.table import Table


class ListMap:
    """Arrays by list, in `xp`. Lists are in column order, so the lowest list is the lowest feature."""

    def __init__(self, xp: Any, table: Table, n_missing: np.ndarray) -> None:
        nominal = table.of_kind("nominal")
        twice = (n_missing > 0) & ~nominal
        column = np.repeat(np.arange(table.n_columns), 1 + twice)
        self.first_of_column = np.cumsum(1 + twice) - (1 + twice)
        """On the host: each column's missing-last list."""
        self.has_second = twice
        """On the host, by column."""
        self.nominal_lists = np.flatnonzero(nominal[column])
        """On the host."""
        self.any_missing = bool(n_missing.any())

        self.column = xp.asarray(column.astype(np.int32))
        self.nominal = xp.asarray(nominal[column])
        self.missing_first = xp.asarray(np.arange(len(column)) != self.first_of_column[column])
        both = self.first_of_column[:, None] + np.arange(1 + twice.any()) * twice[:, None]
        self._of_column = xp.asarray(both.astype(np.int32))

    def __len__(self) -> int:
        return len(self.column)

    def of_columns(self, columns: Array) -> Array:
        """The lists of a matrix of columns. Beside columns with two lists, a lone list stands twice."""
        return self._of_column.take(columns, axis=0).reshape(len(columns), -1)

    def first_of_columns(self, columns: Array) -> Array:
        return self._of_column[:, 0].take(columns)
