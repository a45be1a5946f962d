"""Carries a stream of values, numpy arrays among them, in chunks that each fit a Kafka record."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

CHUNK_BYTES = 480_000
_ARRAY = 1
_PREFIX = 8


def _encode_array(array: Any) -> msgspec.msgpack.Ext:
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return msgspec.msgpack.Ext(_ARRAY, file.getvalue())


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_encode_array)
_DECODER = msgspec.msgpack.Decoder(ext_hook=lambda _code, data: np.load(io.BytesIO(data), allow_pickle=False))


def to_chunks(values: Iterable[Any]) -> Iterator[bytes]:
    pending = bytearray()
    for value in values:
        encoded = _ENCODER.encode(value)
        pending += len(encoded).to_bytes(_PREFIX, "little")
        pending += encoded
        while len(pending) >= CHUNK_BYTES:
            yield bytes(pending[:CHUNK_BYTES])
            del pending[:CHUNK_BYTES]
    if pending:
        yield bytes(pending)


def from_chunks(chunks: Iterable[bytes]) -> Iterator[Any]:
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        while len(pending) >= (end := _PREFIX + int.from_bytes(pending[:_PREFIX], "little")):
            yield _DECODER.decode(pending[_PREFIX:end])
            del pending[:end]
    if pending:
        raise ValueError(f"the stream ends {len(pending)} bytes into a value")
