"""The site and the article of each event, from its ids and its URL."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextread.config.settings import Settings
from nextread.events.columns import WRONG, Column, Mask, either
from nextread.events.context import TextCache
from nextread.events.draft import Draft
from nextread.events.kinds import Kind
from nextread.events.records import MAX_ID_LENGTH, shown
from nextread.events.site_names import SiteNames
from nextread.events.urls import Page, is_url, list_in, plain_host, read_page
from nextread.events.views import BY_URL


class Pages(NamedTuple):
    """What a column of URLs says: a `Page`'s fields, each as a column."""

    urls: Column
    articles: Column
    reasons: Column
    private: Mask
    lists: Column

    @classmethod
    def of(cls, codes: NDArray[np.int32], pages: list[Page]) -> "Pages":
        _, urls, articles, reasons, private, lists = (list(field) for field in zip(*pages, strict=True))
        column = partial(Column, codes)
        return cls(column(urls), column(articles), column(reasons), np.array(private).take(codes), column(lists))


class PageRules:
    """Works out each event's site and article from its URL, by the sites' settings."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._site_names = SiteNames(settings)
        self._hosts = TextCache(plain_host)
        self._pages = {name: self._cache(name) for name in (None, *settings.sites)}  # None: all other sites

    def name_sites(self, draft: Draft) -> None:
        """The site that lists each URL's host, else the one that the event names, else the host."""
        if urls := draft.fields["url"]:
            hosts = urls.map(self._hosts.__getitem__)
            listing = hosts.map(self._site_names.of_host) if self._site_names.has_hosts else None
            draft.fields["site"] = either(either(listing, draft.fields["site"]), hosts)

    def identify_articles(self, draft: Draft) -> None:
        fields = draft.fields
        named = draft.column("site")
        sites = self._fill_sites(named, fields["url"])
        fields["site"] = sites
        if urls := fields["url"]:
            pages = self._read(sites, urls)
            _judge_pages(draft, urls, pages)
            if fields["referrer"] and not all(draft.column("reader").texts):
                self._ignore_anonymous_reloads(draft, pages)
        if draft.format.mapping.not_articles:
            draft.fates.ignore(draft.fits("not_articles") & ~draft.clicks & ~draft.pageless, "not_article")
        if not all(draft.column("article").texts):
            detail = "the event has no " + " or ".join(draft.format.paths["article"] + draft.format.paths["url"])
            draft.fates.reject(~draft.column("article").where(bool) & ~draft.pageless, "no_article", lambda row: detail)
        for path in draft.format.paths["landing_url"]:
            if landings := draft.table.column(path):
                fields["list"] = either(fields["list"], landings.map(list_in).unless(draft.clicks, None))
        if np.count_nonzero(draft.pageless):
            # A block's page moves to `url`. As its `article`, the engine would take it for one that was viewed.
            kept = {"url": draft.column("article").unless(draft.rows["kind"] != Kind.SHOWN.value, None)}
            for name in ("article", "url", "title", "category"):
                if fields[name] or name in kept:
                    fields[name] = draft.column(name).unless(draft.pageless, kept.get(name))
        if np.count_nonzero(draft.notices):
            fields["list"] = draft.column("list").unless(draft.notices, None)
            fields["site"] = sites.unless(draft.notices, named)  # a choice that names no site holds on all

    def _fill_sites(self, named: Column, urls: Column | None) -> Column:
        """An event that names no site has that of its URL's host, else the config's only one."""
        names = self._site_names
        if self._settings.sites:
            named = named.map(names.spelt)
        if urls and names.has_hosts and not all(named.texts):
            named = either(named, urls.map(self._hosts.__getitem__).map(names.of_host)) or named
        return named if all(named.texts) else named.map(lambda name: name or names.implied)

    def _ignore_anonymous_reloads(self, draft: Draft, pages: Pages) -> None:
        anonymous = ~draft.column("reader").where(bool) & ~draft.clicks & ~draft.pageless
        if len(rows := (anonymous & draft.fates.open).nonzero()[0]):
            sites, referrers, own = (
                column.take(rows) for column in (draft.column("site"), draft.column("referrer"), pages.articles)
            )
            pairs = zip(own.values(), self._read(sites, referrers).articles.values(), strict=True)
            anonymous[rows] = [article == referring != "" for article, referring in pairs]
            draft.fates.ignore(anonymous, "reload")

    def _read(self, sites: Column, urls: Column) -> Pages:
        caches = [self._pages.get(name, self._pages[None]) for name in sites.texts]
        if all(cache is caches[0] for cache in caches):
            return Pages.of(urls.codes, list(map(caches[0].__getitem__, urls.texts)))
        width = len(urls.texts)
        pairs, codes = np.unique(sites.codes.astype(np.int64) * width + urls.codes, return_inverse=True)
        pages = [caches[pair // width][urls.texts[pair % width]] for pair in pairs.tolist()]
        return Pages.of(codes.astype(np.int32), pages)

    def _cache(self, name: str | None) -> TextCache[Page]:
        site = self._settings.site if name is None else self._settings.sites[name]
        return TextCache(lambda url: read_page(url, site), shared_by=len(self._settings.sites) + 1)


def follow_clicks(draft: Draft) -> None:
    """A tracker's click describes the page being left, so put its target in that page's place."""
    target = draft.table.first(draft.format.paths["clicked"]) or Column.constant("", len(draft.table))
    draft.fates.ignore(draft.clicks & ~target.where(bool), "not_view")
    links = {text for text in target.texts if is_url(text) or text.startswith("/")}
    urls = target.map(lambda text: text if text in links else "")
    changes = {"article": target.without(links), "url": urls, "referrer": draft.fields["url"]}
    for name in (*changes, "title", "category"):
        draft.fields[name] = draft.column(name).unless(draft.clicks, changes.get(name))


def _judge_pages(draft: Draft, urls: Column, pages: Pages) -> None:
    """A URL names the article where the event has no id. Where it has one, only a private page sets the view aside."""
    fields = draft.fields
    fates = draft.fates
    views = ~draft.pageless
    by_url = views & urls.where(bool) & ~draft.column("article").where(bool)
    fates.reject(by_url & ~pages.urls.where(bool), "bad_url", lambda row: _bad_url(urls.at(row)))
    fields["url"] = pages.urls
    if any(pages.reasons.texts):
        front = pages.reasons.where("front_page".__eq__)
        fates.ignore(by_url & front, "front_page")
        fates.ignore((by_url & pages.reasons.where(bool)) | (views & ~draft.clicks & pages.private), "not_article")
        fields["url"] = pages.urls.unless(pages.private, None)
    fields["article"] = either(fields["article"], pages.articles)
    draft.check_length("article's URL", draft.column("article"), MAX_ID_LENGTH)
    draft.rows["flags"][by_url] |= BY_URL
    if any(pages.lists.texts):
        fields["list"] = either(fields["list"], pages.lists)


def _bad_url(url: str) -> str:
    if url.startswith("/"):
        return f"the URL {shown(url)} has no host; set the site's hosts"
    return "the URL is not text in UTF-8" if url == WRONG else f"{shown(url)} is no http(s) URL of a usable length"
