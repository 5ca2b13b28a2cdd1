"""A tree as indented text."""

from gpu_dtree.explain.fitted import Fitted
from gpu_dtree.explain.outline import Entry, Options, outline

_MAX_INDENT = 20
"""Deeper lines state their depth instead, so that a long chain's text is not mostly blanks."""


def export_text(model: Fitted, options: Options) -> str:
    """The headings, a line for each node, and the note."""
    shown = outline(model, options)
    lines = [*shown.headings, _describe(shown.entries[0])]
    rails: list[str] = []
    for entry in shown.entries[1:]:
        del rails[entry.depth - 1 :]
        deep = f"[depth {entry.depth}] " if len(rails) > _MAX_INDENT else ""
        branch = "`-- " if entry.is_last else "|-- "
        lines.append("".join(rails[:_MAX_INDENT]) + deep + branch + _describe(entry))
        rails.append("    " if entry.is_last else "|   ")
    if shown.note:
        lines.append(shown.note.replace(". ", ".\n      "))
    return "\n".join(lines) + "\n"


def _describe(entry: Entry) -> str:
    hidden = f" ... {entry.hidden}" if entry.hidden else ""
    return f"{entry.condition} -> {'; '.join([entry.prediction, entry.rows, *entry.details])}{hidden}"
