import datetime as dt

import pandas as pd
import pyarrow as pa
import pytest

from gpu_dtree.data.features import read_table_as
from gpu_dtree.data.schema import Column
from gpu_dtree.storage.migration import _with_plain_edges

TIMES = pd.to_datetime(["2020-01-01 00:00", "2020-06-01 10:30", "2020-10-01 00:00"])
STEPS = pd.to_timedelta([-5, 0, 10**12], "us")


@pytest.mark.parametrize("unit", ["us", "ns"])
@pytest.mark.parametrize(
    "edges",
    [TIMES, STEPS, *map(TIMES.tz_localize, ["UTC", "Europe/Oslo", dt.timezone(dt.timedelta(hours=-3.5))])],
    ids=["naive", "durations", "utc", "named zone", "fixed zone"],
)
def test_arrow_intervals_of_times_still_match(edges, unit):
    bands = pd.Categorical(pd.IntervalIndex.from_breaks(edges.as_unit(unit)))
    X = pa.table(pd.DataFrame({"band": bands}))
    as_version_1_held_them = map(str, X["band"].chunk(0).dictionary.to_pylist())
    column = Column("band", "nominal", tuple(map(_with_plain_edges, as_version_1_held_them)), None, True)
    assert read_table_as(X, (column,)).values.tolist() == [[0], [1]]
