"""The rows that a forest's trees were grown on, and the score on the rows that they were not."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from gpu_dtree.arrays import Array, device_of, to_host
from gpu_dtree.backends import select_backend
from gpu_dtree.backends.protocol import Backend
from gpu_dtree.data.table import Targets
from gpu_dtree.data.weights import total_weights
from gpu_dtree.estimators.job import Job
from gpu_dtree.growth.sampling import Bagger
from gpu_dtree.model.tree import Tree

MOST_DRAWS = 1 << 30


@dataclass(frozen=True, eq=False)
class Bags:
    """What it takes, besides a tree's seed, to draw its rows again."""

    n_rows: int
    n_draws: int | None = None
    """None without a bootstrap."""
    weights: Array | None = None
    mixed: bool = False
    """Whether a warm start left older trees that were drawn in some other way."""

    @classmethod
    def of(cls, job: Job) -> "Bags":
        if job.bootstrap is None:
            return cls(job.table.n_rows)
        weights = job.targets.weights
        with device_of(weights):  # a copy, since the array may be the caller's own
            return cls(job.table.n_rows, job.bootstrap.n_draws, None if weights is None else weights.copy())

    def __reduce__(self) -> tuple[Any, ...]:
        return Bags, (self.n_rows, self.n_draws, self._host_weights(), self.mixed)

    def after(self, earlier: "Bags") -> "Bags":
        """These bags, for a forest that also keeps trees from `earlier`."""
        same = (self.n_rows, self.n_draws) == (earlier.n_rows, earlier.n_draws)
        same = same and np.array_equal(self._host_weights(), earlier._host_weights())  # type: ignore[arg-type]
        return replace(self, mixed=earlier.mixed or not same)

    def rows(self, seeds: Sequence[int]) -> list[np.ndarray]:
        """The row numbers that each seed draws, repeats included."""
        if self.n_draws is None:
            return [np.arange(self.n_rows, dtype=np.int32) for _ in seeds]
        bagger = Bagger(np, self.n_rows, self._host_weights(), self.n_draws)
        return [bagger.rows(seed).astype(np.int32) for seed in seeds]

    def _host_weights(self) -> np.ndarray | None:
        return None if self.weights is None else to_host(self.weights)


def count_draws(max_samples: Any, targets: Targets) -> int:
    """The size of a bag. A fraction is one of the total weight."""
    n_rows = len(targets.values)
    if max_samples is None:
        return n_rows
    counted = isinstance(max_samples, Integral)
    total = n_rows if counted or targets.weights is None else float(total_weights(targets.weights)[0])
    size = max_samples if counted else max_samples * total
    if size > MOST_DRAWS:
        raise ValueError(
            f"max_samples={max_samples} asks for more than {MOST_DRAWS} rows a tree. Pass a smaller integer; "
            "a float is a multiple of the total weight."
        )
    n_draws = max(1, int(size))
    if not counted and n_draws < max(10, n_rows ** (1 / 3)):
        warnings.warn(
            f"max_samples={max_samples} of a total weight of {total:g} gives each tree only {n_draws} rows. "
            "Pass an integer to set their number.",
            stacklevel=5,
        )
    return n_draws


def out_of_bag(job: Job, trees: list[Tree], seeds: Sequence[int], oob_score: Any) -> dict[str, Any]:
    """The `oob_` attributes. A row that every tree drew has NaN for a prediction, and is not scored."""
    backend = select_backend(job.device, job.table, len(trees), predicting=True)
    with backend.session():
        means = _out_of_bag_means(backend, job, trees, seeds)
    scored = ~np.isnan(means[:, 0, 0])
    if not scored.all():
        warnings.warn(
            f"Some inputs do not have OOB scores: {np.count_nonzero(~scored)} rows are in every tree's bag, "
            "and oob_score_ leaves them out. Raise n_estimators.",
            stacklevel=4,
        )
    if job.targets.n_classes:
        name, shown = "oob_decision_function_", means.transpose(0, 2, 1)
        predicted, metric = means[scored].argmax(axis=2), _accuracy
    else:
        name, shown = "oob_prediction_", means[:, :, 0]
        predicted, metric = shown[scored], r2_score
    truth = to_host(job.targets.values)[scored]
    if truth.shape[1] == 1:
        shown, predicted, truth = shown[..., 0], predicted[:, 0], truth[:, 0]
    score = (oob_score if callable(oob_score) else metric)(truth, predicted) if len(truth) else np.nan
    return {name: shown, "oob_score_": score}


def _out_of_bag_means(backend: Backend, job: Job, trees: list[Tree], seeds: Sequence[int]) -> np.ndarray:
    """Holds its device arrays in a frame of its own, and in no closure, for a failed session to release."""
    assert job.bootstrap is not None
    weights = None if job.targets.weights is None else backend.asarray(job.targets.weights)
    use = partial(_left_out, Bagger(backend.xp, job.table.n_rows, weights, job.bootstrap.n_draws), seeds)
    return to_host(backend.predictor(trees).mean_value(job.table, n_threads=job.n_threads, use=use))


def _left_out(bagger: Bagger, seeds: Sequence[int], tree: int) -> Array:
    return bagger.counts(seeds[tree]) == 0


def _accuracy(truth: np.ndarray, predicted: np.ndarray) -> float:
    """The share of rows with every output right."""
    return float((truth == predicted).reshape(len(truth), -1).all(axis=1).mean())
