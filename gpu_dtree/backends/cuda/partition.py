"""From one level's sorted columns to the next's (kernels/partition.cu)."""

import cupy as cp
import numpy as np

from gpu_dtree.arrays import Array, spans, to_host
from gpu_dtree.backends.cuda.columns import Columns
from gpu_dtree.backends.cuda.launch import Struct, launch, scan_progress, striped_threads
from gpu_dtree.backends.cuda.level import INDEX_BITS, Level, Routes
from gpu_dtree.backends.cuda.memory import pitch_of, spare_columns
from gpu_dtree.kernel_source import constant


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
    _partition_into(columns.indices, buffer, 0, 0, routes)
    return copies if len(level.nodes) == 1 else _group_by_node(copies, level, routes.table[0].take(level.row))


def slide(columns: Columns, routes: Routes) -> Columns:
    """Partition in place: a few columns at a time move up or down into the buffer's spare lines.

    That takes a fraction of the memory of a second copy.
    """
    buffer, n_columns = columns.buffer, len(columns.map)
    n_spare = min(n_columns, len(buffer) - n_columns)
    first, groups = n_spare - columns.first, list(spans(n_columns, n_spare))
    for group in reversed(groups) if first else groups:
        source = buffer[columns.first + group.start : columns.first + group.stop]
        _partition_into(source, buffer, first + group.start, 0, routes)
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


def _group_by_node(columns: Columns, level: Level, indices: Array) -> Columns:
    """A radix sort on the node: one partition for each bit of its number. `indices` are by id."""
    node, sizes = level.node.view(np.uint32), to_host(level.nodes.n_rows)
    for bit in range((len(sizes) - 1).bit_length()):
        table = indices | (node << np.uint32(INDEX_BITS - bit) & np.uint32(constant("GOES_RIGHT")))
        n_left = int(sizes[np.arange(len(sizes)) >> bit & 1 == 0].sum())
        columns = slide(columns, Routes(level.n_rows, level.batch.id_bits, n_left, table=table))
    return columns
