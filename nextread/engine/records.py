"""Writes the JSON of `recommendations` records, a batch at a time."""

import numpy as np
from numpy.typing import NDArray

from nextread.engine import list_ids
from nextread.engine.list_ids import put_hex
from nextread.engine.outcomes import IS_LISTED
from nextread.engine.sites import key_on_site, variant_label, variant_of_stream
from nextread.engine.state import State
from nextread.engine.step import Results
from nextread.events.texts import Joined, copy_span, span
from nextread.events.views import Views
from nextread.kernels.jit import inline, inner, kernel, mix
from nextread.kernels.simd import WIDTH, copy_bytes
from nextread.kernels.structs import Bytes, Longs, Record, Records

OWN_MODEL = -2  # asks for the model of each view's own variant
_QUOTE, _BACKSLASH, _COMMA, _POINT, _ZERO, _SPACE = b'"\\,.0 '
_HEX = b"0123456789abcdef"
# Bounds on a record and on an item, without their texts.
_FIXED_BYTES = 200 + list_ids.LONGEST_WITHOUT_ENTRIES
_ITEM_BYTES = 32 + list_ids.ENTRY
_ESCAPED_BYTES = 6  # the most that one byte of a text becomes
_THOUSAND = np.uint64(1_000)
_MILLION = 1_000_000  # scores have six decimals
_GREATEST_SCORE = 1e12
_THREE_DIGITS = np.frombuffer(b"".join(b"%03d " % number for number in range(1_000)), np.uint8).reshape(-1, 4)


def write_records(state: State, views: Views, outcomes: Records, results: Results, model: int) -> tuple[Longs, Joined]:
    """Return the rows that get a list. And return each one's record with the list of `model`, then each one's key."""
    rows = np.empty(len(outcomes), np.int64)
    texts = views.texts.items
    labels = state.sites.quoted_labels
    count, size = _measure(state, views.rows, outcomes, results, texts, len(labels.data), model, rows)
    rows = rows[:count]
    joined = Joined(np.empty(size, np.uint8), np.zeros(2 * count + 1, np.int64))
    _write(state, views.rows, outcomes, results, texts, labels, model, rows, joined)
    return rows, joined


@kernel
def _measure(
    state: State,
    views: Records,
    outcomes: Records,
    results: Results,
    texts: Joined,
    label_bytes: int,
    chosen: int,
    rows: Longs,
) -> tuple[int, int]:
    """List the rows that get a list. Return how many there are, and a bound on their records' and keys' size."""
    count = 0
    size = 0
    names = state.articles.rows
    for row in range(len(outcomes)):
        if not IS_LISTED[outcomes[row].verdict]:
            continue
        rows[count] = row
        count += 1
        model = outcomes[row].model if chosen == OWN_MODEL else chosen
        size += _FIXED_BYTES + 3 * label_bytes + names[outcomes[row].article].name_size
        for code in (views[row].site, views[row].reader):
            size += (_ESCAPED_BYTES + 1) * (texts.ends[code + 1] - texts.ends[code])
        for place in range(results.lengths[row, model] if model >= 0 else 0):
            size += _ITEM_BYTES + names[np.uint64(results.items[model, row, place])].name_size
    return count, size


@inline
def _put(out: Bytes, at: int, text: bytes) -> int:
    return copy_span(out, at, text, 0, len(text))


@inline
def _put_integer(out: Bytes, at: int, value: int) -> int:
    if value < 0:
        at = _put(out, at, b"-")
        value = -value
    digits = 1
    bound = 10
    while value >= bound and digits < 18:
        digits = digits + 1
        bound = bound * 10
    rest = np.uint64(value)
    for place in range(at + digits - 1, at - 1, -1):
        out[np.uint64(place)] = np.uint64(_ZERO) + rest % np.uint64(10)
        rest //= np.uint64(10)
    return at + digits


@inline
def _put_three_digits(out: Bytes, at: int, value: np.uint64) -> int:
    for place in range(3):
        out[np.uint64(at + place)] = _THREE_DIGITS[np.uint64(value), place]
    return at + 3


@inline
def _put_score(out: Bytes, at: int, score: float) -> int:
    """A model of the user's own may give any score. One that is no number is written as 0."""
    if score < 0:
        at = _put(out, at, b"-")
    millionths = int(min(abs(score), _GREATEST_SCORE) * float(_MILLION) + 0.5) if score == score else 0
    if millionths < _MILLION:
        out[np.uint64(at)] = _ZERO
        at = at + 1
    else:
        at = _put_integer(out, at, millionths // _MILLION)
        millionths %= _MILLION
    if millionths:
        out[np.uint64(at)] = _POINT
        at = _put_three_digits(out, at + 1, np.uint64(millionths) // _THOUSAND)
        at = _put_three_digits(out, at, np.uint64(millionths) % _THOUSAND)
    return at


@inline
def _begin_id(state: State, view: Record, outcome: Record, results: Results, row: int, model: int) -> None:
    ids = state.list_ids
    flags = list_ids.FOR_ANYONE * (view.reader_key == 0) | list_ids.FOR_CONTROL * (model < 0)
    variant = variant_of_stream(state.sites, outcome.site, outcome.variant)
    list_ids.begin_id(ids, list_ids.serial_at(ids, view.position), flags, variant, 0, view.ts)
    for place in range(results.lengths[row, model] if model >= 0 else 0):
        article = state.articles.rows[np.uint64(results.items[model, row, place])]
        list_ids.add_entry(ids, article.key, results.interests[model, row, place])


@inline
def _put_article(out: Bytes, at: int, state: State, article: int) -> int:
    row = state.articles.rows[np.uint64(article)]
    out[np.uint64(at)] = _QUOTE
    for done in range(0, row.name_size, WIDTH):  # what is copied past the name's end is written over next
        copy_bytes(out, at + 1 + done, state.articles.text, 4 * row.name + done)
    at += 1 + int(row.name_size)
    out[np.uint64(at)] = _QUOTE
    return at + 1


@inner
def _put_label(out: Bytes, at: int, labels: Joined, label: int) -> int:
    return copy_span(out, at, labels.data, labels.ends[label], labels.ends[label + 1])


@inner
def _put_text(out: Bytes, at: int, texts: Joined, code: int) -> int:
    start, end = span(texts.data, texts.ends, code)
    at = _put(out, at, b'"')
    for byte in texts.data[start:end]:
        if byte < _SPACE or byte in (_QUOTE, _BACKSLASH):
            at = _put(out, at, b"\\u00")
            out[at] = _HEX[byte >> 4]
            out[at + 1] = _HEX[byte & 15]
            at = at + 2
        else:
            out[np.uint64(at)] = byte
            at = at + 1
    return _put(out, at, b'"')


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
def _write(
    state: State,
    views: Records,
    outcomes: Records,
    results: Results,
    texts: Joined,
    labels: Joined,
    chosen: int,
    rows: Longs,
    joined: Joined,
) -> None:
    at = 0
    out = joined.data
    for index in range(len(rows)):
        row = rows[index]
        view = views[row]
        outcome = outcomes[row]
        model = outcome.model if chosen == OWN_MODEL else chosen
        variant = variant_label(
            state.sites, outcome.site, variant_of_stream(state.sites, outcome.site, outcome.variant)
        )
        quote = _put(out, at, b'{"id":')
        at = _put_label(out, quote, labels, variant) - 1
        _begin_id(state, view, outcome, results, row, model)
        at = list_ids.put_id(state.list_ids, out, quote + 1, at, state.sites.rows[outcome.site].key, view.reader_key)
        at = _put_text(out, _put(out, at, b'","site":'), texts, view.site)
        at = _put(out, at, b',"reader":')
        at = _put_text(out, at, texts, view.reader) if view.reader else _put(out, at, b"null")
        if outcome.session_ms:
            session = mix(key_on_site(state.sites, outcome.site, view.reader_key), outcome.session_ms)
            at = _put(out, put_hex(out, _put(out, at, b',"session":"'), session), b'"')
        else:
            at = _put(out, at, b',"session":null')
        at = _put_article(out, _put(out, at, b',"after":'), state, outcome.article)
        at = _put_integer(out, _put(out, at, b',"ts":'), view.ts)
        at = _put(out, at, b',"model":')
        at = _put_label(out, at, labels, 1 + model) if model >= 0 else _put(out, at, b"null")
        at = _put_label(out, _put(out, at, b',"variant":'), labels, variant)
        length = results.lengths[row, model] if model >= 0 else 0
        at = _put_items(out, at, state, results.items[model, row], results.scores[model, row], length)
        joined.ends[index + 1] = at
    for index in range(len(rows)):
        start, end = span(texts.data, texts.ends, views[rows[index]].reader)
        at = copy_span(out, at, texts.data, start, end)
        joined.ends[len(rows) + index + 1] = at
