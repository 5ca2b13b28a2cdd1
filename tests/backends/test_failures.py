"""Whatever interrupts a fit on the GPU, it gives its memory back and the next fit is right."""

import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
from sklearn.base import clone

from gpu_dtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    Splitter,
    split_curve,
)
from gpu_dtree.datasets import make_data
from gpu_dtree.estimators import fitted_tree
from tests.estimators.comparing import assert_same_forest, assert_same_tree


def mixed_data(n_classes, n_rows=80):
    X, y = make_data(n_rows, 3, n_classes)
    X[:, 0], X[::5, 1] = np.round(X[:, 0] * 2), np.nan
    return X, y, np.random.default_rng(0).random(n_rows)


def on_cpu(model, *data):
    return clone(model).set_params(device="cpu").fit(*data)


def tree():
    return DecisionTreeRegressor(device="cuda", max_depth=2, categorical_features=[0])


def forest():
    return RandomForestClassifier(3, device="cuda", max_depth=2, max_features=2, random_state=0)


def count(simulator, counter, model, data):
    model.fit(*data)  # the first fit also tries the GPU out
    simulator.reset_counters()
    clone(model).fit(*data)
    return getattr(simulator, counter)


@pytest.mark.parametrize(
    ("counter", "switch", "error"),
    [("allocations", "fail_allocation", MemoryError), ("launches", "interrupt_launch", KeyboardInterrupt)],
)
def test_a_tree_that_fails_at_each_step(simulator, pool, counter, switch, error):
    model, data = tree(), mixed_data(0)
    n_steps, expected = count(simulator, counter, model, data), on_cpu(model, *data)
    before, kept = pool.used_bytes(), []
    for step in range(1, n_steps):
        simulator.reset_counters()
        setattr(simulator, switch, step)
        try:
            assert_same_tree(clone(model).fit(*data), expected)  # the workspace asks for a block twice
        except error as caught:
            kept.append(caught)
        assert pool.used_bytes() == before, step
    assert len(kept) > n_steps / 2
    assert error is KeyboardInterrupt or all("free" in str(each) for each in kept)
    setattr(simulator, switch, None)
    assert_same_tree(model, expected)
    assert_same_tree(clone(model).fit(*data), expected)


def test_a_forest_that_runs_out_of_memory_while_growing_shrinks_its_batch(simulator, pool):
    model, data = forest(), mixed_data(3)
    n_steps, expected = count(simulator, "allocations", model, data), on_cpu(model, *data)
    assert_same_forest(model, expected)
    survived = []
    for step in range(1, n_steps, 5):
        simulator.reset_counters()
        simulator.fail_allocation = step
        try:
            fitted = clone(model).fit(*data)
        except MemoryError:
            assert "gather_roots" not in simulator.kernels  # it failed in the sort, which no batch can help
        else:
            assert_same_forest(fitted, expected)
            survived.append(step)
        assert pool.used_bytes() == 0
    assert len(survived) > n_steps // 10


def interrupted_at_each_launch(simulator, call):
    """Each error, with its traceback."""
    simulator.reset_counters()
    call()
    for step in range(1, simulator.launches + 1):
        simulator.reset_counters()
        simulator.interrupt_launch = step
        with pytest.raises(KeyboardInterrupt) as caught:
            call()
        simulator.interrupt_launch = None
        yield caught.value


def test_a_traceback_keeps_its_frames_but_none_of_the_gpus_memory(simulator, cuda, pool, monkeypatch):
    """The trees grow one at a time, so that some are finished. A fork would then read any that it knew."""
    monkeypatch.setattr("gpu_dtree.backends.cuda.columns.BATCH_ROWS", 1)
    model, data, kept = forest().set_params(n_estimators=2, max_depth=1), mixed_data(2), []
    held = pool.total_bytes()
    for error in interrupted_at_each_launch(simulator, lambda: clone(model).fit(*data)):
        kept.append(error)
        assert pool.total_bytes() <= held
        frames = {frame.f_code.co_name: frame for frame, _ in traceback.walk_tb(error.__traceback__)}
        assert frames["launch"].f_locals["kernel"]
    fitted_tree._fetch_all()
    assert len(kept) > 20


def test_an_earlier_model_and_its_predictor_outlive_failed_calls(simulator, cuda, pool):
    data = mixed_data(0)
    model, X = tree().fit(*data), data[0]
    expected = on_cpu(model, *data).predict(X)

    def pack_and_predict():
        model._cache.clear()
        model.predict(X)

    for call in pack_and_predict, lambda: model.fit(*data):
        for _ in interrupted_at_each_launch(simulator, call):
            np.testing.assert_array_equal(model.predict(X), expected)


def test_a_splitter_outlives_failed_searches(simulator, pool):
    X, y, weights = mixed_data(0)
    splitter = Splitter(X, y, "squared_error", weights, device="cuda", categorical_features=[0])
    search = partial(splitter.best_splits, np.arange(len(y)) % 3)
    expected, before = search().gain, pool.used_bytes()
    for _ in interrupted_at_each_launch(simulator, search):
        assert pool.used_bytes() == before
        np.testing.assert_array_equal(search().gain, expected)


def test_a_curve_keeps_nothing_from_a_call_that_fails_at_its_very_end(cuda, monkeypatch):
    X, y = make_data(80, 1, 0)
    curve = split_curve(cuda.asarray(X), y, "squared_error")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("gpu_dtree.backends.cuda.backend.synchronize", Mock(side_effect=KeyboardInterrupt))
        _ = curve.value_left
    expected = split_curve(X, y, "squared_error", device="cpu").value_left
    np.testing.assert_allclose(curve.value_left.get(), expected)


def test_fits_from_several_threads(cuda, sized):
    def fit(seed):
        data = make_data(sized(300, gpu=300_000), 4, 2 + seed % 2, seed)
        with cuda.cuda.Stream(non_blocking=True) if seed < 2 else cuda.cuda.Stream.null:
            model = DecisionTreeClassifier(device="cuda", max_depth=6).fit(*data)
        return model, data

    with ThreadPoolExecutor(4) as threads:
        for model, data in threads.map(fit, range(4)):
            assert_same_tree(model, on_cpu(model, *data))


@pytest.mark.parametrize("make", [tree, forest])
def test_a_model_fitted_on_one_stream_is_read_on_another(cuda, sized, make):
    model = make()
    data = mixed_data(0 if make is tree else 3, sized(200, gpu=500_000))
    with cuda.cuda.Stream(non_blocking=True):
        model.fit(*map(cuda.asarray, data))
    np.testing.assert_array_equal(model.predict(data[0]), on_cpu(model, *data).predict(data[0]))
