"""Synthetic data for the demo and the benchmarks."""

from typing import Any

import numpy as np

from gpu_dtree.arrays import Array


def make_data(
    n_rows: int, n_columns: int = 28, n_classes: int = 2, seed: int = 0, xp: Any = np
) -> tuple[Array, Array]:
    """Standard normal float32 columns, and a noisy target that bends with the first 13 of them.

    With `n_classes=0` the target is a float32 number. Otherwise that number is cut into classes
    of equal size. `xp` is `numpy` or `cupy`; they draw different values from one distribution.
    """
    if n_rows < 1 or n_columns < 1 or n_classes < 0:
        raise ValueError("n_rows and n_columns must be at least 1, and n_classes at least 0.")
    generator = xp.random.default_rng(seed)
    X = generator.standard_normal((n_rows, n_columns), dtype=xp.float32)
    target = _signal(X, xp) + generator.standard_normal(n_rows, dtype=xp.float32)
    if n_classes == 0:
        return X, target
    borders = xp.sort(target)[xp.arange(1, n_classes) * n_rows // n_classes]
    return X, xp.searchsorted(borders, target, side="right").astype(np.min_scalar_type(n_classes - 1))


def _signal(X: Array, xp: Any) -> Array:
    """A product, a wave, a fold, a slope and eight weak slopes. A narrow table lacks the later ones."""
    terms = (X[:, :2].prod(axis=1, keepdims=True), xp.sin(2 * X[:, 2:3]), abs(X[:, 3:4]), 0.7 * X[:, 4:5])
    return sum(term.sum(axis=1) for term in terms) + 0.2 * X[:, 5:13].sum(axis=1)
