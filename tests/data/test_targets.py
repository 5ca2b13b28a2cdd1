"""y, sample weights and class weights."""

import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.class_weight import compute_sample_weight

from gpu_dtree.arrays import on_device, to_host
from gpu_dtree.data.names import target_names
from gpu_dtree.data.targets import read_targets
from gpu_dtree.data.weights import total_weights, weigh_classes

nan, inf = np.nan, np.inf


@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False]),
        np.array([True]),
        np.array([-128, 127, 0], np.int8),
        np.array([255, 3, 4], np.uint8),
        np.array([-200, -150, -151]),
        np.array([2**31 - 1, 2**31 - 3], np.int32),
        np.array([2**64 - 1, 2**64 - 2], np.uint64),
        np.array([-(2**63), 2**63 - 1]),
        np.array([1, 0, 5], np.float32),
        np.array([-1e300, 2.0]),
    ],
    ids=str,
)
def test_labels_are_numbered_as_unique_does(labels, place):
    y = np.random.default_rng(0).choice(labels, 60)
    targets, (classes,) = read_targets(place(y), 60, "gini")
    expected, codes = np.unique(y, return_inverse=True)
    assert_array_equal(classes, expected, strict=True)
    assert_array_equal(to_host(targets.values), codes[:, None].astype(np.int32), strict=True)
    assert on_device(targets.values) == on_device(place(y))
    assert targets.n_classes == (len(labels),)


@pytest.mark.parametrize("dtype", ["i8", "u1", "f4", bool])
def test_close_labels_need_no_sort(dtype, monkeypatch):
    monkeypatch.delattr(np, "unique")
    targets, _ = read_targets(np.array([9, 0, 9], dtype), 3, "gini")
    assert targets.values[:, 0].tolist() == [1, 0, 1]


WORDS = ["oak", "ash", "oak"]


@pytest.mark.parametrize(
    "y",
    [
        WORDS,
        np.array(WORDS),
        np.array(WORDS, object),
        pd.Series(WORDS),
        pd.Categorical(WORDS, ["yew", "oak", "ash"], ordered=True),
        pd.Series(pd.Categorical(WORDS, ["yew", "oak", "ash"], ordered=True)),
        pd.DataFrame({"tree": WORDS}),
        pa.array(WORDS),
        pa.chunked_array([WORDS]),
    ],
    ids=type,
)
def test_text_labels(y):
    targets, (classes,) = read_targets(y, 3, "entropy")
    assert classes.tolist() == ["ash", "oak"]
    assert targets.values.tolist() == [[1], [0], [1]]


@pytest.mark.parametrize("wrap", [lambda y: y, pd.Series, pd.DataFrame, np.asarray, list])
def test_intervals_are_labels_in_the_order_of_their_values(wrap):
    y = pd.cut([150, 3, 20], [0, 5, 100, 200])
    targets, (classes,) = read_targets(wrap(y), 3, "gini")
    assert classes.tolist() == list(y.categories)
    assert targets.values.tolist() == [[2], [0], [1]]


@pytest.mark.parametrize(
    ("y", "names"),
    [
        (pd.Series([1], name="age"), ("age",)),
        (pd.Series([1]), (None,)),
        (pd.DataFrame({"age": [1], 0: [1]}), ("age", None)),
        (pa.table({"age": [1]}), ("age",)),
        (pa.array([1]), (None,)),
        (np.ones((1, 2)), (None, None)),
    ],
)
def test_target_names(y, names):
    assert target_names(y, len(names)) == names


@pytest.mark.parametrize("error", [TypeError, ValueError])
def test_errors_are_of_the_types_that_scikit_learn_raises(error):
    with pytest.raises(error, match="sparse multilabel-indicator for y is not supported"):
        read_targets(sparse.eye_array(2), 2, "gini")
    with pytest.raises(error, match="at least 1 dimension"):
        read_targets([0, 1], 2, "gini", np.array(0))


def test_each_output_keeps_its_type():
    y = pd.DataFrame({"tree": WORDS, "age": pd.Categorical([30, 10, 20]), "ill": pd.array([True] * 3)})
    targets, classes = read_targets(y, 3, "gini")
    assert [labels.dtype for labels in classes] == [object, np.int64, bool]
    assert targets.values.tolist() == [[1, 2, 0], [0, 0, 0], [1, 1, 0]]


def test_values_and_weights_become_float64_where_they_are(place):
    y, weights = place(np.array([[1, -2], [3, 4]], np.int16)), place(np.array([True, False]))
    targets, classes = read_targets(y, 2, "squared_error", weights)
    assert (classes, targets.n_classes) == ([], ())
    assert on_device(targets.values) == on_device(targets.weights) == on_device(y)
    assert_array_equal(to_host(targets.values), np.array([[1.0, -2], [3, 4]]), strict=True)
    assert_array_equal(to_host(targets.weights), np.array([1.0, 0]), strict=True)


def test_one_number_weighs_every_row():
    assert read_targets([1, 2], 2, "poisson", 3)[0].weights.tolist() == [3, 3]


@pytest.mark.parametrize(
    ("y", "criterion", "weights", "message"),
    [
        ([5, nan, 6], "gini", None, "y contains NaN"),
        ([5, nan, 6], "squared_error", None, "y contains NaN"),
        ([5, inf, 6], "gini", None, "y contains infinity"),
        ([5, -inf, 6], "squared_error", None, "y contains infinity"),
        ([5, -1e150, 6], "squared_error", None, r"1e\+150 or more"),
        ([[1, 1], [1, nan], [1, 1]], "gini", None, "column 1 of y contains NaN"),
        ([0, 1, 0.5], "gini", None, "continuous.*0.5.*regressor"),
        ([1, -1, 2], "poisson", None, "y are negative"),
        ([0, 0, 0], "poisson", None, "y is not positive.*Poisson"),
        ([0, 0, 4], "poisson", [1, 1, 0], "y is not positive.*Poisson"),
        ([0, 1], "gini", None, "X and y .* 3 and 2"),
        ([[[0]]] * 3, "gini", None, r"y has shape \(3, 1, 1\)"),
        ([0, 1, 0], "gini", [3, -2, 1], "sample_weight contains a negative"),
        ([0, 1, 0], "gini", [3, nan, 1], "sample_weight contains NaN"),
        ([0, 1, 0], "gini", [3, inf, 1], "sample_weight contains infinity"),
        ([0, 1, 0], "gini", [1e308] * 3, "sample_weight .* too large"),
        ([0, 1, 0], "gini", [0, 0, 0], "sample_weight .* zero"),
        ([0, 1, 0], "gini", [1, 1], "X and sample_weight .* 3 and 2"),
        ([0, 1, 0], "gini", [[1, 1]] * 3, "sample_weight has 2 columns"),
    ],
)
def test_refusals_on_each_device(y, criterion, weights, message, place):
    with pytest.raises(ValueError, match=message):
        read_targets(place(np.array(y)), 3, criterion, weights and place(np.array(weights)))


@pytest.mark.parametrize(
    ("y", "criterion", "message"),
    [
        (["a", None], "gini", "missing"),
        (["a", nan], "gini", "missing"),
        (pd.Series([1, None], dtype="Int8"), "gini", "missing"),
        (pa.array([1, None]), "squared_error", "missing"),
        (np.ma.array([1, 2], mask=[0, 1]), "squared_error", "missing"),
        (["a", 1], "gini", "mixes text and numbers"),
        (["a", "b"], "squared_error", "y must hold numbers"),
        (np.zeros(2, "M8[s]"), "squared_error", "holds datetime"),
        (sparse.eye_array(2), "gini", "y is sparse"),
    ],
)
def test_refusals_of_host_types(y, criterion, message):
    with pytest.raises(ValueError, match=message):
        read_targets(y, 2, criterion)


def class_weighted(y, class_weight, sample_weight=None):
    return to_host(weigh_classes(*read_targets(y, len(y), "gini", sample_weight), class_weight).weights)


@pytest.mark.parametrize(
    ("n_outputs", "class_weight"),
    [(1, "balanced"), (2, "balanced"), (1, {2: 5}), (1, {2: 0, 4: 2, 7: 3, 9: 1}), (2, [{2: 5}, {4: 0.5}])],
)
def test_class_weights_are_those_of_scikit_learn(n_outputs, class_weight, place):
    y = np.random.default_rng(0).choice([2, 4, 7], (50, n_outputs))
    assert_allclose(class_weighted(place(y), class_weight), compute_sample_weight(class_weight, y))


def test_balanced_classes_count_a_weight_as_repeated_rows(place):
    y, weights = np.array([0, 0, 1, 2]), np.array([1, 2, 5, 0])
    expected = [4 / 3, 8 / 3, 4, 0]
    assert_allclose(class_weighted(y, "balanced", place(weights)), expected)
    assert_allclose(class_weighted(place(y), "balanced", weights), expected)


def test_class_weights_find_text_that_spells_numbers():
    assert class_weighted(["1", "2"], {"1": 3}).tolist() == [3, 1]


@pytest.mark.parametrize(
    "class_weight",
    [{0: -1}, {0: nan}, {0: 0, 1: 0}, {"0": 2}, [{0: 1}, {0: 1}], ["balanced"], {0: 0}, {0: "a"}],
)
def test_bad_class_weights(class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        class_weighted([0, 1], class_weight, [1, 0])


def test_total_weights_do_not_depend_on_order_or_device(place):
    rng = np.random.default_rng(0)
    codes, order = rng.integers(0, 3, 400), rng.permutation(400)
    weights = rng.lognormal(0, 3, 400) * np.array([1, 1e-200, 1e-320])[codes]
    totals = total_weights(weights, codes, 3)
    assert_allclose(totals, [math.fsum(weights[codes == code]) for code in range(3)], rtol=1e-15)
    assert_array_equal(total_weights(place(weights[order]), place(codes[order]), 3), totals)
