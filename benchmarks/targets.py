"""The results as tables, and each target as met or missed."""

from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.trial import PEAK, RATES, STEADY, TRICKLE


def show(results, replays):
    console = Console(width=130, highlight=False)
    if results:
        names = ("contender", "CPU µs a view", "views/s", "memory MB", "idle CPU %", "HR@20")
        rows = [
            (
                name,
                f"{it.cpu_us:.1f}",
                f"{it.views_s:,.0f}",
                f"{it.memory_mb:,.0f}",
                _figure(it.idle_percent),
                _figure(it.hit_rate, 3),
            )
            for name, it in results.items()
        ]
        console.print(_table("On a backlog, through Kafka", names, rows))
    rows = [
        (
            name,
            f"{held['offered']:,.0f}",
            *(_figure(held[key]) for key in ("p50_ms", "p99_ms", "cpu_percent")),
            _figure(held["snapshots"], 0),
        )
        for rate in RATES
        for name, result in results.items()
        if (held := result.rates.get(rate))
    ]
    if rows:
        names = ("contender", "views/s", "p50 ms", "p99 ms", "CPU % of a core", "snapshots")
        console.print(_table("At a steady rate, for those that keep up", names, rows))
    if replays:
        rows = [(name, _figure(cost["cpu_us"]), f"{cost['memory_mb']:,.0f}") for name, cost in replays.items()]
        console.print(_table("From a file, start included", ("program", "CPU µs a view", "memory MB"), rows))
    for name, result in results.items():
        if alone := "+" in name and results.get(name.partition("+")[0]):
            added_us, gain = result.cpu_us - alone.cpu_us, result.views_s / alone.views_s
            print(f"{name} costs {added_us:.1f} µs a view more than one worker, at {gain:.2f}x its views/s.")
    show_targets(targets(results, replays))


def show_targets(measured):
    rows = [(what, _figure(value, 2), str(limit), _verdict(value, limit)) for what, value, limit in measured]
    Console(width=130, highlight=False).print(_table("Targets", ("target", "measured", "at most", ""), rows))


def targets(results, replays):
    """Each as what is measured, its value (None if it was not), and the most that it may be."""
    for ours, theirs, limit in (
        ("transitions", "kafka-streams", 0.33),
        ("transitions", "quix", 0.5),
        ("blend", "kafka-streams", 0.5),
        ("blend/snowplow", "blend", 2),
    ):
        both = ours in results and theirs in results
        yield f"CPU of {ours} / {theirs}", results[ours].cpu_us / results[theirs].cpu_us if both else None, limit
    for rate in (TRICKLE, STEADY):
        ours, theirs = (name in results and results[name].rates.get(rate) for name in ("blend", "kafka-streams"))
        ratio = ours["cpu_percent"] / theirs["cpu_percent"] if ours and theirs else None
        yield f"CPU of blend / kafka-streams at {rate:,} views/s", ratio, 1
    for name in ("transitions", "blend"):
        rates = results[name].rates if name in results else {}
        for rate in (TRICKLE, STEADY):
            yield f"{name}: p99 ms at {rate:,} views/s", rates.get(rate, {}).get("p99_ms"), 60
        peak = rates.get(PEAK)
        if name in results and results[name].views_s <= PEAK:
            peak_ms = float("inf")
        else:
            peak_ms = peak["p99_ms"] if peak and peak["snapshots"] and peak["offered"] > 0.98 * PEAK else None
        yield f"{name}: p99 ms at {PEAK:,} views/s, with a snapshot", peak_ms, 100
        yield f"{name}: idle CPU, % of a core", results[name].idle_percent if name in results else None, 2
    blend = replays.get("replay blend")
    yield "CPU of replay with blend / plain.py", blend and blend["cpu_us"] / replays["plain.py"]["cpu_us"], 1


def _verdict(value, limit):
    return "not measured" if value is None else "[green]met" if value <= limit else "[red]MISSED"


def _figure(value, decimals=1):
    return "-" if value is None else f"{value:,.{decimals}f}"


def _table(title, names, rows):
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD)
    for index, name in enumerate(names):
        table.add_column(name, justify="right" if index else "left")
    for row in rows:
        table.add_row(*row)
    return table
