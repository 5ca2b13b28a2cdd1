"""A forest's predictions and score for the rows that its trees did not draw."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from gpu_dtree.arrays import Array, to_host
from gpu_dtree.backends import select_backend
from gpu_dtree.backends.protocol import Backend
from gpu_dtree.estimators.prepared import PreparedFit
from gpu_dtree.growth.sampling import Bagger
from gpu_dtree.model.tree import Tree


def out_of_bag(
    prepared: PreparedFit, trees: list[Tree], seeds: Sequence[int], oob_score: Any
) -> dict[str, Any]:
    """The `oob_` attributes. A row that every tree drew has NaN for a prediction, and is not scored."""
    backend = select_backend(prepared.device, prepared.table, len(trees), predicting=True)
    with backend.session():
        means = _out_of_bag_means(backend, prepared, trees, seeds)
    scored = ~np.isnan(means[:, 0, 0])
    if not scored.all():
        warnings.warn(
            f"Some inputs do not have OOB scores: {np.count_nonzero(~scored)} rows are in every tree's bag, "
            "and oob_score_ leaves them out. Raise n_estimators.",
            stacklevel=4,
        )
    if prepared.targets.n_classes:
        name, shown = "oob_decision_function_", means.transpose(0, 2, 1)
        predicted, metric = means[scored].argmax(axis=2), _accuracy
    else:
        name, shown = "oob_prediction_", means[:, :, 0]
        predicted, metric = shown[scored], r2_score
    truth = to_host(prepared.targets.values)[scored]
    if truth.shape[1] == 1:
        shown, predicted, truth = shown[..., 0], predicted[:, 0], truth[:, 0]
    score = (oob_score if callable(oob_score) else metric)(truth, predicted) if len(truth) else np.nan
    return {name: shown, "oob_score_": score}


def _out_of_bag_means(
    backend: Backend, prepared: PreparedFit, trees: list[Tree], seeds: Sequence[int]
) -> np.ndarray:
    """Holds its device arrays in a frame of its own, and in no closure, for a failed session to release."""
    assert prepared.bootstrap is not None
    weights = None if prepared.targets.weights is None else backend.asarray(prepared.targets.weights)
    use = partial(
        _left_out, Bagger(backend.xp, prepared.table.n_rows, weights, prepared.bootstrap.n_draws), seeds
    )
    return to_host(backend.predictor(trees).mean_value(prepared.table, n_threads=prepared.n_threads, use=use))


def _left_out(bagger: Bagger, seeds: Sequence[int], tree: int) -> Array:
    return bagger.counts(seeds[tree]) == 0


def _accuracy(truth: np.ndarray, predicted: np.ndarray) -> float:
    """The share of rows with every output right."""
    return float((truth == predicted).reshape(len(truth), -1).all(axis=1).mean())
