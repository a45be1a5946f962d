"""A log, in files or in memory, as one stream of views in time order."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nextread.config.settings import Settings
from nextread.durations import wall_clock_ms
from nextread.errors import UserError
from nextread.events.clocks import Span, in_the_future
from nextread.events.decode import Decoded, Decoder
from nextread.events.kinds import are_views
from nextread.events.times import iso
from nextread.events.views import Views
from nextread.offline.files import feed
from nextread.offline.files.blocks import NotEvents, find_files, opened
from nextread.offline.files.changes import Batch, split_changes, with_changes
from nextread.offline.files.events import decode_file, read_given
from nextread.offline.files.intake import Intake
from nextread.offline.files.memory import Paths, Records, as_paths, is_table
from nextread.offline.files.parts import Part
from nextread.offline.files.progress import progress
from nextread.offline.files.sort import Sorter

_MIX = np.uint64(0x9E3779B97F4A7C15)

log = logging.getLogger(__name__)


class Log:
    """The files are read in full before the first batch comes, and only once however often the log is iterated.

    `read` is always `views` (which counts changes of consent too) plus all of `ignored` and `rejected`.
    """

    def __init__(
        self, events: Paths | Records, settings: Settings, *, site: str | None = None, sample: float = 1.0
    ) -> None:
        self._settings = settings
        self.site = site
        self.sample = sample
        self._decoder = Decoder(settings)
        # Only a list shows whether it holds paths or events.
        self.given: Any = list(events) if isinstance(events, Iterator) and not is_table(events) else events
        self.files = find_files(as_paths(self.given) or ())
        self._sorted: Sorter | None = None
        self._span = Span()
        self._horizon_ms = 0  # views from then on are rejected
        self._other_sites: set[str] = set()
        self._start_counts()

    @property
    def read(self) -> int:
        return self._intake.read

    @property
    def ignored(self) -> Counter[str]:
        return self._intake.ignored

    @property
    def rejected(self) -> Counter[str]:
        return self._intake.rejected

    @property
    def examples(self) -> dict[str, str]:
        return self._intake.examples

    def load(self) -> Sorter:
        """Read the files now, which completes the counts."""
        if self._sorted is None:
            sorter = Sorter()
            for _, decoded, first in self._decode():
                views = self._select(decoded.views)
                self._span.add(views.rows["ts"][are_views(views.rows["kind"])])
                sorter.add(with_changes(views, decoded, first, self.site) if decoded.articles else views)
            if self._other_sites and not self.views and not self.ignored["not_sampled"]:
                sites = ", ".join(sorted(self._other_sites)[:10])
                raise UserError(f"The files hold no views of the site {self.site!r}. They have: {sites}")
            self._horizon_ms = self._span.horizon_ms(wall_clock_ms())
            for minute_ms, count in self._span.minutes_from(self._horizon_ms).items():
                self._intake.reject("bad_time", in_the_future(minute_ms), count)
                self.views -= count
            self._sorted = sorter
        return self._sorted

    def __iter__(self) -> Iterator[Batch]:
        """Batches in time order; equal times keep the order of the files."""
        self.load()
        return self._until(self._horizon_ms)

    def without_strays(self) -> Iterator[Batch]:
        """For a log that live views will follow: leaves out future views, and the last few after a long silence."""
        self.load()
        end_ms = self._span.past_end_ms(wall_clock_ms())
        yield from self._until(end_ms)
        if strays := sum(self._span.minutes_from(end_ms).values()):
            log.warning("The files end at %s. Left out %d views with stray times after that.", iso(end_ms), strays)

    def _until(self, end_ms: int) -> Iterator[Batch]:
        with progress("Replaying", self.views) as advance:
            for views in self.load():
                if views.rows["ts"][-1] >= end_ms:
                    views = views.take((views.rows["ts"] < end_ms) | ~are_views(views.rows["kind"]))
                if len(views):
                    yield from split_changes(views)
                advance(len(views))

    def records(self) -> Iterator[feed.Records]:
        """Every event, view or not, in time order, as a worker with the same format expects it on its topics."""
        sorter = Sorter()
        previous_ms = 0
        for part, decoded, first in self._decode():
            if part.size() == len(part.misfits):
                continue
            wrapped = feed.wrap(part, decoded, self._decoder.format, previous_ms)
            wrapped.rows["position"] = np.arange(len(wrapped)) + first
            previous_ms = int(wrapped.rows["ts"][-1])
            selected = self._select(decoded.views).rows["position"]
            left_out = np.setdiff1d(decoded.views.rows["position"], selected, assume_unique=True)
            sorter.add(wrapped.take(~np.isin(wrapped.rows["position"], left_out)))
        with progress("Sending", self.read) as advance:
            for wrapped in sorter:
                yield feed.unwrap(wrapped)
                advance(len(wrapped))

    def _start_counts(self) -> None:
        self._intake = Intake()
        self.views = 0
        self.first_part = Part()

    def _decode(self) -> Iterator[tuple[Part, Decoded, int]]:
        """Each part, what it holds, and the position of its first record."""
        self._start_counts()
        if not self.files:
            for part in read_given(self.given, self._decoder.format):
                decoded = part.decode(self._decoder)
                yield part, decoded, self._intake.admit(decoded, part.size(), "`events`", 0)
            return
        skipped: list[NotEvents] = []
        with progress("Reading", sum(path.stat().st_size for path in self.files)) as advance:
            for path, is_named in self.files.items():
                try:
                    yield from self._decode_file(path, advance)
                except NotEvents as error:
                    if is_named:
                        raise
                    skipped.append(error)
        if skipped and not self.read:
            raise skipped[-1]
        for each in skipped:
            log.warning("Skipped: %s", each)

    def _decode_file(self, path: Path, advance: Callable[[int], None]) -> Iterator[tuple[Part, Decoded, int]]:
        before = self.read
        done = 0
        with opened(path) as raw:
            for part, decoded in decode_file(path, raw, self._decoder, self._settings):
                if not self.read:
                    self.first_part = part
                yield part, decoded, self._intake.admit(decoded, part.size(), str(path), before)
                if not raw.closed and raw.seekable():
                    advance(raw.tell() - done)
                    done = raw.tell()

    def _select(self, views: Views) -> Views:
        if self.site is not None:
            is_site = np.array([text in ("", self.site) for text in views.texts]).take(views.rows["site"])
            if len(self._other_sites) < 100:
                self._other_sites.update(views.texts[code] for code in np.unique(views.rows["site"][~is_site]))
            views = self._keep(views, is_site, "other_site")
        if self.sample < 1:
            rows = views.rows
            key = np.where(
                rows["reader_key"], rows["reader_key"], np.where(rows["event"], rows["event"], rows["position"])
            )
            views = self._keep(views, key * _MIX < self.sample * 2.0**64, "not_sampled")
        self.views += len(views)
        return views

    def _keep(self, views: Views, mask: np.ndarray, reason: str) -> Views:
        if mask.all():
            return views
        self.ignored[reason] += len(views) - int(mask.sum())
        return views.take(mask).compact()
