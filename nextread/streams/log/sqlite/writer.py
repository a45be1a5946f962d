"""All writing, in one thread. The appends that wait while it writes share the next commit."""

import asyncio
import sqlite3
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

from nextread.streams.log.sqlite.database import Batch, Database
from nextread.streams.log.sqlite.upkeep import SLACK_BYTES, Upkeep

Result = TypeVar("Result")

MAX_GROUP = 100  # appends
_NO_ROOM = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")  # a quota gives the second


def lacks_room(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "") in _NO_ROOM


class Writer:
    """Each method makes one try, and raises `sqlite3.Error` or `OSError` if that fails."""

    def __init__(self, database: Database, upkeep: Upkeep, on_change: Callable[[], object]) -> None:
        self._database = database
        self._upkeep = upkeep
        self._on_change = on_change
        self._thread = ThreadPoolExecutor(1, "log")
        self._waiting: list[tuple[list[Batch], asyncio.Future[None]]] = []
        self._committing: asyncio.Task[None] | None = None
        self._unchecked_bytes = 0  # written since the room was checked
        self._has_written = False
        self.has_deleted = False  # since the last scrub

    def close(self) -> None:
        if self._committing:
            self._committing.cancel()
        self._thread.shutdown(cancel_futures=True)
        if self._has_written:  # SQLite would delete its write-ahead log as it is
            with suppress(sqlite3.Error, OSError):
                self._database.scrub()
        self._database.close()

    async def append(self, batches: list[Batch]) -> None:
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.append((batches, done))
        if not self._committing or self._committing.done():
            self._committing = asyncio.create_task(self._commit_all())
        await done

    async def _commit_all(self) -> None:
        while self._waiting:
            group = [(batches, done) for batches, done in self._waiting[:MAX_GROUP] if not done.cancelled()]
            del self._waiting[:MAX_GROUP]
            failure = None
            try:
                if group:
                    await self._run(partial(self._append, [batch for batches, _ in group for batch in batches]))
            except Exception as error:
                failure = error
            with suppress(sqlite3.Error):  # it must not make an append seem to have failed
                self._on_change()
            for done in (done for _, done in group if not done.cancelled()):
                if failure:
                    done.set_exception(failure)
                else:
                    done.set_result(None)

    def _append(self, batches: list[Batch]) -> None:
        self._database.append(batches)
        self._has_written = True
        self._unchecked_bytes += sum([len(batch.data) for batch in batches])
        if self._unchecked_bytes > SLACK_BYTES // 2:
            self._unchecked_bytes = 0
            with suppress(sqlite3.Error, OSError):  # the append has succeeded, and must not be repeated
                self._upkeep.check_room()

    async def check_room(self) -> None:
        await self._run(self._upkeep.check_room)

    async def expire(self, counted: Mapping[str, int]) -> None:
        for name, offset in (await self._run(partial(self._upkeep.expired, counted))).items():
            await self.trim(name, offset)

    async def trim(self, name: str, offset: int) -> None:
        """Appends go on between its steps."""
        self._has_written = True
        self.has_deleted = True
        while not await self._run(partial(self._database.trim_some, name, offset)):
            pass
        self._on_change()

    async def scrub(self) -> None:
        if await self._run(self._database.scrub):
            self.has_deleted = False

    async def _run(self, job: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._with_reserve, job)

    def _with_reserve(self, job: Callable[[], Result]) -> Result:
        while True:
            try:
                return job()
            except sqlite3.Error as error:
                if not lacks_room(error) or not self._upkeep.give_room():
                    raise
            with suppress(sqlite3.Error):
                self._database.checkpoint()  # so that the write-ahead log need not grow
