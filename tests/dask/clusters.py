"""Real clusters of worker processes on loopback, and tables to fit on them."""

import gc
import logging
import time
from contextlib import contextmanager

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from sklearn.base import clone

import gpu_dtree.dask
from gpu_dtree.dask import exchange
from gpu_dtree.dask.shares import Share
from tests.estimators.comparing import assert_same_forest, assert_same_tree


@contextmanager
def local_cluster(n_workers, memory_limit=0):
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=n_workers, threads_per_worker=1, memory_limit=memory_limit, **options
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def _leftovers(dask_worker):
    return [*dask_worker.state.tasks, *exchange._INBOXES]


def count_shares():
    gc.collect()
    return sum(type(each) is Share for each in gc.get_objects())


def wait_until_clean(client):
    deadline = time.monotonic() + 30
    while any((left := client.run(_leftovers)).values()) or client.cluster.scheduler.tasks:
        assert time.monotonic() < deadline, (left, client.cluster.scheduler.tasks)
        time.sleep(0.1)
        gc.collect()


def mixed_frame(n_rows, seed=0):
    """Every kind of column, with copies that tie and columns that are mostly constant; and a target."""
    rng = np.random.default_rng(seed)
    size, age = rng.normal(size=n_rows), rng.integers(0, 9, n_rows)
    tree = rng.choice(["ash", "elm", "oak", None], n_rows)
    frame = pd.DataFrame(
        {
            "size": size,
            "tree": pd.array(tree, "string[pyarrow]"),
            "age": age,
            "rare": rng.random(n_rows) < 0.05,
            "gaps": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)).astype(np.float32),
            "flat": 1.0,
            "age again": age.astype(np.float32),
            "plot": pd.array([f"p{each}" for each in rng.integers(0, 25, n_rows)], "string[pyarrow]"),
            "serial": 2**60 + rng.integers(0, 50, n_rows),
            "fine": 1 + rng.integers(0, 4, n_rows) * 1e-12,
            "planted": np.datetime64("2020-01-01") + rng.integers(0, 99, n_rows).astype("m8[D]"),
            "grade": pd.Categorical.from_codes(rng.integers(-1, 3, n_rows), ["low", "mid", "high"], True),
            "size again": size,
        }
    )
    return frame, size * (tree == "elm") + age / 4 + frame.gaps.isna() + rng.normal(size=n_rows)


def in_partitions(data, *edges):
    """A Dask frame or series, split at the given rows."""
    parts = [data.iloc[start:stop] for start, stop in zip([0, *edges], [*edges, len(data)], strict=True)]
    return dd.from_delayed(list(map(dask.delayed, parts)), meta=data.iloc[:0])


def assert_same_model(model, alone):
    (assert_same_forest if hasattr(alone, "estimators_") else assert_same_tree)(model, alone)
    assert vars(model).keys() == vars(alone).keys()
    assert model.schema_ == alone.schema_
    for name in vars(alone).keys() - {"estimator_", "estimators_", "tree_", "schema_", "device_"}:
        if name.endswith("_"):
            np.testing.assert_equal(getattr(model, name), getattr(alone, name), name)


def fit_both_ways(client, model, whole, spread=None, **options):
    """Check that the cluster, given `spread`, gives the model that this process does from `whole`."""
    alone = clone(model).set_params(device="cpu", verbose=0).fit(*whole)
    fitted = gpu_dtree.dask.fit(model, *(spread or whole), client=client, **options)
    assert fitted is model
    assert_same_model(model, alone)
    return model
