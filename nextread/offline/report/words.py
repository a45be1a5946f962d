"""Results as text, for the terminal and the page alike."""

from typing import Any

from nextread.durations import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from nextread.engine.metrics.accuracy import cutoffs
from nextread.offline.report.periods import FEWEST_CASES, SIGNIFICANCE


def p_text(p: float | None) -> str:
    return "-" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def age_text(age_ms: float) -> str:
    """A length of time to two figures or so, in the unit that people would use."""
    units = ((2 * DAY_MS, DAY_MS, "days"), (HOUR_MS, HOUR_MS, "h"), (MINUTE_MS, MINUTE_MS, "min"), (0, SECOND_MS, "s"))
    count, unit = next((age_ms / size, unit) for least, size, unit in units if age_ms >= least)
    return f"{count:.2g} {unit}" if count < 10 else f"{count:.0f} {unit}"


def periods_text(results: dict[str, Any]) -> str:
    count = len(results["period_starts"])
    periods = f"{count} period{'s' if count > 1 else ''}"
    length = age_text((results.get("protocol") or results["replay"])["period_ms"])
    if merged := results["merged_periods"]:
        return f"{periods}, merged from {count + merged} of {length} since some had few cases"
    return f"{periods} of {length}"


def verdict(results: dict[str, Any]) -> str:
    """How the winner, or a replay's best model, stands against the best of the others."""
    models = results["models"] or results["frozen"]
    name = results.get("winner") or next(iter(models))
    row = models[name]
    rival = next((other for other in models if other != name), None)
    short, _ = cutoffs(results["top"])
    if row["cases"] < FEWEST_CASES:
        return f"Too few cases for a verdict: {row['cases']}, where it takes {FEWEST_CASES}. Use a longer log."
    opening = f"{name} puts the next article in its first {short} in {row[f'hr@{short}']:.1%} of the cases."
    if rival is None:
        return opening
    p = row["p"][rival]
    ours = row["mean"]
    theirs = models[rival]["mean"]
    means = f"mean precision@{short} {ours:.4f} against {theirs:.4f}"
    if p is None:
        return f"{opening} A test against {rival} needs the same cases, over two periods or more ({means})."
    evidence = f"({means}, {'p < 0.001' if p < 0.001 else f'p = {p:.3f}'})"
    if p >= SIGNIFICANCE:
        return f"{opening} Its difference from {rival} could be chance {evidence}."
    if ours > theirs:
        return f"{opening} Its lead over {rival}, the next best, is significant {evidence}."
    return f"{opening} It won on the validation part, but {rival} did better on the test part {evidence}."
