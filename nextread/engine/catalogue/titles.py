"""What a site's titles say when taken together: which part is the site's name, and which pages are errors."""

import re
from collections import Counter
from functools import lru_cache

from nextread.engine.catalogue.addresses import Address, add_count, words_of

_SEPARATOR = re.compile(
    r"(\s+(?:[-\u2013\u2014\u00b7\u2022\u00bb/]|::)\s+|\s*[|\uff5c]\s*|:\s+|\uff1a|[_-](?=[\u3040-\u9fff]))"
)
_STATUS = re.compile(r"\b404\b")
_ERROR = re.compile(
    r"(?:(?:oops|sorry|error|[45]\d\d)\W+){0,2}(?:(?:(?:page|article|file) )?not found|nothing found"
    r"|(?:error|fehler|erreur|erro|errore|ошибка)\W*(?:404|410|50[0234])|404(?: error)?|410 gone"
    r"|internal server error|service unavailable|bad gateway|just a moment"
    r"|(?:this |that |the )?page (?:can.?t|cannot|could not|couldn.t) be found"
    r"|(?:die(?:se)? )?(?:seite )?(?:wurde )?(?:leider )?nicht gefunden|page (?:non trouvée|introuvable)"
    r"|p[aá]gina (?:n(?:o|ão|on) (?:encontrada|trovata)|niet gevonden)|страница не найдена|сторінку не знайдено"
    r"|sayfa bulunamad.|nie znaleziono strony|ページが見つかりません(?:でした)?|[页頁]面(?:不存在|未找到)"
    r"|페이지를 찾을 수 없습니다|الصفحة غير موجودة)\W*",
    re.I,
)
_SUFFIXED = 5  # titles from which an ending that a quarter share is the name of one of the site's editions


@lru_cache(maxsize=4096)
def _parts(title: str) -> tuple[str, ...]:
    """The title's parts, with the separators between them."""
    return tuple(_SEPARATOR.split(title))


def fits_address(title: str, address: Address) -> bool:
    """Whether an address is made from this title, as a story's is and an error page's is not."""
    slug = _slug(address)
    return bool(slug) and 2 * len(slug.intersection(words_of(title))) >= len(slug)


def _slug(address: Address) -> set[str]:
    return {word for word in address.words if len(word) > 2 and not word.isdigit()}


def is_label(title: str, address: Address) -> bool:
    """Whether the title starts with the page's name alone, as in `Culture: news and reviews` at /culture."""
    parts = _parts(title)
    return len(parts) > 1 and words_of(parts[0]) == address.words


def says_error(title: str, address: Address) -> bool:
    """For a title that does not fit its address. Where that has no words to fit, 404 may be a headline's number."""
    parts = _parts(title)[::2]
    if any(map(_ERROR.fullmatch, parts)):
        return True
    return bool(_slug(address)) and any(_STATUS.search(part) and len(words_of(part)) <= 6 for part in parts)


class Affixes:
    """Finds the endings or the beginning that a site puts on its titles."""

    def __init__(self, site: str) -> None:
        self._site = "".join(words_of(site))
        self._titles = 0
        self._first: Counter[str] = Counter()
        self._later: Counter[str] = Counter()

    def change(self, title: str, step: int) -> None:
        """Add a page's title with a `step` of 1, or take it back with -1."""
        self._titles += step
        if len(parts := _parts(title)) > 1:
            add_count(self._first, parts[0], step)
            for part in set(parts[2::2]):
                add_count(self._later, part, step)

    def strip(self, title: str, address: Address) -> str:
        """The title without the site's name, and without a section's name that stands before that."""
        whole = _parts(title)
        if len(whole) == 1:
            return title
        names: tuple[str, ...] = (self._site, address.host.partition(".")[0])
        parts = whole
        while len(parts) > 1 and (self._is_suffix(parts[-1]) or "".join(words_of(parts[-1])) in names):
            parts = parts[:-2]
            names += tuple(address.folder.replace("-", "").split("/")[1:])
        if parts is whole and (self._is_prefix(parts[0]) or "".join(words_of(parts[0])) in names):
            parts = parts[2:]
        return "".join(parts) or title

    def _is_suffix(self, part: str) -> bool:
        count = self._later[part]
        return (count >= 2 and 2 * count > self._titles) or (count >= _SUFFIXED and 4 * count >= self._titles)

    def _is_prefix(self, part: str) -> bool:
        """It takes a larger share than a suffix, since headlines also start alike: `Live: …`."""
        count = self._first[part]
        return count >= 2 and 3 * count > 2 * self._titles
