"""The table, target and weights that `fit` and `splits` work on, and the report of how they were read."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_dtree.cli.features import convert, is_identifier
from gpu_dtree.cli.input_file import InputFile
from gpu_dtree.cli.target import read_target
from gpu_dtree.cli.terminal import count, listing, print_field, print_table
from gpu_dtree.cli.totals import refuse_totals
from gpu_dtree.cli.values import Values, as_numbers, as_text, is_number, is_text, refuse_value
from gpu_dtree.criteria import FOR_CLASSES, FOR_MULTIWAY, FOR_NUMBERS
from gpu_dtree.data.schema import ColumnKind


@dataclass(frozen=True)
class Training:
    """The rows that have a target."""

    table: pa.Table
    target_name: str
    y: Values
    weights: np.ndarray | None
    classifies: bool
    criterion: str
    read_options: dict[str, Any]


class Feature(NamedTuple):
    """A column of the file as the model gets it. One that is left out has no values."""

    name: str
    values: Values | None
    summary: str


def read_training(options: Namespace) -> Training:
    """Read `options.file`, and print how each column was understood."""
    file = InputFile(options, [options.target], stored={})
    target = file.find(options.target)
    kinds: dict[str, ColumnKind] = {file.find(name): "nominal" for name in options.categorical}
    kinds |= {file.find(name): "numeric" for name in options.numeric}
    y, classifies = read_target(target, file[target], file.notation, options.task, kinds.get(target))
    used = pc.invert(y.is_null(nan_is_null=True)).to_numpy()
    if not used.any():
        raise ValueError(f"The target {target!r} has no values.")

    left_out = {"": "it has no name"} | {file.find(name): "--ignore" for name in options.ignore}
    if options.weight:
        left_out[file.find(options.weight)] = "--weight"
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        names = [name for name in file.table.column_names if name != target]
        features = list(pool.map(lambda name: _read_feature(file, name, kinds, left_out), names))
    columns = {feature.name: feature.values for feature in features if feature.values is not None}
    if file.is_csv and not options.allow_totals:
        refuse_totals(file.table, list(filter(is_number, [*columns.values(), y])), used)

    n_rows, y = int(file.filled.sum()), y.filter(used)
    print_field("File", f"{file.path}: {count(n_rows, 'row')}")
    print_table([(feature.name or "(unnamed)", feature.summary) for feature in features], indent="  ")
    print_field("Target", f"{target}; {count(n_rows - len(y), 'row')} had none")
    print_field("Task", _describe_task(y, classifies, guessed=not options.task))
    if not columns:
        raise ValueError(f"{file.path} has no column to learn from besides {target!r}.")
    table = pa.table(columns) if used.all() else pa.table(columns).filter(used)
    weights = read_weights(file, options.weight, used)
    criterion = _criterion(options.criterion, classifies, options.multiway)
    # Threads filled this in, and the same command must save the same bytes.
    file.read_options["day_first"] = dict(sorted(file.notation.day_first.items()))
    return Training(table, target, y, weights, classifies, criterion, file.read_options)


def read_weights(file: InputFile, name: str | None, used: np.ndarray) -> np.ndarray | None:
    """The column `name` in the `used` rows, each of which needs a weight."""
    if name is None:
        return None
    weights = as_numbers(name, file[name], file.notation).to_numpy().astype(float)
    valid = ~used | (np.isfinite(weights) & (weights >= 0))
    if not valid.all():
        text = as_text(file[name]).fill_null("")
        refuse_value(name, text, pa.array(valid), "a weight", "Each row needs a number that is 0 or more.")
    return weights[used]


def _read_feature(
    file: InputFile, name: str, kinds: dict[str, ColumnKind], left_out: dict[str, str]
) -> Feature:
    if name in left_out:
        return Feature(name, None, f"left out: {left_out[name]}")
    original = file[name]
    if not (is_text(original) or _kind(original)):
        return Feature(name, None, f"left out: {original.type} is not supported")
    values = convert(name, original, file.notation, kinds.get(name))
    n_missing = pc.sum(values.is_null(nan_is_null=True)).as_py()
    if n_missing == len(values):
        return Feature(name, None, "left out: it has no values")
    if name not in kinds and is_identifier(name, original, values):
        option = "--numeric" if is_number(values) else "--categorical"
        return Feature(name, None, f"left out: its values differ like an identifier's ({option} keeps it)")
    summary = str(_kind(values))
    if pa.types.is_dictionary(values.type):
        # The files of a folder may have more categories together than their own index type holds.
        values = values.cast(pa.dictionary(pa.int32(), values.type.value_type, values.type.ordered))
        categories = pc.unique(pa.chunked_array([chunk.dictionary for chunk in values.chunks]))
        number = count(len(categories), "category", "categories")
        summary += f", {number} ({listing(categories[:4].to_pylist(), 3)})"
    return Feature(name, values, summary + (f", {n_missing:,} missing" if n_missing else ""))


def _kind(values: Values) -> ColumnKind | None:
    """What the library takes the column for. Text has no kind until it is converted."""
    if pa.types.is_dictionary(values.type):
        return "ordinal" if values.type.ordered else "nominal"
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        return "datetime"
    if pa.types.is_duration(values.type):
        return "duration"
    return "numeric" if is_number(values) else "boolean" if pa.types.is_boolean(values.type) else None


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
    if classifies and asked in FOR_MULTIWAY and asked not in suitable:
        raise ValueError(f"--criterion {asked} needs --multiway.")
    if asked and asked not in suitable:
        raise ValueError(
            f"--criterion {asked} does not suit this task. Use {' or '.join(suitable)}, or --task."
        )
    return asked or suitable[0]
