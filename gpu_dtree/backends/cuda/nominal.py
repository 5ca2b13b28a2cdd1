"""Reordering the categories of nominal columns on the device (kernels/nominal.cu), without a wait."""

from itertools import pairwise
from typing import Any

import cupy as cp
import numpy as np

from gpu_dtree import criteria
from gpu_dtree.arrays import Array, ceil_div, spans
from gpu_dtree.backends.cuda.columns import Columns
from gpu_dtree.backends.cuda.launch import BLOCK, WARP, Struct, launch, striped_threads
from gpu_dtree.backends.cuda.level import Level
from gpu_dtree.backends.cuda.nominal_scratch import BatchShape, level_array_bytes
from gpu_dtree.backends.nominal import is_limited, mean_is_exact

_MOST_PLACES = 1 << 27
_MOST_BUSY_WARPS = 1 << 14
_FIRST_MERGE, _LATER_MERGES = 64, 8
"""How many sorted pieces a pass of the merge sort joins."""


def reordered(columns: Columns, level: Level, candidates: Struct) -> Struct:
    """`candidates`, with a reordered copy of each that is nominal.

    The columns themselves stay in the order of the codes, on which ties between categories depend.
    """
    params, n_nodes, n_categories = level.nodes.params, len(level.nodes), columns.map.n_categories
    copies_by_candidate = candidates.count < len(n_categories)
    if copies_by_candidate:
        n_categories = [max(n_categories)] * candidates.count
    candidates = Struct(
        "Candidates",
        columns=candidates.columns,
        count=candidates.count,
        sampled=candidates.sampled,
        reordered=cp.empty((len(n_categories), candidates.columns.pitch), np.uint32),
        copies_by_candidate=copies_by_candidate,
    )
    shared = {
        "candidates": candidates,
        "min_samples_category": params.min_samples_category,
        "is_limited": is_limited(params),
        "forbids_splits": criteria.get(params.criterion).forbids_splits,
        "column": cp.zeros((len(n_categories), n_nodes), np.int32),
    } | {name: cp.empty(size, np.uint8) for name, size in level_array_bytes(params, n_nodes).items()}
    job = Struct("Reordering", **shared)
    _launch(level, job, "list_columns", n_nodes * candidates.count)
    if "class_rank" in shared:
        _launch(level, job, "rank_classes", n_nodes * params.n_channels)

    widest = BatchShape(params, level.n_rows, n_nodes, [max(n_categories)])
    batch_size = min(columns.spare_bytes // widest.n_bytes(), _MOST_PLACES // level.n_rows)
    for some in spans(len(n_categories), batch_size):
        _reorder(level, widest._replace(n_categories=n_categories[some]), shared | {"first_copy": some.start})
    return candidates


def _reorder(level: Level, shape: BatchShape, fields: dict[str, Any]) -> None:
    unwritten, zeros = shape.array_bytes()
    arrays = {name: cp.empty(size, np.uint8) for name, size in unwritten.items() if size}
    arrays |= {name: cp.zeros(size, np.uint8) for name, size in zeros.items() if size}
    progress = {
        name: arrays.pop(name, None) for name in ("find_runs", "plan_segments", "score_orders", "place_runs")
    }
    merging, n_runs, n_orders = arrays.pop("merging", None), shape.most_runs, shape.n_orders
    job = Struct(
        "Reordering",
        n_copies=len(shape.n_categories),
        most_runs=n_runs,
        n_orders=n_orders,
        **fields,
        **arrays,
    )

    _launch(level, job, "find_runs", striped_threads(shape.n_places), progress["find_runs"])
    _launch(level, job, "plan_segments", shape.n_segments, progress["plan_segments"])
    _launch(level, job, "add_up_runs", shape.n_places)
    if merging is not None:
        _sort(level, job, shape, merging)
    if not mean_is_exact(shape.params):
        _launch(level, job, "enumerate", n_runs, 0, stage="subsets")
        _launch(level, job, "enumerate", min(n_runs, _MOST_BUSY_WARPS) * WARP, 1, stage="subsets")
    if n_searched := shape.most_searched:
        threads = n_orders * ceil_div(n_runs, BLOCK) * BLOCK
        _launch(level, job, "score_orders", threads, progress["score_orders"], stage="subsets")
        _launch(level, job, "pack_sides", n_searched * WARP * job.is_limited, stage="packing")
        _launch(level, job, "improve", n_searched * n_orders * WARP, stage="subsets")
    _launch(level, job, "place_runs", n_runs, progress["place_runs"])
    _launch(level, job, "move_runs", shape.n_places, job.candidates.reordered)


def _sort(level: Level, job: Struct, shape: BatchShape, merging: Array) -> None:
    """The passes take turns between two arrays, and end in `job.sorted`."""
    longest, threads = min(max(shape.n_categories), shape.n_rows), shape.n_sorts * job.most_runs
    lengths = [1, _FIRST_MERGE]
    while lengths[-1] < longest:
        lengths.append(min(longest, lengths[-1] * _LATER_MERGES))
    source, target = (job.sorted, merging) if len(lengths) % 2 else (merging, job.sorted)
    _launch(level, job, "make_sort_keys", threads, source)
    for length, merged_length in pairwise(lengths):
        _launch(level, job, "merge_runs", threads, source, target, length, merged_length)
        source, target = target, source


def _launch(
    level: Level, job: Struct, kernel: str, threads: int, *arguments: Any, stage: str = "nominal"
) -> None:
    launch(stage, kernel, threads, level.struct, job, *arguments, variant=level.batch.variant)
