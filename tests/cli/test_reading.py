"""A file as people save it gives the clean file's table, or a message that names the cause."""

import gzip
import signal
import threading
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpu_dtree.cli.arguments import build_parser
from gpu_dtree.cli.database import connect
from gpu_dtree.cli.training import read_training

CLEAN = 'size,town,y\n1.5,Oslo,a\n,"Rome, IT",b\n1200,#1,a\n-3,,b\n'
TABLE = {"size": [1.5, None, 1200, -3], "town": ["Oslo", "Rome, IT", "#1", None]}
SEMICOLONS = "size;town;y\n1.5;Oslo;a\n;Rome, IT;b\n1200;#1;a\n-3;;b\n"


def read(name, *options):
    return read_training(build_parser().parse_args(["splits", name, "--target", "y", *options]))


def as_csv(cells):
    return "x;y\n" + "".join(f"{cell};a\n" for cell in cells)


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
        pytest.param(CLEAN.encode("utf-16"), ["--encoding", "utf-16"], id="utf-16"),
    ],
)
def test_spellings_of_one_table(shell, content, options):
    training = read(shell.write(content), *options)
    assert training.table.to_pydict() == TABLE
    assert training.target.values.to_pylist() == list("abab")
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


def test_ctrl_c_in_a_query_is_not_taken_for_a_bad_file():
    ctrl_c = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs start without it
    try:
        with pytest.raises(KeyboardInterrupt), connect() as connection:
            ctrl_c.start()
            connection.sql("SELECT sum(hash(range)) FROM range(20_000_000_000)").to_arrow_table()
    finally:
        ctrl_c.cancel()
        signal.signal(signal.SIGINT, previous)


def test_a_url_is_only_ever_a_local_path(shell):
    Path("x:").mkdir()
    shell.write(CLEAN, "x:/data.csv")
    assert read("x://data.csv").table.to_pydict() == TABLE


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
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
        (["01/02/24", "02/13/24 9:30"], [], [datetime(2024, 1, 2), datetime(2024, 2, 13, 9, 30)]),
        (["01.02.2024", "03.04.2024"], [], [datetime(2024, 2, 1), datetime(2024, 4, 3)]),
        (["Feb 1, 2024", "3 April 2024"], [], [datetime(2024, 2, 1), datetime(2024, 4, 3)]),
        (["01/02/2024"], ["--date-format", "%m/%d/%Y"], [datetime(2024, 1, 2)]),
        (["20240201"], ["--date-format", "%Y%m%d"], [datetime(2024, 2, 1)]),
    ],
)
def test_values_of_a_column(shell, cells, options, expected):
    assert read(shell.write(as_csv(cells)), *options).table["x"].to_pylist() == expected


@pytest.mark.parametrize(
    ("cells", "options", "row", "hint"),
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
    ],
)
def test_numbers_and_dates_that_do_not_read_are_refused(shell, cells, options, row, hint):
    message = shell.fit_error(as_csv(cells), *options)
    assert f"Column 'x', row {row}: {cells[row - 1]!r}" in message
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
        ("x,y\n1,2\n3\n4,5\n", "same number of cells"),
        ("x,y\n1,2\n  \n4,5\n", "reads as one column, 'x,y', probably because its rows"),
        ("x,y\r\n1,2\r\n3,4\n5,6\n", "mixes line ends"),
        ("x,y\n1,2\n3,4,5\n6,7,8\n", "same number of cells"),
        ("x,y\n" + "1,2\n" * 30_000 + "3,4,5\n", "30002"),
        ("x,y\ncaf\u00e9,1\n".encode("latin-1"), "--encoding"),
        ("x,y\n1,2\n".encode("utf-16"), "--encoding"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_unusable_files(shell, content, cause):
    assert cause in shell.fit_error(content)


def test_unreadable_files(shell):
    for name, cause in [
        ("absent.csv", "absent.csv: No such file"),
        (shell.write("PAR1", "cut.parquet"), "Cannot read cut.parquet"),
        (shell.write("PK", "book.xlsx"), "Save its sheet as CSV"),
    ]:
        assert cause in shell.error("fit", name, "-t", "y", "-o", "model")


def test_latin_1(shell):
    name = shell.write("x,y\ncaf\u00e9,1\n".encode("latin-1"))
    assert read(name, "--encoding", "latin-1").table["x"].to_pylist() == ["caf\u00e9"]


def test_identifiers_are_left_out_unless_asked_for(shell):
    name = shell.write("id,x,y\n" + "".join(f"user{i},{i},a\n" for i in range(30)))
    assert read(name).table.column_names == ["x"]
    assert "like an identifier" in shell.capsys.readouterr().out
    assert read(name, "--categorical", "id", "--ignore", "x").table.column_names == ["id"]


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
    assert training.target.values.to_pylist() == ["NA", "EU"]
    assert "ordinal, 3 levels ('low', 'mid', 'high')" in shell.capsys.readouterr().out


@pytest.mark.parametrize(
    ("labels", "options", "classifies", "expected"),
    [
        (["10", "2"] * 3, [], True, [10, 2]),
        (["10", "2"] * 3, ["--task", "regression"], False, [10, 2]),
        (["10", "2", "7", "5"], [], False, [10, 2]),
        (["0.5", "1.50"] * 3, [], False, [0.5, 1.5]),
        (["0.5", "1.50", "1.5"], ["--task", "classification"], True, ["0.5", "1.50", "1.50"]),
        (["1.1", "1.10"], ["--categorical", "y"], True, ["1.1", "1.10"]),
        (["1", "2", "3+"], ["--task", "classification"], True, ["1", "2", "3+"]),
        (["007", "7"], [], True, ["007", "7"]),
        (["TRUE", "FALSE"], [], True, ["TRUE", "FALSE"]),
        (["1,5", "2,5"], ["--decimal", "comma"], False, [1.5, 2.5]),
    ],
)
def test_task_and_labels(shell, labels, options, classifies, expected):
    target = read(shell.write("x;y\n" + "".join(f"1;{label}\n" for label in labels)), *options).target
    assert target.classifies == classifies
    assert target.values[: len(expected)].to_pylist() == expected


def test_a_target_that_is_neither_numbers_nor_classes_is_refused(shell):
    assert "--decimal" in shell.fit_error("x;y\n1;1,5\n2;2,5\n3;7\n")
    assert "--task classification" in shell.fit_error("x,y\n" + "".join(f"1,name{i}\n" for i in range(30)))
