"""Arrays, lists and sparse matrices as X."""

import tracemalloc
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpu_dtree.arrays import to_host
from gpu_dtree.data.features import read_table, read_table_as
from gpu_dtree.data.schema import Column
from gpu_dtree.data.table import VALUE_DTYPES
from gpu_dtree.data.unseen import UnseenCategoryWarning

nan = np.nan


@pytest.mark.parametrize("dtype", [*VALUE_DTYPES, bool])
def test_plain_numbers_are_not_copied(dtype):
    X = np.ones((6, 4), dtype)[::-2, 1:]
    table = read_table(X)
    assert np.shares_memory(table.values, X)
    assert np.shares_memory(read_table_as(X, table.schema).values, X)
    assert table.values.dtype in VALUE_DTYPES
    assert [column.name for column in table.schema] == ["x0", "x1", "x2"]


def test_plain_numbers_are_not_scanned():
    X = np.broadcast_to(np.float32(np.inf), (10**12, 3))
    assert read_table_as(X, read_table(X).schema).n_rows == 10**12


@pytest.mark.parametrize(
    ("given", "read"), [("f2", "f4"), (">f4", "f4"), (">f8", "f8"), (">i8", "i8"), (">u2", "u2"), ("g", "f8")]
)
def test_other_number_types_keep_their_values(given, read):
    values = read_table(np.array([[1, 2], [300, 4]], given)).values
    assert values.dtype == read
    assert_array_equal(values, [[1, 2], [300, 4]])


def test_masked_values_are_missing():
    X = np.ma.array([[1, 2**30 + 1], [3, 4]], mask=[[True, False], [False, True]])
    assert_array_equal(read_table(X).values, [[nan, 2**30 + 1], [3, nan]])
    words = np.ma.array([["elm"], ["oak"], ["ash"]], mask=[[0], [1], [0]])
    assert_array_equal(read_table(words).values[:, 0], [1, nan, 0])


def test_a_list_of_mixed_rows():
    table = read_table([["oak", 0.1, True, 7], ["ash", None, None, Decimal("2.5")], [nan, 3, False, 10**30]])
    assert [column.kind for column in table.schema] == ["nominal", "numeric", "boolean", "numeric"]
    assert_array_equal(table.values, [[1, 0.1, 1, 7], [0, nan, nan, 2.5], [nan, 3, 0, 1e30]])
    assert_array_equal(read_table([["oak", 1.5], [nan, 2]]).values, [[0, 1.5], [nan, 2]])


@pytest.mark.parametrize("dtype", ["U", "S", "O", "T"])
def test_text_arrays(dtype):
    X = np.array([["oak", "10", "10"], ["ash", "9.5", "9"]], dtype)
    table = read_table(X, [2])
    assert [column.levels for column in table.schema] == [("ash", "oak"), (), ("10", "9")]
    assert_array_equal(table.values, [[1, 10, 0], [0, 9.5, 1]])
    assert_array_equal(read_table_as(X[1:], table.schema).values, [[0, 9.5, 1]])


def test_an_array_of_datetimes():
    table = read_table(np.array([["1970-02"], ["NaT"]], "M8[M]"))
    assert table.schema == (Column("x0", "datetime"),)
    assert_array_equal(table.values[:, 0], [31 * 86400e6, nan])


@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_matrix])
def test_sparse_matrices(layout):
    dense = np.array([[0, -5, 1.5], [2, 0, 0], [0, 7, nan]])
    assert_array_equal(read_table(layout(dense)).block(), dense)
    table = read_table(layout(dense), [1])
    assert table.values.format == "csr"
    assert table.schema[1].levels == (-5, 0, 7)
    assert_array_equal(table.block(), [[0, 0, 1.5], [2, 1, 0], [0, 2, nan]])


def test_sparse_matrices_are_not_densified():
    X = sparse.eye_array(5000, dtype=bool)
    tracemalloc.start()
    read_table(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 5000 / 5


@pytest.mark.parametrize("listed", [[1], [-1], ["x1"], [False, True], np.array([False, True]), np.array([1])])
def test_ways_to_list_a_nominal_column(listed):
    X = np.array([[0.5, 30], [1.5, -0.0], [2.5, nan], [3.5, 0], [4.5, 0.25]])
    before = X.copy()
    table = read_table(X, listed)
    assert table.schema == (Column("x0"), Column("x1", "nominal", (0, 0.25, 30)))
    assert_array_equal(table.values[:, 1], [2, 0, nan, 0, 1])
    with pytest.warns(UnseenCategoryWarning):
        assert_array_equal(read_table_as([[1, 30], [1, 29]], table.schema).values, [[1, 2], [1, 3]])
    assert_array_equal(X, before)


@pytest.mark.parametrize("large", [2**60, 2**100])
def test_categories_past_the_precision_of_float64_stay_apart(large):
    table = read_table([[large + 1], [large]], [0])
    assert table.schema[0].levels == (large, large + 1)
    assert_array_equal(table.values[:, 0], [1, 0])


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "u1", "f2", bool])
def test_device_arrays_are_encoded_on_the_device(cuda, dtype):
    X = np.random.default_rng(0).choice([0, 3, 200, 0.5], (40, 3)).astype(dtype)
    if X.dtype.kind == "f":
        X[::7] = nan
    expected, table = read_table(X, [0, 2]), read_table(cuda.asarray(X), [0, 2])
    again = read_table_as(cuda.asarray(X), table.schema)
    assert table.on_device and again.on_device and read_table(cuda.asarray(X)).on_device
    assert table.schema == expected.schema
    assert_array_equal(to_host(table.values), expected.values)
    assert_array_equal(to_host(again.values), expected.values)


@pytest.mark.parametrize(
    ("X", "listed", "message"),
    [
        ([1, 2], None, "X must be 2-D.*Reshape"),
        (np.ones((2, 2, 2)), None, "X must be 2-D"),
        (None, None, "X must be 2-D"),
        ([[1, 2], [3]], None, "X is not rectangular"),
        (np.ones((0, 2)), None, "X has 0 sample"),
        (np.ones((2, 0)), None, "X has 0 feature"),
        (sparse.csr_array((2, 10**12)), None, "past the limit of 1,048,576"),
        ([[1j]], None, "Complex data"),
        ([[10**400]], None, "column 'x0' of X is too large"),
        ([[0, "1.5"], [0, "n/a"]], None, "'n/a', in column 'x1'.*categorical_features"),
        ([[1, np.inf]], [1], "infinity in column 'x1'"),
        ([[1, 2]], [2], r"categorical_features lists \[2\]"),
        ([[1, 2]], ["age"], r"categorical_features lists \['age'\]"),
        ([[1, 2]], [True], "mask of 1 entries"),
        ([[1, 2]], [0.5], "only column names"),
        ([[1, 2]], [0, "x1"], "only column names"),
        ([[1, 2]], "x1", "only column names"),
        (np.zeros((1, 1), "M8[s]"), [0], "'x0', which holds datetime"),
    ],
)
def test_refusals(X, listed, message):
    with pytest.raises(ValueError, match=message):
        read_table(X, listed)
