"""Run one subcommand, and turn each failure into one line and an exit status."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from gpu_dtree.cli.arguments import build_parser

EXTRA_OF_PACKAGE = {"duckdb": "cli", "pyarrow": "cli", "matplotlib": "plot"}
FAILED, INTERRUPTED, PIPE_CLOSED = 1, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        with warnings.catch_warnings():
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
        return INTERRUPTED
    except (ValueError, TypeError, OSError, RuntimeError, MemoryError, ImportError) as error:
        _note(f"error: {_explain(error)}")
        return FAILED
    return 0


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
