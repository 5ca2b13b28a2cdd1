"""Ordering the levels of a nominal column so that its best subset is a prefix.

In a sorted list, the rows of one level in one node are a *run*, and the runs of one node are a
*segment*. Once each segment's runs are rearranged, the list is scored like any other.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpu_dtree.arrays import Array, namespace_of, to_host, values_per_pass
from gpu_dtree.backends.criteria import NO_CUT, score_of_sums
from gpu_dtree.backends.records import Nodes
from gpu_dtree.backends.task import Kind

MAX_ENUMERATED_LEVELS = 12
MAX_ORDERINGS = 8

# The rows of a matrix of sums, which has a column for each run:
_ROWS, _MASS, _CHANNELS = 0, 1, slice(2, None)


class Runs(NamedTuple):
    """Runs laid end to end, each segment's in the order of their level codes."""

    edges: Array
    """Where each run starts, and where the last one ends."""
    node: Array
    leads: Array
    """Whether a run is the first of its segment."""
    add_up: Callable[[slice], Array]
    """For some of the runs, a (1 + channels, runs) matrix: the mass, then each channel's sum."""


class _Segments(NamedTuple):
    nodes: Nodes
    min_mass: Array | None
    first: Array
    n_levels: Array

    def take(self, index: Array) -> "_Segments":
        min_mass = None if self.min_mass is None else self.min_mass[index]
        return _Segments(self.nodes.take(index), min_mass, self.first[index], self.n_levels[index])


def rearrange(nodes: Nodes, min_mass: Array | None, runs: Runs) -> Array:
    """Where each run should start instead."""
    xp = namespace_of(runs.edges)
    lengths = runs.edges[1:] - runs.edges[:-1]
    bounds = xp.concatenate([xp.flatnonzero(runs.leads), xp.full(1, len(lengths), np.int64)])
    starts = xp.empty_like(lengths)
    for some, span in _batches(bounds, 2 * values_per_pass(xp) // (2 + nodes.task.n_channels)):
        first = bounds[some]
        every = _Segments(nodes, min_mass, first - span.start, bounds[1:][some] - first)
        node = runs.node[first]
        segments = every._replace(
            nodes=nodes.take(node), min_mass=None if min_mass is None else min_mass[node]
        )
        sums = xp.concatenate([lengths[None, span], runs.add_up(span)])
        order = _order_within(runs.leads[span].cumsum(), _sort_keys(segments, sums))
        moved = lengths[span][order]
        starts[span][order] = moved.cumsum() - moved + runs.edges[span.start]
    return starts


def _batches(bounds: Array, n_runs: int) -> Iterator[tuple[slice, slice]]:
    """Whole segments, about `n_runs` runs at a time: the slice of segments, and that of runs."""
    xp = namespace_of(bounds)
    marks = xp.arange(0, int(bounds[-1]), max(1, n_runs))
    cuts = np.unique(np.append(to_host(xp.searchsorted(bounds, marks)), len(bounds) - 1))
    runs = to_host(bounds[xp.asarray(cuts)]).tolist()
    for index in range(len(cuts) - 1):
        yield slice(int(cuts[index]), int(cuts[index + 1])), slice(runs[index], runs[index + 1])


def _sort_keys(segments: _Segments, sums: Array) -> Array:
    """A number for each run, by which to sort its segment."""
    xp, task = namespace_of(sums), segments.nodes.task
    one_channel = task.n_channels == 1
    keys = sums[_CHANNELS][0] / sums[_MASS] if one_channel else xp.zeros(sums.shape[1])
    if one_channel and task.min_samples_leaf == 1 and segments.min_mass is None and not _is_poisson(segments):
        return keys  # the best subset is a prefix in order of mean
    few = segments.n_levels <= MAX_ENUMERATED_LEVELS
    _mark_best_subsets(segments.take(xp.flatnonzero(few & (segments.n_levels > 2))), sums, keys)
    if not one_channel:
        _mark_best_orderings(segments.take(xp.flatnonzero(~few)), sums, keys)
    return keys


def _is_poisson(segments: _Segments) -> bool:
    """Poisson forbids a side whose targets are all zero, which limits the subsets as a leaf size does."""
    task = segments.nodes.task
    return task.kind is Kind.MEANS and task.logarithmic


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
    """Score the cuts whose left sums are `left`, of shape (2 + channels, segments, cuts)."""
    xp, nodes = namespace_of(left), segments.nodes
    allowed = xp.minimum(left[_ROWS], nodes.rows[:, None] - left[_ROWS]) >= nodes.task.min_samples_leaf
    if segments.min_mass is not None:
        allowed &= xp.minimum(left[_MASS], nodes.mass[:, None] - left[_MASS]) >= segments.min_mass[:, None]
    left_mass = xp.where(allowed, left[_MASS], 1)
    return xp.where(allowed, score_of_sums(nodes, left_mass, left[_CHANNELS], totals), NO_CUT)


def _mark_best_subsets(segments: _Segments, sums: Array, keys: Array) -> None:
    """Try every subset. Give the runs of the best the key 0, and the others 1."""
    xp = namespace_of(sums)
    n_present = xp.full(len(segments.first), segments.nodes.task.n_channels)
    if segments.nodes.task.kind is Kind.CLASSES:
        n_present = (segments.nodes.totals > 0).sum(axis=1)
    # Like sizes go together, largest first, and are padded to the largest of their batch.
    by_size = xp.argsort(-(segments.n_levels << 32 | n_present))
    n_levels, n_present = to_host(segments.n_levels[by_size]), to_host(n_present[by_size])
    done = 0
    while done < len(n_levels):
        n_subsets = 1 << (int(n_levels[done]) - 1)
        count = max(1, values_per_pass(xp) // (n_subsets * int(n_present[done])))
        count = min(
            count, max(1, values_per_pass(xp) // (n_subsets * int(n_present[done : done + count].max())))
        )
        batch = slice(done, done + count)
        _enumerate(
            segments.take(by_size[batch]), int(n_levels[done]), int(n_present[batch].max()), sums, keys
        )
        done += count


def _enumerate(segments: _Segments, n_levels: int, n_present: int, sums: Array, keys: Array) -> None:
    """Bit i of a subset's number says whether level i goes left. The last level never does."""
    xp, totals = namespace_of(sums), segments.nodes.totals
    level = xp.arange(n_levels)
    last = segments.n_levels[:, None] - 1
    run = segments.first[:, None] + xp.minimum(level, last)
    if n_present < totals.shape[1]:
        present = xp.argsort(totals == 0, axis=1, kind="stable")[:, :n_present]
        totals = xp.take_along_axis(totals, present, axis=1)
        parts = xp.concatenate([sums[:2, run], sums[_CHANNELS][present.T[:, :, None], run]])
    else:
        parts = sums[:, run]
    parts *= level < last
    left = xp.zeros((len(parts), len(run), 1 << (n_levels - 1)), np.int64)
    for bit in range(n_levels - 1):
        left[:, :, 1 << bit : 2 << bit] = left[:, :, : 1 << bit] + parts[:, :, bit, None]
    best = _score(segments, left, totals.T).argmax(axis=1)
    keys[run] = 1.0 - (best[:, None] >> xp.minimum(level, last) & 1)


def _mark_best_orderings(segments: _Segments, sums: Array, keys: Array) -> None:
    """Order the levels by the mean of a few channels in turn, and keep the keys that cut best."""
    if not len(segments.first):
        return
    xp, nodes = namespace_of(sums), segments.nodes
    ends = segments.n_levels.cumsum()
    place = xp.arange(int(ends[-1]))
    segment = xp.searchsorted(ends, place, side="right")
    first = (ends - segments.n_levels)[segment]
    run = segments.first[segment] + (place - first)
    sums, by_run = sums[:, run], segments.take(segment)
    if nodes.task.kind is Kind.CLASSES:
        channels = xp.argsort(-nodes.totals, axis=1, kind="stable")[:, :MAX_ORDERINGS]
    else:
        channels = xp.broadcast_to(xp.arange(nodes.task.n_channels), nodes.totals.shape)[:, :MAX_ORDERINGS]
    best, best_keys = xp.full(len(ends), NO_CUT), xp.zeros(len(run))
    for attempt in range(channels.shape[1]):
        means = sums[_CHANNELS][channels[segment, attempt], place] / sums[_MASS]
        ordered = sums[:, _order_within(segment, means)]
        left = ordered.cumsum(axis=1) - ordered
        left -= left[:, first]
        scores = _score(by_run, left[:, :, None], by_run.nodes.totals.T)[:, 0]
        reached = xp.full(len(ends), NO_CUT)
        # CuPy's maximum.at rounds float64 to float32. The bits of scores, -0.0 aside, sort as they do.
        xp.maximum.at(reached.view(np.int64), segment, (scores + 0.0).view(np.int64))
        best_keys = xp.where((reached > best)[segment], means, best_keys)
        best = xp.maximum(best, reached)
    keys[run] = best_keys
