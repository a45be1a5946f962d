"""The `figures` topic: blocks seen, clicks and goals by hour of event time."""

import asyncio
import logging

import msgspec

from nextread.durations import HOUR_MS
from nextread.engine.metrics.figure_tables import flat_records
from nextread.errors import UserError
from nextread.streams.changelog.commit_state import CommitState
from nextread.streams.context import Context
from nextread.streams.records import FiguresSent

RECORDS_A_SECOND = 100  # a busy site's records are sent less often, so that they do not swamp the topic
SHORTEST_PAUSE_S = 1.0
LONGEST_PAUSE_S = 60.0
OPEN_RETRY_S = 300.0
logger = logging.getLogger("nextread")


class FiguresPublisher:
    """Opens its topic only once there are figures, and holds nothing up if it cannot."""

    def __init__(self, context: Context, committed: CommitState) -> None:
        self._context = context
        self._committed = committed
        self._sent: dict[bytes, bytes] = {}  # the records of the hours that were sent last, by key

    async def run(self) -> None:
        while not (self._committed.figures.sites and await self._open()):
            await asyncio.sleep(OPEN_RETRY_S if self._committed.figures.sites else SHORTEST_PAUSE_S)
        while True:
            count = await self._publish()
            await asyncio.sleep(min(max(count / RECORDS_A_SECOND, SHORTEST_PAUSE_S), LONGEST_PAUSE_S))

    async def _open(self) -> bool:
        try:
            await self._context.log.open_topics({"figures": ("WRITE",)}, create=True)
        except UserError as error:
            logger.warning("The figures of clicks are on the status page, but not yet on their topic. %s", error)
            return False
        return True

    async def _publish(self) -> int:
        """Send the records that have changed, and return how many there were."""
        position = self._committed.position
        records = {}
        for site, hour, period in self._committed.figures.unsent():
            for of_what, counts in flat_records(period):
                key = {"site": site, "from": hour * HOUR_MS, **of_what}
                records[msgspec.json.encode(key)] = msgspec.json.encode({**key, "to": (hour + 1) * HOUR_MS, **counts})
        if not records:
            return 0
        if keys := [key for key, value in records.items() if self._sent.get(key) != value]:
            values = [records[key] for key in keys]
            await self._context.log.append(self._context.kafka.topic("figures"), values, keys=keys)
        await self._context.append(FiguresSent(position))
        self._sent = records
        return len(keys)
