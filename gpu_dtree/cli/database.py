"""DuckDB, with no extension to load, so that it reaches no network."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

_CONFIG = {"autoinstall_known_extensions": "0", "autoload_known_extensions": "0", "temp_directory": ""}


@contextmanager
def connect(hint: str = "") -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection whose errors are `ValueError`s that end in `hint`."""
    try:
        with duckdb.connect(config={**_CONFIG}) as connection:
            try:
                yield connection
            finally:
                connection.interrupt()  # after Ctrl-C, closing would wait for the query to end
    except (duckdb.Error, RuntimeError) as error:
        # What follows the cause is advice about DuckDB's own options.
        cause = re.split(r"Possible (?:[Ss]olution|fixes)|\nLINE ", str(error))[0]
        cause = re.sub(r"^[\w ]*? Error: |\nOriginal Line: (?s:.*)(?=\n.+)", "", cause).strip("\n .")
        if cause.endswith(("Query interrupted", "Interrupted!")):  # Ctrl-C, in any of several error types
            raise KeyboardInterrupt from None
        raise ValueError(cause.replace("CSV Error on Line:", "Line").replace("\n", ": ") + hint) from error
