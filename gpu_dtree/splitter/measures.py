"""The textbook's measures: the impurity of a target, and the information that a column holds on it."""

from collections.abc import Sized
from typing import Any

import numpy as np

from gpu_dtree import criteria
from gpu_dtree.arrays import Array, device_of, namespace_of
from gpu_dtree.backends import select_backend
from gpu_dtree.data.foreign import adopt
from gpu_dtree.data.schema import Column
from gpu_dtree.data.table import Table
from gpu_dtree.growth.roots import prepare, whole_roots
from gpu_dtree.splitter.arguments import Home, bits_per_unit, read_columns, read_params, read_y
from gpu_dtree.splitter.sweep import multiway_gains


def impurity(
    y: Any, criterion: str = "gini", sample_weight: Any = None, base: float = 2, *, device: str = "auto"
) -> float:
    """The impurity of a node that holds `y`. `base` is that of entropy's logarithm."""
    y, params, bits = adopt(y), read_params(criterion), bits_per_unit(base)
    shape = getattr(y, "shape", None)
    n_rows = (shape[0] if shape else 0) if shape is not None else len(y) if isinstance(y, Sized) else 0
    if not isinstance(n_rows, int) or not n_rows:
        raise ValueError("y has no rows. Pass a vector with at least one.")
    with device_of(y):
        xp = namespace_of(y)
        blank = Table(xp.broadcast_to(xp.zeros(1, np.float32), (n_rows, 1)), (Column("x"),))
    targets, _ = read_y(y, blank, params, sample_weight)
    backend = select_backend(device, blank)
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
    X, params, bits = adopt(X), read_params("entropy"), bits_per_unit(base)
    table = read_columns(X)
    targets, _ = read_y(y, table, params, sample_weight, one_output=True)
    backend = select_backend(device, table)
    with backend.session():
        return Home(X).receive(multiway_gains(backend, table, targets, params) / bits)
