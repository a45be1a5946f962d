"""Events from Python through the engine, in the order given."""

import logging
from collections import Counter
from typing import Any

import msgspec
import numpy as np

from nextread.config.settings import Settings
from nextread.durations import wall_clock_ms
from nextread.engine.engine import Engine
from nextread.engine.outcomes import Verdict
from nextread.events.clocks import in_the_future
from nextread.events.decode import Decoder
from nextread.events.stream_clock import StreamClock
from nextread.events.views import Views
from nextread.garbage import collection_paused
from nextread.offline.files.changes import split_changes, with_changes
from nextread.offline.files.events import read_given
from nextread.offline.files.intake import Intake
from nextread.offline.files.memory import Records
from nextread.offline.replay import Events, count_events

_parse_lists = msgspec.json.Decoder().decode_lines

log = logging.getLogger(__name__)


class Progress(msgspec.Struct):
    """What a `Stream` holds beside its engine, as it is saved."""

    read: int
    verdicts: list[int]
    ignored: dict[str, int]
    rejected: dict[str, int]
    corrected: dict[str, int]
    clocks: list[list[list[int]]]
    latest_ms: int


class Stream:
    """Decodes events, checks their times, and returns their lists. Each kind of fault is logged once."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine = engine
        self._decoder = Decoder(settings)
        self._intake = Intake()
        self._clock = StreamClock()
        self._verdicts = np.zeros(len(Verdict), np.int64)
        self._warned: set[str] = set()
        self.corrected: Counter[str] = Counter()

    @collection_paused()
    def process(self, events: Records) -> list[dict[str, Any]]:
        lists: list[dict[str, Any]] = []
        start = self._intake.read
        for part in read_given(events, self._decoder.format):
            decoded = part.decode(self._decoder)
            first = self._intake.admit(decoded, part.size(), "`events`", start)
            views = self._check_times(decoded.views)
            for batch in split_changes(with_changes(views, decoded, first, None)) if decoded.articles else [views]:
                if not isinstance(batch, Views):
                    self._engine.update_articles(batch)
                elif len(batch):
                    lists += self._answer(batch)
        for reason, example in self._intake.examples.items():
            self._warn(reason, f"Events are rejected as {reason}. The first: {example}")
        if self._verdicts[Verdict.TOO_MANY_SITES]:
            self._warn("too_many_sites", "Events are rejected as too_many_sites. Raise limits.sites")
        return lists

    def events(self) -> Events:
        return count_events(self._verdicts, self._intake.ignored, self._intake.rejected)

    def progress(self) -> Progress:
        return Progress(
            read=self._intake.read,
            verdicts=self._verdicts.tolist(),
            ignored=dict(self._intake.ignored),
            rejected=dict(self._intake.rejected),
            corrected=dict(self.corrected),
            clocks=self._clock.clocks.tolist(),
            latest_ms=self._clock.latest_ms,
        )

    def resume(self, progress: Progress) -> None:
        self._intake.read = progress.read
        self._verdicts[: len(progress.verdicts)] = progress.verdicts
        self._intake.ignored.update(progress.ignored)
        self._intake.rejected.update(progress.rejected)
        self.corrected.update(progress.corrected)
        self._clock.clocks[:] = progress.clocks
        self._clock.latest_ms = progress.latest_ms

    def _check_times(self, views: Views) -> Views:
        views, absurd_ms, corrected = self._clock.check(views, wall_clock_ms())
        if absurd_ms:
            self._intake.reject("bad_time", in_the_future(absurd_ms[0]), len(absurd_ms))
        for reason, count in corrected.items():
            self.corrected[reason] += count
            self._warn(reason, f"Times that run ahead are corrected as {reason}. Give events in time order")
        return views

    def _answer(self, views: Views) -> list[dict[str, Any]]:
        result = self._engine.process(views)
        self._verdicts += np.bincount(result.outcomes["verdict"], minlength=len(self._verdicts))
        return _parse_lists(result.written().data)

    def _warn(self, reason: str, message: str) -> None:
        if reason not in self._warned:
            self._warned.add(reason)
            log.warning("%s. `Recommender.counts()` counts them all.", message)
