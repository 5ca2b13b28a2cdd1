"""Measure the three goals for one tree on a cluster, and print them in Markdown.

It starts two workers on this machine, and needs Linux. The exit status is 1 if their tree is not that of
one process.
"""

import argparse
import logging
import re
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import gpu_dtree.dask
from gpu_dtree import DecisionTreeClassifier
from gpu_dtree.dask.growing import TRAFFIC_TOPIC

N_WORKERS, N_PARTITIONS, DEPTH = 2, 20, 12
LEAST_SPEEDUP, SHARES, ROW_BYTES = 1.5, 2, 100


def make_data(n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The classes are noisy, so that most rows are still open at the last level."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    return X, X[:, 0] + X[:, n_columns // 2] * X[:, -1] + rng.standard_normal(n_rows) > 0


def in_files(X: np.ndarray, folder: str) -> da.Array:
    chunks = []
    for index, part in enumerate(np.array_split(X, N_PARTITIONS)):
        np.save(path := Path(folder, f"{X.shape}-{index}.npy"), part)
        chunks.append(da.from_delayed(dask.delayed(np.load)(path), part.shape, part.dtype))
    return da.concatenate(chunks)


def memory(field: str) -> int:
    """VmRSS is this process's memory now, and VmHWM its peak."""
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def new_tree() -> DecisionTreeClassifier:
    return DecisionTreeClassifier(max_depth=DEPTH, random_state=0, device="cpu")


def fit_on(client: Client, X: da.Array, y: np.ndarray) -> tuple[Any, np.ndarray]:
    """The tree, and for each level its rows, its nodes and the bytes that all the workers sent."""
    tree = gpu_dtree.dask.fit(new_tree(), X, y, client=client)
    levels = np.array([event["levels"] for _, event in client.get_events(TRAFFIC_TOPIC)[-N_WORKERS:]])
    return tree, np.c_[levels[0, :, :2], levels[:, :, 2].sum(axis=0)]


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.cluster", description=__doc__)
    parser.add_argument("--rows", type=int, default=300_000, help="default: %(default)s")
    parser.add_argument("--columns", type=int, default=200, help="default: %(default)s")
    parser.add_argument("--profiler", action="store_true", help="leave Dask's sampling profiler on")
    options = parser.parse_args(argv)
    X, y = make_data(options.rows, options.columns)

    new_tree().fit(X[:1000], y[:1000])
    start, cpu_start = time.perf_counter(), time.process_time()
    alone = new_tree().fit(X, y)
    alone_seconds, alone_cpu = time.perf_counter() - start, time.process_time() - cpu_start

    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}  # type: ignore[assignment]
    with (
        dask.config.set({"distributed.worker.profile.enabled": options.profiler}),
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=N_WORKERS, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        spread = in_files(X, folder)
        fit_on(client, in_files(X[:1000], folder), y[:1000])
        idle, cpu_before = client.run(memory, "VmRSS"), client.run(time.process_time)
        start, cpu_start = time.perf_counter(), time.process_time()
        tree, levels = fit_on(client, spread, y)
        seconds, client_cpu = time.perf_counter() - start, time.process_time() - cpu_start
        peak = max(most - idle[worker] for worker, most in client.run(memory, "VmHWM").items())
        cpu = max(after - cpu_before[worker] for worker, after in client.run(time.process_time).items())
        traffic = {X.shape: levels}
        for shape in (len(X), max(N_WORKERS, options.columns // 10)), (len(X) // 10, options.columns):
            other, labels = make_data(*shape)
            traffic[shape] = fit_on(client, in_files(other, folder), labels)[1]

    allowed = SHARES * X.nbytes / N_WORKERS + ROW_BYTES * len(X)
    last, narrow_last = (levels[-1, 2] for levels in list(traffic.values())[:2])
    goals = [
        (
            f"at least {LEAST_SPEEDUP}x as fast as one process",
            f"{alone_seconds / seconds:.2f}x: {seconds:.1f} s against {alone_seconds:.1f} s",
            alone_seconds / seconds >= LEAST_SPEEDUP,
        ),
        (
            f"a worker's peak is at most {SHARES} shares and {ROW_BYTES} bytes a row, {allowed / 1e6:.0f} MB",
            f"{peak / 1e6:.0f} MB above idle",
            peak <= allowed,
        ),
        (
            "bytes sent a level do not grow with columns",
            f"{last:,} at the last level, and {narrow_last:,} with a tenth of the columns",
            abs(last / narrow_last - 1) < 0.5,
        ),
    ]
    print(f"One tree of depth {DEPTH} on {len(X):,} x {X.shape[1]} float32, with {N_WORKERS} workers.")
    print("Their time includes reading X from files, and the shuffle.")
    print(f"Dask's profiler is {'on' if options.profiler else 'off, as docs/clusters.md advises'}.\n")
    print("| goal | measured | met |\n| --- | --- | --- |")
    for goal, measured, is_met in goals:
        print(f"| {goal} | {measured} | {'yes' if is_met else 'no'} |")
    print(
        f"\nCPU time: {alone_cpu:.1f} s in one process, {cpu:.1f} s in the busier worker, and "
        f"{client_cpu:.1f} s in the client and the scheduler.\n"
    )
    print("| table | level | open rows | open nodes | bytes sent |\n| --- | --- | --- | --- | --- |")
    for (n_rows, n_columns), levels in traffic.items():
        for depth in sorted({0, len(levels) // 2, len(levels) - 1}):
            print(f"| {n_rows:,} x {n_columns} | {depth} | {' | '.join(f'{n:,}' for n in levels[depth])} |")
    theirs = alone.tree_.host_arrays()
    return int(not all(np.array_equal(ours, theirs[name]) for name, ours in tree.tree_.host_arrays().items()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
