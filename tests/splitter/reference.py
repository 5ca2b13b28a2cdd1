"""Impurities and best splits, straight from their definitions."""

from itertools import combinations, cycle, product

import numpy as np
import pytest
from scipy.special import xlogy

from gpu_dtree.criteria import FOR_CLASSES, FOR_NUMBERS

CRITERIA = [*FOR_CLASSES, *FOR_NUMBERS]


def with_each_criterion(weights):
    """Every pair on the CPU. The GPU compiles each pair afresh, so there the criteria take turns."""
    cases = [*product(["cpu"], CRITERIA, weights), *zip(cycle(["cuda"]), CRITERIA, cycle(weights))]
    return pytest.mark.parametrize(("device", "criterion", "weights"), cases, indirect=["device"])


def impurity_of(y, w, criterion):
    if criterion in ("gini", "entropy"):
        p = np.array([w[y == label].sum() for label in np.unique(y)]) / w.sum()
        return 1 - (p**2).sum() if criterion == "gini" else -(p * np.log2(p)).sum()
    if criterion == "absolute_error":
        return min(np.average(abs(y - centre), weights=w) for centre in y)
    mean = np.average(y, weights=w)
    if criterion == "gamma":
        return np.average(np.log(mean / y), weights=w)
    if criterion == "squared_error":
        return np.average((y - mean) ** 2, weights=w)
    return np.average(xlogy(y, y / mean), weights=w) if mean else 0.0


def gain_of(left, y, w, criterion):
    sides = sum(w[side].sum() * impurity_of(y[side], w[side], criterion) for side in (left, ~left))
    return impurity_of(y, w, criterion) - sides / w.sum()


def subsets(categories):
    """One side of each way to divide the categories in two."""
    return [each for size in range(1, len(categories)) for each in combinations(categories[1:], size)]


def candidates(x, nominal):
    missing = np.isnan(x)
    if nominal:
        x = np.where(missing, -1, x)
        return [np.isin(x, side) for side in subsets(np.unique(x))]
    below = [x <= value for value in np.unique(x[~missing])]
    return below + [left | missing for left in below]


def best_gain(x, y, w, criterion, min_leaf=1, nominal=False):
    """None if the rows are pure or no split is allowed."""
    gains = [
        gain_of(left, y, w, criterion)
        for left in candidates(x, nominal)
        if min(left.sum(), (~left).sum()) >= min_leaf
        and (criterion != "poisson" or (y[left].any() and y[~left].any()))
    ]
    return max(gains) if gains and len(np.unique(y)) > 1 else None


def make_targets(rng, n_rows, criterion, n_classes=3):
    if criterion in ("gini", "entropy"):
        return rng.integers(n_classes, size=n_rows)
    if criterion == "gamma":
        return rng.lognormal(size=n_rows)
    return rng.poisson(1.5, n_rows).astype(float) if criterion == "poisson" else rng.normal(size=n_rows)
