"""From one level's sorted columns to the next's (kernels/partition.cu and kernels/group.cu)."""

from collections.abc import Callable
from functools import partial

import cupy as cp
import numpy as np

from gpu_dtree.arrays import Array, spans, to_host
from gpu_dtree.backends.cuda.columns import Columns
from gpu_dtree.backends.cuda.launch import WARP, Struct, launch, scan_progress, striped_threads
from gpu_dtree.backends.cuda.level import Level, Routes
from gpu_dtree.backends.cuda.memory import pitch_of, spare_columns
from gpu_dtree.kernel_source import constant
from gpu_dtree.records import Nodes


def partition(columns: Columns, level: Level) -> Columns:
    routes, n_columns = level.routes, len(columns.map)
    if not columns.is_shared:
        return columns if routes.bits is None and routes.table is None else slide(columns, routes)

    assert routes.table is not None
    # Each root copies its rows out of the whole table's columns.
    buffer = cp.empty((n_columns + spare_columns(n_columns), pitch_of(level.n_rows)), np.uint32)
    copies = columns._replace(buffer=buffer, first=0, is_shared=False)
    if len(routes.table) > 1:
        starts = level.struct.start[: len(level.nodes)].get().tolist()
        for start, root in zip(starts, level.source.get().tolist(), strict=True):
            _partition_into(columns.indices, buffer, 0, start, routes._replace(table=routes.table[root]))
        return copies
    if len(level.nodes) > 1:
        return _group_by_node(columns, copies, level)
    _partition_into(columns.indices, buffer, 0, 0, routes)
    return copies


def slide(columns: Columns, routes: Routes) -> Columns:
    """Partition in place."""
    return move_in_place(columns, partial(_partition_into, position=0, routes=routes))


def move_in_place(columns: Columns, move: Callable[[Array, Array, int], None]) -> Columns:
    """A few columns at a time `move` up or down into the buffer's spare lines.

    That takes a fraction of the memory of a second copy.
    """
    buffer, n_columns = columns.buffer, len(columns.map)
    n_spare = min(n_columns, len(buffer) - n_columns)
    first, groups = n_spare - columns.first, list(spans(n_columns, n_spare))
    for group in reversed(groups) if first else groups:
        source = buffer[columns.first + group.start : columns.first + group.stop]
        move(source, buffer, first + group.start)
    return columns._replace(first=first)


def _partition_into(source: Array, target: Array, line: int, position: int, routes: Routes) -> None:
    """Partition each column of `source` into the lines of `target` from `line`, starting at `position`."""
    threads, pitch = len(source) * striped_threads(routes.n_rows), target.shape[1]
    job = Struct(
        "Partition",
        source=source,
        source_pitch=source.shape[1],
        target=target.data.ptr + 4 * (line * pitch + position),
        target_pitch=pitch,
        n_columns=len(source),
        progress=scan_progress(threads),
        **routes._asdict(),
    )
    launch("partition", "partition", threads, job)


def _group_by_node(shared: Columns, copies: Columns, level: Level) -> Columns:
    """A radix sort on the node's number. Its first pass fills `copies`."""
    sizes = Nodes(level.nodes.params, to_host(level.nodes.words)).n_rows
    for shift in range(0, (len(sizes) - 1).bit_length(), constant("DIGIT_BITS")):
        by_digit = np.bincount((np.arange(len(sizes)) >> shift) % WARP, sizes).astype(np.int64)
        move = partial(_group_into, level=level, shift=shift, starts=cp.asarray(by_digit.cumsum() - by_digit))
        if shift:
            copies = move_in_place(copies, move)
        else:
            move(shared.indices, copies.buffer, 0)
    return copies


def _group_into(source: Array, target: Array, line: int, level: Level, shift: int, starts: Array) -> None:
    n_rows = level.n_rows if shift else level.routes.n_rows
    threads = len(source) * striped_threads(n_rows)
    job = Struct(
        "Grouping",
        source=source,
        source_pitch=source.shape[1],
        target=target[line:],
        target_pitch=target.shape[1],
        n_columns=len(source),
        n_rows=n_rows,
        table=None if shift else level.routes.table,
        row_bits=level.routes.id_bits,
        id_bits=level.batch.id_bits,
        node=level.node,
        shift=shift,
        n_digits=len(starts),
        starts=starts,
        progress=scan_progress(threads * len(starts)),
    )
    launch("group", "group", threads, job)
