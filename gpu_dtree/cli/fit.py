"""`gpu-dtree fit`: train on a file, save the model, and score a twin of it on held-out rows."""

import sys
from argparse import Namespace
from time import perf_counter
from typing import Any

import numpy as np
import pyarrow.compute as pc
from sklearn.base import clone
from sklearn.metrics import r2_score, root_mean_squared_error

import gpu_dtree
from gpu_dtree.cli.cells import Cells
from gpu_dtree.cli.output import check_output
from gpu_dtree.cli.terminal import count, describe_model, print_field
from gpu_dtree.cli.training import Training, read_training

PARAMETERS = (
    "n_estimators",
    "max_depth",
    "max_leaf_nodes",
    "min_samples_split",
    "min_samples_leaf",
    "min_impurity_decrease",
    "max_features",
    "max_bins",
    "ccp_alpha",
    "class_weight",
    "device",
)
"""Options that go to the estimator as they are."""
FEWEST_ROWS_TO_SCORE = 10
QUICK_SCORE_ROWS = 100_000
"""The twin trains on at most this many rows, or a fifth of the file, unless --full-score is given."""


def run(options: Namespace) -> None:
    check_output(options.output, options.file)
    if options.n_estimators and not options.forest:
        raise ValueError("--n-estimators needs --forest.")
    training = read_training(options)
    model = _build_model(options, training)

    start = perf_counter()
    model.fit(training.table, training.target.values)
    seconds = perf_counter() - start
    model.set_params(device="auto", verbose=0).save(options.output)
    print_field("Model", f"{describe_model(model)}, fitted on {count(training.table.num_rows, 'row')}")
    print_field("Time", f"{seconds:.2f} s on {model.device_}")
    print_field("Saved", str(options.output))

    if not options.no_score:
        twin = clone(model).set_params(device=options.device, verbose=int(sys.stderr.isatty()))
        print_field("Held out", _score(twin, training, options.full_score, options.seed or 0))


def _build_model(options: Namespace, training: Training) -> Any:
    parameters = {name: value for name in PARAMETERS if (value := getattr(options, name)) is not None}
    parameters |= {"criterion": training.criterion, "verbose": int(sys.stderr.isatty())}
    parameters["random_state"] = options.seed
    classifies = training.target.classifies
    if options.class_weight and not classifies:
        raise ValueError("--class-weight needs classes. Drop it, or pass --task classification.")
    if options.seed is None and (options.forest or options.max_features is not None):
        parameters["random_state"] = 0  # the same command gives the same model
    if options.forest:
        forest = gpu_dtree.RandomForestClassifier if classifies else gpu_dtree.RandomForestRegressor
        return forest(**parameters, n_jobs=-1)
    return (gpu_dtree.DecisionTreeClassifier if classifies else gpu_dtree.DecisionTreeRegressor)(**parameters)


def _score(twin: Any, training: Training, full: bool, seed: int) -> str:
    """Fit `twin` on some rows and score it on others. The saved model has seen them all."""
    table, y = training.table, training.target.values
    if len(y) < FEWEST_ROWS_TO_SCORE:
        return f"no score, since there are fewer than {FEWEST_ROWS_TO_SCORE} rows"
    n_held = len(y) // 5
    n_used = len(y) - n_held if full else min(len(y) - n_held, max(QUICK_SCORE_ROWS, n_held))
    order = np.random.default_rng(seed).permutation(len(y))
    held, used = np.sort(order[:n_held]), np.sort(order[n_held : n_held + n_used])

    predicted = twin.fit(table.take(used), y.take(used)).predict(table.take(held))
    score = _measure(y.take(held), predicted, training.target.classifies)
    more = " (--full-score uses all)" if n_held + n_used < len(y) else ""
    return f"{score} on {n_held:,} rows, by a second model fitted on {n_used:,} of the others{more}"


def _measure(truth: Cells, predicted: np.ndarray, classifies: bool) -> str:
    actual = truth.to_numpy()
    if not classifies:
        return f"R2 {r2_score(actual, predicted):.3f}, RMSE {root_mean_squared_error(actual, predicted):.4g}"
    commonest = pc.max(pc.value_counts(truth).field("counts")).as_py() / len(truth)
    return f"accuracy {np.mean(actual == predicted):.1%} (the commonest class has {commonest:.1%})"
