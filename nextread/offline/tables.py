"""A replay's result for people."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from rich import box
from rich.console import Console
from rich.table import Column, Table

from nextread.engine.catalogue.reasons import held_back_in_words
from nextread.engine.metrics.experiments import Difference, ExperimentReport
from nextread.engine.metrics.figure_tables import STEADY_CLICKS, Row, Tables
from nextread.offline.replay import Events, Result

_HEADINGS = {"precision": "P", "coverage": "Coverage", "newsreel": "NewsREEL"}
_ROWS = 10  # of positions, and of articles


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
    cutoff = next(key for key in next(iter(result.models.values())) if key.startswith("hr@")).removeprefix("hr@")
    console.print(_accuracy_table(result.models))
    console.print(
        f"\nHR@{cutoff} is the share of cases in which the reader's next article was among the first {cutoff}."
    )
    if any(figures["cases"] and figures["coverage"] > 1 for figures in result.models.values()):
        console.print("Coverage passes 1 where lists held articles that nobody viewed while scored.")
    if result.organic:
        console.print("\nWithout the views that were clicks on our own lists\n")
        console.print(_accuracy_table(result.organic))
    for site, tables in result.figures.items():
        _print_figures(console, site, tables)
    if result.held_back:
        console.print("\nHeld back from lists at the end")
        for line in held_back_in_words(result.held_back):
            console.print(f"  {line}")
    for report in result.experiments:
        _print_experiment(console, report)


def _accuracy_table(models: dict[str, dict[str, int | float]]) -> Table:
    keys = [key for key in next(iter(models.values())) if key != "cases"]
    rows = [
        (name, f"{figures['cases']:,}", *(f"{figures[key]:.3f}" if figures["cases"] else "-" for key in keys))
        for name, figures in models.items()
    ]
    return table(("Model", "Cases", *map(heading, keys)), rows)


def _print_figures(console: Console, site: str, tables: Tables) -> None:
    console.print(f"\nWhat the lists in the log earned on {site!r}. They are not the replayed models' lists.\n")
    parts = {
        "": [tables.total],
        "placement": tables.placements,
        "variant": tables.variants,
        "position": tables.positions[:_ROWS],
        "article": tables.articles[:_ROWS],
    }
    rows = [
        (by, row.name, f"{row.shown:,}", f"{row.clicks:,}", _rate_in_words(row), f"{row.goals:,}")
        for by, own in parts.items()
        for row in own
    ]
    console.print(table(("By", "", "Seen", "Clicks", "Click-through", "Goals"), rows, text_columns=2))
    console.print(f"\nClick-through counts only clicks on blocks seen. ~ marks fewer than {STEADY_CLICKS} such clicks.")


def _rate_in_words(row: Row) -> str:
    if row.click_through is None:
        return "too few"
    return f"~{row.click_through:.0%}" if row.thin else f"{row.click_through:.1%}"


def events_in_words(events: Events) -> str:
    parts = [f"Read {events.read:,} events: {events.views:,} views"]
    for verb, reasons in (("ignored", events.ignored), ("rejected", events.rejected)):
        if reasons:
            counts = ", ".join(f"{reason} {count:,}" for reason, count in reasons.items())
            parts.append(f"{sum(reasons.values()):,} {verb} ({counts})")
    return ", ".join(parts) + "."


def _print_experiment(console: Console, report: ExperimentReport) -> None:
    placement = f", placement {report.placement!r}" if report.placement else ""
    console.print(f"\nExperiment {report.name!r} on {report.site!r}{placement}\n")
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
    is_reported = any(each.shown or each.goals for each in report.variants)
    if is_reported:
        rows = [
            (each.name, f"{each.shown:,}", f"{each.clicks_on_shown:,}", f"{each.goals:,}") for each in report.variants
        ]
        console.print()
        console.print(table(("Variant", "Blocks seen", "Clicks on them", "Goals"), rows))
    first, *others = report.variants
    for each in others:
        console.print(f"\n{each.name} against {first.name}")
        console.print(f"  clicks a view    {_difference_in_words(each.clicks_per_view_difference)}")
        console.print(f"  views a session  {_difference_in_words(each.views_per_session_difference)}")
        if is_reported:
            console.print(f"  click-through    {_difference_in_words(each.click_through_difference)}")
            console.print(f"  goals a reader   {_difference_in_words(each.goals_per_reader_difference)}")
    if report.split_is_off:
        console.print("\nThe readers are not split as configured, so these figures cannot be trusted.")


def _difference_in_words(difference: Difference | None) -> str:
    if difference is None:
        return "too few to tell"
    verdict = "significant" if difference.significant else "could be chance"
    return f"{difference.estimate:+.4f} (95%: {difference.low:+.4f} to {difference.high:+.4f}), {verdict}"
