"""A batch of views as columns: what every source gives and the engine takes."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

# Kinds of row. The last three are no views: they change what is kept of the reader, on every site if `site` is empty.
IMPRESSION, CLICK, FORGET, REFUSE, ALLOW = range(5)
# Flags: the view carries the reader's consent; its article is known only by its URL.
CONSENTED, BY_URL = 1, 2

TEXT_FIELDS = ("site", "reader", "article", "category", "url", "title")
CONTEXT_FIELDS = ("device", "os", "region", "referrer")

VIEW = np.dtype(
    [
        *((name, "<i4") for name in TEXT_FIELDS),  # indexes into the batch's texts; 0 is the empty text
        ("ts", "<i8"),
        ("position", "<u8"),  # unique to the source record; a list's id is a keyed hash of it
        ("reader_key", "<u8"),  # `reader_key` of the reader; 0 is anonymous
        ("event", "<u8"),  # `text_key` of the event id; 0 is none
        ("list", "<u8"),  # `text_key` of the id of the list that was clicked; 0 is none
        ("context", "u1", len(CONTEXT_FIELDS)),  # `context_code` of each
        ("kind", "u1"),
        ("flags", "u1"),
        ("partition", "<u2"),  # of the `views` topic; 0 in a replay
    ]
)


def text_key(text: str) -> int:
    return xxh3_64_intdigest(text.encode()) if text else 0


def reader_key(reader: str, key: int) -> int:
    """The only form in which a reader is stored. `key` is the deployment's own."""
    return xxh3_64_intdigest(reader.encode(), key) if reader else 0


def context_code(value: str) -> int:
    """One of 255 buckets, so that no flood of values can grow the counts; 0 is unknown."""
    return zlib.crc32(value.encode()) % 255 + 1 if value else 0


def text_codes(rows: NDArray[np.void]) -> NDArray[np.int32]:
    """The text fields of contiguous `rows` as one writable matrix."""
    return rows.view(np.int32).reshape(len(rows), VIEW.itemsize // 4)[:, : len(TEXT_FIELDS)]


@dataclass(slots=True)
class Views:
    """`rows` is contiguous and has the type `VIEW`. `texts` starts with the empty text, which it holds only once."""

    rows: NDArray[np.void]
    texts: list[str]

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def of(cls, records: Sequence[dict[str, Any]]) -> Self:
        """Build a small batch from valid fields, named as in `VIEW` and `CONTEXT_FIELDS`."""
        rows, codes = np.zeros(len(records), VIEW), {"": 0}
        for row, record in zip(rows, records, strict=True):
            for name, value in {"site": "default", **record}.items():
                if name in TEXT_FIELDS:
                    row[name] = codes.setdefault(value, len(codes))
                elif name in CONTEXT_FIELDS:
                    row["context"][CONTEXT_FIELDS.index(name)] = context_code(value)
                else:
                    row[name] = text_key(value) if name in ("event", "list") else value
        return cls(rows, list(codes))

    def column(self, name: str) -> list[str]:
        return list(map(self.texts.__getitem__, self.rows[name].tolist()))

    def key_readers(self, key: int) -> None:
        """Fill `reader_key` from the readers' ids."""
        readers = self.column("reader")
        keys = (xxh3_64_intdigest(reader.encode(), key) if reader else 0 for reader in readers)
        self.rows["reader_key"] = np.fromiter(keys, np.uint64, len(readers))

    def take(self, which: NDArray[np.integer] | NDArray[np.bool_] | slice) -> "Views":
        """Some of the rows, sharing this batch's texts."""
        if isinstance(which, slice):
            return Views(self.rows[which], self.texts)
        # On a structured array these are many times faster than indexing.
        return Views(self.rows.compress(which) if which.dtype == bool else self.rows.take(which), self.texts)

    @classmethod
    def join(cls, batches: Sequence["Views"]) -> "Views":
        if len(batches) == 1:
            return batches[0]
        rows = np.frombuffer(bytearray().join(batch.rows.data.cast("B") for batch in batches if len(batch)), VIEW)
        texts, shifts = [""], []
        for batch in batches:
            shifts.append(len(texts) - 1)
            texts += batch.texts[1:]
        codes = text_codes(rows)
        codes += np.repeat(np.array(shifts, np.int32), [len(batch) for batch in batches])[:, None] * (codes > 0)
        return cls(rows, texts)

    def pack(self) -> bytes:
        """The rows, with only the texts that they use."""
        rows = np.frombuffer(bytearray(self.rows.tobytes()), VIEW)
        codes, used = text_codes(rows), np.zeros(len(self.texts), np.bool_)
        used[codes] = used[0] = True
        codes[:] = (used.cumsum() - 1)[codes]
        return msgspec.msgpack.encode((rows.tobytes(), list(map(self.texts.__getitem__, used.nonzero()[0].tolist()))))

    @classmethod
    def unpack(cls, packed: bytes | memoryview) -> Self:
        rows, texts = _PACKED.decode(packed)
        return cls(np.frombuffer(rows, VIEW), texts)


_PACKED = msgspec.msgpack.Decoder(tuple[bytearray, list[str]])
