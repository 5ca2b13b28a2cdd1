"""A Dask array or frame as partitions of rows, and what tasks do with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array.dispatch import concatenate_lookup
from dask.delayed import Delayed
from scipy import sparse

from gpu_dtree.dask.tasks import Tasks
from gpu_dtree.data.schema import Schema
from gpu_dtree.data.table import Table


@dataclass(frozen=True)
class Partitions:
    parts: list[Delayed]
    """None of them is empty."""
    lengths: list[int]
    column_bytes: np.ndarray
    """The memory that each whole column takes."""


def without_values(n_rows: int, schema: Schema) -> Table:
    """Stands in for a table that is spread over the workers. It takes no memory."""
    return Table(np.broadcast_to(np.nan, (n_rows, len(schema))), schema)


def split_rows(X: Any) -> tuple[list[Delayed], Sequence[Any]]:
    """Partitions that have every column, and their lengths, which are NaN if Dask does not know them."""
    if not isinstance(X, da.Array):
        return X.to_delayed(), [np.nan] * X.npartitions
    return list(X.rechunk({1: -1}).to_delayed().ravel()), X.chunks[0]


def measure(tasks: Tasks, X: Any, check_size: Callable[[int, np.ndarray], Any]) -> Partitions:
    """Takes a pass over X unless its type and shape tell its size.

    `check_size` sees the rows and the bytes by column found so far, and may end the pass by raising.
    """
    is_known = isinstance(X, da.Array) and not np.isnan(X.shape[0])
    if is_known and X.numblocks[1] > 1 and X.size:  # joining the columns of a tall chunk could make X whole
        X = X.rechunk((max(1, X.shape[0] // X.npartitions), -1))
    parts, lengths = split_rows(X)
    if is_known:
        column_bytes = np.full(X.shape[1], X.shape[0] * X.dtype.itemsize)
        check_size(X.shape[0], column_bytes)
    else:
        lengths, column_bytes, n_rows = [0] * len(parts), np.zeros(X.shape[1], np.int64), 0
        sizes = tasks.compute([dask.delayed(_size)(part) for part in parts], optimize_graph=False)
        for index, (length, part_bytes) in tasks.as_completed(sizes):
            lengths[index], column_bytes, n_rows = length, column_bytes + part_bytes, n_rows + length
            check_size(n_rows, column_bytes)
    filled = np.flatnonzero(lengths).tolist()
    return Partitions([parts[index] for index in filled], [lengths[index] for index in filled], column_bytes)


def _size(part: Any) -> tuple[int, np.ndarray]:
    if _is_frame(part):
        return len(part), np.array(part.memory_usage(index=False, deep=True).to_numpy())
    return part.shape[0], np.full(part.shape[1], part.shape[0] * part.dtype.itemsize)


def check_length(part: Any, length: int) -> None:
    if part.shape[0] != length:
        raise ValueError(
            f"A partition of X has {part.shape[0]:,} rows where {length:,} were expected. X is computed more "
            "than once, and must have the same rows each time. Persist it, or write it to files first."
        )


def select_columns(part: Any, columns: slice) -> Any:
    return part.iloc[:, columns] if _is_frame(part) else part[:, columns]


def copy_columns(part: Any, columns: slice, length: int) -> Any:
    """Unlike a view, a copy lets the partition go."""
    check_length(part, length)
    selected = select_columns(part, columns)
    if _is_frame(part):
        return selected.reset_index(drop=True).copy()
    return selected.copy() if sparse.issparse(part) else selected.copy(order="F")


def join_rows(parts: Sequence[Any]) -> Any:
    """As Dask's `compute` joins them, which unites the categories of a categorical column."""
    if _is_frame(parts[0]):
        from dask.dataframe.dispatch import concat  # imports pandas

        return concat(list(parts), uniform=True)
    first = max(parts, key=lambda part: getattr(part, "__array_priority__", 0))
    return concatenate_lookup.dispatch(type(first))(list(parts), axis=0)


def _is_frame(part: Any) -> bool:
    return hasattr(part, "iloc")
