"""Prediction with NumPy: many (tree, row) pairs, called lanes, step down a level together."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gpu_dtree.arrays import Array, ceil_div, device_of, namespace_of, spans, to_host
from gpu_dtree.backends.prediction import Answer, BlockPredictor
from gpu_dtree.backends.protocol import Backend
from gpu_dtree.data.table import Table
from gpu_dtree.model.tree import LEAF, Tree

LANES = 1 << 15
"""Enough to hide the cost of a NumPy call, and few enough to stay in cache."""
BLOCK_BYTES = 1 << 24
"""The most that a block's values and answers may take."""
STEPS_PER_SWEEP = 4
"""Levels between looks for lanes that have arrived."""
TABLE_BYTES = 1 << 26
"""The room for looking up categories directly, unless `ALWAYS_TABLED` categories a split need more."""
ALWAYS_TABLED = 64


class CpuPredictor(BlockPredictor):
    def __init__(self, backend: Backend, trees: Sequence[Tree]) -> None:
        super().__init__(backend, trees)
        self._nodes = _Nodes(trees)
        self._values = [tree.value for tree in trees]

    def _by_blocks(
        self,
        table: Table,
        answer: Answer,
        shape: tuple[int, ...],
        dtype: type,
        row_items: int,
        n_threads: int,
    ) -> Array:
        result: np.ndarray = np.empty(shape, dtype)

        def fill(rows: slice) -> None:
            result[rows] = answer(rows, to_host(table.block(rows)))

        row_bytes = table.n_columns * table.values.dtype.itemsize + 8 * row_items
        share = max(ceil_div(table.n_rows, n_threads), LANES // self.n_trees)
        blocks = list(spans(table.n_rows, min(LANES, BLOCK_BYTES // row_bytes, share)))
        # Another thread would read a device table outside the caller's stream.
        if n_threads == 1 or len(blocks) < 2 or table.on_device:
            for rows in blocks:
                fill(rows)
        else:
            with ThreadPoolExecutor(n_threads) as threads:
                list(threads.map(fill, blocks))
        with device_of(table.values):
            return namespace_of(table.values).asarray(result)

    def _leaves(self, table: Table, rows: slice, block: Array) -> Array:
        return np.concatenate([leaves for _, leaves in self._walks(table, block)]).T

    def _sums(self, table: Table, block: Array, votes: Array | None) -> tuple[Array, Array | None]:
        sums: Array = None
        counts = None if votes is None else np.zeros(len(block))
        for trees, leaves in self._walks(table, block):
            for tree, leaf in enumerate(leaves, trees.start):
                values = self._values[tree].take(leaf, axis=0)
                if votes is not None:
                    counted = votes[:, tree // 8] >> tree % 8 & 1
                    values[counted == 0] = -0.0  # adding it changes nothing, not even a zero's sign
                    counts += counted
                sums = np.add(sums, values, out=sums) if tree else values
        return sums, counts

    def _walks(self, table: Table, block: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Groups of trees in order, each with its (trees, rows) leaves."""
        block = np.ascontiguousarray(block)
        has_missing = block.dtype.kind == "f" and not np.isfinite(block).all()
        if has_missing and np.isinf(block).any():
            table.refuse_infinite(int(np.isinf(block).any(axis=0).argmax()))
        for trees in spans(self.n_trees, LANES // len(block)):
            yield trees, self._nodes.walk(trees, block, has_missing)


class _Nodes:
    """All the trees' nodes in one numbering. A leaf sends every row back to itself."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(tree, name) for tree in trees])

        sizes = np.array([tree.node_count for tree in trees])
        self.roots = sizes.cumsum() - sizes
        self.left, self.feature, self.threshold = map(joined, ("children_left", "feature", "threshold"))
        self.is_leaf = self.left == LEAF
        self.missing_right = (joined("missing_go_to_left") == 0) & ~self.is_leaf
        self.left += self.roots.repeat(sizes)
        leaves = np.flatnonzero(self.is_leaf)
        self.left[leaves], self.feature[leaves], self.threshold[leaves] = leaves, 0, np.inf

        category_node = joined("category_node") + self.roots.repeat(
            [len(tree.category_node) for tree in trees]
        )
        categories = category_node, joined("category_code"), joined("category_goes_left") == 0
        self.nominal = _NominalSplits(self.missing_right, *categories) if len(category_node) else None

    def walk(self, trees: slice, block: np.ndarray, has_missing: bool) -> np.ndarray:
        """The (trees, rows) leaves that the rows of a C-ordered block reach."""
        roots, (n_rows, n_columns), flat = self.roots[trees], block.shape, block.ravel()
        node = roots.repeat(n_rows)
        row_start = np.tile(np.arange(0, block.size, n_columns), len(roots))
        lane = np.arange(len(node))
        reached = np.empty_like(node)
        while len(node):
            for _ in range(STEPS_PER_SWEEP):
                node = self._step(node, flat.take(row_start + self.feature.take(node)), has_missing)
            arrived = self.is_leaf.take(node)
            if 4 * np.count_nonzero(arrived) >= len(node):
                reached[lane] = node
                going = np.flatnonzero(~arrived)
                node, row_start, lane = node.take(going), row_start.take(going), lane.take(going)
        return reached.reshape(len(roots), n_rows) - roots[:, None]

    def _step(self, node: np.ndarray, value: np.ndarray, has_missing: bool) -> np.ndarray:
        threshold = self.threshold.take(node)
        right = value > threshold
        if has_missing:
            right |= np.isnan(value) & self.missing_right.take(node)
        if self.nominal:
            at = np.flatnonzero(np.isnan(threshold))
            right[at] = self.nominal.go_right(node.take(at), value.take(at))
        return self.left.take(node) + right


class _NominalSplits:
    """The side that each category takes at each nominal split.

    Each split has a row in a table of sides, for codes -1 to `n_tabled`; both ends hold the side of
    missing values. Higher codes, which only very many categories and splits leave out, are searched for.
    """

    def __init__(
        self, missing_right: np.ndarray, node: np.ndarray, code: np.ndarray, right: np.ndarray
    ) -> None:
        splits = node[np.diff(node, prepend=-1) > 0]
        self.n_codes = int(code.max()) + 1
        self.n_tabled = min(self.n_codes, max(ALWAYS_TABLED, TABLE_BYTES // len(splits)))
        self.sides = missing_right[splits].repeat(self.n_tabled + 2)
        self.code_zero = np.zeros(len(missing_right), np.int64)
        self.code_zero[splits] = np.arange(1, len(self.sides), self.n_tabled + 2)
        tabled = code < self.n_tabled
        self.sides[self.code_zero[node[tabled]] + code[tabled]] = right[tabled]
        unlike_missing = ~tabled & (right != missing_right[node])
        self.keys = node[unlike_missing] * self.n_codes + code[unlike_missing]

    def go_right(self, node: np.ndarray, value: np.ndarray) -> np.ndarray:
        code = np.fmax(value, np.float64(-1)).clip(max=self.n_codes).astype(np.int64)  # NaN becomes -1
        right = self.sides.take(self.code_zero.take(node) + code.clip(max=self.n_tabled))
        if len(self.keys):
            at = np.flatnonzero((code >= self.n_tabled) & (code < self.n_codes))
            key = node.take(at) * self.n_codes + code.take(at)
            right[at] ^= self.keys.take(self.keys.searchsorted(key), mode="clip") == key
        return right
