"""The random choices of a forest: each tree's rows, and each node's features (kernels/sampling.cu)."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cupy as cp
import numpy as np

from gpu_dtree.arrays import Array
from gpu_dtree.backends.bagging import Bagger, bag_keys
from gpu_dtree.backends.cuda.columns import Columns
from gpu_dtree.backends.cuda.launch import Struct, launch, scan_progress, striped_threads
from gpu_dtree.backends.cuda.level import Level
from gpu_dtree.backends.varying import any_change
from gpu_dtree.kernel_source import constant

_STAGE = "sampling"


def draw_bags(bagger: Bagger, seeds: Sequence[int | None]) -> tuple[Array, Array, np.ndarray]:
    n_trees = len(seeds)
    bags = Struct(
        "Bags",
        keys=cp.asarray(bag_keys(seeds)),
        n_trees=n_trees,
        n_rows=bagger.n_rows,
        n_draws=bagger.n_draws,
        cumulative_weight=bagger.cumulative_weight,
        total_weight=bagger.total_weight,
        counts=cp.zeros(n_trees * bagger.n_rows, np.int32),
    )
    launch(_STAGE, "count_draws", n_trees * bagger.n_draws, bags)
    most, threads = n_trees * min(bagger.n_rows, bagger.n_draws), striped_threads(bags.counts.size + 1)
    rows, weights, on_device = cp.empty(most, np.int32), cp.empty(most), cp.empty(n_trees + 1, np.int64)
    launch(_STAGE, "list_drawn_rows", threads, bags, rows, weights, on_device, scan_progress(threads))
    starts = on_device.get()
    return rows[: int(starts[-1])], weights[: int(starts[-1])], starts


def sample_features(columns: Columns, level: Level) -> Array:
    find_varying = partial(launch, _STAGE, "find_varying", level.n_rows)
    return draw_candidates(columns.of_feature, level, find_varying, columns.struct, level.node, level.n_rows)


def draw_candidates(of_feature: Array, level: Level, find_varying: Callable, *arguments: Any) -> Array:
    """`find_varying` launches a pass of `FeatureSample::note_changes`, with `arguments` after the sample."""
    (n_nodes, node_words), (n_features, columns_each) = level.nodes.words.shape, of_feature.shape
    count, zeros = level.nodes.params.max_features or n_features, cp.zeros(2 * n_nodes, np.uint64)
    sample = Struct(
        "FeatureSample",
        nodes=level.nodes.words,
        n_nodes=n_nodes,
        node_words=node_words,
        n_features=n_features,
        count=count,
        columns_of=of_feature,
        columns_each=columns_each,
        features=cp.empty(n_nodes * count, np.int32),
        varies=zeros,
        substitute=zeros.data.ptr + 8 * n_nodes,
    )
    candidates = cp.empty((n_nodes, count * columns_each), np.int32)
    launch(_STAGE, "draw_features", n_nodes, sample)
    for is_second_pass in 0, 1:
        find_varying(sample, *arguments, is_second_pass)
    launch(_STAGE, "list_candidates", n_nodes * count, sample, candidates)
    return candidates


def varying_features(columns: Columns, level: Level, nodes: np.ndarray) -> Array:
    def changes(features: Array, positions: Array) -> Array:
        return columns.indices[columns.of_feature[features, 0], positions] >= np.uint32(constant("NEW_VALUE"))

    return any_change(level, nodes, columns.table.n_columns, changes)
