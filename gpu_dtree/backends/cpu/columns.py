"""Sorting on the CPU: each cell becomes the rank of its value.

The GPU keeps every list in order from level to level. NumPy sorts small integers about as fast as
it partitions them, so here a level sorts the ranks of just the lists that it looks at.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from gpu_dtree.arrays import spans, to_host
from gpu_dtree.backends.bins import binned_columns, group_starts
from gpu_dtree.backends.cpu import radix
from gpu_dtree.backends.cpu.constancy import PackedRows
from gpu_dtree.backends.cpu.frontier import Frontier
from gpu_dtree.backends.cpu.ranks import Ranks
from gpu_dtree.backends.exact_math import exponent_of
from gpu_dtree.backends.lists import ListMap
from gpu_dtree.backends.protocol import Backend
from gpu_dtree.backends.task import Plan, Roots, Task
from gpu_dtree.data.table import Table

_BATCH_ROWS = 1 << 18
_PACKED_BITS = 128
"""Testing this many bits of each row costs a fraction of searching one list."""
_BLOCK_COLUMNS = 16
"""Columns transposed together: a cache line of float32."""


class Columns:
    def __init__(self, backend: Backend, table: Table, plan: Plan) -> None:
        _keep_temporaries_mapped()
        self._backend = backend
        self.table = replace(table, values=to_host(table.values)) if table.on_device else table
        with backend.timed("sort"):
            self._ranks = _rank_table(self.table, plan)
        self.lists = self._ranks.lists

    def batch_rows(self) -> int:
        return _BATCH_ROWS

    def plant(self, task: Task, roots: Roots, min_rows: int) -> Frontier:
        return Frontier(self._backend, self._ranks, task, roots, min_rows)

    def values(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.table.host_values(rows, columns)


def _keep_temporaries_mapped() -> None:
    """glibc hands large blocks back to the kernel until it has seen a larger one freed, up to 32 MiB.

    In a new process, faulting a block's temporaries in again and again would double a fit's time.
    """
    np.empty(31 << 20, np.uint8)


def _rank_table(table: Table, plan: Plan) -> Ranks:
    binned = binned_columns(table, plan)
    n_missing = np.zeros(table.n_columns, np.int64)
    ranks = np.empty((table.n_columns, table.n_rows), np.uint32)
    n_values = np.empty(table.n_columns, np.int64)
    groups: list[np.ndarray] = []
    n_lopsided, quarter = 0, max(1, table.n_rows // 4)  # columns in which one value has a quarter of the rows
    for index, column in enumerate(_columns(table)):
        rows, new_value, n_present = _sort(column)
        if n_present and np.isinf(column[rows[[0, n_present - 1]]]).any():
            table.refuse_infinite(index)
        rank = np.cumsum(new_value, dtype=np.uint32) - np.uint32(1)
        ranks[index, rows] = rank
        n_missing[index], n_values[index] = table.n_rows - n_present, int(rank[-1]) + 1
        n_lopsided += bool((rank[quarter:] == rank[:-quarter]).any())
        if plan.max_bins is not None:
            starts = new_value.copy()
            if binned[index]:
                starts[:n_present] = group_starts(plan, rows[:n_present], new_value[:n_present])
            groups.append(np.cumsum(starts[new_value], dtype=np.uint32))
    result = Ranks(ListMap(np, table, n_missing), ranks, n_values, groups)
    bits = exponent_of(n_values)
    if 4 * n_lopsided >= table.n_columns and bits.sum() <= _PACKED_BITS * (
        plan.max_features or table.n_columns
    ):
        for index, of_rank in enumerate(groups):
            ranks[index] = of_rank[ranks[index]]
        result.packed = PackedRows(ranks, bits)
    return result


def _columns(table: Table) -> Iterator[np.ndarray]:
    """Each column as contiguous floats that lose nothing of what we compare."""
    if sparse.issparse(table.values):
        table = replace(table, values=table.values.tocsc())
    dtype = np.result_type(table.values.dtype, np.float32)
    for columns in spans(table.n_columns, _BLOCK_COLUMNS):
        block = table.block(columns=columns)
        transposed = np.empty(block.shape[::-1], dtype)
        for rows in spans(table.n_rows, 1 << 12):
            transposed[:, rows] = block[rows].T
        yield from transposed


def _sort(column: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The rows in value order, where each value starts, and how many are not missing."""
    missing = np.isnan(column)
    n_present = len(column) - int(np.count_nonzero(missing))
    with np.errstate(over="ignore", under="ignore"):
        narrow = column.astype(np.float32, copy=False)
    if narrow is column or np.count_nonzero(narrow == column) == n_present:  # codes and counts often are
        column = narrow
    rows = _order(_keys(column, missing))
    ordered = column.take(rows)
    new_value = np.ones(len(column), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=new_value[1:])
    new_value[n_present + 1 :] = False
    return rows, new_value, n_present


def _keys(column: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Unsigned integers that sort as the values do, with the missing ones last."""
    bits = (column + 0).view(f"i{column.itemsize}")  # -0.0 + 0 is 0.0
    keys = bits ^ (bits >> 8 * bits.itemsize - 1 | np.iinfo(bits.dtype).min)
    keys[missing] = -1
    return keys.view(f"u{column.itemsize}")


def _order(keys: np.ndarray) -> np.ndarray:
    if radix.pays(len(keys)):
        return radix.stable_order(keys[None], 8 * keys.itemsize)[0][0]
    if keys.dtype == np.uint64:
        return np.argsort(keys)
    packed = keys.astype(np.uint64) << 32 | np.arange(len(keys), dtype=np.uint64)  # quicker than an argsort
    packed.sort()
    return packed.view(np.int64) & 0xFFFFFFFF
