"""The labels by which rules and filters find articles: hashes that hold in one process, and are never stored."""

from functools import lru_cache
from typing import Literal

from nextread.engine.catalogue.exclusions import spellings
from nextread.engine.catalogue.languages import language_of
from nextread.engine.catalogue.site import Entry

Field = Literal["article", "category", "tag", "language", "placement"]
_IN_RECORD = {"category": "category", "tags": "tag", "language": "language"}


def label(field: Field, name: str) -> int:
    """What a rule or a filter looks for."""
    if field == "language":
        name = _code_of(language_of("", name, None)) or name.lower()
    elif field in ("category", "tag"):
        name = spellings(name)[0]
    return hash((field, name))


def unreadable(field: str) -> int:
    """The label of an article whose record has a value of this field that could not be read. It might be any."""
    return hash((field,))


def field_labels(entry: Entry) -> tuple[int, ...]:
    """The labels of an article's category, tags and language."""
    language = _code_of(language_of(entry.url or "", entry.language, None)) or entry.language
    return _of_fields(entry.category, entry.tags, language, entry.unreadable)


def _code_of(language: int) -> str:
    return (language & 0xFFFF).to_bytes(2).strip(b"\0").decode()


@lru_cache(maxsize=4096)
def _of_fields(
    category: str | None, tags: tuple[str, ...] | None, language: str | None, faulty: tuple[str, ...]
) -> tuple[int, ...]:
    labels = [hash(("category", part)) for part in spellings(category)] if category else []
    labels += [hash(("tag", part)) for tag in tags or () for part in spellings(tag)]
    if language:
        labels.append(label("language", language))
    labels += [unreadable(_IN_RECORD[field]) for field in faulty if field in _IN_RECORD]
    return tuple(dict.fromkeys(labels))
