import sqlite3
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from gpu_dtree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier
from gpu_dtree.model.tree import Tree
from tests.export.frames import awkward_frame, fit_noise
from tests.export.running import in_duckdb, in_sqlite, run_sql

sqlglot = pytest.importorskip("sqlglot")
both = pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])


def stump(column, name="odd"):
    return DecisionTreeRegressor().fit(pd.DataFrame({name: column}), [1, 2])


def test_a_small_tree_reads_as_one_would_write_it():
    X = pd.DataFrame({"age": [20, 30, 40, 50, 60, 70], "job": list("aaabab")})
    assert DecisionTreeClassifier().fit(X, ["no", "no", "no", "yes", "maybe", "yes"]).to_sql("postgres") == (
        "CASE\n"
        """  WHEN CAST("age" AS DOUBLE PRECISION) <= 45.0 THEN 'no'\n"""
        """  WHEN CAST("job" AS TEXT) COLLATE "C" IN ('a') THEN 'maybe'\n"""
        "  ELSE 'yes'\n"
        "END"
    )


def test_the_postgres_expression_parses_and_reads_only_the_models_columns():
    X = awkward_frame(0, 60)
    model = fit_noise(DecisionTreeRegressor(max_features=1, random_state=0), X)
    names = {
        each.name
        for each in sqlglot.parse_one(model.to_sql("postgres"), "postgres").find_all(sqlglot.exp.Column)
    }
    assert names == set(X.columns[model.feature_importances_ > 0])


@both
def test_outputs_and_probabilities(dialect):
    X = awkward_frame(0, 40)
    model = fit_noise(RandomForestClassifier(3, min_samples_leaf=3, random_state=0), X, outputs=2)
    assert run_sql(model, X, dialect, output=1) == model.predict(X)[:, 1].tolist()
    shares = run_sql(model, X, dialect, output=1, probability_of=model.classes_[1][2])
    assert shares == model.predict_proba(X)[1][:, 2].tolist()


@both
def test_every_float_is_read_back_exactly(dialect):
    from gpu_dtree.export.sql_dialects import DATABASES

    rng = np.random.default_rng(0)
    decimals = rng.integers(10**9, size=3000) / 10.0 ** rng.integers(12, size=3000)
    numbers = np.concatenate([rng.integers(0x7FF << 52, size=3000).view(float), decimals, -rng.random(3000)])
    write = DATABASES[dialect]().real
    branches = " ".join(f"WHEN {index} THEN {write(each)}" for index, each in enumerate(numbers.tolist()))
    run = in_sqlite if dialect == "sqlite" else in_duckdb
    assert run(f"CASE i {branches} END", pd.DataFrame({"i": range(len(numbers))})) == numbers.tolist()


def test_the_text_is_linear_in_the_categories_of_an_ordinal_column():
    def length(count):
        X = pd.DataFrame({"x": pd.Categorical([f"c{index:04}" for index in range(count)], ordered=True)})
        return len(DecisionTreeRegressor().fit(X, np.arange(count)).to_sql())

    assert length(1024) < 12 * length(128)


def test_sqlites_parser_has_room_for_a_full_forest_on_dates_inside_a_query():
    X = pd.DataFrame({"x": pd.date_range("2024-01-01", periods=1024)})
    model = RandomForestClassifier(2, bootstrap=False).fit(X[:3], [0, 1, 2])
    full = DecisionTreeRegressor().fit(X, np.arange(1024)).tree_
    shares = np.random.default_rng(0).dirichlet([1, 1, 1], (full.node_count, 1))
    for member in model.estimators_:
        member.tree_ = Tree(full.host_arrays() | {"value": shares}, 1, (3,))
    assert in_sqlite(f"(SELECT (SELECT {model.to_sql('sqlite')}))", X) == model.predict(X).tolist()


def test_sqlite_reads_dates_in_each_iso_form():
    model = stump(pd.to_datetime(["2024-01-01 23:59:59.9996", "2024-01-01 23:59:59.9998"], utc=True))
    texts = [
        "2024-01-01",
        "2024-01-01T23:59:59.9996Z",
        "2024-01-02 00:59+01:00",
        "2024-01-02T00:59:59.9998+01:00",
    ]
    assert in_sqlite(model.to_sql("sqlite"), pd.DataFrame({"odd": texts})) == [1, 1, 1, 2]


def test_sqlite_counts_durations_in_the_given_unit():
    model = stump(pd.to_timedelta([-3, 0], "h"))
    expression = model.to_sql("sqlite", duration_unit="m")
    assert in_sqlite(expression, pd.DataFrame({"odd": [-91, -90, -89]})) == [1, 1, 2]


def test_sqlite_takes_the_gaps_of_an_imported_csv_file_for_missing():
    model = DecisionTreeRegressor().fit(pd.DataFrame({"odd": [0, 1, np.nan]}), [1, 2, 3])
    assert in_sqlite(model.to_sql("sqlite"), pd.DataFrame({"odd": ["0", "1.0", ""]})) == [1, 2, 3]


def test_sqlite_does_not_take_a_lacking_column_for_text():
    with pytest.raises(sqlite3.OperationalError, match="no such column: odd"):
        in_sqlite(stump([0, 1]).to_sql("sqlite"), pd.DataFrame({"other": [0]}))


@both
def test_a_table_that_ignores_case_does_not_change_the_answer(dialect):
    connection = (sqlite3 if dialect == "sqlite" else pytest.importorskip("duckdb")).connect(":memory:")
    connection.execute("CREATE TABLE t (odd TEXT COLLATE NOCASE)")
    connection.execute("INSERT INTO t VALUES ('a'), ('A')")
    assert connection.execute(f"SELECT {stump(['a', 'A']).to_sql(dialect)} FROM t").fetchall() == [(1,), (2,)]
    connection.close()


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        (pd.cut([0, 1], 2), "intervals"),
        (np.array(["a", 1], object), "mix text and numbers"),
        (["a\0", "b\0"], "cannot hold the text"),
        (pd.to_timedelta([0, 1], "D"), "duration_unit"),
        (np.array(["12000-01-01", "13000-01-01"], "M8[s]"), "years 1 to 9999"),
        (pd.Categorical([2**63 + 1, 2**63 + 2]), "too large"),
    ],
)
def test_what_a_database_cannot_express_is_refused_by_name(column, reason):
    with pytest.raises(ValueError, match=f"sqlite cannot express column 'odd'.*{reason}"):
        stump(column).to_sql("sqlite")
    unused = DecisionTreeRegressor().fit(pd.DataFrame({"odd": column}), [1, 1])
    assert unused.to_sql("sqlite") == "CAST(1.0 AS REAL)"


@pytest.mark.parametrize(
    ("dialect", "names"),
    [
        ("sqlite", ["a", "A"]),
        ("duckdb", ["a", "A"]),
        ("postgres", ["a" * 64, "a" * 63]),
        ("duckdb", ["", "b"]),
    ],
)
def test_names_that_a_database_would_confuse_are_refused(dialect, names):
    model = DecisionTreeRegressor().fit(pd.DataFrame([[0, 0], [1, 0]], columns=names), [1, 2])
    with pytest.raises(ValueError, match=f"column '{names[0]}'.*Rename"):
        model.to_sql(dialect)


def test_bad_arguments():
    model = DecisionTreeClassifier().fit([[0], [1]], [[0, 1], [1, 0]])
    for options, message in [
        ({"dialect": "oracle"}, "sqlite.*duckdb.*postgres"),
        ({}, "has 2. Choose with output"),
        ({"output": 2}, "from 0 to 1"),
        ({"output": 0, "probability_of": "1"}, r"one of \[0, 1\]"),
        ({"output": 0, "duration_unit": "week"}, "duration_unit must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.to_sql(**options)
    with pytest.raises(ValueError, match="for classifiers"):
        stump([0, 1]).to_sql(probability_of=1)
    with pytest.raises(NotFittedError):
        DecisionTreeRegressor().to_sql()


def test_the_extra_is_named_when_it_is_lacking(monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(ImportError, match=r"pip install.*\[sql\]"):
        stump([0, 1]).to_sql()
