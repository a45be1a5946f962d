"""`nextread run`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nextread.cli.options import (
    BrokerOption,
    ConfigOption,
    DataOption,
    FormatOption,
    ModelsOption,
    PortOption,
    TopOption,
    deployment_settings,
)
from nextread.errors import UserError


def command(
    files: Annotated[list[Path] | None, Argument(metavar="FILE", help="More logs for --warm.")] = None,
    warm: Annotated[
        list[Path] | None,
        Option("--warm", metavar="FILE...", help="Logs that a new deployment learns from before it joins the topics."),
    ] = None,
    config: ConfigOption = None,
    broker: BrokerOption = None,
    data: DataOption = None,
    port: PortOption = None,
    format: FormatOption = None,
    models: ModelsOption = None,
    top: TopOption = None,
    log_format: Annotated[
        str | None, Option("--log-format", metavar="text|json", help="How to write the log; text by default.")
    ] = None,
) -> None:
    """Run one worker. On Kafka, start more to share the load.

    With --data it needs no broker. It creates the topics that are missing, but never an input topic that you named.
    SIGTERM or Ctrl-C hands its readers over to the other workers.
    """
    from nextread.cli.working import run_worker

    if files and not warm:
        raise UserError(f"`run` reads topics. To learn from {files[0]} first, put --warm before it.")
    overrides = {"http.port": port, "format": format, "models": models, "top": top, "log_format": log_format}
    settings = deployment_settings(config, broker, data, overrides)
    logs = None
    if warm:
        from nextread.offline.files import Log

        logs = Log([*warm, *(files or [])], settings).without_strays()
    run_worker(settings, logs)
