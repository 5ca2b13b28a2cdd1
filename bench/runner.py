"""Running the contenders one after another, so that none shares the GPU or the CPU, within time limits."""

import multiprocessing
from collections.abc import Iterator
from contextlib import closing, suppress
from time import monotonic
from typing import Any, NamedTuple

from bench.goals import Case
from bench.peers import ScikitLearn
from bench.worker import CONTENDERS, RUNNING, serve
from bench.workload import CUML, OURS, SHAP, SKLEARN, XGBOOST, Outcome, Setup, Workload

_SHARES = {OURS: 10, CUML: 5, XGBOOST: 2, SKLEARN: 2, SHAP: 1}
"""How the time that is left is divided among the contenders that have yet to run."""
_PATIENCE = 300.0
"""Seconds for anything but a peer's run: making data, checking, and our own runs."""


class Limits(NamedTuple):
    run_seconds: float
    """For one run of a peer."""
    total_seconds: float


class Runner:
    def __init__(self, setup: Setup, limits: Limits) -> None:
        self.setup, self.limits = setup, limits
        self.versions: dict[str, str] = {}
        """Of each contender, or why it took no part."""

    def run(self, cases: list[Case], peers: list[str]) -> Iterator[tuple[Workload, str, Outcome]]:
        end = monotonic() + self.limits.total_seconds
        wanted = (name for name in CONTENDERS if name in (OURS, *peers) and workloads_of(cases, name))
        waiting = list(filter(self._is_there, wanted))
        while waiting:
            share = _SHARES[waiting[0]] / sum(_SHARES[name] for name in waiting)
            name, deadline = waiting.pop(0), monotonic() + share * (end - monotonic())
            for workload, outcome in self._take_turn(name, workloads_of(cases, name), deadline):
                yield workload, name, outcome

    def _is_there(self, name: str) -> bool:
        """Known before our turn, so that no time is set aside for a peer that is absent."""
        if name in (OURS, SKLEARN):
            return True
        with closing(self._start(name)) as process:
            return isinstance(process.greeting, str)

    def _start(self, name: str) -> "_Process":
        process = _Process(name, self.setup)
        self.versions[name] = process.greeting if isinstance(process.greeting, str) else process.greeting.note
        return process

    def _take_turn(
        self, name: str, workloads: list[Workload], deadline: float
    ) -> Iterator[tuple[Workload, Outcome]]:
        process, limit = None, _PATIENCE if name == OURS else self.limits.run_seconds
        try:
            for workload in workloads:
                if note := self._objection(name, workload, deadline):
                    yield workload, Outcome("skipped", note=note)
                    continue
                process = process or self._start(name)
                outcome = process.measure(workload, limit)
                if outcome.status in ("timed out", "failed"):  # still running, or with a broken GPU context
                    process.close(at_once=True)
                    process = None
                yield workload, outcome
        finally:
            if process:
                process.close()

    def _objection(self, name: str, workload: Workload, deadline: float) -> str | None:
        if objection := CONTENDERS[name].objection(workload):
            return objection
        if name == SKLEARN and ScikitLearn.guess_seconds(workload) > 1.5 * self.limits.run_seconds:
            return "it would take longer than --limit"
        return "its share of --minutes was spent" if monotonic() > deadline else None


def workloads_of(cases: list[Case], contender: str) -> list[Workload]:
    if contender == OURS:
        return list(dict.fromkeys(each for case in cases for each in (*case.bases, case.workload)))
    return list(dict.fromkeys(case.workload for case in cases if contender in case.peers))


class _Process:
    def __init__(self, name: str, setup: Setup) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(name, setup, theirs))
        self._process.start()
        theirs.close()
        self.greeting: str | Outcome = self._receive(_PATIENCE) or Outcome("failed", note="it did not start")

    def measure(self, workload: Workload, limit: float) -> Outcome:
        if isinstance(self.greeting, Outcome):
            return Outcome("failed", note=self.greeting.note)
        self._pipe.send(workload)
        phase = None
        while message := self._receive(limit if phase == RUNNING else max(limit, _PATIENCE)):
            if isinstance(message, Outcome):
                return message
            phase = message
        return (
            Outcome("timed out", limit)
            if phase == RUNNING
            else Outcome("failed", note="it stopped answering")
        )

    def close(self, at_once: bool = False) -> None:
        with suppress(OSError):
            self._pipe.send(None)
        self._process.join(0 if at_once else 5)
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _receive(self, seconds: float) -> Any:
        """None if nothing comes in time."""
        try:
            return self._pipe.recv() if self._pipe.poll(seconds) else None
        except (EOFError, ConnectionError):
            self._process.join()
            return Outcome("failed", note=f"its process ended with status {self._process.exitcode}")
