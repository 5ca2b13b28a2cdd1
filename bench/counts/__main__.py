"""Prints what each workload asks of a GPU, from the simulated one. docs/testing.md explains the tables."""

import argparse
import os
import re
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from unittest.mock import patch

from bench.counts import WORKLOADS, Phase, Report, count
from tests.simulator import Settings, obstacle
from tests.simulator.attaching import child_environment
from tests.simulator.compiling import KERNEL_CACHE

CALLS = "ours", "cupy", "cub", "fill", "upload", "copy", "download", "wait", "idle"
WORK = {
    "warp_instructions": "warp ins.",
    "sectors_read": "read",
    "sectors_written": "written",
    "atomics": "atomics",
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.counts", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"some of {', '.join(WORKLOADS)}; by default all")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--depth", type=int, default=6)
    parser.add_argument("--replays", type=int, default=15, help="how often the host's time is taken")
    parser.add_argument("--cached", action="store_true", help="use compiled kernels, and time no compile")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    if reason := obstacle():
        sys.exit(reason)
    for name in options.workloads or WORKLOADS:
        report = count_in_new_process(name, options)
        print(f"\n== {name}: {options.rows:,} x {WORKLOADS[name].n_columns}, depth {options.depth}")
        print(
            *compile_lines(report), "", *level_lines(report), "", *kernel_lines(report), sep="\n", flush=True
        )


def count_in_new_process(name: str, options: argparse.Namespace) -> Report:
    with tempfile.TemporaryDirectory() as empty:
        variables = child_environment(Settings(machine_code=not options.cached))
        variables |= {} if options.cached else {KERNEL_CACHE: empty}
        with patch.dict(os.environ, variables), ProcessPoolExecutor(1, get_context("spawn")) as process:
            return process.submit(count, name, options.rows, options.depth, options.replays).result()


def compile_lines(report: Report) -> Iterator[str]:
    seconds = sum(seconds for _, seconds in report.compiles)
    yield f"{report.n_modules} modules; {len(report.compiles)} compiled now, in {seconds:.1f} CPU seconds"
    for kernels, seconds in sorted(report.compiles, key=lambda each: -each[1])[:3]:
        yield f"  {seconds:5.2f} s  {kernels[:90]}"


def level_lines(report: Report) -> Iterator[str]:
    """Calls, host time, and the work for each value of the table."""

    def line(title: str, phase: Phase) -> str:
        calls = "".join(f"{phase.calls(kind):9}" for kind in CALLS)
        work = "".join(f"{phase.total(what) / report.n_values:10.3f}" for what in WORK)
        return f"{title:10}{calls}{phase.host_ms:9.2f}{work}"

    yield " " * 10 + "".join(f"{title:>9}" for title in (*CALLS, "host ms")) + _work_titles()
    if len(report.phases) > 1:
        yield line("set-up", report.phases[0])
        yield from (line(f"level {depth}", level) for depth, level in enumerate(report.levels))
        yield line("last, end", report.phases[-1])
    yield line("all", report.whole)
    if report.levels:
        means = "".join(f"{report.per_value(what):10.3f}" for what in WORK)
        yield f"{'mean level':{10 + 9 * (len(CALLS) + 1)}}{means}"


def kernel_lines(report: Report, most: int = 12) -> Iterator[str]:
    """The kernels with the most instructions, over the whole run."""
    kernels: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for name, counts in report.whole.counters.items():
        if counts.warp_instructions:
            kernels[re.sub(r"_ZN.*?\d([A-Za-z_]+?[kK]ernel)[IE].*", r"\1", name)[:50]].update(
                counts._asdict()
            )
    yield f"{'':50}{'calls':>6}{_work_titles()}{'lanes':>7}"
    for name, sums in sorted(kernels.items(), key=lambda each: -each[1]["warp_instructions"])[:most]:
        work = "".join(f"{sums[what] / report.n_values:10.3f}" for what in WORK)
        lanes = sums["thread_instructions"] / sums["warp_instructions"]
        yield f"{name:50}{sums['calls']:6}{work}{lanes:7.1f}"


def _work_titles() -> str:
    return "".join(f"{title:>10}" for title in WORK.values())


if __name__ == "__main__":
    main()
