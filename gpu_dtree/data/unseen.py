"""The warning about categories that a fit did not see."""

import inspect
import warnings
from collections.abc import Sequence

from gpu_dtree.data.matching import Category

_LIBRARIES = {"gpu_dtree", "sklearn", "joblib", "contextlib"}
"""What may stand between the user's line and a warning."""
_N_EXAMPLES = 3


class UnseenCategoryWarning(UserWarning):
    """A column holds categories that the model was not fitted on."""


def warn_unseen(column_name: str, n_rows: int, categories: Sequence[Category], n_withheld: int) -> None:
    examples = ", ".join(map(repr, categories[:_N_EXAMPLES]))
    if len(categories) > _N_EXAMPLES:
        examples += f" and {len(categories) - _N_EXAMPLES:,} more"
    if n_withheld:
        examples += f" (up to {n_withheld:,} of them may have been seen, but not saved with the model)"
    warn_caller(
        f"Column {column_name!r} has {n_rows:,} row{'s' * (n_rows != 1)} with a category unseen at fit: "
        f"{examples}. Such rows go the way of missing values, or at a multiway split take the heaviest "
        "branch. Check the spelling, or fit again with them.",
        UnseenCategoryWarning,
    )


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however deep the call."""
    frame, stacklevel = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, stacklevel = frame.f_back, stacklevel + 1
    warnings.warn(message, category, stacklevel=stacklevel)
