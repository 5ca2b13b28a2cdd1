"""Waiting for tasks in a way that notices a lost worker, and that leaves nothing behind."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import suppress
from typing import Any, Self

from distributed import Client, Future, get_worker
from distributed.core import Status

POLL_SECONDS = 0.02
_ROLL_CALL_SECONDS = 0.25


class WorkerLostError(RuntimeError):
    """A worker that held a part of the fit has gone. The work can be started again."""


class AbandonedError(RuntimeError):
    """Nobody is waiting for this task any more."""


def stop_if_abandoned() -> None:
    """Dask cannot interrupt a running task, so a long one calls this now and then."""
    try:
        worker = get_worker()
    except ValueError:  # not in a task
        return
    task = worker.state.tasks.get(worker.get_current_task())
    is_wanted = task is not None and task.state in ("executing", "long-running")
    if not is_wanted or worker.status in (Status.closing, Status.closed):
        raise AbandonedError


def run_on_loop(coroutine: Coroutine[Any, Any, Any], loop: Any, check: Callable[[], None]) -> Any:
    """The result of `coroutine`, run on a client's or a worker's event loop, unless `check` raises first."""
    running = asyncio.run_coroutine_threadsafe(coroutine, loop.asyncio_loop)
    try:
        while not wait([running], POLL_SECONDS).done:
            check()
        return running.result()
    finally:
        running.cancel()


class Tasks:
    """Owns futures. Releasing them frees their results on the workers, and abandons what still runs."""

    def __init__(self, client: Client, workers: Sequence[str] = ()) -> None:
        """`workers` are those that the tasks cannot do without."""
        self.client, self.workers = client, workers
        self._futures: list[Future] = []
        self._next_roll_call = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        while self._futures:
            self._futures.pop().release()

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Future:
        return self._own([self.client.submit(function, *arguments, pure=False, **options)])[0]

    def compute(self, collections: list[Any], **options: Any) -> list[Future]:
        return self._own(self.client.compute(collections, **options))

    def scatter(self, values: list[Any], **options: Any) -> list[Future]:
        try:
            return self._own(self.client.scatter(values, hash=False, **options))
        except OSError as error:
            raise WorkerLostError(f"Data could not be sent to a worker: {error}") from error

    def as_completed(self, futures: Sequence[Future]) -> Iterator[tuple[int, Any]]:
        """The index and the result of each future, as it ends. The first error is raised at once."""
        pending = dict(enumerate(futures))
        while pending:
            if done := [index for index, future in pending.items() if future.done()]:
                yield from zip(done, self._gather([pending.pop(index) for index in done]), strict=True)
            else:
                time.sleep(POLL_SECONDS)
                self._check()

    def results(self, futures: Sequence[Future]) -> list[Any]:
        results = dict(self.as_completed(futures))
        return [results[index] for index in range(len(futures))]

    def _own(self, futures: list[Future]) -> list[Future]:
        self._futures += futures
        return futures

    def _gather(self, futures: list[Future]) -> list[Any]:
        with suppress(CancelledError):
            return run_on_loop(self.client.gather(futures, asynchronous=True), self.client.loop, self._check)
        raise WorkerLostError("The scheduler cancelled a task, as it does when the task's input is lost.")

    def _check(self) -> None:
        stop_if_abandoned()
        if self.workers and time.monotonic() > self._next_roll_call:
            if lost := set(self.workers) - set(self.client.nthreads()):
                raise WorkerLostError(f"The worker at {min(lost)} has left the cluster.")
            self._next_roll_call = time.monotonic() + _ROLL_CALL_SECONDS
