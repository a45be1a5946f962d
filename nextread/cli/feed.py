"""`nextread feed`."""

import math
import time
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from nextread.cli.options import (
    ArticlesOption,
    BrokerOption,
    ConfigOption,
    DataOption,
    FormatOption,
    deployment_settings,
)
from nextread.errors import UserError

if TYPE_CHECKING:
    from nextread.config.kafka import Kafka
    from nextread.events.articles import ArticleRecord

_NOT_EMPTY = (
    "The topic `{}` of {} holds records already, and a log would mix with them for good. "
    "For a trial, set `kafka.prefix` to get topics of your own. To send all the same, add --force."
)


def command(
    files: Annotated[list[Path] | None, Argument(metavar="FILE", help="Logs or folders of logs.")] = None,
    broker: BrokerOption = None,
    data: DataOption = None,
    articles: ArticlesOption = None,
    speed: Annotated[
        float | None, Option(metavar="X", help="Send at X times the log's own pace; by default, all at once.")
    ] = None,
    rate: Annotated[float | None, Option(metavar="N", help="Send N events a second, whatever their times.")] = None,
    force: Annotated[bool, Option("--force", help="Send even to topics that hold records.")] = False,
    format: FormatOption = None,
    config: ConfigOption = None,
) -> None:
    """Send logs to the input topics, for a trial or a load test. With only --articles, send a catalogue."""
    import asyncio

    from nextread.offline.files import Log, read_articles
    from nextread.streams.log.interface import Rights
    from nextread.streams.log.opening import log_for_command
    from nextread.streams.tools.feed import Pace, feed
    from nextread.streams.tools.sender import Sender
    from nextread.streams.tools.tail import all_bounds

    _check_pace(speed, rate)
    settings = deployment_settings(config, broker, data, {"format": format})
    kafka = settings.kafka
    if not files:
        if not articles:
            raise UserError("Give logs to send, or a catalogue with --articles.")
        asyncio.run(_send_catalogue(kafka, list(read_articles(articles, settings))))
        return
    events = Log(files, settings)
    rights: Rights = {"impressions": ("WRITE",), "clicks": ("WRITE",)}
    if articles:
        rights = {**rights, "articles": ("WRITE",)}

    async def send() -> None:
        with log_for_command(kafka) as log:
            partitions = await log.open_topics(rights, create=True)
            for role in () if force else sorted(rights):
                firsts, ends = await all_bounds(log, kafka.topic(role), partitions[role])
                if firsts != ends:
                    raise UserError(_NOT_EMPTY.format(kafka.topic(role), log.name))
            # All files are read before anything is sent, so that a faulty one leaves the topics empty.
            catalogue = list(read_articles(articles, settings)) if articles else []
            rest = events.records()
            batches = chain(list(islice(rest, 1)), rest)
            started = time.monotonic()
            sender = Sender(log, kafka, partitions)
            await sender.articles(catalogue)
            sent = await feed(sender, batches, Pace(speed=speed, rate=rate))
        also = f" and {len(catalogue):,} articles" if articles else ""
        print(f"Sent {sent:,} of {events.read:,} events{also} to {log.name} in {time.monotonic() - started:.1f} s.")

    asyncio.run(send())
    for reason, count in events.rejected.most_common():
        print(f"Faulty, as {reason}: {count:,}. The first is {events.examples[reason]}")


async def _send_catalogue(kafka: "Kafka", records: list["ArticleRecord"]) -> None:
    """Records only update earlier ones, so the topic need not be empty."""
    from nextread.streams.log.opening import log_for_command
    from nextread.streams.tools.sender import Sender

    with log_for_command(kafka) as log:
        await Sender(log, kafka, await log.open_topics({"articles": ("WRITE",)}, create=True)).articles(records)
    print(f"Sent {len(records):,} articles to {log.name}.")


def _check_pace(speed: float | None, rate: float | None) -> None:
    if speed is not None and rate is not None:
        raise UserError("Give --speed or --rate, not both.")
    for flag, value in (("--speed", speed), ("--rate", rate)):
        if value is not None and not 0 < value < math.inf:
            raise UserError(f"{flag} must be a number above 0. Leave it out to send all at once.")
