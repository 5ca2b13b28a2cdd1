"""The gain of every split of one column."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_dtree.arrays import Array
from gpu_dtree.backends import select_backend
from gpu_dtree.backends.protocol import Backend
from gpu_dtree.data.foreign import adopt
from gpu_dtree.splitter.arguments import Home, read_columns, read_params, read_y
from gpu_dtree.splitter.sweep import Sweep, sides, sweep_column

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
    backend = select_backend(device, table)
    with backend.session():
        return SplitCurve(
            backend,
            sweep_column(backend, table, targets, params),
            Home(x),
            params.criterion,
            classes[0] if classes else None,
            table.n_rows,
        )


class SplitCurve:
    """Arrays with an entry for each candidate split, in the order of `threshold`.

    For a categorical column, `threshold` lies between two indices of `levels`. Nominal levels stand
    in the order that the search gave them, so that the best subset is a leading run.
    The values and impurities of the sides are worked out when they are first read.
    """

    def __init__(
        self,
        backend: Backend,
        sweep: Sweep,
        home: Home,
        criterion: str,
        classes: np.ndarray | None,
        n_given: int,
    ) -> None:
        self._backend, self._sweep, self._home = backend, sweep, home
        self.criterion, self.classes, self.levels = criterion, classes, sweep.column.levels
        self.n_left_out = n_given - len(sweep.values)
        self.threshold, self.gain = home.receive(sweep.threshold), home.receive(sweep.gain)
        self.n_left, self.n_right = home.receive(sweep.n_left), home.receive(len(sweep.values) - sweep.n_left)

    def __len__(self) -> int:
        return len(self.threshold)

    def __repr__(self) -> str:
        return f"<SplitCurve of {self._sweep.column.name!r}: {len(self):,} splits by {self.criterion}>"

    @property
    def value_left(self) -> Array:
        """The shares of `classes`, with a row for each split; for regression, the means."""
        return self._values[0]

    @property
    def value_right(self) -> Array:
        return self._values[1]

    @property
    def impurity_left(self) -> Array:
        return self._impurities[0]

    @property
    def impurity_right(self) -> Array:
        return self._impurities[1]

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        """Draw the histogram, shares or means, impurities and gain, and return the figure."""
        from gpu_dtree.splitter.plot import plot_curve

        with self._backend.session():
            return plot_curve(self._sweep, self.criterion, self.classes, self.n_left_out, figure)

    @cached_property
    def _values(self) -> list[Array]:
        with self._backend.session():
            return [self._home.receive(side.value) for side in sides(self._sweep.ordered, self._sweep.n_left)]

    @cached_property
    def _impurities(self) -> list[Array]:
        with self._backend.session():
            both = sides(self._sweep.ordered, self._sweep.n_left, with_values=False)
            return [self._home.receive(side.impurity) for side in both]
