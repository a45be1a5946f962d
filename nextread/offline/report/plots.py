"""The report's plots, each as inline SVG. Legends are left to the page."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter
from matplotlib.transforms import Bbox

from nextread.durations import DAY_MS, HOUR_MS, MINUTE_MS, Duration
from nextread.offline.report.words import age_text

Colours = Mapping[str, str]
Rows = Mapping[str, Mapping[str, Any]]

INK, FAINT, RULE, CARD = "#1f1d1a", "#6b655b", "#e8e3d8", "#fffefb"
WIDE, HALF, PHONE = 10.0, 4.9, 4.3  # inches
_LABEL_WIDTH = 26  # characters
_LABEL_LINES = 3
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "nextread",  # the same results give the same file
    "text.parse_math": False,  # a category may hold a dollar sign
    "font.size": 9,
    "axes.edgecolor": FAINT,
    "axes.labelcolor": FAINT,
    "axes.labelpad": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "ytick.major.size": 0,
    "ytick.major.pad": 7,
    "lines.markersize": 3.5,
    "timezone": "UTC",
}


@contextmanager
def styled() -> Iterator[None]:
    """Plots are drawn within this, whatever the user's own matplotlibrc says."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, in its own fonts
        yield


def _axes(width: float, height: float, x: str = "", y: str = "") -> Axes:
    return Figure((width, height), layout="constrained").add_subplot(xlabel=x, ylabel=y)


def _svg(axes: Axes) -> str:
    figure = axes.get_figure(root=True)
    text = io.StringIO()
    assert figure is not None
    figure.savefig(text, format="svg", transparent=True, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return "<svg" + text.getvalue().partition("<svg")[2]


def _rows(axes: Axes, labels: Sequence[str]) -> None:
    """Name the rows, and make the plot taller where a name takes several lines."""
    wrapped = row_labels(labels)
    axes.set_yticks(range(len(labels)), wrapped, color=INK, linespacing=1)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    figure = axes.get_figure(root=True)
    assert figure is not None
    lines = 1 + max(label.count("\n") for label in wrapped)
    figure.set_figheight(max(figure.get_figheight(), 0.8 + len(labels) * (0.07 + 0.125 * lines)))


def row_labels(names: Sequence[str]) -> list[str]:
    """Each name on a few lines. A longer one loses its middle, and gets its row's number if it then equals another."""
    labels = []
    for name in names:
        printable = "".join(filter(str.isprintable, name))
        lines = textwrap.wrap(printable, _LABEL_WIDTH)
        if len(lines) > _LABEL_LINES:
            lines[_LABEL_LINES - 1 :] = ["…" + printable[1 - _LABEL_WIDTH :]]
        labels.append("\n".join(lines))
    return [f"{label} ({row})" if labels.count(label) > 1 else label for row, label in enumerate(labels, 1)]


def by_period(starts_ms: Sequence[int], models: Rows, colours: Colours, cutoff: int, width: float) -> str:
    axes = _axes(width, 3.4, y=f"precision@{cutoff}")
    for name, colour in reversed(list(colours.items())):
        axes.plot(np.array(starts_ms, "datetime64[ms]"), models[name]["by_period"], "o-", color=colour, markersize=2.5)
    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=int(width) + 3))  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return _svg(axes)


def spread(models: Rows, colours: Colours, cutoff: int, width: float) -> str:
    """A dot for each period, and a bar at their mean."""
    axes = _axes(width, 0.7 + 0.26 * len(models), f"precision@{cutoff}")
    for place, (name, row) in enumerate(models.items()):
        axes.plot(row["by_period"], [place] * len(row["by_period"]), "o", color=colours[name], alpha=0.45, mew=0, ms=6)
        axes.plot(row["mean"], place, "|", color=INK, markersize=13, mew=2)
    _rows(axes, list(models))
    return _svg(axes)


def sweep(key: str, points: Mapping[str, Sequence[Mapping[str, Any]]], colours: Colours, width: float) -> str:
    """Precision over one setting, with a ring round each model's choice."""
    number: Callable[[str], float] = Duration.parse if key.endswith("window") else float
    axes = _axes(width, 4.2 if key == "window" else 3.1, key, "precision@1")
    for name, tried in points.items():
        line = sorted((number(point["value"]), point["precision@1"], point["chosen"]) for point in tried)
        axes.plot(*list(zip(*line, strict=True))[:2], "o-", color=colours[name])
        for x, y, _ in filter(lambda point: point[2], line):
            axes.plot(x, y, "o", color=colours[name], markersize=9, fillstyle="none")
    if key != "alpha":
        values = sorted({point["value"] for tried in points.values() for point in tried}, key=number)
        values = values if width == WIDE else values[1::2]
        axes.set_xscale("log")
        axes.set_xticks(
            list(map(number, values)), [age_text(number(each)) if "window" in key else each for each in values]
        )
        axes.xaxis.set_minor_locator(NullLocator())
    return _svg(axes)


def by_length(models: Rows, colours: Colours, cutoff: int) -> str:
    axes = _axes(HALF, 3.1, "articles in the list", "precision")
    for name, colour in reversed(list(colours.items())):
        axes.plot(range(1, cutoff + 1), models[name]["by_length"][:cutoff], "o-", color=colour)
    axes.set_xticks(range(1, cutoff + 1))
    return _svg(axes)


def breakdown(groups: Sequence[Mapping[str, Any]], colours: Colours, cutoff: int) -> str:
    height = 0.8 + len(groups) * (0.38 if len(groups) > 8 else 0.27)  # a long one stands beside two others
    axes = _axes(HALF, height, f"hit rate@{cutoff}")
    cases = sum(group["cases"] for group in groups)
    for name, colour in reversed(list(colours.items())):
        rates = [group[f"hr@{cutoff}"][name] for group in groups]
        axes.plot(rates, range(len(groups)), "o", color=colour, markersize=7, mec=CARD, mew=0.7, clip_on=False)
    _rows(axes, [group["group"] for group in groups])
    axes.secondary_yaxis("right").set_yticks(range(len(groups)), [f"{each['cases'] / cases:.0%}" for each in groups])
    axes.child_axes[0].spines["right"].set_visible(False)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    return _svg(axes)


def lives(categories: Sequence[Mapping[str, Any]], width: float) -> str:
    axes = _axes(width, 0.7 + 0.22 * len(categories), "age of the article")
    places = range(len(categories))
    half, most = ([category[key] for category in categories] for key in ("half_ms", "most_ms"))
    axes.hlines(places, half, most, color=FAINT)
    axes.plot(most, places, "o", color=INK, markerfacecolor=CARD, markersize=6)
    axes.plot(half, places, "o", color=INK, markersize=6)
    axes.set_xscale("log")
    ticks = [*(n * MINUTE_MS for n in (1, 10, 30)), *(n * HOUR_MS for n in (1, 3, 6, 12, 24))]
    ticks += [n * DAY_MS for n in (2, 7, 30, 100, 365, 3650)]
    ticks = [tick for tick in ticks if min(half) / 3 <= tick <= max(most) * 3]
    ticks = ticks if width == WIDE else ticks[:: len(ticks) // 4 + 1]
    axes.set_xticks(ticks, list(map(age_text, ticks)))
    axes.xaxis.set_minor_locator(NullLocator())
    _rows(axes, [category["category"] for category in categories])
    return _svg(axes)


def cost(models: Rows, colours: Colours, cutoff: int, width: float) -> str:
    """A scatter, with each label at the nearest place that is clear of the dots and the other labels."""
    axes = _axes(width, 4.6, "CPU µs a view", f"mean precision@{cutoff}")
    axes.set_xscale("log")
    for name, row in models.items():
        face = CARD if row["offline"] else colours[name]
        axes.plot(row["cpu_us"], row["mean"], "o", color=colours[name], markerfacecolor=face, markersize=8, mew=1.5)
    axes.margins(0.2, 0.12)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if width == WIDE else (1, 3)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.autoscale_view()
    to_axes = axes.transData + axes.transAxes.inverted()
    dots = {name: to_axes.transform((row["cpu_us"], row["mean"])) for name, row in models.items()}
    taken = [Bbox.from_bounds(x - 0.007, y - 0.017, 0.014, 0.034) for x, y in dots.values()]
    for name, (x, y) in dots.items():
        length = 0.0072 * len(name) * WIDE / width
        gap = 0.012 * WIDE / width
        places = [
            Bbox.from_bounds(left, y + rise - 0.018, length, 0.036)
            for rise in sorted(np.arange(-4, 5) * 0.04, key=abs)
            for left in (x + gap, x - gap - length)
        ]
        taken.append(place := min(places, key=lambda box: box.count_overlaps(taken) + (box.x0 < 0) + (box.x1 > 1)))
        side = int(place.x0 < x)
        axes.annotate(
            name,
            (x, y),
            (place.intervalx[side], place.y0 + 0.018),
            xycoords="axes fraction",
            ha=("left", "right")[side],
            va="center",
            color=INK,
            arrowprops={"arrowstyle": "-", "color": colours[name], "lw": 0.6, "shrinkA": 0, "relpos": (side, 0.5)},
        )
    return _svg(axes)
