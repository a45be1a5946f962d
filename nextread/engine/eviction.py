"""Keeps the state bounded: lets go of what is long idle, and of the longest idle once a cap is reached."""

from collections.abc import Callable

import numpy as np

from nextread.config.limits import Limits
from nextread.durations import MINUTE_MS
from nextread.engine.article_index import ArticleIndex
from nextread.engine.readers.consent import REFUSED
from nextread.engine.readers.sessions import IDLE_MS, erase_readers
from nextread.engine.state import State
from nextread.kernels.jit import kernel
from nextread.kernels.pools import KeyIndex, remove_key
from nextread.kernels.structs import Longs

_KEPT_AT_A_CAP = 0.9  # evicting a tenth at a time spreads the cost of finding them


class Eviction:
    """Drops readers, articles and sites that are long idle or beyond `limits`, and counts what a cap cost."""

    def __init__(self, state: State, index: ArticleIndex, limits: Limits, archived: Callable[[], Longs]) -> None:
        self._state = state
        self._index = index
        self._archived = archived  # the articles that stay though nobody reads them
        self._limits = limits
        self._articles_checked = 0
        self._sites_checked_ms = 0
        self.evicted_readers = 0
        self.evicted_articles = 0

    def enforce(self) -> None:
        """Called between batches."""
        state = self._state
        limits = self._limits
        if len(state.readers.index.slots) > limits.readers:
            slots = state.readers.index.used()
            evicted = _highest(slots, state.readers.idle_ms(slots), limits.readers)
            erase_readers(state.readers, evicted)
            self.evicted_readers += len(evicted)
        if len(state.consent.index.slots) > limits.readers:
            slots = state.consent.index.used()
            choices = state.consent.rows[slots]
            worth = np.maximum(choices["erased_ms"], choices["decided_ms"]) + (choices["decision"] == REFUSED) * (
                1 << 60
            )
            remove_keys(state.consent.index, _highest(slots, -worth, limits.readers))
        if self._index.count > min(limits.articles, self._articles_checked * 9 // 8 + 100):
            self._clear_out_articles()
        elif state.wall_ms > self._sites_checked_ms + MINUTE_MS:
            self._forget_silent_sites()

    def warm_up(self) -> None:
        erase_readers(self._state.readers, nobody := np.zeros(0, np.int64))
        remove_keys(self._state.consent.index, nobody)

    def _clear_out_articles(self) -> None:
        numbers = self._index.used()
        rows = self._state.articles.rows
        active_ms = np.maximum(rows["last_ms"][numbers], rows["published_ms"][numbers])
        idle_ms = (self._state.sites.rows["clock_ms"][rows["site"][numbers]] - active_ms) * (active_ms > 0)
        sites = np.flatnonzero(self._state.sites.rows["key"])
        counted_since_ms = np.zeros(len(self._state.sites.rows), np.int64)
        counted_since_ms[sites] = np.min(
            [table.oldest_ms(sites) for table in self._state.counts.tables.values()], axis=0
        )
        # For a week after its last view, an idle reader's return can still count an article.
        unused = numbers[(active_ms > 0) & (active_ms + IDLE_MS < counted_since_ms[rows["site"][numbers]])]
        unused = np.setdiff1d(unused, self._state.visit.backlist)
        if len(unused):
            unused = np.setdiff1d(unused, self._archived())
        if len(numbers) - len(unused) > self._limits.articles:
            # A flood of ids is all recent, so an article that is still counted as read more than once goes last.
            cells = self._state.models[0].popular
            counts = cells.counts[1 : cells.slots.highest + 1]
            read_again = np.isin(numbers, counts[counts[:, 0] > 1, -1])
            evicted = _highest(numbers, idle_ms - read_again * (1 << 60), self._limits.articles)
            self.evicted_articles += len(evicted) - len(unused)
            self._index.forget(evicted)
        elif len(unused) > len(numbers) // 16 or len(numbers) > self._limits.articles:
            self._index.forget(unused)
        self._articles_checked = self._index.count

    def _forget_silent_sites(self) -> None:
        state = self._state
        self._sites_checked_ms = state.wall_ms
        heard_ms = state.sites.rows["heard_ms"]
        heard_ms[(heard_ms == 0) & (state.sites.rows["key"] > 0)] = state.wall_ms  # time spent stopped is no silence
        silent = [site for site in state.sites.numbers.values() if state.wall_ms - heard_ms[site] > IDLE_MS]
        if silent:
            self.forget_sites(silent)

    def forget_sites(self, sites: list[int]) -> None:
        """Drop all that views taught of these sites. Their catalogues and their readers' choices stay."""
        state = self._state
        numbers = self._index.used()
        slots = state.readers.index.used()
        erase_readers(state.readers, slots[np.isin(state.readers.rows["site"][slots], sites)])
        self._index.forget(numbers[np.isin(state.articles.rows["site"][numbers], sites)])
        for site in sites:
            state.counts.forget_site(site)
            for model in state.models:
                model.load_weights(site, None)
            state.sites.close(site)


def _highest(slots: Longs, values: Longs, cap: int) -> Longs:
    """The slots with the highest values, enough of them to leave the rest somewhat under `cap`."""
    kept = int(cap * _KEPT_AT_A_CAP)
    return slots[np.argpartition(values, kept)[kept:]]


@kernel
def remove_keys(index: KeyIndex, slots: Longs) -> None:
    for slot in slots:
        remove_key(index, slot)
