"""A list's id, which carries all that is needed to credit the list later. So nothing is stored when one is served.

    default-0123456789abcdef.HHHHHHHHEEEEEE0123456789ab
    variant serial           header  entries MAC

The header has the flags, the variant's number, the placement and the hour. Each item has an entry: a keyed tag of its
article, and the interest that the model saw in it. The MAC covers all of the id, the site and the reader.
"""

import hashlib
import zlib

import numpy as np

from nextread.config.settings import MAX_TOP
from nextread.durations import HOUR_MS
from nextread.kernels.jit import inline, inner, mix
from nextread.kernels.siphash import siphash
from nextread.kernels.structs import Bytes, Ints, Longs, Struct
from nextread.store.block import INTEREST_BITS

# Bits of `flags`.
FOR_ANYONE = 1  # the list was made for no reader
FOR_CONTROL = 2  # it has no items, and stands for the page's own block

_HEX_BITS = 4
_DIGIT_BITS = 6
_DIGITS = np.frombuffer(b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_~", np.uint8)
_VALUES = np.full(256, 1 << _DIGIT_BITS, np.uint8)
_VALUES[_DIGITS] = np.arange(len(_DIGITS))
_DASH, _POINT = b"-."

# The parts of an id, in characters. The serial and the MAC are hexadecimal.
_LONGEST_VARIANT = 40
_SERIAL = 16
_HEADER = 8
ENTRY = 3
_MAC = 12
LONGEST_WITHOUT_ENTRIES = _LONGEST_VARIANT + 1 + _SERIAL + 1 + _HEADER + _MAC

# The parts of the header, in bits.
_FLAG_BITS = 2
_VARIANT_BITS = 5
_PLACEMENT_BITS = 18
_HOUR_BITS = 23

_ENTRY_BITS = ENTRY * _DIGIT_BITS
_TAG_BITS = _ENTRY_BITS - INTEREST_BITS
_MAC_MASK = (1 << _MAC * _HEX_BITS) - 1


def placement_code(name: str | None) -> int:
    """What stands for a placement in ids and outcomes; 0 for none. It outlives changes of the config."""
    return zlib.crc32(name.encode()) % ((1 << _PLACEMENT_BITS) - 1) + 1 if name else 0


class ListIds(Struct):
    """The deployment's keys, and the id that is being written or was last read."""

    keys: Longs  # two words for the MAC, and one for the tags
    trusts_all: int  # files and Python lack the key, so there any id is taken for true
    words: Longs  # what the MAC is taken of

    serial: int
    flags: int
    variant: int  # -1 for none
    placement: int
    hour: int  # since 1970
    entries: Ints
    size: int
    is_read: int  # whether the text last read had the form of an id; if not, the fields above are blank
    is_signed: int  # and its MAC was right

    def __init__(self, key: int) -> None:
        self.keys = np.frombuffer(hashlib.sha256(b"list ids %d" % key).digest(), "<i8").copy()
        self.trusts_all = not key
        self.words = np.zeros(MAX_TOP + _LONGEST_VARIANT, np.int64)
        self.entries = np.zeros(MAX_TOP, np.int32)


@inline
def serial_at(ids: ListIds, position: int) -> int:
    """The serial of the list for the view at this position of the input. It is the same when the view is repeated."""
    ids.words[0] = position
    return siphash(ids.keys, ids.words, 1)


@inline
def begin_id(ids: ListIds, serial: int, flags: int, variant: int, placement: int, at_ms: int) -> None:
    ids.serial = serial
    ids.flags = flags
    ids.variant = variant
    ids.placement = placement
    ids.hour = at_ms // HOUR_MS
    ids.size = 0


@inline
def _tag(ids: ListIds, article_key: int) -> int:
    return mix(article_key ^ ids.keys[2], ids.serial) >> 63 - _TAG_BITS


@inline
def add_entry(ids: ListIds, article_key: int, interest: int) -> None:
    ids.entries[np.uint64(ids.size)] = _tag(ids, article_key) << INTEREST_BITS | interest
    ids.size += 1


@inner
def find_entry(ids: ListIds, article_key: int, likely_place: int) -> int:
    """Return an article's place in the list, or -1."""
    tag = _tag(ids, article_key)
    for step in range(ids.size):
        place = (likely_place + step) % ids.size
        if ids.entries[place] >> INTEREST_BITS == tag:
            return int(place)
    return -1


@inline
def interest_at(ids: ListIds, place: int) -> int:
    return int(ids.entries[place] & (1 << INTEREST_BITS) - 1)


@inline
def _header(ids: ListIds) -> int:
    header = ids.hour & (1 << _HOUR_BITS) - 1
    header = header << _PLACEMENT_BITS | ids.placement
    header = header << _VARIANT_BITS | ids.variant + 1
    return header << _FLAG_BITS | ids.flags


@inline
def _set_header(ids: ListIds, header: int) -> None:
    ids.flags = header & (1 << _FLAG_BITS) - 1
    header >>= _FLAG_BITS
    ids.variant = (header & (1 << _VARIANT_BITS) - 1) - 1
    header >>= _VARIANT_BITS
    ids.placement = header & (1 << _PLACEMENT_BITS) - 1
    ids.hour = header >> _PLACEMENT_BITS


@inner
def _mac(ids: ListIds, text: Bytes, start: int, end: int, site_key: int, reader_key: int) -> int:
    """`text` has the variant's name from `start` to `end`."""
    words = ids.words
    words[0] = site_key
    words[1] = 0 if ids.flags & FOR_ANYONE else reader_key
    words[2] = ids.serial
    words[3] = (_header(ids) << 7 | ids.size) << 6 | end - start
    count = 4
    for first in range(start, end, 8):
        word = 0
        for at in range(first, min(first + 8, end)):
            word = word << 8 | text[np.uint64(at)]
        words[count] = word
        count += 1
    for first in range(0, ids.size, 3):
        word = 0
        for at in range(first, min(first + 3, ids.size)):
            word = word << _ENTRY_BITS | ids.entries[np.uint64(at)]
        words[count] = word
        count += 1
    return siphash(ids.keys, words, count) & _MAC_MASK


@inline
def _put_number(out: Bytes, at: int, value: int, digits: int, bits: int) -> int:
    for digit in range(digits):
        out[np.uint64(at + digit)] = _DIGITS[np.uint64(value >> bits * (digits - 1 - digit) & (1 << bits) - 1)]
    return at + digits


@inner
def put_hex(out: Bytes, at: int, value: int) -> int:
    return _put_number(out, at, value, _SERIAL, _HEX_BITS)


@inner
def put_id(ids: ListIds, out: Bytes, start: int, at: int, site_key: int, reader_key: int) -> int:
    """`out` has the variant's name from `start` to `at`. Add the rest of the id, and return where it ends."""
    mac = _mac(ids, out, start, at, site_key, reader_key)
    out[at] = _DASH
    at = put_hex(out, at + 1, ids.serial)
    out[at] = _POINT
    at = _put_number(out, at + 1, _header(ids), _HEADER, _DIGIT_BITS)
    for entry in ids.entries[: ids.size]:
        at = _put_number(out, at, entry, ENTRY, _DIGIT_BITS)
    return _put_number(out, at, mac, _MAC, _HEX_BITS)


@inline
def _number(ids: ListIds, text: Bytes, start: int, digits: int, bits: int) -> int:
    value = 0
    for at in range(start, start + digits):
        digit = _VALUES[text[np.uint64(at)]]
        ids.is_read &= digit < 1 << bits
        value = value << bits | digit
    return value


@inner
def read_id(ids: ListIds, text: Bytes, start: int, end: int, site_key: int, reader_key: int) -> None:
    """Make the id in `text` the one in hand, and check that it was given to this reader on this site."""
    point = end - _MAC - _HEADER - 1
    size = 0
    while point > start and text[point] != _POINT and size < MAX_TOP:
        point -= ENTRY
        size += 1
    dash = point - _SERIAL - 1
    ids.is_read = 0 < dash - start <= _LONGEST_VARIANT and text[dash] == _DASH and text[point] == _POINT
    if ids.is_read:
        ids.serial = _number(ids, text, dash + 1, _SERIAL, _HEX_BITS)
        _set_header(ids, _number(ids, text, point + 1, _HEADER, _DIGIT_BITS))
        ids.size = size
        for place in range(size):
            ids.entries[place] = _number(ids, text, point + 1 + _HEADER + ENTRY * place, ENTRY, _DIGIT_BITS)
        mac = _number(ids, text, end - _MAC, _MAC, _HEX_BITS)
        ids.is_signed = ids.is_read and mac == _mac(ids, text, start, dash, site_key, reader_key)
    if not ids.is_read:
        begin_id(ids, 0, 0, -1, 0, 0)
        ids.is_signed = False
