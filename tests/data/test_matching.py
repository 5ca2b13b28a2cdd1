"""Equal categories match however they are written, and unseen ones are reported."""

import datetime as dt
import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline

from gpu_dtree import DecisionTreeRegressor, RandomForestRegressor
from gpu_dtree.arrays import to_host
from gpu_dtree.data.features import read_table, read_table_as
from gpu_dtree.data.schema import Column
from gpu_dtree.data.unseen import UnseenCategoryWarning

pytestmark = pytest.mark.filterwarnings("error::gpu_dtree.data.unseen.UnseenCategoryWarning")

nan = np.nan
AGES, EDGES, FRACTIONS = [3, 14, 27], np.array([0, 10, 20, 30]), np.array([0.1, 1 / 3, 2.7])
TIMES = pd.to_datetime(["2020-01-01", "2020-06-01 12:30", "2021-01-01 00:00:00.25"], format="ISO8601")
ZONED = TIMES.tz_localize("UTC")
FINE = ZONED.as_unit("ns")[0] + pd.to_timedelta([0, 30, 60], "ns")
DAYS = pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-03", "2020-01-04"])
SPANS = pd.to_timedelta(["-1h", "2.5s", "3 days"])
categorical = pd.Categorical

EQUAL = {
    "float edges": (pd.cut(AGES, EDGES), pd.cut(AGES, EDGES * 1.0)),
    "integer edges": (pd.cut(AGES, EDGES * 1.0), pd.cut(AGES, EDGES)),
    "float32 edges": (
        pd.cut(AGES, EDGES + 0.1),
        pd.cut(AGES, pd.IntervalIndex.from_breaks(np.float32(EDGES + 0.1).astype(float))),
    ),
    "infinite edges": (pd.cut(AGES, [0, 10, 20, np.inf]), ["(0, 10]", "(10, 20]", "(20, inf]"]),
    "interval objects": (pd.cut(AGES, EDGES), np.asarray(pd.cut(AGES, EDGES * 1.0))),
    "intervals of instants": (
        categorical(pd.IntervalIndex.from_breaks(DAYS.tz_localize("UTC"))),
        categorical(pd.IntervalIndex.from_breaks(DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"))),
    ),
    "widened": (categorical(np.float32(FRACTIONS)), FRACTIONS),
    "narrowed": (categorical(FRACTIONS), np.float32(FRACTIONS)),
    "float32 as text": (categorical(np.float32(FRACTIONS)), np.float32(FRACTIONS).astype(str)),
    "decimals": (categorical([0.1, 2, 3]), [Decimal("0.1"), Decimal("2.0"), Decimal(3)]),
    "zone": (categorical(ZONED), categorical(ZONED.tz_convert("America/Lima"))),
    "unit": (categorical(TIMES.as_unit("ms")), categorical(TIMES.as_unit("ns"))),
    "nanoseconds": (categorical(FINE), FINE.tz_convert("Asia/Tokyo")),
    "plain datetimes": (categorical(TIMES), TIMES),
    "dates": (categorical(DAYS[:3].date), categorical(DAYS[:3])),
    "instants as text": (categorical(ZONED), [each.isoformat() for each in ZONED.tz_convert("Asia/Tokyo")]),
    "durations": (categorical(SPANS), SPANS.as_unit("ms")),
    "durations as text": (categorical(SPANS), [str(each) for each in SPANS.to_pytimedelta()]),
    "mixed as text": ([1, 2, "A"], ["1", "2", "A"]),
    "mixed as floats' text": ([1, 2, "A"], ["1.0", "2.0", "A"]),
    "text as mixed": (["1", "2", "A"], [1, 2.0, "A"]),
    "text as numbers": (["1", "2", "3"], [1, 2, 3]),
    "booleans as text": (categorical([True, False, "?"]), ["True", "false", "?"]),
}


@pytest.mark.parametrize("case", EQUAL)
def test_equal_categories_match(case):
    fitted, asked = (pd.DataFrame({"c": values}) for values in EQUAL[case])
    table = read_table(fitted)
    assert len(table.schema[0].levels) == 3
    assert_array_equal(read_table_as(asked, table.schema).values, table.values)
    for row in range(3):
        assert read_table_as(asked[row : row + 1], table.schema).values[0, 0] == table.values[row, 0]


def test_intervals_that_went_through_arrow():
    frame = pd.DataFrame({"band": pd.cut(AGES, EDGES)})
    assert read_table(pa.table(frame)).schema == read_table(frame).schema


def test_float32_matches_on_each_device(place):
    for fitted, asked in ("f4", "f8"), ("f8", "f4"):
        schema = read_table(place(FRACTIONS.astype(fitted)[:, None]), [0]).schema
        assert read_table_as(place(FRACTIONS.astype(asked)[:, None]), schema).values.tolist() == [
            [0],
            [1],
            [2],
        ]


def test_the_labels_of_version_1_files_match():
    bands = Column("c", "ordinal", ("{'left': 0, 'right': 10}", "{'left': 10, 'right': 20}"), None, True)
    frame = pd.DataFrame({"c": pd.cut([14, 3], EDGES)})
    for X in frame, pa.table(frame):
        assert read_table_as(X, (bands,)).values.tolist() == [[1], [0]]
    instants = Column("c", "nominal", ("2020-01-01 09:00:00+09:00", "2020-06-01 21:30:00+09:00"), None, True)
    assert read_table_as(pd.DataFrame({"c": categorical(ZONED[:2])}), (instants,)).values.tolist() == [
        [0],
        [1],
    ]


@pytest.mark.parametrize(
    ("fitted", "asked"),
    [
        (["02134", "x"], ["2134"]),
        (["1.1", "x"], ["1.10"]),
        ([2134, "x"], ["02134"]),
        ([1, "2", "x"], ["2.0"]),
        (["2020-01-01", "x"], ["2020-01-01 00:00:00"]),
        (categorical([0.1, 0.2]), [0.1 + 1e-12]),
        (categorical([2**24, 5]), [2**24 + 1]),
        (pd.cut([3], [0, 10]), pd.cut([3], [0, 10], right=False)),
        (categorical(FINE[:2]), categorical(FINE[2:])),
        (categorical(ZONED[:1]), categorical(TIMES[:1])),
    ],
)
def test_other_values_do_not_match(fitted, asked):
    (column,) = schema = read_table(pd.DataFrame({"c": fitted}), ["c"]).schema
    with pytest.warns(UnseenCategoryWarning):
        assert read_table_as(pd.DataFrame({"c": asked}), schema).values.tolist() == [[len(column.levels)]]


@pytest.mark.parametrize(
    ("fitted", "asked"),
    [(["02134", "2134"], [2134]), (["1.1", "1.10"], [1.1]), ([0.1, 0.1 + 1e-12], np.float32([0.1]))],
)
def test_a_value_that_could_be_either_of_two_is_refused(fitted, asked):
    schema = read_table(pd.DataFrame({"c": fitted}), ["c"]).schema
    with pytest.raises(ValueError, match=r"Column 'c' .* lost digits"):
        read_table_as(pd.DataFrame({"c": asked}), schema)


@pytest.mark.parametrize(
    "model", [DecisionTreeRegressor(), make_pipeline(RandomForestRegressor(2))], ids=["tree", "pipeline"]
)
def test_the_warning_has_the_column_the_count_and_examples_at_the_users_line(model):
    model.fit(pd.DataFrame({"job": list("abab")}), [0, 1, 0, 1])
    with pytest.warns(UnseenCategoryWarning, match="'job' has 5 rows .*: 'A', 'B', 'C' and 1 more") as caught:
        model.predict(pd.DataFrame({"job": [*"AABCDa", None]}))
    assert [each.filename for each in caught] == [__file__]


def test_unseen_numbers_on_each_device(place):
    schema = read_table(place(np.array([[5.0], [7]])), [0]).schema
    X = place(np.array([[7], [6], [nan], [6]]))
    for as_missing, code in (False, 2), (True, nan):
        with pytest.warns(UnseenCategoryWarning, match="'x0' has 2 rows .*: 6"):
            table = read_table_as(X, schema, unseen_as_missing=as_missing)
        assert_array_equal(to_host(table.values)[:, 0], [1, code, nan, code])


def test_categories_that_no_row_has_are_not_reported():
    schema = read_table(pd.DataFrame({"c": ["a", "b"]})).schema
    frame = pd.DataFrame({"c": categorical(["b", "b", None], ["z", "b"])})
    assert_array_equal(read_table_as(frame, schema).values[:, 0], [1, 1, nan])


def test_categories_that_were_not_saved_are_not_reported():
    schema = (Column("c", "nominal", ("a",), n_withheld=2),)
    assert read_table_as(pd.DataFrame({"c": [1, 2]}), schema).values.tolist() == [[1], [1]]
    with pytest.warns(UnseenCategoryWarning, match="up to 2 of them"):
        read_table_as(pd.DataFrame({"c": list("xyz")}), schema)
    assert np.isnan(
        read_table_as(pd.DataFrame({"c": [dt.date.today()]}), (Column("c", "ordinal"),)).values
    ).all()


@pytest.mark.parametrize("library", ["pandas", "arrow", "polars"])
@pytest.mark.parametrize("dtype", ["text", "nominal", "ordinal"])
def test_one_row_costs_the_same_for_any_number_of_categories(dtype, library):
    names = [f"id{number}" for number in range(20_000)]
    frame = pd.DataFrame({"c": names if dtype == "text" else categorical(names, names, dtype == "ordinal")})
    table, row = read_table(frame), frame[123:124]
    if library != "pandas":
        row = pa.table(row.reset_index(drop=True))
        row = pytest.importorskip("polars").from_arrow(row) if library == "polars" else row
    read_table_as(row, table.schema)
    tracemalloc.start()
    values = read_table_as(row, table.schema).values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert values[0, 0] == table.values[123, 0]
    assert peak < 2 * len(names)


def test_the_look_up_stays_out_of_pickles():
    column = Column("c", "nominal", ("a", "b"))
    before = pickle.dumps(column)
    assert column.category_index.find("b") == 1
    assert pickle.dumps(column) == before
    assert pickle.loads(before).category_index.find("b") == 1
