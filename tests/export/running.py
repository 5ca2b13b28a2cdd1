"""Runs exports in other tools, with a pandas frame stored as a user would store it."""

import sqlite3

import numpy as np
import pandas as pd
import pytest


def in_sqlite(expression, frame):
    stored = frame.reset_index(drop=True)
    for name, column in frame.items():
        if column.dtype.kind in "Mm":
            write = (lambda time: time.isoformat()) if column.dtype.kind == "M" else (lambda time: time.value)
            stored[name] = pd.Series(
                [None if pd.isna(time) else write(time) for time in column], dtype=object
            )
    connection = sqlite3.connect(":memory:")
    try:
        stored.to_sql("t", connection, index=False, dtype=dict.fromkeys(frame, ""))
        return [row[0] for row in connection.execute(f"SELECT {expression} FROM t")]
    finally:
        connection.close()


def in_duckdb(expression, frame):
    """Gaps in a NumPy float column arrive as NaN, and all others as NULL."""
    duckdb, pyarrow = pytest.importorskip("duckdb"), pytest.importorskip("pyarrow")
    columns = {
        name: pyarrow.array(column.to_numpy() if column.dtype in (np.float32, np.float64) else column)
        for name, column in frame.items()
    }
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register("t", pyarrow.table(columns | {"row number": np.arange(len(frame))}))
        return [
            row[0] for row in connection.sql(f'SELECT {expression} FROM t ORDER BY "row number"').fetchall()
        ]


def run_sql(model, frame, dialect, **options):
    pytest.importorskip("sqlglot")
    expression = model.to_sql(dialect, duration_unit="ns", **options)
    return {"sqlite": in_sqlite, "duckdb": in_duckdb}[dialect](expression, frame)


def onnx_input(column, kind, missing_text):
    if kind == "tensor(string)":
        return column.astype(object).fillna(missing_text).to_numpy()
    if column.dtype.kind in "Mm":
        times = (column.dt.tz_convert(None) if getattr(column.dtype, "tz", None) else column).to_numpy()
        if kind == "tensor(int64)":
            return times.astype(f"{times.dtype.kind}8[ns]").view(np.int64)
        whole = times.astype(f"{times.dtype.kind}8[us]")
        return whole.view(np.int64) + (times - whole) / np.timedelta64(1, "us")
    if kind == "tensor(int64)":
        return np.array([-(2**63) if pd.isna(each) else each for each in column.astype(object)], np.int64)
    return column.astype("Float64").to_numpy(np.float64, na_value=np.nan)


def run_onnx(model, X, missing_text=""):
    """Every output of the model."""
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    exported = model.to_onnx(missing_text=missing_text)
    onnx.checker.check_model(exported, full_check=True)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 2
    session = runtime.InferenceSession(exported.SerializeToString(), options)
    if isinstance(X, np.ndarray):
        return session.run(None, {"X": X.astype(np.float64)})
    inputs = {each.name: onnx_input(X[each.name], each.type, missing_text) for each in session.get_inputs()}
    return session.run(None, {name: values.reshape(-1, 1) for name, values in inputs.items()})


def predict_in(tool, model, frame):
    if tool == "onnx":
        return run_onnx(model, frame, missing_text="<missing>")[0].tolist()
    return run_sql(model, frame, tool)
