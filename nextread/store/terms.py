"""Turns text in any script into terms, with no dictionary and no model.

A word gives its first 5, 4 and 7 letters, so "election" meets "elections" and "выборы" meets "выборов". A short one
gives its first 3 too, so "суд" meets "суда". Scripts that put no spaces between words give every run of a few
characters. A term is known by its hash.
"""

import sys
import unicodedata
from functools import cache

import numpy as np

from nextread.kernels.jit import inline, inner, mix
from nextread.kernels.structs import Bytes, Ints

MOST_TERMS = 48
_MOST_CHARACTERS = 600  # far more than that many terms take
_BREAK, _LETTER, _SYLLABLE, _UNSPACED, _ACCENT = range(5)  # the kinds of character
_SYLLABLES = ((0x3040, 0x30FF), (0x3400, 0x9FFF), (0xAC00, 0xD7A3), (0xF900, 0xFAFF))  # kana, Han, Hangul
_UNSPACED_LETTERS = ((0x0E00, 0x0EFF), (0x1000, 0x109F), (0x1780, 0x17FF))  # Thai, Lao, Burmese, Khmer
_RARE_HAN = 0x20000  # where it starts; all other letters lie below
_NO_LETTERS = 0x40000  # from here on
_VARIATION_SELECTORS = slice(0xFE00, 0xFE10)
# [round, kind] the length of a term, or 0 for none. The most telling come first, since a long text fills its room.
_LENGTHS = np.array([(0, 5, 2, 4), (0, 4, 1, 3), (0, 7, 0, 0)])
_SHORT_WORD = 5  # letters; its stem may be shorter than any other term of it
_SHORT_STEM = 3
_LAST_DIGIT = ord("9")  # a number has no stem


@cache
def character_kinds() -> Bytes:
    """The kind of each code point. The last entry stands for all rare Han."""
    kinds = np.array([_kind_of(chr(point)) for point in range(_RARE_HAN + 1)], np.uint8)
    for kind, ranges in ((_SYLLABLE, _SYLLABLES), (_UNSPACED, _UNSPACED_LETTERS)):
        for first, last in ranges:
            block = kinds[first : last + 1]
            block[block == _LETTER] = kind
    kinds[_VARIATION_SELECTORS] = _ACCENT
    kinds[_RARE_HAN] = _SYLLABLE
    return kinds


def _kind_of(character: str) -> int:
    category = unicodedata.category(character)
    if category == "Cf" or (category == "Mn" and unicodedata.combining(character)):
        return _ACCENT  # soft hyphens, and vowel points that writers may leave out
    return _LETTER if category[0] in "LNM" else _BREAK


def code_points(text: str) -> Ints:
    """The text without case, and with one spelling for each character."""
    folded = unicodedata.normalize("NFKC", text[:_MOST_CHARACTERS]).casefold()
    folded = folded.replace("\u0451", "\u0435")  # Russian writers may leave out the dots of ё
    return np.frombuffer(folded.encode(f"utf-32-{sys.byteorder[0]}e", "replace"), np.int32)


def spaced_words(text: str) -> bytes:
    """The text in UTF-8 for a search: with no case, accents or punctuation, and one space before each word.

    In a script without spaces, each character is a word. Line breaks stay.
    """
    folded = unicodedata.normalize("NFKD", text).casefold().replace("\u0131", "i")
    points = np.frombuffer(folded.encode("utf-32-le", "replace"), "<u4")
    kinds = character_kinds().take(points, mode="clip")
    kinds[points >= _NO_LETTERS] = _BREAK
    points = points[kinds != _ACCENT]
    kinds = kinds[kinds != _ACCENT]
    goes_on = np.zeros(len(kinds), bool)
    goes_on[1:] = (kinds[1:] == _LETTER) & (kinds[:-1] == _LETTER)
    is_kept = (kinds != _BREAK) | (points == ord("\n"))
    starts = (kinds != _BREAK) & ~goes_on
    spaced = np.insert(points[is_kept], starts[is_kept].nonzero()[0], ord(" "))
    return spaced.tobytes().decode("utf-32-le").encode()


@inline
def _kind(kinds: Bytes, point: int) -> int:
    return int(kinds[min(point, _RARE_HAN)]) if point < _NO_LETTERS else _BREAK


@inner
def _add_term(kinds: Bytes, points: Ints, length: int, terms: Ints, count: int) -> int:
    """Add the first `length` letters of `points` as a term, unless it is there. Return the new count."""
    hashed = 0
    for point in points:
        if length and _kind(kinds, point) != _ACCENT:
            hashed = mix(hashed, point)
            length -= 1
    hashed &= 0x7FFFFFFF
    for term in terms[:count]:
        if term == hashed:
            return count
    if count == MOST_TERMS:
        return count
    terms[count] = hashed
    return count + 1


@inner
def write_terms(kinds: Bytes, points: Ints, terms: Ints) -> int:
    """Write the hashes of up to `MOST_TERMS` distinct terms, and return how many there are."""
    count = 0
    for lengths in _LENGTHS:
        end = 0
        while end < len(points) and count < MOST_TERMS:
            start = end
            kind = _kind(kinds, points[start])
            while end < len(points) and _kind(kinds, points[end]) in (kind, _ACCENT):
                end += 1
            length = 0 if kind == _ACCENT else lengths[kind]
            if kind == _LETTER and end - start > 1:
                if end - start <= _SHORT_WORD < length and points[start] > _LAST_DIGIT:
                    length = _SHORT_STEM
                count = _add_term(kinds, points[start:end], length, terms, count)
            elif kind != _LETTER and length:
                for at in range(start, end - length + 1):
                    count = _add_term(kinds, points[at:end], length, terms, count)
    return count
