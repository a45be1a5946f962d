import os, json
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from nextread.models.blend.evidence import *
from nextread.models.blend.net import *
from nextread.models.counts import Counts
from nextread.models.lists import out_of_reach, place_article
from nextread.models.model import Hooks, Model, Options
from nextread.models.structs import *
from nextread.models.visit import Visit

POOL = 4096

class BlendOptions(Options, frozen=True):
    k: str = ""


def _rank(model: "Blend", visit: Visit) -> int:
    evidence = model.evidence
    if not model.weights[visit.site, 0, OUT]:
        for at in range(SIZE):
            model.weights[visit.site, 0, at] = model.weights[visit.site, 1, at] = model.weights[0, 0, at]
    choose_candidates(evidence, visit)
    gather_features(evidence, visit)
    count = evidence.count
    if model.masked:
        for at in range(count):
            for column in range(0, ROW, WIDTH):
                store(evidence.features, at * ROW + column, load(evidence.features, at * ROW + column) * load(model.mask, column))
    for field in range(4):
        model.tags[field] = (visit.context[field] * 4 + field) % 251 if model.hyper[6] else 0
    forward(model.work, model.weights[visit.site, 1], evidence.features, evidence.setting, model.tags, count)
    for at in range(count):
        if not out_of_reach(visit, model.work.scores[at]):
            place_article(visit, evidence.candidates[at], model.work.scores[at], 0)
    model.lists += 1
    model.ncand += count
    if visit.teaches and count and (model.cases[visit.site] < model.hyper[7] or model.lists % int(model.hyper[5]) == 0):
        model.serial += 1
        visit.ticket = model.serial
        slot = model.serial % POOL
        kept = model.kept[slot]
        kept[0], kept[1] = model.serial, count
        for field in range(4):
            kept[2 + field] = model.tags[field]
        for at in range(count):
            kept[8 + at] = evidence.candidates[at]
        for at in range(0, SETTING, WIDTH):
            store(model.pool[slot], at, load(evidence.setting, at))
        for at in range(0, count * ROW, WIDTH):
            store(model.pool[slot], SETTING + at, load(evidence.features, at))
    return 0


def _reward(model: "Blend", visit: Visit) -> int:
    evidence, slot, hyper = model.evidence, visit.ticket % POOL, model.hyper
    kept = model.kept[slot]
    if kept[0] != visit.ticket:
        return 0
    count, chosen = kept[1], -1
    for at in range(count):
        if kept[8 + at] == visit.article:
            chosen = at
    model.asked += 1
    if chosen < 0:
        return 0
    for at in range(0, SETTING, WIDTH):
        store(evidence.setting, at, load(model.pool[slot], at))
    for at in range(0, count * ROW, WIDTH):
        store(evidence.features, at, load(model.pool[slot], SETTING + at))
    weights = model.weights[visit.site]
    forward(model.work, weights[0], evidence.features, evidence.setting, kept[2:6], count)
    backward(model.work, weights[0], evidence.features, evidence.setting, kept[2:6], count, chosen, weights[3])
    model.cases[visit.site] += 1
    cases = model.cases[visit.site]
    if cases % int(hyper[4]) == 0:
        steps = cases / hyper[4]
        descend(weights[0], weights[1], weights[2], weights[3], max(hyper[0] / np.sqrt(1 + steps / hyper[2]), hyper[1]), max(1 / steps, 0.002), max(10 / (steps + 10), hyper[3]))
    return 0


class Blend(Model):
    name = "blend"
    options = BlendOptions
    hooks = Hooks(_rank, reward=_reward)
    evidence: Evidence
    work: Work
    weights: Annotated[Records, Layout(np.float32, 3)]
    pool: Annotated[Records, Layout(np.uint16, 2)]
    kept: Ints2
    cases: Longs
    tags: Ints
    serial: int
    lists: int
    ncand: int
    asked: int
    masked: int
    mask: Floats
    hyper: Doubles

    def __init__(self, counts: Counts, options: Any) -> None:
        self.evidence, self.work = Evidence(counts), Work()
        self.popular = self.evidence.popular
        self.weights = reserve((counts.sites + 1, 4, SIZE), np.float32)
        self.weights[0, :2] = first_weights()
        self.pool, self.kept = reserve((POOL, SETTING + MOST_CANDIDATES * ROW), np.uint16), reserve((POOL, 8 + MOST_CANDIDATES), np.int32)
        self.cases, self.tags = np.zeros(counts.sites + 1, np.int64), np.zeros(4, np.int32)
        # rate, floor, decay steps, average, batch, every, tags, eager
        self.hyper, self.mask = np.array([0.01, 0.001, 500, 0.002, 8, 3, 1, 20000]), np.ones(ROW, np.float32)
        for pair in filter(None, options.k.split("/")):
            key, value = pair.split("~")
            if key[0] == "h": self.hyper[int(key[1:])] = float(value)
            if key[0] == "k": self.evidence.knobs[int(key[1:])] = int(value)
            if key[0] == "m": self.mask[int(key[1:]):int(value)] = 0; self.masked = 1

    def reason(self, visit: Visit, article: int, title: Callable[[int], str]) -> str:
        return "most read now"
