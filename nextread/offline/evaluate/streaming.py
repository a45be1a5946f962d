"""Runs a streaming model through the engine: the search, then the test part both learning and frozen."""

import multiprocessing
import signal
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nextread.engine.batch_result import BatchResult
from nextread.engine.engine import Engine
from nextread.engine.outcomes import Verdict
from nextread.models.registry import parse_model
from nextread.offline.evaluate.search import Choice, Contender, Outcome, search
from nextread.offline.evaluate.study import Part, Study
from nextread.offline.report.periods import Scores
from nextread.offline.report.variety import Variety

Result = TypeVar("Result")
_SWEEP_TOP = 5  # the search reads no further down a list


class _Sheet:
    """The ranks of a part's rows, filled in batch by batch."""

    def __init__(self, part: Part, models: int = 1) -> None:
        self._part = part
        self._ranks = np.full((part.end - part.start, models), -1, np.int8)
        self._shown = np.zeros(self._ranks.shape, np.uint8)

    def enter(self, rows: NDArray[np.int64], result: BatchResult) -> None:
        self._ranks[rows - self._part.start] = result.ranks
        self._shown[rows - self._part.start] = result.shown

    def scores(self, model: int = 0, cases: slice = slice(None)) -> Scores:
        rows = self._part.read[cases] - self._part.start
        return Scores(self._ranks[rows, model], self._shown[rows, model])


def run_streaming(study: Study, contender: Contender, advance: Callable[[], None]) -> Outcome:
    def validate(choices: list[Choice]) -> list[Scores]:
        scores, _ = _validate(study, _warm(study, [contender.spelled(choice) for choice in choices], _SWEEP_TOP))
        advance()
        return scores

    choice, sweeps = search(contender.axes(study.periods.length_ms), validate)
    engine = _warm(study, [contender.spelled(choice)], study.top)
    (validation,), cpu_us = _validate(study, engine)
    live = _Sheet(study.test)
    live_variety = Variety()
    frozen = []
    frozen_variety = Variety()
    for start, end, cases in study.test.periods():
        scores, lists = _in_a_copy(partial(_frozen_period, study, engine, start, end, cases))
        frozen.append(scores)
        for batch in lists:
            frozen_variety.add(*batch)
        for rows, views in study.stretch(engine, start, end):
            result = engine.process(views)
            live.enter(np.r_[rows], result)
            live_variety.add(*_lists(result, np.full(len(views), True)))
    advance()
    all_frozen = Scores(*map(np.concatenate, zip(*frozen, strict=True)))
    return Outcome(
        choice, sweeps, validation, cpu_us, all_frozen, frozen_variety.figures(), live.scores(), live_variety.figures()
    )


def _warm(study: Study, models: Sequence[str], top: int) -> Engine:
    engine = study.engine(models, top)
    learns_from_lists = any(parse_model(model)[0].hooks.reward for model in models)
    for _, views in study.stretch(engine, 0, study.warm_up.end):
        engine.process(views) if learns_from_lists else engine.learn(views)
    return engine


def _validate(study: Study, engine: Engine) -> tuple[list[Scores], float]:
    """Return each model's validation cases, and the engine's CPU microseconds a view."""
    part = study.validation
    models = len(engine.model_names)
    seconds = 0.0
    sheet = _Sheet(part, models)
    for rows, views in study.stretch(engine, part.start, part.end):
        seconds -= time.thread_time()
        result = engine.process(views)
        seconds += time.thread_time()
        sheet.enter(np.r_[rows], result)
    return [sheet.scores(model) for model in range(models)], 1e6 * seconds / study.is_view[part.start : part.end].sum()


def _lists(result: BatchResult, wanted: NDArray[np.bool_]) -> tuple[Any, ...]:
    outcomes = result.outcomes
    rows = wanted & (result.outcomes["verdict"] == Verdict.VIEW)
    return outcomes["site"][rows], outcomes["article"][rows], result.items[0, rows], result.names


def _frozen_period(study: Study, engine: Engine, start: int, end: int, cases: slice) -> tuple[Scores, list[Any]]:
    """Make a period's lists without learning, and follow its open sessions until their next views."""
    engine.learning = False
    sheet = _Sheet(study.test)
    lists = []
    read = study.test.read[cases]
    open_sessions = study.sessions[read[read >= end]]
    for rows, views in study.stretch(engine, start, max(end, read.max(initial=0) + 1)):
        numbers = np.r_[rows]
        wanted = (numbers < end) | np.isin(study.sessions[rows], open_sessions)
        result = engine.process(views.take(wanted))
        sheet.enter(numbers[wanted], result)
        lists.append(_lists(result, numbers[wanted] < end))
    return sheet.scores(0, cases), lists


def _in_a_copy(work: Callable[[], Result]) -> Result:
    """Run `work` in a fork of this process, which leaves the engine here as it was."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def answer() -> None:
        receiver.close()
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # if its parent is killed, it ends without a word
        sender.send(work())

    child = context.Process(target=answer)
    child.start()
    sender.close()
    with receiver:
        result: Result = receiver.recv()
    child.join()
    return result
