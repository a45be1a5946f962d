"""A running worker's questions to the cluster: topic ids, bounds, trimming, and who is in the group."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from nextread.streams.log.interface import NO_TOPIC_ID, Topic
from nextread.streams.log.kafka.clients import Clients, dispose

Result = TypeVar("Result")

_OffsetSpec: Any = OffsetSpec  # its constructors have no types

TIMEOUT_S = 10
TRIES_BEFORE_ALARM = 6
# A client that met a broker in the middle of its restart may keep what it learned then, and so fail for ever.
STALE = (KafkaError.FENCED_LEADER_EPOCH, KafkaError._TIMED_OUT)
PROBLEMS = {
    KafkaError.UNKNOWN_TOPIC_OR_PART: "it does not exist",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "the right READ is missing",
}


class Admin:
    """Each question is one try, which may raise `KafkaException`."""

    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self._client: AdminClient | None = None
        self._made_at_losses = 0
        self._closed = 0  # clients so far

    def close(self) -> None:
        if self._client is not None:
            last_reference = [self._client]
            self._client = None
            self._closed += 1
            dispose(last_reference.clear)

    async def insist(self, attempt: Callable[[], Awaitable[Result]], alarm: str, what: str) -> Result:
        """Try until it succeeds."""
        await self._clients.connect()
        owner = object()
        tries = 0
        try:
            while True:
                try:
                    return await attempt()
                except KafkaException as error:
                    tries = 0 if self._clients.brokers.trouble else tries + 1
                    if tries >= TRIES_BEFORE_ALARM:
                        self._clients.alarms.ring(
                            alarm, f"The broker refuses to {what}: {error.args[0].name()}.", owner
                        )
                self._clients.report()
                await asyncio.sleep(min(0.1 * 2 ** min(tries, 4), 1.0))
        finally:
            self._clients.alarms.clear(alarm, owner)

    async def describe(self, topics: Sequence[str]) -> dict[str, Topic]:
        names = TopicCollection(list(topics))
        answers = await self._ask(lambda client: client.describe_topics(names, request_timeout=TIMEOUT_S))
        return {name: _topic(answer) for name, answer in answers.items()}

    async def bounds(self, topic: str, partition: int, *, uncommitted: bool = False) -> tuple[int, int]:
        isolation = IsolationLevel.READ_UNCOMMITTED if uncommitted else IsolationLevel.READ_COMMITTED
        [first] = await self._offsets(topic, [partition], _OffsetSpec.earliest(), isolation)
        [end] = await self._offsets(topic, [partition], _OffsetSpec.latest(), isolation)
        return first, end

    async def ends(self, topic: str, partitions: Sequence[int]) -> list[int]:
        return await self._offsets(topic, partitions, _OffsetSpec.latest(), IsolationLevel.READ_COMMITTED)

    async def _offsets(
        self, topic: str, partitions: Sequence[int], which: object, isolation: IsolationLevel
    ) -> list[int]:
        wanted = {TopicPartition(topic, partition): which for partition in partitions}
        options = {"isolation_level": isolation, "request_timeout": TIMEOUT_S}
        answers = await self._ask(lambda client: client.list_offsets(wanted, **options))
        return [self._result(answers[each]).offset for each in wanted]

    async def trim(self, topic: str, offset: int) -> None:
        wanted = [TopicPartition(topic, 0, offset)]
        await self._ask_one(lambda client: client.delete_records(wanted, request_timeout=TIMEOUT_S))

    async def describe_group(self, group: str) -> Any:
        return await self._ask_one(lambda client: client.describe_consumer_groups([group], request_timeout=TIMEOUT_S))

    async def _ask_one(self, request: Callable[[Any], dict[Any, Future[Any]]]) -> Any:
        [answer] = (await self._ask(request)).values()
        return self._result(answer)

    def _result(self, answer: Future[Any]) -> Any:
        error = answer.exception()
        if isinstance(error, KafkaException) and error.args[0].code() in STALE:
            self.close()
        return answer.result()

    async def _ask(self, request: Callable[[Any], dict[Any, Future[Any]]]) -> dict[Any, Future[Any]]:
        """Return once every future is done."""
        brokers = self._clients.brokers
        if self._made_at_losses != brokers.losses:
            self.close()
        if self._client is None:
            self._client = self._clients.make(AdminClient, {})
            self._made_at_losses = brokers.losses
        asked_at = brokers.losses, self._closed
        self._client.poll(0)  # renews its token
        answers = request(self._client)
        waiting = set(map(asyncio.wrap_future, answers.values()))
        for answer in waiting:
            answer.add_done_callback(lambda done: done.cancelled() or done.exception())  # the caller looks at it
        while waiting := (await asyncio.wait(waiting, timeout=0.25))[1]:
            self._clients.report()
            if asked_at != (brokers.losses, self._closed):
                raise KafkaException(KafkaError(KafkaError.BROKER_NOT_AVAILABLE))
        return answers


def _topic(answer: Future[Any]) -> Topic:
    try:
        topic = answer.result()
    except KafkaException as error:
        if problem := PROBLEMS.get(error.args[0].code()):
            return Topic(NO_TOPIC_ID, 0, problem)
        raise
    leaderless = [partition.id for partition in topic.partitions if partition.leader is None]
    problem = f"its partition {leaderless[0]} has no leader" if leaderless else ""
    return Topic(f"{topic.topic_id.get_least_significant_bits() % 2**48:012x}", len(topic.partitions), problem)
