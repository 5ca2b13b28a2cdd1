"""pandas, Polars and Arrow frames as X."""

import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from gpu_dtree.data.features import read_table, read_table_as
from gpu_dtree.data.names import feature_names
from gpu_dtree.data.schema import Column

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dtree.data.unseen.UnseenCategoryWarning")

nan = np.nan
NOON = dt.datetime(2021, 3, 4, 12)
NOON_US = (NOON - dt.datetime(1970, 1, 1)) / dt.timedelta(microseconds=1)
TREES = ["oak", None, "ash"]


def dictionary(codes, values, ordered=False):
    return pa.DictionaryArray.from_arrays(pa.array(codes, pa.int8()), pa.array(values), ordered=ordered)


CASES = {
    "float": (pa.array([0.1, None, nan]), "numeric", [0.1, nan, nan]),
    "half": (pa.array(np.array([0.5, 1, 2], "f2")), "numeric", [0.5, 1, 2]),
    "integer": (pa.array([2**40 + 1, None, -3]), "numeric", [2**40 + 1, nan, -3]),
    "unsigned": (pa.array([2**63, None, 3], pa.uint64()), "numeric", [2.0**63, nan, 3]),
    "decimal": (pa.array([Decimal("1.25"), None, Decimal("-7.50")]), "numeric", [1.25, nan, -7.5]),
    "boolean": (pa.array([True, False, True]), "boolean", [1, 0, 1]),
    "gappy boolean": (pa.array([True, None, False]), "boolean", [1, nan, 0]),
    "string": (pa.array(TREES), "nominal", [1, nan, 0]),
    "large string": (pa.array(TREES, pa.large_string()), "nominal", [1, nan, 0]),
    "string view": (pa.array(TREES, pa.string_view()), "nominal", [1, nan, 0]),
    "bytes": (pa.array([b"oak", None, b"ash"]), "nominal", [1, nan, 0]),
    "categorical": (dictionary([0, None, 2], ["oak", "elm", "ash"]), "nominal", [1, nan, 0]),
    "date": (pa.array([dt.date(1970, 1, 2), None, dt.date(1969, 12, 31)]), "datetime", [864e8, nan, -864e8]),
    "time": (pa.array([dt.time(0, 0, 2), None, dt.time(1)]), "duration", [2e6, nan, 3600e6]),
    "null": (pa.nulls(3), None, [nan] * 3),
    "null string": (pa.nulls(3, pa.string()), None, [nan] * 3),
    "null integer": (pa.nulls(3, pa.int32()), None, [nan] * 3),
}
for unit in "s", "ms", "us", "ns":
    for zone in None, "Asia/Tokyo":
        stamps = pa.array([NOON, None, NOON], pa.timestamp(unit)).cast(pa.timestamp(unit, zone))
        CASES[f"datetime {unit} {zone}"] = stamps, "datetime", [NOON_US, nan, NOON_US]
    spans = pa.array([dt.timedelta(seconds=-3), None, dt.timedelta(1)], pa.duration(unit))
    CASES[f"duration {unit}"] = spans, "duration", [-3e6, nan, 864e8]

LIBRARIES = {
    "arrow": lambda table: table,
    "arrow chunks": lambda table: pa.concat_tables([table[:1], table[1:]]),
    "arrow batch": lambda table: table.to_batches()[0],
    "polars": lambda table: pytest.importorskip("polars").from_arrow(table),
    "pandas": lambda table: table.to_pandas(),
    "pandas nullable": lambda table: table.to_pandas().convert_dtypes(),
    "pandas arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas objects": lambda table: pd.DataFrame(table.to_pydict(), dtype=object),
}


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("case", CASES)
def test_every_type_in_every_library(case, library):
    array, kind, expected = CASES[case]
    arrow = pa.table({"value": array, "row": pa.array([0, 1, 2], pa.int8())})
    frame = LIBRARIES[library](arrow)
    table = read_table(frame)
    assert kind is None or table.schema[0].kind == kind
    assert table.values.flags.f_contiguous
    assert_array_equal(table.values, np.c_[expected, [0, 1, 2]])
    assert_array_equal(read_table_as(frame, read_table(arrow).schema).values, table.values)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"size": pd.Categorical(["L", None, "S"], ["S", "M", "L"], ordered=True)}),
        pa.table({"size": dictionary([2, None, 0], ["S", "M", "L"], ordered=True)}),
    ],
)
def test_ordered_categories_keep_their_order(frame):
    table = read_table(frame)
    assert table.schema == (Column("size", "ordinal", ("S", "M", "L")),)
    assert_array_equal(table.values[:, 0], [2, nan, 0])
    assert_array_equal(
        read_table_as(pd.DataFrame({"size": ["M", "XL"]}), table.schema).values[:, 0], [1, nan]
    )
    assert read_table(frame, ["size"]).schema == (Column("size", "nominal", ("L", "S")),)


def test_categories_are_matched_by_value():
    schema = read_table(pd.DataFrame({"tree": pd.Categorical(["oak", "ash"], ["yew", "oak", "ash"])})).schema
    assert schema[0].levels == ("ash", "oak")
    chunks = [dictionary([0, 1], ["oak", "yew"]), dictionary([1, 0], ["oak", "ash"])]
    table = read_table_as(pa.table({"tree": pa.chunked_array(chunks)}), schema)
    assert_array_equal(table.values[:, 0], [1, 2, 0, 1])
    table = read_table_as(pa.table({"tree": dictionary([0, 1, 2], ["oak", None, "oak"])}), schema)
    assert_array_equal(table.values[:, 0], [1, nan, 1])


def test_chunks_with_more_categories_than_their_indices_can_count(tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    names = [f"{number:03}x" for number in range(200)]
    for first in 0, 100:
        pd.DataFrame({"c": pd.Categorical(names[first : first + 100])}).to_parquet(
            tmp_path / f"{first}.parquet"
        )
    frame = parquet.read_table(tmp_path)
    table = read_table(frame)
    assert table.schema[0].levels == tuple(names)
    assert_array_equal(table.values[:, 0], range(200))
    assert_array_equal(read_table_as(frame[95:105], table.schema).values[:, 0], range(95, 105))


def chunked(*chunks):
    return pa.table({"value": pa.chunked_array(chunks)})


@pytest.mark.parametrize("ordered", [False, True])
def test_a_null_in_one_of_several_dictionaries_is_missing(ordered):
    first, second = (
        dictionary([0, 1, None], [None, "oak"], ordered),
        dictionary([1, 0], ["ash", "oak"], ordered),
    )
    table = read_table(chunked(first, second))
    assert table.schema == (Column("value", "ordinal" if ordered else "nominal", ("ash", "oak")),)
    assert_array_equal(table.values[:, 0], [nan, 1, nan, 1, 0])


@pytest.mark.parametrize("orders", [("SL", "SML"), ("ML", "SM"), ("L", "SML", "SML")])
def test_ordered_chunks_with_their_own_categories_keep_the_order(orders):
    table = read_table(chunked(*(dictionary(range(len(order)), list(order), True) for order in orders)))
    assert table.schema[0].levels == ("S", "M", "L")
    assert_array_equal(table.values[:, 0], ["SML".index(size) for size in "".join(orders)])


@pytest.mark.parametrize("orders", [("SL", "LS"), ("SL", "SM")], ids=["contradictory", "open"])
def test_ordered_chunks_that_give_no_single_order_are_refused(orders):
    with pytest.raises(ValueError, match=r"column 'value' .* one order"):
        read_table(chunked(*(dictionary([0, 1], list(order), True) for order in orders)))


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_decimal_becomes_the_nearest_float(library):
    texts = [f"{cents / 100:.2f}" for cents in range(1000)]
    frame = LIBRARIES[library](pa.table({"price": list(map(Decimal, texts))}))
    assert_array_equal(read_table(frame).values[:, 0], list(map(float, texts)))


@pytest.mark.parametrize("first", [2**53, 10**30])
@pytest.mark.parametrize("library", [*LIBRARIES, "Int128"])
def test_long_codes_stay_apart(library, first):
    if library == "Int128":
        pl = pytest.importorskip("polars")
        frame = pl.DataFrame({"code": [str(first + 1), None, str(first)]}).cast(pl.Int128)
    else:
        frame = LIBRARIES[library](pa.table({"code": [Decimal(first + 1), None, Decimal(first)]}))
    table = read_table(frame, ["code"])
    assert table.schema[0].levels == (first, first + 1)
    assert_array_equal(table.values[:, 0], [1, nan, 0])
    numbers = read_table(frame)
    assert numbers.schema[0].offset == first
    assert_array_equal(numbers.values[:, 0], [1, nan, 0])


def test_a_nan_among_objects_is_only_a_gap():
    codes = [2**60 + 1, nan, 2**60]
    columns = {
        "flag": [True, nan, False],
        "code": codes,
        "decimal": [Decimal(codes[0]), nan, Decimal(codes[2])],
    }
    table = read_table(pd.DataFrame(columns, dtype=object), ["code", "decimal"])
    assert table.schema[0].kind == "boolean"
    assert table.schema[1].levels == table.schema[2].levels == (2**60, 2**60 + 1)
    assert_array_equal(table.values.T, [[1, nan, 0]] * 3)


def test_numbers_are_the_same_categories_in_any_type():
    schema = read_table(pd.DataFrame({"zip": pd.array([20, None, 10], "Int64")}), ["zip"]).schema
    assert schema[0].levels == (10, 20)
    for column in [20.0, 30.0], pd.Categorical([20, 30]), np.array([20, 30], np.uint8):
        assert_array_equal(read_table_as(pd.DataFrame({"zip": column}), schema).values[:, 0], [1, 2])


def test_a_list_of_nominal_columns_replaces_the_categoricals_but_not_text():
    frame = pd.DataFrame({"code": pd.Categorical([7, 5]), "tree": ["oak", "ash"], "zip": [2, 1]})
    assert [column.kind for column in read_table(frame).schema] == ["nominal", "nominal", "numeric"]
    assert_array_equal(read_table(frame, ["zip"]).values, [[7, 1, 1], [5, 0, 0]])


def test_categories_that_are_intervals_or_of_mixed_types():
    frame = pd.DataFrame({"band": pd.cut([15, 3], [0, 5, 10, 20]), "mixed": ["a", 4]})
    table = read_table(frame)
    assert [column.levels for column in table.schema] == [("(0, 5]", "(5, 10]", "(10, 20]"), (4, "a")]
    assert [column.levels_are_labels for column in table.schema] == [True, False]
    assert_array_equal(read_table_as(frame, table.schema).values, [[2, 1], [0, 0]])


def test_times_keep_their_range_and_precision():
    close = pd.DataFrame({"at": pd.to_datetime([1_600_000_000 * 10**9, 1_600_000_000 * 10**9 + 500])})
    assert_array_equal(read_table(close).values[:, 0], [1.6e15, 1.6e15 + 0.5])
    far = pd.DataFrame({"at": np.array([2**50], "M8[s]")})
    assert read_table(far).values[0, 0] == 2**50 * 1e6


def test_a_far_date_among_timestamps_is_not_wrapped_round():
    far = dt.datetime(9999, 12, 31)
    frame = pd.DataFrame({"at": pd.Series([pd.Timestamp(1000), far], dtype=object)})
    assert_array_equal(read_table(frame).values[:, 0], [1, (far - dt.datetime(1970, 1, 1)).days * 864e8])
    with pytest.raises(ValueError, match="nanoseconds beside"):
        read_table(pd.DataFrame({"at": pd.Series([pd.Timestamp(1), far], dtype=object)}))


def test_another_time_zone_is_the_same_instant():
    frame = pd.DataFrame({"at": [NOON.replace(tzinfo=ZoneInfo("Asia/Tokyo"))]})
    schema = read_table(frame).schema
    assert schema[0].time_zone == "Asia/Tokyo"
    moved = frame.assign(at=frame["at"].dt.tz_convert("America/Lima"))
    assert read_table_as(moved, schema).values[0, 0] == NOON_US - 9 * 3600e6


@pytest.mark.parametrize(
    ("column", "dtype"),
    [([2**24] * 300, "f4"), ([2**24 + 1] * 300, "f8"), ([0.5, nan] * 150, "f4"), ([0.5] * 299 + [0.1], "f8")],
)
def test_float32_is_used_when_it_loses_nothing(column, dtype):
    values = read_table(pd.DataFrame({"value": column, "tree": "oak"})).values
    assert values.dtype == dtype
    assert_array_equal(values[:, 0], column)


def test_a_large_frame():
    X = np.random.default_rng(0).random((1 << 20, 4), np.float32)
    assert_array_equal(read_table(pa.table(list(X.T), list("abcd"))).values, X)
    frame = pd.DataFrame(X)
    assert np.shares_memory(read_table(frame).values, frame.to_numpy())


def test_pandas_oddities():
    frame = pd.DataFrame(
        {"sparse": pd.arrays.SparseArray([nan, 2.0]), "month": pd.PeriodIndex(["1970-02", None], freq="M")},
        index=["b", "b"],
    )
    assert_array_equal(read_table(frame).values, [[nan, 31 * 864e8], [2, nan]])


def test_names_that_repeat_or_are_no_strings():
    frame = pd.DataFrame([[1, "oak", 2.5]], columns=["a", "a", 7])
    table = read_table(frame)
    assert [column.name for column in table.schema] == list(feature_names(frame)) == ["a", "a", "7"]
    assert_array_equal(read_table_as(frame, table.schema).values, [[1, 0, 2.5]])
    assert_array_equal(read_table(pa.table([[1], [2]], ["a", "a"])).values, [[1, 2]])
    numbered = pd.DataFrame([[1, 2]])
    assert feature_names(numbered) is None
    with pytest.raises(ValueError, match="same order"):
        read_table_as(numbered[[1, 0]], read_table(numbered).schema, by_name=False)


SORTS = {
    "numbers": [1.5],
    "text": ["oak"],
    "naive": [NOON],
    "zoned": [NOON.replace(tzinfo=dt.UTC)],
    "durations": [dt.timedelta(1)],
}


@pytest.mark.parametrize("fitted", SORTS)
def test_a_column_of_another_kind_is_refused_unless_it_is_empty(fitted):
    schema = read_table(pd.DataFrame({"value": SORTS[fitted]})).schema
    for asked in SORTS.keys() - {fitted}:
        frame = pd.DataFrame({"value": SORTS[asked]})
        with pytest.raises(ValueError, match=r"Column 'value' of X holds .* at fit\. Convert"):
            read_table_as(frame, schema)
        assert np.isnan(read_table_as(frame.shift(), schema).values).all()


def test_a_column_that_had_no_type_at_fit_may_hold_anything():
    schema = read_table(pa.table({"value": [None]})).schema
    for values in SORTS.values():
        assert np.isnan(read_table_as(pa.table({"value": values}), schema).values).all()


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pa.table({"tags": [[1]]}), "nested values .* column 'tags'"),
        (pa.table({"point": [{"x": 1}]}), "nested values .* column 'point'"),
        (pd.DataFrame({"at": [NOON, "soon"]}), "mixed with other values in column 'at'"),
        (pd.DataFrame({"z": [1j]}), "Complex data not supported in column 'z'"),
        (pd.DataFrame({"a": []}), "0 sample"),
        (pd.DataFrame(index=[0]), "0 feature"),
        (pd.Series([1, 2]), "must be 2-D.*select with a list"),
        ({"a": [1, 2]}, "is a dict. Pass an array, a data frame"),
    ],
)
def test_refusals(frame, message):
    with pytest.raises(ValueError, match=message):
        read_table(frame)
