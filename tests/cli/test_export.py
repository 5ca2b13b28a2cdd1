import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

DATA = "size,town,y\n1,Oslo,=a\n9,Oslo,b\n1,Rome,c\n9,Rome,c\n"


def test_sql(shell):
    pytest.importorskip("sqlglot")
    shell.fit(DATA)
    shell.ok("export", "model", "-o", "model.sql", "--dialect", "sqlite")
    rows = "SELECT 1 AS size, 'Oslo' AS town UNION ALL SELECT 9, 'Oslo' UNION ALL SELECT 9, 'Rome'"
    with closing(sqlite3.connect(":memory:")) as database:
        found = database.execute(f"SELECT {Path('model.sql').read_text()} FROM ({rows})").fetchall()
    assert found == [("=a",), ("b",), ("c",)]
    assert "sqlite" in shell.error("export", "model", "-o", "model.sql", "--dialect", "unheard")


def test_onnx(shell):
    pytest.importorskip("onnx")
    runtime = pytest.importorskip("onnxruntime")
    shell.fit("x,y\n1.5,0.5\n9.5,2.5\n")
    shell.ok("export", "model", "-o", "model.onnx")
    predicted = runtime.InferenceSession("model.onnx").run(None, {"x": np.array([[9.0], [2.0]])})[0]
    assert predicted.ravel().tolist() == [2.5, 0.5]


def test_csv_has_rules_or_nodes(shell):
    shell.fit(DATA)
    shell.ok("export", "model", "-o", "out.csv")
    assert sorted(row["prediction"] for row in shell.rows()) == ["'=a", "b", "c"]
    shell.ok("export", "model", "-o", "out.csv", "--nodes")
    assert len(shell.rows()) == 5 and shell.rows()[0]["left_levels"] in ('["Oslo"]', '["Rome"]')
    shell.fit(DATA, "--forest", "--trees", 2)
    shell.ok("export", "model", "-o", "out.csv")
    assert {row["tree"] for row in shell.rows()} == {"0", "1"}


def test_refusals(shell):
    shell.fit(DATA)
    Path("link.sql").symlink_to("model")
    assert "overwrite" in shell.error("export", "model", "-o", "link.sql")
    assert ".sql, .onnx, .csv" in shell.error("export", "model", "-o", "model.json")
    assert "ends in .sql" in shell.error("export", "model", "-o", "out.csv", "--dialect", "sqlite")
