"""Ordering categories as backends/nominal.py describes. The twin of kernels/nominal.cu."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpu_dtree.arrays import CPU_VALUES_PER_PASS
from gpu_dtree.backends.cpu.segments import CHANNELS, WEIGHT, Segments, batches, order_within
from gpu_dtree.backends.cpu.subset_search import mark_good_subsets
from gpu_dtree.backends.nominal import MAX_ENUMERATED_CATEGORIES, mean_is_exact
from gpu_dtree.params import TargetKind
from gpu_dtree.records import Nodes


class Runs(NamedTuple):
    """Runs laid end to end, each segment's in the order of their category codes."""

    lengths: np.ndarray
    node: np.ndarray
    is_first: np.ndarray
    """Whether a run is the first of its segment."""
    add_up: Callable[[slice], np.ndarray]
    """For some of the runs, a (1 + channels, runs) matrix: the weight, then each channel's sum."""


def order_of_runs(nodes: Nodes, runs: Runs) -> np.ndarray:
    """The runs in the order to split them in. Each stays within its segment."""
    first = np.flatnonzero(runs.is_first)
    sizes, order = np.diff(first, append=len(runs.node)), np.empty(len(runs.node), np.int64)
    for some, span in batches(sizes, 2 * CPU_VALUES_PER_PASS // (2 + nodes.params.n_channels)):
        of_segment = nodes[runs.node[first[some]]]
        segments = Segments(of_segment, of_segment.totals, first[some] - span.start, sizes[some])
        keys = _sort_keys(segments, np.concatenate([runs.lengths[None, span], runs.add_up(span)]))
        order[span] = span.start + order_within(runs.is_first[span].cumsum(), keys)
    return order


def _sort_keys(segments: Segments, sums: np.ndarray) -> np.ndarray:
    """A number for each run, by which to sort its segment."""
    params, many = segments.nodes.params, segments.n_categories > MAX_ENUMERATED_CATEGORIES
    keys = sums[CHANNELS][0] / sums[WEIGHT] if params.n_channels == 1 else np.zeros(sums.shape[1])
    if not mean_is_exact(params):
        _mark_best_subsets(segments.take(np.flatnonzero(~many & (segments.n_categories > 2))), sums, keys)
        if many.any():
            mark_good_subsets(segments.take(np.flatnonzero(many)), sums, keys)
    elif params.min_samples_category > 1 and many.any():
        segments = segments.take(np.flatnonzero(many))
        keys[segments.runs()[1]] = segments.sort_means(sums, np.zeros_like(segments.first))
    return keys


def _mark_best_subsets(segments: Segments, sums: np.ndarray, keys: np.ndarray) -> None:
    """Try every subset. Give the runs of the best the key 0, and the others 1."""
    n_present = np.full(len(segments.first), segments.nodes.params.n_channels)
    if segments.nodes.params.target_kind is TargetKind.MULTICLASS:
        n_present = np.count_nonzero(segments.totals, axis=1)
    # Like sizes go together, largest first, and are padded to the largest of their batch.
    by_size = np.argsort(-(segments.n_categories << 32 | n_present))
    n_categories, n_present, done = segments.n_categories[by_size], n_present[by_size], 0
    while done < len(by_size):
        room = CPU_VALUES_PER_PASS >> int(n_categories[done]) - 1
        count = max(1, room // int(n_present[done]))
        count = min(count, max(1, room // int(n_present[done : done + count].max())))
        batch = slice(done, done + count)
        _enumerate(segments.take(by_size[batch]), int(n_present[batch].max()), sums, keys)
        done += count


def _enumerate(segments: Segments, n_present: int, sums: np.ndarray, keys: np.ndarray) -> None:
    """Bit i of a subset's number says whether category i goes left. The last category never does."""
    category, last = np.arange(segments.n_categories[0]), segments.n_categories[:, None] - 1
    run = segments.first[:, None] + np.minimum(category, last)
    if n_present < segments.totals.shape[1]:
        present = np.argsort(segments.totals == 0, axis=1, kind="stable")[:, :n_present]
        segments = segments._replace(totals=np.take_along_axis(segments.totals, present, axis=1))
        parts = np.concatenate([sums[:2, run], sums[CHANNELS][present.T[:, :, None], run]])
    else:
        parts = sums[:, run]
    parts *= category < last
    left = np.zeros((len(parts), len(run), 1 << (len(category) - 1)), np.int64)
    for bit in range(len(category) - 1):
        np.add(left[:, :, : 1 << bit], parts[:, :, bit, None], out=left[:, :, 1 << bit : 2 << bit])
    best = segments.score(left).argmax(axis=1)
    keys[run] = 1.0 - (best[:, None] >> np.minimum(category, last) & 1)
