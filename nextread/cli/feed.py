"""`nextread feed`."""

import math
import time
from itertools import chain, islice
from typing import Annotated

from typer import Option

from nextread.cli.options import ArticlesOption, BrokerOption, ConfigOption, FilesArgument, FormatOption
from nextread.errors import UserError


def command(
    files: FilesArgument,
    broker: BrokerOption = None,
    articles: ArticlesOption = None,
    speed: Annotated[
        float | None, Option(metavar="X", help="Send at X times the log's own pace; by default, all at once.")
    ] = None,
    rate: Annotated[float | None, Option(metavar="N", help="Send N events a second, whatever their times.")] = None,
    force: Annotated[bool, Option("--force", help="Send even to topics that hold records.")] = False,
    format: FormatOption = None,
    config: ConfigOption = None,
) -> None:
    """Send logs to the input topics, for a trial or a load test."""
    import asyncio

    from nextread.config.load import load_settings
    from nextread.offline.files import Log, read_articles
    from nextread.streams.log.kafka.topics import Rights, count_records, open_topics
    from nextread.streams.tools.feed import Pace, feed
    from nextread.streams.tools.sender import Sender

    _check_pace(speed, rate)
    settings = load_settings(config, {"kafka.broker": broker, "format": format})
    kafka, log = settings.kafka, Log(files, settings)
    rights: Rights = {"impressions": ("WRITE",), "clicks": ("WRITE",)}
    if articles:
        rights = {**rights, "articles": ("WRITE",)}
    partitions = open_topics(kafka, rights, create=True)
    if not force and (used := [topic for topic, count in count_records(kafka, partitions).items() if count]):
        raise UserError(
            f"The topic `{min(used)}` at {kafka.broker} holds records already, and a log would mix with them for good. "
            "For a trial, set `kafka.prefix` to get topics of your own. To send all the same, add --force."
        )
    # All files are read before anything is sent, so that a faulty one leaves the topics empty.
    catalogue = list(read_articles(articles)) if articles else []
    rest = log.records()
    batches = chain(list(islice(rest, 1)), rest)

    async def send() -> int:
        async with Sender(kafka, partitions) as sender:
            if catalogue:
                await sender.articles(catalogue)
            return await feed(sender, batches, Pace(speed=speed, rate=rate))

    started = time.monotonic()
    sent = asyncio.run(send())
    also = f" and {len(catalogue):,} articles" if articles else ""
    print(f"Sent {sent:,} of {log.read:,} events{also} to {kafka.broker} in {time.monotonic() - started:.1f} s.")
    for reason, count in log.rejected.most_common():
        print(f"Faulty, as {reason}: {count:,}. The first is {log.examples[reason]}")


def _check_pace(speed: float | None, rate: float | None) -> None:
    if speed is not None and rate is not None:
        raise UserError("Give --speed or --rate, not both.")
    for flag, value in (("--speed", speed), ("--rate", rate)):
        if value is not None and not 0 < value < math.inf:
            raise UserError(f"{flag} must be a number above 0. Leave it out to send all at once.")
