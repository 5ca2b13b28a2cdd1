"""`gpu-dtree show`: print or draw a saved model."""

from argparse import Namespace
from typing import Any

import numpy as np

from gpu_dtree import load
from gpu_dtree.cli.output import prepare_picture, save_picture
from gpu_dtree.cli.terminal import describe_model, listing, per_output, print_field, print_table

MOST_COLUMNS = 20


def run(options: Namespace) -> None:
    if options.plot:
        prepare_picture(options.plot, options.model)
    if options.rules and options.node:
        raise ValueError("--rules lists every leaf of a tree, so it takes no --node.")
    model = load(options.model)
    view = {"max_depth": options.max_depth, "tree": options.tree, "node": options.node}
    if options.max_levels:
        view["max_levels"] = options.max_levels
    text = model.export_text(**view)  # first, since it checks the options
    rules = _rules(model, options) if options.rules else None
    if options.plot:
        save_picture(model.plot(**view), options.plot)

    print_field("Model", describe_model(model))
    for output, name in enumerate(model.target_names_):
        classes = model.classes_ if hasattr(model, "classes_") else None
        values = "a number" if classes is None else listing(per_output(model, classes)[output].tolist(), 10)
        print_field("Predicts", f"{name}: {values}" if name else values)
    importances = model.feature_importances_
    ranked = np.argsort(-importances, kind="stable")[:MOST_COLUMNS]
    print_field("Columns", f"{len(ranked)} of {len(importances):,}, by importance")
    print_table(
        [(model.schema_[i].name, model.schema_[i].kind, f"{importances[i]:.3f}") for i in ranked], "  "
    )
    print()
    if rules:
        print_table(rules)
    else:
        print(text, end="")


def _rules(model: Any, options: Namespace) -> list[list[str]]:
    """A header, and a row for each leaf of the chosen tree."""
    tree = model.estimators_[options.tree] if hasattr(model, "estimators_") else model
    frame = tree.rules(max_levels=options.max_levels)
    shown = [name for name in frame if name.startswith("prediction")]
    if model.n_outputs_ == 1 and hasattr(model, "classes_"):
        frame["probability"] = frame.filter(regex="^probability_").max(axis=1)
        shown.append("probability")
    rows = [["node", *shown, "rows", "conditions"]]
    for rule in frame[rows[0]].itertuples(index=False):
        rows.append([f"{value:.6g}" if isinstance(value, float) else str(value) for value in rule])
    return rows
