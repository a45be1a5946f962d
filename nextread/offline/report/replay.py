"""The report of a replay: collects its cases, and draws the sections that need no second run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextread.engine.batch_result import BatchResult
from nextread.engine.engine import Engine
from nextread.engine.metrics.accuracy import named_for
from nextread.engine.outcomes import are_listed
from nextread.offline.replay import Result
from nextread.offline.report.accuracy import accuracy, describe_periods
from nextread.offline.report.page import write_page
from nextread.offline.report.periods import Periods, Scores
from nextread.offline.report.traits import Traits
from nextread.offline.report.variety import Variety

_PERIODS = 48


class ReplayReport:
    """Collects a replay's cases batch by batch, and writes its HTML report."""

    def __init__(self, engine: Engine, top: int) -> None:
        self._engine = engine
        self._top = top
        self._traits = Traits()
        self._varieties = {name: Variety() for name in engine.model_names}
        self._cases: list[tuple[NDArray[Any], ...]] = []

    def observe(self, result: BatchResult, scored: NDArray[np.bool_]) -> None:
        """Take every batch. `scored` marks the rows whose case counts."""
        outcomes = result.outcomes
        traits = self._traits.observe(result, self._engine.catalogue)
        cases = scored & (result.ranks >= 0).any(1)
        if cases.any():
            self._cases.append((outcomes["listed_ms"][cases], traits[cases], result.ranks[cases], result.shown[cases]))
        if self._cases:
            listed = are_listed(outcomes["verdict"]) & (result.views.rows["ts"] >= self._cases[0][0].min())
            for items, variety in zip(result.items, self._varieties.values(), strict=True):
                variety.add(outcomes["site"][listed], outcomes["article"][listed], items[listed], result.names)

    def write(
        self,
        path: Path,
        replayed: Result,
        *,
        files: Sequence[Path],
        setup: Mapping[str, str],
        frozen: bool = False,
        why_empty: str = "",
    ) -> None:
        """The figures in `replayed` stand, so that the page and the terminal agree. `setup` says what was run."""
        top = self._top
        results: dict[str, Any] = {
            "files": [file.name for file in files],
            "events": replayed.events,
            "top": top,
            "why_empty": why_empty,
            "lives": self._traits.lives(),
            "models": {},
            "organic": replayed.organic,
        }
        if self._cases:
            listed_ms, traits, ranks, shown = map(np.concatenate, zip(*self._cases, strict=True))
            models = {name: Scores(ranks[:, at], shown[:, at]) for at, name in enumerate(self._varieties)}
            periods = Periods.over(listed_ms, _PERIODS, exactly=False)
            table = named_for(top, accuracy(models, periods, listed_ms))
            for name, row in table.items():
                row.update(self._varieties[name].figures(), **replayed.models.get(name, {}))
            results |= {
                "replay": {"frozen": frozen, "period_ms": periods.length_ms},
                "cases": len(listed_ms),
                "models": table,
                **describe_periods(periods, listed_ms),
                "breakdowns": named_for(top, self._traits.breakdowns(traits, {name: models[name] for name in table})),
            }
        write_page(path, results, setup)
