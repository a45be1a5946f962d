"""How the parts of `blend` make a list and learn from its outcome."""

from collections.abc import Callable
from typing import Annotated

import numpy as np

from nextread.models.blend import reasons, saving
from nextread.models.blend.candidates import MOST_CANDIDATES, Candidates, choose_candidates
from nextread.models.blend.features import ROW, TASTE, Features, write_features
from nextread.models.blend.net import AVERAGE, LATEST, SIZE, TAGS, Net, first_weights, forward, softmax, train
from nextread.models.blend.notes import Notes, begin_note, find_note, keep_features, recall_features
from nextread.models.blend.tables import Tables
from nextread.models.blend.tastes import Tastes, adjust, list_sources, match
from nextread.models.counts import Counts
from nextread.models.jit import reserve
from nextread.models.lists import out_of_reach, place_article
from nextread.models.model import Hooks, Model, Options
from nextread.models.structs import Floats, Ints, Layout, Longs, Records
from nextread.models.visit import CONTEXT_FIELDS, Visit

_EAGER_CASES = 20_000  # a site's net learns from all of its first cases,
_LISTS_A_SHEET = 3  # and later from a share of them


def _rank(model: "Blend", visit: Visit) -> int:
    candidates, features, scores, sets = model.candidates, model.features, model.net.scores, model.weights[visit.site]
    choose_candidates(candidates, model.tables, visit)
    write_features(features, candidates, model.tables, visit)
    model.note = begin_note(model.notes, visit)
    note, count = model.notes.ring[model.note], candidates.count
    note.count, note.source_count = count, list_sources(model.tastes, visit, note.sources, note.weights)
    for field in range(CONTEXT_FIELDS):
        note.tags[field] = (CONTEXT_FIELDS * visit.context[field] + field) % TAGS
    sources, articles = note.sources[: note.source_count], candidates.articles[:count]
    match(model.tastes, sources, note.weights, articles, model.tastes.averages, model.matches)
    for at in range(count):
        features.rows[at * ROW + TASTE] = model.matches[at]
    if not model.cases[visit.site]:
        for at in range(SIZE):
            sets[AVERAGE, at] = sets[LATEST, at] = model.weights[0, AVERAGE, at]
    forward(model.net, sets[AVERAGE], features.rows, features.setting, note.tags, count)
    for at in range(count):
        note.candidates[at], note.logits[at] = articles[at], scores[at] - model.matches[at]
    if visit.ticket:
        model.noted[visit.site] += 1
        if model.cases[visit.site] < _EAGER_CASES or model.noted[visit.site] % _LISTS_A_SHEET == 0:
            keep_features(model.notes, model.note, features)
    softmax(scores, count)
    for at in range(count):
        if not out_of_reach(visit, scores[at]):
            place_article(visit, articles[at], scores[at], 0)
    return 0


def _reward(model: "Blend", visit: Visit) -> int:
    place = find_note(model.notes, visit.ticket)
    note, features, errors, chosen = model.notes.ring[place], model.features, model.net.scores, -1
    for at in range(note.count if place >= 0 else 0):
        chosen = at if note.candidates[at] == visit.article else chosen
    if chosen < 0:
        return 0
    # The match is taken afresh: steps from the stale one would overshoot.
    sources, candidates = note.sources[: note.source_count], note.candidates[: note.count]
    taste = match(model.tastes, sources, note.weights, candidates, model.tastes.targets, errors)
    for at in range(note.count):
        errors[at] += note.logits[at]
    softmax(errors, note.count)
    errors[chosen] -= 1
    adjust(model.tastes, sources, note.weights, candidates, errors, taste)
    if recall_features(model.notes, place, features):
        model.cases[visit.site] += 1
        sets, cases = model.weights[visit.site], model.cases[visit.site]
        train(model.net, sets, features.rows, features.setting, note.tags, note.count, chosen, cases)
    return 0


class Blend(Model):
    name = "blend"
    options = Options
    hooks = Hooks(_rank, reward=_reward)
    tables: Tables
    candidates: Candidates
    features: Features
    net: Net
    tastes: Tastes
    notes: Notes
    note: int  # of the last list made
    matches: Floats
    weights: Annotated[Records, Layout(np.float32, 3)]  # [site, set, SIZE]; site 0 holds the first weights
    cases: Longs  # [site] that its net has learned from
    noted: Longs  # [site] lists

    def __init__(self, counts: Counts, options: Options) -> None:
        self.tables, self.candidates, self.net = Tables(counts), Candidates(), Net()
        self.features, self.popular = Features(len(counts.articles.rows)), self.tables.popular
        self.tastes, self.notes = Tastes(counts.articles, counts.sites), Notes(counts.sites)
        self.matches = np.zeros(MOST_CANDIDATES, np.float32)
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
