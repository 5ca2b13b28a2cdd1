"""An output has the format of its name, holds no formula, and never takes the place of an input."""

import os
import signal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

DATA = "x,y\n1,a\n2,b\n"


@pytest.mark.parametrize(
    "output",
    [
        "parts/part-0.parquet",
        "parts/new.parquet",
        "parts/k=1/new.csv",
        "alias/new.csv",
        "elsewhere/../parts/new.csv",
        "link.parquet",
        "dangling.csv",
        "hard.parquet",
        "linked-part.parquet",
        "elsewhere/new.csv",
    ],
)
def test_nothing_is_written_into_an_input_folder(shell, output):
    shell.fit(DATA)
    Path("parts/k=1").mkdir(parents=True)
    Path("elsewhere").mkdir()
    for name in ("parts/part-0.parquet", "linked-part.parquet"):
        pd.read_csv("data.csv").to_parquet(name)
    Path("hard.parquet").hardlink_to("parts/part-0.parquet")
    for link, target in {
        "alias": "parts",
        "link.parquet": "parts/part-0.parquet",
        "dangling.csv": "parts/absent.csv",
        "parts/part-1.parquet": "../linked-part.parquet",
        "parts/k=2": "../elsewhere",
    }.items():
        Path(link).symlink_to(target)
    for folder in ("parts", "alias"):
        assert "the input" in shell.error("predict", "model", folder, "-o", output)
        assert "the input" in shell.error("fit", folder, "-t", "y", "-o", output)


def test_a_model_is_not_saved_over_other_data(shell):
    shell.write(DATA, "test.csv")
    assert "not a .csv" in shell.error("fit", shell.write(DATA), "-t", "y", "-o", "test.csv")


@pytest.mark.parametrize(
    ("name", "separator"), [("p.csv.gz", ","), ("p.TSV", "\t"), ("p.tsv.bz2", "\t"), ("p.csv.zst", ",")]
)
def test_the_name_gives_the_format(shell, name, separator):
    shell.fit(DATA)
    shell.ok("predict", "model", "data.csv", "--keep", "x", "-o", name)
    assert pa.input_stream(name).read().decode() == "x,prediction\n1,a\n2,b\n".replace(",", separator)


def test_other_formats_are_refused(shell):
    shell.fit(DATA)
    for name in ("p.xlsx", "p.json", "p.csv.zip", "p.parquet.gz", "p.json.gz"):
        assert ".parquet, .csv or .tsv" in shell.error("predict", "model", "data.csv", "-o", name)


def test_formulas_become_text_and_numbers_stay(shell):
    formulas = ["+A1", "-1 + 2", "-A1:B2", "@A1", "\t=1", "+ A1", "-inf", "+$A$1", "\uff1d1", "-1\n+2"]
    plain = ["-1", "+2.5e-3", "-1,5", "-", "1-2", "a=b"]
    shell.fit(DATA)
    shell.predict(pd.DataFrame({"x": 1, "note": formulas + plain}).to_csv(index=False), "--keep", "note")
    assert [row["note"] for row in shell.rows()] == ["'" + text for text in formulas] + plain


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_while_writing_leaves_no_draft(shell, monkeypatch, number):
    def stopped(table, path):
        path.write_text("half")
        assert callable(signal.getsignal(number))
        os.kill(os.getpid(), number)

    shell.fit(DATA)
    before = shell.files()
    monkeypatch.setattr("pyarrow.parquet.write_table", stopped)
    previous = signal.signal(number, signal.SIG_DFL)  # nohup starts a process with SIGHUP ignored
    try:
        assert shell.status("predict", "model", "data.csv", "-o", "out.parquet") == 128 + number
    finally:
        assert signal.signal(number, previous) == signal.SIG_DFL
    assert shell.files() == before
