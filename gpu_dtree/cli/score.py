"""`gpu-dtree score`: measure a saved model against the true targets in a file."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn import metrics

from gpu_dtree import load
from gpu_dtree.cli.applying import read_for_model
from gpu_dtree.cli.features import respell
from gpu_dtree.cli.terminal import count, listing, per_output, print_field, print_table
from gpu_dtree.cli.training import rows_with_target

MOST_CLASSES_IN_MATRIX = 30


def run(options: Namespace) -> None:
    model = load(options.model).set_params(device=options.device)
    targets = options.target or model.target_names_
    if None in targets or len(targets) != model.n_outputs_:
        raise ValueError(f"Pass --target for each of the model's outputs; it has {model.n_outputs_}.")
    file, table = read_for_model(model, options, also=targets)
    classifies = hasattr(model, "classes_")

    for output, name in enumerate(targets):
        if classifies:
            classes = per_output(model, model.classes_)[output].tolist()
            truth = respell(file[name], classes).cast(pa.string())
        else:
            truth = file[name].numbers()
        used, weights = rows_with_target(file, options, name, truth, table.columns)
        rows, actual = table.filter(used), truth.filter(used).to_numpy()

        n_without = int(file.filled.sum()) - len(actual)
        print_field("Target", f"{name}, in {count(len(actual), 'row')}; {n_without:,} had none")
        if classifies:
            shares = per_output(model, model.predict_proba(rows))[output]
            _print_classification(actual, shares, list(map(str, classes)), weights)
        else:
            _print_regression(actual, model.predict(rows).reshape(len(actual), -1)[:, output], weights)


def _print_regression(actual: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> None:
    for label, metric in (
        ("R2", metrics.r2_score),
        ("RMSE", metrics.root_mean_squared_error),
        ("MAE", metrics.mean_absolute_error),
    ):
        print_field(label, f"{metric(actual, predicted, sample_weight=weights):.4g}")


def _print_classification(actual: Any, shares: np.ndarray, classes: list[str], weights: Any) -> None:
    if unknown := sorted(set(actual).difference(classes)):
        warnings.warn(f"The model has no class {listing(unknown)}. Such rows count as errors.", stacklevel=1)
    labels = classes + unknown
    codes = {label: code for code, label in enumerate(labels)}
    truth, predicted = np.array([codes[label] for label in actual]), shares.argmax(axis=1)
    sizes = np.bincount(truth, weights, len(labels))

    accuracy = metrics.accuracy_score(truth, predicted, sample_weight=weights)
    print_field("Accuracy", f"{accuracy:.1%} (the commonest class has {sizes.max() / sizes.sum():.1%})")
    areas = [
        metrics.roc_auc_score(truth == code, shares[:, code], sample_weight=weights)
        for code in range(len(classes))
        if sizes[code] and np.count_nonzero(sizes) > 1
    ]
    averaged = " (the mean of each class against the rest)" if len(labels) > 2 else ""
    print_field("AUC", f"{np.mean(areas):.4f}{averaged}" if areas else "none: it needs rows of two classes")
    if 1 < len(labels) <= MOST_CLASSES_IN_MATRIX:
        matrix = metrics.confusion_matrix(truth, predicted, labels=range(len(labels)), sample_weight=weights)
        counts = [[f"{size:,.10g}" for size in row[: len(classes)]] for row in matrix]
        print()
        print_table(
            [["true \\ predicted", *classes], *([a, *row] for a, row in zip(labels, counts, strict=True))]
        )
