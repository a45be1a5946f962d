"""What the shape of a site's addresses says: which pages are sections, and which language a page is in."""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from nextread.config.identity import Identity
from nextread.events.urls import read_page
from nextread.store.articles import ANY_LANGUAGE, FITS_UNMARKED

# A site's stories are taken to have a shape once it has this many with a date or an id, or this many in all.
_NUMBERED_STORIES = 2
_STORIES = 5
_STORIES_BELOW = 2  # under a page, which makes it their section

_ANY_SITE = Identity()
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,2}|[^\W_]+")  # scripts without spaces: two characters a word
_NUMBERED = re.compile(r"\d{3}|/\d+$|\?")
# What content management systems call their indexes, whatever the site's language.
_INDEX_PAGE = re.compile(r"/(?:tags?|category|categories|authors?)/[^/]+$|^(?:/[^/\d]+)?/(?:19|20)\d\d(?:/\d\d?){1,2}$")
_MARK = re.compile(r"([a-z]{2})(?:[-_][a-z]{2,4})?")
_LANGUAGES = re.compile(
    "ar|az|bg|bn|cs|cy|da|de|el|en|es|et|fa|fi|fr|he|hi|hu|hy|ja|ka|kk|ko|ku|lt|lv|mk|nb|nl|pl|pt|ro|ru|sk|sl|sq|sr|sv"
    "|sw|ta|te|th|tr|ur|uz|vi|zh"
)
_LANGUAGES_OR_SECTIONS = re.compile("be|bs|ca|eu|ga|gl|hr|id|is|it|ml|mr|ms|no|ua|uk")


class Address(NamedTuple):
    """A page's address, in the form that all its spellings share."""

    host: str
    path: str  # empty for the front page
    folder: str  # the host, and the path without its last part
    words: tuple[str, ...]  # of that last part
    numbered: bool  # it holds a date or an id
    is_index: bool

    @property
    def is_story(self) -> bool:
        """Whether it has a story's shape. Many stories do not."""
        return not self.is_index and (self.numbered or len(self.words) >= 3)


def words_of(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.lower()))


@lru_cache(maxsize=4096)
def address_of(url: str) -> Address:
    page = read_page(f"https://localhost{url}" if url.startswith("/") else url, _ANY_SITE)
    path = "/" if page.reason == "not_article" else page.article.removeprefix(page.host)
    folder, _, last = path.rpartition("/")
    words = words_of(re.sub(r"\.\w{2,4}$", "", last))
    is_index = len(words) <= 3 and bool(_INDEX_PAGE.search(path))
    return Address(page.host, path, page.host + folder, words, bool(_NUMBERED.search(path)), is_index)


def language_of(url: str) -> int:
    """The language that the first folder or the subdomain names, as `store.articles` codes it."""
    if not url:
        return ANY_LANGUAGE
    address = address_of(url)
    subdomain = address.host.partition(".")[0] if address.host.count(".") > 1 else ""
    for part in (address.path[1:].partition("/")[0], subdomain):
        if mark := _MARK.fullmatch(part):
            code = int.from_bytes(mark[1].encode())
            if _LANGUAGES.fullmatch(mark[1]):
                return code
            if _LANGUAGES_OR_SECTIONS.fullmatch(mark[1]):
                return code | FITS_UNMARKED
    return FITS_UNMARKED


class Sections:
    """Tells section pages by how they differ from the site's own stories. Changes return the pages that they touch."""

    def __init__(self) -> None:
        self._stories = 0
        self._numbered = 0
        self._inside: Counter[str] = Counter()  # folder -> stories directly in it
        self._below: Counter[str] = Counter()  # folder -> stories at any depth
        self._doubtful: dict[str, set[str]] = {}  # folder -> pages without a story's shape that are it, or are in it

    def change(self, article: str, address: Address, step: int) -> set[str]:
        """Add a page with a `step` of 1, or take it back with -1."""
        if not address.is_story:
            for folder in {address.folder, address.host + address.path}:
                pages = self._doubtful.setdefault(folder, set())
                (pages.add if step > 0 else pages.discard)(article)
                if not pages:
                    del self._doubtful[folder]
            return set()
        had_shape = self._stories_have_a_shape()
        self._stories += step
        self._numbered += step * address.numbered
        touched: set[str] = set()
        folder = address.folder
        if _count(self._inside, folder, step) <= 1:
            touched.update(self._doubtful.get(folder, ()))
        while "/" in folder:
            if _count(self._below, folder, step) <= _STORIES_BELOW:
                touched.update(self._doubtful.get(folder, ()))
            folder = folder.rpartition("/")[0]
        return touched if had_shape == self._stories_have_a_shape() else touched.union(*self._doubtful.values())

    def holds_stories(self, address: Address) -> bool:
        return address.is_index or (not address.is_story and self._below[address.host + address.path] >= _STORIES_BELOW)

    def is_unlike_stories(self, address: Address) -> bool:
        return not address.is_story and self._stories_have_a_shape() and not self._inside[address.folder]

    def _stories_have_a_shape(self) -> bool:
        return self._numbered >= _NUMBERED_STORIES or self._stories >= _STORIES


def _count(counts: Counter[str], key: str, step: int) -> int:
    counts[key] += step
    return counts[key] or counts.pop(key)
