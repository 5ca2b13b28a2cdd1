"""Text and categorical series as categories and codes, by each library's own hashing."""

from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies as libraries

from gpu_dtree.data.vectors import Vector, from_categories


def read_categorical(series: nw.Series[Any], subject: str) -> Vector:
    """narwhals does not expose codes, so this works on the native series."""
    native = series.to_native()
    if series.implementation.is_pyarrow():
        return _read_arrow(native.dictionary_encode(), subject)
    if series.implementation.is_polars():
        return _read_polars(native)
    if series.dtype == nw.String:
        codes, categories = native.factorize()
        return from_categories("nominal", categories.tolist(), codes)
    categories, codes = native.cat.categories.tolist(), native.cat.codes.to_numpy()
    return from_categories("ordinal" if native.cat.ordered else "nominal", categories, codes)


def _read_polars(series: Any) -> Vector:
    """Only an Enum has an order that its user chose."""
    polars = libraries.get_polars()
    ordered = series.dtype == polars.Enum
    if not ordered:
        series = series.cast(polars.Enum(series.drop_nulls().unique().cast(polars.String)))
    codes = series.to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
    return from_categories("ordinal" if ordered else "nominal", series.dtype.categories.to_list(), codes)


def _read_arrow(column: Any, subject: str) -> Vector:
    """Each chunk may have its own dictionary, and a dictionary may hold a null."""
    pyarrow = libraries.get_pyarrow()
    chunks = [_without_null_entry(chunk) for chunk in column.chunks]
    joined = pyarrow.chunked_array(chunks, column.type).unify_dictionaries().combine_chunks()
    categories, codes = joined.dictionary.to_pylist(), joined.indices.cast("int32").fill_null(-1).to_numpy()
    if not column.type.ordered:
        return from_categories("nominal", categories, codes)
    if not all(chunk.dictionary.equals(joined.dictionary) for chunk in chunks):
        ordered = _common_order([chunk.dictionary.to_pylist() for chunk in chunks], subject)
        place = {category: index for index, category in enumerate(ordered)}
        categories, codes = ordered, np.array([*map(place.get, categories), -1], np.int32)[codes]
    return from_categories("ordinal", categories, codes)


def _without_null_entry(chunk: Any) -> Any:
    """The same values, with nulls among the indices only. Arrow cannot join the other sort."""
    if not chunk.dictionary.null_count:
        return chunk
    pyarrow = libraries.get_pyarrow()
    kept = chunk.dictionary.is_valid().to_numpy(zero_copy_only=False)
    indices = pyarrow.array(np.cumsum(kept) - 1, chunk.type.index_type, mask=~kept).take(chunk.indices)
    return type(chunk).from_arrays(indices, chunk.dictionary.drop_null(), ordered=chunk.type.ordered)


def _common_order(orders: list[list[Any]], subject: str) -> list[Any]:
    """The one order that agrees with all of `orders`."""
    neighbours = {pair for order in orders for pair in pairwise(dict.fromkeys(order))}
    sorter: TopologicalSorter[Any] = TopologicalSorter({each: () for order in orders for each in order})
    for lower, higher in neighbours:
        sorter.add(higher, lower)
    with suppress(CycleError):
        common = list(sorter.static_order())
        if neighbours.issuperset(pairwise(common)):
            return common
    raise ValueError(
        f"The chunks of {subject} have ordered categories that do not add up to one order. "
        "Give every chunk the same categories, or convert the column to text."
    )
