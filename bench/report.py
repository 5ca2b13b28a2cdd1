"""The results as plain data, and that data as Markdown. `python -m bench.report FILE` prints a stored run."""

import argparse
import json
import math
import platform
from collections import defaultdict
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any, TypeAlias

from joblib import cpu_count

from bench.data import host_bytes
from bench.goals import Case, Outcomes, speedup
from bench.worker import CONTENDERS
from bench.workload import OURS
from gpu_dtree.device import driver
from gpu_dtree.device.status import GpuStatus

Json: TypeAlias = dict[str, Any]
_PEERS = tuple(name for name in CONTENDERS if name != OURS)
_METHOD = (
    "Times are medians of warm runs, with the GPU waited for; a first run of over 2 s stands alone, except "
    "for ours on a GPU. Our results were checked first. Peers get real sets as numbers, with levels as "
    "codes. cuML is its Python estimator with 128 bins, and XGBoost one round with 256 bins. Memory is the "
    "peak beyond the input. Stages come from a further run, which waits for the GPU round each."
)


def describe_machine(gpu: GpuStatus | None) -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    cpu = next((line.partition(":")[2].strip() for line in lines if "model name" in line), platform.machine())
    machine = {"CPU": f"{cpu}, {cpu_count()} threads, {host_bytes() / 2**30:.0f} GiB", "GPU": "none used"}
    if gpu:
        import cupy

        cuda = ".".join(map(str, driver.driver_version() or "?"))
        machine["GPU"] = f"{gpu.name}, {gpu.memory_bytes / 2**30:.0f} GiB, driver for CUDA {cuda}"
        machine["CuPy"] = cupy.__version__
    return machine | {"Python": platform.python_version(), "NumPy": metadata.version("numpy")}


def rows_of(suites: dict[str, list[Case]], outcomes: Outcomes) -> list[Json]:
    """A row for each case, and for each workload that only serves to judge one."""
    rows = []
    for suite, cases in suites.items():
        listed = {case.workload for case in cases}
        bases = dict.fromkeys(base for case in cases for base in case.bases if base not in listed)
        for workload, goals, *_ in (*cases, *map(Case, bases)):
            found = {name: outcomes.get((workload, name)) for name in CONTENDERS}
            ratio, is_bound = speedup(outcomes, workload, _PEERS) or (None, False)
            rows.append(
                {
                    "suite": suite,
                    "label": workload.label,
                    "workload": asdict(workload),
                    "outcomes": {name: asdict(outcome) for name, outcome in found.items() if outcome},
                    "speedup": ratio,
                    "speedup_is_bound": is_bound,
                    "goals": [goal.judge(workload, outcomes)._asdict() for goal in goals],
                }
            )
    return rows


def markdown(results: Json) -> str:
    rows, by_suite = results["rows"], defaultdict(list)
    for row in rows:
        by_suite[row["suite"]].append(row)
    facts = {"Command": f"`{results['command']}`"} | results["machine"] | results["versions"]
    parts = ["\n".join(f"- {name}: {fact}" for name, fact in facts.items()), _METHOD, *_summary(rows)]
    for suite, of_suite in by_suite.items():
        parts += [f"## {suite}", _suite_table(sorted(of_suite, key=_worst_first))]
    return "\n\n".join([*parts, *_stages(rows), *_notes(rows)])


def duration(seconds: float) -> str:
    return f"{1e3 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:,.{2 if seconds < 100 else 0}f} s"


def _worst_first(row: Json) -> tuple[float, float]:
    margins = [goal["margin"] for goal in row["goals"] if goal["margin"] is not None]
    return min(margins, default=math.inf), row["speedup"] or math.inf


def _summary(rows: list[Json]) -> list[str]:
    goals = [(goal, row) for row in rows for goal in row["goals"]]
    judged = sorted(
        (pair for pair in goals if pair[0]["margin"] is not None), key=lambda pair: pair[0]["margin"]
    )
    missed = [[row["suite"], row["label"], g["goal"], g["measured"]] for g, row in judged if g["margin"] < 1]
    counts = (
        f"{len(judged) - len(missed)} met, {len(missed)} missed, {len(goals) - len(judged)} not measured."
    )
    table = [_table(["suite", "workload", "missed goal, worst first", "measured"], missed)] if missed else []
    return ["## Goals", counts, *table]


def _suite_table(rows: list[Json]) -> str:
    cells = [
        [
            row["label"],
            *(_time(row["outcomes"].get(name)) for name in CONTENDERS),
            f"{'over ' * row['speedup_is_bound']}{row['speedup']:,.2f}x" if row["speedup"] else "",
            f"{peak / 2**20:,.0f} MiB" if (peak := row["outcomes"].get(OURS, {}).get("peak_bytes")) else "",
            "; ".join(map(_verdict, row["goals"])),
        ]
        for row in rows
    ]
    return _table(["workload", *CONTENDERS, "against the fastest", "device memory", "goals"], cells)


def _time(outcome: Json | None) -> str:
    if outcome is None or not outcome["seconds"]:
        return outcome["status"] if outcome else ""
    return "over " * (outcome["status"] == "cut off") + duration(outcome["seconds"])


def _verdict(goal: Json) -> str:
    word = "not measured" if goal["margin"] is None else "met" if goal["margin"] >= 1 else "MISSED"
    return f"{goal['goal']}: {word}" + (f" ({goal['measured']})" if goal["measured"] else "")


def _stages(rows: list[Json]) -> list[str]:
    stages = {row["label"]: found for row in rows if (found := row["outcomes"].get(OURS, {}).get("stages"))}
    cells = [
        [label, ", ".join(f"{name} {duration(seconds)}" for name, seconds in found.items())]
        for label, found in stages.items()
    ]
    return ["## Time by stage", _table(["workload", "stages"], cells)] if cells else []


def _notes(rows: list[Json]) -> list[str]:
    labels: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        for name, outcome in row["outcomes"].items():
            if outcome["note"]:
                labels[f"{name}, {outcome['status']}: {outcome['note']}"][row["label"]] = None
    lines = [
        f"- {note} ({'; '.join(found) if len(found) <= 3 else f'{len(found)} workloads'})"
        for note, found in labels.items()
    ]
    return ["## Not timed", "\n".join(lines)] if lines else []


def _table(heading: list[str], rows: list[list[str]]) -> str:
    """Padded, to read in a terminal too. Empty columns are left out."""
    columns = [column for column in zip(heading, *rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    top, *body = zip(*columns, strict=True)
    lines = top, ["-" * width for width in widths], *body
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.report", description="Print a stored run.")
    parser.add_argument("results", type=Path, help="a file that --json wrote")
    print(markdown(json.loads(parser.parse_args().results.read_text())))
