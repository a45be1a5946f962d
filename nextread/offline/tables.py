"""A replay's result for people."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from rich import box
from rich.console import Console
from rich.table import Column, Table

from nextread.engine.catalogue.reasons import held_back_in_words
from nextread.engine.metrics.experiments import Difference, ExperimentReport
from nextread.offline.replay import Events, Result

_HEADINGS = {"precision": "P", "coverage": "Coverage", "newsreel": "NewsREEL"}


def heading(figure: str) -> str:
    """`hr@5` as `HR@5`."""
    name, at, cutoff = figure.partition("@")
    return _HEADINGS.get(name, name.upper()) + at + cutoff


def plain_console() -> Console:
    """Names come from users, so nothing is read as markup. A pipe has no width to squeeze a table into."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    return console


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, text_columns: int = 1) -> Table:
    """Text on the left, which wraps, then figures, which are never cut."""
    columns = [Column(heading, overflow="fold") for heading in headings[:text_columns]]
    columns += [Column(heading, justify="right", no_wrap=True) for heading in headings[text_columns:]]
    result = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        result.add_row(*("".join(filter(str.isprintable, cell)) for cell in row))
    return result


def print_result(console: Console, replayed: dict[str, Any]) -> None:
    """`replayed` is what `nextread.replay` returns."""
    result = msgspec.convert(replayed, Result)
    console.print(events_in_words(result.events), end="\n\n")
    keys = [key for key in next(iter(result.models.values())) if key != "cases"]
    cutoff = next(key for key in keys if key.startswith("hr@")).removeprefix("hr@")
    rows = [
        (name, f"{figures['cases']:,}", *(f"{figures[key]:.3f}" if figures["cases"] else "-" for key in keys))
        for name, figures in result.models.items()
    ]
    console.print(table(("Model", "Cases", *map(heading, keys)), rows))
    console.print(
        f"\nHR@{cutoff} is the share of cases in which the reader's next article was among the first {cutoff}."
    )
    if any(figures["cases"] and figures["coverage"] > 1 for figures in result.models.values()):
        console.print("Coverage passes 1 where lists held articles that nobody viewed while scored.")
    if result.held_back:
        console.print("\nHeld back from lists at the end")
        for line in held_back_in_words(result.held_back):
            console.print(f"  {line}")
    for report in result.experiments:
        _print_experiment(console, report)


def events_in_words(events: Events) -> str:
    parts = [f"Read {events.read:,} events: {events.views:,} views"]
    for verb, reasons in (("ignored", events.ignored), ("rejected", events.rejected)):
        if reasons:
            counts = ", ".join(f"{reason} {count:,}" for reason, count in reasons.items())
            parts.append(f"{sum(reasons.values()):,} {verb} ({counts})")
    return ", ".join(parts) + "."


def _print_experiment(console: Console, report: ExperimentReport) -> None:
    console.print(f"\nExperiment {report.name!r} on {report.site!r}\n")
    rows = [
        (
            each.name,
            *(f"{count:,}" for count in (each.readers, each.views, each.clicks)),
            f"{each.clicks_per_view:.4f}",
            f"{each.views_per_session:.3f}",
        )
        for each in report.variants
    ]
    console.print(table(("Variant", "Readers", "Views", "Clicks", "Clicks a view", "Views a session"), rows))
    first, *others = report.variants
    for each in others:
        console.print(f"\n{each.name} against {first.name}")
        console.print(f"  clicks a view    {_difference_in_words(each.clicks_per_view_difference)}")
        console.print(f"  views a session  {_difference_in_words(each.views_per_session_difference)}")
    if report.split_is_off:
        console.print("\nThe readers are not split as configured, so these figures cannot be trusted.")


def _difference_in_words(difference: Difference | None) -> str:
    if difference is None:
        return "too few to tell"
    verdict = "significant" if difference.significant else "could be chance"
    return f"{difference.estimate:+.4f} (95%: {difference.low:+.4f} to {difference.high:+.4f}), {verdict}"
