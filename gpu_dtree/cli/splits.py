"""`gpu-dtree splits`: rank the columns of a file by their best split."""

from argparse import Namespace

import numpy as np

from gpu_dtree import Splitter, split_curve
from gpu_dtree.cli.output import prepare_picture, save_picture
from gpu_dtree.cli.terminal import listing, print_field, print_table
from gpu_dtree.cli.training import read_training

MOST_CATEGORIES = 5


def run(options: Namespace) -> None:
    if options.plot:
        prepare_picture(options.plot, options.file)
    elif options.column:
        raise ValueError("--column needs --plot.")
    training = read_training(options)
    table, y, names = training.table, training.y, training.table.column_names
    if options.column and options.column not in names:
        raise ValueError(f"--column {options.column!r} is not among the columns used: {listing(names, 30)}.")

    common = {"sample_weight": training.weights, "device": options.device}
    splitter = Splitter(
        table, y, training.criterion, min_samples_leaf=options.min_samples_leaf or 1, **common
    )
    splits = splitter.best_splits(per_feature=True)
    gain, condition = splits.gain[0], splits.conditions(MOST_CATEGORIES)[0]
    ranked = np.lexsort((-gain, splits.feature[0] < 0))
    rows = [("column", f"{training.criterion} gain", "left", "right", "goes left")]
    for i in ranked:
        numbers = f"{gain[i]:.4g}", f"{splits.n_left[0, i]:,}", f"{splits.n_right[0, i]:,}"
        rows.append((names[i], *numbers, condition[i] or "(no split)"))
    print()
    print_table(rows)

    if options.plot:
        column = table.select([options.column or names[ranked[0]]])
        save_picture(split_curve(column, y, training.criterion, **common).plot(), options.plot)
        print_field("Saved", f"{options.plot}: the splits of {column.column_names[0]}")
