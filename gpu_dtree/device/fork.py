"""CUDA does not survive a fork: a child of a process that has started it can use no GPU."""

import os

_cuda_process: int | None = None
"""The id of the process in which this package first saw CUDA running. A forked child inherits it."""


def note_cuda_started() -> None:
    global _cuda_process
    _cuda_process = _cuda_process or os.getpid()


def forked_after_cuda() -> bool:
    """Whether this process was forked after this package used CUDA, so that GPU memory is out of reach."""
    return _cuda_process not in (None, os.getpid())
