"""A tree as a picture: cards from left to right, joined by bands as thick as their share of the rows.

Every length is in points, and the figure is sized to its text.
"""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier

from gpu_dtree.explain.outline import Entry, Outline, outline
from gpu_dtree.explain.pyplot import PLAIN_TEXT, pyplot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_DEPTH, _MAX_ENDS = 12, 64
_LINE_LETTERS, _MAX_TEST_LINES, _NAME_LETTERS = 38, 4, 60
_FONT, _LINE, _PADDING = 9.0, 12.0, 6.0
_COLUMN_GAP, _ROW_GAP, _MARGIN, _THICKEST_BAND = 34.0, 7.0, 10.0, 14.0
_INK, _FAINT_INK, _BAND = "#1c2127", "#4d565f", "#c9cfd6"


@dataclass
class _Card:
    entry: Entry
    heading: list[str]
    notes: list[str]
    left: float = 0.0
    middle: float = 0.0
    width: float = 0.0

    @property
    def height(self) -> float:
        return _LINE * (len(self.heading) + len(self.notes)) + 2 * _PADDING


def plot_tree(
    estimator: Any,
    *,
    max_depth: int | None = 3,
    node: int = 0,
    tree: int = 0,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[Any] | None = None,
    max_levels: int | None = 4,
    digits: int | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Draw the top of the tree, and return the figure.

    The options are those of `export_text`. Drawing stops at 12 levels or 64 branches, whatever
    `max_depth` says. Given `ax`, the tree is scaled to fit it.
    """
    plt = pyplot()
    shown = outline(
        estimator,
        tree=tree,
        node=node,
        max_depth=_MAX_DEPTH if max_depth is None else min(max_depth, _MAX_DEPTH),
        max_ends=_MAX_ENDS,
        max_levels=max_levels,
        digits=digits,
        feature_names=feature_names,
        class_names=class_names,
    )
    cards = {entry.node: _card(entry, shown.title) for entry in shown.entries}
    width, height = _place_columns(list(cards.values())), _place_rows(cards, shown)
    if ax is None:
        ax = plt.figure(figsize=(width / 72, height / 72)).add_axes((0, 0, 1, 1))
    figure: Any = ax.figure
    scale = min(ax.bbox.width / width, ax.bbox.height / height) * 72 / figure.dpi
    ax.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
    ax.set_axis_off()

    rows = shown.tree.n_node_samples
    for card, colour in zip(cards.values(), _colours(shown, is_classifier(estimator)), strict=True):
        if card.entry.parent is not None:
            thickness = max(0.7, _THICKEST_BAND * rows[card.entry.node] / rows[node])
            _draw_band(ax, cards[card.entry.parent], card, thickness * scale)
        _draw_card(ax, card, colour, scale)
    return figure.figure


def _card(entry: Entry, title: str) -> _Card:
    condition = f"{_clipped(entry.column, _NAME_LETTERS)} {entry.test}"
    heading = _wrapped(condition, _MAX_TEST_LINES)
    notes = _wrapped(f"{entry.prediction}; {entry.rows}", 2)
    if entry.hidden:
        notes.append(f"+ {entry.hidden}")
    if title and entry.parent is None:
        heading.insert(0, title)
    return _Card(entry, heading, notes)


def _wrapped(text: str, max_lines: int) -> list[str]:
    """`text` in short lines. If it is too long its middle goes, for its end tells where missing values go."""
    lines = textwrap.wrap(_clipped(text, _LINE_LETTERS * max_lines), _LINE_LETTERS, break_on_hyphens=False)
    return lines or [""]


def _clipped(text: str, letters: int) -> str:
    half = letters // 2
    return text if len(text) <= letters else f"{text[: half - 1]}\N{HORIZONTAL ELLIPSIS}{text[-half:]}"


def _text_width(text: str, weight: str) -> float:
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(size=_FONT, weight=weight)
    return 1.08 * text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]  # hinting widens


def _place_columns(cards: list[_Card]) -> float:
    """Give each depth a column as wide as its widest text, and return the width of them all."""
    widths = np.zeros(max(card.entry.depth for card in cards) + 1)
    for card in cards:
        lines = [(line, "bold") for line in card.heading] + [(line, "normal") for line in card.notes]
        widest = max(_text_width(*line) for line in lines) + 2 * _PADDING
        widths[card.entry.depth] = max(widths[card.entry.depth], widest)
    rights = _MARGIN + np.cumsum(widths + _COLUMN_GAP) - _COLUMN_GAP
    for card in cards:
        card.width = widths[card.entry.depth]
        card.left = rights[card.entry.depth] - card.width
    return rights[-1] + _MARGIN


def _place_rows(cards: dict[int, _Card], shown: Outline) -> float:
    """Give each branch's end a row, put parents between their children, and return the height of it all."""
    pitch = max(card.height for card in cards.values()) + _ROW_GAP
    parents = {entry.parent for entry in shown.entries}
    ends = [card for node, card in cards.items() if node not in parents]
    for row, card in enumerate(ends):
        card.middle = _MARGIN + (row + 0.5) * pitch
    for node, card in reversed(cards.items()):
        if node in parents:
            left = shown.tree.children_left[node]
            card.middle = (cards[left].middle + cards[left + 1].middle) / 2
    return len(ends) * pitch + 2 * _MARGIN


def _colours(shown: Outline, by_class: bool) -> np.ndarray:
    """An RGB row an entry, from the first output: a hue a class, deeper with purity or with the mean."""
    palette = np.array(pyplot().get_cmap("tab10").colors)
    values = shown.tree.value[[entry.node for entry in shown.entries], 0]
    if by_class:
        hues = values.argmax(axis=1)
        if values.shape[1] > len(palette):
            _, hues = np.unique(hues, return_inverse=True)  # spend the palette on the classes in view
        chance = 1 / max(2, shown.tree.n_classes[0])
        strength = (values.max(axis=1) - chance) / (1 - chance)
    else:
        hues = np.zeros(len(values), int)
        strength = (values[:, 0] - values.min()) / (np.ptp(values) or 1)
    return 1 - (1 - palette[hues % len(palette)]) * (0.05 + 0.4 * strength[:, None].clip(0, 1))


def _draw_band(ax: "Axes", parent: _Card, child: _Card, thickness: float) -> None:
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    start, halfway = parent.left + parent.width, child.left - _COLUMN_GAP / 2
    points = [
        (start, parent.middle),
        (halfway, parent.middle),
        (halfway, child.middle),
        (child.left, child.middle),
    ]
    curve = Path(points, [Path.MOVETO, Path.CURVE4, Path.CURVE4, Path.CURVE4])
    ax.add_artist(PathPatch(curve, fill=False, edgecolor=_BAND, linewidth=thickness, zorder=1))


def _draw_card(ax: "Axes", card: _Card, colour: np.ndarray, scale: float) -> None:
    from matplotlib.patches import FancyBboxPatch

    top = card.middle - card.height / 2
    outline_style: dict[str, Any] = {"edgecolor": _FAINT_INK, "linewidth": 0.6 * scale, "zorder": 2}
    shape = "round,pad=0,rounding_size=4"
    ax.add_artist(
        FancyBboxPatch((card.left, top), card.width, card.height, shape, facecolor=colour, **outline_style)
    )
    for row, line in enumerate(card.heading + card.notes):
        style: dict[str, Any] = {"weight": "bold"} if row < len(card.heading) else {}
        baseline = top + _PADDING + (row + 0.76) * _LINE
        ax.text(card.left + _PADDING, baseline, line, size=_FONT * scale, color=_INK, **style, **PLAIN_TEXT)
