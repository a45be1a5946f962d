"""Many texts in one buffer. A Python object for each would cost more than the engine spends on its view."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from nextread.kernels.jit import inline, kernel, mix
from nextread.kernels.structs import Bytes, Longs

_SHORT, _STR8, _ARRAY16, _ARRAY32 = 0xA0, 0xD9, 0xDC, 0xDD  # MessagePack's first bytes
_BIN32 = 0xC6
_LONG_HEAD = 5  # such a byte, and a length in four
_BINARIES = msgspec.msgpack.Decoder(list[bytes])
_LIST = msgspec.msgpack.Decoder(list[str])


class Joined(NamedTuple):
    """Many byte strings in one buffer. Number i runs from `ends[i]` to `ends[i + 1]`."""

    data: Bytes
    ends: Longs

    @classmethod
    def of(cls, items: Sequence[bytes]) -> Self:
        ends = np.zeros(len(items) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, items), np.int64, len(items)), out=ends[1:])
        return cls(np.frombuffer(bytearray().join(items), np.uint8), ends)

    def split(self) -> list[bytes]:
        """By way of MessagePack, whose decoder makes the objects faster than slicing does."""
        count = len(self.ends) - 1
        packed = np.empty(_LONG_HEAD * (count + 1) + self.ends[-1] - self.ends[0], np.uint8)
        _pack_binaries(self.data, self.ends, packed)
        return _BINARIES.decode(packed.data)


class Texts:
    """The items of a MessagePack array of strings, so that one call makes them from a list, or a list from them."""

    __slots__ = ("items",)

    def __init__(self, items: Joined) -> None:
        self.items = items

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        return cls.unpack(msgspec.msgpack.encode(texts))

    def __len__(self) -> int:
        return len(self.items.ends) - 1

    def __getitem__(self, code: int | np.integer) -> str:
        data, ends = self.items
        return msgspec.msgpack.decode(data.data[ends[code] : ends[code + 1]], type=str)

    def __iter__(self) -> Iterator[str]:
        return iter(self.tolist())

    def tolist(self, codes: NDArray[np.integer] | None = None) -> list[str]:
        return _LIST.decode((self if codes is None else self.take(codes)).pack())

    def take(self, codes: NDArray[np.integer]) -> "Texts":
        return Texts(self._gather(codes, bare=False))

    def encoded(self, codes: NDArray[np.integer]) -> Joined:
        """Return some of the texts in UTF-8."""
        return self._gather(codes, bare=True)

    def _gather(self, codes: NDArray[np.integer], *, bare: bool) -> Joined:
        data, starts = self.items
        codes = codes.astype(np.int64)
        ends = np.zeros(len(codes) + 1, np.int64)
        _add_up_sizes(data, starts, codes, bare, ends)
        _copy_texts(data, starts, codes, out := np.empty(ends[-1], np.uint8), ends)
        return Joined(out, ends)

    @classmethod
    def join(cls, parts: Sequence["Texts"]) -> Self:
        """Each part starts with the empty text, and so does the whole, but only once."""
        data = [np.array([_SHORT], np.uint8)]
        ends = [np.arange(2)]
        size = 1
        for part in parts:
            data.append(part.items.data[1:])
            ends.append(part.items.ends[2:] + (size - 1))
            size += len(data[-1])
        return cls(Joined(np.concatenate(data), np.concatenate(ends)))

    def pack(self) -> bytes:
        return b"".join((bytes([_ARRAY32]), len(self).to_bytes(4), self.items.data.data))

    @classmethod
    def unpack(cls, packed: bytes | memoryview) -> Self:
        head = {_ARRAY16: 3, _ARRAY32: 5}.get(packed[0], 1)
        count = int.from_bytes(packed[1:head]) if head > 1 else packed[0] & 15
        data = np.frombuffer(bytearray(packed), np.uint8, offset=head)
        ends = np.zeros(count + 1, np.int64)
        _find_ends(data, ends)
        return cls(Joined(data, ends))


@inline
def _head_size(first: int) -> int:
    return 1 if first < _STR8 else 1 + (1 << first - _STR8)


@inline
def span(data: Bytes, ends: Longs, code: int) -> tuple[int, int]:
    """Return where a text's UTF-8 lies in the data of `Texts.items`."""
    start = ends[np.uint64(code)]
    return start + _head_size(data[np.uint64(start)]), ends[np.uint64(code + 1)]


@inline
def copy_span(out: Bytes, at: int, source: Bytes | bytes, start: int, end: int) -> int:
    """Return the place in `out` after the copy."""
    for offset in range(np.uint64(end - start)):  # unsigned, so that the loop is vectorised
        out[np.uint64(at) + offset] = source[np.uint64(start) + offset]
    return at + end - start


@inline
def hash_bytes(key: int, data: Bytes, start: int, end: int) -> int:
    for first in range(start, end, 8):
        word = 0
        for at in range(first, min(first + 8, end)):
            word = word << 8 | data[np.uint64(at)]
        key = mix(key, word)
    return mix(key, end - start)


@inline
def _put_long_head(out: Bytes, at: int, kind: int, length: int) -> int:
    out[at] = kind
    for byte in range(1, _LONG_HEAD):
        out[at + byte] = length >> 8 * (_LONG_HEAD - 1 - byte) & 0xFF
    return at + _LONG_HEAD


@kernel
def _pack_binaries(data: Bytes, ends: Longs, out: Bytes) -> None:
    at = _put_long_head(out, 0, _ARRAY32, len(ends) - 1)
    for item in range(len(ends) - 1):
        at = _put_long_head(out, at, _BIN32, ends[item + 1] - ends[item])
        at = copy_span(out, at, data, ends[item], ends[item + 1])


@kernel
def _find_ends(data: Bytes, ends: Longs) -> None:
    at = 0
    for code in range(1, len(ends)):
        head = _head_size(data[at])
        size = data[at] - _SHORT if head == 1 else 0
        for byte in range(at + 1, at + head):
            size = size << 8 | data[byte]
        at += head + size
        ends[code] = at


@kernel
def _add_up_sizes(data: Bytes, starts: Longs, codes: Longs, bare: bool, ends: Longs) -> None:
    for at, code in enumerate(codes):
        start, end = span(data, starts, code)
        ends[at + 1] = ends[at] + end - (start if bare else starts[code])


@kernel
def _copy_texts(data: Bytes, starts: Longs, codes: Longs, out: Bytes, ends: Longs) -> None:
    for at, code in enumerate(codes):
        copy_span(out, ends[at], data, starts[code + 1] - (ends[at + 1] - ends[at]), starts[code + 1])
