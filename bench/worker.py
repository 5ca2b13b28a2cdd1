"""The process of one contender. It gets workloads down a pipe, and sends back phases and outcomes."""

import gc
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from statistics import median
from time import perf_counter
from typing import Any

from bench import data
from bench.contender import LONG_RUN, Contender, Run
from bench.ours import Ours
from bench.peers import Cuml, ScikitLearn, Shap, Xgboost
from bench.workload import CUML, OURS, SHAP, SKLEARN, XGBOOST, Outcome, Setup, Skip, Workload

CONTENDERS: dict[str, type[Contender]] = {
    OURS: Ours,
    CUML: Cuml,
    XGBOOST: Xgboost,
    SKLEARN: ScikitLearn,
    SHAP: Shap,
}
RUNNING, BUSY = "running", "busy"
"""Phases: inside a run, which the time limit applies to, and outside one."""

_MOST_RUNS, _ENOUGH_SECONDS = 7, 2.0


def serve(name: str, setup: Setup, pipe: Connection) -> None:
    """The first message is the library's version, or the outcome that says why it cannot take part."""
    sys.path[:0] = [folder for peer, folder in setup.peer_paths if peer == name]
    try:
        contender = CONTENDERS[name](setup)
        if name != OURS:  # pay for lazy imports and start-up here, so that a long first run can count
            _measure(contender, Workload(1000, depth=4), lambda phase: None)
    except Exception as error:
        pipe.send(_refusal(error))
        return
    pipe.send(contender.version)
    while (workload := pipe.recv()) is not None:
        pipe.send(measure(contender, workload, pipe.send))


def measure(contender: Contender, workload: Workload, announce: Callable[[str], None]) -> Outcome:
    try:
        return _measure(contender, workload, announce)
    except Exception as error:
        return _refusal(error)
    finally:
        gc.collect()
        contender.release()


def _measure(contender: Contender, workload: Workload, announce: Callable[[str], None]) -> Outcome:
    if isinstance(contender, Ours) and workload.action in ("start", "cold start"):
        return contender.first_fit(workload)
    given = data.load(workload, contender.setup, contender.xp)
    run = contender.prepare(workload, given)
    first, result = _clock(contender, run, announce)
    contender.check(workload, given, result)
    accuracy = contender.accuracy(result, given) if workload.action == "accuracy" else None
    del result

    times = [first] if first > LONG_RUN and not contender.needs_warm_up(workload) else []
    while len(times) < _MOST_RUNS and sum(times) < _ENOUGH_SECONDS:
        times.append(_clock(contender, run, announce)[0])
    outcome = Outcome("timed", median(times), len(times), accuracy=accuracy)
    contender.inspect(workload, run, outcome)
    return outcome


def _clock(contender: Contender, run: Run, announce: Callable[[str], None]) -> tuple[float, Any]:
    contender.wait()
    announce(RUNNING)
    start = perf_counter()
    result = run()
    contender.wait()
    seconds = perf_counter() - start
    announce(BUSY)
    return seconds, result


def _refusal(error: Exception) -> Outcome:
    if isinstance(error, Skip):
        return Outcome("skipped", note=str(error))
    if isinstance(error, ModuleNotFoundError) and error.name and not error.name.startswith("gpu_dtree"):
        return Outcome("skipped", note=f"{error.name} is not installed")
    note = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    return Outcome("skipped" if isinstance(error, MemoryError) else "failed", note=note)
