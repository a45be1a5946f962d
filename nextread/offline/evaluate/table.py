"""An evaluation's result in the terminal."""

from typing import Any

from nextread.events.times import iso
from nextread.offline.report.words import age_text, p_text, verdict
from nextread.offline.tables import events_in_words, plain_console, table

_FIGURES = {"mean": "Mean P@5", "hr@5": "HR@5", "hr@20": "HR@20", "mrr@20": "MRR@20", "coverage": "Coverage"}


def print_results(results: dict[str, Any]) -> None:
    console = plain_console()
    protocol = results["protocol"]
    test = protocol["test"]
    console.print(events_in_words(results["events"]))
    console.print(
        f"{protocol['views']:,} views are in sessions of two articles or more. The last tenth, from "
        f"{iso(test['from_ms'])}, has {test['cases']:,} cases in {len(results['period_starts'])} periods of "
        f"{age_text(protocol['period_ms'])}."
    )
    for title, models in (
        ("Frozen during each period", results["frozen"]),
        ("Learning at every view", results["models"]),
    ):
        if models:
            console.print(f"\n{title}\n")
            best = next(iter(models))
            rows = [
                (
                    row["chosen"],
                    *(f"{row[key]:.3f}" if key != "mean" else f"{row[key]:.4f}" for key in _FIGURES),
                    f"{row['cpu_us']:.1f}",
                    "" if name == best else p_text(row["p"][best]),
                )
                for name, row in models.items()
            ]
            console.print(table(("Model", *_FIGURES.values(), "CPU µs", "p"), rows))
    console.print("\np is that of a paired t-test over the periods, against the first row.")
    if results["winner"]:
        console.print(f"{verdict(results)} For your config:\n")
        console.print(results["config"], soft_wrap=True)
