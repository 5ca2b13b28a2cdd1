"""Text and categorical series as categories and codes, by each library's own hashing.

narwhals does not expose codes, so these take the native series. With `used_only`, categories that no row
has may be left out, and reading a few rows does not depend on how many there are.
"""

from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np
from narwhals import dependencies as libraries

from gpu_dtree.data.distinct import factorize
from gpu_dtree.data.matching import Label
from gpu_dtree.data.schema import ColumnKind
from gpu_dtree.data.vectors import Vector, from_categories


def read_pandas(series: Any, used_only: bool) -> Vector:
    """A pandas or cuDF series. The codes of a cuDF series stay on its GPU."""
    in_cudf = libraries.is_cudf_series(series)
    declared = series.dtype.name == "category"
    if not declared:
        codes, categories = series.factorize()
    else:
        codes, categories = series.cat.codes, series.cat.categories
        codes = codes.astype(np.int32).fillna(-1).values if in_cudf else codes.to_numpy()
        if used_only and len(codes) < len(categories):
            used, codes, _ = factorize(codes, codes < 0)
            categories = categories.take(used)
    listed = (categories.to_pandas() if in_cudf else categories).tolist()
    return from_categories(
        "ordinal" if declared and series.cat.ordered else "nominal", listed, codes, declared
    )


def read_polars(series: Any) -> Vector:
    """Only an Enum has an order that its user chose."""
    polars, dtype = libraries.get_polars(), series.dtype
    ordered = dtype == polars.Enum
    if not ordered:
        series = series.cast(polars.String)
        series = series.cast(polars.Enum(series.drop_nulls().unique(maintain_order=True)))
    codes = series.to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
    categories = series.dtype.categories.to_list()
    return from_categories("ordinal" if ordered else "nominal", categories, codes, dtype != polars.String)


def read_arrow(column: Any, subject: str, used_only: bool) -> Vector:
    """Each chunk may have its own dictionary, and a dictionary may hold a null."""
    declared = libraries.get_pyarrow().types.is_dictionary(column.type)
    column = column if declared else column.dictionary_encode()
    chunks, dictionary = [], None
    for chunk in column.chunks:
        indices = chunk.indices.cast("int64").fill_null(-1).to_numpy()
        if used_only and declared and len(chunk) < len(chunk.dictionary):
            used, indices, _ = factorize(indices, indices < 0)
            chunks.append((_listed(chunk.dictionary.take(used)), [indices]))
            dictionary = None
        elif dictionary is not None and chunk.dictionary.equals(dictionary):
            chunks[-1][1].append(indices)
        else:
            chunks.append((_listed(dictionary := chunk.dictionary), [indices]))
    parts = [from_categories("nominal", listed, np.concatenate(indices)) for listed, indices in chunks]
    orders = [list(dict.fromkeys(part.categories or ())) for part in parts]
    if column.type.ordered and not used_only and len(orders) > 1:
        categories = _common_order(orders, subject)
    else:
        categories = list(dict.fromkeys(each for order in orders for each in order))
    code_of = dict(zip(categories, range(len(categories)), strict=True))
    codes = [
        np.array([*map(code_of.get, part.categories or ()), -1], np.int32)[part.values] for part in parts
    ]
    kind: ColumnKind = "ordinal" if column.type.ordered else "nominal"
    return Vector(kind, np.concatenate([np.empty(0, np.int32), *codes]), categories, declared=declared)


def _listed(dictionary: Any) -> list[Any]:
    """Values that can be hashed. Only pandas can rebuild the intervals that it wrote."""
    if getattr(dictionary.type, "extension_name", None) == "pandas.interval":
        return dictionary.to_pandas().tolist()
    return [Label(each) if isinstance(each, dict | list) else each for each in dictionary.to_pylist()]


def _common_order(orders: list[list[Any]], subject: str) -> list[Any]:
    """The one order that agrees with all of `orders`."""
    neighbours = {pair for order in orders for pair in pairwise(order)}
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
