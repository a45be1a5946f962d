"""Writes results as one HTML file that loads nothing."""

from collections.abc import Mapping
from itertools import cycle
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nextread.engine.metrics.accuracy import cutoffs
from nextread.errors import UserError
from nextread.events.times import iso
from nextread.offline.report import plots, words
from nextread.offline.report.periods import FEWEST_CASES, SIGNIFICANCE
from nextread.offline.report.setup import describe_model
from nextread.offline.tables import events_in_words, heading

_COLOURS = ("#b8341f", "#1f64a8", "#d19a1c", "#2a8a76", "#8352a6", "#4d4842", "#e07fa0", "#6fb3dd", "#8aa62f")
_COMPARATOR = "#8c8579"
_MOST_LINES = 6


def write_page(path: Path, results: dict[str, Any], setup: Mapping[str, str]) -> None:
    """`results` is what `evaluate --json` prints, or the part of it that a replay has. `setup` says what was run."""
    results = {"frozen": {}, "sweeps": {}, "winner": None, "protocol": None, "replay": None, "organic": {}} | results
    models = results["models"] or results["frozen"]
    short, long = cutoffs(results["top"])
    featured = _featured(list(models))
    colours = dict.fromkeys(results["frozen"], _COMPARATOR)
    colours |= zip([*featured, *(name for name in models if name not in featured)], cycle(_COLOURS), strict=False)
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.filters.update(
        p=words.p_text, iso=iso, heading=heading, in_words=events_in_words, described=describe_model
    )
    with plots.styled():
        page = environment.get_template("page.html").render(
            results,
            setup=setup,
            short=short,
            long=long,
            figures=list(dict.fromkeys([f"hr@{short}", f"hr@{long}", f"mrr@{long}", f"ndcg@{long}"])),
            periods=words.periods_text(results) if models else None,
            fewest_cases=FEWEST_CASES,
            shown=models,
            cases=results["protocol"]["test"]["cases"] if results["protocol"] else results.get("cases"),
            verdict=words.verdict(results) if models else None,
            colours=colours,
            featured={name: colours[name] for name in featured},
            plots=plots,
            significance=SIGNIFICANCE,
            swept=lambda key: {name: each[key] for name, each in results["sweeps"].items() if key in each},
            everyone=results["frozen"] | results["models"],
        )
    try:
        path.write_text(page, "utf-8", "replace")
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None


def _featured(names: list[str]) -> list[str]:
    """The models that crowded plots show: all of a few, else the plainest of each kind, best first."""
    if len(names) > _MOST_LINES:
        plain = [name for name in names if ":" not in name or name.partition(":")[0] not in names]
        return plain[:_MOST_LINES]
    return names
