"""Gini impurity."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpu_dtree.arrays import Array, namespace_of
from gpu_dtree.criteria.base import ClassificationCriterion, node_terms
from gpu_dtree.criteria.squares import SumOfSquares
from gpu_dtree.exact_math import exponent_of, times_power_of_two
from gpu_dtree.params import GrowthParams, TargetKind, Weighting
from gpu_dtree.records import SUM_BITS, Nodes

_INEXACT_BITS = SUM_BITS - 52
"""The low bits of a weight that could round it up to a power of two as a float64."""


class Gini(SumOfSquares, ClassificationCriterion):
    def class_impurity(self, total: Array, weight: Array) -> Array:
        return total / weight * ((weight - total) / weight)

    def class_term(self, params: GrowthParams, weight: Array, node_weight: Array) -> Array:
        """The square. With real weights it has two limbs: a light side's squares would vanish in one."""
        if params.weighting is not Weighting.REAL:
            return (weight * weight)[None]
        top, bottom = _square(weight << SUM_BITS - _bit_length(node_weight))
        spare = params.n_outputs.bit_length() - 1
        dropped = spare + 1 + params.n_channels.bit_length()
        bottom >>= dropped
        if spare:
            bottom |= (top & (1 << spare) - 1) << 62 - dropped
            top >>= spare
        return namespace_of(weight).stack([top, bottom])

    def multiclass_score(
        self, nodes: Nodes, node: Any, left_weight: Array, left: Array, right_change: Array, term: Callable
    ) -> Array:
        low_unit = 2.0 ** (nodes.params.n_channels.bit_length() - SUM_BITS)

        def value(limbs: Array) -> Array:
            return limbs[0] if len(limbs) == 1 else limbs[0] + limbs[1] * low_unit

        weight, of_node = nodes.weight[node], [limb[node] for limb in node_terms(nodes, len(left))]
        on_left, on_right = left_weight.astype(np.float64), (weight - left_weight).astype(np.float64)
        score = value(left) * on_right
        score += value([change + limb for change, limb in zip(right_change, of_node, strict=True)]) * on_left
        score /= on_left * on_right
        score -= value(of_node) / weight
        return namespace_of(score).maximum(score, 0.0, out=score)

    def gain(self, nodes: Nodes, score: Array, in_units_of: Nodes | None = None) -> Array:
        params, weight = nodes.params, nodes.weight.astype(np.float64)
        if params.target_kind is TargetKind.BINARY:
            score = score / (weight * 2.0)
        elif params.weighting is Weighting.REAL:
            score = times_power_of_two(score / self.term_scale(params), 2 * _bit_length(nodes.weight))
        return score / (weight * params.n_outputs)


def _bit_length(node_weight: Array) -> Array:
    return exponent_of(node_weight >> _INEXACT_BITS) + _INEXACT_BITS


def _square(x: Array) -> tuple[Array, Array]:
    """The exact square of 61-bit integers: the part from 2**62 up, and the part below. It overwrites `x`."""
    half = (1 << 31) - 1
    top = x >> 31
    x &= half
    middle = top * x
    middle <<= 1
    x *= x
    middle += x >> 31
    top *= top
    top += middle >> 31
    middle &= half
    middle <<= 31
    x &= half
    x |= middle
    return top, x


CRITERION = Gini()
