"""Ordering the categories of a nominal column so that its best subset is a prefix.

In a sorted column, the rows of one category in one node are a *run*, and the runs of one node are a
*segment*. Once each segment's runs are reordered, the column is scored like any other.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpu_dtree import criteria
from gpu_dtree.arrays import Array, namespace_of, to_host, values_per_pass
from gpu_dtree.backends.constraints import is_allowed
from gpu_dtree.params import TargetKind
from gpu_dtree.records import NO_SPLIT, Nodes

MAX_ENUMERATED_CATEGORIES = 12
MAX_ORDERINGS = 8

# The rows of a matrix of sums, which has a column for each run:
_ROWS, _WEIGHT, _CHANNELS = 0, 1, slice(2, None)


class Runs(NamedTuple):
    """Runs laid end to end, each segment's in the order of their category codes."""

    edges: Array
    """Where each run starts, and where the last one ends."""
    node: Array
    is_first: Array
    """Whether a run is the first of its segment."""
    add_up: Callable[[slice], Array]
    """For some of the runs, a (1 + channels, runs) matrix: the weight, then each channel's sum."""


class _Segments(NamedTuple):
    nodes: Nodes
    first: Array
    n_categories: Array

    def take(self, index: Array) -> "_Segments":
        return _Segments(self.nodes[index], self.first[index], self.n_categories[index])


def reorder(nodes: Nodes, runs: Runs) -> Array:
    """Where each run should start instead."""
    xp = namespace_of(runs.edges)
    lengths = runs.edges[1:] - runs.edges[:-1]
    bounds = xp.concatenate([xp.flatnonzero(runs.is_first), xp.full(1, len(lengths), np.int64)])
    starts = xp.empty_like(lengths)
    for some, span in _batches(bounds, 2 * values_per_pass(xp) // (2 + nodes.params.n_channels)):
        first = bounds[some]
        segments = _Segments(nodes[runs.node[first]], first - span.start, bounds[1:][some] - first)
        sums = xp.concatenate([lengths[None, span], runs.add_up(span)])
        order = _order_within(runs.is_first[span].cumsum(), _sort_keys(segments, sums))
        moved = lengths[span][order]
        starts[span][order] = moved.cumsum() - moved + runs.edges[span.start]
    return starts


def _batches(bounds: Array, n_runs: int) -> Iterator[tuple[slice, slice]]:
    """Whole segments, about `n_runs` runs at a time: the slice of segments, and that of runs."""
    xp = namespace_of(bounds)
    marks = xp.arange(0, int(bounds[-1]), max(1, n_runs))
    splits = np.unique(np.append(to_host(xp.searchsorted(bounds, marks)), len(bounds) - 1))
    runs = to_host(bounds[xp.asarray(splits)]).tolist()
    for index in range(len(splits) - 1):
        yield slice(int(splits[index]), int(splits[index + 1])), slice(runs[index], runs[index + 1])


def _sort_keys(segments: _Segments, sums: Array) -> Array:
    """A number for each run, by which to sort its segment."""
    xp, params = namespace_of(sums), segments.nodes.params
    one_channel = params.n_channels == 1
    keys = sums[_CHANNELS][0] / sums[_WEIGHT] if one_channel else xp.zeros(sums.shape[1])
    limited = (
        params.min_samples_leaf > 1
        or params.min_weight_fraction_leaf
        or criteria.get(params.criterion).forbids_splits
    )
    if one_channel and not limited:
        return keys  # the best subset is a prefix in order of mean
    few = segments.n_categories <= MAX_ENUMERATED_CATEGORIES
    _mark_best_subsets(segments.take(xp.flatnonzero(few & (segments.n_categories > 2))), sums, keys)
    if not one_channel:
        _mark_best_orderings(segments.take(xp.flatnonzero(~few)), sums, keys)
    return keys


def _order_within(segment: Array, keys: Array) -> Array:
    """The stable order by (segment, key), through the integer sorts that both libraries do fastest."""
    xp = namespace_of(keys)
    by_key = xp.argsort(keys)
    ordered = keys[by_key]
    rank = xp.zeros(len(keys), np.int64)
    rank[by_key[1:]] = (ordered[1:] != ordered[:-1]).cumsum()
    bits = len(keys).bit_length()
    rank |= segment << bits
    if 3 * bits > 63:
        return xp.argsort(rank, kind="stable")
    packed = rank << bits | xp.arange(len(keys))
    packed.sort()
    return packed & ((1 << bits) - 1)


def _score(segments: _Segments, left: Array, totals: Array) -> Array:
    """Score the splits whose left sums are `left`, of shape (2 + channels, segments, splits)."""
    xp, nodes = namespace_of(left), segments.nodes
    fewer_rows = xp.minimum(left[_ROWS], nodes.n_rows[:, None] - left[_ROWS])
    allowed = is_allowed(nodes, np.s_[:, None], fewer_rows, left[_WEIGHT])
    left_weight = xp.where(allowed, left[_WEIGHT], 1)
    return xp.where(
        allowed,
        criteria.get(nodes.params.criterion).score_of_sums(nodes, left_weight, left[_CHANNELS], totals),
        NO_SPLIT,
    )


def _mark_best_subsets(segments: _Segments, sums: Array, keys: Array) -> None:
    """Try every subset. Give the runs of the best the key 0, and the others 1."""
    xp = namespace_of(sums)
    n_present = xp.full(len(segments.first), segments.nodes.params.n_channels)
    if segments.nodes.params.target_kind is TargetKind.MULTICLASS:
        n_present = (segments.nodes.totals > 0).sum(axis=1)
    # Like sizes go together, largest first, and are padded to the largest of their batch.
    by_size = xp.argsort(-(segments.n_categories << 32 | n_present))
    n_categories, n_present = to_host(segments.n_categories[by_size]), to_host(n_present[by_size])
    done = 0
    while done < len(n_categories):
        n_subsets = 1 << (int(n_categories[done]) - 1)
        count = max(1, values_per_pass(xp) // (n_subsets * int(n_present[done])))
        count = min(
            count, max(1, values_per_pass(xp) // (n_subsets * int(n_present[done : done + count].max())))
        )
        batch = slice(done, done + count)
        _enumerate(
            segments.take(by_size[batch]), int(n_categories[done]), int(n_present[batch].max()), sums, keys
        )
        done += count


def _enumerate(segments: _Segments, n_categories: int, n_present: int, sums: Array, keys: Array) -> None:
    """Bit i of a subset's number says whether category i goes left. The last category never does."""
    xp, totals = namespace_of(sums), segments.nodes.totals
    category = xp.arange(n_categories)
    last = segments.n_categories[:, None] - 1
    run = segments.first[:, None] + xp.minimum(category, last)
    if n_present < totals.shape[1]:
        present = xp.argsort(totals == 0, axis=1, kind="stable")[:, :n_present]
        totals = xp.take_along_axis(totals, present, axis=1)
        parts = xp.concatenate([sums[:2, run], sums[_CHANNELS][present.T[:, :, None], run]])
    else:
        parts = sums[:, run]
    parts *= category < last
    left = xp.zeros((len(parts), len(run), 1 << (n_categories - 1)), np.int64)
    for bit in range(n_categories - 1):
        left[:, :, 1 << bit : 2 << bit] = left[:, :, : 1 << bit] + parts[:, :, bit, None]
    best = _score(segments, left, totals.T).argmax(axis=1)
    keys[run] = 1.0 - (best[:, None] >> xp.minimum(category, last) & 1)


def _mark_best_orderings(segments: _Segments, sums: Array, keys: Array) -> None:
    """Order the categories by the mean of a few channels in turn, and keep the keys that split best."""
    if not len(segments.first):
        return
    xp, nodes = namespace_of(sums), segments.nodes
    ends = segments.n_categories.cumsum()
    place = xp.arange(int(ends[-1]))
    segment = xp.searchsorted(ends, place, side="right")
    first = (ends - segments.n_categories)[segment]
    run = segments.first[segment] + (place - first)
    sums, by_run = sums[:, run], segments.take(segment)
    if nodes.params.target_kind is TargetKind.MULTICLASS:
        channels = xp.argsort(-nodes.totals, axis=1, kind="stable")[:, :MAX_ORDERINGS]
    else:
        channels = xp.broadcast_to(xp.arange(nodes.params.n_channels), nodes.totals.shape)[:, :MAX_ORDERINGS]
    best, best_keys = xp.full(len(ends), NO_SPLIT), xp.zeros(len(run))
    for attempt in range(channels.shape[1]):
        means = sums[_CHANNELS][channels[segment, attempt], place] / sums[_WEIGHT]
        ordered = sums[:, _order_within(segment, means)]
        left = ordered.cumsum(axis=1) - ordered
        left -= left[:, first]
        scores = _score(by_run, left[:, :, None], by_run.nodes.totals.T)[:, 0]
        reached = xp.full(len(ends), NO_SPLIT)
        # CuPy's maximum.at rounds float64 to float32. The bits of scores, -0.0 aside, sort as they do.
        xp.maximum.at(reached.view(np.int64), segment, (scores + 0.0).view(np.int64))
        best_keys = xp.where((reached > best)[segment], means, best_keys)
        best = xp.maximum(best, reached)
    keys[run] = best_keys
