"""The report on files, and on records from the live topics."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from nextread.config.settings import Settings
from nextread.durations import HOUR_MS
from nextread.events.articles import ArticleRecord, PartlyRead
from nextread.events.clocks import ahead_of_record
from nextread.events.decode import Decoded, Decoder
from nextread.events.guess import GUESS_RECORDS, format_advice
from nextread.events.records import BadRecord
from nextread.events.views import Views
from nextread.offline.check.census import Census
from nextread.offline.check.hints import hints
from nextread.offline.check.report import Report
from nextread.offline.check.samples import samples
from nextread.offline.files import Log
from nextread.offline.files.parts import Part


class Record(Protocol):
    """A record from a topic."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes
    headers: Sequence[tuple[str, bytes]]


def check_files(paths: Sequence[Path], settings: Settings) -> Report:
    log = Log(paths, settings)
    log.load()  # a faulty file is named before the engine compiles
    report = Census(log, settings).report(log.ignored, log.rejected)
    report.samples = samples(log.first_part, Decoder(settings))
    report.faults = log.examples
    report.hints = hints(report, settings)
    return report


def check_records(
    impressions: Sequence[Record], clicks: Sequence[Record], articles: Sequence[Record] | None, settings: Settings
) -> Report:
    decoder = Decoder(settings)
    records = [*impressions, *clicks]
    values = [decoder.with_header(record.value, record.headers) for record in records]
    record_ms = np.array([record.timestamp for record in records], np.int64)
    decoded = decoder.decode(values, clicks=np.arange(len(records)) >= len(impressions), record_ms=record_ms)
    ts = decoded.views.rows["ts"]
    stamped = record_ms[decoded.sources]
    is_ahead = ahead_of_record(ts, stamped)
    ahead_ms = (ts - stamped)[is_ahead]
    ts[is_ahead] = stamped[is_ahead]  # as a worker does
    catalogue, faults = _read_catalogue(articles or (), decoder)
    census = Census([catalogue, _in_time_order(decoded)], settings)
    report = census.report(decoded.ignored, Counter(fault.reason for fault in decoded.rejected))
    report.samples = samples(Part(values), decoder, record_ms)
    report.faults = {reason: f"{_place(records[index])}: {detail}" for index, reason, detail in decoded.rejected[::-1]}
    if articles is not None:
        report.catalogue = dict(Counter(record.site for record in catalogue).most_common())
    advice = format_advice(settings, lambda trial: trial.decode(values[:GUESS_RECORDS], record_ms=record_ms))
    report.hints = [advice] if advice else hints(report, settings) + faults[:1]
    if len(ahead_ms) > len(ts) / 2:
        hours = np.median(ahead_ms) / HOUR_MS
        report.hints.append(f"most times are {hours:.1f} hours ahead of their records': is `time_zone` right?")
    return report


def _in_time_order(decoded: Decoded) -> Views:
    """The views of records from a topic, made ready for the engine."""
    views = decoded.views.take(np.argsort(decoded.views.rows["ts"], kind="stable"))
    views.key_readers(0)
    views.rows["position"] = np.arange(len(views)) + 1
    return views


def _read_catalogue(articles: Sequence[Record], decoder: Decoder) -> tuple[list[ArticleRecord], list[str]]:
    """The records, and what is wrong with them."""
    records = []
    faults = []
    for record in articles:
        try:
            records.append(decoder.decode_article(record.key, decoder.with_header(record.value, record.headers)))
        except BadRecord as fault:
            faults.append(f"{_place(record)}: {fault.detail}")
            if isinstance(fault, PartlyRead):
                records.append(fault.record)
    count = f"{len(faults):,} of {len(articles):,} catalogue records are rejected"
    return records, [f"{count} ({fault})" for fault in faults]


def _place(record: Record) -> str:
    return f"{record.topic}/{record.partition}@{record.offset}"
