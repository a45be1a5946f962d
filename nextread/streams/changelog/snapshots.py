"""Writing a snapshot. A forked child sees the state as it was and packs it, so lists wait only for the fork."""

import asyncio
import gc
import os
import secrets
import signal
import socket
import traceback
import warnings
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, closing

import cramjam
import msgspec

from nextread.streams.changelog.commit_state import CommitState
from nextread.streams.changelog.replica import Replica
from nextread.streams.context import Context, now_ms
from nextread.streams.records import MAX_PIECE_BYTES, Chunk, Manifest

CHUNK_S = 300


async def write_chunks(context: Context, replica: Replica, *, warm: bool = False) -> Manifest:
    """Write the state as it is now, and return the manifest that would make it count. All work must be sealed."""
    snapshot = secrets.randbits(63)
    at_ms = now_ms()
    position = replica.committed.position
    covers_bytes = replica.committed.bytes_since_snapshot
    ahead = {lease: at for lease, at in replica.ahead.items() if lease in replica.committed.leases}
    count = 0
    size = 0
    async with aclosing(_compressed_in_child(_chunks(replica))) as chunks:
        async for data in chunks:
            await context.append(Chunk(snapshot, count, data))
            count += 1
            size += len(data)
    return Manifest(snapshot, position, count, size, at_ms, ahead, warm, covers_bytes)


def _chunks(replica: Replica) -> Iterable[bytes]:
    yield from commit_state_chunks(replica.committed)
    yield from replica.engine.snapshot()
    yield b""
    yield from replica.engine.save_weights()


def commit_state_chunks(committed: CommitState) -> Iterable[bytes]:
    packed = msgspec.msgpack.encode(committed)
    yield from (packed[start : start + MAX_PIECE_BYTES] for start in range(0, len(packed), MAX_PIECE_BYTES))
    yield b""


def compress(chunk: bytes) -> bytes:
    return bytes(cramjam.zstd.compress(chunk, level=1))


async def _compressed_in_child(chunks: Iterable[bytes]) -> AsyncGenerator[bytes]:
    """Raises `OSError` if there is no memory to fork, or the child dies."""
    ours, theirs = socket.socketpair()
    with theirs, warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the child takes no lock
        if not (child := os.fork()):
            _serve_chunks(chunks, theirs.fileno())
    try:
        stream, link = await asyncio.open_connection(sock=ours, limit=MAX_PIECE_BYTES)  # which now owns the socket
        with closing(link):
            while True:
                async with asyncio.timeout(CHUNK_S):
                    data = await stream.readexactly(int.from_bytes(await stream.readexactly(4)))
                if not data:
                    return
                yield data
    except (asyncio.IncompleteReadError, TimeoutError):
        raise OSError("the process that copies the state has died or hangs, perhaps for lack of memory") from None
    finally:
        os.kill(child, signal.SIGKILL)
        asyncio.get_running_loop().run_in_executor(None, os.waitpid, child, 0)


def _serve_chunks(chunks: Iterable[bytes], descriptor: int) -> None:
    try:
        gc.disable()  # it would touch, and so copy, every page that holds an object
        signal.set_wakeup_fd(-1)
        # The sockets must not outlive a parent that is killed.
        os.closerange(3, descriptor)
        os.closerange(descriptor + 1, os.sysconf("SC_OPEN_MAX"))
        os.nice(10)
        with open(descriptor, "wb") as pipe:
            for chunk in chunks:
                data = compress(chunk)
                pipe.write(len(data).to_bytes(4) + data)
            pipe.write(bytes(4))
    except ConnectionError:
        pass
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(0)
