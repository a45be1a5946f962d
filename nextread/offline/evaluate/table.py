"""An evaluation's result in the terminal."""

from typing import Any

from nextread.engine.metrics.accuracy import cutoffs
from nextread.events.times import iso
from nextread.offline.report.words import p_text, periods_text, verdict
from nextread.offline.tables import events_in_words, heading, plain_console, table


def print_results(results: dict[str, Any]) -> None:
    console = plain_console()
    protocol = results["protocol"]
    test = protocol["test"]
    short, long = cutoffs(results["top"])
    keys = list(dict.fromkeys([f"hr@{short}", f"hr@{long}", f"mrr@{long}", "coverage"]))
    console.print(events_in_words(results["events"]))
    console.print(
        f"{protocol['views']:,} views are in sessions of two articles or more. The last tenth, from "
        f"{iso(test['from_ms'])}, has {test['cases']:,} cases in {periods_text(results)}."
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
                    f"{row['mean']:.4f}",
                    *(f"{row[key]:.3f}" for key in keys),
                    f"{row['cpu_us']:.1f}",
                    "" if name == best else p_text(row["p"][best]),
                )
                for name, row in models.items()
            ]
            console.print(table(("Model", f"Mean P@{short}", *map(heading, keys), "CPU µs", "p"), rows))
    console.print("\np is that of a paired t-test over the periods, against the first row.")
    if results["winner"]:
        console.print(f"{verdict(results)} For your config:\n")
        console.print(results["config"], soft_wrap=True)
