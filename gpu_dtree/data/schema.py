"""What a model remembers about the columns it was fitted on."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

ColumnKind: TypeAlias = Literal["numeric", "boolean", "datetime", "duration", "ordinal", "nominal"]
Category: TypeAlias = str | int | float | bool


@dataclass(frozen=True)
class Column:
    """One input column, and how its values became numbers.

    | kind | the number in the table |
    | --- | --- |
    | numeric, boolean | the value |
    | datetime | microseconds since 1970-01-01 UTC |
    | duration | microseconds |
    | ordinal, nominal | the index of the value in `levels` |

    A missing value, and a level that is not in `levels`, is NaN.
    """

    name: str
    """The data frame's name for it, or `x0`, `x1`, ... for an array."""
    kind: ColumnKind = "numeric"
    levels: tuple[Category, ...] = ()
    """Ordinal levels are in category order, nominal ones sorted by value."""
    time_zone: str | None = None
    levels_are_labels: bool = False
    """Whether some levels only stand for the input's values, as text does for intervals, dates or bytes."""
    offset: int = 0
    """Taken off each number first, where float64 could not otherwise keep the column's values apart."""


Schema: TypeAlias = tuple[Column, ...]
