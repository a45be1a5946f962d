"""The `metrics` topic: scores by site, model, variant and minute of event time."""

from collections.abc import Iterator

import msgspec
import numpy as np

from nextread.config.settings import MAX_TOP, Settings
from nextread.durations import MINUTE_MS
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.streams.records import Score

OPEN_MINUTES = 60
MAX_SITES = 20_000  # twice the most that an engine can hold at a time

# What a case adds to each sum, by the article's place in the list (0 is a miss). Fractions are in units of 1 / _ONE:
# sums of integers come out the same however the cases are split between segments.
_ONE = 1 << 24
_PLACE = np.arange(MAX_TOP + 1)
_IN_5, _IN_20 = (_PLACE >= 1) & (_PLACE <= 5), (_PLACE >= 1) & (_PLACE <= 20)
_GAINS = np.stack(
    [_PLACE >= 0, _IN_5, _IN_20, _IN_20 * _ONE / _PLACE.clip(1), _IN_20 * _ONE / np.log2(_PLACE.clip(1) + 1)]
).round()


def score(lesson: ReplicatedBatch, settings: Settings) -> list[Score]:
    """Sum up by minute: cases, hits@5, hits@20, reciprocal ranks, gains, and articles shown in the top 5."""
    rows, numbers = lesson.views.rows, dict[str, int]()
    codes = np.bincount(rows["site"]).nonzero()[0]  # several may name one site
    sites = np.zeros(len(lesson.views.texts), np.int64)
    sites[codes] = [numbers.setdefault(name, len(numbers)) for name in lesson.views.texts.tolist(codes)]
    texts, variants = list(numbers), lesson.outcomes["variant"].astype(int) + 1
    groups = (rows["ts"] // MINUTE_MS * len(texts) + sites[rows["site"]]) * 256 + variants
    scores = []
    for column, model in enumerate(lesson.model_names):
        cases = (lesson.ranks[:, column] >= 0).nonzero()[0]
        keys, members = np.unique(groups[cases], return_inverse=True)
        values = (*_GAINS[:, lesson.ranks[cases, column]], np.minimum(lesson.shown[cases, column], 5))
        totals = np.array([np.bincount(members, value) for value in values], np.int64).T.tolist()
        for key, sums in zip(keys.tolist(), totals, strict=True):
            minute, site = divmod(key // 256, len(texts))
            scores.append(Score(texts[site], model, _variant_name(settings, texts[site], key % 256 - 1), minute, sums))
    return scores


def _variant_name(settings: Settings, site: str, variant: int) -> str:
    experiment = settings.of_site(site).experiment if variant >= 0 else None
    return list(experiment.variants)[variant] if experiment else "default"


class SiteMinutes(msgspec.Struct):
    latest: int = 0
    sums: dict[tuple[str, str, int], list[int]] = {}  # by model, variant and minute


class Minutes(msgspec.Struct):
    """The open minutes, and the closed ones that are not known to have been sent."""

    sites: dict[str, SiteMinutes] = {}
    unsent: dict[tuple[str, str, str, int], int] = {}  # -> the changelog offset of the last change

    def add(self, scores: list[Score], offset: int) -> None:
        """Lateness goes by the segments before this one, since one segment of a backlog can span hours."""
        for name, model, variant, minute, sums in scores:
            site = self.sites.get(name) or self.sites.setdefault(name, SiteMinutes())
            minute = max(minute, site.latest - OPEN_MINUTES)
            old = site.sums.get((model, variant, minute))
            site.sums[model, variant, minute] = list(map(int.__add__, old, sums)) if old else sums
            self.unsent[name, model, variant, minute] = offset
        for name, _, _, minute, _ in scores:
            if minute > self.sites[name].latest:
                site = self.sites[name] = self.sites.pop(name)  # keeps the longest silent first
                site.latest = minute

    def records(self) -> Iterator[tuple[bytes, bytes]]:
        """The key and value of each minute that has changed since it was last sent."""
        for site, model, variant, minute in self.unsent:
            cases, hits_5, hits_20, reciprocal, gain, shown_5 = self.sites[site].sums[model, variant, minute]
            key = {"site": site, "model": model, "variant": variant, "from": minute * MINUTE_MS}
            value = key | {
                "to": (minute + 1) * MINUTE_MS,
                "cases": cases,
                "hits@5": hits_5,
                "hits@20": hits_20,
                "precision@5": round(hits_5 / max(shown_5, 1), 6),
                "hr@5": round(hits_5 / cases, 6),
                "hr@20": round(hits_20 / cases, 6),
                "mrr@20": round(reciprocal / _ONE / cases, 6),
                "ndcg@20": round(gain / _ONE / cases, 6),
            }
            yield msgspec.json.encode(key), msgspec.json.encode(value)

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
