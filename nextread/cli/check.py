"""`nextread check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nextread.cli.options import BrokerOption, ConfigOption, FormatOption, JsonOption
from nextread.errors import UserError

if TYPE_CHECKING:
    from nextread.config.kafka import Kafka


def command(
    files: Annotated[
        list[Path] | None,
        Argument(metavar="FILE", help="Logs or folders of logs. With none, the input topics are sampled."),
    ] = None,
    broker: BrokerOption = None,
    config: ConfigOption = None,
    format: FormatOption = None,
    last: Annotated[
        int, Option("--last", "-n", metavar="N", min=1, help="How many of each topic's latest records to sample.")
    ] = 10_000,
    json: JsonOption = False,
) -> None:
    """Say how a sample of events is understood, and what is wrong with it. Writes nothing."""
    import msgspec

    from nextread.config.load import load_settings
    from nextread.events.format import Format

    settings = load_settings(config, {"format": format, "kafka.broker": broker})
    Format(settings)  # a faulty format is named before anything is read
    if files and broker:
        raise UserError("Give files or --broker, not both.")
    records = None if files else _latest(settings.kafka, last)

    from nextread.offline.check import as_text, check_files, check_records

    if records is None:
        report = check_files(files or [], settings)
    else:
        report = check_records(records["impressions"], records.get("clicks", []), records.get("articles"), settings)
    print(msgspec.json.encode(report).decode() if json else as_text(report))


def _latest(kafka: "Kafka", count: int) -> dict[str, list[Any]]:
    """The latest records of each input topic. One that a worker would create need not exist."""
    import asyncio

    from nextread.config.kafka import INPUTS
    from nextread.streams.log.kafka.clients import admin
    from nextread.streams.log.kafka.topics import open_by_name, open_topics
    from nextread.streams.tools.tail import tail

    name = kafka.topic("impressions")
    open_by_name(kafka, name)
    with admin(kafka) as client:
        existing = client.list_topics()
    roles = [role for role in INPUTS if kafka.topic(role) in existing or getattr(kafka.topics, role)]
    roles = [role for role in roles if role == "impressions" or kafka.topic(role) != name]

    async def read(topic: str, partitions: int) -> list[Any]:
        return [record async for some in tail(kafka, topic, partitions, last=count, follow=False) for record in some]

    partitions = open_topics(kafka, dict.fromkeys(roles, ("READ",)))
    return {role: asyncio.run(read(kafka.topic(role), partitions[role])) for role in roles}
