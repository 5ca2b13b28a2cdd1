"""pandas, Polars, Arrow and cuDF frames and series, as vectors."""

from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies as libraries

from gpu_dtree.data.categoricals import read_arrow, read_pandas, read_polars
from gpu_dtree.data.precision import FLOAT64_WHOLE
from gpu_dtree.data.table import VALUE_DTYPES
from gpu_dtree.data.vectors import Vector, read_vector


def column_labels(data: Any) -> list[Any] | None:
    """A frame's column names, which may repeat and need not be strings. None for anything else."""
    if _is_arrow(data, "Table", "RecordBatch"):
        return list(data.column_names)
    if libraries.is_pandas_like_dataframe(data) or libraries.is_into_dataframe(data):
        return list(data.columns)
    return None


def is_lazy(data: Any) -> bool:
    """Whether `data` is a query that has yet to be run."""
    tests = libraries.is_polars_lazyframe, libraries.is_duckdb_relation, libraries.is_dask_dataframe
    return any(test(data) for test in tests)


def is_series(data: Any) -> bool:
    return libraries.is_into_series(data) or _is_arrow(data, "Array")


def uniform_matrix(frame: Any) -> np.ndarray | None:
    """The array behind a pandas frame whose columns all have one plain numeric type, or None."""
    if not libraries.is_pandas_dataframe(frame):
        return None
    first, *others = frame.dtypes
    plain = (
        isinstance(first, np.dtype)
        and first in VALUE_DTYPES
        and all(isinstance(each, np.dtype) and each == first for each in others)
    )
    return frame.to_numpy() if plain else None


def frame_series(frame: Any) -> list[Any]:
    """The columns, by position: narwhals takes no frame in which a name repeats."""
    if _is_arrow(frame, "Table", "RecordBatch"):
        return list(frame.columns)
    if libraries.is_pandas_like_dataframe(frame):
        return [series for _, series in frame.items()]
    if libraries.is_polars_dataframe(frame):
        return frame.get_columns()
    return [series.to_native() for series in nw.from_native(frame, eager_only=True).iter_columns()]


def read_series(native: Any, subject: str, used_only: bool = False) -> Vector:
    """One column of a frame, or a series. `subject` names it in errors.

    With `used_only`, categories that no row has may be left out, and their order is not kept.
    """
    if libraries.is_cudf_series(native):
        return _read_cudf(native, subject, used_only)
    if libraries.is_pandas_series(native):
        pandas = libraries.get_pandas()
        if isinstance(native.dtype, np.dtype | pandas.SparseDtype):
            return read_vector(native.to_numpy(), subject)
        if isinstance(native.dtype, pandas.CategoricalDtype):
            return read_pandas(native, used_only)
        if isinstance(native.dtype, pandas.PeriodDtype):
            return read_vector(native.dt.start_time.to_numpy(), subject)
        if isinstance(native.dtype, pandas.ArrowDtype):
            native = libraries.get_pyarrow().array(native)
    if used_only and libraries.is_polars_series(native):
        # Even asking an Enum for its type copies all its categories.
        polars = libraries.get_polars()
        native = native.to_frame().with_columns(polars.col(polars.Enum).cast(polars.String)).to_series()
    if _is_arrow(native, "Array"):
        native = libraries.get_pyarrow().chunked_array([native])
    series = nw.from_native(native, series_only=True)
    dtype = series.dtype
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        if series.implementation.is_pyarrow():
            return read_arrow(native, subject, used_only)
        return read_polars(native) if series.implementation.is_polars() else read_pandas(native, used_only)
    if dtype == nw.Unknown and series.null_count() == len(series):
        return Vector("nominal", np.full(len(series), -1, np.int8), [])
    if dtype.is_nested():
        raise ValueError(f"Found nested values ({dtype}) in {subject}. Flatten the column or leave it out.")
    if dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        return _read_wide_numbers(series, subject)
    if (dtype.is_integer() or dtype == nw.Boolean) and series.null_count():
        filled = series.fill_null(False if dtype == nw.Boolean else 0)
        return replace(read_vector(filled.to_numpy(), subject), masked=series.is_null().to_numpy())
    vector = read_vector(series.to_numpy(), subject)
    return replace(vector, time_zone=dtype.time_zone) if isinstance(dtype, nw.Datetime) else vector


def _read_cudf(series: Any, subject: str, used_only: bool) -> Vector:
    """Numbers and codes stay on the GPU. CuPy has no times or decimals, so those go by way of Arrow."""
    if series.dtype.name in ("category", "str", "string", "object"):
        return read_pandas(series, used_only)
    if series.dtype.kind not in "biuf":
        return read_series(series.to_arrow(), subject, used_only)
    if not series.null_count:
        return read_vector(series.values, subject)
    if series.dtype.kind == "f":  # with NumPy's type, `values` has NaN for null
        return read_vector(series.astype(getattr(series.dtype, "numpy_dtype", series.dtype)).values, subject)
    filled = series.fillna(False if series.dtype.kind == "b" else 0)
    return replace(read_vector(filled.values, subject), masked=series.isna().values)


def _read_wide_numbers(series: nw.Series[Any], subject: str) -> Vector:
    """Decimals and 128-bit integers, which NumPy lacks."""
    # A decimal goes by way of text, since Arrow's own cast can miss the nearest float.
    floats = (series.cast(nw.String) if series.dtype == nw.Decimal else series).cast(nw.Float64).to_numpy()
    n_floats = len(np.unique(floats))  # NaN counts once, as null does
    may_merge = (np.abs(floats) >= FLOAT64_WHOLE).any() or n_floats < series.n_unique()
    return read_vector(np.array(series.to_list(), object) if may_merge else floats, subject)


def _is_arrow(data: Any, *class_names: str) -> bool:
    pyarrow = libraries.get_pyarrow()
    return pyarrow is not None and isinstance(data, tuple(getattr(pyarrow, name) for name in class_names))
