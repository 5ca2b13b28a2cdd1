import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gpu_dtree import Splitter, split_curve
from gpu_dtree.splitter import segments
from tests.splitter.reference import CRITERIA, gain_of, impurity_of, make_targets, with_each_criterion

FIELDS = [
    "threshold",
    "gain",
    "n_left",
    "n_right",
    "value_left",
    "value_right",
    "impurity_left",
    "impurity_right",
]


@with_each_criterion([False, True])
def test_every_split_against_its_definition(device, criterion, weights, monkeypatch):
    monkeypatch.setattr(segments, "values_per_pass", lambda xp: 20)
    rng = np.random.default_rng(4)
    x, y = rng.integers(30, size=120) / 4, make_targets(rng, 120, criterion, 2 + weights)
    x[:12], w = np.nan, rng.lognormal(size=120) * (rng.random(120) > 0.1) if weights else np.ones(120)
    curve = split_curve(x, y, criterion, sample_weight=w if weights else None, device=device)

    kept = ~np.isnan(x) & (w > 0)
    x, y, w = x[kept], y[kept], w[kept]
    thresholds = (np.unique(x)[1:] + np.unique(x)[:-1]) / 2
    if criterion == "poisson":
        thresholds = [t for t in thresholds if y[x <= t].any() and y[x > t].any()]
    assert list(curve.threshold) == list(thresholds) and curve.n_left_out == (~kept).sum()
    values = y if curve.classes is None else y[:, None] == curve.classes
    for split, threshold in enumerate(thresholds):
        assert curve.gain[split] == pytest.approx(gain_of(x <= threshold, y, w, criterion), abs=1e-12)
        for name, rows in ("left", x <= threshold), ("right", x > threshold):
            assert getattr(curve, f"n_{name}")[split] == rows.sum()
            value = getattr(curve, f"value_{name}")[split]
            expected = impurity_of(y[rows], w[rows], criterion)
            if criterion == "absolute_error":
                assert np.average(abs(y[rows] - value), weights=w[rows]) == pytest.approx(expected)
            else:
                assert value == pytest.approx(np.average(values[rows], 0, w[rows]))
            assert getattr(curve, f"impurity_{name}")[split] == pytest.approx(expected, abs=1e-12)
    best = Splitter(x, y, criterion, w, device="cpu").best_splits()
    assert (curve.threshold[curve.gain.argmax()], curve.gain.max()) == (best.threshold[0], best.gain[0])


def test_the_first_threshold_after_8_5_and_8_7():
    assert split_curve([8.7, 9.4, 8.5], [1, 1, 0]).threshold[0] == pytest.approx(8.6, abs=1e-15)


def test_q_ordinal_categories_offer_q_minus_1_splits():
    order = ["tiny", "small", "large", "huge"]
    curve = split_curve(pd.Series(pd.Categorical(order[::-1] * 2, order, ordered=True)), [0, 1] * 4)
    assert list(curve.threshold) == [0.5, 1.5, 2.5] and curve.levels == tuple(order)


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        np.array,
        pd.Series,
        lambda x: pytest.importorskip("polars").Series(x),
        pa.array,
        lambda x: pa.table({"x": x}),
    ],
)
def test_the_best_subset_of_nominal_categories_leads(device, wrap):
    x, y = wrap(["oak", "ash", "elm", "yew", None] * 2), [0, 1, 2, 1, 0, 0, 1, 0, 1, 0]
    curve = split_curve(x, y, device=device)
    left = set(curve.levels[: int(curve.threshold[curve.gain.argmax()]) + 1])
    assert len(curve) == 3 and left in ({"ash", "yew"}, {"oak", "elm"})


def test_a_side_keeps_its_digits_far_from_the_other(device):
    y = np.array([1, 2, 3, 1e12 + 1, 1e12 + 2, 1e12 + 3])
    curve = split_curve(np.arange(6), y, "squared_error", device=device)
    assert list(curve.impurity_left[:3]) == pytest.approx([0, 1 / 4, 2 / 3], rel=1e-14)
    assert list(curve.impurity_right[2:]) == pytest.approx([2 / 3, 1 / 4, 0], rel=1e-14)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_pure_target_gains_nothing_and_a_constant_column_has_no_split(device, criterion):
    pure = split_curve([3, 1, 2, 2], [5, 5, 5, 5], criterion, device=device)
    assert list(pure.threshold) == [1.5, 2.5] and not pure.gain.any()
    assert list(pure.impurity_left) == pytest.approx([0, 0], abs=1e-15)
    for x in [1, 1], [1, np.nan]:
        constant = split_curve(x, [1, 2], criterion, device=device)
        assert [len(getattr(constant, name)) for name in FIELDS] == [0] * len(FIELDS)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_cupy_in_cupy_out(cuda, criterion):
    x, y = np.array([4, np.nan, 1, 2, 2, 3], np.float32), np.array([0, 1, 2, 1, 0, 0])
    found, expected = split_curve(cuda.asarray(x), cuda.asarray(y), criterion), split_curve(x, y, criterion)
    for name in FIELDS:
        assert isinstance(getattr(found, name), cuda.ndarray)
        np.testing.assert_allclose(getattr(found, name).get(), getattr(expected, name), rtol=1e-14)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([[1, 2], [3, 4]], [0, 1], "x has 2 columns"),
        ([1, 2], [[0, 1], [1, 0]], "y has 2 columns"),
        ([np.nan, np.nan], [0, 1], "x is missing in every row"),
        ([1, np.inf], [0, 0], "infinity in column 'x'"),
        (pd.Series([], dtype=float), [], "no rows"),
    ],
)
def test_refusals(x, y, message):
    with pytest.raises(ValueError, match=message):
        split_curve(x, y)
