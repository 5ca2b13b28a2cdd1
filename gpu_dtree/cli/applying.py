"""A saved model, and the file that `predict` or `score` applies it to."""

import warnings
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from gpu_dtree.cli.features import conform
from gpu_dtree.cli.input_file import InputFile


def read_for_model(model: Any, options: Namespace, also: Sequence[str]) -> tuple[InputFile, pa.Table]:
    """`options.file`, read as the training file was, and the model's columns. It should `also` have these."""
    names = [column.name for column in model.schema_]
    file = InputFile(options, [*names, *also], getattr(model, "read_options_", None) or {})
    columns = [conform(file[column.name], column) for column in model.schema_]
    # A model that was fitted on an array knows its columns as x0, x1, ..., and they have been matched.
    warnings.filterwarnings("ignore", "X has feature names")
    return file, pa.table(columns, names=names)
