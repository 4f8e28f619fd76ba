"""Charts as inline SVG, which needs no script and prints well."""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from threading import Lock
from typing import Any

import numpy as np
from markupsafe import Markup

INK = "#1f2933"
BLUE = "#1f5fa8"
ORANGE = "#b45f06"
RED = "#b3261e"
GREY = "#8a94a0"
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "govern",
    "text.parse_math": False,
    "font.size": 8.5,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.4,
    "lines.markersize": 3.5,
}
_drawing = Lock()  # matplotlib's style is global, and the server draws in threads
Point = tuple[float | None, float | None, float | None]
"""A value and its interval."""


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    svg: Markup


def chart(draw: Callable[..., None]) -> Callable[..., Chart]:
    """Give `draw` axes in the house style, and return what it drew under a title and a caption."""

    @wraps(draw)
    def drawn(title: str, caption: str, *arguments: Any, **options: Any) -> Chart:
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        text = io.StringIO()
        with _drawing, rc_context(STYLE), warnings.catch_warnings(action="ignore"):
            figure = Figure(figsize=(3.9, 2.5))
            axes = figure.add_axes((0.16, 0.17, 0.8, 0.73))
            axes.locator_params(nbins=5)
            axes.grid(axis="y")
            draw(axes, *arguments, **options)
            figure.savefig(text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
        svg = text.getvalue()
        return Chart(title, caption, Markup(svg[svg.index("<svg") :]))

    return drawn


def _percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda value, place: f"{value * 100:.3g}%")


def _legend(axes: Any) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(-0.02, 0.99), ncols=3, handlelength=1.6, columnspacing=1, borderpad=0)


def _array(points: Sequence[Point]) -> np.ndarray:
    return np.array(points, dtype=float).reshape(-1, 3).T


def shortened(text: str, most: int) -> str:
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= most else text[: most - 1] + "…"


@chart
def trend(
    axes: Any,
    names: Sequence[str],
    series: dict[str, Sequence[Point]],
    limits: Sequence[float] = (),
    percent: bool = False,
    breaches: Sequence[int] = (),
    level: tuple[str, float] | None = None,
) -> None:
    at = np.arange(len(names))
    for (label, points), colour, style in zip(series.items(), (BLUE, ORANGE), ("-o", "--s"), strict=False):
        value, low, high = _array(points)
        axes.plot(at, value, style if len(at) <= 40 else style[:-1], color=colour, label=label)
        axes.vlines(at, low, high, color=colour, alpha=0.22, linewidth=min(7, 150 / len(at)))
    finite_limits = [limit for limit in limits if math.isfinite(limit)]
    for number, limit in enumerate(finite_limits):
        axes.axhline(limit, color=RED, linestyle=":", label="limit" if number == 0 else None)
    if level:
        axes.axhline(level[1], color=GREY, linestyle=":", label=level[0])
    if breaches:
        first_series = next(iter(series.values()))
        values, _, _ = _array(first_series)
        axes.plot(breaches, values[list(breaches)], "X", color=RED, markersize=7, label="breach")
    ticks = at[:: math.ceil(len(at) / 3)]
    axes.set_xticks(ticks, [names[tick].removeprefix("week of ") for tick in ticks])
    axes.set_xlim(-0.6, len(at) - 0.4)
    if percent:
        _percent(axes.yaxis)
    _legend(axes)


@chart
def reliability(axes: Any, series: dict[str, tuple[Sequence[float], Sequence[Point]]]) -> None:
    top = 0.0
    for (label, (scores, rates)), colour, style in zip(series.items(), (BLUE, ORANGE), ("-o", "--s"), strict=False):
        value, low, high = _array(rates)
        axes.fill_between(scores, low, high, color=colour, alpha=0.18, linewidth=0)
        axes.plot(scores, value, style, color=colour, label=label)
        top = max(top, *scores, *high)
    axes.plot([0, top], [0, top], ":", color=GREY, label="perfect")
    axes.set(xlabel="predicted", ylabel="observed")
    _percent(axes.xaxis, axes.yaxis)
    _legend(axes)


@chart
def ranked(axes: Any, points: dict[str, Point], mark: float | None = None, percent: bool = False) -> None:
    value, low, high = _array(list(points.values()))
    at = -np.arange(len(points))
    axes.set_position((0.36, 0.12, 0.6, 0.85))
    axes.barh(at, value, color=BLUE, alpha=0.55, height=0.6)
    axes.hlines(at, low, high, color=INK, linewidth=1)
    axes.set_yticks(at, [shortened(name, 19) for name in points])
    axes.set_ylim(min(at[-1], -3) - 0.6, 0.6)
    axes.grid(False, axis="y")
    axes.grid(axis="x")
    if mark is not None:
        axes.axvline(mark, color=GREY, linestyle=":")
    if percent:
        _percent(axes.xaxis)


@chart
def curves(
    axes: Any,
    lines: dict[str, tuple[Any, Any]],
    x: str,
    y: str,
    marks: dict[str, float] | None = None,
    span: tuple[float, float] | None = None,
) -> None:
    for (label, points), colour, style in zip(lines.items(), (BLUE, GREY, INK), ("-", "--", ":"), strict=False):
        axes.plot(*points, style, color=colour, label=label or None)
    for (label, mark), colour, style in zip((marks or {}).items(), (INK, ORANGE), ("-", "--"), strict=False):
        axes.axvline(mark, color=colour, linestyle=style, linewidth=1, label=label)
    axes.set(xlabel=x, ylabel=y)
    if span:
        axes.set_ylim(span)
    _legend(axes)
