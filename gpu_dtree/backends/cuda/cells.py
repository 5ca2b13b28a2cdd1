"""How kernels see the user's matrix (kernels/cells.cuh)."""

from typing import NamedTuple

import numpy as np

from gpu_dtree.arrays import Array

_C_TYPES = {"f4": "float", "f8": "double", "i1": "i8", "i2": "i16", "i4": "int", "i8": "i64"} | {
    "u1": "u8",
    "u2": "u16",
    "u4": "u32",
    "u8": "u64",
}


def cell_type(dtype: np.dtype) -> str:
    """The value of `-DCELL` for one of `VALUE_DTYPES`."""
    return _C_TYPES[f"{dtype.kind}{dtype.itemsize}"]


class Cells(NamedTuple):
    first: Array
    n_rows: int
    n_columns: int
    row_stride: int
    column_stride: int

    @classmethod
    def of(cls, matrix: Array) -> "Cells":
        return cls(matrix, *matrix.shape, *matrix.strides)
