"""Arrays, lists and sparse matrices, checked for shape and brought to a type that the backends read."""

from typing import Any

import numpy as np
from scipy import sparse

from gpu_dtree.arrays import Array, on_device
from gpu_dtree.data.precision import FLOAT64_WHOLE
from gpu_dtree.data.table import VALUE_DTYPES


def as_array(data: Any, argument: str) -> Array:
    """`data` as a NumPy, masked or CuPy array, copied only if it is no array yet."""
    if on_device(data) or isinstance(data, np.ma.MaskedArray):
        return data
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{argument} is not rectangular. Give every row the same length. {error}") from None
    if array.dtype.kind in "SU" and isinstance(data, list | tuple):
        objects = np.asarray(data, object)
        if not all(issubclass(each, str | bytes) for each in set(map(type, objects.flat))):
            return objects  # NumPy has spelt the numbers out, NaN included
    if array.dtype == np.float64 and isinstance(data, list | tuple) and (abs(array) >= FLOAT64_WHOLE).any():
        return np.asarray(data, object)  # NumPy may have rounded huge integers
    return array


def as_matrix(data: Any) -> Array:
    """X as a 2-D array or a CSR array."""
    matrix = data if sparse.issparse(data) else as_array(data, "X")
    if matrix.ndim == 0:
        raise ValueError(
            f"X must be 2-D, but is a {type(data).__name__}. Pass an array, a data frame or a list of rows."
        )
    if matrix.ndim != 2:
        raise ValueError(
            f"X must be 2-D, with a row for each sample, but has shape {matrix.shape}. Reshape your data "
            "with reshape(-1, 1) if it is one column, or with reshape(1, -1) if it is one row. "
            "From a data frame, select with a list: frame[[name]] or frame.iloc[[row]]."
        )
    return sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix


def as_plain_numbers(matrix: Array) -> Array | None:
    """A matrix of plain numbers in one of `VALUE_DTYPES`; None if it must be read a column at a time."""
    dtype = matrix.dtype
    if dtype.kind == "c":
        raise ValueError("Complex data not supported in X. Pass the real and imaginary parts as two columns.")
    if dtype.kind not in "biuf" or isinstance(matrix, np.ma.MaskedArray):
        return None
    if dtype in VALUE_DTYPES:
        return matrix
    if dtype.kind == "b":
        return matrix.astype(np.uint8) if sparse.issparse(matrix) else matrix.view(np.uint8)
    if dtype.itemsize > 8 and not sparse.issparse(matrix) and (matrix != matrix.astype(np.float64)).any():
        return None
    if dtype.kind == "f":
        return matrix.astype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return matrix.astype(dtype.newbyteorder("="))
