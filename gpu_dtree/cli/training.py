"""The table and the target that `fit` and `splits` work on."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gpu_dtree.cli.features import Feature, Guess, read_feature
from gpu_dtree.cli.sheet import Sheet, read_sheet
from gpu_dtree.cli.target import Target, read_target
from gpu_dtree.cli.terminal import count, print_field, print_table
from gpu_dtree.criteria import FOR_CLASSES, FOR_NUMBERS


@dataclass(frozen=True)
class Training:
    """The rows that have a target."""

    table: pa.Table
    target: Target
    criterion: str


def read_training(options: Namespace) -> Training:
    """Read `options.file`, and print how each column was understood."""
    sheet = read_sheet(options, [options.target])
    name = sheet.find(options.target)
    kinds: dict[str, Guess] = {sheet.find(column): "nominal" for column in options.categorical}
    kinds |= {sheet.find(column): "numeric" for column in options.numeric}
    target = read_target(name, sheet.table[name], sheet.notation, options.task, kinds.get(name))
    features = _read_features(sheet, name, kinds, ignored=set(map(sheet.find, options.ignore)))

    n_rows = np.count_nonzero(sheet.filled)
    print_field("File", f"{sheet.path}: {count(int(n_rows), 'row')}")
    print_table([(feature.name, feature.summary) for feature in features], indent="  ")
    print_field("Target", f"{name}; {count(int(n_rows) - len(target.values), 'row')} had none")
    print_field("Task", target.summary)

    table = pa.table({feature.name: feature.cells for feature in features if feature.cells is not None})
    if not table.num_columns:
        raise ValueError(f"{sheet.path} has no column to learn from besides {name!r}.")
    table = table if target.present.all() else table.filter(target.present)
    return Training(table, target, _criterion(options.criterion, target))


def _read_features(sheet: Sheet, target: str, kinds: dict[str, Guess], ignored: set[str]) -> list[Feature]:
    def read(name: str) -> Feature:
        if name in ignored:
            return Feature(name, None, "left out by --ignore")
        if not name:
            return Feature("(unnamed)", None, "left out: it has no name")
        return read_feature(name, sheet.table[sheet.find(name)], sheet.notation, kinds.get(name))

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(read, [name for name in sheet.table.column_names if name != target]))


def _criterion(asked: str | None, target: Target) -> str:
    suitable = FOR_CLASSES if target.classifies else FOR_NUMBERS
    if asked and asked not in suitable:
        raise ValueError(
            f"--criterion {asked} does not suit this task. Use {' or '.join(suitable)}, or --task."
        )
    return asked or suitable[0]
