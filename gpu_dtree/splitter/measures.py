"""The textbook's measures: the impurity of a target, and the information that a column holds on it."""

import math
from collections.abc import Sized
from numbers import Real
from typing import Any

import numpy as np

from gpu_dtree import criteria
from gpu_dtree.arrays import Array, device_of, gpu_of, move_to, namespace_of, to_host
from gpu_dtree.backends import select_backend
from gpu_dtree.backends.median.backend import for_criterion
from gpu_dtree.backends.protocol import Backend
from gpu_dtree.data.foreign import adopt
from gpu_dtree.data.schema import Column
from gpu_dtree.data.table import Table, Targets
from gpu_dtree.growth.roots import prepare, whole_roots
from gpu_dtree.params import GrowthParams
from gpu_dtree.splitter.arguments import read_columns, read_params, read_y
from gpu_dtree.splitter.segments import OrderedRows, column_values, value_order


def impurity(
    y: Any, criterion: str = "gini", sample_weight: Any = None, base: float = 2, *, device: str = "auto"
) -> float:
    """The impurity of a node that holds `y`. `base` is that of entropy's logarithm."""
    y, params, bits = adopt(y), read_params(criterion), _bits_per_unit(base)
    shape = getattr(y, "shape", None)
    n_rows = (shape[0] if shape else 0) if shape is not None else len(y) if isinstance(y, Sized) else 0
    if not isinstance(n_rows, int) or not n_rows:
        raise ValueError("y has no rows. Pass a vector with at least one.")
    with device_of(y):
        xp = namespace_of(y)
        blank = Table(xp.broadcast_to(xp.zeros(1, np.float32), (n_rows, 1)), (Column("x"),))
    targets, _ = read_y(y, blank, params, sample_weight)
    backend = for_criterion(select_backend(device, blank), params)
    with backend.session():
        params, samples = prepare(backend, targets, params)
        root = backend.root_stats(params, samples.targets, whole_roots(params, samples)).nodes
        value = float(criteria.get(params.criterion).describe(root)[1][0])
    return value / bits if params.criterion == "entropy" else value


def information_gain(
    X: Any, y: Any, base: float = 2, *, sample_weight: Any = None, device: str = "auto"
) -> Array:
    """For each column, H(y) - sum over its values v of P(v) H(y | v). Missing counts as one value.

    A column whose values all differ gains the whole of H(y). To rank numeric columns, use the best
    two-way split: `Splitter(X, y, "entropy").best_splits(per_feature=True).gain`.
    """
    X, params, bits = adopt(X), read_params("entropy"), _bits_per_unit(base)
    table = read_columns(X)
    targets, _ = read_y(y, table, params, sample_weight, one_output=True)
    backend = select_backend(device, table)
    with backend.session():
        return move_to(gpu_of(X), _multiway_gains(backend, table, targets, params) / bits)


def _multiway_gains(backend: Backend, table: Table, targets: Targets, params: GrowthParams) -> np.ndarray:
    params, samples = prepare(backend, targets, params)
    rows = whole_roots(params, samples).rows

    def mean_impurity(order: Array, starts: Array) -> float:
        edges = np.concatenate([[0], to_host(starts), [len(rows)]])
        segments = OrderedRows(backend, params, samples, rows[order]).segments(edges)
        return sum(float((each.weight * each.impurity).sum()) for each in segments)

    columns = (column_values(backend, table, index).take(rows) for index in range(table.n_columns))
    after = np.array([mean_impurity(*value_order(values)) for values in columns])
    return np.maximum(mean_impurity(slice(None), rows[:0]) - after, 0.0)


def _bits_per_unit(base: Any) -> float:
    if not isinstance(base, Real) or not 1 < float(base) < math.inf:
        raise ValueError(f"base must be a number above 1, such as 2, math.e or 10, not {base!r}.")
    return math.log2(base)
