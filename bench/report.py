"""The results as Markdown. docs/benchmarks.md has the method."""

import math
import platform
from collections import defaultdict
from importlib import metadata
from pathlib import Path

from joblib import cpu_count

from bench.data import host_bytes
from bench.goals import Case, Outcomes, Verdict, speedup, timed
from bench.runner import workloads_of
from bench.worker import CONTENDERS
from bench.workload import OURS, Outcome, Workload
from gpu_dtree.device import driver
from gpu_dtree.device.status import GpuStatus

_PEERS = tuple(name for name in CONTENDERS if name != OURS)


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


def markdown(facts: dict[str, str], suites: dict[str, list[Case]], outcomes: Outcomes) -> str:
    parts = ["\n".join(f"- {name}: {fact}" for name, fact in facts.items())]
    for suite, cases in suites.items():
        rows = [_row(workload, outcomes) for workload in workloads_of(cases, OURS)]
        parts += [f"## {suite}", _table(["workload", *CONTENDERS, "speed-up", "GPU memory"], rows)]
    cases = [case for of_suite in suites.values() for case in of_suite]
    return "\n\n".join([*parts, *_goals(cases, outcomes), *_stages(outcomes), *_notes(outcomes)])


def duration(seconds: float) -> str:
    return f"{1e3 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:,.{2 if seconds < 100 else 0}f} s"


def _row(workload: Workload, outcomes: Outcomes) -> list[str]:
    """The speed-up is over the fastest peer, and a loss is in bold."""
    ratio, is_bound = speedup(outcomes, workload, _PEERS) or (None, False)
    gain = "" if ratio is None else f"{'over ' * is_bound}{ratio:,.2f}x"
    ours = timed(outcomes, workload)
    return [
        workload.label,
        *(_time(outcomes.get((workload, name))) for name in CONTENDERS),
        f"**{gain}**" if ratio and ratio < 1 else gain,
        f"{ours.peak_bytes / 2**20:,.0f} MiB" if ours and ours.peak_bytes else "",
    ]


def _time(outcome: Outcome | None) -> str:
    if outcome is None or not outcome.seconds:
        return outcome.status if outcome else ""
    return "over " * (outcome.status == "timed out") + duration(outcome.seconds)


def _goals(cases: list[Case], outcomes: Outcomes) -> list[str]:
    verdicts = [(goal.judge(case.workload, outcomes), case.workload) for case in cases for goal in case.goals]
    verdicts.sort(key=lambda pair: pair[0].margin or math.inf)
    rows = [[workload.label, each.goal, each.measured, _result(each)] for each, workload in verdicts]
    return ["## Goals, worst first", _table(["workload", "goal", "measured", "result"], rows)] if rows else []


def _result(verdict: Verdict) -> str:
    return "not measured" if verdict.margin is None else "met" if verdict.margin >= 1 else "MISSED"


def _stages(outcomes: Outcomes) -> list[str]:
    rows = [
        [workload.label, ", ".join(f"{name} {duration(seconds)}" for name, seconds in outcome.stages.items())]
        for (workload, _), outcome in outcomes.items()
        if outcome.stages
    ]
    return ["## Time by stage", _table(["workload", "stages"], rows)] if rows else []


def _notes(outcomes: Outcomes) -> list[str]:
    labels = defaultdict(list)
    for (workload, name), outcome in outcomes.items():
        if outcome.note:
            labels[f"{name}, {outcome.status}: {outcome.note}"].append(workload.label)
    lines = [
        f"- {note} ({'; '.join(found) if len(found) <= 3 else f'{len(found)} workloads'})"
        for note, found in labels.items()
    ]
    return ["## Not timed", "\n".join(lines)] if lines else []


def _table(heading: list[str], rows: list[list[str]]) -> str:
    """Empty columns are left out."""
    columns = [column for column in zip(heading, *rows, strict=True) if any(column[1:])]
    top, *body = zip(*columns, strict=True)
    return "\n".join(f"| {' | '.join(line)} |" for line in (top, ["---"] * len(top), *body))
