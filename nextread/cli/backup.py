"""`nextread backup`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from nextread.cli.options import BrokerOption, ConfigOption, DataOption, deployment_settings


def command(
    path: Annotated[Path, Argument(metavar="FILE", help="The file to write. An earlier backup there is replaced.")],
    broker: BrokerOption = None,
    data: DataOption = None,
    config: ConfigOption = None,
) -> None:
    """Write the whole state to a file, while the workers run or not.

    It holds every event that was acknowledged, and needs as much memory as a worker. Give it the workers' config.
    """
    import asyncio
    import logging

    from nextread.streams.tools.backup.save import save

    logging.getLogger("nextread").setLevel(logging.ERROR)  # a worker's notes on its start mean nothing here
    header, losses = asyncio.run(save(deployment_settings(config, broker, data), path))
    for loss in losses:
        print(f"Warning: {loss}", file=sys.stderr)
    size_mb = path.stat().st_size / 1e6
    print(f"Wrote {header.readers:,} readers and {header.articles:,} articles to {path} ({size_mb:.1f} MB).")
