"""Forests on a Dask cluster: every worker gets all the rows and a share of the trees."""

import copy
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpu_dtree.arrays import Array, namespace_of, spans
from gpu_dtree.estimators.base import Classifier, TreeModel
from gpu_dtree.estimators.executor import Executor
from gpu_dtree.estimators.forest import BaseForest
from gpu_dtree.estimators.prepared import PreparedFit
from gpu_dtree.model.tree import Tree

try:
    import dask
    import dask.array as da
    from distributed import Client, as_completed, get_client
except ImportError as error:
    raise ImportError(f'gpu_dtree.dask needs the dask extra: pip install ".[dask]". {error}') from error

__all__ = ["fit", "predict", "predict_proba"]

Forest = TypeVar("Forest", bound=BaseForest)

_SENDINGS = 3
"""How often the rows are sent before giving up on a cluster that keeps losing every copy."""


def fit(forest: Forest, X: Any, y: Any, sample_weight: Any = None, *, client: Client | None = None) -> Forest:
    """Fit `forest` in place on the client's workers, and return it. It is the forest that `fit` gives.

    X, y and the weights may be Dask collections. They must fit in this process and in each worker.
    """
    if not isinstance(forest, BaseForest):
        raise TypeError(
            f"gpu_dtree.dask.fit takes a gpu_dtree forest, not a {type(forest).__name__}. Call its own fit."
        )
    client = client or get_client()
    X, y, sample_weight = (
        client.compute(data, sync=True) if dask.is_dask_collection(data) else data
        for data in (X, y, sample_weight)
    )
    executor = Executor()
    executor.grow = partial(_grow_on, client)  # type: ignore[method-assign]
    return forest._fit_with(executor, X, y, sample_weight)


def predict(model: TreeModel, X: Any, *, client: Client | None = None) -> da.Array:
    """A lazy Dask array of predictions, with a chunk for each partition of the Dask array or frame X.

    With a `client`, the model goes straight to its workers rather than into the task graph.
    """
    check_is_fitted(model)
    dtype = model._label_dtype() if isinstance(model, Classifier) else np.dtype(np.float64)
    return _map_rows(model, "predict", X, () if model.n_outputs_ == 1 else (model.n_outputs_,), dtype, client)


def predict_proba(model: Classifier, X: Any, *, client: Client | None = None) -> da.Array:
    """As `predict`, for the class shares of a classifier with one output."""
    check_is_fitted(model)
    if not isinstance(model, Classifier) or model.n_outputs_ != 1:
        raise ValueError("gpu_dtree.dask.predict_proba needs a classifier with one output. Use predict.")
    return _map_rows(model, "predict_proba", X, (len(model.classes_),), np.dtype(np.float64), client)


def _grow_on(client: Client, prepared: PreparedFit, seeds: Sequence[int]) -> tuple[list[Tree], str]:
    """`PreparedFit.grow` on a cluster. The scheduler hands a dead worker's share to another."""
    grown: dict[int, Tree] = {}
    devices: set[str] = set()
    with prepared.progress_bar(len(seeds)) as progress:
        for _ in range(_SENDINGS):
            shares = _submit_shares(client, prepared, [seed for seed in seeds if seed not in grown])
            try:
                for future in as_completed(shares, loop=client.loop):
                    trees, device = future.result()
                    grown.update(zip(shares[future], trees, strict=True))
                    devices.add(device)
                    if progress:
                        progress(len(trees) * prepared.table.n_rows)
                return [grown[seed] for seed in seeds], ", ".join(sorted(devices))
            except CancelledError as error:
                cause = error  # the scheduler cancels the tasks whose input it cannot recover
            finally:
                client.cancel(list(shares))
    raise RuntimeError(
        f"The cluster lost the rows or cancelled the work {_SENDINGS} times. See the workers' logs, and "
        "check that each has the memory for all the rows."
    ) from cause


def _submit_shares(client: Client, prepared: PreparedFit, seeds: list[int]) -> dict[Any, list[int]]:
    """One task a worker, so that each sorts once. Returns each future's seeds."""
    client.wait_for_workers(1)
    (remote,) = client.scatter([replace(prepared, verbose=False)], broadcast=True, hash=False)
    workers = list(client.nthreads()) or [None]
    shares = [seeds[span] for span in spans(len(seeds), -(-len(seeds) // len(workers)))]
    return {
        client.submit(
            PreparedFit.grow, remote, share, workers=worker, allow_other_workers=bool(worker), pure=False
        ): share
        for share, worker in zip(shares, workers, strict=False)
    }


def _map_rows(
    model: TreeModel, method: str, X: Any, shape: tuple[int, ...], dtype: np.dtype, client: Client | None
) -> da.Array:
    if not dask.is_dask_collection(X) or getattr(X, "ndim", None) != 2:
        raise ValueError(f"X must be a 2-D Dask array or a Dask frame. For other input, call model.{method}.")
    if isinstance(X, da.Array):
        X = X.rechunk({1: -1})
        parts, lengths = X.to_delayed().ravel(), X.chunks[0]
    else:
        parts, lengths = X.to_delayed(), [np.nan] * X.npartitions
    empty = (namespace_of(X._meta) if dtype.kind in "biuf" else np).empty((0, *shape), dtype)
    model = copy.copy(model)  # the result is lazy, and must not change with a later fit
    if client is None:
        shared = dask.delayed(model, traverse=False)
    else:
        (shared,) = client.scatter([model], broadcast=True, hash=False)
    chunks = [
        da.from_delayed(dask.delayed(_answer)(shared, method, part, empty), (length, *shape), meta=empty)
        for part, length in zip(parts, lengths, strict=True)
    ]
    return da.concatenate(chunks)


def _answer(model: TreeModel, method: str, part: Any, empty: Array) -> Array:
    return getattr(model, method)(part) if part.shape[0] else empty
