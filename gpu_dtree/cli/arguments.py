"""The subcommands and their options. Nothing here imports a third-party library."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from gpu_dtree import __version__
from gpu_dtree.criteria import FOR_CLASSES, FOR_MULTIWAY, FOR_NUMBERS

DEFAULT_MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
READ_OPTIONS = ("separator", "encoding", "decimal", "date_format", "first_year", "missing")
"""How a file is spelled. A model keeps those that `fit` was given."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="gpu-dtree", description="Exact decision trees and forests on an NVIDIA GPU.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, add_options in (
        ("demo", "train a tree on built-in data", _add_demo),
        ("info", "say which device would be used, and why", lambda command: None),
        ("check", "compare the GPU's models with the CPU's, time a fit, and print a report", _add_check),
        ("fit", "train a tree or a forest on a CSV or Parquet file", _add_fit),
        ("predict", "write a model's predictions for the rows of a file", _add_predict),
        ("score", "measure a model against the true targets in a file", _add_score),
        ("show", "print or draw a saved model", _add_show),
        ("export", "write a saved model as SQL, ONNX or a table", _add_export),
        ("splits", "rank the columns of a file by their best split", _add_splits),
    ):
        add_options(commands.add_parser(name, help=summary, description=summary))
    return parser


def _add_demo(command: argparse.ArgumentParser) -> None:
    command.add_argument("--rows", type=_at_least(10), metavar="N", help="default: sized to the device")
    _add_device(command)


def _add_check(command: argparse.ArgumentParser) -> None:
    command.add_argument("--rows", type=_at_least(10), metavar="N", help="most rows in any fit (10,000,000)")
    _add_device(command)


def _add_fit(command: argparse.ArgumentParser) -> None:
    _add_training_file(command, FOR_CLASSES + FOR_MULTIWAY + FOR_NUMBERS)
    command.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL", help="file to save")
    score = command.add_mutually_exclusive_group().add_argument
    score("--no-score", action="store_true", help="skip the held-out score")
    score("--full-score", action="store_true", help="score a model of 80%% of the rows, however many")

    model = command.add_argument_group("the model (the names are scikit-learn's)").add_argument
    model("--forest", action="store_true", help="a random forest, not a single tree")
    model("--splitter", choices=["best", "random"], help="random splits; with --forest, extra trees")
    model("--multiway", action="store_true", help="a classification tree with a branch for each category")
    model("--n-estimators", "--trees", type=_at_least(1), metavar="N", help="trees in the forest (100)")
    model("--max-depth", type=_at_least(1), metavar="N", help="default: no limit")
    model("--max-leaf-nodes", type=_at_least(2), metavar="N", help="grow best first, to this many leaves")
    model("--min-samples-split", type=_at_least(2), metavar="N", help="fewest rows in a node that is split")
    model("--min-impurity-decrease", type=float, metavar="X", help="least weighted gain of a split")
    model("--max-features", type=_max_features, metavar="N", help="a count, a fraction, sqrt or log2")
    model(
        "--min-samples-category",
        type=_at_least(1),
        default=5,
        metavar="N",
        help="among over 12 categories, treat one with fewer rows as average (default: 5)",
    )
    model("--max-bins", type=_at_least(2), metavar="N", help="split only between this many quantile groups")
    model(
        "--ccp-alpha",
        type=_ccp_alpha,
        metavar="X",
        help="pruning strength, 0 for none, or cv to cross-validate (default for a tree with no size limit)",
    )
    for option, way in ("--increasing", "rise"), ("--decreasing", "fall"):
        text = f"the prediction may only {way} with this column; may be repeated"
        model(option, action="append", default=[], metavar="COLUMN", help=text)
    model("--class-weight", choices=["balanced"], help="give every class the same total weight")
    model("--seed", type=_at_least(0), metavar="N", help="seeds the model and the held-out rows")


def _add_predict(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", type=Path, metavar="MODEL", help="a saved model")
    _add_file(command)
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="a .csv or .parquet file to write")
    add("--probabilities", action="store_true", help="add a column for each class")
    add("--explain", action="store_true", help="add each column's SHAP value for the prediction")
    add("--keep", action="append", default=[], metavar="COLUMN", help="copy this column to the output")
    _add_device(command)


def _add_score(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", type=Path, metavar="MODEL", help="a saved model")
    _add_file(command)
    add("-t", "--target", action="append", metavar="COLUMN", help="one for each output (default: as at fit)")
    _add_rows(command)
    _add_device(command)


def _add_export(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", type=Path, metavar="MODEL", help="a saved model")
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="a .sql, .onnx or .csv file to write")
    add("--dialect", metavar="NAME", help="SQL: duckdb (the default), sqlite or postgres")
    add("--duration-unit", metavar="UNIT", help="SQL: the unit in which SQLite holds durations, such as s")
    add("--output-index", type=_at_least(0), metavar="I", help="SQL: which output, if there are several")
    add("--missing-text", metavar="TEXT", help="ONNX: what marks a missing text (default: the empty text)")
    add("--nodes", action="store_true", help="CSV: a row for each node, not a rule for each leaf")


def _add_show(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", type=Path, metavar="MODEL", help="a saved model")
    add("--max-depth", type=_at_least(1), default=3, metavar="N", help="depth to show (3)")
    add("--node", type=_at_least(0), default=0, metavar="I", help="start at this node (0, the root)")
    add("--max-levels", type=_at_least(1), metavar="N", help="most categories to name in a condition")
    add("--rules", action="store_true", help="print a rule for each leaf, at any depth")
    add("--tree", type=_at_least(0), default=0, metavar="I", help="which tree of a forest (0)")
    add("--plot", type=Path, metavar="OUT.png", help="also draw the tree, as PNG, SVG or PDF")


def _add_splits(command: argparse.ArgumentParser) -> None:
    _add_training_file(command, FOR_CLASSES + FOR_NUMBERS)
    command.set_defaults(multiway=False)
    add = command.add_argument
    add("--plot", type=Path, metavar="OUT.png", help="draw every split of one column, as PNG, SVG or PDF")
    add("--column", metavar="COLUMN", help="the column to draw (default: the best)")


def _add_training_file(command: argparse.ArgumentParser, criteria: tuple[str, ...]) -> None:
    add = command.add_argument
    add("-t", "--target", required=True, metavar="COLUMN", help="the column to predict")
    add("--task", choices=["classification", "regression"], help="default: chosen from the target")
    add("--criterion", choices=list(dict.fromkeys(criteria)), help="the impurity")
    add("--min-samples-leaf", type=_at_least(1), metavar="N", help="fewest rows on each side of a split")
    _add_rows(command)
    _add_device(command)
    reading = _add_file(command).add_argument
    for flag, summary in (
        ("--ignore", "leave this column out"),
        ("--categorical", "read this column as unordered categories"),
        ("--numeric", "read this column as numbers"),
    ):
        reading(flag, action="append", default=[], metavar="COLUMN", help=f"{summary} (repeatable)")


def _add_rows(command: argparse.ArgumentParser) -> None:
    command.add_argument("--weight", metavar="COLUMN", help="the column that holds each row's weight")
    command.add_argument(
        "--allow-totals", action="store_true", help="take a row that looks like a total as data"
    )


def _add_file(command: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    command.add_argument("file", type=Path, metavar="FILE", help="a CSV file with a header, or Parquet")
    group = command.add_argument_group("reading the file")
    add = group.add_argument
    add("--separator", metavar="C", help=r"what stands between values, such as ';' or '\t'")
    add("--encoding", type=_encoding, metavar="NAME", help="such as cp1251 or shift_jis")
    add("--decimal", choices=["point", "comma"], help="read 1,234.5 (point) or 1.234,5 (comma)")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    add("--first-year", type=_at_least(1000), metavar="YEAR", help="the earliest that two digits can mean")
    add(
        "--missing",
        action="append",
        metavar="TEXT",
        help=f"text that marks a missing value (repeatable; replaces {' '.join(DEFAULT_MISSING)})",
    )
    return group


def _add_device(command: argparse.ArgumentParser) -> None:
    command.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return whole_number


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not an encoding, such as utf-8 or cp1252") from None
    return name


def _ccp_alpha(text: str) -> str | float:
    try:
        return text if text == "cv" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number or cv") from None


def _max_features(text: str) -> str | int | float:
    try:
        return text if text in ("sqrt", "log2") else int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count, a fraction, sqrt or log2") from None
