"""What `Splitter.best_splits` returns."""

from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_dtree.arrays import Array, device_of, gpu_of, move_to, namespace_of
from gpu_dtree.data.foreign import adopt
from gpu_dtree.data.names import feature_names
from gpu_dtree.data.precision import as_float64
from gpu_dtree.data.schema import Schema
from gpu_dtree.explain.labels import left_label
from gpu_dtree.splitter.arguments import read_columns_as, read_nodes

if TYPE_CHECKING:
    import pandas as pd

_NUMBERS = "feature", "threshold", "gain", "n_left", "n_right", "missing_go_to_left"


class Splits:
    """Splits, in arrays of shape (nodes,) or (nodes, features).

    Where there is no split (the node is empty or pure, or no split is allowed), `feature` is -1,
    `threshold` is NaN, and `gain`, `n_left` and `n_right` are 0.
    """

    def __init__(self, found: dict, shape: tuple, schema: Schema, named: bool, gpu: int | None) -> None:
        """`found` is from `split_nodes`. Its thresholds lack their column's offset."""
        self.shape, self._found, self._schema, self._named = shape, SimpleNamespace(**found), schema, named
        offsets = np.array([column.offset for column in schema], np.float64)
        self._shown = found | {"threshold": found["threshold"] + offsets[found["feature"]]}
        self.feature, self.threshold, self.gain, self.n_left, self.n_right, self.missing_go_to_left = (
            move_to(gpu, self._shown[name].reshape(shape).copy()) for name in _NUMBERS
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<Splits of shape {self.shape}, {np.count_nonzero(self._found.n_left):,} with a split>"

    @cached_property
    def left_levels(self) -> np.ndarray:
        """NumPy objects: the tuple of categories that go left at a nominal split, and else None."""
        return self._categories(goes_left=True)

    @cached_property
    def right_levels(self) -> np.ndarray:
        """Like `left_levels`. A category on neither side was not in the node, and counts as missing."""
        return self._categories(goes_left=False)

    def goes_left(self, X: Any, node_of_row: Any = None) -> Array:
        """Whether each row of X goes left at its node's split; after `per_feature`, at each column's.

        X has the splitter's columns, and any rows. False for a row of node -1, or if there is no split.
        """
        X, used = adopt(X), np.unique(self._found.feature[self._found.feature >= 0]).tolist() or [0]
        table = read_columns_as(X, self._schema, self._named and feature_names(X) is not None, set(used))
        nodes, _ = read_nodes(node_of_row, table.n_rows, len(self))
        with device_of(table.values):
            xp, gpu = namespace_of(table.values), gpu_of(table.values)
            row = xp.arange(table.n_rows)
            entry = xp.zeros_like(row) if nodes is None else move_to(gpu, nodes).astype(np.int64)
            for width in self.shape[1:]:
                entry = xp.maximum(entry[:, None] * width + xp.arange(width), -1).ravel()
                row = row.repeat(width)
            feature = _look_up(np.maximum(self._found.feature, used[0]), entry, used[0])
            value = as_float64(table.values[row, feature])
            if bool(xp.isinf(value).any()):
                table.refuse_infinite(int(feature[xp.isinf(value).argmax()]))
            return move_to(gpu_of(X), self._is_left(value, entry).reshape(-1, *self.shape[1:]))

    def conditions(self, max_levels: int | None = None) -> np.ndarray:
        """What sends a row left, in words such as "<= 2024-05-01 or missing"; None if there is no split."""
        found, categories = self._found, self.left_levels.ravel()
        words, or_missing = np.full(len(categories), None), found.missing_go_to_left & found.saw_missing
        for at in np.flatnonzero(found.feature >= 0):
            column, threshold = self._schema[found.feature[at]], float(found.threshold[at])
            words[at] = left_label(column, threshold, categories[at], or_missing[at], max_levels)
        return words.reshape(self.shape)

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with a row for each entry, which adds its `node`, `column` and `condition`."""
        import pandas as pd

        names = np.array([*(column.name for column in self._schema), None], object)
        node, *column = np.indices(self.shape)
        columns = {"node": node, "column": names[column[0] if column else self._found.feature]}
        columns["condition"] = self.conditions()
        columns |= {name: self._shown[name] for name in _NUMBERS} | {"left_levels": self.left_levels}
        return pd.DataFrame({name: array.ravel() for name, array in columns.items()})

    def _is_left(self, value: Array, entry: Array) -> Array:
        """A category goes the way of missing values, unless its split lists it on the other side."""
        xp, found, listed = namespace_of(value), self._found, self._found.category_node
        threshold = _look_up(found.threshold, entry, np.nan)
        missing_left = _look_up(found.missing_go_to_left, entry, False)
        left = xp.where(xp.isnan(value) | xp.isnan(threshold), missing_left, value <= threshold)
        if len(listed):
            differs = found.category_goes_left != found.missing_go_to_left[listed]
            keys = xp.asarray(np.append((listed << 32 | found.category_code)[differs], 1 << 62))
            key = entry << 32 | xp.where(abs(value) < 1 << 31, value, -1).astype(np.int64)
            left ^= keys.take(xp.searchsorted(keys, key)) == key
        return left

    def _categories(self, goes_left: bool) -> np.ndarray:
        found, categories = self._found, np.full(len(self._found.feature), None)
        for entry in np.unique(found.category_node):
            own = slice(*found.category_node.searchsorted([entry, entry + 1]))
            codes = found.category_code[own][found.category_goes_left[own] == goes_left]
            categories[entry] = tuple(map(self._schema[found.feature[entry]].levels.__getitem__, codes))
        return categories.reshape(self.shape)


def _look_up(by_entry: np.ndarray, entry: Array, left_out: float) -> Array:
    """Entry -1 finds `left_out`."""
    return namespace_of(entry).asarray(np.append(by_entry, left_out)).take(entry)
