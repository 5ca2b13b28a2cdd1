"""Tasks report their progress as events, and the process that called `fit` draws it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from uuid import uuid4

from distributed import Client, get_worker
from tqdm.auto import tqdm

_LONG_SECONDS = 10
"""On a terminal, a stage that takes longer gets a bar even without `verbose`."""


class Stage(NamedTuple):
    """The work that one bar stands for, in rows."""

    topic: str | None
    """None if nobody is watching."""
    number: int
    title: str
    total: int

    def report(self, part: Any, n_done: int) -> None:
        """Called in a task. A part that is started again replaces its earlier reports."""
        if self.topic:
            get_worker().log_event(self.topic, (self.number, self.title, self.total, part, n_done))


@contextmanager
def show_progress(client: Client, verbose: bool) -> Iterator[str | None]:
    """Gives the topic for each `Stage`."""
    if not verbose and not (sys.stderr and sys.stderr.isatty()):
        yield None
        return
    topic, bars = f"gpu_dtree-progress-{uuid4().hex}", _Bars(0 if verbose else _LONG_SECONDS)
    client.subscribe_topic(topic, bars.update)
    try:
        yield topic
    finally:
        client.unsubscribe_topic(topic)
        bars.close()


class _Bars:
    def __init__(self, delay: float) -> None:
        self._delay, self._is_closed = delay, False
        self._number, self._bar = -1, tqdm(disable=True)
        self._done: dict[Any, int] = {}

    def update(self, event: tuple[float, Any]) -> None:
        number, title, total, part, n_done = event[1]
        if self._is_closed:
            return
        if number != self._number:
            self._bar.close()
            self._number, self._done = number, {}
            self._bar = tqdm(desc=title, total=total, unit="row", unit_scale=True, delay=self._delay)
        self._bar.update(min(n_done - self._done.get(part, 0), total - self._bar.n))
        self._done[part] = n_done

    def close(self) -> None:
        self._is_closed = True
        self._bar.close()
