"""Learns from blocks and their clicks, and scores a list's candidates by their chance of a click.

A block counts as ignored at once, and a click that follows puts that right. So nothing waits for a timeout.
"""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np

from nextread.durations import DAY_MS, MINUTE_MS
from nextread.kernels.jit import inline, inner, mix, reserve
from nextread.kernels.structs import Floats, Ints, Layout, Longs, Records, Struct
from nextread.models.blend.clicks.appeal import (
    PROVEN,
    Appeals,
    appeal_of,
    fit_appeals,
    hoped_appeal,
    note_click,
    note_showing,
    proven_article,
)
from nextread.models.blend.clicks.rates import (
    Rates,
    begin_site,
    click_rate,
    count_click,
    count_showing,
    first_spot,
    fit,
    link_rate,
)
from nextread.models.blend.clicks.trial import LISTS_A_TRIAL, try_new_article
from nextread.store.block import PLACES, interest_code
from nextread.store.lists import place_article, take_if_allowed
from nextread.store.situations import READ, mark_reader, situation_of, wear_in
from nextread.store.visit import Visit

_ACTIVE_MS = 7 * DAY_MS  # a site that reports no block for so long is ranked by interest again
_BLOCKS_A_FIT = 256
_EARLY_BLOCKS = 1024
_EARLY_BLOCKS_A_FIT = 16
_CLICK_WITHIN_MS = 30 * MINUTE_MS
_PENDING_BLOCKS = 1 << 17

_PENDING = np.dtype(
    [
        ("key", "i8"),
        ("at_ms", "i8"),
        ("site", "i4"),
        ("articles", "i4", PLACES),
        ("cells", "i4", PLACES),
        ("situations", "u1", PLACES),
    ]
)


class ClickStage(Struct):
    """All that `blend` has learned from blocks and clicks. Every worker learns from all of them."""

    rates: Rates
    appeals: Appeals
    blocks: Longs  # [site] learned from
    shown_ms: Longs  # [site] its clock at the last of them
    pending: Annotated[Records, Layout(_PENDING)]  # [key % _PENDING_BLOCKS] a newer block takes an older one's place
    on_trial: int  # the article that the last list tries; 0 for none

    def __init__(self, articles: int, sites: int) -> None:
        self.rates = Rates(sites)
        self.appeals = Appeals(articles, sites)
        self.blocks, self.shown_ms = np.zeros((2, sites + 1), np.int64)
        self.pending = reserve(_PENDING_BLOCKS, _PENDING)

    def _arrays(self) -> dict[str, Records]:
        """By their names in snapshots."""
        return {
            "blocks": self.blocks,
            "shown_ms": self.shown_ms,
            "factors": self.rates.factors,
            "cells": self.rates.cells.reshape(-1),
            "appeals": self.appeals.sites,
            "teasers": self.appeals.teasers,
            "pending": self.pending,
        }

    def save(self) -> Iterator[Any]:
        if not len(sites := self.blocks.nonzero()[0]):
            return
        cells = self.rates.cells
        pending = self.pending
        rows = {
            "cells": np.concatenate([site * cells.shape[1] + cells[site]["showings"].nonzero()[0] for site in sites]),
            "teasers": self.appeals.teasers["showings"][: self.appeals.highest + 1].nonzero()[0],
            "pending": np.flatnonzero(
                pending["at_ms"] > np.maximum(self.shown_ms[pending["site"]] - _CLICK_WITHIN_MS, 0)
            ),
        }
        for name, array in self._arrays().items():
            kept = rows.get(name, sites)
            yield name, kept, array[kept]

    def load(self, part: Any) -> None:
        name, kept, rows = part
        self._arrays()[name][kept] = rows
        if name == "teasers":
            self.appeals.highest = kept.max(initial=0)

    def forget_articles(self, doomed: Ints) -> None:
        if self.appeals.highest:
            self.appeals.teasers[doomed.nonzero()[0]] = 0
            for articles in (self.appeals.sites["proven"], self.pending["articles"]):
                articles[doomed[articles] > 0] = 0

    def forget_site(self, site: int) -> None:
        if self.blocks[site]:
            for array in (self.blocks, self.shown_ms, self.rates.factors, self.rates.cells, self.appeals.sites):
                array[site] = 0


@inline
def _reveals_appeal(situation: int) -> bool:
    """A link to what its reader has read says nothing of the teaser, or one reader could click it again and again."""
    return wear_in(situation) != READ


@inner
def _learn_block(stage: ClickStage, visit: Visit) -> None:
    site = visit.site
    block = visit.block
    if not stage.blocks[site]:
        begin_site(stage.rates, site)
        fit_appeals(stage.appeals, site, False)
    pending = stage.pending[block.key % _PENDING_BLOCKS]
    pending.key = block.key
    pending.at_ms = visit.now_ms
    pending.site = site
    spot = first_spot(stage.rates.factors[site], block.placement)
    for place, situation in enumerate(block.situations):
        article = block.articles[place] if situation else 0
        pending.articles[place] = article
        pending.situations[place] = situation
        if article:
            appeal = appeal_of(stage.appeals, site, article)
            cell, expected = count_showing(stage.rates, site, spot + place, situation, block.interests[place], appeal)
            pending.cells[place] = cell
            if _reveals_appeal(situation):
                note_showing(stage.appeals, site, article, expected)
    stage.shown_ms[site] = visit.now_ms
    stage.blocks[site] += 1
    if stage.blocks[site] % (_BLOCKS_A_FIT if stage.blocks[site] > _EARLY_BLOCKS else _EARLY_BLOCKS_A_FIT) == 0:
        fit_appeals(stage.appeals, site, fit(stage.rates, site))


@inner
def _learn_click(stage: ClickStage, visit: Visit) -> None:
    """Only a link whose showing was counted can have its click counted, and only once."""
    block = visit.block
    pending = stage.pending[block.key % _PENDING_BLOCKS]
    if pending.key != block.key or visit.now_ms - pending.at_ms >= _CLICK_WITHIN_MS:
        return
    for place in range(PLACES):
        if pending.articles[place] == block.clicked:
            pending.articles[place] = 0
            count_click(stage.rates, visit.site, pending.cells[place])
            if _reveals_appeal(pending.situations[place]):
                note_click(stage.appeals, visit.site, block.clicked, visit.now_ms)


@inline
def take_feedback(stage: ClickStage, visit: Visit) -> None:
    if visit.block.clicked:
        _learn_click(stage, visit)
    else:
        _learn_block(stage, visit)


@inline
def is_active(stage: ClickStage, visit: Visit) -> bool:
    """Whether the site reports its blocks."""
    return bool(stage.blocks[visit.site] and visit.now_ms - stage.shown_ms[visit.site] <= _ACTIVE_MS)


@inline
def _score(stage: ClickStage, visit: Visit, article: int, interest: float) -> float:
    visit.interests[np.uint64(article)] = interest_code(interest)
    rate = click_rate(stage.rates.factors[visit.site], situation_of(visit, article), interest)
    return rate * hoped_appeal(stage.appeals, visit.site, article)


@inner
def rescore(stage: ClickStage, visit: Visit, articles: Ints, scores: Floats) -> None:
    """Turn the candidates' interest into the clicks to expect of them, and keep that interest for the list's id."""
    site = visit.site
    visit.has_interests = True
    mark_reader(visit, True)
    for at, article in enumerate(articles):
        scores[at] = _score(stage, visit, article, scores[at])
    for at in range(PROVEN):  # their clicks are in no count, so nothing else would retrieve them
        article = proven_article(stage.appeals, site, at, visit.now_ms)
        if article and take_if_allowed(visit, article):
            place_article(visit, article, _score(stage, visit, article, 0.0), 0)
    stage.on_trial = 0
    if mix(stage.blocks[site], visit.at_ms) % LISTS_A_TRIAL == 0:
        stage.on_trial = try_new_article(stage.appeals, link_rate(stage.rates.factors[site]), visit, articles, scores)
    mark_reader(visit, False)
