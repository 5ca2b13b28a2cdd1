"""Run one subcommand, and turn each failure into one line and an exit status."""

import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from gpu_dtree.cli.arguments import build_parser

EXTRA_OF_PACKAGE = {"matplotlib": "plot"} | dict.fromkeys(["duckdb", "pyarrow", "bs4", "pandas"], "cli")
FAILED, PIPE_CLOSED = 1, 141
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)]


def main(argv: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    received: list[int] = [signal.SIGINT]
    try:
        with _stopping_like_ctrl_c(received), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _note(f"warning: {message}")
            warnings.simplefilter("default", UserWarning)
            # Imported only now, so that --help waits for no library.
            import_module(f"gpu_dtree.cli.{options.command}").run(options)
    except BrokenPipeError:
        # The reader has gone. Python flushes stdout once more at exit, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except KeyboardInterrupt:
        _note("interrupted")
        return 128 + received[-1]
    except (ValueError, TypeError, OSError, RuntimeError, MemoryError, ImportError) as error:
        _note(f"error: {_explain(error)}")
        return FAILED
    return 0


@contextmanager
def _stopping_like_ctrl_c(received: list[int]) -> Iterator[None]:
    """Turn a signal that would kill the process into an exception, so that drafts are removed."""

    def stop(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    may_handle = threading.current_thread() is threading.main_thread()
    fatal = [each for each in STOP_SIGNALS if may_handle and signal.getsignal(each) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def _note(message: str) -> None:
    print("gpu-dtree:", *message.splitlines(), file=sys.stderr)


def _explain(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        package = (error.name or "").partition(".")[0]
        if extra := EXTRA_OF_PACKAGE.get(package):
            return f'This needs {package}. In the gpu_dtree checkout, run: pip install ".[{extra}]"'
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__
