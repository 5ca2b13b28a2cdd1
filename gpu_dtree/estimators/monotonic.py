"""Reading `monotonic_cst`. The messages start as scikit-learn's do."""

from typing import Any

import numpy as np

from gpu_dtree.arrays import to_host
from gpu_dtree.data.table import Table, Targets


def read_directions(monotonic_cst: Any, table: Table, targets: Targets) -> tuple[int, ...] | None:
    """1, -1 or 0 for each column, or None if no column is constrained."""
    if monotonic_cst is None:
        return None
    if targets.values.shape[1] > 1:
        raise ValueError(
            "Monotonicity constraints are not supported with multiple outputs. Fit one at a time."
        )
    if targets.n_classes and targets.n_classes[0] > 2:
        raise ValueError("Monotonicity constraints are not supported with multiclass classification.")
    names = [column.name for column in table.schema]
    if isinstance(monotonic_cst, dict):
        by_name = {str(name): direction for name, direction in monotonic_cst.items()}
        if unknown := sorted(by_name.keys() - set(names)):
            raise ValueError(
                f"monotonic_cst names {unknown}, which X does not have. Use names such as {names[:5]}."
            )
        monotonic_cst = [by_name.get(name, 0) for name in names]
    directions = to_host(monotonic_cst)
    if directions.shape != (len(names),):
        shape = len(directions) if directions.ndim == 1 else directions.shape
        raise ValueError(
            f"monotonic_cst has shape {shape} but the input data X has {len(names)} features. "
            f"Give an entry for each, or a dict such as { {names[0]: 1} }."
        )
    if not all(direction in (-1, 0, 1) for direction in directions.tolist()):
        shown = np.unique(directions) if directions.dtype != object else directions
        raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {shown}")
    if len(nominal := np.flatnonzero(table.of_kind("nominal") & (directions != 0))):
        raise ValueError(
            f"monotonic_cst constrains column {names[nominal[0]]!r}, whose categories have no order. "
            "Make it an ordered categorical, or leave it out."
        )
    return tuple(map(int, directions)) if directions.any() else None
