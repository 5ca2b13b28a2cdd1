"""Single decision trees."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from gpu_dtree.arrays import Array, to_host
from gpu_dtree.data.features import read_table
from gpu_dtree.data.foreign import adopt
from gpu_dtree.data.targets import read_targets
from gpu_dtree.data.weights import weigh_classes
from gpu_dtree.estimators import parameters
from gpu_dtree.estimators.base import Classifier, Regressor, TreeModel, describe_input
from gpu_dtree.estimators.prepared import PreparedFit
from gpu_dtree.model.importance import feature_importances
from gpu_dtree.model.paths import decision_path
from gpu_dtree.model.pruning import pruning_path
from gpu_dtree.model.tree import Tree


class BaseDecisionTree(TreeModel):
    """What the classifier and the regressor share."""

    __metadata_request__fit = {"check_input": UNUSED}  # noqa: RUF012

    tree_: Tree

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. If this fails or is interrupted, the estimator stays as it was."""
        self._validate_params()
        parameters.refuse_unimplemented(self)
        table = read_table(adopt(X), self.categorical_features)
        targets, classes = read_targets(adopt(y), table.n_rows, self.criterion, adopt(sample_weight))
        targets = weigh_classes(targets, classes, getattr(self, "class_weight", None))
        params = parameters.resolve_params(self, table, targets)
        plain = self.random_state is None and params.max_features is None
        seed = None if plain else parameters.draw_seed(self.random_state)
        (tree,), device = PreparedFit(table, targets, params, self.device, bool(self.verbose)).grow([seed])
        fitted = describe_input(X, table, tree.n_outputs, classes)
        max_features = params.max_features or table.n_columns
        self._commit(fitted | {"tree_": tree, "device_": device, "max_features_": max_features})
        return self

    def apply(self, X: Any, check_input: bool = True) -> Array:
        """The node number of the leaf that each row ends in."""
        return self._ask("apply", X)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A sparse (rows, nodes) matrix with a 1 for each node that a row passes through."""
        leaves = to_host(self.apply(X))
        return decision_path(self.tree_, leaves)

    def get_depth(self) -> int:
        """The most cuts between the root and a leaf."""
        check_is_fitted(self)
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        check_is_fitted(self)
        return self.tree_.n_leaves

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the weighted decrease in impurity; zeros for a tree with no cut."""
        check_is_fitted(self)
        return feature_importances(self.tree_)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The `ccp_alphas` at which a tree grown on this data shrinks, and its leaves' `impurities` then."""
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        ccp_alphas, impurities = pruning_path(unpruned.tree_)
        return Bunch(ccp_alphas=ccp_alphas, impurities=impurities)

    def _trees(self) -> list[Tree]:
        return [self.tree_]


class DecisionTreeClassifier(Classifier, BaseDecisionTree):
    """An exact classification tree, grown on a GPU or with NumPy.

    The parameters are those of `sklearn.tree.DecisionTreeClassifier`, and:

    categorical_features : "from_dtype", None, or a list of names, indices or booleans
        The nominal columns. By default, a frame's text columns and unordered categoricals.
    max_bins : int or None
        Cut a numeric column only between this many quantile groups. None tries every cut.
    device : "auto", "cpu", "cuda" or "cuda:N"
        Where to work. "cuda" never falls back to the CPU; `device_` says what ran.
    verbose : int
        Show a progress bar.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = parameters.TREE_CONSTRAINTS | {
        "criterion": parameters.CLASSIFIER_CRITERIA,
        "splitter": [str],
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: dict[Any, float] | list[dict[Any, float]] | str | None = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: None = None,
        categorical_features: Any = "from_dtype",
        max_bins: int | None = None,
        device: str = "auto",
        verbose: int = 0,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.max_bins = max_bins
        self.device = device
        self.verbose = verbose


class DecisionTreeRegressor(Regressor, BaseDecisionTree):
    """An exact regression tree, grown on a GPU or with NumPy.

    The parameters are those of `sklearn.tree.DecisionTreeRegressor`, with the criteria "squared_error" and
    "poisson". `DecisionTreeClassifier` describes `categorical_features`, `max_bins`, `device` and `verbose`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = parameters.TREE_CONSTRAINTS | {
        "criterion": parameters.REGRESSOR_CRITERIA,
        "splitter": [str],
    }

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: None = None,
        categorical_features: Any = "from_dtype",
        max_bins: int | None = None,
        device: str = "auto",
        verbose: int = 0,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.max_bins = max_bins
        self.device = device
        self.verbose = verbose
