"""A fitted tree: flat, read-only arrays under scikit-learn's names."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gpu_dtree.arrays import Array, to_host

LEAF = -1
"""`children_left` and `children_right` of a leaf."""
UNDEFINED = -2
"""`feature` and `threshold` of a leaf."""
FINER_WITH_ROOM = 1
"""`finer_than_float32` of a split that is not between two float32 values, and whose threshold rounds to
a float32 that neither neighbour rounds to."""
TOO_FINE = 2
"""`finer_than_float32` of a split that would no longer part its neighbours if they were cast to float32."""

NODE_FIELDS = {
    "children_left": np.int64,
    "children_right": np.int64,
    "feature": np.int64,
    "threshold": np.float64,
    "missing_go_to_left": np.uint8,
    "finer_than_float32": np.uint8,
    "saw_missing": np.uint8,
    "continues_split": np.uint8,
    "value": np.float64,
    "impurity": np.float64,
    "n_node_samples": np.int64,
    "weighted_n_node_samples": np.float64,
}
CATEGORY_FIELDS = {"category_node": np.int64, "category_code": np.int64, "category_goes_left": np.uint8}
FIELDS = NODE_FIELDS | CATEGORY_FIELDS


class _Field:
    """One array of a tree, fetched from the GPU when it is first read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, tree: "Tree", owner: type | None = None) -> np.ndarray:
        if tree is None:
            return self  # type: ignore[return-value]
        array = tree.arrays[self.name] = to_host(tree.arrays[self.name])
        array.flags.writeable = False  # predictors keep packed copies, which must not go stale
        return array

    def __set__(self, tree: "Tree", value: object) -> None:
        raise AttributeError(f"tree_.{self.name} is read-only; to_sklearn() gives a tree that you can edit.")


class Tree:
    """Nodes are numbered a level at a time, and a right child comes directly after its sibling.

    Within a level, pairs of siblings need not be in the order of their parents.

    A row goes left if `x <= threshold`; a missing value follows `missing_go_to_left`. A split of
    "missing against the rest" has an infinite threshold. `finer_than_float32` says how the two
    training values beside a split fare in float32: `FINER_WITH_ROOM`, `TOO_FINE`, or else 0.

    A nominal split has a NaN threshold. The three `category_` arrays, sorted by node and code, list
    the categories that its node saw and the side each takes. Any other goes the way of a missing value.

    `saw_missing` marks the splits whose training rows had a missing value in the split's column.

    A multiway split is stored as binary splits on its column. `continues_split` marks all but the top one.
    One of them may have an infinite threshold: only missing values go right. What it lists only names its
    left branch.

    `value` has shape (nodes, outputs, most classes) and holds class shares, or has shape
    (nodes, outputs, 1) and holds means.
    """

    children_left = _Field()
    children_right = _Field()
    feature = _Field()
    threshold = _Field()
    missing_go_to_left = _Field()
    finer_than_float32 = _Field()
    saw_missing = _Field()
    continues_split = _Field()
    value = _Field()
    impurity = _Field()
    n_node_samples = _Field()
    weighted_n_node_samples = _Field()
    category_node = _Field()
    category_code = _Field()
    category_goes_left = _Field()

    def __init__(self, arrays: Mapping[str, Array], n_features: int, n_classes: tuple[int, ...]) -> None:
        """Take `FIELDS` arrays on trust, from either array module. `n_classes` is 1 an output for means."""
        self.arrays = dict(arrays)
        self.n_features = n_features
        self.n_classes = np.array(n_classes, np.intp)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tree, (self.host_arrays(), self.n_features, tuple(self.n_classes.tolist()))

    def host_arrays(self) -> dict[str, np.ndarray]:
        """Every array by name. Afterwards the tree holds no GPU memory."""
        return {name: getattr(self, name) for name in FIELDS}

    @property
    def node_count(self) -> int:
        return len(self.arrays["feature"])

    @property
    def n_leaves(self) -> int:
        return (self.node_count + 1) // 2

    @property
    def n_outputs(self) -> int:
        return len(self.n_classes)

    @property
    def max_n_classes(self) -> int:
        return int(self.n_classes.max())

    @property
    def max_depth(self) -> int:
        """The most splits between the root and a leaf. A multiway split counts once."""
        return int(self.node_depths().max())

    def node_depths(self) -> np.ndarray:
        """The number of splits above each node. Every part of a multiway split has the depth of its top."""
        depths = np.zeros(self.node_count, np.int64)
        parents, steps = self.parents(), self.continues_split == 0
        for level in list(self.depths())[1:]:
            depths[level] = depths[parents[level]] + steps[level]
        return depths

    def parents(self) -> np.ndarray:
        """The node whose child each node is; -1 for the root."""
        splits = np.flatnonzero(self.children_left != LEAF)
        parents = np.full(self.node_count, -1)
        parents[self.children_left[splits]] = parents[self.children_right[splits]] = splits
        return parents

    def branches(self, node: int) -> list[int]:
        """The nodes that a split leads to, from left to right: two, or more if multiway. None for a leaf."""
        branches, waiting = [], [] if self.children_left[node] == LEAF else [node]
        while waiting:
            here = waiting.pop()
            if here == node or self.continues_split[here]:
                waiting += [int(self.children_right[here]), int(self.children_left[here])]
            else:
                branches.append(here)
        return branches

    def depths(self) -> Iterator[slice]:
        """The nodes of each level of binary splits, from the root down."""
        first, stop = 0, 1
        while first < stop:
            yield slice(first, stop)
            first, stop = stop, stop + 2 * int(np.count_nonzero(self.children_left[first:stop] != LEAF))

    def levels_at(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """The codes that a nominal split sends left, and those that it sends right."""
        span = slice(*np.searchsorted(self.category_node, [node, node + 1]))
        codes, left = self.category_code[span], self.category_goes_left[span].astype(bool)
        return codes[left], codes[~left]
