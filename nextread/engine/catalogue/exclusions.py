"""A site's exclusions. They fail closed: any spelling of an excluded name or address matches."""

import html
import re
from collections.abc import Iterable
from functools import lru_cache
from unicodedata import combining, normalize
from urllib.parse import unquote

from nextread.config.sites import Site
from nextread.engine.catalogue.reasons import Reason

_LIST_SEPARATOR = re.compile(r"[,;|/>]")
_BETWEEN_WORDS = re.compile(r"[\s_.'\"\[\]\u2010-\u2019\u200b-\u200f\ufeff\u00ad-]+")


@lru_cache(maxsize=4096)
def spellings(name: str) -> tuple[str, ...]:
    """The name without case, accents, entities or spaces; then each of its parts, if it is a list or a path."""
    decomposed = normalize("NFKD", html.unescape(html.unescape(name)).casefold().replace("\u0131", "i"))
    folded = _BETWEEN_WORDS.sub("", "".join(each for each in decomposed if not combining(each)))
    return folded, *_LIST_SEPARATOR.split(folded)


@lru_cache(maxsize=1024)
def _folded(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(spellings(name)[0] for name in names)


def _names_any(excluded: tuple[str, ...], names: Iterable[str]) -> bool:
    return bool(excluded) and any(not _folded(excluded).isdisjoint(spellings(name)) for name in names if name)


def exclusion(rules: Site, *, category: str, tags: Iterable[str], url: str) -> Reason:
    if _names_any(rules.exclude_categories, [category]):
        return Reason.EXCLUDED_CATEGORY
    if _names_any(rules.exclude_tags, tags):
        return Reason.EXCLUDED_TAG
    if url and rules.exclude_urls:
        plain = normalize("NFC", unquote(html.unescape(url))).strip()
        if any(re.search(pattern, form, re.I) for pattern in rules.exclude_urls for form in (url, plain, f"{plain}/")):
            return Reason.EXCLUDED_URL
    return Reason.NONE


def needs_any(rules: Site, fields: tuple[str, ...]) -> bool:
    """Whether a rule would need one of these fields of a record."""
    needed = {"category": rules.exclude_categories, "tags": rules.exclude_tags, "url": rules.exclude_urls}
    return any(field in ("published", "expires", "recommendable") or needed.get(field) for field in fields)
