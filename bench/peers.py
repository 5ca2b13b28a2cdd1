"""The other libraries, each set up to do the same work as nearly, and as fast, as it can."""

import json
import math
import warnings
from importlib import import_module
from typing import Any

import numpy as np
from joblib import cpu_count

import gpu_dtree
from bench.contender import Contender, Run, estimator
from bench.data import Data
from bench.workload import Setup, Skip, Workload
from gpu_dtree.arrays import Array, namespace_of

_SKLEARN_SECONDS = 2e-7
"""Roughly what scikit-learn takes for a continuous value on one level."""


class ScikitLearn(Contender):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.version = import_module("sklearn").__version__

    @staticmethod
    def objection(workload: Workload) -> str | None:
        lacking = workload.twist == "nominal" or "max_bins" in dict(workload.parameters)
        return "it lacks the feature" if lacking else None

    @staticmethod
    def guess_seconds(workload: Workload) -> float:
        """The time of a fit, to within a few times: enough to leave out the hopeless ones."""
        columns: float = workload.columns
        if workload.trees:
            drawn = math.sqrt(columns) if workload.classes else columns
            columns = drawn * 0.63 * max(1, workload.trees / cpu_count())
        ties = 0.1 if workload.source else 1
        return _SKLEARN_SECONDS * workload.rows * columns * min(workload.depth or 16, 16) * ties

    def fitter(self, workload: Workload, data: Data) -> Run:
        from sklearn import ensemble, tree

        return lambda: estimator(tree, ensemble, workload).fit(data.X, data.y, sample_weight=data.weights)


class Shap(Contender):
    """Its TreeExplainer on our own trees. Neither building it nor its check of the sums is timed."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.library = import_module("shap")
        self.version = self.library.__version__

    def fitter(self, workload: Workload, data: Data) -> Run:
        return lambda: estimator(gpu_dtree, gpu_dtree, workload, device="cpu").fit(data.X, data.y)

    def prepare(self, workload: Workload, data: Data) -> Run:
        explainer = self.library.TreeExplainer(self.fitter(workload, data)().to_sklearn())
        return lambda: explainer.shap_values(data.X[: workload.explained_rows], check_additivity=False)


class Cuml(Contender):
    """Its Python estimator with 128 bins, on an RMM pool. A single tree is a forest of one, on all rows."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.version, self.xp = import_module("cuml").__version__, import_module("cupy")
        import rmm
        from rmm.allocators.cupy import rmm_cupy_allocator

        rmm.reinitialize(pool_allocator=True)
        self.xp.cuda.set_allocator(rmm_cupy_allocator)

    @staticmethod
    def objection(workload: Workload) -> str | None:
        lacking = workload.twist in ("weights", "whole weights", "10% NaN", "nominal", "4 outputs")
        return "it lacks the feature, or approximates it" if lacking or workload.parameters else None

    def fitter(self, workload: Workload, data: Data) -> Run:
        from cuml import ensemble

        xp = namespace_of(data.X)
        if workload.source and xp.isnan(data.X).any():
            raise Skip("it takes no missing values")
        X, y = xp.asfortranarray(data.X), data.y.astype(np.int32 if workload.classes else data.X.dtype)
        parameters: dict[str, Any] = {"max_depth": workload.depth, "n_bins": 128, "random_state": 0}
        if workload.criterion:
            parameters["split_criterion"] = workload.criterion
        if not workload.trees:
            parameters |= {"bootstrap": False, "max_features": 1.0, "n_streams": 1}
        forest = ensemble.RandomForestClassifier if workload.classes else ensemble.RandomForestRegressor
        return lambda: forest(n_estimators=workload.trees or 1, **parameters).fit(X, y)


class Xgboost(Contender):
    """A QuantileDMatrix of 256 bins, and one round of squared error with no regularisation."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.library, self.xp = import_module("xgboost"), import_module("cupy")
        self.version = self.library.__version__
        with warnings.catch_warnings(action="ignore"):  # it only warns when it falls back to the CPU
            probe = self.library.train({"device": "cuda"}, self.library.DMatrix(np.eye(2), [0, 1]), 1)
        if not self._ran_on_gpu(probe):
            raise Skip("this build cannot use the GPU")

    @staticmethod
    def objection(workload: Workload) -> str | None:
        if workload.classes > 2 or workload.twist == "4 outputs":
            return "it would grow a tree for each class or output"
        if workload.depth is None:
            return "it needs a limit on depth"
        lacking = workload.criterion == "poisson" or workload.twist == "nominal" or workload.parameters
        return "it lacks the feature, or approximates it" if lacking else None

    def fitter(self, workload: Workload, data: Data) -> Run:
        parameters = {"device": "cuda", "tree_method": "hist", "max_bin": 256, "max_depth": workload.depth}
        parameters |= {"objective": "reg:squarederror", "eta": 1, "lambda": 0}
        if workload.trees:
            drawn = math.isqrt(workload.columns) if workload.classes else workload.columns
            parameters |= {"num_parallel_tree": workload.trees, "subsample": 0.632}
            parameters |= {"colsample_bynode": min(1, (drawn + 0.01) / workload.columns)}
        y = data.y.astype(np.float32)

        def fit() -> Any:  # host input goes up first: binning it on the CPU is slower
            matrix = self.library.QuantileDMatrix(
                self.xp.asarray(data.X), y, weight=data.weights, max_bin=256
            )
            return self.library.train(parameters, matrix, num_boost_round=1)

        return fit

    def predict(self, model: Any, X: Array) -> Array:
        return model.inplace_predict(self.xp.asarray(X)) > 0.5

    def check(self, workload: Workload, data: Data, result: Any) -> None:
        if workload.action != "predict" and not self._ran_on_gpu(result):
            raise RuntimeError("XGBoost fell back to the CPU.")

    @staticmethod
    def _ran_on_gpu(booster: Any) -> bool:
        return json.loads(booster.save_config())["learner"]["generic_param"]["device"].startswith("cuda")
