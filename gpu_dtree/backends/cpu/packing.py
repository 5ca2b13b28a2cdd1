"""An allowed split where no order of the categories has one. The twin of kernels/packing.cu.

A *packing* gives the categories, largest first, to the side that their mean suggests, or for some to the
other one. A category that would leave too little for the opposite side goes there instead.

In general this is number partitioning, so the packings are limited. They hold every subset of up to 16
categories. With only a least number of rows or only a least weight, they also hold an allowed split, if
there is one, whenever the limit is at most 3/7 of the node.
"""

import numpy as np

from gpu_dtree import criteria
from gpu_dtree.backends.cpu.segments import CHANNELS, ROWS, WEIGHT, Segments
from gpu_dtree.backends.hashing import scramble
from gpu_dtree.kernel_source import constant
from gpu_dtree.records import NO_SPLIT

_LEAST_PACKING_BITS, _MOST_PACKING_BITS, _PACKING_STEP_BITS = map(
    constant, ("LEAST_PACKING_BITS", "MOST_PACKING_BITS", "PACKING_STEP_BITS")
)
_PACKINGS_PER_ROUND = constant("PACKINGS_PER_ROUND")


def pack_sides(segment: Segments, sums: np.ndarray) -> tuple[float, np.ndarray | bool]:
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
    for packings in filter(
        len, np.split(np.arange(1 << n_bits), [_PACKINGS_PER_ROUND, 8 * _PACKINGS_PER_ROUND])
    ):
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
