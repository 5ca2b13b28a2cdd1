"""The variance of the targets."""

from collections.abc import Callable

from gpu_dtree.arrays import Array
from gpu_dtree.criteria.base import ChannelSums, RegressionCriterion
from gpu_dtree.criteria.squares import SumOfSquares, squared_imbalance
from gpu_dtree.params import Weighting
from gpu_dtree.records import Nodes


class SquaredError(SumOfSquares, RegressionCriterion):
    degree = 2

    def term(self, sums: ChannelSums, log: Callable) -> Array:
        """Where it can, this rounds L - R towards zero to as many bits as float64 carries to the score.

        A different L - R then always means a different score, which lets the GPU rank the features at one
        position by L - R alone.
        """
        params, total = sums.nodes.params, sums.total
        if params.n_outputs > 1 or params.weighting is Weighting.REAL:
            return super().term(sums, log)
        low_bits = ((1 << sums.nodes.shift) - 1)[sums.node]
        difference = sums.left + (sums.left - total)
        difference += (difference >> 63) & low_bits
        difference &= ~low_bits
        return squared_imbalance(sums, total + difference, total - difference, 1.0)

    def gain(self, nodes: Nodes, score: Array, in_units_of: Nodes | None = None) -> Array:
        return super().gain(nodes, score / (nodes.weight * 4.0), in_units_of)

    def row_loss(self, unit: Array, mean: Array, factor: Array) -> Array:
        error = (unit - mean) * factor
        return error * error


CRITERION = SquaredError()
