"""The encoded input that the backends read."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
from scipy import sparse

from gpu_dtree.arrays import Array, on_device, spans
from gpu_dtree.data.schema import Schema

VALUE_DTYPES = tuple(np.dtype(code) for code in ("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"))
"""The types that the backends read as they are. Others are converted first."""


@dataclass(frozen=True)
class Table:
    """A matrix of numbers with the meaning of each column.

    Nothing has looked for infinite values yet: a backend does so as it reads the values, which
    saves a pass over the data, and calls `refuse_infinite`.
    """

    values: Array
    """A 2-D NumPy or CuPy array with any strides, or a SciPy CSR array, of one of `VALUE_DTYPES`."""
    schema: Schema

    @property
    def n_rows(self) -> int:
        return int(self.values.shape[0])

    @property
    def n_columns(self) -> int:
        return int(self.values.shape[1])

    @property
    def on_device(self) -> bool:
        return on_device(self.values)

    def of_kind(self, *kinds: str) -> np.ndarray:
        """A mask of the columns that have one of `kinds`."""
        return np.array([column.kind in kinds for column in self.schema])

    def block(self, rows: slice = slice(None), columns: slice = slice(None)) -> Array:
        """A dense part of the matrix; a view unless the matrix is sparse."""
        part = self.values[rows, columns]
        return part.toarray() if sparse.issparse(part) else part

    def host_values(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Single values of a host table, as float64. Each misses the cache, so many take threads."""
        found = np.empty(len(rows))

        def fill(span: slice) -> None:
            found[span] = self.values[rows[span], columns[span]]

        parts = list(spans(len(rows), 1 << 16))
        with ThreadPoolExecutor() as pool:
            list((pool.map if len(parts) > 1 else map)(fill, parts))
        return found

    def refuse_infinite(self, column: int) -> NoReturn:
        raise ValueError(
            f"Input X contains infinity in column {self.schema[column].name!r}. "
            "Replace it with a finite value, or with NaN to mark it as missing."
        )


@dataclass(frozen=True)
class Targets:
    """What to predict, and how much each row counts. Arrays are NumPy or CuPy, and validated."""

    values: Array
    """Shape (rows, outputs): int32 class indices, or finite float64 values below 1e150 in size."""
    n_classes: tuple[int, ...] = ()
    """The number of classes of each output; empty for regression."""
    weights: Array | None = None
    """Shape (rows,): finite, non-negative float64, not all zero, class weights included."""
