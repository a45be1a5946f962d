"""A batch of views as columns: what every source gives and the engine takes."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from nextread.events.texts import Texts
from nextread.kernels.jit import kernel
from nextread.kernels.structs import Ints, Ints2
from nextread.store.visit import CONTEXT

# Kinds of row. The last three are no views: they change what is kept of the reader, on every site if `site` is empty.
IMPRESSION, CLICK, FORGET, REFUSE, ALLOW = range(5)
# Flags: the view carries the reader's consent; its article is known only by its URL.
CONSENTED, BY_URL = 1, 2

TEXT_FIELDS = ("site", "reader", "article", "category", "url", "title")

VIEW = np.dtype(
    [
        *((name, "<i4") for name in TEXT_FIELDS),  # indexes into the batch's texts; 0 is the empty text
        ("ts", "<i8"),
        ("position", "<u8"),  # unique to the source record; a list's id is a keyed hash of it
        ("reader_key", "<u8"),  # `reader_key` of the reader; 0 is anonymous
        ("event", "<u8"),  # `text_key` of the event id; 0 is none
        ("list", "<u8"),  # `text_key` of the id of the list that was clicked; 0 is none
        ("context", "u1", len(CONTEXT)),  # `context_code` of each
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


@dataclass(slots=True)
class Views:
    """`rows` is contiguous and has the type `VIEW`. `texts` starts with the empty text, which it holds only once."""

    rows: NDArray[np.void]
    texts: Texts

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def of(cls, records: Sequence[dict[str, Any]]) -> Self:
        """Build a small batch from valid fields, named as in `VIEW` and `CONTEXT`."""
        rows, codes = np.zeros(len(records), VIEW), {"": 0}
        for row, record in zip(rows, records, strict=True):
            for name, value in {"site": "default", **record}.items():
                if name in TEXT_FIELDS:
                    row[name] = codes.setdefault(value, len(codes))
                elif name in CONTEXT:
                    row["context"][CONTEXT.index(name)] = context_code(value)
                else:
                    row[name] = text_key(value) if name in ("event", "list") else value
        return cls(rows, Texts.of(list(codes)))

    def column(self, name: str) -> list[str]:
        return self.texts.tolist(self.rows[name])

    def key_readers(self, key: int) -> None:
        """Fill `reader_key` from the readers' ids, as the function of that name would."""
        keys = map(xxh3_64_intdigest, map(str.encode, self.column("reader")), repeat(key))
        self.rows["reader_key"] = np.fromiter(keys, np.uint64, len(self)) * (self.rows["reader"] > 0)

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
        shifts = np.cumsum([0, *(len(batch.texts) - 1 for batch in batches[:-1])])
        _shift_codes(_words(rows), np.repeat(shifts.astype(np.int32), [len(batch) for batch in batches]))
        return cls(rows, Texts.join([batch.texts for batch in batches]))

    def compact(self) -> "Views":
        """A copy with only the texts that its rows use."""
        rows = np.frombuffer(bytearray(self.rows.tobytes()), VIEW)
        new_codes, used = np.zeros((2, len(self.texts)), np.int32)
        count = _renumber_codes(_words(rows), new_codes, used)
        return Views(rows, self.texts.take(used[:count]))

    def pack(self) -> bytes:
        compact = self.compact()
        return msgspec.msgpack.encode((compact.rows.view(np.uint8).data, msgspec.Raw(compact.texts.pack())))

    @classmethod
    def unpack(cls, packed: bytes | memoryview) -> Self:
        rows, texts = _PACKED.decode(packed)
        return cls(np.frombuffer(rows, VIEW), Texts.unpack(memoryview(texts)))


_PACKED = msgspec.msgpack.Decoder(tuple[bytearray, msgspec.Raw])


def _words(rows: NDArray[np.void]) -> Ints2:
    """The rows as integers, of which the first are the text fields."""
    return rows.view(np.int32).reshape(len(rows), VIEW.itemsize // 4)


@kernel
def _shift_codes(words: Ints2, shifts: Ints) -> None:
    for row in range(len(words)):
        for field in range(len(TEXT_FIELDS)):
            words[row, field] += shifts[row] * (words[row, field] > 0)


@kernel
def _renumber_codes(words: Ints2, new_codes: Ints, used: Ints) -> int:
    """Number the texts in the order of their first use, list them in `used`, and count them."""
    count = 1
    for row in range(len(words)):
        for field in range(len(TEXT_FIELDS)):
            code = words[row, field]
            if code and not new_codes[code]:
                new_codes[code], used[count] = count, code
                count += 1
            words[row, field] = new_codes[code]
    return count
