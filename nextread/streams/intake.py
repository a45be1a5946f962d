"""Records that reach the worker itself, as over HTTP, on their way to an input topic."""

import asyncio
import time
from collections.abc import Sequence

from nextread.errors import Unavailable
from nextread.streams.log.interface import Log

GAP_S = 0.005  # between two writes, which cost as much for one record as for hundreds
LOOK_S = 0.5  # at a write that is slow, for a reason to give it up
PATIENCE_S = 10.0
MAX_WAITING_BYTES = 64_000_000


class Intake:
    """Appends to one topic for callers who cannot wait long. Those who come during a write share the next."""

    def __init__(self, log: Log, topic: str) -> None:
        self._log = log
        self._topic = topic
        self._values: list[bytes] = []
        self._keys: list[bytes] = []
        self._size = 0
        self._callers: list[asyncio.Future[str]] = []  # each gets the reason why its records were not stored, or ""
        self._writing: asyncio.Task[None] | None = None

    async def append(self, values: Sequence[bytes], keys: Sequence[bytes] | None) -> None:
        if keys is not None and len(keys) != len(values):
            raise ValueError(f"there are {len(keys)} keys for {len(values)} values")
        if refusal := self._log.refusal(self._topic):
            raise Unavailable(refusal)
        if self._size > MAX_WAITING_BYTES:
            raise Unavailable(f"Records come faster than {self._log.name} takes them.")
        self._values += values
        self._keys += keys or [b""] * len(values)
        self._size += sum(map(len, values))
        self._callers.append(answer := asyncio.get_running_loop().create_future())
        if not self._writing or self._writing.done():
            self._writing = asyncio.create_task(self._write_all())
        if refusal := await answer:
            raise Unavailable(refusal)

    async def finish(self) -> None:
        """Give the callers who wait a moment to get their answers."""
        if self._writing:
            await asyncio.wait([self._writing], timeout=1)

    async def _write_all(self) -> None:
        while callers := self._callers:
            started = time.monotonic()
            values = self._values
            keys = self._keys
            self._callers = []
            self._values = []
            self._keys = []
            self._size = 0
            refusal = self._log.refusal(self._topic) or await self._write(values, keys)
            for answer in callers:
                if not answer.cancelled():
                    answer.set_result(refusal)
            await asyncio.sleep(started + GAP_S - time.monotonic())

    async def _write(self, values: list[bytes], keys: list[bytes]) -> str:
        """Return why the records may not be stored, or "" if they are."""
        deadline = time.monotonic() + PATIENCE_S
        write = asyncio.create_task(self._log.append(self._topic, values, keys=keys))
        try:
            while not (await asyncio.wait([write], timeout=LOOK_S))[0]:
                if refusal := self._log.refusal(self._topic):
                    return refusal
                if time.monotonic() > deadline:
                    return f"{self._log.name} has not confirmed a write to {self._topic} in {PATIENCE_S:.0f} s."
            error = write.exception()
            return f"The write to {self._topic} failed: {error}" if error else ""
        finally:
            write.cancel()
