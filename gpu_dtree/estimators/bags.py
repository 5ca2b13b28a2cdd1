"""The rows that a forest's trees were grown on."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from gpu_dtree.arrays import Array, device_of, to_host
from gpu_dtree.data.table import Targets
from gpu_dtree.data.weights import total_weights
from gpu_dtree.estimators.prepared import PreparedFit
from gpu_dtree.growth.sampling import Bagger

MOST_DRAWS = 1 << 30


@dataclass(frozen=True, eq=False)
class Bags:
    """What it takes, besides a tree's seed, to draw its rows again."""

    n_rows: int
    n_draws: int | None = None
    """None without a bootstrap."""
    weights: Array | None = None
    mixed: bool = False
    """Whether a warm start left older trees that were drawn in some other way."""

    @classmethod
    def of(cls, prepared: PreparedFit) -> "Bags":
        if prepared.bootstrap is None:
            return cls(prepared.table.n_rows)
        weights = prepared.targets.weights
        with device_of(weights):  # a copy, since the array may be the caller's own
            return cls(
                prepared.table.n_rows, prepared.bootstrap.n_draws, None if weights is None else weights.copy()
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return Bags, (self.n_rows, self.n_draws, self._host_weights(), self.mixed)

    def after(self, earlier: "Bags") -> "Bags":
        """These bags, for a forest that also keeps trees from `earlier`."""
        same = (self.n_rows, self.n_draws) == (earlier.n_rows, earlier.n_draws)
        same = same and np.array_equal(self._host_weights(), earlier._host_weights())  # type: ignore[arg-type]
        return replace(self, mixed=earlier.mixed or not same)

    def rows(self, seeds: Sequence[int]) -> list[np.ndarray]:
        """The row numbers that each seed draws, repeats included."""
        if self.n_draws is None:
            return [np.arange(self.n_rows, dtype=np.int32) for _ in seeds]
        bagger = Bagger(np, self.n_rows, self._host_weights(), self.n_draws)
        return [bagger.rows(seed).astype(np.int32) for seed in seeds]

    def _host_weights(self) -> np.ndarray | None:
        return None if self.weights is None else to_host(self.weights)


def count_draws(max_samples: Any, targets: Targets) -> int:
    """The size of a bag. A fraction is one of the total weight."""
    n_rows = len(targets.values)
    if max_samples is None:
        return n_rows
    counted = isinstance(max_samples, Integral)
    total = n_rows if counted or targets.weights is None else float(total_weights(targets.weights)[0])
    size = max_samples if counted else max_samples * total
    if size > MOST_DRAWS:
        raise ValueError(
            f"max_samples={max_samples} asks for more than {MOST_DRAWS} rows a tree. Pass a smaller integer; "
            "a float is a multiple of the total weight."
        )
    n_draws = max(1, int(size))
    if not counted and n_draws < max(10, n_rows ** (1 / 3)):
        warnings.warn(
            f"max_samples={max_samples} of a total weight of {total:g} gives each tree only {n_draws} rows. "
            "Pass an integer to set their number.",
            stacklevel=5,
        )
    return n_draws
