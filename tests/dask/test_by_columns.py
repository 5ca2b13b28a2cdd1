"""Workers that share the columns give the model of one process."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed.comm import tcp
from scipy import sparse
from sklearn.base import clone

import gpu_dtree.dask
from gpu_dtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeRegressor,
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from gpu_dtree.backends.bagging import root_keys
from gpu_dtree.backends.hashing import feature_rank
from gpu_dtree.dask import executor
from gpu_dtree.dask.growing import TRAFFIC_TOPIC
from tests.dask.clusters import assert_same_model, fit_both_ways, in_partitions, mixed_frame

FRAME, NUMBERS = mixed_frame(400)
EDGES = 0, 7, 7, 250, 400
"""Of uneven partitions. The first, the last and one between are empty."""
TARGETS = {
    "two": (NUMBERS > 1.5).map({True: "keep", False: "fell"}).rename("plan"),
    "four": pd.qcut(NUMBERS, 4, labels=False),
    "number": NUMBERS,
    "positive": np.exp(NUMBERS),
    "both": pd.DataFrame({"height": NUMBERS, "girth": FRAME.age % 3}),
}
WEIGHTS = pd.Series(np.random.default_rng(1).random(400)).where(lambda weight: weight > 0.1, 0)
FOREST = {"n_estimators": 3, "random_state": 0, "max_depth": 7}

CASES = {
    "lowest feature wins": (DecisionTreeClassifier(), "two"),
    "random ties": (DecisionTreeClassifier(criterion="entropy", random_state=1), "four"),
    "one feature": (DecisionTreeRegressor(max_features=1, min_samples_leaf=2, random_state=2), "both"),
    "bins": (DecisionTreeRegressor(max_bins=4, max_features=3, max_leaf_nodes=30, random_state=3), "number"),
    "monotonic": (DecisionTreeRegressor(monotonic_cst={"age again": -1, "size": 1}, max_depth=6), "number"),
    "gamma": (DecisionTreeRegressor(criterion="gamma", min_samples_category=9, max_depth=5), "positive"),
    "medians": (DecisionTreeRegressor(criterion="absolute_error", max_depth=6, random_state=4), "number"),
    "cv": (DecisionTreeClassifier(ccp_alpha="cv", max_depth=3, class_weight="balanced"), "two"),
    "declared": (DecisionTreeClassifier(categorical_features=["age again", "serial"], max_depth=5), "four"),
    "random splits": (ExtraTreeRegressor(max_features=2, max_bins=5, random_state=5), "number"),
    "extra trees": (ExtraTreesClassifier(**FOREST, max_features=None), "four"),
    "forest": (RandomForestClassifier(**FOREST, class_weight="balanced_subsample", oob_score=True), "four"),
}


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("name", CASES)
def test_every_kind_of_column_and_learner(client, name):
    model, target = CASES[name]
    weights = WEIGHTS if list(CASES).index(name) % 2 else None
    whole, spread = (
        (FRAME, TARGETS[target], weights),
        (in_partitions(FRAME, *EDGES), TARGETS[target], weights),
    )
    fit_both_ways(client, clone(model), whole, spread, share="columns")


@pytest.mark.parametrize("share", ["columns", "trees"])
def test_targets_and_weights_that_are_dask_collections(client, share):
    whole = FRAME, TARGETS["two"], WEIGHTS
    spread = (
        in_partitions(FRAME, *EDGES),
        in_partitions(whole[1], 100),
        da.from_array(WEIGHTS.to_numpy(), 150),
    )
    forest = RandomForestClassifier(4, max_depth=2, oob_score=True, random_state=0)
    fit_both_ways(client, forest, whole, spread, share=share)
    assert (forest.target_names_, forest.device_) == (("plan",), "cpu")
    assert (pickle.loads(pickle.dumps(forest)).predict(FRAME) == forest.predict(FRAME)).all()


def test_a_forest_that_is_grown_in_groups(client, monkeypatch):
    monkeypatch.setattr(executor, "_GROUP_ROWS", 0)
    forest = RandomForestRegressor(executor._GROUP_TREES + 1, max_depth=2, random_state=0)
    fit_both_ways(client, forest, (FRAME, NUMBERS), share="columns")


def test_warnings_and_global_seeds_reach_a_fit_that_runs_on_a_worker(client):
    forest, y = RandomForestRegressor(2, max_depth=2, oob_score=True), in_partitions(NUMBERS, 9)
    with pytest.warns(UserWarning, match="Some inputs do not have OOB scores") as caught:
        np.random.seed(0)  # noqa: NPY002
        gpu_dtree.dask.fit(forest, FRAME, y, client=client)
        np.random.seed(0)  # noqa: NPY002
        assert_same_model(forest, clone(forest).fit(FRAME, NUMBERS))
    assert len(caught) == 2


def test_a_warm_start_adds_categories(client):
    forests = [RandomForestRegressor(2, max_depth=3, warm_start=True, random_state=0) for _ in range(2)]
    for forest in forests:
        forest.fit(FRAME[:20], NUMBERS[:20]).set_params(n_estimators=4)
    spread = in_partitions(FRAME, *EDGES), in_partitions(NUMBERS, 9)
    with pytest.raises(ValueError, match="same order"):
        gpu_dtree.dask.fit(forests[0], spread[0][list(FRAME)[::-1]], NUMBERS, client=client)
    gpu_dtree.dask.fit(forests[0], *spread, client=client, share="columns")
    assert_same_model(forests[0], forests[1].fit(FRAME, NUMBERS))


def test_categories_that_differ_between_partitions(client):
    spread = in_partitions(FRAME[["plot", "tree"]], 3, 200).astype("category")
    fit_both_ways(
        client, DecisionTreeRegressor(max_depth=4), (FRAME[["plot", "tree"]], NUMBERS), (spread, NUMBERS)
    )


@pytest.mark.parametrize("n_columns", [1, 2, 30])
def test_arrays_and_more_workers_than_columns(client, n_columns):
    X = np.random.default_rng(2).integers(0, 6, (400, n_columns), np.int8)
    tree = DecisionTreeRegressor(max_depth=5, categorical_features=[-1], random_state=0)
    fit_both_ways(client, tree, (X, NUMBERS), (da.from_array(X, ((150, 0, 250), 4)), NUMBERS))


def test_arrays_of_unknown_length_and_persisted_ones(client):
    X = np.random.default_rng(3).normal(size=(400, 5))
    lazy, kept = client.persist(da.from_array(np.c_[X, NUMBERS], (90, -1))), X[:, 0] > 0
    lazy = lazy[lazy[:, 0] > 0]
    fit_both_ways(
        client,
        DecisionTreeRegressor(max_depth=4),
        (X[kept], NUMBERS.to_numpy()[kept]),
        (lazy[:, :5], lazy[:, 5]),
    )


@pytest.mark.parametrize(
    "X", [FRAME, sparse.random(400, 9, 0.3, "csr", random_state=0)], ids=["frame", "sparse"]
)
def test_one_tree_on_a_table_of_this_process(client, X):
    fit_both_ways(client, DecisionTreeRegressor(max_depth=4), (X, NUMBERS))


def test_ties_between_ranks_that_differ_only_in_their_low_bits(client):
    """Among 1,024 equal columns, ranks lose 10 bits. Among those of one block, they would lose fewer."""
    seed = 67486
    ranks = feature_rank(root_keys([seed]), np.arange(64))
    assert (ranks >> 7).argmin() != (ranks >> 10).argmin()
    y = np.arange(4) // 2
    X = np.c_[np.tile(y[:, None], 64), np.zeros((4, 960))]
    fit_both_ways(client, DecisionTreeClassifier(random_state=seed), (X, y))


def lazy_table(n_rows, n_columns):
    X = da.random.default_rng(0).random((n_rows, n_columns), np.float32, chunks=(n_rows // 4, -1))
    return X, X[:, 0] + X[:, -1].astype(np.float64)


@pytest.mark.parametrize("share", ["columns", "trees"])
def test_no_dask_collection_passes_through_the_client_or_the_scheduler(client, monkeypatch, share):
    """Both are in this process, and all that they receive comes through `from_frames`."""
    (X, y), received, from_frames = lazy_table(200_000, 3), [], tcp.from_frames

    async def counting(frames, **options):
        received.append(sum(memoryview(frame).nbytes for frame in frames))
        return await from_frames(frames, **options)

    monkeypatch.setattr(tcp, "from_frames", counting)
    gpu_dtree.dask.fit(RandomForestRegressor(2, max_depth=1), X, y, client=client, share=share)
    assert 0 < max(received) < 100_000


def test_traffic_grows_with_rows_and_nodes_but_not_with_columns(client):
    def levels(n_rows, n_columns):
        gpu_dtree.dask.fit(DecisionTreeRegressor(max_depth=4), *lazy_table(n_rows, n_columns), client=client)
        by_worker = np.array([event["levels"] for _, event in client.get_events(TRAFFIC_TOPIC)[-3:]])
        return by_worker[0, :, 0], by_worker[0, :, 1], by_worker[:, :, 2].sum(axis=0)

    for n_rows, n_columns in (4000, 3), (4000, 90), (40_000, 3):
        rows, nodes, sent = levels(n_rows, n_columns)
        # To each of two others: a bit a row, three scores and a record a node, and the pickles' headers.
        assert (sent / 2 - rows / 8 - nodes * (3 * 16 + 64)).tolist() == pytest.approx([1500] * 4, abs=500)


def test_progress(client, capsys):
    tree = DecisionTreeRegressor(max_depth=3, verbose=1)
    gpu_dtree.dask.fit(tree, *lazy_table(1000, 3), client=client)
    shown = capsys.readouterr().err
    assert "Sharing the columns: 100%" in shown
    assert "Growing a tree: 100%" in shown
