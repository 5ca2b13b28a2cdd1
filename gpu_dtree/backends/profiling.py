"""Time by stage, for benchmarks."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from time import perf_counter
from typing import Any

_active: ContextVar[dict[str, float] | None] = ContextVar("seconds_by_stage", default=None)
_UNTIMED = nullcontext()


@contextmanager
def profile() -> Iterator[dict[str, float]]:
    """Collect the seconds that this thread spends in each stage.

    The GPU is waited for round every stage, so a profiled run is slower than a plain one.
    """
    seconds_by_stage: dict[str, float] = {}
    token = _active.set(seconds_by_stage)
    try:
        yield seconds_by_stage
    finally:
        _active.reset(token)


def timed(stage: str, xp: Any) -> AbstractContextManager[None]:
    """Add the time inside to `stage` of the active profile, if any."""
    seconds_by_stage = _active.get()
    return _UNTIMED if seconds_by_stage is None else _clock(seconds_by_stage, stage, xp)


@contextmanager
def _clock(seconds_by_stage: dict[str, float], stage: str, xp: Any) -> Iterator[None]:
    wait = xp.cuda.get_current_stream().synchronize if hasattr(xp, "cuda") else lambda: None
    wait()
    start = perf_counter()
    yield
    wait()
    seconds_by_stage[stage] = seconds_by_stage.get(stage, 0.0) + perf_counter() - start
