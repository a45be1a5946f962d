"""`nextread check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nextread.cli.options import BrokerOption, ConfigOption, DataOption, FormatOption, JsonOption, deployment_settings
from nextread.errors import UserError

if TYPE_CHECKING:
    from nextread.config.kafka import Kafka
    from nextread.config.settings import Settings


def command(
    files: Annotated[
        list[str] | None,
        Argument(
            metavar="FILE|URL", help="Logs, folders of logs, or a feed or page. With none, the topics are sampled."
        ),
    ] = None,
    broker: BrokerOption = None,
    data: DataOption = None,
    config: ConfigOption = None,
    format: FormatOption = None,
    last: Annotated[
        int, Option("--last", "-n", metavar="N", min=1, help="How many of each topic's latest records to sample.")
    ] = 10_000,
    json: JsonOption = False,
) -> None:
    """Say how a sample of events, a feed or a page is understood, and what is wrong with it. Writes nothing."""
    import asyncio

    import msgspec

    from nextread.events.format import Format

    settings = deployment_settings(config, broker, data, {"format": format})
    Format(settings)  # a faulty format is named before anything is read
    if files and (broker or data):
        raise UserError(f"Give files or {'--broker' if broker else '--data'}, not both.")
    if any("://" in str(name) for name in files or ()):
        print(_check_url(files or [], settings, json))
        return
    records = None if files else asyncio.run(_latest(settings.kafka, last))

    from nextread.offline.check import as_text, check_files, check_records

    if records is None:
        report = check_files(list(map(Path, files or ())), settings)
    else:
        report = check_records(records["impressions"], records.get("clicks", []), records.get("articles"), settings)
    print(msgspec.json.encode(report).decode() if json else as_text(report))


def _check_url(names: list[str], settings: "Settings", json: bool) -> str:
    import asyncio

    import msgspec

    from nextread.crawl.check import as_text, check

    if len(names) > 1:
        raise UserError("Give one URL at a time, and no file with it.")
    report = asyncio.run(check(names[0], settings))
    return msgspec.json.encode(report).decode() if json else as_text(report)


async def _latest(kafka: "Kafka", count: int) -> dict[str, list[Any]]:
    """The latest records of each input topic. One that a worker would create need not exist."""
    from nextread.config.kafka import INPUTS
    from nextread.streams.log.opening import log_for_command
    from nextread.streams.tools.tail import latest

    impressions = kafka.topic("impressions")
    with log_for_command(kafka) as log:
        await log.open_by_name(impressions)
        topics = await log.describe(list({kafka.topic(role) for role in INPUTS}))
        roles = [role for role in INPUTS if topics[kafka.topic(role)].partitions or getattr(kafka.topics, role)]
        roles = [role for role in roles if role == "impressions" or kafka.topic(role) != impressions]
        await log.open_topics(dict.fromkeys(roles, ("READ",)))
        return {role: await latest(log, kafka.topic(role), count) for role in roles}
