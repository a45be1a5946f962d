"""A worker's process: the worker, its HTTP server, and the signals that stop them."""

import asyncio
import logging
import os
import signal
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path

import uvloop
from msgspec.structs import replace

from nextread.cli.logs import start_logging
from nextread.cli.tokens import with_tokens
from nextread.config.settings import Settings
from nextread.engine.metrics.activity import Activity
from nextread.serving.server import Server, serve
from nextread.streams.worker import Logs, Worker

logger = logging.getLogger("nextread")


def run_worker(settings: Settings, logs: Logs | None) -> None:
    """`nextread run`. A new deployment first learns from `logs`."""
    start_logging(settings.log_format)
    activity = Activity(settings)
    worker = Worker(settings, activity)  # which refuses wrong settings before any folder is made
    given = settings.http
    if folder := settings.kafka.data:
        settings = replace(settings, http=with_tokens(given, Path(folder)))

    async def work(server: Server) -> None:
        place = "data folder" if settings.kafka.data else "broker"
        logger.info("Listening at %s; the %s is %s.", server.url, place, settings.kafka.place)
        if settings.http.token != given.token:  # a token that the user set is never logged
            logger.info("The status page: %s/#token=%s", server.url, settings.http.token)
        if settings.http.editor_token != given.editor_token:
            logger.info("The desk: %s/desk#token=%s", server.url, settings.http.editor_token)
        await worker.run(logs)

    serve_while(work, settings, worker, activity)


def serve_while(
    work: Callable[[Server], Coroutine[None, None, None]],
    settings: Settings,
    worker: Worker,
    activity: Activity,
    clean_up: Callable[[], None] = lambda: None,
) -> None:
    """Serve HTTP while `work` runs the worker, which it does until a signal cancels it."""

    async def run() -> None:
        server = await serve(settings, lambda: worker.engine, activity, worker.append, worker)
        working = asyncio.create_task(work(server))
        hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # as under nohup
        for number in (signal.SIGTERM, signal.SIGINT, *hangup):
            asyncio.get_running_loop().add_signal_handler(number, _stop, working, number)
        try:
            with suppress(asyncio.CancelledError):
                await working
        finally:
            await server.close()
        clean_up()
        if not activity.ready:  # a thread may be compiling or reading files, and nothing of that need be kept
            os._exit(0)

    uvloop.run(run())


def _stop(working: asyncio.Task[None], number: signal.Signals) -> None:
    if not working.cancelling():
        logger.info("Stopping on %s.", number.name)
        working.cancel()
