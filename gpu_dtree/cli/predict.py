"""`gpu-dtree predict`: write one row of predictions for each row of a file."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from gpu_dtree import load
from gpu_dtree.cli.applying import read_for_model
from gpu_dtree.cli.output import check_output
from gpu_dtree.cli.terminal import count, per_output, print_field
from gpu_dtree.cli.writing import check_table_name, write_table

NamedColumns = Iterator[tuple[str, Any]]


def run(options: Namespace) -> None:
    check_output(options.output, options.file, options.model)
    check_table_name(options.output)
    model = load(options.model).set_params(device=options.device)
    if options.probabilities and not hasattr(model, "classes_"):
        raise ValueError(f"--probabilities needs a classifier, and {options.model} predicts numbers.")
    file, table = read_for_model(model, options, also=options.keep)
    columns = [(name, file[name].values) for name in map(file.find, options.keep)]

    # With several outputs, each name carries the number of its output.
    tags = [f"_{output}" for output in range(model.n_outputs_)] if model.n_outputs_ > 1 else [""]
    predicted = np.reshape(model.predict(table), (table.num_rows, -1)).T
    columns += [(f"prediction{tag}", values) for tag, values in zip(tags, predicted, strict=True)]
    if options.probabilities:
        columns += _probabilities(model, table, tags)
    if options.explain:
        columns += _explanations(model, table, tags)

    name, times = Counter(name for name, _ in columns).most_common(1)[0]
    if times > 1:
        raise ValueError(f"The output would have two columns named {name!r}.")
    write_table(pa.table(dict(columns)), options.output)
    print_field("Saved", f"{options.output}: {count(table.num_rows, 'row')}")


def _probabilities(model: Any, table: pa.Table, tags: list[str]) -> NamedColumns:
    outputs = per_output(model, model.classes_), per_output(model, model.predict_proba(table))
    for tag, classes, shares in zip(tags, *outputs, strict=True):
        yield from ((f"probability{tag}_{label}", shares[:, i]) for i, label in enumerate(classes))


def _explanations(model: Any, table: pa.Table, tags: list[str]) -> NamedColumns:
    """A baseline and SHAP values that add up to the prediction, or to the predicted class's probability."""
    n_rows, names = table.num_rows, table.column_names
    shap, expected = model.shap_values(table), model.expected_value_
    if hasattr(model, "classes_"):
        shap, expected = per_output(model, shap), per_output(model, expected)
        chosen = [shares.argmax(axis=1) for shares in per_output(model, model.predict_proba(table))]
    else:
        shap, expected = [shap] * len(tags), [expected] * len(tags)
        chosen = [np.full(n_rows, output) for output in range(len(tags))]
    for tag, values, baselines, index in zip(tags, shap, expected, chosen, strict=True):
        yield f"baseline{tag}", np.ravel(baselines)[index]
        own = values.reshape(n_rows, len(names), -1)[np.arange(n_rows), :, index]
        yield from ((f"shap{tag}_{name}", own[:, i]) for i, name in enumerate(names))
