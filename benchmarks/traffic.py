"""The views that every contender gets, and the hit rate of its lists."""

from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import csv

from nextread.durations import HOUR_MS, MINUTE_MS
from nextread.offline.simulation import Newsroom

G1 = Path(__file__).resolve().parents[2] / "shared" / "data" / "g1"
G1_COLUMNS = {
    "user_id": "reader",
    "click_article_id": "article",
    "click_timestamp": "ts",
    "click_deviceGroup": "device",
    "click_os": "os",
    "click_region": "region",
    "click_referrer_type": "referrer",
}
SCHEMA = pa.schema({name: pa.int64() if name == "ts" else pa.string() for name in ("site", *G1_COLUMNS.values())})


class Listed(msgspec.Struct, gc=False):
    reader: str
    ts: int
    items: list[str]


def load_views(g1, count, times=1):
    """`count` views in time order: of G1 if it is there, else simulated. A log that is too short repeats.

    A reader's repeats of an article or a time are left out, so that every contender owes exactly one list a view.
    """
    views = _read_g1(g1) if g1.is_dir() else _simulate(count)
    views = views.append_column("row", pa.array(np.arange(len(views))))
    for repeated in ("article", "ts"):
        first = views.group_by(["reader", repeated]).aggregate([("row", "min")])["row_min"]
        views = views.filter(np.isin(views["row"], first))
    views = views.drop_columns("row").slice(0, len(views) * 999 // 1000)  # G1 ends in strays, weeks after the rest
    if times > 1:
        views = _multiply(views.slice(0, count // times + 1), times)
    ts, column = views["ts"].to_numpy(), SCHEMA.get_field_index("ts")
    span_ms = ts[-1] - ts[0] + HOUR_MS
    laps = [views.set_column(column, "ts", pa.array(ts + lap * span_ms)) for lap in range(count // len(views) + 1)]
    return pa.concat_tables(laps).slice(0, count).combine_chunks()


def _multiply(views, times):
    """Copies at the same moments, each with readers and articles of its own."""
    copies = pa.array(np.tile(np.arange(times), len(views))).cast(pa.string())
    views = views.take(np.arange(len(views)).repeat(times))
    for name in ("reader", "article"):
        renamed = pa.compute.binary_join_element_wise(copies, views[name], "-")
        views = views.set_column(SCHEMA.get_field_index(name), name, renamed)
    return views


def _read_g1(folder):
    options = csv.ConvertOptions(include_columns=list(G1_COLUMNS))
    files = sorted(folder.glob("clicks*.csv*"))
    views = pa.concat_tables(csv.read_csv(path, convert_options=options) for path in files).rename_columns(G1_COLUMNS)
    views = views.add_column(0, "site", pa.repeat("g1", len(views))).cast(SCHEMA)
    return views.filter(pa.compute.field("reader") != "0").sort_by("ts")  # as a native event, reader 0 is anonymous


def _simulate(count):
    newsroom, hours = Newsroom(views_an_hour=20_000), []
    while sum(map(len, hours)) < min(count * 1.5, 1_500_000):
        hours.append(pa.Table.from_pylist(newsroom.advance(HOUR_MS).events, SCHEMA))
    return pa.concat_tables(hours)


def encode(views):
    return [msgspec.json.encode(view) for batch in views.to_batches(50_000) for view in batch.to_pylist()]


def hit_rate(views, values):
    """The share of views, after a session's first, that were in the list made at the view before."""
    lists = {(each.reader, each.ts): each.items for each in map(msgspec.json.Decoder(Listed).decode, values)}
    latest_ms, cases, hits = {}, 0, 0
    for reader, article, ts in zip(*(views[name].to_pylist() for name in ("reader", "article", "ts")), strict=True):
        if reader in latest_ms and ts - latest_ms[reader] <= 30 * MINUTE_MS:
            cases += 1
            hits += article in lists[reader, latest_ms[reader]]
        latest_ms[reader] = ts
    return hits / cases
