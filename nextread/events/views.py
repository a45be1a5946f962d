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

from nextread.events.stored_rows import Columns, columns_of, read_rows
from nextread.events.texts import Texts
from nextread.kernels.jit import kernel
from nextread.kernels.structs import Ints, Records
from nextread.store.visit import CONTEXT

# Bits of `flags`.
CONSENTED = 1  # the view carries the reader's consent
BY_URL = 2  # its article is known only by its URL
HEARD = 32  # its owner's catalogue heard it, so every worker's does
POLLED = 64  # its owner decided on `HEARD`, as none did in format 1
AHEAD = 128  # its time is later than its record's, so it may precede an erasure with an earlier time

TEXT_FIELDS = ("site", "reader", "article", "category", "url", "title", "list_id", "items", "goal")
ITEM_MARK = "\x1f"  # divides the articles in `items`

VIEW = np.dtype(
    [
        *((name, "<i4") for name in TEXT_FIELDS),  # indexes into the batch's texts; 0 is the empty text
        ("ts", "<i8"),
        ("position", "<u8"),  # unique to the source record; a list's id is a keyed hash of it
        ("reader_key", "<u8"),  # `reader_key` of the reader; 0 is anonymous
        ("event", "<u8"),  # `text_key` of the event id; 0 is none
        ("list", "<u8"),  # `text_key` of `list_id`, the list that was clicked or shown; 0 is none
        ("context", "u1", len(CONTEXT)),  # `context_code` of each
        ("kind", "u1"),  # a `Kind`
        ("flags", "u1"),
        ("partition", "<u2"),  # of the `views` topic; 0 in a replay
    ]
)
_COLUMNS = columns_of(VIEW)
# What format 1 stored, without saying so. It never changes.
_FORMAT_1_COLUMNS = (
    "site:<i4 reader:<i4 article:<i4 category:<i4 url:<i4 title:<i4 ts:<i8 position:<u8 reader_key:<u8 event:<u8 "
    "list:<u8 context:|u1:4 kind:|u1 flags:|u1 partition:<u2"
)
# A row's text fields as one array, for kernels to loop over.
_TEXT_CODES = np.dtype({"names": ["codes"], "formats": [("<i4", len(TEXT_FIELDS))], "itemsize": VIEW.itemsize})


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
        rows = np.zeros(len(records), VIEW)
        codes = {"": 0}
        for row, record in zip(rows, records, strict=True):
            texts = {"list_id": record.get("list", ""), "items": ITEM_MARK.join(record.get("items", ()))}
            for name, value in {"site": "default", **record, **texts}.items():
                if name in TEXT_FIELDS:
                    row[name] = codes.setdefault(value, len(codes))
                elif name in CONTEXT:
                    row["context"][CONTEXT.index(name)] = context_code(value)
                else:
                    row[name] = text_key(value) if name in ("event", "list") else value
        return cls(rows, Texts.of(list(codes)))

    def column(self, name: str) -> list[str]:
        return self.texts.tolist(self.rows[name])

    def shown_items(self, row: int) -> list[str]:
        """The articles of a `shown` event, in the order shown."""
        text = self.texts[self.rows["items"][row]]
        return text.split(ITEM_MARK) if text else []

    def key_readers(self, key: int) -> None:
        """Fill `reader_key` from the readers' ids, as the function of that name would."""
        codes = self.rows["reader"]
        keys = map(xxh3_64_intdigest, self.texts.encoded(codes).split(), repeat(key))
        self.rows["reader_key"] = np.fromiter(keys, np.uint64, len(codes)) * (codes > 0)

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
        _shift_codes(rows.view(_TEXT_CODES), np.repeat(shifts.astype(np.int32), [len(batch) for batch in batches]))
        return cls(rows, Texts.join([batch.texts for batch in batches]))

    def compact(self) -> "Views":
        """A copy with only the texts that its rows use."""
        rows = np.frombuffer(bytearray(self.rows.tobytes()), VIEW)
        new_codes, used = np.zeros((2, len(self.texts)), np.int32)
        count = _renumber_codes(rows.view(_TEXT_CODES), new_codes, used)
        return Views(rows, self.texts.take(used[:count]))

    def pack(self) -> bytes:
        compact = self.compact()
        return msgspec.msgpack.encode((compact.rows.view(np.uint8).data, msgspec.Raw(compact.texts.pack()), _COLUMNS))

    @classmethod
    def unpack(cls, packed: bytes | memoryview) -> Self:
        stored = _DECODER.decode(packed)
        return cls(read_rows(stored.rows, stored.columns, VIEW), Texts.unpack(memoryview(stored.texts)))


class _Stored(msgspec.Struct, array_like=True):
    rows: bytearray
    texts: msgspec.Raw
    columns: Columns = _FORMAT_1_COLUMNS


_DECODER = msgspec.msgpack.Decoder(_Stored)


@kernel
def _shift_codes(rows: Records, shifts: Ints) -> None:
    for row in range(len(rows)):
        codes = rows[row].codes
        for field in range(len(TEXT_FIELDS)):
            codes[field] += shifts[row] * (codes[field] > 0)


@kernel
def _renumber_codes(rows: Records, new_codes: Ints, used: Ints) -> int:
    """Number the texts in the order of their first use, list them in `used`, and count them."""
    count = 1
    for row in range(len(rows)):
        codes = rows[row].codes
        for field in range(len(TEXT_FIELDS)):
            code = codes[field]
            if code and not new_codes[code]:
                new_codes[code] = count
                used[count] = code
                count += 1
            codes[field] = new_codes[code]
    return count
