from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpu_dtree import DecisionTreeClassifier, DecisionTreeRegressor

CODES = "code,y\n007,a\n7,b\nx,c\nz,c\nw,c\n,gap\n"
TWO_COLUMNS = "p,q,y\n1,0,low\n2,0,low\n8,0,high\n9,0,high\n,0,gap\n"


def test_columns_are_matched_by_name(shell):
    shell.fit(TWO_COLUMNS)
    assert shell.predict('note,Q,p\n"1,5",0,9\ntext,9,1\n') == ["high", "low"]
    assert "no column 'p'" in shell.error("predict", "model", shell.write("q,r\n1,2\n"), "-o", "out.csv")


def test_levels_stay_text_in_a_column_of_digits(shell):
    shell.fit(CODES)
    assert shell.predict("code\n7\n007\n") == ["b", "a"]
    assert shell.err == ""


def test_an_unseen_level_counts_as_missing_and_is_reported(shell):
    shell.fit(CODES)
    assert shell.predict("code\n07\n x\nNA\n07\n") == ["gap", "c", "gap", "gap"]
    assert "2 rows with a level that the model has not seen, which counts as missing: '07'" in shell.err


def test_a_stored_level_that_looks_missing_is_matched(shell):
    shell.fit("region,y\nNA,a\nEU,b\n,gap\n", "--missing", "")
    assert shell.predict("region\nNA\nEU\n") == ["a", "b"]


@pytest.mark.parametrize("cells", [("1", "2"), ("u", "v"), ("true", "false"), ("2024-01-01", "2024-01-02")])
def test_an_empty_column_of_any_kind(shell, cells):
    shell.fit("x,y\n{},a\n{},a\n,gap\n".format(*cells))
    assert shell.predict(f"id,x\n1,\n2,{cells[0]}\n") == ["gap", "a"]
    assert shell.predict("id,x\n1,\n2,\n") == ["gap", "gap"]


def test_text_in_a_numeric_column_is_refused(shell):
    shell.fit(TWO_COLUMNS)
    assert "'p', row 2: 'six'" in shell.error(
        "predict", "model", shell.write("p,q\n1,0\nsix,0\n"), "-o", "o.csv"
    )


def test_rows_stay_aligned(shell):
    shell.fit(TWO_COLUMNS)
    assert shell.predict("p,q\n9,0\n,\n\n1,0\nNA,NA\n,\n") == ["high", "gap", "low", "gap"]
    shell.fit("p,y\n1,low\n9,high\n,gap\n")
    assert shell.predict("p\n9\n\n1\n") == ["high", "gap", "low"]


def test_a_long_file_keeps_its_order(shell):
    shell.fit("p,y\n1,1.5\n9,9.5\n")
    p = np.random.default_rng(0).choice([1, 9], 300_000)
    shell.write("id,p\n" + "".join(f"{i},{value}\n" for i, value in enumerate(p)))
    shell.ok("predict", "model", "data.csv", "--keep", "id", "-o", "out.csv")
    written = pd.read_csv("out.csv")
    np.testing.assert_array_equal(written["id"], np.arange(len(p)))
    np.testing.assert_array_equal(written["prediction"], p + 0.5)


@pytest.mark.parametrize(
    "labels",
    [
        ["0", "1"],
        ["1.0", "0.0"],
        ["-1", "+1"],
        ["007", "7"],
        ["TRUE", "FALSE"],
        ["<=50K", "-ve"],
        ['a,"b"', "c\nd"],
    ],
)
def test_labels_come_back_as_written(shell, labels):
    shell.fit(pd.DataFrame({"x": [1, 2], "y": labels}).to_csv(index=False))
    assert shell.predict("x\n1\n2\n") == labels


def test_probabilities_and_kept_columns(shell):
    shell.fit("x,y\n1,10\n1,10\n1,10\n1,2\n5,2\n")
    shell.predict("id,x\n007,1\n008,5\n", "--probabilities", "--keep", "id")
    assert [list(row.items()) for row in shell.rows()] == [
        [("id", "007"), ("prediction", "10"), ("probability_2", "0.25"), ("probability_10", "0.75")],
        [("id", "008"), ("prediction", "2"), ("probability_2", "1"), ("probability_10", "0")],
    ]
    shell.write("prediction,x\n1,1\n")
    assert "two columns" in shell.error("predict", "model", "data.csv", "-o", "o.csv", "--keep", "prediction")


def test_labels_that_differ_only_in_case_keep_their_columns(shell):
    shell.fit("x,y\n1,a\n2,A\n")
    shell.predict("x\n1\n", "--probabilities")
    assert shell.rows() == [{"prediction": "a", "probability_A": "0", "probability_a": "1"}]


def test_a_regressor_has_no_probabilities(shell):
    shell.fit("x,y\n1,0.5\n2,1.5\n")
    assert "classifier" in shell.error("predict", "model", "data.csv", "-o", "o.csv", "--probabilities")


def test_users_text_stays_text(shell):
    name = "a\"; DROP TABLE 'cells'"
    frame = pd.DataFrame({name: [1, 2, 3], "=id": ["@SUM(1)", "-2.5", "-2+3"], "y": ["=1+1", "+cmd|x", "ok"]})
    text = frame.to_csv(index=False)
    shell.fit(text, "--ignore", "=id")
    assert shell.predict(text, "--keep", "=id", "--keep", name) == ["'=1+1", "'+cmd|x", "ok"]
    assert "apostrophe" in shell.err
    assert [(row["'=id"], row[name]) for row in shell.rows()] == [
        ("'@SUM(1)", "1"),
        ("-2.5", "2"),
        ("'-2+3", "3"),
    ]
    shell.ok("predict", "model", "new.csv", "-o", "it's.parquet")
    assert pq.read_table("it's.parquet")["prediction"].to_pylist() == list(frame["y"])


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        (pd.Categorical([10, 2, 30]), ["10", "2.0", "30"]),
        (pd.Categorical([0.1, 2.0]), ["0.10", "2"]),
        (pd.Categorical([True, False]), ["true", "FALSE"]),
        (
            pd.Categorical(["mid", "low", "high"], ["low", "mid", "high"], ordered=True),
            ["mid", "low", "high"],
        ),
        ([" padded", "plain"], ["padded", " plain"]),
        ([True, False], ["1", "False"]),
        (np.float32([0.1, 0.2]), ["0.1", "0.2"]),
        (pd.to_datetime(["2024-01-01 00:00", "2024-01-01 01:00"]), ["2024-01-01", "2024-01-01 01:00"]),
        (
            pd.date_range("2024-01-01", periods=3, freq="h", tz="Asia/Tokyo"),
            ["2024-01-01", "2023-12-31T16:00:00Z", "2024-01-01 02:00"],
        ),
    ],
)
def test_a_model_from_python_reads_csv_and_parquet(shell, values, cells):
    frame, y = pd.DataFrame({"x": values}), np.arange(len(cells))
    DecisionTreeClassifier().fit(frame, y).save("model")
    assert shell.predict("x\n" + "\n".join(cells)) == list(map(str, y))
    frame.to_parquet("new.parquet")
    shell.ok("predict", "model", "new.parquet", "-o", "out.csv")
    assert [row["prediction"] for row in shell.rows()] == list(map(str, y))
    assert shell.err == ""


@pytest.mark.parametrize(
    "values",
    [
        pa.array([timedelta(1), timedelta(2), None]),
        pa.array([datetime(2024, 1, 1).date(), datetime(2024, 1, 2).date(), None]),
        pa.array([0.1, 0.7, float("nan")], pa.float32()),
        pa.array([3, 5, None], pa.int8()),
        pa.array(["u", "v", None], pa.string_view()),
    ],
    ids=lambda values: str(values.type),
)
@pytest.mark.parametrize("options", [[], ["--categorical", "x"]], ids=["as is", "categorical"])
def test_parquet_round_trip(shell, values, options):
    pq.write_table(pa.table({"x": values, "y": ["a", "b", "gap"]}), "data.parquet")
    shell.ok("fit", "data.parquet", "-t", "y", "-o", "model", *options)
    shell.ok("predict", "model", "data.parquet", "-o", "out.csv")
    assert [row["prediction"] for row in shell.rows()] == ["a", "b", "gap"]
    assert shell.err == ""


def test_parquet_numbers_match_levels_that_were_text(shell):
    shell.fit("x,y\n01,a\n02,b\n,gap\n")
    pq.write_table(pa.table({"x": [2.0, 1.0]}), "new.parquet")
    shell.ok("predict", "model", "new.parquet", "-o", "out.csv")
    assert [row["prediction"] for row in shell.rows()] == ["b", "a"]


def test_a_model_of_an_array_with_two_outputs(shell):
    DecisionTreeRegressor().fit([[0, 1], [0, 2]], [[1, 10], [2, 20]]).save("model")
    shell.ok("predict", "model", shell.write("x1,x0\n2,0\n"), "-o", "out.csv")
    assert shell.rows() == [{"prediction_0": "2", "prediction_1": "20"}]
    assert shell.err == ""
