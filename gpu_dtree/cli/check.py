"""`gpu-dtree check`: whether this GPU gives the CPU's models, and how fast it is."""

import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

import gpu_dtree
from gpu_dtree.arrays import Array, to_host
from gpu_dtree.backends import select_backend
from gpu_dtree.cli.info import describe_machine
from gpu_dtree.cli.terminal import print_field
from gpu_dtree.data.features import read_table
from gpu_dtree.datasets import make_data
from gpu_dtree.device.choice import parse_device
from gpu_dtree.device.faults import one_line
from gpu_dtree.device.status import gpu_status
from gpu_dtree.model.tree import FIELDS, LEAF

COMPARED_ROWS, COMPARED_COLUMNS, COMPARED_DEPTH = 30_000, 6, 10
TIMED_ROWS, TIMED_COLUMNS, TIMED_DEPTH = 10_000_000, 28, 16
TIMED_RUNS = 3
TIMED_BYTES_PER_ROW = 500
"""The input and the fit's own memory, with a margin."""


class Case(NamedTuple):
    """A kind of model, and the data that it is fitted on."""

    estimator: str
    parameters: dict[str, Any]
    classes: int = 2
    """0 for regression, on a positive target."""
    missing: bool = False
    nominal: bool = False
    weights: bool = False
    outputs: int = 1


_TREE, _REGRESSOR = "DecisionTreeClassifier", "DecisionTreeRegressor"
CASES = {
    "two classes": Case(_TREE, {}),
    "7 classes, entropy": Case(_TREE, {"criterion": "entropy"}, classes=7),
    "missing values, weights": Case(_TREE, {}, missing=True, weights=True),
    "nominal column": Case(_TREE, {}, classes=3, nominal=True),
    "best first, pruned": Case(_TREE, {"max_leaf_nodes": 30, "ccp_alpha": 1e-3}),
    "monotonic": Case(_TREE, {"monotonic_cst": {"x4": 1, "x5": -1}}),
    "multiway": Case("MultiwayTreeClassifier", {}, classes=3, missing=True, nominal=True),
    "regression": Case(_REGRESSOR, {}, classes=0),
    "Poisson, two outputs": Case(_REGRESSOR, {"criterion": "poisson"}, classes=0, outputs=2),
    "absolute error": Case(_REGRESSOR, {"criterion": "absolute_error"}, classes=0, nominal=True),
    "forest": Case("RandomForestClassifier", {"n_estimators": 4}),
    "extra trees": Case("ExtraTreesClassifier", {"n_estimators": 2}, missing=True, nominal=True),
    "regression forest": Case("RandomForestRegressor", {"n_estimators": 2}, classes=0, missing=True),
}


def run(options: Namespace) -> None:
    kind, index = parse_device(options.device)
    if kind == "cpu":
        raise ValueError("check compares a GPU with the CPU, so --device must name a GPU.")
    start, status = perf_counter(), gpu_status(index)
    for label, text in describe_machine(status).items():
        print_field(label, without_paths(text))
    if not status.usable:
        raise RuntimeError("There is no usable GPU to check.")

    device, most_rows = f"cuda:{status.index}", options.rows or TIMED_ROWS
    n_rows, failures = min(most_rows, COMPARED_ROWS), 0
    print(f"\nThe GPU against the CPU, bit for bit, on {n_rows:,} x {COMPARED_COLUMNS}:")
    for name, case in CASES.items():
        try:
            differing = differences(case, device, n_rows)
            problem = f"DIFFERENT: {', '.join(differing)}" if differing else ""
        except Exception as error:  # the other cases still belong in the report
            problem = _failure(error)
        failures += bool(problem)
        print(f"  {name:<{max(map(len, CASES))}}  {problem or 'same'}")

    print()
    try:
        print_field("Speed", _time_fit(device, most_rows))
    except Exception as error:
        failures += 1
        print_field("Speed", _failure(error))
    print_field("Result", f"{'FAILED' if failures else 'passed'} in {perf_counter() - start:.0f} s")
    if failures:
        raise RuntimeError(f"{failures} of {len(CASES) + 1} checks failed. Please report the text above.")


def differences(case: Case, device: str, n_rows: int) -> list[str]:
    """The names of the results in which a fit on `device` differs from one on the CPU."""
    X, y, weights = _data(case, n_rows)
    parameters = {"max_depth": COMPARED_DEPTH, "random_state": 0, **case.parameters}
    if case.nominal:
        parameters["categorical_features"] = [0]
    on_gpu, on_cpu = (
        dict(_results(getattr(gpu_dtree, case.estimator)(device=each, **parameters).fit(X, y, weights), X))
        for each in (device, "cpu")
    )
    return [name for name in on_cpu if on_gpu[name] != on_cpu[name]]


def without_paths(text: str) -> str:
    """Folders often hold the name of a user or a project, so only a file's own name is kept."""
    for folder in filter(lambda path: " " in path, map(str, (Path.cwd(), Path(sys.prefix), Path.home()))):
        text = text.replace(folder, "/folder")  # the pattern below stops at a space
    return re.sub(r"(?<![\w.])(?:[A-Za-z]:|\.+)?[\\/][^\s'\"]*[\\/]", ".../", text)


def _data(case: Case, n_rows: int) -> tuple[Array, Array, Array | None]:
    X, y = make_data(n_rows, COMPARED_COLUMNS, case.classes)
    generator = np.random.default_rng(1)
    if case.outputs > 1:
        y = y[:, None] + X[:, : case.outputs]
    if not case.classes:
        y = np.exp(y / 3)
    if case.nominal:
        X[:, 0] = np.rint(4 * X[:, 0]) % 16
    if case.missing:
        X[generator.random(X.shape) < 0.1] = np.nan
    return X, y, 0.1 + generator.random(n_rows) if case.weights else None


def _results(model: Any, X: Array) -> Iterator[tuple[str, list[bytes]]]:
    trees = [each.tree_ for each in getattr(model, "estimators_", [model])]
    # Predicting comes first, while the trees are still on the GPU, as it does for a user.
    yield "predictions", [_bits(getattr(model, "predict_proba", model.predict)(X))]
    yield from ((field, [_bits(getattr(tree, field)) for tree in trees]) for field in FIELDS)


def _bits(array: np.ndarray) -> bytes:
    """Processors differ in the NaN that they produce, so all count as one."""
    return (np.where(np.isnan(array), np.nan, array) if array.dtype.kind == "f" else array).tobytes()


def _time_fit(device: str, most_rows: int) -> str:
    backend = select_backend(device, read_table(np.zeros((1, 1))))
    n_rows = min(most_rows, max(1, backend.free_bytes() // TIMED_BYTES_PER_ROW))
    X, y = map(backend.asarray, make_data(n_rows, TIMED_COLUMNS))
    model, seconds = gpu_dtree.DecisionTreeClassifier(max_depth=TIMED_DEPTH, device=device), []
    for _ in range(1 + TIMED_RUNS):
        start = perf_counter()
        model.fit(X, y)
        seconds.append(perf_counter() - start)

    tree = model.tree_
    arrived = np.bincount(to_host(model.apply(X)), minlength=tree.node_count)
    if not np.array_equal(arrived, tree.n_node_samples * (tree.children_left == LEAF)):
        raise RuntimeError("The rows do not reach the leaves that count them.")
    return (
        f"{1e3 * median(seconds[1:]):,.1f} ms for {n_rows:,} x {TIMED_COLUMNS}, two classes, depth "
        f"{TIMED_DEPTH}, from GPU memory (median of {TIMED_RUNS} warm fits; first fit {seconds[0]:.2f} s)"
    )


def _failure(error: Exception) -> str:
    return f"FAILED: {type(error).__name__}: {without_paths(one_line(error))}"
