"""The values that each parameter may take, and the params that they resolve to."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Hidden, Interval, RealNotInt, StrOptions

from gpu_dtree.arrays import device_of, namespace_of
from gpu_dtree.criteria import FOR_CLASSES, FOR_NUMBERS, SYNONYMS, spellings
from gpu_dtree.data.table import Table, Targets
from gpu_dtree.params import GrowthParams


def _at_least(least: int) -> Interval:
    return Interval(Integral, least, None, closed="left")


TREE_CONSTRAINTS: dict[str, Any] = {
    "max_depth": [_at_least(1), None],
    "min_samples_split": [_at_least(2), Interval(RealNotInt, 0, 1, closed="right")],
    "min_samples_leaf": [_at_least(1), Interval(RealNotInt, 0, 1, closed="neither")],
    "min_weight_fraction_leaf": [Interval(Real, 0, 0.5, closed="both")],
    "max_features": [
        _at_least(1),
        Interval(RealNotInt, 0, 1, closed="right"),
        StrOptions({"sqrt", "log2"}),
        None,
    ],
    "max_leaf_nodes": [_at_least(2), None],
    "min_impurity_decrease": [Interval(Real, 0, None, closed="left")],
    "ccp_alpha": [Interval(Real, 0, None, closed="left")],
    "random_state": ["random_state"],
    "monotonic_cst": ["array-like", None],
    "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
    "max_bins": [_at_least(2), None],
    "device": [str],
    "verbose": ["verbose"],
}
FOREST_CONSTRAINTS: dict[str, Any] = TREE_CONSTRAINTS | {
    "n_estimators": [_at_least(1)],
    "bootstrap": ["boolean"],
    "oob_score": ["boolean", callable],
    "n_jobs": [_at_least(1), Interval(Integral, None, -1, closed="right"), None],
    "warm_start": ["boolean"],
    "max_samples": [_at_least(1), Interval(RealNotInt, 0, None, closed="neither"), None],
}
CLASSIFIER_CRITERIA = [StrOptions(set(spellings(FOR_CLASSES)))]
REGRESSOR_CRITERIA = [StrOptions(set(spellings(FOR_NUMBERS))), Hidden(StrOptions({"friedman_mse"}))]

_SYNONYMS = SYNONYMS | {"friedman_mse": "squared_error"}


def refuse_unimplemented(estimator: Any) -> None:
    """Two of scikit-learn's parameters exist here only so that code which names their defaults runs."""
    if getattr(estimator, "splitter", "best") != "best":
        raise ValueError(
            f"splitter={estimator.splitter!r} is not implemented: every cut is the best one. "
            "Use splitter='best', with max_features for randomness."
        )
    if estimator.monotonic_cst is not None:
        raise ValueError("monotonic_cst is not implemented. Leave it at None.")


def resolve_params(estimator: Any, table: Table, targets: Targets) -> GrowthParams:
    """The estimator's parameters, with fractions and keywords turned into counts."""
    leaf = _row_count(estimator.min_samples_leaf, targets)
    split = _row_count(estimator.min_samples_split, targets)
    max_features = _feature_count(estimator.max_features, table.n_columns)
    return GrowthParams(
        criterion=_SYNONYMS.get(estimator.criterion, estimator.criterion),  # type: ignore[arg-type]
        max_depth=_capped(estimator.max_depth, table.n_rows),
        min_samples_split=max(2, split, 2 * leaf),
        min_samples_leaf=leaf,
        min_weight_fraction_leaf=float(estimator.min_weight_fraction_leaf),
        min_impurity_decrease=float(estimator.min_impurity_decrease),
        max_features=max_features if max_features < table.n_columns else None,
        max_leaf_nodes=_capped(estimator.max_leaf_nodes, table.n_rows),
        ccp_alpha=float(estimator.ccp_alpha),
        max_bins=_capped(estimator.max_bins, table.n_rows),
    )


def draw_seed(random_state: Any) -> int:
    """A 32-bit seed: an integer as it is, otherwise a draw from the given or the global generator."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**32, dtype=np.uint32))


def _capped(limit: int | None, n_rows: int) -> int | None:
    """None for a limit that so few rows cannot reach."""
    return None if limit is None or limit >= n_rows else int(limit)


def _row_count(size: Any, targets: Targets) -> int:
    """A fraction is one of the rows that have any weight."""
    n_rows = len(targets.values)
    if isinstance(size, Integral):
        return min(int(size), n_rows + 1)
    if targets.weights is not None:
        with device_of(targets.weights):
            n_rows = int(namespace_of(targets.weights).count_nonzero(targets.weights))
    return math.ceil(size * n_rows)


def _feature_count(max_features: Any, n_columns: int) -> int:
    if max_features is None:
        return n_columns
    if isinstance(max_features, Integral):
        return int(max_features)
    if isinstance(max_features, str):
        return max(1, math.isqrt(n_columns) if max_features == "sqrt" else n_columns.bit_length() - 1)
    return max(1, int(max_features * n_columns))
