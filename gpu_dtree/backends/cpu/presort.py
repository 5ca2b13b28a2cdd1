"""Sorting on the CPU: each value becomes its rank."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from gpu_dtree.arrays import spans, to_host
from gpu_dtree.backends.bins import Binner
from gpu_dtree.backends.column_map import ColumnMap
from gpu_dtree.backends.cpu.columns import Columns
from gpu_dtree.backends.cpu.constancy import PackedRows
from gpu_dtree.backends.cpu.memory import GROWTH_ROW_BYTES, HostCheck
from gpu_dtree.backends.protocol import Samples
from gpu_dtree.data.table import Table
from gpu_dtree.exact_math import exponent_of
from gpu_dtree.params import GrowthParams

_PACKED_BITS = 128
"""Testing this many bits of each row costs a fraction of searching one column."""
_SORT_ROW_BYTES = 32
_BLOCK_FEATURES = 16
"""Features transposed together: a cache line of float32."""


def presort(table: Table, params: GrowthParams, samples: Samples) -> Columns:
    most_values, n_columns = 1, table.n_columns
    check = HostCheck(_needed_bytes(table, params, most_values, n_columns))
    table = replace(table, values=to_host(table.values)) if table.on_device else table
    binner = Binner(table, params, samples.weights)
    n_missing, n_values = np.zeros((2, table.n_columns), np.int64)
    ranks = np.empty((table.n_columns, table.n_rows), np.uint32)
    groups: list[np.ndarray] = []
    n_lopsided = 0  # features in which one value has a quarter of the rows
    quarter = max(1, table.n_rows // 4)
    for feature, values in enumerate(_features(table)):
        rows, new_value, n_present = _sort(values)
        if n_present and np.isinf(values[rows[[0, n_present - 1]]]).any():
            table.refuse_infinite(feature)
        rank = np.cumsum(new_value, dtype=np.uint32) - np.uint32(1)
        ranks[feature, rows] = rank
        n_missing[feature], n_values[feature] = table.n_rows - n_present, int(rank[-1]) + 1
        most_values = max(most_values, int(n_values[feature]))
        n_columns += n_present < table.n_rows and table.schema[feature].kind != "nominal"
        check.require(_needed_bytes(table, params, most_values, n_columns))
        n_lopsided += bool((rank[quarter:] == rank[:-quarter]).any())
        if params.max_bins is not None:
            starts = new_value.copy()
            if binner.is_binned[feature]:
                starts[:n_present] = binner.group_starts(rows[:n_present], new_value[:n_present])
            groups.append(np.cumsum(starts[new_value], dtype=np.uint32))
    columns = Columns(table, ColumnMap(table, params, n_missing), ranks, n_values, groups)
    bits = exponent_of(n_values)
    pays = 4 * n_lopsided >= table.n_columns and bits.sum() <= _PACKED_BITS * (
        params.max_features or table.n_columns
    )
    if pays and check.has_room(table.n_rows * int(bits.sum()) // 4):
        for feature, of_rank in enumerate(groups):
            ranks[feature] = of_rank[ranks[feature]]
        columns.packed = PackedRows(ranks, bits)
    return columns


def _needed_bytes(table: Table, params: GrowthParams, most_values: int, n_columns: int) -> int:
    """Ranks are made by feature in 32 bits, and kept by row in as few as hold `most_values`."""
    kept = np.min_scalar_type(most_values).itemsize * n_columns
    searches_all = not params.shares_columns and params.max_features is None
    growing = kept + 2 * GROWTH_ROW_BYTES if searches_all else GROWTH_ROW_BYTES
    return table.n_rows * (kept + max(4 * table.n_columns + _SORT_ROW_BYTES, growing))


def _features(table: Table) -> Iterator[np.ndarray]:
    """Each feature as contiguous floats that lose nothing of what we compare."""
    if sparse.issparse(table.values):
        table = replace(table, values=table.values.tocsc())
    dtype = np.result_type(table.values.dtype, np.float32)
    for features in spans(table.n_columns, _BLOCK_FEATURES):
        block = table.block(columns=features)
        transposed = np.empty(block.shape[::-1], dtype)
        for rows in spans(table.n_rows, 1 << 12):
            transposed[:, rows] = block[rows].T
        yield from transposed


def _sort(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The rows in value order, where each value starts, and how many are not missing."""
    missing = np.isnan(values)
    n_present = len(values) - int(np.count_nonzero(missing))
    with np.errstate(over="ignore", under="ignore"):
        narrow = values.astype(np.float32, copy=False)
    if narrow is values or np.count_nonzero(narrow == values) == n_present:  # codes and counts often are
        values = narrow
    rows = _order(_keys(values, missing))
    ordered = values.take(rows)
    new_value = np.ones(len(values), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=new_value[1:])
    new_value[n_present + 1 :] = False
    return rows, new_value, n_present


def _keys(values: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Unsigned integers that sort as the values do, with the missing ones last."""
    bits = (values + 0).view(f"i{values.itemsize}")  # -0.0 + 0 is 0.0
    keys = bits ^ (bits >> 8 * bits.itemsize - 1 | np.iinfo(bits.dtype).min)
    keys[missing] = -1
    return keys.view(f"u{values.itemsize}")


def _order(keys: np.ndarray) -> np.ndarray:
    if keys.dtype == np.uint64:
        return np.argsort(keys)
    packed = keys.astype(np.uint64) << 32 | np.arange(len(keys), dtype=np.uint64)  # quicker than an argsort
    packed.sort()
    return packed.view(np.int64) & 0xFFFFFFFF
