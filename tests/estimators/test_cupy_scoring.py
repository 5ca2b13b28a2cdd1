"""scikit-learn's searches and cross-validation give on CuPy arrays what they give on NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score, cross_validate

from gpu_dtree import DecisionTreeClassifier, DecisionTreeRegressor
from gpu_dtree.arrays import to_host

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 2))
y = X[:, 0] * X[:, 1]
LABELS = (y > 0).astype(int)

# The results are CuPy's whichever device computes them, and the CPU is the quicker where a GPU is simulated.
CLASSIFIER = DecisionTreeClassifier(max_depth=3, device="cpu")
REGRESSOR = DecisionTreeRegressor(max_depth=3, device="cpu")


@pytest.fixture(params=["X", "y", "both"])
def move(request, cuda):
    return lambda X, y: (
        X if request.param == "y" else cuda.asarray(X),
        y if request.param == "X" else cuda.asarray(y),
    )


@pytest.mark.parametrize(
    ("model", "target", "scoring"),
    [
        (CLASSIFIER, LABELS, "accuracy balanced_accuracy f1 roc_auc average_precision neg_log_loss"),
        (CLASSIFIER, LABELS, "neg_brier_score matthews_corrcoef precision recall"),
        (CLASSIFIER, np.digitize(y, [-0.2, 0.2]), "accuracy f1_macro roc_auc_ovr neg_log_loss"),
        (REGRESSOR, y, "r2 neg_mean_squared_error neg_mean_absolute_error neg_median_absolute_error"),
    ],
)
def test_scorers(model, target, scoring, move):
    options = {"scoring": scoring.split(), "cv": 2, "error_score": "raise"}
    scores, expected = (cross_validate(model, *data, **options) for data in (move(X, target), (X, target)))
    for name in scoring.split():
        assert_allclose(scores[f"test_{name}"], expected[f"test_{name}"])


def test_a_search_picks_the_best_candidate(move):
    search = GridSearchCV(CLASSIFIER, {"max_depth": [1, 6]}, scoring="accuracy", cv=2)
    assert search.fit(*move(X, LABELS)).best_params_ == {"max_depth": 6}
    assert search.best_score_ == cross_val_score(search.best_estimator_, *move(X, LABELS), cv=2).mean()


@pytest.mark.parametrize(
    ("model", "target", "method"),
    [(CLASSIFIER, LABELS, "predict"), (CLASSIFIER, LABELS, "predict_proba"), (REGRESSOR, y, "predict")],
)
def test_cross_val_predict(model, target, method, move):
    expected = cross_val_predict(model, X, target, cv=2, method=method)
    assert_allclose(to_host(cross_val_predict(model, *move(X, target), cv=2, method=method)), expected)


def test_no_other_caller_gets_a_silent_copy(cuda):
    predicted = DecisionTreeClassifier(device="cpu").fit(X, LABELS).predict(cuda.asarray(X))
    assert type(predicted) is cuda.ndarray
    with pytest.raises(TypeError, match="Implicit conversion"):
        np.asarray(predicted)
    with pytest.raises(TypeError, match="Implicit conversion"):
        cross_val_score(LogisticRegression(), cuda.asarray(X), LABELS, cv=2, error_score="raise")
