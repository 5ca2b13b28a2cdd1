"""X, read afresh at fit or against a stored schema.

Callers first pass foreign tensors through `foreign.adopt`. A matrix of plain numbers is not copied, and is
scanned only if it holds 64-bit integers. Anything else is taken apart into vectors, encoded, and stacked.
"""

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from gpu_dtree.arrays import Array, device_of, on_device, release_idle_memory
from gpu_dtree.data import frames
from gpu_dtree.data.encoding import describe, encode, holds_numbers, stack
from gpu_dtree.data.matrices import as_matrix, as_plain_numbers
from gpu_dtree.data.names import check_names, declared_nominal, is_from_dtype
from gpu_dtree.data.precision import columns_with_huge_integers
from gpu_dtree.data.schema import Column, ColumnKind, Schema
from gpu_dtree.data.spelling import read_spelt_numbers
from gpu_dtree.data.table import Table
from gpu_dtree.data.vectors import Vector, read_vector

MAX_COLUMNS = 1 << 20
"""A sorted column's number shares 32 bits with the random rank that breaks ties."""


def read_table(X: Any, categorical_features: Any = "from_dtype", first_column: int = 0) -> Table:
    """X at fit: settle the kind and the categories of each column, and encode it.

    If X is a part of an array, its columns are named from `first_column` on.
    """
    with device_of(X):
        if on_device(X):
            release_idle_memory()
        source = _Source(X)
        names = source.names or [f"x{first_column + index}" for index in range(source.n_columns)]
        nominal = declared_nominal(categorical_features, names)
        columns = [Column(name, source.plain_kind) for name in names]
        huge = False if source.numbers is None else columns_with_huge_integers(source.numbers)
        vectors = {}
        for index in source.columns_to_encode(nominal | huge):
            vector = source.vector(index, names[index], keep_text=nominal[index], at_fit=True)
            if nominal[index]:
                vector = _as_nominal(vector, names[index])
            elif (
                vector.kind == "nominal" and not is_from_dtype(categorical_features) and holds_numbers(vector)
            ):
                vector = vector.parsed() or vector
            columns[index] = describe(vector, names[index])
            if source.numbers is None or _needs_encoding(columns[index]):
                vectors[index] = vector
        return source.table(vectors, tuple(columns))


def read_table_as(
    X: Any,
    schema: Schema,
    *,
    by_name: bool = True,
    model: str = "the model",
    unseen_as_missing: bool = False,
    wanted: Container[int] | None = None,
) -> Table:
    """X at predict, encoded as `schema` says.

    A frame must have the schema's names; without `by_name` it may have others, but not the same ones in
    another order. `model` is for error messages. `unseen_as_missing` is for a table that will be fitted on.
    With `wanted`, at least one column, a frame's others are not read and may come to hold anything.
    """
    with device_of(X):
        source = _Source(X)
        if source.names is not None:
            check_names(source.names, [column.name for column in schema], strict=by_name)
        if source.n_columns != len(schema):
            raise ValueError(
                f"X has {source.n_columns} features, but {model} is expecting {len(schema)} features as "
                "input. Give X the columns of fit, in their order."
            )
        vectors = {}
        for index in source.columns_to_encode(np.array(list(map(_needs_encoding, schema)))):
            if source.numbers is None and wanted is not None and index not in wanted:
                continue
            name, keep_text = schema[index].name, schema[index].kind not in ("numeric", "boolean")
            vectors[index] = source.vector(index, name, keep_text, at_fit=False)
        return source.table(vectors, schema, unseen_as_missing)


class _Source:
    """A frame or a matrix, with its columns at hand."""

    def __init__(self, X: Any) -> None:
        if frames.is_lazy(X):
            raise ValueError("X is a lazy frame. Collect it first; for Dask, see gpu_dtree.dask.")
        labels = frames.column_labels(X)
        self.names = None if labels is None else [str(label) for label in labels]
        self.data = as_matrix(X) if labels is None else X
        self.n_columns = _check_shape(self.data.shape)
        self.numbers: Array = as_plain_numbers(self.data) if labels is None else frames.uniform_matrix(X)
        """The whole of X, if it is plain numbers."""
        self.series = frames.frame_series(X) if labels and self.numbers is None else None
        self.plain_kind: ColumnKind = "boolean" if labels is None and self.data.dtype == bool else "numeric"

    def columns_to_encode(self, special: np.ndarray) -> Sequence[int]:
        return range(self.n_columns) if self.numbers is None else np.flatnonzero(special).tolist()

    def vector(self, index: int, name: str, keep_text: bool, at_fit: bool) -> Vector:
        subject = f"column {name!r} of X"
        if self.series is not None:
            vector = frames.read_series(self.series[index], subject, used_only=not at_fit)
        else:
            matrix: Array = self.data if self.numbers is None else self.numbers
            values = matrix[:, [index]].toarray()[:, 0] if sparse.issparse(matrix) else matrix[:, index]
            vector = read_vector(values, subject)
        return vector if keep_text else read_spelt_numbers(vector, subject, self.series is not None, at_fit)

    def table(self, vectors: dict[int, Vector], schema: Schema, unseen_as_missing: bool = False) -> Table:
        wide = on_device(self.numbers) and not np.can_cast(self.numbers.dtype, np.float32)
        encoded = {i: encode(vector, schema[i], unseen_as_missing, wide) for i, vector in vectors.items()}
        if not encoded:
            return Table(self.numbers, schema)
        if self.numbers is None:
            filler = next(iter(encoded.values()))
            return Table(stack([encoded.get(i, filler) for i in range(len(schema))]), schema)
        if sparse.issparse(self.numbers):
            return Table(_replace_sparse_columns(self.numbers, encoded), schema)
        return Table(
            stack([encoded[i] if i in encoded else self.numbers[:, i] for i in range(len(schema))]), schema
        )


def _check_shape(shape: tuple[int, int]) -> int:
    for count, noun, hint in (shape[1], "feature", "column"), (shape[0], "sample", "row"):
        if count == 0:
            raise ValueError(
                f"X has 0 {noun}(s) (shape={tuple(shape)}) while a minimum of 1 is required. "
                f"Pass at least one {hint}."
            )
    if shape[1] > MAX_COLUMNS:
        raise ValueError(f"X has {shape[1]:,} columns, past the limit of {MAX_COLUMNS:,}. Drop some.")
    return shape[1]


def _as_nominal(vector: Vector, name: str) -> Vector:
    if vector.kind in ("datetime", "duration"):
        raise ValueError(
            f"categorical_features lists column {name!r}, which holds {vector.kind} values. "
            "Convert it to text, or leave it off the list."
        )
    return replace(vector.coded(), kind="nominal", declared=True)


def _needs_encoding(column: Column) -> bool:
    return column.kind not in ("numeric", "boolean") or column.offset != 0


def _replace_sparse_columns(matrix: Any, columns: dict[int, np.ndarray]) -> Any:
    order = np.arange(matrix.shape[1])
    order[list(columns)] = matrix.shape[1] + np.arange(len(columns))
    return sparse.hstack([matrix, sparse.csr_array(stack(list(columns.values())))], format="csr")[:, order]
