"""The seeds of a forest's trees, and the rows that each draws. Model files depend on both."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpu_dtree.arrays import Array, spans, values_per_pass
from gpu_dtree.backends.hashing import scramble
from gpu_dtree.records import to_fixed_point

_ROOT_COUNTER, _BAG_COUNTER = 0, 1


def tree_seeds(forest_seed: int, first: int, stop: int) -> list[int]:
    """The 32-bit seeds of a forest's trees `first` to `stop`."""
    bits = scramble(np.array([forest_seed], np.uint64), np.arange(first, stop, dtype=np.uint64))
    return list((bits >> np.uint64(32)).tolist())


def root_keys(seeds: Sequence[int | None]) -> np.ndarray:
    return _keys(seeds, _ROOT_COUNTER)


def bag_keys(seeds: Sequence[int | None]) -> np.ndarray:
    return _keys(seeds, _BAG_COUNTER)


def _keys(seeds: Sequence[int | None], counter: int) -> np.ndarray:
    return scramble(np.array([seed or 0 for seed in seeds], np.uint64), np.array([counter], np.uint64))


class Bagger:
    """Draws rows with replacement, each in proportion to its weight."""

    def __init__(self, xp: Any, n_rows: int, weights: Array | None, n_draws: int) -> None:
        self._xp, self.n_rows, self.n_draws = xp, n_rows, n_draws
        self.cumulative_weight = None if weights is None else to_fixed_point(xp.asarray(weights)).cumsum()
        self.total_weight = n_rows if self.cumulative_weight is None else int(self.cumulative_weight[-1])

    def rows(self, seed: int) -> Array:
        return self._draw(seed, slice(0, self.n_draws))

    def counts(self, seed: int | None) -> Array:
        """How often the tree drew each row, as int32."""
        counts = self._xp.zeros(self.n_rows, np.int32)
        for draws in spans(self.n_draws, values_per_pass(self._xp)):
            self._xp.add.at(counts, self._draw(seed, draws), np.int32(1))
        return counts

    def _draw(self, seed: int | None, draws: slice) -> Array:
        xp, total = self._xp, self.total_weight
        bits = scramble(
            bag_keys([seed])[0], xp.arange(draws.start, draws.stop, dtype=np.uint64)
        ) >> np.uint64(11)
        point = xp.minimum((bits.astype(np.float64) * (total * 2.0**-53)).astype(np.int64), total - 1)
        return (
            point
            if self.cumulative_weight is None
            else xp.searchsorted(self.cumulative_weight, point, side="right")
        )
