"""The one object that tells every stage how to grow."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

MAX_TARGET_VALUES = 1 << 30
"""Rows times outputs stay below this: a row's id has 30 bits, and sums of squared counts 61."""
ROUNDING = 1e-12
"""A limit that is met to within this share counts as met."""


class TargetKind(Enum):
    """What a node's channels add up."""

    BINARY = auto()
    """One channel: the weight of the second class."""
    MULTICLASS = auto()
    """A channel for each class of each output."""
    REGRESSION = auto()
    """A channel for each output: the sum of its targets."""


class Weighting(Enum):
    """How a row's sample weight becomes the integer that is summed."""

    UNWEIGHTED = auto()
    INTEGER = auto()
    REAL = auto()
    """In fixed point, scaled afresh in each node."""


@dataclass(frozen=True)
class Bootstrap:
    """How each tree draws its rows. The targets' weights are the drawing probabilities."""

    n_draws: int
    balanced: bool = False
    """Weigh the classes of each bag equally (`class_weight="balanced_subsample"`)."""


@dataclass(frozen=True)
class GrowthParams:
    """An estimator's parameters, with fractions and keywords resolved. The meanings are scikit-learn's."""

    criterion: str
    splitter: str = "best"
    multiway: bool = False
    """A nominal split has a branch for each category. For one tree of classes."""
    gain_ratio: bool = False
    """A multiway tree compares columns by their gain over their split information."""
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_features: int | None = None
    """Fewer than all the features needs a seed."""
    max_leaf_nodes: int | None = None
    ccp_alpha: float = 0.0
    max_bins: int | None = None
    min_samples_category: int = 1
    monotonic_cst: tuple[int, ...] | None = None
    """1, -1 or 0 for each feature, for one output of numbers or of two classes."""

    # `growth.roots.prepare` fills in what follows from the training set:
    n_rows: int = 0
    n_outputs: int = 1
    n_classes: tuple[int, ...] = ()
    weighting: Weighting = Weighting.UNWEIGHTED
    max_weight: int = 0
    """No root has more weight than this, unless weights are real."""
    weight_unit: float = 1.0
    """What an unweighted row weighs."""
    random_ties: bool = False
    shares_columns: bool = False
    """Whether more than one root will start from the sorted columns."""

    @cached_property
    def target_kind(self) -> TargetKind:
        if not self.n_classes:
            return TargetKind.REGRESSION
        return TargetKind.BINARY if self.n_classes in ((1,), (2,)) else TargetKind.MULTICLASS

    @cached_property
    def n_channels(self) -> int:
        return sum(self.n_classes) if self.target_kind is TargetKind.MULTICLASS else self.n_outputs

    @cached_property
    def has_limits(self) -> bool:
        """Whether each node has a least weight for its children, and bounds for its value."""
        return bool(self.min_weight_fraction_leaf) or self.monotonic_cst is not None

    @cached_property
    def min_open_rows(self) -> int:
        """The fewest rows in a node that is searched."""
        return max(self.min_samples_split, 2 * self.min_samples_leaf)
