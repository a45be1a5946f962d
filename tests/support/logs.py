"""The project's own log, for tests that are not asynchronous."""

import asyncio

from nextread.streams.log.opening import log_for_command


def on_log(kafka, job):
    """Return what `await job(log)` gives."""

    async def run():
        with log_for_command(kafka) as log:
            return await job(log)

    return asyncio.run(run())


def reach(kafka):
    on_log(kafka, lambda log: log.describe(["any"]))


def prepare_topics(kafka):
    on_log(kafka, lambda log: log.open_for_worker())
