"""The split criteria. Each is a module of this package and, if sums score it, a header in kernels/criteria.

The command line reads the names before any library is imported.
"""

from functools import cache
from importlib import import_module
from typing import Any

# The first of each is the default.
FOR_CLASSES = ("gini", "entropy")
FOR_NUMBERS = ("squared_error", "absolute_error", "poisson", "gamma")
FOR_MULTIWAY = ("entropy", "gini", "gain_ratio")
"""Gain ratio measures impurity by entropy, and has no module of its own."""

SYNONYMS = {"log_loss": "entropy"}


def spellings(criteria: tuple[str, ...]) -> tuple[str, ...]:
    """`criteria`, and then their synonyms."""
    return (*criteria, *(synonym for synonym, name in SYNONYMS.items() if name in criteria))


@cache
def get(name: str) -> Any:
    """The `base.Criterion` of that name."""
    return import_module(f"{__name__}.{SYNONYMS.get(name, name)}").CRITERION
