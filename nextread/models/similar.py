"""Related articles: those whose titles, tags and descriptions are most like the current article's."""

from collections.abc import Callable

from nextread.models.model import SAME_SUBJECT, Hooks, Model, Options
from nextread.store.counts import Counts
from nextread.store.lists import offer
from nextread.store.similarity import Similarity, add_to_query, clear_queries, cosines, find_overlapping, open_site
from nextread.store.visit import Visit

_COMMON_SHARE = 1 / 8  # of the articles; a commoner term names no subject
_LEAST_COSINE = 0.05  # below it, two texts share a common word or a few letters


def _rank(model: "Similar", visit: Visit) -> None:
    similarity = model.similarity
    if not visit.article:
        return
    open_site(similarity, visit)
    add_to_query(similarity, 0, visit.article, 1.0)
    for article in similarity.found[: find_overlapping(similarity, visit.article, _COMMON_SHARE)]:
        similarity.overlaps[article] = 0
        cosine = cosines(similarity, article)[0]
        if cosine >= _LEAST_COSINE:
            offer(visit, model.popular, article, cosine)
    clear_queries(similarity, visit.trail[visit.size - 1 : visit.size])


class Similar(Model):
    """Scores an article by the cosine of its text with that of the page being read. It needs no views."""

    name = "similar"
    hooks = Hooks(_rank)
    similarity: Similarity

    def __init__(self, counts: Counts, options: Options) -> None:
        super().__init__(counts, options)
        self.similarity = Similarity(counts.text_index())

    def reason(self, visit: Visit, article: int, title: Callable[[int], str]) -> str:
        return SAME_SUBJECT
