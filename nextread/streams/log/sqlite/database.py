"""The file's tables, and all that is done to them. A row is a batch of records, and each topic has a table of rows.

An append is a single statement, and triggers give it its offsets. The writer's thread must win back the GIL after each
call, which takes milliseconds while the event loop is busy.
"""

import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import cramjam
import msgspec

from nextread.errors import UserError
from nextread.streams.log.partition import Records, longs

VERSION = 1
PAGE_BYTES = 4096
MAX_PAGES = 2**32 - 2  # the most that SQLite allows
STEP_BYTES = 500_000  # about the most that is fetched, or deleted, at a time
LOCKED_S = 10.0

_PRAGMAS = f"""
PRAGMA page_size = {PAGE_BYTES};
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
"""
_SCHEMA = (
    "CREATE TABLE topics (number INTEGER PRIMARY KEY, name TEXT UNIQUE, id TEXT, first INT, next INT, size INT)",
    "CREATE TABLE filler (zeros BLOB)",
    "CREATE VIEW appends (topic, count, at_ms, data) AS SELECT '', 0, 0, x''",
    f"PRAGMA user_version = {VERSION}",
)
_TOPIC_SCHEMA = (
    "CREATE TABLE batches_{0} (next INTEGER PRIMARY KEY, count INT, at_ms INT, data BLOB)",
    """CREATE TRIGGER append_{0} INSTEAD OF INSERT ON appends
    WHEN NEW.topic = (SELECT name FROM topics WHERE number = {0}) BEGIN
        UPDATE topics SET next = next + NEW.count, size = size + length(NEW.data) WHERE number = {0};
        INSERT INTO batches_{0} SELECT next, NEW.count, NEW.at_ms, NEW.data FROM topics WHERE number = {0};
    END""",
)
_COLUMNS = msgspec.msgpack.Decoder(tuple[list[bytes | None], list[bytes | None] | None])


class StoredTopic(NamedTuple):
    """A row of `topics`."""

    number: int
    name: str
    id: str
    first: int
    end: int
    size: int  # in bytes, as stored


class Batch(NamedTuple):
    """Records of one time, packed for a row."""

    topic: str
    records: int
    at_ms: int
    data: bytes


def pack(topic: str, values: Sequence[bytes | None], keys: Sequence[bytes | None] | None, at_ms: int) -> list[Batch]:
    """Many records become several batches, since a batch is fetched and deleted whole."""
    columns = msgspec.msgpack.encode((values, keys and [key or None for key in keys]))
    if len(columns) <= STEP_BYTES or len(values) == 1:
        return [Batch(topic, len(values), at_ms, bytes(cramjam.lz4.compress_block(columns)))]
    step = max(len(values) * STEP_BYTES // (2 * len(columns)), 1)
    parts = (slice(start, start + step) for start in range(0, len(values), step))
    return [batch for part in parts for batch in pack(topic, values[part], keys and keys[part], at_ms)]


def _unpack(data: bytes, last: int) -> tuple[list[bytes | None], list[bytes | None]]:
    """The values and keys of a batch's `last` records."""
    values, keys = _COLUMNS.decode(memoryview(cramjam.lz4.decompress_block(data)))
    return values[-last:], keys[-last:] if keys else [None] * last


class Database:
    """One connection, for one thread at a time. A write is on the disk when its method returns."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sql = sqlite3.connect(path, timeout=LOCKED_S, isolation_level=None, check_same_thread=False)
        self._sql.executescript(f"{_PRAGMAS} PRAGMA max_page_count = {MAX_PAGES};")
        if (version := self._pragma("user_version")) > VERSION:
            self.close()
            raise UserError(
                f"{path} is of format {version}, and this nextread reads only up to format {VERSION}. Upgrade nextread."
            )

    def close(self) -> None:
        self._sql.close()

    def create(self, names: Sequence[str]) -> None:
        """Create the topics that are missing."""
        with self._transaction():
            for statement in () if self._pragma("user_version") else _SCHEMA:
                self._sql.execute(statement)
            for name in sorted(set(names) - self.topics().keys()):
                added = self._sql.execute(
                    "INSERT INTO topics VALUES (NULL, ?, ?, 0, 0, 0)", (name, secrets.token_hex(6))
                )
                for statement in _TOPIC_SCHEMA:
                    self._sql.execute(statement.format(added.lastrowid))

    @property
    def is_new(self) -> bool:
        return not self._pragma("user_version")

    def topics(self) -> dict[str, StoredTopic]:
        return {row[1]: StoredTopic._make(row) for row in self._sql.execute("SELECT * FROM topics")}

    def append(self, batches: Sequence[Batch]) -> None:
        """Write all of them or none. Their topics must exist."""
        rows = ", ".join(["(?, ?, ?, ?)"] * len(batches))
        self._sql.execute(f"INSERT INTO appends VALUES {rows}", list(chain.from_iterable(batches)))

    def fetch(self, topic: StoredTopic, offset: int) -> Records:
        """The next records from `offset` on. They begin later if that one has been deleted."""
        records = Records()
        size = 0
        query = f"SELECT * FROM batches_{topic.number} WHERE next > ? ORDER BY next"
        with closing(self._sql.execute(query, (offset,))) as rows:
            for end, count, at_ms, data in rows:
                wanted = min(count, end - offset)
                values, keys = _unpack(data, wanted)
                records.extend(Records(longs(range(end - wanted, end)), longs([at_ms]) * wanted, keys, values))
                size += sum(map(len, filter(None, values))) + wanted
                if size >= STEP_BYTES:
                    break
        return records

    def expired_below(self, topic: StoredTopic, limit: int, before_ms: int, kept_bytes: int) -> int:
        """The end of the batches below `limit` that are older than `before_ms`, or make the topic too large."""
        below = topic.first
        size = topic.size
        with closing(self._oldest(topic, limit)) as rows:
            for end, at_ms, batch_size in rows:
                if at_ms >= before_ms and size <= kept_bytes:
                    break
                below = end
                size -= batch_size
        return below

    def trim_some(self, name: str, offset: int) -> bool:
        """Delete some of the records below `offset`, and return whether they are all gone.

        The zeros that replace them pass through the write-ahead log, which must stay small.
        """
        with self._transaction():
            topic = self.topics()[name]
            offset = min(offset, topic.end)
            if offset <= topic.first:
                return True
            table = f"batches_{topic.number}"
            first = topic.first
            freed = 0
            with closing(self._oldest(topic, offset)) as rows:
                while freed < STEP_BYTES and (row := rows.fetchone()):
                    first = row[0]
                    freed += row[2]
            if first == topic.end:  # this also clears what moved rows have left behind in the table's last page
                self._sql.execute(f"DELETE FROM {table}")
            elif freed:
                self._sql.execute(f"DELETE FROM {table} WHERE next <= ?", (first,))
            else:
                freed = self._cut_first_batch(topic, offset)
                first = offset
            self._sql.execute("UPDATE topics SET first = ?, size = size - ? WHERE name = ?", (first, freed, name))
        return first == offset

    def _cut_first_batch(self, topic: StoredTopic, offset: int) -> int:
        table = f"batches_{topic.number}"
        [(end, data)] = self._sql.execute(f"SELECT next, data FROM {table} ORDER BY next LIMIT 1")
        rest = bytes(cramjam.lz4.compress_block(msgspec.msgpack.encode(_unpack(data, end - offset))))
        self._sql.execute(f"UPDATE {table} SET count = ?, data = ? WHERE next = ?", (end - offset, rest, end))
        return len(data) - len(rest)

    def _oldest(self, topic: StoredTopic, limit: int) -> sqlite3.Cursor:
        query = f"SELECT next, at_ms, length(data) FROM batches_{topic.number} WHERE next <= ? ORDER BY next"
        return self._sql.execute(query, (limit,))

    def checkpoint(self, mode: str = "RESTART") -> bool:
        """Move the write-ahead log into the file, so that it is written from its start again. False if it is in use."""
        [(busy, _, _)] = self._sql.execute(f"PRAGMA wal_checkpoint({mode})")
        return not busy

    def scrub(self) -> bool:
        """Overwrite the write-ahead log, which has copies of deleted records, and empty it. False if it is in use."""
        if not self.checkpoint():
            return False
        size = self.wal_bytes()
        with self._transaction():
            self._sql.executemany("INSERT INTO filler VALUES (zeroblob(?))", _shares(size))
            self._sql.execute("DELETE FROM filler")
        return self.checkpoint("TRUNCATE")

    def wal_bytes(self) -> int:
        return Path(f"{self._path}-wal").stat().st_size

    def unused_bytes(self) -> int:
        """Deleted records leave pages in the file, which later ones take."""
        return self._pragma("freelist_count") * PAGE_BYTES

    def growth_bytes(self) -> int:
        """By how much SQLite would let the file grow."""
        return (self._pragma("max_page_count") - self._pragma("page_count")) * PAGE_BYTES

    def _pragma(self, name: str) -> int:
        [(value,)] = self._sql.execute(f"PRAGMA {name}")
        return int(value)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._sql.execute("BEGIN IMMEDIATE")
        with self._sql:
            yield


def _shares(size: int) -> list[tuple[int]]:
    return [(min(STEP_BYTES, size - start),) for start in range(0, size, STEP_BYTES)]
