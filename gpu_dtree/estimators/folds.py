"""Growing trees with some rows held out."""

from dataclasses import replace

import numpy as np

from gpu_dtree.arrays import to_host
from gpu_dtree.data.table import Targets

N_FOLDS = 5


def deal_folds(targets: Targets, rows: np.ndarray, seed: int) -> list[np.ndarray]:
    """`rows` in random folds, none empty, over which each class of the first output is spread evenly."""
    rows = np.random.RandomState(seed).permutation(rows)
    if targets.n_classes:
        rows = rows[np.argsort(to_host(targets.values)[rows, 0], kind="stable")]
    return [np.sort(rows[fold::N_FOLDS]) for fold in range(min(N_FOLDS, len(rows)))]


def without_rows(targets: Targets, rows: np.ndarray) -> Targets:
    """`targets` with no weight on `rows`. A fit leaves such rows out, so the table need not be copied."""
    weights = np.ones(len(targets.values)) if targets.weights is None else to_host(targets.weights).copy()
    weights[rows] = 0
    return replace(targets, weights=weights)
