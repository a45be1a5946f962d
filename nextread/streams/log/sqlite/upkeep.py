"""Retention, and the room that the log needs to shrink: a changelog is trimmed only after a snapshot is written."""

from collections.abc import Mapping

from nextread.config.kafka import ROLES, Kafka, Role
from nextread.durations import DAY_MS, wall_clock_ms
from nextread.streams.log.partition import source_name
from nextread.streams.log.sqlite.database import Database
from nextread.streams.log.sqlite.folder import Folder

WAL_BYTES = 5_000_000  # SQLite empties its write-ahead log at 4 MB. The reserve has room for a second
WORK_BYTES = 4_000_000  # for the views, lists and commits of events that were acknowledged
SLACK_BYTES = 2_000_000  # for what is written between two checks
_OUTPUTS: tuple[Role, ...] = ("recommendations", "metrics", "figures", "rejected")  # which the worker does not read
_WITHOUT_READERS: tuple[Role, ...] = ("articles", "metrics", "figures")


class Upkeep:
    """All its methods run in the writer's thread."""

    def __init__(self, kafka: Kafka, folder: Folder, database: Database) -> None:
        self.short_of_room = False  # so every record that can go should
        self.full = False  # so new events are refused
        self._kafka = kafka
        self._folder = folder
        self._database = database

    def expired(self, counted: Mapping[str, int]) -> dict[str, int]:
        """The offset below which each topic's records can go. What the worker has not counted always stays."""
        topics = self._database.topics()
        now_ms = wall_clock_ms()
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
        """The changelog holds the whole state, so it stands in for the size of the next snapshot."""
        changelog = self._database.topics().get(self._kafka.topic("changelog"))
        growth = WORK_BYTES + (changelog.size if changelog else 0) - self._database.unused_bytes()
        wanted = WAL_BYTES + max(growth, 0)
        reserved = self._folder.reserved_bytes()
        wal_growth = max(WAL_BYTES - self._database.wal_bytes(), 0)
        on_disk = self._folder.free_bytes() + reserved - wal_growth - wanted
        spare = min(on_disk, self._database.growth_bytes() - growth)
        self.full = spare < SLACK_BYTES * (2 if self.full else 1)  # or the alarm would come and go with each write
        self.short_of_room = self.full or spare + max(-growth, 0) < 4 * SLACK_BYTES
        if not self.full and not wanted <= reserved <= wanted + SLACK_BYTES // 2:
            self._folder.reserve(wanted + SLACK_BYTES // 4)

    def give_room(self) -> bool:
        """After a write has failed, let go of some of the reserve. False if there is none left."""
        self.short_of_room = True
        self.full = True
        if reserved := self._folder.reserved_bytes():
            self._folder.reserve(max(reserved - SLACK_BYTES, 0))
        return bool(reserved)
