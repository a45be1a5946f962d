"""Retention, and the room that the log needs to shrink: a changelog is trimmed only after a snapshot is written."""

import time
from collections.abc import Mapping

from nextread.config.kafka import ROLES, Kafka, Role
from nextread.durations import DAY_MS
from nextread.streams.log.partition import source_name
from nextread.streams.log.sqlite.database import Database
from nextread.streams.log.sqlite.folder import Folder

WAL_BYTES = 6_000_000  # SQLite empties its write-ahead log at 4 MB
WORK_BYTES = 4_000_000  # for the views, lists and commits of events that were acknowledged
SLACK_BYTES = 2_000_000  # for what is written between two checks
_OUTPUTS: tuple[Role, ...] = ("recommendations", "metrics", "rejected")  # which the worker does not read
_WITHOUT_READERS: tuple[Role, ...] = ("articles", "metrics")


class Upkeep:
    """All its methods run in the writer's thread."""

    def __init__(self, kafka: Kafka, folder: Folder, database: Database) -> None:
        self.short_of_room = False
        self._kafka = kafka
        self._folder = folder
        self._database = database

    def expired(self, counted: Mapping[str, int]) -> dict[str, int]:
        """The offset below which each topic's records can go. What the worker has not counted always stays."""
        topics = self._database.topics()
        now_ms = time.time_ns() // 1_000_000
        kept_bytes = 0 if self.short_of_room else self._kafka.data_topic_bytes
        ends = {}
        for role in ROLES:
            if role != "changelog" and (topic := topics.get(self._kafka.topic(role))):
                limit = topic.end if role in _OUTPUTS else counted.get(source_name(topic.name, 0, topic.id), 0)
                before_ms = now_ms - (7 * DAY_MS if role in _WITHOUT_READERS else DAY_MS)
                if (end := self._database.expired_below(topic, limit, before_ms, kept_bytes)) > topic.first:
                    ends[topic.name] = end
        return ends

    def check_room(self) -> None:
        """Set `short_of_room`. The changelog holds the whole state, so it stands in for the next snapshot's size."""
        changelog = self._database.topics().get(self._kafka.topic("changelog"))
        growth = WORK_BYTES + (changelog.size if changelog else 0) - self._database.unused_bytes()
        wanted = WAL_BYTES + max(growth, 0)
        slack = SLACK_BYTES * (2 if self.short_of_room else 1)  # or the alarm would come and go with each write
        reserved = self._folder.reserved_bytes()
        self.short_of_room = (
            self._folder.free_bytes() + reserved < wanted + slack or self._database.growth_bytes() < growth + slack
        )
        if not self.short_of_room and not wanted <= reserved <= wanted + 2 * SLACK_BYTES:
            self._folder.reserve(wanted + SLACK_BYTES // 2)

    def give_room(self) -> bool:
        """After a write has failed, let go of some of the reserve. False if there is none left."""
        self.short_of_room = True
        if reserved := self._folder.reserved_bytes():
            self._folder.reserve(max(reserved - SLACK_BYTES, 0))
        return bool(reserved)
