"""gpu_dtree as a contender."""

import io
import json
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse

import gpu_dtree
from bench import checks
from bench.contender import Contender, Run, estimator
from bench.data import NOMINAL_COLUMNS, Data
from bench.workload import GIVEN_NODES, Outcome, Setup, Skip, Workload
from gpu_dtree.arrays import ceil_div, on_device
from gpu_dtree.backends import profile

_FIRST_FIT = """
import json, sys, time
clock = [time.perf_counter()]
from gpu_dtree import DecisionTreeClassifier
clock.append(time.perf_counter())
from gpu_dtree.datasets import make_data
rows, columns, depth, device = json.loads(sys.argv[1])
X, y = make_data(rows, columns)
for _ in range(2):
    clock.append(time.perf_counter())
    assert DecisionTreeClassifier(max_depth=depth, device=device).fit(X, y).tree_.n_node_samples[0] == rows
    clock.append(time.perf_counter())
stages = "import", "first fit", "second fit"
print(json.dumps({stage: clock[2 * i + 1] - clock[2 * i] for i, stage in enumerate(stages)}))
"""


class Ours(Contender):
    version = gpu_dtree.__version__

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.xp = import_module("cupy") if setup.on_gpu else np
        self._check: Callable[[Any], None] | None = None
        self._folder: TemporaryDirectory[str] | None = None

    def needs_warm_up(self, workload: Workload) -> bool:
        """A first fit compiles kernels, or starts a forest's worker processes."""
        return self.setup.on_gpu or (workload.trees > 0 and workload.action in ("fit", "accuracy"))

    def fitter(self, workload: Workload, data: Data) -> Run:
        X = _contained(workload, data)
        nominal = (
            {"categorical_features": list(range(NOMINAL_COLUMNS))} if workload.twist == "nominal" else {}
        )
        device = self._device(workload)
        return lambda: estimator(gpu_dtree, gpu_dtree, workload, device=device, **nominal).fit(
            X, data.y, data.weights
        )

    def prepare(self, workload: Workload, data: Data) -> Run:
        if workload.action == "splitter":
            return self._splitter(workload, data)
        sample, few = data.head(checks.SAMPLE_ROWS), workload.but(trees=min(workload.trees, 2))
        checks.check_root(workload, sample, self._device(workload))
        if self.setup.on_gpu:
            checks.check_twins(*(self.fitter(few.but(device=name), sample)() for name in ("cuda", "cpu")))
        if workload.action in ("command", "read and fit"):
            return self._from_file(workload, data)
        fit = self.fitter(workload, data)
        if workload.action in ("fit", "accuracy"):
            self._check = lambda model: checks.check_counts(workload, model, _contained(workload, data))
            return fit
        return self._method_of(fit(), workload, data)

    def check(self, workload: Workload, data: Data, result: Any) -> None:
        if self._check:
            self._check(result)

    def inspect(self, workload: Workload, run: Run, outcome: Outcome) -> None:
        """Stages and memory each get a run, since watching either slows the other."""
        if self.setup.stages:
            with profile() as stages:
                start = perf_counter()
                run()
                self.wait()
            # The workers of a forest on the CPU keep no profile: their time is among the rest.
            outcome.stages = stages | {"the rest": max(0.0, perf_counter() - start - sum(stages.values()))}
        if self.setup.on_gpu:
            outcome.peak_bytes = peak_bytes(run)

    def release(self) -> None:
        self._check = None
        if self._folder:
            self._folder.cleanup()
        super().release()

    def first_fit(self, workload: Workload) -> Outcome:
        """In a new process. One that goes before it fills the cache of kernels, unless the start is cold."""
        arguments = json.dumps([workload.rows, workload.columns, workload.depth, self._device(workload)])
        with TemporaryDirectory() as cache:
            cold = workload.action == "cold start"
            variables = os.environ | {"CUPY_CACHE_DIR": cache, "CUDA_CACHE_PATH": cache}
            for _ in range(1 if cold else 2):
                command = [sys.executable, "-c", _FIRST_FIT, arguments]
                stages = json.loads(subprocess.check_output(command, env=variables))
        return Outcome("timed", stages["first fit"], runs=1, stages=stages)

    def _device(self, workload: Workload) -> str:
        return workload.device or ("cuda" if self.setup.on_gpu else "cpu")

    def _method_of(self, model: Any, workload: Workload, data: Data) -> Run:
        match workload.action:
            case "predict":
                self._check = partial(checks.check_predictions, model, data.head(checks.SAMPLE_ROWS))
                return partial(model.predict, data.X)
            case "shap_values":
                X = data.X[: workload.explained_rows]
                self._check = partial(checks.check_shap_values, model, X)
                return partial(model.shap_values, X)
            case "to_sql":
                return partial(model.to_sql, dialect="duckdb")
        return getattr(model, workload.action)

    def _splitter(self, workload: Workload, data: Data) -> Run:
        criterion = workload.criterion or ("gini" if workload.classes else "squared_error")
        splitter = gpu_dtree.Splitter(data.X, data.y, criterion, device=self._device(workload))
        shuffled = np.random.default_rng(0).permutation(workload.rows)
        node_of_row = self.xp.asarray(
            (shuffled % min(GIVEN_NODES, ceil_div(workload.rows, 16))).astype(np.int32)
        )
        self._check = lambda splits: checks.check_splits(workload, data, node_of_row, splits)
        return lambda: splitter.best_splits(node_of_row)

    def _from_file(self, workload: Workload, data: Data) -> Run:
        from gpu_dtree.cli.main import main

        parquet, frame = import_module("pyarrow.parquet"), _contained(workload, data)
        self._folder = TemporaryDirectory()
        file, saved = Path(self._folder.name, "table.parquet"), Path(self._folder.name, "model")
        parquet.write_table(frame.append_column("y", [data.y]), file)

        def read_and_fit() -> Any:
            table = parquet.read_table(file)
            return self.fitter(workload, Data(None, table["y"], frame=table.drop_columns("y")))()

        def command() -> None:
            options = ["--target", "y", "--output", str(saved), "--device", self._device(workload)]
            options += ["--max-depth", str(workload.depth)] * (workload.depth is not None)
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
                status = main(["fit", str(file), *options, "--no-score"])
            checks.require(status == 0, errors.getvalue())

        if workload.action == "read and fit":
            self._check = lambda model: checks.check_counts(workload, model, frame)
            return read_and_fit
        import_module("duckdb")
        self._check = lambda _: checks.check_counts(workload, gpu_dtree.load(saved), frame)
        return command


def peak_bytes(run: Run) -> int:
    """The most GPU memory that the arrays made by `run` hold at one time, in any of CuPy's pools."""
    import cupy

    live: dict[int, range] = {}
    peak = 0

    class Watcher(cupy.cuda.MemoryHook):
        def malloc_postprocess(self, mem_ptr: int, mem_size: int, pmem_id: int, **_: int) -> None:
            nonlocal peak
            if not any(mem_ptr in block for block in live.values()):  # a fit has a pool within its blocks
                live[pmem_id] = range(mem_ptr, mem_ptr + mem_size)
                peak = max(peak, sum(map(len, live.values())))

        def free_postprocess(self, pmem_id: int, **_: int) -> None:
            live.pop(pmem_id, None)

    with Watcher():
        run()
    return peak


def _contained(workload: Workload, data: Data) -> Any:
    match workload.container:
        case "Arrow" if data.frame is not None:
            return data.frame
        case "Arrow":
            return import_module("pyarrow").table({f"x{i}": column for i, column in enumerate(data.X.T)})
        case "pandas":
            return import_module("pandas").DataFrame(data.X)
        case "sparse":
            return sparse.csr_array(data.X)
        case "PyTorch":
            torch = import_module("torch")
            if on_device(data.X) and not torch.cuda.is_available():
                raise Skip("this PyTorch cannot use the GPU")
            return torch.from_dlpack(data.X)
    return data.X
