"""The one place that imports matplotlib, which is optional."""

from typing import Any

PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties under which matplotlib draws a user's `$` as a dollar sign."""


def pyplot() -> Any:
    """`matplotlib.pyplot`, or an ImportError that says what to install."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Run `pip install matplotlib`, or install gpu_dtree's extra `plot`.",
            name="matplotlib",
        ) from error
    return plt
