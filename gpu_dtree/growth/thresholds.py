"""From the rows beside each cut to its threshold, its side for missing values and its levels."""

from typing import NamedTuple

import numpy as np

from gpu_dtree.arrays import Array, namespace_of, to_host
from gpu_dtree.backends.protocol import Columns
from gpu_dtree.backends.records import Cuts
from gpu_dtree.growth.history import CutRecords
from gpu_dtree.model.tree import FINER_WITH_ROOM, TOO_FINE


class Conditions(NamedTuple):
    """What some cuts ask of a row."""

    feature: Array
    threshold: Array
    missing_go_to_left: Array
    finer_than_float32: Array
    saw_missing: Array
    level_cut: Array
    """With the next two, the levels of the nominal cuts, in no order. It indexes the arrays above."""
    category_code: Array
    category_goes_left: Array


def read_conditions(columns: Columns, records: CutRecords, taken: Array) -> Conditions:
    """The conditions of the cuts numbered `taken`, which is sorted."""
    xp, lists = namespace_of(taken), columns.lists
    cuts = Cuts(records.cuts.words.take(taken, axis=0))

    def of_list(array: Array) -> Array:
        return (to_host(array) if xp is np else array).take(cuts.list)

    feature = of_list(lists.column).astype(np.int64)
    below, above = columns.values(cuts.row_below, feature), columns.values(cuts.row_above, feature)
    threshold = midpoint(below, above)
    if np.can_cast(columns.table.values.dtype, np.float32):
        finer = xp.zeros(len(taken), np.uint8)
    else:
        finer = _finer_than_float32(below, threshold, above)
    weight = records.child_weight
    missing_left = (weight[0::2] > weight[1::2]).take(taken)
    saw_missing = xp.zeros(len(taken), bool)
    if lists.any_missing:
        threshold = xp.where(xp.isnan(above), np.inf, xp.where(xp.isnan(below), -np.inf, threshold))
        saw_missing = xp.isnan(columns.values(cuts.row_outer, feature))
        missing_left = xp.where(saw_missing, of_list(lists.missing_first), missing_left)
    if not len(lists.nominal_lists):
        nothing = xp.empty(0, np.int64)
        return Conditions(
            feature, threshold, missing_left, finer, saw_missing, nothing, nothing, xp.empty(0, bool)
        )

    nominal = of_list(lists.nominal)
    child = records.level_child
    kept = xp.flatnonzero(records.cuts.list[child >> 1] >= 0)
    cut, goes_left = xp.searchsorted(taken, child[kept] >> 1), child[kept] & 1 == 0
    code = columns.values(records.level_row[kept], feature[cut])
    missing = xp.isnan(code)
    missing_left[cut[missing]] = goes_left[missing]
    saw_missing[cut[missing]] = True
    levels = cut[~missing], code[~missing].astype(np.int64), goes_left[~missing]
    return Conditions(
        feature, xp.where(nominal, np.nan, threshold), missing_left, finer * ~nominal, saw_missing, *levels
    )


def midpoint(below: Array, above: Array) -> Array:
    """A threshold t with below <= t < above, halfway where float64 has room. It cannot overflow."""
    middle = below * 0.5 + above * 0.5
    return namespace_of(below).where((below <= middle) & (middle < above), middle, below) + 0.0


def _finer_than_float32(below: Array, threshold: Array, above: Array) -> Array:
    """`Tree.finer_than_float32` of each cut."""
    xp = namespace_of(below)
    low, middle, high = _round_to_float32(xp.stack([below, threshold, above]))
    overflows = xp.maximum(abs(low), abs(high)) >= 2.0**128
    too_fine = (low > threshold) | (threshold >= high) | overflows
    has_room = (low < middle) & (middle < high) & ((low != below) | (high != above))
    return xp.where(too_fine, TOO_FINE, has_room * FINER_WITH_ROOM)


def _round_to_float32(x: Array) -> Array:
    """Done in float64, because CuPy's own conversion flushes subnormal numbers to zero."""
    xp = namespace_of(x)
    x = xp.clip(x, -(2.0**128), 2.0**128)
    last_place = xp.maximum(xp.frexp(x)[1] - 24, -149)
    return xp.ldexp(xp.rint(xp.ldexp(x, -last_place)), last_place)
