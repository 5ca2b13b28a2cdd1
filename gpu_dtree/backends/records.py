"""Nodes and cuts as both backends hold them: matrices of 64-bit words, one record to a row.

Only integers are summed, so the order of a sum cannot change a tree. kernels/node.cuh declares the
same records.
"""

from typing import Any, NamedTuple

import numpy as np

from gpu_dtree.arrays import Array
from gpu_dtree.backends.task import Kind, Task

SUM_BITS = 61
"""Each node scales its fixed-point numbers so that their sum stays below 2 ** SUM_BITS."""
SCORED_BITS = 48
"""Bits of a sum of targets that squared error looks at; see `criteria.squared_imbalance`."""
SPREAD_LOW_BITS = 30
LOSS_SCALE = 64.0
"""No row's loss, on targets scaled to [0, 1), reaches this."""


class _Word:
    """One column of the matrix, as a view."""

    def __init__(self, index: int, dtype: type = np.int64) -> None:
        self.index, self.dtype = index, dtype

    def __get__(self, records: Any, owner: type | None = None) -> Array:
        column = records.words[:, self.index]
        return column if self.dtype is np.int64 else column.view(self.dtype)


class Nodes:
    """A header, then `totals`, and for means `origins` and `factors`.

    A node's weight is `mass * 2**weight_exponent`. For means, a target is first moved into [0, 1):

        unit = (y - origin) / (factor * 2**target_exponent)

    and `totals` is the sum of `mass * unit * 2**amount_bits`.
    """

    rows = _Word(0)
    mass = _Word(1)
    key = _Word(2, np.uint64)
    root = _Word(3)
    weight_exponent = _Word(4)
    # Means only:
    target_exponent = _Word(5)
    amount_bits = _Word(6)
    shift = _Word(7)
    spread_high = _Word(8)
    """With `spread_low`, the rows' summed loss about the node's mean, in two limbs."""
    spread_low = _Word(9)

    _HEADER = (5, 7, 10)  # by Kind

    def __init__(self, task: Task, words: Array) -> None:
        self.task, self.words = task, words

    @classmethod
    def width(cls, task: Task) -> int:
        return cls._HEADER[task.kind] + task.n_channels * (3 if task.kind is Kind.MEANS else 1)

    @classmethod
    def zeros(cls, xp: Any, task: Task, count: int) -> "Nodes":
        return cls(task, xp.zeros((count, cls.width(task)), np.int64))

    def __len__(self) -> int:
        return len(self.words)

    def take(self, index: Array) -> "Nodes":
        return Nodes(self.task, self.words.take(index, axis=0))

    def _channels(self, block: int) -> Array:
        first = self._HEADER[self.task.kind] + block * self.task.n_channels
        return self.words[:, first : first + self.task.n_channels]

    @property
    def squares(self) -> Array:
        """For many classes: the sum of `criteria.class_term` over the totals, as (2 limbs, nodes)."""
        return self.words[:, 5:7].T

    @property
    def totals(self) -> Array:
        return self._channels(0)

    @property
    def origins(self) -> Array:
        return self._channels(1).view(np.float64)

    @property
    def factors(self) -> Array:
        """Powers of two, at most 1, that let an output of small range keep its digits."""
        return self._channels(2).view(np.float64)


class Cuts:
    """The best cut of each open node. Rows stand in for values, which are looked up at the end."""

    list = _Word(0)
    """-1 if the node stays a leaf."""
    score = _Word(1, np.float64)
    slot = _Word(2)
    """On the GPU, where `list` stood among those that the node looked at."""
    n_left = _Word(3)
    row_below = _Word(4)
    row_above = _Word(5)
    row_outer = _Word(6)
    """The node's row at the end of the list where missing values gather."""

    WIDTH = 7

    def __init__(self, words: Array) -> None:
        self.words = words

    def __len__(self) -> int:
        return len(self.words)


class Children(NamedTuple):
    """Open node i has the children 2i and 2i + 1. Those of a node that stays a leaf have no rows."""

    nodes: Nodes
    level_child: Array | None = None
    """With `level_row`: for nominal cuts, a row of each level and the child that it went to."""
    level_row: Array | None = None
