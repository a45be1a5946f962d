"""How a sample of events is understood: counts, what the views say, and a few records beside their meaning."""

from collections import Counter
from collections.abc import Iterable, Mapping

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from nextread.streams.config.settings import Settings
from nextread.streams.engine.answers import Answers
from nextread.streams.engine.engine import Engine
from nextread.streams.engine.outcomes import LATE, VIEW
from nextread.streams.events.articles import ArticleRecord
from nextread.streams.events.decode import Decoded, Decoder
from nextread.streams.events.times import iso
from nextread.streams.events.views import BY_URL, CLICK, CONSENTED, CONTEXT_FIELDS, TEXT_FIELDS, Views
from nextread.streams.replay.files_read import Part
from nextread.streams.replay.replay import Events, Replay, Scoring

_LONGEST_SESSION = 1000
_SESSION_LENGTHS = {"1": (1, 1), "2": (2, 2), "3-5": (3, 5), "6-20": (6, 20), "21+": (21, _LONGEST_SESSION)}
_SAMPLED_RECORDS, _SAMPLED_VIEWS, _TITLES_KEPT = 300, 3, 20
_KINDS = ("view", "click", "forget", "refusal", "consent")


class Sample(msgspec.Struct):
    record: str  # its start
    understood_as: str
    fields: dict[str, str]


class Article(msgspec.Struct):
    site: str
    article: str
    views: int
    titles: list[str]


class Report(msgspec.Struct):
    format: str
    events: Events
    first: str | None
    last: str | None
    sites: dict[str, int]  # views of each
    readers: int
    articles: int
    sessions: int
    session_lengths: dict[str, int]
    busiest_reader_views: int
    shares: dict[str, float]  # of the views that have each field
    most_read: list[Article]
    samples: list[Sample] = []
    faults: dict[str, str] = {}  # an example for each reason in `events.rejected`
    catalogue: dict[str, int] | None = None  # records on the `articles` topic, by site
    hints: list[str] = []


class Census:
    """Puts views through the engine, which alone knows repeats and sessions, and counts what it says of them."""

    def __init__(self, settings: Settings) -> None:
        self._format = settings.format
        self._engine = Engine(replace(settings, models=("most-read",), top=1))
        self._replay = Replay(self._engine, Scoring(from_ms=2**62), observe=self._observe)
        self._readers: Counter[int] = Counter()
        self._articles: Counter[tuple[str, str]] = Counter()
        self._titles: dict[tuple[str, str], set[str]] = {}
        self._having: Counter[str] = Counter()
        self._depths = np.zeros(_LONGEST_SESSION + 1, np.int64)  # sessions that came to hold more views than this
        self._span: list[int] = []

    def add(self, batches: Iterable[Views | list[ArticleRecord]]) -> None:
        for batch in batches:
            if isinstance(batch, list):
                self._engine.update_articles(batch)
            else:
                self._replay.add(batch)

    def report(self, ignored: Mapping[str, int], rejected: Mapping[str, int]) -> Report:
        events, depths = self._replay.result(ignored, rejected).events, self._depths.tolist()
        sites: Counter[str] = Counter()
        for (site, _), views in self._articles.items():
            sites[site] += views
        return Report(
            format=self._format,
            events=events,
            first=iso(min(self._span)) if self._span else None,
            last=iso(max(self._span)) if self._span else None,
            sites=dict(sites.most_common()),
            readers=len(self._readers),
            articles=len(self._articles),
            sessions=depths[0],
            session_lengths={name: depths[low - 1] - depths[high] for name, (low, high) in _SESSION_LENGTHS.items()},
            busiest_reader_views=max(self._readers.values(), default=0),
            shares={name: count / events.views for name, count in self._having.items() if events.views},
            most_read=[
                Article(*key, views, sorted(self._titles.get(key, ()))) for key, views in self._articles.most_common(5)
            ],
        )

    def _observe(self, answers: Answers, _: NDArray[np.bool_]) -> None:
        verdicts = answers.outcomes["verdict"]
        views = answers.views.take(verdicts <= LATE)
        if not len(views):
            return
        rows = views.rows
        self._span += [int(rows["ts"].min()), int(rows["ts"].max())]
        self._readers.update(rows["reader_key"][rows["reader_key"] > 0].tolist())
        articles = list(zip(views.column("site"), views.column("article"), strict=True))
        self._articles.update(articles)
        if rows["title"].any():
            for article, title in set(zip(articles, views.column("title"), strict=True)):
                if title and len(titles := self._titles.setdefault(article, set())) < _TITLES_KEPT:
                    titles.add(title)
        having = {name: rows[name] for name in ("reader", "url", "title", "category", "list")}
        having |= {"id": rows["event"], "consent": rows["flags"] & CONSENTED, "known_by_url": rows["flags"] & BY_URL}
        having |= dict(zip(CONTEXT_FIELDS, rows["context"].T, strict=True))
        self._having.update({name: int(np.count_nonzero(column)) for name, column in having.items()})
        depths = answers.outcomes["depth"][(verdicts == VIEW) & (answers.views.rows["reader_key"] > 0)]
        self._depths += np.bincount(depths[depths < _LONGEST_SESSION], minlength=len(self._depths))


def in_time_order(decoded: Decoded) -> Views:
    """The views of records from a topic, made ready for the engine."""
    views = decoded.views.take(np.argsort(decoded.views.rows["ts"], kind="stable"))
    views.key_readers(0)
    views.rows["position"] = np.arange(len(views)) + 1
    return views


def samples(part: Part, decoder: Decoder, record_ms: NDArray[np.int64] | None = None) -> list[Sample]:
    """The first few views, and the first record of each other kind."""
    found: list[Sample] = []
    seen: Counter[str] = Counter()
    for index in range(min(part.size() - len(part.misfits), _SAMPLED_RECORDS)):
        if part.table is None:
            record = (part.lines[index] or b"")[:400].decode(errors="replace")
            decoded = decoder.decode([part.lines[index]], record_ms=None if record_ms is None else record_ms[index:])
        else:
            row = part.table.take(np.array([index]))
            record = ", ".join(f"{name}={row.value([name], 0)}" for name in row.fields)[:400]
            decoded = decoder.interpret(row, [])
        meaning, fields = _meaning(decoded)
        seen[meaning] += 1
        if seen[meaning] <= (_SAMPLED_VIEWS if meaning == "view" else 1):
            found.append(Sample(record, meaning, fields))
    return sorted(found, key=lambda sample: sample.understood_as != "view")


def _meaning(decoded: Decoded) -> tuple[str, dict[str, str]]:
    for fault in decoded.rejected:
        return f"rejected: {fault.reason}", {"detail": fault.detail}
    for record in decoded.articles:
        return "change to the catalogue", {"site": record.site, "article": record.article}
    for reason in decoded.ignored:
        return f"ignored: {reason}", {}
    row = decoded.views.rows[0]
    fields = {name: text for name in TEXT_FIELDS if (text := decoded.views.texts[row[name]])}
    kind = _KINDS[row["kind"]]
    anonymous = not row["reader"] and row["kind"] <= CLICK
    return f"anonymous {kind}" if anonymous else kind, fields | {"ts": iso(int(row["ts"]))}
