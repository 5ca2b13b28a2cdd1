"""The gain of every split of one column."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_dtree.arrays import Array, gpu_of, move_to
from gpu_dtree.data.foreign import adopt
from gpu_dtree.splitter.arguments import read_backend, read_columns, read_params, read_y
from gpu_dtree.splitter.sweep import Sweep, sweep_column

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def split_curve(
    x: Any, y: Any, criterion: str = "gini", *, sample_weight: Any = None, device: str = "auto"
) -> "SplitCurve":
    """Score every candidate threshold of the column `x`.

    Rows in which `x` is missing, and rows of zero weight, are left out first.
    """
    x, params = adopt(x), read_params(criterion)
    table = read_columns(x)
    if table.n_columns != 1:
        raise ValueError(f"x has {table.n_columns} columns, but a split curve is of one. Select it first.")
    targets, classes = read_y(y, table, params, sample_weight, one_output=True)
    backend = read_backend(device, table, params)
    with backend.session():
        sweep = sweep_column(backend, table, targets, params)
        return SplitCurve(sweep, classes[0] if classes else None, table.n_rows, gpu_of(x))


class SplitCurve:
    """Arrays with an entry for each candidate split, in the order of `threshold`.

    For a categorical column, `threshold` lies between two indices of `levels`. Nominal categories stand
    in the order that the search gave them, so that the best subset comes first. A side's value (the shares of
    `classes`, or the mean or median) and impurity are worked out when they are first read.
    """

    def __init__(self, sweep: Sweep, classes: np.ndarray | None, n_rows: int, gpu: int | None) -> None:
        self._sweep, self._gpu, self._known = sweep, gpu, dict[str, list[Array]]()
        self.criterion, self.classes = sweep.ordered.params.criterion, classes
        self.levels, self.n_left_out = sweep.column.levels, n_rows - len(sweep.values)
        self.threshold = move_to(gpu, sweep.threshold + float(sweep.column.offset))
        self.gain, self.n_left = move_to(gpu, sweep.gain), move_to(gpu, sweep.n_left.copy())
        self.n_right = move_to(gpu, len(sweep.values) - sweep.n_left)

    def __len__(self) -> int:
        return len(self.threshold)

    def __repr__(self) -> str:
        return f"<SplitCurve of {self._sweep.column.name!r}: {len(self):,} splits by {self.criterion}>"

    value_left = property(lambda self: self._sides("value")[0])
    value_right = property(lambda self: self._sides("value")[1])
    impurity_left = property(lambda self: self._sides("impurity")[0])
    impurity_right = property(lambda self: self._sides("impurity")[1])

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        """Draw the histogram, values, impurities and gain, and return the figure."""
        from gpu_dtree.splitter.plot import plot_curve

        with self._sweep.ordered.backend.session():
            return plot_curve(self._sweep, self.classes, self.n_left_out, figure)

    def _sides(self, field: str) -> list[Array]:
        if field not in self._known:
            with self._sweep.ordered.backend.session():
                both = self._sweep.ordered.sides(self._sweep.n_left, field)
                sides = [move_to(self._gpu, side) for side in both]
            self._known[field] = sides  # only now: a session that fails takes its arrays back
        return self._known[field]
