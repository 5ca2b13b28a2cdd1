"""The estimators inside scikit-learn's own checks and tools."""

import inspect
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import gpu_dtree
from gpu_dtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

ESTIMATORS = [
    DecisionTreeClassifier(device="cpu"),
    DecisionTreeRegressor(device="cpu"),
    RandomForestClassifier(5, device="cpu"),
    RandomForestRegressor(5, device="cpu"),
]


def expected_failures(estimator):
    reason = "A bootstrap of weighted rows is another draw than one of repeated rows."
    layouts = ["dense", "sparse"] if hasattr(estimator, "bootstrap") else []
    return {f"check_sample_weight_equivalence_on_{layout}_data": reason for layout in layouts}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_are_checked_as_in_scikit_learn(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_every_parameter_of_scikit_learn_has_its_default(estimator):
    name = type(estimator).__name__
    theirs = getattr(sklearn.ensemble if "Forest" in name else sklearn.tree, name)
    ours = inspect.signature(type(estimator)).parameters
    for parameter in inspect.signature(theirs).parameters.values():
        if parameter.name != "categorical_features":
            assert (ours[parameter.name].default, ours[parameter.name].kind) == (
                parameter.default,
                parameter.kind,
            )


def test_grid_search_over_a_pipeline():
    X, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), DecisionTreeClassifier())
    search = GridSearchCV(pipeline, {"decisiontreeclassifier__max_depth": [1, 3]}, cv=3).fit(X, y)
    assert search.best_params_ == {"decisiontreeclassifier__max_depth": 3}
    assert search.best_score_ > 0.9


def test_cross_validation_on_a_frame_with_text_and_holes():
    tree = pd.Series(["ash", "elm", "oak", None] * 30)
    X = pd.DataFrame({"tree": tree, "noise": np.random.default_rng(0).normal(size=120)})
    y = tree.map({"ash": 1.0, "elm": 5.0, "oak": 2.0}).fillna(9.0)
    assert cross_val_score(RandomForestRegressor(5, random_state=0), X, y, cv=3).min() > 0.99


def test_fitting_imports_no_extra():
    code = (
        "import sys, gpu_dtree; assert 'numpy' not in sys.modules;"
        "gpu_dtree.RandomForestClassifier(2, device='cpu').fit([[0], [1]], [0, 1]).predict([[0]]);"
        "print(sorted({'matplotlib', 'cupy', 'dask', 'distributed', 'polars'} & set(sys.modules)))"
    )
    root = inspect.getfile(gpu_dtree).removesuffix("gpu_dtree/__init__.py")
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True).strip() == "[]"
