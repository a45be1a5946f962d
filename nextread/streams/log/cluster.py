"""The worker's requests to the brokers, on aiokafka's connections. They are repeated until they succeed.

A repeat may write a record twice, which every reader of our topics allows for.
"""

import asyncio
import itertools
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.admin import DeleteRecordsRequest, DescribeGroupsRequest
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.protocol.produce import ProduceRequest

from nextread.errors import UserError
from nextread.events.texts import Joined
from nextread.streams.alarms import Alarms
from nextread.streams.log import batches
from nextread.streams.log.metadata import MetadataRequest

Result = TypeVar("Result")

TIMEOUT_MS = 10_000
READ_COMMITTED = 1
TRIES_BEFORE_ALARM = 4
TROUBLE = (errors.KafkaError, OSError, TimeoutError)


class Topic(NamedTuple):
    error: int
    id: str
    leaders: dict[int, int]  # by partition; -1 for none


def check(error_code: int) -> None:
    if error_code:
        raise errors.for_code(error_code)()


class Cluster:
    """A broker answers a connection's requests in order, so each line of work has a connection of its own."""

    def __init__(self, options: dict[str, Any], alarms: Alarms) -> None:
        self.alarms = alarms
        self._options = options | {"request_timeout_ms": TIMEOUT_MS}
        self._seeds = [(host, port) for host, port, _ in collect_hosts(self._options.pop("bootstrap_servers"))]
        self._addresses: dict[int, tuple[str, int]] = {}
        self._connections: dict[tuple[tuple[str, int], str], Any] = {}
        self._opening: defaultdict[tuple[tuple[str, int], str], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._topics: dict[str, Topic] = {}
        self._describer: tuple[str, int] | None = None

    def close(self, line: str | None = None) -> None:
        for key in [key for key in self._connections if line in (None, key[1])]:
            self._connections.pop(key).close()

    async def ask(self, node: int, line: str, request: Any) -> Any:
        """One try."""
        if node not in self._addresses:
            raise errors.LeaderNotAvailableError
        return await self._ask(self._addresses[node], line, request)

    async def describe(self, topics: list[str]) -> dict[str, Topic]:
        return await self._insist(lambda: self._describe(topics), "read_refused", f"describe {', '.join(topics)}")

    async def describe_group(self, group: str) -> tuple[str, dict[str, bytes]]:
        """One try: its state, and each member's assignment by client id."""
        found = await self._ask_any(FindCoordinatorRequest(group, 0))
        check(found.error_code)
        response = await self._ask((found.host, found.port), "group", DescribeGroupsRequest([group]))
        error, _, state, _, _, members, *_ = response.groups[0]
        check(error)
        return state, {client: assignment for _, client, _, _, assignment in members}

    async def write(self, topic: str, by_partition: dict[int, bytes], line: str = "") -> None:
        """Return once every batch is on all replicas in sync."""
        left = dict(by_partition)

        async def write_to(node: int, own: list[tuple[int, bytes]]) -> None:
            request = ProduceRequest(None, -1, TIMEOUT_MS, [(topic, own)])
            results = (await self.ask(node, line or topic, request)).topics[0][1]
            for partition, error, *_ in results:
                if not error:
                    del left[partition]
            check(next((error for _, error, *_ in results if error), 0))

        async def attempt() -> None:
            leaders, by_node = await self._leaders(topic), defaultdict(list)
            for partition, batch in left.items():
                by_node[leaders.get(partition, -1)].append((partition, batch))
            if len(by_node) == 1:
                return await write_to(*by_node.popitem())
            for result in await asyncio.gather(*itertools.starmap(write_to, by_node.items()), return_exceptions=True):
                if result:
                    raise result

        await self._insist(attempt, "write_refused", f"write to {topic}")

    async def write_keyed(
        self, topic: str, keys: Sequence[bytes] | Joined, values: Sequence[bytes] | Joined, compression: str
    ) -> None:
        leaders = await self._insist(lambda: self._leaders(topic), "write_refused", f"write to {topic}")
        for by_partition in batches.keyed(keys, values, len(leaders), compression):
            await self.write(topic, by_partition)

    async def bounds(self, topic: str, partition: int = 0) -> tuple[int, int]:
        return await self._insist(lambda: self.try_bounds(topic, partition), "read_refused", f"read {topic}")

    async def try_bounds(self, topic: str, partition: int) -> tuple[int, int]:
        """The first offset that the partition holds, and the next that a reader can get."""
        leader, offsets = (await self._leaders(topic)).get(partition, -1), []
        for which in (-2, -1):
            request = OffsetRequest(-1, READ_COMMITTED, [(topic, [(partition, which)])])
            _, error, _, offset = (await self.ask(leader, "admin", request)).topics[0][1][0]
            check(error)
            offsets.append(offset)
        return offsets[0], offsets[1]

    async def delete_before(self, topic: str, offset: int) -> None:
        async def attempt() -> None:
            request = DeleteRecordsRequest([(topic, [(0, offset)])], TIMEOUT_MS)
            check((await self.ask((await self._leaders(topic))[0], "trim", request)).topics[0][1][0][2])

        await self._insist(attempt, "snapshot_failed", f"delete old records (the right DELETE) of {topic}")

    async def _insist(self, attempt: Callable[[], Awaitable[Result]], alarm: str, what: str) -> Result:
        rung, tries = set(), 0
        try:
            while True:
                try:
                    return await attempt()
                except TROUBLE as error:
                    self._topics.clear()
                    tries += 2 if isinstance(error, TimeoutError) else 1
                    if tries >= TRIES_BEFORE_ALARM:
                        refused = isinstance(error, errors.BrokerResponseError)
                        name, cause = (alarm, "refuses") if refused else ("broker_away", "cannot be reached")
                        self.alarms.ring(name, f"The broker {cause} to {what}: {type(error).__name__}. Retrying.")
                        rung.add(name)
                    await asyncio.sleep(min(0.05 * 2 ** min(tries, 5), 1.0))
        finally:
            for name in rung:
                self.alarms.clear(name)

    async def _leaders(self, topic: str) -> dict[int, int]:
        known = self._topics.get(topic)
        if known is None or known.error:
            known = (await self._describe([topic]))[topic]
            check(known.error)
        return known.leaders

    async def _describe(self, topics: list[str]) -> dict[str, Topic]:
        try:
            response = await self._ask_any(MetadataRequest(topics))
        except NotImplementedError:
            raise UserError("This broker is too old to give topic ids. nextread needs Kafka 2.8 or later.") from None
        self._addresses.update({node: (host, port) for node, host, port, *_ in response.brokers})
        described = {
            name: Topic(error, f"{low % 2**48:012x}", {partition[1]: partition[2] for partition in partitions})
            for error, name, (_, low), _, partitions, *_ in response.topics
        }
        self._topics.update(described)
        return described

    async def _ask_any(self, request: Any) -> Any:
        address = self._describer or random.choice([*self._seeds, *self._addresses.values()])
        try:
            response = await self._ask(address, "admin", request)
        except TROUBLE:
            self._describer = None
            raise
        self._describer = address
        return response

    async def _ask(self, address: tuple[str, int], line: str, request: Any) -> Any:
        key = (address, line)
        connection = self._connections.get(key)
        if connection is None or not connection.connected():
            async with self._opening[key]:
                connection = self._connections.get(key)
                if connection is None or not connection.connected():
                    connection = self._connections[key] = await create_conn(*address, **self._options)
        try:
            return await connection.send(request)
        except TimeoutError:
            connection.close()
            raise
