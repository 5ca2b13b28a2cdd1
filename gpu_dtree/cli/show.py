"""`gpu-dtree show`: print or draw a saved model."""

from argparse import Namespace

import numpy as np

from gpu_dtree import load
from gpu_dtree.cli.output import prepare_picture, save_picture
from gpu_dtree.cli.terminal import count, describe_model, listing, print_field, print_table

MOST_COLUMNS = 20


def run(options: Namespace) -> None:
    if options.plot:
        prepare_picture(options.plot, options.model)
    model = load(options.model)
    text = model.export_text(max_depth=options.max_depth, tree=options.tree)
    if options.plot:
        save_picture(model.plot(max_depth=options.max_depth, tree=options.tree), options.plot)

    print_field("Model", describe_model(model))
    if model.n_outputs_ > 1:
        print_field("Predicts", count(model.n_outputs_, "output"))
    else:
        print_field(
            "Predicts", listing(model.classes_.tolist(), 10) if hasattr(model, "classes_") else "a number"
        )
    importances = model.feature_importances_
    ranked = np.argsort(-importances, kind="stable")[:MOST_COLUMNS]
    print_field("Columns", f"{len(ranked)} of {len(importances):,}, by importance")
    print_table(
        [(model.schema_[i].name, model.schema_[i].kind, f"{importances[i]:.3f}") for i in ranked], "  "
    )
    print(f"\n{text}", end="")
