"""A site's editorial rules, its experiment, and the placements that a page can ask for."""

import re
from typing import Annotated, Self

import msgspec
from msgspec import Meta

from nextread.config.identity import Identity
from nextread.config.section import Section
from nextread.durations import Duration

MAX_TOP = 100
MAX_VARIANTS = 16
_ORIGIN = r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?"


class Variant(Section, frozen=True):
    """One arm of an experiment."""

    share: Annotated[float, Meta(gt=0, le=1e6)] = 1.0
    """Its share of the readers, relative to the other variants'."""
    model: str | None = None
    """The model that makes its lists; the site's own by default."""
    control: bool = False
    """Give no items, so that the page shows your present block."""

    def __post_init__(self) -> None:
        if self.control and self.model:
            raise ValueError("a control returns no items, so it takes no model; remove `model` or `control`")


class Experiment(Section, frozen=True):
    """A split of a site's readers."""

    name: Annotated[str, Meta(min_length=1, max_length=200)]
    """Its name. A new name splits the readers afresh."""
    variants: Annotated[dict[str, Variant], Meta(min_length=2, max_length=MAX_VARIANTS)]
    """The variants by name. The others are compared with the first."""
    placement: str | None = None
    """The one placement that it covers. By default it covers all of the site's lists."""

    def __post_init__(self) -> None:
        for name in self.variants:
            if name == "default":
                raise ValueError("the variant `default` stands for lists outside any experiment; choose another name")
            if not re.fullmatch(r"[A-Za-z0-9_.-]{1,40}", name):
                raise ValueError(
                    f"the variant name {name!r} goes into links; use up to 40 letters, digits, dots, - and _"
                )


class Filter(Section, frozen=True, kw_only=True):
    """Which articles a placement or a request takes."""

    categories: tuple[str, ...] = ()
    """List only articles of one of these categories."""
    exclude_categories: tuple[str, ...] = ()
    """List no article of these categories."""
    tags: tuple[str, ...] = ()
    """List only articles with one of these tags."""
    exclude_tags: tuple[str, ...] = ()
    """List no article with one of these tags."""
    languages: tuple[str, ...] = ()
    """List only articles in one of these languages, such as `en`, whatever the language of the page."""
    exclude_languages: tuple[str, ...] = ()
    """List no article in these languages."""
    max_age: Duration | None = None
    """List only articles younger than this."""
    min_age: Duration | None = None
    """List only articles older than this."""


class Placement(Filter, frozen=True):
    """A block on a page, asked for with `placement=NAME`."""

    model: str | None = None
    """The model that fills it. By default, that of the reader's variant, or else the site's."""
    top: Annotated[int, Meta(ge=1, le=MAX_TOP)] | None = None
    """Its length."""


class Site(Identity, frozen=True):
    """The settings of one site."""

    models: tuple[str, ...] = ()
    """Replaces `models` for this site."""
    feeds: Annotated[tuple[str, ...], Meta(max_length=100)] = ()
    """Addresses of RSS, Atom, JSON Feed, sitemaps or WordPress's REST API, polled every minute."""
    read_pages_from: str | None = None
    """The scheme and host from which viewed pages are read. Views alone then no longer get an article listed."""
    max_age: Duration | None = None
    """List only articles younger than this: from `updated`, else `published`, else the first view."""
    catalogued_only: bool = False
    """List only articles that have a record in the catalogue."""
    exclude_categories: tuple[str, ...] = ()
    """Never list articles of these categories. Case, accents and spaces do not matter."""
    exclude_tags: tuple[str, ...] = ()
    """Never list articles with one of these tags. Case, accents and spaces do not matter."""
    exclude_urls: tuple[str, ...] = ()
    """Never list articles whose URL holds a match of one of these regular expressions, such as `/sponsored/`."""
    per_category: Annotated[int, Meta(ge=1, le=MAX_TOP)] | None = None
    """The most articles of one category in a list."""
    one_per_story: bool = True
    """Let articles with the same `story`, or else with nearly the same title, share one place in a list."""
    min_readers: Annotated[int, Meta(ge=0, le=100)] = 10
    """A title or link known only from views is listed once this many readers saw it, so that a draft cannot leak."""
    same_language: bool = True
    """List only articles in the language of the page being read, as far as URLs, records and titles tell it."""
    experiment: Experiment | None = None
    """The experiment that runs on this site."""

    @property
    def is_crawled(self) -> bool:
        return bool(self.feeds or self.read_pages_from)

    def reading_own_pages(self) -> Self:
        """For a site whose views anyone can send: unless told otherwise, read its pages from the first of `hosts`."""
        if self.read_pages_from or not self.hosts:
            return self
        host = self.hosts[0].removeprefix("*.").rstrip("/")
        return msgspec.structs.replace(self, read_pages_from=host if "://" in host else f"https://{host}")

    def __post_init__(self) -> None:
        Identity.__post_init__(self)
        for feed in self.feeds:
            if not re.fullmatch(rf"{_ORIGIN}([/?]\S*)?", feed):
                raise ValueError("each of `feeds` must be a whole address, such as https://www.daily.example/feed")
        if self.read_pages_from is not None and not re.fullmatch(rf"{_ORIGIN}/?", self.read_pages_from):
            raise ValueError("`read_pages_from` must be a scheme and a host, such as https://www.daily.example")
        for pattern in self.exclude_urls:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(
                    f"{pattern!r} in `exclude_urls` is not a regular expression ({error}); "
                    "write a part of the URL, such as '/sponsored/'"
                ) from None
