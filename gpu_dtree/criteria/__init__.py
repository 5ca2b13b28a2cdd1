"""What users call the criteria. The command line reads this before any library is imported."""

FOR_CLASSES = ("gini", "entropy")
FOR_NUMBERS = ("squared_error", "poisson")
"""The first of each is the default."""

SYNONYMS = {"log_loss": "entropy"}


def spellings(criteria: tuple[str, ...]) -> tuple[str, ...]:
    """`criteria`, and then their synonyms."""
    return (*criteria, *(synonym for synonym, name in SYNONYMS.items() if name in criteria))
