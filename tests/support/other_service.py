"""A real broker made to look like a service that is not quite Apache Kafka, or is far away."""

import asyncio
import struct
from contextlib import closing, suppress

from tests.support.proxy import Proxy

PRODUCE, FETCH, METADATA, DESCRIBE_GROUPS, API_VERSIONS, DELETE_RECORDS = 0, 1, 3, 15, 18, 21
BEFORE_TOPIC_IDS = {METADATA: 9, FETCH: 12, PRODUCE: 8}


class OtherService(Proxy):
    """`newest` caps the version of each kind of request that is offered, and None hides the kind.

    `delay_of(kind, request)` gives the seconds for which an answer is held back.
    """

    def __init__(self, target_port):
        self.reset()
        super().__init__(target_port)

    def reset(self):
        self.newest = {}
        self.delay_of = lambda kind, request: 0

    async def _connect(self, from_client, to_client):
        with closing(to_client), suppress(OSError, EOFError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._target_port)
            asked = {}

            async def pass_requests():
                with closing(to_server):
                    while request := await _read_frame(from_client):
                        kind, version, number = struct.unpack_from(">hhi", request)
                        asked[number] = kind, version, self._loop.time() + self.delay_of(kind, request)
                        _write_frame(to_server, request)

            async def pass_answers():
                while answer := await _read_frame(from_server):
                    kind, version, due = asked.pop(int.from_bytes(answer[:4], signed=True))
                    await asyncio.sleep(due - self._loop.time())
                    _write_frame(to_client, self._offer(answer, version) if kind == API_VERSIONS else answer)

            await asyncio.gather(pass_requests(), pass_answers())

    def _offer(self, answer, version):
        if any(answer[4:6]):  # an error
            return answer
        is_compact = version >= 3
        start, size = (7, 7) if is_compact else (10, 6)
        count = int.from_bytes(answer[6:start]) - is_compact
        kept = []
        for at in range(start, start + size * count, size):
            kind, oldest, newest = struct.unpack_from(">hhh", answer, at)
            if (cap := self.newest.get(kind, newest)) is not None:
                kept.append(struct.pack(">hhh", kind, oldest, min(cap, newest)).ljust(size, b"\0"))
        length = (len(kept) + is_compact).to_bytes(start - 6)
        return answer[:6] + length + b"".join(kept) + answer[start + size * count :]


async def _read_frame(reader):
    return await reader.readexactly(int.from_bytes(await reader.readexactly(4)))


def _write_frame(writer, frame):
    writer.write(len(frame).to_bytes(4) + frame)
