"""A backup's file: a line that names it, a byte of version, frames, and a checksum of all that.

A frame is four bytes of length and zstd data. The first is the `Header`, and the rest are a snapshot's chunks of the
engine.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO

import msgspec
from xxhash import xxh3_128

from nextread.disk import whole_file
from nextread.errors import UserError
from nextread.streams.changelog.commit_state import CommitState
from nextread.streams.changelog.snapshots import compress, decompress
from nextread.streams.records import FORMAT

MAGIC = b"nextread backup\n"
_CHECKSUM_BYTES = 16


class Header(msgspec.Struct):
    """What a restore must know without an engine."""

    at_ms: int
    committed: CommitState
    clocks: dict[str, int]  # the latest time of each site
    readers: int
    articles: int


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A `whole_file` that may take the place of an earlier backup, but of no other file."""
    try:
        if path.exists() and not (path.is_file() and MAGIC.startswith(_start(path))):
            raise UserError(f"{path} exists and is no backup, so it is left as it is. Name a new file.")
        with whole_file(path) as file:
            yield file
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(MAGIC))


def write(file: IO[bytes], header: Header, chunks: Iterable[bytes]) -> None:
    """The version is the changelog's, since the chunks are."""
    checksum = xxh3_128()
    frames = (len(data).to_bytes(4) + data for data in map(compress, chain([msgspec.msgpack.encode(header)], chunks)))
    for piece in chain([MAGIC, bytes([FORMAT])], frames):
        checksum.update(piece)
        file.write(piece)
    file.write(checksum.digest())


@contextmanager
def reading(path: Path) -> Iterator[tuple[Header, Iterator[bytes]]]:
    """Check the whole file first."""
    try:
        with path.open("rb") as file:
            frames = _frames(file, _check(file, path))
            yield msgspec.msgpack.decode(next(frames), type=Header), frames
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from None


def _check(file: IO[bytes], path: Path) -> int:
    """Return where the frames end."""
    if file.read(len(MAGIC)) != MAGIC:
        raise UserError(
            f"{path} is no backup. Give a file that `nextread backup` wrote, and unpack it if it is packed."
        )
    if (version := int.from_bytes(file.read(1))) > FORMAT:
        raise UserError(
            f"{path} is of format {version}, and this nextread reads only up to format {FORMAT}. Upgrade nextread."
        )
    end = file.seek(0, os.SEEK_END) - _CHECKSUM_BYTES
    checksum = xxh3_128()
    file.seek(0)
    while piece := file.read(min(end - file.tell(), 1 << 20)):
        checksum.update(piece)
    if file.read() != checksum.digest():
        raise UserError(f"{path} is cut short or damaged, so nothing was restored. Copy it again, or take another.")
    return end


def _frames(file: IO[bytes], end: int) -> Iterator[bytes]:
    file.seek(len(MAGIC) + 1)
    while file.tell() < end:
        yield decompress(file.read(int.from_bytes(file.read(4))))
