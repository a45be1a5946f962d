"""What a site's own feeds and pages say of one address."""

import msgspec

DETAILS = ("title", "description", "image", "category", "tags", "language", "updated")


class PageRecord(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """It is stored in the changelog and in snapshots. None is unknown, and times are epoch ms."""

    url: str
    title: str | None = None
    description: str | None = None
    image: str | None = None
    category: str | None = None
    tags: tuple[str, ...] | None = None
    language: str | None = None
    published: int | None = None
    updated: int | None = None
    canonical: str = ""  # the article's own address, if this is only another way to it
    gone: str = ""  # why the page is no article any more
    found_ms: int = 0  # when it was first heard of
    read_ms: int = 0  # when the page itself was last read; 0 if only a feed has told of it

    @property
    def vouches(self) -> bool:
        """Whether an article lives at this address."""
        return not (self.gone or self.canonical)


def merge(old: PageRecord | None, new: PageRecord) -> PageRecord:
    """The page outranks a feed, and only the page can say that it is gone or back.

    A feed's time of publication wins, since pages often give only the day, or no zone.
    """
    if old is None:
        return new
    strong, weak = (old, new) if old.read_ms > new.read_ms else (new, old)
    details = {name: getattr(strong, name) or getattr(weak, name) for name in DETAILS}
    published = (old.published or new.published) if new.read_ms else (new.published or old.published)
    return msgspec.structs.replace(strong, **details, published=published, found_ms=old.found_ms)
