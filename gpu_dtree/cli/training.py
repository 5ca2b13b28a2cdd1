"""The table, target and weights that `fit` and `splits` work on, and the report of how they were read."""

from argparse import Namespace
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_dtree.cli.features import convert, guess_kind, is_identifier
from gpu_dtree.cli.input_file import InputFile
from gpu_dtree.cli.target import read_target
from gpu_dtree.cli.terminal import count, listing, print_field, print_table
from gpu_dtree.cli.totals import refuse_totals
from gpu_dtree.cli.values import Values, is_number, is_present
from gpu_dtree.criteria import FOR_CLASSES, FOR_MULTIWAY, FOR_NUMBERS
from gpu_dtree.data.schema import ColumnKind


class Training(NamedTuple):
    """The rows that have a target."""

    table: pa.Table
    target_name: str
    y: Values
    weights: np.ndarray | None
    classifies: bool
    criterion: str
    read_options: dict[str, Any]


def read_training(options: Namespace) -> Training:
    """Read `options.file`, and print how each column was understood."""
    file = InputFile(options, [options.target], stored={})
    target = file.find(options.target)
    kinds: dict[str, ColumnKind] = {file.find(name): "nominal" for name in options.categorical}
    kinds |= {file.find(name): "numeric" for name in options.numeric}
    y, classifies = read_target(file[target], options.task, kinds.get(target))
    reasons = {"": "it has no name"} | {file.find(name): "--ignore" for name in options.ignore}
    if options.weight:
        reasons[file.find(options.weight)] = "--weight"
    names = [name for name in file.table.column_names if name != target]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        features = list(pool.map(lambda name: _read_feature(file, name, kinds, reasons), names))
    columns = {name: values for name, values, _ in features if values is not None}
    used, weights = rows_with_target(file, options, target, y, columns.values())

    n_rows, y = int(file.filled.sum()), y.filter(used)
    print_field("File", f"{file.path}: {count(n_rows, 'row')}")
    print_table([(name or "(unnamed)", summary) for name, _, summary in features], indent="  ")
    print_field("Target", f"{target}; {count(n_rows - len(y), 'row')} had none")
    print_field("Task", _describe_task(y, classifies, guessed=not options.task))
    if not columns:
        raise ValueError(f"{file.path} has no column to learn from besides {target!r}.")
    table = pa.table(columns) if used.all() else pa.table(columns).filter(used)
    criterion = _criterion(options.criterion, classifies, options.multiway)
    # Threads filled this in, and the same command must save the same bytes.
    file.read_options["day_first"] = dict(sorted(file.options.day_first.items()))
    return Training(table, target, y, weights, classifies, criterion, file.read_options)


def rows_with_target(
    file: InputFile, options: Namespace, name: str, y: Values, features: Iterable[Values]
) -> tuple[np.ndarray, np.ndarray | None]:
    """A mask of the rows that have a target, and their weights. None of them may be a total."""
    used = is_present(y).to_numpy()
    if not used.any():
        raise ValueError(f"The target {name!r} has no values.")
    if file.is_csv and not options.allow_totals:
        refuse_totals(file.table, list(filter(is_number, [*features, y])), used)
    if options.weight is None:
        return used, None
    weights = file[options.weight].numbers().to_numpy().astype(float)
    valid = ~used | (np.isfinite(weights) & (weights >= 0))
    file[options.weight].require(pa.array(valid), "a weight", "Each row needs a number that is 0 or more.")
    return used, weights[used]


def _read_feature(
    file: InputFile, name: str, kinds: dict[str, ColumnKind], reasons: dict[str, str]
) -> tuple[str, Values | None, str]:
    """The name, the values that the model gets or None if they are left out, and the line of the report."""
    if name in reasons:
        return name, None, f"left out: {reasons[name]}"
    column = file[name]
    if not (kind := kinds.get(name) or guess_kind(column)):
        return name, None, f"left out: {column.values.type} is not supported"
    values, summary = convert(column, kind), str(kind)
    n_missing = pc.sum(values.is_null(nan_is_null=True)).as_py()
    if n_missing == len(values):
        return name, None, "left out: it has no values"
    if name not in kinds and is_identifier(column, values):
        option = "--numeric" if is_number(values) else "--categorical"
        return name, None, f"left out: its values differ like an identifier's ({option} keeps it)"
    if kind in ("nominal", "ordinal"):
        categories = pc.unique(pa.chunked_array([chunk.dictionary for chunk in values.chunks]))
        number = count(len(categories), "category", "categories")
        summary += f", {number} ({listing(categories[:4].to_pylist(), 3)})"
    return name, values, summary + (f", {n_missing:,} missing" if n_missing else "")


def _describe_task(y: Values, classifies: bool, guessed: bool) -> str:
    if not classifies:
        return "regression" + (" (--task classification overrides)" if guessed else "")
    classes = sorted(pc.unique(y).to_pylist())
    hint = " (--task regression overrides)" if guessed and is_number(y) else ""
    return f"classification into {len(classes):,}: {listing(classes)}{hint}"


def _criterion(asked: str | None, classifies: bool, multiway: bool) -> str:
    if multiway and not classifies:
        raise ValueError("--multiway needs classes. Drop it, or pass --task classification.")
    suitable = FOR_MULTIWAY if multiway else FOR_CLASSES if classifies else FOR_NUMBERS
    if asked and asked not in suitable:
        other = "--multiway" if classifies and asked in FOR_MULTIWAY else "another --task"
        raise ValueError(f"--criterion {asked} needs {other}. Here, use {' or '.join(suitable)}.")
    return asked or suitable[0]
