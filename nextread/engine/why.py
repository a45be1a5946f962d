"""Why an article is, or is not, in one list."""

import msgspec
import numpy as np

from nextread.config.settings import MAX_TOP
from nextread.engine.article_index import ArticleIndex
from nextread.engine.catalogue import Catalogue
from nextread.engine.held_back import why_not_listed
from nextread.engine.requests import Request, RequestHandler
from nextread.engine.rules.rule import Rule
from nextread.engine.rules.tables import RuleTables
from nextread.engine.state import State
from nextread.store.articles import are_one_language
from nextread.store.rules import BLOCKED, weigh

_SENTENCES = {
    "listed": "It is listed, at place {rank}.",
    "unknown": "No view or record has named this article. Check its spelling and the site.",
    "blocked": "A rule keeps it out: {rule}.",
    "read": "It is the page being read, or was read in this session, or the request excludes it.",
    "filtered": "It does not pass the filters of the placement or the request.",
    "other_language": "It is not in the language of the page being read (`same_language`).",
    "buried": "A rule puts it after all others: {rule}.",
    "same_story": "Another version of its story is listed: {twin!r}.",
    "category_full": "The list already has as many articles of its category as `per_category` allows.",
    "ranked_lower": "It ranks at place {rank}, and the list ends at {length}.",
    "not_ranked": "No rule keeps it out, but it is not among the first {length} here.",
}


class Why(msgspec.Struct):
    """What became of an article in a list. `rank` counts from 1, and may lie beyond the list's end."""

    reason: str
    sentence: str
    rank: int | None = None
    rule: Rule | None = None


def _why(reason: str, *, rank: int | None = None, rule: Rule | None = None, **words: object) -> Why:
    sentence = _SENTENCES[reason].format(rank=rank, rule=rule and rule.in_words(), **words)
    return Why(reason, sentence, rank, rule)


class Inquiry:
    """Makes the list, and then goes through what can keep an article out of it."""

    def __init__(
        self, state: State, index: ArticleIndex, catalogue: Catalogue, tables: RuleTables, requests: RequestHandler
    ) -> None:
        self._state = state
        self._index = index
        self._catalogue = catalogue
        self._tables = tables
        self._requests = requests

    def why_not_here(self, request: Request, article: str) -> Why:
        catalogue = self._catalogue
        visit = self._state.visit
        site = request.site
        article = catalogue.resolve(site, article)
        listed = [item.article for item in self._requests.recommend(request).items]
        number = self._index.find(visit.site, article) if site in self._state.sites.numbers else 0
        if not number and article not in catalogue.records(site):
            return _why("unknown")
        labels = catalogue.labels(site, article)
        page = request.article or self._index.names[visit.article]
        acting = self._tables.acting_on(
            site, labels, page=catalogue.labels(site, page), placement=request.placement, now_ms=visit.editorial_ms
        )
        rules = {rule.action: rule for rule in acting}
        if article in listed:
            rule = rules.get("pin") or rules.get("bury") or rules.get("boost")
            return _why("listed", rank=listed.index(article) + 1, rule=rule)
        if held := why_not_listed(self._state, self._index, catalogue, site, article):
            return Why(held.reason, held.sentence)
        if "block" in rules:
            return _why("blocked", rule=rules["block"])
        if article == page or (number and number in self._barred_by_reader()):
            return _why("read")
        standing = catalogue.standing(site, article)
        row = self._state.articles.rows[number]
        dated_ms = standing.dated_ms or row["first_ms"]
        has_the_age = visit.oldest_ms <= dated_ms <= visit.newest_ms
        if not has_the_age or weigh(visit.rules, np.array(labels, np.int64)) == BLOCKED:
            return _why("filtered")
        if not are_one_language(np.array(standing.language), np.array(visit.language)):
            return _why("other_language")
        if "bury" in rules:
            return _why("buried", rule=rules["bury"])
        numbers = visit.items[: len(listed)]
        twins = visit.twins[numbers].tolist()
        if visit.twins[number] and visit.twins[number] in twins:
            twin = listed[twins.index(visit.twins[number])]
            return _why("same_story", twin=catalogue.entry(site, twin).title or twin)
        others = self._state.articles.rows[numbers]
        if row["category"] and 0 < visit.per_category <= (others["category"] == row["category"]).sum():
            return _why("category_full")
        longest = [item.article for item in self._requests.recommend(msgspec.structs.replace(request, n=MAX_TOP)).items]
        if article in longest:  # a longer list has more candidates, so this one may rank high in it
            return _why("ranked_lower", rank=max(longest.index(article), len(listed)) + 1, length=len(listed))
        return _why("not_ranked", length=MAX_TOP)

    def _barred_by_reader(self) -> list[int]:
        visit = self._state.visit
        return [*visit.trail[visit.start : visit.size], *visit.excluded[: visit.excluded_size]]
