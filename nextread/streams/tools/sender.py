"""Writes events and catalogue records to the input topics, as a publisher's own producer would."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from nextread.config.kafka import Kafka, Role
from nextread.events.articles import ArticleRecord, article_key
from nextread.streams.log.interface import Log

_ARTICLES_AT_A_TIME = 10_000


class Sender:
    """Each call returns once its records are durable. `partitions` is what `Log.open_topics` returns."""

    def __init__(self, log: Log, kafka: Kafka, partitions: dict[Role, int]) -> None:
        self._log = log
        self._kafka = kafka
        self._partitions = partitions
        self._turn = 0

    async def events(self, role: Role, values: Sequence[bytes], readers: NDArray[np.uint64]) -> None:
        """`readers` are hashes, 0 for none. A reader keeps to one partition, so their events stay in order."""
        turns = np.arange(self._turn, self._turn + len(values), dtype=np.uint64)
        targets = np.where(readers > 0, readers, turns) % np.uint64(self._partitions[role])
        self._turn += len(values)
        await self._log.append(self._kafka.topic(role), values, partitions=targets.tolist())

    async def articles(self, records: Sequence[ArticleRecord]) -> None:
        for start in range(0, len(records), _ARTICLES_AT_A_TIME):
            some = records[start : start + _ARTICLES_AT_A_TIME]
            values = list(map(msgspec.json.encode, some))
            await self._log.append(self._kafka.topic("articles"), values, keys=list(map(article_key, some)))
