"""Forests on a real cluster of worker processes, on loopback."""

import os

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

from gpu_dtree import RandomForestClassifier, RandomForestRegressor
from tests.estimators.comparing import assert_same_forest

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
on_dask = pytest.importorskip("gpu_dtree.dask")

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 5))
y = X[:, 0] * X[:, 1] + rng.normal(size=300)
FRAME = pd.DataFrame({"size": X[:, 0], "tree": rng.choice(["ash", "elm", "oak", None], 300)})
LABELS = pd.Series(np.where((y > 0) ^ (FRAME.tree == "elm"), "keep", "fell"))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "memory_limit": 0}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, **options) as cluster, distributed.Client(cluster) as client:
        yield client


def test_the_cluster_gives_the_forest_of_one_process(client):
    weights = rng.integers(0, 4, 300)
    forest = RandomForestRegressor(51, max_features=2, oob_score=True, random_state=1, device="cpu")
    alone = clone(forest).fit(X, y, weights)
    with distributed.get_task_stream(client) as stream:
        assert on_dask.fit(forest, X, y, weights, client=client) is forest
    assert len({task["worker"] for task in stream.data}) == 2
    assert_same_forest(forest, alone)
    assert (forest.oob_score_, forest.device_) == (alone.oob_score_, "cpu")


@pytest.mark.parametrize("send_ahead", [False, True])
def test_dask_arrays(client, send_ahead):
    targets = np.c_[y, -y]
    forest = RandomForestRegressor(1, random_state=2)
    on_dask.fit(forest, da.from_array(X, (70, 2)), da.from_array(targets, 100), client=client)
    assert_same_forest(forest, clone(forest).fit(X, targets))
    expected = forest.predict(X)
    lazy = on_dask.predict(forest, da.from_array(X, ((100, 200), 2)), client=client if send_ahead else None)
    forest.fit(X, targets + 1)
    assert lazy.chunks == ((100, 200), (2,))
    np.testing.assert_array_equal(lazy.compute(), expected)


def test_dask_frames(client, capsys):
    parts = dd.from_pandas(FRAME, npartitions=3)
    forest = RandomForestClassifier(4, random_state=3, verbose=1)
    on_dask.fit(forest, parts, dd.from_pandas(LABELS, npartitions=2))
    assert "100%" in capsys.readouterr().err
    assert_same_forest(forest, clone(forest).fit(FRAME, LABELS))
    np.testing.assert_array_equal(on_dask.predict(forest, parts).compute(), forest.predict(FRAME))
    last = on_dask.predict_proba(forest, parts.map_partitions(lambda part: part.loc[250:]), client=client)
    np.testing.assert_array_equal(last.compute(), forest.predict_proba(FRAME[250:]))


def test_an_error_on_a_worker_comes_back_and_keeps_the_earlier_fit(client):
    forest = RandomForestRegressor(2).fit(X, y)
    trees = forest.estimators_
    with pytest.raises(ValueError, match="infinity in column 'x0'"):
        on_dask.fit(forest, np.full_like(X, np.inf), y, client=client)
    assert forest.estimators_ is trees


def test_wrong_arguments(client):
    with pytest.raises(TypeError, match="DummyClassifier"):
        on_dask.fit(DummyClassifier(), X, y > 0, client=client)
    forest = RandomForestRegressor(2).fit(X, y)
    with pytest.raises(ValueError, match="Dask array"):
        on_dask.predict(forest, X)
    with pytest.raises(ValueError, match="classifier"):
        on_dask.predict_proba(forest, da.from_array(X))


def die_while_growing(folder):
    """Run on a worker: make its process end abruptly once it has sorted and grown its trees."""
    from gpu_dtree.dask import growing

    grow_trees = growing.grow_trees

    def grow_and_die(*arguments):
        grow_trees(*arguments)
        (folder / str(os.getpid())).touch()
        os._exit(1)

    growing.grow_trees = grow_and_die


@pytest.mark.parametrize("n_deaths", [1, 2])
def test_workers_that_die_midway_change_nothing(client, tmp_path, n_deaths):
    client.wait_for_workers(2)
    client.run(die_while_growing, tmp_path, workers=list(client.nthreads())[:n_deaths])
    forest = on_dask.fit(RandomForestClassifier(6, random_state=4), FRAME, LABELS, client=client)
    assert len(list(tmp_path.iterdir())) == n_deaths
    assert_same_forest(forest, clone(forest).fit(FRAME, LABELS))
