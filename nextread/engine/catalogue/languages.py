"""Which language an article is in, by its address, its record or page, and the script of its title."""

import re

from nextread.engine.catalogue.addresses import address_of
from nextread.store.articles import DECLARED, FITS_UNMARKED, SCRIPT_SHIFT

_MARK = re.compile(r"([a-z]{2})(?:[-_][a-z]{2,4})?")
_LANGUAGES = re.compile(
    "ar|az|bg|bn|cs|cy|da|de|el|en|es|et|fa|fi|fr|he|hi|hu|hy|ja|ka|kk|ko|ku|lt|lv|mk|nb|nl|pl|pt|ro|ru|sk|sl|sq|sr|sv"
    "|sw|ta|te|th|tr|ur|uz|vi|zh"
)
_LANGUAGES_OR_SECTIONS = re.compile("be|bs|ca|eu|ga|gl|hr|id|is|it|ml|mr|ms|no|ua|uk")
# Not "french" and the like, which may name a section.
_NAMES = {"english": "en", "eng": "en", "espanol": "es", "francais": "fr", "deutsch": "de", "portugues": "pt"}
_NAMES |= {"turkce": "tr", "arabic": "ar", "hindi": "hi", "urdu": "ur", "cymraeg": "cy", "rus": "ru", "ukr": "uk"}
_MAY_BE_MARKED = re.compile(r"[/.][a-z]{2}(?![a-z])|[/.](?:" + "|".join(_NAMES) + ")", re.I)
_TAG = re.compile(r"([a-z]{2})(?:[-_]\w+)*", re.ASCII)
_NORWEGIAN = {"no": "nb", "nn": "nb"}
# Greek, Cyrillic, Armenian, Hebrew, Arabic, Devanagari, Bengali, Tamil, Thai, Georgian, and those of East Asia.
_SCRIPTS = re.compile(
    r"([\u0370-\u03ff]{4})|([\u0400-\u052f]{4})|([\u0530-\u058f]{4})|([\u0590-\u05ff]{3})|([\u0600-\u06ff]{3})"
    r"|([\u0900-\u097f]{3})|([\u0980-\u09ff]{3})|([\u0b80-\u0bff]{3})|([\u0e00-\u0e7f]{3})|([\u10a0-\u10ff]{4})"
    r"|([\u3040-\u9fff\uac00-\ud7af]{2})"
)
_LATIN = _SCRIPTS.groups + 1
_LATIN_LETTER = re.compile(r"[a-zA-Z]")
_OTHER_LETTER = re.compile(r"[\u0370-\u1dff\u3040-\ud7af]")
_LATIN_WORD = re.compile(r"[a-zA-Z]{2}\S*")
_LATIN_WORDS = 3  # and one in lower case; a title in any language may be only a name, such as a film's
_LOWER_CASE_WORD = re.compile(r"\s[a-z]{2}")


def language_of(url: str, declared: str | None, title: str | None) -> int:
    """As `store.articles` codes it. A sure mark in the address wins, since templates often declare one language."""
    language = _marked(url) if url else 0
    if (not language or language & FITS_UNMARKED) and (tag := _TAG.fullmatch((declared or "").lower())):
        language = _code(_NORWEGIAN.get(tag[1], tag[1])) | FITS_UNMARKED | DECLARED
    return language | _script(title or "") << SCRIPT_SHIFT


def _marked(url: str) -> int:
    """The language that the first folder or the subdomain names."""
    if not _MAY_BE_MARKED.search(url):  # most addresses need not be parsed
        return FITS_UNMARKED
    address = address_of(url)
    subdomain = address.host.partition(".")[0] if address.host.count(".") > 1 else ""
    for part in (address.path[1:].partition("/")[0], subdomain):
        if part in _NAMES:
            return _code(_NAMES[part])
        if mark := _MARK.fullmatch(part):
            if _LANGUAGES.fullmatch(mark[1]):
                return _code(mark[1])
            if _LANGUAGES_OR_SECTIONS.fullmatch(mark[1]):
                return _code(mark[1]) | FITS_UNMARKED
    return FITS_UNMARKED


def _code(name: str) -> int:
    return int.from_bytes(name.encode())


def _script(title: str) -> int:
    """A number for the script; 0 if the title leaves any doubt."""
    others = 0 if title.isascii() else len(_OTHER_LETTER.findall(title))
    if not others:
        return _LATIN * bool(_LOWER_CASE_WORD.search(title) and len(_LATIN_WORD.findall(title)) >= _LATIN_WORDS)
    found = _SCRIPTS.search(title)
    return found.lastindex or 0 if found and others > len(_LATIN_LETTER.findall(title)) else 0
