"""Reading the X of a warm start, which may have categories that the kept trees never saw."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpu_dtree.data.features import read_table, read_table_as
from gpu_dtree.data.schema import Column, Schema
from gpu_dtree.data.table import Table
from gpu_dtree.model.categories import merge_columns, needed_schema


def read_widened(X: Any, schema: Schema, by_name: bool) -> Table:
    """X as `schema` says, once the categories that it lacks are added. Other columns are refused."""
    read_table_as(X, needed_schema(schema, []), by_name=False)
    found = read_table(X, np.array([column.kind == "nominal" for column in schema])).schema
    try:
        widened = tuple(map(_widen_column, schema, found))
    except ValueError as error:
        raise ValueError(
            f"X does not suit the trees that warm_start keeps: {error}. "
            "Make it like that of the first fit, or set warm_start=False."
        ) from None
    return read_table_as(X, schema if widened == schema else widened, by_name=by_name)


def _widen_column(old: Column, new: Column) -> Column:
    needs_offset = new.offset and not old.offset  # which the kept trees' thresholds cannot be given
    if old.kind == "nominal" or old.n_withheld or needs_offset:
        return merge_columns(old, replace(new, name=old.name))
    return old
