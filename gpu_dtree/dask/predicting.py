"""Lazy predictions, a partition of rows at a time."""

import copy
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client
from sklearn.utils.validation import check_is_fitted

from gpu_dtree.arrays import Array, namespace_of
from gpu_dtree.dask.partitions import split_rows
from gpu_dtree.estimators.base import Classifier, TreeModel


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


def _map_rows(
    model: TreeModel, method: str, X: Any, shape: tuple[int, ...], dtype: np.dtype, client: Client | None
) -> da.Array:
    if not dask.is_dask_collection(X) or getattr(X, "ndim", None) != 2:
        raise ValueError(f"X must be a 2-D Dask array or a Dask frame. For other input, call model.{method}.")
    parts, lengths = split_rows(X)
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
