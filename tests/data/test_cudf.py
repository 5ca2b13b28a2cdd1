"""cuDF frames and series, through a stand-in."""

import importlib
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from gpu_dtree import DecisionTreeClassifier
from gpu_dtree.arrays import on_device, to_host
from gpu_dtree.data.features import read_table, read_table_as
from gpu_dtree.data.foreign import adopt, on_host
from gpu_dtree.data.names import target_names
from gpu_dtree.data.targets import read_targets
from gpu_dtree.data.unseen import UnseenCategoryWarning

FRAME = pd.DataFrame(
    {
        "day": pd.to_datetime(["2020-01-01", None, "2021-05-05", "2020-01-01"]),
        "float": np.float32([0.1, np.nan, 1e-45, 2]),
        "nullable float": pd.array([0.1, None, 3, 2], "Float64"),
        "integer": [4, 3, 2, 1],
        "huge": pd.array([2**60 + 1, None, 2**60, 2**60 + 2], "Int64"),
        "flag": pd.array([True, None, False, True]),
        "text": pd.array(["oak", None, "ash", "oak"], "string"),
        "nominal": pd.Categorical([7, 5, None, 7], [9, 7, 5]),
        "ordinal": pd.Categorical(["L", None, "S", "S"], ["S", "M", "L"], ordered=True),
        "price": pd.array(
            [Decimal("0.10"), None, Decimal(2), Decimal(3)], pd.ArrowDtype(pa.decimal128(5, 2))
        ),
    }
)


@pytest.fixture
def cudf(cuda, monkeypatch):
    module = importlib.import_module("tests.data.fake_cudf")
    monkeypatch.setattr(module, "cp", cuda)
    monkeypatch.setitem(sys.modules, "cudf", module)
    return module


@pytest.mark.parametrize("listed", ["from_dtype", ["huge", "flag", "float"]])
def test_a_frame_is_read_as_pandas_is_and_stacked_on_the_device(cudf, listed):
    expected, table = read_table(FRAME, listed), read_table(adopt(cudf.DataFrame(FRAME)), listed)
    assert table.on_device
    assert table.schema == expected.schema
    assert_array_equal(to_host(table.values), expected.values)
    for rows in slice(None), slice(1), slice(1, 2):
        again = read_table_as(cudf.DataFrame(FRAME[rows]), expected.schema)
        assert_array_equal(to_host(again.values), expected.values[rows])


def test_unseen_text_is_counted(cudf):
    schema = read_table(FRAME[["text"]]).schema
    with pytest.warns(UnseenCategoryWarning, match="2 rows .* 'yew'"):
        table = read_table_as(cudf.DataFrame({"text": ["yew", "oak", "yew"]}), schema)
    assert_array_equal(to_host(table.values)[:, 0], [2, 1, 2])


@pytest.mark.parametrize("dtype", ["category", "string"])
def test_text_labels(cudf, dtype):
    y = cudf.Series(pd.Series(["oak", "ash", "oak"], dtype=dtype, name="tree"))
    targets, (classes,) = read_targets(adopt(y), 3, "gini")
    assert on_device(targets.values)
    assert (classes.tolist(), targets.values.tolist()) == (["ash", "oak"], [[1], [0], [1]])
    assert on_host(y).tolist() == ["oak", "ash", "oak"]
    assert target_names(y, 1) == ("tree",)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("dtype", ["category", "Int64", "float64"])
def test_a_null_target_is_refused(cudf, dtype, criterion):
    with pytest.raises(ValueError, match="missing"):
        read_targets(adopt(cudf.Series(pd.Series([1, None], dtype=dtype))), 2, criterion)


def test_fit_and_predict(cudf, device):
    X, y = cudf.DataFrame(FRAME), cudf.Series(pd.Categorical(list("abca")))
    model = DecisionTreeClassifier(device=device).fit(X, y)
    assert model.predict(X).tolist() == model.predict(FRAME).tolist() == list("abca")
