"""What a site's titles say when taken together: which part is the site's name, and which pages are errors."""

import re
from collections import Counter
from functools import lru_cache

from nextread.engine.catalogue.addresses import Address, words_of

_SEPARATOR = re.compile(r"(\s+(?:[-\u2013\u2014\u00b7\u2022\u00bb/]|::)\s+|\s*[|\uff5c]\s*)")
_STATUS = re.compile(r"\b4(?:04|10)\b")
_NOT_FOUND = re.compile(
    r"(?:(?:oops|sorry|error)\W+)?(?:(?:page|article|nothing) (?:not )?found|not found|(?:seite )?nicht gefunden"
    r"|page (?:non trouvée|introuvable)|p[aá]gina n(?:o|ão|on) (?:encontrada|trovata)|страница не найдена)\W*",
    re.I,
)


@lru_cache(maxsize=4096)
def _parts(title: str) -> tuple[str, ...]:
    """The title's parts, with the separators between them."""
    return tuple(_SEPARATOR.split(title))


def fits_address(title: str, address: Address) -> bool:
    """Whether an address is made from this title, as a story's is and an error page's is not."""
    slug = {word for word in address.words if len(word) > 2 and not word.isdigit()}
    return bool(slug) and 2 * len(slug.intersection(words_of(title))) >= len(slug)


def says_not_found(title: str) -> bool:
    parts = _parts(title)[::2]
    return any(_NOT_FOUND.fullmatch(part) or (_STATUS.search(part) and len(words_of(part)) <= 6) for part in parts)


class Affixes:
    """Finds the ending or the beginning that a site puts on its titles."""

    def __init__(self, site: str) -> None:
        self._site = "".join(words_of(site))
        self._titles = 0
        self._counts: Counter[tuple[int, str]] = Counter()  # (0 for the first part or -1 for the last, its text)

    def change(self, title: str, step: int) -> None:
        """Add a page's title with a `step` of 1, or take it back with -1."""
        self._titles += step
        if len(parts := _parts(title)) > 1:
            for key in ((0, parts[0]), (-1, parts[-1])):
                self._counts[key] += step
                if not self._counts[key]:
                    del self._counts[key]

    def strip(self, title: str, host: str) -> str:
        parts = _parts(title)
        if len(parts) > 1:
            for end, rest in ((-1, parts[:-2]), (0, parts[2:])):
                count = self._counts[end, parts[end]]
                is_shared = count >= 2 and 2 * count > self._titles
                if is_shared or "".join(words_of(parts[end])) in (self._site, host.partition(".")[0]):
                    return "".join(rest) or title
        return title
