import csv
from pathlib import Path

import pytest

from gpu_dtree.cli.main import main


class Shell:
    """Runs `gpu-dtree` in this process, in an empty folder."""

    def __init__(self, capsys):
        self.capsys = capsys

    def status(self, *arguments):
        if arguments[0] in ("fit", "predict", "score", "splits"):
            for package in ("duckdb", "bs4"):
                pytest.importorskip(package)
        status = main([str(argument) for argument in arguments])
        self.out, self.err = self.capsys.readouterr()
        return status

    def ok(self, *arguments):
        assert self.status(*arguments) == 0, self.err
        return self.out

    def error(self, *arguments):
        """The message of a run that must fail in one line and change no file."""
        before = self.files()
        assert self.status(*arguments) == 1, self.out
        assert self.err.startswith("gpu-dtree: error: ") and self.err.count("\n") == 1, self.err
        assert self.files() == before
        return self.err

    def files(self):
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    def write(self, content, name="data.csv"):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    def fit(self, content, *options):
        """Fit the column `y` of a CSV text, and save the model as `model`."""
        return self.ok("fit", self.write(content), "--target", "y", "--output", "model", *options)

    def fit_error(self, content, *options):
        return self.error("fit", self.write(content), "--target", "y", "--output", "model", *options)

    def predict(self, content, *options):
        self.ok("predict", "model", self.write(content, "new.csv"), "--output", "out.csv", *options)
        return [row["prediction"] for row in self.rows()]

    def rows(self, name="out.csv"):
        with open(name, newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Shell(capsys)
