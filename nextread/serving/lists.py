"""A list on request."""

from collections.abc import Sequence
from random import getrandbits
from typing import Any

import msgspec

from nextread.config.settings import MAX_TOP, Settings
from nextread.config.sites import Filter
from nextread.engine.engine import Engine
from nextread.engine.requests import Listing, Request
from nextread.events.context import context_value
from nextread.events.format import Format
from nextread.events.site_names import SiteNames
from nextread.events.urls import article_id, is_url
from nextread.serving.parameters import bad_parameter, duration, flag, number, text, texts
from nextread.store.visit import CONTEXT

FILTERS = {
    "categories": texts("Only articles of one of these categories.", 50),
    "exclude_categories": texts("No article of these categories.", 50),
    "tags": texts("Only articles with one of these tags.", 50),
    "exclude_tags": texts("No article with one of these tags.", 50),
    "languages": texts("Only articles in one of these languages, whatever the page's.", 50),
    "exclude_languages": texts("No article in these languages.", 50),
    "max_age": duration("Only articles younger than this."),
    "min_age": duration("Only articles older than this."),
}
PARAMETERS = {
    "site": text("The site. If left out: the only one in the config, else the only one with views, else `default`."),
    "article": text("The article being read, as an id or a URL."),
    "reader": text("The reader's id. It picks the variant and, in a trusted request, brings the stored history."),
    "seen": texts("The articles read before `article` in this session, oldest first. Nothing is stored.", 100),
    "read": texts("The articles read on earlier visits, oldest first, in place of a stored history.", 100),
    "passed": texts("The articles shown and not clicked, oldest first and once for each time; likewise.", 200),
    "exclude": texts("Articles to leave out, such as those already on the page.", 500),
    "n": number("The length of the list; by default the placement's, else `top`.", MAX_TOP),
    "placement": text("A name under `placements` in the config."),
    "model": text("One of the config's models, as typed there, in place of the reader's own."),
    "explain": flag("Give each item's reason."),
    **{field: text(f"The view's `{field}`, as events give it.") for field in CONTEXT},
    **FILTERS,
}


class Item(msgspec.Struct, omit_defaults=True, gc=False):
    """A listed article. `title` and `url` are null where nothing names them; the other fields are then left out."""

    article: str
    score: float
    title: str | None
    url: str | None
    image: str | None = None
    category: str | None = None
    tags: tuple[str, ...] | None = None
    published: int | None = None
    updated: int | None = None
    reason: str | None = None
    description: str | None = None


class Recommendations(msgspec.Struct, gc=False):
    """A list, best first. A click on it, or a `shown` event, reports `id`. A control has no model and no items."""

    id: str
    model: str | None
    variant: str
    items: list[Item]


class Lists:
    """Turns a query into the engine's `Request`, and its answer into a list with titles and links."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._site_names = SiteNames(settings)
        self._placeholders = Format(settings).placeholders

    def make(self, engine: Engine, query: dict[str, Any], *, history: bool) -> Recommendations:
        """`query` holds `PARAMETERS`, as read."""
        request = self.request(engine, query, history=history)
        return self.answer(engine, request.site, engine.recommend(request))

    def request(self, engine: Engine, query: dict[str, Any], *, history: bool) -> Request:
        for name, known in ("placement", self._settings.placements), ("model", engine.model_names):
            if name in query and query[name] not in known:
                raise bad_parameter(name, f"must be one that the config names ({', '.join(known) or 'it names none'})")
        site = self.site_of(engine, query)
        numbered = engine.numbered(site)

        def identify(given: Sequence[str]) -> list[str]:
            return [each if each in numbered else article_named(self._settings, engine, site, each) for each in given]

        return Request(
            site=site,
            article=identify([query["article"]])[0] if "article" in query else "",
            reader=self.reader_of(query),
            history=history,
            seen=identify(query.get("seen", ())),
            read=identify(query.get("read", ())),
            passed=identify(query.get("passed", ())),
            exclude=identify(query.get("exclude", ())),
            n=query.get("n"),
            model=query.get("model"),
            placement=query.get("placement"),
            filter=None if FILTERS.keys().isdisjoint(query) else _filter(query),
            context={field: context_value(field, query[field]) for field in CONTEXT if field in query},
            explain=query.get("explain", False),
            serial=getrandbits(63),
        )

    def site_of(self, engine: Engine, query: dict[str, Any]) -> str:
        """A request may spell a site's name in any case, as an event may."""
        return self._site_names.spelt(query["site"]) if "site" in query else implied_site(self._settings, engine)

    def reader_of(self, query: dict[str, Any]) -> str:
        reader: str = query.get("reader", "")
        return "" if reader in self._placeholders else reader

    def answer(self, engine: Engine, site: str, listing: Listing) -> Recommendations:
        entry_of = engine.catalogue.entry
        items = []
        for article, score, reason in listing.items:
            entry = entry_of(site, article)
            items.append(
                Item(article, score, entry.title, entry.url, entry.image, entry.category, entry.tags or None,
                     entry.published, entry.updated, reason, entry.description)
            )  # fmt: skip
        return Recommendations(listing.id, listing.model, listing.variant, items)


def _filter(query: dict[str, Any]) -> Filter:
    given: dict[str, Any] = {name: query[name] for name in FILTERS.keys() & query.keys()}
    given.update({name: tuple(value) for name, value in given.items() if isinstance(value, list)})
    return Filter(**given)


def article_named(settings: Settings, engine: Engine, site: str, given: str) -> str:
    """A URL stands for the id that events derive from it, unless the site's ids are whole URLs themselves."""
    if is_known(engine, site, given):
        return given
    rules = settings.of_site(site)
    if "." in given and not is_url(given):  # an address as people type it, with no scheme
        typed = article_id(f"https://{given}", rules)
        if is_known(engine, site, typed):
            return typed
    return article_id(given, rules)


def is_known(engine: Engine, site: str, article: str) -> bool:
    """Whether a view, a record or one of the site's pages has named it."""
    return engine.knows(site, article) or engine.catalogue.resolve(site, article) in engine.catalogue.records(site)


def implied_site(settings: Settings, engine: Engine) -> str:
    """The site of a request that names none."""
    viewed = engine.clocks()
    named = settings.sites or viewed
    return next(iter(named)) if len(named) == 1 and "default" not in viewed else "default"


def first_model(settings: Settings, site: str) -> str:
    """The model that makes a site's lists outside experiments and placements."""
    return (settings.of_site(site).models or settings.models)[0]
