"""What the shape of a site's addresses says: which pages are sections, and which have one story's number."""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from nextread.config.identity import Identity
from nextread.events.urls import read_page

# A site's stories are taken to have a shape once it has this many with a date or an id, or this many in all.
_NUMBERED_STORIES = 2
_STORIES = 5
_STORIES_BELOW = 2  # under a page, which makes it their section

_ANY_SITE = Identity()
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,2}|[^\W_]+")  # scripts without spaces: two characters a word
_NUMBERED = re.compile(r"(?<!\d)(?!(?:19|20)\d\d\b)\d{3}|/\d{4}/|/\d+$|\?")  # a year in a slug is only a word
_SHORT_SLUG = r"[^/_-]+(?:[_-][^/_-]+){0,2}"
# What content management systems call their indexes.
_INDEX_PAGE = re.compile(
    rf"/(?:tags?|schlagwort|etiket|etiquetas?)/[^/]+$|/(?:category|categories|authors?)/{_SHORT_SLUG}$"
    r"|/(?:categor(?:y|ie|ia)|kategori[ea]?)(?:/[^\W\d]+(?:-[^\W\d]+)?){1,3}$"
    r"|/(?:topics?|them(?:a|en)|temas?|autor(?:en|es?)?|auteurs?|yazar(?:lar)?)/[^\W\d]+(?:-[^\W\d]+){0,3}$"
    r"|^(?:/[^/\d]+)?/(?:19|20)\d\d(?:/\d\d?){1,2}$|/ar[cs]h?iv\w*/(?:19|20)\d\d$"
    r"|^/(?:[a-z]{2}(?:-[a-z]{2})?|suche|recherche|buscar?|cerca|arama|szukaj|zoeken)$"
    r"|^/(?:feed|rss|sitemap\w*)(?:\.xml)?$"
    r"|^/(?:terms-(?:and-conditions|of-use|of-service)|(?:privacy|cookies?)(?:-and)?(?:-privacy|-cookies?)?-policy)$"
)
_STORY_NUMBER = re.compile(r"[^\W\d]*(\d{5,})")
_DAY = r"(?:0[1-9]|[12]\d|3[01])"
_MONTH = r"(?:0[1-9]|1[0-2])"
_YEAR = r"(?:20)?[0-3]\d"
_DATE_OR_ROUND = re.compile(rf"{_YEAR}{_MONTH}{_DAY}|(?:{_DAY}{_MONTH}|{_MONTH}{_DAY}){_YEAR}|20\d\d{_MONTH}|\d+000")


class Address(NamedTuple):
    """A page's address, in the form that all its spellings share."""

    host: str
    path: str  # empty for the front page
    folder: str  # the host, and the path without its last part
    words: tuple[str, ...]  # of that last part
    numbered: bool  # it holds a date or an id
    is_index: bool
    number: str  # the id that ends its slug, which outlasts a change of the words; empty if there is none

    @property
    def is_story(self) -> bool:
        """Whether it has a story's shape. Many stories do not."""
        return not self.is_index and (self.numbered or len(self.words) >= 3)

    def is_renaming_of(self, other: "Address") -> bool:
        """Whether both have one number and a word in common. A translation shares the number, under another root."""
        if not self.number or (self.host, self.number) != (other.host, other.number):
            return False
        roots = {self.path.split("/")[1], other.path.split("/")[1]}
        if len(roots) > 1 and any(len(root.partition("-")[0]) == 2 for root in roots):
            return False
        return any(len(word) > 3 for word in set(self.words[:-1]).intersection(other.words))


def words_of(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.lower()))


@lru_cache(maxsize=4096)
def address_of(url: str) -> Address:
    page = read_page(f"https://localhost{url}" if url.startswith("/") else url, _ANY_SITE)
    path = "/" if page.reason == "not_article" else page.article.removeprefix(page.host)
    folder, _, last = path.rpartition("/")
    words = words_of(re.sub(r"\.\w{2,4}$", "", last))
    is_index = bool(_INDEX_PAGE.search(path))
    found = _STORY_NUMBER.fullmatch(words[-1]) if len(words) > 1 and "?" not in path else None
    number = found[1] if found and not _DATE_OR_ROUND.fullmatch(found[1]) else ""
    return Address(page.host, path, page.host + folder, words, bool(_NUMBERED.search(path)), is_index, number)


class Sections:
    """Tells section pages by how they differ from the site's own stories. Changes return the pages that they touch."""

    def __init__(self) -> None:
        self._stories = 0
        self._numbered = 0
        self._unnumbered_at_root: Counter[str] = Counter()  # by host
        self._inside: Counter[str] = Counter()  # folder -> stories directly in it
        self._below: Counter[str] = Counter()  # folder -> stories at any depth
        self._doubtful: dict[str, set[str]] = {}  # folder -> pages without a story's shape that are it, or are in it

    def change(self, article: str, address: Address, step: int) -> set[str]:
        """Add a page with a `step` of 1, or take it back with -1."""
        if not address.is_story:
            for folder in {address.folder, address.host + address.path}:
                change_group(self._doubtful, folder, article, step)
            return set()
        shape = self._shape()
        self._stories += step
        self._numbered += step * address.numbered
        touched: set[str] = set()
        folder = address.folder
        if folder == address.host and not address.numbered:
            add_count(self._unnumbered_at_root, folder, step)
        add_count(self._inside, folder, step)
        if self._inside[folder] - self._unnumbered_at_root[folder] <= 1:
            touched.update(self._doubtful.get(folder, ()))
        while "/" in folder:
            if add_count(self._below, folder, step) <= _STORIES_BELOW:
                touched.update(self._doubtful.get(folder, ()))
            folder = folder.rpartition("/")[0]
        return touched if shape == self._shape() else touched.union(*self._doubtful.values())

    def holds_stories(self, address: Address) -> bool:
        return address.is_index or (not address.is_story and self._below[address.host + address.path] >= _STORIES_BELOW)

    def is_unlike_stories(self, address: Address) -> bool:
        has_shape, is_numbered = self._shape()
        # Where most stories have numbers, a long address at the root is more likely a page such as /write-for-us.
        beside = self._inside[address.folder] - is_numbered * self._unnumbered_at_root[address.folder]
        return not address.is_story and has_shape and not beside

    def _shape(self) -> tuple[bool, bool]:
        """Whether the site's stories have a shape, and whether three in four have a date or an id."""
        has_shape = self._numbered >= _NUMBERED_STORIES or self._stories >= _STORIES
        return has_shape, has_shape and 4 * self._numbered >= 3 * self._stories


def change_group(groups: dict[str, set[str]], key: str, article: str, step: int) -> set[str]:
    """Add an article to a group with a `step` of 1, or take it out with -1. Return the group; none is kept empty."""
    group = groups.setdefault(key, set())
    (group.add if step > 0 else group.discard)(article)
    return group or groups.pop(key)


def add_count(counts: Counter[str], key: str, step: int) -> int:
    """Return the new count. One of 0 is not kept."""
    counts[key] += step
    return counts[key] or counts.pop(key)
