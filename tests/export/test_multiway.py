"""Multiway trees in each export."""

import numpy as np
import pandas as pd
import pytest

from gpu_dtree import MultiwayTreeClassifier
from gpu_dtree.export.sklearn_tree import HAS_CATEGORIES
from tests.export.running import predict_in

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dtree.data.unseen.UnseenCategoryWarning")
ASKED = pd.DataFrame({"c": pd.array([*"abcde", "new", None], "string")})


def fitted(values, criterion="gain_ratio"):
    """Each letter is a category with a class of its own, and "-" is missing."""
    X = pd.DataFrame({"c": pd.array([None if each == "-" else each for each in values], "string")})
    return MultiwayTreeClassifier(criterion=criterion, device="cpu").fit(X, list(values))


@pytest.mark.parametrize("tool", ["sqlite", "duckdb", "onnx"])
@pytest.mark.parametrize(
    ("values", "answers"),
    [("abbcde", "abcdebb"), ("abccd-", "abcdcc-"), ("abc--", "abc----"), ("aa-", "aaaaaa-")],
)
def test_unseen_and_missing_values_go_as_in_predict(tool, values, answers):
    model = fitted(values)
    assert predict_in(tool, model, ASKED) == model.predict(ASKED).tolist() == list(answers)


def test_gain_ratio_becomes_entropy_in_scikit_learn():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 3)).astype(np.float32), rng.integers(3, size=60)
    model = MultiwayTreeClassifier(criterion="gain_ratio", device="cpu").fit(X, y)
    theirs = model.to_sklearn()
    assert theirs.criterion == "entropy"
    np.testing.assert_array_equal(theirs.apply(X), model.apply(X))
    assert theirs.fit(X, y).score(X, y) == 1
    assert "entropy" in model.export_text(impurity=True)


@pytest.mark.skipif(not HAS_CATEGORIES, reason="needs scikit-learn 1.10")
@pytest.mark.parametrize("values", ["abbcde", "abc--"])
def test_scikit_learn_takes_splits_that_send_unseen_and_missing_values_one_way(values):
    model = fitted(values)
    assert model.to_sklearn().predict(ASKED).tolist() == model.predict(ASKED).tolist()


@pytest.mark.parametrize("values", ["abccd-", "aa-"])
def test_scikit_learn_is_refused_splits_that_part_them(values):
    with pytest.raises(ValueError, match="'c'.*" + ("multiway" if HAS_CATEGORIES else "before")):
        fitted(values).to_sklearn()
