import numpy as np
import pytest
from sklearn import tree as reference

from gpu_dtree.model.importance import feature_importances
from gpu_dtree.model.tree import LEAF
from tests.model.trees import from_children, from_sklearn


@pytest.mark.parametrize("kind", [reference.DecisionTreeClassifier, reference.DecisionTreeRegressor])
def test_importances_match_scikit_learn(kind):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(300, 4)), np.zeros(300)])
    y = np.digitize(X[:, 1] + rng.normal(size=300), [-1, 1])
    model = kind(random_state=0).fit(X, y, sample_weight=rng.lognormal(size=300))
    np.testing.assert_allclose(feature_importances(from_sklearn(model.tree_)), model.feature_importances_)


@pytest.mark.parametrize("left", [[LEAF], [1, LEAF, LEAF]])
def test_a_tree_that_gains_nothing_has_importances_of_zero(left):
    importances = feature_importances(from_children(left, np.zeros(len(left))))
    assert importances.dtype == np.float64
    assert importances.tolist() == [0]
