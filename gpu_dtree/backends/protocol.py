"""What the controller and the estimators ask of a backend.

    Backend --sort--> Columns --plant--> Frontier --best_cuts, divide, advance--> next level

Arrays that cross these interfaces belong to the backend's array module, `xp`.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from gpu_dtree.arrays import Array
from gpu_dtree.backends.lists import ListMap
from gpu_dtree.backends.records import Children, Cuts, Nodes
from gpu_dtree.backends.task import Plan, Roots, Task
from gpu_dtree.data.table import Table
from gpu_dtree.model.tree import Tree


class Frontier(Protocol):
    """The open nodes of one level, and their rows.

    `lists` arguments have a row for each node and name the lists to look at there, best rank first.
    """

    newest: Nodes
    """The roots, or the children that `divide` last made, open or not."""
    open: Nodes
    source: Array
    """The index in `newest` of each open node: left children first, then right children."""
    n_rows: int

    def varying(self, nodes: Array, lists: Array) -> Array:
        """Whether each of `lists` holds more than one value in its node."""

    def best_cuts(self, lists: Array | None = None, min_mass: Array | None = None) -> Cuts:
        """Each open node's best cut that leaves `min_mass` a side. None means every list."""

    def curve(self) -> tuple[Array, Array]:
        """The rows in the order of a lone list, and the score of the cut before each (-1 for none)."""

    def divide(self, cuts: Cuts) -> Children:
        """Add up the two children of each of `cuts`, which the last `best_cuts` returned."""

    def advance(self, min_rows: int) -> None:
        """Open the children that are impure and have `min_rows` rows. The other rows drop out."""


class Columns(Protocol):
    """A table's columns, sorted once."""

    table: Table
    lists: ListMap

    def batch_rows(self) -> int:
        """How many rows, over all trees, are worth growing at a time and fit in memory."""

    def plant(self, task: Task, roots: Roots, min_rows: int) -> Frontier:
        """Start growing. Unless the plan said `reuse`, this can be called once."""

    def values(self, rows: Array, columns: Array) -> Array:
        """The table's cells as float64, in the array module of `rows`."""


class Predictor(Protocol):
    """Trees made ready to walk. Results are CuPy arrays if the table is, and else NumPy arrays."""

    def apply(self, table: Table, n_threads: int = 1) -> Array:
        """The leaf of each row in each tree."""

    def mean_value(
        self, table: Table, n_threads: int = 1, use: Callable[[int], Array] | None = None
    ) -> Array:
        """Each row's leaf values, averaged over the trees for which `use` marks the row."""

    def best_class(self, table: Table, n_threads: int = 1) -> Array:
        """The class with the greatest mean share, for each row and output."""


class Backend(Protocol):
    name: str
    xp: Any

    def session(self) -> AbstractContextManager[Any]:
        """The context of all work: it selects the device, and frees its memory after a failure."""

    def timed(self, stage: str) -> AbstractContextManager[Any]:
        """A context whose time counts towards `stage` while a profile is being taken."""

    def asarray(self, array: Array) -> Array:
        """`array` on this backend."""

    def free_bytes(self) -> int: ...

    def sort(self, table: Table, plan: Plan) -> Columns: ...

    def predictor(self, trees: Sequence[Tree]) -> Predictor: ...
