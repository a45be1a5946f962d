"""The lowest tier of trust: what page views say of one site's articles, and the guesses that rest on it."""

import html
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import msgspec

from nextread.config.sites import Site
from nextread.engine.catalogue.addresses import Sections, address_of, change_group, words_of
from nextread.engine.catalogue.hosts import Hosts, host_of
from nextread.engine.catalogue.polls import ANONYMOUS, Poll, poll_size
from nextread.engine.catalogue.reasons import Reason
from nextread.engine.catalogue.titles import Affixes, fits_address, is_label, says_error
from nextread.events.records import clean_title

# A count of unread alerts before the title, or what stands in for the title until a script has set it.
_BY_SCRIPT = re.compile(r"\(\d\d?\+?\) |(?:undefined|null|untitled|loading\W*)$", re.I)
_WITNESSES = 3  # readers after whom a category is settled, and a page is evidence of how the site's pages look
_HEADLINE_WORDS = 4
_FEW = 3  # more pages than this with one title, or at the front page's address, are not one story
_MANY = 50  # pages with one title that are enough to judge it by
_ENTITY = re.compile(r"&#?\w+;")


class Sighting(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """What a page view says of its article."""

    url: str = ""
    title: str = ""
    category: str = ""
    by_url: bool = False


_NOTHING = Sighting()


class Testimony(msgspec.Struct, array_like=True, gc=False):
    """All that is kept of one article's views."""

    by_url: bool = True  # no view gave it an id
    bare: bool = False  # a view gave its id, and neither a link nor a title
    links: Poll | None = None
    titles: Poll | None = None
    categories: Poll | None = None
    stored: Sighting | None = None  # from format 1, which kept no votes; it stands until a poll is decided


class Consensus(NamedTuple):
    """The result of an article's polls."""

    url: str = ""  # these three may be shown
    title: str = ""
    category: str = ""
    likely_url: str = ""  # these two lead, however few readers saw them
    likely_title: str = ""
    witnessed: bool = False  # a few readers saw `likely_url`
    read_on: str = ""  # the host, own or not, on which enough readers saw it
    foreign: bool = False  # seen only on foreign hosts
    vouched: bool = True  # enough readers saw its link or title, or it shows neither
    by_url: bool = False
    settled: bool = True  # more votes matter only if they differ


_UNHEARD = Consensus()


@lru_cache(maxsize=4096)
def _only_category(category: str, settled: bool) -> Consensus:
    """Many articles have the same such result, so they share it."""
    return Consensus(category=category, settled=settled)


class Hearsay:
    """Changes return the ids whose standing they may have changed."""

    def __init__(self, site: str, rules: Site, hosts: Hosts) -> None:
        self._rules = rules
        self._hosts = hosts
        self._needed = max(rules.min_readers, 1)
        self._size = poll_size(rules.min_readers)
        # The sizes at which a unanimous poll's result can change. An anonymous vote puts off the decision by one.
        self._thresholds = {1, _WITNESSES, self._needed, self._needed + 1, self._size}
        self.testimonies: dict[str, Testimony] = {}
        self._results: dict[str, Consensus] = {}
        self._sections = Sections()
        self._affixes = Affixes(site)
        self._titled: dict[str, set[str]] = {}  # likely title -> articles
        self._numbered: dict[str, set[str]] = {}  # the number that ends a slug -> articles
        self._at_front: set[str] = set()

    def of(self, article: str) -> Consensus:
        return self._results.get(article, _UNHEARD)

    def _testimony(self, article: str) -> Testimony:
        return self.testimonies.get(article) or self.testimonies.setdefault(article, Testimony())

    def hear(self, article: str, said: Sighting, at_ms: int, voter: int) -> set[str]:
        """Count a view's votes."""
        is_new = article not in self.testimonies
        testimony = self._testimony(article)
        is_bare = not (said.url or said.title or said.by_url)
        was_bare = is_new or (testimony.bare and not (testimony.links or testimony.titles or testimony.stored))
        may_change = is_new or is_bare or testimony.by_url > said.by_url
        testimony.by_url &= said.by_url
        testimony.bare |= is_bare
        if is_bare and was_bare:
            has_changed = self._hear_category(article, testimony, said.category, at_ms, voter)
            return {article} if has_changed or is_new else set()
        host = host_of(said.url)
        for field, text in (("links", said.url), ("titles", _as_written(said.title)), ("categories", said.category)):
            if not text:
                continue
            if (poll := getattr(testimony, field)) is None:
                setattr(testimony, field, poll := Poll())
            was_unanimous = poll.add(at_ms, voter, (host, text), self._size)
            may_change |= not was_unanimous or len(poll.votes) in self._thresholds
        touched = self._recount(article) if may_change else self._rivals(article)
        return touched | {article} if is_new else touched

    def _hear_category(self, article: str, testimony: Testimony, category: str, at_ms: int, voter: int) -> bool:
        """The short way, where no view has given a link or a title. Return whether the result has changed."""
        if not category:
            return False
        poll = testimony.categories = testimony.categories or Poll()
        poll.add(at_ms, voter, ("", category), self._size)
        before = self._results.get(article)
        self._results[article] = result = _only_category(*self._category(poll))
        return result != before

    def _category(self, poll: Poll) -> tuple[str, bool]:
        """The leading category, and whether that is settled."""
        category, votes, _ = poll.leader(self._hosts.owns)
        return category, votes >= _WITNESSES or len(poll.votes) >= self._size

    def agrees(self, article: str, said: Sighting) -> tuple[bool, bool, bool]:
        """Whether a view's link, title and category are those that lead."""
        result = self.of(article)
        return (
            said.url == result.likely_url != "",
            result.likely_title != "" and _as_written(said.title) == result.likely_title,
            said.category == result.category != "",
        )

    def adopt(self, article: str, said: Sighting) -> set[str]:
        """Take a sighting of format 1. There, the first view to give a field fixed it."""
        testimony = self._testimony(article)
        testimony.by_url &= said.by_url
        old = testimony.stored or _NOTHING
        if not self._hosts.owns(host_of(old.url)):
            old = _NOTHING
        if old == _NOTHING or self._hosts.owns(host_of(said.url)):
            testimony.stored = Sighting(old.url or said.url, old.title or said.title, old.category or said.category)
        return self._recount(article)

    def load(self, article: str, testimony: Testimony) -> set[str]:
        for poll in filter(None, (testimony.links, testimony.titles, testimony.categories)):
            poll.share_votes()
        self.testimonies[article] = testimony
        return self._recount(article)

    def drop(self, article: str) -> set[str]:
        return self._replace(article, _UNHEARD) if self.testimonies.pop(article, None) else set()

    def recount_all(self) -> set[str]:
        """Call this when the site's own hosts have changed."""
        for article, testimony in self.testimonies.items():
            self._replace(article, self._count(testimony), counts_host=False)
        return set(self.testimonies)

    def _recount(self, article: str) -> set[str]:
        return self._replace(article, self._count(self.testimonies[article])) | self._rivals(article)

    def _rivals(self, article: str) -> set[str]:
        """Any vote can change which of a story's addresses is read most."""
        namesakes = self.namesakes(article)
        return namesakes if len(namesakes) > 1 else set()

    def _count(self, testimony: Testimony) -> Consensus:
        owns = self._hosts.owns
        stored = testimony.stored or _NOTHING
        read_on = host_of(stored.url)
        if not owns(read_on):
            stored = _NOTHING
        url = ""
        title = ""
        category = ""
        shown_url = stored.url
        shown_title = stored.title
        witnessed = bool(stored.url)
        settled = True
        if poll := testimony.links:
            url, votes, total = poll.leader(owns)
            witnessed |= total >= min(self._needed, _WITNESSES)
            total -= self._anonymous(poll)
            # Spellings of one address split its votes.
            is_one_page = testimony.by_url or 2 * votes > total
            if is_decided := (total >= self._needed and is_one_page) or self._is_decided(poll, votes):
                shown_url = url
            if len(poll.votes) >= self._needed:
                read_on = host_of(poll.leader()[0])
            settled &= bool(url) and (is_decided or len(poll.votes) >= self._size)
        if poll := testimony.titles:
            title, votes, _ = poll.leader(owns)
            if is_decided := self._is_decided(poll, votes):
                shown_title = title
            settled &= is_decided or len(poll.votes) >= self._size
        if poll := testimony.categories:
            category, is_settled = self._category(poll)
            settled &= is_settled
        shows_nothing = testimony.bare or not (testimony.links or testimony.titles or testimony.by_url)
        has_link = bool(testimony.links or read_on)
        return Consensus(
            url=shown_url,
            title=shown_title,
            category=category or stored.category,
            likely_url=shown_url or url,
            likely_title=shown_title or title,
            witnessed=witnessed,
            read_on=read_on,
            foreign=has_link and not (testimony.bare or url or title or stored.url),
            vouched=bool(shown_url or (shown_title and not testimony.by_url) or testimony.stored or shows_nothing),
            by_url=testimony.by_url,
            settled=settled,
        )

    def _anonymous(self, poll: Poll) -> int:
        """Anonymous readers cannot be told apart, so their one vote is none of `min_readers`."""
        return self._rules.min_readers > 0 and ANONYMOUS in poll.voters()

    def _is_decided(self, poll: Poll, votes: int) -> bool:
        """In a full poll half of `min_readers` do, or a title would vanish while several compete."""
        votes -= self._anonymous(poll)
        return votes >= self._needed or (len(poll.votes) >= self._size and 2 * votes >= self._needed)

    def _replace(self, article: str, new: Consensus, *, counts_host: bool = True) -> set[str]:
        """Put a result in the place of the last, in all the evidence too."""
        old = self.of(article)
        if new == old:
            return set()
        self._results[article] = new
        if new == _UNHEARD:
            del self._results[article]
        touched = {article} | self._weigh(article, old, -1) | self._weigh(article, new, 1)
        if counts_host and old.read_on != new.read_on:
            self._hosts.remove_page(old.read_on)
            if self._hosts.add_page(new.read_on):
                return self.recount_all()
        return touched

    def _weigh(self, article: str, result: Consensus, step: int) -> set[str]:
        """Add a result to the evidence with a `step` of 1, or take it back with -1."""
        touched: set[str] = set()
        if result.title:
            self._affixes.change(result.title, step)
        if result.likely_title:
            pages = change_group(self._titled, result.likely_title, article, step)
            if len(pages) <= _MANY:
                touched |= pages
        if number := _number(result):
            pages = change_group(self._numbered, number, article, step)
            if len(pages) <= _FEW + 1:
                touched |= pages
        if result.witnessed:
            address = address_of(result.likely_url)
            if address.path:
                touched |= self._sections.change(article, address, step)
            else:
                (self._at_front.add if step > 0 else self._at_front.discard)(article)
                if len(self._at_front) <= _FEW + 1:
                    touched |= self._at_front
        return touched

    def link(self, article: str) -> str:
        url = self.of(article).url
        return "" if article in self._at_front else url

    def title(self, article: str) -> str:
        """The title that may be shown, without the site's name."""
        result = self.of(article)
        return result.title and self._affixes.strip(result.title, address_of(result.likely_url))

    def doubt(self, article: str) -> Reason:
        """Why views alone do not make it an article that may be listed."""
        result = self.of(article)
        if result is _UNHEARD:
            return Reason.NONE
        if result.foreign:
            return Reason.FOREIGN_HOST
        if not result.vouched:
            return Reason.FEW_READERS
        # An app may open every story at the front page's address.
        if result.url and article in self._at_front and len(self._at_front) <= _FEW:
            return Reason.FRONT_PAGE
        if self._is_error(result):
            return Reason.ERROR_PAGE
        if result.url and not self._rules.article_pattern and self._is_section(article):
            return Reason.SECTION_PAGE
        return Reason.NONE if self.story_of(article) == article else Reason.OLD_ADDRESS

    def _is_section(self, article: str) -> bool:
        address = address_of(self.of(article).url)
        if not address.path or self._sections.holds_stories(address):
            return bool(address.path)
        if not (self.of(article).by_url and self._sections.is_unlike_stories(address)):
            return False
        title = self.title(article)
        return len(words_of(title)) < _HEADLINE_WORDS or is_label(title, address)

    def _is_error(self, result: Consensus) -> bool:
        """An error page has one title at unrelated addresses. A site that gives most pages one title says nothing."""
        title = result.title
        if not title or (result.url and fits_address(title, address_of(result.url))):
            return False
        if says_error(title, address_of(result.url)):
            return True
        pages = self._titled[title]
        if not _FEW <= len(pages) < len(self._titled) or not result.url:
            return False
        if len(pages) > _MANY:
            return True
        polls = filter(None, (self.testimonies[page].titles for page in pages))
        readers = {voter for poll in polls for voter in poll.voters()}
        urls = filter(None, (self.of(page).url for page in pages))
        is_a_storys = any(fits_address(title, address_of(url)) for url in urls)
        return not is_a_storys and len(readers) >= 2 * self._needed

    def same_story(self, article: str) -> Iterator[str]:
        """The other addresses at which enough readers saw this page's story, as after a change of its slug."""
        mine = self.of(article)
        if not (mine.likely_url and mine.by_url):
            return
        for page in self.namesakes(article):
            other = self.of(page)
            if page == article or not (other.url and other.by_url):
                continue
            here = address_of(mine.likely_url)
            there = address_of(other.url)
            if here.is_renaming_of(there):
                yield page
                continue
            if not other.title or other.title != mine.likely_title:
                continue
            # The issues of a daily column differ only in their numbers.
            is_series = re.sub(r"\d+", "", here.path) == re.sub(r"\d+", "", there.path)
            is_near = here.folder == there.folder or here.words == there.words
            is_headline = fits_address(other.title, here) or fits_address(other.title, there)
            if is_near and not is_series and (is_headline or len(words_of(self.title(page))) >= _HEADLINE_WORDS):
                yield page

    def story_of(self, article: str) -> str:
        """The id under which this page's story is listed: that of the address which is read most of late."""
        pages = list(self.same_story(article))
        if not pages:
            return article
        if self.of(article).url:
            pages.append(article)
        return max(pages, key=self._recency)

    def _recency(self, article: str) -> tuple[list[int], str]:
        links = self.testimonies[article].links
        return links.stamps[-self._needed :] if links else [], article

    def namesakes(self, article: str) -> set[str]:
        """The few pages with its title or its slug's number, whose standing can depend on its own."""
        result = self.of(article)
        groups = (self._titled.get(result.likely_title, ()), self._numbered.get(_number(result), ()))
        return {page for pages in groups if len(pages) <= _FEW for page in pages}


def _number(result: Consensus) -> str:
    return address_of(result.likely_url).number if result.by_url and result.likely_url else ""


def _as_written(title: str) -> str:
    """Drop what a page's scripts add, and decode entities, which some sites escape twice."""
    if added := _BY_SCRIPT.match(title):
        title = title[added.end() :]
    if "&" not in title:
        return title
    for _ in range(2):
        title = _ENTITY.sub(lambda entity: html.unescape(entity[0]), title)
    return clean_title(title)
