"""`nextread tail`."""

import sys
from typing import Annotated

from typer import Argument, Option

from nextread.cli.options import BrokerOption, ConfigOption, DataOption, deployment_settings


def command(
    topic: Annotated[
        str, Argument(metavar="TOPIC", help="Any topic. Ours may go by their plain names, such as recommendations.")
    ],
    broker: BrokerOption = None,
    data: DataOption = None,
    config: ConfigOption = None,
    last: Annotated[int, Option("--last", "-n", metavar="N", min=0, help="How many of the latest records.")] = 20,
    everything: Annotated[bool, Option("--all", help="Print every record.")] = False,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on with new records, until Ctrl-C.")] = False,
    json: Annotated[bool, Option("--json", help="Print each record's whole value as a line of JSON.")] = False,
) -> None:
    """Print a topic readably."""
    import asyncio
    from contextlib import aclosing

    import msgspec

    from nextread.config.kafka import ROLES
    from nextread.streams.log.opening import log_for_command
    from nextread.streams.records import describe
    from nextread.streams.tools.readable import line, parse
    from nextread.streams.tools.tail import tail

    kafka = deployment_settings(config, broker, data).kafka
    name = kafka.topic(topic) if topic in ROLES else topic
    read = describe if name in (kafka.topic("views"), kafka.topic("changelog")) else parse

    async def show() -> int:
        count = 0
        with log_for_command(kafka) as log:
            async with aclosing(tail(log, name, last=None if everything else last, follow=follow)) as batches:
                async for records in batches:
                    for record in records:
                        value = read(record.value)
                        print(msgspec.json.encode(value).decode() if json else line(record, value))
                    sys.stdout.flush()
                    count += len(records)
        return count

    if not asyncio.run(show()) and last:
        print(f"`{name}` holds no records. --follow waits for them.", file=sys.stderr)
