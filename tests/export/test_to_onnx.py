import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from gpu_dtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests.export.frames import fit_noise
from tests.export.running import run_onnx

onnx = pytest.importorskip("onnx")


def matrix(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(80), rng.normal(size=80), rng.integers(5 + seed, size=80)])
    return np.where(rng.random(X.shape) < [0, 0.2, 0.2], np.nan, X)


@pytest.mark.filterwarnings("ignore::gpu_dtree.data.unseen.UnseenCategoryWarning")
@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
@pytest.mark.parametrize("outputs", [1, 2])
def test_a_model_fitted_on_an_array_takes_one_matrix(kind, outputs):
    model = fit_noise(kind(5, categorical_features=[2], random_state=0), matrix(0), outputs=outputs)
    prediction, *probabilities = run_onnx(model, matrix(1))
    assert prediction.tolist() == model.predict(matrix(1)).tolist()
    if kind is RandomForestClassifier:
        np.testing.assert_array_equal(np.squeeze(probabilities), model.predict_proba(matrix(1)))


def test_outputs_with_their_own_classes():
    X = np.arange(3.0).reshape(3, 1)
    model = DecisionTreeClassifier().fit(X, pd.DataFrame({"a": np.int8([0, 1, 1]), "b": [100, 200, 300]}))
    prediction, first, second = run_onnx(model, X)
    assert prediction.T.tolist() == [[0, 1, 1], [100, 200, 300]]
    assert (first.shape, second.shape) == ((3, 2), (3, 3))
    with pytest.raises(ValueError, match="no one type for the labels"):
        DecisionTreeClassifier().fit(X, pd.DataFrame({"a": [0, 1, 1], "b": list("xyz")})).to_onnx()


def test_a_model_fitted_on_a_frame_takes_an_input_for_each_column():
    X = pd.DataFrame({"word": ["a", "b"], "size": [1, 2], "prediction": 2**60 + np.arange(2)})
    exported = DecisionTreeClassifier().fit(X, [0, 1]).to_onnx()
    types = {
        each.name: onnx.TensorProto.DataType.Name(each.type.tensor_type.elem_type)
        for each in exported.graph.input
    }
    assert types == {"word": "STRING", "size": "DOUBLE", "prediction": "INT64"}
    assert [each.name for each in exported.graph.output] == ["prediction_", "probabilities"]
    assert ("ai.onnx.ml", 5) in [(each.domain, each.version) for each in exported.opset_import]
    assert [node.op_type for node in exported.graph.node].count("TreeEnsemble") == 1


def test_no_root_has_children_of_one_number():
    """Older versions of ONNX Runtime misread such a tree."""
    X = np.arange(12.0).reshape(-1, 1)
    exported = RandomForestClassifier(6, random_state=0).fit(X, X[:, 0] // 4).to_onnx()
    (ensemble,) = (node for node in exported.graph.node if node.op_type == "TreeEnsemble")
    lists = {each.name: np.array(each.ints) for each in ensemble.attribute}
    assert (lists["nodes_truenodeids"] != lists["nodes_falsenodeids"])[lists["tree_roots"]].all()


def test_the_reference_evaluator_agrees():
    from onnx.reference import ReferenceEvaluator

    model = fit_noise(RandomForestRegressor(3, categorical_features=[2], random_state=0), matrix(0))
    model.estimators_.insert(1, fit_noise(clone(model).set_params(min_samples_leaf=80), matrix(0))[0])
    (prediction,) = ReferenceEvaluator(model.to_onnx()).run(None, {"X": matrix(0)})
    np.testing.assert_array_equal(prediction, model.predict(matrix(0)))


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        (pd.cut([0, 1], 2), "intervals"),
        (np.array(["a", 1], object), "mix text and numbers"),
        (["", "a"], "missing_text"),
        (pd.Categorical([2**63 + 1, 2**63 + 2]), "int64"),
        (np.uint64([2**63 + 1, 2**63 + 2]), "int64"),
    ],
)
def test_what_onnx_cannot_express_is_refused_by_name(column, reason):
    with pytest.raises(ValueError, match=f"column 'odd'.*{reason}"):
        DecisionTreeRegressor().fit(pd.DataFrame({"odd": column}), [1, 2]).to_onnx()
