"""Which sorted columns a table needs.

A feature has one: its rows in value order, missing values last. A feature that has missing values and is
not nominal has a second, with them first. Splitting both at every place tries each threshold with the
missing rows on either side, and no search has to know about them.
"""

import numpy as np

from gpu_dtree.data.table import Table
from gpu_dtree.kernel_source import struct_fields
from gpu_dtree.params import GrowthParams
from gpu_dtree.records import BY_CATEGORY, MISSING_FIRST, MISSING_LAST, Field


class ColumnMap:
    """NumPy arrays by sorted column. Columns are in feature order, so the lowest has the lowest feature."""

    feature = Field("ColumnInfo")
    order = Field("ColumnInfo")
    direction = Field("ColumnInfo")
    nominal = Field("ColumnInfo")

    def __init__(self, table: Table, params: GrowthParams, n_missing: np.ndarray) -> None:
        is_nominal = table.of_kind("nominal")
        twice = (n_missing > 0) & ~is_nominal
        first = np.cumsum(1 + twice) - (1 + twice)
        self.of_feature = (first[:, None] + np.arange(1 + twice.any()) * twice[:, None]).astype(np.int32)
        """Each feature's columns. Beside features that have two, a lone column stands twice."""
        self.nominal_columns = first[is_nominal]
        self.n_categories = [len(column.levels) + 1 for column in table.schema if column.kind == "nominal"]
        """The most that each nominal column can have, a missing value included."""
        self.any_missing = bool(n_missing.any())

        self.words = np.zeros((len(first) + twice.sum(), len(struct_fields("ColumnInfo"))), np.int64)
        self.feature[:] = np.arange(table.n_columns).repeat(1 + twice)
        self.order[:], self.nominal[:] = MISSING_LAST, -1
        self.order[first[twice] + 1] = MISSING_FIRST
        self.order[self.nominal_columns] = BY_CATEGORY
        self.nominal[self.nominal_columns] = np.arange(len(self.nominal_columns))
        if params.monotonic_cst is not None:
            self.direction[:] = np.take(params.monotonic_cst, self.feature)
        self.n_ranked = len(self.words)
        """The columns among which random ties are ranked. On a cluster, they include other workers'."""

    def __len__(self) -> int:
        return len(self.words)

    def candidates(self, features: np.ndarray) -> np.ndarray:
        """The columns of a matrix of features."""
        return self.of_feature.take(features, axis=0).reshape(len(features), -1)
