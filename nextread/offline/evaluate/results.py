"""Turns the outcomes into what `--json` prints, and what the table and the report are drawn from."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from nextread.durations import Duration
from nextread.engine.metrics.accuracy import named_for
from nextread.offline.evaluate.search import Contender, Outcome, merit
from nextread.offline.evaluate.study import Part, Study
from nextread.offline.report.accuracy import accuracy, describe_periods
from nextread.offline.report.periods import Scores


def summarise(
    study: Study, contenders: list[Contender], outcomes: dict[str, Outcome], site: str | None
) -> dict[str, Any]:
    chosen = {each.typed: each.spelled(outcomes[each.typed].choice) for each in contenders}
    live = {name: outcome.live for name, outcome in outcomes.items() if outcome.live is not None}
    frozen = {name: outcome.frozen for name, outcome in outcomes.items()}
    listed_ms = study.times_ms[study.test.listed]
    last_views = study.is_last(study.test.read)

    def table(models: dict[str, Scores]) -> dict[str, dict[str, Any]]:
        rows = accuracy(models, study.periods, listed_ms)
        for name, row in rows.items():
            outcome = outcomes[name]
            row |= outcome.live_variety if models is live else outcome.frozen_variety
            row |= {"chosen": chosen[name], "cpu_us": float(outcome.cpu_us), "offline": name not in live}
            row |= {"validation@1": merit(outcome.validation)[0], "last_view": models[name].tally(last_views).figures()}
        return rows

    tables = {"models": table(live), "frozen": table(frozen)}
    # The winner is chosen before the test part, which can therefore confirm it.
    winner = max(live, key=lambda name: merit(outcomes[name].validation), default=None)
    shown = {name: (live or frozen)[name] for name in tables["models"] or tables["frozen"]}
    results = {
        "top": study.top,
        "protocol": {
            "views": int(study.is_view.sum()),
            "periods": study.periods.count,
            "period_ms": study.periods.length_ms,
            **{name: _describe(study, getattr(study, name)) for name in ("warm_up", "validation", "test")},
        },
        "winner": winner,
        "config": _config(chosen[winner], site) if winner else None,
        **tables,
        **describe_periods(study.periods, listed_ms),
        "sweeps": {name: _sweeps(study, outcome) for name, outcome in outcomes.items() if outcome.sweeps},
        "breakdowns": study.traits.breakdowns(study.described[study.test.read], shown),
        "lives": study.traits.lives(),
    }
    return dict(named_for(study.top, results))


def _config(model: str, site: str | None) -> str:
    table = f"[sites.{json.dumps(site, ensure_ascii=False)}]\n" if site else ""
    return f"{table}models = [{json.dumps(model)}]"


def _describe(study: Study, part: Part) -> dict[str, int]:
    return {"from_ms": int(study.times_ms[part.start]), "periods": len(part.cuts) - 1, "cases": len(part.read)}


def _sweeps(study: Study, outcome: Outcome) -> dict[str, list[dict[str, Any]]]:
    """Each value's precision on the validation part, and the p of its difference from the chosen one."""
    listed_ms = study.times_ms[study.validation.listed]
    periods = study.periods.groups(listed_ms)
    sweeps = {}
    for key, tried in outcome.sweeps.items():
        best = tried[outcome.choice[key]]
        sweeps[key] = [
            {
                "value": value,
                "chosen": value == outcome.choice[key],
                "precision@1": scores.tally().precision(1),
                "precision@5": scores.tally().precision(5),
                "p": scores.p_against(best, periods, 1),
            }
            for value, scores in tried.items()
        ]
    if "window" in outcome.sweeps:
        sweeps["periods"] = _periods_sweep(study, outcome.sweeps["window"], outcome.choice["window"])
    return sweeps


def _periods_sweep(study: Study, windows: dict[str, Scores], chosen: str) -> list[dict[str, Any]]:
    """A window of w periods is halved when the periods are twice as many, so the same runs sweep their number."""
    points = []
    listed_ms = study.times_ms[study.validation.listed]
    for window, scores in reversed(windows.items()):
        factor = 2.0 ** round(np.log2(Duration.parse(chosen) / Duration.parse(window)))
        count = round(study.periods.count * factor)
        length_ms = int(study.periods.length_ms / factor)
        if 1 / 4 <= factor <= 4 and count and length_ms:
            cut = replace(study.periods, count=count, length_ms=length_ms).groups(listed_ms)
            means = {f"precision@{n}": float(np.mean(scores.precisions(cut, n))) for n in (1, 5)}
            points.append({"value": str(count), "chosen": window == chosen, "window": window, **means})
    return points
