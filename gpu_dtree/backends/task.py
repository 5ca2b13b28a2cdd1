"""What a backend is asked to do: the criterion, the rows of each root, and the plan for the sort."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from gpu_dtree.arrays import Array

MAX_CELLS_OF_Y = 1 << 30
"""Rows times outputs stay below this: a row id has 30 bits, and sums of squared counts 61."""


class Kind(IntEnum):
    """What a node's channels add up. The numbers are those of kernels/node.cuh."""

    BINARY = 0
    """One channel: the mass of the second class."""
    CLASSES = 1
    """A channel for each class of each output."""
    MEANS = 2
    """A channel for each output: the sum of its targets."""


class Weighting(IntEnum):
    """How a row's weight becomes its integer mass."""

    NONE = 0
    WHOLE = 1
    """The mass is the weight."""
    REAL = 2
    """The mass is the weight in fixed point, scaled afresh in each node."""


@dataclass(frozen=True)
class Task:
    logarithmic: bool
    """Entropy or Poisson, rather than Gini or squared error."""
    targets: Array
    """C-ordered (rows, outputs): float64 values, or int32 classes numbered on across the outputs."""
    n_classes: tuple[int, ...]
    weighting: Weighting
    max_mass: int
    """No root has more mass than this, unless weights are real."""
    min_samples_leaf: int = 1
    random_ties: bool = False

    @cached_property
    def kind(self) -> Kind:
        if not self.n_classes:
            return Kind.MEANS
        return Kind.BINARY if self.n_classes in ((1,), (2,)) else Kind.CLASSES

    @cached_property
    def n_outputs(self) -> int:
        return int(self.targets.shape[1])

    @cached_property
    def n_channels(self) -> int:
        return sum(self.n_classes) if self.kind is Kind.CLASSES else self.n_outputs


class Roots(NamedTuple):
    """The rows that each tree, or each node that a caller gives, starts from. Arrays are contiguous."""

    rows: Array
    """int32, grouped by root."""
    weights: Array | None
    """Positive float64 beside `rows`, unless the task's weighting is NONE."""
    sizes: Array
    """int64: how many of `rows` each root has."""
    keys: Array
    """uint64: the seed of each root's random choices."""
    disjoint: bool = False
    """No row is in two roots, so that many small roots need not each pass over the whole table."""


class Plan(NamedTuple):
    """What the sorted columns are for; enough to foresee the memory."""

    task: Task
    reuse: bool = False
    """More than one `plant` will follow."""
    max_features: int | None = None
    max_depth: int | None = None
    max_bins: int | None = None
    bin_mass: Array | None = None
    """int64 weights of the rows for the quantiles of `max_bins`; None for equal ones."""
