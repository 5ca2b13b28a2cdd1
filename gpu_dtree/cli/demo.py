"""`gpu-dtree demo`: train a tree on built-in data."""

from argparse import Namespace
from time import perf_counter

from gpu_dtree import DecisionTreeClassifier
from gpu_dtree.arrays import Array
from gpu_dtree.cli.terminal import describe_model, print_field
from gpu_dtree.datasets import make_data
from gpu_dtree.device.choice import parse_device
from gpu_dtree.device.status import gpu_status

CPU_ROWS, GPU_ROWS = 100_000, 10_000_000
GPU_BYTES_PER_ROW = 1_000
"""Generous, so that the demo leaves half of a small card free."""
HELD_OUT_ROWS = 50_000


def run(options: Namespace) -> None:
    device, n_rows = _choose_device(options.device)
    n_rows = options.rows or n_rows
    X, y = make_data(n_rows + HELD_OUT_ROWS)
    print_field("Data", f"{n_rows:,} rows x {X.shape[1]} columns, two classes, synthetic and noisy")

    model = DecisionTreeClassifier(max_depth=10 if n_rows < 1_000_000 else 16, device=device)
    if device != "cpu":
        print_field(
            "Warm-up",
            f"{_time_fit(model, X[:n_rows], y[:n_rows]):.3f} s for a first fit, which loads the kernels",
        )
    seconds = _time_fit(model, X[:n_rows], y[:n_rows])

    print_field("Model", describe_model(model))
    print_field("Time", f"{seconds:.3f} s to fit on {model.device_}, from a NumPy array")
    print_field("Accuracy", f"{model.score(X[n_rows:], y[n_rows:]):.1%} on {HELD_OUT_ROWS:,} held-out rows")
    print(f"\n{model.export_text(max_depth=2, digits=4)}", end="")


def _time_fit(model: DecisionTreeClassifier, X: Array, y: Array) -> float:
    start = perf_counter()
    model.fit(X, y)
    return perf_counter() - start


def _choose_device(asked: str) -> tuple[str, int]:
    """Print the device, and return it with the number of rows that suits it."""
    if asked == "cpu":
        print_field("Device", "cpu")
        return asked, CPU_ROWS
    status = gpu_status(parse_device(asked)[1])
    if status.usable:
        print_field("Device", status.name)
        return asked, min(GPU_ROWS, status.memory_bytes // GPU_BYTES_PER_ROW)
    if asked != "auto":
        return asked, CPU_ROWS  # the fit refuses it, with the cause
    print_field("Device", f"cpu. {status.reason} {status.hint}")
    return "cpu", CPU_ROWS
