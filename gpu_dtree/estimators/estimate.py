"""`estimate_memory`: what a fit on a GPU needs, from the table's shape alone."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_scalar

from gpu_dtree.backends.cuda.memory import Footprint
from gpu_dtree.data.matrices import as_plain_numbers
from gpu_dtree.data.schema import Column
from gpu_dtree.data.table import Table, Targets
from gpu_dtree.estimators.parameters import resolve_params
from gpu_dtree.growth.roots import check_limits
from gpu_dtree.params import Weighting


def estimate_memory(
    estimator: Any,
    n_rows: int,
    n_features: int,
    *,
    n_classes: int = 2,
    n_outputs: int = 1,
    dtype: Any = np.float32,
    n_with_missing: int = 0,
    n_categories: tuple[int, ...] = (),
    weighted: bool = False,
) -> int:
    """The bytes of GPU memory without which `estimator.fit` refuses a host table. It needs no GPU.

    `n_classes` is that of each output, and regressors ignore it. `dtype` is that of X. `n_with_missing`
    counts the columns that have a missing value and are not nominal, and `n_categories` lists the number of
    categories in each nominal column. `weighted` says that there will be sample weights.
    """
    counts = {"n_rows": n_rows, "n_features": n_features, "n_classes": n_classes, "n_outputs": n_outputs}
    for name, count in (counts | {"n_categories": min(n_categories, default=1)}).items():
        check_scalar(count, name, Integral, min_val=1)
    check_scalar(len(n_categories), "len(n_categories)", Integral, max_val=n_features)
    n_ordered = n_features - len(n_categories)
    check_scalar(n_with_missing, "n_with_missing", Integral, min_val=0, max_val=n_ordered)
    if (value := as_plain_numbers(np.zeros((1, 1), dtype))) is None:
        raise ValueError(f"dtype must be a type of numbers, not {np.dtype(dtype)}.")
    estimator._validate_params()

    n_rows, n_features, n_outputs = int(n_rows), int(n_features), int(n_outputs)
    table = Table(np.broadcast_to(value, (n_rows, n_features)), _columns(estimator, n_features))
    check_limits(table, n_outputs)
    classes = (int(n_classes),) * n_outputs * is_classifier(estimator)
    params = replace(
        resolve_params(estimator, table, Targets(np.broadcast_to(0, (n_rows, n_outputs)), classes)),
        n_rows=n_rows,
        n_outputs=n_outputs,
        n_classes=classes,
        weighting=_weighting(estimator, weighted),
        shares_columns=getattr(estimator, "n_estimators", 1) > 1,
    )
    footprint = Footprint.of(table, params)._replace(
        n_columns=n_features + int(n_with_missing),
        n_nominal=len(n_categories),
        most_categories=int(max(n_categories, default=0)),
    )
    return footprint.total_bytes()


def _columns(estimator: Any, n_features: int) -> tuple[Column, ...]:
    """Any that `monotonic_cst` names, and then nameless ones."""
    names = list(estimator.monotonic_cst) if isinstance(estimator.monotonic_cst, dict) else []
    return (*(Column(str(name)) for name in names), *[Column("")] * n_features)[:n_features]


def _weighting(estimator: Any, weighted: bool) -> Weighting:
    """Sample weights are taken to be real, which needs the most."""
    class_weight = getattr(estimator, "class_weight", None)
    if getattr(estimator, "bootstrap", False):
        return Weighting.REAL if class_weight == "balanced_subsample" else Weighting.INTEGER
    return Weighting.REAL if weighted or class_weight is not None else Weighting.UNWEIGHTED
