"""Random forests."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn.base import MetaEstimatorMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from gpu_dtree.arrays import Array, to_host
from gpu_dtree.data.features import read_table
from gpu_dtree.data.foreign import adopt
from gpu_dtree.data.table import Table
from gpu_dtree.data.targets import Classes, read_targets
from gpu_dtree.data.weights import weigh_classes
from gpu_dtree.estimators import parameters
from gpu_dtree.estimators.bags import Bags, count_draws
from gpu_dtree.estimators.base import Classifier, Regressor, TreeModel, describe_input
from gpu_dtree.estimators.out_of_bag import out_of_bag
from gpu_dtree.estimators.prepared import PreparedFit
from gpu_dtree.estimators.tree import BaseDecisionTree, DecisionTreeClassifier, DecisionTreeRegressor
from gpu_dtree.growth.sampling import tree_seeds
from gpu_dtree.model.paths import decision_path
from gpu_dtree.model.tree import Tree
from gpu_dtree.params import Bootstrap

Grower: TypeAlias = Callable[[PreparedFit, Sequence[int]], tuple[list[Tree], str]]
"""`PreparedFit.grow`, or something that has it run elsewhere."""


class BaseForest(MetaEstimatorMixin, TreeModel):
    """What the classifier and the regressor share."""

    _tree_class: ClassVar[type[BaseDecisionTree]]
    _bags: Bags
    _seed: int
    estimators_: list[Any]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. If this fails or is interrupted, the estimator stays as it was."""
        return self._fit_with(PreparedFit.grow, X, y, sample_weight)

    def apply(self, X: Any) -> Array:
        """The leaf that each row ends in, with a column for each tree."""
        return self._ask("apply", X)

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """The trees' sparse (rows, nodes) path matrices side by side, and the column where each starts."""
        leaves = to_host(self.apply(X))
        paths = [decision_path(tree, leaves[:, index]) for index, tree in enumerate(self._trees())]
        return sparse.hstack(paths, format="csr"), np.cumsum([0] + [path.shape[1] for path in paths])

    @property
    def feature_importances_(self) -> np.ndarray:
        """The mean of the trees' importances; zeros if no cut gains anything."""
        check_is_fitted(self)
        total = np.sum([estimator.feature_importances_ for estimator in self.estimators_], axis=0)
        return total / total.sum() if total.any() else total

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The row numbers that each tree drew, repeats included. They are drawn again on every access."""
        check_is_fitted(self)
        if self._bags.mixed:
            raise AttributeError(
                "estimators_samples_ is unknown once warm_start has added other rows' trees."
            )
        return self._bags.rows([estimator.random_state for estimator in self.estimators_])

    def set_params(self, **params: Any) -> Self:
        """As scikit-learn's. A new `device` also goes to the fitted trees, which predict on their own."""
        super().set_params(**params)
        if "device" in params:
            for estimator in getattr(self, "estimators_", ()):
                estimator.device = self.device
        return self

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def _trees(self) -> list[Tree]:
        if len(self.estimators_) == 0:
            raise ValueError("estimators_ is empty. Keep at least one tree, or fit again.")
        return [estimator.tree_ for estimator in self.estimators_]

    def _n_threads(self) -> int:
        return effective_n_jobs(self.n_jobs)

    def _fit_with(self, grow: Grower, X: Any, y: Any, sample_weight: Any) -> Self:
        kept = list(getattr(self, "estimators_", [])) if self.warm_start else []
        self._check_parameters(len(kept))
        table = self._read_as_fitted(X) if kept else read_table(adopt(X), self.categorical_features)
        prepared, classes = self._prepare(table, y, sample_weight)
        fitted = describe_input(X, table, prepared.targets.values.shape[1], classes)
        bags = Bags.of(prepared)
        if kept:
            fitted, bags = self._same_input(fitted, classes), bags.after(self._bags)
        if bags.mixed and self.oob_score:
            raise ValueError(
                "oob_score needs the rows, weights and max_samples that the trees kept by warm_start had. "
                "Pass the same ones, or set oob_score=False."
            )
        carry_on = kept and not isinstance(self.random_state, Integral)
        seed = self._seed if carry_on else parameters.draw_seed(self.random_state)
        seeds = tree_seeds(seed, len(kept), self.n_estimators)
        trees, fitted["device_"] = grow(prepared, seeds) if seeds else ([], self.device_)
        template = self._template()
        shared = fitted | {"max_features_": prepared.params.max_features or table.n_columns}
        estimators = kept + [_fitted_copy(template, shared, *each) for each in zip(trees, seeds, strict=True)]
        if self.oob_score:
            trees, seeds = [each.tree_ for each in estimators], [each.random_state for each in estimators]
            fitted |= out_of_bag(prepared, trees, seeds, self.oob_score)
        self._commit(
            fitted | {"estimator_": template, "estimators_": estimators, "_seed": seed, "_bags": bags}
        )
        return self

    def _check_parameters(self, n_kept: int) -> None:
        self._validate_params()
        parameters.refuse_unimplemented(self)
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            name = "oob_score" if self.oob_score else "max_samples"
            raise ValueError(f"{name} needs bootstrap=True. Set that, or leave {name} at its default.")
        if self.n_estimators < n_kept:
            raise ValueError(
                f"n_estimators={self.n_estimators} is fewer than the {n_kept} trees that warm_start keeps. "
                "Raise it, or set warm_start=False."
            )
        if self.n_estimators == n_kept:
            warnings.warn("warm_start adds no trees unless n_estimators is raised.", stacklevel=4)

    def _prepare(self, table: Table, y: Any, sample_weight: Any) -> tuple[PreparedFit, Classes]:
        targets, classes = read_targets(adopt(y), table.n_rows, self.criterion, adopt(sample_weight))
        class_weight = getattr(self, "class_weight", None)
        balance_bags = class_weight == "balanced_subsample"
        if balance_bags:
            class_weight = None if self.bootstrap else "balanced"
        targets = weigh_classes(targets, classes, class_weight)
        bootstrap = (
            Bootstrap(count_draws(self.max_samples, targets), balance_bags) if self.bootstrap else None
        )
        params = parameters.resolve_params(self, table, targets)
        prepared = PreparedFit(
            table, targets, params, self.device, bool(self.verbose), bootstrap, self.n_jobs
        )
        return prepared, classes

    def _same_input(self, fitted: dict[str, Any], classes: Classes) -> dict[str, Any]:
        """The first fit's description of its input, if the new trees can be averaged with the old."""
        before = self._classes() if isinstance(self, Classifier) else []
        if fitted["n_outputs_"] != self.n_outputs_ or not all(map(np.array_equal, classes, before)):
            raise ValueError(
                "y has other classes or outputs than the trees that warm_start keeps. "
                "Pass a y with the same ones, or set warm_start=False."
            )
        return {name: getattr(self, name) for name in [*fitted, "feature_names_in_"] if hasattr(self, name)}

    def _template(self) -> BaseDecisionTree:
        """An unfitted tree with the forest's parameters."""
        names = parameters.TREE_CONSTRAINTS.keys() - {"random_state", "verbose"} | {"criterion"}
        return self._tree_class(**{name: getattr(self, name) for name in names})


def _fitted_copy(template: BaseDecisionTree, fitted: dict[str, Any], tree: Tree, seed: int) -> Any:
    """Far cheaper than `clone`, which inspects the signature and copies every parameter."""
    estimator = object.__new__(type(template))
    estimator.__dict__ = vars(template) | fitted | {"tree_": tree, "random_state": seed}
    return estimator


class RandomForestClassifier(Classifier, BaseForest):
    """A forest of exact classification trees that share one sort, grown on a GPU or with NumPy.

    The parameters are those of `sklearn.ensemble.RandomForestClassifier`; `n_jobs` counts threads on the
    CPU. `DecisionTreeClassifier` describes `categorical_features`, `max_bins`, `device` and `verbose`.
    """

    _tree_class = DecisionTreeClassifier
    _parameter_constraints: ClassVar[dict[str, Any]] = parameters.FOREST_CONSTRAINTS | {
        "criterion": parameters.CLASSIFIER_CRITERIA,
        "class_weight": [dict, list, StrOptions({"balanced", "balanced_subsample"}), None],
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: dict[Any, float] | list[dict[Any, float]] | str | None = None,
        ccp_alpha: float = 0.0,
        max_samples: int | float | None = None,
        monotonic_cst: None = None,
        categorical_features: Any = "from_dtype",
        max_bins: int | None = None,
        device: str = "auto",
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.max_bins = max_bins
        self.device = device


class RandomForestRegressor(Regressor, BaseForest):
    """A forest of exact regression trees that share one sort, grown on a GPU or with NumPy.

    The parameters are those of `sklearn.ensemble.RandomForestRegressor`, with the criteria "squared_error"
    and "poisson"; `n_jobs` counts threads on the CPU. `DecisionTreeClassifier` describes
    `categorical_features`, `max_bins`, `device` and `verbose`.
    """

    _tree_class = DecisionTreeRegressor
    _parameter_constraints: ClassVar[dict[str, Any]] = parameters.FOREST_CONSTRAINTS | {
        "criterion": parameters.REGRESSOR_CRITERIA,
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: int | float | None = None,
        monotonic_cst: None = None,
        categorical_features: Any = "from_dtype",
        max_bins: int | None = None,
        device: str = "auto",
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.max_bins = max_bins
        self.device = device
