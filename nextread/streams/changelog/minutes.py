"""The `metrics` topic: scores by site, model, variant and minute of event time."""

from collections.abc import Iterator
from itertools import starmap, zip_longest
from operator import add

import msgspec
import numpy as np

from nextread.config.settings import Settings
from nextread.durations import MINUTE_MS
from nextread.engine.metrics.accuracy import CUTOFFS, Sums, named_for, sums_by_group
from nextread.engine.metrics.experiments import variant_name
from nextread.engine.outcomes import NO_CASE
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.streams.records import Score

OPEN_MINUTES = 60
MAX_SITES = 20_000  # twice the most that an engine can hold at a time


def score(batch: ReplicatedBatch, settings: Settings) -> list[Score]:
    """The accuracy `Sums` of a batch, by site, model, variant and minute."""
    rows = batch.views.rows
    numbers = dict[str, int]()
    codes = np.bincount(rows["site"]).nonzero()[0]  # several may name one site
    sites = np.zeros(len(batch.views.texts), np.int64)
    sites[codes] = [numbers.setdefault(name, len(numbers)) for name in batch.views.texts.tolist(codes)]
    texts = list(numbers)
    variants = batch.outcomes["variant"].astype(int) + 1
    groups = (rows["ts"] // MINUTE_MS * len(texts) + sites[rows["site"]]) * 256 + variants
    scores = []
    for column, model in enumerate(batch.model_names):
        cases = (batch.ranks[:, column] != NO_CASE).nonzero()[0]
        keys, members = np.unique(groups[cases], return_inverse=True)
        caused = batch.outcomes["caused"][cases]
        totals = sums_by_group(members, batch.ranks[cases, column], batch.shown[cases, column], caused)
        for key, sums in zip(keys.tolist(), totals, strict=True):
            minute, site = divmod(key // 256, len(texts))
            scores.append(Score(texts[site], model, variant_name(settings, texts[site], key % 256 - 1), minute, sums))
    return scores


class SiteMinutes(msgspec.Struct):
    """One site's accuracy sums by minute, and its latest minute."""

    latest: int = 0
    sums: dict[tuple[str, str, int], list[int]] = {}  # by model, variant and minute


class Minutes(msgspec.Struct):
    """The open minutes, and the closed ones that are not known to have been sent."""

    sites: dict[str, SiteMinutes] = {}
    unsent: dict[tuple[str, str, str, int], int] = {}  # -> the changelog offset of the last change

    def add(self, scores: list[Score], offset: int) -> None:
        """Lateness goes by the commits before this one, since one commit of a backlog can span hours."""
        for name, model, variant, minute, sums in scores:
            site = self.sites.get(name) or self.sites.setdefault(name, SiteMinutes())
            minute = max(minute, site.latest - OPEN_MINUTES)
            old = site.sums.get((model, variant, minute))
            site.sums[model, variant, minute] = list(starmap(add, zip_longest(old, sums, fillvalue=0))) if old else sums
            self.unsent[name, model, variant, minute] = offset
        for name, _, _, minute, _ in scores:
            if minute > self.sites[name].latest:
                self.sites[name] = self.sites.pop(name)  # keeps the longest silent first
                self.sites[name].latest = minute

    def records(self, top: int = max(CUTOFFS)) -> Iterator[tuple[bytes, bytes]]:
        """The key and value of each minute that has changed since it was last sent, for lists of `top` articles."""
        for site, model, variant, minute in self.unsent:
            sums = Sums(*self.sites[site].sums[model, variant, minute])
            key = {"site": site, "model": model, "variant": variant, "from": minute * MINUTE_MS}
            value = key | {
                "to": (minute + 1) * MINUTE_MS,
                "cases": sums.cases,
                "hits@5": sums.hits_5,
                "hits@20": sums.hits_20,
                **{name: round(figure, 6) for name, figure in (sums.figures() | sums.organic()).items()},
            }
            yield msgspec.json.encode(key), msgspec.json.encode(named_for(top, value))

    def mark_sent(self, position: int) -> None:
        """Every change from below `position` is on the topic, so the minutes that have closed can go."""
        changed = {key[0] for key in self.unsent}
        self.unsent = {key: offset for key, offset in self.unsent.items() if offset >= position}
        for name in changed:
            site = self.sites[name]
            oldest = site.latest - OPEN_MINUTES
            site.sums = {
                key: sums for key, sums in site.sums.items() if key[2] >= oldest or (name, *key) in self.unsent
            }
        if len(self.sites) > MAX_SITES:
            for name in set(list(self.sites)[:-MAX_SITES]) - changed:
                del self.sites[name]
