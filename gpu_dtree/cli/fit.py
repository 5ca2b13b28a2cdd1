"""`gpu-dtree fit`: train on a file, save the model, and score a second one on held-out rows."""

import sys
import warnings
from argparse import Namespace
from time import perf_counter
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn import metrics
from sklearn.base import clone

import gpu_dtree
from gpu_dtree.cli.output import check_model_name, check_output
from gpu_dtree.cli.terminal import count, describe_model, print_field
from gpu_dtree.cli.training import Training, read_training
from gpu_dtree.data.unseen import UnseenCategoryWarning

SIZE_LIMITS = (
    "max_depth",
    "max_leaf_nodes",
    "min_samples_split",
    "min_samples_leaf",
    "min_impurity_decrease",
    "ccp_alpha",
)
PARAMETERS = (
    *SIZE_LIMITS,
    "n_estimators",
    "max_features",
    "min_samples_category",
    "max_bins",
    "class_weight",
    "device",
)
"""Options that go to the estimator as they are."""
FEWEST_ROWS_TO_PRUNE = 50
"""With fewer, five folds are too small to tell a good split from a bad one."""
FEWEST_ROWS_TO_SCORE = 10
QUICK_SCORE_ROWS = 100_000
"""The second model trains on at most this many rows, or a fifth of the file, without --full-score."""


def run(options: Namespace) -> None:
    check_output(options.output, options.file)
    check_model_name(options.output)
    if options.n_estimators and not options.forest:
        raise ValueError("--n-estimators needs --forest.")
    if options.ccp_alpha == "cv" and options.forest:
        raise ValueError("--ccp-alpha cv is for a single tree. Give a forest a number.")
    if options.multiway and (options.forest or options.increasing or options.decreasing):
        raise ValueError("--multiway is for a single tree with no monotonic constraints.")
    if options.multiway and options.splitter == "random":
        raise ValueError("--multiway takes the best splits. Drop it, or --splitter random.")
    training = read_training(options)
    model = _build_model(options, training)

    start = perf_counter()
    model.fit(training.table, training.y, sample_weight=training.weights)
    seconds = perf_counter() - start
    model.target_names_, model.read_options_ = (training.target_name,), training.read_options
    model.set_params(device="auto", verbose=0).save(options.output)
    print_field("Model", f"{describe_model(model)}, fitted on {count(training.table.num_rows, 'row')}")
    if model.ccp_alpha == "cv":
        print_field("Pruned", f"by cross-validation, at {model.ccp_alpha_:.3g} (--ccp-alpha 0 keeps all)")
    print_field("Time", f"{seconds:.2f} s on {model.device_}")
    print_field("Saved", str(options.output))

    if not options.no_score:
        second = clone(model).set_params(device=options.device, verbose=int(sys.stderr.isatty()))
        _print_held_out_score(second, training, options.full_score, options.seed or 0)


def _build_model(options: Namespace, training: Training) -> Any:
    if options.class_weight and not training.classifies:
        raise ValueError("--class-weight needs classes. Drop it, or pass --task classification.")
    parameters = {name: value for name in PARAMETERS if (value := getattr(options, name)) is not None}
    if both := set(options.increasing) & set(options.decreasing):
        raise ValueError(f"{both.pop()!r} is both --increasing and --decreasing. Choose one.")
    if directions := dict.fromkeys(options.increasing, 1) | dict.fromkeys(options.decreasing, -1):
        parameters["monotonic_cst"] = directions
    if options.forest:
        parameters["n_jobs"] = -1
    elif parameters.keys().isdisjoint(SIZE_LIMITS) and len(training.y) >= FEWEST_ROWS_TO_PRUNE:
        parameters["ccp_alpha"] = "cv"
    family = "RandomForest" if options.forest else "DecisionTree"
    if options.splitter == "random" and options.forest:
        family = "ExtraTrees"
    elif options.splitter == "random":
        parameters["splitter"] = "random"
    elif options.multiway:
        family = "MultiwayTree"
        del parameters["min_samples_category"]  # no categories are put in order
    estimator = getattr(gpu_dtree, family + ("Classifier" if training.classifies else "Regressor"))
    seed = options.seed or 0  # the same command gives the same model
    return estimator(
        **parameters, criterion=training.criterion, random_state=seed, verbose=int(sys.stderr.isatty())
    )


def _print_held_out_score(model: Any, training: Training, full: bool, seed: int) -> None:
    """Fit `model` on some rows and score it on others. The saved model has seen them all."""
    table, y, weights = training.table, training.y, training.weights
    rows = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    if len(rows) < FEWEST_ROWS_TO_SCORE:
        print_field("Held out", f"no score, since there are fewer than {FEWEST_ROWS_TO_SCORE} rows")
        return
    n_held = len(rows) // 5
    n_used = len(rows) - n_held if full else min(len(rows) - n_held, max(QUICK_SCORE_ROWS, n_held))
    order = np.random.default_rng(seed).permutation(rows)
    held, used = np.sort(order[:n_held]), np.sort(order[n_held : n_held + n_used])

    model.fit(table.take(used), y.take(used), sample_weight=None if weights is None else weights[used])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnseenCategoryWarning)  # the saved model has seen them
        predicted = model.predict(table.take(held))
    columns = y.take(held).to_numpy(), predicted, np.ones(n_held) if weights is None else weights[held]
    more = " (--full-score uses all)" if n_held + n_used < len(rows) else ""
    fitted = f"by a second model fitted on {n_used:,} of the others{more}"
    print_field("Held out", f"{_measure(training.classifies, *columns)} on {n_held:,} rows, {fitted}")

    new = ~_repeats(table, held, used)
    if 1 < new.sum() <= 0.95 * n_held:
        score = _measure(training.classifies, *(column[new] for column in columns))
        print_field("New rows", f"{score} on the {new.sum():,} of those that repeat no training row")


def _repeats(table: pa.Table, rows: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Which of `rows` equal, in every column, one of the rows `among`."""
    both = np.concatenate([rows, among])
    groups = np.zeros(len(both), np.int64)
    for column in table.columns:
        values = column.take(both).combine_chunks()
        codes = values.dictionary_encode().indices.cast(pa.int64()).fill_null(-1).to_numpy() + 1
        pairs = pa.array(groups * (codes.max() + 1) + codes).dictionary_encode()
        groups = pairs.indices.to_numpy().astype(np.int64)
        if len(pairs.dictionary) == len(both):
            break
    return np.isin(groups[: len(rows)], groups[len(rows) :])


def _measure(classifies: bool, actual: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> str:
    if not classifies:
        r2 = metrics.r2_score(actual, predicted, sample_weight=weights)
        error = metrics.root_mean_squared_error(actual, predicted, sample_weight=weights)
        return f"R2 {r2:.3f}, RMSE {error:.4g}"
    sizes = np.bincount(np.unique(actual, return_inverse=True)[1], weights)
    accuracy = np.average(actual == predicted, weights=weights)
    return f"accuracy {accuracy:.1%} (the commonest class has {sizes.max() / sizes.sum():.1%})"
