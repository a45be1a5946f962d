"""Why articles are missing from lists: one article's reason, and a site's count for each."""

import numpy as np

from nextread.engine.article_index import ArticleIndex
from nextread.engine.catalogue import Catalogue, HeldBack, Reason
from nextread.engine.state import State
from nextread.kernels.jit import inline, kernel
from nextread.kernels.structs import Ints, Longs, Record, Records
from nextread.store.articles import ANY_LANGUAGE, ARTICLE, FRESH_MS, are_one_language


def why_not_listed(state: State, index: ArticleIndex, catalogue: Catalogue, site: str, article: str) -> HeldBack | None:
    """None if no rule or guess holds the article back. It need not have been viewed."""
    site_number = state.sites.numbers.get(site, 0)
    if number := index.find(site_number, article):
        rows = state.articles.rows[[number]]
    else:
        standing = catalogue.standing(site, catalogue.resolve(site, article))
        rows = np.zeros(1, ARTICLE)
        for field in ("from_ms", "until_ms", "dated_ms", "reason"):
            rows[field] = getattr(standing, field)
    rules = catalogue.rules(site)
    reason = Reason(_reason_of(rows[0], _now_ms(state, site_number), rules.max_age or 0))
    return HeldBack.of(reason, 1, rules) if reason else None


def held_back(state: State, index: ArticleIndex, catalogue: Catalogue, site: str) -> list[HeldBack]:
    """The reasons that hold back a site's viewed or newly published articles, the commonest first."""
    if not (site_number := state.sites.numbers.get(site)):
        return []
    rules = catalogue.rules(site)
    counts = np.zeros(len(Reason), np.int64)
    languages = np.empty(len(index.names), np.int32)
    rows = state.articles.rows[: len(index.names)]
    marked = _count_reasons(rows, site_number, _now_ms(state, site_number), int(rules.max_age or 0), counts, languages)
    counts[Reason.OTHER_LANGUAGE] = _in_other_languages(languages[:marked])
    found = [HeldBack.of(reason, int(counts[reason]), rules) for reason in Reason if reason and counts[reason]]
    return sorted(found, key=lambda each: -each.articles)


def _now_ms(state: State, site: int) -> int:
    return state.wall_ms or int(state.sites.rows["clock_ms"][site])


def _reason_of(row: Record, now_ms: int, max_age_ms: int) -> int:
    """The catalogue's reason, else one of those that `take_if_allowed` finds by the clock and the readers."""
    dated_ms = row["dated_ms"] or row["first_ms"]
    if row["reason"]:
        return int(row["reason"])
    if now_ms < row["from_ms"]:
        return Reason.EMBARGOED.value
    if now_ms >= row["until_ms"]:
        return Reason.EXPIRED.value
    if max_age_ms and 0 < dated_ms < now_ms - max_age_ms:
        return Reason.TOO_OLD.value
    return Reason.FEW_READERS.value if row["reader_count"] < row["readers_needed"] else Reason.NONE.value


_reason_in_kernel = inline(_reason_of)


@kernel
def _count_reasons(rows: Records, site: int, now_ms: int, max_age_ms: int, counts: Longs, languages: Ints) -> int:
    """Add to `counts` by reason. Write the languages that are known of the other articles, and return their number."""
    marked = 0
    for row in rows:
        # An unread archive has numbers too, for its texts' sake.
        if row.site == site and (row.first_ms or not 0 < row.published_ms < now_ms - FRESH_MS):
            reason = _reason_in_kernel(row, now_ms, max_age_ms)
            counts[reason] += 1
            languages[marked] = row.language
            marked += reason == Reason.NONE.value and row.language != ANY_LANGUAGE
    return marked


def _in_other_languages(languages: Ints) -> int:
    """How many do not go with the commonest language."""
    known, counts = np.unique(languages, return_counts=True)
    return int(counts[~are_one_language(known, known[counts.argmax()])].sum()) if len(known) else 0
