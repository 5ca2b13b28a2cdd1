"""Nodes and splits as both backends hold them: matrices of 64-bit words, one record to a row.

kernels/records.cuh lays them out and explains each field.
"""

import math
from typing import Any, Self

import numpy as np

from gpu_dtree.arrays import Array, namespace_of
from gpu_dtree.exact_math import times_power_of_two
from gpu_dtree.kernel_source import constant, struct_fields
from gpu_dtree.params import GrowthParams, TargetKind

SUM_BITS, SCORED_BITS = constant("SUM_BITS"), constant("SCORED_BITS")
LOSS_LOW_BITS, LOSS_SCALE = constant("LOSS_LOW_BITS"), constant("LOSS_SCALE")
MISSING_LAST, MISSING_FIRST, BY_CATEGORY = map(constant, ("MISSING_LAST", "MISSING_FIRST", "BY_CATEGORY"))
NO_SPLIT = -1.0
"""The score of a place where no split may fall."""

_HEADER_WORDS = {
    TargetKind.BINARY: len(struct_fields("NodeHeader")),
    TargetKind.MULTICLASS: len(struct_fields("MulticlassHeader")),
    TargetKind.REGRESSION: len(struct_fields("RegressionHeader")),
}
_LIMIT_WORDS = len(struct_fields("NodeLimits"))


class Field:
    """The field of a C++ struct that has this attribute's name, as a view of one column of `words`."""

    def __init__(self, struct: str, at_end: bool = False) -> None:
        self._fields, self._at_end = struct_fields(struct), at_end

    def __set_name__(self, owner: type, name: str) -> None:
        self._word = list(self._fields).index(name) - self._at_end * len(self._fields)
        self._dtype = {"i64": None, "u64": np.uint64, "double": np.float64}[self._fields[name]]

    def __get__(self, records: Any, owner: type | None = None) -> Array:
        column = records.words[:, self._word]
        return column if self._dtype is None else column.view(self._dtype)


class Nodes:
    n_rows = Field("NodeHeader")
    weight = Field("NodeHeader")
    key = Field("NodeHeader")
    root = Field("NodeHeader")
    weight_exponent = Field("NodeHeader")
    terms_high = Field("MulticlassHeader")
    terms_low = Field("MulticlassHeader")
    target_exponent = Field("RegressionHeader")
    target_bits = Field("RegressionHeader")
    shift = Field("RegressionHeader")
    loss_high = Field("RegressionHeader")
    loss_low = Field("RegressionHeader")
    min_weight = Field("NodeLimits", at_end=True)
    lower = Field("NodeLimits", at_end=True)
    upper = Field("NodeLimits", at_end=True)

    def __init__(self, params: GrowthParams, words: Array) -> None:
        self.params, self.words = params, words

    @staticmethod
    def width(params: GrowthParams) -> int:
        by_channel = 3 if params.target_kind is TargetKind.REGRESSION else 1
        return (
            _HEADER_WORDS[params.target_kind]
            + params.n_channels * by_channel
            + params.has_limits * _LIMIT_WORDS
        )

    @classmethod
    def zeros(cls, xp: Any, params: GrowthParams, count: int) -> Self:
        return cls(params, xp.zeros((count, cls.width(params)), np.int64))

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, index: Array | slice) -> "Nodes":
        return Nodes(
            self.params, self.words[index] if isinstance(index, slice) else self.words.take(index, axis=0)
        )

    @property
    def totals(self) -> Array:
        return self._by_channel(0)

    @property
    def origins(self) -> Array:
        return self._by_channel(1).view(np.float64)

    @property
    def factors(self) -> Array:
        return self._by_channel(2).view(np.float64)

    @property
    def sample_weight(self) -> Array:
        """The weight in the user's units, but for `GrowthParams.weight_unit`."""
        return times_power_of_two(self.weight, self.weight_exponent)

    def means(self, sums: Array, weight: Array, node: Array | slice = slice(None), channel: int = 0) -> Array:
        """The mean target, or the share of a class, of rows of `node` that have `sums` and `weight`."""
        if self.params.target_kind is not TargetKind.REGRESSION:
            return sums / weight
        unit = times_power_of_two(sums / weight, -self.target_bits[node]) * self.factors[node, channel]
        return self.origins[node, channel] + times_power_of_two(unit, self.target_exponent[node])

    def _by_channel(self, block: int) -> Array:
        first = _HEADER_WORDS[self.params.target_kind] + block * self.params.n_channels
        return self.words[:, first : first + self.params.n_channels]


class SplitRecords:
    """The best split of each of some nodes."""

    WIDTH = len(struct_fields("Split"))

    feature = Field("Split")
    order = Field("Split")
    direction = Field("Split")
    score = Field("Split")
    n_left = Field("Split")
    row_below = Field("Split")
    row_above = Field("Split")
    row_outer = Field("Split")

    def __init__(self, words: Array) -> None:
        self.words = words

    def __len__(self) -> int:
        return len(self.words)


def to_fixed_point(weights: Array) -> Array:
    """int64 in proportion to sample weights, with one scale for all; only zero becomes zero."""
    xp = namespace_of(weights)
    exponent = SUM_BITS - len(weights).bit_length() - math.frexp(float(weights.max()))[1]
    return xp.maximum(xp.rint(xp.ldexp(weights, np.int32(exponent))), weights > 0).astype(np.int64)
