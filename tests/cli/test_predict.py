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


def test_categories_stay_text_in_a_column_of_digits(shell):
    shell.fit(CODES)
    assert shell.predict("code\n7\n007\n") == ["b", "a"]
    assert shell.err == ""


def test_an_unseen_category_counts_as_missing_and_is_reported(shell):
    shell.fit(CODES)
    assert shell.predict("code\n07\n x\nNA\n07\n") == ["gap", "c", "gap", "gap"]
    assert "'code' has 2 rows with a category unseen at fit: '07'" in shell.err


def test_a_stored_category_that_looks_missing_is_matched(shell):
    shell.fit("region,y\nNA,a\nEU,b\n,gap\n", "--missing", "")
    assert shell.predict("region\nNA\nEU\n") == ["a", "b"]


@pytest.mark.parametrize("texts", [("1", "2"), ("u", "v"), ("true", "false"), ("2024-01-01", "2024-01-02")])
def test_an_empty_column_of_any_kind(shell, texts):
    shell.fit("x,y\n{},a\n{},a\n,gap\n".format(*texts))
    assert shell.predict(f"id,x\n1,\n2,{texts[0]}\n") == ["gap", "a"]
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
        ["<=50K", "-"],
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
    name = "a\"; DROP TABLE 'texts'"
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
    ("values", "texts"),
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
def test_a_model_from_python_reads_csv_and_parquet(shell, values, texts):
    frame, y = pd.DataFrame({"x": values}), np.arange(len(texts))
    DecisionTreeClassifier().fit(frame, y).save("model")
    assert shell.predict("x\n" + "\n".join(texts)) == list(map(str, y))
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


def test_parquet_numbers_match_categories_that_were_text(shell):
    shell.fit("x,y\n01,a\n02,b\n,gap\n")
    pq.write_table(pa.table({"x": [2.0, 1.0]}), "new.parquet")
    shell.ok("predict", "model", "new.parquet", "-o", "out.csv")
    assert [row["prediction"] for row in shell.rows()] == ["b", "a"]


def test_a_model_of_an_array_with_two_outputs(shell):
    DecisionTreeRegressor().fit([[0, 1], [0, 2]], [[1, 10], [2, 20]]).save("model")
    shell.ok("predict", "model", shell.write("x1,x0\n2,0\n"), "-o", "out.csv")
    assert shell.rows() == [{"prediction_0": "2", "prediction_1": "20"}]
    assert shell.err == ""


def test_the_model_remembers_how_its_file_was_spelled(shell):
    text = "v~y\n950~low\n1.200~high\n-999~gap\n"
    shell.fit(text, "--decimal", "comma", "--separator", "~", "--missing=-999")
    assert shell.predict(text) == ["low", "high", "gap"]
    assert shell.predict("id,v\n1,1.200\n2,-999\n", "--decimal", "point", "--missing", "?") == ["low", "low"]
    assert shell.predict("v\n950,5\n", "--decimal", "comma") == ["low"]
    pq.write_table(pa.table({"v": [-999.0]}), "new.parquet")
    shell.ok("predict", "model", "new.parquet", "-o", "out.csv")
    assert shell.rows() == [{"prediction": "gap"}]


def test_a_stored_encoding_does_not_garble_utf_8(shell):
    text = "town,y\nΨ,a\nΩ,b\n"
    shell.fit(text.encode("cp1253"), "--encoding", "cp1253")
    assert shell.predict(text.encode("cp1253")) == shell.predict(text) == ["a", "b"]
    assert shell.err == ""


@pytest.mark.parametrize(("late", "expected"), [("25/04/2024", "early"), ("04/25/2024", "late")])
def test_the_model_remembers_whether_days_come_first(shell, late, expected):
    shell.fit(f"day,y\n01/01/2024,early\n{late},late\n")
    assert shell.predict("day\n05/01/2024\n") == [expected]


@pytest.mark.parametrize("labels", [[0.5, 1.5, 4.0, 9.0], ["a", "b", "c", "c"]], ids=["numbers", "classes"])
def test_explanations_add_up(shell, labels):
    frame = pd.DataFrame({"p": [1, 1, 2, 2], "q": ["u", "v", "u", "v"], "flat": 0, "y": labels})
    shell.fit(frame.to_csv(index=False))
    shell.ok("predict", "model", "data.csv", "--explain", "-o", "out.csv")
    out = pd.read_csv("out.csv")
    assert list(out) == ["prediction", "baseline", "shap_p", "shap_q", "shap_flat"]
    classifies = isinstance(labels[0], str)
    np.testing.assert_allclose(out["baseline"], [0.25, 0.25, 0.5, 0.5] if classifies else 3.75)
    np.testing.assert_allclose(out.iloc[:, 1:].sum(axis=1), 1 if classifies else labels)
    assert not out["shap_flat"].any()


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_explanations_of_two_outputs(shell, estimator):
    estimator().fit([[1], [2]], [[1, 10], [2, 30]]).save("model")
    shell.ok("predict", "model", shell.write("x0\n2\n"), "--explain", "-o", "out.csv")
    explained = pd.read_csv("out.csv").loc[0, ["baseline_0", "shap_0_x0", "baseline_1", "shap_1_x0"]]
    np.testing.assert_allclose(explained, 0.5 if estimator is DecisionTreeClassifier else [1.5, 0.5, 20, 10])


def test_categories_of_the_training_file_are_never_reported_as_unseen(shell):
    text = "x,town,unused,y\n1,u,p,a\n1,v,p,b\n9,w,p,c\n9,u,p,c\n9,v,p,c\n"
    shell.fit(text)
    assert shell.predict(text) == list("abccc")
    assert shell.err == ""
