"""Why an article may not be listed."""

from enum import IntEnum
from typing import Self

import msgspec

from nextread.config.sites import Site


class Reason(IntEnum):
    """Users see its name in lower case. The numbers are not stored."""

    NONE = 0
    WITHDRAWN = 1
    EMBARGOED = 2
    EXPIRED = 3
    TOO_OLD = 4
    EXCLUDED_CATEGORY = 5
    EXCLUDED_TAG = 6
    EXCLUDED_URL = 7
    UNREADABLE_RECORD = 8
    DROPPED_RECORD = 9
    NOT_CATALOGUED = 10
    FOREIGN_HOST = 11
    FEW_READERS = 12
    FRONT_PAGE = 13
    SECTION_PAGE = 14
    ERROR_PAGE = 15
    OLD_ADDRESS = 16
    OTHER_LANGUAGE = 17
    PAGE_GONE = 18
    NOT_VOUCHED = 19


_LINES = 20
_OVERRULE = "a record in the catalogue overrules this guess"
_SENTENCES = {
    Reason.WITHDRAWN: "Withdrawn; a record with `recommendable` true undoes that.",
    Reason.EMBARGOED: "The record's `published` is still to come.",
    Reason.EXPIRED: "The record's `expires` has passed.",
    Reason.TOO_OLD: "Older than `max_age`.",
    Reason.EXCLUDED_CATEGORY: "The category is in `exclude_categories`.",
    Reason.EXCLUDED_TAG: "A tag is in `exclude_tags`.",
    Reason.EXCLUDED_URL: "The URL matches `exclude_urls`.",
    Reason.UNREADABLE_RECORD: "A field of the record that a rule needs could not be read; send that field again.",
    Reason.DROPPED_RECORD: "The record had a date or an exclusion, and was dropped at `limits.articles`; resend it.",
    Reason.NOT_CATALOGUED: "No record in the catalogue, and `catalogued_only` is on.",
    Reason.FOREIGN_HOST: "On a host that is not taken for the site's own; `hosts` says which are.",
    Reason.FEW_READERS: "Known only from views, and fewer than `min_readers` ({rules.min_readers}) readers with an id "
    "saw the same title or link.",
    Reason.FRONT_PAGE: f"Most readers saw it at the front page's address; {_OVERRULE}.",
    Reason.SECTION_PAGE: f"The address looks like a section's, not like a story's; `article_pattern` or {_OVERRULE}.",
    Reason.ERROR_PAGE: f"The title looks like an error page's; {_OVERRULE}.",
    Reason.OLD_ADDRESS: f"The same story is known under another address; {_OVERRULE}.",
    Reason.PAGE_GONE: "Its page is now missing, noindex or no article; `nextread check URL` says which.",
    Reason.NOT_VOUCHED: "`read_pages_from` is set, and no page, feed or record vouches for it: the page is not read "
    "yet or is no article, or its views carry no URL. `nextread check URL` shows what the page gives.",
    Reason.OTHER_LANGUAGE: "Not in the site's main language, so listed only on pages in its own (`same_language`).",
}


class HeldBack(msgspec.Struct):
    """How many of a site's articles one reason keeps out of lists."""

    reason: str
    articles: int
    sentence: str  # names the setting or the field that decides

    @classmethod
    def of(cls, reason: Reason, articles: int, rules: Site) -> Self:
        return cls(reason.name.lower(), articles, _SENTENCES[reason].format(rules=rules))


def held_back_in_words(sites: dict[str, list[HeldBack]]) -> list[str]:
    """A line for each of the commonest reasons."""
    found = sorted(((site, held) for site in sites for held in sites[site]), key=lambda pair: -pair[1].articles)
    lines = [f"{held.articles:,} on {site!r} as {held.reason}: {held.sentence}" for site, held in found[:_LINES]]
    return lines if len(found) <= _LINES else [*lines, f"and {len(found) - _LINES:,} more reasons, which --json lists"]
