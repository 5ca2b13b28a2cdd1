"""DuckDB, confined to the file that the user named."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb


@contextmanager
def connect() -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection that loads no extension, so it reaches no network, and that raises `ValueError`.

    Paths and users' text reach it as parameters or as Arrow data, never as part of a statement.
    """
    config = {"autoinstall_known_extensions": "false", "autoload_known_extensions": "false"}
    try:
        with duckdb.connect(config={**config, "temp_directory": ""}) as connection:
            connection.execute(f"SET enable_progress_bar = {sys.stdout.isatty()}")
            try:
                yield connection
            finally:
                connection.interrupt()  # after Ctrl-C, closing would wait for the query to end
    except (duckdb.Error, RuntimeError) as error:
        # What follows the cause is advice about DuckDB's own options.
        cause = re.split(r"Possible (?:[Ss]olution|fixes)|The search space|\nLINE ", str(error))[0]
        cause = re.sub(r"^[\w ]*? Error: |Original Line: .*", "", cause).strip()
        if cause.endswith(("Query interrupted", "Interrupted!")):  # Ctrl-C, in any of several error types
            raise KeyboardInterrupt from None
        raise ValueError(cause) from error
