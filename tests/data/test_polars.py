"""What is particular to Polars. Its other types are tried in test_frames.py."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpu_dtree.data.features import read_table, read_table_as
from gpu_dtree.data.schema import Column
from gpu_dtree.data.targets import read_targets

pl = pytest.importorskip("polars")


def test_an_enum_keeps_its_order():
    frame = pl.DataFrame({"size": pl.Series(["L", None, "S"], dtype=pl.Enum(["S", "M", "L"]))})
    table = read_table(frame)
    assert table.schema == (Column("size", "ordinal", ("S", "M", "L")),)
    assert_array_equal(table.values[:, 0], [2, np.nan, 0])
    assert_array_equal(read_table_as(frame, table.schema).values, table.values)


def test_categorical_labels():
    targets, (classes,) = read_targets(pl.Series(["oak", "ash", "oak"], dtype=pl.Categorical), 3, "gini")
    assert (classes.tolist(), targets.values.tolist()) == (["ash", "oak"], [[1], [0], [1]])


def test_a_lazy_frame_is_refused():
    with pytest.raises(ValueError, match="Collect it"):
        read_table(pl.LazyFrame({"a": [1]}))
