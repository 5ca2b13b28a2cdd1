"""The random choices of a forest: each tree's seed and rows, and each node's columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpu_dtree.arrays import Array, namespace_of, spans, values_per_pass
from gpu_dtree.backends.hashing import column_rank, scramble
from gpu_dtree.backends.lists import ListMap
from gpu_dtree.backends.protocol import Frontier
from gpu_dtree.growth.weights import to_mass

_ROOT_COUNTER, _BAG_COUNTER = 0, 1


def tree_seeds(forest_seed: int, first: int, stop: int) -> list[int]:
    """The 32-bit seeds of a forest's trees `first` to `stop`."""
    bits = scramble(np.array([forest_seed], np.uint64), np.arange(first, stop, dtype=np.uint64))
    return list((bits >> np.uint64(32)).tolist())


def _keys(seeds: Sequence[int | None], counter: int) -> np.ndarray:
    return scramble(np.array([seed or 0 for seed in seeds], np.uint64), np.array([counter], np.uint64))


def root_keys(seeds: Sequence[int | None]) -> np.ndarray:
    return _keys(seeds, _ROOT_COUNTER)


class Bagger:
    """Draws rows with replacement, each in proportion to its weight."""

    def __init__(self, xp: Any, n_rows: int, weights: Array | None, n_draws: int) -> None:
        self._xp, self._n_rows, self._n_draws = xp, n_rows, n_draws
        self._ends = None if weights is None else to_mass(xp.asarray(weights)).cumsum()
        self._total = n_rows if self._ends is None else int(self._ends[-1])

    def rows(self, seed: int) -> Array:
        return self._draw([seed], slice(0, self._n_draws))[0]

    def counts(self, seed: int) -> Array:
        return self.count_matrix([seed])[0]

    def count_matrix(self, seeds: Sequence[int | None]) -> Array:
        """How often each tree drew each row: (trees, rows), int32."""
        xp = self._xp
        counts = xp.zeros((len(seeds), self._n_rows), np.int32)
        first = xp.arange(len(seeds))[:, None] * self._n_rows
        for draws in spans(self._n_draws, values_per_pass(xp) // len(seeds)):
            xp.add.at(counts.ravel(), (self._draw(seeds, draws) + first).ravel(), np.int32(1))
        return counts

    def _draw(self, seeds: Sequence[int | None], draws: slice) -> Array:
        xp = self._xp
        keys = xp.asarray(_keys(seeds, _BAG_COUNTER))[:, None]
        bits = scramble(keys, xp.arange(draws.start, draws.stop, dtype=np.uint64)) >> np.uint64(11)
        point = xp.minimum(
            (bits.astype(np.float64) * (self._total * 2.0**-53)).astype(np.int64), self._total - 1
        )
        return point if self._ends is None else xp.searchsorted(self._ends, point, side="right")


def draw_lists(frontier: Frontier, lists: ListMap, count: int) -> Array:
    """The lists of `count` random columns for each open node.

    Where all of those are constant, the next column in the node's order that varies replaces the first.
    """
    keys, n_columns = frontier.open.key, len(lists.first_of_column)
    xp = namespace_of(keys)
    columns = xp.empty((len(keys), count), np.int32)
    for nodes in spans(len(keys), values_per_pass(xp) // n_columns):
        columns[nodes] = _shuffled_columns(keys[nodes], n_columns)[:, :count]

    stuck = xp.arange(len(keys))
    for slots in slice(0, 1), slice(1, count):  # one column settles most nodes
        if len(stuck) and slots.start < count:
            stuck = stuck[~frontier.varying(stuck, lists.first_of_columns(columns[stuck, slots])).any(axis=1)]
    for some in spans(len(stuck), 16 * values_per_pass(xp) // n_columns):
        nodes = stuck[some]
        others = _shuffled_columns(keys[nodes], n_columns)[:, count:]
        first = frontier.varying(nodes, lists.first_of_columns(others)).argmax(axis=1)
        columns[nodes, 0] = others[xp.arange(len(nodes)), first]
    return lists.of_columns(columns)


def _shuffled_columns(keys: Array, n_columns: int) -> Array:
    """Every column, in each node's own order. CuPy is quickest on one flat sort, and NumPy on rows."""
    xp, bits = namespace_of(keys), n_columns.bit_length()
    columns = xp.arange(n_columns, dtype=np.uint64)
    packed = column_rank(keys[:, None], columns)
    packed <<= np.uint64(bits)
    packed |= columns
    if xp is np:
        packed.sort(axis=1)
    else:
        packed |= xp.arange(len(keys), dtype=np.uint64)[:, None] << np.uint64(32 + bits)
        packed.ravel().sort()
    return (packed & np.uint64((1 << bits) - 1)).astype(np.int32)
