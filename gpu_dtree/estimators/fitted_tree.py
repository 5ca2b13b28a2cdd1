"""`tree_`: a tree's arrays, with the methods that tools written for scikit-learn call on them."""

import os
import sys
from collections.abc import Mapping
from typing import Any
from weakref import WeakSet

import numpy as np

from gpu_dtree.arrays import Array, on_device, to_host
from gpu_dtree.backends import select_backend
from gpu_dtree.data.features import read_table_as
from gpu_dtree.data.foreign import adopt
from gpu_dtree.data.schema import Column, Schema
from gpu_dtree.model.importance import feature_gains, feature_importances
from gpu_dtree.model.paths import decision_path
from gpu_dtree.model.tree import Tree


def encoded_columns(schema: Schema) -> dict[int, str]:
    """The name, by index, of each column whose thresholds are not in the terms of its values."""
    return {
        index: column.name
        for index, column in enumerate(schema)
        if column.kind not in ("numeric", "boolean") or column.offset
    }


class FittedTree(Tree):
    """Those tools take every split for `x <= threshold`, so they are refused a tree that has other splits."""

    def __init__(self, tree: Tree, encoded: Mapping[int, str]) -> None:
        super().__init__(tree.arrays, tree.n_features, tuple(tree.n_classes.tolist()))
        self._encoded = encoded
        if any(map(on_device, self.arrays.values())):
            _ON_GPU.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        plain = Tree(self.host_arrays(), self.n_features, tuple(self.n_classes.tolist()))
        return FittedTree, (plain, self._encoded)

    @property
    def threshold(self) -> np.ndarray:  # type: ignore[override]
        # export_graphviz checks nothing and calls no method, so this is the only place to stop it.
        if self._encoded and sys._getframe(1).f_globals.get("__name__") == "sklearn.tree._export":
            self._refuse_encoded("scikit-learn's exporters", "export_text() or plot()")
        return super().threshold

    @property
    def capacity(self) -> int:
        return self.node_count

    def apply(self, X: Any) -> np.ndarray:
        """The leaf that each row of the numeric matrix X ends in."""
        self._refuse_encoded("The methods of tree_", "apply(), predict() or decision_path()")
        schema = tuple(Column(f"x{index}") for index in range(self.n_features))
        table = read_table_as(adopt(X), schema, by_name=False, model="tree_")
        return to_host(select_backend("cpu", table).predictor([self]).apply(table))[:, 0]

    def predict(self, X: Any) -> Array:
        """The `value` of each row's leaf, without the axis of outputs if there is only one."""
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: Any) -> Any:
        """A sparse (rows, nodes) matrix with a 1 for each node that a row passes through."""
        return decision_path(self, self.apply(X))

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """Each column's weighted decrease in impurity, or its share of the total."""
        return feature_importances(self) if normalize else feature_gains(self)

    def _refuse_encoded(self, tools: str, methods: str) -> None:
        if used := np.intersect1d(self.feature, list(self._encoded)).tolist():
            raise ValueError(
                f"{tools} cannot read the splits on column {self._encoded[used[0]]!r}, which holds "
                f"categories, times or very large numbers. Use the estimator's own {methods}."
            )


_ON_GPU: WeakSet[FittedTree] = WeakSet()
"""Not plain trees: a traceback may hold those of a failed fit, whose memory is gone."""


def _fetch_all() -> None:
    """A forked child cannot use its parent's GPU, so it needs every tree on the host."""
    while _ON_GPU:
        _ON_GPU.pop().host_arrays()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_fetch_all)
