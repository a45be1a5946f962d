"""Session neighbours (Jannach and Ludewig, 2017).

Of the latest sessions that share an article with the current one, take the k most similar, by the cosine of the two
sets of articles. An article scores the sum of the similarities of those that hold it.
"""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from nextread.durations import DAY_MS, Duration
from nextread.kernels.jit import inline, inner, kernel, reserve
from nextread.kernels.pools import Arena, blocks, release, resize
from nextread.kernels.structs import Bytes, Floats, Ints, Layout, Longs, Records
from nextread.models.model import Hooks, Model, Options, readers
from nextread.store.counts import Counts
from nextread.store.lists import Sums, add_score, offer_sums
from nextread.store.visit import HISTORY, Visit

_RING = 1 << 20  # the latest sessions that are kept, over all sites
_SERIALS = 0x7FFFFFFF  # serial numbers wrap around at this
_SESSION = np.dtype([("articles", "i8"), ("start_ms", "i8"), ("serial", "i4"), ("size", "i4")])
_POSTINGS = np.dtype([("serials", "i8"), ("size", "i4")])  # the sessions that hold an article, oldest first


class SessionKnnOptions(Options, frozen=True):
    """The `k` neighbours are chosen among the latest `sessions` that share an article and began in `window`."""

    window: Duration = Duration(7 * DAY_MS)
    k: Annotated[int, Meta(ge=1, le=5000)] = 100
    sessions: Annotated[int, Meta(ge=1, le=100_000)] = 5000


@inline
def _age(model: "SessionKnn", serial: int) -> int:
    return (model.newest - serial) & _SERIALS


@inner
def _post(model: "SessionKnn", article: int, serial: int) -> None:
    postings = model.postings[article]
    ints = model.arena.ints
    size = postings.size
    if size >= 8 and size & (size - 1) == 0:  # the block is full: shed what can no longer be a neighbour
        dropped = max(size - model.sample, 0)
        while dropped < size and _age(model, ints[postings.serials + dropped]) >= _RING:
            dropped += 1
        if 4 * dropped >= size:
            size -= dropped
            for at in range(postings.serials, postings.serials + size):
                ints[at] = ints[at + dropped]
    postings.serials = resize(model.arena, postings.serials, postings.size, size + 1)
    postings.size = size + 1
    at = postings.serials + size
    while at > postings.serials and _age(model, ints[at - 1]) < _age(model, serial):
        ints[at] = ints[at - 1]
        at -= 1
    ints[at] = serial


@inner
def _add(model: "SessionKnn", serial: int, at_ms: int, article: int) -> None:
    if not model.newest or _age(model, serial) > _SERIALS // 2:
        model.newest = serial
    session = model.ring[serial % _RING]
    if _age(model, serial) >= _RING:
        return
    if session.serial != serial:
        release(model.arena, session.articles, session.size)
        session.articles = 0
        session.start_ms = at_ms
        session.serial = serial
        session.size = 0
    session.articles = resize(model.arena, session.articles, session.size, session.size + 1)
    model.arena.ints[session.articles + session.size] = article
    session.size += 1
    model.sizes[serial % _RING] = min(session.size, 255)
    if article:
        _post(model, article, serial)


def _learn(model: "SessionKnn", visit: Visit) -> None:
    if visit.session:
        _add(model, visit.session, visit.at_ms, visit.article)


@inner
def _sharing(model: "SessionKnn", visit: Visit) -> int:
    """Merge the latest sessions that share an article into `found`, newest first, and count what they share."""
    ints = model.arena.ints
    size = 0
    for source in range(max(visit.start, visit.size - HISTORY), visit.size):
        postings = model.postings[visit.trail[source]]
        at = postings.serials + postings.size - 1
        taken = 0
        merged = 0
        old = (source & 1) * model.sample
        new = (~source & 1) * model.sample
        while merged < model.sample:
            theirs = _age(model, ints[np.uint64(at)]) if at >= postings.serials else _RING
            ours = model.found[np.uint64(old + taken)] if taken < size else _RING
            age = min(ours, theirs)
            if age >= _RING:
                break
            shared = (theirs == age) + (ours == age) * model.shared[np.uint64(old + taken)]
            model.found[np.uint64(new + merged)] = age
            model.shared[np.uint64(new + merged)] = shared
            at = at - (theirs == age)
            taken = taken + (ours == age)
            merged += age != _age(model, visit.session)
        size = merged
    return size


@inner
def _nearest(model: "SessionKnn", visit: Visit) -> int:
    """Leave the k most similar in `neighbours`, the later of equals first. Return how many there are."""
    first = (visit.size & 1) * model.sample
    count = 0
    oldest_ms = visit.now_ms - model.window
    similarities = model.similarities
    neighbours = model.neighbours
    floor = np.float32(0)
    for at in range(first, first + _sharing(model, visit)):
        slot = (model.newest - model.found[np.uint64(at)]) & (_RING - 1)
        similarity = np.float32(model.shared[np.uint64(at)] ** 2) / np.float32(model.sizes[np.uint64(slot)])
        if similarity > floor and model.ring[slot].start_ms > oldest_ms:
            place = count
            while place and similarity > similarities[place - 1]:
                similarities[place] = similarities[place - 1]
                neighbours[place] = neighbours[place - 1]
                place -= 1
            similarities[place] = similarity
            neighbours[place] = slot
            count = min(count + 1, model.k)
            floor = similarities[model.k - 1] if count == model.k else floor
    return count


def _rank(model: "SessionKnn", visit: Visit) -> None:
    model.count = _nearest(model, visit)
    for place in range(model.count):
        session = model.ring[model.neighbours[place]]
        cosine = np.sqrt(np.float64(model.similarities[place]) / min(visit.size - visit.start, HISTORY))
        for at in range(session.articles, session.articles + session.size):
            add_score(model.sums, model.arena.ints[at], cosine)
    offer_sums(visit, model.popular, model.sums)


@kernel
def _load(model: "SessionKnn", sessions: Records, articles: Ints) -> None:
    taken = 0
    for session in sessions:
        for at in range(taken, taken + session.size):
            _add(model, session.serial, session.start_ms, articles[at])
        taken += session.size


@kernel
def _forget(model: "SessionKnn", slots: Longs, doomed: Ints) -> None:
    for slot in slots:
        for at in range(model.ring[slot].articles, model.ring[slot].articles + model.ring[slot].size):
            model.arena.ints[at] *= not doomed[model.arena.ints[at]]
    for article in range(len(doomed)):
        if doomed[article]:
            release(model.arena, model.postings[article].serials, model.postings[article].size)
            model.postings[article].serials = 0
            model.postings[article].size = 0


class SessionKnn(Model):
    """Scores an article by the summed similarity of the neighbouring sessions that hold it."""

    name = "session-knn"
    options = SessionKnnOptions
    hooks = Hooks(_rank, learn=_learn)
    arena: Arena
    window: int
    k: int
    sample: int
    ring: Annotated[Records, Layout(_SESSION)]  # [serial % _RING]
    sizes: Bytes  # the same sessions' sizes, close together
    postings: Annotated[Records, Layout(_POSTINGS)]  # [article]
    newest: int
    found: Ints  # [2 * sample] ages of sessions; each merge reads one half and writes the other
    shared: Ints  # how many articles each shares
    neighbours: Ints
    similarities: Floats  # shared² / size, which orders as the cosine does
    count: int
    sums: Sums

    def __init__(self, counts: Counts, options: SessionKnnOptions) -> None:
        super().__init__(counts, options)
        self.arena = counts.arena
        self.window = options.window
        self.k = options.k
        self.sample = options.sessions
        self.ring = reserve(_RING, _SESSION)
        self.sizes = reserve(_RING, np.uint8)
        self.postings = reserve(len(counts.articles.rows), _POSTINGS)
        self.sums = Sums(len(counts.articles.rows))
        self.found, self.shared = np.zeros((2, 2 * options.sessions + 1), np.int32)
        self.neighbours = np.zeros(options.k + 1, np.int32)
        self.similarities = np.zeros(options.k + 1, np.float32)

    def reason(self, visit: Visit, article: int, title: Callable[[int], str]) -> str:
        sessions = self.ring[self.neighbours[: self.count]]
        count = int((blocks(self.arena, sessions["articles"], sessions["size"]) == article).sum())
        return f"read by {readers(count)} whose visits were most like this one"

    def save(self) -> Iterator[Any]:
        sessions = self.ring.take(np.flatnonzero(self.ring["size"]))
        sessions = sessions.take(np.argsort(-((self.newest - sessions["serial"].astype(np.int64)) & _SERIALS)))
        yield sessions, blocks(self.arena, sessions["articles"], sessions["size"])

    def load(self, part: Any) -> None:
        _load(self, *part)

    def forget(self, doomed: Ints) -> None:
        _forget(self, np.flatnonzero(self.ring["size"]), doomed)
