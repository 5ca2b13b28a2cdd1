"""A split curve as four panels over the threshold. However long the column, few points are drawn."""

import textwrap
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpu_dtree import criteria
from gpu_dtree.arrays import to_host
from gpu_dtree.data.schema import Column
from gpu_dtree.explain import labels
from gpu_dtree.explain.pyplot import PLAIN_TEXT, pyplot
from gpu_dtree.splitter.sweep import Sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_POINTS, _BARS, _TICKS, _MARKED_SPLITS = 500, 60, 40, 60
_LETTERS, _TITLE_LETTERS = 24, 88
_TAIL = 0.002
"""The share of the rows at each end that may lie off the axis, if showing them would squeeze the rest."""
_INK, _GREY = "#1c2127", "#aab2ba"
_COLOURS = "tab:blue", "tab:orange", "tab:green", "tab:purple", "tab:brown", "tab:cyan"
_SIDES = ("left", "solid"), ("right", "dashed")
_MEASURES = {"gini": "Gini", "entropy": "entropy, bits", "squared_error": "variance", "poisson": "Poisson"}
_SECOND, _DAY = 1e6, 86_400e6
_DURATION_UNITS = ("days", _DAY), ("hours", 3_600e6), ("minutes", 60e6), ("seconds", 1e6), ("microseconds", 0)


class _Scale(NamedTuple):
    """From a column's numbers to places on the axis."""

    unit: float = 1.0
    origin: float = 0.0
    label: str = ""

    def __call__(self, values: Any) -> Any:
        return values / self.unit + self.origin


def plot_curve(sweep: Sweep, classes: Any, n_left_out: int, figure: "Figure | None") -> "Figure":
    """Draw on `figure`, or on a new one."""
    figure = figure or pyplot().figure(figsize=(8, 9), layout="constrained")
    panels = counts, values, impurities, gains = figure.subplots(4, sharex=True)
    ordered, threshold, gain = map(to_host, (sweep.values, sweep.threshold, sweep.gain))
    best = gain.argmax(axis=0, keepdims=True) if len(gain) else np.empty(0, np.int64)
    edges = _bar_edges(ordered, threshold[best], is_categorical=bool(sweep.column.levels))
    scale, drawn = _set_scale(gains, sweep.column, edges), _thin(threshold, gain, edges)
    n_left, params = to_host(sweep.n_left)[drawn], sweep.ordered.params
    sides = [list(map(to_host, sweep.ordered.sides(n_left, field))) for field in ("value", "impurity")]
    borders = np.append(ordered.searchsorted(edges[:-1]), ordered.searchsorted(edges[-1], side="right"))
    shown = _draw_counts(counts, sweep, classes, borders, scale(edges))
    if len(gain) == len(drawn) == 1:
        pair = ordered[[0, -1]]
        if sweep.column.kind == "numeric" and not scale.label:
            gains.set_xticks(pair, [labels.threshold_label(sweep.column, value) for value in pair.tolist()])
        _draw_one_split(panels[1:], scale(pair), sides, gain, shown)
    else:
        _draw_curves(panels[1:], scale(threshold[drawn]), sides, gain[drawn], shown)
    centre = "median" if criteria.get(params.criterion).has_medians else "mean"
    label = "class shares" if shown else f"{centre} of y"
    if len(shown) == 1:
        label = f"share of {_label(classes[min(shown)])}"
    values.set_ylabel(label if sweep.ordered.samples.weights is None else f"weighted {label}", **PLAIN_TEXT)
    impurities.set_ylabel(f"impurity ({_MEASURES.get(params.criterion, params.criterion.replace('_', ' '))})")
    gains.set(ylabel="gain", ylim=(0, None), xlim=scale(edges[[0, -1]]))
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        for place in scale(threshold[best]):
            panel.axvline(place, color="tab:red", linewidth=0.9, zorder=1.5)

    notes = (n_left_out, "missing or of no weight"), (len(ordered) - borders[-1] + borders[0], "off the axis")
    rows = f"{len(ordered):,} rows" + "".join(f", {count:,} {why}" for count, why in notes if count)
    name = _short(labels.printable(sweep.column.name), 2 * _LETTERS)
    gains.set_xlabel(name + scale.label, **PLAIN_TEXT)
    verdict = f"{name} has no split"
    for split in best:
        condition = _condition(sweep.column, ordered, float(threshold[split]))
        verdict = f"Best split: {name} {condition}, gain {gain[split]:.4g}"
    counts.set_title(f"{textwrap.fill(verdict, _TITLE_LETTERS)}\n{rows}", loc="left", size=10, **PLAIN_TEXT)
    return figure


def _bar_edges(ordered: np.ndarray, wanted: np.ndarray, is_categorical: bool) -> np.ndarray:
    """Equal bars that cover `wanted` and all but the far tails. Whole numbers get whole widths."""
    low, high, tail = ordered[0], ordered[-1], int(_TAIL * len(ordered))
    reach = high / 2 - low / 2
    is_two_values = ordered[ordered.searchsorted(low, side="right") % len(ordered)] == high
    if is_two_values and low < low + reach < high and max(-low, high) < 1e300:
        return np.array([low - reach, low + reach, high + reach])
    inner = np.append(ordered[[tail, -1 - tail]], wanted)
    half_span = inner.max() / 2 - inner.min() / 2  # halves, lest a difference overflow
    if not is_categorical and 0 < half_span < (high / 2 - low / 2) / 3:
        low, high = max(low, inner.min() - half_span / 10), min(high, inner.max() + half_span / 10)
    sample = ordered[:: max(1, len(ordered) // 1000)]
    if (sample == np.floor(sample)).all() and max(-low, high) < 2.0**50:
        low, high = np.floor(low), np.ceil(high)
        width = np.ceil((high - low + 1) / _BARS)
        return low - 0.5 + width * np.arange(np.ceil((high - low + 1) / width) + 1)
    if low == high:
        low, high = low - abs(low) / 100, high + abs(high) / 100
    return np.maximum.accumulate(np.linspace(low / 2, high / 2, _BARS + 1) * 2)


def _thin(threshold: np.ndarray, gain: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The splits to draw: in each narrow interval of the axis, the first and those of most and least gain."""
    borders = threshold.searchsorted(np.linspace(edges[0] / 2, edges[-1] / 2, _POINTS + 1) * 2)
    picked = [
        first + offset
        for first, stop in pairwise(borders)
        if first < stop
        for offset in (0, gain[first:stop].argmax(), gain[first:stop].argmin())
    ]
    return np.unique(np.array(picked, np.int64))


def _set_scale(axes: "Axes", column: Column, edges: np.ndarray) -> _Scale:
    from matplotlib import dates

    if column.levels:
        first, last = np.rint(edges[[0, -1]] + [0.4, -0.6]).clip(0, len(column.levels) - 1).astype(int)
        ticks = range(first, last + 1, 1 + (last - first) // _TICKS)
        names = [_label(column.levels[tick]) for tick in ticks]
        upright = len(names) * (2 + max(map(len, names))) > 80
        axes.set_xticks(ticks, names, rotation=90 * upright, size=8, **PLAIN_TEXT)
        return _Scale(label=" (categories in the order of the search)" if column.kind == "nominal" else "")
    first, last = edges[[0, -1]] + float(column.offset)
    if column.kind == "datetime" and -719_000 * _DAY < first <= last - _SECOND < 2_932_000 * _DAY:
        zone = labels.zone_named(column.time_zone)  # the bounds above keep to Python's calendar
        locator = dates.AutoDateLocator(tz=zone)
        axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator, tz=zone))
        origin = dates.date2num(np.datetime64(0, "us")) + column.offset / _DAY
        return _Scale(_DAY, origin, f" ({zone})" if column.time_zone else "")
    if column.kind in ("datetime", "duration"):
        name, unit = next(each for each in _DURATION_UNITS if 2 * each[1] <= edges[-1] - edges[0])
        start = float(np.floor(edges[0])) if column.kind == "datetime" else 0.0
        has_origin = column.offset or column.kind == "datetime"
        since = f" after {labels.threshold_label(column, start)}" if has_origin else ""
        return _Scale(unit or 1.0, -start / (unit or 1.0), f" ({name}{since})")
    if column.kind == "boolean":
        axes.set_xticks([0, 1], ["False", "True"])
    size = abs(edges).max()
    if not 1e-250 < size < 1e250:  # matplotlib's own arithmetic needs room
        unit = 1e-250 if size < 1 else 1e250
        return _Scale(unit, label=f" (units of {unit:g})")
    return _Scale(label=f" (less {column.offset})" if column.offset else "")


def _draw_counts(axes: "Axes", sweep: Sweep, classes: Any, borders: Any, edges: Any) -> dict[int, str]:
    """The histogram, stacked by class. Returns the classes whose shares to draw, with their colours."""
    axes.set(ylabel="rows", ylim=(0, 1.08 * np.diff(borders).max()))
    axes.yaxis.set_major_formatter("{x:,.10g}")
    if classes is None:
        axes.stairs(np.diff(borders), edges, fill=True, color=_GREY)
        return {}
    y = to_host(sweep.ordered.samples.targets.take(sweep.ordered.rows))
    counts = np.array([np.bincount(y[slice(*bar)], minlength=len(classes)) for bar in pairwise(borders)])
    common = sorted(np.argsort(-counts.sum(axis=0), kind="stable")[: len(_COLOURS)].tolist())
    names, n_more = [_label(classes[code]) for code in common], len(classes) - len(common)
    names += [f"{n_more:,} more"] if n_more else []
    tops = [0, *counts[:, common].cumsum(axis=1).T, counts.sum(axis=1)][: len(names) + 1]
    for (bottom, top), colour in zip(pairwise(tops), (*_COLOURS, _GREY), strict=False):
        axes.stairs(top, edges, baseline=bottom, fill=True, color=colour, alpha=0.8)
    _legend(axes, list(axes.patches), names)
    shown = dict(zip(common, _COLOURS, strict=False))
    return {1: shown[1]} if len(classes) == 2 else shown  # one share is the other's mirror image


def _draw_curves(panels: Any, places: np.ndarray, sides: Any, gain: np.ndarray, shown: dict) -> None:
    values, impurities, gains = panels
    style: dict[str, Any] = {"linewidth": 1.3, "marker": "." if len(places) <= _MARKED_SPLITS else None}
    for value, impurity, (_, dashes) in zip(*sides, _SIDES, strict=True):
        for heights, colour in _series(value, shown):
            values.plot(places, heights, color=colour, linestyle=dashes, **style)
        impurities.plot(places, impurity, color=_INK, linestyle=dashes, **style)
    gains.plot(places, gain, color=_INK, **style)
    for axes, colour in (values, min(shown.values()) if len(shown) == 1 else _INK), (impurities, _INK):
        keys = [pyplot().Line2D([], [], color=colour, linestyle=dashes) for _, dashes in _SIDES]
        _legend(axes, keys, [name for name, _ in _SIDES])


def _draw_one_split(panels: Any, places: np.ndarray, sides: Any, gain: np.ndarray, shown: dict) -> None:
    """A column of two values has no curve, so each side gets a bar at its value."""
    values, impurities, gains = panels
    width, bottom = 0.6 * (places[1] - places[0]), np.zeros(2)
    for heights, colour in _series(np.concatenate(sides[0]), shown):
        bars = values.bar(places, heights, width, bottom, color=colour if shown else _GREY, alpha=0.8)
        bottom = bottom + heights
    if len(shown) < 2:
        values.bar_label(bars, fmt="{:.1%}" if shown else "{:.6g}", size=9)
    bars = impurities.bar(places, np.concatenate(sides[1]), width, color=_GREY)
    impurities.bar_label(bars, fmt="{:.4g}", size=9)
    bar = gains.bar(places.mean(), gain, width, color=_GREY)
    gains.bar_label(bar, fmt="{:.4g}", size=9, padding=6, backgroundcolor="white")
    for axes in panels:
        axes.margins(y=0.22)


def _series(value: np.ndarray, shown: dict) -> list[tuple[np.ndarray, Any]]:
    """The share of each class that is shown, or else the means, with the colour."""
    return [(value[:, code], colour) for code, colour in shown.items()] or [(value, _INK)]


def _legend(axes: "Axes", keys: Any, names: list[str]) -> None:
    legend = axes.legend(keys, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
    for text in legend.get_texts():
        text.set(**PLAIN_TEXT)


def _condition(column: Column, ordered: np.ndarray, threshold: float) -> str:
    """The split in words, with no more digits than it takes to divide these rows in the same way."""
    left = column.levels[: int(threshold) + 1] if column.kind == "nominal" else None
    if column.kind == "numeric":
        n_left = ordered.searchsorted(threshold, side="right")
        shorter = (labels.rounded(threshold, digits) for digits in range(4, 18))
        threshold = next(each for each in shorter if ordered[n_left - 1] <= each < ordered[n_left])
    return _short(labels.left_label(column, threshold, left, max_levels=3), _TITLE_LETTERS)


def _label(category: object) -> str:
    return _short(labels.category_label(category), _LETTERS)


def _short(text: str, letters: int) -> str:
    return text if len(text) <= letters else text[: letters - 1] + "\N{HORIZONTAL ELLIPSIS}"
