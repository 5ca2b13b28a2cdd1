"""How the search shares its work among warps."""

import importlib

import numpy as np

from gpu_dtree import DecisionTreeClassifier
from tests.estimators.comparing import assert_same_tree


def test_the_long_tiles_of_many_classes_get_a_warp_for_each_list(simulator, monkeypatch):
    stage = importlib.import_module("gpu_dtree.backends.cuda.launch").Stage
    launch, threads = stage.launch, {}

    def record(self, kernel, count, *arguments):
        threads[kernel] = count
        launch(self, kernel, count, *arguments)

    monkeypatch.setattr(stage, "launch", record)
    X, y = np.random.default_rng(0).random((1000, 10)), np.arange(1000) % 300
    on_cuda, on_cpu = (
        DecisionTreeClassifier(device=device, max_depth=1).fit(X, y) for device in ("cuda", "cpu")
    )
    assert_same_tree(on_cuda, on_cpu)
    assert threads["score"] == 10 * 32
