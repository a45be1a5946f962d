"""The engine's own numbers for articles, and the catalogue's word on each, copied to where kernels read it."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from itertools import compress, repeat

import msgspec
import numpy as np

from nextread.config.limits import Limits
from nextread.engine.catalogue import Catalogue, Sighting
from nextread.engine.catalogue.labels import label
from nextread.engine.catalogue.polls import ANONYMOUS, VOTER_BITS
from nextread.engine.catalogue.twins import Twins
from nextread.engine.hearing import CATEGORY_BITS, TITLE_BITS, URL_BITS, digest_views
from nextread.engine.id_cache import IdCache, find_pairs, remember_pairs, spread_pairs
from nextread.engine.readers.sessions import forget_in_trails
from nextread.engine.state import MAX_BATCH, State
from nextread.events.articles import ArticleRecord
from nextread.events.page_records import PageRecord
from nextread.events.texts import Texts
from nextread.events.urls import article_id
from nextread.events.views import BY_URL, POLLED, Views, text_key
from nextread.kernels.jit import kernel, mix
from nextread.kernels.pools import allocate, release
from nextread.kernels.structs import Bytes, Ints, Longs, Records
from nextread.store.articles import FRESH_MS, TO_ANONYMOUS, UNSETTLED
from nextread.store.rules import release_labels, write_labels


def room_for_unread(limits: Limits) -> float:
    """Up to how many numbers are given for the sake of filling lists. The rest is left to views."""
    return 0.95 * limits.articles


class ArticleIndex:
    """Gives each (site, article) a number, and keeps that number's row up to date with the catalogue."""

    def __init__(self, state: State, catalogue: Catalogue) -> None:
        self._state = state
        self._sites = state.sites
        self._texts = state.counts.texts
        self._catalogue = catalogue
        self.names = [""]
        self.count = 0
        self._numbers: list[dict[str, int]] = [{} for _ in state.sites.names]
        self.id_cache = IdCache(len(state.articles.rows), rows=MAX_BATCH)
        self._free: list[int] = []
        self._retired = np.zeros(0, np.int64)
        self._scheduled: set[int] = set()
        self._schedule_changed = False
        self._twins = Twins(state.articles.rows, state.visit.twins)
        self.clear_outs = 0  # how often articles have lost their numbers
        self.watched: set[int] = set()  # the labels of pinned articles
        self.has_news_of_watched = False

    def find(self, site: int, article: str) -> int:
        return self._numbers[site].get(self._catalogue.resolve(self._sites.names[site], article), 0)

    def find_all(self, site: int, articles: Sequence[str]) -> Ints:
        """`find` for many. An id that the cache remembers is no alias, so only the others are resolved."""
        numbers = np.fromiter(map(self._numbers[site].get, articles, repeat(0)), np.int32, len(articles))
        if _keep_remembered(self.id_cache, numbers) < len(numbers):
            for at in (numbers == 0).nonzero()[0].tolist():
                numbers[at] = self.find(site, articles[at])
        return numbers

    def numbered(self, site: int) -> Container[str]:
        """The ids that have a number."""
        return self._numbers[site]

    def find_exactly(self, site: int, article: str) -> int:
        """The number of this very id, even if it is an alias by now."""
        return self._numbers[site].get(article, 0)

    def numbers_of(self, site: int, articles: Iterable[str]) -> list[int]:
        """Return the numbers of exactly these ids; 0 for one that has none."""
        numbers = self._numbers[site]
        return [numbers.get(article, 0) for article in articles]

    def number(self, site: int, article: str, *, viewed: bool = False) -> int:
        """Return the number of exactly this id, new if need be. If `viewed`, its standing waits for `describe`."""
        number = self._numbers[site].get(article)
        if number is None:
            number = self._free.pop() if self._free else len(self.names)
            self._enter(number, site, article)
            if not viewed:
                self._refresh(number, site)
        return number

    def _enter(self, number: int, site: int, article: str) -> None:
        self.names[number : number + 1] = [article]
        self._numbers[site][article] = number
        self.count += 1
        _set_name(self._state, number, site, msgspec.json.encode(article))

    def restore(self, numbers: list[int], sites: list[int], names: list[str]) -> None:
        self.names += [""] * (max(numbers, default=0) + 1 - len(self.names))
        for number, site, name in zip(numbers, sites, names, strict=True):
            self._enter(number, site, name)
        for number, site in zip(numbers, sites, strict=True):
            self._refresh(number, site)
        self._free = [number for number in range(1, len(self.names)) if not self.names[number]]

    def used(self) -> Longs:
        return np.flatnonzero(self._state.articles.rows["site"][: len(self.names)])

    def number_views(self, views: Views, outcomes: Records, *, resolved: bool) -> None:
        """Fill in each row's site and article, looking up each distinct pair once.

        An alias is replaced in `views` by its article, so that other workers count the same one whatever they know.
        """
        cache = self.id_cache
        data, ends = views.texts.items
        if unknown := _number_known(
            self._state, cache, views.rows, data, ends, np.zeros(len(ends), np.int32), outcomes
        ):
            self._number_pairs(views, cache.unknown[:unknown], resolved)
            _spread(cache, views.rows, outcomes)

    def _number_pairs(self, views: Views, unknown: Ints, resolved: bool) -> None:
        pairs = self.id_cache.pairs
        site_names, ids = (views.texts.tolist(pairs[codes][unknown]) for codes in ("site_code", "article_code"))
        sites = []
        numbers = []
        added = [""]
        aliases = []
        for at, name, given in zip(unknown.tolist(), site_names, ids, strict=True):
            site = self._sites.number(name)
            article = self._catalogue.resolve(name, given)
            sites.append(site)
            numbers.append(self.number(site, given if resolved else article, viewed=True) if site and given else 0)
            aliases.append(article != given)
            if article != given and not resolved:
                pairs["article_code"][at] = len(views.texts) + len(added) - 1
                added.append(article)
        pairs["site"][unknown] = sites
        pairs["article"][unknown] = numbers
        remember_pairs(self.id_cache, unknown[np.logical_not(aliases)])
        if len(added) > 1:  # other batches may share these rows, and would lack the texts that they are to name
            views.rows = views.rows.copy()
            views.texts = Texts.join([views.texts, Texts.of(added)])

    def describe(self, views: Views, outcomes: Records, row: int) -> None:
        """Let the catalogue hear a view that `must_hear` has picked."""
        site, number, category, url, title, at_ms, reader_key, flags = _heard_fields(views.rows, outcomes, row)
        texts = views.texts
        said = Sighting(_text(texts, url), _text(texts, title), _text(texts, category), bool(flags & BY_URL))
        name = self._sites.names[site]
        article = self.names[number]
        if not flags & POLLED:  # format 1 kept only the first view to give each field
            self._refresh_ids(site, {article, *self._catalogue.adopt(name, article, said)})
            return
        voter = ANONYMOUS
        if reader_key or not self._catalogue.rules(name).min_readers:
            voter = text_key(f"{reader_key or at_ms} {article}") % (2**VOTER_BITS - 1) + 1
        changed = self._refresh_ids(site, self._catalogue.hear(name, article, said, at_ms=at_ms, voter=voter))
        if len(changed) > 1 and self._catalogue.rules(name).is_crawled:
            self.id_cache.forget([each for each in changed if self.find(site, self.names[each]) != each])
        if url or title or category:
            agreeing = compress((URL_BITS, TITLE_BITS, CATEGORY_BITS), self._catalogue.agrees(name, article, said))
            _set_agreed(self._state, number, row, sum(agreeing))
        if self._twins.waiting:
            self._twins.catch_up()

    def update(self, record: ArticleRecord) -> None:
        changed = self._catalogue.update(record, self._state.wall_ms)
        published = record.published if isinstance(record.published, int) else None
        self._after_update(record.site, record.article, published, changed)

    def update_page(self, site: str, record: PageRecord) -> None:
        changed = self._catalogue.update_page(site, record)
        rules = self._catalogue.rules(site)
        published = record.published if rules.is_crawled else None
        self._after_update(site, article_id(record.url, rules), published, changed)

    def _after_update(self, name: str, article: str, published: int | None, changed: Iterable[str]) -> None:
        if self.watched:
            self.has_news_of_watched |= not self.watched.isdisjoint(self._catalogue.labels(name, article))
        if published is not None and (site := self._sites.number(name)):
            rules = self._sites.rows[site]
            rules["heard_ms"] = self._state.wall_ms
            # It needs a number to be a candidate before anyone reads it. A flood must leave room for views.
            has_room = self._free or len(self.names) < len(self._state.articles.rows) // 2
            if has_room and published > (self._state.wall_ms or rules["clock_ms"]) - FRESH_MS:
                self.number(site, self._catalogue.resolve(name, article))
        if numbers := self._refresh_ids(self._sites.numbers.get(name, 0), changed):
            self.id_cache.forget(numbers)  # some may be aliases now

    def _refresh_ids(self, site: int, articles: Iterable[str]) -> list[int]:
        """Return the numbers of those that have one."""
        numbers = list(filter(None, map(self._numbers[site].get, articles)))
        for number in numbers:
            self._refresh(number, site)
        return numbers

    def _refresh(self, number: int, site: int) -> None:
        article = self.names[number]
        standing = self._catalogue.standing(self._sites.names[site], article)
        category = text_key(standing.category) % 0x7FFFFFFF + 1 if standing.category else 0
        times = (standing.from_ms, standing.until_ms, standing.dated_ms, standing.published_ms)
        story = self._numbers[site].get(standing.story, 0)
        listens = UNSETTLED * (not standing.settled) | TO_ANONYMOUS * standing.hears_anonymous
        marks = (category, standing.readers_needed, standing.reason.value, standing.language, story, listens)
        labels = (label("article", article), *standing.labels)
        is_redated = _set_standing(self._state, number, times, np.array(labels, np.int64), marks)
        self._twins.note(number, standing.twin_title, standing.twin_story)
        self.has_news_of_watched |= not self.watched.isdisjoint(labels)
        if self._texts:
            self._texts.set_text(number, standing.text)
        if is_redated:  # sorting the schedule again takes long where many articles are new
            self._scheduled.add(number)
            self._schedule_changed = True

    def update_schedule(self) -> None:
        if self._twins.waiting:
            self._twins.catch_up()
        if self._texts:
            self._texts.catch_up(self._sites.rows["clock_ms"], self._state.wall_ms)
        if not self._schedule_changed:
            return
        articles = self._state.articles
        numbers = np.array(sorted(self._scheduled, key=self.names.__getitem__), np.int32)
        sites = articles.rows["site"][numbers]
        published_ms = articles.rows["published_ms"][numbers]
        now_ms = self._state.wall_ms or self._sites.rows["clock_ms"][sites]
        order = np.lexsort((published_ms, sites))
        order = order[((sites > 0) & (published_ms > 0) & (published_ms > now_ms - FRESH_MS))[order]]
        articles.schedule = numbers[order]
        articles.schedule_starts[:] = np.searchsorted(sites[order], np.arange(len(articles.schedule_starts)))
        self._scheduled = set(articles.schedule.tolist())
        self._schedule_changed = False

    def forget(self, numbers: Longs) -> None:
        """Take these articles out of all state. Their numbers are used again only after the next such call."""
        state = self._state
        doomed = np.zeros(len(self.names), np.int32)
        doomed[numbers] = 1
        self.id_cache.forget(numbers)
        self._twins.forget(numbers.tolist())
        self.clear_outs += 1
        state.counts.forget_articles(doomed)
        if self._texts:
            self._texts.forget(numbers)
        forget_in_trails(state.readers, doomed)
        for model in state.models:
            model.forget(doomed)
        for site in self._sites.numbers.values():
            recent = state.articles.recent[site]
            recent[:] = np.pad(kept := recent[doomed[recent] == 0], (0, len(recent) - len(kept)))
        touched: dict[int, set[str]] = defaultdict(set)
        for number, site in zip(numbers.tolist(), state.articles.rows["site"][numbers].tolist(), strict=True):
            del self._numbers[site][self.names[number]]
            touched[site] |= self._catalogue.drop(self._sites.names[site], self.names[number])
        for site, articles in touched.items():
            self._refresh_ids(site, articles)
        state.articles.rows["site"][numbers] = 0
        state.articles.rows["until_ms"][numbers] = 0
        _release(state, self._retired)
        state.articles.rows[self._retired] = 0
        self._free += self._retired.tolist()
        self._retired = numbers
        self._schedule_changed = True
        self.count -= len(numbers)


def _text(texts: Texts, code: int) -> str:
    return texts[code] if code else ""


@kernel
def _number_known(
    state: State, cache: IdCache, views: Records, data: Bytes, ends: Longs, seen: Ints, outcomes: Records
) -> int:
    """Number the rows whose pairs the cache remembers, and count the pairs that it does not."""
    unknown = find_pairs(cache, views, data, ends, seen)
    spread_pairs(cache, views, outcomes)
    digest_views(views, data, ends, state.articles.digests)
    return unknown


@kernel
def _spread(cache: IdCache, views: Records, outcomes: Records) -> None:
    spread_pairs(cache, views, outcomes)


@kernel
def _set_name(state: State, number: int, site: int, quoted: Bytes | bytes) -> None:
    row = state.articles.rows[number]
    size = len(quoted) - 2
    row.site = site
    row.name = allocate(state.arena, size // 4 + 1)
    row.name_size = size
    row.key = state.sites.rows[site].key
    for at in range(size):
        state.articles.text[4 * row.name + at] = quoted[at + 1]
        row.key = mix(row.key, quoted[at + 1]) >> 1
    prefix = 0
    for at in range(7):
        prefix = prefix << 8 | (quoted[at + 1] if at < size else 0)
    state.articles.prefixes[number] = prefix


@kernel
def _set_standing(state: State, number: int, times: tuple[int, ...], labels: Longs, marks: tuple[int, ...]) -> bool:
    """Return whether the time of publication has changed."""
    row = state.articles.rows[number]
    published_ms = row.published_ms
    row.from_ms, row.until_ms, row.dated_ms, row.published_ms = times
    write_labels(state.visit.rules, number, labels)
    row.category, row.readers_needed, row.reason, row.language, row.story, row.listens = marks
    return bool(row.published_ms != published_ms)


@kernel
def _heard_fields(views: Records, outcomes: Records, row: int) -> tuple[int, ...]:
    view = views[row]
    outcome = outcomes[row]
    return outcome.site, outcome.article, view.category, view.url, view.title, view.ts, view.reader_key, view.flags


@kernel
def _set_agreed(state: State, number: int, row: int, bits: int) -> None:
    about = state.articles.rows[number]
    about.agreed = about.agreed & ~bits | state.articles.digests[row] & bits


@kernel
def _release(state: State, numbers: Longs) -> None:
    for number in numbers:
        row = state.articles.rows[number]
        release(state.arena, row.name, row.name_size // 4 + 1)
        release(state.arena, row.readers, row.reader_count)
        release_labels(state.visit.rules, number)


@kernel
def _keep_remembered(cache: IdCache, numbers: Ints) -> int:
    """Zero the numbers that the cache does not hold, and count the others."""
    kept = 0
    for at in range(len(numbers)):
        entry = cache.entries[cache.places[numbers[at]]]
        if entry.key == 0 or entry.article != numbers[at]:
            numbers[at] = 0
        kept += numbers[at] > 0
    return kept
