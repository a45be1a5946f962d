"""Writes the JSON of `recommendations` records, a batch at a time."""

from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from nextread.models.jit import inline, inner, kernel, mix
from nextread.models.simd import WIDTH, copy_bytes
from nextread.models.structs import Bytes, Longs, Records
from nextread.streams.engine.state import State
from nextread.streams.engine.step import Results
from nextread.streams.events.views import Views

_QUOTE, _BACKSLASH, _COMMA, _POINT, _ZERO = b'"\\,.0'
_HEX = b"0123456789abcdef"
_FIXED_BYTES, _ITEM_BYTES = 200, 32  # bounds on a record and on an item, without their texts
_DECIMALS = 6


class Joined(NamedTuple):
    """Many byte strings in one buffer. Number i runs from `ends[i]` to `ends[i + 1]`."""

    data: Bytes
    ends: Longs

    def split(self) -> list[bytes]:
        data, ends = self.data.tobytes(), self.ends.tolist()
        return list(map(data.__getitem__, map(slice, ends, ends[1:])))


def write_records(
    state: State, key: int, views: Views, outcomes: Records, results: Results, rows: Longs, models: Longs
) -> Joined:
    """Return a record for each of `rows`, with the list of the model beside it in `models` (-1 for none)."""
    labels = state.sites.labels
    quoted = np.frombuffer(msgspec.json.encode(labels + views.texts), np.uint8)
    starts, ends = np.empty(len(labels) + len(views.texts) + 1, np.int64), np.zeros(len(rows) + 1, np.int64)
    _find_texts(quoted, starts)
    batch = _Batch(views.rows, outcomes, results, rows, models, starts, len(labels))
    out = np.empty(_measure(state, batch), np.uint8)
    _write(state, batch, quoted, key >> 1, Joined(out, ends))
    return Joined(out[: ends[-1]], ends)


class _Batch(NamedTuple):
    views: Records
    outcomes: Records
    results: Results
    rows: Longs
    models: Longs
    starts: Longs  # of each text in the JSON array of the labels and then the views' texts
    labels: int


@kernel
def _find_texts(quoted: Bytes, starts: Longs) -> None:
    """Note where each string of a JSON array begins. It ends one byte before the next."""
    at = 1
    for text in range(len(starts) - 1):
        starts[text] = at
        at += 1
        while quoted[at] != _QUOTE:
            at += 2 if quoted[at] == _BACKSLASH else 1
        at += 2
    starts[-1] = at


@kernel
def _measure(state: State, batch: _Batch) -> int:
    views, outcomes, results, rows, models, starts, labels = batch
    size, names = 0, state.articles.rows
    for at in range(len(rows)):
        row, model = rows[at], models[at]
        size += _FIXED_BYTES + 3 * starts[labels] + names[outcomes[row].article].name_size
        for code in (views[row].site, views[row].reader):
            size += starts[labels + code + 1] - starts[labels + code]
        for place in range(results.lengths[row, model] if model >= 0 else 0):
            size += _ITEM_BYTES + names[results.items[model, row, place]].name_size
    return size


@inline
def _copy(out: Bytes, at: int, source: Bytes | bytes, start: int, end: int) -> int:
    for offset in range(np.uint64(end - start)):
        out[np.uint64(at) + offset] = source[np.uint64(start) + offset]
    return at + end - start


@inline
def _put(out: Bytes, at: int, text: bytes) -> int:
    return _copy(out, at, text, 0, len(text))


@inline
def _put_digits(out: Bytes, at: int, value: int, digits: int) -> int:
    rest = np.uint64(value)
    for place in range(at + digits - 1, at - 1, -1):
        out[np.uint64(place)], rest = np.uint64(_ZERO) + rest % np.uint64(10), rest // np.uint64(10)
    return at + digits


@inline
def _put_integer(out: Bytes, at: int, value: int) -> int:
    if value < 0:
        at, value = _put(out, at, b"-"), -value
    digits, bound = 1, 10
    while value >= bound and digits < 18:
        digits, bound = digits + 1, bound * 10
    return _put_digits(out, at, value, digits)


@inline
def _put_score(out: Bytes, at: int, score: float) -> int:
    scaled = int(score * 10.0**_DECIMALS + 0.5)
    if scaled < 10**_DECIMALS:
        out[at], at = _ZERO, at + 1
    else:
        at = _put_integer(out, at, scaled // 10**_DECIMALS)
    if scaled % 10**_DECIMALS:
        out[at] = _POINT
        at = _put_digits(out, at + 1, scaled % 10**_DECIMALS, _DECIMALS)
    return at


@inner
def _put_hex(out: Bytes, at: int, value: int) -> int:
    for digit in range(16):
        out[at + digit] = _HEX[value >> 60 - 4 * digit & 15]
    return at + 16


@inline
def _put_article(out: Bytes, at: int, state: State, article: int) -> int:
    row = state.articles.rows[article]
    out[at] = _QUOTE
    for done in range(0, row.name_size, WIDTH):  # what is copied past the name's end is written over next
        copy_bytes(out, at + 1 + done, state.articles.text, 4 * row.name + done)
    at += 1 + int(row.name_size)
    out[at] = _QUOTE
    return at + 1


@inner
def _put_text(out: Bytes, at: int, quoted: Bytes, starts: Longs, text: int) -> int:
    return _put(out, at, b"null") if text < 0 else _copy(out, at, quoted, starts[text], starts[text + 1] - 1)


@inner
def _put_items(
    out: Bytes, at: int, state: State, items: NDArray[np.int32], scores: NDArray[np.float32], length: int
) -> int:
    at = _put(out, at, b',"items":[')
    for place in range(length):
        at = _put_article(out, at, state, items[place])
        out[at] = _COMMA
        at += place < length - 1
    at = _put(out, at, b'],"scores":[')
    for place in range(length):
        at = _put_score(out, at, scores[place])
        out[at] = _COMMA
        at += place < length - 1
    return _put(out, at, b"]}")


@kernel
def _write(state: State, batch: _Batch, quoted: Bytes, key: int, joined: Joined) -> None:
    views, outcomes, results, rows, models, starts, labels = batch
    at, out = 0, joined.data
    for index in range(len(rows)):
        row, model = rows[index], models[index]
        view, outcome = views[row], outcomes[row]
        variant = state.sites.rows[outcome.site].variant_label + outcome.variant if outcome.variant >= 0 else 0
        at = _put_text(out, _put(out, at, b'{"id":'), quoted, starts, variant) - 1
        at = _put_hex(out, _put(out, at, b"-"), mix(mix(view.position, key), key))
        at = _put_text(out, _put(out, at, b'","site":'), quoted, starts, labels + view.site)
        at = _put_text(out, _put(out, at, b',"reader":'), quoted, starts, labels + view.reader if view.reader else -1)
        if outcome.session_ms:
            session = mix(mix(view.reader_key, state.sites.rows[outcome.site].key), outcome.session_ms)
            at = _put(out, _put_hex(out, _put(out, at, b',"session":"'), session), b'"')
        else:
            at = _put(out, at, b',"session":null')
        at = _put_article(out, _put(out, at, b',"after":'), state, outcome.article)
        at = _put_integer(out, _put(out, at, b',"ts":'), view.ts)
        at = _put_text(out, _put(out, at, b',"model":'), quoted, starts, 1 + model if model >= 0 else -1)
        at = _put_text(out, _put(out, at, b',"variant":'), quoted, starts, variant)
        length = results.lengths[row, model] if model >= 0 else 0
        at = _put_items(out, at, state, results.items[model, row], results.scores[model, row], length)
        joined.ends[index + 1] = at
