"""One reader at one page, as every model sees it, and the list being made for them."""

import numpy as np

from nextread.kernels.jit import inline, reserve
from nextread.kernels.structs import Bytes, Doubles, Ints, Ints2, Longs, Struct
from nextread.store.articles import Articles
from nextread.store.block import Block
from nextread.store.rules import Rules

HISTORY = 24  # articles kept from earlier sessions
COUNTED_VIEWS = 100  # views of a session that add to counts
SESSION_ARTICLES = 1000  # articles kept of an open session
PASSED = 64  # articles kept of those that an open session's reader was shown
CATEGORY_SLOTS = 4096
_ASIDE = 1024  # far more than a list can take back
CONTEXT = ("device", "os", "region", "referrer")
CONTEXT_FIELDS = len(CONTEXT)
DEVICE, SYSTEM, REGION, REFERRER = range(CONTEXT_FIELDS)


class Visit(Struct):
    """The engine fills this in before it calls a model.

    trail   [ older history | previous session | this session, in the order last read ]
            0               ^ previous         ^ start                                ^ size
    """

    articles: Articles
    site: int
    article: int  # the page being read, and then the last of the trail; 0 for none
    at_ms: int  # the view's time
    now_ms: int  # the site's clock
    editorial_ms: int  # what publication, expiry and age are judged by
    context: Ints  # [CONTEXT_FIELDS] a code below 256 for each; 0 for unknown
    trail: Ints
    previous: int
    start: int
    size: int
    before: int  # the article viewed just before; 0 at a session's first view
    context_before: Ints  # the context of that view
    session: int  # the session's serial number; 0 for a view that belongs to none
    last_visit_ms: int  # when the previous session ended; 0 for never
    teaches: int  # whether a model may keep a pending example to learn from; never on a request
    ticket: int  # that example's number: set by `rank`, handed to `reward`
    passed: Ints  # the articles that the reader was shown, oldest first, as store/block.py says
    passed_size: int
    wears: Bytes  # [article] scratch for store/situations.py
    familiar: Bytes  # [category % CATEGORY_SLOTS] likewise
    block: Block  # for `feedback`

    # The rules of the list.
    top: int
    oldest_ms: int  # articles dated earlier are too old
    newest_ms: int  # and those dated later too young
    rules: Rules  # the editors', and a request's filters
    twins: Longs  # [article] equal for those that tell one story; 0 for one that has no twin
    language: int  # that of the page being read
    any_language: int  # whether that does not matter
    per_category: int  # 0 for no cap
    patience: int  # the longest row that is searched whole when the rules leave a list short
    history_last: int  # whether articles of earlier sessions come after all others
    backlist: Ints  # catalogued articles that fill a list whatever their age, by site and then newest first
    backlist_starts: Longs  # [site + 1] where each site's begin
    excluded: Ints
    excluded_size: int
    found: Ints  # more articles that can fill the list, from a search
    found_size: int

    # The list, best first. A score of 0 marks a fill, whose source shows in `views`.
    items: Ints
    scores: Doubles
    views: Longs
    length: int
    stamp: int  # the list's serial number
    aside: Ints  # buried articles, and twins of listed ones; they come back if the list stays short
    aside_scores: Doubles
    aside_size: int
    pinned: Ints2  # scratch: an article and its place for each pin
    interests: Bytes  # [article] the `interest_code` of each with a score, to come back in `block`
    has_interests: int  # whether the model has set them

    def __init__(self, articles: Articles, rules: Rules, *, top: int, excluded: int) -> None:
        self.articles = articles
        self.rules = rules
        self.twins = reserve(len(articles.rows), np.int64)
        self.found = np.zeros(0, np.int32)
        self.aside = np.zeros(_ASIDE, np.int32)
        self.aside_scores = np.zeros(_ASIDE)
        self.pinned = np.zeros((top, 2), np.int32)
        self.context, self.context_before = np.zeros((2, CONTEXT_FIELDS), np.int32)
        self.trail = np.zeros(HISTORY + SESSION_ARTICLES + 1, np.int32)
        self.backlist = np.zeros(0, np.int32)
        self.backlist_starts = np.zeros_like(articles.schedule_starts)
        self.passed = np.zeros(PASSED, np.int32)
        self.wears = reserve(len(articles.rows), np.uint8)
        self.familiar = np.zeros(CATEGORY_SLOTS, np.uint8)
        self.block = Block(top=top)
        self.interests = reserve(len(articles.rows), np.uint8)
        self.excluded = np.zeros(excluded, np.int32)
        self.items = np.zeros(top, np.int32)
        self.scores = np.zeros(top)
        self.views = np.zeros(top, np.int64)


@inline
def interest_in(visit: Visit, place: int) -> int:
    """The code of the model's interest in a listed article; 0 if it gave none."""
    return int(visit.interests[np.uint64(visit.items[place])]) if visit.has_interests and visit.scores[place] else 0


@inline
def earlier_end(visit: Visit) -> int:
    """Where the trail ends without the page being read. A request need not name a page."""
    return visit.size - (visit.article > 0)
