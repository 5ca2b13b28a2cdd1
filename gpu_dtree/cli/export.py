"""`gpu-dtree export`: write a saved model for another tool."""

import json
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

from gpu_dtree import load
from gpu_dtree.cli.output import check_output
from gpu_dtree.cli.terminal import print_field
from gpu_dtree.model.atomic import replacing

OPTIONS = {
    ".sql": ("dialect", "duration_unit", "output_index"),
    ".onnx": ("missing_text",),
    ".csv": ("nodes",),
}
"""The formats, and the options of each."""


def run(options: Namespace) -> None:
    path, suffix = options.output, options.output.suffix.lower()
    check_output(path, options.model)
    if suffix not in OPTIONS:
        raise ValueError(f"Cannot write {path}: its name must end in {', '.join(OPTIONS)}.")
    for other, names in OPTIONS.items():
        for name in names:
            if other != suffix and getattr(options, name) not in (None, False):
                raise ValueError(f"--{name.replace('_', '-')} needs an output that ends in {other}.")
    model = load(options.model)

    if suffix == ".csv":
        _write_frame(model.to_frame() if options.nodes else model.rules(), path)
    elif suffix == ".sql":
        dialect = options.dialect or "duckdb"
        sql = model.to_sql(dialect, output=options.output_index, duration_unit=options.duration_unit)
        with replacing(path) as draft:
            draft.write_text(f"{sql}\n", encoding="utf-8", newline="")
    else:
        graph = model.to_onnx(missing_text=options.missing_text or "")
        with replacing(path) as draft:
            draft.write_bytes(graph.SerializeToString())
    print_field("Saved", str(path))


def _write_frame(frame: Any, path: Path) -> None:
    # Imported only now, since SQL and ONNX do not need the extra that writes tables.
    import pyarrow as pa

    from gpu_dtree.cli.writing import write_table

    if "left_levels" in frame:
        lists = frame["left_levels"].map(partial(json.dumps, ensure_ascii=False), na_action="ignore")
        frame = frame.assign(left_levels=lists)
    write_table(pa.Table.from_pandas(frame, preserve_index=False), path)
