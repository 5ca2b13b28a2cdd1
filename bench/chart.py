"""Draw the times of a stored run: `python -m bench.chart RESULTS.json OUT.png`."""

import argparse
import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.report import Json, duration
from bench.workload import CUML, OURS, SKLEARN, XGBOOST
from gpu_dtree.explain.pyplot import pyplot

_STYLES = {
    OURS: ("#0072b2", "o"),
    SKLEARN: ("#e69f00", "s"),
    CUML: ("#009e73", "D"),
    XGBOOST: ("#cc79a7", "^"),
}


def draw(rows: list[Json], title: str) -> Any:
    """A line for each workload and a mark for each time, on a logarithmic axis."""
    figure, axes = pyplot().subplots(figsize=(10, 1.5 + 0.3 * len(rows)), layout="constrained")
    for name, (colour, marker) in _STYLES.items():
        for status, label, shape in ("timed", name, marker), ("cut off", f"{name}, cut off", ">"):
            found = ((row["outcomes"].get(name), line) for line, row in enumerate(rows))
            if points := [
                (each["seconds"], line) for each, line in found if each and each["status"] == status
            ]:
                axes.scatter(*zip(*points, strict=True), color=colour, marker=shape, label=label, zorder=3)
    axes.set(xscale="log", ylim=(len(rows) - 0.4, -0.6), xlabel="time (less is better)")
    low, high = map(math.log10, axes.get_xlim())
    axes.set_xlim(10.0 ** math.floor(low), 10.0 ** math.ceil(high))
    axes.set_yticks(range(len(rows)), [row["label"] for row in rows], size=9)
    axes.xaxis.set_major_formatter(lambda seconds, _: duration(seconds).replace(".00", ""))
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.grid(color="#e1e5e9")
    axes.spines[["top", "right"]].set_visible(False)
    ratios = [f"{'over ' * row['speedup_is_bound']}{row['speedup']:,.1f}x" for row in rows]
    beside = axes.secondary_yaxis("right")
    beside.set_yticks(range(len(rows)), ratios, size=9)
    beside.set_ylabel("against the fastest peer", size=9)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.suptitle(title, size=10)
    return figure


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.chart", description="Draw a stored run.")
    parser.add_argument("results", type=Path, help="a file that --json wrote")
    parser.add_argument("output", type=Path, help="a PNG, SVG or PDF file")
    parser.add_argument(
        "--suites", nargs="+", default=["headline", "forests"], help="default: headline forests"
    )
    parser.add_argument("--only", default="", metavar="REGEX", help="the workloads whose label matches")
    options = parser.parse_args(argv)
    results = json.loads(options.results.read_text())
    rows = {
        row["label"]: row
        for row in results["rows"]
        if row["suite"] in options.suites and row["speedup"] and re.search(options.only, row["label"])
    }
    if not rows:
        parser.error("none of those workloads was timed beside a peer")
    hardware = "; ".join(f"{part}: {results['machine'][part]}" for part in ("GPU", "CPU"))
    draw(list(rows.values()), hardware).savefig(options.output, dpi=120)


if __name__ == "__main__":
    main()
