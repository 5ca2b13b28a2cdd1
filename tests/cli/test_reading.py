"""A file as people save it gives the clean file's table, or a message that names the cause."""

import gzip
import signal
import threading
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytest.importorskip("duckdb")
pytest.importorskip("bs4")

from gpu_dtree.cli.arguments import build_parser
from gpu_dtree.cli.database import connect
from gpu_dtree.cli.training import read_training

CLEAN = 'size,town,y\n1.5,Oslo,a\n,"Rome, IT",b\n1200,#1,a\n-3,,b\n'
TABLE = {"size": [1.5, None, 1200, -3], "town": ["Oslo", "Rome, IT", "#1", None]}
FROM_1930 = ["--first-year", "1930"]
SEMICOLONS = "size;town;y\n1.5;Oslo;a\n;Rome, IT;b\n1200;#1;a\n-3;;b\n"


def read(name, *options):
    return read_training(build_parser().parse_args(["splits", name, "--target", "y", *options]))


def as_csv(texts):
    return "x;y\n" + "".join(f"{text};a\n" for text in texts)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        pytest.param(CLEAN, [], id="clean"),
        pytest.param(SEMICOLONS, [], id="semicolons"),
        pytest.param(SEMICOLONS.replace(";", "\t"), [], id="tabs"),
        pytest.param(SEMICOLONS.replace(";", "~"), ["--separator", "~"], id="tildes"),
        pytest.param("\ufeff" + CLEAN, [], id="bom"),
        pytest.param(CLEAN.replace("\n", "\r\n"), [], id="crlf"),
        pytest.param("Sales report\n\n" + CLEAN, [], id="title"),
        pytest.param("Sales, by town\n" + SEMICOLONS, [], id="title with a comma"),
        pytest.param("y,,\n,,\n" + CLEAN, [], id="padded title"),
        pytest.param("sep=;\n" + SEMICOLONS, [], id="excel's sep line"),
        pytest.param(CLEAN.replace("a\n", "a\n\n,,\n") + ",,\n\n", [], id="empty rows"),
        pytest.param(CLEAN.replace("\n,", "\nNA,").replace(",,", ",NA,"), [], id="NA"),
        pytest.param(CLEAN.replace("\n,", "\n?,"), ["--missing", "?"], id="own missing word"),
        pytest.param(SEMICOLONS.replace(";", " ; "), [], id="spaces"),
        pytest.param(CLEAN.replace("\n", ",\n"), [], id="trailing separator"),
        pytest.param(
            "".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.splitlines())), [], id="index"
        ),
        pytest.param(
            SEMICOLONS.replace(".", ",").replace("1200", "1.200"), ["--decimal", "comma"], id="1.200"
        ),
        pytest.param(CLEAN.replace("1200", '"1,200.0"'), ["--decimal", "point"], id="1,200"),
        pytest.param(CLEAN.encode("utf-16"), [], id="utf-16 with a mark"),
        pytest.param(CLEAN.encode("utf-16-be"), ["--encoding", "utf-16-be"], id="utf-16 without"),
        pytest.param(CLEAN.replace("a\n", "a\r\n").replace("y\n", "y\r"), [], id="mixed line ends"),
        pytest.param(CLEAN.replace("a\n", "a\n  \n") + " \t", [], id="lines of spaces"),
        pytest.param(CLEAN.replace("a\n", "a\n\u00a0\n"), [], id="lines of no-break spaces"),
        pytest.param("Report,Sales\nRows,4\n\n" + CLEAN, [], id="export details"),
        pytest.param(CLEAN.replace(',"', ', "'), [], id="space before a quote"),
    ],
)
@pytest.mark.filterwarnings("ignore:Line . is taken for the header")
def test_spellings_of_one_table(shell, content, options):
    training = read(shell.write(content), *options)
    assert training.table.to_pydict() == TABLE
    assert training.y.to_pylist() == list("abab")
    assert "y; 0 rows had none" in shell.capsys.readouterr().out


@pytest.mark.parametrize(
    "name", ['it\'s "x"; --.csv', "d[a]ta.csv", "dat?.csv", "*.CSV", "~", "y=1/data.csv"]
)
def test_a_file_name_is_neither_sql_nor_a_pattern(shell, name):
    shell.write("x,y\n1,decoy\n", "data.csv")
    Path(name).parent.mkdir(exist_ok=True)
    assert read(shell.write(CLEAN, name)).table.to_pydict() == TABLE


def test_compressed_csv(shell):
    assert read(shell.write(gzip.compress(CLEAN.encode()), "data.csv.gz")).table.to_pydict() == TABLE


def test_duckdb_loads_no_extension():
    with connect() as connection:
        query = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%known_extensions'"
        assert connection.sql(query).fetchall() == [("false",), ("false",)]


def test_ctrl_c_in_a_query_is_not_taken_for_a_bad_file(ctrl_c_raises):
    ctrl_c = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt), connect() as connection:
            ctrl_c.start()
            # A second or two, since DuckDB sometimes finishes the task in hand before it stops.
            connection.sql("SELECT sum(hash(range)) FROM range(500_000_000)").to_arrow_table()
    finally:
        ctrl_c.cancel()


def test_a_url_is_only_ever_a_local_path(shell):
    Path("x:").mkdir()
    shell.write(CLEAN, "x:/data.csv")
    assert read("x://data.csv").table.to_pydict() == TABLE


@pytest.mark.parametrize(
    ("texts", "options", "expected"),
    [
        (["007", "7", "12"], [], ["007", "7", "12"]),
        (["007", "7", "12"], ["--numeric", "x"], [7, 7, 12]),
        (["1", "2", "3+"], ["--categorical", "x"], ["1", "2", "3+"]),
        (["1e-3", "+2", ".5"], [], [0.001, 2, 0.5]),
        (["TRUE", "false", ""], [], [True, False, None]),
        (["NA", "EU"], ["--missing", ""], ["NA", "EU"]),
        (["caf\u00e9", "cafe\u0301"], [], ["caf\u00e9"] * 2),
        (["'a", "b'"], [], ["'a", "b'"]),
        (["1 234,5", "12"], ["--decimal", "comma"], [1234.5, 12]),
        (["2024-02-01", "2024-02-01T12:00:00+02:00"], [], [datetime(2024, 2, 1), datetime(2024, 2, 1, 10)]),
        (["01/02/2024", "13/02/2024"], [], [datetime(2024, 2, 1), datetime(2024, 2, 13)]),
        (["01/02/55", "02/13/24 9:30"], FROM_1930, [datetime(1955, 1, 2), datetime(2024, 2, 13, 9, 30)]),
        (["550102"], ["--date-format", "%y%m%d", *FROM_1930], [datetime(1955, 1, 2)]),
        (["29-Feb-00", "1-Jan-1900"], FROM_1930, [datetime(2000, 2, 29), datetime(1900, 1, 1)]),
        (
            ["2024-01-01 09:00:00 PM", "2024/1/2 12:05am"],
            [],
            [datetime(2024, 1, 1, 21), datetime(2024, 1, 2, 0, 5)],
        ),
        (["2024-01-01 00:00:00.00000003"], [], [pd.Timestamp("2024-01-01 00:00:00.000000030")]),
        ([2**60, 2**60 + 1], [], [2**60, 2**60 + 1]),
        ([10**23, 10**23 + 1], [], [str(10**23), str(10**23 + 1)]),
        (["2024-01-01 9:00\u202fPM"], [], [datetime(2024, 1, 1, 21)]),
        (["u", "\u200b"], [], ["u", None]),
        (["1.5", "-999.0"], ["--missing=-999"], [1.5, None]),
        (["1.200", "0.5"], [], [1.2, 0.5]),
        (["far north", "far\u00a0north", "\u00a0far north\u200b"], [], ["far north"] * 3),
        (["01.02.2024", "03.04.2024"], [], [datetime(2024, 2, 1), datetime(2024, 4, 3)]),
        (["Feb 1, 2024", "3 April 2024"], [], [datetime(2024, 2, 1), datetime(2024, 4, 3)]),
        (["01/02/2024"], ["--date-format", "%m/%d/%Y"], [datetime(2024, 1, 2)]),
        (["20240201"], ["--date-format", "%Y%m%d"], [datetime(2024, 2, 1)]),
    ],
)
def test_values_of_a_column(shell, texts, options, expected):
    assert read(shell.write(as_csv(texts)), *options).table["x"].to_pylist() == expected


@pytest.mark.parametrize(
    ("texts", "options", "row", "hint"),
    [
        (["1", "2,5", "3"], [], 2, "--decimal"),
        (["999", "1,200.5"], [], 2, "--decimal"),
        (["1,5", "2.5"], ["--decimal", "comma"], 2, "--decimal"),
        (["1.5", "2,5"], ["--decimal", "point"], 2, "--decimal"),
        (["$5", "$7"], [], 1, "--categorical"),
        (["5%", "7%"], [], 1, "--categorical"),
        (["5 kg", "7 kg"], [], 1, "--categorical"),
        (["1", "?", "?", "?", "2"], [], 2, "--missing"),
        ([*range(30_000), "Total"], [], 30_001, "--missing"),
        (["01/01/2024", "01/02/2024"], [], 2, "--date-format"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], [], 3, "--date-format"),
        (["2024-01-01", "2024-02-30"], [], 2, "--date-format"),
        (["2024-01-01", "2024-01-01 10:00:00 IST"], [], 2, "--date-format"),
        (["25/01/1955", "25/01/60"], [], 2, "--first-year"),
        (["25.01.55", "26.01.55"], [], 1, "--first-year"),
        (["25-Jan-55"], [], 1, "--first-year"),
        (["25/01/55"], ["--date-format", "%d/%m/%y"], 1, "--first-year"),
        (["25/01/55"], ["--date-format", "%d/%m/%Y"], 1, "--first-year"),
    ],
)
def test_numbers_and_dates_that_do_not_read_are_refused(shell, texts, options, row, hint):
    message = shell.fit_error(as_csv(texts), *options)
    assert f"Column 'x', row {row}: {texts[row - 1]!r}" in message
    assert hint in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("x,z\n1,2\n", "no column 'y'; it has 'x', 'z'"),
        ("x,x,y\n1,2,3\n", "2 columns named 'x'"),
        ("x,y\n1,\n2,NA\n", "'y' has no values"),
        ("x,y\n,1\n,2\n", "no column to learn from"),
        ("x,y\n1,2\n3\n4,5\n", "Line 3"),
        ('Title\n\nx,y\n1,"a\n2,b\n', "Line 4: Value with unterminated quote"),
        ("x~y\n1~2\n", "--separator"),
        ("x;y\n950;a\n1.200;b\n", "1.200 may group thousands"),
        ("x,y\n1,2\n3,4,5\n6,7,8\n", "Line 3"),
        ("x,y\n" + "1,2\n" * 30_000 + "3,4,5\n", "30002"),
        ("x,y\n1,2\n".encode("utf-16-le"), "--encoding"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_unusable_files(shell, content, cause):
    assert cause in shell.fit_error(content)


def test_unreadable_files(shell):
    for name, cause in [
        ("absent.csv", "absent.csv: No such file"),
        (shell.write("PAR1", "short.parquet"), "Cannot read short.parquet"),
        (shell.write("PK", "book.xlsx"), "Save it as CSV"),
    ]:
        assert cause in shell.error("fit", name, "-t", "y", "-o", "model")


def test_windows_1252_is_read_and_named(shell):
    shell.fit("x,y\n1,€ “Zürich”\n".encode("cp1252"))
    assert "windows-1252" in shell.err
    assert shell.predict("x\n1\n") == ["€ “Zürich”"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("да", "cp1251"),
        ("東京", "shift_jis"),
        ("男性", "shift_jis"),
        ("北京", "gbk"),
        ("ZÃ¼rich é", "cp1252"),
    ],
)
def test_other_encodings_are_not_taken_for_windows_1252(shell, text, encoding):
    assert "--encoding" in shell.fit_error(f"x,y\n{text},1\n".encode(encoding))


def test_a_row_of_bare_tabs_gets_a_prediction(shell):
    shell.fit("p,q,y\n1,1,a\n2,2,b\n")
    assert len(shell.predict("p\tq\n1\t1\n\t\n2\t2\n")) == 3


@pytest.mark.parametrize(("text", "encoding"), [("café", "latin-1"), ("東京", "shift_jis")])
def test_a_stated_encoding(shell, text, encoding):
    name = shell.write(f"x,y\n{text},1\n".encode(encoding))
    assert read(name, "--encoding", encoding).table["x"].to_pylist() == [text]
    assert "utf-8" in shell.error("splits", name, "-t", "y", "--encoding", "utf-8")


def test_identifiers_are_left_out_unless_asked_for(shell):
    name = shell.write("id,x,y\n" + "".join(f"user{i},{i},a\n" for i in range(30)))
    assert read(name).table.column_names == ["x"]
    assert "like an identifier" in shell.capsys.readouterr().out
    assert read(name, "--categorical", "id", "--ignore", "x").table.column_names == ["id"]
    shell.write("UserId,store_id,paid,y\n" + "".join(f"{i},{i % 3},{i},a\n" for i in range(30)))
    assert read(name).table.column_names == ["store_id", "paid"]
    assert read(name, "--numeric", "UserId").table.num_columns == 3


def test_parquet_keeps_its_types(shell):
    grade = pa.DictionaryArray.from_arrays([2, 0], ["low", "mid", "high"], ordered=True)
    columns = {
        "single": pa.array([1.5, None], pa.float32()),
        "money": [Decimal("1.25"), None],
        "grade": grade,
        "region": ["NA", "EU"],
        "tags": [[1], [2]],
        "__index_level_0__": [4, 9],
        "y": ["NA", "EU"],
    }
    pq.write_table(pa.table(columns), "d[a]ta.parquet")
    training = read("d[a]ta.parquet")
    assert training.table.to_pydict() == {
        "single": [1.5, None],
        "money": [1.25, None],
        "grade": ["high", "low"],
        "region": ["NA", "EU"],
    }
    assert training.table["single"].type == pa.float32()
    assert training.y.to_pylist() == ["NA", "EU"]
    assert "ordinal, 3 categories ('low', 'mid', 'high')" in shell.capsys.readouterr().out


@pytest.mark.parametrize(
    ("labels", "options", "classifies", "expected"),
    [
        (["10", "2"] * 3, [], True, [10, 2]),
        (["10", "2"] * 3, ["--task", "regression"], False, [10, 2]),
        (["10", "2", "7", "5"], [], False, [10, 2]),
        (["0.5", "1.50"] * 3, [], False, [0.5, 1.5]),
        (["0.5", "1.50", "1.5"], ["--task", "classification"], True, ["0.5", "1.50", "1.5"]),
        (["1.1", "1.10", "1.2"], ["--task", "classification"], True, ["1.1", "1.10", "1.2"]),
        (["1", "0", "1.0"] * 2, [], True, [1, 0, 1]),
        ([2**60, 2**60 + 1] * 2, [], True, [str(2**60), str(2**60 + 1)]),
        ([10**25, 10**25 + 1] * 2, [], True, [str(10**25), str(10**25 + 1)]),
        (["1", "-999.0", "2"] * 2, ["--missing=-999"], True, [1, 2, 1]),
        (["1.1", "1.10"], ["--categorical", "y"], True, ["1.1", "1.10"]),
        (["1", "2", "3+"], ["--task", "classification"], True, ["1", "2", "3+"]),
        (["007", "7"], [], True, ["007", "7"]),
        (["TRUE", "FALSE"], [], True, ["TRUE", "FALSE"]),
        (["1,5", "2,5"], ["--decimal", "comma"], False, [1.5, 2.5]),
    ],
)
def test_task_and_labels(shell, labels, options, classifies, expected):
    target = read(shell.write("x;y\n" + "".join(f"1;{label}\n" for label in labels)), *options)
    assert target.classifies == classifies
    assert target.y[: len(expected)].to_pylist() == expected


def test_a_target_that_is_neither_numbers_nor_classes_is_refused(shell):
    assert "--decimal" in shell.fit_error("x;y\n1;1,5\n2;2,5\n3;7\n")
    assert "--task classification" in shell.fit_error("x,y\n" + "".join(f"1,name{i}\n" for i in range(30)))


def test_a_folder_of_parquet_files(shell):
    Path("parts").mkdir()
    for part in "ab":
        towns = pd.Categorical([f"{part}{i}" for i in range(100)] * 3)
        pd.DataFrame({"town": towns, "y": part}).to_parquet(f"parts/{part}.parquet")
    assert "200 categories" in shell.ok("fit", "parts", "-t", "y", "-o", "model")
    assert "100.0%" in shell.ok("score", "model", "parts")
    assert shell.err == ""
    pd.DataFrame({"city": ["a1"], "y": "a"}).to_parquet("parts/c.parquet")
    assert "same columns" in shell.error("predict", "model", "parts", "-o", "out.csv")
