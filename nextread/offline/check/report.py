"""What a check finds, as `--json` prints it."""

import msgspec

from nextread.engine.catalogue import HeldBack
from nextread.offline.replay import Events


class Sample(msgspec.Struct):
    """One record, and how it was understood."""

    record: str  # its start
    understood_as: str
    fields: dict[str, str]


class Article(msgspec.Struct):
    """One of the most read articles."""

    site: str
    article: str
    views: int
    titles: list[str]


class Report(msgspec.Struct):
    """What the events hold, with hints at what may be wrong."""

    format: str
    events: Events
    first: str | None
    last: str | None
    sites: dict[str, int]  # views of each
    readers: int
    articles: int
    sessions: int
    session_lengths: dict[str, int]
    busiest_reader_views: int
    shares: dict[str, float]  # of the views that have each field
    most_read: list[Article]
    samples: list[Sample] = []
    faults: dict[str, str] = {}  # an example for each reason in `events.rejected`
    catalogue: dict[str, int] | None = None  # records on the `articles` topic, by site
    held_back: dict[str, list[HeldBack]] = {}  # by site, going by this sample alone
    hints: list[str] = []
