"""Workers that each have the whole table, and predictions."""

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import get_task_stream

import gpu_dtree.dask
from gpu_dtree import MultiwayTreeClassifier, RandomForestClassifier, RandomForestRegressor
from tests.dask.clusters import fit_both_ways, in_partitions, mixed_frame

FRAME, Y = mixed_frame(300)
X = FRAME[["size", "age", "gaps"]].to_numpy()


def test_a_forest_on_a_table_that_fits_is_shared_by_trees(client):
    weights = np.random.default_rng(0).integers(0, 4, 300)
    forest = RandomForestRegressor(51, max_features=2, oob_score=True, random_state=1, device="cpu")
    with get_task_stream(client) as stream:
        fit_both_ways(client, forest, (X, Y, weights))
    assert len({task["worker"] for task in stream.data if task["key"].startswith("grow_alone")}) == 3
    assert forest.device_ == "cpu"


def test_dask_frames_and_the_current_client(client, capsys):
    forest = RandomForestClassifier(4, random_state=3, verbose=1)
    with client.as_current():
        fit_both_ways(None, forest, (FRAME, Y > 1), (in_partitions(FRAME, 9, 200), in_partitions(Y > 1, 150)))
    assert "100%" in capsys.readouterr().err


def test_a_delayed_table(client):
    fit_both_ways(client, RandomForestRegressor(2, random_state=0), (X, Y), (dask.delayed(X), Y))


def test_one_worker_grows_a_multiway_tree(client):
    fit_both_ways(client, MultiwayTreeClassifier(), (FRAME, Y > 1), (in_partitions(FRAME, 100), Y > 1))


@pytest.mark.parametrize("send_ahead", [False, True])
def test_predicting_for_an_array(client, send_ahead):
    forest = RandomForestRegressor(1, random_state=2).fit(X, np.c_[Y, -Y])
    expected = forest.predict(X)
    lazy = gpu_dtree.dask.predict(
        forest, da.from_array(X, ((100, 200), 2)), client=client if send_ahead else None
    )
    forest.fit(X, np.c_[Y, Y])
    assert lazy.chunks == ((100, 200), (2,))
    np.testing.assert_array_equal(client.compute(lazy, sync=True), expected)


def test_predicting_for_a_frame(client):
    forest, parts = (
        RandomForestClassifier(4).fit(FRAME, np.where(Y > 1, "keep", "fell")),
        in_partitions(FRAME, 0, 99),
    )
    labels, shares = (
        gpu_dtree.dask.predict(forest, parts),
        gpu_dtree.dask.predict_proba(forest, parts, client=client),
    )
    np.testing.assert_array_equal(client.compute(labels, sync=True), forest.predict(FRAME))
    np.testing.assert_array_equal(client.compute(shares, sync=True), forest.predict_proba(FRAME))


def test_wrong_arguments_to_predict():
    forest = RandomForestRegressor(2).fit(X, Y)
    with pytest.raises(ValueError, match="Dask array"):
        gpu_dtree.dask.predict(forest, X)
    with pytest.raises(ValueError, match="classifier"):
        gpu_dtree.dask.predict_proba(forest, da.from_array(X))
