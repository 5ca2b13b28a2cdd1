"""The data of a workload. Every contender gets the same numbers, or draws from the same distribution."""

import gzip
import os
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.suites import REAL_SETS
from bench.workload import Setup, Skip, Workload
from gpu_dtree.arrays import Array, namespace_of, spans, to_host
from gpu_dtree.data.features import read_table
from gpu_dtree.datasets import make_data

NOMINAL_COLUMNS, NOMINAL_CATEGORIES = 8, 100
HELD_OUT_ROWS = 20_000
_CHUNK_VALUES = 1 << 29


class Data(NamedTuple):
    X: Array
    """Plain numbers: the categories of a real set are codes."""
    y: Array
    weights: Array | None = None
    frame: Any = None
    """A real set as its file holds it, as an Arrow table."""
    held_out: tuple[np.ndarray, np.ndarray] | None = None

    def head(self, rows: int) -> "Data":
        return Data(*(None if part is None else part[:rows] for part in self[:4]))


def load(workload: Workload, setup: Setup, xp: Any) -> Data:
    """Native input, and that for PyTorch, is in `xp`; other input is on the host."""
    home = xp if workload.container in ("native", "PyTorch") else np
    data = _real(workload, setup) if workload.source else _twisted(workload, *_synthetic(workload, xp, home))

    def moved(array: Array, **layout: str) -> Array:
        return None if array is None else home.asarray(to_host(array) if home is np else array, **layout)

    X = moved(data.X, dtype=workload.dtype, order=workload.order)
    return data._replace(X=X, y=moved(data.y), weights=moved(data.weights))


def _synthetic(workload: Workload, xp: Any, home: Any) -> tuple[Array, Array]:
    """A large table is drawn in parts, by the GPU if there is one."""
    rows, columns = workload.rows, workload.columns
    classes = 1000 if workload.twist == "rare class" else workload.classes
    if rows * columns <= _CHUNK_VALUES:
        return make_data(rows, columns, classes, xp=xp)
    if home is np and rows * (4 * columns + 32) > 0.7 * host_bytes():
        raise Skip("too little host memory")
    X, targets = home.empty((rows, columns), np.float32), []
    for seed, span in enumerate(spans(rows, _CHUNK_VALUES // columns)):
        part, target = make_data(span.stop - span.start, columns, classes, seed, xp)
        if home is xp:
            X[span] = part
        else:
            part.get(out=X[span])
        targets.append(target)
    return X, xp.concatenate(targets)


def _twisted(workload: Workload, X: Array, y: Array) -> Data:
    xp, rows = namespace_of(X), len(X)
    if workload.criterion == "poisson":
        y = xp.floor(xp.exp(y / 3))
    elif workload.criterion == "gamma":
        y = xp.exp(y / 3)
    match workload.twist:
        case "weights":
            return Data(X, y, 0.1 + xp.random.default_rng(1).random(rows))
        case "whole weights":
            return Data(X, y, xp.floor(1 + 4 * xp.random.default_rng(1).random(rows)))
        case "10% NaN":
            X = xp.where(xp.random.default_rng(1).random(X.shape, dtype=np.float32) < 0.1, np.nan, X)
        case "nominal":  # equal slices of the values, under shuffled codes
            slices = xp.floor((X[:, :NOMINAL_COLUMNS] / 5 + 0.5) * NOMINAL_CATEGORIES).clip(
                0, NOMINAL_CATEGORIES - 1
            )
            X[:, :NOMINAL_COLUMNS] = slices * 37 % NOMINAL_CATEGORIES
        case "4 outputs":
            y = y[:, None] + X[:, :4]
        case "heavy ties":
            X = xp.rint(X)
        case "sorted":
            order = xp.argsort(X[:, 4])
            X, y = X[order], y[order]
        case "rare class":
            y = (y == y.max()).astype(np.uint8)
        case "chain":
            X, y = xp.arange(rows)[:, None], xp.arange(rows) % 2
    return Data(X, y)


def _real(workload: Workload, setup: Setup) -> Data:
    """A fixed random subset, in the order of the file."""
    assert workload.source
    if workload.source == "Fashion-MNIST":
        whole = _fashion_mnist(setup.fashion_folder)
    else:
        whole = _table_file(setup.data_folder, workload.source)
    if len(whole.X) < workload.rows or whole.X.shape[1] != workload.columns:
        raise ValueError(f"{workload.source} has the shape {whole.X.shape}, which is not the usual set's.")
    order = np.random.default_rng(0).permutation(len(whole.X))
    rows, held = np.sort(order[: workload.rows]), order[workload.rows :][:HELD_OUT_ROWS]
    frame = None if whole.frame is None else whole.frame.take(rows)
    return Data(whole.X[rows], whole.y[rows], None, frame, (whole.X[held].astype(np.float32), whole.y[held]))


@lru_cache(maxsize=2)
def _table_file(folder: str | None, name: str) -> Data:
    facts = REAL_SETS[name]
    if folder is None or not (path := Path(folder, facts.file)).exists():
        raise Skip("its file is not in the folder of --data")
    from pyarrow import csv, parquet

    if path.suffix == ".csv":
        table = csv.read_csv(path, parse_options=csv.ParseOptions(delimiter=facts.separator))
    else:
        table = parquet.read_table(path)
    table = table.filter(table[facts.target].is_valid())
    y, frame = table[facts.target].to_numpy(), table.drop_columns(facts.target)
    y = np.unique(y, return_inverse=True)[1].astype(np.int32) if facts.classes else y.astype(np.float64)
    return Data(read_table(frame).values, y, None, frame)


@lru_cache(maxsize=1)
def _fashion_mnist(folder: str | None) -> Data:
    if folder is None or not Path(folder, "train-images-idx3-ubyte.gz").exists():
        raise Skip("its files are not in the folder of --fashion-mnist")

    def read(kind: str, header: int) -> np.ndarray:
        files = (Path(folder, f"{part}-{kind}-ubyte.gz") for part in ("train", "t10k"))
        return np.concatenate(
            [np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, -1, header) for f in files]
        )

    return Data(read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8))


def host_bytes() -> int:
    """The machine's memory, or the container's share of it."""
    total, quota = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), Path("/sys/fs/cgroup/memory.max")
    limit = quota.read_text().strip() if quota.exists() else ""
    return min(total, int(limit)) if limit.isdecimal() else total
