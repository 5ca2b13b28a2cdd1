"""Reading the arguments that the estimators do not have."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from gpu_dtree.arrays import Array, device_of, namespace_of
from gpu_dtree.backends import select_backend
from gpu_dtree.backends.median.backend import for_criterion
from gpu_dtree.backends.protocol import Backend
from gpu_dtree.criteria import FOR_CLASSES, FOR_NUMBERS, SYNONYMS, spellings
from gpu_dtree.data import frames
from gpu_dtree.data.encoding import describe, encode, stack
from gpu_dtree.data.features import read_table, read_table_as
from gpu_dtree.data.foreign import adopt
from gpu_dtree.data.matrices import as_array
from gpu_dtree.data.schema import Schema
from gpu_dtree.data.table import Table, Targets
from gpu_dtree.data.targets import Classes, read_targets
from gpu_dtree.growth.roots import check_limits
from gpu_dtree.params import GrowthParams

_CRITERIA = spellings(FOR_CLASSES) + spellings(FOR_NUMBERS)


def read_params(criterion: Any, min_samples_leaf: Any = 1, n_rows: int = 1) -> GrowthParams:
    if not isinstance(criterion, str) or criterion not in _CRITERIA:
        raise ValueError(f"criterion must be one of {', '.join(map(repr, _CRITERIA))}, not {criterion!r}.")
    if not isinstance(min_samples_leaf, Integral) or min_samples_leaf < 1:
        raise ValueError(f"min_samples_leaf must be a whole number of at least 1, not {min_samples_leaf!r}.")
    name = SYNONYMS.get(criterion, criterion)
    return GrowthParams(name, min_samples_leaf=min(int(min_samples_leaf), n_rows))


def read_backend(device: str, table: Table, params: GrowthParams) -> Backend:
    return for_criterion(select_backend(device, table), params)


def read_columns(X: Any, categorical_features: Any = "from_dtype") -> Table:
    """A table as the estimators take it, or a vector as a table of one column."""
    if frames.is_series(X):
        name = getattr(X, "name", None)
        vector = frames.read_series(X, "x")
        if not len(vector.values):
            raise ValueError("x has no rows. Pass at least one.")
        column = describe(vector, "x" if name is None or name == "" else str(name))
        return Table(stack([encode(vector, column)]), (column,))
    matrix, is_vector = _as_matrix(X)
    table = read_table(matrix, categorical_features)
    return replace(table, schema=(replace(table.schema[0], name="x"),)) if is_vector else table


def read_columns_as(X: Any, schema: Schema, by_name: bool, wanted: set[int]) -> Table:
    """Other rows of what `read_columns` read. Only the `wanted` columns are sure to be filled in."""
    if frames.is_series(X) and len(schema) == 1:
        return Table(stack([encode(frames.read_series(X, "x"), schema[0])]), schema)
    return read_table_as(_as_matrix(X)[0], schema, by_name=by_name, model="the Splitter", wanted=wanted)


def read_y(
    y: Any, table: Table, params: GrowthParams, sample_weight: Any = None, one_output: bool = False
) -> tuple[Targets, Classes]:
    check_limits(table)
    targets, classes = read_targets(adopt(y), table.n_rows, params.criterion, adopt(sample_weight))
    n_outputs = targets.values.shape[1]
    if one_output and n_outputs > 1:
        raise ValueError(f"y has {n_outputs} columns, but this takes one. Call it once for each.")
    check_limits(table, n_outputs)
    return targets, classes


def read_nodes(node_of_row: Any, n_rows: int, limit: int) -> tuple[Array | None, int]:
    """The node of each row, and how many nodes that makes."""
    nodes = None if node_of_row is None else as_array(adopt(node_of_row), "node_of_row")
    if nodes is None:
        return None, 1
    if nodes.shape != (n_rows,):
        raise ValueError(f"node_of_row has shape {nodes.shape}. Give it one entry for each of {n_rows} rows.")
    if nodes.dtype.kind not in "iub" or np.ma.is_masked(nodes):
        raise ValueError("node_of_row must hold integers, with none missing. Use -1 to leave a row out.")
    with device_of(nodes):
        least, greatest = int(nodes.min()), int(nodes.max())
        if least < -1 or greatest >= limit:
            raise ValueError(
                f"node_of_row holds {least if least < -1 else greatest:,}, but must be from 0 to "
                f"{limit - 1:,}, or -1 to leave a row out. Renumber the nodes."
            )
        return namespace_of(nodes).asarray(nodes, dtype=np.int32), greatest + 1


def _as_matrix(X: Any) -> tuple[Any, bool]:
    """X with two dimensions, and whether it had one."""
    if sparse.issparse(X) or frames.is_lazy(X) or frames.column_labels(X) is not None:
        return X, False
    X = as_array(X, "X")
    return (X[:, None], True) if X.ndim == 1 else (X, False)
