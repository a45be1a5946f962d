"""How the parts of `blend` make a list and learn from its outcome.

counts ─► nominees ─► sieve ─► candidates ─► features ─► net ─► list
"""

from collections.abc import Callable
from typing import Annotated

import numpy as np

from nextread.kernels.jit import inline, reserve
from nextread.kernels.structs import Ints, Layout, Longs, Record, Records
from nextread.models.blend import reasons, saving
from nextread.models.blend.candidates import MOST_CANDIDATES, Candidates, choose_candidates
from nextread.models.blend.embeddings import Tastes, adjust, list_sources, match, taste_of
from nextread.models.blend.features import Features, choose_rows, write_features
from nextread.models.blend.net import (
    AVERAGE,
    GRADIENT,
    LATEST,
    SIEVE_START,
    SIZE,
    TAGS,
    Net,
    first_weights,
    forward,
    softmax,
    train,
)
from nextread.models.blend.pending import Notes, begin_note, find_note, keep_features, recall_features
from nextread.models.blend.pre_ranker import imitate, sift
from nextread.models.blend.retrieval import Nominees, nominate
from nextread.models.blend.tables import Tables
from nextread.models.model import Hooks, Model, Options
from nextread.store.counts import Counts
from nextread.store.lists import place_scored
from nextread.store.visit import CONTEXT_FIELDS, Visit

_EAGER_CASES = 20_000  # a site's net learns from all of its first cases,
_LISTS_A_SHEET, _LISTS_AN_IMITATION = 3, 9  # and later from a share of them


@inline
def _shortlist(model: "Blend", note: Record, visit: Visit) -> None:
    nominees, candidates, tastes = model.nominees, model.candidates, model.tastes
    note.source_count = list_sources(tastes, visit, note.sources, note.weights)
    taste = taste_of(tastes, note.sources[: note.source_count], note.weights)
    nominate(nominees, model.tables, visit)
    sieve = model.weights[visit.site, AVERAGE, SIEVE_START:]
    sift(nominees, model.popular, tastes, taste, sieve, visit, candidates.scores)
    choose_candidates(candidates, nominees, model.tables, visit)
    match(tastes.averages, taste, candidates.articles[: candidates.count], candidates.matches)


@inline
def _take_notes(model: "Blend", note: Record, visit: Visit) -> None:
    """Keep what `_reward` will need. The sieve needs no outcome, and learns at once."""
    candidates, logits, sets = model.candidates, model.net.scores, model.weights[visit.site]
    note.count = candidates.count
    for at in range(candidates.count):
        note.candidates[at], note.logits[at] = candidates.articles[at], logits[at] - candidates.matches[at]
    model.noted[visit.site] += 1
    turn = model.noted[visit.site] if model.cases[visit.site] >= _EAGER_CASES else 0
    if turn % _LISTS_A_SHEET == 0:
        keep_features(model.notes, model.note, model.features)
    if turn % _LISTS_AN_IMITATION == 0:
        sieve, gradient = sets[LATEST, SIEVE_START:], sets[GRADIENT, SIEVE_START:]
        imitate(model.nominees, model.popular, candidates, logits, sieve, gradient)


def _rank(model: "Blend", visit: Visit) -> None:
    candidates, features, sets = model.candidates, model.features, model.weights[visit.site]
    if not model.cases[visit.site]:
        for at in range(SIZE):
            sets[AVERAGE, at] = sets[LATEST, at] = model.weights[0, AVERAGE, at]
    model.note = begin_note(model.notes, visit)
    note = model.notes.ring[model.note]
    choose_rows(features, model.tables, visit)
    _shortlist(model, note, visit)
    write_features(features, candidates, model.tables, visit)
    for field in range(CONTEXT_FIELDS):
        note.tags[field] = (CONTEXT_FIELDS * visit.context[field] + field) % TAGS
    forward(model.net, sets[AVERAGE], features.rows, features.setting, note.tags, candidates.count)
    if visit.ticket:
        _take_notes(model, note, visit)
    softmax(model.net.scores, candidates.count)
    place_scored(visit, candidates.articles[: candidates.count], model.net.scores, model.order)


def _reward(model: "Blend", visit: Visit) -> None:
    place = find_note(model.notes, visit.ticket)
    note, features, errors, chosen = model.notes.ring[place], model.features, model.net.scores, -1
    for at in range(note.count if place >= 0 else 0):
        chosen = at if note.candidates[at] == visit.article else chosen
    if chosen < 0:
        return
    # The match is taken afresh: steps from the stale one would overshoot.
    sources, candidates = note.sources[: note.source_count], note.candidates[: note.count]
    taste = taste_of(model.tastes, sources, note.weights)
    match(model.tastes.targets, taste, candidates, errors)
    for at in range(note.count):
        errors[at] += note.logits[at]
    softmax(errors, note.count)
    errors[chosen] -= 1
    adjust(model.tastes, sources, note.weights, candidates, errors, taste)
    if recall_features(model.notes, place, features):
        model.cases[visit.site] += 1
        sets, cases = model.weights[visit.site], model.cases[visit.site]
        train(model.net, sets, features.rows, features.setting, note.tags, note.count, chosen, cases)


class Blend(Model):
    name = "blend"
    options = Options
    hooks = Hooks(_rank, reward=_reward)
    tables: Tables
    nominees: Nominees
    candidates: Candidates
    features: Features
    net: Net
    tastes: Tastes
    notes: Notes
    note: int  # of the last list made
    order: Ints
    weights: Annotated[Records, Layout(np.float32, 3)]  # [site, set, SIZE]; site 0 holds the first weights
    cases: Longs  # [site] that its net has learned from
    noted: Longs  # [site] lists

    def __init__(self, counts: Counts, options: Options) -> None:
        self.tables, self.candidates, self.net = Tables(counts), Candidates(), Net()
        self.features, self.popular = Features(len(counts.articles.rows)), self.tables.popular
        self.tastes, self.notes = Tastes(counts.articles, counts.sites), Notes(counts.sites)
        self.nominees, self.order = Nominees(len(counts.articles.rows)), np.zeros(MOST_CANDIDATES, np.int32)
        self.weights = reserve((counts.sites + 1, 4, SIZE), np.float32)
        self.weights[0, AVERAGE] = first_weights()
        self.cases, self.noted = np.zeros((2, counts.sites + 1), np.int64)

    def reason(self, visit: Visit, article: int, title: Callable[[int], str]) -> str:
        place = self.candidates.articles[: self.candidates.count].tolist().index(article)
        tags = self.notes.ring[self.note]["tags"]
        group = reasons.strongest_group(self.net, self.weights[visit.site, AVERAGE], self.features, tags, place)
        return reasons.put_in_words(group, self.tables, visit, article, title)

    def forget(self, doomed: Ints) -> None:
        saving.clear_tastes(self.tastes, np.flatnonzero(doomed))
        self.notes.ring["ticket"][self.notes.ring["ticket"] > 0] = 0

    def save_weights(self, site: int) -> bytes | None:
        return (
            saving.pack(self.weights[site], int(self.cases[site]), self.tastes, self.popular, site)
            if self.cases[site]
            else None
        )

    def load_weights(self, site: int, weights: bytes | None) -> None:
        self.cases[site] = saving.unpack(weights, self.weights[site], self.tastes, self.popular, site)
