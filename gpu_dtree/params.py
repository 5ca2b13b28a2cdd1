"""What the estimators ask of the controller, with every fraction and keyword resolved."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

CriterionName: TypeAlias = Literal["gini", "entropy", "squared_error", "poisson"]


@dataclass(frozen=True)
class GrowthParams:
    """How each tree grows. The meanings are scikit-learn's."""

    criterion: CriterionName
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_features: int | None = None
    """Fewer than all the columns needs a seed."""
    max_leaf_nodes: int | None = None
    ccp_alpha: float = 0.0
    max_bins: int | None = None


@dataclass(frozen=True)
class Bootstrap:
    """How each tree draws its rows. The targets' weights are the drawing probabilities."""

    n_draws: int
    balanced: bool = False
    """Weigh the classes of each bag equally (`class_weight="balanced_subsample"`)."""
