"""How each database writes a name or a literal, and reads a column as `predict` does.

sqlglot quotes names and text. The rest is put together as text, since its generator recurses and a
forest has millions of nodes.
"""

import math
import re
from abc import ABC, abstractmethod
from decimal import Decimal
from typing import ClassVar

import numpy as np
from sqlglot import Dialect, exp

from gpu_dtree.data.schema import Column

NANOSECONDS = 10**9
"""In a second."""


class Inexpressible(ValueError):
    """A reason, and a hint. Whoever catches it knows the column."""


class Database(ABC):
    name: ClassVar[str]
    double: ClassVar[str]
    """The type of a float64."""
    wide_integer: ClassVar[str]
    integer_bits: ClassVar[int]
    """How many bits, the sign aside, an integer may have."""
    max_nesting = 64
    """Of CASE in CASE. No tree needs this many."""
    exact_collation = '"C"'
    greatest = "GREATEST"

    def __init__(self, duration_unit: str | None = None) -> None:
        self.duration_unit = duration_unit
        self._generator = Dialect.get_or_raise(self.name).generator()

    def identifier(self, name: str) -> str:
        if not name:
            raise Inexpressible("its name is empty", "Rename it, and fit again")
        return self._generator.generate(exp.to_identifier(_storable(name), quoted=True), copy=False)

    def name_key(self, name: str) -> bytes:
        """Names with the same key are one column to the database."""
        return name.encode(errors="replace").lower()

    def literal(self, value: str | float) -> str:
        if isinstance(value, str):
            return self._generator.generate(exp.Literal.string(_storable(value)), copy=False)
        if isinstance(value, float):
            return self.real(value)
        if not -(2**self.integer_bits) <= value < 2**self.integer_bits:
            raise Inexpressible(f"{value} is too large for its integers", "Use text, and fit again")
        return str(value).upper()

    def real(self, value: float) -> str:
        """A literal that is read back as this very float64."""
        return repr(value)

    def number(self, name: str) -> str:
        """A column of numbers."""
        return self.identifier(name)

    def as_double(self, expression: str) -> str:
        return f"CAST({expression} AS {self.double})"

    def without_nan(self, expression: str) -> str:
        """NaN compares above every number, so it must become NULL."""
        return f"NULLIF({expression}, 'NaN')"

    @abstractmethod
    def datetime(self, column: Column, operator: str, nanoseconds: int) -> str:
        """A comparison of a column with an instant, counted from 1970-01-01 UTC."""

    @abstractmethod
    def duration(self, column: Column, operator: str, nanoseconds: int) -> str:
        """A comparison of a column with a duration."""


class SQLite(Database):
    name, double, wide_integer, integer_bits = "sqlite", "REAL", "INTEGER", 63
    max_nesting = 7
    """Its parser has a stack of 100, a CASE takes 6, and the conditions and the user's query need room."""
    exact_collation = "BINARY"
    greatest = "MAX"

    def identifier(self, name: str) -> str:
        """In backticks: SQLite takes a name in double quotes for text if the table lacks the column."""
        super().identifier(name)
        return exp.to_identifier(name, quoted=True).sql("mysql")

    def number(self, name: str) -> str:
        """SQLite imports a CSV file's gaps as empty text, which a cast would make zero."""
        return f"NULLIF({self.identifier(name)}, '')"

    def real(self, value: float) -> str:
        """SQLite's parser can round a decimal wrongly if it is tiny, or about midway between two floats."""
        if 0 < abs(value) < 1e-200:
            return f"({value * 2.0**600:.18e} * {2.0**-600:.18e})"
        short = repr(value)
        is_safe = abs(Decimal(short) - Decimal(value)) < Decimal(math.ulp(value)) * Decimal("0.45")
        return short if is_safe and "e" not in short else f"{value:.18e}"

    def without_nan(self, expression: str) -> str:
        return expression  # it stores NaN as NULL

    def datetime(self, column: Column, operator: str, nanoseconds: int) -> str:
        """The column is ISO 8601 text. The date functions round to milliseconds, so the fraction is apart."""
        name = self.identifier(column.name)
        whole = f"datetime(substr({name}, 1, 19) || ltrim(substr({name}, 20), '.0123456789'))"
        fraction = f"CAST('0' || substr({name}, 20) AS REAL)"
        seconds, rest = _timestamp(nanoseconds)
        return f"({whole}, {fraction}) {operator} ('{seconds}', 0.{rest:09})"

    def duration(self, column: Column, operator: str, nanoseconds: int) -> str:
        if self.duration_unit is None:
            hint = "Store it as whole numbers, and give their unit as duration_unit, such as 'us'"
            raise Inexpressible("it has no type for durations", hint)
        tick = int(np.timedelta64(1, self.duration_unit) // np.timedelta64(1, "ns"))  # type: ignore[call-overload]
        return f"CAST({self.number(column.name)} AS INTEGER) {operator} {nanoseconds // tick}"


class DuckDB(Database):
    name, double, wide_integer, integer_bits = "duckdb", "DOUBLE", "HUGEINT", 127

    def real(self, value: float) -> str:
        """Without an exponent it would be a DECIMAL."""
        text = repr(value)
        return text if "e" in text else text + "e0"

    def datetime(self, column: Column, operator: str, nanoseconds: int) -> str:
        """The text takes the column's type, which COALESCE widens so that the text is not rounded up."""
        operand = f"COALESCE({self.identifier(column.name)}, CAST(NULL AS TIMESTAMP))"
        seconds, rest = _timestamp(nanoseconds)
        return f"{operand} {operator} '{seconds}.{rest:09}{'+00' if column.time_zone else ''}'"

    def duration(self, column: Column, operator: str, nanoseconds: int) -> str:
        return f"epoch_us({self.identifier(column.name)}) {operator} {nanoseconds // 1000}"


class Postgres(Database):
    name, double, wide_integer, integer_bits = "postgres", "DOUBLE PRECISION", "NUMERIC", 1024

    def name_key(self, name: str) -> bytes:
        return name.encode(errors="replace")[:63].decode(errors="ignore").encode()

    def datetime(self, column: Column, operator: str, nanoseconds: int) -> str:
        seconds, rest = _timestamp(nanoseconds)
        kind, zone = ("TIMESTAMPTZ", "+00") if column.time_zone else ("TIMESTAMP", "")
        return f"{self.identifier(column.name)} {operator} {kind} '{seconds}.{rest // 1000:06}{zone}'"

    def duration(self, column: Column, operator: str, nanoseconds: int) -> str:
        return f"EXTRACT(EPOCH FROM {self.identifier(column.name)}) {operator} {nanoseconds // 1000}e-6"


DATABASES: dict[str, type[Database]] = {"sqlite": SQLite, "duckdb": DuckDB, "postgres": Postgres}


def _storable(text: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise Inexpressible(f"a query cannot hold the text {text!r}", "Clean the text, and fit again")
    return text


def _timestamp(nanoseconds: int) -> tuple[str, int]:
    """The date and time up to the second, and the nanoseconds past it."""
    seconds, rest = divmod(nanoseconds, NANOSECONDS)
    text = str(np.datetime64(seconds, "s"))
    if not re.match(r"(?!0000)\d{4}-", text):
        raise Inexpressible(f"a split is at {text}, outside the years 1 to 9999", "Fit on a count of days")
    return text.replace("T", " "), rest
