"""Upper bounds on the scores of a large node's splits, from a coarse histogram of each segment.

Take a value t on one side of the node's median. A child's *excess* at t is how much more its rows weigh
beyond t than short of it. The child's median lies as far out as its excess stays positive, and a split's
score is the integral of the positive excess over t. So blocks of positions and bins of targets bound it:
give the child all of the block's rows in the bin and beyond, and none of the others.

By chance alone, the excess of n rows is about their square root, so that is how long blocks are.
"""

from typing import NamedTuple

import numpy as np

from gpu_dtree.arrays import Array, namespace_of, spans
from gpu_dtree.backends.median.groups import Groups
from gpu_dtree.backends.median.scoring import ID_MASK, LevelTargets
from gpu_dtree.backends.median.targets import HALF_BITS, SortedTargets
from gpu_dtree.params import Weighting

LEAST_ROWS = 128
"""A smaller node is scored in full about as quickly."""
_BINS = 8
"""On each side of the median."""
_BLOCKS_PER_ROOT = 4.0
_POW = 0.6
_ROUNDING = 1 + 1e-9


class Bins(NamedTuple):
    """One output's bins: (side of the median, bin), each side's from the outermost in."""

    of_id: Array
    """`side * _BINS + bin`."""
    width: Array
    """(2, bins, nodes), in the units of a score."""

    @classmethod
    def of(cls, targets: SortedTargets) -> "Bins":
        """Bins are narrow near the median, and where targets are dense. Equal targets share one."""
        groups, xp, scaled = targets.groups, targets.groups.xp, targets.scaled
        above = scaled > 0
        middle = groups.stops - groups.sum(above)
        inward = xp.concatenate([scaled[:1], scaled, scaled[-1:]])
        gap = xp.where(above, scaled - xp.maximum(inward[:-2], 0), xp.minimum(inward[2:], 0) - scaled)
        gap = xp.where(xp.arange(groups.total) == groups.spread(middle - 1), -scaled, gap)
        first_above = xp.arange(groups.total) == groups.spread(middle)
        gap = xp.where(first_above & above, scaled, gap).astype(np.float64)

        length = xp.concatenate([xp.zeros(1), xp.sqrt(gap / groups.spread(_unit(targets))).cumsum()])
        centre = groups.spread(length.take(middle))
        end = xp.where(
            above, groups.spread(length.take(groups.stops)), groups.spread(length.take(groups.starts))
        )
        share = abs(xp.where(above, length[1:], length[:-1]) - centre) / (abs(end - centre) + 1e-300)
        bins = above * _BINS + (_BINS - 1) - xp.clip(share**_POW * _BINS, 0, _BINS - 1).astype(np.int64)
        width = xp.zeros(2 * _BINS * len(groups))
        xp.add.at(width, bins * len(groups) + groups.member, gap)
        factor = targets.nodes.factors[:, targets.output]
        return cls(targets.by_id(bins), width.reshape(2, _BINS, -1) * (factor * _ROUNDING))


def _unit(targets: SortedTargets) -> Array:
    return 2.0**targets.nodes.target_bits


class Screen:
    """The bounds of some nodes' splits. A block holds the splits before its positions."""

    def __init__(
        self, rows: LevelTargets, bins: list[Bins], lines: Array, node: Array, n_rows: int, room: int
    ):
        xp, self._rows, self._node = namespace_of(node), rows, node
        groups = Groups(rows.nodes.n_rows[node], n_rows)
        self.blocks = Groups.starting_at(_starts_block(groups))
        first = self.blocks.member.take(groups.starts)
        self.of_node = Groups(self.blocks.member.take(groups.stops - 1) + 1 - first, len(self.blocks))
        """The blocks, grouped by node."""
        self.bound = xp.zeros((len(lines), len(self.blocks)))
        positions = groups.count_from(rows.groups.starts.take(node))
        for some in spans(len(lines), 4 * room // max(n_rows, _BINS * len(self.blocks))):
            ids = (lines[some].take(positions, axis=1) & ID_MASK).astype(np.int64)
            for of_output in bins:
                self.bound[some] += self._bound(of_output, ids)
        nodes = rows.nodes[node]
        if nodes.params.weighting is Weighting.REAL:  # for `HALF_BITS`, and the rounding of each product
            slack = nodes.weight * 2.0 ** (2 - HALF_BITS) + 4.0 * nodes.n_rows
            self.bound += self.of_node.spread(slack * nodes.params.n_outputs)

    def _bound(self, bins: Bins, ids: Array) -> Array:
        xp, of_node, n_blocks, weight = namespace_of(ids), self.of_node, len(self.blocks), self._rows.weight
        cell = bins.of_id.take(ids)
        cell *= len(ids) * n_blocks
        cell += self.blocks.member
        cell += xp.arange(len(ids))[:, None] * n_blocks
        own = xp.zeros((2, _BINS, len(ids), n_blocks), np.int64)
        added = np.uint64(1) if weight is None else weight.take(ids).view(np.uint64).ravel()
        xp.add.at(own.view(np.uint64).ravel(), cell.ravel(), added)  # CuPy's add.at takes these
        for inner in range(1, _BINS):
            own[:, inner] += own[:, inner - 1]

        # Weights in a bin and beyond it: `own` of a block, `through` of it and all before it.
        through = own.ravel().cumsum().reshape(own.shape)
        before = through - own
        base = before.take(of_node.starts, axis=-1)
        total = of_node.spread(through[:, :, :1].take(of_node.stops - 1, axis=-1) - base[:, :, :1])
        base = of_node.spread(base)
        through -= base
        before -= base
        left_before, left_through = before[0, -1] + before[1, -1], through[0, -1] + through[1, -1]
        through += before
        right = 2 * total - (total[0, -1] + total[1, -1]) - through
        right += left_through
        through -= left_before
        excess = xp.maximum(xp.maximum(through, right, out=right), 0, out=right)
        return (excess * of_node.spread(bins.width.take(self._node, axis=-1))[:, :, None]).sum(axis=(0, 1))


def _starts_block(groups: Groups) -> Array:
    """A block's length goes with the square root of the rows on its nearer side."""
    xp, position = groups.xp, groups.count_from(groups.xp.zeros(len(groups), np.int64))
    nearer = xp.minimum(position, groups.spread(groups.sizes - 1) - position)
    number = xp.sqrt(nearer * (_BLOCKS_PER_ROOT**2 / 2)).astype(np.int64)
    starts = position == 0
    starts[1:] |= number[1:] != number[:-1]
    return starts
