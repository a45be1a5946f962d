"""`nextread restore`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from typer import Argument

from nextread.cli.options import BrokerOption, ConfigOption, DataOption, deployment_settings


def command(
    path: Annotated[Path, Argument(metavar="FILE", help="A file that `nextread backup` wrote.")],
    broker: BrokerOption = None,
    data: DataOption = None,
    config: ConfigOption = None,
) -> None:
    """Put a backup into a new deployment, before its first worker starts."""
    import asyncio

    from nextread.streams.tools.backup.load import load

    settings = deployment_settings(config, broker, data)
    header = asyncio.run(load(settings, path))
    taken = f"{datetime.fromtimestamp(header.at_ms / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"
    print(f"Restored {header.readers:,} readers and {header.articles:,} articles to {settings.kafka.place}.")
    print(f"The backup is of {taken}. Start a worker, and repeat the erasures and takedowns made since then.")
