"""Writing a snapshot. A forked child sees the state as it was and packs it, so lists wait only for the fork."""

import asyncio
import gc
import logging
import os
import secrets
import signal
import socket
import time
import traceback
import warnings
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from contextlib import aclosing, closing
from itertools import takewhile

import cramjam
import msgspec

from nextread.durations import wall_clock_ms
from nextread.streams.changelog.commit_state import CommitState
from nextread.streams.changelog.replica import Replica
from nextread.streams.context import Context
from nextread.streams.records import MAX_PIECE_BYTES, Chunk, Manifest

CHUNK_S = 300
RETRY_S = 60.0
logger = logging.getLogger("nextread")


async def write_snapshot(
    context: Context, replica: Replica, seal: Callable[[], None], partition: int | None = None
) -> None:
    """Write the shared snapshot, or a partition's. `seal` puts all of this worker's own work so far into commits."""
    committed = replica.committed
    started = time.monotonic()
    seal()
    try:
        manifest = await write_chunks(context, replica, partition=partition)
    except OSError as error:
        context.alarms.ring("snapshot_failed", f"No snapshot could be made, so the changelog grows: {error}.")
        await asyncio.sleep(RETRY_S)
        return
    # The engine was ahead by this worker's own commits, so the snapshot is true only if they count.
    await replica.until(lambda: all(committed.sequence(lease) >= at for lease, at in manifest.ahead.items()))
    await context.append(manifest)
    await replica.catch_up()
    context.alarms.clear("snapshot_failed")
    context.activity.incidents["snapshot"] += 1
    what = "a snapshot" if partition is None else f"partition {partition}'s snapshot"
    logger.info("Wrote %s of %.1f MB in %.1f s.", what, manifest.size / 1e6, time.monotonic() - started)


async def write_chunks(
    context: Context, replica: Replica, *, warm: bool = False, partition: int | None = None
) -> Manifest:
    """Write the state as it is now, and return the manifest that would make it count. All work must be sealed."""
    snapshot = secrets.randbits(63)
    at_ms = wall_clock_ms()
    committed = replica.committed
    position = committed.position
    covers_bytes = committed.bytes_since_snapshot if partition is None else committed.total_bytes
    left_out = len(committed.holders.snapshots)
    ahead = {lease: at for lease, at in replica.ahead.items() if lease in committed.leases}
    state = _shared_chunks(replica) if partition is None else _partition_chunks(replica, partition)
    count = 0
    size = 0
    async with aclosing(_compressed_in_child(state)) as chunks:
        async for data in chunks:
            await context.append(Chunk(snapshot, count, data, partition))
            count += 1
            size += len(data)
    return Manifest(snapshot, position, count, size, at_ms, ahead, warm, covers_bytes, partition, left_out)


def _shared_chunks(replica: Replica) -> Iterable[bytes]:
    yield from commit_state_chunks(replica.committed)
    yield from replica.engine.snapshot(replica.committed.holders.snapshots.keys())
    yield b""
    yield from replica.engine.save_weights()


def _partition_chunks(replica: Replica, partition: int) -> Iterable[bytes]:
    """The leases tell which of the later commits count."""
    committed = replica.committed
    yield from commit_state_chunks(CommitState(committed.origin, committed.position, committed.leases))
    yield from replica.engine.partitions.save(partition)


def commit_state_chunks(committed: CommitState) -> Iterable[bytes]:
    packed = msgspec.msgpack.encode(committed)
    yield from (packed[start : start + MAX_PIECE_BYTES] for start in range(0, len(packed), MAX_PIECE_BYTES))
    yield b""


def read_commit_state(chunks: Iterator[bytes]) -> CommitState:
    """Take the chunks that `commit_state_chunks` gave from the front of a snapshot."""
    return msgspec.msgpack.decode(b"".join(takewhile(bool, chunks)), type=CommitState)


def compress(chunk: bytes) -> bytes:
    return bytes(cramjam.zstd.compress(chunk, level=1))


def decompress(data: bytes) -> bytes:
    return bytes(cramjam.zstd.decompress(data))


def unpacked_chunks(manifest: Manifest, chunks: dict[int, bytes]) -> Iterator[bytes]:
    """A snapshot's chunks in order. Each leaves `chunks` as it is read, so that none is held twice."""
    return (decompress(chunks.pop(index)) for index in range(manifest.chunks))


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
