"""What `Splitter.best_splits` returns."""

from functools import cached_property
from itertools import pairwise
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_dtree.arrays import to_host
from gpu_dtree.data.schema import Schema
from gpu_dtree.explain.labels import branch_labels
from gpu_dtree.splitter.arguments import Home
from gpu_dtree.splitter.given_nodes import Conditions

if TYPE_CHECKING:
    import pandas as pd

_NUMBERS = "feature", "threshold", "gain", "n_left", "n_right", "missing_go_to_left"


class Splits:
    """Splits, in arrays of shape (nodes,) or (nodes, features).

    Where there is no split (the node is empty or pure, or no split is allowed), `feature` is -1,
    `threshold` is NaN, and `gain`, `n_left` and `n_right` are 0.
    """

    def __init__(self, found: Conditions, shape: tuple[int, ...], schema: Schema, home: Home) -> None:
        self.shape, self._schema, self._category_parts = shape, schema, found.categories
        self.feature, self.threshold, self.gain, self.n_left, self.n_right, self.missing_go_to_left = (
            home.receive(getattr(found, name)).reshape(shape) for name in _NUMBERS
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<Splits of shape {self.shape}, {np.count_nonzero(self._features >= 0):,} with a split>"

    @cached_property
    def left_levels(self) -> np.ndarray:
        """A NumPy array of objects: the tuple of levels that go left at a nominal split, and else None."""
        return self._levels(side=0)

    @cached_property
    def right_levels(self) -> np.ndarray:
        """Like `left_levels`. A level on neither side was not in the node, and counts as missing."""
        return self._levels(side=1)

    def conditions(self, max_levels: int | None = None) -> np.ndarray:
        """What sends a row left, in words such as "<= 2024-05-01 or missing"; None if there is no split."""
        splits: Any = SimpleNamespace(
            threshold=to_host(self.threshold).ravel(),
            missing_go_to_left=to_host(self.missing_go_to_left).ravel(),
            levels_at=self._codes.get,
        )
        words = np.full(self._features.size, None)
        for split in np.flatnonzero(self._features >= 0).tolist():
            words[split] = branch_labels(
                splits, split, self._schema[self._features[split]], max_levels, None
            )[0]
        return words.reshape(self.shape)

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with a row for each entry, which adds its `node`, `column` and `condition`."""
        import pandas as pd

        names = np.array([*(column.name for column in self._schema), None], object)
        node, *column = np.indices(self.shape)
        columns = {"node": node, "column": names[column[0] if column else self._features]}
        columns["condition"] = self.conditions()
        columns |= {name: to_host(getattr(self, name)) for name in (*_NUMBERS, "left_levels")}
        return pd.DataFrame({name: array.ravel() for name, array in columns.items()})

    @cached_property
    def _features(self) -> np.ndarray:
        return to_host(self.feature).ravel()

    @cached_property
    def _codes(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """The codes that go left and right, by the flat index of each nominal split."""
        if not self._category_parts:
            return {}
        split, code, left = (
            np.concatenate(list(map(to_host, each))) for each in zip(*self._category_parts, strict=True)
        )
        order = np.lexsort((code, split))
        code, left = code[order], left[order]
        splits, starts = np.unique(split[order], return_index=True)
        parts = (slice(*ends) for ends in pairwise([*starts, len(split)]))
        return {
            index: (code[part][left[part]], code[part][~left[part]])
            for index, part in zip(splits.tolist(), parts, strict=True)
        }

    def _levels(self, side: int) -> np.ndarray:
        levels = np.full(self._features.size, None)
        for split, codes in self._codes.items():
            names = self._schema[self._features[split]].levels
            levels[split] = tuple(names[code] for code in codes[side].tolist())
        return levels.reshape(self.shape)
