"""`gpu-dtree predict`: write one row of predictions for each row of a file."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow as pa

from gpu_dtree import load
from gpu_dtree.cli.conform import conform
from gpu_dtree.cli.output import check_output
from gpu_dtree.cli.sheet import read_sheet
from gpu_dtree.cli.terminal import count, print_field
from gpu_dtree.cli.writing import write_table


def run(options: Namespace) -> None:
    check_output(options.output, options.file, options.model)
    model = load(options.model).set_params(device=options.device)
    if options.probabilities and not hasattr(model, "classes_"):
        raise ValueError(f"--probabilities needs a classifier, and {options.model} predicts numbers.")
    sheet = read_sheet(options, [column.name for column in model.schema_])
    kept = [(name, sheet.table[name]) for name in map(sheet.find, options.keep)]
    cells = [
        conform(column, sheet.table[sheet.find(column.name)], sheet.notation) for column in model.schema_
    ]
    table = pa.table(cells, names=[column.name for column in model.schema_])

    with warnings.catch_warnings():
        # A model that was fitted on an array knows its columns as x0, x1, ..., and they have been matched.
        warnings.filterwarnings("ignore", "X has feature names")
        columns = kept + _predictions(model, table, options.probabilities)
    names = [name for name, _ in columns]
    if repeated := [name for name, _ in kept if names.count(name) > 1]:
        raise ValueError(f"--keep would give the output two columns named {repeated[0]!r}.")
    write_table(pa.table(dict(columns)), options.output)
    print_field("Saved", f"{options.output}: {count(table.num_rows, 'row')}")


def _predictions(model: Any, table: pa.Table, probabilities: bool) -> list[tuple[str, Any]]:
    """Named columns. With several outputs, each name carries the number of its output."""
    several = model.n_outputs_ > 1
    tags = [f"_{output}" for output in range(model.n_outputs_)] if several else [""]
    predicted = np.reshape(model.predict(table), (table.num_rows, -1))
    columns = [(f"prediction{tag}", values) for tag, values in zip(tags, predicted.T, strict=True)]
    if probabilities:
        shares, classes = model.predict_proba(table), model.classes_
        outputs = zip(tags, classes, shares, strict=True) if several else [("", classes, shares)]
        for tag, labels, share in outputs:
            columns += [(f"probability{tag}_{label}", share[:, i]) for i, label in enumerate(labels)]
    return columns
