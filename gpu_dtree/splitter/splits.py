"""What `Splitter.best_splits` returns."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_dtree.arrays import Array, device_of, gpu_of, move_to, namespace_of
from gpu_dtree.data.foreign import adopt
from gpu_dtree.data.names import feature_names
from gpu_dtree.data.precision import as_float64
from gpu_dtree.data.schema import Schema
from gpu_dtree.data.table import Table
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

    def __init__(
        self,
        arrays: dict[str, np.ndarray],
        shape: tuple[int, ...],
        schema: Schema,
        named: bool,
        gpu: int | None,
    ) -> None:
        """`arrays` are those of `split_nodes`, whose thresholds lack their column's offset."""
        self.shape, self._arrays, self._schema, self._named = shape, arrays, schema, named
        offsets = np.array([column.offset for column in schema], np.float64)
        self._shown = arrays | {"threshold": arrays["threshold"] + offsets[arrays["feature"]]}
        self.feature, self.threshold, self.gain, self.n_left, self.n_right, self.missing_go_to_left = (
            move_to(gpu, self._shown[name].reshape(shape).copy()) for name in _NUMBERS
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<Splits of shape {self.shape}, {np.count_nonzero(self._arrays['n_left']):,} with a split>"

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
        X, feature = adopt(X), self._arrays["feature"]
        wanted = set(np.unique(feature[feature >= 0]).tolist()) or {0}
        table = read_columns_as(X, self._schema, self._named and feature_names(X) is not None, wanted)
        with device_of(table.values):
            xp, n_rows = namespace_of(table.values), table.n_rows
            nodes, n_nodes = (
                (xp.zeros(n_rows, int), 1) if node_of_row is None else read_nodes(node_of_row, n_rows)
            )
            if n_nodes > len(self):
                raise ValueError(
                    f"node_of_row holds {n_nodes - 1:,}, but these are the splits of {len(self):,} nodes."
                )
            entry, row = move_to(gpu_of(table.values), nodes).astype(np.int64), xp.arange(n_rows)
            for width in self.shape[1:]:
                entry, row = (
                    xp.maximum(entry[:, None] * width + xp.arange(width), -1).ravel(),
                    row.repeat(width),
                )
            left = self._sides(table, row, entry, min(wanted))
            return move_to(gpu_of(X), left.reshape(n_rows, *self.shape[1:]))

    def conditions(self, max_levels: int | None = None) -> np.ndarray:
        """What sends a row left, in words such as "<= 2024-05-01 or missing"; None if there is no split."""
        feature, threshold, categories = (
            self._arrays["feature"],
            self._arrays["threshold"],
            self.left_levels.ravel(),
        )
        or_missing = self._arrays["missing_go_to_left"] & self._arrays["saw_missing"]
        words = np.full(len(feature), None)
        for at in np.flatnonzero(feature >= 0):
            column = self._schema[feature[at]]
            words[at] = left_label(column, float(threshold[at]), categories[at], or_missing[at], max_levels)
        return words.reshape(self.shape)

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with a row for each entry, which adds its `node`, `column` and `condition`."""
        import pandas as pd

        names = np.array([*(column.name for column in self._schema), None], object)
        node, *column = np.indices(self.shape)
        columns = {"node": node, "column": names[column[0] if column else self._arrays["feature"]]}
        columns["condition"] = self.conditions()
        columns |= {name: self._shown[name] for name in _NUMBERS} | {"left_levels": self.left_levels}
        return pd.DataFrame({name: array.ravel() for name, array in columns.items()})

    def _sides(self, table: Table, row: Array, entry: Array, any_feature: int) -> Array:
        """Whether each row goes left at the entry beside it. Entry -1 finds one more, which has no split."""
        xp, arrays = namespace_of(row), self._arrays

        def look_up(by_entry: np.ndarray, no_split: float) -> Array:
            return xp.asarray(np.append(by_entry, no_split)).take(entry)

        feature = look_up(np.maximum(arrays["feature"], any_feature), any_feature)
        value = as_float64(table.values[row, feature])
        if bool(xp.isinf(value).any()):
            table.refuse_infinite(int(feature[xp.isinf(value).argmax()]))
        missing_left = look_up(arrays["missing_go_to_left"], False)
        left = xp.where(xp.isnan(value), missing_left, value <= look_up(arrays["threshold"], np.nan))
        if not len(listed := arrays["category_node"]):
            return left
        # A category goes the way of missing values, unless its split lists it on the other side.
        differs = arrays["category_goes_left"] != arrays["missing_go_to_left"][listed]
        keys = xp.asarray(np.append((listed << 32 | arrays["category_code"])[differs], 1 << 62))
        is_nominal = look_up(np.isnan(arrays["threshold"]) & (arrays["feature"] >= 0), False)
        at = xp.flatnonzero(is_nominal & (value == value))
        key = entry.take(at) << 32 | value.take(at).astype(np.int64)
        left[at] = missing_left.take(at) != (keys.take(xp.searchsorted(keys, key)) == key)
        return left

    def _categories(self, goes_left: bool) -> np.ndarray:
        feature, listed, code = (self._arrays[name] for name in ("feature", "category_node", "category_code"))
        on_side, categories = self._arrays["category_goes_left"] == goes_left, np.full(len(feature), None)
        for entry in np.unique(listed):
            own, names = slice(*listed.searchsorted([entry, entry + 1])), self._schema[feature[entry]].levels
            categories[entry] = tuple(names[each] for each in code[own][on_side[own]].tolist())
        return categories.reshape(self.shape)
