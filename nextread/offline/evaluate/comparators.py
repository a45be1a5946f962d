"""Runs a comparator through the same parts and periods: fine-tuned before each period, and frozen during it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from nextread.offline.comparators import Training
from nextread.offline.comparators.sequences import Indexes, Sequences
from nextread.offline.comparators.training import Trainer
from nextread.offline.evaluate.search import Choice, Contender, Outcome, search
from nextread.offline.evaluate.study import Part, Study
from nextread.offline.report.periods import Scores, grouped
from nextread.offline.report.variety import Variety

LIVE_PERIODS = 32


@dataclass(frozen=True)
class _Site:
    rows: Indexes  # of its views, in the study
    articles: Indexes  # the study's number for each of the trainer's
    trainer: Trainer


def run_comparator(study: Study, contender: Contender, advance: Callable[[], None]) -> Outcome:
    torch.set_num_threads(1)  # the cores go to other models
    warm = _sites(study, contender.name, contender.training({}))
    for end in study.warm_up.cuts[1:]:
        _learn_until(warm, end)
    tried: dict[Training, tuple[list[_Site], Scores]] = {}

    def branch(choice: Choice) -> tuple[list[_Site], Scores]:
        if (settings := contender.training(choice)) not in tried:
            sites = [_Site(site.rows, site.articles, site.trainer.branch(settings)) for site in warm]
            tried[settings] = sites, _score(study, sites, study.validation)
        return tried[settings]

    def validate(choices: list[Choice]) -> list[Scores]:
        scores = [branch(choice)[1] for choice in choices]
        advance()
        return scores

    choice, sweeps = search(contender.axes(study.periods.length_ms), validate)
    (sites, validation) = branch(choice)
    variety = Variety()
    started = time.thread_time()
    frozen = _score(study, sites, study.test, variety)
    cpu_us = 1e6 * (time.thread_time() - started) / study.is_view[study.test.start :].sum()
    advance()
    return Outcome(choice, sweeps, validation, cpu_us, frozen, variety.figures())


def _sites(study: Study, name: str, settings: Training) -> list[_Site]:
    views = np.flatnonzero(study.is_view)
    sites = []
    for places in grouped(study.described["site"][views]).values():
        rows = views[places]
        viewed = study.described["article"][rows]
        sequences = Sequences.of(study.times_ms[rows], viewed, study.readers[rows], study.sessions[rows])
        articles = np.zeros(sequences.article.max() + 1, np.int64)
        articles[sequences.article] = viewed
        trainer = Trainer(name, sequences, settings, live_ms=LIVE_PERIODS * study.periods.length_ms)
        sites.append(_Site(rows, articles, trainer))
    return sites


def _learn_until(sites: list[_Site], end: int) -> None:
    for site in sites:
        site.trainer.learn_until(int(np.searchsorted(site.rows, end)))


def _score(study: Study, sites: list[_Site], part: Part, variety: Variety | None = None) -> Scores:
    """Score a part. Without `variety`, only the lists that meet a case are made."""
    viewed = study.described["article"]
    scores = Scores(*(np.zeros(len(part.read), kind) for kind in ("i1", "u1")))
    for start, end, cases in part.periods():
        _learn_until(sites, start)
        rows = np.flatnonzero(study.is_view[start:end]) + start if variety else part.listed[cases]
        lists = np.zeros((len(rows), study.top), np.int64)
        for site in sites:
            places = np.flatnonzero(study.described["site"][rows] == study.described["site"][site.rows[0]])
            lists[places] = site.articles[site.trainer.lists(np.searchsorted(site.rows, rows[places]), study.top)]
        if variety:
            variety.add(study.described["site"][rows] + 1, viewed[rows], lists, range(viewed.max() + 1))
        lists = lists[np.searchsorted(rows, part.listed[cases])]
        hits = lists == viewed[part.read[cases], None]
        scores.ranks[cases] = (hits.argmax(1) + 1) * hits.any(1)
        scores.shown[cases] = np.count_nonzero(lists, 1)
    return scores
