"""Reordering the categories of nominal columns on the device (kernels/nominal.cu)."""

import cupy as cp
import numpy as np

from gpu_dtree.arrays import Array, spans
from gpu_dtree.backends.cuda.columns import Columns
from gpu_dtree.backends.cuda.launch import Struct, launch, striped_threads
from gpu_dtree.backends.cuda.level import INDEX_BITS, Level
from gpu_dtree.backends.cuda.memory import RUN_BYTES
from gpu_dtree.backends.nominal import Runs, reorder
from gpu_dtree.backends.protocol import Categories
from gpu_dtree.records import BY_CATEGORY, SplitRecords

_STAGE = "nominal"
_MOST_POSITIONS = 1 << 27


def reordered(columns: Columns, level: Level, candidates: Struct) -> Struct:
    """`candidates`, with a reordered copy of each that may be nominal.

    The columns themselves stay in the order of the codes, on which ties between categories depend.
    """
    members = columns.map.nominal_columns if candidates.sampled is None else np.arange(candidates.count)
    members = cp.asarray(members, np.int32)
    copies = cp.empty((len(members), candidates.columns.pitch), np.uint32)
    for some in spans(len(members), min(columns.spare_bytes // RUN_BYTES, _MOST_POSITIONS) // level.n_rows):
        batch = Struct(
            "ColumnBatch", candidates=candidates, members=members[some], count=some.stop - some.start
        )
        runs = _find_runs(level, batch)
        arguments = level.struct, batch, runs.edges, reorder(level.nodes, runs), len(runs.node), copies[some]
        launch(_STAGE, "move_runs", batch.count * level.n_rows, *arguments, variant=level.batch.variant)
    return Struct(
        "Candidates",
        columns=candidates.columns,
        count=candidates.count,
        sampled=candidates.sampled,
        reordered=copies,
    )


def categories(level: Level, splits: SplitRecords, goes_right: Array, winning: Array) -> Categories:
    """`winning` has each node's segment of its winning column."""
    at = cp.flatnonzero(
        (splits.order == BY_CATEGORY).take(level.node) & (winning >= np.uint32(1 << INDEX_BITS))
    )
    ids = winning.take(at) & np.uint32((1 << level.batch.id_bits) - 1)
    return Categories(
        2 * level.node.take(at).astype(np.int64) + goes_right.take(ids), level.row.take(ids).astype(np.int64)
    )


def _find_runs(level: Level, batch: Struct) -> Runs:
    starts_run, variant = cp.ones(batch.count * level.n_rows + 1, bool), level.batch.variant
    launch(_STAGE, "mark_runs", level.n_rows, level.struct, batch, starts_run, variant=variant)
    edges = cp.flatnonzero(starts_run)
    position = edges[:-1] % level.n_rows
    node = level.node.take(position)

    def add_up(runs: slice) -> Array:
        sums = cp.zeros((1 + level.nodes.params.n_channels, runs.stop - runs.start), np.int64)
        threads = striped_threads(int(edges[runs.stop] - edges[runs.start]))
        launch(
            _STAGE,
            "add_up_runs",
            threads,
            level.struct,
            batch,
            edges[runs],
            sums.shape[1],
            sums,
            variant=variant,
        )
        return sums

    return Runs(edges, node, position == level.struct.start.take(node), add_up)
