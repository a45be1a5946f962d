"""Kafka's record batches (format 2), built in one pass for many records.

aiokafka's builder costs a microsecond a record and compresses lz4 at its slowest level. Together that is more than
making the list.
"""

import struct
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cramjam
import numpy as np
from aiokafka.codec import snappy_encode
from aiokafka.record.util import calc_crc32c
from numpy.typing import NDArray

from nextread.events.texts import Joined, copy_span
from nextread.kernels.jit import inline, kernel
from nextread.streams.records import MAX_RECORD_BYTES

_FRAME = struct.Struct(">qiibI")  # base offset, length, leader epoch, magic, CRC of all that follows
_HEAD = struct.Struct(">hiqqqhii")  # codec, last offset delta, first and last time, producer id, epoch, sequence, count
_MAX_OVERHEAD = 24  # bytes that a record adds to its key and value


def _lz4(data: memoryview) -> Any:
    compressor = cramjam.lz4.Compressor(level=0, content_checksum=False, block_linked=False)  # as Kafka requires
    compressor.compress(bytes(data))
    return compressor.finish()


_CODECS: dict[str, tuple[int, Callable[[memoryview], Any]]] = {
    "none": (0, lambda data: data),
    "gzip": (1, lambda data: cramjam.gzip.compress(data, level=1)),
    "snappy": (2, lambda data: snappy_encode(bytes(data))),
    "lz4": (3, _lz4),
    "zstd": (4, lambda data: cramjam.zstd.compress(data, level=1)),
}


@inline
def _varint_size(value: int) -> int:
    size, rest = 1, (value << 1) ^ (value >> 63)
    while rest > 127:
        size, rest = size + 1, rest >> 7
    return size


@inline
def _put_varint(out: NDArray[np.uint8], at: int, value: int) -> int:
    rest = (value << 1) ^ (value >> 63)
    while rest > 127:
        out[at] = rest & 127 | 128
        at, rest = at + 1, rest >> 7
    out[at] = rest
    return at + 1


@kernel
def _write_records(
    rows: NDArray[np.int64],
    keys: NDArray[np.uint8],
    key_ends: NDArray[np.int64],
    values: NDArray[np.uint8],
    value_ends: NDArray[np.int64],
    out: NDArray[np.uint8],
) -> tuple[int, int]:
    """Write as many of `rows` as fit in a batch, at least one, and return their count and size. No key is null."""
    at = 0
    for count, row in enumerate(rows):
        key_size, value_size = key_ends[row + 1] - key_ends[row], value_ends[row + 1] - value_ends[row]
        if count and at + key_size + value_size + _MAX_OVERHEAD > MAX_RECORD_BYTES:
            return count, at
        size = 3 + _varint_size(count) + _varint_size(key_size) + key_size + _varint_size(value_size) + value_size
        at = _put_varint(out, at, size)
        out[at] = out[at + 1] = 0  # attributes, time delta
        at = _put_varint(out, _put_varint(out, at + 2, count), key_size if key_size else -1)
        at = _put_varint(out, copy_span(out, at, keys, key_ends[row], key_ends[row + 1]), value_size)
        at = _put_varint(out, copy_span(out, at, values, value_ends[row], value_ends[row + 1]), 0)  # no headers
    return len(rows), at


@kernel
def _hash_keys(keys: NDArray[np.uint8], ends: NDArray[np.int64], hashes: NDArray[np.int64]) -> None:
    """Murmur2, by which Kafka's own producer picks a key's partition. Records with no key take turns."""
    mask, factor = 0xFFFFFFFF, 0x5BD1E995
    for row in range(len(hashes)):
        start, end = ends[row], ends[row + 1]
        bits = 0x9747B28C ^ (end - start)
        for at in range(start, end, 4):
            word = 0
            for index in range(min(4, end - at)):
                word |= int(keys[at + index]) << 8 * index
            if end - at >= 4:
                word = word * factor & mask
                bits = (bits * factor ^ (word ^ word >> 24) * factor) & mask
            else:
                bits = (bits ^ word) * factor & mask
        bits = (bits ^ bits >> 13) * factor & mask
        hashes[row] = (bits ^ bits >> 15) & 0x7FFFFFFF if end > start else row


def _joined(items: Sequence[bytes] | Joined) -> Joined:
    return items if isinstance(items, Joined) else Joined.of(items)


def _seal(records: memoryview, count: int, compression: str) -> bytes:
    codec, compress = _CODECS[compression]
    now_ms = time.time_ns() // 1_000_000
    body = b"".join((_HEAD.pack(codec, count - 1, now_ms, now_ms, -1, -1, -1, count), compress(records)))
    return _FRAME.pack(0, len(body) + 9, -1, 2, calc_crc32c(body)) + body


def single(value: bytes, compression: str = "none") -> bytes:
    """A batch of one record with no key."""
    out, ends = np.empty(len(value) + _MAX_OVERHEAD, np.uint8), np.array([0, len(value)])
    data, nothing = np.frombuffer(value, np.uint8), np.zeros(2, np.int64)
    _, size = _write_records(nothing[:1], data, nothing, data, ends, out)
    return _seal(out.data[:size], 1, compression)


def keyed(
    keys: Sequence[bytes] | Joined, values: Sequence[bytes] | Joined, partitions: int, compression: str
) -> Iterator[dict[int, bytes]]:
    """Yield batches by partition, to be written one after the other. Records of one key keep their order."""
    (key_bytes, key_ends), (value_bytes, value_ends) = _joined(keys), _joined(values)
    targets = np.empty(len(key_ends) - 1, np.int64)
    _hash_keys(key_bytes, key_ends, targets)
    targets %= partitions
    left = {partition: (targets == partition).nonzero()[0] for partition in np.bincount(targets).nonzero()[0].tolist()}
    out = np.empty(len(key_bytes) + len(value_bytes) + _MAX_OVERHEAD * len(targets), np.uint8)
    while left:
        batches = {}
        for partition, rows in list(left.items()):
            count, size = _write_records(rows, key_bytes, key_ends, value_bytes, value_ends, out)
            batches[partition], left[partition] = _seal(out.data[:size], count, compression), rows[count:]
            if count == len(rows):
                del left[partition]
        yield batches
