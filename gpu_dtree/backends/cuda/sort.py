"""Sorting a table into lists on the device (kernels/sort.cu).

The cells become integer keys at the top of one buffer. A few columns at a time are sorted in
scratch and written back, as lists, from the bottom. So a host table is never whole on the device.
"""

from typing import NamedTuple

import cupy as cp
import numpy as np

from gpu_dtree.arrays import Array, spans
from gpu_dtree.backends.bins import binned_columns, group_starts
from gpu_dtree.backends.cuda.cells import Cells, cell_type
from gpu_dtree.backends.cuda.launch import BLOCK, WARP, Stage, ceil_div
from gpu_dtree.backends.cuda.memory import (
    ENTRY_BYTES,
    Footprint,
    pitch_of,
    refuse_unless_free,
    spare_lists,
)
from gpu_dtree.backends.cuda.structs import ENTRY_BITS, NEW_VALUE
from gpu_dtree.backends.cuda.transfer import block_bytes, device_blocks
from gpu_dtree.backends.lists import ListMap
from gpu_dtree.backends.protocol import Backend
from gpu_dtree.backends.task import Plan
from gpu_dtree.data.table import Table

_KEY_ROWS = 512
"""`KEY_ROWS` in kernels/sort.cu."""


class Sorted(NamedTuple):
    words: Array
    order: Array | None
    row_bits: int
    n_words: int
    n_rows: int


def sort_stage(table: Table) -> Stage:
    return Stage("sort", CELL=cell_type(table.values.dtype))


def sort_table(backend: Backend, table: Table, plan: Plan) -> tuple[Array, ListMap, Footprint]:
    """A buffer whose first rows are the lists, what they are, and the memory that growth will take."""
    n_nominal, wide_keys = int(table.of_kind("nominal").sum()), table.values.dtype.itemsize == 8
    sizes = table.n_rows, table.n_columns, table.n_columns, n_nominal
    footprint = Footprint(plan, *sizes, wide_keys, block_bytes(table))
    free = backend.free_bytes()
    with backend.timed("keys"):
        words = _allocate(backend, footprint, free)
        keys, n_missing = _make_keys(table, words, wide_keys)
        lists = ListMap(cp, table, n_missing)
        if len(lists) > table.n_columns:  # reading X again takes less memory than keeping both buffers
            footprint = footprint._replace(n_lists=len(lists))
            del words, keys
            words = _allocate(backend, footprint, free)
            keys, _ = _make_keys(table, words, wide_keys)
    with backend.timed("sort"):
        first_list, rotation = cp.asarray(np.stack([lists.first_of_column, n_missing * lists.has_second]))
        for columns in spans(table.n_columns, footprint.sort_columns):
            block = _sort_wide(keys[columns]) if wide_keys else _sort_packed(sort_stage(table), keys[columns])
            arguments = block, first_list[columns], rotation[columns], words, words.shape[1]
            sort_stage(table).launch("make_entries", block.n_words, *arguments)
            del block, arguments
        for column in np.flatnonzero(binned_columns(table, plan)).tolist():
            first, n_absent = int(lists.first_of_column[column]), int(n_missing[column])
            _group_values(plan, words[first : first + 1 + bool(n_absent), : table.n_rows], n_absent)
    return words, lists, footprint


def _allocate(backend: Backend, footprint: Footprint, free: int) -> Array:
    """The buffer, with as many more spare lists as help and as a quarter of the memory left over allows."""
    needed, pitch = footprint.least_bytes(), pitch_of(footprint.n_rows)
    refuse_unless_free(needed, free, backend.name)
    wanted = 0 if footprint.plan.reuse else footprint.n_lists + spare_lists(footprint.n_lists)
    least = footprint.buffer_lists
    affordable = least + (free - needed) // (4 * ENTRY_BYTES * pitch)
    return cp.empty((max(least, min(wanted, affordable)), pitch), np.uint32)


def _make_keys(table: Table, words: Array, wide_keys: bool) -> tuple[Array, np.ndarray]:
    """The (columns, rows) keys, as a view of the end of `words`, and each column's missing values."""
    flat = words.ravel().view(np.uint64 if wide_keys else np.uint32)
    keys = flat[flat.size - table.n_columns * table.n_rows :].reshape(table.n_columns, table.n_rows)
    faults = cp.zeros((2, table.n_columns), np.uint32)
    for rows, block in device_blocks(table):
        blocks = ceil_div(len(block), _KEY_ROWS) * ceil_div(table.n_columns, WARP)
        sort_stage(table).launch(
            "make_keys", blocks * BLOCK, Cells.of(block), keys[:, rows], table.n_rows, faults
        )
    n_missing, is_infinite = faults.get().astype(np.int64)
    if is_infinite.any():
        table.refuse_infinite(int(is_infinite.argmax()))
    return keys, n_missing


def _sort_packed(stage: Stage, keys: Array) -> Sorted:
    """Only CuPy's 1-D sorts are radix sorts, so the column and the row ride along in the key."""
    n_rows = keys.shape[1]
    row_bits, packed = (n_rows - 1).bit_length(), cp.empty(keys.size, np.uint64)
    stage.launch("pack_keys", keys.size, keys, keys.size, n_rows, row_bits, packed)
    packed.sort()
    return Sorted(packed, None, row_bits, keys.size, n_rows)


def _sort_wide(keys: Array) -> Sorted:
    order = cp.argsort(keys.ravel())
    if len(keys) > 1:
        column = (order // keys.shape[1]).astype(np.min_scalar_type(len(keys)))
        order = order.take(cp.argsort(column, kind="stable"))
    return Sorted(keys.ravel().take(order), order, 0, keys.size, keys.shape[1])


def _group_values(plan: Plan, lists: Array, n_missing: int) -> None:
    """Clear new-value bits in a column's one or two lists."""
    present = lists[0, : lists.shape[1] - n_missing]
    if not len(present):
        return
    rows = present & np.uint32(NEW_VALUE - 1)
    starts = group_starts(plan, rows, present != rows)
    present[:] = rows | starts.astype(np.uint32) << np.uint32(ENTRY_BITS)
    if n_missing:
        lists[1, n_missing:] = present
