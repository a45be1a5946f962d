"""What the editors' desk asks for, besides rules: a site's outline, a search, and one story."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from nextread.config.settings import Settings
from nextread.engine.catalogue import Entry
from nextread.engine.engine import Engine
from nextread.engine.metrics.activity import Activity
from nextread.engine.requests import Request
from nextread.engine.rules.rule import Rule
from nextread.events.urls import is_url
from nextread.serving.admission import Admission
from nextread.serving.figures import ArticleFigures, Figures
from nextread.serving.lists import PARAMETERS, article_named, implied_site, is_known
from nextread.serving.parameters import bad_parameter, text, texts
from nextread.serving.status import STATUS_PARAMETERS

FOUND = 20  # stories that a search gives
PAGES = 20  # the most read, under which a story is looked for
BLOCK_LENGTH = 5  # of a list with no placement, as the widget asks for it
_LONGEST_SEARCH = 300  # characters of a headline
_RULES = 10  # that come with a story
_LATEST = 200  # stories whose categories and tags are offered

OUTLINE_PARAMETERS = STATUS_PARAMETERS
SEARCH_PARAMETERS = {
    "site": PARAMETERS["site"],
    "q": text("An id, a URL, or the starts of words of a headline. If left out: the most read, then the latest."),
    "articles": texts("These articles, as ids or URLs, in place of a search.", FOUND),
}
STORY_PARAMETERS = {"site": PARAMETERS["site"], "article": text("An id or a URL.")}


class Outline(msgspec.Struct):
    """What the desk offers for one site. Each category and tag of its latest stories comes with one that has it."""

    site: str
    sites: list[str]
    placements: list[str]
    block_length: int
    categories: dict[str, str]
    tags: dict[str, str]
    may_write: bool


class Summary(msgspec.Struct):
    """A story as a search gives it. `held_back` is the reason that keeps it out of every list, if one does."""

    article: str
    known: bool  # False: no record, page or view has named it
    record: Entry
    held_back: str | None


class Found(msgspec.Struct):
    """Stories, the best match first. With `more`, others match too."""

    stories: list[Summary]
    more: bool = False


class Spot(msgspec.Struct):
    """A list that holds a story. `page` is null for the list that is under no article."""

    page: str | None
    title: str | None
    placement: str | None
    rank: int


class StoryReport(Summary):
    """A story with its figures, and its places in the lists that a new reader gets on the most read pages."""

    figures: ArticleFigures
    listed: list[Spot]
    lists_checked: int
    rules: list[Rule]  # the newest of those that name it, its category or a tag


class Desk:
    """No answer depends on any one reader. Long work takes turns with the stream."""

    def __init__(
        self, settings: Settings, engine: Callable[[], Engine], activity: Activity, admission: Admission
    ) -> None:
        self._settings = settings
        self._engine = engine
        self._figures = Figures(settings, activity)
        self._in_turn = admission.run

    def outline(self, engine: Engine, query: dict[str, Any], *, may_write: bool) -> Outline:
        sites = list(dict.fromkeys((*self._settings.sites, *engine.clocks(), *sorted(engine.catalogue.sites()))))
        site = query.get("site") or next(iter(sites), "default")
        entries = {article: engine.catalogue.entry(site, article) for article in _current(engine, site, _LATEST)[::-1]}
        return Outline(
            site=site,
            sites=sorted(sites),
            placements=list(self._settings.placements),
            block_length=BLOCK_LENGTH,
            categories={entry.category: article for article, entry in entries.items() if entry.category},
            tags={tag: article for article, entry in entries.items() for tag in entry.tags or ()},
            may_write=may_write,
        )

    async def search(self, query: dict[str, Any]) -> Found:
        site = self._site(query)
        words = query.get("q", "").strip()
        if "articles" in query or not words:
            names = query.get("articles") or await self._in_turn(lambda: _current(self._engine(), site, FOUND))
            return Found(await self._summaries(site, names))
        [named] = await self._summaries(site, [words])
        if is_url(words):  # an unknown link can still be withdrawn
            return Found([named])
        search = await self._in_turn(
            lambda: self._engine().catalogue.headlines(site).search(words[:_LONGEST_SEARCH], FOUND + 1)
        )
        while await self._in_turn(search.step):
            pass
        first = [named.article] if named.known or named.held_back == "withdrawn" else []
        articles = list(dict.fromkeys((*first, *search.found)))
        return Found(await self._summaries(site, articles[:FOUND]), more=len(articles) > FOUND)

    async def story(self, query: dict[str, Any]) -> StoryReport:
        if "article" not in query:
            raise bad_parameter("article", "is missing; give the story's id or URL")
        site = self._site(query)
        [summary] = await self._summaries(site, [query["article"]])
        article = summary.article
        most_read = await self._in_turn(lambda: self._engine().most_read(site, PAGES + 1))
        pages = ["", *[page for page, _ in most_read if page != article][:PAGES]]
        lists = [(page, placement) for placement in (None, *self._settings.placements) for page in pages]
        spots = [await self._in_turn(partial(self._spot, site, article, *each)) for each in lists]
        return StoryReport(
            **msgspec.structs.asdict(summary),
            figures=self._figures.of_article(self._engine(), site, article),
            listed=sorted(filter(None, spots), key=lambda spot: spot.rank),
            lists_checked=len(lists),
            rules=self._engine().rules_for(site, article)[:_RULES],
        )

    def _site(self, query: dict[str, Any]) -> str:
        return query.get("site") or implied_site(self._settings, self._engine())

    async def _summaries(self, site: str, names: list[str]) -> list[Summary]:
        return [await self._in_turn(partial(self._summary, site, name)) for name in names]

    def _summary(self, site: str, name: str) -> Summary:
        engine = self._engine()
        article = engine.catalogue.resolve(site, article_named(self._settings, engine, site, name))
        held = engine.why_not_listed(site, article)
        entry = engine.catalogue.entry(site, article)
        return Summary(article, is_known(engine, site, article), entry, held.reason if held else None)

    def _spot(self, site: str, article: str, page: str, placement: str | None) -> Spot | None:
        engine = self._engine()
        request = Request(site=site, article=page, placement=placement, n=None if placement else BLOCK_LENGTH)
        listed = [item.article for item in engine.recommend(request).items]
        if article not in listed:
            return None
        return Spot(page or None, engine.catalogue.entry(site, page).title, placement, listed.index(article) + 1)


def _current(engine: Engine, site: str, most: int) -> list[str]:
    """The most read stories, which take up to half the room, and then those that were last changed."""
    most_read = [article for article, _ in engine.most_read(site, most)]
    latest = engine.catalogue.latest(site, most)
    return list(dict.fromkeys((*most_read[: most // 2], *latest, *most_read)))[:most]
