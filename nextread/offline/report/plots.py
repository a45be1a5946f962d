"""The report's plots, each as inline SVG. Legends are left to the page."""

import io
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
_WIDE, _HALF = 10.0, 4.9  # inches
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
    printable = ("".join(filter(str.isprintable, label)) for label in labels)
    axes.set_yticks(range(len(labels)), [each if len(each) <= 28 else each[:27] + "…" for each in printable], color=INK)
    axes.set_ylim(len(labels) - 0.5, -0.5)


def by_period(starts_ms: Sequence[int], models: Rows, colours: Colours) -> str:
    axes = _axes(_WIDE, 3.4, y="precision@5")
    for name, colour in reversed(list(colours.items())):
        axes.plot(np.array(starts_ms, "datetime64[ms]"), models[name]["by_period"], "o-", color=colour, markersize=2.5)
    axes.xaxis.set_major_locator(locator := AutoDateLocator())  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return _svg(axes)


def spread(models: Rows, colours: Colours) -> str:
    """A dot for each period, and a bar at their mean."""
    axes = _axes(_WIDE, 0.7 + 0.26 * len(models), "precision@5")
    for place, (name, row) in enumerate(models.items()):
        axes.plot(row["by_period"], [place] * len(row["by_period"]), "o", color=colours[name], alpha=0.45, mew=0, ms=6)
        axes.plot(row["mean"], place, "|", color=INK, markersize=13, mew=2)
    _rows(axes, list(models))
    return _svg(axes)


def sweep(key: str, points: Mapping[str, Sequence[Mapping[str, Any]]], colours: Colours, *, wide: bool) -> str:
    """Precision over one setting, with a ring round each model's choice."""
    number: Callable[[str], float] = Duration.parse if key.endswith("window") else float
    axes = _axes(_WIDE if wide else _HALF, 4.2 if key == "window" else 3.1, key, "precision@1")
    for name, tried in points.items():
        line = sorted((number(point["value"]), point["precision@1"], point["chosen"]) for point in tried)
        axes.plot(*list(zip(*line, strict=True))[:2], "o-", color=colours[name])
        for x, y, _ in filter(lambda point: point[2], line):
            axes.plot(x, y, "o", color=colours[name], markersize=9, fillstyle="none")
    if key != "alpha":
        values = sorted({point["value"] for tried in points.values() for point in tried}, key=number)
        values = values if wide else values[1::2]
        axes.set_xscale("log")
        axes.set_xticks(
            list(map(number, values)), [age_text(number(each)) if "window" in key else each for each in values]
        )
        axes.xaxis.set_minor_locator(NullLocator())
    return _svg(axes)


def by_length(models: Rows, colours: Colours) -> str:
    axes = _axes(_HALF, 3.1, "articles in the list", "precision")
    for name, colour in reversed(list(colours.items())):
        axes.plot(range(1, 6), models[name]["by_length"], "o-", color=colour)
    axes.set_xticks(range(1, 6))
    return _svg(axes)


def breakdown(groups: Sequence[Mapping[str, Any]], colours: Colours) -> str:
    height = 0.8 + len(groups) * (0.38 if len(groups) > 8 else 0.27)  # a long one stands beside two others
    axes = _axes(_HALF, height, "hit rate@5")
    cases = sum(group["cases"] for group in groups)
    for name, colour in reversed(list(colours.items())):
        rates = [group["hr@5"][name] for group in groups]
        axes.plot(rates, range(len(groups)), "o", color=colour, markersize=7, mec=CARD, mew=0.7, clip_on=False)
    _rows(axes, [group["group"] for group in groups])
    axes.secondary_yaxis("right").set_yticks(range(len(groups)), [f"{each['cases'] / cases:.0%}" for each in groups])
    axes.child_axes[0].spines["right"].set_visible(False)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    return _svg(axes)


def lives(categories: Sequence[Mapping[str, Any]]) -> str:
    axes = _axes(_WIDE, 0.7 + 0.22 * len(categories), "age of the article")
    places = range(len(categories))
    half, most = ([category[key] for category in categories] for key in ("half_ms", "most_ms"))
    axes.hlines(places, half, most, color=FAINT)
    axes.plot(most, places, "o", color=INK, markerfacecolor=CARD, markersize=6)
    axes.plot(half, places, "o", color=INK, markersize=6)
    axes.set_xscale("log")
    ticks = [*(n * MINUTE_MS for n in (1, 10, 30)), *(n * HOUR_MS for n in (1, 3, 6, 12, 24))]
    ticks += [n * DAY_MS for n in (2, 7, 30, 100, 365, 3650)]
    ticks = [tick for tick in ticks if min(half) / 3 <= tick <= max(most) * 3]
    axes.set_xticks(ticks, list(map(age_text, ticks)))
    axes.xaxis.set_minor_locator(NullLocator())
    _rows(axes, [category["category"] for category in categories])
    return _svg(axes)


def cost(models: Rows, colours: Colours) -> str:
    """A scatter, with each label at the nearest place that is clear of the dots and the other labels."""
    axes = _axes(_WIDE, 4.6, "CPU µs a view", "mean precision@5")
    axes.set_xscale("log")
    for name, row in models.items():
        face = CARD if row["offline"] else colours[name]
        axes.plot(row["cpu_us"], row["mean"], "o", color=colours[name], markerfacecolor=face, markersize=8, mew=1.5)
    axes.margins(0.2, 0.12)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.autoscale_view()
    to_axes = axes.transData + axes.transAxes.inverted()
    dots = {name: to_axes.transform((row["cpu_us"], row["mean"])) for name, row in models.items()}
    taken = [Bbox.from_bounds(x - 0.007, y - 0.017, 0.014, 0.034) for x, y in dots.values()]
    for name, (x, y) in dots.items():
        width = 0.0072 * len(name)
        places = [
            Bbox.from_bounds(left, y + rise - 0.018, width, 0.036)
            for rise in sorted(np.arange(-4, 5) * 0.04, key=abs)
            for left in (x + 0.012, x - 0.012 - width)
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
