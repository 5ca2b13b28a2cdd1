"""Text that spells numbers, and stray words among numbers."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gpu_dtree.data.features import read_table, read_table_as


@pytest.mark.parametrize(
    "values",
    [[1.5, 2.5, "n/a", 3.5], [1, 2, "n/a", 3], ["1.5", "2.5", "n/a"], [*map(str, range(30)), "n/a", "?"]],
)
def test_a_stray_word_is_refused_unless_the_column_is_declared(values):
    frame = pd.DataFrame({"a": pd.Series(values, dtype=object)})
    texts = [frame.astype("string"), pa.table({"a": values})] if isinstance(values[0], str) else []
    for X in frame, frame.to_numpy(), *texts:
        with pytest.raises(ValueError, match=r"'n/a', in column .*categorical_features"):
            read_table(X)
        assert len(read_table(X, [0]).schema[0].levels) == len(values)
    assert read_table(frame.astype("category")).schema[0].kind == "nominal"


@pytest.mark.parametrize(
    "values",
    [
        ["0", "1", "2", "3+"],
        ["1.5", "2.5"],
        [*(f"0{number}" for number in range(30)), "unknown"],
        [*map(str, range(30)), "A/5", "PC 17", "C.A.", "W 1"],
        [1, 2, "A"],
    ],
)
def test_text_in_a_frame_that_names_categories(values):
    assert set(read_table(pd.DataFrame({"a": values})).schema[0].levels) == set(values)


def test_text_beside_numbers_in_a_frame_is_read_as_numbers():
    frame = pd.DataFrame({"a": [1.5, "2.5", 3]})
    table = read_table(frame)
    assert table.values.tolist() == read_table_as(frame, table.schema).values.tolist() == [[1.5], [2.5], [3]]


@pytest.mark.parametrize("dtype", ["O", "U", "S"])
def test_codes_that_differ_by_a_leading_zero_stay_apart(dtype):
    X = np.array([["02134"], ["2134"]], dtype)
    table = read_table(X)
    assert table.schema[0].levels == ("02134", "2134")
    assert read_table_as(X[1:], table.schema).values.tolist() == [[1]]


def test_other_text_that_would_merge_is_refused_at_fit():
    X = np.array([["1.1"], ["1.10"]])
    with pytest.raises(ValueError, match=r"'1.1' and '1.10' .* differ as text"):
        read_table(X)
    assert read_table_as(X, read_table([[1.0]]).schema).values.tolist() == [[1.1], [1.1]]


def test_a_name_is_not_a_number():
    assert read_table(np.array([["Nan"], ["Bob"]])).schema[0].levels == ("Bob", "Nan")
