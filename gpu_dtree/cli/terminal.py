"""Lines and tables for a person to read."""

from collections.abc import Iterable, Sequence
from typing import Any

from gpu_dtree.explain.labels import printable


def print_field(label: str, text: str) -> None:
    print(f"{label + ':':<10} {printable(text)}")


def print_table(rows: Iterable[Sequence[str]], indent: str = "") -> None:
    shown = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    for row in shown:
        print(indent + "  ".join(map(str.ljust, row, widths)).rstrip())


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(values: Sequence[object], most: int = 5) -> str:
    """The first few of `values`, quoted where they are text."""
    shown = [repr(value[:40] if isinstance(value, str) else value) for value in values[:most]]
    return ", ".join(shown + ["and more"] * (len(values) > most))


def describe_model(model: Any) -> str:
    if hasattr(model, "estimators_"):
        n_leaves = sum(tree.get_n_leaves() for tree in model.estimators_)
        return f"a forest of {count(len(model.estimators_), 'tree')} with {n_leaves:,} leaves in all"
    return f"a tree of depth {model.get_depth()} with {count(model.get_n_leaves(), 'leaf', 'leaves')}"


def per_output(model: Any, result: Any) -> list[Any]:
    """`classes_` or `predict_proba`'s result as a list, which they are only for several outputs."""
    return list(result) if model.n_outputs_ > 1 else [result]
