"""What all commands share: start-up, exit statuses, and leaving files whole."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gpu_dtree import load
from gpu_dtree.cli.arguments import build_parser
from gpu_dtree.device.status import GpuStatus
from tests.cli.without import without

ROOT = Path(__file__).parents[2]
RUN = "from gpu_dtree.cli.main import main; sys.exit(main())"
DATA = "x,y\n1,a\n2,b\n"


def python(*arguments, env=(), **options):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **dict(env)}
    options.setdefault("stdout", subprocess.PIPE)
    return subprocess.run(
        [sys.executable, *arguments], env=environment, stderr=subprocess.PIPE, text=True, **options
    )


def test_help_imports_no_library():
    done = python("-X", "importtime", "-m", "gpu_dtree.cli", "fit", "--help")
    assert "--target" in done.stdout
    assert not re.search(r"\| +(numpy|scipy|sklearn|pyarrow|duckdb)\b", done.stderr)


@pytest.mark.parametrize(
    "command", ["demo", "info", "check", "fit", "predict", "score", "show", "export", "splits"]
)
def test_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        build_parser().parse_args([command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: gpu-dtree {command}")


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        build_parser().parse_args(["--version"])
    assert re.fullmatch(r"gpu-dtree \d+\.\d+\.\d+\n", capsys.readouterr().out)


def test_a_bad_option_is_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        build_parser().parse_args(["show", "model", "--max-depth", "0"])
    (line,) = capsys.readouterr().err.splitlines()
    assert "--max-depth" in line


def test_demo(shell):
    output = shell.ok("demo", "--rows", 5000, "--device", "cpu")
    assert re.search(r"Time: +[\d.]+ s to fit on cpu", output)
    assert 62 < float(re.search(r"([\d.]+)% on 50,000 held-out rows", output)[1]) < 82
    assert "5,000 rows" in output.split("\n\n")[1]


def test_demo_on_the_gpu(shell, cuda, monkeypatch):
    monkeypatch.setattr("gpu_dtree.cli.demo.GPU_ROWS", 60)
    monkeypatch.setattr("gpu_dtree.cli.demo.HELD_OUT_ROWS", 50)
    output = shell.ok("demo", "--device", "cuda")
    assert "60 rows x 28" in output and "to fit on cuda:0" in output


def test_a_model_from_any_device_predicts_anywhere(shell, device):
    assert f" s on {device}" in shell.fit(DATA, "--device", device)
    assert load("model").device == "auto"
    assert shell.predict(DATA, "--device", device) == shell.predict(DATA) == ["a", "b"]
    assert "<= 1.5" in shell.ok("splits", "data.csv", "-t", "y", "--device", device)


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (GpuStatus(True, "Big Card", index=1, memory_bytes=2**33), "Device:    cuda:1, Big Card, 8.0 GiB\n"),
        (GpuStatus(False, reason="Broken.", hint="Mend."), "cpu\nWhy:       Broken.\nHint:      Mend.\n"),
    ],
)
def test_info(shell, monkeypatch, status, expected):
    monkeypatch.setattr("gpu_dtree.cli.info.gpu_status", lambda: status)
    assert expected in shell.ok("info")


def test_a_missing_extra_is_named(shell):
    shell.fit(DATA)
    for package, extra, arguments in [
        ("duckdb", "cli", ["fit", "data.csv", "-t", "y", "-o", "other"]),
        ("matplotlib", "plot", ["show", "model", "--plot", "tree.png"]),
    ]:
        done = python("-c", without(package) + RUN, *arguments)
        assert done.returncode == 1
        assert done.stderr.endswith(f'pip install ".[{extra}]"\n') and done.stderr.count("\n") == 1


def test_the_commands_for_a_new_machine_need_no_extra():
    script = without("duckdb", "matplotlib", "pyarrow", "bs4", "pandas")
    done = python("-c", script + "from gpu_dtree.cli import check, demo, info, main")
    assert (done.returncode, done.stderr) == (0, "")


def test_the_cli_extra_is_enough(shell):
    shell.fit(DATA)
    script = without("pandas", "polars", "matplotlib", "pytz") + RUN
    shell.write("x,town,day,y\n1,Oslo,2024-01-01,a\n2,Rome,2024-01-02,b\n")
    for arguments in ("fit data.csv -t y -o model", "predict model data.csv -o out.csv"):
        done = python("-c", script, *arguments.split())
        assert (done.returncode, done.stderr) == (0, "")
    assert Path("out.csv").read_text() == "prediction\na\nb\n"


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        done = python("-m", "gpu_dtree.cli", "info", stdout=pipe)
    assert (done.returncode, done.stderr) == (141, "")


def test_names_that_the_terminal_cannot_print(shell):
    shell.fit(DATA)
    shell.write("caf\u00e9\x1b[2J,y\n1,a\n2,b\n")
    done = python(
        "-m", "gpu_dtree.cli", "fit", "data.csv", "-t", "y", "-o", "m", env={"PYTHONIOENCODING": "ascii"}
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert r"caf\xe9\x1b[2J" in done.stdout


def test_ctrl_c_while_writing_keeps_the_old_output(shell, monkeypatch):
    def interrupted(table, path):
        path.write_text("half")
        raise KeyboardInterrupt

    shell.fit(DATA)
    shell.write("old", "out.parquet")
    before = shell.files()
    monkeypatch.setattr("pyarrow.parquet.write_table", interrupted)
    assert shell.status("predict", "model", "data.csv", "-o", "out.parquet") == 130
    assert (shell.err, shell.files()) == ("gpu-dtree: interrupted\n", before)


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("data.csv", "overwrite"),
        ("folder/../data.csv", "overwrite"),
        ("link.csv", "overwrite"),
        ("folder", "Name a file"),
        ("absent/out", "no folder"),
    ],
)
def test_outputs_that_cannot_be_written(shell, output, cause):
    shell.fit(DATA)
    Path("folder").mkdir()
    Path("link.csv").symlink_to("data.csv")
    assert cause in shell.error("fit", "data.csv", "-t", "y", "-o", output)
    assert cause in shell.error("predict", "model", "data.csv", "-o", output)


def test_the_model_is_an_input_too(shell):
    shell.fit(DATA)
    assert "overwrite" in shell.error("predict", "model", "data.csv", "-o", "model")
    assert "data.csv" in shell.error("predict", "data.csv", "model", "-o", "out.csv")
