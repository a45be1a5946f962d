"""Why articles are missing from lists: one article's reason, and a site's count for each."""

import numpy as np

from nextread.config.sites import Site
from nextread.engine.article_index import ArticleIndex
from nextread.engine.catalogue import Catalogue, HeldBack, Reason
from nextread.engine.state import State
from nextread.kernels.structs import Longs, Records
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
    reason = Reason(_reasons(state, site_number, rows, rules).item())
    return HeldBack.of(reason, 1, rules) if reason else None


def held_back(state: State, index: ArticleIndex, catalogue: Catalogue, site: str) -> list[HeldBack]:
    """The reasons that hold back a site's viewed or newly published articles, the commonest first."""
    if not (site_number := state.sites.numbers.get(site)):
        return []
    rules = catalogue.rules(site)
    rows = state.articles.rows[: len(index.names)]
    # An unread archive has numbers too, for its texts' sake.
    is_archived = (rows["first_ms"] == 0) & (rows["published_ms"] > 0)
    is_archived &= rows["published_ms"] < _now_ms(state, site_number) - FRESH_MS
    on_site = (rows["site"] == site_number) & ~is_archived
    reasons = _reasons(state, site_number, rows, rules)
    counts = np.bincount(reasons[on_site], minlength=len(Reason))
    counts[Reason.OTHER_LANGUAGE] = _in_other_languages(rows["language"][on_site & (reasons == Reason.NONE)])
    found = [HeldBack.of(reason, int(counts[reason]), rules) for reason in Reason if reason and counts[reason]]
    return sorted(found, key=lambda each: -each.articles)


def _now_ms(state: State, site: int) -> int:
    return state.wall_ms or int(state.sites.rows["clock_ms"][site])


def _reasons(state: State, site: int, rows: Records, rules: Site) -> Longs:
    """The catalogue's reason, else one of those that `take_if_allowed` finds by the clock and the readers."""
    now_ms = _now_ms(state, site)
    dated_ms = np.where(rows["dated_ms"], rows["dated_ms"], rows["first_ms"])
    tests = {
        Reason.EMBARGOED: now_ms < rows["from_ms"],
        Reason.EXPIRED: now_ms >= rows["until_ms"],
        Reason.TOO_OLD: (dated_ms > 0) & (dated_ms < now_ms - (rules.max_age or now_ms)),
        Reason.FEW_READERS: rows["reader_count"] < rows["readers_needed"],
    }
    return np.where(rows["reason"], rows["reason"], np.select(list(tests.values()), list(tests))).astype(np.int64)


def _in_other_languages(languages: Longs) -> int:
    """How many do not go with the commonest language."""
    known, counts = np.unique(languages[languages != ANY_LANGUAGE], return_counts=True)
    return int(counts[~are_one_language(known, known[counts.argmax()])].sum()) if len(known) else 0
