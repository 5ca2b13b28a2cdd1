"""The estimators inside scikit-learn's own checks and tools."""

import inspect
import pickle
import re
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
    gpu_dtree.ExtraTreeClassifier(device="cpu"),
    gpu_dtree.ExtraTreeRegressor(device="cpu"),
    gpu_dtree.ExtraTreesClassifier(5, device="cpu"),
    gpu_dtree.ExtraTreesRegressor(5, device="cpu"),
]


def expected_failures(estimator):
    reason = "A bootstrap of weighted rows is another draw than one of repeated rows."
    layouts = ["dense", "sparse"] if getattr(estimator, "bootstrap", False) else []
    return {f"check_sample_weight_equivalence_on_{layout}_data": reason for layout in layouts}


@parametrize_with_checks(
    [*ESTIMATORS, gpu_dtree.MultiwayTreeClassifier(device="cpu")], expected_failed_checks=expected_failures
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_are_checked_as_in_scikit_learn(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_every_parameter_of_scikit_learn_has_its_default(estimator):
    name = type(estimator).__name__
    theirs = getattr(sklearn.ensemble if hasattr(estimator, "bootstrap") else sklearn.tree, name)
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


@pytest.mark.parametrize("name", [name for name in gpu_dtree.__all__ if name.endswith(("ifier", "essor"))])
def test_each_class_describes_its_own_parameters(name):
    kind = getattr(gpu_dtree, name)
    described = re.findall(r"^(\w+) : .*, default=(.*)\n    \S", kind.__doc__, re.MULTILINE)
    assert dict(described) == {key: repr(value) for key, value in kind().get_params().items()}


def test_the_methods_of_tree_agree_with_scikit_learn():
    X, y = load_iris(return_X_y=True)
    X = X.astype(np.float32)
    for model in DecisionTreeClassifier().fit(X, y), DecisionTreeRegressor().fit(X, np.c_[y, X[:, 0]]):
        ours, theirs = model.tree_, model.to_sklearn().tree_
        np.testing.assert_array_equal(ours.apply(X), theirs.apply(X), strict=True)
        np.testing.assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
        assert (ours.decision_path(X) != theirs.decision_path(X)).nnz == 0
        assert sklearn.tree.export_graphviz(model) == sklearn.tree.export_graphviz(model.to_sklearn())


@pytest.mark.parametrize(
    "column",
    [list("abab"), pd.Categorical(list("abab"), ordered=True), pd.to_datetime([0, 1, 0, 1], unit="D")],
)
def test_tools_for_numeric_trees_are_refused_other_splits(column):
    X = pd.DataFrame({"x": [0, 0, 1, 1], "other": column})
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(X, [0, 1, 0, 1])))
    for tool in sklearn.tree.export_graphviz, lambda model: model.tree_.apply(np.zeros((1, 2))):
        with pytest.raises(ValueError, match="column 'other'"):
            tool(model)
    for tool in sklearn.tree.export_text, sklearn.tree.plot_tree:
        with pytest.raises(ValueError, match="must be an instance of"):
            tool(model)
    assert "x[0] <= 0.5" in sklearn.tree.export_graphviz(model.fit(X, [0, 0, 1, 1]))


def test_bagging_keeps_the_columns_that_are_declared_nominal_by_index():
    X, y = pd.DataFrame({"code": pd.Categorical([1, 2, 3] * 20)}), [0, 1, 0] * 20
    for declared, kind in ("from_dtype", "numeric"), ([0], "nominal"):
        tree = DecisionTreeClassifier(categorical_features=declared)
        for ensemble in sklearn.ensemble.BaggingClassifier, sklearn.ensemble.AdaBoostClassifier:
            assert ensemble(tree, n_estimators=1).fit(X, y).estimators_[0].schema_[0].kind == kind


def test_importances_without_normalising():
    tree = DecisionTreeRegressor().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 2, 4, 6]).tree_
    assert tree.compute_feature_importances(normalize=False).tolist() == pytest.approx([4, 1])
    assert tree.compute_feature_importances().tolist() == pytest.approx([0.8, 0.2])
