"""`nextread demo`."""

import sys
from collections import Counter
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import nextread
from nextread.cli.options import ConfigOption, JsonOption, ModelsOption, PortOption, TopOption, deployment_settings
from nextread.errors import UserError

if TYPE_CHECKING:
    from nextread.config.settings import Settings

SITE = "daily"
_EXAMPLE_VIEWS = 10_000  # the last ones, from which the example list is made


def command(
    serve: Annotated[bool, Option("--serve", help="Run a worker, with a sample site and the status page.")] = False,
    broker: Annotated[
        str | None,
        Option("--broker", metavar="HOST:PORT", help="Only send the traffic, without end, to the workers at a broker."),
    ] = None,
    data: Annotated[
        Path | None, Option("--data", metavar="DIR", help="Only send the traffic, to the worker of this folder.")
    ] = None,
    rate: Annotated[
        float, Option("--rate", metavar="N", min=0.01, max=2_000, help="Views a second, when it runs without end.")
    ] = 5,
    seed: Annotated[int, Option("--seed", metavar="N", min=0, help="Simulate other stories and readers.")] = 0,
    port: PortOption = None,
    config: ConfigOption = None,
    models: ModelsOption = None,
    top: TopOption = None,
    json: JsonOption = False,
) -> None:
    """Run a simulated newsroom through the real engine, with no broker or download."""
    from msgspec.structs import replace

    from nextread.config.settings import Settings

    if serve + bool(broker or data) + json > 1:
        raise UserError("--serve, --broker, --data and --json each choose what the demo does; give one of them.")
    settings = deployment_settings(config, broker, data, {"models": models, "top": top, "http.port": port})
    if broker or data:
        return _until_stopped(_send(settings, seed, rate))

    from nextread.offline.demo import MODELS

    if not models and settings.models == Settings().models:
        settings = replace(settings, models=MODELS)
    print("Starting the engine. The first run compiles it, which takes up to a minute.", file=sys.stderr)
    if not serve:
        return _show(settings, seed, json)

    from nextread.cli.live_demo import serve_demo

    serve_demo(settings, SITE, seed, rate)


def _show(settings: "Settings", seed: int, json: bool) -> None:
    import msgspec

    from nextread.offline.demo import SCORED_FROM_MS, print_day, simulate_day

    traffic = simulate_day(seed, SITE)
    settings = msgspec.structs.replace(settings, format="native", formats={})
    result = nextread.replay(traffic.events, articles=traffic.articles, start=SCORED_FROM_MS, config=settings)
    if json:
        print(msgspec.json.encode(result).decode())
        return
    latest = traffic.events[-_EXAMPLE_VIEWS:]
    [(article, _)] = Counter(event["article"] for event in latest).most_common(1)
    recommender = nextread.Recommender(settings)
    recommender.update_articles(traffic.articles)
    recommender.process(latest)
    title = next(record.title for record in traffic.articles if record.article == article)
    print_day(result, str(title), recommender.recommend(site=SITE, article=article, n=5, explain=True))


async def _send(settings: "Settings", seed: int, rate: float) -> None:
    from nextread.durations import wall_clock_ms
    from nextread.offline.simulation import Newsroom
    from nextread.streams.tools.audience import play

    print(f"Sending simulated traffic to {settings.kafka.place} until you press Ctrl-C.", file=sys.stderr)
    await play(settings.kafka, Newsroom(seed, site=SITE, start_ms=wall_clock_ms(), views_an_hour=rate * 3600))


def _until_stopped(work: Coroutine[None, None, None]) -> None:
    import asyncio
    import signal

    async def run() -> None:
        task = asyncio.create_task(work)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        await task

    with suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(run())
