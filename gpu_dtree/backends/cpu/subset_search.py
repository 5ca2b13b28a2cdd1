"""A good subset of too many categories to try them all. The twin of kernels/subset_search.cuh.

1. Sort the categories by their mean in each of a few channels. An order's best prefix starts a *trial*.
2. If the limits allow no prefix, pack the categories into two sides that meet them.
3. In each trial, move one category across at a time, the best first, while the score rises.

The best trial wins. Each of its sides keeps the order of step 1.
"""

from typing import NamedTuple

import numpy as np

from gpu_dtree import criteria
from gpu_dtree.arrays import CPU_VALUES_PER_PASS
from gpu_dtree.backends.cpu.level import segment_positions
from gpu_dtree.backends.cpu.segments import CHANNELS, ROWS, WEIGHT, Segments, batches, is_rare, order_within
from gpu_dtree.backends.hashing import scramble
from gpu_dtree.backends.nominal import MAX_ORDERINGS, SUMS_PER_ROW, is_limited, merges_classes
from gpu_dtree.kernel_source import constant
from gpu_dtree.params import TargetKind
from gpu_dtree.records import NO_SPLIT

_MAX_MOVED_CATEGORIES, _MAX_MOVES, _MAX_PAIRS = map(
    constant, ("MAX_MOVED_CATEGORIES", "MAX_MOVES", "MAX_PAIRS")
)
_LEAST_PACKING_BITS, _MOST_PACKING_BITS, _PACKING_STEP_BITS = map(
    constant, ("LEAST_PACKING_BITS", "MOST_PACKING_BITS", "PACKING_STEP_BITS")
)
_PACKINGS_PER_ROUND = 1 << _LEAST_PACKING_BITS


class _Trials(NamedTuple):
    segments: Segments
    score: np.ndarray
    start: np.ndarray
    """Where each trial's runs start in `goes_left`."""
    goes_left: np.ndarray


def mark_good_subsets(segments: Segments, sums: np.ndarray, keys: np.ndarray) -> None:
    """Set the segments' `keys`, so that their runs sort with the subset first."""
    marked = segments.runs()[1]
    segments, sums, n_orders = _heaviest_first(segments, sums.take(marked, axis=1))
    segment, channel = np.nonzero(np.arange(MAX_ORDERINGS) < n_orders[:, None])
    sizes, first_trial = segments.n_categories[segment], np.cumsum(n_orders) - n_orders
    place = np.empty(sizes.sum(), np.int64)
    trials = _Trials(
        segments.take(segment), np.empty(len(sizes)), np.cumsum(sizes) - sizes, np.empty(len(place), bool)
    )
    for some, span in batches(sizes, CPU_VALUES_PER_PASS // len(sums)):
        found = _best_prefixes(trials.segments.take(some), channel[some], sums)
        trials.score[some], place[span], trials.goes_left[span] = found

    for trial in first_trial[np.maximum.reduceat(trials.score, first_trial) < 0].tolist():
        span = slice(trials.start[trial], trials.start[trial] + sizes[trial])
        trials.score[trial], trials.goes_left[span] = _pack(trials.segments.take(np.array([trial])), sums)

    swaps = is_limited(segments.nodes.params) & (n_orders[segment] * sizes**2 <= _MAX_PAIRS)
    n_moves = np.where(swaps, sizes**2, sizes) * ((sizes <= _MAX_MOVED_CATEGORIES) & (trials.score >= 0))
    for some, _ in batches(n_moves, CPU_VALUES_PER_PASS // len(sums)):
        part = _Trials(trials.segments.take(some), trials.score[some], trials.start[some], trials.goes_left)
        _improve(part, n_moves[some], sums)

    best = _first_greatest(trials.score, segment)
    at = segment_positions(trials.start[best], sizes[best])
    keys[marked] = place[at] + len(place) * ~trials.goes_left[at]


def _heaviest_first(segments: Segments, sums: np.ndarray) -> tuple[Segments, np.ndarray, np.ndarray]:
    """The segments and their own sums, with each node's classes by weight; and how many orders each has."""
    params, sizes, nodes = segments.nodes.params, segments.n_categories, segments.nodes
    segments = segments._replace(first=np.cumsum(sizes) - sizes)
    if params.target_kind is not TargetKind.MULTICLASS:
        return segments, sums, np.full(len(sizes), min(params.n_channels, MAX_ORDERINGS))
    width = n_present = np.count_nonzero(segments.totals, axis=1)
    if merges_classes(params):
        width = np.minimum(n_present, SUMS_PER_ROW * nodes.n_rows // sizes)
    classes = np.argsort(-segments.totals, axis=1, kind="stable")[:, : width.max()]
    totals = np.take_along_axis(segments.totals, classes, axis=1)
    by_class = np.take_along_axis(sums[CHANNELS], classes.T.repeat(sizes, axis=1), axis=0)
    if (width < n_present).any():
        kept = np.arange(width.max()) < width[:, None]
        totals, by_class = totals * kept, by_class * kept.T.repeat(sizes, axis=1)
        totals = np.column_stack([totals, nodes.weight - totals.sum(axis=1)])
        by_class = np.vstack([by_class, sums[WEIGHT] - by_class.sum(axis=0)])
    return segments._replace(totals=totals), np.vstack([sums[:2], by_class]), np.minimum(width, MAX_ORDERINGS)


def _best_prefixes(segments: Segments, channel: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, ...]:
    """The best score in each order; and for each run, its place in the order and whether it goes left."""
    segment, run = segments.runs()
    order = order_within(segment, segments.sort_means(sums, channel))
    ordered = sums.take(run[order], axis=1)
    left = ordered.cumsum(axis=1) - ordered
    left -= left[:, np.cumsum(segments.n_categories) - segments.n_categories].take(segment, axis=1)
    scores = segments.take(segment).score(left[:, :, None])[:, 0]
    best, place = _first_greatest(scores, segment), np.empty_like(order)
    place[order] = np.arange(len(order))
    return scores[best], place, place < best[segment]


def _pack(segment: Segments, sums: np.ndarray) -> tuple[float, np.ndarray | bool]:
    """The score and sides of the best packing in the first round that has an allowed one."""
    node, params, count = segment.nodes, segment.nodes.params, int(segment.n_categories[0])
    sums = sums[:, segment.first[0] : segment.first[0] + count]
    least_weight = node.min_weight if params.has_limits else 0
    room = np.stack([node.n_rows - params.min_samples_leaf, node.weight - least_weight])
    has_a_whole_output = ((sums[CHANNELS] == segment.totals.T) & (sums[CHANNELS] > 0)).any()
    forbidden = has_a_whole_output and criteria.get(params.criterion).forbids_splits
    if forbidden or (sums[:2] > room).any() or room[WEIGHT] < least_weight:
        return NO_SPLIT, False

    by_size = np.argsort(-sums[WEIGHT if params.min_weight_fraction_leaf else ROWS], kind="stable")
    means = segment._replace(first=np.zeros(1, np.int64)).sort_means(sums, np.zeros(1, np.int64))
    is_low, sums = (means < segment.node_means(0))[by_size], sums[:, by_size]
    n_bits = max(
        _LEAST_PACKING_BITS, min(_MOST_PACKING_BITS, count - 1, _PACKING_STEP_BITS - count.bit_length())
    )
    for packings in filter(len, np.split(np.arange(1 << n_bits), [_PACKINGS_PER_ROUND, 1 << 10])):
        goes_left = is_low[:, None] ^ _flips(count, packings, n_bits)
        fitting = np.flatnonzero(_fill_sides(sums[:2], room, goes_left))
        scores = segment.score((sums @ goes_left[:, fitting])[:, None])[0]
        if (scores >= 0).any():
            rounds = fitting // _PACKINGS_PER_ROUND
            best = np.where(rounds == rounds[scores >= 0][0], scores, NO_SPLIT).argmax()
            return scores[best], goes_left[np.argsort(by_size), fitting[best]]
    return NO_SPLIT, False


def _flips(count: int, packings: np.ndarray, n_bits: int) -> np.ndarray:
    """Which categories, largest first, each packing tries on the side that their mean does not suggest.

    The largest never is, the next follow the packing's bits, and odd packings flip a quarter of the rest.
    """
    by_bits = packings << 1 >> np.arange(n_bits + 1)[:, None] & 1 == 1
    drawn = scramble(packings.astype(np.uint64), np.arange(n_bits + 1, count, dtype=np.uint64)[:, None])
    return np.vstack([by_bits, (drawn % np.uint64(4) == 0) & (packings % 2 == 1)])


def _fill_sides(sizes: np.ndarray, room: np.ndarray, goes_left: np.ndarray) -> np.ndarray:
    """Send each category the other way if its side has no room. Returns the packings that then fit."""
    left, passed = np.zeros((2, goes_left.shape[1]), np.int64), np.zeros((2, 1), np.int64)
    for size, side in zip(sizes.T[:, :, None], goes_left, strict=True):
        side ^= (np.where(side, left, passed - left) > room - size).any(axis=0)
        left += size * side
        passed += size
    return (np.maximum(left, passed - left) <= room).all(axis=0)


def _improve(trials: _Trials, n_moves: np.ndarray, sums: np.ndarray) -> None:
    """Among n categories, move m takes category m % n across, and with it the one m // n further on."""
    segments, sizes = trials.segments, trials.segments.n_categories
    trial = np.arange(len(sizes)).repeat(n_moves)
    further, one = np.divmod(segment_positions(np.zeros_like(sizes), n_moves), sizes[trial])
    run = segments.runs()[1]
    offset, span = trials.start - trials.start[0], slice(trials.start[0], trials.start[0] + len(run))
    parts, goes_left = sums.take(run, axis=1), trials.goes_left[span]
    exists = one + further < sizes[trial]
    trial, moves = trial[exists], (offset[trial] + np.stack([one, one + further]))[:, exists]
    movable = ~is_rare(segments.nodes, parts[ROWS])[moves].any(axis=0)
    trial, moves = trial[movable], moves[:, movable]

    left = np.add.reduceat(parts * goes_left, offset, axis=1)
    change, has_pairs = np.where(goes_left, -parts, parts), further.any()
    for _ in range(_MAX_MOVES):
        if not len(trial):
            return
        after = left.take(trial, axis=1) + change.take(moves[0], axis=1)
        if has_pairs:
            after += change.take(moves[1], axis=1) * (moves[0] != moves[1])
        scores = segments.take(trial).score(after[:, :, None])[:, 0]
        best = _first_greatest(scores, trial)
        best = best[scores[best] > trials.score[trial[best]]]
        risen, moved = trial[best], np.unique(moves[:, best])
        trials.score[risen], left[:, risen] = scores[best], after[:, best]
        goes_left[moved] ^= True
        change[:, moved] *= -1
        going_on = np.bincount(risen, minlength=len(sizes))[trial] > 0
        trial, moves = trial[going_on], moves[:, going_on]


def _first_greatest(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The index of the first greatest value in each stretch of equal `group`."""
    is_first = np.concatenate([[True], group[1:] != group[:-1]])
    starts = np.flatnonzero(is_first)
    greatest = np.flatnonzero(values == np.maximum.reduceat(values, starts)[is_first.cumsum() - 1])
    return greatest[greatest.searchsorted(starts)]
