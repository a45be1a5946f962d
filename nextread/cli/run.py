"""`nextread run`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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

if TYPE_CHECKING:
    from nextread.config.settings import Settings
    from nextread.offline.files import Batch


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
    import uvloop

    from nextread.cli.logs import start_logging

    if files and not warm:
        raise UserError(f"`run` reads topics. To learn from {files[0]} first, put --warm before it.")
    overrides = {"http.port": port, "format": format, "models": models, "top": top, "log_format": log_format}
    settings = deployment_settings(config, broker, data, overrides)
    logs = None
    if warm:
        from nextread.offline.files import Log

        logs = Log([*warm, *(files or [])], settings).without_strays()
    start_logging(settings.log_format)
    uvloop.run(_work(settings, logs))


async def _work(settings: "Settings", logs: Iterable["Batch"] | None) -> None:
    import asyncio
    import logging
    import os
    import signal
    from contextlib import suppress

    from msgspec.structs import replace

    from nextread.cli.tokens import with_tokens
    from nextread.engine.metrics.activity import Activity
    from nextread.serving.server import serve
    from nextread.streams.worker import Worker

    activity = Activity(settings)
    worker = Worker(settings, activity)  # which refuses wrong settings before any folder is made
    given = settings.http
    if folder := settings.kafka.data:
        settings = replace(settings, http=with_tokens(given, Path(folder)))
    server = await serve(settings, lambda: worker.engine, activity, worker.append)
    place = "data folder" if settings.kafka.data else "broker"
    logging.getLogger("nextread").info("Listening at %s; the %s is %s.", server.url, place, settings.kafka.place)
    if settings.http.token != given.token:  # a token that the user set is never logged
        logging.getLogger("nextread").info("The status page: %s/#token=%s", server.url, settings.http.token)
    if settings.http.editor_token != given.editor_token:
        logging.getLogger("nextread").info("The desk: %s/desk#token=%s", server.url, settings.http.editor_token)
    working = asyncio.create_task(worker.run(logs))

    def stop(number: signal.Signals) -> None:
        if not working.cancelling():
            logging.getLogger("nextread").info("Stopping on %s.", number.name)
            working.cancel()

    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # as under nohup
    for number in (signal.SIGTERM, signal.SIGINT, *hangup):
        asyncio.get_running_loop().add_signal_handler(number, stop, number)
    try:
        with suppress(asyncio.CancelledError):
            await working
    finally:
        await server.close()
    if not activity.ready:  # a thread may be compiling or reading files, and nothing of that need be kept
        os._exit(0)
